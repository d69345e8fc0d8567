"""Every row of the table, for a method that learns from more than the sample."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import Any, TypeVar

import pyarrow as pa

from lsi_spark.engines.local import LocalTable
from lsi_spark.engines.table import Table
from lsi_spark.numerics.rows import Rows
from lsi_spark.numerics.threads import in_parallel
from lsi_spark.schema.cells import INTERNAL, CellFormat
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.tally import without_blank_rows
from lsi_spark_udfs.batching import Batches, resized, runs

T = TypeVar("T")
Scatter = Callable[[Rows], Iterable[tuple[int, Any]]]

BATCH_CELLS = 2_000_000
_TASK, _PIECE = f"{INTERNAL}task", f"{INTERNAL}piece"
_PIECES = pa.schema([(_TASK, pa.int64()), (_PIECE, pa.binary())])


@dataclass(frozen=True)
class TableRows:
    table: Table
    layout: Layout
    cell_format: CellFormat
    limited: bool  # whether numbers are read as no further out than their column's range

    @property
    def in_memory(self) -> bool:
        return self.table.rows_in_memory is not None

    def scatter_gather(
        self, scatter: Scatter, work: Callable[[int, list[Any]], T], tasks: int, given: Iterable[tuple[int, Any]] = ()
    ) -> list[T]:
        """One pass and one shuffle. Both functions must pickle.

        `scatter` cuts a batch of rows into pieces, each with the number of the task that gets it; `given` are more
        such pieces. `work` gets a task's number and its pieces, which come in no fixed order.
        """
        pieces = partial(_scattered, self.layout, self.cell_format, self.limited, scatter)
        if self.in_memory:
            by_task = defaultdict(list)
            for task, piece in chain(given, *self.table.gather(lambda batches: list(pieces(batches)))):
                by_task[task].append(piece)
            return in_parallel(lambda task: work(task, by_task.pop(task)), sorted(by_task))
        packed = self.table.map(partial(_packing, pieces), _PIECES)
        if len(sent := pa.Table.from_batches(map(_packed, given), _PIECES)):
            packed = packed.union(packed.adopt(LocalTable(sent)))
        done = packed.map_groups(partial(_working, work), _PIECES, [_TASK], tasks).collect().sort_by(_TASK)
        return [_unpacked(cell.as_py()) for cell in done[_PIECE]]


def _scattered(
    layout: Layout, cell_format: CellFormat, limited: bool, scatter: Scatter, batches: Batches
) -> Iterator[tuple[int, Any]]:
    for batch in filter(len, resized(BATCH_CELLS, batches)):
        rows = layout.read(without_blank_rows(batch, cell_format), cell_format).rows
        yield from scatter(Rows(layout.limited(rows.values), rows.patients) if limited else rows)


def _packed(numbered: tuple[int, Any]) -> pa.RecordBatch:
    """Compressed, since most of a wide health record's cells are gaps."""
    data = pickle.dumps(numbered[1], pickle.HIGHEST_PROTOCOL)
    blob = len(data).to_bytes(8) + pa.compress(data, "zstd", asbytes=True)
    return pa.RecordBatch.from_pydict({_TASK: [numbered[0]], _PIECE: [blob]}, _PIECES)


def _unpacked(blob: bytes) -> Any:
    return pickle.loads(pa.decompress(blob[8:], int.from_bytes(blob[:8]), "zstd", asbytes=True))


def _packing(pieces: Callable[[Batches], Iterator[tuple[int, Any]]], batches: Batches) -> Iterator[pa.RecordBatch]:
    return map(_packed, pieces(batches))


def _working(work: Callable[[int, list[Any]], Any], batches: Batches) -> Iterator[pa.RecordBatch]:
    for task, parts in groupby(runs(batches, _TASK), lambda part: part.column(_TASK)[0].as_py()):
        yield _packed((task, work(task, [_unpacked(cell.as_py()) for part in parts for cell in part.column(_PIECE)])))
