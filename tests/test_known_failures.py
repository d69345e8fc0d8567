"""Inputs that have broken other imputers, on both engines. The rest are in test_contract.py and test_memory.py."""

import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark.methods import METHODS
from tests.tables import DONOR_METHODS, QUICK, Engine, arrow, correlated, scaled_error

STATISTICS = ("mean", "median", "mode")


@pytest.mark.parametrize("method", METHODS)
def test_hard_rows_and_all_options_at_once(engine, method):
    truth, holed = correlated(120, columns=4)
    holed["stage"] = pd.Series(np.digitize(truth.x0, [49.5, 50.5]) * 10 + 10).mask(truth.index % 7 == 0)
    holed["alive"], holed["never"] = np.where(truth.index % 10 == 0, "no", "yes"), np.nan
    holed["scarce"] = truth.x1.where(truth.index < 3)  # fewer donors than k, and seldom the nearest rows
    options = {
        "k": 200,
        "categories": "stage",
        "keep_empty": {"x2": {"alive": ["no"]}},
        "bounds": {"x0": [49, 51], "never": [0, 1]},
        "indicators": True,
        "intervals": 0.8,
    }
    twins = pd.concat([holed, holed[:20].assign(x3=np.nan)], ignore_index=True)  # donors at distance zero
    model = engine.fit(arrow(twins), method=method, **options)
    new = twins.iloc[[1]].fillna(50.0).assign(stage=99.0)  # no gap to fill, and a level that is new
    result = engine.transform(model, arrow(pd.concat([twins, new]))).to_pandas()
    filled, last = result[:-1], result.iloc[-1]

    assert filled[["x0", "x1", "x3", "scarce"]].notna().all().all()
    assert filled.x2.isna().equals(twins.x2.isna() & (twins.alive == "no"))
    assert filled.x0[twins.x0.isna()].between(49, 51).all()
    assert filled.scarce.between(holed.scarce.min(), holed.scarce.max()).all()
    assert set(filled.stage) == {10, 20, 30}
    assert filled.never.isna().all()
    assert filled.x1_imputed.equals(twins.x1.isna())
    assert (last.stage, last.filter(like="_imputed").any()) == (99, False)
    assert (filled.x1[twins.x1.isna()].nunique() == 1) == (method in STATISTICS)


@pytest.fixture(scope="module")
def sites():
    """(truth, with gaps): only the first of six far-apart sites measured `rare`, which follows `lab` everywhere."""
    rng = np.random.default_rng(0)
    site, lab = np.repeat(np.arange(6), 2000), rng.normal(size=12_000)
    truth = pd.DataFrame(rng.normal(size=(12_000, 3)) + 100 * site[:, None]).add_prefix("place")
    truth = truth.assign(lab=lab, rare=5 + lab + 0.1 * rng.normal(size=12_000))
    return truth, truth.assign(rare=truth.rare.where(site == 0))


@pytest.mark.parametrize("method", METHODS)
def test_the_search_widens_for_a_column_that_no_near_row_has(engine, sites, method):
    holed = sites[1]
    model = engine.fit(arrow(holed), method=method, use_donors="always", max_rounds=1, impute_structural=True)
    filled = engine.transform(model, arrow(holed)).to_pandas()
    assert filled.rare.between(holed.rare.min(), holed.rare.max()).all()
    if method in DONOR_METHODS:
        assert model.summary.facts["clusters"] > 2
        assert engine.counts(model, arrow(holed))["fell_back"] == 0
        assert filled.rare.round(6).value_counts().max() < 5000  # and so not the mean


@pytest.mark.parametrize("method", DONOR_METHODS)
def test_borrowed_donors_are_the_same_by_broadcast_by_shuffle_and_after_saving(
    spark, sites, monkeypatch, tmp_path, method
):
    holed = sites[1]
    model = lsi_spark.fit(
        holed, method=method, use_donors="always", impute_structural=True, **QUICK | {"max_rounds": 1}
    )
    model.save(tmp_path / "model", donors=tmp_path / "donors")
    loaded, few = lsi_spark.load(tmp_path / "model"), holed[::100]
    for most_cells in (10**6, 0):
        monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", most_cells)
        np.testing.assert_allclose(Engine(spark).transform(loaded, arrow(few)).to_pandas(), model.transform(few), 1e-6)


def test_borrowed_donors_beat_the_mean(sites):
    truth, holed = sites
    imputed = lsi_spark.impute(holed, method="knn", impute_structural=True, **QUICK)
    assert scaled_error(imputed, truth[["rare"]], holed) < 0.9


@pytest.mark.parametrize("method", DONOR_METHODS)
def test_a_gap_with_no_donor_anywhere_is_a_counted_fallback(engine, method):
    frame = correlated(120, columns=3)[0].assign(patient=np.repeat(np.arange(30), 4))
    frame["rare"] = pd.Series([1.5, 2.5])  # two visits of one patient, who cannot donate to the other two
    model = engine.fit(arrow(frame), method=method, patient="patient", use_donors="always")
    counts = engine.counts(model, arrow(frame))
    assert (counts["filled"], counts["fell_back"]) == (118, 2)


@pytest.mark.parametrize("method", METHODS)
def test_scale_and_offset_change_nothing(engine, method):
    truth, holed = correlated(200, columns=4)
    scale, offset = 2.0 ** np.array([-30, 0, 20, 0]), np.array([0, 1e7, 0, -1e6])
    plain = lsi_spark.impute(holed, method=method, **QUICK)
    moved = (engine.impute(arrow(holed * scale + offset), method=method).to_pandas() - offset) / scale
    if method in ("lsi", "lsi-paper", "em"):  # the values seed the order of the rows that these learn from
        assert scaled_error(moved, truth, holed) == pytest.approx(scaled_error(plain, truth, holed), rel=0.1)
    else:
        np.testing.assert_allclose(moved, plain, rtol=1e-5)
