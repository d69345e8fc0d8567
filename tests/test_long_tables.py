"""Only a column that holds several quantities is limited to the range of each row's test."""

import numpy as np
import pandas as pd
import pytest

import lsi_spark

ROW_COUNT = 900
# The median and the log-scale standard deviation of each group.
LABS = {"pH": (7.4, 0.007), "sodium": (140, 0.02), "glucose": (120, 0.3), "creatinine": (1, 0.4)}
SKEWED_LABS = {"crp": (12, 0.5), "glucose": (120, 0.3), "creatinine": (1, 0.4)}
WARDS = {"nicu": (2.8, 0.25), "pediatrics": (25, 0.5), "medicine": (78, 0.2), "surgery": (80, 0.2)}
VISIT_TYPES = {"pharmacy": (20, 0.6), "outpatient": (200, 0.5), "emergency": (1500, 0.6), "inpatient": (15000, 0.8)}


def make_table(groups, value_name, has_predictor=False):
    rng = np.random.default_rng(0)
    group = rng.choice(list(groups), ROW_COUNT)
    medians, deviations = np.array([groups[name] for name in group]).T
    z_scores = rng.normal(size=ROW_COUNT)
    other = has_predictor * z_scores + rng.normal(0, 0.5, ROW_COUNT)
    return pd.DataFrame({"group": group, "other": other, value_name: medians * np.exp(deviations * z_scores)})


@pytest.mark.parametrize(
    ("groups", "value_name", "has_predictor", "expected"),
    [
        (LABS, "column_3", False, True),
        (LABS, "valuenum", True, True),
        (SKEWED_LABS, "LBSTRESN", False, True),
        (WARDS, "weight", True, False),
        (WARDS, "weight", False, False),
        (VISIT_TYPES, "cost", False, False),
        (VISIT_TYPES, "claim_value", True, False),
    ],
)
def test_profile_suggests_pivot_for_long_table_only(groups, value_name, has_predictor, expected):
    assert bool(lsi_spark.profile(make_table(groups, value_name, has_predictor)).pivot) == expected


def test_wide_table_is_neither_clipped_nor_left_null():
    table = make_table(WARDS, "weight")
    rows = pd.DataFrame({"group": ["nicu", "cardiology"], "other": 0.0, "weight": np.nan})
    imputed = lsi_spark.fit(table, method="mean").transform(rows)
    np.testing.assert_allclose(imputed.weight, table.weight.mean())


def test_numeric_result_is_limited_when_extract_also_has_it_as_text():
    table = make_table(LABS, "result").round(2)
    table.insert(0, "result_text", table.result.astype(str))
    # Without these rows the tests explain less of the numeric column than of the text column.
    table.loc[table.group.isin(["pH", "creatinine"]) & (table.index % 2 == 0), "result"] = np.nan
    imputed = lsi_spark.impute(table, method="mean")
    assert imputed.result[table.group == "pH"].between(7.1, 7.7).all()
