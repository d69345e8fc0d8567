"""Finds what an output is now, and refuses a write that it cannot take. No row is read or written here."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from lsi_spark.errors import OutputError
from lsi_spark.io.destination import Destination
from lsi_spark.io.formats import DELIMITED, LOCAL_FORMATS, PACKAGE_FORMATS, TRANSACTIONAL, format_of
from lsi_spark.io.placement import Placement
from lsi_spark.io.places.partitions import partition_columns
from lsi_spark.io.places.place import Movable, Place, literal, relative
from lsi_spark.io.places.staging import is_half_changed
from lsi_spark.io.tables import catalog
from lsi_spark.io.tables.ownership import get_table_format

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# A merge writes some earlier rows again, so their format must give every value back exactly.
_ALL_MODES = ("append", "merge", "partitions")
_DIRECTORY_MODES = {"parquet": _ALL_MODES, "orc": _ALL_MODES, "delta": _ALL_MODES, "json": ("append", "partitions")}
_SINGLE_FILE_FORMATS = (DELIMITED, *PACKAGE_FORMATS)


def needs_transaction(location: Place, format_name: str | None) -> bool:
    """A new Delta directory is staged where it can be, so that a failure leaves no files without a log."""
    can_stage = format_name == "delta" and isinstance(location, Movable) and location.has_atomic_rename()
    return get_table_format(location) is not None or (format_name in TRANSACTIONAL and not can_stage)


def describe_table(table: str, format_name: str | None, placement: Placement, spark: SparkSession) -> Destination:
    path = f"table:{table}"
    if not catalog.exists(table, spark):
        return Destination(path, placement, format_name, False, _choose_partitioning(path, placement), table=table)
    provider = catalog.provider(table, spark)
    format_name = format_name or provider
    if provider == "view":
        raise OutputError(f"{path} is a view, which takes no rows. Name a table.")
    if format_name != provider and (placement.mode or {format_name, provider} & {*TRANSACTIONAL}):
        raise OutputError(f"{path} is of the kind {provider}, and stays so. Leave out output_format, or drop it first.")
    if placement.mode and provider == "hudi":
        raise OutputError(f"--mode cannot change {path}, a Hudi table. Use Delta or Iceberg.")
    if placement.mode == "merge" and provider not in TRANSACTIONAL:
        raise OutputError(
            f"--mode merge cannot safely change {path}, a {provider} table with no transactions. "
            "Use --mode partitions, a Delta or Iceberg table, or a Parquet directory."
        )
    keys = _choose_partitioning(path, placement, catalog.partitioning(table, spark))
    if placement.mode == "partitions":
        if any(key.startswith("bucket(") for key in keys):
            raise OutputError(f"A bucket of {path} also holds unrelated rows. Use --mode merge.")
        if "partitionoverwritemode=static" in (catalog.detail(table, "Storage Properties", spark) or "").lower():
            raise OutputError(f"The option partitionOverwriteMode of {path} would replace every partition.")
    destination = Destination(path, placement, format_name, True, keys, table=table)
    return replace(
        destination, is_transactional=provider in TRANSACTIONAL, column_types=dict(spark.table(table).dtypes)
    )


def describe_path(
    path: str, location: Place, stated_format: str | None, placement: Placement, spark: SparkSession | None
) -> Destination:
    table_format = get_table_format(location)
    format_name = table_format or stated_format or "parquet"
    exists = location.exists()
    is_transactional = needs_transaction(location, stated_format)
    if spark is None and format_name not in LOCAL_FORMATS:
        raise OutputError(f"The format {format_name!r} of {path} needs --engine spark, or another output_format.")
    if placement.partition_by and format_name in _SINGLE_FILE_FORMATS:
        raise OutputError(f"{path} is one file, so it cannot be partitioned. Write a Parquet directory.")
    if exists and is_transactional and not table_format:
        raise OutputError(f"{path} exists, and is not a {format_name} table. Delete it, or choose another output.")
    _check_mode(path, format_name, placement)
    is_only_on_server = not is_transactional and not isinstance(location, Movable)
    if is_only_on_server and (exists or placement.mode or format_name in _SINGLE_FILE_FORMATS):
        raise OutputError(
            f"Over Spark Connect, {path} cannot be replaced, take --mode or be one file. Use a new directory, "
            "a Volume, Delta or a table."
        )
    destination = Destination(path, placement, format_name, exists, placement.partition_by, location=location)
    destination = replace(destination, is_transactional=is_transactional)
    if not exists:
        return replace(destination, partition_columns=_choose_partitioning(path, placement))
    if spark is not None and table_format:
        return _describe_table_directory(destination, spark)
    if spark is not None and placement.mode:
        return _describe_plain_directory(destination, location, stated_format, spark)
    if format_name in _SINGLE_FILE_FORMATS or placement.partition_by:
        return destination
    stored_keys = tuple(partition_columns(location.files(), str(location)))
    if stored_keys and spark is None:
        raise OutputError(f"{path} is partitioned by {', '.join(stored_keys)}, so it needs --engine spark.")
    return replace(destination, partition_columns=stored_keys)


def _describe_table_directory(destination: Destination, spark: SparkSession) -> Destination:
    from pyspark.errors import PySparkException

    keys = destination.placement.partition_by
    if not keys and destination.format_name == "delta":
        with suppress(PySparkException):  # not every server can describe a directory
            keys = tuple(catalog.partitioning(destination.sql_name, spark))
    if destination.placement.mode == "partitions" and not keys:
        raise OutputError(f"Name the partition columns of {destination.path} with --partition-by.")
    stored = spark.read.load(str(destination.location), destination.format_name)
    return replace(destination, partition_columns=keys, column_types=dict(stored.dtypes))


def _describe_plain_directory(
    destination: Destination, directory: Place, stated_format: str | None, spark: SparkSession
) -> Destination:
    path = destination.path
    if directory.is_file():
        raise OutputError(f"--mode adds files to a directory, and {path} is one file. Write a new output.")
    files = directory.files()
    if is_half_changed(directory, files):
        raise OutputError(
            f"A run was killed while it changed {path}, and the staging directory with its earlier files is gone. "
            "Write all of it again with --overwrite."
        )
    formats = {stated_format, *(format_of(file.name) for file in files)} - {None}
    if len(formats) > 1 or "delta" in formats:
        raise OutputError(f"{path} is a directory of another format than the output's. Write a new output.")
    format_name = formats.pop() if formats else "parquet"
    _check_mode(path, format_name, destination.placement)
    stored_keys = [*partition_columns(files, str(directory))] if files else None
    keys = _choose_partitioning(path, destination.placement, stored_keys)
    if any(relative(file, directory).count("/") != len(keys) for file in files):
        raise OutputError(f"The files of {path} are not all laid out alike. Write a new output.")
    column_types: dict[str, str | None] = {}
    if files:
        stored_types = spark.read.load(literal(files[0]), format_name).dtypes
        column_types = {name: None if format_name == "json" else dtype for name, dtype in stored_types}
        column_types |= dict.fromkeys(keys)
    return replace(destination, format_name=format_name, partition_columns=keys, column_types=column_types, files=files)


def _check_mode(path: str, format_name: str | None, placement: Placement) -> None:
    if placement.mode and placement.mode not in _DIRECTORY_MODES.get(format_name or "", ()):
        raise OutputError(
            f"--mode {placement.mode} cannot change {path}, whose format is {format_name}. Use a Parquet, ORC or Delta "
            "directory, or a Delta or Iceberg table as table:NAME."
        )


def _choose_partitioning(path: str, placement: Placement, stored_keys: Sequence[str] | None = None) -> tuple[str, ...]:
    """Return --partition-by for a new output. One that exists keeps its `stored_keys`."""
    if stored_keys is None:
        if placement.mode == "partitions" and not placement.partition_by:
            raise OutputError(f"{path} does not exist yet, so --mode partitions needs --partition-by.")
        return placement.partition_by
    if placement.partition_by and [*map(str.lower, placement.partition_by)] != [*map(str.lower, stored_keys)]:
        layout = f"partitioned by {', '.join(stored_keys)}" if stored_keys else "not partitioned"
        raise OutputError(f"{path} is {layout}, and stays so. Leave out --partition-by, or write a new output.")
    if placement.mode == "partitions" and not stored_keys:
        raise OutputError(
            f"{path} has no partitions, so --mode partitions would replace all of it. Use --mode merge, or "
            "write a new output with --partition-by."
        )
    return tuple(stored_keys)
