from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from lsi_spark.errors import InputError
from lsi_spark.io import is_delimited, is_small_local, reading
from lsi_spark.io.spark import ordering
from lsi_spark.settings import Settings

MOMENT = datetime(1969, 3, 4, 5, 6, 7, 891011)


def test_parquet_from_pandas_keeps_its_values(engine, tmp_path):
    table = pa.table(
        {
            "dose": [Decimal("1.50"), None],
            "big": pa.array([2**64 - 1, None], pa.uint64()),
            "ward": pa.array(["east", None]).dictionary_encode(),
            "seen.at": pa.array([MOMENT, None], pa.timestamp("ns")),
            "instant": pa.array([MOMENT, None], pa.timestamp("ns", "UTC")),
            "nested": [{"codes": [1, 2]}, None],
            "empty": pa.nulls(2),
        }
    )
    pq.write_table(table, tmp_path / "a.parquet")
    engine.write(engine.read(tmp_path / "a.parquet").data, tmp_path / "out")
    assert engine.columns(tmp_path / "out") == table.to_pydict()


def test_spark_says_what_it_cannot_hold(on_spark, tmp_path):
    for kind, message in {
        pa.timestamp("ns"): "finer than a microsecond",
        pa.list_(pa.timestamp("ns")): "local",
    }.items():
        pq.write_table(pa.table({"at": pa.array([[1] if kind.num_fields else 1], kind)}), tmp_path / "a.parquet")
        with pytest.raises(InputError, match=message):
            on_spark.read(tmp_path / "a.parquet")
    assert on_spark.spark.conf.get("spark.sql.legacy.parquet.nanosAsLong") == "false"


def test_sparks_far_timestamps_are_instants_locally(local, tmp_path):
    table = pa.table({"until": [datetime(9999, 12, 31, tzinfo=UTC)]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert local.table(tmp_path / "a.parquet") == table


@pytest.mark.parametrize("most_united", [48, 1])
def test_a_partitioned_folder_keeps_order_keys_and_late_columns(engine, tmp_path, monkeypatch, most_united):
    monkeypatch.setattr(ordering, "MOST_UNITED_FILES", most_united)
    parts = {"zip=00501/year=2020": {"n": [0]}, "zip=10001/year=2021": {"n": [1, 2], "late": ["x", "y"]}}
    for name, columns in parts.items():
        (folder := tmp_path / "my data" / name).mkdir(parents=True)
        pq.write_table(pa.table(columns), folder / "part.parquet")
    assert list(engine.columns(tmp_path / "my data").items()) == [
        ("n", [0, 1, 2]),
        ("late", [None, "x", "y"]),
        ("zip", ["00501", "10001", "10001"]),
        ("year", [2020, 2021, 2021]),
    ]


@pytest.mark.parametrize("name", ["out.orc", "out.jsonl", "out.json.gz"])
def test_other_formats_round_trip(engine, local, tmp_path, name):
    columns = {"z": [2**62 + 1, None], "day": ["2020-01-02", None], "a": [None, 1.5], "none": [None, None]}
    engine.write(columns | {"none": pa.nulls(2, pa.string())}, tmp_path / name)
    assert (tmp_path / name / "_SUCCESS").exists()
    for reader in (engine, local):
        assert list(reader.columns(tmp_path / name).items()) == list(columns.items())


@pytest.mark.parametrize(("name", "message"), [("a.jsonl", "JSON object"), ("a.parquet", "damaged")])
def test_a_damaged_file_is_refused_without_its_cells(engine, saved, name, message):
    with pytest.raises(InputError, match=message) as caught:
        engine.read(saved('{"a": 1}\n{"a": SECRET\n', name))
    assert "SECRET" not in str(caught.value)


def test_a_delta_folder_is_never_read_as_parquet(engine, tmp_path):
    (tmp_path / "_delta_log").mkdir()
    pq.write_table(pa.table({"a": [1]}), tmp_path / "part.parquet")
    with pytest.raises(InputError, match="format"):
        engine.read(tmp_path)
    assert not is_small_local(str(tmp_path), Settings())


def test_small_means_small_in_memory(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "SMALL_BYTES", 10_000)
    pq.write_table(pa.table({"a": [0] * 5000}), tmp_path / "packed.parquet")
    assert is_small_local(str(saved("a,b\n1,2\n")), Settings())
    for path in (tmp_path / "packed.parquet", saved("1,2\n" * 5000), "table:labs", "viewfs://test/a.csv"):
        assert not is_small_local(str(path), Settings())


def test_delimited_outputs_are_told_by_name_or_setting():
    assert all([is_delimited("a.TSV.gz", None), is_delimited("a", "csv")])
    assert not any([is_delimited("a", None), is_delimited("a.csv", "orc"), is_delimited("table:a.csv", None)])


@pytest.mark.parametrize("name", ["text.parquet", "category.parquet", "nested.parquet", "text.orc", "text.jsonl.gz"])
def test_repeated_text_counts_at_its_full_size(local, tmp_path, monkeypatch, name):
    monkeypatch.setattr(reading, "SMALL_BYTES", 1_000_000)
    for rows in (10, 1000):
        text = pa.array(["note " * 400] * rows)
        notes = {"category.parquet": text.dictionary_encode(), "nested.parquet": [["note " * 400] * 5] * rows}
        if name == "text.orc":
            orc.write_table(pa.table({"note": text}), tmp_path / name, dictionary_key_size_threshold=1.0)
        elif name == "text.jsonl.gz":
            local.write({"note": text}, tmp_path / name, overwrite=True)
        else:
            pq.write_table(pa.table({"note": notes.get(name, text)}), tmp_path / name)
        assert is_small_local(str(tmp_path / name), Settings()) == (rows == 10)
