"""The contract, over random schemas and masks."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import lsi_spark
from lsi_spark.methods import METHODS
from tests.tables import QUICK

MAKERS = {
    "float64": lambda rng, rows: rng.normal(size=rows) * 10.0 ** rng.integers(-8, 12),
    "float32": lambda rng, rows: rng.lognormal(0, 3, rows),
    "Float64": lambda rng, rows: rng.normal(size=rows).round(1),
    "Int8": lambda rng, rows: rng.integers(-128, 128, rows),
    "UInt64": lambda rng, rows: rng.poisson(0.3, rows),
    "int32[pyarrow]": lambda rng, rows: rng.integers(0, 9, rows),
    "boolean": lambda rng, rows: rng.random(rows) < 0.3,
    "object": lambda rng, rows: rng.choice(["a", "B", "None"], rows),
    "string": lambda rng, rows: rng.choice(["yes", "no"], rows),
    "category": lambda rng, rows: rng.choice([10, 20, 70], rows),
    "datetime64[ns]": lambda rng, rows: rng.integers(0, 10**18, rows),
}


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    dtypes=st.lists(st.sampled_from(list(MAKERS)), min_size=1, max_size=6),
    rows=st.sampled_from([1, 2, 5, 12, 40]),
    missing=st.sampled_from([0.0, 0.2, 0.6, 0.95]),
    method=st.sampled_from(METHODS),
    seed=st.integers(0, 1000),
)
def test_any_frame_keeps_its_cells_and_has_no_unreported_gap(dtypes, rows, missing, method, seed):
    rng = np.random.default_rng(seed)
    columns = [pd.Series(MAKERS[dtype](rng, rows)).astype(dtype).mask(rng.random(rows) < missing) for dtype in dtypes]
    frame = pd.concat(columns, axis=1).set_axis(rng.integers(0, 5, rows))
    before = frame.copy()

    model = lsi_spark.fit(frame, method=method, **QUICK)
    filled = model.transform(frame)

    pd.testing.assert_frame_equal(frame, before)
    assert filled.dtypes.equals(frame.dtypes)
    assert filled.index.equals(frame.index)
    for label, summary in zip(frame, model.summary.columns, strict=True):
        known = frame[label].notna().to_numpy()
        assert filled[label][known].tolist() == frame[label][known].tolist()
        if not summary.filled:
            assert summary.reason
            assert filled[label].notna().tolist() == known.tolist()
            continue
        assert filled[label].notna().all()
        if summary.role == "number":
            assert filled[label].between(frame[label].min(), frame[label].max()).all()
        if summary.role == "category":
            assert set(filled[label]) == set(frame[label].dropna())
