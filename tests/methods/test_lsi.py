import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from threadpoolctl import threadpool_limits

import lsi_spark
from lsi_spark.errors import PlatformError
from tests.tables import QUICK, Engine, arrow, collected, correlated, scaled_error


def curved(rows, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-2, 2, (2, rows))
    truth = pd.DataFrame({"a": a, "b": b, "c": a * b, "d": np.sin(2 * a), "e": a**2 - b, "f": np.abs(b) + a})
    truth += rng.normal(0, 0.03, truth.shape)
    return truth, truth.mask(rng.random(truth.shape) < 0.15)


@pytest.fixture(scope="module")
def long_table():
    return curved(4000)


def test_it_learns_what_no_linear_model_can_and_knows_its_own_error(long_table):
    truth, holed = long_table
    model = lsi_spark.fit(holed, **QUICK)
    error = scaled_error(model.transform(holed), truth, holed)
    assert error < 0.5 * scaled_error(lsi_spark.impute(holed, method="em"), truth, holed)
    assert 0.7 < (model.summary.to_frame().error / truth.std()).mean() / error < 1.8


def test_clusters_in_a_shuffle_give_the_fills_of_broadcast_donors(spark, long_table, monkeypatch):
    truth, holed = long_table
    engine = Engine(spark)
    model = engine.fit(arrow(holed), sample_rows=1500)
    assert model.summary.facts["clusters"] > 1
    assert model.summary.sample_rows == 1500
    in_memory = model.transform(holed[:300])

    monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", 0)
    frame = engine.frame(arrow(holed.assign(row=range(4000)))).repartitionByRange(3, "row").sortWithinPartitions("row")
    shuffled = collected(model.transform(frame)).to_pandas()

    assert shuffled.row.tolist() == list(range(4000))
    np.testing.assert_allclose(shuffled[holed.columns][:300], in_memory, rtol=1e-6)
    assert scaled_error(shuffled, truth, holed) < 0.45


def test_an_absurd_value_does_not_spoil_the_other_fills():
    truth, holed = correlated(600)
    spoilt = holed.copy()
    spoilt.loc[:1, "x0"] = [1e12, -1e9]
    clean, dirty = (scaled_error(lsi_spark.impute(t, **QUICK)[2:], truth[2:], holed[2:]) for t in (holed, spoilt))
    assert dirty < 1.25 * clean


def test_a_column_that_is_nearly_all_gaps_reaches_the_sample():
    truth, holed = correlated(20_000)
    holed["x1"] = truth.x1.where(truth.index % 200 == 0)
    filled = lsi_spark.impute(holed, sample_rows=600, use_donors="never", **QUICK)
    assert scaled_error(filled, truth[["x1"]], holed) < 0.7


def test_donors_that_do_not_pay_are_dropped_and_the_summary_says_so():
    holed = correlated(9000)[1]
    dropped = lsi_spark.fit(holed, **QUICK)
    assert dropped.fitted.donors is None
    assert "use_donors" in dropped.summary.notes[0]
    assert lsi_spark.fit(holed, use_donors="always", **QUICK).summary.facts["k"] == 16


def test_many_copies_of_a_few_rows_keep_the_sample_bounded():
    frame = pd.DataFrame({"a": [1.5, 2.5, 1.5, 2.5] * 5000, "b": ["x", "y", None, None] * 5000})
    model = lsi_spark.fit(frame, sample_rows=400, **QUICK)
    assert model.summary.sample_rows == 400
    assert model.transform(frame[:4]).b.tolist() == ["x", "y", "x", "y"]


def test_cuda_without_a_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(PlatformError, match="no GPU"):
        lsi_spark.impute(correlated(50)[1], device="cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="Needs a GPU.")
def test_a_gpu_learns_a_curve_and_gives_the_same_fills_for_one_seed(long_table):
    truth, holed = long_table
    bands = truth.apply(lambda column: pd.qcut(column, 13).astype(str)).mask(holed.isna())
    holed = holed.join(bands.add_suffix("_band"))
    first, second = (lsi_spark.impute(holed, device="cuda", **QUICK) for _ in range(2))
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert scaled_error(first, truth, holed) < 0.5


@pytest.mark.parametrize("method", ["lsi", "lsi-paper"])
def test_an_executor_fills_without_torch_or_pyspark(tmp_path, method):
    import pickle
    from functools import partial

    from lsi_spark_udfs.filling import fill_batch

    holed = correlated(100)[1]
    model = lsi_spark.fit(holed.assign(high=holed.x0 > 50), method=method, progress=False, max_rounds=2)
    holed["high"] = pd.array([None] * 100, "boolean")
    task = partial(fill_batch, model.fitted.imputer.output(), model.fitted.pool, arrow(holed).to_batches()[0])
    (tmp_path / "task").write_bytes(pickle.dumps(task))
    script = "import pickle, sys; b = pickle.load(open(sys.argv[1], 'rb'))();"
    script += "print(b['x0'].null_count, {'torch', 'pyspark'} & set(sys.modules))"
    ran = subprocess.run([sys.executable, "-c", script, tmp_path / "task"], capture_output=True, text=True, check=True)
    assert ran.stdout == "0 set()\n"


def test_one_thread_and_two_give_the_same_fills():
    _, holed = correlated(1200)
    fills = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            fills.append(lsi_spark.impute(holed, progress=False))
    np.testing.assert_allclose(*fills, atol=0.05)
