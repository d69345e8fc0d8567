"""Parquet, ORC and JSON Lines on the local engine."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.json

from lsi_spark.io.parquet.options import open_parquet
from lsi_spark.io.places.partitions import are_whole_numbers, partition_columns
from lsi_spark.io.places.place import Place


def read_with_arrow(files: Sequence[Place], base: str | None, format_name: str) -> pa.Table:
    read_file = {"parquet": _parquet, "orc": _orc, "json": _json}[format_name]
    tables = [read_file(str(file).removeprefix("file:")) for file in files]
    # In JSON, one file may have only whole numbers where another has fractions.
    table = pa.concat_tables(tables, promote_options="permissive" if format_name == "json" else "default")
    for key, values in partition_columns(files, base).items():
        if key not in table.column_names:
            by_file = pa.array(values, pa.string()).cast(pa.int32() if are_whole_numbers(values) else pa.string())
            table = table.append_column(key, pa.chunked_array(list(map(pa.repeat, by_file, map(len, tables)))))
    return table


def _parquet(path: str) -> pa.Table:
    with open_parquet(path) as file:
        table = file.read()
        # Spark writes an instant as INT96, which pyarrow takes for a local time.
        instants = {column.path for column in file.schema if column.physical_type == "INT96"}
    for index, name in enumerate(table.column_names):
        if name in instants:
            table = table.set_column(index, name, table[index].cast(pa.timestamp("us", "UTC")))
    return table


def _orc(path: str) -> pa.Table:
    return ds.dataset(path, format="orc").to_table()


def _json(path: str) -> pa.Table:
    with pa.input_stream(path) as stream:
        content = stream.read_buffer()
    if not content.size:
        return pa.table({})
    blocks = pyarrow.json.ReadOptions(block_size=16 << 20)
    table = pyarrow.json.read_json(pa.BufferReader(content), blocks)
    # pyarrow turns text that looks like a date into a timestamp; Spark leaves it as typed.
    as_typed = pa.schema([field.with_type(_as_text(field.type)) for field in table.schema])
    if as_typed == table.schema:
        return table
    return pyarrow.json.read_json(pa.BufferReader(content), blocks, pyarrow.json.ParseOptions(explicit_schema=as_typed))


def _as_text(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_as_text(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_as_text(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind
