"""Remedies for platforms that the tests cannot start. Each is tried on a stand-in."""

import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from pyspark.errors import AnalysisException

import lsi_spark
from lsi_spark import io
from lsi_spark.errors import OutputError
from lsi_spark.io.places.locating import ServerPlace
from lsi_spark.io.spark.cores import parallelism
from lsi_spark.io.tables.ownership import owner
from tests.spark_platforms.processes import ROOT
from tests.tables import correlated


def test_on_macos_a_second_openmp_is_allowed_and_faiss_has_one_thread():
    script = """
import faiss, os, sys
from lsi_spark.numerics.openmp import let_runtimes_coexist
faiss.omp_set_num_threads(3)
for sys.platform in ("linux", "darwin"):
    let_runtimes_coexist()
    print(os.environ.get("KMP_DUPLICATE_LIB_OK"), faiss.omp_get_max_threads())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env={})
    assert done.stdout == "None 3\nTRUE 1\n"


@pytest.mark.parametrize(("enabled", "cores"), [("false", 2), ("true", 40)])
def test_tasks_are_planned_for_the_executors_that_will_come(enabled, cores):
    conf = {"dynamicAllocation.enabled": enabled, "dynamicAllocation.maxExecutors": "10", "executor.cores": "4"}
    context = SimpleNamespace(defaultParallelism=2, getConf=lambda: {f"spark.{k}": v for k, v in conf.items()})
    assert parallelism(SimpleNamespace(sparkContext=context)) == cores


def test_a_server_that_will_not_list_a_delta_folder_has_shown_it_to_be_one():
    def refuse(*_, **__):
        raise AnalysisException("[DELTA_INVALID_FORMAT] Incompatible format detected.")

    assert owner(ServerPlace("s3://lake/labs", SimpleNamespace(read=SimpleNamespace(load=refuse)))) == "delta"


def test_a_tables_folder_is_compared_without_being_opened(spark, monkeypatch):
    monkeypatch.setattr("lsi_spark.io.tables.catalog.locations", lambda table, _: [f"guarded://lake/{table[:4]}"])
    for name in ("labs", "labs_too", "meds"):
        spark.range(1).createOrReplaceTempView(name)
    io.check_output(["table:labs"], "table:meds", True, spark)
    with pytest.raises(OutputError, match="lies inside"):
        io.check_output(["table:labs"], "table:labs_too", True, spark)
    for name in ("labs", "labs_too", "meds"):
        spark.catalog.dropTempView(name)


def test_each_databricks_job_reports_a_failure_and_is_not_retried():
    jobs = yaml.safe_load((ROOT / "databricks.yml").read_text())["resources"]["jobs"]
    for job in jobs.values():
        assert job["email_notifications"]["on_failure"]
        assert [task["disable_auto_optimization"] for task in job["tasks"]] == [True]


def test_a_model_with_donors_on_spark_can_be_pickled(spark):
    holed = correlated(60)[1]
    model = lsi_spark.fit(spark.createDataFrame(holed).coalesce(1), method="knn")
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).transform(holed), model.transform(holed))
