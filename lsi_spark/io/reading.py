"""Finds an input's files and format, and hands them to the right reader."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from lsi_spark.errors import InputError
from lsi_spark.io.arrow_reading import read_with_arrow
from lsi_spark.io.csv.dialect import Dialect
from lsi_spark.io.csv.reader import read_csv
from lsi_spark.io.failures import reported
from lsi_spark.io.formats import (
    ARROW_FORMATS,
    DELIMITED,
    EXCEL,
    PACKAGE_FORMATS,
    TRANSACTIONAL,
    format_of,
    needs_spark,
    table_name,
)
from lsi_spark.io.packages.excel import read_excel
from lsi_spark.io.packages.statistics import read_statistics
from lsi_spark.io.parquet.task_reader import Splits, plan_splits
from lsi_spark.io.places.locating import is_connect, locate
from lsi_spark.io.places.partitions import partition_columns
from lsi_spark.io.places.place import LocalPlace, Movable, Place, is_hidden, literal
from lsi_spark.io.sizing import sizes_in_memory
from lsi_spark.io.snapshots import find_current_version
from lsi_spark.io.spark.reader import read_with_spark
from lsi_spark.io.tables import catalog
from lsi_spark.io.tables.ownership import owner, stream_sinks, without_uncommitted
from lsi_spark.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

SMALL_BYTES = 256 << 20


@dataclass(frozen=True)
class Source:
    data: Any
    dialect: Dialect | None = None
    unordered: Any = None  # the same rows, where Spark reads them faster in any order
    splits: Splits | None = None  # where Spark's tasks can read the rows themselves, in order
    check_unchanged: Callable[[], None] = lambda: None  # Spark reads the files again at each pass
    spark: SparkSession | None = None  # the session that is to get rows which only the driver could read
    is_volatile: bool = False  # neither a snapshot nor a list of files: each pass may get other rows


@dataclass(frozen=True)
class _Listing:
    format_name: str
    files: Sequence[Place] = ()  # a table format finds its own
    is_from_stream: bool = False


def read(path: str, settings: Settings, spark: SparkSession | None = None, ordered: bool = True) -> Source:
    """Open a table. Delimited text comes back as strings, each as typed, and only an empty cell is null.

    Rows are in file order and files in name order, unless `ordered` is false, which can save Spark a sort.
    """
    with reported(InputError, f"Cannot read {path}"):
        if (table := table_name(path)) is not None:
            return _read_snapshot(table, None, None, catalog.session_for(table, spark))
        place = locate(path, spark)
        listing = _listing(place, path, settings)
        format_name, versions = listing.format_name, [file.version() for file in listing.files]
        if format_name == EXCEL:
            return Source(*read_excel(listing.files, settings), spark=spark)
        if format_name in PACKAGE_FORMATS:
            return Source(read_statistics(listing.files, format_name, settings.encoding), spark=spark)
        if format_name in ARROW_FORMATS:
            source = _read_files(place, path, listing, settings, spark, ordered)
        elif spark is None:
            raise InputError(f"The format {format_name!r} of {path} needs --engine spark, or another input_format.")
        elif format_name in TRANSACTIONAL:
            return _read_snapshot(None, place, format_name, spark)
        elif listing.is_from_stream:
            source = _analysed(
                spark.read.load(list(map(literal, listing.files)), format_name, basePath=_base(place, listing))
            )
        else:
            source = _analysed(spark.read.load(literal(place) if place.exists() else str(place), format_name))

        def check_unchanged() -> None:
            """Spark reads each file up to the length that it first saw, and says nothing of the rest."""
            with reported(InputError, f"Cannot read {path}"):
                # A Spark Connect server lists a directory again for each query.
                files = _listing(place, path, settings).files if spark and is_connect(spark) else listing.files
                if [*map(str, files)] != [*map(str, listing.files)] or [file.version() for file in files] != versions:
                    raise InputError(f"{path} changed while it was being read. Nothing was written. Run the job again.")

        return replace(source, check_unchanged=check_unchanged)


def _read_snapshot(table: str | None, directory: Place | None, format_name: str | None, spark: SparkSession) -> Source:
    def read_version(version: int | None) -> DataFrame:
        if table is None:
            options = {} if version is None else {"versionAsOf": str(version)}
            return spark.read.options(**options).load(literal(directory), format_name)
        # Spark 3.5 ignores the option versionAsOf for a catalog table.
        return spark.table(table) if version is None else spark.sql(f"SELECT * FROM {table} VERSION AS OF {version}")

    current = _analysed(read_version(None)).data
    # Time travel can be refused, as by a row filter. And Iceberg reads a version with the schema that it had then.
    with suppress(Exception):
        if (version := find_current_version(table, directory, format_name, spark)) is not None:
            snapshot = read_version(version)
            if snapshot.schema == current.schema:
                return Source(snapshot)
    return Source(current, is_volatile=True)


def _base(place: Place, listing: _Listing) -> str | None:
    """Folders named key=value below this one hold a column."""
    is_pattern = not place.exists() if isinstance(place, Movable) else literal(place) != str(place)
    return str(place) if not is_pattern and str(listing.files[0]) != str(place) else None


def _read_files(
    place: Place, path: str, listing: _Listing, settings: Settings, spark: SparkSession | None, ordered: bool
) -> Source:
    format_name, files, base = listing.format_name, listing.files, _base(place, listing)
    if spark is not None and any(is_hidden(file.name) for file in files):
        raise InputError(f"Spark skips a file whose name starts with _ or a dot. Rename {path}.")
    if format_name == DELIMITED:
        if partition_columns(files, base):
            raise InputError(f"{path} is a partitioned folder of CSV files. Read one partition, or use Parquet.")
        return Source(*read_csv(files, settings, spark, ordered))
    if spark is None:
        return Source(read_with_arrow(files, base, format_name))
    frame, in_order = read_with_spark(files, base, format_name, spark, by_name=listing.is_from_stream)
    if format_name == "parquet" and (splits := plan_splits(files, frame)):
        return Source(frame, splits=splits)
    return Source(in_order(), unordered=frame) if ordered and len(files) > 1 else Source(frame)


def is_missing_local(path: str) -> bool:
    """Whether `path` has no scheme that needs Spark, and matches nothing on this machine's disk."""
    return not needs_spark(path, "parquet") and not locate(path, None).matches()


