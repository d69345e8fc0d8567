"""A model for each column that a patient has more than once, and how far it is trusted beside the row's own fill."""

from dataclasses import dataclass

import numpy as np

from lsi_spark.methods.lsi.trees import ColumnModel
from lsi_spark.methods.series.inputs import SeriesScale, Surroundings
from lsi_spark.methods.series.network import SeriesNetwork
from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByColumns, blocks
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.timeline import Timeline


@saved_as("series-model")
@dataclass(frozen=True)
class SeriesModel:
    column: int
    others: Array  # the columns that it reads, likeliest first
    closest: int
    folds: tuple[ColumnModel, ...]
    trust: Array  # (2,) its share of a fill, where the patient has no other value of the column and where they have
    network_share: Array  # (2,) likewise, the network's share of that

    def __call__(self, around: Surroundings, rows: Positions, now: Array) -> PerRow:
        """A number's z-score, or a category's code: NaN for one of its rarer levels."""
        inputs = around.inputs(self.column, self.others, self.closest, rows, now)
        said = [model(inputs.take(model.reads, axis=1), inputs[:, :0]) for model in self.folds]
        if not self.folds[0].levels.size:
            return around.start(self.column, rows) + np.mean(said, axis=0)[:, 0]
        chances = np.zeros((len(rows), max(model.levels.max() for model in self.folds) + 2))
        for model, own in zip(self.folds, said, strict=True):
            chances[:, np.r_[model.levels, -1][: own.shape[1]]] += own
        return np.where(chances.argmax(axis=1) < chances.shape[1] - 1, chances.argmax(axis=1), np.nan)

    def has_history(self, around: Surroundings, rows: Positions) -> PerRow:
        """0 or 1, which picks among the shares."""
        return (~np.isnan(around.expected[rows, self.column])).astype(int)


@saved_as("series")
@dataclass(frozen=True)
class Series:
    scale: SeriesScale
    models: tuple[SeriesModel, ...]
    places: Array  # of each model's column among the imputer's, where the history's predictors come between
    network: SeriesNetwork | None

    def __call__(self, values: RowsByColumns, timeline: Timeline) -> Array:
        """(rows, 2 * models): each gap's estimate in its column's units, and then each one's share of the fill."""
        around, found = Surroundings(self.scale, values, timeline), np.zeros((2, len(self.models), len(values)))
        by_network = self._by_network(around, timeline)
        for at, model in enumerate(self.models):
            gaps = np.flatnonzero(np.isnan(values[:, model.column]))
            gaps = gaps[model.trust[model.has_history(around, gaps)] > 0]
            for rows in filter(len, (gaps[part] for part in blocks(len(gaps), len(model.others), 1_000_000))):
                z, side = model(around, rows, around.z[np.ix_(rows, model.others)]), model.has_history(around, rows)
                if model.column in by_network:
                    z += model.network_share[side] * (by_network[model.column][rows] - z)
                estimates = z * self.scale.spread[model.column] + self.scale.centre[model.column]
                found[:, at, rows] = np.nan_to_num(estimates), model.trust[side] * (z == z)
        return found.reshape(-1, len(values)).T

    def _by_network(self, around: Surroundings, timeline: Timeline) -> dict[int, PerRow]:
        if self.network is None:
            return {}
        columns = self.network.columns
        return dict(zip(columns.tolist(), self.network(around.z[:, columns], timeline).T, strict=True))
