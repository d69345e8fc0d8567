"""Careless fills come out keeping the rules, as they are written."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from lsi_spark.errors import SettingsError
from lsi_spark.schema.rules.keeping import keep_rules
from lsi_spark.schema.rules.leeways import set_relative_errors
from tests.rules.cases import CASES, Ruled, body, built, one_hot, smoking, stays, subscales


@pytest.mark.parametrize("draws", [False, True])
@pytest.mark.parametrize("kind", CASES)
def test_fills_keep_each_kind_whatever_the_batch(kind, draws):
    holed = built(CASES[kind].columns, seed=3)[1]
    ruled = Ruled(holed)
    filled, kept = ruled.fill(holed, draws)
    assert CASES[kind].holds(filled).all() and not kept.still_broken.any() and not kept.already_broken.any()
    assert ((filled[holed.columns] == holed) | holed.isna()).all(axis=None)
    parts = [ruled.fill(holed, draws, rows)[0] for rows in (slice(0, 1), slice(1, 300), slice(300, None))]
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), filled)


def test_a_gap_that_a_rule_determines_gets_its_true_value():
    for columns in (subscales, body):
        truth, holed = built(columns)
        names = truth.columns.drop(["noise", "site", "weight"], errors="ignore")
        alone = holed.isna().sum(axis=1) == 1
        np.testing.assert_allclose(Ruled(holed).fill(holed)[0][names][alone], truth[names][alone])


def test_a_determined_value_may_pass_the_observed_range_but_not_the_bounds():
    holed, new = built(body)[1], pd.DataFrame({"height": [150.0], "weight": [135.0], "bmi": [np.nan]})
    new = new.assign(noise=0.0, site="x")
    assert holed.bmi.max() < 55
    assert Ruled(holed).fill(new)[0].bmi[0] == 60
    filled, kept = Ruled(holed, bounds={"bmi": [10, 55]}).fill(new)
    assert filled.bmi[0] <= 55 and kept.still_broken[0]


def test_a_row_that_already_breaks_a_rule_is_counted_and_left():
    holed = built(stays)[1]
    new = pd.DataFrame({"days": [2, 5, np.nan], "icu": [4.0, 1, 3], "noise": 0.0, "site": "x"})
    filled, kept = Ruled(holed).fill(new)
    assert kept.already_broken.tolist() == [True, False, False] and filled.loc[0, ["days", "icu"]].tolist() == [2, 4]


def test_the_doubtful_column_moves_as_least_squares_says():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"]).eval("total = a + b")
    ruled = Ruled(table)
    rules = replace(ruled.rules, leeways=tuple(replace(leeway, spread=1.0) for leeway in ruled.rules.leeways))
    observed = np.array([[np.nan, np.nan, 1.0]])
    kept = keep_rules(
        set_relative_errors(rules, np.array([0.9, 0.3, 1])),
        ruled.layout,
        observed,
        np.isnan(observed),
        np.zeros((1, 3)),
    )
    np.testing.assert_allclose(kept.values[0, :2], [0.9, 0.1])


def test_draws_keep_their_spread():
    truth, holed = built(lambda rng, rows: one_hot(rng, rows, "boolean").join(smoking(rng, rows)), 4000)
    new = truth.assign(**{name: pd.Series(pd.NA, truth.index, "boolean") for name in "abcde"}, packs=np.nan)
    filled, smokers = Ruled(holed).fill(new, draws=True)[0], truth.smoker != "never"
    np.testing.assert_allclose(filled[[*"abcde"]].mean(), truth[[*"abcde"]].astype(float).mean(), atol=0.03)
    quartiles = [0.25, 0.5, 0.75]
    np.testing.assert_allclose(
        filled.packs[smokers].quantile(quartiles), truth.packs[smokers].quantile(quartiles), rtol=0.12
    )


@pytest.mark.parametrize("stored", [lambda x: Decimal(f"{x:.2f}"), "{:.2f}".format], ids=["decimal", "text"])
def test_a_sum_holds_in_the_precision_of_the_columns_type(stored):
    def costs(rng, rows):
        return pd.DataFrame(rng.gamma(2, 50, (rows, 3)).round(2), columns=[*"abc"]).eval("total = a + b + c")

    holed, names = built(costs, gaps=0.25)[1], [*"abc", "total"]
    holed[names] = holed[names].map(lambda x: stored(x) if x == x else None)
    filled = Ruled(holed).fill(holed)[0][names].map(Decimal)
    assert (filled.a + filled.b + filled.c == filled.total).all()


def clinic(rng, rows):
    age, creatinine, sex = rng.uniform(20, 90, rows).round(), rng.lognormal(0, 0.3, rows), rng.choice(["F", "M"], rows)
    clearance = (140 - age) / creatinine * np.where(sex == "F", 0.85, 1)
    systolic = rng.normal(110, 25, rows).round()
    columns = {"age": age, "serum creatinine": creatinine, "sex": sex, "clearance": clearance, "old": 1.0 * (age >= 65)}
    pressures = {"systolic": systolic, "diastolic": systolic - rng.integers(5, 40, rows)}
    return pd.DataFrame(columns | pressures | {"pregnant": (sex == "F") & (age < 50) & (rng.random(rows) < 0.5)})


@pytest.mark.parametrize("draws", [False, True])
def test_declared_rules_are_kept_where_too_few_rows_show_them(draws):
    ruled = Ruled(
        built(clinic, 60)[1],
        find_rules=False,
        derived={"clearance": "(140 - age) / `serum creatinine` * (0.85 if sex == 'F' else 1)", "old": "age >= 65"},
        rules=["20 < diastolic < systolic", "if pregnant then sex == 'f' and age < 50"],
    )
    holed = built(clinic, 600, seed=1, gaps=0.1)[1].query("not diastolic <= 20 and not systolic <= 25")
    t, kept = ruled.fill(holed, draws)
    assert ((t.diastolic > 20) & (t.diastolic < t.systolic)).all()
    formula = (140 - t.age) / t["serum creatinine"] * np.where(t.sex == "F", 0.85, 1)
    holds = np.isclose(t.clearance, formula) & (t.old == (t.age >= 65)) & (~t.pregnant | (t.sex == "F") & (t.age < 50))
    assert (holds == ~kept.still_broken).all() and holds.mean() > 0.99


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("diastolic < sistolic", "Did you mean 'systolic'"),
        ("diastolic = systolic", "cannot be read"),
        ("age + 1", "is no comparison"),
        ("1 < 2", "compares no column"),
        ("sex < age", "category 'sex' as a number"),
        ("sex == 'W'", "level that 'sex' does not have"),
        ("age.real > 0", "uses something other"),
        ("open('written', 'w') > age", "uses something other"),
        ("-" * 4000 + "age > 0", "cannot be read"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_rule_is_refused_and_never_run(rule, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingsError, match=message):
        Ruled(built(clinic, 60)[1], rules=rule)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(25))
def test_awkward_tables_give_finite_fills_that_no_other_row_affects(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([1, 17, 40, 150])
    base, flag = rng.normal(size=rows), 1.0 * (rng.random(rows) < 0.5)
    kinds = [base, -base, 1e150 * base, 1e-150 * base, flag, 1 - flag, flag * base, 0 * base, np.exp(9 * base)]
    kinds += [base.round(), base.round() + flag, np.abs(base), base**2, np.where(flag > 0, "a", "b"), flag > 0]
    table = pd.DataFrame({f"x{at}": kinds[kind] for at, kind in enumerate(rng.integers(len(kinds), size=9))})
    holed = table.mask((rng.random(table.shape) < rng.choice([0.1, 0.4])) & (np.arange(rows) > 0)[:, None])
    ruled = Ruled(holed)
    together = ruled.fill(holed, draws=seed % 2)[1].values
    assert np.isfinite(together).all()
    for row in range(0, rows, 20):
        np.testing.assert_array_equal(ruled.fill(holed, seed % 2, slice(row, row + 1))[1].values[0], together[row])


def test_a_question_that_only_adults_are_asked_does_not_age_a_child():
    rng = np.random.default_rng(0)
    age = rng.integers(1, 80, 900) * 1.0
    onset = np.where(age >= 30, np.minimum(age, rng.uniform(25, age + 30)).round(), np.nan)
    ruled, child = Ruled(pd.DataFrame({"age": age, "onset": onset})), np.full((1, 2), np.nan)
    kept = keep_rules(ruled.rules, ruled.layout, child, np.isnan(child), np.array([[5.0, 50.0]]))
    assert ruled.words == ("onset is never above age",)
    assert kept.values[0, 1] <= kept.values[0, 0] < 7
