"""Rows that a fill reads for their patients' history. They are neither counted nor written."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa

from lsi_spark.numerics.arrays import Array
from lsi_spark_udfs.batching import Batches

# True for such a row, and null for any other. It passes through a fill as a column of the user's would.
EARLIER = "_lsi_earlier_row"


def is_new(batch: pa.RecordBatch) -> Array:
    if EARLIER not in batch.schema.names:
        return np.ones(len(batch), bool)
    return batch.column(EARLIER).is_null().to_numpy(zero_copy_only=False)


def worth_filling(batch: pa.RecordBatch, names: Sequence[str], static: Collection[str]) -> Array:
    """(rows, columns). An earlier row hands on only its `static` fills, which a patient's new rows must repeat."""
    if EARLIER not in batch.schema.names:
        return np.ones((1, 1), bool)
    return is_new(batch)[:, None] | np.array([name in static for name in names], bool)


def new_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.filter(pa.array(is_new(batch))) if EARLIER in batch.schema.names else batch


def without_earlier_rows(batches: Batches) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, map(new_rows, batches)):
        yield batch.select([name for name in batch.schema.names if name != EARLIER])
