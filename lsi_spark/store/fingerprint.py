"""Tell a model's own donor table, whole or with patients removed, from any other table."""

from functools import partial
from typing import Any

import numpy as np

from lsi_spark.numerics.arrays import Array
from lsi_spark.pipeline.fitted import TrainingRows
from lsi_spark.schema.layout import Layout
from lsi_spark_udfs.counting import lowest_keys, merge_lowest_keys

MARKED_ROWS = 1024
# So short that one foreign row in 64 passes: it tells tables apart, and cannot prove that a patient was in one.
MARK = np.uint64(0xFFFF)


def fingerprint(rows: TrainingRows, layout: Layout) -> dict[str, Any]:
    """A short mark of each row whose key is under a limit. One pass."""
    keys = _lowest(rows, layout)
    limit = int(keys[-1]) >> 16 << 16 if len(keys) == MARKED_ROWS else 2**64 - 1
    return {"limit": limit, "marks": sorted((keys & MARK).tolist())}


def matches(saved: dict[str, Any], rows: TrainingRows, layout: Layout) -> bool:
    keys = _lowest(rows, layout)
    marks = keys[keys < np.uint64(saved["limit"])] & MARK
    return len(marks) > 0 and set(marks.tolist()) <= set(saved["marks"])


def _lowest(rows: TrainingRows, layout: Layout) -> Array:
    summarize = partial(lowest_keys, MARKED_ROWS, layout, rows.cell_format)
    return rows.table.fold(summarize, partial(merge_lowest_keys, MARKED_ROWS))
