"""Parquet, ORC and JSON Lines on Spark."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet

from lsi_spark.errors import InputError
from lsi_spark.io.places.partitions import are_whole_numbers, partition_columns
from lsi_spark.io.places.place import LocalPlace, Place, literal
from lsi_spark.io.spark.ordering import in_file_order

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_NANOS_AS_LONG = "spark.sql.legacy.parquet.nanosAsLong"


def read_with_spark(
    files: Sequence[Place], base: str | None, format_name: str, spark: SparkSession, by_name: bool = False
) -> tuple[DataFrame, Callable[[], DataFrame]]:
    """The rows in any order, and a way to get them in the files' order. `by_name` keeps Spark from listing `base`."""
    from pyspark.sql.types import StringType, StructField, StructType

    paths = list(map(str, files))
    base_path = base if base and _is_flat_or_partitioned(paths, base) else None
    whole = [literal(base_path)] if base_path and not by_name else list(map(literal, paths))
    # Without mergeSchema, a column that the first file lacks would be dropped unseen.
    reader = spark.read.format(format_name).options(mergeSchema=True, mode="FAILFAST")
    if base_path:
        reader = reader.option("basePath", base_path)
    nanoseconds: list[pa.Field] = []
    try:
        frame = reader.load(whole)
        schema = frame.schema
    except Exception as error:
        if "NANOS" not in str(error) or not (nanoseconds := _nanosecond_columns(files)):
            raise
        before = spark.conf.get(_NANOS_AS_LONG, None)
        spark.conf.set(_NANOS_AS_LONG, "true")
        try:
            schema = reader.load(whole).schema
        finally:
            spark.conf.unset(_NANOS_AS_LONG) if before is None else spark.conf.set(_NANOS_AS_LONG, before)
    text_keys = {key for key, values in partition_columns(files, base).items() if not are_whole_numbers(values)}
    if text_keys:
        schema = StructType([StructField(key.name, StringType()) if key.name in text_keys else key for key in schema])
    if format_name == "json":
        # Spark sorts the fields by name.
        first_line = spark.read.text(whole).where("trim(value) != ''").first()
        rank = {name: index for index, name in enumerate(json.loads(first_line[0].encode()) if first_line else ())}
        schema = StructType(sorted(schema, key=lambda field: rank.get(field.name, len(rank))))
    if nanoseconds or text_keys or format_name == "json":
        frame = reader.schema(schema).load(whole)
    converted = partial(_as_microseconds, fields=nanoseconds)
    return converted(frame), lambda: converted(in_file_order(reader.schema(schema), paths))


def _is_flat_or_partitioned(paths: Sequence[str], base: str) -> bool:
    """Given a folder, Spark passes over subfolders that are not named key=value."""
    return all("=" in folder for path in paths for folder in path[len(base) :].strip("/").split("/")[:-1])


def _nanosecond_columns(files: Sequence[Place]) -> list[pa.Field]:
    """The columns in pandas' default unit, which Spark lacks, once they are known to lose nothing as microseconds."""
    found: dict[str, pa.Field] = {}
    for file in files:
        if not isinstance(file, LocalPlace):
            return []
        with pyarrow.parquet.ParquetFile(file.path) as parquet:
            fields = {field.name: field for field in parquet.schema_arrow if getattr(field.type, "unit", "") == "ns"}
            fields = {name: field for name, field in fields.items() if pa.types.is_timestamp(field.type)}
            if sum("nanoseconds" in str(column.logical_type) for column in parquet.schema) != len(fields):
                return []
            for batch in parquet.iter_batches(columns=list(fields)):
                for name, field in fields.items():
                    try:
                        batch[name].cast(pa.timestamp("us", field.type.tz))
                    except pa.ArrowInvalid:
                        raise InputError(
                            f"The column {name!r} of {file} has times finer than a microsecond, which Spark cannot "
                            'hold. Use --engine local, or round them with .dt.round("us") and save again.'
                        ) from None
        found |= fields
    return list(found.values())


def _as_microseconds(frame: DataFrame, fields: Sequence[pa.Field]) -> DataFrame:
    from pyspark.sql.functions import expr

    converted = {}
    for field in fields:
        micros = f"`{field.name.replace('`', '``')}` div 1000"
        local_time = f"TIMESTAMP_NTZ '1970-01-01 00:00:00' + INTERVAL '0.000001' SECOND * ({micros})"
        converted[field.name] = expr(f"timestamp_micros({micros})" if field.type.tz else local_time)
    return frame.withColumns(converted) if converted else frame
