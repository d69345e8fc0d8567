"""Cut and pack batches as a function needs them."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.numerics.arrays import Array, RowsByDimensions, Vector
from lsi_spark.numerics.hashing import mix
from lsi_spark.numerics.timeline import latest
from lsi_spark.schema.fills import appended

Batches = Iterable[pa.RecordBatch]


def packed_rows(values: RowsByDimensions) -> pa.Array:
    """Each row of a matrix as one binary cell, which Spark moves far faster than a column for each value."""
    data, size = pa.py_buffer(np.ascontiguousarray(values)), values.itemsize * values.shape[1]
    return pa.Array.from_buffers(pa.binary(size), len(values), [None, data]).cast(pa.binary())


def unpacked_rows(cells: pa.Array, width: int, dtype: type = np.float64) -> Array:
    data = pa.concat_arrays([cells]).buffers()[2]  # a copy, which starts at the first cell
    return np.frombuffer(data or b"", dtype, len(cells) * width).reshape(len(cells), width)


def joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    arrays = [pa.concat_arrays([batch.column(at) for batch in batches]) for at in range(batches[0].num_columns)]
    return pa.RecordBatch.from_arrays(arrays, schema=batches[0].schema)


def at_least(cells: int, batches: Batches) -> Iterator[pa.RecordBatch]:
    """Fewer, larger batches."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) * batch.num_columns >= cells:
            yield joined(waiting)
            waiting = []
    if waiting:
        yield joined(waiting)


def at_most(cells: int, batches: Batches) -> Iterator[pa.RecordBatch]:
    """Spark counts a batch in rows, however wide they are."""
    for batch in batches:
        step = max(cells // max(batch.num_columns, 1), 1)
        yield from (batch.slice(start, step) for start in range(0, len(batch), step))


def resized(cells: int, batches: Batches) -> Iterator[pa.RecordBatch]:
    """Batches of about this size."""
    return at_least(cells // 2, at_most(cells, batches))


def runs(batches: Batches, *keys: str) -> Iterator[pa.RecordBatch]:
    """Sorted batches, cut wherever a key changes. A long run still arrives in several pieces."""
    for batch in filter(len, batches):
        changes = np.any([np.diff(batch.column(key).to_numpy()) != 0 for key in keys], axis=0)
        for start, stop in pairwise([0, *(np.flatnonzero(changes) + 1).tolist(), len(batch)]):
            yield batch.slice(start, stop - start)


def whole_groups(batches: Batches, key: str) -> Iterator[pa.RecordBatch]:
    """Batches in which each key's rows stand together, cut only between groups."""
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        keys = batch.column(key).to_numpy()
        last_group = int(latest(np.r_[True, keys[1:] != keys[:-1]])[-1])
        if last_group or (waiting and waiting[-1].column(key)[-1].as_py() != keys[0]):
            yield joined([*waiting, batch.slice(0, last_group)])
            waiting = []
        waiting.append(batch.slice(last_group))
    if waiting:
        yield joined(waiting)


def split_groups(batches: Batches, key: str, most_rows: int) -> Iterator[pa.RecordBatch]:
    """In sorted batches, each further `most_rows` of a group get a key of their own."""
    last_key, earlier = None, 0
    for batch in filter(len, batches):
        keys = batch.column(key).to_numpy()
        place = np.arange(len(keys)) - np.searchsorted(keys, keys) + earlier * (keys == last_key)
        last_key, earlier = keys[-1], place[-1] + 1
        yield appended(batch, {key: pa.array(keys ^ mix((place // most_rows).astype(np.uint64)).view(np.int64))})


def in_first_row(counts: Vector, rows: int) -> pa.Array:
    return pa.concat_arrays([pa.array([counts], pa.list_(pa.int64())), pa.nulls(rows - 1, pa.list_(pa.int64()))])


def summed_lists(lists: pa.Array | pa.ChunkedArray, length: int) -> Vector:
    """Lists of one length, added place by place. A null adds nothing."""
    return pc.list_flatten(lists).to_numpy().reshape(-1, length).sum(axis=0)
