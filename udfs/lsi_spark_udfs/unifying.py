"""Give each patient one value in each static column, and keep the rules under that value."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.numerics.arrays import Array, PerRow, RowsByColumns
from lsi_spark.numerics.hashing import mix
from lsi_spark.schema.cells import Cells
from lsi_spark.schema.fills import appended, with_fills
from lsi_spark.schema.history import History
from lsi_spark.schema.rules.keeping import in_broken_rules, keep_rules
from lsi_spark_udfs.batching import Batches, in_first_row, summed_lists, unpacked_rows, whole_groups
from lsi_spark_udfs.drawing import DRAW
from lsi_spark_udfs.earlier_rows import is_new
from lsi_spark_udfs.filling import COUNTS, EVENTS, FILLED, OBSERVED, WANTED, Output, state_name
from lsi_spark_udfs.patients import PATIENT_KEY, PRECEDENCE, timeline_of


class Checked(NamedTuple):
    batch: pa.RecordBatch
    values: RowsByColumns
    broken: RowsByColumns  # the cell is in a rule that its row breaks


@dataclass(frozen=True)
class Records:
    """Whole patients' rows, each filled by itself."""

    batch: pa.RecordBatch
    patients: PerRow  # each draw of a patient counts as one more
    history: History
    output: Output

    def unified(self, pinned: RowsByColumns | None = None) -> pa.RecordBatch:
        """A fill's range goes with it. `pinned` fills count as observed."""
        batch, output, arrays = self.batch, self.output, dict[str, pa.Array]()
        times, keys = timeline_of(batch, False).times, batch.column(PRECEDENCE).to_numpy()
        for name in self.history.static:
            states = batch.column(state_name(name)).to_numpy()
            if pinned is not None:
                states = np.where(pinned[:, output.layout.names.index(name)], OBSERVED, states)
            labels = np.where(states == OBSERVED, Cells(batch.column(name), output.cell_format).keys(), np.uint64(0))
            sources = self.history.sources(self.patients, times, keys, labels, states == FILLED)
            arrays |= {column: batch.column(column).take(sources) for column in (name, *self._ends(name))}
        return appended(batch, arrays)

    def unified_under_rules(self) -> pa.RecordBatch:
        """A row's other fills give way to the patient's value. If its observed cells rule that out, it sets its own."""
        own = self._checked(self.batch)
        unkept = own.broken.any(axis=1)
        shared = self._mended(self._checked(self.unified()), unkept)
        ruled_out = shared.broken & (shared.values != own.values) & self._is_static & ~unkept[:, None]
        if ruled_out.any():
            shared = self._mended(self._checked(self.unified(self._first_of_each_patient(ruled_out))), unkept)
        batch = shared.batch
        counts = summed_lists(batch.column(COUNTS), self.output.count_size)
        counts[EVENTS.index("unkept")] += (shared.broken.any(axis=1) & ~unkept & is_new(batch)).sum()
        return appended(batch, {COUNTS: in_first_row(counts, len(batch))})

    def _mended(self, unified: Checked, unkept: PerRow) -> Checked:
        """With the other fills moved, in the rows that kept the rules until their static cells changed."""
        batch, values, broken = unified
        needy = broken.any(axis=1) & ~unkept
        if not needy.any():
            return unified
        output, width, arrays = self.output, values.shape[1], dict[str, pa.Array]()
        filled = np.unpackbits(unpacked_rows(batch.column(WANTED), -(-width // 8), np.uint8), axis=1, count=width)
        wanted = filled.astype(bool) & ~self._is_static & needy[:, None]
        kept = keep_rules(output.rules, output.layout, np.where(wanted, np.nan, values), wanted, values, batch.schema)
        columns = output.rules.widened(output.layout).columns
        for column, moved, fills in zip(columns, (wanted & (kept.values != values)).T, kept.values.T, strict=True):
            if moved.any():
                arrays[column.name] = with_fills(batch.column(column.name), column, moved, fills, output.cell_format)
                for end, farther in zip(
                    self._ends(column.name), (pc.min_element_wise, pc.max_element_wise), strict=False
                ):
                    arrays[end] = farther(batch.column(end), pa.array(fills, mask=~moved))
        return self._checked(appended(batch, arrays))

    def _first_of_each_patient(self, cells: RowsByColumns) -> RowsByColumns:
        first, times = np.zeros_like(cells), timeline_of(self.batch, False).times
        order = np.lexsort((self.batch.column(PRECEDENCE).to_numpy(), times))
        for column in np.flatnonzero(cells.any(axis=0)):
            rows = order[cells[order, column]]
            first[rows[np.unique(self.patients[rows], return_index=True)[1]], column] = True
        return first

    def _ends(self, name: str) -> list[str]:
        has_range = self.output.intervals and f"{name}_low" in self.batch.schema.names
        return [f"{name}_low", f"{name}_high"] if has_range else []

    def _checked(self, batch: pa.RecordBatch) -> Checked:
        values = self.output.layout.read(batch, self.output.cell_format).rows.values
        return Checked(batch, values, in_broken_rules(self.output.rules, values))

    @property
    def _is_static(self) -> Array:
        return np.isin(self.output.layout.names, self.history.static)


def unify_static(history: History, output: Output, has_draws: bool, batches: Batches) -> Iterator[pa.RecordBatch]:
    for batch in whole_groups(batches, PATIENT_KEY):
        patients = batch.column(PATIENT_KEY).to_numpy().view(np.uint64)
        if has_draws:
            patients = patients ^ mix(batch.column(DRAW).to_numpy().astype(np.uint64))
        records = Records(batch, patients, history, output)
        yield records.unified_under_rules() if output.has_ruled_static else records.unified()
