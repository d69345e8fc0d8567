"""Writes to Hive tables, with an embedded metastore in the directory that the first argument names."""

import os
import sys

import pytest
from pyspark.sql import SparkSession

from lsi_spark import io
from lsi_spark.errors import OutputError
from lsi_spark.io.tables import catalog
from lsi_spark.settings import Settings


def write_query(spark, query, table, mode=None):
    io.write(spark.sql(query), f"table:{table}", Settings(), None, True, spark, placement=io.Placement(mode))
    return sorted(map(tuple, spark.table(table).collect()))


def check_orc_table(spark, table, location_clause):
    spark.sql(
        f"CREATE TABLE {table} (id INT COMMENT 'key') COMMENT 'Labs' PARTITIONED BY (day STRING) STORED AS ORC "
        f"{location_clause} TBLPROPERTIES ('team' = 'icu')"
    )
    expected_details = [catalog.detail(table, key, spark) for key in ("Provider", "Location", "Comment", "Type")]
    spark.sql(f"INSERT INTO {table} PARTITION (day = 'a') VALUES (1)")
    assert write_query(spark, "SELECT 2 id, 'b' day", table, "append") == [(1, "a"), (2, "b")]
    assert write_query(spark, "SELECT 3 id, 'b' day", table, "partitions") == [(1, "a"), (3, "b")]
    assert write_query(spark, "SELECT 4 id, 'c/d' day", table) == [(4, "c/d")]
    assert write_query(spark, "SELECT 'e' day, 5 id, 'x' note", table) == [(5, "x", "e")]
    assert [
        catalog.detail(table, key, spark) for key in ("Provider", "Location", "Comment", "Type")
    ] == expected_details
    assert "team=icu" in catalog.detail(table, "Table Properties", spark)
    assert spark.table(table).schema["id"].metadata["comment"] == "key"


def check_external_parquet_table(spark):
    spark.sql(
        f"CREATE TABLE files USING parquet PARTITIONED BY (day) LOCATION '{sys.argv[1]}/files' AS SELECT 1 id, 'a' day"
    )
    assert write_query(spark, "SELECT 2 id, 'b' day", "files") == [(2, "b")]
    assert write_query(spark, "SELECT 'x' note, 'c' day", "files") == [("x", "c")]
    assert [tuple(row) for row in spark.read.parquet("files").collect()] == [("x", "c")]


def check_text_table(spark):
    spark.sql("CREATE TABLE notes (id INT, note STRING) STORED AS TEXTFILE")
    assert write_query(spark, "SELECT 1 id, 'one' note", "notes", "append") == [(1, "one")]
    for mode in ("append", None):
        with pytest.raises(OutputError, match="line break"):
            write_query(spark, r"SELECT 2 id, 'one\ntwo' note", "notes", mode)
    assert spark.table("notes").count() == 1


def main():
    settings = {"spark.ui.enabled": "false", "spark.log.level": "OFF", "spark.driver.host": "127.0.0.1"}
    os.chdir(sys.argv[1])
    with SparkSession.builder.master("local[1]").config(map=settings).enableHiveSupport().getOrCreate() as spark:
        check_orc_table(spark, "managed", "")
        check_orc_table(spark, "default.elsewhere", f"LOCATION '{sys.argv[1]}/elsewhere'")
        check_external_parquet_table(spark)
        check_text_table(spark)
        assert not spark.sql("SHOW TABLES LIKE 'lsi_*'").collect()


if __name__ == "__main__":
    main()
