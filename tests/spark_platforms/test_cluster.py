"""The job on a standalone master and two workers, whose Python has the libraries but not this package."""

import os
import signal
import subprocess
import sys
import sysconfig
import zipfile
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.spark_platforms.processes import ROOT, free_port, listening, running, wait_until
from tests.tables import correlated, scaled_error

pytestmark = [pytest.mark.spark, pytest.mark.timeout(400)]
DEPLOY = "org.apache.spark.deploy"
# The real job, with the limit lowered so that a small table takes the shuffle that large ones take.
JOB = (
    "import lsi_spark.pipeline.plan\nlsi_spark.pipeline.plan.BROADCAST_CELLS = 0\n"
    + (ROOT / "jobs" / "impute.py").read_text()
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    python = folder / "python"
    # -S skips the .pth file of an editable install, so only --py-files can bring the package.
    python.write_text(
        f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{sysconfig.get_path("purelib")}" exec {sys.executable} -S "$@"\n'
    )
    python.chmod(0o755)
    with zipfile.ZipFile(folder / "lsi_spark.zip", "w") as archive:
        for root, package in ((ROOT, "lsi_spark"), (ROOT / "udfs", "lsi_spark_udfs")):
            for file in (root / package).rglob("*.py"):
                archive.write(file, file.relative_to(root))
    (folder / "job.py").write_text(JOB)
    truth, holed = correlated(3000)
    holed.to_parquet(folder / "in.parquet")
    url = f"spark://127.0.0.1:{port}"

    def submit(name, output, *more, shipped=True):
        command = ["spark-submit", "--master", url, "--conf", f"spark.pyspark.python={python}"]
        command += ["--conf", f"spark.pyspark.driver.python={sys.executable}", "--conf", "spark.ui.enabled=false"]
        command += ["--py-files", "lsi_spark.zip"] * shipped
        flags = ["--input", "in.parquet", "--output", output, "--set", "effort=fast", *more]
        return running([*command, "job.py", *flags], folder / f"{name}.log")

    with ExitStack() as stack:
        master = ["spark-class", f"{DEPLOY}.master.Master", "--host", "127.0.0.1", "--port", port, "--webui-port", 0]
        stack.enter_context(
            running(master, folder / "master.log", SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false")
        )
        wait_until(lambda: listening(port))
        worker = ["spark-class", f"{DEPLOY}.worker.Worker", "--cores", 1, "--memory", "1g", "--webui-port", 0]
        workers = [
            stack.enter_context(
                running([*worker, "--work-dir", folder / name, url], folder / f"{name}.log", SPARK_SCALA_VERSION="2.13")
            )
            for name in ("one", "two")
        ]
        yield SimpleNamespace(folder=folder, submit=submit, workers=workers, truth=truth, holed=holed)


@pytest.fixture(scope="module")
def undisturbed(cluster):
    with cluster.submit("calm", "calm") as job:
        assert job.wait() == 0, (cluster.folder / "calm.log").read_text()
    return pd.read_parquet(cluster.folder / "calm")


def wait_for_the_write(cluster, output):
    """Until Spark has begun the stage that fills and writes."""
    wait_until(lambda: list(cluster.folder.glob(f".{output}.unfinished-*/new")), 200)


def test_shipped_code_fills_the_table(cluster, undisturbed):
    assert scaled_error(undisturbed, cluster.truth, cluster.holed) < 0.6


def test_a_good_run_prints_no_warning(cluster, undisturbed):
    assert "Warning:" not in (cluster.folder / "calm.log").read_text()


def test_executors_without_the_package_are_named_before_training(cluster):
    with cluster.submit("bare", "bare", shipped=False) as job:
        assert job.wait() == 2
    log = (cluster.folder / "bare.log").read_text()
    assert "The executors lack lsi_spark" in log
    assert "\tat " not in log
    assert "Traceback" not in log


def test_losing_an_executor_changes_nothing(cluster, undisturbed):
    with cluster.submit("hurt", "hurt") as job:
        wait_for_the_write(cluster, "hurt")
        children = ["pgrep", "-P", str(cluster.workers[0].pid), "java"]
        os.kill(int(subprocess.run(children, capture_output=True, check=True).stdout), signal.SIGKILL)
        assert job.wait() == 0, (cluster.folder / "hurt.log").read_text()
    np.testing.assert_array_equal(pd.read_parquet(cluster.folder / "hurt"), undisturbed)


def test_killing_the_driver_leaves_the_earlier_output_whole(cluster, undisturbed):
    with cluster.submit("killed", "calm", "--overwrite", "--method", "knn") as job:
        wait_for_the_write(cluster, "calm")
        os.killpg(job.pid, signal.SIGKILL)
    pd.testing.assert_frame_equal(pd.read_parquet(cluster.folder / "calm"), undisturbed)
    pd.testing.assert_frame_equal(pd.read_parquet(cluster.folder / "in.parquet"), cluster.holed)
    assert not list(cluster.folder.glob(".calm.unfinished-*/new/_SUCCESS"))
