"""--overwrite gives a table new rows, and leaves the rest of it alone."""

import subprocess
import sys

import pytest
from pyspark.errors import AnalysisException

from lsi_spark import io
from lsi_spark.errors import OutputError
from lsi_spark.io.places import leases
from lsi_spark.io.places.place import LocalPlace
from lsi_spark.io.tables import staged_tables
from lsi_spark.settings import Settings
from tests.spark_platforms.processes import ROOT

MODE = "spark.sql.sources.partitionOverwriteMode"


@pytest.fixture
def definition(spark, tmp_path):
    spark.sql(
        "CREATE TABLE kept (lab double COMMENT 'mg/dL', code varchar(3), site string) USING parquet "
        f"PARTITIONED BY (site) COMMENT 'Labs' LOCATION '{tmp_path}/kept' TBLPROPERTIES ('team' = 'icu')"
    )
    spark.sql("INSERT INTO kept VALUES (1, 'old', 'a'), (2, 'old', 'b')")
    spark.conf.set(MODE, "dynamic")
    yield lambda: spark.sql("SHOW CREATE TABLE kept").first()[0]
    left_as = spark.conf.get(MODE).lower()
    spark.conf.unset(MODE)
    spark.sql("DROP TABLE kept")
    assert left_as == "dynamic"
    assert not spark.sql("SHOW TABLES LIKE 'lsi_*'").collect()


def test_a_table_keeps_its_definition_and_no_stale_partition(on_spark, spark, definition, tmp_path):
    before = definition()
    on_spark.write({"site": ["a"], "code": ["new"], "lab": [3.0]}, "table:kept", overwrite=True)
    assert definition() == before
    assert on_spark.columns("table:kept") == {"lab": [3.0], "code": ["new"], "site": ["a"]}
    assert [folder.name for folder in tmp_path.glob("kept/site=*")] == ["site=a"]


def test_other_columns_change_only_the_columns(on_spark, spark, definition, tmp_path):
    before = definition()
    on_spark.write({"lab": [3], "lab_imputed": [True], "site": ["c"]}, "table:kept", overwrite=True)
    assert definition().partition("USING")[2] == before.partition("USING")[2]
    assert "lab BIGINT COMMENT 'mg/dL'" in definition()
    assert on_spark.columns("table:kept") == {"lab": [3], "lab_imputed": [True], "site": ["c"]}
    assert [folder.name for folder in tmp_path.glob("kept/site=*")] == ["site=c"]


@pytest.mark.parametrize(
    ("rows", "cause"), [({"lab": [3.0], "code": ["too long"], "site": ["a"]}, "LENGTH"), ({"lab": [3.0]}, "lacks")]
)
def test_rows_that_the_definition_refuses_leave_the_earlier_ones(on_spark, definition, rows, cause):
    before = definition()
    with pytest.raises(OutputError, match=cause):
        on_spark.write(rows, "table:kept", overwrite=True)
    assert definition() == before
    assert sorted(on_spark.columns("table:kept")["lab"]) == [1, 2]


def test_a_table_that_asks_for_dynamic_overwrites_keeps_no_stale_rows(on_spark, spark):
    spark.sql(
        "CREATE TABLE dyn (a long, k string) USING orc OPTIONS (partitionOverwriteMode 'dynamic') PARTITIONED BY (k)"
    )
    spark.sql('INSERT INTO dyn VALUES (1, "it\'s a/b"), (2, null)')
    on_spark.write({"a": [3], "k": ["c"]}, "table:dyn", overwrite=True)
    assert on_spark.columns("table:dyn") == {"a": [3], "k": ["c"]}
    assert [row[0] for row in spark.sql("SHOW PARTITIONS dyn").collect()] == ["k=c"]


def test_parquet_table_is_written_without_settings_or_the_default_format(on_spark, spark, monkeypatch):
    """As on Databricks serverless, where the default format is Delta and other settings are refused."""

    def refuse_setting(*_):
        raise AnalysisException("[CONFIG_NOT_AVAILABLE] Not available.")

    table = "spark_catalog.default.plain"
    spark.sql(f"CREATE TABLE {table} USING parquet PARTITIONED BY (k) AS SELECT 1 AS a, 'x' AS k")
    spark.conf.set("spark.sql.sources.default", "delta")
    try:
        monkeypatch.setattr(type(spark.conf), "set", refuse_setting)
        rows = spark.sql("SELECT 2 AS a, 'x' AS k")
        with pytest.raises(OutputError, match="CONFIG_NOT_AVAILABLE"):
            io.write(rows, f"table:{table}", Settings(), spark=spark, placement=io.Placement("partitions"))
        io.write(rows, f"table:{table}", Settings(), spark=spark, placement=io.Placement("append"))
        assert sorted(on_spark.columns(f"table:{table}")["a"]) == [1, 2]
        on_spark.write({"b": ["new"], "k": ["y"]}, f"table:{table}", overwrite=True)
        assert on_spark.columns(f"table:{table}") == {"b": ["new"], "k": ["y"]}
    finally:
        spark.conf.unset("spark.sql.sources.default")


def test_failed_rename_restores_the_columns_and_rows(on_spark, definition, monkeypatch):
    move = LocalPlace.move

    def fail_on_new(source, target):
        if source.name == "new":
            raise OSError(5, "Input/output error")
        move(source, target)

    expected_definition = definition()
    monkeypatch.setattr(LocalPlace, "move", fail_on_new)
    with pytest.raises(OutputError, match="Input/output"):
        on_spark.write({"other": [3], "site": ["c"]}, "table:kept", overwrite=True)
    assert definition() == expected_definition
    assert sorted(on_spark.columns("table:kept")["lab"]) == [1, 2]


def test_next_run_recovers_from_a_kill_between_table_renames(on_spark, spark):
    prefix = staged_tables._get_staging_prefix("renamed")
    script = "from lsi_spark.io.places.leases import create_token; print(create_token(), end='')"
    exited_token = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60)
    for suffix in ("old", exited_token):
        spark.sql(f"CREATE TABLE {prefix}{suffix} USING parquet AS SELECT '{suffix}' AS a")
    io.plan_write("table:renamed", Settings(), io.Placement("append"), False, spark)
    assert on_spark.columns("table:renamed") == {"a": ["old"]}
    assert not spark.sql("SHOW TABLES LIKE 'lsi_*'").collect()


def test_next_run_restores_the_directory_of_a_killed_overwrite(on_spark, spark, definition, tmp_path, monkeypatch):
    token = leases.create_token()
    staging_directory = tmp_path / f".kept.unfinished-{token}"
    (staging_directory / "new").mkdir(parents=True)
    staging_table = staged_tables._get_staging_prefix("kept") + token
    spark.sql(f"CREATE TABLE {staging_table} LIKE kept LOCATION '{staging_directory}/new'")
    (tmp_path / "kept").rename(staging_directory / "replaced")
    monkeypatch.setattr(leases, "EXITED_TIMEOUT_SECONDS", 0)
    io.plan_write("table:kept", Settings(), io.Placement("append"), False, spark)
    assert sorted(on_spark.columns("table:kept")["lab"]) == [1, 2]
    assert not staging_directory.exists()


@pytest.mark.large
@pytest.mark.timeout(900)
def test_hive_tables(tmp_path):
    """A Hive metastore needs a JVM of its own."""
    subprocess.run([sys.executable, "-m", "tests.io.hive_cases", tmp_path], cwd=ROOT, check=True, timeout=850)
