"""Streams, notebooks, and what a call does to its caller's session."""

import random
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
import torch
from pyspark.errors import PySparkException
from pyspark.sql import Observation

import lsi_spark
from lsi_spark.engines.spark.platform import kmeans, partition_keys
from lsi_spark.engines.spark.table import SparkTable
from lsi_spark.errors import InputError
from tests.tables import QUICK, correlated

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("route", ["direct", "foreachBatch"])
def test_a_restarted_stream_fills_each_row_once_as_a_batch_would(spark, tmp_path, monkeypatch, route):
    model = lsi_spark.fit(correlated(150)[1], **QUICK)
    new = correlated(40, seed=1)[1].assign(row=range(40))
    source, target = tmp_path / "in", str(tmp_path / "out")
    source.mkdir()
    stream = spark.readStream.schema(spark.createDataFrame(new).schema).parquet(str(source))
    if route == "direct":
        writer = model.transform(stream).writeStream.format("parquet").option("path", target)
    else:
        monkeypatch.setattr("lsi_spark.pipeline.plan.STREAM_BROADCAST_CELLS", 0)
        monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", 0)
        with pytest.raises(InputError, match="foreachBatch"):
            model.transform(stream)
        writer = stream.writeStream.foreachBatch(
            lambda rows, number: model.transform(rows).write.mode("overwrite").parquet(f"{target}/batch={number}")
        )
    for start in (0, 20):
        new[start : start + 20].to_parquet(source / f"{start}.parquet", index=False)
        query = writer.option("checkpointLocation", str(tmp_path / "checkpoint")).trigger(availableNow=True).start()
        assert query.awaitTermination(90)
    filled = spark.read.parquet(target).select(*new).toPandas().sort_values("row")
    np.testing.assert_allclose(filled, model.transform(new), rtol=1e-6)


def test_a_call_leaves_the_session_and_the_process_as_they_were(spark, monkeypatch):
    monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", 0)
    frame = spark.createDataFrame(correlated(1500)[1])

    def state():
        return (
            sorted(map(tuple, spark.sql("SET").collect())),
            spark.sparkContext._jsc.getPersistentRDDs().size(),
            [table.name for table in spark.catalog.listTables()],
            (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),  # noqa: NPY002
            (torch.get_num_threads(), [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]),
        )

    import pyspark.ml  # noqa: F401  (it loads libraries that have thread pools of their own)

    before = state()
    assert lsi_spark.impute(frame, **QUICK).dropna().count() == 1500
    assert state() == before


def test_a_plan_that_changes_on_each_run_loses_and_repeats_no_row(spark, monkeypatch):
    monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", 0)
    clock = "reflect('java.lang.Math', 'random')"
    frame = spark.range(400, numPartitions=2).selectExpr(
        "id", f"double({clock}) AS a", f"if({clock} < 0.3, null, rand()) AS b"
    )
    filled = lsi_spark.impute(frame.orderBy("a").limit(400), method="knn").toPandas()
    assert sorted(filled.id) == list(range(400))
    assert filled.notna().all().all()


def test_kmeans_finds_two_groups_and_leaves_no_row_in_the_plans_that_spark_logs(spark):
    codes = np.repeat([[0.0, 1.0], [0.0, 3.0], [8765.432, 1.0], [8765.432, 5.0]], 10, axis=0)
    centres = kmeans(spark, codes + np.arange(40)[:, None] * [0, 0.002], 2, seed=0, notes=[])
    np.testing.assert_allclose(sorted(centres.tolist()), [[0, 2.019], [8765.432, 3.059]], atol=1e-3)

    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    queries = spark._jsparkSession.sharedState().statusStore().executionsList()
    plans = "".join(queries.apply(at).physicalPlanDescription() for at in range(queries.size())[-10:])
    assert "explode" in plans
    assert "8765.432" not in plans


def test_partition_keys_land_where_spark_puts_them(spark):
    keys = spark.createDataFrame([(key,) for key in partition_keys(7)], "key int").coalesce(1)
    placed = dict(keys.repartition(7, "key").selectExpr("spark_partition_id()", "key").collect())
    assert [placed[at] for at in range(7)] == partition_keys(7)


def test_the_notebooks_cells_run(spark):
    shown, answers = [], {"source": "", "target": "from_notebook", "effort": "fast"}
    widgets = SimpleNamespace(text=lambda *_: None, dropdown=lambda *_: None, get=answers.get)
    given = {
        "spark": spark,
        "dbutils": SimpleNamespace(widgets=widgets),
        "display": shown.append,
        "displayHTML": shown.append,
    }
    runpy.run_path(str(ROOT / "notebooks" / "impute_table.py"), given)
    assert "Imputation report" in shown[0]
    assert isinstance(shown[1], pd.DataFrame)
    assert shown[1].method[0] == "lsi"
    assert spark.table("from_notebook").dropna().count() == 2000


@pytest.mark.timeout(60)
@pytest.mark.parametrize("report", ["never comes", "is empty", "is refused"])
def test_counts_survive_a_writer_that_reports_nothing(spark, monkeypatch, report):
    def refuse(*_):
        raise PySparkException("not supported")

    frame = spark.sql("SELECT id, array(id, 1L) AS counts FROM range(4)")
    if report == "never comes":
        monkeypatch.setattr("lsi_spark.io.spark.observing.REPORT_SECONDS", 0.1)
    elif report == "is empty":
        monkeypatch.setattr(Observation, "get", {})
    else:
        monkeypatch.setattr(type(frame), "observe", refuse)
    table, counts = SparkTable.of(frame).tallied("counts", 2, lazily=True)
    assert counts() == [6, 4]
    assert table.unwrap().count() == 4
