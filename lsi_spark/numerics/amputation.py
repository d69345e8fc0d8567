"""Hide known cells by a stated mechanism, to test a method on them."""

from dataclasses import dataclass

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow
from lsi_spark.numerics.hashing import row_keys, uniforms
from lsi_spark.numerics.rows import Rows, Shape
from lsi_spark.numerics.sample import Sample

MECHANISMS = ("mcar", "mar", "mnar", "patterns", "stretches")
REFERENCE_ROWS = 2000
MAR_DRIVER_SHARE = 0.25
STRETCH_STEPS = 6


@dataclass(frozen=True)
class Amputer:
    """A row's hidden cells depend only on its values, its time and the seed."""

    rate: float
    per_row: bool
    hideable: Array  # (columns,)
    drivers: Array | None  # (columns,) the column whose rank sets each one's chance of being hidden
    reference: Array  # (rows, columns) sorted values, or the gap patterns to borrow
    borrows: bool
    stretch: float | None = None  # a length of time, in which a patient loses all of a column's cells or none

    def hide(self, rows: Rows, seed: int, times: PerRow | None = None) -> Array:
        keys = rows.keys
        if self.stretch and times is not None and rows.patients is not None:
            keys = row_keys(np.column_stack([rows.patients, (np.floor(times / self.stretch) + 0.0).view(np.uint64)]))
        chance = uniforms(keys, len(self.hideable) + 2, seed)
        cell, row, pick = chance[:, :-2], chance[:, -2:-1], chance[:, -1]
        possible = rows.observed & self.hideable
        if self.borrows:
            return possible & (row < self.rate) & self.reference[(pick * len(self.reference)).astype(int)]
        if not self.per_row:
            return possible & (cell < self._chances(rows))
        chosen = np.arange(possible.shape[1]) == (cell * possible).argmax(axis=1)[:, None]
        return possible & chosen & (row < self._chances(rows))

    def _chances(self, rows: Rows) -> Array | float:
        """They rise in line with the driver's rank, and average to the rate."""
        if self.drivers is None:
            return self.rate
        ranks = np.full(rows.values.shape, 0.5)
        for column in np.unique(self.drivers):
            known, seen = self.reference[:, column], rows.observed[:, column]
            known, values = known[known == known], rows.values[seen, column]
            below, up_to = np.searchsorted(known, values), np.searchsorted(known, values, "right")
            ranks[seen, column] = (below + up_to + 1) / (2 * len(known) + 2)
        return self.rate + 2 * min(self.rate, 1 - self.rate) * (ranks[:, self.drivers] - 0.5)


def plan_amputation(sample: Sample, shape: Shape, mechanism: str, rate: float, per_row: bool) -> Amputer:
    """Under MAR, the quarter of the columns with the fewest gaps stay whole, and decide the gaps of the others."""
    sample, hideable, columns = sample.even()[:REFERENCE_ROWS], shape.targets.copy(), np.arange(len(shape.levels))
    if mechanism == "patterns":
        patterns = ~sample.observed & hideable
        patterns = patterns[patterns.any(axis=1)]
        seen = (sample.observed & hideable).mean(axis=0)
        reach = patterns.mean(axis=0) @ seen / seen.sum()
        return Amputer(rate if per_row else rate / max(reach, 1e-9), per_row, hideable, None, patterns, True)
    drivers = columns if mechanism == "mnar" else None
    if mechanism == "mar":
        whole = np.lexsort((shape.levels > 0, -sample.observed.sum(axis=0)))[
            : max(1, int(MAR_DRIVER_SHARE * len(columns)))
        ]
        drivers, hideable[whole] = whole[columns % len(whole)], False
    return Amputer(rate, per_row, hideable, drivers, np.sort(sample.values, axis=0), False)


def stretch_length(patients: PerRow, times: PerRow) -> float:
    """A few of the usual steps between a patient's rows."""
    order = np.lexsort((times, patients))
    steps = np.diff(times[order])[np.diff(patients[order]) == 0]
    return STRETCH_STEPS * float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0
