"""Count the missing values of the columns that identify a row or a partition."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lsi_spark.numerics.arrays import Array
from lsi_spark.schema.cells import CellFormat, Cells
from lsi_spark.schema.notation import Notation
from lsi_spark_udfs.batching import Batches


class KeyColumn(NamedTuple):
    name: str
    missing_codes: Sequence[Any]
    notation: Notation | None


def count_missing_keys(keys: Sequence[KeyColumn], cell_format: CellFormat, batches: Batches) -> Array:
    missing_counts = np.zeros(len(keys), np.int64)
    for batch in batches:
        for index, key in enumerate(keys):
            cells = Cells(batch.column(key.name), cell_format, key.missing_codes, key.notation)
            missing_counts[index] += np.count_nonzero(cells.gaps)
    return missing_counts


def sum_counts(counts: Sequence[Array]) -> Array:
    return np.sum(counts, axis=0)
