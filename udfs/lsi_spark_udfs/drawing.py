"""Multiple imputation: each row comes out once for each draw."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from lsi_spark.numerics.arrays import PerRow, RowsByColumns
from lsi_spark.numerics.hashing import mix, row_keys
from lsi_spark.numerics.rows import Filled, Rows
from lsi_spark.schema.cells import INTERNAL, CellFormat, Cells
from lsi_spark.schema.fills import appended
from lsi_spark.schema.layout import Layout
from lsi_spark_udfs.batching import Batches, at_least, whole_groups
from lsi_spark_udfs.filling import BATCH_CELLS, Output
from lsi_spark_udfs.grouping import signed

DRAW, IDENTITY = "_draw", f"{INTERNAL}identity"
Draw = Callable[[Rows, PerRow], RowsByColumns]  # rows and keys in, drawn values out


def add_identity(
    layout: Layout, cell_format: CellFormat, ids: Sequence[str], batches: Batches
) -> Iterator[pa.RecordBatch]:
    """A key from each row's features and ids."""
    for batch in filter(len, batches):
        parts = [
            layout.read(batch, cell_format).rows.keys,
            *(Cells(batch.column(name), cell_format).keys() for name in ids),
        ]
        yield appended(batch, {IDENTITY: pa.array(signed(row_keys(np.column_stack(parts))))})


def draw_batches(
    output: Output, draws: Sequence[Draw], patient_key: str | None, batches: Batches
) -> Iterator[pa.RecordBatch]:
    """With a `patient_key`, the batches are sorted by that column, and a patient's rows are drawn together."""
    batches = filter(len, at_least(BATCH_CELLS, batches))
    for batch in whole_groups(batches, patient_key) if patient_key else batches:
        reading = output.layout.read(batch, output.cell_format)
        wanted, blank = output.wanted(batch, reading)
        keys = batch.column(IDENTITY).to_numpy().view(np.uint64)
        patients = batch.column(patient_key).to_numpy().view(np.uint64) if patient_key else None
        for number, draw in enumerate(draws, 1):
            filled = Filled(draw(Rows(reading.rows.values, patients), keys))
            drawn = output.write(batch, reading, wanted, blank, filled, mix(keys + np.uint64(number)), patients)
            yield appended(drawn, {DRAW: pa.array(np.full(len(batch), number, np.int32))})
