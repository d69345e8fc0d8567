"""Carry batches and partial results across Spark's boundary."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from lsi_spark.schema.cells import kind_of, plain
from lsi_spark_udfs.batching import Batches, at_most
from lsi_spark_udfs.chunking import join_messages, split_message

BLOB_ROWS = 10_000
# A merge task combines its partial results once it holds this many, or this many bytes of them.
MERGE_AT_ONCE = 8
MERGE_BYTES = 128 << 20
MOST_BATCH_CELLS = 4_000_000  # a step holds several copies of its batch, as float64


def _named(batches: Batches, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    return (pa.RecordBatch.from_arrays(batch.columns, names=names) for batch in batches)


def _to_chunk_batches(message: bytes) -> Iterator[pa.RecordBatch]:
    for chunk in split_message(message):
        yield pa.RecordBatch.from_arrays([pa.array([chunk], pa.binary())], names=["blob"])


def _blobs(batches: Batches) -> Iterator[pa.Buffer]:
    return (cell.as_buffer() for batch in batches for cell in batch.column(0))


def with_names(
    function: Callable[[Batches], Batches], names: Sequence[str], batches: Batches
) -> Iterator[pa.RecordBatch]:
    yield from function(_named(batches, names))


def chained(steps: Sequence[Callable[[Batches], Batches]], batches: Batches) -> Iterator[pa.RecordBatch]:
    # Spark reuses a worker. Arrow and malloc would each keep what its last task freed, and the two would add up.
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()
    for step in steps:
        batches = step(at_most(MOST_BATCH_CELLS, batches))
    for batch in batches:
        yield from _named([batch], [f"c{at}" for at in range(batch.num_columns)])


def selected(names: Sequence[str], batches: Batches) -> Iterator[pa.RecordBatch]:
    return (batch.select(list(names)) for batch in batches)


def summarized(summarize: Callable[[Batches], Any], batches: Batches) -> Iterator[pa.RecordBatch]:
    yield from _to_chunk_batches(pickle.dumps(summarize(batches), pickle.HIGHEST_PROTOCOL))


def load_results(chunks: Iterable[bytes]) -> list[Any]:
    """Decode the cells that `summarized` or `merged` wrote."""
    return [pickle.loads(message) for message in join_messages(chunks)]


def merged(merge: Callable[[Sequence[Any]], Any], batches: Batches) -> Iterator[pa.RecordBatch]:
    partials: list[Any] = []
    pending_bytes = 0
    for message in join_messages(_blobs(batches)):
        if len(partials) == MERGE_AT_ONCE or pending_bytes >= MERGE_BYTES:
            partials = [merge(partials)]
            pending_bytes = 0
        partials.append(pickle.loads(message))
        pending_bytes += len(message)
    if partials:
        yield from _to_chunk_batches(pickle.dumps(merge(partials), pickle.HIGHEST_PROTOCOL))


def _serialized(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def packed(batches: Batches) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield from _to_chunk_batches(_serialized(batch))


def unpacked(chunks: Iterable[bytes], schema: pa.Schema) -> pa.Table:
    tables = [pa.ipc.open_stream(message).read_all() for message in join_messages(chunks)]
    return pa.concat_tables(tables or [schema.empty_table()])


def in_spark_types(table: pa.Table) -> pa.Table:
    """Spark has no dictionaries, half floats, unsigned integers or nanoseconds."""

    def converted(array: pa.Array) -> pa.Array:
        if pa.types.is_unsigned_integer(array.type):
            return array.cast(pa.decimal128(20, 0) if array.type == pa.uint64() else pa.int64())
        if pa.types.is_timestamp(array.type):
            return array.cast(pa.timestamp("us", "UTC"), safe=False)
        return array.cast(pa.string()) if kind_of(array.type) == "string" else array

    return pa.table([converted(plain(column)) for column in table.columns], names=table.schema.names)


def to_blobs(table: pa.Table) -> list[bytes]:
    return [_serialized(batch) for batch in table.to_batches(BLOB_ROWS)]


def from_blobs(batches: Batches) -> Iterator[pa.RecordBatch]:
    return (batch for blob in _blobs(batches) for batch in pa.ipc.open_stream(blob))
