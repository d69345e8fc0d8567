"""Refuses unsafe outputs, and hands a table to the right writer."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product, starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lsi_spark.errors import OutputError
from lsi_spark.io.csv.dialect import Dialect
from lsi_spark.io.csv.writer import write_csv
from lsi_spark.io.destination import Destination
from lsi_spark.io.directory_writer import update_directory, write_with_spark, writer_options
from lsi_spark.io.failures import reported
from lsi_spark.io.formats import (
    DELIMITED,
    PACKAGE_FORMATS,
    format_of,
    is_gzip,
    needs_spark,
    table_name,
)
from lsi_spark.io.inspection import describe_path, describe_table, needs_transaction
from lsi_spark.io.packages.writing import check_package_output, write_package
from lsi_spark.io.parquet.in_tasks import suits_tasks
from lsi_spark.io.parquet.options import parquet_writer
from lsi_spark.io.parquet.task_writer import Gather, write_in_tasks
from lsi_spark.io.placement import WHOLE, Placement
from lsi_spark.io.places.locating import locate
from lsi_spark.io.places.partitions import partition_columns
from lsi_spark.io.places.place import LocalPlace, Movable
from lsi_spark.io.places.staging import Staging, stage_output
from lsi_spark.io.spark.columns import conform_columns
from lsi_spark.io.tables import catalog
from lsi_spark.io.tables.ownership import output_owner
from lsi_spark.io.tables.staged_tables import recover_table, write_catalog_table
from lsi_spark.io.tables.transactions import commit_transaction, get_creation_options
from lsi_spark.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def exists(path: str, spark: SparkSession | None = None) -> bool:
    with reported(OutputError, f"Cannot reach {path}"):
        table = table_name(path)
        return locate(path, spark).exists() if table is None else catalog.exists(table, spark)


def is_partitioned(path: str) -> bool:
    """Whether `path`, on this machine's disk, is a directory with key=value subdirectories."""
    with reported(OutputError, f"Cannot reach {path}"):
        directory = locate(path, None)
        return directory.exists() and bool(partition_columns(directory.files(), str(directory)))


def check_output(
    inputs: Sequence[str],
    output: str,
    overwrite: bool,
    spark: SparkSession | None = None,
    format_name: str | None = None,
) -> None:
    """Refuse an output that would harm an input or a table's folder, or an earlier output without `overwrite`."""
    if not output.strip():
        raise OutputError("The output's path is empty.")
    check_package_output(output, format_name)
    with reported(OutputError, f"Cannot check the output {output}"):
        for path in inputs:
            if any(starmap(_overlap, product(_identities(path, spark), _identities(output, spark, False)))):
                raise OutputError(f"The output {output} is, contains or lies inside the input {path}. Choose another.")
    if not overwrite and exists(output, spark):
        raise OutputError(f"The output {output} exists. Pass --overwrite (overwrite=True in Python) to replace it.")
    if table_name(output) is None:
        with reported(OutputError, f"Cannot check the output {output}"):
            target = locate(output, spark)
            if isinstance(target, Movable) and not target.ancestors():
                raise OutputError(f"The output {output} is a whole bucket or disk. Name a file or folder in it.")
            own = output_owner(target, format_of(output, format_name))
            if not own and format_of(output, format_name) == "iceberg":
                raise OutputError(f"Only a catalog can create an Iceberg table. Give table:NAME in place of {output}.")
            if own and spark is None:
                raise OutputError(f"The output {output} is a {own} table, so it needs --engine spark.")


def plan_write(
    path: str, settings: Settings, placement: Placement, overwrite: bool, spark: SparkSession | None
) -> Destination:
    """Undo what a killed run left, and raise whatever `write` would refuse for any rows."""
    with _open_destination(path, settings, placement, overwrite, spark) as (destination, _):
        return destination


@contextmanager
def _open_destination(
    path: str, settings: Settings, placement: Placement, overwrite: bool, spark: SparkSession | None
) -> Iterator[tuple[Destination, Staging | None]]:
    """A staged output is described only once its lease is held, so that no other job changes it meanwhile."""
    may_exist = overwrite or bool(placement.mode)
    check_output([], path, may_exist, spark, settings.output_format)
    with reported(OutputError, f"Cannot write {path}"), ExitStack() as stack:
        staging = None
        if (table := table_name(path)) is not None:
            spark = catalog.session_for(table, spark)
            recover_table(table, spark)
            destination = describe_table(table, format_of("", settings.output_format), placement, spark)
        else:
            location = locate(path, spark)
            format_name = format_of(path, settings.output_format)
            if isinstance(location, Movable) and not needs_transaction(location, format_name):
                staging = stack.enter_context(stage_output(location, spark))
            destination = describe_path(path, location, format_name, placement, spark)
        if destination.exists and not may_exist:
            raise OutputError(f"The output {path} exists. Pass --overwrite (overwrite=True in Python) to replace it.")
        yield destination, staging


