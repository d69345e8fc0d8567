"""What `lsi` learns from rows that are not in its sample."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import lsi_spark
from tests.tables import Engine, arrow, correlated, scaled_error

# The network is left out where it would only add time.
SAMPLED = {"effort": "default", "sample_rows": 1000, "autoencoder": False, "progress": False}


def checkerboard(rows, seed=0):
    """`y` is set by which of 144 squares a row lies in, which a thousand rows cannot learn."""
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(0, 12, (2, rows))
    y = np.random.default_rng(0).normal(size=(12, 12))[a.astype(int), b.astype(int)] + rng.normal(0, 0.1, rows)
    truth = pd.DataFrame({"a": a, "b": b, "noise": rng.normal(size=rows), "y": y})
    return truth, truth.assign(y=truth.y.mask(rng.random(rows) < 0.2))


@pytest.mark.parametrize("stage", ["trees", "donors"])
def test_rows_beyond_the_sample_lower_the_error_and_it_is_not_flattered(stage):
    truth, holed = checkerboard(40_000)
    model = lsi_spark.fit(
        holed, use_donors="never" if stage == "trees" else "always", **SAMPLED | {"sample_rows": 3000}
    )
    error = scaled_error(model.transform(holed), truth[["y"]], holed)
    assert error < 0.38
    # A held-out row can also lose `a` or `b`, which no real gap's row has lost.
    assert error < model.summary.to_frame().error["y"] / truth.y.std() < 0.6


def test_executors_fit_the_local_engines_trees_whatever_the_partitioning(spark):
    holed = checkerboard(5000)[1].assign(side=lambda rows: np.where(rows.a > rows.b, "left", "right"))
    local = lsi_spark.fit(holed, use_donors="never", **SAMPLED)
    on_spark = lsi_spark.fit(spark.createDataFrame(holed).repartition(3), use_donors="never", **SAMPLED)
    assert on_spark.summary.facts["tree_rows"] == 5000
    pd.testing.assert_frame_equal(on_spark.transform(holed[:300]), local.transform(holed[:300]), rtol=1e-5)


def test_a_table_that_fills_itself_gets_the_fills_of_any_other_route(spark, monkeypatch):
    from tests.tables import collected

    truth, holed = checkerboard(6000)
    monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", 0)
    frame = Engine(spark).frame(arrow(holed)).selectExpr("*", "'never null' AS note")
    filled = lsi_spark.impute(frame, exclude="note", **SAMPLED)
    assert filled.schema == frame.schema
    expected = lsi_spark.fit(frame, exclude="note", **SAMPLED).transform(holed[:200])
    np.testing.assert_allclose(collected(filled).to_pandas().y[:200], expected.y, rtol=1e-5)
    assert scaled_error(expected, truth[["y"]][:200], holed[:200]) < 0.7


@pytest.mark.parametrize("key", [False, True])
def test_twins_outside_the_sample_do_not_flatter_the_error(key):
    truth, holed = correlated(3000, columns=8)
    joined = pd.concat([holed.assign(**{"visit": copy + 0.5} if key else {}) for copy in range(4)], ignore_index=True)
    model = lsi_spark.fit(joined, **SAMPLED | {"sample_rows": 2000})
    stated = (model.summary.to_frame().error / truth.std()).mean()
    assert stated == pytest.approx(scaled_error(model.transform(joined[:3000]), truth, holed), rel=0.15)


def test_a_much_repeated_row_keeps_its_weight_in_the_trees():
    rng = np.random.default_rng(0)
    few = pd.DataFrame({"dose": rng.integers(0, 2, 6000) + 0.5, "cost": rng.normal(10, 1, 6000), "noise": 0.5})
    table = pd.concat([few, pd.DataFrame({"dose": [0.5] * 27_000, "cost": 0.0, "noise": 0.5})], ignore_index=True)
    gap = pd.DataFrame({"dose": [0.5], "cost": [np.nan], "noise": [0.5]})
    models = lsi_spark.fit(table, use_donors="never", **SAMPLED).fitted.imputer.filler.column_models
    z, _ = models.estimates(gap.to_numpy(), np.zeros((1, 3)), gap.isna().to_numpy())
    assert models.predictors.scaler.restore(z)[0, 1] == pytest.approx(table.cost[table.dose == 0.5].mean(), abs=0.2)


def test_a_line_is_the_conditional_mean_for_every_pattern_of_gaps():
    from lsi_spark.methods.lsi.line import fit_line

    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(4, 4))
    data, covariance = rng.normal(size=(10_000, 4)) @ mixing, mixing.T @ mixing
    line = fit_line(data[:, 0], np.where(rng.random((10_000, 3)) < 0.2, np.nan, data[:, 1:]), np.ones(10_000))
    for seen in ([1], [2, 3], [1, 2, 3]):
        x = np.where(np.isin([1, 2, 3], seen), data[:500, 1:], np.nan)
        expected = data[:500, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen, 0])
        assert np.std(line(x) - expected) < 0.06 * data[:, 0].std()


def test_rare_labs_gain_from_many_weak_flags_and_none_is_worse_than_its_mean():
    rng = np.random.default_rng(0)
    state = rng.normal(size=(6000, 3))
    traits = state @ rng.normal(size=(3, 330)) * 0.6 + 0.7 * rng.normal(size=(6000, 330))
    labs = pd.DataFrame(traits[:, 300:]).add_prefix("lab")
    table = pd.DataFrame(1 * (traits[:, :300] > 1.8)).join(
        labs.where(rng.random(labs.shape) < np.geomspace(0.004, 0.05, 30))
    )
    filled = lsi_spark.fit(table, use_donors="never", **SAMPLED).transform(table[:1000])
    ratios = (filled[labs.columns] - labs).std() / labs.std()
    assert ratios.mean() < 0.8
    assert ratios.max() < 1.1


def test_a_level_without_a_feature_of_its_own_can_be_a_fill(tmp_path):
    rng = np.random.default_rng(0)
    condition = rng.integers(300, size=4000)
    truth = pd.DataFrame({"diagnosis": condition, "drug": (7 * condition + 3) % 300}).astype(str).radd("c")
    holed = truth.assign(drug=truth.drug.mask(gaps := truth.index % 10 == 0), age=rng.normal(60, 9, 4000))
    lsi_spark.fit(holed, effort="fast", use_donors="never", progress=False).save(tmp_path / "model")
    model = lsi_spark.load(tmp_path / "model")
    assert (model.transform(holed).drug == truth.drug)[gaps].mean() > 0.95
    assert model.summary.to_frame().error["drug"] < 0.1


def test_a_wide_table_tracks_only_the_history_that_pays(monkeypatch):
    monkeypatch.setattr("lsi_spark.schema.history.NARROW_COLUMNS", 4)
    rng, who = np.random.default_rng(0), np.repeat(np.arange(100), 5)
    truth = pd.DataFrame(rng.normal(size=(500, 40))).add_prefix("x")
    truth[["x7", "x30"]] = rng.normal(size=(100, 2))[who] + 0.05 * truth[["x7", "x30"]]
    holed = truth.mask(rng.random(truth.shape) < 0.2).assign(who=who, hour=np.arange(500) % 5)
    model, later = lsi_spark.fit(holed, method="em", patient="who", time="hour"), holed.hour > 1
    assert len(model.fitted.imputer.layout.columns) == 42 + 3 * 2
    assert scaled_error(model.transform(holed)[later], truth[["x7", "x30"]][later], holed[later]) < 0.6


def test_a_task_cuts_a_wide_batch_before_it_works_on_it():
    from functools import partial

    from lsi_spark_udfs.filling import fill_batches
    from lsi_spark_udfs.transport import chained

    holed = correlated(16_000, columns=1000)[1]
    imputer = lsi_spark.fit(holed[:50], method="mean").fitted.imputer
    batches = arrow(holed).to_batches()
    tracemalloc.start()
    rows = sum(map(len, chained([partial(fill_batches, imputer.output(), imputer.filler)], batches)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(batches), rows) == (1, 16_000)
    assert peak < 8 * holed.size  # less than one copy of the batch


def test_a_narrow_tables_trees_allow_for_what_each_row_costs_beside_its_cells(monkeypatch):
    monkeypatch.setattr("lsi_spark.methods.lsi.trees_dispatch.TASK_CELLS", 72_000)
    model = lsi_spark.fit(checkerboard(8000)[1], use_donors="never", **SAMPLED)
    assert model.summary.facts["tree_rows"] == pytest.approx(72_000 / (4 + 20), abs=1)
