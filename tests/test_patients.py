import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark.errors import InputError
from tests.tables import QUICK, arrow, scaled_error

PATIENTS, VISITS = 120, 8
TIMED = {"patient": "who", "time": "hour"}


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    who, rows = np.repeat(np.arange(PATIENTS), VISITS), PATIENTS * VISITS
    drift = (rng.normal(size=(PATIENTS, 1)) + rng.normal(0, 0.1, (PATIENTS, VISITS)).cumsum(axis=1)).ravel()
    truth = pd.DataFrame({"lab": drift, "noise": rng.normal(size=rows), "height": rng.normal(170, 9, PATIENTS)[who]})
    truth["sex"], truth["alert"] = rng.choice(["f", "m"], PATIENTS)[who], np.where(drift > 0, "high", "low")
    holed = truth.mask(rng.random(truth.shape) < 0.3)
    holed.loc[who < 10, ["height", "sex"]] = np.nan
    return truth, holed.assign(who=[f"p{at}" for at in who], hour=np.tile(np.arange(VISITS), PATIENTS), row=range(rows))


def test_a_static_column_gets_one_value_for_each_patient(engine, visits):
    truth, holed = visits
    filled = engine.impute(arrow(holed), patient="who", exclude=["hour", "row"]).to_pandas()
    assert filled.row.tolist() == holed.row.tolist()
    assert (filled.groupby("who")[["height", "sex"]].nunique() == 1).all().all()
    assert filled.height[10 * VISITS :].equals(truth.height[10 * VISITS :])


def test_earlier_values_are_used(engine, visits):
    truth, holed = visits
    shuffled = holed.sample(frac=1, random_state=0)
    filled = engine.impute(arrow(shuffled), id="row", **TIMED).to_pandas().set_index("row").sort_index()
    assert list(filled.columns) == list(holed.columns[:-1])
    later = holed.hour > 2
    assert scaled_error(filled[later], truth[["lab"]][later], holed[later]) < 0.3


def test_a_later_row_cannot_change_an_earlier_fill(visits):
    _, holed = visits
    model = lsi_spark.fit(holed, id="row", **TIMED, **QUICK)
    changed, early = holed.copy(), holed.hour < 4
    changed.loc[~early, ["lab", "height", "sex", "alert"]] = [9.0, 120.0, "m", "low"]
    before, after = model.transform(holed), model.transform(changed)
    pd.testing.assert_frame_equal(after[early], before[early])
    pd.testing.assert_frame_equal(model.transform(holed[early]), before[early])


def test_timestamps_and_iso_dates_order_rows_as_hours_do(visits):
    _, holed = visits
    moments = pd.Timestamp("2024-03-01") + pd.to_timedelta(holed.hour, "h")
    stamped, written = (
        lsi_spark.impute(holed.assign(hour=times), method="em", id="row", **TIMED)
        for times in (moments, moments.astype(str))
    )
    np.testing.assert_allclose(stamped.lab, written.lab)
    with pytest.raises(InputError, match="day first"):
        lsi_spark.impute(holed.assign(hour="01/02/2024"), method="em", **TIMED)


