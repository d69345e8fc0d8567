"""--where: the rows to fill, and their patients' other rows, which are read for history alone."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from lsi_spark import io
from lsi_spark.errors import SettingsError
from lsi_spark.io.spark.columns import quoted
from lsi_spark_udfs.earlier_rows import EARLIER

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_CLOCK_FUNCTION = re.compile(
    r"""'(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" | `[^`]*`  # quoted text is matched only to be skipped
    | (?<![\w.]) (?P<call>current_date|curdate|current_timestamp|now|getdate|localtimestamp|unix_timestamp) \s*\(\s*\)
    | (?<![\w.]) (?P<keyword>current_date|current_timestamp) \b""",
    re.IGNORECASE | re.VERBOSE,
)
# A subquery, a random number, or text that Spark can read as a relative date.
_VOLATILE_SYNTAX = re.compile(
    r"\b(select\b|rand\w*\s*\(|uuid\s*\()|['\"](now|today|yesterday|tomorrow)\b", re.IGNORECASE
)


def picked(source: io.Source, where: str) -> io.Source:
    """Spark's own reader takes over, as it can skip files and row groups by the condition."""
    is_volatile = source.is_volatile or bool(_VOLATILE_SYNTAX.search(where))
    rows = _matching(source.data, where, "--where")
    return replace(source, data=rows, unordered=None, splits=None, is_volatile=is_volatile)


def read_clock_literals(spark: SparkSession) -> dict[str, str]:
    """Return an SQL literal for each function that reads the clock, all of one instant."""
    query = "SELECT unix_micros(current_timestamp()), CAST(CAST(current_timestamp() AS TIMESTAMP_NTZ) AS STRING)"
    microseconds, local_time = spark.sql(query).collect()[0]
    return {
        **dict.fromkeys(("current_date", "curdate"), f"DATE '{local_time[:10]}'"),
        **dict.fromkeys(("current_timestamp", "now", "getdate"), f"timestamp_micros({microseconds})"),
        "localtimestamp": f"TIMESTAMP_NTZ '{local_time}'",
        "unix_timestamp": f"{microseconds // 1_000_000}L",
    }


def replace_clock_functions(condition: str, columns: Iterable[str], get_literals: Callable[[], dict[str, str]]) -> str:
    """Spark evaluates current_date() again in each query, so passes on either side of midnight would differ."""
    lower_columns = {name.lower() for name in columns}

    def replace_match(match: re.Match[str]) -> str:
        name = (match["call"] or match["keyword"] or "").lower()
        is_column = match["keyword"] and name in lower_columns
        return f"({get_literals()[name]})" if name and not is_column else match[0]

    return _CLOCK_FUNCTION.sub(replace_match, condition)


def with_earlier_rows(source: io.Source, where: str, patient: str, history: str | None) -> io.Source:
    """The picked rows and then, marked as EARLIER, their patients' other rows that meet the condition `history`."""
    from pyspark.sql import functions as F

    new = picked(source, where)
    others = source.data.where(~F.coalesce(F.expr(where), F.lit(False)))
    others = _matching(others, history, "--history") if history else others
    patients = new.data.select(F.col(quoted(patient)).alias("_lsi_patient"))
    earlier = others.join(patients, F.col(quoted(patient)) == F.col("_lsi_patient"), "left_semi")
    marked = new.data.withColumn(EARLIER, F.lit(None).cast("boolean")).union(earlier.withColumn(EARLIER, F.lit(True)))
    return replace(new, data=marked)


def named_in(where: str, columns: Iterable[str]) -> list[str]:
    return [name for name in columns if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", where, re.IGNORECASE)]


def _matching(rows: DataFrame, condition: str, flag: str) -> DataFrame:
    from pyspark.errors import AnalysisException, IllegalArgumentException

    try:
        with io.unlogged():
            found = rows.where(condition)
            _ = found.schema  # Spark Connect would otherwise find a mistake only at the first pass.
    except (AnalysisException, IllegalArgumentException) as error:
        # No row has been read yet, so the message can quote only the condition and the columns' names.
        raise SettingsError(f"{flag} is not a condition on this table: {str(error).strip().splitlines()[0]}") from None
    return found
