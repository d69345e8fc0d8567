"""Tasks that read and write Parquet themselves must agree with Spark's own reader and writer."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lsi_spark import io
from lsi_spark.engines.files import as_table, write_table
from lsi_spark.errors import InputError
from lsi_spark.io.parquet import task_reader
from lsi_spark.settings import Settings

TYPED = pa.table(
    {
        "id": pa.array([2**53 + 1, None, -1]),
        "unsigned": pa.array([2**64 - 1, 0, None], pa.uint64()),
        "tiny": pa.array([255, None, 0], pa.uint8()),
        "a.b c": pa.array([1.5, float("nan"), None], pa.float32()),
        "dose": pa.array([Decimal("1.50"), None, Decimal("-0.01")], pa.decimal128(6, 2)),
        "ward": pa.array(["é", None, ""]).dictionary_encode(),
        "flag": [True, None, False],
        "born": [dt.date(1600, 1, 1), dt.date(9999, 12, 31), None],
        "seen": pa.array([0, None, 1_700_000_000_000_001_000], pa.timestamp("ns")),
        "sent": pa.array([-(10**12), 1, None], pa.timestamp("ms", "Asia/Tokyo")),
    }
)


def opened(path, spark):
    return io.read(str(path), Settings(), spark)


def written_by(folder):
    return {pq.read_metadata(part).created_by.split()[0] for part in folder.glob("part-*")}


@pytest.mark.parametrize("saved_by", ["pyarrow", "spark"])
def test_types_and_values_are_sparks_own(spark, tmp_path, saved_by):
    path = tmp_path / "in.parquet"
    pq.write_table(TYPED, path)
    if saved_by == "spark":
        noted = opened(path, spark).data.withMetadata("dose", {"comment": "mg"})
        noted.write.parquet(str(path := tmp_path / "by_spark"))
    source = opened(path, spark)
    assert source.splits
    write_table(as_table(source), str(tmp_path / "out"), Settings(), False)
    assert written_by(tmp_path / "out") == {"parquet-cpp-arrow"}
    again = spark.read.parquet(str(tmp_path / "out"))
    assert again.schema == source.data.schema
    assert again.toJSON().collect() == source.data.toJSON().collect()


@pytest.mark.parametrize("task_cells", [7, 150])
def test_each_row_is_read_once_and_in_order(spark, tmp_path, monkeypatch, task_cells):
    monkeypatch.setattr(task_reader, "TASK_CELLS", task_cells)
    monkeypatch.setattr(task_reader, "LEAST_TASK_CELLS", 1)
    (tmp_path / "in").mkdir()
    for at, rows in enumerate(np.split(np.arange(500), [3, 3, 400])):
        pq.write_table(pa.table({"row": rows}), tmp_path / "in" / f"{at}.parquet", row_group_size=211)
    source = opened(tmp_path / "in", spark)
    assert source.splits.tasks > 3
    write_table(as_table(source), str(tmp_path / "out"), Settings(), False)
    assert pd.read_parquet(tmp_path / "out")["row"].tolist() == list(range(500))


def test_a_session_with_parquet_options_is_obeyed(spark, tmp_path):
    pq.write_table(TYPED.select(["id"]), tmp_path / "in.parquet")
    spark.conf.set("spark.sql.parquet.compression.codec", "gzip")
    try:
        source = opened(tmp_path / "in.parquet", spark)
        write_table(as_table(source), str(tmp_path / "out"), Settings(), False)
    finally:
        spark.conf.unset("spark.sql.parquet.compression.codec")
    (part,) = (tmp_path / "out").glob("part-*")
    assert source.splits is None
    assert pq.read_metadata(part).row_group(0).column(0).compression == "GZIP"


def test_dates_in_the_old_calendar_are_left_to_spark(spark, tmp_path):
    spark.conf.set("spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY")
    try:
        spark.sql("select date '1000-01-01' as born").write.parquet(str(tmp_path / "in"))
    finally:
        spark.conf.unset("spark.sql.parquet.datetimeRebaseModeInWrite")
    assert as_table(opened(tmp_path / "in", spark)).collect()["born"].to_pylist() == [dt.date(1000, 1, 1)]


def test_a_table_with_no_rows_keeps_its_columns(spark, tmp_path):
    pq.write_table(TYPED.select(["id", "flag"])[:0], tmp_path / "in.parquet")
    write_table(as_table(opened(tmp_path / "in.parquet", spark)), str(tmp_path / "out"), Settings(), False)
    assert spark.read.parquet(str(tmp_path / "out")).dtypes == [("id", "bigint"), ("flag", "boolean")]


def test_a_file_that_grows_meanwhile_is_an_error(spark, tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "in.parquet")
    table = as_table(opened(tmp_path / "in.parquet", spark))
    pq.write_table(pa.table({"a": [1, 2]}), tmp_path / "in.parquet")
    with pytest.raises(InputError, match="changed while"):
        table.collect()


def test_long_notes_come_in_small_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(task_reader, "BATCH_BYTES", 100_000)
    notes = pa.table({"note": [f"{at:1000}" for at in range(1000)]})
    pq.write_table(notes, path := str(tmp_path / "notes.parquet"))
    splits = task_reader.Splits([task_reader.RowGroup(path, 0, 0, 1000)], 1)
    batches = list(splits.read(notes.schema, pa.table({"task": [0]}).to_batches()))
    assert pa.Table.from_batches(batches) == notes
    assert max(map(len, batches)) <= 100
