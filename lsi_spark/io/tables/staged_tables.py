"""Catalog tables without transactions: Parquet, ORC and Hive.

The rows first go to a staging table with the table's own definition, which proves that the table can hold them. An
overwrite is then committed by renaming, and --mode by the table's own INSERT.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING
from zlib import crc32

from lsi_spark.errors import OutputError
from lsi_spark.io.destination import Destination
from lsi_spark.io.formats import TRANSACTIONAL
from lsi_spark.io.places import leases
from lsi_spark.io.places.locating import locate
from lsi_spark.io.places.place import Movable
from lsi_spark.io.places.staging import Staging, check_all_arrived, stage_output
from lsi_spark.io.places.termination import sigterm_postponed, unwinding_on_sigterm
from lsi_spark.io.spark.columns import copy_comments, quoted
from lsi_spark.io.spark.observing import observed
from lsi_spark.io.tables import catalog
from lsi_spark.io.tables.transactions import get_creation_options

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_END_OF_COLUMNS = re.compile(r"\)\n(?=USING |COMMENT '|PARTITIONED BY |CLUSTERED BY |ROW FORMAT )")


def recover_table(table: str, spark: SparkSession) -> None:
    """Restore `table` if a killed run left it renamed, and drop the staging tables of killed runs."""
    prefix = _get_staging_prefix(table)
    if not catalog.exists(table, spark):
        if not catalog.exists(f"{prefix}old", spark):
            return
        _rename_table(f"{prefix}old", table, spark)
    if catalog.provider(table, spark) in (*TRANSACTIONAL, "view"):
        return
    *schema_parts, name_prefix = catalog.split_name(prefix)
    schema_clause = f"IN {'.'.join(schema_parts)}" if schema_parts else ""
    for row in spark.sql(f"SHOW TABLES {schema_clause} LIKE '{name_prefix}*'").collect():
        token = row.tableName.rpartition("_")[2]
        staging_table = prefix + token
        if _has_location(staging_table, spark) and (directory := _find_directory(table, spark)):
            with stage_output(directory, spark):  # waits for a live overwrite, and rolls back a killed one
                spark.sql(f"DROP TABLE IF EXISTS {staging_table}")
        elif token == "old" or leases.is_abandoned(token):
            spark.sql(f"DROP TABLE IF EXISTS {staging_table}")


def write_catalog_table(data: DataFrame, destination: Destination, check_source: Callable[[], None]) -> None:
    spark = data.sparkSession
    table = destination.sql_name
    staging_table = _get_staging_prefix(table) + leases.create_token()
    with unwinding_on_sigterm(), _configure_inserts(destination, spark):
        if not destination.exists:
            _create_table(data, destination, check_source)
            return
        try:
            if destination.placement.mode:
                spark.sql(f"CREATE TABLE {staging_table} LIKE {table}")
                _stage_rows(data, staging_table, destination)
                check_source()
                writer = spark.table(staging_table).write.format(destination.format_name or "parquet")
                with sigterm_postponed():
                    writer.insertInto(table, overwrite=destination.placement.mode == "partitions")
            else:
                _replace_table(data, destination, staging_table, check_source)
        finally:
            spark.sql(f"DROP TABLE IF EXISTS {staging_table}")


def _create_table(data: DataFrame, destination: Destination, check_source: Callable[[], None]) -> None:
    """The catalog may choose the format, so only afterwards is it known whether a transaction committed the rows."""
    spark = data.sparkSession
    table = destination.sql_name
    check_source()
    watched, get_totals = observed(data, ["count(1)"])
    writer = watched.write.options(**get_creation_options(data.columns, destination.format_name))
    writer.saveAsTable(table, destination.format_name, partitionBy=[*destination.partition_columns] or None)
    if catalog.provider(table, spark) in TRANSACTIONAL:
        return
    try:
        check_source()
        _check_row_count(destination, get_totals()[0], spark.table(table).count())
    except BaseException:
        spark.sql(f"DROP TABLE {table}")
        raise


def _replace_table(
    data: DataFrame, destination: Destination, staging_table: str, check_source: Callable[[], None]
) -> None:
    """Swap the table's directory, its catalog entry, or both. The entry holds the grants, so it stays where it can."""
    spark = data.sparkSession
    table = destination.sql_name
    directory = _find_directory(table, spark)
    is_external = catalog.detail(table, "Type", spark) == "EXTERNAL"
    if is_external and directory is None:
        raise OutputError(f"This session cannot rename the directory of {destination.path}. Drop it, or use Delta.")
    keeps_entry = directory is not None and _can_keep_entry(data, destination, directory)
    with stage_output(directory, spark) if directory and (is_external or keeps_entry) else nullcontext() as staging:
        location_clause = f"LOCATION {_quote_text(str(staging.get_path('new')))}" if staging else ""
        if keeps_entry:
            spark.sql(f"CREATE TABLE {staging_table} LIKE {table} {location_clause}")
        else:
            _create_redefined(data, destination, staging_table, location_clause)
        row_count = _stage_rows(data, staging_table, destination)
        if staging:
            new = staging.get_path("new")
            new.make_folder()  # an insert of no rows creates none
            # A Spark Connect server may have written to a disk of its own.
            check_all_arrived(destination.path, row_count, row_count if new.files() else 0)
        check_source()
        with sigterm_postponed():
            _swap_table(destination, None if keeps_entry else staging_table, staging, spark)


