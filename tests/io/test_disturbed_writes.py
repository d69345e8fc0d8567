"""Signals, rival jobs and changing inputs."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lsi_spark import io
from lsi_spark.cli import filling, main
from lsi_spark.errors import OutputError
from lsi_spark.io import writing
from lsi_spark.io.csv import writer as csv_writer
from lsi_spark.io.places import leases
from lsi_spark.io.places.place import LocalPlace
from lsi_spark.io.places.staging import stage_output
from lsi_spark.settings import Settings


def after(monkeypatch, module, name, action):
    function = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given, **named: (function(*given, **named), action())[0])


@pytest.mark.parametrize(("step", "left"), [("writer._save", "earlier"), ("place.LocalPlace.move", "a\n1\n")])
def test_sigterm_leaves_one_whole_output_and_nothing_else(saved, tmp_path, step, left):
    source, output = saved("a\n1\n"), saved("earlier", "out.csv")
    script = f"""
import signal
from lsi_spark.cli import main
from lsi_spark.io.csv import writer
from lsi_spark.io.places import place
step = {step}
{step} = lambda *arguments: (step(*arguments), signal.raise_signal(signal.SIGTERM))
main("impute --input {source} --output {output} --overwrite --method mean".split())
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGTERM
    assert set(tmp_path.iterdir()) == {source, output}
    assert output.read_text() == left


@pytest.mark.parametrize("handler", [signal.SIG_DFL, print])
def test_a_write_leaves_the_signal_handler_as_it_was(local, tmp_path, handler):
    before = signal.signal(signal.SIGTERM, handler)
    local.write({"a": [1]}, tmp_path / "out")
    assert signal.signal(signal.SIGTERM, before) == handler


@pytest.mark.parametrize(("name", "writer"), [("out.csv", (csv_writer, "_save")), ("out", (writing, "_write_folder"))])
def test_second_writer_is_refused_while_the_first_is_live(local, tmp_path, monkeypatch, name, writer):
    def start_second_writer():
        with pytest.raises(OutputError, match="Another job is writing"):
            local.write({"a": ["second"], "b": [1]}, tmp_path / name, overwrite=True)

    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(leases, "LEASE_TIMEOUT_SECONDS", 1)
    after(monkeypatch, *writer, start_second_writer)
    local.write({"a": ["first"], "b": [1]}, tmp_path / name)
    assert local.columns(tmp_path / name)["a"] == ["first"]
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_concurrent_writers_lose_no_update(tmp_path):
    counter = LocalPlace(tmp_path / "counter")
    counter.write_text("0")

    def increment_counter(_):
        with stage_output(counter) as staging:
            staging.get_path("new").write_text(str(int(counter.read_text()) + 1))
            staging.replace_target()

    with ThreadPoolExecutor(6) as executor:
        list(executor.map(increment_counter, range(60)))
    assert counter.read_text() == "60"


def test_writer_whose_lease_expired_commits_nothing(local, tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 60)
    monkeypatch.setattr(leases, "LEASE_TIMEOUT_SECONDS", 0)
    with pytest.raises(OutputError, match="was removed"), stage_output(LocalPlace(tmp_path / "out.csv")) as staging:
        local.write({"a": ["second"]}, tmp_path / "out.csv")
        staging.get_path("new").write_text("a\nfirst\n")
        staging.replace_target()
    assert local.columns(tmp_path / "out.csv") == {"a": ["second"]}


@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
def test_an_input_that_grows_after_the_scan_is_not_written_short(spark, tmp_path, monkeypatch, capsys, name):
    def save(rows):
        if name == "in.csv":
            Path(name).write_text("a,b\n" + "1.5,2\n,3\n" * rows)
        else:
            pq.write_table(pa.table({"a": [1.5, None] * rows}), name, row_group_size=4)

    monkeypatch.chdir(tmp_path)
    save(2)
    after(monkeypatch, filling, "fit_table", lambda: save(4))
    assert main(["impute", "--input", name, "--output", "out", "--method", "mean", "--engine", "spark"]) == 2
    assert "changed while" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_an_output_can_be_at_the_top_of_a_bucket(on_spark, spark, tmp_path):
    link = "fs.viewfs.mounttable.bucket.linkFallback"
    spark.conf.set(link, tmp_path.as_uri())
    try:
        on_spark.write({"a": [1]}, "viewfs://bucket/out.csv")
        with pytest.raises(OutputError, match="whole bucket"):
            io.write(None, "viewfs://bucket/", Settings(), overwrite=True, spark=spark)
    finally:
        spark.conf.unset(link)
    assert (tmp_path / "out.csv").read_text() == "a\n1\n"
