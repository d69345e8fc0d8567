import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lsi_spark
from lsi_spark.schema.cells import TYPED, CellFormat, Cells

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("decimal", "cells"),
    [
        (".", ["<1", "<= 0.5", "≥90", "> 1,000", " ≤-2 ", "7", "<LOD", "<NA>", None]),
        (",", ["<1", "<= 0,5", "≥90", "> 1.000", " ≤-2 ", "7", "<LOD", "<NA>", None]),
    ],
)
def test_a_censored_result_gives_its_interval(decimal, cells):
    read = Cells(pa.array(cells), CellFormat(True, decimal))
    np.testing.assert_array_equal(read.limits[0], [-INF, -INF, 90, 1000, -INF, NAN, NAN, NAN, NAN])
    np.testing.assert_array_equal(read.limits[1], [1, 0.5, INF, INF, -2, NAN, NAN, NAN, NAN])
    np.testing.assert_array_equal(read.numbers, [NAN] * 5 + [7, NAN, NAN, NAN])


def test_numbers_and_missing_codes_have_no_interval():
    assert np.isnan(Cells(pa.array([1.5, None]), TYPED).limits).all()
    np.testing.assert_array_equal(Cells(pa.array(["<0", "> 1,000"]), TYPED, ["<0"]).limits[0], [NAN, 1000])


@pytest.mark.parametrize("limit", ["<1", "≤ 0.5", ">=90"])
def test_a_column_of_mostly_censored_results_is_a_number(limit):
    frame = pd.DataFrame({"crp": [limit] * 90 + [f"{1.5 + at}" for at in range(9)] + [None]})
    assert lsi_spark.fit(frame, method="mean").summary.columns[0].role == "number"


def impute_censored_rows(values, labels):
    """Return the values that a linear model imputes where a near-perfect predictor says that the cell is censored."""
    missing_mask = np.arange(len(values)) % 5 == 0
    is_censored = pd.Series(labels).str.contains("[<>]")
    table = pd.DataFrame({"is_censored": is_censored.astype(float), "x": pd.Series(labels).mask(missing_mask)})
    imputed = lsi_spark.impute(table, method="linear").x[missing_mask & is_censored]
    return imputed.str.rstrip("%").astype(float)


@pytest.mark.parametrize(
    ("template", "scale", "limit", "maximum"),
    [("{:.0f}%", 1, 95, 100), ("{:.0f}%", 1, 100, 100), ("{:.0f}", 1, 95, 100), ("{:.2f}", 0.01, 0.95, 1)],
)
def test_censored_percentage_is_not_imputed_above_its_maximum(template, scale, limit, maximum):
    rng = np.random.default_rng(0)
    values = scale * np.where(rng.random(400) < 0.5, 100, rng.integers(20, 95, 400))
    labels = [f">{template.format(limit)}" if value >= limit else template.format(value) for value in values]
    assert impute_censored_rows(values, labels).between(limit, maximum).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_heavily_censored_tail_stays_near_its_limit(sign):
    rng = np.random.default_rng(0)
    magnitudes = np.where(rng.random(400) < 0.8, 600, rng.integers(100, 500, 400))
    censored_label = ">500" if sign > 0 else "<-500"
    labels = [censored_label if magnitude > 500 else str(sign * magnitude) for magnitude in magnitudes]
    assert (sign * impute_censored_rows(magnitudes, labels)).between(500, 750).all()


def test_lightly_censored_tail_is_the_mean_beyond_its_limit():
    values = np.random.default_rng(0).normal(100, 15, 2000).round()
    labels = [">120" if value > 120 else f"{value:.0f}" for value in values]
    np.testing.assert_allclose(impute_censored_rows(values, labels), values[values > 120].mean(), atol=2)
