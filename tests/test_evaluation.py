import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark.errors import SettingsError
from lsi_spark.numerics import scores
from lsi_spark.numerics.amputation import plan_amputation
from lsi_spark.numerics.rows import Rows, Shape
from lsi_spark.numerics.sample import Sample
from tests.tables import correlated


def shape_of(values):
    return Shape(
        np.zeros(values.shape[1], int),
        np.ones(values.shape[1], bool),
        np.nanmean(values, axis=0),
        np.zeros(values.shape[1], int),
    )


def hide(values, mechanism, rate=0.2, per_row=False):
    sample = Sample(values, weights=np.ones(len(values)), units=np.arange(len(values)))
    return plan_amputation(sample, shape_of(values), mechanism, rate, per_row).hide(Rows(values), seed=1)


def test_scores_worked_by_hand():
    truth, filled = np.array([[1.0], [2.0], [6.0], [11.0]]), np.array([[2.0], [2.0], [4.0], [11.0]])
    hidden, shape = np.array([[True], [True], [True], [False]]), shape_of(truth)
    halves = [
        scores.add_up(truth[at], filled[at], hidden[at], shape, np.array([3.0])) for at in (slice(2), slice(2, 4))
    ]
    found = scores.by_column(scores.Sums.total(halves), shape)
    expected = {
        "mae": 1,
        "mse": 5 / 3,
        "rmse": (5 / 3) ** 0.5,
        "d2": 1 - 5 / (9 + 4 + 16),
        "variance_ratio": 54.75 / 62,
    }
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)


def test_mechanisms_hide_what_they_say():
    values = np.random.default_rng(0).normal(size=(20_000, 4))
    mcar, mar, mnar = (hide(values, mechanism) for mechanism in ("mcar", "mar", "mnar"))
    assert [mcar.mean(), mar[:, 1:].mean(), mnar.mean()] == pytest.approx([0.2] * 3, abs=0.01)
    assert not mar[:, 0].any()
    # The mean of the first and of the second column, where the second is hidden.
    shifts = [values[mask[:, 1], :2].mean(axis=0) for mask in (mcar, mar, mnar)]
    np.testing.assert_allclose(shifts, [[0, 0], [0.56, 0], [0, 0.56]], atol=0.06)
    by_row = hide(values, "mcar", 0.35, per_row=True).sum(axis=1)
    assert (by_row.max(), by_row.mean()) == (1, pytest.approx(0.35, abs=0.01))


def test_borrowed_patterns_keep_a_panel_together():
    values = np.random.default_rng(0).normal(size=(5000, 4))
    values[::5, 2:] = np.nan
    hidden = hide(values, "patterns", 0.1)
    assert not hidden[:, :2].any()
    assert (hidden[:, 2] == hidden[:, 3]).all()
    assert hidden.sum() / (values == values).sum() == pytest.approx(0.1, abs=0.015)


def test_methods_are_ranked_with_their_spread(capsys):
    frame = correlated(400)[1].assign(side=lambda table: np.where(table.x0 > 50, "up", "down"))
    ranking = lsi_spark.evaluate(frame, ["mean", "em"], mechanism="mcar", repeats=3).set_index("method")
    assert list(ranking.index) == ["em", "mean"]
    assert ranking.rmse["mean"] == pytest.approx(1, abs=0.1)
    assert ranking.variance_ratio["mean"] == pytest.approx(0.9, abs=0.03)
    assert ranking.accuracy["em"] > ranking.accuracy["mean"]
    assert ranking.correlation_error["em"] < ranking.correlation_error["mean"]
    assert (ranking.rmse_sd > 0).all()
    assert "rmse_sd" in capsys.readouterr().out


def test_hidden_cells_are_hidden_from_the_fit():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)))
    assert lsi_spark.evaluate(noise, ["knn"], k=1).rmse[0] > 1


def test_spark_scores_equal_the_local_ones(spark):
    holed = correlated(200, columns=3)[1]
    local, on_spark = (lsi_spark.evaluate(f, ["linear"], by_column=True) for f in (holed, spark.createDataFrame(holed)))
    pd.testing.assert_frame_equal(on_spark, local)


def test_a_bad_trial_is_refused():
    with pytest.raises(SettingsError, match=r"(?s)Did you mean 'knn'.*rate"):
        lsi_spark.evaluate(correlated(20)[1], ["kNN"], rate=10)


def profiled_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(120, 10, (200, 3)), columns=["a", "b", "pressure"]).assign(
        ward=["x", "Unknown"] * 100
    )
    frame.loc[:59, ["a", "b"]], frame.loc[50:69, "pressure"], frame.loc[100:104, "pressure"] = np.nan, np.nan, -999
    return frame


@pytest.mark.parametrize("sample_rows", [None, 50])
def test_profile_counts_are_exact_whatever_the_sample(engine, sample_rows):
    frame = profiled_table()
    profile = lsi_spark.profile(engine.spark.createDataFrame(frame) if engine.spark else frame, sample_rows=sample_rows)
    assert profile.columns.gaps.tolist() == [60, 60, 20, 0]
    assert profile.by_row.to_numpy().tolist() == [[0, 130], [1, 10], [2, 50], [3, 10]]
    assert "leave 130 of 200 rows" in str(profile)


def test_profile_finds_patterns_panels_and_codes():
    profile = lsi_spark.profile(profiled_table())
    assert profile.patterns[["missing", "rows"]][:2].to_numpy().tolist() == [[[], 130], [["a", "b"], 50]]
    assert profile.together == [["a", "b"]]
    assert profile.pairs.loc["a"].tolist() == [140, 140, 130, 140]
    assert profile.sentinels == {"pressure": [-999], "ward": ["Unknown"]}


def test_evaluate_hides_what_the_table_lacks_and_breaks_errors_down(engine, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": rng.choice(["quiet", "noisy"], 2000), "age": rng.normal(size=2000)})
    frame["lab"] = pd.Series(rng.normal(size=2000) * np.where(frame.site == "noisy", 3, 1)).mask(rng.random(2000) < 0.3)
    given = engine.spark.createDataFrame(frame) if engine.spark else frame
    found = lsi_spark.evaluate(
        given, ["mean"], by="site", by_column=True, exclude="site", report=tmp_path / "page.html"
    )
    assert set(found.column) == {"lab"}
    assert found.set_index("site").rmse.to_dict() == pytest.approx({"quiet": 1, "noisy": 3}, rel=0.2)
    assert "By site" in (tmp_path / "page.html").read_text()
