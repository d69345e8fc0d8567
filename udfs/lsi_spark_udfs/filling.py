"""Fill the gaps of each batch. The user's own cells stay in Arrow throughout; only features become arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByColumns
from lsi_spark.numerics.intervals import Intervals
from lsi_spark.numerics.medians import Medians
from lsi_spark.numerics.rows import Filled, Filler
from lsi_spark.schema.applicability.model import Applicability
from lsi_spark.schema.cells import INTERNAL, CellFormat, Cells
from lsi_spark.schema.fills import appended, filled_type, plausible, with_fills
from lsi_spark.schema.layout import Column, Layout, Reading
from lsi_spark.schema.rules.keeping import Kept, keep_rules
from lsi_spark.schema.rules.rule import Rules
from lsi_spark.schema.tally import blank_rows
from lsi_spark_udfs.batching import Batches, at_least, in_first_row, packed_rows, unpacked_rows
from lsi_spark_udfs.earlier_rows import is_new, worth_filling

COUNTS, SERIES, KNOWN, WANTED = (f"{INTERNAL}{name}" for name in ("counts", "series", "known", "wanted"))
EVENTS = (
    "rows",
    "filled",
    "kept_empty",
    "fell_back",
    "unknown_levels",
    "not_numbers",
    "blank_rows",
    "broke_rules",
    "unkept",
)
# Searches and trees have a fixed cost for each column, so it pays to ask for many rows at once.
BATCH_CELLS = 1_500_000
OBSERVED, FILLED, EMPTY = 0, 1, 2


def state_name(column: str) -> str:
    return f"{INTERNAL}state_{column}"


@dataclass(frozen=True)
class Output:
    """How fills become columns."""

    layout: Layout
    cell_format: CellFormat
    indicators: bool
    intervals: Intervals | None
    static: tuple[str, ...]  # columns whose cells' states a later step needs
    medians: Medians | None
    followed: Positions  # the columns that have estimates in SERIES
    rules: Rules
    applicability: Applicability
    counted: tuple[str, ...] = ()  # the columns whose gaps and fills the summary gives

    @property
    def count_size(self) -> int:
        return len(EVENTS) + 2 * len(self.counted)

    @property
    def has_ruled_static(self) -> bool:
        """If so, a later step may have to move fills again, and WANTED tells it which cells those are."""
        return any(self.layout.columns[leeway.column].name in self.static for leeway in self.rules.leeways)

    @property
    def has_static_condition(self) -> bool:
        """If so, a patient's one value can put a row into a group after its values were imputed."""
        return not self.applicability.get_input_names(self.layout).isdisjoint(self.static)

    @property
    def marks_imputed_values(self) -> bool:
        return self.has_ruled_static or self.has_static_condition

    def added(self, column: Column) -> list[pa.Field]:
        """The columns that come with a filled one."""
        ends = ("low", "high") if self.intervals and not column.levels else ()
        return [
            *([pa.field(f"{column.name}_imputed", pa.bool_())] if self.indicators else ()),
            *(pa.field(f"{column.name}_{end}", pa.float64()) for end in ends),
            *([pa.field(state_name(column.name), pa.int8())] if column.name in self.static else ()),
        ]

    def schema(self, given: pa.Schema) -> pa.Schema:
        targets = {column.name: column for column in self.layout.columns if column.target}
        kept = [f.with_type(filled_type(targets[f.name], f.type)) if f.name in targets else f for f in given]
        added = [field for column in targets.values() for field in self.added(column)]
        added += [pa.field(WANTED, pa.binary())] if self.marks_imputed_values else []
        return pa.schema([*kept, *added, pa.field(COUNTS, pa.list_(pa.int64()))])

    def wanted(self, batch: pa.RecordBatch, reading: Reading) -> tuple[Array, Array]:
        """The cells to fill, and the rows that are blank."""
        blank = blank_rows(batch, self.cell_format)
        wanted = reading.gaps & self.layout.shape.targets & ~blank[:, None]
        wanted &= worth_filling(batch, self.layout.names, self.static)
        wanted &= ~self.layout.must_stay_empty(batch, self.cell_format)
        if self.applicability:
            wanted &= ~self.applicability.find_null_mask(
                self.layout, reading.rows.values, reading.gaps, batch, self.cell_format
            )
        return wanted, blank

    def series(self, batch: pa.RecordBatch) -> list[Array]:
        """The series models' estimates and their shares of the fills, each (rows, followed)."""
        width = 2 * len(self.followed)
        return np.hsplit(unpacked_rows(batch.column(SERIES), width) if width else np.zeros((len(batch), 0)), 2)

    def finished(self, fills: RowsByColumns, estimates: Array, shares: Array) -> RowsByColumns:
        """The method's fills, moved to their medians if asked, and blended with those of `series`."""
        fills = self.medians(fills) if self.medians else fills
        if shares.size:
            fills = fills.copy()
            fills[:, self.followed] = (1 - shares) * np.nan_to_num(fills[:, self.followed]) + shares * estimates
        return fills

    def write(
        self,
        batch: pa.RecordBatch,
        reading: Reading,
        wanted: RowsByColumns,
        blank: PerRow,
        filled: Filled,
        draw_keys: PerRow | None = None,
        patient_keys: PerRow | None = None,
    ) -> pa.RecordBatch:
        """`patient_keys` are given where the batch holds whole patients."""
        static_indices = tuple(map(self.layout.names.index, self.static))
        imputed = self.layout.within_tests(batch, wanted, filled.values)
        imputed = self.applicability.restrict_conditions(
            imputed, ~reading.gaps, draw_keys, patient_keys, static_indices
        )
        kept, wanted = self._apply_constraints(batch, reading, wanted, imputed, draw_keys)
        filled, widened = filled._replace(values=kept.values), self.rules.widened(self.layout).columns
        unknown, arrays, extras = ~reading.rows.observed, {}, dict[str, pa.Array]()
        ends = self.intervals(self.layout.limited(filled.values), unknown) if self.intervals else None
        for at, column in enumerate(self.layout.columns):
            if not column.target:
                continue
            cells = wanted[:, at]
            array = with_fills(batch.column(column.name), widened[at], cells, filled.values[:, at], self.cell_format)
            parts = [pa.array(cells)] if self.indicators else []
            if ends is not None and not column.levels:
                fills = plausible(widened[at], filled.values[:, at], array.type)
                low, high = ends[:, :, at]
                if column.whole and self.intervals and self.intervals.rounds_inward:
                    low, high = np.ceil(low), np.floor(high)
                low, high = (plausible(column, end, array.type) for end in (low, high))
                parts += [pa.array(end, mask=~cells) for end in (np.minimum(low, fills), np.maximum(high, fills))]
            if column.name in self.static:
                parts.append(pa.array(np.select([cells, unknown[:, at]], [FILLED, EMPTY], OBSERVED), pa.int8()))
            arrays[column.name] = array
            extras |= {field.name: part for field, part in zip(self.added(column), parts, strict=True)}
        if self.marks_imputed_values:
            extras[WANTED] = packed_rows(np.packbits(wanted, axis=1))
        return appended(batch, arrays | extras | {COUNTS: self._counts(batch, reading, wanted, blank, filled, kept)})

    def _apply_constraints(
        self,
        batch: pa.RecordBatch,
        reading: Reading,
        impute_mask: RowsByColumns,
        imputed: RowsByColumns,
        draw_keys: PerRow | None,
    ) -> tuple[Kept, Array]:
        """Return `imputed` under the rules, and the part of `impute_mask` that applies under those values.

        A value that stays null takes no part in the rules, or a child's age would be raised to an imputed age at
        diagnosis. Where a rule then moves a condition so that more values apply, the row is repaired again with them.
        """
        if not self.applicability:
            return self._kept(batch, reading, impute_mask, imputed, draw_keys), impute_mask
        first_mask = impute_mask & ~self._find_null_mask(batch, reading, impute_mask, imputed)
        kept = self._kept(batch, reading, first_mask, imputed, draw_keys)
        if np.array_equal(kept.values, imputed, equal_nan=True):
            return kept, first_mask
        applicable_mask = impute_mask & ~self._find_null_mask(batch, reading, impute_mask, kept.values)
        row_mask = (applicable_mask & ~first_mask).any(axis=1)
        if not row_mask.any():
            return kept, applicable_mask
        repaired = self._kept(batch, reading, applicable_mask & row_mask[:, None], kept.values, draw_keys)
        values = np.where(row_mask[:, None], repaired.values, kept.values)
        kept = kept._replace(values=values, still_broken=np.where(row_mask, repaired.still_broken, kept.still_broken))
        return kept, applicable_mask & ~self._find_null_mask(batch, reading, impute_mask, values)

    def _find_null_mask(
        self, batch: pa.RecordBatch, reading: Reading, imputed_mask: RowsByColumns, imputed: RowsByColumns
    ) -> Array:
        """Return the values that stay null under the imputed conditions, as those are rounded and written."""
        columns = self.rules.widened(self.layout).columns
        input_names = self.applicability.get_input_names(self.layout)
        values = reading.rows.values.copy()
        arrays = {}
        for index, column in enumerate(columns):
            row_mask = imputed_mask[:, index]
            if column.name in input_names and row_mask.any():
                array = with_fills(batch.column(column.name), column, row_mask, imputed[:, index], self.cell_format)
                values[row_mask, index] = column.read(Cells(array, self.cell_format, notation=column.notation))[
                    row_mask
                ]
                arrays[column.name] = array
        written = appended(batch, arrays)
        return self.applicability.find_null_mask(self.layout, values, reading.gaps, written, self.cell_format)

    def _kept(
        self,
        batch: pa.RecordBatch,
        reading: Reading,
        wanted: RowsByColumns,
        fills: RowsByColumns,
        draw_keys: PerRow | None,
    ) -> Kept:
        """To the rules, a static value that the patient's other rows show is as good as observed."""
        values = reading.rows.values
        if self.static and (self.rules.rules or self.has_static_condition):
            at, values, fills = [self.layout.names.index(name) for name in self.static], values.copy(), fills.copy()
            values[:, at] = np.where(wanted[:, at], unpacked_rows(batch.column(KNOWN), len(at)), values[:, at])
            fills[:, at] = np.where(np.isnan(values[:, at]), fills[:, at], values[:, at])
            wanted = wanted & np.isnan(values)
        return keep_rules(self.rules, self.layout, values, wanted, fills, batch.schema, draw_keys)

    def _counts(
        self, batch: pa.RecordBatch, reading: Reading, wanted: RowsByColumns, blank: PerRow, filled: Filled, kept: Kept
    ) -> pa.Array:
        """In the batch's first row: its EVENTS, then the gaps of each counted column, and then the fills of each."""
        shape, count, new = self.layout.shape, np.count_nonzero, is_new(batch) & ~blank
        own = [not name.startswith(INTERNAL) for name in self.layout.names]
        strays = (~(reading.rows.observed | reading.gaps))[new].sum(axis=0) * own
        gaps, fills = reading.gaps[new].sum(axis=0), wanted[new].sum(axis=0)
        limits = (column.cells(batch, self.cell_format).limits[0] for column in self.layout.columns if column.tail)
        censored = sum(count(~np.isnan(low) & new) for low in limits)
        events = [
            count(new),
            fills.sum(),
            gaps @ shape.targets - fills.sum(),
            0 if filled.fell_back is None else count((filled.fell_back & wanted)[new]),
            strays[shape.numbers :].sum(),
            strays[: shape.numbers].sum() + censored,
            count(blank),
            count(kept.already_broken & new),
            count(kept.still_broken & new),
        ]
        read = dict(zip(self.layout.names, zip(gaps, fills, strict=True), strict=True))
        by_column = [
            read.get(name) or (count(Cells(batch.column(name), self.cell_format).gaps & new), 0)
            for name in self.counted
        ]
        return in_first_row(np.r_[events, np.array(by_column, np.int64).T.ravel()], len(batch))


