"""Which rules are found, and on what evidence."""

import numpy as np
import pandas as pd
import pytest

from lsi_spark.errors import SettingsError
from lsi_spark.schema.cells import INTERNAL
from tests.rules.cases import CASES, Ruled, body, built, smoking, stays, wards


@pytest.mark.parametrize("kind", CASES)
def test_each_kind_is_found_unless_a_row_violates_it(kind):
    case = CASES[kind]
    expected, incomplete = built(case.columns)
    labels = Ruled(incomplete).words
    assert case.words in labels
    assert not any("noise" in label or "site" in label for label in labels)

    # Shuffling the columns independently gives counterexamples with ordinary values.
    rng = np.random.default_rng(0)
    shuffled = expected.apply(lambda values: values.iloc[rng.permutation(len(values))].reset_index(drop=True))
    counterexamples = shuffled[~case.holds(shuffled).astype(bool)].head(3)
    assert case.words not in Ruled(pd.concat([incomplete, counterexamples], ignore_index=True)).words


def test_no_found_rule_names_an_outcome():
    incomplete = built(wards)[1]
    assert Ruled(incomplete, draws=2).words
    assert Ruled(incomplete, draws=2, outcome="ward").words == ()


def test_correlated_labs_with_overlapping_ranges_give_no_inequality():
    rng = np.random.default_rng(0)
    severity = rng.normal(size=(2000, 1))
    table = pd.DataFrame(np.exp(severity + rng.normal([0, 1.5], 0.2, (2000, 2))).round(2), columns=["alt", "ldh"])
    assert (table.alt < table.ldh).all()
    assert (table.alt > rng.permutation(table.ldh)).mean() > 0.1
    assert Ruled(table).words == ()


def test_separate_clusters_are_no_band():
    rng = np.random.default_rng(0)
    has_diabetes = rng.random(600) < 0.3
    hba1c = np.where(has_diabetes, rng.normal(9, 0.5, 600), rng.normal(5.2, 0.3, 600)).round(1)
    assert Ruled(pd.DataFrame({"diabetes": has_diabetes, "hba1c": hba1c})).words == ()


def test_shared_code_does_not_equate_values_that_no_complete_row_has():
    pairs = [(0, 0)] * 300 + [(2, 2)] * 300 + [(1, np.nan)] * 15
    labels = Ruled(pd.DataFrame(pairs, columns=["gout", "vertigo"])).words
    assert not any(" = " in label for label in labels)


@pytest.mark.parametrize(
    ("rule", "message"),
    [("icu > days", "Every observed row violates"), ("if weekend == 2 then icu < days", "'weekend' for a value")],
)
def test_declared_rule_that_cannot_match_is_an_error(rule, message):
    table = built(stays, 100)[1].assign(weekend=np.arange(100) % 2)
    with pytest.raises(SettingsError, match=message):
        Ruled(table, rules=rule)


def independent(rng, rows, columns):
    kinds = [
        lambda: rng.normal(rng.uniform(0, 9), 1, rows).round(1),
        lambda: rng.lognormal(0, 1, rows),
        lambda: 1.0 * (rng.random(rows) < rng.choice([0.01, 0.1, 0.5])),
        lambda: 1.0 * rng.poisson(rng.uniform(0.2, 4), rows),
        lambda: rng.choice(list("abc"), rows, p=[0.7, 0.25, 0.05]),
        lambda: rng.gamma(2, 5, rows).round(1) * (rng.random(rows) < 0.4),
    ]
    return pd.DataFrame({f"x{at}": kinds[at % len(kinds)]() for at in range(columns)})


@pytest.mark.parametrize(("rows", "columns"), [(12, 30), (40, 60), (2000, 60), (200, 2000)])
def test_independent_columns_yield_no_rule(rows, columns):
    rng = np.random.default_rng(rows)
    table = independent(rng, rows, columns)
    assert Ruled(table.mask(rng.random(table.shape) < 0.2)).words == ()


def test_a_close_correlation_is_no_equation_and_nor_is_a_total_that_lacks_an_item():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.integers(0, 4, (800, 9))).add_prefix("item")
    first = rng.normal(140, 3, 800)
    table = items.assign(
        total=items.sum(axis=1), first=first.round(1), again=(first + rng.normal(0, 0.2, 800)).round(1)
    )
    assert not any(" = " in words for words in Ruled(table.drop(columns="item0")).words)


