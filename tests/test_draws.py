"""Draws against the distributions that made the data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import lsi_spark
from lsi_spark.errors import SettingsError
from tests.tables import arrow, collected


def drawn(table, draws=3, **settings):
    return lsi_spark.impute(table, draws=draws, progress=False, **settings)


def in_gaps(result, holed, name):
    return result[holed[name].isna().reindex(result.index)]


def hide(table, rng, *names, share=0.4):
    return table.assign(**{name: table[name].mask(rng.random(len(table)) < share) for name in names})


def test_spikes_ceilings_and_thresholds_survive():
    rng = np.random.default_rng(0)
    mood, glucose = rng.normal(size=2000), np.exp(rng.normal(4.7, 0.35, 2000))
    truth = pd.DataFrame({"mood": mood, "glucose": glucose, "diabetic": np.where(glucose > 200, "yes", "no")})
    truth["item"] = np.digitize(mood + rng.normal(size=2000), [2.5, 3, 3.5]).astype(float)
    truth["saturation"] = np.minimum(99 + mood + rng.normal(size=2000), 100)
    holed = hide(truth, rng, "diabetic", "item", "saturation")
    result = drawn(holed)
    assert (in_gaps(result, holed, "item").item > 0).mean() == pytest.approx((truth.item > 0).mean(), abs=0.015)
    assert (in_gaps(result, holed, "saturation").saturation == 100).mean() == pytest.approx(0.24, abs=0.04)
    assert (in_gaps(result, holed, "diabetic").query("glucose > 215").diabetic == "yes").mean() > 0.95
    assert set(result.saturation) <= set(holed.saturation)


def test_a_curve_survives_in_both_directions():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    holed = hide(pd.DataFrame({"x": x, "y": x**2 + 0.2 * rng.normal(size=1500)}), rng, "x", "y", share=0.2)
    for name in "xy":
        gaps = in_gaps(drawn(holed), holed, name)
        assert (gaps.x**2).corr(gaps.y) > 0.8


def test_two_gaps_that_are_zero_together_stay_so():
    rng = np.random.default_rng(0)
    visits = np.where(rng.random(2000) < 0.8, 0, rng.integers(1, 9, 2000))
    holed = pd.DataFrame(
        {"visits": visits * 1.0, "cost": visits * rng.gamma(9, 10, 2000), "age": rng.normal(size=2000)}
    )
    holed.loc[:799, ["visits", "cost"]] = np.nan
    gaps = in_gaps(drawn(holed), holed, "cost")
    assert (gaps.visits == 0).mean() == pytest.approx(0.8, abs=0.06)
    assert ((gaps.visits == 0) == (gaps.cost == 0)).mean() > 0.95


@pytest.mark.parametrize("kind", ["logistic", "cox"])
def test_an_interaction_survives_under_any_outcome(kind):
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"x": rng.normal(size=3000), "arm": rng.integers(0, 2, 3000) * 1.0})
    risk, death, leaving = truth.x * truth.arm - 0.3 * truth.x, *rng.exponential(size=(2, 3000))
    outcomes = {"died": 1.0 * (rng.random(3000) < expit(risk))}
    if kind == "cox":
        outcomes = {"years": np.minimum(death / np.exp(risk), leaving), "died": 1.0 * (death / np.exp(risk) < leaving)}
    truth = truth.assign(**outcomes)

    def interaction(part):
        terms = np.column_stack([part.x * part.arm, part.x, part.arm])
        if kind == "cox":
            return sm.PHReg(part.years.to_numpy(), terms, part.died.to_numpy()).fit().params[0]
        return sm.Logit(part.died.to_numpy(), sm.add_constant(terms, prepend=False)).fit(disp=0).params[0]

    result = drawn(hide(truth, rng, "x"), outcome=list(outcomes))
    assert np.mean([interaction(part) for _, part in result.groupby("_draw")]) == pytest.approx(
        interaction(truth), rel=0.12
    )


def test_gaps_that_depend_on_the_outcome_leave_no_bias():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"x": rng.normal(size=4000)}).assign(y=lambda t: t.x + rng.normal(size=4000))
    holed = truth.assign(x=truth.x.mask(rng.random(4000) < expit(1.5 * truth.y)))
    assert drawn(holed, outcome="y").x.mean() == pytest.approx(truth.x.mean(), abs=0.05)


def grouped(groups, size):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(groups), size)
    x = 2.5 * rng.normal(size=groups)[group] + rng.normal(size=len(group))
    truth = pd.DataFrame({"group": group, "visit": np.tile(np.arange(size), groups), "x": x})
    truth["y"] = 0.7 * x + 2 * rng.normal(size=groups)[group] + rng.normal(size=len(group))
    return truth, hide(truth, rng, "x")


@pytest.mark.parametrize("settings", [{"patient": "group", "time": "visit"}, {"patient": "group"}, {"centre": "group"}])
def test_a_groups_rows_stay_as_alike_as_they_were(settings):
    def within(table, groups):
        deviations = table[["x", "y"]] - table.groupby(groups)[["x", "y"]].transform("mean")
        return (deviations.x @ deviations.y) / (deviations.x @ deviations.x), (deviations.x**2).mean() * 4 / 3

    truth, holed = grouped(400, 4)
    slope, variance = within(drawn(holed, **settings), ["_draw", "group"])
    assert slope == pytest.approx(within(truth, "group")[0], abs=0.06)
    assert variance == pytest.approx(1, abs=0.15)


def test_a_patients_draws_ignore_partitioning(spark):
    holed = grouped(60, 4)[1].assign(row=range(240), sex=np.repeat(["f", "m", None], 80))
    settings = {"patient": "group", "time": "visit", "outcome": "y", "id": "row", "draws": 2}
    on_spark = collected(drawn(spark.createDataFrame(arrow(holed)).repartition(3), **settings)).to_pandas()
    on_spark, local = (t.sort_values(["_draw", "row"], ignore_index=True) for t in (on_spark, drawn(holed, **settings)))
    pd.testing.assert_frame_equal(on_spark, local)
    assert (local.groupby(["_draw", "group"]).sex.nunique() == 1).all()


@pytest.mark.parametrize("draws", [1, 3])
@pytest.mark.parametrize("sign", ["<", ">"])
def test_a_gap_can_be_filled_beyond_a_limit(draws, sign):
    rng = np.random.default_rng(0)
    age = rng.normal(size=600)
    result, side = np.exp(age + rng.normal(2, 0.2, 600)).round(1), 1 if sign == ">" else -1
    typed = np.where(side * (result - 8) > 0, f"{sign}8", result.astype(str))
    holed = hide(pd.DataFrame({"age": age, "crp": typed}), rng, "crp", share=0.3)
    filled = drawn(holed, draws, effort="fast")
    gaps = in_gaps(filled, holed, "crp")
    assert (side * (gaps.crp[side * gaps.age > 0.7].astype(float) - 8) > 0).mean() > 0.9
    assert (filled.crp == f"{sign}8").sum() == draws * (holed.crp == f"{sign}8").sum()


def test_a_shift_moves_its_column_exactly_and_carries_into_the_other_gaps():
    rng = np.random.default_rng(0)
    score = rng.normal(50, 5, 1500)
    holed = pd.DataFrame(
        {"score": score.round(), "later": score + rng.normal(0, 2, 1500), "age": rng.normal(size=1500)}
    )
    holed.loc[:499, ["score", "later"]] = np.nan
    moved = (drawn(holed, shift={"score": 2.5}) - drawn(holed)).groupby(level=0).mean()
    assert moved[:500].mean()[["score", "later"]].tolist() == [
        pytest.approx(2.5, abs=0.06),
        pytest.approx(2.5, abs=0.4),
    ]
    assert not moved[500:].to_numpy().any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "knn"}, "use method lsi or em"),
        ({"shift": {"x": 1}, "draws": 1}, "Set draws above 1"),
        ({"shift": {"arm": 1}}, "not a number that is drawn"),
    ],
)
def test_what_cannot_be_drawn_is_refused(settings, message):
    with pytest.raises(SettingsError, match=message):
        drawn(pd.DataFrame({"x": [1.5, None, 2.5], "arm": ["a", "b", None]}), **settings)


@pytest.mark.parametrize(("method", "words"), [("lsi", "predictive mean matching"), ("em", "multivariate normal")])
def test_a_saved_model_draws_alike_and_its_report_says_what_ran(tmp_path, method, words):
    _, holed = grouped(150, 4)
    model = lsi_spark.fit(holed, draws=8, method=method, patient="group", time="visit", outcome="y", progress=False)
    page = model.report().html
    assert words in page and "copula" not in page and "Missing information" in page
    assert ("The chains" in page) == (method == "lsi")
    assert 0 < model.summary.facts["missing_information"]["x"] < 0.4
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(lsi_spark.load(tmp_path / "model").transform(holed), model.transform(holed))


def test_a_shareable_model_draws_no_patients_own_value():
    truth, holed = grouped(150, 4)
    gaps = in_gaps(drawn(holed, shareable=True, exclude="group"), holed, "x")
    assert not set(gaps.x) & set(truth.x)
    assert gaps.x.std() == pytest.approx(truth.x.std(), rel=0.15)


def test_labs_that_only_the_sick_have_leave_the_other_columns_alone():
    rng = np.random.default_rng(1)
    sick = rng.random(12_000) < 0.1
    labs = {f"lab{n}": np.where(sick & (rng.random(12_000) < 0.04), rng.normal(size=12_000), np.nan) for n in range(30)}
    truth = pd.DataFrame({"pulse": rng.normal(75, 10, 12_000) + 45 * sick, **labs})
    holed = hide(truth, rng, "pulse")
    gaps = in_gaps(drawn(holed, 2, effort="fast"), holed, "pulse")
    assert (gaps.pulse > 100).mean() == pytest.approx((truth.pulse[holed.pulse.isna()] > 100).mean(), abs=0.02)
    assert gaps.pulse[holed[list(labs)].notna().any(axis=1)[gaps.index]].mean() == pytest.approx(120, abs=8)


def test_a_scarce_lab_keeps_its_slope_on_a_column_with_gaps():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"x": rng.normal(size=20_000)}).assign(lab=lambda t: t.x + rng.normal(0, 0.5, 20_000))
    result = drawn(hide(hide(truth, rng, "x", share=0.4), rng, "lab", share=0.96), effort="fast")
    assert result.x.cov(result.lab) / result.x.var() == pytest.approx(1, abs=0.08)
