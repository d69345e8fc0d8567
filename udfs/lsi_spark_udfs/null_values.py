"""Steps after the imputation, for the values that stay null."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.schema.cells import CellFormat, kind_of, plain
from lsi_spark.schema.fills import appended, as_stored, filled_type
from lsi_spark.schema.layout import NULL_LEVEL, Column
from lsi_spark_udfs.batching import Batches, in_first_row, summed_lists, unpacked_rows
from lsi_spark_udfs.earlier_rows import is_new
from lsi_spark_udfs.filling import COUNTS, EVENTS, WANTED, Output

TEXT_PLACEHOLDER = "missing"


def clear_inapplicable_values(output: Output, batches: Batches) -> Iterator[pa.RecordBatch]:
    """Set to null the imputed values that no longer apply, now that each patient has one value in a static column."""
    layout = output.layout
    column_count = len(layout.columns)
    for batch in filter(len, batches):
        packed_mask = unpacked_rows(batch.column(WANTED), -(-column_count // 8), np.uint8)
        imputed_mask = np.unpackbits(packed_mask, axis=1, count=column_count).astype(bool)
        reading = layout.read(batch, output.cell_format)
        cleared_mask = imputed_mask & output.applicability.find_null_mask(
            layout, reading.rows.values, reading.gaps | imputed_mask, batch, output.cell_format
        )
        counts = summed_lists(batch.column(COUNTS), output.count_size)
        new_row_mask = is_new(batch)
        arrays = {}
        for index in np.flatnonzero(cleared_mask.any(axis=0)):
            column = layout.columns[index]
            row_mask = pa.array(cleared_mask[:, index])
            for name in (column.name, *(field.name for field in output.added(column))):
                array = batch.column(name)
                replacement = False if name == f"{column.name}_imputed" else None
                arrays[name] = as_stored(pc.if_else(row_mask, replacement, plain(array)), array.type)
            cleared_count = np.count_nonzero(cleared_mask[new_row_mask, index])
            counts[EVENTS.index("filled")] -= cleared_count
            counts[EVENTS.index("kept_empty")] += cleared_count
            counts[len(EVENTS) + len(output.counted) + output.counted.index(column.name)] -= cleared_count
        yield appended(batch, arrays | {COUNTS: in_first_row(counts, len(batch))})


def get_placeholder_schema(columns: Sequence[Column], schema: pa.Schema) -> pa.Schema:
    types = {column.name: filled_type(column, schema.field(column.name).type) for column in columns}
    return pa.schema([field.with_type(types.get(field.name, field.type)) for field in schema])


def write_placeholders(
    columns: Sequence[Column], cell_format: CellFormat, batches: Batches
) -> Iterator[pa.RecordBatch]:
    """Write 0, False or TEXT_PLACEHOLDER into the missing values of `columns`."""
    for batch in batches:
        arrays = {}
        for column in columns:
            dtype = filled_type(column, batch.column(column.name).type)
            cells = plain(batch.column(column.name).cast(dtype))
            has_labels = not all(level.lstrip("-").isdigit() for level in {*column.levels} - {NULL_LEVEL})
            placeholder = TEXT_PLACEHOLDER if has_labels and kind_of(dtype) == "string" else "0"
            missing_mask = pa.array(column.cells(batch, cell_format).gaps)
            replaced = pc.if_else(missing_mask, pa.scalar(placeholder).cast(cells.type), cells)
            arrays[column.name] = as_stored(replaced, dtype)
        yield appended(batch, arrays)
