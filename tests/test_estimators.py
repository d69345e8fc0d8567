import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import lsi_spark
from lsi_spark.errors import ModelError, SettingsError
from lsi_spark.sklearn import LSIImputer
from tests.tables import QUICK, correlated


@parametrize_with_checks([LSIImputer(effort="fast")])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_set_output_and_feature_names():
    imputer = LSIImputer("mean", settings={"indicators": True}).set_output(transform="pandas")
    from_array = imputer.fit_transform(np.array([[1.5, 2.0], [np.nan, 3.0], [2.5, 1.0]]))
    assert list(from_array) == ["x0", "x1", "x0_imputed", "x1_imputed"]
    mixed = imputer.fit_transform(pd.DataFrame({"ward": ["a", None, "b"], "age": [np.nan, 3.5, 4]}, [7, 9, 11]))
    assert mixed.loc[9].to_dict() == {"ward": "a", "age": 3.5, "ward_imputed": True, "age_imputed": False}


def test_no_feature_keeps_a_gap():
    frame = pd.DataFrame(
        {
            "empty": np.nan,
            "patient_id": [*range(500, 529), np.nan],
            "label": [*(f"tag{at}" for at in range(29)), None],
            "dose": [np.nan, *np.linspace(1, 2, 29)],
            "left_out": [np.nan, *np.linspace(1, 2, 29)],
        }
    )
    filled = LSIImputer("mean", settings={"exclude": "left_out"}).fit_transform(frame)
    assert filled.iloc[-1, :3].tolist() == [0, 514, "missing"]
    assert filled.isna().sum().to_dict() == {"empty": 0, "patient_id": 0, "label": 0, "dose": 0, "left_out": 1}
    assert LSIImputer("mean").fit_transform([[np.nan, 1.0], [np.nan, 2.0]]).tolist() == [[0, 1], [0, 2]]


def test_feature_names_need_a_fit():
    with pytest.raises(NotFittedError):
        LSIImputer().get_feature_names_out()


@pytest.fixture
def pipeline_and_table(spark):
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.regression import LinearRegression

    truth, holed = correlated(200, columns=4, missing=0.3)
    stages = [
        lsi_spark.LSIImputer(outcome="x3", **QUICK),
        VectorAssembler(inputCols=["x0", "x1", "x2"], outputCol="features"),
        LinearRegression(labelCol="x3", regParam=1e-6),
    ]
    return Pipeline(stages=stages), spark.createDataFrame(holed.assign(x3=truth.x3)).coalesce(1)


def test_cross_validation_picks_the_better_method(pipeline_and_table):
    from pyspark.ml.evaluation import RegressionEvaluator
    from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

    pipeline, table = pipeline_and_table
    grid = ParamGridBuilder().addGrid(pipeline.getStages()[0].method, ["mode", "em"]).build()
    search = CrossValidator(
        estimator=pipeline, estimatorParamMaps=grid, evaluator=RegressionEvaluator(labelCol="x3"), numFolds=2, seed=0
    )
    assert search.fit(table).bestModel.stages[0].getOrDefault("method") == "em"


def test_a_pipeline_saves_and_loads(pipeline_and_table, tmp_path):
    from pyspark.ml import Pipeline, PipelineModel

    pipeline, table = pipeline_and_table
    pipeline.save(str(tmp_path / "unfitted"))
    fitted = Pipeline.load(str(tmp_path / "unfitted")).fit(table)
    with pytest.raises(ModelError, match="donors"):
        fitted.stages[0].save(str(tmp_path / "undecided"))
    fitted.stages[0].setParams(donors=str(tmp_path / "donors"))
    fitted.save(str(tmp_path / "fitted"))
    fitted.write().overwrite().save(str(tmp_path / "fitted"))
    before, after = (
        model.transform(table).toPandas().prediction for model in (fitted, PipelineModel.load(str(tmp_path / "fitted")))
    )
    np.testing.assert_allclose(after, before, rtol=1e-6)
    with pytest.raises(SettingsError, match="Did you mean 'method'"):
        lsi_spark.LSIImputer(methd="em")
