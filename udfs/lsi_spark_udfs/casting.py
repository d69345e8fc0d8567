"""Give batches the columns and types that a later step needs."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from lsi_spark.numerics.arrays import Array
from lsi_spark.schema.cells import CellFormat, Cells
from lsi_spark.schema.fills import appended
from lsi_spark.schema.layout import Column
from lsi_spark_udfs.batching import Batches

# What a column of numbers can hold that an integer type cannot. The greater needs the wider type.
FRACTIONS, STRAYS = 1, 2


def misfits(columns: Sequence[Column], cell_format: CellFormat, batches: Batches) -> Array:
    """For each column: STRAYS, FRACTIONS or 0."""
    found = np.zeros(len(columns), int)
    for batch in batches:
        for at, column in enumerate(columns):
            cells = column.cells(batch, cell_format)
            numbers = cells.numbers[~cells.gaps]
            is_fractional = (numbers != np.rint(numbers)) | (np.abs(numbers) >= 2**53)
            found[at] = max(found[at], STRAYS if np.isnan(numbers).any() else FRACTIONS * is_fractional.any())
    return found


def most_misfit(parts: Sequence[Array]) -> Array:
    return np.max(parts, axis=0)


def as_types(
    types: Mapping[str, pa.DataType], numbers: Sequence[Column], cell_format: CellFormat, batches: Batches
) -> Iterator[pa.RecordBatch]:
    """Columns of text in these types. `numbers` are read as the model reads them, and the others as Arrow does."""
    notations = {column.name: column.notation for column in numbers}
    for batch in batches:
        arrays = {name: batch.column(name) for name in types}
        for name in types.keys() & notations.keys():
            arrays[name] = pa.array(Cells(arrays[name], cell_format, (), notations[name]).numbers, from_pandas=True)
        yield appended(batch, {name: array.cast(types[name]) for name, array in arrays.items()})


def with_empty_columns(fields: Sequence[pa.Field], batches: Batches) -> Iterator[pa.RecordBatch]:
    return (appended(batch, {field.name: pa.nulls(len(batch), field.type) for field in fields}) for batch in batches)
