import numpy as np
import pandas as pd
import pytest

import lsi_spark
from tests.tables import arrow

MEAN = {"method": "mean", "progress": False}


def make_survey(row_count=600, seed=0):
    """Return a generator and a table in which only women have `births`, and only adults `income`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"age": rng.integers(1, 80, row_count).astype(float), "sex": rng.choice(["f", "m"], row_count)}
    )
    table["height"] = (np.minimum(table.age, 18) * 6 + rng.normal(62, 7, row_count)).round(1)
    table["births"] = np.where(table.sex == "f", rng.poisson(2, row_count), np.nan)
    table["income"] = np.where(table.age >= 18, rng.lognormal(10, 0.5, row_count).round(), np.nan)
    return rng, table


def mask_at_random(table, rng, fraction=0.15):
    return table.mask(rng.random(table.shape) < fraction)


def list_groups(table, **settings):
    groups = lsi_spark.fit(table, **MEAN | settings).summary.facts.get("structural_groups", ())
    return {(group["column"], group["condition"]) for group in groups}


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_found_without_their_proxies(seed):
    rng, table = make_survey(1500, seed)
    assert list_groups(mask_at_random(table, rng)) == {("births", "sex == 'm'"), ("income", "age < 18")}


@pytest.mark.parametrize("settings", [{}, {"method": "mean"}, {"method": "knn"}, {"draws": 2}])
def test_null_values_agree_with_imputed_conditions(settings):
    rng, table = make_survey(400)
    imputed = lsi_spark.impute(mask_at_random(table, rng), effort="fast", progress=False, **settings)
    assert imputed.births.isna().equals(imputed.sex == "m")
    assert imputed.income.isna().equals(imputed.age < 18)
    assert imputed[["age", "sex", "height"]].notna().all().all()


def test_saved_model_counts_and_explains_null_values(engine, tmp_path):
    rng, table = make_survey(300)
    incomplete = mask_at_random(table, rng)
    engine.fit(arrow(incomplete), method="em", indicators=True, intervals=0.9).save(tmp_path / "model")
    model = lsi_spark.load(tmp_path / "model")
    imputed = engine.transform(model, arrow(incomplete)).to_pandas()
    is_imputed = incomplete.births.isna() & (imputed.sex == "f")
    assert imputed.births_imputed.tolist() == imputed.births_low.notna().tolist() == is_imputed.tolist()
    assert engine.counts(model, arrow(incomplete))["kept_empty"] == imputed[list(table)].isna().sum().sum() > 100
    assert f"births where sex == 'm': observed in 0 of {(incomplete.sex == 'm').sum()} sampled" in str(model.summary)
    assert "it is not observed where age &lt; 18" in model.report().html


def test_impute_structural_imputes_every_group_with_unknown_error():
    model = lsi_spark.fit(make_survey()[1], impute_structural=True, **MEAN)
    assert model.transform(make_survey()[1]).notna().all().all()
    assert model.summary.to_frame().unseen_by[["births", "income"]].tolist() == ["sex", "age"]


def test_stated_error_ignores_rows_in_group():
    """Men's rows lack both predictors, so counting them as imputed would raise the error to the mean's."""
    rng, table = make_survey(3000)
    signal = rng.normal(size=3000)
    hormones = pd.DataFrame({name: signal + rng.normal(0, 0.2, 3000) for name in ("a", "b", "c")})
    hormones = mask_at_random(hormones, rng, 0.1).where(table.sex == "f")
    model = lsi_spark.fit(hormones.assign(sex=table.sex), method="em", progress=False)
    assert model.summary.to_frame().error["a"] == pytest.approx(0.26, abs=0.08)


def test_stated_error_of_condition_is_that_of_restricted_values():
    """The mode is wrong for every woman, but `births` shows which rows are women's."""
    rng, table = make_survey(2000)
    table = table.assign(
        sex=np.where(table.index % 5 < 2, "f", "m"), births=table.age.where(table.index % 5 < 2) + rng.normal(size=2000)
    )
    table["sex"] = table.sex.mask(rng.random(2000) < 0.2)
    errors = lsi_spark.fit(table, **MEAN).summary.to_frame().loc["sex"]
    assert errors.error < 0.5 * errors.mean_error


