"""From events to one row for each patient and step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.numerics.arrays import Array, Positions, blocks
from lsi_spark.numerics.timeline import latest
from lsi_spark.schema.cells import plain
from lsi_spark.schema.events import KEYS, Extract, add_counts, count_events, format_numbers
from lsi_spark_udfs.batching import Batches, at_least, whole_groups

# More empty steps than this end a stay, so that a birth date or a later admission does not add years of rows.
MOST_EMPTY_STEPS = 200
BATCH_CELLS = 2_000_000
TYPES = {"number": pa.float64(), "limited": pa.string(), "text": pa.string(), "count": pa.int32()}
CELL_KEYS = ["column", "row"]
COMPACT = {"key": pa.int64(), "time": pa.float64(), "column": pa.int32(), "number": pa.float64(), "text": pa.string()}


@dataclass(frozen=True)
class Pivot:
    extract: Extract
    places: pd.Series  # as in Variables
    kinds: Array  # of each column
    is_static: Array  # of each column: whether an untimed event holds in all of its patient's rows
    every: float | None  # in the time's own units, or in hours for dates
    combine: str
    schema: pa.Schema  # the patient, the time, and then the columns


def survey(extract: Extract, batches: Batches) -> pd.DataFrame | None:
    return merge_surveys([count_events(extract.read(batch)) for batch in filter(len, at_least(BATCH_CELLS, batches))])


def merge_surveys(parts: Sequence[pd.DataFrame | None]) -> pd.DataFrame | None:
    found = [part for part in parts if part is not None]
    return add_counts(found) if found else None


def compact(pivot: Pivot, batches: Batches) -> Iterator[pa.RecordBatch]:
    """The patient and the time as they were typed, and then COMPACT. "<5" has both its text and the number 5."""
    extract = pivot.extract
    for batch in filter(len, at_least(BATCH_CELLS, batches)):
        events = extract.read(batch)
        found = pivot.places.index.get_indexer(pd.MultiIndex.from_frame(events[KEYS]))
        column = np.r_[pivot.places.to_numpy(), -1][found]
        kind = np.r_[pivot.kinds, [""]][column]
        text = events["text"].where((kind == "text") | events["is_censored"])
        has_value = events["number"].notna() | text.notna() | (kind == "count")
        own = [events["patient"], events["time"], column, events["number"].fillna(events["limit"]), text]
        arrays = [pa.array(part, dtype, from_pandas=True) for part, dtype in zip(own, COMPACT.values(), strict=True)]
        typed = [plain(batch.column(name)) for name in (extract.patient, extract.time)]
        # An event whose value is of no use still shows that its patient was there at that time.
        arrays[2] = pc.if_else(pa.array(has_value), arrays[2], pa.scalar(-1, pa.int32()))
        yield pa.RecordBatch.from_arrays([*typed, *arrays], ["patient", "moment", *COMPACT]).filter(
            pa.array(events["is_placed"])
        )


def widen(pivot: Pivot, batches: Batches) -> Iterator[pa.RecordBatch]:
    """The batches are sorted by `key`."""
    for batch in whole_groups(at_least(BATCH_CELLS // 2, batches), "key"):
        events = batch.select(list(COMPACT)).to_pandas().sort_values(["key", "time", "number", "text"])
        times = events["time"].to_numpy()
        # Rounded first, as a date in hours is a hair off the step that it starts.
        events["step"] = times if pivot.every is None else np.floor((times / pivot.every).round(7))
        events["is_static"] = _find_static_events(events, pivot.is_static)
        rows = _rows(events, pivot.every is not None)
        cells = _cells(events, rows, pivot)
        for part in blocks(len(rows), len(pivot.kinds), BATCH_CELLS):
            own = rows[part]
            time = _times(pivot, batch.column("moment").take(own["event"].to_numpy()), own["step"].to_numpy())
            arrays = [
                batch.column("patient").take(own["event"].to_numpy()),
                time,
                *_columns(cells, part.start, len(own), pivot),
            ]
            yield pa.RecordBatch.from_arrays(arrays, pivot.schema.names)


def _find_static_events(events: pd.DataFrame, is_static: Array) -> pd.Series:
    """Mark the untimed events that hold in all of their patient's rows: those with no timed event in their column."""
    has_timed_event = events["step"].notna().groupby([events["key"], events["column"]]).transform("any")
    is_static_column = np.r_[is_static, True][events["column"]]
    is_empty = (events["column"] < 0) & events["step"].isna()
    return (is_static_column & ~has_timed_event) | is_empty


