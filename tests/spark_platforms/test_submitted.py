"""What only shows under spark-submit: signals, the user's settings, and a worker with a disk of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest

from tests.spark_platforms.processes import free_port, listening, running, wait_until

pytestmark = pytest.mark.spark
SUBMIT = ["spark-submit", "--conf", "spark.ui.enabled=false", "--conf", f"spark.pyspark.python={sys.executable}"]
START = """
import json, os, pathlib, time
from lsi_spark import io
from lsi_spark.engines.files import as_table, write_table
from lsi_spark.engines.spark.session import spark_session
from lsi_spark.errors import LsiError
from lsi_spark.settings import Settings
"""
SLOW_WRITE = """
def slowly(batches):
    yield from batches
    pathlib.Path("writing").touch()
    time.sleep(100)

pathlib.Path("python.pid").write_text(str(os.getpid()))
with spark_session(False) as spark:
    # Only the JVM can delete from a Hadoop file system.
    spark.conf.set("fs.viewfs.mounttable.test.link./data", pathlib.Path("data").absolute().as_uri())
    io.write(spark.range(9).mapInArrow(slowly, "id long"), "viewfs://test/data/out", Settings(), None, True, spark)
"""
SETTINGS = """
with spark_session(False) as spark:
    assert spark.range(3).mapInArrow(lambda batches: batches, "id long").count() == 3
    pathlib.Path("settings.json").write_text(json.dumps(dict(spark.sparkContext.getConf().getAll())))
"""
UNSHARED = """
def outcome(action):
    try:
        action()
    except LsiError as error:
        return str(error)

def write(name, columns):
    return outcome(lambda: write_table(as_table(io.Source(rows.selectExpr(columns))), name, Settings(), True))

with spark_session(False) as spark:
    rows = spark.range(9, numPartitions=1)
    outputs = {"data/out.csv": "id", "data/direct": "id", "data/nested": "array(id)", "table:new": "id"}
    said = {name: write(name, columns) for name, columns in outputs.items()}
    said["input"] = outcome(lambda: as_table(io.read("data/in.parquet", Settings(), spark)).collect())
    pathlib.Path("said.json").write_text(json.dumps(said))
"""


def submitted(folder, script, *flags):
    (folder / "job.py").write_text(START + script)
    return running([*SUBMIT, *flags, "job.py"], folder / "job.log")


@pytest.mark.parametrize("recipient", ["python", "jvm"])
def test_sigterm_leaves_no_unfinished_folder(tmp_path, recipient):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "out").write_text("earlier")
    with submitted(tmp_path, SLOW_WRITE, "--master", "local[1]") as job:
        wait_until((tmp_path / "writing").exists)
        os.kill(job.pid if recipient == "jvm" else int((tmp_path / "python.pid").read_text()), signal.SIGTERM)
        assert job.wait(60) != 0
    assert {path.name: path.is_file() and path.read_text() for path in tmp_path.glob("data/*")} == {"out": "earlier"}


def test_the_users_settings_win_and_a_long_temporary_path_works(tmp_path):
    (long := tmp_path / ("container" * 12)).mkdir()
    flags = ["--master", "local[1]", "--name", "mine", "--conf", "spark.log.level=FATAL"]
    with submitted(tmp_path, SETTINGS, *flags, "--driver-java-options", f"-Djava.io.tmpdir={long}") as job:
        assert job.wait() == 0, (tmp_path / "job.log").read_text()
    settings = json.loads((tmp_path / "settings.json").read_text())
    assert (settings["spark.log.level"], settings["spark.app.name"]) == ("FATAL", "mine")
    assert settings["spark.python.unix.domain.socket.enabled"] == "true"


def test_a_worker_with_its_own_disk_replaces_no_output(tmp_path):
    (data := tmp_path / "data").mkdir()
    own_disk = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', data]
    if not shutil.which("unshare") or subprocess.run([*own_disk, "true"]).returncode:
        pytest.skip("Mounting in a namespace is not permitted here.")
    pd.DataFrame({"a": [1.5]}).to_parquet(data / "in.parquet")
    for name in ("out.csv", "direct", "nested"):
        (data / name).write_text("earlier")
    port, deploy = free_port(), "org.apache.spark.deploy"
    url = f"spark://127.0.0.1:{port}"
    master = ["spark-class", f"{deploy}.master.Master", "--host", "127.0.0.1", "--port", port, "--webui-port", 0]
    worker = ["spark-class", f"{deploy}.worker.Worker", "--cores", 1, "--memory", "1g", "--webui-port", 0]
    flags = ["--master", url, "--conf", "spark.task.maxFailures=1", "--conf", f"spark.sql.warehouse.dir={data}"]
    with running(master, tmp_path / "master.log", SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false"):
        wait_until(lambda: listening(port))
        worker = [*own_disk, *worker, "--work-dir", tmp_path / "work", url]
        with (
            running(worker, tmp_path / "worker.log", SPARK_SCALA_VERSION="2.13"),
            submitted(tmp_path, UNSHARED, *flags) as job,
        ):
            assert job.wait() == 0, (tmp_path / "job.log").read_text()
    said = json.loads((tmp_path / "said.json").read_text())
    assert all("share" in str(message) for message in said.values()), said
    assert {path.read_text() for path in data.iterdir() if path.name != "in.parquet"} == {"earlier"}
