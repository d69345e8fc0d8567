"""Catalog tables, named as table:NAME."""

from __future__ import annotations

import re
from itertools import dropwhile, takewhile
from typing import TYPE_CHECKING
from urllib.parse import unquote

from lsi_spark.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import Row, SparkSession

_NAME = re.compile(r"(?:(?:\w+|`[^`]+`)\.)*(?:\w+|`[^`]+`)")


def session_for(table: str, spark: SparkSession | None) -> SparkSession:
    if spark is None:
        raise InputError(f"table:{table} is a catalog table, so it needs --engine spark.")
    if not _NAME.fullmatch(table):
        raise InputError(f"{table!r} is not a table's name. Write table:schema.name, with backticks round odd parts.")
    return spark


def exists(table: str, spark: SparkSession | None) -> bool:
    return session_for(table, spark).catalog.tableExists(table)


def identity(table: str, spark: SparkSession) -> str:
    found = spark.catalog.getTable(table)
    return "table:" + ".".join([found.catalog or "", *(found.namespace or []), found.name]).lower()


def locations(table: str, spark: SparkSession) -> list[str]:
    """Where a table keeps its rows; for a view, the files that it reads."""
    folder = detail(table, "Location", spark)
    return [unquote(uri) for uri in ([folder] if folder else spark.table(table).inputFiles())]


def split_name(table: str) -> list[str]:
    """Return the parts of catalog.schema.name, each with its backticks."""
    return re.findall(r"\w+|`[^`]+`", table)


def provider(table: str, spark: SparkSession) -> str:
    return (detail(table, "Provider", spark) or "view").lower()


def partitioning(table: str, spark: SparkSession) -> list[str]:
    """The partition columns in order; for Iceberg, also expressions such as days(admitted)."""
    return _get_section_columns(table, "# Partition", spark)


def get_clustering_columns(table: str, spark: SparkSession) -> list[str]:
    return _get_section_columns(table, "# Clustering", spark)


def _get_section_columns(table: str, heading: str, spark: SparkSession) -> list[str]:
    rows = dropwhile(lambda row: not row[0].startswith(heading), _described(table, spark))
    section = [row for row in takewhile(lambda row: row[0], rows) if not row[0].startswith("# ")]
    names = (row[1] if re.fullmatch(r"Part \d+", row[0]) else row[0] for row in section if row[0] != "Not partitioned")
    return [name[1:-1].replace("``", "`") if name.startswith("`") else name for name in names]


def _described(table: str, spark: SparkSession) -> list[Row]:
    return spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()


def detail(table: str, key: str, spark: SparkSession) -> str | None:
    rows = _described(table, spark)
    # The table's columns come first, and one of them may have the key's name.
    start = next((index for index, row in enumerate(rows) if row[0].startswith("# Detailed")), len(rows))
    return next((row[1] for row in rows[start:] if row[0] == key), None)
