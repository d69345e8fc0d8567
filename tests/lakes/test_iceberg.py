"""Iceberg's own jars, with a warehouse on S3."""

import numpy as np
import pandas as pd
import pytest

from lsi_spark.cli import filling, main
from tests.nights import Nightly, filled, in_order, night, play_modes
from tests.random_writes import play_random_writes


def create(spark, name, layout):
    columns = "day string, id long COMMENT 'key', lab double, pulse double"
    spark.sql(f"CREATE TABLE lake.db.{name} ({columns}) USING iceberg {layout} TBLPROPERTIES ('team' = 'icu')")
    return f"table:lake.db.{name}"


def test_a_table_takes_every_mode_and_keeps_its_definition(spark, tmp_path):
    def definition():
        lines = spark.sql("SHOW CREATE TABLE lake.db.nights").first()[0].splitlines()
        return [line for line in lines if "current-snapshot-id" not in line]

    def read():
        return spark.table("lake.db.nights").toPandas()

    nightly, table = Nightly(tmp_path), create(spark, "nights", "PARTITIONED BY (day)")
    before = definition()
    play_modes(nightly, table, read)
    assert spark.table("lake.db.nights.snapshots").count() == 5
    assert nightly(night("c", range(60)).assign(lab=np.nan), table, "--mode", "append", "--fail-on-drift") == 2
    assert spark.table("lake.db.nights.snapshots").count() == 5
    assert nightly(night("last", range(4)), table, "--overwrite") == 0
    assert (in_order(read()), definition()) == (filled(night("last", range(4))), before)


def test_a_new_table_with_hidden_partitions_and_its_folder_as_an_input(spark, tmp_path):
    def rows(moment, ids):
        return night(pd.Timestamp(moment, tz="UTC").as_unit("us"), ids)

    columns = "id long, lab double, pulse double, day timestamp"
    spark.sql(f"CREATE TABLE lake.db.timed ({columns}) USING iceberg PARTITIONED BY (days(day))")
    nightly, flags = Nightly(tmp_path), ("--mode", "partitions", "--record", "table:lake.db.runs")
    for moment, ids in (("2024-01-01 08:00", [1]), ("2024-01-02 08:00", [2]), ("2024-01-02 09:00", [3])):
        assert nightly(rows(moment, ids), "table:lake.db.timed", *flags) == 0
    assert spark.table("lake.db.runs").count() == 3
    words = ["--input", "s3a://lake/warehouse/db/timed", "--output", "table:lake.db.copy", "--partition-by", "id"]
    assert main(["impute", "--model", f"{tmp_path}/model", *words]) == 0
    assert sorted(row.partition.id for row in spark.table("lake.db.copy.partitions").collect()) == [1, 3]


@pytest.mark.parametrize(
    ("name", "layout", "message"),
    [("flat", "", "no partitions"), ("hashed", "PARTITIONED BY (bucket(2, id))", "bucket")],
)
def test_partitions_that_would_take_other_rows_along_are_refused(spark, tmp_path, capsys, name, layout, message):
    nightly, table = Nightly(tmp_path), create(spark, name, layout)
    assert nightly(night("a", range(4)), table, "--mode", "merge", "--id", "id") == 0
    assert nightly(night("b", [9]), table, "--mode", "partitions") == 2
    assert message in capsys.readouterr().err
    assert nightly(night("b", [9]), f"s3a://lake/warehouse/db/{name}", "--mode", "append") == 2
    assert spark.table(f"lake.db.{name}").count() == 4


def test_random_writes_match_the_reference(spark):
    play_random_writes(spark, "table:lake.db.random", lambda: spark.table("lake.db.random"), seed=5, step_count=20)


@pytest.mark.parametrize("source", ["table:lake.db.named", "s3a://lake/warehouse/db/located"])
def test_rows_appended_after_the_checks_are_not_read(spark, tmp_path, monkeypatch, source):
    table = create(spark, source.replace("/", ".").rpartition(".")[2], "").removeprefix("table:")
    plan_output = filling._plan_output

    def plan_then_append(*arguments):
        destination = plan_output(*arguments)
        spark.sql(f"INSERT INTO {table} VALUES ('late', 1, 90, 90)")
        return destination

    spark.sql(f"INSERT INTO {table} VALUES ('a', 1, null, 61.5)")
    monkeypatch.setattr(filling, "_plan_output", plan_then_append)
    Nightly(tmp_path)
    paths = ["--input", source, "--output", f"{tmp_path}/out", "--model", f"{tmp_path}/model"]
    assert main(["transform", *paths, "--mode", "merge", "--id", "id"]) == 0
    assert in_order(pd.read_parquet(tmp_path / "out")) == [(1, 3.0, 61.5, "a")]
