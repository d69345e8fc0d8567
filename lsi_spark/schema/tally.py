"""One pass over a table: exact counts and ranges, and a bounded sample that partitioning cannot change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lsi_spark.numerics.arrays import Array, Vector
from lsi_spark.numerics.hashing import row_keys
from lsi_spark.numerics.sample import FEWEST_PATIENTS
from lsi_spark.schema.cells import INTERNAL, TYPED, CellFormat, Cells, plain
from lsi_spark.schema.notation import PLAIN
from lsi_spark.schema.reservoir import Odds, Reservoir, count_by_bucket

NO_PATIENT = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class ScanPlan:
    cell_format: CellFormat
    missing_codes: Mapping[str, Sequence[Any]]
    sample_rows: int
    seed: int
    counted_only: frozenset[str] = frozenset()  # columns whose values must not affect the sample
    patient: str | None = None
    whole_patients: bool = False  # whether a patient's rows are sampled together
    odds: Odds | None = None  # None for even odds


class Figures(NamedTuple):
    """Of one column's numbers."""

    numbers: float
    total: float
    fractional: float  # how many are not whole
    low: float
    high: float

    @staticmethod
    def of(numbers: Vector, weights: Vector | None = None) -> "Figures":
        """`numbers` has NaN for any other cell."""
        known = numbers.compress(numbers == numbers)
        if not len(known):
            return Figures(0, 0, 0, np.nan, np.nan)
        size, total = len(known), known.sum()
        if weights is not None:
            size, total = weights[numbers == numbers].sum(), np.nansum(numbers * weights)
        return Figures(*map(float, (size, total, np.count_nonzero(known != np.rint(known)), known.min(), known.max())))


@dataclass(frozen=True)
class Tally:
    """One entry for each column. No role is known yet, so the gaps are counted under both readings."""

    gaps: Array  # if the column holds numbers, among which "." and "-" are gaps
    blanks: Array  # if it holds labels
    numbers: Array
    total: Array
    fractional: Array
    low: Array
    high: Array
    gap_patients: Array  # (columns, few) the lowest keys of patients with a gap, padded with NO_PATIENT
    blank_patients: Array

    def figures(self, at: int) -> Figures:
        return Figures(*(float(getattr(self, name)[at]) for name in Figures._fields))

    def __add__(self, other: "Tally") -> "Tally":
        sums = (getattr(self, name) + getattr(other, name) for name in ("gaps", "blanks", "numbers", "total"))
        ends = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        pairs = (self.gap_patients, other.gap_patients), (self.blank_patients, other.blank_patients)
        patients = (_few_distinct(np.hstack(pair)) for pair in pairs)
        return Tally(*[*sums, self.fractional + other.fractional, *ends, *patients])


def _few_distinct(keys: Array) -> Array:
    """Each line's lowest distinct keys: enough to tell a few patients from many.

    `keys` is (columns, any).
    """
    keys = np.sort(keys, axis=1)
    keys[:, 1:][keys[:, 1:] == keys[:, :-1]] = NO_PATIENT
    return np.sort(keys, axis=1)[:, :FEWEST_PATIENTS]


@dataclass(frozen=True)
class Scan:
    rows: int
    blank_rows: int  # a CSV file's rows of bare separators, which are not counted in `rows`
    tally: Tally
    sketch: Array  # of how often rows repeat
    kept: Reservoir
    sample_rows: int

    @property
    def complete(self) -> bool:
        return int(self.kept.copies.sum()) == self.rows <= 2 * self.sample_rows

    @cached_property
    def sampled(self) -> tuple[pa.Table, Array]:
        """The kept rows and their weights. A heavy row comes several times, so that weights stay nearly even."""
        weights, copies = self.kept.weights, self.kept.copies
        if not self.complete:
            copies = np.rint(weights * self.sample_rows / self.rows).clip(1, copies).astype(np.int64)
        if copies.sum() == len(copies):
            return self.kept.table, weights
        places = np.repeat(np.arange(len(copies)), copies)
        return self.kept.table.take(places), (weights / copies)[places]

    @staticmethod
    def union(parts: Sequence["Scan"]) -> "Scan":
        size = parts[0].sample_rows
        counts = sum(p.rows for p in parts), sum(p.blank_rows for p in parts)
        tally, sketch = reduce(Tally.__add__, (p.tally for p in parts)), reduce(np.add, (p.sketch for p in parts))
        return Scan(*counts, tally, sketch, Reservoir.union([p.kept for p in parts], size), size)


def blank_rows(batch: pa.RecordBatch, cell_format: CellFormat) -> Array:
    """A spreadsheet saves its empty rows as bare separators. They are no patients, and stay empty."""
    blank = np.full(len(batch), cell_format.text and batch.num_columns > 1)
    for name, array in zip(batch.schema.names, batch.columns, strict=True):
        if not blank.any():
            break
        if not name.startswith(INTERNAL):
            blank &= Cells(array, TYPED).gaps
    return blank


def without_blank_rows(batch: Any, cell_format: CellFormat) -> Any:
    """Of a record batch or a table."""
    blank = blank_rows(batch, cell_format)
    return batch.filter(pa.array(~blank)) if blank.any() else batch


def scan_batch(batch: pa.RecordBatch, plan: ScanPlan, limits: Array | None) -> Scan:
    """`limits` (2,), from the rows seen so far, spares copying rows that cannot stay in the sample."""
    given, batch = len(batch), without_blank_rows(batch, plan.cell_format)
    names, rows = batch.schema.names, len(batch)
    observed, figures = np.zeros((len(names), rows), bool), np.zeros((7, len(names)))
    words, arrays = np.zeros((len(names), rows)), []
    patients = Cells(batch.column(plan.patient), plan.cell_format).keys() if plan.patient in names else None
    gap_patients = np.full((2, len(names), 0 if patients is None else FEWEST_PATIENTS), NO_PATIENT, np.uint64)
    for index, (name, array) in enumerate(zip(names, batch.columns, strict=True)):
        cells = Cells(
            array, plan.cell_format, plan.missing_codes.get(name, ()), None if name in plan.counted_only else PLAIN
        )
        for reading, gaps in enumerate((cells.gaps, cells.blanks)):
            figures[reading, index] = np.count_nonzero(gaps)
            if patients is not None:
                few = np.unique(patients[gaps])[:FEWEST_PATIENTS]
                gap_patients[reading, index, : len(few)] = few
        if name in plan.counted_only:
            arrays.append(pa.nulls(rows))
            continue
        arrays.append(plain(array))
        observed[index], figures[2:, index] = ~cells.gaps, Figures.of(cells.numbers)
        by_number = cells.kind in ("float", "integer") and name != plan.patient
        words[index] = cells.numbers + 0.0 if by_number else cells.keys().view(np.float64)
    keys = row_keys(words[[name not in plan.counted_only for name in names]].T, plan.seed)
    if plan.whole_patients and patients is not None:
        keys = patients >> np.uint64(40) << np.uint64(40) | keys >> np.uint64(24)
    odds = plan.odds.of_rows(keys, observed) if plan.odds else np.stack([np.ones(rows), np.zeros(rows)])
    limits = Reservoir.first_limits(plan.sample_rows) if limits is None else limits
    kept = Reservoir(pa.table(arrays, names=names), keys, np.ones(rows, np.int64), odds, limits).within(limits)
    tally = Tally(*[*figures, *gap_patients])
    return Scan(rows, given - rows, tally, count_by_bucket(keys), kept, plan.sample_rows)
