import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import lsi_spark
from tests.tables import QUICK, arrow, collected, correlated


def test_draws_are_stacked_and_only_the_gaps_differ(engine):
    holed = correlated(150, columns=3)[1].assign(row=range(150))
    drawn = engine.impute(arrow(holed), draws=3, id="row").to_pandas()
    assert drawn._draw.value_counts().to_dict() == {1: 150, 2: 150, 3: 150}
    distinct = drawn.groupby("row")[["x0", "x1", "x2"]].nunique()
    gaps = holed[distinct.columns].isna().to_numpy()
    assert (distinct.to_numpy()[~gaps] == 1).all()
    assert (distinct.to_numpy()[gaps] > 1).mean() > 0.9


def test_draws_ignore_partitioning_and_identical_rows_draw_apart(spark):
    holed = correlated(100, columns=3)[1]
    holed.iloc[:10] = np.nan
    local = lsi_spark.impute(holed, draws=2, **QUICK)
    on_spark = collected(lsi_spark.impute(spark.createDataFrame(holed).repartition(3), draws=2, **QUICK)).to_pandas()
    assert local.x0.iloc[:10].nunique() >= 9
    np.testing.assert_allclose(np.sort(on_spark, axis=0), np.sort(local, axis=0), rtol=1e-4)


def test_draws_keep_spread_and_the_dependence_between_a_rows_gaps():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=3000)
    truth = pd.DataFrame({"a": shared + 0.3 * rng.normal(size=3000), "b": shared + 0.3 * rng.normal(size=3000)})
    truth = truth.assign(high=shared > 0.8, rare=1.0 * (rng.random(3000) < 0.05), other=rng.normal(size=3000))
    holed = truth.astype({"high": "boolean"})
    holed.loc[:1499, ["a", "b", "high", "rare"]] = np.nan
    drawn = lsi_spark.impute(holed, draws=2, **QUICK)
    drawn = drawn[drawn.index < 1500]
    assert drawn.a.std() == pytest.approx(truth.a.std(), rel=0.08)
    assert drawn.a.corr(drawn.b) == pytest.approx(truth.a.corr(truth.b), abs=0.03)
    assert drawn.a[drawn.high].mean() == pytest.approx(truth.a[truth.high].mean(), abs=0.2)
    assert drawn.rare.mean() == pytest.approx(0.05, abs=0.02)


def test_draws_vary_as_much_as_the_model_is_uncertain():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=1000), "y": np.r_[rng.normal(size=50), [np.nan] * 950]})
    means = lsi_spark.impute(frame, draws=30, **QUICK).groupby("_draw").y.mean()
    # Noise alone would give 1 / sqrt(950), or 0.03. The 50 observed values leave 1 / sqrt(50), or 0.14.
    assert means.std() > 0.06


def test_an_interaction_survives_when_the_outcome_is_named():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 2000))
    frame = pd.DataFrame(
        {"x": np.where(rng.random(2000) < 0.4, np.nan, x), "z": z, "y": x + z + x * z + rng.normal(size=2000)}
    )
    frame.loc[0, "y"] = np.nan
    drawn = lsi_spark.impute(frame, draws=4, outcome="y", **QUICK)
    fits = [smf.ols("y ~ x * z", part).fit() for _, part in drawn.groupby("_draw")]
    pooled = lsi_spark.pool([fit.params for fit in fits], [fit.bse**2 for fit in fits], fits[0].df_resid)
    assert pooled.estimate["x:z"] == pytest.approx(1, abs=0.08)
    assert drawn.y[0].nunique() > 1


def test_intervals_cover_and_widen_where_the_row_tells_less(engine):
    truth, holed = correlated(2500, missing=0.3)
    filled = engine.impute(arrow(holed), method="em", intervals=0.9).to_pandas()
    low, high = (filled[[f"{name}_{end}" for name in truth]].set_axis(truth.columns, axis=1) for end in ("low", "high"))
    assert low.notna().equals(holed.isna())
    assert 0.87 < ((low <= truth) & (truth <= high)).to_numpy()[holed.isna()].mean() < 0.93
    widths, gaps = ((high - low) / truth.std()).mean(axis=1), holed.isna().sum(axis=1)
    assert widths[gaps >= 4].mean() > 1.3 * widths[gaps == 1].mean()


