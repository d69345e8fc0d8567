"""Keeps rows in file order on Spark, which otherwise reads the largest file first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lsi_spark.io.places.place import literal

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, DataFrameReader

# Planning time grows with each branch of a union, so past this a sort is cheaper.
MOST_UNITED_FILES = 48


def in_file_order(reader: DataFrameReader, paths: Sequence[str]) -> DataFrame:
    """`reader` must have its schema, so that no file is opened to find one. `paths` are in name order."""
    if len(paths) <= MOST_UNITED_FILES:
        return union([reader.load(literal(path)) for path in paths])
    keys = {
        "_lsi_file": "_metadata.file_path",
        "_lsi_block": "_metadata.file_block_start",
        "_lsi_row": "monotonically_increasing_id()",
    }
    rows = reader.load(list(map(literal, paths)))
    return rows.selectExpr("*", *(f"{key} AS {name}" for name, key in keys.items())).orderBy(*keys).drop(*keys)


def union(frames: Sequence[DataFrame]) -> DataFrame:
    """By halves, since each union analyses the whole plan beneath it."""
    half = len(frames) // 2
    return union(frames[:half]).union(union(frames[half:])) if half else frames[0]