def _swap_table(destination: Destination, new_entry: str | None, staging: Staging | None, spark: SparkSession) -> None:
    table = destination.sql_name
    old_entry = f"{_get_staging_prefix(table)}old"
    with ExitStack() as rollback:
        if new_entry:
            if staging:
                spark.sql(f"ALTER TABLE {new_entry} SET LOCATION {_quote_text(str(staging.target))}")
            for source, target in ((table, old_entry), (new_entry, table)):
                _rename_table(source, target, spark)
                rollback.callback(_rename_table, target, source, spark)
        if staging:
            staging.replace_target()
        rollback.pop_all()
    if staging and destination.partition_columns:
        spark.sql(f"MSCK REPAIR TABLE {table} SYNC PARTITIONS")
    spark.catalog.refreshTable(table)
    spark.sql(f"DROP TABLE IF EXISTS {old_entry}")


def _has_location(staging_table: str, spark: SparkSession) -> bool:
    from pyspark.errors import AnalysisException

    with suppress(AnalysisException):  # a live job may have dropped its staging table since it was listed
        return catalog.detail(staging_table, "Type", spark) == "EXTERNAL"
    return False


def _find_directory(table: str, spark: SparkSession) -> Movable | None:
    """Return the table's directory, if this process can rename it."""
    directory = locate(catalog.locations(table, spark)[0], spark)
    if isinstance(directory, Movable) and directory.ancestors() and directory.parent().exists():
        return directory
    return None


def _can_keep_entry(data: DataFrame, destination: Destination, directory: Movable) -> bool:
    """Whether the columns and the format stay, and no partition is stored outside `directory`."""
    spark = data.sparkSession
    table = destination.sql_name
    if dict(data.dtypes) != destination.column_types or destination.format_name != catalog.provider(table, spark):
        return False
    partitions = spark.sql(f"SHOW PARTITIONS {table}").collect() if destination.partition_columns else []
    return all(directory.child(partition).exists() for (partition,) in partitions)


def _create_redefined(data: DataFrame, destination: Destination, staging_table: str, location_clause: str) -> None:
    """Create an empty table with the columns of `data`, and every other clause of the destination's definition."""
    spark = data.sparkSession
    table = destination.sql_name
    is_hive = destination.format_name == "hive"
    definition = spark.sql(f"SHOW CREATE TABLE {table} {'AS SERDE' if is_hive else ''}").collect()[0][0]
    clauses = _END_OF_COLUMNS.split(definition, maxsplit=1)[-1]
    # With the purge property, dropping the earlier entry would delete the directory that both entries share.
    if clauses == definition or re.search(r"\(redacted\)|'external.table.purge' = 'true'", clauses, re.IGNORECASE):
        raise OutputError(
            f"{destination.path} has other columns than the output, and cannot be redefined. Drop it first."
        )
    partitioning = f"PARTITIONED BY ({', '.join(map(quoted, destination.partition_columns))})"
    clauses = re.sub(r"(?m)^PARTITIONED BY .*$", lambda _: partitioning, clauses)
    clauses = re.sub(r"(?m)^LOCATION '.*'$", "", clauses)
    if destination.format_name != catalog.provider(table, spark):
        clauses = re.sub(r"^USING \S+", f"USING {destination.format_name}", clauses)
    view = f"lsi_{leases.create_token()}"
    spark.createDataFrame([], copy_comments(data, spark.table(table)).schema).createTempView(view)
    try:
        spark.sql(f"CREATE TABLE {staging_table} {clauses} {location_clause} AS SELECT * FROM {view}")
    finally:
        spark.catalog.dropTempView(view)


def _stage_rows(data: DataFrame, staging_table: str, destination: Destination) -> int:
    """Insert `data`, check that as many rows can be read back, and return their count."""
    spark = data.sparkSession
    watched, get_totals = observed(data.select(*map(quoted, spark.table(staging_table).columns)), ["count(1)"])
    watched.write.format(destination.format_name or "parquet").insertInto(staging_table)
    row_count = spark.table(staging_table).count()
    _check_row_count(destination, get_totals()[0], row_count)
    return row_count


def _check_row_count(destination: Destination, written_count: int, read_count: int) -> None:
    if read_count > written_count:
        raise OutputError(
            f"{destination.path} would read {written_count:,} rows back as {read_count:,}: its text format cannot hold "
            "a line break in a value. Remove the line breaks, or use an ORC or Parquet table."
        )
    check_all_arrived(destination.path, written_count, read_count)


@contextmanager
def _configure_inserts(destination: Destination, spark: SparkSession) -> Iterator[None]:
    """Set only the settings that this write needs, and before it starts, since a serverless session refuses them."""
    settings = {}
    if destination.is_update and destination.placement.mode == "partitions":
        settings["spark.sql.sources.partitionOverwriteMode"] = "dynamic"
    if destination.format_name == "hive" and destination.partition_columns:
        settings["hive.exec.dynamic.partition.mode"] = "nonstrict"
    with ExitStack() as restore:
        for key, value in settings.items():
            earlier_value = spark.conf.get(key, None)
            spark.conf.set(key, value)
            if earlier_value is None:
                restore.callback(spark.conf.unset, key)
            else:
                restore.callback(spark.conf.set, key, earlier_value)
        yield


def _get_staging_prefix(table: str) -> str:
    *schema_parts, name = catalog.split_name(table)
    return ".".join([*schema_parts, f"lsi_{crc32(name.strip('`').lower().encode()):08x}_"])


def _rename_table(source: str, target: str, spark: SparkSession) -> None:
    """Spark refuses a catalog in the new name."""
    spark.sql(f"ALTER TABLE {source} RENAME TO {'.'.join(catalog.split_name(target)[-2:])}")


def _quote_text(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"
