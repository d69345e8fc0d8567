"""Categories with more levels than the other models have features for, such as diagnosis codes.

Naive Bayes on sparse counts scores every level: log p(level) + temper x sum of log(1 + count / (prior x p(level))),
over the row's values in a few other columns. Among the common levels it is mixed with the other models' chances.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByColumns, RowsByFeatures, blocks, softmax
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Shape
from lsi_spark.numerics.sample import Sample, count_units
from lsi_spark.numerics.scaling import Scaler

# Round figures. Held-out cells choose among the tempers and the shares.
BINS = 16  # of a number
MOST_COUNTED = 12
PRIOR_ROWS = 10.0
TEMPERS, SHARES = (0.15, 0.3, 0.55, 1.0), (0.0, 0.25, 0.5, 0.75, 1.0)
MOST_CHECKED = 2000


@saved_as("long-code")
@dataclass(frozen=True)
class LongCode:
    column: int
    reads: Array  # (reads,) columns
    edges: tuple[Array, ...]  # for each of them, where its values are cut into bins
    log_shares: Array  # (levels,)
    lifts: tuple[Array, Array, Array]  # a compressed sparse matrix (all the reads' bins, levels)
    temper: float
    share: float  # its own, in the mix among the common levels

    def chances(self, values: RowsByColumns, common: Array) -> Array:
        """(rows, levels), given the other models' chances of the common levels (rows, common levels)."""
        from scipy.sparse import csr_matrix  # slow to import, and few tables need it

        bins, size = _bins(values, self.reads, self.edges)
        rows = np.nonzero(bins >= 0)[0]
        present = csr_matrix((np.ones(len(rows)), (rows, bins[bins >= 0])), (len(values), size))
        evidence = (present @ csr_matrix(self.lifts, (size, len(self.log_shares)))).toarray()
        chances, common = softmax((self.log_shares + self.temper * evidence).T).T, common.clip(1e-6)
        own = chances[:, : common.shape[1]]
        own += (1 - self.share) * (own.sum(axis=1, keepdims=True) * common / common.sum(axis=1, keepdims=True) - own)
        return chances


def with_long_codes(
    filled: RowsByColumns, values: RowsByColumns, z: RowsByFeatures, scaler: Scaler, codes: Iterable[LongCode]
) -> RowsByColumns:
    """`filled`, which was restored from `z`, with these columns' gaps in `values` given their likeliest level."""
    for code in codes:
        gaps = np.flatnonzero(np.isnan(values[:, code.column]))
        for rows in (gaps[block] for block in blocks(len(gaps), len(code.log_shares))) if len(gaps) else ():
            filled[rows, code.column] = code.chances(values[rows], _common(z[rows], scaler, code.column)).argmax(axis=1)
    return filled


def fit_long_code(sample: Sample, shape: Shape, column: int, offered: Positions, fewest_patients: int) -> LongCode:
    """Its counts, with the temper and the share still to be chosen. `offered` are the columns that it may read."""
    rows = sample[sample.observed[:, column]]
    y, weights, levels = (
        rows.values[:, column].astype(int),
        rows.weights / rows.weights.mean(),
        shape.all_levels[column],
    )
    shares = (np.bincount(y, weights, levels) + 0.5) / (len(y) + 0.5 * levels)

    def counted(read: int) -> tuple[float, Array, Array, Array, Array]:
        """How much the column tells beyond chance, its edges, and each pair's bin, level and lift."""
        x = rows.values[:, read]
        seen = x == x
        cuts = np.arange(1, shape.all_levels[read]) if shape.levels[read] else _edges(x[seen])
        bins = np.searchsorted(cuts, x[seen], "right")
        pairs, which = np.unique(bins * levels + y[seen], return_inverse=True)
        counts, (own_bins, own_levels) = np.bincount(which, weights[seen]), np.divmod(pairs, levels)
        # The log likelihood gained, with each row left out of its own counts.
        others, totals = counts[which] - weights[seen], np.bincount(bins, weights[seen])[bins] - weights[seen]
        gain = np.log((others.clip(0) / shares[y[seen]] + 5 * PRIOR_ROWS) / (totals.clip(0) + 5 * PRIOR_ROWS)).sum()
        kept = count_units(rows.units[seen], which, len(pairs)) >= fewest_patients
        return gain, cuts, own_bins[kept], own_levels[kept], np.log1p(counts / (PRIOR_ROWS * shares[own_levels]))[kept]

    found: dict[int, Any] = {int(read): counted(read) for read in offered}
    reads = [read for read in sorted(found, key=lambda read: -found[read][0])[:MOST_COUNTED] if found[read][0] > 0]
    _, edges, bins, own_levels, lifts = ([found[read][at] for read in reads] for at in range(5))
    sizes = [np.bincount(own, minlength=len(cuts) + 1) for own, cuts in zip(bins, edges, strict=True)]
    matrix = (
        np.concatenate([[], *lifts]),
        np.concatenate([[], *own_levels]).astype(np.int32),
        np.concatenate([[0], *sizes]).cumsum(),
    )
    return LongCode(column, np.array(reads, int), tuple(edges), np.log(shares), matrix, 1.0, 1.0)


def tuned(code: LongCode, values: RowsByColumns, z: RowsByFeatures, truth: PerRow, scaler: Scaler) -> LongCode:
    """With the temper and share under which the held-out levels `truth` are likeliest."""
    values, truth = values[:MOST_CHECKED], truth[:MOST_CHECKED].astype(int)
    common = _common(z[:MOST_CHECKED], scaler, code.column)
    choices = [replace(code, temper=temper, share=share) for temper, share in product(TEMPERS, SHARES)]
    return max(
        choices, key=lambda each: np.log(each.chances(values, common)[np.arange(len(truth)), truth] + 1e-4).sum()
    )


def _common(z: RowsByFeatures, scaler: Scaler, column: int) -> Array:
    own = scaler.features_of(column)
    return z[:, own] * scaler.spread[own] + scaler.centre[own]


def _edges(numbers: PerRow) -> Array:
    return np.unique(np.quantile(numbers, np.arange(1, BINS) / BINS, method="higher")) if len(numbers) else np.zeros(0)


def _bins(values: RowsByColumns, reads: Array, edges: tuple[Array, ...]) -> tuple[Array, int]:
    """(rows, reads) each cell's place among all the reads' bins, or -1 for a gap; and how many bins there are."""
    bins, first = np.full((len(values), len(reads)), -1), 0
    for at, (read, cuts) in enumerate(zip(reads, edges, strict=True)):
        seen = ~np.isnan(values[:, read])
        bins[seen, at], first = first + np.searchsorted(cuts, values[seen, read], "right"), first + len(cuts) + 1
    return bins, first
