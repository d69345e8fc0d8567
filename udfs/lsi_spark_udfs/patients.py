"""Steps that see all the rows of a patient together."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from lsi_spark.numerics.arrays import Array, RowsByColumns
from lsi_spark.numerics.hashing import uniforms
from lsi_spark.numerics.timeline import Timeline
from lsi_spark.schema.cells import INTERNAL, CellFormat
from lsi_spark.schema.fills import appended
from lsi_spark.schema.history import History
from lsi_spark.schema.times import read_times
from lsi_spark_udfs.batching import Batches, at_least, packed_rows, split_groups, whole_groups
from lsi_spark_udfs.filling import BATCH_CELLS, KNOWN, SERIES
from lsi_spark_udfs.grouping import signed

PATIENT_KEY, TIME_KEY, CONTENT_KEY, PRECEDENCE = (
    f"{INTERNAL}{name}" for name in ("patient", "time", "content", "precedence")
)
ORDER = [PATIENT_KEY, TIME_KEY, CONTENT_KEY]
KEYS = [pa.field(name, pa.float64() if name == TIME_KEY else pa.int64()) for name in (*ORDER, PRECEDENCE)]
# A longer record, such as that of a placeholder id, is read in parts, so that it cannot exhaust a task.
MOST_PATIENT_ROWS, MOST_PATIENT_CELLS = 20_000, 4_000_000

SeriesEstimates = Callable[[RowsByColumns, Timeline], Array]


def add_keys(history: History, cell_format: CellFormat, batches: Batches) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        rows = history.layout.read(batch, cell_format).rows
        times = read_times(batch, history.time, cell_format, history.layout.time_levels)
        assert rows.patients is not None
        # Of a patient's rows, the one with the fewest gaps fills a static column for them all.
        precedence = (~rows.observed).sum(axis=1) << 48 | (rows.keys >> np.uint64(16)).astype(np.int64)
        keys = signed(rows.patients), np.where(times == times, times, np.inf), signed(rows.keys), precedence
        yield appended(batch, {field.name: pa.array(key) for field, key in zip(KEYS, keys, strict=True)})


def timeline_of(batch: pa.RecordBatch | pa.Table, look_ahead: bool) -> Timeline:
    """Of whole patients, sorted by ORDER."""
    times = batch.column(TIME_KEY).to_numpy()
    return Timeline(batch.column(PATIENT_KEY).to_numpy(), np.where(times < np.inf, times, np.nan), look_ahead)


def add_history(
    history: History, series: SeriesEstimates | None, cell_format: CellFormat, batches: Batches
) -> Iterator[pa.RecordBatch]:
    most_rows = min(MOST_PATIENT_ROWS, MOST_PATIENT_CELLS // max(len(history.layout.columns), 1))
    for batch in whole_groups(at_least(BATCH_CELLS, split_groups(batches, PATIENT_KEY, most_rows)), PATIENT_KEY):
        values, timeline = history.layout.read(batch, cell_format).rows.values, timeline_of(batch, history.look_ahead)
        estimates = {SERIES: packed_rows(series(values, timeline))} if series else {}
        known = {KNOWN: packed_rows(history.known_static(values, timeline))} if history.static else {}
        yield appended(batch, history.predictors(values, timeline) | known | estimates)


def some_patients(share: float, seed: int, batches: Batches) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        keys = batch.column(PATIENT_KEY).to_numpy().view(np.uint64)
        yield batch.filter(pa.array(uniforms(keys, 1, seed)[:, 0] < share))
