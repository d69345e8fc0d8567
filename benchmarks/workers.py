"""Fit on a loopback cluster of one worker and then of two, each with one core.

python benchmarks/workers.py TABLE.parquet

It prints the fit's seconds, and how the executors shared its longest stage, which on a real table fits the trees.
"""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pyspark
from timing import JOB, whole_process


def finished_tasks(event_log: Path) -> pd.DataFrame:
    events = (json.loads(line) for line in event_log.read_text().splitlines())
    tasks = pd.DataFrame(
        {"stage": event["Stage ID"], **event["Task Info"]}
        for event in events
        if event["Event"] == "SparkListenerTaskEnd"
    )
    return tasks.assign(start=tasks["Launch Time"] / 1000, stop=tasks["Finish Time"] / 1000).eval("busy = stop - start")


def main(source: str) -> None:
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as scratch:
            settings = {"enabled": "true", "dir": scratch, "compress": "false", "rolling.enabled": "false"}
            logging = [f"--conf=spark.eventLog.{key}={value}" for key, value in settings.items()]
            submit = ["env", f"SPARK_HOME={pyspark.__path__[0]}", "SPARK_SCALA_VERSION=2.13", "spark-submit"]
            job = [JOB.with_name("fit.py"), "--input", source, "--model", Path(scratch, "model")]
            job += ["--donors", Path(scratch, "donors")]
            run = whole_process(*submit, f"--master=local-cluster[{workers},1,2048]", *logging, *job)
            tasks = finished_tasks(next(Path(scratch).glob("app-*")))
        longest = tasks[tasks.stage == tasks.groupby("stage").busy.sum().idxmax()]
        shares = longest.groupby("Executor ID").busy.sum().round().to_dict()
        stage_seconds = longest.stop.max() - longest.start.min()
        print(f"{workers} worker(s): {run.seconds:.0f} s; longest stage {stage_seconds:.0f} s, by executor {shares}")


if __name__ == "__main__":
    main(sys.argv[1])