def blood_counts(rows=3000):
    rng = np.random.default_rng(0)
    blood = rng.normal(size=rows)
    table = pd.DataFrame({"age": rng.normal(size=rows), "haemoglobin": blood + 0.1 * rng.normal(size=rows)})
    return rng, table.assign(haematocrit=blood + 0.1 * rng.normal(size=rows))


@pytest.mark.parametrize("together", [True, False], ids=["panel", "scattered"])
def test_errors_and_intervals_are_those_of_the_real_gaps(together):
    rng, truth = blood_counts(8000)
    holed, gaps = truth.copy(), rng.random((2, len(truth))) < (0.2 if together else 0.04)
    holed.loc[gaps[0], "haemoglobin"], holed.loc[gaps[1 - together], "haematocrit"] = np.nan, np.nan
    model = lsi_spark.fit(holed, method="em", intervals=0.9)
    filled, stated = model.transform(holed)[gaps[0]], model.summary.to_frame().loc["haemoglobin"]
    real = truth.haemoglobin[gaps[0]]
    # With the haematocrit the error is 0.14, and without it 1.
    assert stated.error == pytest.approx((filled.haemoglobin - real).std(), rel=0.15)
    assert 0.01 * stated.error < stated.standard_error < 0.2 * stated.error
    assert 0.85 < real.between(filled.haemoglobin_low, filled.haemoglobin_high).mean() < 0.95


def test_a_categorys_error_counts_levels_too_rare_to_be_fills():
    rng, table = blood_counts(4000)
    truth = pd.Series(np.where(rng.random(4000) < 0.5, 0, rng.integers(1, 700, 4000))).map("dx {}".format)
    summary = lsi_spark.fit(table.assign(code=truth.mask(rng.random(4000) < 0.2)), method="mean").summary
    assert summary.to_frame().error["code"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("marker", ["age", "sex"])
def test_the_error_is_unknown_where_no_observed_row_is_like_the_gaps(marker):
    rng, table = blood_counts(800)
    table["sex"] = rng.choice(["f", "m"], 800)
    lacking = table.age < -0.5 if marker == "age" else table.sex == "m"
    holed = table.assign(weeks=table.age.mask(lacking), haemoglobin=table.haemoglobin.mask(rng.random(800) < 0.3))
    summary = lsi_spark.fit(holed, method="em", impute_structural=True).summary
    assert summary.to_frame().error[["weeks", "haemoglobin"]].isna().tolist() == [True, False]
    assert f"weeks (by {marker})" in str(summary)


def test_a_median_fill_has_the_lower_absolute_error():
    rng, table = blood_counts(4000)
    truth = np.exp(0.5 * table.age + 1.2 * rng.normal(size=4000))
    holed = table.assign(crp=truth.mask(rng.random(4000) < 0.3))

    def misses(**settings):
        return (lsi_spark.impute(holed, method="em", **settings).crp - truth)[holed.crp.isna()]

    # One fit has about 200 held-out cells, which place its median only to within 4 percentiles.
    medians = [misses(estimate="median", seed=seed) for seed in range(8)]
    assert max(median.abs().mean() for median in medians) < 0.9 * misses().abs().mean()
    assert (pd.concat(medians) > 0).mean() == pytest.approx(0.5, abs=0.05)


def test_a_fills_summary_counts_its_own_tables_gaps_and_names_those_that_stay(engine):
    table = blood_counts(60)[1].assign(sex=["f", "m"] * 30, seen="2024-01-31")
    model = engine.fit(arrow(table), method="mean", keep_empty={"age": {"sex": ["m"]}})
    new = arrow(table[:10].assign(age=[None] * 6 + [1.0] * 4, seen=[None, "2024-02-01"] * 5))
    summary = model.run(engine.frame(new) if engine.spark else new.to_pandas()).summary()
    assert summary.to_frame().loc[["age", "seen", "sex"], ["gaps", "unfilled"]].to_numpy().tolist() == [
        [6, 3],
        [5, 5],
        [0, 0],
    ]
    assert "Gaps stay in: age (3)" in str(summary)
    assert "seen (5 gaps)" in str(summary)


def test_a_rare_flags_error_is_its_share_whether_or_not_a_case_was_held_out():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"dx{n}": np.where(rng.permutation(1000) < 12, "yes", "no") for n in range(12)})
    table = table.mask(rng.random(table.shape) < 0.1)
    stated = lsi_spark.fit(table, method="mode", progress=False).summary.to_frame().error
    np.testing.assert_allclose(stated, (table == "yes").sum() / table.count(), rtol=0.3)
