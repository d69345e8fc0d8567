"""Time one run in a process of its own."""

import multiprocessing
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

import pandas as pd
import psutil
from peers import PEERS
from tables import TRUTH_ROWS, error, first_rows

HERE = Path(__file__).parent
JOB, COMMAND = HERE.parent / "jobs" / "impute.py", Path(sys.executable).with_name("lsi-spark")
SPARK_SUBMIT = ["spark-submit", "--master", "local[2]", "--driver-memory", "4g"]
# Spark's default codec. Setting any Parquet option makes the job use Spark's reader and writer, as it does on HDFS.
THROUGH_JVM = ["--conf", "spark.sql.parquet.compression.codec=snappy"]
STAGES = ("Reading", "Scanning", "Fitting", "Writing")


@dataclass
class Run:
    seconds: float
    error: float = float("nan")
    stages: dict[str, float] = field(default_factory=dict)  # the second at which the job announced each
    peak_megabytes: dict[str, int] = field(default_factory=dict)


def whole_process(*words: object) -> Run:
    run, start = Run(0), time.perf_counter()
    process = psutil.Popen(list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    watcher = threading.Thread(target=_watch_memory, args=(process, run.peak_megabytes), daemon=True)
    watcher.start()
    for line in process.stdout:
        run.stages |= {stage: round(time.perf_counter() - start, 1) for stage in STAGES if line.startswith(stage)}
    if process.wait():
        raise SystemExit(f"This failed: {' '.join(map(str, words))}")
    run.seconds = time.perf_counter() - start
    return run


def _watch_memory(jvm: psutil.Popen, peaks: dict[str, int]) -> None:
    while jvm.is_running():
        with suppress(psutil.Error):
            for process in [jvm, *(child for child in jvm.children(recursive=True) if "python" in child.name())]:
                role = "jvm" if process is jvm else "worker" if "pyspark.daemon" in process.cmdline() else "driver"
                peaks[role] = max(peaks.get(role, 0), process.memory_info().rss >> 20)
        time.sleep(0.5)


def on_spark(source: Path, name: str) -> Run:
    """`name` is lsi, lsi-through-jvm, lsi-5-draws, lsi-donors, or a rival in spark_rivals.py."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "out")
        job = [JOB, "--input", source, "--output", output]
        ours = {"lsi": job, "lsi-through-jvm": THROUGH_JVM + job, "lsi-5-draws": [*job, "--id=id", "--set=draws=5"]}
        ours["lsi-donors"] = [*job, "--id=id", "--set=use_donors=always"]
        run = whole_process(*SPARK_SUBMIT, *ours.get(name, [HERE / "spark_rivals.py", name, source, output]))
        if name != "lsi-5-draws":
            run.error = error(source, first_rows(output))
    return run


def _fill_in_memory(source: Path, name: str, pipe: Connection) -> None:
    import sklearn.impute  # noqa: F401  (neither side is timed on its imports)

    import lsi_spark.api
    import lsi_spark.methods.lsi.training

    holed = pd.read_parquet(source).drop(columns="id")
    fill = PEERS.get(name) or (lambda table: lsi_spark.impute(table, effort=name.removeprefix("lsi-"), progress=False))
    pipe.send("ready")
    start = time.perf_counter()
    filled = fill(holed)
    pipe.send(Run(time.perf_counter() - start, error(source, filled[:TRUTH_ROWS].to_numpy())))


def in_memory(source: Path, name: str, limit: float | None = None) -> Run:
    """`name` is lsi-EFFORT, or a peer. One that is stopped at `limit` seconds has no error."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_fill_in_memory, args=(source, name, theirs))
    process.start()
    theirs.close()
    ours.recv()
    run = Run(limit) if limit and not ours.poll(limit) else ours.recv()
    process.kill()
    process.join()
    return run