def write(
    data: Any,
    path: str,
    settings: Settings,
    dialect: Dialect | None = None,
    overwrite: bool = False,
    spark: SparkSession | None = None,
    *,
    distinct: Collection[str] = (),
    gather: Gather | None = None,
    added: Collection[str] = (),
    check_source: Callable[[], None] = lambda: None,
    placement: Placement = WHOLE,
) -> None:
    """Write a table, evaluating it once. A failure leaves any earlier output whole.

    `distinct` names columns with so many values that Parquet would build a dictionary only to drop it.
    `gather` runs a function on each partition of `data`, which lets Spark's tasks write Parquet themselves.
    `added` names the columns that are not the user's own. In a CSV, their names and text never become formulas.
    `check_source` raises if the input has changed. It runs just before the commit.
    """
    with _open_destination(path, settings, placement, overwrite, spark) as (destination, staging):
        if destination.is_update and destination.column_types:
            data = conform_columns(data, destination.column_types, path)
        names = data.column_names if isinstance(data, pa.Table) else data.columns
        destination.check_partition_columns(names)
        format_name = destination.format_name or "parquet"
        keys = destination.get_partition_columns(names)
        options = writer_options(path) | get_creation_options(names, format_name)
        if format_name == "parquet":
            options |= {f"parquet.enable.dictionary#{name}": "false" for name in distinct if name.isidentifier()}
        if destination.is_transactional:
            commit_transaction(data, destination, check_source)
        elif destination.table:
            write_catalog_table(data, destination, check_source)
        elif staging is None:  # a new directory that only a Spark Connect server can reach
            check_source()
            data.write.save(str(destination.location), format_name, partitionBy=keys or None, **options)
        elif destination.is_update:
            update_directory(data, destination, staging, check_source)
        else:
            new = staging.get_path("new")
            is_plain_parquet = format_name == "parquet" and not is_gzip(path) and not keys
            try:
                if format_name == DELIMITED:
                    write_csv(data, staging.target, new, settings, dialect, added)
                elif format_name in PACKAGE_FORMATS:
                    write_package(data, new, format_name, dialect)
                elif spark is None:
                    _write_folder(data, Path(new.identity()), format_name, is_gzip(path), distinct)
                elif gather and is_plain_parquet and isinstance(new, LocalPlace) and suits_tasks(data):
                    write_in_tasks(data, gather, new.path, distinct)
                else:
                    write_with_spark(data, staging.target, new, format_name, options, keys)
            except Exception:
                check_source()  # Spark reports a changed file as a damaged one
                raise
            check_source()
            if not destination.exists and staging.target.exists() and not overwrite:
                raise OutputError(f"Something else made {path} while this job ran. Pass --overwrite to replace it.")
            staging.replace_target()


def _write_folder(table: pa.Table, folder: Path, format_name: str, compressed: bool, distinct: Collection[str]) -> None:
    folder.mkdir()
    part = folder / f"part-00000.{format_name}"
    if format_name == "parquet":
        with parquet_writer(part, table.schema, distinct, "gzip" if compressed else "snappy") as writer:
            writer.write_table(table)
    elif format_name == "orc":
        from pyarrow import orc

        orc.write_table(table.cast(pa.schema(map(_orc_field, table.schema))), part)
    else:
        with pa.output_stream(f"{part}{'.gz' * compressed}") as stream:
            for batch in table.to_batches(10_000):
                stream.write("".join(json.dumps(row, default=str) + "\n" for row in batch.to_pylist()).encode())
    (folder / "_SUCCESS").touch()


def _orc_field(field: pa.Field) -> pa.Field:
    """ORC has no dictionary, unsigned or null type."""
    if pa.types.is_dictionary(field.type):
        return field.with_type(field.type.value_type)
    if pa.types.is_unsigned_integer(field.type):
        return field.with_type(pa.decimal128(20) if field.type == pa.uint64() else pa.int64())
    return field.with_type(pa.string()) if pa.types.is_null(field.type) else field


def _identities(path: str, spark: SparkSession | None, is_input: bool = True) -> set[str]:
    """Every place that a path stands for, with links followed."""
    if (table := table_name(path)) is not None:
        spark = catalog.session_for(table, spark)
        if not catalog.exists(table, spark):
            return set()
        # A catalog may withhold the credentials for a table's folder, so a URI is compared as it is spelled.
        return {catalog.identity(table, spark)} | {
            uri.rstrip("/") if needs_spark(uri, "parquet") else locate(uri, spark).identity()
            for uri in catalog.locations(table, spark)
        }
    place = locate(path, spark)
    found = place.matches() if is_input else []
    if isinstance(place, LocalPlace):
        # A file in an input folder may be a link to somewhere else.
        found += [file for root in found for file in root.files()]
    return {each.identity() for each in [place, *found]}


def _overlap(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")
