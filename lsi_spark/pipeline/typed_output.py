"""Give types to columns that came as text, for an output format that has types."""

from collections.abc import Mapping
from functools import partial

import pyarrow as pa

from lsi_spark.engines.table import Table
from lsi_spark.pipeline.fitted import Fitted
from lsi_spark.schema.cells import CellFormat
from lsi_spark.schema.layout import Column
from lsi_spark_udfs.casting import FRACTIONS, STRAYS, as_types, misfits, most_misfit


def with_types(
    filled: Table,
    unseen: Table | None,
    model: Fitted,
    cell_format: CellFormat,
    cell_types: Mapping[str, pa.DataType],
    stored_types: Mapping[str, str | None] | None = None,
) -> Table:
    """Numbers get a numeric type, except in a column that would lose a unit, a leading zero or a cell such as "<5".

    `unseen` is the input, if the model was not fitted on it: checking its cells costs a pass.
    `cell_types` are those that a spreadsheet gave its columns.
    `stored_types` are the Spark types of an output that the rows are added to. Its string and double columns stay so.
    """
    stored_types = stored_types or {}
    strays = {column.name for column in model.summary.columns if column.strays}
    numbers = [column for column in model.imputer.own_layout.columns if not column.levels]
    clean = [column for column in numbers if column.name not in strays and _is_bare(column)]
    found = [0] * len(clean)
    if unseen and clean:
        found = unseen.select([c.name for c in clean]).fold(partial(misfits, clean, cell_format), most_misfit).tolist()
    types = {name: dtype for name, dtype in cell_types.items() if name not in {column.name for column in numbers}}
    for column, misfit in zip(clean, found, strict=True):
        if misfit != STRAYS and stored_types.get(column.name) != "string":
            is_whole = column.whole and column.kind != "float" and misfit != FRACTIONS
            is_whole = is_whole and stored_types.get(column.name) != "double"
            types[column.name] = pa.int64() if is_whole and max(-column.low, column.high) < 2**53 else pa.float64()
    schema = pa.schema([field.with_type(types.get(field.name, field.type)) for field in filled.schema])
    return filled.map(partial(as_types, types, clean, cell_format), schema)


def _is_bare(column: Column) -> bool:
    is_padded = any(label[0] == "0" and label[1:2].isdigit() for label in column.held)
    return not is_padded and not (column.notation and column.notation.has_unit)
