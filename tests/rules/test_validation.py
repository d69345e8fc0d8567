"""Found rules pass on held-out values, yield to confident predictions and declared rules, and state their evidence."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark.pipeline import train
from lsi_spark.schema.rules.keeping import keep_rules
from tests.rules.cases import CASES, Ruled, built, stays

EM_SETTINGS = {"method": "em", "find_rules": True, "progress": False}


def compute_losses(imputed, expected, missing_mask):
    """Return the squared error of each imputed number and the 0-1 loss of each imputed level, and NaN elsewhere."""
    losses = (imputed != expected).astype(float)
    numeric = expected.select_dtypes("number").columns
    losses[numeric] = (imputed[numeric] - expected[numeric]) ** 2
    return losses.where(missing_mask)


def make_clock_times(rng, row_count):
    """HHMM integers are only approximately linear in a delay."""
    due = rng.integers(5 * 60, 22 * 60, row_count)
    delay = rng.poisson(1, row_count)
    given = due + delay
    return pd.DataFrame({"due": due + 40 * (due // 60), "given": given + 40 * (given // 60), "delay": delay})


def make_linked_tests(rng, row_count):
    """Two rare flags share a code for "not asked", and two labs share a severity."""
    is_asked = rng.random(row_count) < 0.5
    flags = np.where(is_asked[:, None], rng.random((row_count, 2)) < 0.01, 2)
    labs = np.exp(rng.normal(size=(row_count, 1)) + rng.normal([0, 1.5], 0.25, (row_count, 2))).round(2)
    return pd.DataFrame(np.c_[flags, labs], columns=["gout", "vertigo", "alt", "ldh"])


@pytest.mark.parametrize("seed", range(2))
def test_found_rules_raise_no_error(seed):
    kinds = ("band", "bmi", "subscales", "order", "fixed value", "levels apart")
    generators = [make_clock_times, make_linked_tests, *(CASES[kind].columns for kind in kinds)]

    def make_table(rng, row_count):
        return pd.concat([generate(rng, row_count) for generate in generators], axis=1)

    expected, incomplete = built(make_table, rows=1500, seed=seed, gaps=0.1)
    model = lsi_spark.fit(incomplete, **EM_SETTINGS)
    baseline = lsi_spark.impute(incomplete, method="em", progress=False)

    # Where both are missing, the baseline imputes a never-smoker with the mean pack-years, which is no valid row.
    missing_mask = incomplete.isna().assign(packs=incomplete.packs.isna() & incomplete.smoker.notna())
    baseline_losses = compute_losses(baseline, expected, missing_mask)
    changes = compute_losses(model.transform(incomplete), expected, missing_mask) - baseline_losses
    max_increase = np.where(expected.dtypes.map(pd.api.types.is_numeric_dtype), 1.1**2, 1.1) - 1  # 10% of the error
    is_higher = changes.mean() > np.maximum(2.5 * changes.sem(), max_increase * baseline_losses.mean())
    assert {"late = d + e + f", *(CASES[kind].words for kind in kinds)} <= set(model.summary.rules)
    assert changes.columns[is_higher].tolist() == []


@pytest.mark.parametrize("draws", [1, 2])
def test_found_rule_that_raises_held_out_error_is_dropped(draws, monkeypatch):
    """The search is replaced by one that returns a true rule and a false one."""
    incomplete = built(stays, 2000)[1]
    rules = Ruled(incomplete, rules=["icu <= days", "noise == days / 10"], find_rules=False).rules
    as_found = rules.select([replace(rule, declared=False) for rule in rules.rules])
    incomplete["noise"] += 5
    monkeypatch.setattr(train, "find_rules", lambda *arguments: as_found)

    summary = lsi_spark.fit(incomplete, draws=draws, **EM_SETTINGS).summary

    assert summary.rules == ("icu <= days",)
    assert "are not enforced: 1." in str(summary)


def test_found_rule_that_imputed_rows_cannot_meet_is_dropped():
    """`asked` is an integer, and `estimated` is a fraction wherever `asked` is missing."""
    rng = np.random.default_rng(0)
    asked = rng.integers(0, 8, 600) * 1.0
    is_missing = rng.random(600) < 0.3
    table = pd.DataFrame({"asked": np.where(is_missing, np.nan, asked), "estimated": asked})
    assert lsi_spark.fit(table, **EM_SETTINGS).summary.rules == ("estimated = asked",)

    table["estimated"] += is_missing * rng.random(600)
    assert lsi_spark.fit(table, **EM_SETTINGS).summary.rules == ()


@pytest.mark.parametrize("stays_null", [False, True])
def test_stated_error_includes_rows_that_lack_several_columns_of_a_rule(stays_null):
    """The means violate the declared rule, so it moves `first` wherever the mostly missing `second` is imputed too."""
    rng = np.random.default_rng(0)
    expected = pd.DataFrame({"first": rng.normal(0, 1, 3000), "second": rng.normal(10, 1, 3000)})
    expected.loc[:198, "second"] = -10
    incomplete = expected.mask(rng.random(expected.shape) < [0.2, 0])
    incomplete.loc[200:, "second"] = np.nan
    settings = {"rules": "second + 5 <= first", "bounds": {"second": [0, None]}}
    if stays_null:
        expected["site"] = incomplete["site"] = np.where(expected.index < 200, "north", "south")
        settings["keep_empty"] = {"second": "site == 'south'"}

    model = lsi_spark.fit(incomplete, method="mean", progress=False, **settings)

    actual = compute_losses(model.transform(incomplete), expected, incomplete.isna())["first"].mean() ** 0.5
    assert (actual < 3) == stays_null
    assert model.summary.to_frame().error["first"] == pytest.approx(actual, rel=0.25)


@pytest.mark.parametrize("draws", [1, 2])
def test_found_exclusion_yields_only_to_strong_evidence(draws):
    rng = np.random.default_rng(0)
    ward = rng.choice(["pediatrics", "medicine", "surgery"], 900)
    has_diabetes = (ward != "pediatrics") & (rng.random(900) < 0.4)
    hba1c = rng.normal(np.where(has_diabetes, 8, 5.3), np.where(has_diabetes, 1, 0.4)).round(1)
    table = pd.DataFrame({"ward": ward, "diabetes": has_diabetes * 1.0, "hba1c": hba1c})
    ruled = Ruled(table)
    index = ruled.layout.names.index("diabetes")
    observed = np.tile(ruled.seen.sample.values[0], (2, 1))
    observed[:, ruled.layout.names.index("ward")] = ruled.layout.columns[-1].levels.index("pediatrics")
    observed[:, ruled.layout.names.index("hba1c")] = [9.5, 5.9]
    observed[:, index] = np.nan
    keys = np.arange(2, dtype=np.uint64) if draws > 1 else None

    kept = keep_rules(
        ruled.rules, ruled.layout, observed, np.isnan(observed), np.nan_to_num(observed, nan=1), None, keys
    )

    assert "Where ward is pediatrics, diabetes is always 0" in ruled.words
    assert kept.values[:, index].tolist() == [1, 0]


def test_found_inequality_yields_only_to_strong_evidence():
    expected = built(stays)[0]
    table = expected.assign(cost=(expected.icu + np.random.default_rng(1).normal(0, 0.5, len(expected))).round(1))
    model = lsi_spark.fit(table, **EM_SETTINGS)
    rows = table.head(2).assign(days=3.0, icu=np.nan, cost=[25, 4])

    imputed = model.transform(rows)

    assert "icu is never above days" in model.summary.rules
    assert imputed.icu[0] > 15
    assert imputed.icu[1] == 3


def test_declared_rule_wins_over_found_rules():
    """The declared equation is false of the table, so it conflicts with the found sums."""
    incomplete = built(CASES["subscales"].columns, gaps=0.25)[1]

    def count_violations(find_rules):
        imputed = Ruled(incomplete, rules="a + d == e + f", find_rules=find_rules).fill(incomplete)[0]
        return len(imputed.query("a + d != e + f"))

    assert count_violations(find_rules=True) <= count_violations(find_rules=False)


def test_summary_counts_evidence_and_suppresses_small_counts():
    incomplete = built(stays, 2000)[1]
    complete = incomplete.dropna(subset=["days", "icu"])
    limit = incomplete.noise.nlargest(4).iloc[-1]

    summary = lsi_spark.fit(incomplete, rules=f"noise <= {limit}", **EM_SETTINGS | {"method": "mean"}).summary

    evidence = summary.facts["rule_evidence"]
    assert evidence["icu is never above days"]["support"] == len(complete)
    assert evidence["icu is never above days"]["violations"] == 0
    assert 11 <= evidence["icu is never above days"]["changed"] < 0.2 * len(complete)
    assert evidence[f"noise <= {limit} (declared)"] == {
        "support": incomplete.noise.count() - 3,
        "violations": None,
        "changed": 0,
    }
