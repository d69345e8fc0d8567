"""Time a night's fill from a saved model beside Spark's own copy of the rows, and what drift adds to a fill.

scripts/with-java .venv python benchmarks/nightly.py [--fitted 20000] [--rows 10000] [--repeats 3] [--method lsi]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from timing import JOB, SPARK_SUBMIT, whole_process

import lsi_spark
from lsi_spark.synthetic import synthetic_records, with_gaps

COPY = """
import sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
spark.read.parquet(sys.argv[1]).write.parquet(sys.argv[2], "overwrite")
spark.stop()
"""


def race(repeats: int, runs: dict[str, Callable[[], object]]) -> None:
    """The runs take turns, and each median is set against the first's."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for name in [*runs] * repeats:
        start = time.perf_counter()
        runs[name]()
        seconds[name].append(time.perf_counter() - start)
    first, *_ = medians = [median(each) for each in seconds.values()]
    for name, taken in zip(runs, medians, strict=True):
        print(f"{name}: {taken:.3f} s, {taken / first:.3f} times")


def main(fitted: int, rows: int, repeats: int, method: str, folder: Path) -> None:
    new = with_gaps(synthetic_records(rows, seed=1), seed=1)
    source, output, saved, copy = (folder / name for name in ("in.parquet", "out", "model", "plain.py"))
    new.to_parquet(source, index=False)
    copy.write_text(COPY)
    model = lsi_spark.fit(with_gaps(synthetic_records(fitted)), method=method, id="record_id", progress=False)
    model.save(saved, donors=folder / "donors")
    job = [*SPARK_SUBMIT, JOB, "--model", saved, "--input", source, "--output", output, "--overwrite"]
    on_spark = {
        "Spark's own start, read and write": lambda: whole_process(*SPARK_SUBMIT, copy, source, output),
        "The job": lambda: whole_process(*job),
        "The job with --fail-on-drift": lambda: whole_process(*job, "--fail-on-drift"),
    }
    race(repeats, on_spark)
    model.transform(new)  # the first call prepares the donors
    race(3 * repeats, {"A fill alone": lambda: model.transform(new), "With drift": lambda: model.run(new).summary()})


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    for flag, default in {"fitted": 20_000, "rows": 10_000, "repeats": 3, "method": "lsi"}.items():
        flags.add_argument(f"--{flag}", type=type(default), default=default)
    with TemporaryDirectory() as scratch:
        main(**vars(flags.parse_args()), folder=Path(scratch))
