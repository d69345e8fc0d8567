"""What users stored with release 0.2 must open whole, and give the values that it gave."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import lsi_spark
from lsi_spark.io import read_blob

FIXTURES = Path(__file__).parent / "fixtures" / "release_0_2"
MODEL_DIRECTORIES = sorted((FIXTURES / "models").iterdir())


def read_manifest(model_path):
    with zipfile.ZipFile(io.BytesIO(read_blob(str(model_path), None))) as archive:
        return json.loads(archive.read("model.json"))


def load_model(directory):
    donors = directory / "donors"
    return lsi_spark.load(directory / "model", donors=donors if donors.exists() else None)


def assert_expected_output(transform, directory):
    output = transform(pd.read_parquet(directory / "new.parquet"))
    pd.testing.assert_frame_equal(output, pd.read_parquet(directory / "expected.parquet"), rtol=1e-5)


def test_the_models_use_every_kind_of_the_release():
    manifests = [read_manifest(directory / "model") for directory in MODEL_DIRECTORIES]
    assert {manifest["format"] for manifest in manifests} == {4}
    used_kinds = {part["kind"] for manifest in manifests for part in manifest["parts"].values()}
    assert used_kinds == set((FIXTURES / "kinds.txt").read_text().split())


@pytest.mark.parametrize("directory", MODEL_DIRECTORIES, ids=lambda directory: directory.name)
def test_a_model_gives_the_expected_output_before_and_after_saving_again(directory, tmp_path):
    model = load_model(directory)
    assert_expected_output(model.transform, directory)
    assert list(model.summary.rules) == read_manifest(directory / "model")["summary"]["rules"]
    model.save(tmp_path / "model", donors=tmp_path / "donors")
    assert_expected_output(load_model(tmp_path).transform, directory)


def test_a_pickled_model_gives_the_expected_output_and_can_be_saved(tmp_path):
    directory = FIXTURES / "pickled_model"
    model = pickle.loads((directory / "model.pickle").read_bytes())
    assert_expected_output(model.transform, directory)
    assert "bmi" in str(model.summary)
    model.save(tmp_path / "model", donors=tmp_path / "donors")
    assert_expected_output(load_model(tmp_path).transform, directory)


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_a_pickled_scikit_learn_pipeline_gives_the_expected_output():
    directory = FIXTURES / "pickled_sklearn"
    pipeline = pickle.loads((directory / "pipeline.pickle").read_bytes())
    assert_expected_output(pipeline.transform, directory)


def test_the_data_of_an_mlflow_model_gives_the_expected_output():
    """tests/lakes/test_mlflow.py loads the same directory through MLflow."""
    model = load_model(FIXTURES / "mlflow" / "model" / "data" / "imputer")
    assert_expected_output(model.transform, FIXTURES / "mlflow")


def test_a_spark_pipeline_gives_the_expected_output(spark):
    from pyspark.ml import PipelineModel

    directory = FIXTURES / "spark_pipeline"
    pipeline = PipelineModel.load(str(directory / "model"))
    output = pipeline.transform(spark.read.parquet(str(directory / "new.parquet"))).toPandas()
    expected = pd.read_parquet(directory / "expected.parquet")
    assert [list(vector) for vector in output.pop("features")] == output[["lab0", "lab1"]].to_numpy().tolist()
    pd.testing.assert_frame_equal(output, expected, rtol=1e-5)
