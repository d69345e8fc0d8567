"""What executors run while a fit tries its donors on the whole table."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsi_spark.donors.clusters import Clusters
from lsi_spark.methods.lsi.donor_experts import DonorExperts
from lsi_spark.methods.lsi.held_out import Tested
from lsi_spark.methods.lsi.prefill import Prefiller
from lsi_spark.methods.lsi.rounds import LsiFiller, Progress
from lsi_spark.numerics.arrays import PerRow, Positions, RowsByColumns, RowsByFeatures, Vector, blocks
from lsi_spark.numerics.hashing import uniforms
from lsi_spark.numerics.recognition import HeldOutCells
from lsi_spark.numerics.rows import Rows
from lsi_spark.numerics.scaling import Scaler


class Recipients(NamedTuple):
    """The checked rows that one group fills."""

    rows: PerRow  # among the stacked folds
    progress: Progress
    truth: RowsByFeatures
    hidden: RowsByColumns  # the weight of each held-out cell

    def test(self, donors: DonorExperts, scaler: Scaler) -> Tested:
        found = self.progress.with_donors(donors, self.hidden > 0)
        return Tested.of(self.rows, self.hidden[:, scaler.source], self.truth, found.estimates, found.signals)


def scatter_donors(filler: LsiFiller, share: float, heavy_keys: Vector, rows: Rows) -> Iterator[tuple[int, Rows]]:
    return donors_by_group(
        filler, rows[(uniforms(rows.keys, 1, seed=3)[:, 0] < share) & ~np.isin(rows.keys, heavy_keys)]
    )


def donors_by_group(filler: LsiFiller, rows: Rows) -> Iterator[tuple[int, Rows]]:
    if len(rows):
        rows = filler.encode(rows, as_recipients=False)
        yield from ((group, rows[at]) for group, at in filler.clusters.members(rows, filler.route(rows)).items())


def try_group(filler: LsiFiller, held_out: HeldOutCells, group: int, pieces: list[Any]) -> Tested | None:
    recipients = next((piece for piece in pieces if isinstance(piece, Recipients)), None)
    if recipients is None:
        return None
    given, scaler = [piece for piece in pieces if piece is not recipients], filler.models.scaler
    prefiller = filler.models.experts.prefiller
    if not given:
        return recipients.test(DonorExperts(recipients.progress.rows.take(slice(0)), prefiller, filler.search), scaler)
    donors = Rows.joined(given)
    donors = donors[donors.canonical_order()[: filler.clusters.most_donors]]
    rows, masks = held_out.among(held_out.identities(donors), donors.patients is not None)
    completed = filler.progress(donors).rows
    completed.known[rows] *= ~masks[:, scaler.source]
    return recipients.test(DonorExperts(completed, prefiller, filler.search), scaler)


def scatter_clusters(
    prefiller: Prefiller, clusters: Clusters, chosen: Positions, heavy_keys: Vector, rows: Rows
) -> Iterator[tuple[int, Rows]]:
    scaler, kept = prefiller.scaler, np.zeros(len(rows), bool)
    for block in blocks(len(rows), scaler.features):
        z, known = scaler.standardize(rows.values[block], np.float64)
        code = scaler.code(scaler.unwarped(prefiller.warped.complete(scaler.warped(z), known)))
        homes = clusters.route(partial(np.asarray, code), rows.keys[block])[:, 0]
        kept[block] = np.isin(homes, clusters.first_groups[chosen])
    yield 0, rows[kept & ~np.isin(rows.keys, heavy_keys)]


def join_rows(task: int, pieces: list[Rows]) -> Rows:
    return Rows.joined(pieces)
