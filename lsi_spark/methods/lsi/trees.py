"""A model for each column, learned from the whole table: boosted trees, which for a number start from a line."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lsi_spark.methods.lsi.line import Line
from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByColumns, RowsByFeatures, blocks
from lsi_spark.numerics.boosting import Trees
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import split_by
from lsi_spark.numerics.scaling import Scaler
from lsi_spark.numerics.threads import in_parallel

PARALLEL_ROWS = 1000  # below this, threads cost more than they save


@saved_as("predictors")
@dataclass(frozen=True)
class Predictors:
    """What the columns' models read: each number's z-score and each category's code, then a wide row's scores."""

    scaler: Scaler
    axes: Array  # (features, scores) the main principal components; none for a narrow table
    limit: float = 5.0  # on a z-score that enters the scores, so that one rare flag cannot decide them

    def __call__(self, values: RowsByColumns) -> Array:
        """(rows, columns + scores) float32, with NaN for a gap."""
        scaler, (rows, columns) = self.scaler, values.shape
        x, p = np.empty((rows, columns + self.axes.shape[1]), np.float32), scaler.numbers
        x[:, :p] = (values[:, :p].clip(scaler.low, scaler.high) - scaler.centre[:p]) / scaler.spread[:p]
        x[:, p:columns] = values[:, p:]
        for block in blocks(rows, scaler.features) if self.axes.size else ():
            z, _ = scaler.standardize(values[block], np.float64)
            x[block, columns:] = z.clip(-self.limit, self.limit) @ self.axes
        return x


@saved_as("column-model")
@dataclass(frozen=True)
class ColumnModel:
    column: int
    reads: Array  # the columns that it reads, best first
    usual_gaps: Array  # (reads,) the share of its training rows that lacked each
    on_scores: Array  # a number's intercept and slopes on the scores, whose sum is one more predictor; or nothing
    line: Line | None  # a number's, on that sum and the first of `reads`. The trees read it, and correct it.
    line_reads: Array  # (predictors,) positions among the inputs
    levels: Array  # a category's, which the trees tell apart. Any others are one more class.
    trees: Array  # LightGBM's text, compressed; or nothing

    @cached_property
    def _opened(self) -> Trees:
        return Trees(self.trees)

    def inputs(self, read: Array, scores: Array) -> tuple[Array, PerRow]:
        """The trees' inputs and the line's estimate, from the cells (rows, reads) and the scores (rows, scores)."""
        if self.on_scores.size:
            read = np.column_stack([read, (self.on_scores[0] + scores @ self.on_scores[1:]).astype(np.float32)])
        if self.line is None:
            return read, np.zeros(len(read))
        start = self.line(read[:, self.line_reads])
        return np.column_stack([read, start.astype(np.float32)]), start

    def signals(self, read: Array) -> Array:
        """(2, rows) how much more than usual a row lacks of its best few predictors, and of them all.

        Trees learn only the patterns of gaps that they saw, so the blend trusts them less on others.
        """
        weights = np.array([[0.6], [0.95]]) ** np.arange(len(self.reads))
        return 4 * weights / weights.sum(axis=1, keepdims=True).clip(1) @ (np.isnan(read) - self.usual_gaps).T

    def __call__(self, read: Array, scores: Array) -> Array:
        """A number's z-score (rows, 1), or the chances of a category's classes (rows, classes)."""
        inputs, start = self.inputs(read, scores)
        if not self.trees.size:
            return start[:, None]
        said = self._opened(inputs)
        if self.line is not None:
            return start[:, None] + said
        return np.hstack([1 - said, said]) if said.shape[1] == 1 else said


@saved_as("column-models")
@dataclass(frozen=True)
class ColumnModels:
    predictors: Predictors
    models: tuple[ColumnModel, ...]  # for some of the columns, one from each fold

    def estimates(
        self, values: RowsByColumns, otherwise: RowsByFeatures, wanted: RowsByColumns
    ) -> tuple[RowsByFeatures, Array]:
        """`otherwise`, with the mean of the folds' estimates in each `wanted` cell whose column has a model.

        Also the signals (2, rows, features).
        """
        scaler, x, estimates = self.predictors.scaler, self.predictors(values), otherwise.copy()
        scores, signals = x[:, values.shape[1] :], np.zeros((2, *otherwise.shape), otherwise.dtype)

        def estimate(column: int, folds: Positions) -> None:
            own, rows = scaler.features_of(column), np.flatnonzero(wanted[:, column])
            said = []
            for model in (self.models[at] for at in folds):
                read = x[np.ix_(rows, model.reads)]
                said.append(self._as_features(model, model(read, scores[rows]), otherwise[rows, own]))
                signals[:, rows, own] += model.signals(read)[:, :, None] / len(folds)
            estimates[rows, own] = np.mean(said, axis=0)

        by_column = split_by(np.array([model.column for model in self.models], int))
        asked = [pair for pair in by_column.items() if wanted[:, pair[0]].any()]
        in_parallel(lambda pair: estimate(*pair), asked, worthwhile=len(values) > PARALLEL_ROWS)
        return estimates, signals

    def _as_features(self, model: ColumnModel, said: Array, otherwise: Array) -> Array:
        """(rows, the column's features). The class of other levels is shared out as `otherwise` has them."""
        scaler = self.predictors.scaler
        if model.line is not None:
            return said
        own, count = scaler.features_of(model.column), len(model.levels)
        others = (otherwise * scaler.spread[own] + scaler.centre[own]).clip(1e-6)
        others[:, model.levels] = 0
        chances = others / others.sum(axis=1, keepdims=True).clip(1e-12) * said[:, count:].sum(axis=1, keepdims=True)
        chances[:, model.levels] = said[:, :count]
        return (chances - scaler.centre[own]) / scaler.spread[own]
