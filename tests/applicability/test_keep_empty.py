import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark.errors import SettingsError
from tests.tables import arrow

MEAN = {"method": "mean", "progress": False}


@pytest.fixture
def table():
    """`packs` is missing in the first six rows, of which the last lacks `age` and `smoker`."""
    return pd.DataFrame(
        {
            "packs": [np.nan] * 6 + [1.0, 2.0, 3.0, 4.0],
            "age": [10, 40, 50, 60, 17, np.nan, 30, 31, 32, 33],
            "smoker": ["current", "Never", "former", "current", "never", None, "never", "never", "former", "former"],
            "site code": [1, 1, 2, 3, 1, 1, 2, 2, 3, 3],
            "is_adult": [False, True, True, True, False, True, True, True, True, True],
            "visit": pd.to_datetime(["2024-01-01"] * 3 + [None] + ["2024-01-02"] * 6),
        }
    )


@pytest.mark.parametrize(
    ("condition", "expected_indices"),
    [
        ("age < 18 or smoker == 'never'", [0, 1, 4, 5]),
        ("age < 18 and smoker != 'never'", [0]),
        ("smoker not in ['never', 'former']", [0, 3]),
        ("`site code` in [2, 3]", [2, 3]),
        ("not is_adult", [0, 4]),
        ("is_null(visit)", [3]),
        ("is_null(age) or age / 2 > 26", [3, 5]),
        ({"smoker": ["never"], "site code": 3}, [1, 3, 4, 5]),
        ({"is_adult": False}, [0, 4]),
    ],
)
def test_condition_selects_rows_that_stay_null(table, condition, expected_indices):
    imputed = lsi_spark.impute(table, keep_empty={"packs": condition}, exclude="site code", **MEAN)
    assert imputed.index[imputed.packs.isna()].tolist() == expected_indices


def test_shareable_model_keeps_condition_on_passthrough_column(engine, table, tmp_path):
    table = pd.concat([table.assign(age=table.age + index) for index in range(12)], ignore_index=True)
    settings = {"keep_empty": {"packs": "`site code` == 3"}, "exclude": "site code", "impute_structural": True}
    engine.fit(arrow(table), method="mean", **settings).save(tmp_path / "model", donors=False)
    imputed = engine.transform(lsi_spark.load(tmp_path / "model"), arrow(table[:10])).to_pandas()
    assert imputed.index[imputed.packs.isna()].tolist() == [3]


def test_condition_can_name_missing_code_of_its_own_column(table):
    table["packs"] = table.packs.fillna(pd.Series([-8, -9, -8, -9, -9, -9]))
    imputed = lsi_spark.impute(table, missing_codes={"packs": [-8, -9]}, keep_empty={"packs": {"packs": -8}}, **MEAN)
    assert imputed.packs[:4].tolist() == [-8, 2, -8, 2]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"age": ["< 18"]}, "cannot match"),
        ({"smoker": ["never", "no"]}, "cannot match"),
        ("`site code` == 4", "cannot match"),
        ({"smoker": []}, "cannot match"),
        ("smoker > 2", "as a number"),
        ("agee < 18", "Did you mean 'age'"),
        ("age = 18", "cannot be read"),
        ("__import__('os').getcwd()", "no comparison"),
    ],
)
def test_condition_that_cannot_match_is_refused(table, condition, message):
    with pytest.raises(SettingsError, match=f"keep_empty.*{message}"):
        lsi_spark.impute(table, keep_empty={"packs": condition}, **MEAN)


@pytest.mark.parametrize(("premise", "expected"), [("is_null(dose)", [0, 5]), ("not is_null(dose)", [5, 0])])
def test_is_null_is_premise_of_rule(premise, expected):
    table = pd.DataFrame({"dose": [np.nan, 1.5, 2.5, np.nan, 3.5], "days": [np.nan, np.nan, 0, 0, 15]})
    imputed = lsi_spark.impute(table, rules=f"if {premise} then days == 0", **MEAN)
    assert imputed.days[:2].tolist() == expected


def test_rule_that_only_tests_is_null_is_refused(table):
    with pytest.raises(SettingsError, match="Use keep_empty"):
        lsi_spark.impute(table, rules="is_null(packs)", **MEAN)
