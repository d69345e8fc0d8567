"""Rules through whole runs, on both engines."""

import numpy as np
import pandas as pd
import pytest

import lsi_spark
from tests.rules.cases import CASES, body, built, stays
from tests.tables import arrow

KINDS = ("one-hot numbers", "bmi", "order", "fixed value", "levels apart")


def mixed(rows=500):
    return built(lambda rng, rows: pd.concat([CASES[kind].columns(rng, rows) for kind in KINDS], axis=1), rows)[1]


@pytest.mark.timeout(120)
@pytest.mark.parametrize("settings", [{}, {"draws": 2}], ids=["single", "draws"])
def test_fills_and_draws_keep_every_kind(engine, settings):
    filled = engine.impute(arrow(mixed()), method="em", find_rules=True, **settings).to_pandas()
    assert {kind: bool(CASES[kind].holds(filled).all()) for kind in KINDS} == dict.fromkeys(KINDS, True)


def test_a_saved_model_keeps_its_rules_and_its_intervals_hold_the_fill(tmp_path):
    holed = mixed()
    model = lsi_spark.fit(holed, method="em", find_rules=True, intervals=0.9, rules="noise < 9", progress=False)
    model.save(tmp_path / "model")
    holed.loc[0, ["height", "weight", "bmi", "days", "icu"]] = [150, 135, np.nan, 1, 2]
    result = lsi_spark.load(tmp_path / "model").run(holed)
    filled, summary = result.data, result.summary()
    pd.testing.assert_frame_equal(filled, model.transform(holed))
    assert filled.bmi[0] == 60
    for name in ("bmi", "height", "packs", "icu"):
        assert filled[name].between(filled[f"{name}_low"], filled[f"{name}_high"])[holed[name].isna()].all()
    assert "noise < 9 (declared)" in str(summary) and "1 rows break a rule" in str(summary)


def test_the_mean_stays_the_mean_unless_a_rule_is_declared():
    holed = built(body, 200)[1]
    plain = lsi_spark.impute(holed, method="mean", progress=False)
    assert np.allclose(plain.bmi[holed.bmi.isna()], holed.bmi.mean())
    ruled = lsi_spark.impute(holed, method="mean", derived={"bmi": "weight / (height / 100) ** 2"}, progress=False)
    assert CASES["bmi"].holds(ruled).all()


def test_the_profile_and_the_report_list_the_rules_as_text():
    holed = built(stays, 300)[1].rename(columns={"icu": "<b>icu"})
    profile, words = lsi_spark.profile(holed), "icu is never above days"
    assert f"<b>{words}" in str(profile) and words in profile.to_json()
    model = lsi_spark.fit(holed, method="em", find_rules=True, progress=False)
    assert f"&lt;b&gt;{words}" in model.report().html
    counts = f"support {len(holed.dropna(subset=['days', '<b>icu']))}, violations 0, changed "
    assert counts in model.report().html
    assert counts in str(model.summary)
    assert f"&amp;lt;b&amp;gt;{words}" in profile._repr_html_()


def visits(columns, patients=150, each=4):
    """The first column is the same in all of a patient's rows."""
    who = np.repeat(np.arange(patients), each)
    return columns(np.random.default_rng(0), who).assign(who=who, visit=np.arange(len(who)) % each, row=range(len(who)))


def weighings(rng, who):
    height = rng.normal(170, 10, len(who)).round()[who]
    weight = rng.normal(height - 92, 8).round(1)
    return pd.DataFrame({"height": height, "weight": weight, "bmi": (weight / (height / 100) ** 2).round(1)})


def admissions(rng, who):
    sex, ward = rng.choice(["F", "M"], len(who), p=[0.3, 0.7])[who], rng.choice(["surgery", "maternity"], len(who))
    return pd.DataFrame({"sex": sex, "ward": np.where(sex == "M", "surgery", ward), "lab": rng.normal(size=len(who))})


FOLLOWED = {"patient": "who", "id": "row", "exclude": "visit", "method": "em", "find_rules": True}


@pytest.mark.timeout(120)
def test_the_fills_of_a_patient_who_was_never_measured_keep_the_rules_under_one_height(engine):
    holed = visits(weighings)
    holed.loc[holed.who < 30, ["height", "bmi"]] = np.nan
    settings = FOLLOWED | {"exclude": (), "time": "visit", "intervals": 0.9}
    filled = engine.impute(arrow(holed), **settings).to_pandas().sort_values("row", ignore_index=True)
    assert (filled.groupby("who").height.nunique() == 1).all() and CASES["bmi"].holds(filled).all()
    assert filled.bmi.between(filled.bmi_low, filled.bmi_high)[holed.bmi.isna()].all()
    assert filled.weight.equals(holed.weight)


@pytest.mark.parametrize("look_ahead", [True, False])
def test_one_visit_that_rules_out_a_constant_columns_fill_decides_it(look_ahead):
    holed = visits(admissions)
    unknown, last = holed.who < 30, holed.visit == 3
    holed.loc[unknown, "sex"], holed.loc[unknown, "ward"] = None, "surgery"
    holed.loc[unknown & last, ["ward", "lab"]] = ["maternity", np.nan]
    settings = FOLLOWED | {"exclude": (), "time": "visit", "look_ahead": look_ahead, "method": "mode"}
    result = lsi_spark.fit(holed, progress=False, **settings).run(holed)
    sexes = result.data.sex[unknown]
    assert set(sexes[last]) == {"F"} and set(sexes[~last]) == {"F" if look_ahead else "M"}
    assert result.summary().counts["unkept"] == 0


def test_a_row_that_cannot_keep_a_rule_under_its_patients_value_is_counted():
    holed = visits(weighings)
    holed.loc[:3, ["height", "weight", "bmi"]] = [[np.nan, 80, bmi] for bmi in (20, 20, 20, 31.2)]
    result = lsi_spark.fit(holed, progress=False, **FOLLOWED).run(holed)
    assert result.data.height[:4].nunique() == 1
    assert result.summary().counts["unkept"] == (~CASES["bmi"].holds(result.data)).sum() > 0


def test_draws_of_a_static_column_in_a_rule_have_one_value_for_each_patient():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"who": np.repeat(np.arange(60), 3), "visit": np.tile([0, 1, 2], 60)})
    table["score"] = (np.repeat(rng.normal(50, 8, 60), 3) + rng.normal(0, 4, 180)).round(1)
    table["baseline"] = np.repeat(table.score.to_numpy()[::3], 3)
    table.loc[table.who < 20, "baseline"] = np.nan
    table.loc[(table.who < 10) & (table.visit == 0), "score"] = np.nan
    settings = {"patient": "who", "time": "visit", "draws": 2, "effort": "fast", "progress": False}

    drawn = lsi_spark.impute(table, rules="if visit == 0 then baseline == score", **settings)

    assert drawn.groupby(["_draw", "who"]).baseline.nunique().max() == 1
    assert drawn.query("visit == 0").eval("baseline == score").all()