def test_two_sided_age_range_and_follow_up_question():
    rng, table = make_survey(3000)
    table["screened"] = pd.Series(rng.choice(["yes", "no"], 3000)).where(table.age.between(40, 69))
    table["result"] = pd.Series(rng.normal(size=3000)).where(table.screened == "yes")
    imputed = lsi_spark.impute(mask_at_random(table, rng), **MEAN)
    assert imputed.screened.notna().equals(imputed.age.between(40, 69))
    assert imputed.result.notna().equals(imputed.screened == "yes")


def test_rare_tests_of_the_sickest_do_not_bias_their_condition():
    rng = np.random.default_rng(0)
    is_sick = rng.random(8000) < 0.4
    labs = (
        pd.DataFrame(rng.normal(size=(8000, 10)))
        .add_prefix("lab")
        .where(is_sick[:, None] & (rng.random((8000, 10)) < 0.03))
    )
    table = labs.assign(pulse=pd.Series(rng.normal(70, 8, 8000) + 80 * is_sick).mask(rng.random(8000) < 0.2))
    imputed = lsi_spark.impute(table, **MEAN)
    assert imputed.lab0[table.pulse < 90].isna().all()
    assert imputed.pulse.mean() == pytest.approx(table.pulse.mean())


def test_follow_up_question_that_teenagers_get_directly():
    rng, table = make_survey(4000)
    table["smokes"] = pd.Series(rng.choice(["yes", "no"], 4000, p=[0.2, 0.8])).where(table.age >= 18)
    is_asked = (table.smokes == "yes") | table.age.between(12, 17)
    table["cigarettes"] = pd.Series(rng.integers(0, 30, 4000)).where(is_asked)
    imputed = lsi_spark.impute(table.assign(cigarettes=table.cigarettes.mask(table.index % 10 == 0)), **MEAN)
    assert imputed.cigarettes.notna().equals(is_asked)


def test_eligibility_that_begins_in_stages():
    rng, table = make_survey(4000)
    first_age = rng.choice([18, 20, 21], 4000)
    table["income"] = table.income.where(table.age >= first_age)
    assert ("income", "age < 18") in list_groups(table)


def test_report_plots_only_values_that_are_imputed():
    rng, table = make_survey(2000)
    html = lsi_spark.fit(mask_at_random(table, rng), **MEAN).report().html
    assert "it is not observed where age &lt; 18" in html
    assert html.count("income") > 2


def test_presence_flag_defines_group():
    _, table = make_survey(300)
    died = table.index % 20 == 0
    table = table.assign(died=pd.Series("Y", table.index).where(died), year=(2000 + table.age % 9).where(died))
    assert ("year", "is_null(died)") in list_groups(table)


def test_declared_value_wins_over_group():
    _, table = make_survey()
    table["metres"] = (table.height / 100).where(table.sex == "f")
    declarations = {"rules": ["if sex == 'm' then births == 0", "income > age"], "derived": {"metres": "height / 100"}}
    imputed = lsi_spark.impute(table, **declarations, **MEAN)
    assert (imputed.births[table.sex == "m"] == 0).all()
    np.testing.assert_allclose(imputed.metres, table.height / 100, atol=1e-3)
    assert imputed.income.isna().equals(table.age < 18)


def test_value_that_stays_null_does_not_move_its_condition():
    """`retired_at` is at least 60, so its imputed value would raise the imputed age of about 40."""
    rng, table = make_survey()
    table["retired_at"] = pd.Series(rng.uniform(60, table.age.clip(lower=60))).round().where(table.age >= 60)
    table = table[["age", "sex", "retired_at"]].assign(age=table.age.mask((table.age < 60) & (table.index % 5 == 0)))
    settings = {"rules": "retired_at <= age", "bounds": {"retired_at": [60, None]}}
    imputed = lsi_spark.impute(table, **settings, **MEAN)[table.age.isna()]
    assert (imputed.age == round(table.age.mean())).all()
    assert imputed.retired_at.isna().all()


