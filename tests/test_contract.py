"""What every method promises, on both engines."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import lsi_spark
from lsi_spark.methods import METHODS
from tests.tables import QUICK, Engine, arrow, collected, correlated, scaled_error

ROWS = 240
FILLED = ["lab.value", "LAB.VALUE", "small", "count", "price", "flag", "ward", "nan"]


def mixed_table():
    rng = np.random.default_rng(1)
    level = rng.normal(size=ROWS)

    def holed(values, dtype):
        gaps = rng.random(ROWS) < 0.2
        gaps[7] = True
        return pa.array(values, dtype, mask=gaps)

    return pa.table(
        {
            "patient_id": holed([2**53 + 1 + 2 * at for at in range(ROWS)], pa.int64()),
            "lab.value": holed(1e9 + level + 0.2 * rng.normal(size=ROWS), pa.float64()),
            "LAB.VALUE": holed(np.where(np.arange(ROWS) == 3, np.inf, np.exp(level) * 1e-6), pa.float64()),
            "small": holed(np.float32(level * 3 + rng.normal(size=ROWS)), pa.float32()),
            "count": holed(rng.poisson(np.exp(level + 1)).astype(np.int16), pa.int16()),
            "price": holed([Decimal(f"{10 + value:.2f}") for value in level], pa.decimal128(6, 2)),
            "flag": holed(level > 0.3, pa.bool_()),
            "ward": holed(np.select([level < -0.5, level > 0.5], ["None", "ICU `a`"], "général").tolist(), pa.string()),
            "constant": holed(np.full(ROWS, 4.5), pa.float64()),
            "nan": pa.array(np.where(rng.random(ROWS) < 0.2, np.nan, -level)),
            "never": pa.nulls(ROWS, pa.float64()),
            "born": holed([datetime.date(9999, 1, 1 + at % 28) for at in range(ROWS)], pa.date32()),
            "note": holed([f"seen on day {at} of stay" for at in range(ROWS)], pa.string()),
            "codes": holed([[at, at + 1] for at in range(ROWS)], pa.list_(pa.field("element", pa.int64()))),
        }
    )


def is_gap(column):
    return pc.is_null(column, nan_is_null=pa.types.is_floating(column.type))


@pytest.mark.parametrize("method", METHODS)
def test_only_gaps_change_and_each_is_filled_or_reported(engine, method):
    table = mixed_table()
    model = engine.fit(table, method=method)
    filled = engine.transform(model, table)

    assert filled.schema.names == table.schema.names
    assert filled.schema.types == table.schema.types
    reasons = {column.name: column.reason for column in model.summary.columns if not column.filled}
    assert reasons == {
        "patient_id": "an id",
        "constant": "one observed value, so only its presence is a predictor",
        "never": "no observed value",
        "born": "a date or time",
        "note": "free text",
        "codes": "nested, binary or of mixed types",
    }
    for name in reasons:
        assert filled[name].to_pylist() == table[name].to_pylist()
    for name in FILLED:
        gaps = is_gap(table[name])
        observed, fills = table[name].filter(pc.invert(gaps)).to_pylist(), filled[name].filter(gaps).to_pylist()
        assert filled[name].filter(pc.invert(gaps)).to_pylist() == observed
        finite = [value for value in observed if value != np.inf]
        if name in ("flag", "ward"):
            assert set(fills) <= set(observed)
        else:
            assert all(min(finite) <= value <= max(finite) for value in fills)


@pytest.mark.parametrize("method", METHODS)
def test_a_row_gets_one_fill_in_any_batch_and_any_order(method):
    _, holed = correlated(200)
    _, new = correlated(60, seed=5)
    model = lsi_spark.fit(holed, method=method, **QUICK)
    together = model.transform(new)

    alone = np.vstack([model.transform(new[at : at + 1]) for at in range(8)])
    np.testing.assert_allclose(alone, together[:8], rtol=1e-4)
    np.testing.assert_allclose(model.transform(new.iloc[::-1, ::-1]).iloc[::-1, ::-1], together, rtol=1e-4)
    shuffled = lsi_spark.fit(holed.sample(frac=1, random_state=0), method=method, **QUICK)
    np.testing.assert_allclose(shuffled.transform(new), together, rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_a_row_gets_one_fill_alone_or_in_a_batch_before_and_after_saving(engine, tmp_path, method):
    new = arrow(correlated(60, missing=0.5, seed=5)[1])
    model = engine.fit(arrow(correlated(200)[1]), method=method)
    model.save(tmp_path / "model", donors=tmp_path / "donors")
    together = engine.transform(model, new).to_pandas()
    for filler in (model, lsi_spark.load(tmp_path / "model")):
        np.testing.assert_allclose(engine.transform(filler, new[3:4]).to_pandas(), together[3:4], rtol=1e-4)


@pytest.mark.parametrize("method", ["lsi", "linear", "multiple-regression", "knn", "em"])
def test_a_multivariate_method_beats_the_mean(method):
    truth, holed = correlated(400)
    assert scaled_error(lsi_spark.impute(holed, method=method, **QUICK), truth, holed) < 0.75


@pytest.mark.parametrize("method", METHODS)
def test_spark_gives_the_local_fills_whatever_the_partitioning(spark, method):
    _, holed = correlated(200)
    frame = spark.createDataFrame(holed.assign(row=range(200))).repartition(3)
    on_spark = collected(lsi_spark.impute(frame, id="row", method=method, **QUICK)).sort_by("row")
    np.testing.assert_allclose(
        on_spark.to_pandas()[holed.columns], lsi_spark.impute(holed, method=method, **QUICK), rtol=1e-4
    )


degenerate_tables = pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"a": pa.array([], pa.float64()), "b": pa.array([], pa.string())}, {"a": [], "b": []}),
        ({"a": [1.5], "b": pa.array([None], pa.string())}, {"a": [1.5], "b": [None]}),
        ({"a": [1.5, None], "b": [None, "x"]}, {"a": [1.5, None], "b": [None, "x"]}),
        ({"a": [0.0] * 30 + [None], "b": ["no"] * 30 + [None]}, {"a": [0.0] * 31, "b": ["no"] * 31}),
        ({"a": [3] + [2] * 29 + [None]}, {"a": [3] + [2] * 30}),
        ({"a": [False] * 30 + [None], "b": ["no"] * 30 + [None]}, {"a": [False] * 31, "b": ["no"] * 31}),
        ({"a": [1.5, 2.5] * 10, "b": ["x", "y"] * 10}, {"a": [1.5, 2.5] * 10, "b": ["x", "y"] * 10}),
    ],
    ids=["no rows", "one row", "nothing shared", "identical rows", "one column", "no numbers", "no gaps"],
)


@degenerate_tables
@pytest.mark.parametrize("method", METHODS)
def test_degenerate_tables(method, given, expected):
    assert Engine(None).impute(pa.table(given), method=method).to_pydict() == expected


@degenerate_tables
@pytest.mark.parametrize("method", ["lsi", "knn"])
def test_degenerate_tables_on_spark(spark, method, given, expected):
    assert Engine(spark).impute(pa.table(given), method=method).to_pydict() == expected


def test_no_rows_on_spark(spark):
    empty = spark.createDataFrame([], "a double, b string")
    filled = lsi_spark.impute(empty)
    assert (filled.count(), filled.schema) == (0, empty.schema)


@pytest.mark.parametrize("method", METHODS)
def test_more_columns_than_rows(engine, method):
    truth, holed = correlated(30, columns=80)
    filled = engine.impute(arrow(holed), method=method).to_pandas()
    assert ((holed.min() <= filled) & (filled <= holed.max())).all().all()
    assert method not in ("lsi", "em", "knn", "linear") or scaled_error(filled, truth, holed) < 0.75


@pytest.mark.parametrize("method", METHODS)
def test_new_rows_with_an_unseen_level_and_no_gaps(engine, method):
    _, holed = correlated(100, columns=3)
    model = engine.fit(arrow(holed.assign(site=["a", "b"] * 50)), method=method, indicators=True)
    new = pa.table({"x0": [50.0], "x1": [50.0], "x2": [50.0], "site": ["new"]})
    assert engine.transform(model, new).to_pylist() == [
        new.to_pylist()[0] | dict.fromkeys(["x0_imputed", "x1_imputed", "x2_imputed", "site_imputed"], False)
    ]
    assert engine.counts(model, new)["unknown_levels"] == 1


@pytest.fixture(scope="module")
def clustered():
    """(with gaps, its default model): several clusters, trees, mixtures and a network."""
    truth, holed = correlated(4500, columns=4)
    holed["band"] = pd.Series(np.where(truth.x0 > 50, "high", "low")).mask(truth.index % 6 == 0)
    return holed, lsi_spark.fit(holed, progress=False)


def test_the_default_effort_keeps_the_contract(engine):
    table = mixed_table()
    filled = engine.impute(table, effort="default")
    assert filled.schema.types == table.schema.types
    for name in FILLED:
        observed = pc.invert(is_gap(table[name]))
        assert filled[name].filter(observed).to_pylist() == table[name].filter(observed).to_pylist()
        assert not pc.any(is_gap(filled[name])).as_py()


def test_at_the_default_effort_a_row_gets_one_fill_by_every_route(spark, clustered, monkeypatch, tmp_path):
    holed, model = clustered
    assert model.summary.facts["clusters"] > 1
    assert model.summary.facts["tree_columns"] > 0
    together = model.transform(holed)
    model.save(tmp_path / "model", donors=tmp_path / "donors")
    pd.testing.assert_frame_equal(lsi_spark.load(tmp_path / "model").transform(holed[6:7]), together[6:7], rtol=1e-5)
    for most_cells in (10**6, 0):
        monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", most_cells)
        pd.testing.assert_frame_equal(Engine(spark).transform(model, arrow(holed)).to_pandas(), together, rtol=1e-5)


def test_the_engines_fit_alike_where_only_their_clusters_differ(spark, clustered):
    holed, local = clustered
    frame = Engine(spark).frame(arrow(holed)).repartition(3)
    on_spark, truth = lsi_spark.fit(frame, progress=False), correlated(4500, columns=4)[0]
    assert on_spark.summary.facts["clusters"] > 1
    errors = [scaled_error(model.transform(holed), truth, holed) for model in (on_spark, local)]
    assert errors[0] == pytest.approx(errors[1], rel=0.01)
    alone = [lsi_spark.Model(model.fitted.without_donors()).transform(holed) for model in (on_spark, local)]
    pd.testing.assert_frame_equal(*alone, rtol=1e-5)
