"""From the columns' own units to standardized features, and back.

Each number has two scales. The linear one keeps sums and differences exact. The warped one, an inverse hyperbolic
sine fitted to make the column look normal, straightens ratios and stops a skewed lab from deciding distances.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lsi_spark.numerics.arrays import Array, RowsByFeatures, Tensor, TensorRowsByFeatures, library
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Shape
from lsi_spark.numerics.sample import Sample

# A value is absurd beyond two spans from the tails: over 12 standard deviations in a normal column.
TAIL_SHARE = 0.005
ABSURD_SPANS = 2.0
# Far values are a real subgroup's, and no errors, if most of their rows also stand out in some other column.
SUBGROUP_ROWS, SUBGROUP_SHARE, STANDOUT_SHARE = 8, 0.8, 0.05
SUBGROUP_SPANS = 20.0
WARP_ROWS = 1500
MIN_LEVEL_VARIANCE = 0.02


@saved_as("scaler")
@dataclass(frozen=True)
class Scaler:
    """Features are the numbers' z-scores, then one standardized indicator for each level of each category."""

    numbers: int
    source: Array  # (features,) the column of each feature
    level: Array  # (indicators,) the level code of each indicator
    low: Array  # (numbers,) values beyond these are absurd, and are read as the limit
    high: Array
    centre: Array  # (features,) float64
    spread: Array
    warp: Array  # (6, numbers): origin, width, centre, spread, lowest z, highest z

    @property
    def features(self) -> int:
        return len(self.source)

    @property
    def columns(self) -> int:
        return int(self.source[-1]) + 1 if self.features else 0

    @property
    def first_features(self) -> Array:
        """Of each column."""
        return np.flatnonzero(np.diff(self.source, prepend=-1))

    def features_of(self, column: int) -> slice:
        return slice(*self.source.searchsorted([column, column + 1]).tolist())

    def of_column(self, column: int) -> "Scaler":
        own, p = self.features_of(column), self.numbers
        number = slice(column, min(column + 1, p))
        level, source = self.level[max(own.start - p, 0) : max(own.stop - p, 0)], self.source[own] - column
        limits, moments = (self.low[number], self.high[number]), (self.centre[own], self.spread[own])
        return Scaler(int(column < p), source, level, *limits, *moments, self.warp[:, number])

    def standardize(self, values: Array, dtype: Any = np.float32) -> tuple[Array, Array]:
        """The features, 0 where unknown, and a 0/1 matrix of the known ones. Both (rows, features)."""
        p = self.numbers
        z = np.empty((len(values), self.features), dtype)
        z[:, :p] = (values[:, :p].clip(self.low, self.high) - self.centre[:p]) / self.spread[:p]
        codes = values[:, self.source[p:]]
        z[:, p:] = ((codes == self.level) - self.centre[p:]) / self.spread[p:] + codes * 0
        known = (z == z).astype(dtype)
        return np.fmax(z, np.finfo(dtype).min) * known, known

    def restore(self, z: RowsByFeatures) -> Array:
        """Values in the columns' own units, with each category's likeliest level."""
        p = self.numbers
        raw = z * self.spread + self.centre
        if p == self.features:
            return raw
        starts = p + np.flatnonzero(self.level == 0)
        return np.column_stack([raw[:, :p], *(block.argmax(axis=1) for block in np.split(raw, starts, axis=1)[1:])])

    def warped(self, z: TensorRowsByFeatures) -> Tensor:
        origin, width, centre, spread, lowest, highest = self.warp
        bent = _asinh((z[:, : self.numbers].clip(lowest, highest) - origin) / width)
        return self._with_levels((bent - centre) / spread, z)

    def warp_slopes(self, z: RowsByFeatures) -> Array:
        """(rows, numbers) the derivative of `warped`."""
        origin, width, _, spread, _, _ = self.warp
        return 1 / (spread * np.hypot(width, z[:, : self.numbers] - origin))

    def unwarped(self, warped: TensorRowsByFeatures) -> Tensor:
        xp, (origin, width, centre, spread, lowest, highest) = library(warped), self.warp
        grown = xp.exp((warped[:, : self.numbers] * spread + centre).clip(-20, 20))
        straight = (grown - 1 / grown) * (width / 2) + origin
        return self._with_levels(straight.clip(lowest, highest), warped)

    def code(self, z: RowsByFeatures) -> Array:
        """Completed rows in the space where distances are measured: warped, tails cut, levels near unit apart."""
        code = self.warped(z).clip(-4, 4)
        code[:, self.numbers :] = (z[:, self.numbers :] * (1.5 * self.spread[self.numbers :])).clip(-4, 4)
        return code

    def _with_levels(self, numbers: Tensor, z: TensorRowsByFeatures) -> Tensor:
        return numbers if self.numbers == self.features else library(z).hstack([numbers, z[:, self.numbers :]])


def _asinh(x: Tensor) -> Tensor:
    """Several times faster than the libraries' own, which are not vectorized."""
    xp = library(x)
    return xp.copysign(xp.log(abs(x) + xp.sqrt(x * x + 1)), x)