def test_value_is_imputed_where_rule_moves_its_condition():
    _, table = make_survey()
    table["pregnant"] = (table.sex == "f") & (table.index % 4 == 0)
    table["sex"] = table.sex.mask(table.pregnant & (table.index % 8 == 0))
    table["births"] = table.births.mask(table.sex.isna())
    imputed = lsi_spark.impute(table, rules="if pregnant then sex == 'f'", **MEAN)
    assert (table.sex == "m").sum() > (table.sex == "f").sum()
    assert imputed.births[table.sex.isna()].notna().all()


def test_entry_errors_do_not_hide_group():
    _, table = make_survey()
    table.loc[table.index[table.sex == "m"][:2], "births"] = 0
    assert lsi_spark.impute(table, **MEAN).births[table.sex == "m"].count() == 2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["rare_in_level", "smooth_in_value", "only_in_the_sick", "rare_everywhere", "panel"])
def test_seldom_ordered_test_is_imputed(kind, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(3000, 20))).add_prefix("x").assign(unit=rng.choice(["icu", "clinic"], 3000))
    probabilities = {
        "rare_in_level": np.where(table.unit == "icu", 0.9, 0.01),
        "smooth_in_value": 1 / (1 + np.exp(-4 * table.x0)),
        "only_in_the_sick": 1 / (1 + np.exp(6 - 3 * table.x0)),
        "rare_everywhere": 0.004,
        "panel": 0.5,
    }
    is_ordered = pd.Series(rng.random(3000) < probabilities[kind])
    assert list_groups(table.assign(lab=table.x1.where(is_ordered), other_lab=table.x2.where(is_ordered))) == set()


def test_few_patients_with_many_rows_are_no_group():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"patient": np.repeat(np.arange(30), 40), "lab": rng.normal(size=1200)})
    table["ward"] = np.where(table.patient < 3, "burns", "general")
    table["lab"] = table.lab.mask(table.patient < 3)
    assert list_groups(table, patient="patient") == set()


def test_column_that_centre_lacks_is_imputed_there():
    rng, table = make_survey()
    table["site"] = rng.choice(["a", "b", "c"], len(table))
    table["region"] = np.where(table.site == "a", "north", "south")
    table["births"] = table.births.mask(table.site == "a")
    assert lsi_spark.impute(table, **MEAN).births[table.site == "a"].isna().all()
    assert lsi_spark.impute(table, centre="site", **MEAN).births.isna().equals(table.sex == "m")


@pytest.mark.parametrize("settings", [{"method": "em"}, {"method": "em", "draws": 2}, {"draws": 2}])
def test_static_condition_has_one_value_and_decides_for_all_rows(settings):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"patient": np.repeat(np.arange(120), 3), "pulse": rng.normal(70, 9, 360)})
    table["sex"] = np.repeat(["f", "m"] * 60, 3)
    table["estradiol"] = pd.Series(rng.normal(100, 9, 360)).where((table.sex == "f") & (table.patient >= 40))
    table["sex"] = table.sex.mask((table.patient < 40) | (table.index % 5 == 0))
    model = lsi_spark.fit(table, patient="patient", indicators=True, effort="fast", progress=False, **settings)
    result = model.run(table)
    imputed = result.data.assign(_draw=result.data.get("_draw", 1))
    assert imputed.groupby(["_draw", "patient"]).sex.nunique().max() == 1
    assert imputed.estradiol[imputed.sex == "m"].isna().all()
    assert not imputed.estradiol_imputed[imputed.sex == "m"].any()
    assert result.summary().counts["kept_empty"] == imputed.estradiol.isna().sum()
