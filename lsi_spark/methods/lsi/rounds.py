"""The fitted method: the models fill a row, and each round blends in what its donors say."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsi_spark.donors.clusters import Clusters
from lsi_spark.donors.search import Donations, inverse_distance
from lsi_spark.methods.lsi.blend import Blend
from lsi_spark.methods.lsi.donor_experts import Completed, DonorEstimates, DonorExperts, DonorSearch
from lsi_spark.methods.lsi.experts import Experts
from lsi_spark.methods.lsi.long_codes import LongCode, with_long_codes
from lsi_spark.methods.lsi.trees import ColumnModels
from lsi_spark.numerics.arrays import BLOCK_CELLS, Array, PerColumn, PerRow, RowsByColumns, RowsByFeatures, blocks
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Filled, Rows
from lsi_spark.numerics.scaling import Scaler

SEARCH_CELLS = 400_000  # of recipients at once, as each takes about 200 bytes of estimates
# Each column's search has a fixed cost, so a wide table takes more cells at once, as far as a task's memory allows.
FEWEST_SEARCH_ROWS, MOST_SEARCH_CELLS = 500, 1_500_000
COLUMN_MODEL_CELLS = 1_500_000


class Progress(NamedTuple):
    """Rows between two rounds."""

    rows: Completed
    estimates: Array  # (experts, rows, features) of the models, which no round changes

    def take(self, places: PerRow | slice) -> "Progress":
        return Progress(self.rows.take(places), self.estimates[:, places])

    def with_donors(self, donors: DonorExperts, wanted: RowsByColumns) -> DonorEstimates:
        """The estimates of the models and then of the donors."""
        found = donors.estimate(self.rows, wanted)
        return found._replace(estimates=np.concatenate([self.estimates, found.estimates]))

    def after_round(
        self, donors: DonorExperts, blend: Blend, wanted: RowsByColumns
    ) -> tuple["Progress", RowsByColumns]:
        """Search, then blend. Also returns the cells that found no donor."""
        estimates, signals, fell_back = donors.estimate(self.rows, wanted)
        z = np.where(self.rows.known > 0, self.rows.z, blend([*self.estimates, *estimates], signals))
        return self._replace(rows=self.rows._replace(z=z)), fell_back


@saved_as("lsi-models")
@dataclass(frozen=True)
class ModelFiller:
    """Fills from the fitted models alone."""

    experts: Experts
    blend: Blend  # of the experts. It completes the rows among which donors are sought.
    precise: bool  # float64, where the table is small enough that its cost does not show
    column_models: ColumnModels | None
    last_blend: Blend | None  # of the experts and the columns' models
    long_codes: tuple[LongCode, ...]

    @property
    def scaler(self) -> Scaler:
        return self.experts.prefiller.scaler

    def completions(self, rows: Rows, dtype: Any, refined: bool, with_estimates: bool = False) -> Array:
        """(stages, rows, features): the experts' completion; if asked, their estimates; and the refined completion."""
        z, known = self.scaler.standardize(rows.values, dtype)
        estimates = self.experts.estimates(z, known)
        stages = [z + (1 - known) * self.blend(estimates), *(estimates if with_estimates else ())]
        if refined and self.column_models and self.last_blend:
            own, signals = self.column_models.estimates(rows.values, stages[0], ~rows.observed)
            stages.append(z + (1 - known) * self.last_blend([*estimates, own], signals))
        return np.stack(stages)

    def restore(self, rows: Rows, z: RowsByFeatures) -> RowsByColumns:
        return with_long_codes(self.scaler.restore(z), rows.values, z, self.scaler, self.long_codes)

    def fill(self, rows: Rows) -> Filled:
        values, dtype = np.empty_like(rows.values), np.float64 if self.precise else np.float32
        for block in self.blocks(len(rows)):
            values[block] = self.restore(rows[block], self.completions(rows[block], dtype, refined=True)[-1])
        return Filled(values)

    def blocks(self, rows: int) -> Iterator[slice]:
        """A column's model has a fixed cost in each call, so it wants more rows than stay in the cache."""
        return blocks(rows, self.scaler.features, COLUMN_MODEL_CELLS if self.column_models else BLOCK_CELLS)