def fit_scaler(sample: Sample, shape: Shape, robust: bool = True) -> Scaler:
    """With `robust`, a few absurd values are limited before they can set a column's scale."""
    p, values = shape.numbers, sample.even_cells()
    source = np.repeat(np.arange(len(shape.levels)), shape.widths)
    level = (np.arange(len(source)) - np.searchsorted(source, source))[p:]
    numbers = np.where(np.isnan(values[:, :p]).all(axis=0), shape.means[:p], values[:, :p])
    tails = _tails(numbers)
    span = np.where(robust & (tails[2] > tails[0]), tails[2] - tails[0], np.inf)
    low, high = tails[0] - ABSURD_SPANS * span, tails[2] + ABSURD_SPANS * span
    low, high = _widened_for_subgroups(values, p, low, high, span)
    numbers = numbers.clip(low, high)
    centre, spread = np.nanmean(numbers, axis=0), np.nanstd(numbers, axis=0)
    spread = np.where(spread > 1e-12 * np.abs(centre), spread, 1.0)
    codes = values[:, source[p:]]
    share = (codes == level).sum(axis=0) / np.maximum((codes == codes).sum(axis=0), 1)
    level_variance: Array = np.maximum(share * (1 - share), MIN_LEVEL_VARIANCE)
    return Scaler(
        p,
        source,
        level,
        low,
        high,
        np.concatenate([centre, share]),
        np.concatenate([spread, np.sqrt(level_variance)]),
        _fit_warp(((numbers - centre) / spread).astype(np.float32), (tails - centre) / spread),
    )


def fit_min_max(sample: Sample, shape: Shape) -> Scaler:
    """Numbers run from 0 to 1, and indicators are 0 or 1."""
    scaler = fit_scaler(sample, shape, robust=False)
    p, indicators = scaler.numbers, np.zeros(len(scaler.level))
    low, high = scaler.warp[4:] * scaler.spread[:p] + scaler.centre[:p]
    spread = np.concatenate([np.where(high > low, high - low, 1), indicators + 1])
    return replace(scaler, centre=np.concatenate([low, indicators]), spread=spread)


def _widened_for_subgroups(values: Array, numbers: int, low: Array, high: Array, span: Array) -> tuple[Array, Array]:
    """The limits (numbers,), moved out past any subgroup, such as newborns among adults, in `values`."""
    limits, standouts = [low.copy(), high.copy()], None
    for side, sign in enumerate((-1, 1)):
        beyond = sign * values[:, :numbers] > sign * limits[side]
        for column in np.flatnonzero(beyond.sum(axis=0) >= SUBGROUP_ROWS):
            standouts = _standouts(values) if standouts is None else standouts
            rows = np.flatnonzero(beyond[:, column])
            marked, seen = standouts[:, rows].sum(axis=1).max(axis=0), (values[rows] == values[rows]).sum(axis=0)
            marked[column] = 0
            if (marked >= SUBGROUP_SHARE * seen.clip(SUBGROUP_ROWS)).any():
                excess = np.quantile(sign * (values[rows, column] - limits[side][column]), 0.75, method="lower")
                limits[side][column] += sign * min(2 * excess, SUBGROUP_SPANS * span[column])
    return limits[0], limits[1]


def _standouts(values: Array) -> Array:
    """(2, rows, columns): whether a cell is in its column's lower tail, and its upper. Rare levels have high codes."""
    ordered, counts = np.sort(values.T, axis=1).T, (values == values).sum(axis=0)
    skipped = (counts * STANDOUT_SHARE).astype(int)
    lower, upper = np.take_along_axis(ordered, np.stack([skipped, counts - 1 - skipped]), axis=0)
    return np.stack([values < lower, values > upper])


def _tails(numbers: Array) -> Array:
    """(3, numbers): a low value, the median and a high value. Even a short column leaves out two at each end."""
    ordered, counts = np.sort(numbers.T, axis=1).T, (numbers == numbers).sum(axis=0)
    skipped = np.minimum(np.maximum(2, (counts * TAIL_SHARE).astype(int)), counts // 10)
    return np.take_along_axis(ordered, np.stack([skipped, counts // 2, counts - 1 - skipped]), axis=0)


def _fit_warp(z: RowsByFeatures, tails: Array) -> Array:
    """For each column, the candidate asinh((z - origin) / width) under which a normal is likeliest.

    `tails` is (3, numbers), as from `_tails`.
    """
    low, middle, high = tails
    candidates = [(middle, width) for width in (8, 2, 1, 0.5)]
    candidates += [(low, 0.15), (low, 0.5), (low, 1.5), (low - 0.3, 0.1), (low - 1, 0.3), (low - 3, 0.5)]
    candidates += [(high, 0.5), (high, 1.5), (high + 1, 0.3)]
    origins, widths = (np.array(part, np.float32) for part in zip(*candidates, strict=True))
    known = z[:WARP_ROWS] == z[:WARP_ROWS]
    few, shares = np.nan_to_num(z[:WARP_ROWS]), (known / np.maximum(known.sum(axis=0), 1)).astype(np.float32)
    costs = []
    for origin, width in zip(origins, widths, strict=True):
        bent = _asinh((few - origin) / width)
        variance = (shares * (bent - (shares * bent).sum(axis=0)) ** 2).sum(axis=0)
        costs.append(np.log(variance + 1e-12) + (shares * np.log(width**2 + (few - origin) ** 2)).sum(axis=0))
    best = np.argmin(costs, axis=0)
    origin, width = origins[best, np.arange(len(best))], widths[best]
    bent = _asinh((z - origin) / width)
    spread = np.maximum(np.nanstd(bent, axis=0), 1e-3)
    ends = np.nanmin(z, axis=0, initial=0), np.nanmax(z, axis=0, initial=0)
    return np.stack([origin, width, np.nanmean(bent, axis=0), spread, *ends])
