"""The published methods, against scikit-learn, NumPy and cases worked by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.impute import KNNImputer, SimpleImputer

import lsi_spark
from lsi_spark.methods import knn
from tests.tables import correlated, scaled_error


def impute(frame, **settings):
    return lsi_spark.impute(frame, round_whole=False, progress=False, **settings)


def limited(values, frame):
    return np.clip(values, frame.min().to_numpy(), frame.max().to_numpy())


@pytest.mark.parametrize(("method", "strategy"), [("mean", "mean"), ("median", "median"), ("mode", "most_frequent")])
def test_statistics_equal_simple_imputer(method, strategy):
    holed = correlated(300)[1].round()
    np.testing.assert_allclose(impute(holed, method=method), SimpleImputer(strategy=strategy).fit_transform(holed))


def test_the_mean_is_the_whole_tables_and_not_the_samples():
    holed = correlated(3000)[1]
    np.testing.assert_allclose(impute(holed, method="mean", sample_rows=50), holed.fillna(holed.mean()))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_knn_equals_knn_imputer_whatever_the_scale_and_offset(weights):
    holed = correlated(300, missing=0.3)[1].dropna(how="all") + np.array([0, 1e6, 0, 0, -1e5, 0])
    centre, spread = holed.mean().to_numpy(), holed.std(ddof=0).to_numpy()
    expected = KNNImputer(n_neighbors=7, weights=weights).fit_transform((holed - centre) / spread)
    filled = impute(holed, method="knn", k=7, weights=weights)
    np.testing.assert_allclose((filled - centre) / spread, expected, atol=5e-3)


@pytest.mark.parametrize(
    ("distance", "options"), [("manhattan", {"metric": "cityblock"}), ("minkowski", {"metric": "minkowski", "p": 3})]
)
def test_other_distances_equal_scipy(distance, options):
    truth = correlated(200)[0]
    holed = truth.assign(x0=truth.x0.mask(truth.index < 20))
    z = ((truth - truth.mean()) / truth.std(ddof=0)).to_numpy()[:, 1:]
    apart = cdist(z[:20], z[20:], **options)
    nearest = apart.argsort(axis=1)[:, :5]
    expected = np.average(truth.x0.to_numpy()[20:][nearest], axis=1, weights=1 / np.take_along_axis(apart, nearest, 1))
    np.testing.assert_allclose(impute(holed, method="knn", k=5, distance=distance).x0[:20], expected, rtol=1e-6)


def test_hamming_counts_differences_and_not_their_size():
    frame = pd.DataFrame({"a": [1, 1, 1.1], "b": [5, 5, 5.1], "c": [9, 900, 9.1], "y": [None, 10.5, 20.5]})
    assert impute(frame, method="knn", k=1, distance="hamming").y[0] == 10.5


def test_knn_votes_for_a_category_and_counts_a_gap_with_no_donor():
    frame = pd.DataFrame({"x": [0, 0.1, 0.2, 5, 5.1, 5.2, 5.3, 0.05, None], "ward": [*"aaabbbb", None, None]})
    result = lsi_spark.fit(frame, method="knn", k=3).run(frame)
    assert result.data.ward[7:].tolist() == ["a", "b"]
    assert result.summary().counts["fell_back"] == 2


def test_knn_says_whether_it_was_exact(monkeypatch):
    truth, holed = correlated(2500)
    exact = lsi_spark.fit(holed, method="knn")
    monkeypatch.setattr(knn, "EXACT_ROWS", 1000)
    clustered = lsi_spark.fit(holed, method="knn")
    assert "was exact" in exact.summary.notes[0]
    assert "inside clusters" in clustered.summary.notes[0]
    assert clustered.summary.facts["clusters"] > 1
    assert scaled_error(clustered.transform(holed), truth, holed) < 1.05 * scaled_error(
        exact.transform(holed), truth, holed
    )


def test_linear_uses_the_best_predictor_that_the_row_has():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    frame = pd.DataFrame({"y": y, "best": 3 * y + rng.normal(0, 0.3, 200), "next": rng.normal(0, 1, 200) - y})
    frame.loc[:2, "y"], frame.loc[1:2, "best"], frame.loc[2, "next"] = np.nan, np.nan, np.nan
    rest = frame[3:]
    lines = [np.polyval(np.polyfit(rest[name], rest.y, 1), frame[name][at]) for at, name in enumerate(["best", "next"])]
    result = lsi_spark.fit(frame, method="linear").run(frame)
    np.testing.assert_allclose(result.data.y[:3], [*lines, rest.y.mean()])
    assert result.summary().counts["fell_back"] == 3


def test_multiple_regression_equals_least_squares():
    holed = correlated(300)[1]
    expected = holed.copy()
    for name in holed:
        x, known = np.c_[np.ones(300), holed.fillna(holed.mean()).drop(columns=name)], holed[name].notna()
        expected.loc[~known, name] = x[~known] @ np.linalg.lstsq(x[known], holed[name][known], rcond=None)[0]
    np.testing.assert_allclose(
        impute(holed, method="multiple-regression"), limited(expected.to_numpy(), holed), rtol=1e-5
    )


def test_em_finds_the_maximum_likelihood_line_when_gaps_depend_on_x():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    frame = pd.DataFrame(
        {"x": x, "y": np.where(rng.random(3000) < 0.6 * (x > 0), np.nan, 2 * x + rng.normal(size=3000))}
    )
    known = frame.dropna()
    # With x complete, the likelihood factors, and its maximum is the complete rows' regression line.
    expected = np.polyval(np.polyfit(known.x, known.y, 1), x[frame.y.isna()]).clip(None, known.y.max())
    np.testing.assert_allclose(impute(frame, method="em").y[frame.y.isna()], expected, atol=0.15)


def test_one_published_round_worked_by_hand():
    frame = pd.DataFrame({"x": [0.0, 4.0, 10.0, 1.0], "y": [100.0, 130.0, 200.0, None]})
    # On the min-max scale the gap's row is (0.1, 0): 0.1 from the first row, and the root of 0.18 from the second.
    weights = 1 / np.array([0.1, 0.18**0.5, 1.81**0.5])
    filled = impute(pd.concat([frame] * 3), method="lsi-paper", autoencoder=False, k=9, max_rounds=1)
    np.testing.assert_allclose(filled.y.iloc[3], np.average([100, 130, 200], weights=weights))


def test_the_published_loop_stops_at_gamma_or_at_the_cap():
    holed = correlated(150)[1]
    changes = lsi_spark.fit(holed, method="lsi-paper", gamma=0.0, max_rounds=6).summary.facts["changes"]
    stopped = lsi_spark.fit(holed, method="lsi-paper", gamma=changes[2] * 1.001)
    assert len(changes) == 6
    assert (
        stopped.summary.facts["changes"] == changes[: 1 + next(at for at, c in enumerate(changes) if c <= changes[2])]
    )

    earlier, later = (impute(holed, method="lsi-paper", gamma=0.0, max_rounds=rounds) for rounds in (2, 3))
    moved = ((later - earlier) / (holed.max() - holed.min())).to_numpy()[holed.isna()]
    assert np.sqrt(np.mean(moved**2)) == pytest.approx(changes[2], rel=1e-3)


def test_the_published_loop_stops_when_it_stalls_only_on_a_table_past_its_sample(monkeypatch):
    from lsi_spark.methods import paper

    holed, endless = correlated(150)[1], {"method": "lsi-paper", "gamma": 0.0, "max_rounds": 25}
    assert lsi_spark.fit(holed, **endless).summary.facts["rounds"] == 25
    monkeypatch.setattr(paper, "LOOP_ROWS", 100)
    summary = lsi_spark.fit(holed, **endless).summary
    assert summary.facts["rounds"] < 25
    assert "still changing" in summary.notes[0]
