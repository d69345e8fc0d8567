"""The job, night after night, from a saved model."""

import json
import signal
import sys
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import lsi_spark
from lsi_spark import io
from lsi_spark.cli import main, parser
from lsi_spark.cli.selecting import picked
from lsi_spark.io.places import leases
from lsi_spark.settings import Settings
from tests.nights import Nightly, filled, in_order, night
from tests.spark_platforms.processes import ROOT, running

QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
KILLED_BETWEEN_MOVES = """
import os, signal, sys
from lsi_spark.cli import job
from lsi_spark.io.places import staging

def move_and_die(file, target, move=staging._move_file):
    move(file, target)
    if target.name == staging.MARKER:
        return
    print("torch was imported:", "torch" in sys.modules, flush=True)
    os.killpg(0, signal.SIGKILL)

staging._move_file = move_and_die
job()
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_three_nights_with_a_rerun_a_killed_run_and_a_dead_feed(spark, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(leases, "EXITED_TIMEOUT_SECONDS", 0)
    nightly, table, runs = Nightly(tmp_path), tmp_path / "filled", tmp_path / "runs"
    nights = [night(f"day {at}", range(100 * at, 100 * at + 60)) for at in range(3)]

    def flags(at, mode):
        return "--where", f"day = 'day {at}'", "--mode", mode, "--partition-by", "day", "--id", "id", "--fail-on-drift"

    def run(rows, at, mode):
        return nightly(pd.concat(rows), table, *flags(at, mode), "--record", runs, "--report", tmp_path / "page.html")

    assert run(nights, 0, "partitions") == 0
    first_night = contents(table / "day=day 0")
    assert run(nights, 1, "partitions") == 0
    assert run(nights, 1, "partitions") == 0
    assert in_order(pd.read_parquet(table)) == filled(*nights[:2])

    # The second night is sent again with one correction, and that run dies with its files half moved.
    nights[1].loc[3, "lab"] = 2.25
    words = nightly.words(pd.concat(nights), table, *flags(1, "merge")[:-1])
    settings = "--master local[1] --conf spark.ui.enabled=false --conf spark.sql.shuffle.partitions=1 pyspark-shell"
    command = [sys.executable, "-c", KILLED_BETWEEN_MOVES, *words]
    with running(
        command, tmp_path / "killed.log", PYSPARK_SUBMIT_ARGS=settings, JAVA_TOOL_OPTIONS=QUICK_START
    ) as killed:
        assert killed.wait(200) == -signal.SIGKILL
    assert "torch was imported: False" in (tmp_path / "killed.log").read_text()
    assert main(["profile", "--input", str(table)]) == 2
    assert "half changed" in capsys.readouterr().err
    assert run(nights, 1, "merge") == 0
    assert in_order(pd.read_parquet(table)) == filled(*nights[:2])

    before = contents(table)
    assert run([*nights[:2], nights[2].assign(lab=np.nan)], 2, "partitions") == 2
    assert "lab: 100% of the rows have a gap, against 20% in the fit" in capsys.readouterr().err
    assert "<td>lab</td><td>gaps</td>" in (tmp_path / "page.html").read_text()
    assert contents(table) == before
    assert run(nights, 2, "partitions") == 0
    assert in_order(pd.read_parquet(table)) == filled(*nights)
    assert contents(table / "day=day 0") == first_night
    assert not list(tmp_path.glob(".*unfinished*"))

    record = pd.read_parquet(runs).sort_values("started")
    assert record.status.tolist() == ["done"] * 4 + ["drift", "done"]
    assert [list(columns) for columns in record.drifted[-2:]] == [["lab"], []]
    assert set(record.model_id) == {sha256(io.read_blob(str(tmp_path / "model"))).hexdigest()}
    assert (set(record.row_count), record.cells_filled.iloc[-1]) == ({60}, nights[2].lab.isna().sum())


def test_earlier_rows_inform_the_fills_and_are_neither_written_nor_counted(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, who, day = np.random.default_rng(0), np.repeat(np.arange(60), 4), np.tile(np.arange(4), 60)
    truth = pd.DataFrame({"who": who, "day": day, "lab": rng.normal(0, 9, 60)[who] + rng.normal(size=240)})
    truth["height"] = rng.normal(170, 9, 60)[who]
    rows = truth.mask((rng.random(truth.shape) < 0.3) & [False, False, True, True])
    rows.to_parquet("in", partition_cols=["day"])
    model = lsi_spark.fit(rows, method="em", patient="who", time="day")
    model.save("model")
    tonight = rows[rows.day == 3]

    def run(*flags):
        words = ["--model", "model", "--input", "in", "--output", "out", "--summary", "s.json", "--overwrite"]
        assert main(["transform", *words, "--where", "day = 3", *flags]) == 0
        return pd.read_parquet("out").sort_values("who")[list(rows)], json.loads(Path("s.json").read_text())

    written, summary = run()
    np.testing.assert_allclose(written, model.transform(rows)[rows.day == 3])
    assert (summary["counts"]["filled"], summary["counts"]["kept_empty"]) == (tonight.isna().sum().sum(), 0)
    assert summary["drift"]["gaps"] == tonight[["lab", "height"]].isna().sum().to_dict()
    alone = run("--history", "false")[0]
    np.testing.assert_allclose(alone, model.transform(tonight))
    assert np.abs(alone.lab - written.lab).max() > 3


def test_a_night_with_no_rows_changes_no_row_and_says_so(spark, tmp_path, capsys):
    nightly, rows = Nightly(tmp_path), night("a", range(4))
    rows.to_parquet(tmp_path / "out", partition_cols=["day"])
    before = contents(tmp_path / "out")
    assert nightly(rows, tmp_path / "out", "--mode", "partitions", "--where", "day = 'b'", "--fail-on-drift") == 0
    assert "no rows to fill" in capsys.readouterr().out
    assert contents(tmp_path / "out") == before


def test_where_reaches_the_files(spark, tmp_path):
    pd.concat([night("a", range(4)), night("b", range(4))]).to_parquet(tmp_path, partition_cols=["day"])
    rows = picked(io.read(str(tmp_path), Settings(), spark, ordered=False), "day = 'b' AND id > 2").data
    plan = rows._jdf.queryExecution().executedPlan().collectLeaves().head().metadata()
    assert "= b" in plan.apply("PartitionFilters")
    assert "GreaterThan(id,2)" in plan.apply("PushedFilters")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--where", "dya = 1"], "`day`"),
        (["--where", "true; DROP TABLE runs"], "--where is not a condition"),
        (["--where", ""], "is empty"),
        (["--mode", "merge"], "Add --id"),
        (["--mode", "merge", "--id", "day"], "repeated in 4 of"),
        (["--mode", "partitions"], "needs --partition-by"),
        (["--mode", "append", "--set", "output_format=csv"], "whose format is csv"),
        (["--partition-by", "Day"], "Did you mean 'day'"),
        (["--set", "method=knn"], "Leave out: method"),
        (["--history", "true"], "--history needs --where"),
        (["--set", "output_format=iceberg"], "Only a catalog"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(spark, tmp_path, capsys, flags, message):
    assert Nightly(tmp_path)(night("a", range(4)), tmp_path / "out", *flags) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_config_summary_and_report_may_be_uris(spark, tmp_path):
    spark.conf.set("fs.viewfs.mounttable.texts.link./data", tmp_path.as_uri())
    (tmp_path / "conf.yaml").write_text("method: median\nexclude: id")
    (tmp_path / "in.csv").write_text("id,lab\n1,1.5\n2,\n3,2.5\n")
    texts = {"--config": "conf.yaml", "--summary": "summary.json", "--report": "page.html"}
    words = ["impute", "--input", f"{tmp_path}/in.csv", "--output", f"{tmp_path}/out.csv"]
    assert main([*words, *(f"{flag}=viewfs://texts/data/{name}" for flag, name in texts.items())]) == 0
    assert json.loads((tmp_path / "summary.json").read_text())["method"] == "median"
    assert "Imputation report" in (tmp_path / "page.html").read_text()


def test_an_error_is_shown_in_full_only_when_asked_and_is_recorded_without_it(spark, tmp_path, capsys):
    nightly, rows = Nightly(tmp_path), night("Ada Lovelace", range(4))
    failing = ["--where", "assert_true(id < 0, day) IS NULL"]
    assert nightly(rows, tmp_path / "out", *failing, "--show-errors", "--record", tmp_path / "runs") == 2
    assert "Lovelace" in capsys.readouterr().err
    assert nightly(rows, tmp_path / "out", *failing) == 2
    assert "Lovelace" not in str(capsys.readouterr())
    record = pd.read_parquet(tmp_path / "runs")
    assert record.status.tolist() == ["failed"]
    assert "Lovelace" not in record.to_json(date_format="iso")


def test_the_bundles_jobs_take_their_parameters():
    jobs = yaml.safe_load((ROOT / "databricks.yml").read_text())["resources"]["jobs"]
    tasks = {name: job["tasks"][0]["spark_python_task"] for name, job in jobs.items()}
    fit, fill = (
        parser().parse_args([Path(tasks[name]["python_file"]).stem, *tasks[name]["parameters"]])
        for name in ("fit", "nightly")
    )
    assert all((ROOT / task["python_file"]).exists() for task in tasks.values())
    assert (fill.model, fill.mode, fill.fail_on_drift, fill.overwrite) == (fit.model, "merge", True, False)
    assert fit.overwrite
