"""Time each method, evaluate and profile through each way in: python benchmarks/interfaces.py TABLE.parquet ...

pandas and spark are the Python API in a warm process; spark also reads and writes Parquet. command and job are whole
processes: lsi-spark on the local engine, and spark-submit. evaluate compares em with the mean.
"""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from timing import COMMAND, SPARK_SUBMIT, whole_process

import lsi_spark
import lsi_spark.methods.lsi.training
from lsi_spark.engines.spark.session import spark_session
from lsi_spark.methods import METHODS

TASKS, INTERFACES = (*METHODS, "evaluate", "profile"), ("pandas", "command", "spark", "job")


def through_api(frame: Any, task: str, finish: Callable[[Any], object]) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        if task == "evaluate":
            lsi_spark.evaluate(frame, ["em", "mean"], progress=False)
        elif task == "profile":
            lsi_spark.profile(frame)
        else:
            finish(lsi_spark.impute(frame, method=task, progress=False))
    return time.perf_counter() - start


def through_process(source: Path, task: str, interface: str, output: Path) -> float:
    own = {"evaluate": ["evaluate", "--methods=em,mean"], "profile": ["profile"]}
    words = [*own.get(task, ["impute", "--method", task, "--output", output]), "--input", source]
    if interface == "command":
        return whole_process(COMMAND, *words, "--engine=local").seconds
    script = output.with_name("command.py")  # the job itself only imputes, and spark-submit needs a .py name
    script.write_bytes(COMMAND.read_bytes())
    return whole_process(*SPARK_SUBMIT, script, *words, "--engine=spark").seconds


def seconds(source: Path, task: str, interface: str, sessions: contextlib.ExitStack) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "out")
        if interface == "pandas":
            return through_api(pd.read_parquet(source), task, len)
        if interface == "spark":
            frame = sessions.enter_context(spark_session(progress=False)).read.parquet(str(source))
            return through_api(frame, task, lambda filled: filled.write.parquet(str(output)))
        return through_process(source, task, interface, output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--tasks", nargs="+", default=TASKS, choices=TASKS)
    parser.add_argument("--interfaces", nargs="+", default=INTERFACES, choices=INTERFACES)
    given = parser.parse_args()
    for interface in given.interfaces:
        with contextlib.ExitStack() as sessions:
            if interface == "spark":  # the first call starts the workers
                seconds(given.tables[0], "profile", interface, sessions)
            for source in given.tables:
                for task in given.tasks:
                    print(source.stem, interface, task, f"{seconds(source, task, interface, sessions):.1f}", flush=True)


if __name__ == "__main__":
    main()
