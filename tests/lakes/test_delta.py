"""Delta through Sail, a Spark Connect server. The `deltalake` package is the judge of what was written."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession

import lsi_spark
from lsi_spark import io
from lsi_spark.cli import filling, main
from lsi_spark.errors import OutputError
from lsi_spark.io.tables import catalog, transactions
from lsi_spark.settings import Settings
from tests.nights import FITTED, Nightly, filled, in_order, night, play_modes
from tests.random_writes import play_random_writes
from tests.spark_platforms.processes import ROOT
from tests.tables import QUICK, correlated, scaled_error


@pytest.fixture(scope="module")
def spark(s3, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("sail"))
        server = SparkConnectServer("127.0.0.1", 0)
        server.start()
        patch.setenv("SPARK_REMOTE", f"sc://127.0.0.1:{server.listening_address[1]}")
        session = SparkSession.builder.getOrCreate()
        yield session
        session.stop()
        server.stop()


def read(folder):
    return DeltaTable(folder).to_pandas(engine="datafusion")


def test_a_folder_takes_every_mode_in_one_commit_each(spark, tmp_path):
    folder = f"{tmp_path}/nights"
    flags = "--partition-by", "day", "--set", "output_format=delta"
    play_modes(Nightly(tmp_path), folder, partial(read, folder), *flags)
    assert (DeltaTable(folder).version(), DeltaTable(folder).metadata().partition_columns) == (4, ["day"])


def test_a_table_on_s3_takes_every_mode_and_keeps_its_definition(spark, tmp_path):
    nightly, folder = Nightly(tmp_path), "s3://lake/nights"
    columns = "id long, lab double, pulse double, day string"
    spark.createDataFrame([], columns).write.saveAsTable("nights", "delta", partitionBy="day", path=folder)
    definition = DeltaTable(folder).metadata().id, DeltaTable(folder).schema().to_json()
    play_modes(nightly, "table:nights", partial(read, folder))
    assert nightly(night("last", range(4)), "table:nights", "--overwrite") == 0
    assert in_order(read(folder)) == filled(night("last", range(4)))
    assert (DeltaTable(folder).metadata().id, DeltaTable(folder).schema().to_json()) == definition
    assert catalog.partitioning("nights", spark) == ["day"]


def test_partitions_of_two_keys_with_a_date_and_a_refused_null(spark, tmp_path):
    def rows(ids, sites):
        return night(pd.Timestamp("2024-01-31").date(), ids).assign(site=sites)

    nightly, folder = Nightly(tmp_path), f"{tmp_path}/nights.delta"
    flags = "--mode", "partitions", "--partition-by", "day,site"
    assert nightly(rows([1, 2, 3], ["a", "b", "c"]), folder, *flags) == 0
    assert nightly(rows([4, 5], ["a", "c"]), folder, *flags) == 0
    assert nightly(rows([6, 7], ["a", None]), folder, *flags) == 2
    assert sorted(read(folder).id) == [2, 4, 5]


def test_the_job_reads_no_deleted_row_and_commits_nothing_on_drift(spark, tmp_path):
    source, target, runs = (f"{tmp_path}/{name}.delta" for name in ("in", "out", "runs"))
    nights = night("a", range(60)), night("b", range(60, 120)).assign(lab=np.nan)
    write_deltalake(source, night("a", range(500, 510)), partition_by=["day"])
    write_deltalake(source, pd.concat(nights, ignore_index=True), partition_by=["day"], mode="overwrite")
    write_deltalake(f"{tmp_path}/fitted", FITTED)

    def job(name, *words):
        words = [ROOT / "jobs" / f"{name}.py", "--model", tmp_path / "model", "--record", runs, *words]
        return subprocess.run([sys.executable, *words], env=os.environ, timeout=120).returncode

    assert job("fit", "--input", tmp_path / "fitted", "--method", "mean") == 0
    nightly = "--input", source, "--output", target, "--mode", "merge", "--id", "id", "--fail-on-drift"
    assert [job("impute", *nightly, "--where", f"day = '{day}'") for day in "ab"] == [0, 2]
    assert (in_order(read(target)), DeltaTable(target).version()) == (filled(nights[0]), 0)
    record = read(runs).sort_values("started")
    assert (record.status.tolist(), record.model_id.nunique()) == (["done", "done", "drift"], 1)


def test_the_api_fills_from_donors_in_a_delta_table(spark, tmp_path):
    truth, holed = correlated(400)
    write_deltalake(tmp_path / "in", holed.assign(id=range(400)))
    rows = spark.read.load(f"{tmp_path}/in", "delta")
    lsi_spark.fit(rows, id="id", **QUICK).save(tmp_path / "model", donors=tmp_path / "donors.delta")
    result = lsi_spark.load(tmp_path / "model").run(rows)
    result.data.write.save(f"{tmp_path}/out", "delta")
    assert scaled_error(read(tmp_path / "out").set_index("id").sort_index(), truth, holed) < 0.6
    assert (result.summary().drift.rows, result.summary().drift.findings) == (400, ())


def run_after(monkeypatch, module, name, action):
    function = getattr(module, name)

    def call_then_act(*arguments, **keywords):
        result = function(*arguments, **keywords)
        action()
        return result

    monkeypatch.setattr(module, name, call_then_act)


def test_random_writes_match_the_reference(spark, tmp_path):
    path = f"{tmp_path}/out.delta"
    play_random_writes(spark, path, lambda: spark.read.load(path, "delta"), seed=4, step_count=60)


def test_midnight_after_the_partition_listing_deletes_no_partition(spark, tmp_path, monkeypatch):
    """These two time zones are 25 hours apart, so the change moves current_date() on by a day or two."""
    output = f"{tmp_path}/out.delta"
    spark.conf.set("spark.sql.session.timeZone", "-11:00")
    try:
        today = spark.sql("SELECT current_date()").first()[0]
        rows = night([today, today + pd.Timedelta(days=3)], [1, 3])
        write_deltalake(output, rows, partition_by=["day"])
        cross_midnight = partial(spark.conf.set, "spark.sql.session.timeZone", "+14:00")
        run_after(monkeypatch, transactions, "_build_partition_condition", cross_midnight)
        flags = "--mode", "partitions", "--partition-by", "day", "--where", "day >= current_date()"
        assert Nightly(tmp_path)(rows, output, *flags) == 0
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    assert sorted(read(output).id) == [1, 3]


@pytest.mark.parametrize("is_named", [False, True])
def test_rows_appended_after_the_checks_are_not_merged(spark, tmp_path, monkeypatch, is_named):
    source = f"{tmp_path}/in.delta"
    output = f"{tmp_path}/out.delta"
    Nightly(tmp_path)
    write_deltalake(source, night("a", range(60)))
    if is_named:
        spark.sql(f"CREATE TABLE feed USING delta LOCATION '{source}'")
    append_rows = partial(write_deltalake, source, night("a", [1, 1, 99], 90.0), mode="append")
    run_after(monkeypatch, filling, "_stop_on_drift", append_rows)
    paths = ["--input", "table:feed" if is_named else source, "--output", output, "--model", f"{tmp_path}/model"]
    assert main(["transform", *paths, "--mode", "merge", "--id", "id", "--fail-on-drift"]) == 0
    assert in_order(read(output)) == filled(night("a", range(60)))


def test_changed_input_file_commits_nothing(spark, tmp_path, monkeypatch):
    output = f"{tmp_path}/out.delta"
    write_deltalake(output, night("a", range(4)), partition_by=["day"])
    run_after(monkeypatch, transactions, "_build_partition_condition", (tmp_path / "in1.parquet").touch)
    assert Nightly(tmp_path)(night("b", [9]), output, "--mode", "partitions", "--partition-by", "day") == 2
    assert DeltaTable(output).version() == 0


def test_concurrent_merges_repeat_no_id(spark, tmp_path):
    output = f"{tmp_path}/out.delta"
    write_deltalake(output, night("a", range(4)))

    def merge_batch(_):
        rows = spark.createDataFrame(night("b", range(10, 14)))
        try:
            io.write(rows, output, Settings(), spark=spark, placement=io.Placement("merge", ids=("id",)))
        except OutputError:
            return False
        return True

    with ThreadPoolExecutor(4) as executor:
        assert any(list(executor.map(merge_batch, range(4))))
    assert sorted(read(output).id) == [*range(4), *range(10, 14)]


def test_new_table_takes_a_name_that_needs_column_mapping(spark, tmp_path):
    output = f"{tmp_path}/out.delta"
    assert Nightly(tmp_path)(night("a", range(4)).assign(**{"weight (kg)": 70}), output) == 0
    assert DeltaTable(output).metadata().configuration["delta.columnMapping.mode"] == "name"
    assert read(output)["weight (kg)"].tolist() == [70] * 4


def test_identity_column_and_unmapped_name_are_refused_before_the_fit(spark, tmp_path, monkeypatch, capsys):
    columns = "id BIGINT GENERATED BY DEFAULT AS IDENTITY, lab DOUBLE, pulse DOUBLE, day STRING"
    spark.sql(f"CREATE TABLE numbered ({columns}) USING delta LOCATION '{tmp_path}/numbered'")
    monkeypatch.setattr(filling, "fit_table", lambda *_, **__: pytest.fail("The fit started."))
    words = ["impute", "--input", f"{tmp_path}/in.parquet", "--output", "table:numbered"]
    night("a", range(4)).to_parquet(tmp_path / "in.parquet")
    assert main([*words, "--mode", "merge", "--id", "id"]) == 2
    assert "identity column" in capsys.readouterr().err
    night("a", range(4)).assign(**{"weight (kg)": 70}).to_parquet(tmp_path / "in.parquet")
    assert main([*words, "--overwrite"]) == 2
    assert "cannot hold the column name 'weight (kg)'" in capsys.readouterr().err


def test_overwrite_with_other_columns_asks_for_the_same_clustering(spark, tmp_path, monkeypatch):
    """Sail has no CLUSTER BY, so this checks the request alone, against the rows that Delta describes."""
    rows = spark.createDataFrame(night("a", range(4)))
    rows.write.saveAsTable("clustered", "delta", path=f"{tmp_path}/clustered")
    describe_table = catalog._described
    clustering_rows = [("# Clustering Information", ""), ("# col_name", "data_type"), ("id", "bigint"), ("", "")]
    monkeypatch.setattr(catalog, "_described", lambda *arguments: [*clustering_rows, *describe_table(*arguments)])
    requests = []
    writer_class = type(rows.write)
    monkeypatch.setattr(writer_class, "saveAsTable", lambda writer, *_, **__: requests.append(writer._write))
    io.write(rows.drop("pulse"), "table:clustered", Settings(), overwrite=True, spark=spark)
    assert [list(request.clustering_cols) for request in requests] == [["id"]]
