"""A column's error, and how well the held-out cells know it.

A few surprising cells decide an error: values far from what their row suggests, or levels other than the commonest.
The held-out cells may have too many of them or none. The whole sample knows how many there are, so the held-out cells
say only how badly such cells are filled.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, RowsByColumns
from lsi_spark.numerics.holdout import HeldOut
from lsi_spark.numerics.likeness import INFORMANTS, informants, reference_rows
from lsi_spark.numerics.rows import Shape
from lsi_spark.numerics.sample import Sample

USUAL_SHARE = 0.95  # of a number's cells. The rest are the surprising ones.
PRIOR_CELLS, TILT_PRIOR_CELLS = 3, 20


class StatedError(NamedTuple):
    """RMSE, or the share of wrong levels."""

    error: float
    standard_error: float
    mean_error: float  # of filling with the mean, or the commonest level


class Surprises(NamedTuple):
    """The losses of a crude fill, which every observed cell can be given; 0 for a cell that is not surprising."""

    sampled: PerRow
    held_out: PerRow


class StatedErrors:
    def __init__(self, held_out: HeldOut, sample: Sample, shape: Shape) -> None:
        self._held_out, self._sample, self._shape = held_out, sample, shape

    def of(self, column: int, unfillable: float) -> StatedError:
        """`unfillable` is the share of a category's cells whose level is too rare to be a fill or held out."""
        held_out, sample, mean = self._held_out, self._sample, self._shape.means[column]
        rows, seen = held_out.hidden[:, column], sample.observed[:, column]
        truth = held_out.truth.values[rows, column]
        misses, deviations = held_out.fills[rows, column] - truth, (sample.values[seen, column] - mean, truth - mean)
        if self._shape.levels[column]:
            others, kept = Surprises(*(1.0 * (part != 0) for part in deviations)), 1 - unfillable
            wrong, doubt = self._mean_loss(column, 1.0 * (misses != 0), others)
            mean_wrong, _ = self._mean_loss(column, others.held_out, others)
            return StatedError(unfillable + kept * wrong, kept * doubt, unfillable + kept * mean_wrong)
        loss, doubt = self._mean_loss(column, misses**2, _farthest(*self._residuals(column, *deviations)))
        mean_loss, _ = self._mean_loss(column, deviations[1] ** 2, _farthest(*deviations))
        return StatedError(loss**0.5, doubt / (2 * loss**0.5 + 1e-300), mean_loss**0.5)

    @cached_property
    def _informants(self) -> Array:
        few = reference_rows(self._sample)
        return informants(few.values[:, : self._shape.numbers], few.weights, INFORMANTS)[0]

    def _residuals(self, column: int, sampled: PerRow, held: PerRow) -> tuple[PerRow, PerRow]:
        """What a line on the column's informants leaves of those cells' deviations from the mean."""
        others = self._informants[column]

        def centred(values: RowsByColumns, rows: PerRow) -> Array:
            read = values.take(others, axis=1)[rows] - self._shape.means[others]
            return np.where(read == read, read, 0)

        x = centred(self._sample.values, self._sample.observed[:, column])
        products = x.T @ x
        slopes = np.linalg.solve(products + np.diag(products.diagonal() / len(x) + 1e-300), x.T @ sampled)
        held_x = centred(self._held_out.truth.values, self._held_out.hidden[:, column])
        return sampled - x @ slopes, held - held_x @ slopes

    def _mean_loss(self, column: int, losses: PerRow, surprises: Surprises) -> tuple[float, float]:
        """The mean loss of the column's gaps, and its standard error, from the `losses` of its held-out cells."""
        (rows, weights), (sampled, held) = self._held_out.cells_of(column), surprises
        truth, all_weights = self._held_out.truth, self._sample.weights[self._sample.observed[:, column]]
        is_far, typical = held > 0, np.average(sampled, weights=all_weights * (sampled > 0) + 1e-300)
        # Rows like the gaps' may have more of the surprising cells than the sample has.
        unweighted = truth.weights[rows] / truth.weights[rows].mean()
        tilt = (weights @ is_far + TILT_PRIOR_CELLS) / (unweighted @ is_far + TILT_PRIOR_CELLS)
        share = min(tilt * np.average(sampled > 0, weights=all_weights), 1)
        usual, crude = np.average(losses, weights=weights * ~is_far + 1e-300), weights @ held
        prior, overall = PRIOR_CELLS * typical, min(weights @ losses, crude) / crude if crude else 1
        rate = ((weights * is_far) @ losses + prior * overall) / (crude + prior + 1e-300)
        unexplained = _standard_error(
            np.where(is_far, losses - rate * held, losses - usual), weights, truth.units[rows]
        )
        by_chance = rate * _standard_error(sampled, all_weights, np.arange(len(sampled)))
        return float((1 - share) * usual + share * typical * rate), float(np.hypot(unexplained, by_chance))


def _farthest(sampled: PerRow, held: PerRow) -> Surprises:
    bar = np.quantile(sampled**2, USUAL_SHARE)
    return Surprises(*(misses**2 * (misses**2 > bar) for misses in (sampled, held)))


def _standard_error(losses: PerRow, weights: PerRow, units: PerRow) -> float:
    """Of their mean, with each patient's cells counted together."""
    deviations = weights * (losses - np.average(losses, weights=weights))
    return float(np.linalg.norm(np.bincount(np.unique(units, return_inverse=True)[1], deviations)) / weights.sum())
