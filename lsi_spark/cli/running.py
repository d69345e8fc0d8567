"""One run of a command: its session, its input and its outputs."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lsi_spark import io
from lsi_spark.cli.record import Outcome, check_record, recorded
from lsi_spark.cli.selecting import picked, read_clock_literals, replace_clock_functions
from lsi_spark.diagnostics.report.page import Page
from lsi_spark.engines.files import as_table
from lsi_spark.engines.spark.session import spark_session
from lsi_spark.engines.table import Table
from lsi_spark.errors import SettingsError
from lsi_spark.io.snapshots import watch_rows
from lsi_spark.schema.cells import TYPED, CellFormat
from lsi_spark.settings import Settings

SPARK_FLAGS = ("where", "mode", "partition_by", "record")


@dataclass(frozen=True)
class Job:
    arguments: Namespace
    settings: Settings
    given: set[str]  # the settings that the user named
    spark: Any
    outcome: Outcome

    def say(self, stage: str) -> None:
        if self.settings.progress:
            print(stage, file=sys.stderr, flush=True)

    def open(self, ordered: bool = False) -> io.Source:
        """All the input's rows, whatever --where says."""
        path = self.arguments.input
        self.say(f"Reading {path}")
        # Keeping many files in order would stop Spark from skipping any. It cannot skip delimited text anyway.
        skips = self.arguments.where and not io.is_delimited(path, self.settings.input_format)
        source = io.read(path, self.settings, self.spark, ordered and not skips)
        for note in source.dialect.notes if source.dialect else ():
            self.say(note)
        return source

    def picked(self, source: io.Source) -> io.Source:
        """The rows that meet --where. A command that saves a result also gets a check that they have not changed."""
        if self.arguments.where:
            source = picked(source, self.pin_current_time(self.arguments.where, source))
        if source.is_volatile and self.arguments.command not in ("profile", "evaluate"):
            check_files = source.check_unchanged
            check_rows = watch_rows(source.data, self.arguments.input)

            def check_unchanged() -> None:
                check_files()
                check_rows()

            source = replace(source, check_unchanged=check_unchanged)
        return source

    def pin_current_time(self, condition: str, source: io.Source) -> str:
        return replace_clock_functions(condition, source.data.columns, lambda: self._clock_literals)

    @cached_property
    def _clock_literals(self) -> dict[str, str]:
        return read_clock_literals(self.spark)

    def read(self) -> tuple[Table, CellFormat]:
        source = self.picked(self.open())
        return as_table(source), cell_format_of(source)

    def close(self, result: Any, page: Callable[[], Page] | None) -> None:
        """Print the result, and write it as JSON and as a page where asked."""
        print(result)
        if self.arguments.summary:
            io.write_text(result.to_json(), self.arguments.summary, _replaces_texts(self.arguments))
        if page and self.arguments.report:
            io.write_text(page().html, self.arguments.report, _replaces_texts(self.arguments))


def cell_format_of(source: io.Source) -> CellFormat:
    return CellFormat(True, source.dialect.decimal) if source.dialect else TYPED


@contextmanager
def started(arguments: Namespace, settings: Settings, given: set[str]) -> Iterator[Job]:
    """A job whose outputs have been checked. Its record is appended afterwards, however it ends."""
    if any(getattr(arguments, flag, None) == "" for flag in ("where", "model")):  # a scheduler's unset variable
        raise SettingsError("--where or --model is empty. Give it a value, or leave it out.")
    with nullcontext() if _is_local(arguments, settings) else spark_session(settings.progress) as spark:
        _check_outputs(arguments, settings, spark)
        with recorded(arguments, spark) as outcome:
            yield Job(arguments, settings, given, spark, outcome)
            outcome.status = "done"


def _paths(arguments: Namespace, *flags: str) -> list[str]:
    return [path for flag in flags if (path := getattr(arguments, flag, None))]


def _is_local(arguments: Namespace, settings: Settings) -> bool:
    flags = [f"--{flag.replace('_', '-')}" for flag in SPARK_FLAGS if getattr(arguments, flag, None)]
    if arguments.engine == "local" and flags:
        raise SettingsError(f"{flags[0]} needs Spark. Leave out --engine local.")
    return arguments.engine == "local" or (
        arguments.engine == "auto"
        and not flags
        # A missing input is reported without starting a JVM.
        and (io.is_small_local(arguments.input, settings) or io.is_missing_local(arguments.input))
        and not any(io.needs_spark(path, settings.output_format) for path in _paths(arguments, "output", "provenance"))
        and not any(map(io.is_partitioned, _paths(arguments, "output")))
        and not any(map(io.needs_spark, _paths(arguments, "model", "donors")))
        and not any(map(io.is_remote, _paths(arguments, "summary", "report")))
    )


def _check_outputs(arguments: Namespace, settings: Settings, spark: Any) -> None:
    """Each against the inputs and the outputs before it."""
    saved = _paths(arguments, "model", "donors")
    taken = [arguments.input, *(saved if arguments.command != "fit" else ())]
    for flag in ("output", "provenance"):
        for path in _paths(arguments, flag):
            may_exist = arguments.overwrite or (flag == "output" and bool(arguments.mode))
            io.check_output(taken, path, may_exist, spark, settings.output_format)
            taken.append(path)
    for path in _paths(arguments, "record"):
        check_record(path, [*taken, *saved], spark)
        taken.append(path)
    for path in _paths(arguments, "summary", "report"):
        io.check_text_output([*taken, *_paths(arguments, "config")], path, _replaces_texts(arguments))
        taken.append(path)


def _replaces_texts(arguments: Namespace) -> bool:
    """A run with --mode is made to be repeated, and must not need --overwrite."""
    return bool(arguments.overwrite or getattr(arguments, "mode", None))