@pytest.mark.parametrize("method", ["lsi", "knn", "lsi-paper"])
def test_donors_are_other_patients_and_none_supplies_most(visits, method):
    _, holed = visits
    donations = lsi_spark.fit(holed, method=method, patient="who", id="row", **QUICK).explain(holed)
    donations["giver"] = donations.donor.astype(int) // VISITS
    assert len(donations) > 1000
    assert (donations.giver != donations.row // VISITS).all()
    by_fill = donations.groupby(["row", "column"]).giver.agg(lambda givers: givers.value_counts().max())
    assert by_fill.max() <= (4 if method == "lsi" else 1)


def test_the_error_estimate_is_not_flattered_by_a_patients_other_rows(visits):
    _, holed = visits
    copies = holed.assign(twin=holed.groupby("who").noise.transform("first")).drop(columns=["row", "hour"])
    summary = lsi_spark.fit(copies, method="knn", patient="who").summary.to_frame()
    assert summary.error["height"] > 0.8 * summary.mean_error["height"]


@pytest.mark.parametrize("method", ["knn", "lsi-paper"])
def test_provenance_weights_rebuild_the_fills(engine, method):
    from tests.tables import collected, correlated

    holed = correlated(120, columns=3, missing=0.1)[1].assign(x2=np.linspace(0, 1, 120), row=range(120))
    model = engine.fit(arrow(holed), method=method, id="row")
    donations = (
        collected(model.explain(engine.frame(arrow(holed)))).to_pandas() if engine.spark else model.explain(holed)
    )
    donations = donations[donations.column == "x1"]
    rebuilt = (donations.weight * holed.x1[donations.donor.astype(int)].to_numpy()).groupby(donations.row).sum()
    assert len(rebuilt) == holed.x1.isna().sum()
    np.testing.assert_allclose(rebuilt, model.transform(holed).x1[rebuilt.index])


def wandering(patients=150, steps=20):
    """A random walk at irregular times, and a second variable that moves with it from a level of its own."""
    rng = np.random.default_rng(0)
    waits = rng.exponential(size=(patients, steps))
    walk = (np.sqrt(waits) * rng.normal(size=waits.shape)).cumsum(axis=1)
    levels = 5 * rng.normal(size=(2, patients, 1))
    truth = pd.DataFrame(
        {"lab": (levels[0] + walk).ravel(), "other": (levels[1] + walk + 0.3 * rng.normal(size=walk.shape)).ravel()}
    )
    clock = {"who": np.repeat(np.arange(patients), steps), "hour": waits.cumsum(axis=1).ravel()}
    return truth, truth.mask(rng.random(truth.shape) < 0.25).assign(**clock)


def test_looking_ahead_beats_interpolation_and_looking_back_beats_carrying_forward(tmp_path):
    truth, holed = wandering()
    by_patient = holed.set_index("hour").groupby("who")[["lab", "other"]]
    lines = by_patient.transform(lambda values: values.interpolate("index", limit_direction="both"))
    for look_ahead, by_hand in ((True, lines), (False, by_patient.ffill().fillna(truth.mean()))):
        model = lsi_spark.fit(holed, look_ahead=look_ahead, use_donors="never", **TIMED, **QUICK)
        has_past = holed.groupby("who").ffill().notna().all(axis=1)
        ours, theirs = (
            scaled_error(t[has_past], truth[has_past], holed[has_past])
            for t in (model.transform(holed), by_hand.reset_index())
        )
        assert ours < 0.85 * theirs
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(lsi_spark.load(tmp_path / "model").transform(holed), model.transform(holed))
    errors = [bin["error"] for bin in model.summary.facts["errors_by_age"]]
    assert errors[0] < errors[-2] < errors[-1]
    assert "age of the nearest value" in model.report().html


def test_the_network_adds_what_the_trees_cannot_read(tmp_path, monkeypatch):
    monkeypatch.setattr("lsi_spark.methods.series.network_stage.EPOCHS", {"fast": 60})
    monkeypatch.setattr("lsi_spark.methods.series.network_stage.MOST_SEEN_CELLS", {"fast": 1e9})
    monkeypatch.setattr("lsi_spark.methods.series.network.BLOCK_CELLS", 2000)
    # A level follows the dose of two hours before. Trees read other columns only in the row itself.
    rng = np.random.default_rng(0)
    dose = rng.normal(size=(400, 22))
    truth = pd.DataFrame({"dose": dose[:, 2:].ravel(), "level": (dose[:, :-2] + rng.normal(0, 0.1, (400, 20))).ravel()})
    holed = truth.assign(level=truth.level.mask(rng.random(8000) < 0.3), who=truth.index // 20, hour=truth.index % 20)
    lsi_spark.fit(holed, look_ahead=True, use_donors="never", **TIMED, **QUICK).save(tmp_path / "model")
    model = lsi_spark.load(tmp_path / "model")
    filled = model.transform(holed)
    misses = (filled.level - truth.level)[holed.level.isna()]
    assert misses[holed.hour >= 2].std() < 0.2
    stated = next(column.error for column in model.summary.columns if column.name == "level")
    assert stated == pytest.approx(misses.std(), rel=0.3)
    others_gone = holed[holed.who % 3 == 1].sample(frac=1, random_state=0)
    np.testing.assert_allclose(model.transform(others_gone).level, filled.level[others_gone.index], atol=1e-9)


def test_a_patient_with_no_time_is_known_by_their_other_rows(engine):
    truth, holed = wandering(60, 8)
    holed["ward"] = np.where(np.random.default_rng(0).random(480) < 0.9, holed.who % 3, 0).astype(str)
    holed.loc[::4, "ward"] = None
    filled = engine.impute(arrow(holed.drop(columns="hour")), patient="who").to_pandas()
    assert scaled_error(filled, truth, holed) < 0.4
    assert (filled.ward == (filled.who % 3).astype(str))[::4].mean() > 0.85


def test_one_typo_leaves_a_column_constant_but_a_rare_event_is_not(visits):
    holed = visits[1].assign(sepsis="no")
    holed.loc[200:201, "sex"], holed.loc[300, "sepsis"] = ["f", "m"], "yes"
    assert lsi_spark.fit(holed, method="mean", **TIMED).fitted.imputer.history.static == ("height", "sex")


def test_a_placeholder_id_is_read_in_bounded_parts(monkeypatch, visits):
    from lsi_spark.schema.history import History
    from lsi_spark_udfs import patients

    longest, predictors = [], History.predictors

    def watched(self, values, timeline):
        longest.append((timeline.stop - timeline.start).max())
        return predictors(self, values, timeline)

    monkeypatch.setattr(patients, "MOST_PATIENT_ROWS", 50)
    monkeypatch.setattr(History, "predictors", watched)
    holed = visits[1].assign(who=lambda table: table.who.mask(table.index >= 700, "unknown"))
    filled, shuffled = (
        lsi_spark.impute(t, method="em", id="row", **TIMED) for t in (holed, holed.sample(frac=1, random_state=0))
    )
    assert max(longest) == 50
    pd.testing.assert_frame_equal(shuffled.sort_index(), filled)


def test_evaluate_hides_stretches_and_tries_the_fills_by_hand():
    _, holed = wandering()
    scattered, stretches = (
        lsi_spark.evaluate(holed, ["mean"], mechanism=mechanism, **TIMED).set_index("method").mae
        for mechanism in ("mcar", "stretches")
    )
    assert list(scattered.index) == ["interpolation", "carry-forward", "mean"]
    assert stretches["interpolation"] > 1.5 * scattered["interpolation"]
