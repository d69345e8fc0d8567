"""Parquet written by Spark's tasks themselves. Only the attempt that Spark accepts for a task reaches the output."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet

from lsi_spark.io.parquet.options import parquet_writer
from lsi_spark.io.places.staging import check_all_arrived
from lsi_spark.io.spark.types import arrow_field

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Runs a function on each partition's batches, and returns its results in the partitions' order.
Gather = Callable[[Callable[[Iterable[pa.RecordBatch]], Any]], list[Any]]

ROW_GROUP_BYTES = 96 << 20


def write_in_tasks(frame: DataFrame, gather: Gather, folder: Path, distinct: Collection[str]) -> None:
    """`gather` must run over the rows of `frame`. The parent of `folder` is scratch space."""
    # Spark finds its columns' metadata under the first key, and which calendar the dates follow under the second.
    notes = {
        "org.apache.spark.sql.parquet.row.metadata": frame.schema.json(),
        "org.apache.spark.version": frame.sparkSession.version,
    }
    write = partial(_write_part, folder.parent, pa.schema(map(arrow_field, frame.schema), notes), set(distinct))
    folder.mkdir()
    parts = gather(write) or [write([])]
    for number, (part, rows) in enumerate(parts):
        check_all_arrived(part, rows, pyarrow.parquet.read_metadata(part).num_rows if part.exists() else 0)
        part.rename(folder / f"part-{number:0{max(len(str(len(parts))), 5)}}.snappy.parquet")
    (folder / "_SUCCESS").touch()


def _write_part(
    scratch: Path, schema: pa.Schema, distinct: set[str], batches: Iterable[pa.RecordBatch]
) -> tuple[Path, int]:
    path, rows = scratch / f"attempt-{uuid4().hex}", 0
    with parquet_writer(path, schema, distinct) as writer:
        waiting, size = [], 0
        for batch in batches:
            rows += len(batch)
            waiting.append(pa.RecordBatch.from_arrays(batch.columns, schema=schema))
            if (size := size + batch.nbytes) >= ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(waiting))
                waiting, size = [], 0
        if waiting:
            writer.write_table(pa.Table.from_batches(waiting))
    return path, rows
