"""The local engine: an Arrow table in memory, worked on by one thread a core."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.donors.kmeans import local_kmeans
from lsi_spark.engines.table import ROW_NUMBER, BatchFunction, Table
from lsi_spark.numerics.arrays import Array, RowsByDimensions
from lsi_spark.numerics.threads import cores, in_parallel
from lsi_spark_udfs.batching import Batches, summed_lists

T = TypeVar("T")

BATCH_CELLS = 2_000_000
MIN_BATCH_ROWS = 2000


class LocalTable:
    engine = "local"
    is_stream = False

    def __init__(self, data: pa.Table) -> None:
        self._data = data
        self.notes: list[str] = []

    @property
    def schema(self) -> pa.Schema:
        return self._data.schema

    @property
    def rows_in_memory(self) -> int:
        return len(self._data)

    def select(self, names: Sequence[str]) -> "LocalTable":
        return LocalTable(self._data.select(list(names)))

    def map(self, function: BatchFunction, schema: pa.Schema, nullable: bool = False) -> "LocalTable":
        schema = pa.schema([field.with_nullable(True) for field in schema]) if nullable else schema
        return self._gathered(in_parallel(lambda batch: list(function([batch])), self._batches(self._data)), schema)

    def map_groups(
        self, function: BatchFunction, schema: pa.Schema, order: Sequence[str], groups: int | None
    ) -> "LocalTable":
        # One array of packed rows can pass the 2 GB that plain binary holds.
        large = [f.with_type(pa.large_binary()) if f.type == pa.binary() else f for f in self.schema]
        data = self._data.cast(pa.schema(large)).combine_chunks()
        places = pc.sort_indices(data, [(name, "ascending") for name in order]).to_numpy()
        keys = data[order[0]].to_numpy()[places]
        cuts = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
        if groups is None:  # many small groups: a task takes a run of them
            cuts = np.unique(
                np.take(cuts, np.searchsorted(cuts, [*range(0, len(keys), self._step), len(keys)]))
            ).tolist()

        def run(span: tuple[int, int]) -> list[pa.RecordBatch]:
            return list(function(data.take(places[slice(*span)]).cast(self.schema).to_batches(self._step)))

        return self._gathered(in_parallel(run, pairwise(cuts)), schema)

    def union(self, other: Table) -> "LocalTable":
        return LocalTable(pa.concat_tables([self._data, other.collect()], promote_options="default"))

    def gather(self, summarize: Callable[[Batches], T]) -> list[T]:
        batches = self._batches(self._data)
        step = max(-(-len(batches) // cores()), 1)
        return in_parallel(summarize, [batches[at : at + step] for at in range(0, len(batches), step)])

    def fold(self, summarize: Callable[[Batches], T], merge: Callable[[Sequence[T]], T]) -> T:
        return merge(self.gather(summarize) or [summarize([])])

    def numbered(self) -> "LocalTable":
        return LocalTable(self._data.append_column(ROW_NUMBER, pa.array(np.arange(len(self._data)))))

    def in_order(self) -> "LocalTable":
        return LocalTable(self._data.sort_by(ROW_NUMBER).drop_columns(ROW_NUMBER))

    def tallied(self, name: str, length: int, lazily: bool) -> tuple["LocalTable", Callable[[], list[int]]]:
        sums = summed_lists(self._data[name], length).tolist()
        return LocalTable(self._data.drop_columns(name)), lambda: sums

    def kmeans(self, codes: RowsByDimensions, k: int, seed: int) -> Array:
        return local_kmeans(codes, k, seed)

    def check_workers(self) -> None:
        """The workers are this process's own threads."""

    def check_source(self) -> None:
        """The rows are in memory."""

    def collect(self) -> pa.Table:
        return self._data

    unwrap = collect

    def adopt(self, other: Table) -> "LocalTable":
        return LocalTable(other.collect())

    @property
    def _step(self) -> int:
        tasks = -(-len(self._data) * self._data.num_columns // (BATCH_CELLS * cores())) * cores()
        return max(MIN_BATCH_ROWS, -(-len(self._data) // max(tasks, 1)))

    def _batches(self, data: pa.Table) -> list[pa.RecordBatch]:
        slices = (data.slice(start, self._step).combine_chunks() for start in range(0, len(data), self._step))
        return [batch for part in slices for batch in part.to_batches()]

    @staticmethod
    def _gathered(results: list[list[pa.RecordBatch]], schema: pa.Schema) -> "LocalTable":
        batches = (pa.RecordBatch.from_arrays(batch.columns, schema=schema) for part in results for batch in part)
        return LocalTable(pa.Table.from_batches(batches, schema))
