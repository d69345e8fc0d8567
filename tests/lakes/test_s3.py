"""Plain folders, models and texts on an S3 server, through Hadoop's connector."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from pyarrow.fs import FileSelector

from lsi_spark.cli import main
from lsi_spark.io.places import staging
from tests.nights import Nightly, filled, in_order, night, play_modes
from tests.random_writes import SCHEMA, play_random_writes
from tests.tables import correlated


def read(s3, folder, format_name="parquet"):
    days = ds.partitioning(pa.schema([("day", pa.string())]), flavor="hive")
    return ds.dataset(folder, filesystem=s3, format=format_name, partitioning=days).to_table().to_pandas()


@pytest.mark.parametrize("format_name", ["parquet", "orc", "json"])
def test_a_folder_at_the_top_of_a_bucket_takes_its_modes(spark, s3, tmp_path, format_name):
    def rows():
        return spark.read.schema("id long, lab double, pulse double, day string").load(output, format_name).toPandas()

    nightly, output = Nightly(tmp_path), f"s3a://lake/nights.{format_name}"
    play_modes(nightly, output, rows, "--partition-by", "day", merges=format_name != "json")
    assert nightly(night("last", range(4)), output, "--overwrite", "--partition-by", "day") == 0
    assert in_order(read(s3, f"lake/nights.{format_name}", format_name)) == filled(night("last", range(4)))


def test_a_failure_among_the_moves_is_undone(spark, s3, tmp_path, monkeypatch):
    nightly, move, moved = Nightly(tmp_path), staging._move_file, []

    def failing(file, target):
        move(file, target)
        moved.append(file)
        if len(moved) == 3:
            raise OSError(5, "The connection was lost")

    flags = "s3a://lake/cut", "--mode", "partitions", "--partition-by", "day"
    assert nightly(night("a", range(4)), *flags) == 0
    monkeypatch.setattr(staging, "_move_file", failing)
    assert nightly(night("a", range(7, 9)), *flags) == 2
    assert in_order(read(s3, "lake/cut")) == filled(night("a", range(4)))


def test_a_fit_and_a_fill_with_nothing_on_the_drivers_disk(spark, s3):
    correlated(200)[1].assign(id=range(200)).to_parquet("lake/in.parquet", filesystem=s3)
    with s3.open_output_stream("lake/conf.yaml") as stream:
        stream.write(b"method: knn\nid: id\n")
    shared = {"input": "in.parquet", "config": "conf.yaml", "model": "model", "donors": "donors", "record": "runs"}
    own = {"fit": {}, "impute": {"output": "filled", "summary": "summary.json", "report": "page.html"}}
    for command, paths in own.items():
        assert main([command, *(f"--{flag}=s3a://lake/{name}" for flag, name in (shared | paths).items())]) == 0
    assert pd.read_parquet("lake/filled", filesystem=s3).dropna().shape == (200, 7)
    identity = json.loads(s3.open_input_stream("lake/summary.json").read())["facts"]["model_id"]
    assert pd.read_parquet("lake/runs", filesystem=s3).model_id.tolist() == [identity] * 2
    assert b"Drift" in s3.open_input_stream("lake/page.html").read()


def test_random_writes_match_the_reference(spark, s3):
    path = "s3a://lake/random/out"
    play_random_writes(spark, path, lambda: spark.read.schema(SCHEMA).parquet(path), seed=6, step_count=24)
    assert all(
        file.path.startswith("lake/random/out/")
        for file in s3.get_file_info(FileSelector("lake/random", recursive=True))
        if file.is_file
    )
