"""Held-out cells, the estimates of them, and the blend that those call for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lsi_spark.methods.lsi.blend import Blend
from lsi_spark.methods.lsi.blend_training import fit_blend
from lsi_spark.methods.lsi.experts import Experts
from lsi_spark.methods.lsi.held_out import Tested
from lsi_spark.methods.lsi.prefill import Prefiller
from lsi_spark.methods.lsi.trees import ColumnModels
from lsi_spark.numerics.arrays import Array, PerColumn, RowsByColumns, RowsByFeatures
from lsi_spark.numerics.sample import Sample, mean_weights
from lsi_spark.numerics.scaling import Scaler
from lsi_spark.numerics.threads import in_parallel

# Donors are worth more in a blend than their own error says, as they miss in other places than the models do.
MODELS_SHARPNESS, DONORS_SHARPNESS = 3.0, 1.0


class Stage(NamedTuple):
    """A blend, and how it does on the held-out cells."""

    blend: Blend
    z: RowsByFeatures  # the held-out features' fills, among the stacked folds
    errors: PerColumn  # RMSE in standard deviations, or the root of a category's Brier score; NaN if none is held out

    @classmethod
    def of(
        cls, tested: Tested, scaler: Scaler, rows: int, blend: Blend | None = None, sharpness: float = DONORS_SHARPNESS
    ) -> "Stage":
        """With no `blend`, one is fitted."""
        blend, cells = blend or fit_blend(tested.cells, scaler, sharpness), tested.cells
        z, column, columns = np.zeros((rows, scaler.features), np.float32), scaler.source[cells.feature], scaler.columns
        z[tested.rows, cells.feature] = blended = tested.blended(blend)
        misses = (blended - cells.truth) * np.where(cells.feature < scaler.numbers, 1, scaler.spread[cells.feature])
        counts = np.bincount(column, 1 / np.bincount(scaler.source)[column], columns)
        return cls(
            blend, z, np.sqrt(np.bincount(column, misses**2 * cells.weight, columns) / np.where(counts, counts, np.nan))
        )

    @property
    def error(self) -> float:
        return float(np.nansum(self.errors) / max(np.isfinite(self.errors).sum(), 1)) + 1e-9

    def gains(self, before: "Stage") -> PerColumn:
        """The share of each column's error that this stage removes. An error near 0 counts as 0.1."""
        return np.nan_to_num((before.errors - self.errors) / np.fmax(before.errors, 0.1))


@dataclass(frozen=True)
class Fold:
    """The checked rows, with one fold's cells hidden."""

    offset: int  # of its rows among the stacked folds
    rows: Sample
    hidden: RowsByColumns
    emphasis: RowsByColumns  # of each hidden cell in the blends, with a mean of about 1
    prefiller: Prefiller
    truth: RowsByFeatures
    known: RowsByFeatures
    estimates: Array  # (experts, rows, features)
    signals: Array  # (signals, rows, features)

    @classmethod
    def of(cls, offset: int, rows: Sample, hidden: RowsByColumns, emphasis: RowsByColumns, experts: Experts) -> "Fold":
        scaler = experts.prefiller.scaler
        z, known = scaler.standardize(rows.without(hidden).values)
        halves = zip(np.array_split(z, 2), np.array_split(known, 2), strict=True)
        estimates = np.concatenate(in_parallel(lambda half: experts.estimates(*half), halves), axis=1)
        return cls(
            offset,
            rows,
            hidden,
            emphasis,
            experts.prefiller,
            scaler.standardize(rows.values)[0],
            known,
            estimates,
            estimates[:0],
        )

    @cached_property
    def visible(self) -> Sample:
        return self.rows.without(self.hidden)

    @cached_property
    def hidden_weights(self) -> RowsByColumns:
        return (
            self.hidden * self.emphasis * self.rows.weights[:, None] / mean_weights(self.rows.weights, self.hidden)
        ).astype(np.float32)

    def test(self) -> Tested:
        hidden, truth = self.hidden_weights[:, self.prefiller.scaler.source], self.truth
        return Tested.of(self.offset + np.arange(len(truth)), hidden, truth, self.estimates, self.signals)

    def completed(self, blend: Blend) -> RowsByFeatures:
        return np.where(self.known > 0, self.truth, blend(self.estimates, self.signals))

    def with_expert(self, models: ColumnModels, blend: Blend, wanted: RowsByColumns) -> "Fold":
        """`blend` is that of the experts so far, and stands in where the models say nothing."""
        own, signals = models.estimates(self.visible.values, self.completed(blend), wanted)
        return replace(
            self, estimates=np.concatenate([self.estimates, own[None].astype(self.estimates.dtype)]), signals=signals
        )


def blended_stage(folds: Sequence[Fold]) -> Stage:
    tested = Tested.join([fold.test() for fold in folds])
    return Stage.of(tested, folds[0].prefiller.scaler, len(folds) * len(folds[0].rows), sharpness=MODELS_SHARPNESS)
