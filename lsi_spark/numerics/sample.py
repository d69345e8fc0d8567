"""The rows that a fit learns from. Each knows how many of the table's rows it stands for, and whose it is."""

from dataclasses import dataclass, replace

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByColumns
from lsi_spark.numerics.hashing import mix, uniforms
from lsi_spark.numerics.rows import Rows, Shape

# The usual floor for publishing a count of patients.
FEWEST_PATIENTS = 11


@dataclass(frozen=True, kw_only=True)
class Sample(Rows):
    """The rows are in random order, so any first few are a sample too."""

    weights: Array  # (rows,) only their ratios matter
    units: Array  # (rows,) uint64, shared by rows that are not independent: a patient's, or copies made by a join
    null_mask: Array | None = None  # (rows, columns) missing values that do not apply, and so are not imputed

    def __getitem__(self, which: Positions | slice) -> "Sample":
        rows = super().__getitem__(which)
        null_mask = None if self.null_mask is None else self.null_mask[which]
        return Sample(
            rows.values, rows.patients, weights=self.weights[which], units=self.units[which], null_mask=null_mask
        )

    def without(self, hidden: RowsByColumns) -> "Sample":
        return replace(self, values=np.where(hidden, np.nan, self.values))

    def first(self, count: int, cells: int = 100) -> "Sample":
        return self.first_with_places(count, cells)[0]

    def first_with_places(self, count: int, cells: int = 100) -> tuple["Sample", Array]:
        """The first `count` rows and each column's first `cells`, reweighted; and their positions here."""
        reach = np.full(len(self), min(count, len(self)))  # a row is taken if it stands before its reach
        for column in np.flatnonzero(self.observed[:count].sum(axis=0) < cells):
            seen = np.flatnonzero(self.observed[:, column])
            reach[seen] = np.maximum(reach[seen], seen[cells] if len(seen) > cells else len(self))
        places = np.flatnonzero(np.arange(len(self)) < reach)
        return replace(self[places], weights=self.weights[places] * len(self) / reach[places]), places

    def even(self) -> "Sample":
        """Thinned until every row has one weight, for what cannot take weights."""
        kept = self[evenly(self.weights)]
        return replace(kept, weights=np.ones(len(kept)))

    def even_cells(self) -> Array:
        """The values (rows, columns), with each column's cells thinned until they have one weight."""
        if not len(self) or self.weights.min() == self.weights.max():
            return self.values
        heaviest = np.where(self.observed, self.weights[:, None], 0).max(axis=0)
        return np.where((self.weights / _lots(len(self)))[:, None] > heaviest, self.values, np.nan)

    def with_own_means(self, shape: Shape) -> Shape:
        """The shape, with the numbers' means taken from these rows alone, where they have any."""
        totals = self.weights @ self.observed
        means = self.weights @ np.nan_to_num(self.values) / np.where(totals > 0, totals, 1)
        return replace(shape, means=np.where((shape.levels == 0) & (totals > 0), means, shape.means))


def _lots(rows: int) -> Array:
    return uniforms(mix(np.arange(rows, dtype=np.uint64)), 1, seed=1)[:, 0]


def evenly(weights: Array) -> Array:
    """(rows,) flags that keep each row with a chance in proportion to its weight."""
    return weights > _lots(len(weights)) * weights.max(initial=0)


def mean_weights(weights: Array, cells: Array) -> Array:
    """(columns,) the mean of `weights` (rows,) over each column's `cells` (rows, columns); 1 where it has none.

    Divide by it, and a rare column counts by its cells in the sample, though its rows weigh little.
    """
    counts = cells.sum(axis=0)
    return np.where(counts > 0, weights @ cells / counts.clip(1), 1)


def weighted_quantiles(values: PerRow, weights: PerRow, shares: list[float], independent: int | None = None) -> Array:
    """At Weibull's positions, which a new value falls beyond at the stated rate even when the sample is small.

    `independent` is how many patients or records the values come from, if that is fewer.
    """
    order, count = np.argsort(values, kind="stable"), independent or len(values)
    sizes = weights[order] * count / weights.sum()
    return np.interp(shares, (sizes.cumsum() - sizes / 2 + 0.5) / (count + 1), values[order])


def count_units(units: Array, labels: Array, length: int) -> Array:
    """(length,) how many distinct `units` (rows,) have each of the `labels` (rows,), which are whole numbers."""
    numbered = np.unique(units, return_inverse=True)[1]
    return np.bincount(np.unique(numbered * length + labels.astype(np.int64)) % max(length, 1), minlength=length)