@saved_as("lsi")
@dataclass(frozen=True)
class LsiFiller:
    """Rows are completed in float64, so that rounding cannot change which donors they find."""

    models: ModelFiller
    clusters: Clusters
    search: DonorSearch
    searched: PerColumn  # the columns whose gaps look for donors
    blends: tuple[Blend, ...]  # one a round
    reblends: bool = False  # whether those weigh each expert anew, as in release 0.1, and not their completion

    def encode(self, rows: Rows, as_recipients: bool) -> Rows:
        refined = as_recipients or len(self.blends) > 1
        parts = (
            self.models.completions(rows[at], np.float64, refined, self.reblends)
            for at in self.models.blocks(len(rows))
        )
        stages = np.concatenate([np.ascontiguousarray(part.transpose(1, 0, 2), self._carried) for part in parts])
        return Rows(
            rows.values, rows.patients, stages.reshape(len(rows), stages.shape[1] * stages.shape[2]).view(np.uint8)
        )

    def progress(self, rows: Rows) -> Progress:
        """Of encoded rows, before the first round."""
        stages = self._stages(rows if len(rows) else self.encode(rows, True)).astype(np.float64)
        known = rows.observed[:, self.models.scaler.source].astype(np.float32)
        return Progress(Completed(stages[0], known, rows.patients), stages[1:] if self.reblends else stages)

    def route(self, rows: Rows) -> Array:
        completed, code = self._stages(rows)[0], self.models.scaler.code
        parts = ((completed[block].astype(np.float64), rows.keys[block]) for block in blocks(*completed.shape))
        return np.concatenate([self.clusters.route(partial(code, z), keys) for z, keys in parts])

    def with_donors(self, donors: Rows) -> "LsiGroup":
        """Before each later round the donors fill their own gaps from one another."""
        progress, prefiller = self.progress(donors), self.models.experts.prefiller
        rounds = [DonorExperts(progress.rows, prefiller, self.search)]
        for blend in self.blends[:-1]:
            progress, _ = progress.after_round(rounds[-1], blend, ~donors.observed & self.searched)
            rounds.append(DonorExperts(progress.rows, prefiller, self.search))
        return LsiGroup(self, rounds, donors, progress if len(rounds) > 1 else None)

    def without_donors(self) -> ModelFiller:
        return self.models

    @property
    def _carried(self) -> type:
        return np.float64 if self.reblends else np.float32

    def _stages(self, rows: Rows) -> Array:
        assert rows.encoded is not None
        features = self.models.scaler.features
        numbers: Array = np.ascontiguousarray(rows.encoded).view(self._carried)
        return numbers.reshape(len(rows), numbers.shape[1] // features, features).transpose(1, 0, 2)


@dataclass(frozen=True)
class LsiGroup:
    method: LsiFiller
    rounds: list[DonorExperts]
    donors: Rows
    progress: Progress | None  # of the donors before the last round, if there is an earlier one

    def fill(self, rows: Rows) -> Filled:
        method, scaler = self.method, self.method.models.scaler
        values, fell_back = np.empty_like(rows.values), np.zeros(rows.values.shape, bool)
        search_rows = min(FEWEST_SEARCH_ROWS, MOST_SEARCH_CELLS // scaler.features + 1)
        for block in blocks(len(rows), scaler.features, SEARCH_CELLS, search_rows) if len(rows) else ():
            wanted = ~rows.observed[block] & method.searched
            before = self._before_last_round(rows[block], wanted)
            after, fell_back[block] = before.after_round(self.rounds[-1], method.blends[-1], wanted)
            values[block] = method.models.restore(rows[block], after.rows.z)
        return Filled(values, fell_back)

    def explain(self, rows: Rows) -> Iterator[Donations]:
        """The last round's donors. What their weights leave of 1 is the share of the models."""
        method, scaler, wanted = self.method, self.method.models.scaler, ~rows.observed & self.method.searched
        completed, estimates = self._before_last_round(rows, wanted)
        shares = method.blends[-1].weights(self.rounds[-1].estimate(completed, wanted).signals)[len(estimates) :]
        for column, (asking, _, donors, squares) in self.rounds[-1].matches(completed, wanted):
            feature, powers = (
                scaler.features_of(column).start,
                method.search.powers[: 2 + 2 * (column < scaler.numbers)],
            )
            weights = (shares[at, asking, feature, None] * inverse_distance(squares, p) for at, p in enumerate(powers))
            yield Donations(column, asking, donors, np.sum(list(weights), axis=0))

    def _before_last_round(self, rows: Rows, wanted: RowsByColumns) -> Progress:
        """When a table fills itself its rows are among the donors, which have been through these rounds already."""
        if self.progress and (places := self.donors.find(rows)) is not None:
            return self.progress.take(places)
        progress = self.method.progress(rows)
        for donors, blend in zip(self.rounds[:-1], self.method.blends, strict=False):
            progress, _ = progress.after_round(donors, blend, wanted)
        return progress
