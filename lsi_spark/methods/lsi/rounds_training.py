"""Try the donors on the held-out cells, at the table's real density, and fit each round's blend."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from lsi_spark.donors.clusters import Clusters, TableCounts, fit_clusters
from lsi_spark.donors.kmeans import local_kmeans
from lsi_spark.methods.description import Training
from lsi_spark.methods.lsi.blend import Blend
from lsi_spark.methods.lsi.donor_experts import DonorExperts, DonorSearch
from lsi_spark.methods.lsi.donor_tasks import (
    Recipients,
    donors_by_group,
    join_rows,
    scatter_clusters,
    scatter_donors,
    try_group,
)
from lsi_spark.methods.lsi.held_out import Tested
from lsi_spark.methods.lsi.metric_training import Learners
from lsi_spark.methods.lsi.prefill import Prefiller
from lsi_spark.methods.lsi.rounds import LsiFiller, ModelFiller, Progress
from lsi_spark.methods.lsi.validation import Fold, Stage
from lsi_spark.numerics.arrays import PerRow, Positions, RowsByColumns
from lsi_spark.numerics.recognition import HeldOutCells, heavy_rows
from lsi_spark.numerics.rows import Rows, split_by
from lsi_spark.numerics.sample import evenly
from lsi_spark.numerics.threads import in_parallel

# A round that gains less than this is the last; one that gains less than the minimum is dropped.
PROMISING_GAIN, MINIMUM_GAIN = 0.04, 0.004
DENSE_CELLS = 4_000_000  # of features, from which the metric is learned
HEAVY_COPIES = 64  # a much repeated row stands in a trial this often, which is more than any gap's donors


@dataclass
class Group:
    """One cluster of one fold. Its first members are the recipients; the rest only donate."""

    recipients: Recipients
    members: Progress
    donates: PerRow  # rows that were added for rare columns would be too many among the donors
    gaps: RowsByColumns
    prefiller: Prefiller

    def test(self, search: DonorSearch) -> Tested:
        recipients = self.recipients._replace(progress=self.members.take(slice(len(self.recipients.rows))))
        return recipients.test(self._donors(search), self.prefiller.scaler)

    def advance(self, search: DonorSearch, blend: Blend) -> None:
        self.members, _ = self.members.after_round(self._donors(search), blend, self.gaps)

    def _donors(self, search: DonorSearch) -> DonorExperts:
        return DonorExperts(self.members.rows.take(self.donates), self.prefiller, search)


def rounds_in_sample(
    training: Training, folds: Sequence[tuple[Fold, Progress]], search: DonorSearch, before: Stage, most_rounds: int
) -> list[Stage]:
    """The checked rows are one another's donors. Rounds go on while they pay."""
    groups = [group for fold, progress in folds for group in _groups(training, fold, progress)]

    def tested() -> Stage:
        cells = Tested.join(in_parallel(partial(Group.test, search=search), groups))
        return Stage.of(cells, groups[0].prefiller.scaler, len(before.z))

    stages = [before, tested()]
    while len(stages) <= most_rounds and stages[-1].error <= (1 - PROMISING_GAIN) * stages[-2].error:
        if change(*stages[-2:]) < training.settings.gamma:
            break
        in_parallel(partial(Group.advance, search=search, blend=stages[-1].blend), groups)
        if (attempt := tested()).error > (1 - MINIMUM_GAIN) * stages[-1].error:
            break
        stages.append(attempt)
    return stages[1:]


def change(before: Stage, after: Stage) -> float:
    """The RMS change of the held-out fills, in standard deviations."""
    return float(np.sqrt(((after.z - before.z) ** 2).sum() / max(np.count_nonzero(after.z), 1)))


def _groups(training: Training, fold: Fold, progress: Progress) -> Iterator[Group]:
    rows, targets, code = fold.visible, training.shape.targets, fold.prefiller.scaler.code(progress.rows.z)
    counts = TableCounts(len(rows), rows.observed.sum(axis=0) * targets, rows.observed, rows.weights)
    clusters = fit_clusters(code, counts, training.budget.cluster_rows, local_kmeans, training.settings.seed)
    routes = clusters.route(lambda: code, rows.keys)
    donors, donates = clusters.members(rows, routes), evenly(rows.weights)
    for group, home in split_by(routes[:, 0]).items():
        at = np.concatenate([home, np.setdiff1d(donors[group], home)])
        gaps = ~rows.observed[at] & targets
        yield Group(_recipients(fold, progress, home), progress.take(at), donates[at], gaps, fold.prefiller)


def round_in_table(
    training: Training, fold: Fold, progress: Progress, filler: LsiFiller, held_out: HeldOutCells
) -> Tested:
    """The checked rows meet the donors that a fill would find. One pass and one shuffle.

    Where every cluster has several shards, one shard's worth of the rows is as dense as any.
    """
    share = 1 / max(int(np.median(filler.clusters.shards)), 1)
    shards = np.ceil(filler.clusters.shards * share).astype(np.int64)
    filler, heavy = replace(filler, clusters=replace(filler.clusters, shards=shards)), heavy_rows(training.sample)
    homes = filler.clusters.route(partial(filler.models.scaler.code, progress.rows.z), fold.visible.keys)[:, 0]
    copies = heavy[np.repeat(np.arange(len(heavy)), (heavy.weights * share).clip(1, HEAVY_COPIES).astype(int))]
    recipients = ((group, _recipients(fold, progress, at)) for group, at in split_by(homes).items())
    given = chain(recipients, donors_by_group(filler, copies))
    scatter, work = partial(scatter_donors, filler, share, heavy.keys), partial(try_group, filler, held_out)
    return Tested.join(
        list(filter(None, training.all_rows.scatter_gather(scatter, work, filler.clusters.groups, given)))
    )


def whole_clusters(training: Training, models: ModelFiller, clusters: Clusters) -> Learners:
    """A bounded number of the table's rows, as dense as a fill will find them. One pass.

    The warped pre-fill places the rows, since it costs a tenth of what the network does.
    """
    sizes, wanted = clusters.sizes / clusters.shards, DENSE_CELLS / models.scaler.features
    order = np.random.default_rng(training.settings.seed).permutation(len(sizes))
    chosen = order[: max(int(np.searchsorted(sizes[order].cumsum(), wanted, "right")), 1)]
    scatter = partial(scatter_clusters, models.experts.prefiller, clusters, chosen, heavy_rows(training.sample).keys)
    rows = Rows.joined([training.sample[:1], *training.all_rows.scatter_gather(scatter, join_rows, 1)])
    rows = rows[rows.canonical_order()[: int(2 * wanted)]]
    parts = in_parallel(lambda block: models.completions(rows[block], np.float32, False)[0], models.blocks(len(rows)))
    return Learners(np.concatenate(parts), rows.observed, np.ones(len(rows)))


def _recipients(fold: Fold, progress: Progress, at: Positions) -> Recipients:
    return Recipients(fold.offset + at, progress.take(at), fold.truth[at], fold.hidden_weights[at])
