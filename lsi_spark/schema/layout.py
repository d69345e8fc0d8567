"""Which columns a model reads and fills, and how a batch becomes a matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lsi_spark.numerics.arrays import Array, RowsByColumns
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Rows, Shape
from lsi_spark.schema.cells import GAP_WORDS, CellFormat, Cells
from lsi_spark.schema.censoring import Tail
from lsi_spark.schema.long_tables import RangesByTest
from lsi_spark.schema.notation import Notation

NULL_LEVEL = "(null)"


@saved_as("column")
@dataclass(frozen=True)
class Column:
    name: str
    kind: str  # of its Arrow type when fitted
    target: bool  # filled, and not only a predictor
    levels: tuple[str, ...] = ()  # a category's, commonest first; none for a number
    mean: float = 0.0
    low: float = 0.0  # fills stay within these
    high: float = 0.0
    whole: bool = False  # fills are whole numbers
    decimals: int = 0  # of a fill that is written as text
    missing_codes: Sequence[Any] = ()
    keep_empty: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # only in models of releases 0.1 and 0.2
    rare_levels: int = 0  # how many of the last levels have no features of their own
    notation: Notation | None = None  # of numbers, or numeric codes, that come as text
    held: tuple[str, ...] = ()  # where its numbers could be codes: those that it holds, in order
    tail: Tail | None = None  # of a number that has results such as "<5"
    null_value: float | None = None  # of a presence flag: the number or level code that a missing value is read as

    def cells(self, batch: pa.RecordBatch | pa.Table, cell_format: CellFormat) -> Cells:
        return Cells(batch.column(self.name), cell_format, self.missing_codes, self.notation)

    def read(self, cells: Cells) -> Array:
        """Numbers, or level codes; NaN where a cell is unknown."""
        if self.null_value is not None:
            return np.where(cells.gaps, self.null_value, replace(self, null_value=None).read(cells))
        if self.levels:
            return cells.level_codes(self.levels)
        if self.tail is None:
            return cells.numbers
        return np.where(cells.numbers == cells.numbers, cells.numbers, self.tail.stand_ins(*cells.limits))


class Reading(NamedTuple):
    rows: Rows
    gaps: Array  # (rows, columns). A cell can be unknown and yet no gap: a word, an infinity, a new level.


@saved_as("layout")
@dataclass(frozen=True)
class Layout:
    """Numbers come first, then categories."""

    columns: tuple[Column, ...]
    patient: str | None
    signed_zeros: bool = False  # whether -0.0 and 0.0 key a row differently, as in models saved by release 0.1
    gap_words: tuple[str, ...] = GAP_WORDS
    tests: RangesByTest | None = None  # of a long table
    folds_spelling: bool = True
    time_levels: tuple[str, ...] = ()  # of an ordered categorical time column, earliest first

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def shape(self) -> Shape:
        return Shape(
            np.array([len(column.levels) - column.rare_levels for column in self.columns], np.int64),
            np.array([column.target for column in self.columns], bool),
            np.array([column.mean for column in self.columns], np.float64),
            np.array([len(column.levels) for column in self.columns], np.int64),
        )

    def read(self, batch: pa.RecordBatch | pa.Table, cell_format: CellFormat) -> Reading:
        size = len(self.columns), len(batch)
        cell_format = replace(cell_format, gap_words=self.gap_words, folds_spelling=self.folds_spelling)
        values, gaps = np.empty(size), np.empty(size, bool)
        for index, column in enumerate(self.columns):
            cells = column.cells(batch, cell_format)
            values[index] = column.read(cells)
            gaps[index] = cells.gaps
        if not self.signed_zeros:
            values += 0.0
        rows = Rows(values.T)
        if self.patient:
            patients = Cells(batch.column(self.patient), cell_format).keys()
            rows = Rows(rows.values, np.where(patients == 0, rows.keys, patients))
        return Reading(rows, gaps.T)

    def must_stay_empty(self, batch: pa.RecordBatch, cell_format: CellFormat) -> Array:
        cell_format = replace(cell_format, folds_spelling=self.folds_spelling)
        held = np.zeros((len(self.columns), len(batch)), bool)
        for index, column in enumerate(self.columns):
            for other, values in column.keep_empty.items():
                held[index] |= Cells(batch.column(other), cell_format).matches(values)
        if self.tests:
            held[self.names.index(self.tests.value)] |= np.isnan(
                self.tests.of_rows(batch.column(self.tests.variable))[0]
            )
        return held.T

    def within_tests(self, batch: pa.RecordBatch, wanted: RowsByColumns, fills: RowsByColumns) -> RowsByColumns:
        """In a long table, with each result inside the range of its own test, which may be a fill too."""
        if not self.tests:
            return fills
        ends = self.tests.of_rows(batch.column(self.tests.variable))
        at, fills = self.names.index(self.tests.value), np.array(fills)
        for column, cells, codes in zip(self.columns, wanted.T, fills.T, strict=True):
            if column.name == self.tests.variable and column.levels:
                ends[:, cells] = self.tests.of_rows(pa.array(column.levels).take(codes[cells].astype(np.int64)))
        # In two steps, because mypy spends minutes on the overloads of the nested call.
        raised: Array = np.fmax(fills[:, at], ends[0])
        fills[:, at] = np.fmin(raised, ends[1])
        return fills

    def limited(self, values: RowsByColumns) -> Array:
        """Numbers brought inside their columns' ranges."""
        ends = np.array([(c.low, len(c.levels) - 1 if c.levels else c.high) for c in self.columns]).reshape(-1, 2)
        return values.clip(ends[:, 0], ends[:, 1])
