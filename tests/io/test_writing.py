import gzip
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lsi_spark.errors import ModelError, OutputError
from lsi_spark.io import blobs, check_output, exists, is_small_local, read_blob, write_blob
from lsi_spark.io.places import leases
from lsi_spark.io.places.place import LocalPlace
from lsi_spark.settings import Settings


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ('\ufeffa;a;; b \r\n1,50;"x;""y""\r\nz"; NA ;\r\n;;;\r\n2,5;\\;00501;é\r\n'.encode(), {}),
        (b"7,1D,?\n9,1D,3\n", {}),
        (b'age\n40\n""\n50\n', {}),
        ("a,b\né,2\n".encode("cp1252"), {"encoding": "cp1252"}),
        (b"a,b\n", {}),
    ],
)
def test_a_csv_comes_back_byte_for_byte(engine, saved, tmp_path, content, settings):
    source = engine.read(saved(content), **settings)
    engine.write(source.data, tmp_path / "out.csv", source.dialect)
    assert (tmp_path / "out.csv").read_bytes() == content
    assert sorted(path.name for path in tmp_path.iterdir()) == ["labs.csv", "out.csv"]


def test_added_columns_follow_the_typed_header(engine, local, saved, tmp_path):
    dialect = local.read(saved("a;a\n1,5;2\n")).dialect
    columns = {"a": ["1,5"], "a_2": ["2"], "a_imputed": [True], "a_low": [0.25]}
    engine.write(columns, tmp_path / "new" / "out.tsv.gz", dialect)
    assert (
        gzip.decompress((tmp_path / "new/out.tsv.gz").read_bytes()) == b"a\ta\ta_imputed\ta_low\n1,5\t2\ttrue\t0,25\n"
    )


def test_nested_columns_are_refused_in_csv(engine, tmp_path):
    with pytest.raises(OutputError, match="'codes' is nested"):
        engine.write({"codes": [[1]]}, tmp_path / "out.csv")


