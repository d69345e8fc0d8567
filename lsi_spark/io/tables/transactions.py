"""The table format's own transaction: each write to Delta, Iceberg or Hudi is one statement."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING
from uuid import uuid4

from lsi_spark.errors import OutputError
from lsi_spark.io.destination import Destination
from lsi_spark.io.spark.columns import copy_comments, quoted
from lsi_spark.io.tables import catalog

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_COLUMN_MAPPING = "delta.columnMapping.mode"
_NEEDS_COLUMN_MAPPING = re.compile(r"[ ,;{}()\n\t=]")
_IDENTITY_ERROR = re.compile("DELTA_IDENTITY_COLUMNS|Delta identity columns")


def get_creation_options(names: Collection[str], format_name: str | None) -> dict[str, str]:
    """Delta accepts a name such as `weight (kg)` only with column mapping. The default format may be Delta."""
    needs_mapping = format_name in (None, "delta") and any(map(_NEEDS_COLUMN_MAPPING.search, names))
    return {_COLUMN_MAPPING: "name"} if needs_mapping else {}


def check_delta_output(destination: Destination, names: Collection[str], spark: SparkSession) -> None:
    """Refuse what an existing Delta table would refuse only at the write."""
    from pyspark.errors import PySparkException

    if destination.placement.mode == "merge":
        try:  # Delta hides identity columns from the schema, and reports them when it plans a statement
            source = f"(SELECT * FROM {destination.sql_name})"
            plan = spark.sql(f"EXPLAIN {_build_merge(destination, source)}").collect()[0][0]
        except PySparkException as error:
            plan = str(error)
        if _IDENTITY_ERROR.search(plan):
            raise OutputError(
                f"--mode merge cannot write the identity column of {destination.path}. Merge into a table where it "
                "is a plain BIGINT column."
            )
    elif destination.table and not any(map(_NEEDS_COLUMN_MAPPING.search, destination.column_types)):
        properties = catalog.detail(destination.table, "Table Properties", spark) or ""
        name = next(filter(_NEEDS_COLUMN_MAPPING.search, names), None)
        if name and not re.search(f"{_COLUMN_MAPPING}=(name|id)", properties):
            raise OutputError(
                f"{destination.path} cannot hold the column name {name!r}. Rename the column, or set the table's "
                f"property '{_COLUMN_MAPPING}' to 'name'."
            )


def commit_transaction(data: DataFrame, destination: Destination, check_source: Callable[[], None]) -> None:
    from pyspark.sql.functions import expr

    mode = destination.placement.mode if destination.exists else None
    # Delta is told which partitions, since a server that ignores partitionOverwriteMode would replace them all.
    lists_partitions = mode == "partitions" and destination.format_name == "delta"
    condition = _build_partition_condition(data, destination) if lists_partitions else None
    check_source()
    if lists_partitions and condition is None:
        return
    if mode is None:
        _replace_table(data, destination)
    elif mode == "merge":
        view = f"lsi_{uuid4().hex}"
        data.createTempView(view)
        try:
            data.sparkSession.sql(_build_merge(destination, view)).collect()
        finally:
            data.sparkSession.catalog.dropTempView(view)
    elif destination.table is None:
        writer = data.write.option("replaceWhere", condition).mode("overwrite") if condition else data.write.mode(mode)
        writer.save(str(destination.location), "delta", partitionBy=[*destination.partition_columns] or None)
    elif mode == "append":
        data.writeTo(destination.table).append()
    elif condition:
        data.writeTo(destination.table).overwrite(expr(condition))
    else:
        data.writeTo(destination.table).overwritePartitions()


def _replace_table(data: DataFrame, destination: Destination) -> None:
    from pyspark.sql.functions import lit

    has_same_columns = dict(data.dtypes) == destination.column_types
    if destination.table is None:
        options = {} if destination.exists else get_creation_options(data.columns, destination.format_name)
        writer = data.write.options(overwriteSchema=not has_same_columns, partitionOverwriteMode="static", **options)
        mode = "overwrite" if destination.exists else "error"
        keys = destination.get_partition_columns(data.columns)
        writer.save(str(destination.location), destination.format_name, mode, keys or None)
    elif not has_same_columns:
        writer = copy_comments(data, data.sparkSession.table(destination.table)).write
        clustering_columns = catalog.get_clustering_columns(destination.table, data.sparkSession)
        if kept_columns := [name for name in clustering_columns if name in data.columns]:
            if not hasattr(writer, "clusterBy"):
                raise OutputError(f"{destination.path} would lose its CLUSTER BY. Use PySpark 4, or drop it first.")
            writer = writer.clusterBy(*kept_columns)
        keys = [*destination.partition_columns]
        writer.saveAsTable(destination.table, destination.format_name, "overwrite", keys or None, overwriteSchema=True)
    elif destination.format_name == "hudi":
        data.select(*map(quoted, destination.column_types)).write.insertInto(destination.table, overwrite=True)
    else:
        # The condition replaces every partition, whatever partitionOverwriteMode says.
        data.select(*map(quoted, destination.column_types)).writeTo(destination.table).overwrite(lit(True))


def _build_merge(destination: Destination, source: str) -> str:
    """The ids are not updated: they are equal already, and Delta refuses to update an identity column."""
    ids = destination.placement.ids
    lower_ids = {name.lower() for name in ids}
    updated_names = [name for name in destination.column_types if name.lower() not in lower_ids]
    condition = " AND ".join(f"earlier.{name} = later.{name}" for name in map(quoted, ids))
    assignments = ", ".join(f"{name} = later.{name}" for name in map(quoted, updated_names))
    update = f"WHEN MATCHED THEN UPDATE SET {assignments}" if assignments else ""
    return (
        f"MERGE INTO {destination.sql_name} AS earlier USING {source} AS later ON {condition} "
        f"{update} WHEN NOT MATCHED THEN INSERT *"
    )


def _build_partition_condition(data: DataFrame, destination: Destination) -> str | None:
    """Return an SQL condition for the partitions that `data` has rows in, or None if it has no rows."""
    keys = [*map(quoted, destination.partition_columns)]
    key_types = data.select(*keys).dtypes
    input_rows = destination.placement.input_rows
    rows = input_rows if input_rows is not None and {*key_types} <= {*input_rows.dtypes} else data
    partitions = rows.selectExpr(*(f"CAST({key} AS STRING)" for key in keys)).distinct().collect()
    conditions = [
        # Each value is spelled in hexadecimal, so that it cannot be read as SQL.
        " AND ".join(
            f"{quoted(name)} = CAST(CAST(X'{value.encode().hex()}' AS STRING) AS {key_type})"
            for (name, key_type), value in zip(key_types, values, strict=True)
        )
        for values in partitions
        if None not in values  # Delta then refuses the row, as outside the condition
    ]
    return _any_of(conditions) if conditions else None


def _any_of(conditions: Sequence[str]) -> str:
    """By halves, as a long chain would overflow the parser's stack."""
    half = len(conditions) // 2
    return f"({_any_of(conditions[:half])}) OR ({_any_of(conditions[half:])})" if half else conditions[0]