def _rows(events: pd.DataFrame, adds_empty_steps: bool) -> pd.DataFrame:
    """Each row's `key`, `step`, and an `event` of its patient. Untimed events that are not static have a null step."""
    needs_row = ~events["is_static"]
    needs_row |= ~needs_row.groupby(events["key"]).transform("any")
    firsts = events.loc[needs_row, ["key", "step"]].drop_duplicates()
    rows = firsts.rename_axis("event").reset_index()
    if not adds_empty_steps:
        return rows
    until_next = -rows.groupby("key")["step"].diff(-1)
    copies = until_next.where(until_next <= MOST_EMPTY_STEPS + 1, 1).to_numpy(np.int64)
    rows = rows.iloc[np.repeat(np.arange(len(rows)), copies)]
    later = np.arange(len(rows)) - latest(np.diff(rows.index, prepend=-1) != 0)
    return rows.assign(step=rows["step"] + later).reset_index(drop=True)


def _cells(events: pd.DataFrame, rows: pd.DataFrame, pivot: Pivot) -> pd.DataFrame:
    """By column and row: the combined `number`, the `text` that is used if that is null, and the `count` of events."""
    events = events[events["column"] >= 0]
    row_keys = rows[["key", "step"]].rename_axis("row").reset_index()
    static_events = events[events["is_static"]].merge(row_keys[["key", "row"]], on="key")
    other_events = events[~events["is_static"]].merge(row_keys, on=["key", "step"])  # pandas matches null steps
    events = pd.concat([static_events, other_events], ignore_index=True)
    is_text = pivot.kinds[events["column"]] == "text"
    is_label = is_text & events["text"].isna()
    events.loc[is_label, "text"] = format_numbers(events["number"][is_label].to_numpy()).to_numpy(False)
    is_censored = ~is_text & events["text"].notna()
    events["exact"] = events["number"].mask(is_censored)
    by_cell = events.groupby(CELL_KEYS)
    label = "first" if pivot.combine == "first" else "last"
    cells = by_cell.agg(number=("exact", pivot.combine), text=("text", label), count=("row", "size"))
    if is_censored.any() and pivot.combine not in ("mean", "median"):
        has_censored = is_censored.groupby([events["column"], events["row"]]).transform("any")
        texts = _combine_censored(events[has_censored], pivot.combine)
        cells.loc[texts.index, "number"] = np.nan
        cells.loc[texts.index, "text"] = texts
    return cells.reset_index()


def _combine_censored(events: pd.DataFrame, combine: str) -> pd.Series:
    """Combine the events of cells that have a result such as "<5". Return text by column and row."""
    signs = events["text"].str[0].map({"<": -1, "≤": -1, ">": 1, "≥": 1}).fillna(0)
    events = events.assign(sign=signs, text=events["text"].fillna(_format_series(events["number"])))
    if combine != "sum":
        ordered = events.sort_values(["number", "sign"], kind="stable") if combine in ("min", "max") else events
        return ordered.groupby(CELL_KEYS)["text"].agg("first" if combine in ("first", "min") else "last")
    sums = events.groupby(CELL_KEYS).agg(
        total=("number", "sum"),
        low=("sign", "min"),
        high=("sign", "max"),
        text=("text", "last"),
        count=("sign", "size"),
    )
    totals = _format_series(sums["total"])
    # The sum of a lower and an upper limit has no bound.
    texts = ("<=" + totals).where(sums["high"] <= 0, (">=" + totals).where(sums["low"] >= 0))
    return texts.where(sums["count"] > 1, sums["text"])


def _format_series(numbers: pd.Series) -> pd.Series:
    return pd.Series(format_numbers(numbers.to_numpy()).to_numpy(False), numbers.index)


def _columns(cells: pd.DataFrame, start: int, rows: int, pivot: Pivot) -> Iterator[pa.Array]:
    cells = cells[cells["row"].between(start, start + rows - 1)]
    ends, row = cells["column"].searchsorted(np.arange(len(pivot.kinds) + 1)), cells["row"].to_numpy() - start
    numbers, counts = pa.array(cells["number"], pa.float64()), pa.array(cells["count"], pa.int32())
    texts = pa.array(cells["text"], pa.string(), from_pandas=True)
    for kind, first, last in zip(pivot.kinds, ends, ends[1:], strict=False):
        own, at = slice(first, last), np.full(rows, -1)
        at[row[own]] = np.arange(last - first)
        values = {"number": numbers, "count": counts}.get(kind, texts)[own]
        values = pc.coalesce(format_numbers(numbers[own]), values) if kind == "limited" else values
        column = values.take(pa.array(at, mask=at < 0))
        yield column.fill_null(0) if kind == "count" else column


def _times(pivot: Pivot, typed: pa.Array, steps: Positions) -> pa.Array:
    dtype = pivot.schema.field(1).type
    if pivot.every is None:
        return typed
    starts = pa.array((steps * pivot.every).round(9), from_pandas=True)
    if pa.types.is_temporal(dtype):
        return pc.multiply(pc.round(pc.multiply(starts, 3.6e6)).cast(pa.int64()), 1000).cast(dtype)
    return starts.cast(dtype)
