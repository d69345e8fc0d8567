"""What a model remembers of its rows, and the test of whether new rows are like them.

Each column has six signs, and each sign is a share of its cells. Counts of them add up over batches.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from lsi_spark.drift import Drift, Finding
from lsi_spark.numerics import shares
from lsi_spark.numerics.arrays import Array, PerRow, Vector
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.sample import weighted_quantiles
from lsi_spark.schema.cells import CellFormat
from lsi_spark.schema.layout import Column, Layout

GAP, UNREAD, FAR_BELOW, FAR_ABOVE, BELOW, ABOVE = SIGNS = range(6)
RARE = (UNREAD, FAR_BELOW, FAR_ABOVE)
CUTS = [0.01, 0.5, 0.99]
PATIENT_BUCKETS = 256
# In a large batch chance explains no difference at all, so a sign must also rise by this much.
MARGINS = (0.25, 0.05, 0.1, 0.1, 0.3, 0.3)
FALSE_ALARMS = 0.001  # the chance that is allowed for a batch, over all its columns
FEWEST_CELLS = 5


@saved_as("drift-reference")
@dataclass(frozen=True)
class Reference:
    layout: Layout
    cuts: Array  # (columns, 3) a number's CUTS quantiles; NaN for a category
    shares: Array  # (columns, signs)
    sizes: Array  # (columns, signs) how many independent cells each share rests on
    likeness: Array  # (columns, signs) of one patient's rows

    @property
    def size(self) -> int:
        """The length of what `counts` returns."""
        return self.shares.size + PATIENT_BUCKETS

    def counts(self, batch: pa.RecordBatch, cell_format: CellFormat) -> Array:
        """Each column's cells with each sign, and then the rows in each bucket of patients."""
        rows, gaps = self.layout.read(batch, cell_format)
        signs = np.column_stack([np.count_nonzero(flags, axis=0) for flags in _signs(rows.values, gaps, self.cuts.T)])
        owners = np.zeros(len(rows), np.uint64) if rows.patients is None else rows.patients
        buckets = np.bincount((owners % np.uint64(PATIENT_BUCKETS)).astype(np.int64), minlength=PATIENT_BUCKETS)
        return np.concatenate([signs.ravel(), buckets])

    def drift(self, counts: Vector) -> Drift:
        cells, buckets = counts[: self.shares.size].reshape(self.shares.shape), counts[self.shares.size :]
        rows, rows_each = int(buckets.sum()), shares.rows_per_patient(buckets) if self.layout.patient else 1.0
        present = rows - cells[:, GAP]
        among = np.column_stack([np.full(len(cells), rows), present, *[present - cells[:, UNREAD]] * 4])
        now, sizes = cells / among.clip(1), among / (1 + (rows_each - 1) * self.likeness)
        margins = np.tile(MARGINS, (len(cells), 1))
        # A rare test's gaps cannot rise far, so for it half of the results vanishing is enough.
        margins[:, GAP] = np.minimum(margins[:, GAP], (1 - self.shares[:, GAP]) / 2)
        is_sure = shares.evidence(now, sizes, self.shares, self.sizes) > np.log(max(now.size, 1) / FALSE_ALARMS)
        findings: dict[tuple[int, str], Finding] = {}
        for at, sign in np.argwhere(is_sure & (now - self.shares >= margins) & (cells >= FEWEST_CELLS)).tolist():
            column, counted = self.layout.columns[at], (int(cells[at, sign]), int(among[at, sign]))
            finding = Finding(column.name, _kind(column, sign), *counted, round(float(self.shares[at, sign]), 4))
            findings.setdefault((at, finding.kind), finding)
        gaps = dict(zip(self.layout.names, cells[:, GAP].tolist(), strict=True))
        return Drift(rows, round(rows / rows_each), gaps, tuple(findings.values()))


def learn_reference(
    layout: Layout, time: str | None, sample: pa.Table, weights: PerRow, cell_format: CellFormat
) -> Reference:
    """The `time` column is left out, as new rows are always later."""
    layout = replace(layout, columns=tuple(column for column in layout.columns if column.name != time))
    rows, gaps = layout.read(sample, cell_format)
    patients = np.arange(len(rows)) if rows.patients is None else np.unique(rows.patients, return_inverse=True)[1]
    rows_each = float((np.bincount(patients) ** 2).sum() / max(len(rows), 1))
    cuts = np.full((len(layout.columns), len(CUTS)), np.nan)
    share, sizes, likeness = np.zeros((3, len(layout.columns), len(SIGNS)))
    for at, (column, values, is_gap) in enumerate(zip(layout.columns, rows.values.T, gaps.T, strict=True)):
        known = ~np.isnan(values)
        if column.levels:
            values = _without_lone_levels(values, known, patients)
        elif known.any():
            cuts[at] = weighted_quantiles(values[known], weights[known], CUTS).clip(column.low, column.high)
            # A quantile is some patient's exact value, and a comparison needs only its first few digits.
            cuts[at] = cuts[at].round(3 - int(np.log10(np.ptp(cuts[at]) or 1)))
        bases = (np.ones_like(known), ~is_gap, *[known] * 4)
        for sign, flags, base in zip(SIGNS, _signs(values, is_gap, cuts[at]), bases, strict=True):
            if base.any():
                share[at, sign] = np.average(flags[base], weights=weights[base])
                sizes[at, sign] = shares.effective_size(weights[base])
            if base.any() and layout.patient:
                likeness[at, sign] = shares.likeness(flags[base], patients[base], rows_each, sign in RARE)
    return Reference(layout, cuts, share, sizes / (1 + (rows_each - 1) * likeness), likeness)


def _signs(values: Array, gaps: Array, cuts: Array) -> tuple[Array, ...]:
    """Flags in the order of SIGNS, for one column or for (rows, columns)."""
    low, middle, high = cuts
    return gaps, np.isnan(values) & ~gaps, values < low, values > high, values < middle, values > middle


def _without_lone_levels(codes: PerRow, known: PerRow, patients: PerRow) -> Array:
    """Good and Turing's estimate: new levels will be about as common as those that one patient alone has here."""
    pairs = np.unique(codes[known].astype(np.int64) * len(codes) + patients[known])
    levels, owners = np.unique(pairs // max(len(codes), 1), return_counts=True)
    return np.where(np.isin(codes, levels[owners == 1]), np.nan, codes)


def _kind(column: Column, sign: int) -> str:
    if sign == UNREAD:
        return "new_levels" if column.levels else "not_numbers"
    return "gaps" if sign == GAP else "lower" if sign in (FAR_BELOW, BELOW) else "higher"
