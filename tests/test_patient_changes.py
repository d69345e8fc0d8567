"""A typing error leaves a column constant within each patient. A real change does not, however rare."""

import numpy as np
import pandas as pd
import pytest

import lsi_spark

PATIENT_COUNT = 300
VISIT_COUNT = 6
SETTINGS = {"patient": "patient", "time": "visit", "progress": False}


def make_table(histories, effect, is_creatinine_updated=True):
    """Return visits whose first patients have `histories` of dialysis, which raises creatinine by `effect`."""
    rng = np.random.default_rng(0)
    dialysis = np.repeat(rng.random((PATIENT_COUNT, 1)) < 0.4, VISIT_COUNT, axis=1).astype(float)
    dialysis[: len(histories)] = histories
    state = dialysis if is_creatinine_updated else np.median(dialysis, axis=1, keepdims=True)
    creatinine = 1 + effect * state + rng.normal(0, 0.3, dialysis.shape)
    patient, visit = np.indices(dialysis.shape).reshape(2, -1)
    columns = {"patient": patient, "visit": visit, "dialysis": dialysis.ravel(), "creatinine": creatinine.ravel()}
    return pd.DataFrame(columns)


def fit_history(table):
    return lsi_spark.fit(table, method="mean", **SETTINGS).fitted.imputer.history


@pytest.mark.parametrize(
    ("histories", "effect", "is_creatinine_updated", "expected"),
    [
        ([[0, 0, 1, 0, 0, 0]], 0, True, True),
        ([[0, 0, 1, 0, 0, 0], [1, 1, 1, 1, 1, 0]], 5, False, True),
        ([[0, 0, 0, 0, 1, 1]], 0, True, False),
        ([[0, 0, 0, 0, 0, 1]], 5, True, False),
        ([[0, 0, 1, 0, 0, 0], [1, 1, 1, 1, 1, 0]], 2, True, False),
    ],
    ids=["typo", "typos that no marker follows", "lasting change", "change at last visit", "transient changes"],
)
def test_column_is_static_despite_typos_only(histories, effect, is_creatinine_updated, expected):
    history = fit_history(make_table(histories, effect, is_creatinine_updated))
    assert ("dialysis" in history.static) == expected


@pytest.mark.parametrize("labels", [{0: 0, 1: 1}, {0: "no", 1: "yes"}])
def test_rare_change_is_imputed_from_its_marker(labels):
    table = make_table([[0, 0, 0, 1, 1, 1]] * 3, effect=5)
    table["dialysis"] = table.dialysis.map(labels).mask(table.index.isin([3, 4, 5]))
    imputed = lsi_spark.impute(table, method="linear", **SETTINGS)
    assert imputed.dialysis[3:6].tolist() == [labels[1]] * 3


@pytest.mark.parametrize(("effect", "marker_fraction"), [(0.6, 1.0), (5, 0.3)], ids=["weak marker", "sparse marker"])
def test_rarely_changing_column_keeps_its_history_without_a_reliable_marker(effect, marker_fraction):
    table = make_table([[0, 0, 0, 1, 1, 1]] * 3, effect)
    table["creatinine"] = table.creatinine.where(np.random.default_rng(1).random(len(table)) < marker_fraction)
    assert "dialysis" in fit_history(table).ages()
