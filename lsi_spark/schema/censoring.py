"""Results such as "<1" or ">90". Each is read as the mean of the values that lie beyond its limit, within bounds."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from lsi_spark.numerics.arrays import Array, PerRow
from lsi_spark.numerics.parts import saved_as

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2
SCALE_MAXIMA = (1.0, 100.0)  # of a proportion and of a percentage


@saved_as("tail")
@dataclass(frozen=True)
class Tail:
    """A normal distribution of the column, or of its logarithm."""

    centre: float
    spread: float
    is_log: bool
    # Bounds on the mean beyond a limit. Models of release 0.2 have none.
    floor: float | None = None
    ceiling: float | None = None

    def stand_ins(self, low: PerRow, high: PerRow) -> PerRow:
        """For cells that lie between `low` and `high`, of which one is infinite or both are equal; else NaN."""
        sign, limit = _sides(low, high)
        with np.errstate(all="ignore"):
            z = sign * ((np.log(limit) if self.is_log else limit) - self.centre) / self.spread
            mean = self.centre + sign * self.spread * np.exp(
                -(z**2) / 2 - _LOG_ROOT_TWO_PI - scipy.special.log_ndtr(-z)
            )
            mean = np.exp(mean) if self.is_log else mean
        if self.ceiling is not None:
            mean = np.where(sign > 0, mean.clip(None, np.maximum(limit, self.ceiling)), mean)
        if self.floor is not None:
            mean = np.where(sign < 0, mean.clip(np.minimum(limit, self.floor), None), mean)
        mean = np.where(low == high, low, mean)
        # Logarithms differ in their last bit from one processor to another, which would change the row's key.
        return np.where(np.isfinite(mean), mean, limit).astype(np.float32).astype(np.float64)


def _sides(low: PerRow, high: PerRow) -> tuple[Array, Array]:
    """1 for a result above its limit and -1 for one below, and the limit."""
    return np.where(np.isinf(high), 1, -1), np.where(np.isinf(high), low, high)


def fit_tail(numbers: PerRow, low: PerRow, high: PerRow, weights: PerRow, is_percentage: bool) -> Tail:
    """Fit the distribution of the exact `numbers` and the intervals from `low` to `high`, and bound its tails.

    No exact result shows the shape beyond a limit, and a heavily censored fit extrapolates far. So a censored result
    lies no farther beyond the limit than the exact results' median lies inside it, or one standard deviation.
    """
    is_censored = low < high
    low, high = np.where(is_censored, [low, high], np.nan)
    sign, limit = _sides(low, high)
    exact = numbers[~np.isnan(numbers)]
    values = np.concatenate([exact, limit[is_censored]])
    bounds = limit + sign * np.maximum(np.abs(limit - np.median(exact)), values.std())
    floor = bounds[is_censored & (sign < 0)].min(initial=values.min())
    ceiling = bounds[is_censored & (sign > 0)].max(initial=values.max())
    highest_limit = limit[is_censored].max(initial=0)
    for maximum in SCALE_MAXIMA[is_percentage:]:
        if values.min() >= 0 and values.max() <= maximum and (is_percentage or highest_limit < maximum):
            ceiling = min(ceiling, maximum)
    tail = _fit_distribution(numbers, low, high, weights)
    # A lognormal tail is already bounded below, by 0.
    return replace(tail, floor=None if tail.is_log else float(floor), ceiling=float(ceiling))


def _fit_distribution(numbers: PerRow, low: PerRow, high: PerRow, weights: PerRow) -> Tail:
    """By maximum likelihood (Tobin, 1958). A positive result below a limit is always read on the log scale."""
    sign, limit = _sides(low, high)
    exact, values = numbers == numbers, np.where(numbers == numbers, numbers, limit)
    is_positive = not (values < 0).any() and not (limit <= 0).any()
    scales = [True] if is_positive and (sign[limit == limit] < 0).any() else [False, True][: 1 + is_positive]

    def fitted(is_log: bool) -> tuple[float, Tail]:
        used = values > 0 if is_log else values == values
        x, is_exact, own = np.log(values[used]) if is_log else values[used], exact[used], weights[used]
        mean, scale = x.mean(), x.std() + 1e-9

        def cost(guess: Array) -> float:
            z = ((x - mean) / scale - guess[0]) / np.exp(guess[1])
            density = -(z**2) / 2 - guess[1] - np.log(scale) - is_log * x
            return -np.average(np.where(is_exact, density, scipy.special.log_ndtr(-sign[used] * z)), weights=own)

        best = scipy.optimize.minimize(cost, np.zeros(2), bounds=[(-3, 3), (-1.5, 1.5)])
        return best.fun, Tail(float(mean + scale * best.x[0]), float(scale * np.exp(best.x[1])), is_log)

    return min(map(fitted, scales), key=lambda pair: pair[0])[1]
