"""Every type of Spark's is carried through, on each path that a row can take."""

import pytest

import lsi_spark
import lsi_spark.pipeline.plan
from lsi_spark.cli import main
from lsi_spark.errors import InputError

INSTANT = "timestamp_seconds(1700000000 + id * 3600)"
PLAIN = [INSTANT, f"cast({INSTANT} as timestamp_ntz)", "date '1899-12-31'", "cast(id as decimal(30, 9))"]
OTHERS = [
    "make_dt_interval(id)",
    f"array({INSTANT})",
    f"map('at', {INSTANT})",
    f"named_struct('at', {INSTANT}, 'dose', id)",
    "cast('ab' as binary)",
    "null",
    "cast('ab' as varchar(3))",
]


@pytest.fixture
def abroad(spark):
    spark.conf.set("spark.sql.session.timeZone", "America/St_Johns")
    yield spark
    spark.conf.unset("spark.sql.session.timeZone")


def visits(spark, carried):
    gappy = ["id % 4 as patient", "if(id = 5, null, id * 1.5d) as a", "id * 0.5d as b"]
    return spark.range(12, numPartitions=2).selectExpr(*gappy, *(f"{sql} as v{at}" for at, sql in enumerate(carried)))


def assert_only_the_gap_changed(filled, frame):
    assert filled.dtypes == frame.dtypes
    assert filled.drop("a").collect() == frame.drop("a").collect()
    assert not filled.where("a is null").count()


@pytest.mark.parametrize("settings", [{"method": "mean"}, {"method": "knn", "patient": "patient", "time": "v0"}])
def test_every_type_is_carried(abroad, monkeypatch, settings):
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql.functions import array

    monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", 0)
    frame = visits(abroad, PLAIN + OTHERS).withColumn("vector", array_to_vector(array("b")))
    assert_only_the_gap_changed(lsi_spark.impute(frame, **settings), frame)


@pytest.mark.parametrize("flags", [["--method", "mean"], ["--method", "mean", "--set", "patient=patient", "time=v0"]])
def test_the_job_keeps_instants_in_any_time_zone(abroad, tmp_path, flags):
    frame = visits(abroad, PLAIN)
    frame.coalesce(1).write.parquet(source := str(tmp_path / "in"))
    assert main(["impute", "--engine", "spark", "--input", source, "--output", str(tmp_path / "out"), *flags]) == 0
    assert_only_the_gap_changed(abroad.read.parquet(str(tmp_path / "out")).coalesce(1), abroad.read.parquet(source))


def test_a_type_that_python_cannot_take_is_named(spark):
    with pytest.raises(InputError, match="'v0' is of type interval year"):
        lsi_spark.impute(visits(spark, ["make_ym_interval(id)"]))
