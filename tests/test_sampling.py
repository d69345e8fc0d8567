"""The sample must stand for the table, and its held-out cells for the table's gaps."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lsi_spark
from lsi_spark.methods import METHODS
from lsi_spark.numerics.rows import Rows
from tests.tables import QUICK, arrow, correlated, scaled_error


def wards(rows, labs, seed=0):
    """Only the sick, a fifth of the rows, ever have a lab; and few of them have any one."""
    rng = np.random.default_rng(seed)
    sick = rng.random(rows) < 0.2
    measured = sick[:, None] & (rng.random((rows, labs)) < 0.03)
    table = pd.DataFrame(np.where(measured, rng.normal(size=measured.shape), np.nan)).add_prefix("lab")
    pulse, ward = rng.normal(70, 5, rows) + 50 * sick, np.where(sick, "icu", "general")
    return table.assign(pulse=pulse, ward=ward, age=rng.normal(60, 9, rows))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    labs=st.sampled_from([0, 5, 60]),
    repeated_rows=st.sampled_from([1, 5, 200]),
    repeats=st.sampled_from([0, 3000, 60_000]),
    seed=st.integers(0, 1000),
)
def test_weighted_statistics_match_the_tables(labs, repeated_rows, repeats, seed):
    table = wards(30_000, labs, seed)
    table = pd.concat([table, table.iloc[np.arange(repeats) % repeated_rows]])
    sample = lsi_spark.fit(table, method="mean", sample_rows=2000, seed=seed).fitted.sample
    numbers = table.drop(columns="ward")
    assert len(sample) <= 3 * 2000
    for part in (sample, sample.first(1500), sample.even()):
        values = pd.DataFrame(part.values[:, :-1], columns=numbers.columns)
        mean = np.average(values.pulse, weights=part.weights)
        spread = np.average((values.pulse - mean) ** 2, weights=part.weights) ** 0.5
        labs_each = np.average(values.notna().sum(axis=1), weights=part.weights)
        assert mean == pytest.approx(numbers.pulse.mean(), abs=2.5)
        assert spread == pytest.approx(numbers.pulse.std(), abs=2.5)
        assert labs_each == pytest.approx(numbers.notna().sum(axis=1).mean(), abs=0.15)


def test_partitioning_changes_neither_the_rows_nor_their_weights(spark):
    table = wards(6000, 8)
    table = arrow(pd.concat([table, table.iloc[np.arange(9000) % 3]]))
    frames = table.to_pandas(), spark.createDataFrame(table).repartition(5)
    local, shuffled = (lsi_spark.fit(frame, method="mean", sample_rows=300).fitted.sample for frame in frames)
    np.testing.assert_array_equal(shuffled.values, local.values)
    np.testing.assert_allclose(shuffled.weights, local.weights)
    assert local.weights.max() > 5 * local.weights.min()


@pytest.mark.parametrize("settings", [*({"method": name} for name in METHODS if name != "mode"), {"draws": 2}], ids=str)
def test_rows_added_for_rare_labs_bias_no_fill_and_no_error(settings):
    truth = wards(6000, 20).drop(columns="ward")
    holed = truth.assign(pulse=truth.pulse.mask(truth.index % 4 == 0))
    model = lsi_spark.fit(holed, sample_rows=1000, **settings, **QUICK)
    fills = model.transform(holed[:4000:4]).pulse
    # A line on a lab knows that its rows are sick, and gives the mean to the others.
    by_line = truth.pulse.where(truth.filter(like="lab").notna().any(axis=1), truth.pulse.mean()).mean()
    wanted = {"median": truth.pulse.median(), "linear": by_line}.get(settings.get("method"), truth.pulse.mean())
    if settings.get("method") == "lsi-paper":  # it leans toward its distinctive value, whatever the sample
        wanted = lsi_spark.fit(holed, **settings, **QUICK).transform(holed[:4000:4]).pulse.mean()
    assert fills.mean() == pytest.approx(wanted, abs=4)
    if "draws" not in settings:
        assert model.summary.to_frame().mean_error["pulse"] == pytest.approx(truth.pulse.std(), rel=0.2)


def test_a_profile_counts_patterns_by_weight():
    table = wards(12_000, 30)
    commonest = lsi_spark.profile(table, sample_rows=1000).patterns.iloc[0]
    assert commonest.share == pytest.approx(table.filter(like="lab").isna().all(axis=1).mean(), abs=0.04)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("method", ["median", "mode"])
def test_a_row_that_is_most_of_the_table_is_most_of_the_sample(method, seed):
    cost = np.r_[np.zeros(30_000), np.random.default_rng(0).lognormal(6, 1, 20_000), np.nan]
    table = pd.DataFrame({"cost": cost, "plan": np.where(cost > 0, "paid", "free")}).where(pd.Series(cost).notna())
    filled = lsi_spark.fit(table, method=method, sample_rows=200, seed=seed).transform(table[-1:])
    assert filled.iloc[0].tolist() == [0, "free"]


def test_more_rare_columns_than_sample_rows():
    values = np.full((6000, 600), np.nan)
    values[np.arange(6000), np.arange(6000) % 600] = np.random.default_rng(0).normal(size=6000)
    model = lsi_spark.fit(pd.DataFrame(values), method="mean", sample_rows=100)
    assert model.summary.sample_rows <= 200
    np.testing.assert_allclose(model.transform(pd.DataFrame(values[:1] * np.nan)).iloc[0], np.nanmean(values, axis=0))


@pytest.mark.parametrize("differing", [0, 1, 3])
@pytest.mark.parametrize("method", ["lsi", "knn"])
def test_twins_do_not_flatter_the_error(method, differing):
    truth, holed = correlated(500, columns=8)
    joined = pd.concat([holed] * 3, ignore_index=True)
    joined = joined.join(pd.DataFrame(np.random.default_rng(1).normal(size=(1500, differing))).add_prefix("visit"))
    model = lsi_spark.fit(joined, method=method, **QUICK)
    stated = (model.summary.to_frame().error / truth.std()).mean()
    assert stated > 0.85 * scaled_error(model.transform(joined[:500]), truth, holed)


def test_rows_that_are_alike_by_chance_are_no_twins():
    from lsi_spark.numerics.twins import find_units

    rng = np.random.default_rng(0)
    answers = rng.integers(0, 3, (3000, 6)).astype(float)
    assert len(set(find_units(Rows(answers)))) == 3000
    measured = np.column_stack([answers, rng.normal(size=(3000, 3))])
    assert len(set(find_units(Rows(np.vstack([measured, measured]))))) == 3000


def test_a_subgroup_keeps_its_own_values_and_a_wild_one_does_no_harm():
    rng = np.random.default_rng(0)
    infant = np.arange(12_000) < 50
    weight = np.where(infant, rng.normal(4, 0.5, 12_000), rng.normal(80, 6, 12_000))
    table = pd.DataFrame({"weight": weight, "age": np.where(infant, 0, rng.uniform(40, 60, 12_000))})
    table["phosphatase"] = np.where(infant, 900, 80) * rng.lognormal(0, 0.1, 12_000)
    table.loc[:9, "phosphatase"] = np.nan
    table.loc[60, "phosphatase"] = 1e9
    fills = lsi_spark.fit(table, **QUICK).transform(table[:10]).phosphatase
    assert fills.between(500, 1200).all()


def test_a_nan_or_a_zero_with_other_bits_changes_no_fill():
    holed = correlated(200)[1].assign(change=np.tile([0.0, 1.5], 100))
    twin = pd.DataFrame(np.select([holed.isna(), holed == 0], [-np.nan, -0.0], holed), columns=holed.columns)
    pd.testing.assert_frame_equal(lsi_spark.impute(twin, **QUICK), lsi_spark.impute(holed, **QUICK), check_exact=True)
