"""Small summaries of all the rows: how many gaps each has, and their lowest keys."""

from collections.abc import Sequence

import numpy as np

from lsi_spark.numerics.arrays import Array, Vector
from lsi_spark.schema.cells import CellFormat
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.tally import without_blank_rows
from lsi_spark_udfs.batching import Batches


def rows_by_gaps(layout: Layout, cell_format: CellFormat, batches: Batches) -> Array:
    """How many rows have 0, 1, 2... gaps."""
    counts = np.zeros(len(layout.columns) + 1, np.int64)
    for batch in batches:
        gaps = layout.read(without_blank_rows(batch, cell_format), cell_format).gaps
        counts += np.bincount(gaps.sum(axis=1), minlength=len(counts))
    return counts


def add_counts(parts: Sequence[Vector]) -> Array:
    return np.sum(parts, axis=0)


def lowest_keys(count: int, layout: Layout, cell_format: CellFormat, batches: Batches) -> Array:
    keys = np.zeros(0, np.uint64)
    for batch in batches:
        keys = merge_lowest_keys(
            count, [keys, layout.read(without_blank_rows(batch, cell_format), cell_format).rows.keys]
        )
    return keys


def merge_lowest_keys(count: int, parts: Sequence[Vector]) -> Array:
    return np.unique(np.concatenate(parts))[:count]
