"""Parquet read by Spark's tasks themselves. Each takes an equal run of rows, so file order costs nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.parquet

from lsi_spark.errors import InputError
from lsi_spark.io.parquet.in_tasks import suits_tasks
from lsi_spark.io.parquet.options import open_parquet
from lsi_spark.io.places.place import LocalPlace, Place
from lsi_spark.io.spark.cores import parallelism
from lsi_spark.schema.cells import kind_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MOST_FILES = 5000  # the driver opens each footer in turn
TASK_CELLS, LEAST_TASK_CELLS = 32_000_000, 200_000
BATCH_CELLS, BATCH_BYTES = 2_000_000, 64 << 20
LEAST_BATCH_ROWS, MOST_BATCH_ROWS = 2000, 20_000
# A task decodes a row group from its start, so more readers of one would mostly repeat each other.
READERS_PER_GROUP = 4


class RowGroup(NamedTuple):
    path: str
    number: int
    first_row: int  # in the whole table
    rows: int


@dataclass(frozen=True)
class Splits:
    groups: Sequence[RowGroup]
    tasks: int

    def read(self, schema: pa.Schema, task_numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = self.groups[-1].first_row + self.groups[-1].rows
        for task in (task for batch in task_numbers for task in batch.column(0).to_pylist()):
            start, stop = rows * task // self.tasks, rows * (task + 1) // self.tasks
            for group in self.groups:
                if start - group.rows < group.first_row < stop:
                    yield from _read(group, max(start - group.first_row, 0), stop - group.first_row, schema)


def _read(group: RowGroup, start: int, stop: int, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    with open_parquet(group.path) as file:
        if file.num_row_groups <= group.number or file.metadata.row_group(group.number).num_rows != group.rows:
            raise InputError(f"{group.path} changed while it was being read.")
        by_cells = min(max(BATCH_CELLS // len(schema), LEAST_BATCH_ROWS), MOST_BATCH_ROWS)
        by_bytes = BATCH_BYTES * group.rows // (file.metadata.row_group(group.number).total_byte_size + 1)
        step, at = min(by_cells, by_bytes + 1), 0
        for batch in file.iter_batches(step, [group.number], schema.names, use_threads=False):
            wanted, at = batch[max(start - at, 0) : stop - at], at + len(batch)
            if len(wanted):
                yield pa.RecordBatch.from_arrays([wanted.column(f.name).cast(f.type) for f in schema], schema=schema)
            if at >= stop:
                return


def plan_splits(files: Sequence[Place], frame: DataFrame) -> Splits | None:
    """None where Spark's own reader, which gave `frame`, must do the work."""
    if len(files) > MOST_FILES or not all(isinstance(file, LocalPlace) for file in files) or not suits_tasks(frame):
        return None
    groups, rows, names = [], 0, frame.columns
    for path in (str(file).removeprefix("file:") for file in files):
        with open_parquet(path) as file:
            if file.schema_arrow.names != names or not _reads_as_in_spark(file):
                return None
            for number in range(file.num_row_groups):
                groups.append(RowGroup(path, number, rows, file.metadata.row_group(number).num_rows))
                rows += groups[-1].rows
    if not rows:
        return None
    cores, cells = parallelism(frame.sparkSession), rows * len(names)
    whole_waves = -(-cells // (TASK_CELLS * cores)) * cores
    most = min(-(-cells // LEAST_TASK_CELLS), READERS_PER_GROUP * rows // max(group.rows for group in groups), rows)
    return Splits(groups, min(whole_waves, most))


def _reads_as_in_spark(file: pyarrow.parquet.ParquetFile) -> bool:
    notes, types = file.metadata.metadata or {}, file.schema_arrow.types
    old_calendar = notes.get(b"org.apache.spark.version", b"3.").startswith((b"1.", b"2.")) or any(
        key.startswith(b"org.apache.spark.legacy") for key in notes
    )
    return not old_calendar and all(
        kind_of(dtype) in ("boolean", "integer", "float", "string")
        or pa.types.is_date32(dtype)
        or pa.types.is_timestamp(dtype)
        for dtype in types
    )
