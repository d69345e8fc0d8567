"""Totals that Spark takes while it writes a table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from threading import Thread
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from lsi_spark.io.places.locating import is_connect

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

REPORT_SECONDS = 10


def observed(
    frame: DataFrame, aggregates: Sequence[str], empty: str = "0"
) -> tuple[DataFrame, Callable[[], list[Any]]]:
    """The frame to write, and a way to get the SQL `aggregates` afterwards, with `empty` for a null.

    Some servers refuse an Observation, and some writers leave it empty or never end it. That costs a second pass.
    """
    from pyspark.errors import PySparkException
    from pyspark.sql import Observation
    from pyspark.sql.functions import expr

    columns = {f"total{at}": expr(f"coalesce({sql}, {empty}) AS total{at}") for at, sql in enumerate(aggregates)}

    def recount() -> list[Any]:
        return list(frame.agg(*columns.values()).collect()[0])

    observation, report = Observation(uuid4().hex), dict[str, Any]()
    try:
        watched = frame.observe(observation, *columns.values())
        if is_connect(frame.sparkSession):  # a server would otherwise refuse only at the write
            frame.sparkSession.range(0).observe(Observation(uuid4().hex), expr("count(1)")).collect()
    except PySparkException:
        return frame, recount

    def wait_for_report() -> None:
        with suppress(Exception):  # each version of Spark has its own error for a report that is absent
            report.update(observation.get)

    @cache
    def totals() -> list[Any]:
        waiting = Thread(target=wait_for_report, daemon=True)
        waiting.start()
        waiting.join(REPORT_SECONDS)
        return [report[name] for name in columns] if report.keys() >= columns.keys() else recount()

    return watched, totals
