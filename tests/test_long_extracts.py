import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark.cli import main
from lsi_spark.errors import SettingsError
from tests.tables import arrow, collected

NAMES = {"patient": "who", "time": "minute", "variable": "test", "value": "result"}


def pivoted(engine, events, **options):
    given = engine.frame(arrow(events)) if engine.spark else events
    wide = lsi_spark.pivot(given, **NAMES | options)
    return (collected(wide).to_pandas() if engine.spark else wide).sort_values(["who", "minute"], ignore_index=True)


def random_events(count=3000):
    rng = np.random.default_rng(0)
    test = rng.choice(["pH", "Na", "NA", "platelets"], count)
    centre, spread = (
        pd.Series(test).map(dict(zip(["pH", "Na", "NA", "platelets"], by, strict=True)))
        for by in ([7.4, 140, 4, 250], [0.05, 3, 0.4, 80])
    )
    events = pd.DataFrame({"who": rng.integers(0, 40, count), "minute": rng.integers(-60, 600, count), "test": test})
    return events.assign(result=centre + spread * rng.normal(size=count))


@pytest.mark.parametrize("combine", ["mean", "max"])
def test_pivot_agrees_with_pandas(engine, combine):
    events = random_events()
    expected = events.pivot_table("result", ["who", "minute"], "test", combine).rename_axis(columns=None).reset_index()
    pd.testing.assert_frame_equal(pivoted(engine, events, combine=combine), expected)


def test_awkward_events_each_get_their_treatment(engine, caplog):
    rows = [
        (1, None, "sex", "F", None),
        (1, "1950-05-01 00:00", "birth", None, None),
        (1, "2024-01-01 08:10", "glucose", "90", "mg/dL"),
        (1, "2024-01-01 08:50", "glucose", "100", "MG/DL"),
        (1, "2024-01-01 10:00", "glucose", "5.5", "mmol/L"),
        (1, "2024-01-01 10:20", "crp", "<1", "mg/L"),
        (1, "2024-01-01 08:20", "crp", "2.5", None),
        (1, "2024-01-01 08:25", "crp", None, None),
        (2, "2024-03-01 00:00", "sex", "M", None),
        (None, "2024-03-01 00:00", "crp", "7", None),
    ]
    events = pd.DataFrame(rows, columns=[*NAMES.values(), "unit"]).astype({"who": "Int64"})
    wide = pivoted(engine, events, every="1h").drop(columns="who")
    assert wide.pop("minute").dt.strftime("%y %H").tolist() == ["50 00", "24 08", "24 09", "24 10", "24 00"]
    assert wide.astype(object).where(wide.notna(), None).to_dict("list") == {
        "birth": [1, 0, 0, 0, 0],
        "crp": [None, "2.5", None, "<1", None],
        "glucose (mg/dl)": [None, 95, None, None, None],
        "glucose (mmol/l)": [None, None, None, 5.5, None],
        "sex": ["F", "F", "F", "F", "M"],
    }
    for words in ("1 events name no patient", "1 events of measured variables", "1 variables come in several units"):
        assert words in caplog.text


def test_past_the_limit_the_commonest_variables_are_kept(caplog):
    events = random_events()
    events.loc[:499, "test"] = [f"code {at}" for at in range(500)]
    assert list(lsi_spark.pivot(events, **NAMES, most_columns=4))[2:] == ["NA", "Na", "pH", "platelets"]
    assert "500 variables are past the limit" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [({"every": "1h"}, "plain numbers"), ({"every": 0}, "positive"), ({"value": "resul"}, "Did you mean 'result'")],
)
def test_a_bad_pivot_is_refused(options, message):
    with pytest.raises(SettingsError, match=message):
        lsi_spark.pivot(random_events(50), **NAMES | options)


@pytest.mark.parametrize("settings", [{"method": "mean"}, {"method": "em", "draws": 2}])
def test_no_fill_of_a_long_table_leaves_its_own_tests_range(settings):
    events = random_events()
    events.loc[::5, "result"], events.loc[:9, ["test", "result"]] = np.nan, ["admitted", np.nan]
    filled, seen = lsi_spark.impute(events, **settings), events.groupby("test").result.agg(["min", "max"])
    pd.testing.assert_frame_equal(filled.groupby("test").result.agg(["min", "max"]), seen)
    assert (filled.result.isna() == (filled.test == "admitted")).all()


def test_bands_and_seasons_are_not_taken_for_tests():
    rng = np.random.default_rng(0)
    month, income = rng.integers(1, 13, 3000), rng.lognormal(3, 1.2, 3000)
    table = pd.DataFrame({"month": month, "cold": 15 * np.cos(month / 2) + rng.normal(0, 3, 3000), "income": income})
    table["band"] = pd.qcut(income, 6).astype(str)
    assert "pivot" not in str(lsi_spark.fit(table, method="mean").summary)
    assert "pivot" in str(lsi_spark.fit(random_events(), method="mean").summary)


def test_scores_that_crowd_at_the_ends_of_one_scale_are_not_taken_for_tests():
    rng = np.random.default_rng(0)
    grade = rng.integers(1, 7, 3000)
    score = (100 / (1 + np.exp(-1.6 * (grade - 3.5) - rng.logistic(0, 1.3, 3000)))).round().clip(1)
    assert not lsi_spark.profile(pd.DataFrame({"grade": grade, "score": score})).pivot


def test_profile_gives_a_pivot_call_that_works():
    events = random_events().rename(columns={"who": "subject_id"})
    profile = lsi_spark.profile(events)
    assert profile.pivot == NAMES | {"patient": "subject_id"}
    assert "lsi_spark.pivot(df, patient='subject_id'" in str(profile)
    assert not lsi_spark.profile(lsi_spark.pivot(events, **profile.pivot)).pivot


@pytest.mark.parametrize("engine_name", ["local", pytest.param("spark", marks=pytest.mark.spark)])
def test_the_command_pivots_a_csv_and_a_code_stays_text_in_its_header(tmp_path, request, engine_name):
    if engine_name == "spark":
        request.getfixturevalue("spark")
    (tmp_path / "in.csv").write_text("who;minute;test;result\n007;5;NA;140,5\n007;70;=1+1;<0,5\n007;80;NA;139\n")
    flags = [part for key, name in NAMES.items() for part in (f"--{key}", name)]
    paths = ["--input", str(tmp_path / "in.csv"), "--output", str(tmp_path / "out.csv")]
    assert main(["pivot", *paths, *flags, "--every", "60", "--engine", engine_name]) == 0
    assert (tmp_path / "out.csv").read_text().splitlines() == ["who,minute,'=1+1,NA", "007,0,,140.5", "007,60,<0.5,139"]
