"""--record: one row for each run, appended to a table."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from lsi_spark import io
from lsi_spark.errors import LsiError
from lsi_spark.settings import Settings
from lsi_spark.summary import Summary
from lsi_spark.version import __version__

COLUMNS = (
    "run_id string, started timestamp, finished timestamp, status string, command string, version string, "
    "model string, model_id string, input string, picked string, output string, mode string, "
    "row_count long, cells_filled long, drifted array<string>, summary string"
)
APPEND = io.Placement("append")


@dataclass
class Outcome:
    """What a command has found out so far."""

    status: str = "failed"  # or done, or drift
    model_id: str | None = None
    summary: Summary | None = None


def check_record(path: str, others: list[str], spark: Any) -> None:
    io.check_output(others, path, True, spark)
    io.plan_write(path, Settings(), APPEND, False, spark)


@contextmanager
def recorded(arguments: Namespace, spark: Any) -> Iterator[Outcome]:
    outcome, started, options = Outcome(), datetime.now(UTC), vars(arguments)

    def append() -> None:
        if path := options.get("record"):
            asked = (arguments.input, arguments.where, options.get("output"), options.get("mode"))
            run = (uuid4().hex, started, datetime.now(UTC), outcome.status, arguments.command, __version__)
            row = (*run, arguments.model, outcome.model_id, *asked, *_figures(outcome.summary))
            io.write(spark.createDataFrame([row], COLUMNS).coalesce(1), path, Settings(), spark=spark, placement=APPEND)

    try:
        yield outcome
    except Exception:
        with suppress(LsiError):  # the first error is the one to mend
            append()
        raise
    append()


def _figures(summary: Summary | None) -> tuple[Any, ...]:
    if summary is None:
        return None, None, None, None
    if summary.drift is None:
        return summary.rows, summary.counts.get("filled"), None, summary.to_json()
    drift = summary.drift
    rows, drifted = (drift.rows, sorted({found.column for found in drift.findings})) if drift.measured else (None, None)
    return rows, summary.counts.get("filled"), drifted, summary.to_json()