def test_a_patients_repeated_rows_are_one_piece_of_evidence():
    rng = np.random.default_rng(0)
    table = independent(rng, 24, 30).assign(person=range(24)).loc[np.repeat(range(24), 40)]
    table = table.assign(**{f"lab{at}": rng.normal(size=len(table)) for at in range(8)})
    assert Ruled(table, patient="person").words == ()
    assert Ruled(table.assign(person=range(len(table))), patient="person").words


@pytest.mark.parametrize(("patients", "found"), [(10, False), (11, True)])
def test_no_rule_describes_fewer_than_eleven_patients(patients, found):
    rng = np.random.default_rng(0)
    rare = np.arange(900) < patients
    table = pd.DataFrame({"rare": rare * 1.0, "dose": np.where(rare, 7.0, rng.integers(1, 5, 900))})
    table = table.assign(**{f"lab{at}": rng.normal(size=900) for at in range(8)})
    assert any("rare" in words for words in Ruled(table, shareable=True).words) == found


def test_a_shareable_model_still_finds_an_equation_though_its_ranges_are_cut():
    assert CASES["bmi"].words in Ruled(built(body, 400)[1], shareable=True).words


def test_history_predictors_are_in_no_rule():
    assert Ruled(built(stays)[1].rename(columns={"days": f"{INTERNAL}last_0"})).words == ()


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ({}, True),
        ({"find_rules": False}, False),
        ({"method": "mean"}, False),
        ({"method": "knn", "find_rules": True}, True),
    ],
)
def test_only_lsi_looks_for_rules_unless_told(settings, found):
    assert bool(Ruled(built(stays)[1], **settings).words) == found


def test_a_found_rule_is_turned_off_by_its_words_or_its_columns():
    table = built(lambda rng, rows: pd.concat([make(rng, rows) for make in (body, smoking, wards)], axis=1))[1]
    every = set(Ruled(table).words)
    assert every - set(Ruled(table, ignore_rules=CASES["fixed value"].words).words) == {CASES["fixed value"].words}
    assert every - set(Ruled(table, ignore_rules=["height", "sex, packs"]).words) == {CASES["bmi"].words}
    with pytest.raises(SettingsError, match="Did you mean 'height'"):
        Ruled(table, ignore_rules="heigth")


def assays(rows=1200):
    """Tests that are seldom positive. Each site has its own limits of detection, and runs only some of them."""
    rng = np.random.default_rng(0)
    site = rng.choice(list("abcd"), rows)
    limits = {
        "benzene": {"a": 0.017, "b": 0.018, "c": 0.017, "d": 0.018},
        "toluene": {"a": 0.35, "b": 0.42},
        "xylene": {"a": 0.07, "b": 0.09, "c": 0.09},
    }
    results = {name: pd.Series(site).map(of_site) + (rng.random(rows) < 0.002) for name, of_site in limits.items()}
    return pd.DataFrame({"site": site, **results, "age": rng.normal(50, 9, rows)})


def test_limits_of_detection_give_no_equation_and_fix_no_other_column():
    words = Ruled(assays()).words
    assert "Where site is a, toluene is always 0.35" in words
    assert [rule for rule in words if not rule.startswith("Where site is")] == []


def test_rows_of_a_site_that_runs_no_such_test_can_keep_every_rule():
    assert not Ruled(table := assays()).fill(table)[1].still_broken.any()


def test_no_rule_bars_a_level_whose_rows_all_lack_the_other_column():
    rng = np.random.default_rng(0)
    site = pd.Series(rng.choice(list("abc"), 900))
    kit = site.map({"a": "swab", "b": "blood"}).mask((site == "b") & (rng.random(900) < 0.5), "urine")
    ruled = Ruled(table := pd.DataFrame({"site": site, "kit": kit, "age": rng.normal(50, 9, 900)}))
    filled, kept = ruled.fill(table)
    assert "Where site is a, kit is always swab" in ruled.words
    assert set(filled.kit[site == "c"]) == {"swab", "blood", "urine"} and not kept.still_broken.any()


def test_a_line_through_two_limits_of_detection_is_no_equation():
    rng = np.random.default_rng(0)
    is_new_assay = rng.random(600) < 0.5
    table = pd.DataFrame({"benzene": np.where(is_new_assay, 0.018, 0.0707), "xylene": 0.25 + 0.17 * is_new_assay})
    assert Ruled(table.assign(age=rng.normal(50, 9, 600))).words == ()
    assert Ruled(pd.DataFrame({"new": is_new_assay * 1.0, "old": 1.0 - is_new_assay})).words
