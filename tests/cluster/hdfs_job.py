"""A job that test_hdfs.py submits. Its argument names the check, and every path in it is on HDFS."""

import sys
from pathlib import Path

from pyspark.sql import SparkSession

import lsi_spark
from lsi_spark.cli import main

ROWS = "SELECT id, int(id % 3) AS day, if(id % 7 = 0, null, sin(id)) AS a, cos(id) AS b FROM range(0, 300, 1, 2)"


def check_relative_paths(spark):
    rows = spark.sql(ROWS)
    model = lsi_spark.fit(rows, method="knn", id="id")
    model.save("saved/model", donors="saved/donors")
    assert not Path("saved").exists()
    assert spark.read.parquet("saved/donors").count() == 300
    expected = sorted(model.transform(rows).collect())
    for donors in (None, "saved/donors"):
        assert sorted(lsi_spark.load("saved/model", donors=donors).transform(rows).collect()) == expected


def check_write_modes(spark):
    spark.sql(ROWS).write.parquet("/modes/input")
    command = ["impute", "--engine", "spark", "--input", "/modes/input", "--output", "/modes/output"]
    command += ["--method", "mean", "--id", "id"]
    steps = [
        (["--mode", "partitions", "--partition-by", "day", "--where", "day = 0"], [0]),
        (["--mode", "append", "--where", "day = 1"], [0, 1]),
        (["--mode", "merge", "--where", "day > 0"], [0, 1, 2]),
        (["--mode", "partitions", "--where", "day = 2"], [0, 1, 2]),
        (["--overwrite", "--where", "day = 1"], [1]),
    ]
    for flags, expected_days in steps:
        assert main([*command, *flags]) == 0, flags
        ids = [row.id for row in spark.read.parquet("/modes/output").dropna().collect()]
        assert sorted(ids) == [number for number in range(300) if number % 3 in expected_days], flags


if __name__ == "__main__":
    checks = {"relative_paths": check_relative_paths, "write_modes": check_write_modes}
    checks[sys.argv[1]](SparkSession.builder.config("spark.log.level", "ERROR").getOrCreate())