def fill_batch(output: Output, filler: Filler, batch: pa.RecordBatch, encoded: Array | None = None) -> pa.RecordBatch:
    """`encoded` is as in `Rows`."""
    reading = output.layout.read(batch, output.cell_format)
    reading = reading._replace(rows=replace(reading.rows, encoded=encoded))
    wanted, blank = output.wanted(batch, reading)
    estimates, shares = output.series(batch)
    needed = wanted.copy()
    needed[:, output.followed] &= shares < 1
    values, fell_back = _fill_needy(filler, reading, np.flatnonzero(needed.any(axis=1)))
    return output.write(batch, reading, wanted, blank, Filled(output.finished(values, estimates, shares), fell_back))


def _fill_needy(filler: Filler, reading: Reading, needy: Positions) -> Filled:
    """Rows with nothing to fill are left out, where there are enough of them to repay the copy."""
    if len(needy) > 0.9 * len(reading.rows):
        return filler.fill(reading.rows)
    values, fell_back = reading.rows.values.copy(), np.zeros_like(reading.gaps)
    if len(needy):
        filled = filler.fill(reading.rows[needy])
        values[needy], fell_back[needy] = filled.values, False if filled.fell_back is None else filled.fell_back
    return Filled(values, fell_back)


def fill_batches(output: Output, filler: Filler, batches: Batches) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, at_least(BATCH_CELLS, batches)):
        yield fill_batch(output, filler, batch)
