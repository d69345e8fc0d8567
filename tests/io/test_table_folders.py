"""Folders that Delta, Iceberg, Hudi or a stream owns."""

import shutil
from itertools import product

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lsi_spark.errors import InputError, OutputError
from lsi_spark.io import is_small_local
from lsi_spark.settings import Settings

LOGS = {
    "delta": "_delta_log/00000000000000000000.json",
    "iceberg": "metadata/v1.metadata.json",
    "hudi": ".hoodie/hoodie.properties",
    "stream sink": "_spark_metadata/0",
}


def lake(tmp_path, kind):
    folder = tmp_path / "tables" / "lake"
    for file in (folder / LOGS[kind], folder / "site=a" / "part.parquet"):
        file.parent.mkdir(parents=True)
        pq.write_table(pa.table({"a": [1]}), file)
    (tmp_path / "link").symlink_to(folder / "site=a")
    return folder


@pytest.mark.parametrize("kind", ["delta", "iceberg", "hudi"])
def test_a_tables_files_are_never_read_without_its_log(local, tmp_path, kind):
    folder = lake(tmp_path, kind)
    for path in ("site=a", "*/*.parquet", "site=a/part.parquet", "..", "../../li*"):
        with pytest.raises(InputError, match=f"{kind} table"):
            local.read(folder / path)
    with pytest.raises(InputError, match=f"{kind} table"):
        local.read(folder, input_format="parquet")
    assert not is_small_local(str(folder), Settings())


@pytest.mark.parametrize("kind", LOGS)
def test_an_output_never_goes_round_a_tables_log(local, tmp_path, kind):
    folder = lake(tmp_path, kind)
    before = sorted(tmp_path.rglob("*"))
    for path in ("site=a", "site=b", "new/out.csv", ".", ".."):
        with pytest.raises(OutputError, match=f"{kind} table"):
            local.write({"a": [2]}, folder / path, overwrite=True, output_format="parquet")
    assert sorted(tmp_path.rglob("*")) == before


def test_only_what_a_stream_committed_is_read(local, on_spark, spark, tmp_path):
    rows, sink = spark.sql("SELECT 1 AS a, 'x y' AS site"), tmp_path / "sink"
    rows.write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema(rows.schema).parquet(str(tmp_path / "in")).writeStream.partitionBy("site")
    assert stream.trigger(availableNow=True).start(str(sink), checkpointLocation=f"{tmp_path}/log").awaitTermination(90)
    pq.write_table(pa.table({"a": pa.array([2], pa.int32())}), sink / "site=x y" / "part-uncommitted.parquet")
    copied = shutil.copytree(sink, tmp_path / "copied")
    for engine, folder in product((local, on_spark), (sink, copied)):
        assert engine.columns(folder) == {"a": [1], "site": ["x y"]}
        assert engine.columns(folder / "site=x y") == engine.columns(folder / "*" / "*.parquet") == {"a": [1]}
