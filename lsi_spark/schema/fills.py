"""Put fills into Arrow columns, in each column's own type. Every other cell is left untouched."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.numerics.arrays import Array, PerRow, Vector
from lsi_spark.schema.cells import CellFormat, kind_of, plain
from lsi_spark.schema.layout import Column
from lsi_spark.schema.notation import PLAIN, all_in_digits, in_digits

FITTED_TYPES = {"boolean": pa.bool_(), "integer": pa.int64(), "float": pa.float64(), "string": pa.string()}


def filled_type(column: Column, dtype: pa.DataType) -> pa.DataType:
    """A column that holds nothing has no type of its own, and takes the one that it had when fitted."""
    return FITTED_TYPES[column.kind] if pa.types.is_null(dtype) else dtype


def plausible(column: Column, numbers: Vector, dtype: pa.DataType) -> Array:
    """Inside the column's range, and with no more precision than its type or its text holds.

    Where its numbers could be codes, each is the nearest that the column holds.
    """
    low, high, places = column.low, column.high, None
    held = np.array(column.held, float)
    if len(held := held[(low <= held) & (held <= high)]):
        numbers = np.where(numbers == numbers, held[np.searchsorted((held[1:] + held[:-1]) / 2, numbers)], np.nan)
    if column.whole or pa.types.is_integer(dtype):
        places = 0
    elif pa.types.is_decimal(dtype):
        places = dtype.scale
    elif kind_of(dtype) == "string":
        places = column.decimals or 6
    if pa.types.is_integer(dtype):
        limits = np.iinfo(dtype.to_pandas_dtype())
        low, high = max(low, limits.min), min(high, np.nextafter(limits.max + 1.0, 0))
    if places is None:
        return numbers.clip(low, high)
    step = 10.0**places
    return np.rint(numbers * step).clip(np.ceil(low * step - 1e-6), np.floor(high * step + 1e-6)) / step + 0.0


def with_fills(array: pa.Array, column: Column, wanted: PerRow, values: PerRow, cell_format: CellFormat) -> pa.Array:
    """`values` has an entry for every row, and `wanted` marks those to write."""
    dtype = filled_type(column, array.type)
    at = np.flatnonzero(wanted)
    if not len(at):
        return array if dtype == array.type else pa.nulls(len(array), dtype)
    cells = plain(array) if dtype == array.type else pa.nulls(len(array), dtype)
    if column.levels:
        fills = pa.array(column.levels, pa.string()).take(values[at].astype(np.int64)).cast(cells.type)
    else:
        fills = _as_type(plausible(column, values[at], cells.type), column, cells.type, cell_format)
    # Taking from the cells and the fills together works for every type, and does not branch on the mask.
    places = np.arange(len(array), dtype=np.int32)
    places[at] = np.arange(len(array), len(array) + len(at), dtype=np.int32)
    return as_stored(pc.take(pa.concat_arrays([cells, fills]), places, boundscheck=False), dtype)


def _as_type(numbers: Vector, column: Column, dtype: pa.DataType, cell_format: CellFormat) -> pa.Array:
    if kind_of(dtype) != "string":
        return pc.cast(pa.array(numbers), dtype, safe=False)
    if column.held or (column.notation and column.notation.has_unit):
        distinct, places = np.unique(numbers, return_inverse=True)
        return pa.array(_spelled(distinct, column, cell_format), dtype).take(places)
    return pc.replace_substring(all_in_digits(pa.array(numbers)), ".", cell_format.decimal).cast(dtype)


def _spelled(numbers: Vector, column: Column, cell_format: CellFormat) -> list[str]:
    """As the column's own cells are."""
    held, notation = {float(label): label for label in column.held}, column.notation or PLAIN
    labels = (
        f"{number:.{column.decimals}f}" if notation.has_unit else held.get(number) or in_digits(number)
        for number in numbers.tolist()
    )
    return [notation.written(label.replace(".", cell_format.decimal)) for label in labels]


def as_stored(cells: pa.Array, dtype: pa.DataType) -> pa.Array:
    if pa.types.is_dictionary(dtype):
        return cells.dictionary_encode().cast(dtype)
    if pa.types.is_float16(dtype):
        return pa.array(cells.to_numpy(zero_copy_only=False).astype(np.float16), from_pandas=True)
    return cells.cast(dtype)


def appended(batch: pa.RecordBatch, arrays: dict[str, pa.Array]) -> pa.RecordBatch:
    """The batch with these columns replaced, or added at the end."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True)) | arrays
    return pa.RecordBatch.from_arrays(list(columns.values()), names=list(columns))
