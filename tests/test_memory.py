"""No method builds a matrix of all pairs of rows, on the driver or in a task. `make test-large` runs the full size."""

import tracemalloc
import weakref
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lsi_spark
from lsi_spark.methods import METHODS
from lsi_spark.methods.lsi.blend import Blend
from lsi_spark_udfs import grouping
from tests.tables import DONOR_METHODS, QUICK, correlated

SETTINGS = QUICK | {"use_donors": "always", "max_rounds": 1}


@pytest.fixture
def peak_bytes(engine, tmp_path, monkeypatch):
    """Fills a table, checks that no gap is left, and returns the most that one process held in NumPy arrays."""

    def traced(steps, batches):
        from lsi_spark_udfs.transport import chained  # in the worker, which has the real one

        tracemalloc.start()
        try:
            yield from chained(steps, batches)
            (tmp_path / f"task-{uuid4()}").write_text(str(tracemalloc.get_traced_memory()[1]))
        finally:
            tracemalloc.stop()

    def measure(holed, method, **more):
        if engine.spark:
            monkeypatch.setattr("lsi_spark_udfs.transport.chained", traced)
            holed.to_parquet(tmp_path / "holed", row_group_size=-(-len(holed) // 4))
        table = engine.spark.read.parquet(str(tmp_path / "holed")) if engine.spark else holed
        tracemalloc.start()
        try:
            filled = lsi_spark.impute(table, method=method, **SETTINGS | more)
            whole_rows = filled.dropna().count() if engine.spark else len(filled.dropna())
            driver = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        tasks = [int(file.read_text()) for file in tmp_path.glob("task-*")]
        assert (whole_rows, bool(tasks)) == (len(holed), bool(engine.spark))
        return max([driver, *tasks])

    return measure


@pytest.mark.parametrize("method", METHODS)
def test_one_huge_cluster_of_identical_rows(peak_bytes, method):
    holed = correlated(20_000, columns=3, missing=0.02)[1] * 0 + 1.5
    holed.iloc[0] = 2.5  # A column with one observed value is not imputed.
    assert peak_bytes(holed, method) < len(holed) ** 2  # a quarter of a float32 matrix


@pytest.mark.parametrize("method", DONOR_METHODS)
def test_distinct_rows_through_the_shuffle(peak_bytes, monkeypatch, method):
    monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", 0)
    holed = correlated(20_000, columns=3, missing=0.02)[1]
    assert peak_bytes(holed, method) < len(holed) ** 2


@pytest.fixture(scope="module")
def large_table():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((356_000, 5), np.float32) @ rng.standard_normal((5, 247), np.float32)
    values += rng.standard_normal(values.shape, np.float32)
    values[:, :3][rng.random((len(values), 3)) < 0.05] = np.nan
    return pd.DataFrame(values).add_prefix("x")


@pytest.mark.large
@pytest.mark.timeout(900)
@pytest.mark.parametrize("method", METHODS)
def test_356_000_rows_of_247_columns(peak_bytes, large_table, method):
    assert peak_bytes(large_table, method) < 5 * 8 * large_table.size  # 3.5 GB; a float32 for each pair is 507 GB


def test_the_default_effort_on_rows_beyond_its_sample(peak_bytes, monkeypatch):
    monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", 0)
    holed = correlated(20_000, columns=3, missing=0.02)[1]
    assert peak_bytes(holed, "lsi", effort="default", sample_rows=1000) < len(holed) ** 2


def test_a_wide_batch_is_routed_in_bounded_parts(monkeypatch):
    monkeypatch.setattr("lsi_spark_udfs.grouping.BATCH_CELLS", 40_000)
    monkeypatch.setattr("lsi_spark_udfs.grouping.RECORD_CELLS", 10_000, raising=False)
    holed = correlated(6000, columns=40)[1]
    fitted = lsi_spark.fit(holed, **SETTINGS).fitted
    batch, known = pa.RecordBatch.from_pandas(holed), (fitted.imputer.layout, fitted.rows.cell_format)
    names = [*batch.schema.names, *grouping.DONORS.names]
    for parts in (
        list(grouping.route_both(*known, fitted.imputer.filler, names, [batch])),
        list(grouping.route_donors(*known, fitted.imputer.filler, (), [batch])),
    ):
        assert sum(map(len, parts)) >= 2 * len(holed)
        assert max(map(len, parts)) <= 1000


def test_a_task_holds_the_donors_of_one_group_at_a_time(monkeypatch):
    holed = correlated(3000, columns=4)[1]
    fitted = lsi_spark.fit(holed, **SETTINGS).fitted
    method, output = fitted.imputer.filler, fitted.imputer.output(fitted.rows.cell_format)
    batch, prepare, groups, held = pa.RecordBatch.from_pandas(holed), type(method).with_donors, [], []

    def watched(self, donors):
        held.append(sum(group() is not None for group in groups))
        groups.append(weakref.ref(prepared := prepare(self, donors)))
        return prepared

    monkeypatch.setattr(type(method), "with_donors", watched)
    names = [*batch.schema.names, *grouping.DONORS.names]
    routed = pa.Table.from_batches(grouping.route_both(output.layout, output.cell_format, method, names, [batch]))
    in_order = routed.sort_by([(name, "ascending") for name in grouping.ORDER]).to_batches()
    assert sum(map(len, grouping.fill_groups(output, method, in_order))) == len(holed)
    assert len(held) > 1 and not any(held)


def test_a_blend_copies_only_a_few_rows_of_its_estimates():
    estimates = np.ones((4, 2000, 1000), np.float32)
    tracemalloc.start()
    blended = Blend(np.zeros((5, 1000), np.float32), np.zeros((5, 2), np.float32), 3.0)(estimates, estimates[:2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(blended, 0.8, rtol=1e-6)
    assert peak < estimates.nbytes
