"""A range for each fill, calibrated on held-out cells and wider where the row tells less."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from lsi_spark.numerics.arrays import Array, RowsByColumns
from lsi_spark.numerics.holdout import HeldOut
from lsi_spark.numerics.likeness import INFORMANTS, informants
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Shape
from lsi_spark.numerics.sample import mean_weights, weighted_quantiles

SHRINKAGE_CELLS = 30
# A fill beyond all that were tested is taken to be off by this share of its distance from them.
UNTESTED_ERROR = 0.25


@saved_as("interval-widths")
@dataclass(frozen=True)
class Widths:
    """A fill's typical error is log-linear in its size, and in how much of its predictors and panel is missing."""

    centre: Array  # (numbers,)
    spread: Array
    informants: Array  # (numbers, few) the columns most correlated with each
    shares: Array
    slopes: Array  # (numbers, terms)
    panels: Array | None  # (numbers, few) the columns that most often go missing with each
    panel_shares: Array | None

    def terms(self, fills: RowsByColumns, unknown: RowsByColumns) -> Array:
        size = np.arcsinh((fills[:, : len(self.centre)] - self.centre) / self.spread)
        untold = (unknown[:, self.informants] * self.shares).sum(axis=2)
        lost = [] if self.panels is None else [(unknown[:, self.panels] * self.panel_shares).sum(axis=2)]
        return np.stack([np.ones_like(size), untold, size, np.abs(size), *lost], axis=2)

    def __call__(self, fills: RowsByColumns, unknown: RowsByColumns) -> Array:
        return self.spread * np.exp((self.terms(fills, unknown) * self.slopes).sum(axis=2).clip(-20, 5))


@saved_as("intervals")
@dataclass(frozen=True)
class Intervals:
    widths: Widths
    ends: Array  # (2, numbers) in widths from the fill
    tested: Array | None = None  # (2, numbers) the range of the fills that calibrated it
    growth: float = 0.0  # of each half, for each unit that a fill lies beyond that range
    rounds_inward: bool = False  # for whole numbers, as rounding to the nearest would cover more than it says

    def __call__(self, fills: Array, unknown: Array) -> Array:
        """The low and high ends, (2, rows, numbers)."""
        fills = fills[:, : self.ends.shape[1]]
        nearest = fills if self.tested is None else fills.clip(*self.tested)
        untested = np.multiply.outer([-self.growth, self.growth], np.abs(fills - nearest))
        return fills + self.ends[:, None] * self.widths(nearest, unknown) + untested


def calibrate(held_out: HeldOut, shape: Shape, level: float) -> Intervals:
    p = shape.numbers
    truth, hidden = held_out.truth.values[:, :p], held_out.hidden[:, :p]
    row_weights = held_out.truth.weights
    weights = hidden * row_weights[:, None] / mean_weights(row_weights, hidden)
    like_gaps = np.zeros(hidden.shape)  # the widths hold for any cell, and the ends are set for the real gaps
    for column in range(p):
        rows, own = held_out.cells_of(column)
        like_gaps[rows, column] = own
    unknown = np.isnan(truth) | hidden
    centred = np.nan_to_num(truth - shape.means[:p])
    spread = np.sqrt(row_weights @ centred**2 / np.maximum(row_weights @ (truth == truth), 1e-300))
    spread = np.where(spread > 0, spread, 1.0)
    best, panels = (informants(view, row_weights, INFORMANTS) for view in (truth, np.isnan(truth) * 1.0))
    widths = Widths(shape.means[:p], spread, *best, np.zeros((p, 5)), *panels)

    fills = np.where(hidden, held_out.fills[:, :p], shape.means[:p])
    tested = np.array([_bulk(fills[cells, column]) for column, cells in enumerate(hidden.T)]).T
    misses, fills = np.where(hidden, truth - fills, 0), fills.clip(*tested)
    terms = widths.terms(fills, unknown)
    floor = 0.1 * (np.abs(misses) * weights).sum(axis=0) / np.maximum(hidden.sum(axis=0), 1) + 1e-6 * spread
    sizes = np.log((np.abs(misses) + floor) / spread) * np.sqrt(weights)
    terms *= np.sqrt(weights)[:, :, None]
    pooled = np.linalg.lstsq(terms[hidden], sizes[hidden], rcond=None)[0]
    prior = np.diag([1.0, 2.0, 8.0, 8.0, 2.0])
    for column, cells in enumerate(hidden.T):
        x, copies = terms[cells, column], max(cells.sum(), 1) / max(len(np.unique(held_out.truth.units[cells])), 1)
        widths.slopes[column] = pooled + np.linalg.solve(
            x.T @ x + copies * prior, x.T @ (sizes[cells, column] - x @ pooled)
        )

    scores, tails = misses / widths(fills, unknown), [(1 - level) / 2, (1 + level) / 2]
    shared = weighted_quantiles(scores[hidden], like_gaps[hidden], tails) if hidden.any() else [-np.inf, np.inf]
    ends = np.tile(shared, (p, 1))
    for column in np.flatnonzero(hidden.any(axis=0)).tolist():
        cells = hidden[:, column]
        count = max(round(len(np.unique(held_out.truth.units[cells])) / np.mean(like_gaps[cells, column] ** 2)), 1)
        own = weighted_quantiles(scores[cells, column], like_gaps[cells, column], tails, count)
        ends[column] += count / (count + SHRINKAGE_CELLS) * (own - ends[column])
    below, above = np.minimum(ends[:, 0], 0), np.maximum(ends[:, 1], 0)
    return Intervals(
        widths,
        np.stack([below, above]),
        tested,
        UNTESTED_ERROR * NormalDist().inv_cdf(tails[1]),
        rounds_inward=True,
    )


def _bulk(fills: Array) -> Array:
    """The ends of the held-out fills (cells,), less the few that are too far out to calibrate anything."""
    skipped = min(len(fills) // 100, 10)
    return np.sort(fills)[[skipped, -1 - skipped]] if len(fills) else np.array([-1e300, 1e300])