def is_small_local(path: str, settings: Settings, spark: SparkSession | None = None) -> bool:
    """Whether `path` is on this machine's disk, and small enough for the local engine.

    With `spark`, a path without a scheme is on that session's default file system, which may be HDFS.
    """
    if table_name(path) is not None:
        return False
    try:
        with reported(InputError, path):
            place = locate(path, spark)
    except InputError:
        return False
    if not isinstance(place, LocalPlace) or not place.matches():
        return False
    try:
        with reported(InputError, path):
            listing = _listing(place, path, settings)
            if listing.format_name not in ARROW_FORMATS:  # the driver holds a statistics package's file either way
                return listing.format_name in PACKAGE_FORMATS
            paths = (file.path for file in listing.files if isinstance(file, LocalPlace))
            sizes = (size for each in paths for size in sizes_in_memory(each, listing.format_name))
            return all(total <= SMALL_BYTES for total in accumulate(sizes))
    except InputError:
        return True


def _analysed(frame: DataFrame) -> Source:
    _ = frame.schema  # Spark Connect would otherwise find a missing table or format only at its first use.
    return Source(frame)


def _listing(place: Place, path: str, settings: Settings) -> _Listing:
    if not (roots := place.matches()):
        raise InputError(f"The input {path} does not exist.")
    stated = settings.input_format and format_of(path, settings.input_format)
    if stated in TRANSACTIONAL:
        return _Listing(stated)
    if not stated and len(roots) == 1 and not roots[0].is_file() and (own := owner(roots[0])) in TRANSACTIONAL:
        return _Listing(own)
    files = [file for root in roots for file in root.files()]
    sinks = stream_sinks(place, files)
    if not (files := reduce(without_uncommitted, sinks, files)):
        raise InputError(f"The folder {path} has no data files.")
    return _Listing(stated or _format(files, path), files, bool(sinks))


def _format(files: Sequence[Place], path: str) -> str:
    formats = {format_of(file.name) for file in files}
    if len(formats) > 1:
        raise InputError(f"{path} holds files of several formats. Pick some with a pattern such as *.csv.")
    if found := formats.pop() or format_of(path):
        return found
    with files[0].open() as stream:
        if stream.read(4) == b"PAR1":
            return "parquet"
    raise InputError(
        f"The name of {path} does not tell its format. Set input_format to csv, parquet, orc, json, xlsx, dta, sav, "
        "sas7bdat, xpt or another format of Spark's."
    )
