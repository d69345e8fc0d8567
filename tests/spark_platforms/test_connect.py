"""Against a real Spark Connect server. The client cannot share a process with a classic session."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark import io
from lsi_spark.cli import main
from lsi_spark.errors import InputError, OutputError
from lsi_spark.settings import Settings
from tests.spark_platforms.processes import free_port, listening, running, wait_until
from tests.tables import QUICK, correlated, scaled_error

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("connect"), free_port()
    server = [
        "spark-submit",
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
        "--master",
        "local[2]",
    ]
    for setting in (
        "connect.grpc.binding.address=127.0.0.1",
        f"connect.grpc.binding.port={port}",
        "ui.enabled=false",
        "sql.shuffle.partitions=2",
    ):
        server += ["--conf", f"spark.{setting}"]
    with running(server, folder / "server.log"):
        wait_until(lambda: listening(port))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), connect, (port,)) as pool:
            yield lambda function, *arguments: pool.submit(function, *arguments).result()


def connect(port):
    from pyspark.sql import SparkSession

    import lsi_spark.pipeline.plan

    lsi_spark.pipeline.plan.BROADCAST_CELLS = 0
    os.environ["SPARK_REMOTE"] = f"sc://127.0.0.1:{port}"
    SparkSession.builder.getOrCreate()


def fit_save_and_fill(holed, folder):
    from pyspark.sql import SparkSession

    frame = SparkSession.getActiveSession().createDataFrame(holed)
    stage = lsi_spark.LSIImputer(donors=f"{folder}/donors", **QUICK).fit(frame)
    stage.save(f"{folder}/model")
    stage.write().overwrite().save(f"{folder}/model")
    return lsi_spark.LSIImputerModel.load(f"{folder}/model").transform(frame).toPandas(), stage.model.summary


def run_job_as_serverless_would(holed, summary):
    """No cache, no checkpoint, no Spark settings and no MLlib."""
    from unittest.mock import patch

    from pyspark.sql import SparkSession

    spark = SparkSession.getActiveSession()
    frame = spark.createDataFrame(holed)
    frame.write.saveAsTable("holed")

    def refuse(*_, **__):
        raise RuntimeError("not supported")

    with (
        patch.multiple(type(frame), cache=refuse, persist=refuse, checkpoint=refuse, localCheckpoint=refuse),
        patch.object(type(spark.conf), "set", refuse),
        patch("pyspark.ml.clustering.KMeans.fit", refuse),
    ):
        status = main(
            [
                "impute",
                "--input",
                "table:holed",
                "--output",
                "table:whole",
                "--set",
                "effort=fast",
                "--summary",
                summary,
            ]
        )
    return status, spark.table("whole").dropna().count()


def write_files(folder):
    from pyspark.sql import SparkSession

    spark, uri = SparkSession.getActiveSession(), "viewfs://test/data"
    spark.conf.set("fs.viewfs.mounttable.test.link./data", folder.as_uri())
    rows, outputs = spark.range(3), (f"{folder}/out.csv", f"{folder}/out", "table:replaced")
    rows.write.saveAsTable("replaced")
    for path in (*outputs, f"{uri}/new"):
        io.write(rows, path, Settings(), overwrite=True, spark=spark)
    stream = spark.readStream.schema(rows.schema).parquet(f"{uri}/new").writeStream.trigger(availableNow=True)
    stream.start(f"{uri}/sink", checkpointLocation=f"{folder}/log").awaitTermination(90)
    pd.DataFrame({"id": [9]}).to_parquet(folder / "sink" / "part-uncommitted.parquet")
    counts = [io.read(path, Settings(), spark).data.count() for path in (*outputs, f"{uri}/sink/*.parquet")]
    for text in ("earlier", "method: mean\nid: key"):
        io.write_text(text, f"{uri}/conf.yaml")
    assert io.read_config(f"{uri}/conf.yaml") == b"method: mean\nid: key\n"
    with pytest.raises(OutputError, match="is a folder"):
        io.write_text("a summary", f"{uri}/new")
    (folder / "_delta_log").mkdir()
    with pytest.raises(InputError, match="delta table"):
        io.read(f"{uri}/new", Settings(), spark)
    return counts


def test_files_tables_and_table_folders_are_checked_through_the_server(client, tmp_path):
    assert client(write_files, tmp_path) == [3] * 4


def test_the_estimator_fits_with_mllib_saves_and_keeps_the_order(client, tmp_path):
    truth, holed = correlated(1500)
    filled, summary = client(fit_save_and_fill, holed, tmp_path)
    np.testing.assert_array_equal(filled.mask(holed.isna()), holed)
    assert scaled_error(filled, truth, holed) < 0.6
    assert summary.facts["clusters"] > 1
    assert not summary.notes


def test_the_job_runs_under_serverless_limits_and_says_what_it_used(client, tmp_path):
    holed = correlated(1500)[1]
    assert client(run_job_as_serverless_would, holed, str(tmp_path / "summary.json")) == (0, 1500)
    summary = pd.read_json(tmp_path / "summary.json", typ="series")
    assert "FAISS ran k-means" in summary.notes[0]
    assert summary.counts["filled"] == holed.isna().sum().sum()


def fit_on_a_wide_sample():
    """Cells of 64 bytes count as short text, so only chunking keeps this 145 MB sample within a message."""
    from pyspark.sql import SparkSession

    digests = (f"sha2(string(id + {index}), 256) AS digest{index}" for index in range(22))
    rows = SparkSession.getActiveSession().range(97_000, numPartitions=1).selectExpr("sin(id) AS lab", *digests)
    return lsi_spark.fit(rows, method="mean", progress=False).summary.sample_rows


def fit_on_long_notes():
    from pyspark.sql import SparkSession

    note = "repeat(concat(md5(string(id)), repeat(' word', 19), ' '), 16) AS note"
    rows = SparkSession.getActiveSession().range(70_000, numPartitions=1).selectExpr("sin(id) AS lab", note)
    return lsi_spark.fit(rows, method="mean", progress=False).summary.sample_rows


@pytest.mark.large
def test_a_sample_may_exceed_the_message_limit(client):
    assert client(fit_on_a_wide_sample) == 97_000
    assert client(fit_on_long_notes) == 70_000
