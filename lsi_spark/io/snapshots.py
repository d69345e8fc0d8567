"""One state of an input for all of a job's passes: a table's version, or a check that its rows have not changed."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from lsi_spark.errors import InputError
from lsi_spark.io.failures import reported
from lsi_spark.io.places.locating import locate
from lsi_spark.io.places.place import Place
from lsi_spark.io.spark.columns import quoted
from lsi_spark.io.tables import catalog

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# Not timestamps, which a view may take from the clock, nor the nested types, of which Spark cannot hash all.
_HASHED_TYPES = re.compile(r"(string|boolean|(tiny|small|big)?int|float|double|decimal|date)\b")


def find_current_version(
    table: str | None, directory: Place | None, format_name: str | None, spark: SparkSession
) -> int | None:
    """Return the current version of the catalog `table` or of `directory`, or None if it has no versions."""
    from pyspark.errors import PySparkException

    format_name = catalog.provider(table, spark) if table else format_name
    if format_name == "iceberg":
        references = spark.table(f"{table}.refs") if table else spark.read.load(f"{directory}#refs", "iceberg")
        return next((row.snapshot_id for row in references.collect() if row["name"] == "main"), None)
    if format_name != "delta":
        return None
    name = table or f"delta.{quoted(str(directory))}"
    try:
        return spark.sql(f"DESCRIBE HISTORY {name} LIMIT 1").collect()[0].version
    except PySparkException:  # Sail lacks the statement
        directory = directory or locate(catalog.locations(str(table), spark)[0], spark)
        names = [file.name for file in directory.child("_delta_log").files()]
        return max((int(name[:20]) for name in names if re.fullmatch(r"\d{20}\.json", name)), default=None)


def watch_rows(rows: DataFrame, path: str) -> Callable[[], None]:
    """Take a checksum of `rows`, and return a function that raises InputError if it has changed. Each is one scan."""
    # Single precision hides the rounding of a view's sums, which depends on the order of the rows.
    columns = [
        f"CAST({quoted(name)} AS FLOAT)" if dtype == "double" else quoted(name)
        for name, dtype in rows.dtypes
        if _HASHED_TYPES.match(dtype)
    ]

    def compute_checksum() -> tuple[int, ...]:
        with reported(InputError, f"Cannot read {path}"):
            return tuple(rows.selectExpr("count(1)", f"sum(hash({', '.join(['0', *columns])}))").collect()[0])

    first_checksum = compute_checksum()

    def check_unchanged() -> None:
        if compute_checksum() != first_checksum:
            raise InputError(
                f"{path} changed while it was being read. Nothing was written. Run the job again, on a copy or on a "
                "Delta or Iceberg table if it keeps changing."
            )

    return check_unchanged
