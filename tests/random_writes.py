"""Plays a seeded sequence of writes, reruns and injected failures, and compares the output with a list in memory."""

import random
from contextlib import suppress
from itertools import count

import pytest

from lsi_spark import io
from lsi_spark.errors import InputError, LsiError
from lsi_spark.io.places import leases, staging
from lsi_spark.io.places.locating import HadoopPlace
from lsi_spark.io.places.place import LocalPlace
from lsi_spark.settings import Settings
from tests.nights import DAYS

SCHEMA = "id long, lab double, day string"
MODES = ("append", "merge", "partitions", "overwrite")
FAILURES = ("task", "source", "rename", "kill")


def apply_write(stored_rows, new_rows, mode):
    """The reference. Each row is (id, lab, day)."""
    new_ids = {row[0] for row in new_rows}
    new_days = {row[2] for row in new_rows}
    kept_rows = {
        "append": stored_rows,
        "merge": [row for row in stored_rows if row[0] not in new_ids],
        "partitions": [row for row in stored_rows if row[2] not in new_days],
        "overwrite": [],
    }
    return sorted(kept_rows[mode] + new_rows)


def inject_rename_failure(patch, rename_number, is_kill):
    """Fail before that rename. After a kill the writer can neither roll back nor delete its staging directory."""
    rename_numbers = count(1)

    def fail_always(*_):
        raise OSError(5, "Injected failure")

    for path_class in (LocalPlace, HadoopPlace):

        def move_or_fail(source, target, move=path_class.move):
            if next(rename_numbers) == rename_number:
                if is_kill:
                    patch.setattr(staging, "_roll_back", fail_always)
                fail_always()
            move(source, target)

        patch.setattr(path_class, "move", move_or_fail)


def try_write(spark, path, rows, mode, failure, rename_number, settings):
    """Return whether the write succeeded."""

    def check_source():
        if failure == "source":
            raise InputError("Injected failure")

    values = ", ".join(f"({row_id}L, {lab}D, CAST(X'{day.encode().hex()}' AS STRING))" for row_id, lab, day in rows)
    data = spark.sql(f"SELECT * FROM VALUES {values} AS rows(id, lab, day)").repartition(2)
    if failure == "task":
        failing_lab = f"if(id = {rows[-1][0]}, raise_error('Injected failure'), lab) AS lab"
        data = data.selectExpr("id", failing_lab, "day")
    placement = io.Placement(None if mode == "overwrite" else mode, ("day",), ("id",))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(leases, "LEASE_TIMEOUT_SECONDS", 0)
        patch.setattr(leases, "EXITED_TIMEOUT_SECONDS", 0)
        if failure in ("rename", "kill"):
            inject_rename_failure(patch, rename_number, is_kill=failure == "kill")
        try:
            io.write(data, path, settings, None, True, spark, check_source=check_source, placement=placement)
        except LsiError:
            if failure is None:
                raise
            return False
    assert failure not in ("task", "source")
    return True


def play_random_writes(spark, path, read_output, seed, step_count, modes=MODES, output_format=None):
    """`read_output` returns the output as a Spark DataFrame."""
    generator = random.Random(seed)
    settings = Settings(output_format=output_format)
    expected_rows = []
    is_half_changed = False
    for step in range(step_count):
        is_rerun = step > 0 and generator.random() < 0.25
        if not is_rerun:
            mode = generator.choice(modes)
            ids = generator.sample(range(12), generator.randint(1, 5))
            rows = [(row_id, step + 0.5, generator.choice(DAYS)) for row_id in ids]
        can_fail = 0 < step < step_count - 1 and not is_rerun
        failure = generator.choice(FAILURES) if can_fail and generator.random() < 0.5 else None
        has_succeeded = try_write(spark, path, rows, mode, failure, generator.randint(1, 3), settings)
        if has_succeeded:
            expected_rows = apply_write(expected_rows, rows, mode)
        # A rename can also fail while a killed run is rolled back.
        is_half_changed = not has_succeeded and (failure == "kill" or (is_half_changed and failure == "rename"))
        actual_rows = expected_rows
        with suppress(*[Exception] if is_half_changed else []):  # a half-changed output may only fail to read
            actual_rows = sorted(map(tuple, read_output().select("id", "lab", "day").collect()))
        assert actual_rows == expected_rows, f"step={step} mode={mode} failure={failure}"
