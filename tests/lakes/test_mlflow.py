"""A tracking server on loopback, and a model that is loaded where neither its files nor this package are."""

import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from pyspark.errors import PythonException
from pyspark.ml import Pipeline
from pyspark.sql.functions import struct

import lsi_spark
from lsi_spark.errors import InputError, ModelError
from lsi_spark.mlflow import load_model, log_model
from tests.spark_platforms.processes import free_port, listening, running, wait_until
from tests.tables import QUICK, correlated

TRAIN, NEW = correlated(200)[1], correlated(30, seed=1)[1]
ELSEWHERE = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "Editable" not in repr(finder)]
import mlflow, pandas
mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.read_parquet("new.parquet")).to_parquet("filled.parquet")
print(sys.modules["lsi_spark"].__file__, "torch" in sys.modules)
"""


@pytest.fixture(scope="module")
def store(spark, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mlflow"), free_port()
    server = ["mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    server += ["--backend-store-uri", folder / "runs", "--artifacts-destination", folder / "artifacts"]
    settings = {"MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (
        running(server, folder / "server.log", MLFLOW_DISABLE_TELEMETRY="true", **settings),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        wait_until(lambda: listening(port), 60)
        with mlflow.start_run():
            yield folder / "artifacts"


@pytest.fixture(scope="module")
def model(spark):
    return lsi_spark.fit(spark.createDataFrame(TRAIN), use_donors="always", **QUICK)


def test_a_model_with_donors_fills_alike_elsewhere_and_as_a_udf(spark, store, model, tmp_path):
    uri, expected = log_model(model, donors=True).model_uri, model.transform(NEW)
    NEW.to_parquet(tmp_path / "new.parquet")
    done = subprocess.run([sys.executable, "-c", ELSEWHERE, uri], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("code/lsi_spark/__init__.py False\n"), done.stderr
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "filled.parquet"), expected, rtol=1e-6)
    rows = spark.createDataFrame(NEW)
    fill = mlflow.pyfunc.spark_udf(spark, uri, result_type=rows.schema)
    as_udf = rows.select(fill(struct(*rows.columns)).alias("filled")).select("filled.*")
    np.testing.assert_allclose(as_udf.toPandas(), expected, rtol=1e-6)
    np.testing.assert_allclose(load_model(uri).transform(rows).toPandas(), expected, rtol=1e-6)


@pytest.mark.parametrize("settings", [{"indicators": True, "intervals": 0.8}, {"draws": 2}], ids=str)
def test_the_signature_names_every_column_and_changes_no_value(store, settings):
    rows = TRAIN.assign(
        record=pd.array(2**60 + np.arange(200), "Int64"),
        age=np.arange(200) % 37 + 40,
        ward=pd.Categorical(["icu", "general", None, "surgery"] * 50),
        smoker=[True, False, False, None] * 50,
        admitted=pd.date_range("2024-01-01", periods=200),
    )
    model = lsi_spark.fit(rows, method="em", id="record", **settings)
    logged = log_model(model)
    new_rows = rows[:20].assign(age=rows.age[:20].mask(rows.index[:20] == 3))
    expected = model.transform(new_rows)
    assert logged.signature.inputs.input_names() == list(rows)
    assert sorted(logged.signature.outputs.input_names()) == sorted(expected)
    pyfunc = mlflow.pyfunc.load_model(logged.model_uri)
    pd.testing.assert_frame_equal(pyfunc.predict(new_rows).astype(object), expected.astype(object))
    with pytest.raises(InputError, match="lacks the column 'age'"):
        pyfunc.predict(new_rows.drop(columns="age"))


def test_a_model_that_release_0_2_logged_gives_the_expected_output():
    directory = Path(__file__).parents[1] / "fixtures" / "release_0_2" / "mlflow"
    output = mlflow.pyfunc.load_model(str(directory / "model")).predict(pd.read_parquet(directory / "new.parquet"))
    pd.testing.assert_frame_equal(output, pd.read_parquet(directory / "expected.parquet"), rtol=1e-5)


def test_donors_go_only_by_choice(store, model):
    with pytest.raises(ModelError, match="patients' rows"):
        log_model(model)
    logged = log_model(model, donors=False)
    (data,) = store.rglob(f"{logged.model_id}/artifacts/data/imputer")
    assert [Path(part).name for part in data.iterdir()] == ["model"]
    loaded = load_model(logged.model_uri)
    assert loaded.fitted.settings.shareable
    assert loaded.transform(NEW).notna().all().all()


def test_a_udf_refuses_a_model_that_needs_a_patients_rows_together(spark, store):
    rows = spark.createDataFrame(TRAIN.assign(who=np.arange(200) // 4, day=np.arange(200)))
    uri = log_model(lsi_spark.fit(rows, method="mean", patient="who", time="day")).model_uri
    with pytest.raises(PythonException, match="separate batches"):
        rows.select(mlflow.pyfunc.spark_udf(spark, uri, result_type=rows.schema)(struct(*rows.columns))).collect()


def test_a_logged_pipeline_takes_its_donors_along(spark, store, tmp_path):
    fitted = Pipeline(stages=[lsi_spark.LSIImputer(method="knn", donors=True)]).fit(spark.createDataFrame(TRAIN))
    uri = mlflow.spark.log_model(fitted, "pipeline", pip_requirements=[], dfs_tmpdir=f"{tmp_path}/first").model_uri
    loaded, rows = mlflow.spark.load_model(uri, dfs_tmpdir=f"{tmp_path}/second"), spark.createDataFrame(NEW)
    assert "first" not in loaded.stages[0].model.fitted.donors.path
    np.testing.assert_allclose(loaded.transform(rows).toPandas(), fitted.stages[0].model.transform(NEW), rtol=1e-6)
