import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark.sklearn import LSIImputer


def make_flagged_table(marker, flagged_fraction=0.6):
    """Return a table in which `oxygen` is 30 higher where `flag` is set, and the true `oxygen`."""
    rng = np.random.default_rng(0)
    is_flagged = rng.random(200) < flagged_fraction
    oxygen = pd.Series(rng.normal(21, 1, 200) + 30 * is_flagged)
    flags = pd.Series([marker if value else None for value in is_flagged])
    return pd.DataFrame({"flag": flags, "oxygen": oxygen.mask(rng.random(200) < 0.2)}), oxygen


@pytest.mark.parametrize(
    ("marker", "fraction"), [("Y", 0.6), (1.0, 0.6), (True, 0.95), (2.5, 0.3), ("N", 0.2), (0.0, 0.2)]
)
def test_flag_stays_null_and_its_presence_is_predictor(marker, fraction):
    table, expected = make_flagged_table(marker, fraction)
    model = lsi_spark.fit(table, method="linear", progress=False)
    imputed = model.transform(table)
    pd.testing.assert_series_equal(imputed.flag, table.flag)
    assert (imputed.oxygen - expected).abs().max() < 6
    assert "one observed value" in model.summary.to_frame().reason["flag"]


@pytest.mark.parametrize("value", ["No", 0.0, False])
def test_condition_that_no_row_has_is_imputed(value):
    table = make_flagged_table(value, 0.8)[0].assign(oxygen=np.linspace(20, 50, 200))
    assert lsi_spark.impute(table, method="mean", progress=False).flag.tolist() == [value] * 200


def test_second_value_outside_sample_makes_column_imputable():
    table = pd.DataFrame({"count": [2.0, np.nan] + [1.0] * 3000, "other": np.arange(3002) / 7})
    assert lsi_spark.impute(table, method="median", sample_rows=50, progress=False)["count"][1] == 1


def test_shareable_model_holds_no_marker_of_few_patients():
    table, _ = make_flagged_table("QZX", 0.02)
    model = lsi_spark.fit(table, method="em", shareable=True, progress=False)
    assert model.fitted.imputer.layout.names == ["oxygen"]


def make_pipeline_input():
    table, _ = make_flagged_table(1.0)
    table["label"] = pd.Series("Y", table.index).where(table.index % 3 == 0)
    table["pressure"] = pd.Series(5 + table.index / 50).where(table.flag.notna() & (table.index % 9 > 0))
    return table


def assert_has_placeholders(features, table):
    assert features.flag.tolist() == table.flag.fillna(0).tolist()
    assert features.label.tolist() == table.label.fillna("missing").tolist()
    assert (features.pressure[table.flag.isna()] == 0).all()
    assert (features.pressure[table.flag.notna()] >= 5).all()


def test_sklearn_transformer_writes_placeholders():
    table = make_pipeline_input()
    imputer = LSIImputer("mean").fit(table)
    assert_has_placeholders(imputer.transform(table), table)
    blank_rows = table[table.flag.isna() & table.label.isna()]
    assert_has_placeholders(imputer.transform(blank_rows), blank_rows)


def test_sklearn_transformer_returns_censored_results_as_floats():
    lactate = ["<0.5", None, *(f"{value:.1f}" for value in np.linspace(0.6, 4, 40))]
    features = LSIImputer("mean").fit_transform(pd.DataFrame({"lactate": lactate, "age": np.linspace(20, 90, 42)}))
    assert 0 < features.lactate[0] < 0.5 < features.lactate[1] < features.lactate[41] == 4


def test_saved_spark_stage_writes_placeholders(spark, tmp_path):
    from lsi_spark.ml import LSIImputerModel

    table = make_pipeline_input()
    frame = spark.createDataFrame(table).coalesce(1)
    lsi_spark.LSIImputer(method="mean", donors=False, progress=False).fit(frame).save(str(tmp_path / "stage"))
    assert_has_placeholders(LSIImputerModel.load(str(tmp_path / "stage")).transform(frame).toPandas(), table)
