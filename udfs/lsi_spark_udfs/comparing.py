"""Count the signs of drift in each batch, and carry the counts through a fill to its tally."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from lsi_spark.numerics.arrays import Array
from lsi_spark.schema.cells import INTERNAL, CellFormat
from lsi_spark.schema.fills import appended
from lsi_spark.schema.reference import Reference
from lsi_spark.schema.tally import without_blank_rows
from lsi_spark_udfs.batching import Batches, in_first_row, summed_lists
from lsi_spark_udfs.earlier_rows import new_rows
from lsi_spark_udfs.filling import COUNTS

SIGN_COUNTS = pa.field(f"{INTERNAL}signs", pa.list_(pa.int64()))


def count_signs(reference: Reference, cell_format: CellFormat, batches: Batches) -> Array:
    counts = np.zeros(reference.size, np.int64)
    for batch in batches:
        counts += reference.counts(without_blank_rows(new_rows(batch), cell_format), cell_format)
    return counts


def add_sign_counts(reference: Reference, cell_format: CellFormat, batches: Batches) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        counts = count_signs(reference, cell_format, [batch])
        yield appended(batch, {SIGN_COUNTS.name: in_first_row(counts, len(batch))})


def join_counts(sizes: Mapping[str, int], batches: Batches) -> Iterator[pa.RecordBatch]:
    """COUNTS becomes the sums of these columns of lists, end to end. The list is long, so a task gives only one."""
    totals, last = np.zeros(sum(sizes.values()), np.int64), None
    for batch in filter(len, batches):
        totals += np.concatenate([summed_lists(batch.column(name), size) for name, size in sizes.items()])
        if last is not None:
            yield appended(last, {COUNTS: pa.nulls(len(last), SIGN_COUNTS.type)})
        last = batch
    if last is not None:
        yield appended(last, {COUNTS: in_first_row(totals, len(last))})
