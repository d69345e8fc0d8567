"""Turns the libraries' errors into the package's. Spark's and pyarrow's own messages can quote a row."""

import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from lsi_spark.errors import LsiError

_CAUSES = {
    "DATA_SOURCE_NOT_FOUND|Failed to find (the )?data source": (
        "Spark does not know this format. Check input_format and output_format, or give Spark the format's package"
    ),
    "UnsupportedFileSystem|ClassNotFoundException.*FileSystem": "Spark has no connector for this file system",
    "TABLE_OR_VIEW_NOT_FOUND": "the catalog has no such table",
    "SCHEMA_NOT_FOUND": "the catalog has no such schema",
    "COLUMN_ALREADY_EXISTS": "two columns have one name, or names that differ only by case. Rename one",
    "CANNOT_MERGE_SCHEMAS|Unable to merge": "its files give one column different types. Save them with one schema",
    "PARQUET_TYPE_ILLEGAL|PARQUET_TYPE_NOT_|Illegal Parquet type|nanosAsLong|UNSUPPORTED_TIME_TYPE": (
        "it has a type that Spark lacks (nanoseconds, time of day or float16). Use --engine local, or save it again "
        'with other types; for timestamps, to_parquet(..., coerce_timestamps="us")'
    ),
    # Spark wraps these two in its error for a damaged file, so they come first.
    "Permission denied|AccessDenied|AccessControlException": "permission was denied",
    "FileNotFoundError|FileNotFoundException|NoSuchFileException|FILE_NOT_EXIST": (
        "a file is gone, or the executors cannot see it. Use a shared path"
    ),
    "FOOTER|Could not read footer|magic bytes|Malformed ORC": (
        "a file is damaged, or is in another format (see input_format)"
    ),
    "MALFORMED_RECORD|JSON parse error": "each line must hold one JSON object, and each field one type",
    "No space left": "the disk is full",
    "OutOfMemoryError": "Spark ran out of memory. Raise --driver-memory or --executor-memory",
    r"USER_CODE_ERROR\.MEMORY_LIMIT": (
        "a Python worker exceeded the memory limit of Databricks, 1 GB on serverless. Use dedicated compute, or "
        "name unneeded columns in exclude"
    ),
}
SHOW_ERRORS = "LSI_SPARK_SHOW_ERRORS"
_LIBRARIES = ("pyspark", "py4j", "pyarrow")


@contextmanager
def reported(kind: type[LsiError], action: str) -> Iterator[None]:
    """Raise `kind`, with `action` and a cause that holds no data, for a failure of Spark, pyarrow or the disk."""
    try:
        with unlogged():
            yield
    except Exception as error:
        if isinstance(error, OSError | EOFError | zlib.error) or type(error).__module__.startswith(_LIBRARIES):
            full = f"\nIn full, which may quote a row:\n{error}" if os.environ.get(SHOW_ERRORS) == "1" else ""
            raise kind(f"{action}: {_cause(error).rstrip('.')}.{full}") from None
        raise


@contextmanager
def unlogged() -> Iterator[None]:
    """PySpark 4 prints a failed query's value and Java stack before it raises."""
    module = sys.modules.get("pyspark.logger")
    names = ("SQLQueryContextLogger", "DataFrameQueryContextLogger")
    before = {logger: logger.disabled for logger in map(module.PySparkLogger.getLogger, names)} if module else {}
    for logger in before:
        logger.disabled = True
    try:
        yield
    finally:
        for logger, disabled in before.items():
            logger.disabled = disabled


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, EOFError | zlib.error) or type(error).__name__ == "BadGzipFile":
        return "it is cut short or damaged, or is named .gz but is not gzip"
    text = str(error)
    if from_executor := re.search(r"^lsi_spark\.errors\.\w+: (.*)", text, re.MULTILINE):
        return from_executor[1]
    for pattern, cause in _CAUSES.items():
        if re.search(pattern, text):
            return cause
    names = re.findall(r"(?:^|Caused by: |: )(?:[a-z0-9]+\.)*([A-Z]\w+(?:Error|Exception)):", text, re.MULTILINE)
    conditions = re.findall(r"(?:^|Exception: )\[([A-Z_.]{8,})\]", text, re.MULTILINE)
    reasons = ", ".join(dict.fromkeys([type(error).__name__, *conditions, *names]))
    return f"it failed with {reasons}. The full message is withheld, as it can quote a row (see --show-errors)"