def test_spark_evaluates_once_and_keeps_the_order(on_spark, spark, tmp_path):
    seen = spark.sparkContext.accumulator(0)

    def count(batches):
        for batch in batches:
            seen.add(len(batch))
            yield batch

    on_spark.write(spark.range(0, 100, 1, 4).mapInArrow(count, "id long"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["id", *map(str, range(100))]
    assert seen.value == 100


@pytest.mark.parametrize("output", ["{}/out.csv", "{}/out", "table:earlier"])
def test_a_failed_overwrite_leaves_the_earlier_output(on_spark, spark, tmp_path, output, caplog):
    output = output.format(tmp_path)
    on_spark.write(spark.sql("SELECT 'old' AS a"), output)
    failing = spark.range(0, 4, 1, 2).selectExpr("if(id = 3, int('SECRET' || id), 0) AS a")
    with pytest.raises(OutputError, match="Cannot write") as caught:
        on_spark.write(failing, output, overwrite=True)
    assert "SECRET" not in str(caught.value) + caplog.text
    assert on_spark.columns(output) == {"a": ["old"]}
    on_spark.write(spark.sql("SELECT 'new' AS b"), output, overwrite=True)
    assert on_spark.columns(output) == {"b": ["new"]}
    assert not list(tmp_path.glob(".*"))
    assert not spark.sql("SHOW TABLES LIKE 'lsi_*'").collect()


def test_a_killed_writer_leaves_the_earlier_file(local, saved, monkeypatch):
    output = saved("a\n1\n")
    script = f"""
import os, pyarrow
from lsi_spark.io import write
from lsi_spark.io.csv import writer
from lsi_spark.settings import Settings
save = writer._save
writer._save = lambda *arguments: (save(*arguments), os._exit(9))
write(pyarrow.table({{"a": [2]}}), {str(output)!r}, Settings(), overwrite=True)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert output.read_text() == "a\n1\n"
    (leftover,) = set(output.parent.iterdir()) - {output}
    assert leftover.name.startswith(".labs.csv.unfinished-")
    monkeypatch.setattr(leases, "EXITED_TIMEOUT_SECONDS", 0)
    local.write({"a": [3]}, output, overwrite=True)
    assert list(output.parent.iterdir()) == [output]


def test_a_failed_swap_puts_the_earlier_folder_back(local, tmp_path, monkeypatch):
    local.write({"a": [1]}, tmp_path / "out")
    move = LocalPlace.move

    def fail_on_new(place, target):
        if place.name == "new":
            raise OSError(28, "No space left on device")
        move(place, target)

    monkeypatch.setattr(LocalPlace, "move", fail_on_new)
    with pytest.raises(OutputError, match="No space"):
        local.write({"a": [2]}, tmp_path / "out", overwrite=True)
    assert local.columns(tmp_path / "out") == {"a": [1]}


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("{}/in", "{}/in/"),
        ("{}/in", "{}/in/new"),
        ("{}/in/a.csv", "{}"),
        ("{}/in", "{}/other/../in"),
        ("{}/in", "{}/link/new"),
        ("file://{}/in", "file:{}/link"),
        ("{}/i*/*.csv", "{}/in/a.csv"),
        ("{}/{{in,other}}", "{}/in"),
    ],
)
def test_an_output_never_touches_an_input(saved, tmp_path, source, output):
    (tmp_path / "link").symlink_to(saved("", "in/a.csv").parent)
    with pytest.raises(OutputError, match="inside the input"):
        check_output([source.format(tmp_path)], output.format(tmp_path), overwrite=True)


def test_an_existing_output_needs_overwrite(saved, tmp_path):
    inputs, output = [str(tmp_path / "labs")], str(saved(""))
    check_output(inputs, output, overwrite=True)
    with pytest.raises(OutputError, match="--overwrite"):
        check_output(inputs, output, overwrite=False)


def test_a_table_is_known_by_any_name_and_by_its_folder(on_spark, spark):
    on_spark.write(spark.sql("SELECT 1 AS Location"), "table:visits")
    folder = spark.conf.get("spark.sql.warehouse.dir") + "/visits"
    for output in ("table:spark_catalog.default.`VISITS`", folder):
        with pytest.raises(OutputError, match="inside the input"):
            check_output(["table:visits"], output, True, spark)
    check_output(["table:visits"], "table:visits_filled", False, spark)


def test_a_hadoop_file_system_serves_tables_and_blobs(on_spark, spark, saved, tmp_path):
    link, root = "fs.viewfs.mounttable.test.link./data", "viewfs://test/data"
    saved("a;b\n1,5;x\n")
    spark.conf.set(link, tmp_path.as_uri())
    try:
        source = on_spark.read(f"{root}/*.csv")
        on_spark.write(source.data, f"{root}/out.csv", source.dialect)
        write_blob(b"first", str(tmp_path / "model"))
        write_blob(b"second", f"{root}/model", overwrite=True, spark=spark)
        assert read_blob(f"{root}/model", spark) == read_blob(str(tmp_path / "model")) == b"second"
    finally:
        spark.conf.unset(link)
    assert (tmp_path / "out.csv").read_text() == "a;b\n1,5;x\n"


@pytest.mark.parametrize("data", [b"", bytes(range(256))])
def test_a_blob_round_trips(tmp_path, monkeypatch, data):
    monkeypatch.setattr(blobs, "CHUNK_BYTES", 100)
    path = str(tmp_path / "model")
    assert not exists(path)
    write_blob(data, path)
    assert read_blob(path) == data
    with pytest.raises(ModelError, match="exists"):
        write_blob(data, path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda part: pq.write_table(pq.read_table(part).slice(1), part),
        lambda part: pq.write_table(pa.table({"other": [1]}), part),
        lambda part: part.write_bytes(part.read_bytes()[:-20]),
        lambda part: part.unlink(),
    ],
)
def test_a_damaged_blob_is_refused_by_name(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(blobs, "CHUNK_BYTES", 100)
    write_blob(bytes(range(256)), str(tmp_path / "model"))
    damage(next(tmp_path.glob("model/*.parquet")))
    with pytest.raises(ModelError, match=f"{tmp_path}/model .* damaged"):
        read_blob(str(tmp_path / "model"))


def test_is_small_local_follows_the_default_file_system(spark, saved, tmp_path):
    path = str(saved("a\n1\n"))
    assert is_small_local(path, Settings(), spark)
    assert not is_small_local(str(tmp_path / "absent.csv"), Settings())
    hadoop_settings = {"fs.defaultFS": "viewfs://other", "fs.viewfs.mounttable.other.linkFallback": "file:///"}
    for key, value in hadoop_settings.items():
        spark.conf.set(key, value)
    try:
        assert not is_small_local(path, Settings(), spark)
    finally:
        for key in hadoop_settings:
            spark.conf.unset(key)
