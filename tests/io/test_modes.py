"""--mode and --partition-by on plain folders and tables. `make test-lakes` has Delta, Iceberg and S3."""

import shutil

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from lsi_spark import io
from lsi_spark.errors import InputError, OutputError
from lsi_spark.io.places import leases
from lsi_spark.io.places.place import LocalPlace
from lsi_spark.io.places.staging import stage_output
from lsi_spark.settings import Settings
from tests.random_writes import MODES, SCHEMA, play_random_writes

# The short sequence has every mode, a rerun, a failed task, a failed rename and a kill among the renames.
LONG_SEQUENCES = [pytest.param(seed, 60, marks=pytest.mark.large) for seed in (1, 2)]


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("seed", "step_count"), [(117, 10), *LONG_SEQUENCES])
def test_random_writes_to_a_directory_match_the_reference(spark, tmp_path, seed, step_count):
    path = str(tmp_path / "out")
    play_random_writes(spark, path, lambda: spark.read.schema(SCHEMA).parquet(path), seed, step_count)
    assert [entry.name for entry in tmp_path.iterdir()] == ["out"]


@pytest.mark.large
@pytest.mark.timeout(1800)
def test_random_writes_to_a_parquet_table_match_the_reference(spark):
    def read_table():
        spark.catalog.refreshTable("random")
        return spark.table("random")

    modes = [mode for mode in MODES if mode != "merge"]
    play_random_writes(spark, "table:random", read_table, seed=3, step_count=40, modes=modes)
    assert not spark.sql("SHOW TABLES LIKE 'lsi_*'").collect()


@pytest.fixture
def update(spark):
    def write(values, path, mode, partition_by=(), **options):
        rows = spark.sql(f"SELECT * FROM VALUES {values} AS rows(id, lab, day)")
        placement = io.Placement(mode, partition_by, ("id",))
        io.write(rows, str(path), Settings(), spark=spark, placement=placement, **options)

    return write


def test_a_plain_table_keeps_its_definition_and_refuses_a_merge(spark, update):
    spark.sql("CREATE TABLE nights (day string, id long COMMENT 'key', lab double) USING orc PARTITIONED BY (day)")
    definition = spark.sql("SHOW CREATE TABLE nights").first()[0]
    update("(1, 1D, 'a'), (2, 2D, 'b')", "table:nights", "append")
    update("(3, 3D, 'b')", "table:nights", "partitions")
    with pytest.raises(OutputError, match="no transactions"):
        update("(3, 4D, 'b')", "table:nights", "merge")
    with pytest.raises(OutputError, match="partitioned by day, and stays so"):
        update("(3, 4D, 'b')", "table:nights", "append", ("id",))
    assert sorted(map(tuple, spark.table("nights").collect())) == [(1, 1, "a"), (3, 3, "b")]
    assert spark.sql("SHOW CREATE TABLE nights").first()[0] == definition
    assert not spark.sql("SHOW TABLES LIKE 'lsi_*'").collect()
    spark.sql("DROP TABLE nights")


def test_rows_that_do_not_belong_leave_a_folder_as_it_was(update, tmp_path):
    def distrust():
        raise InputError("The input changed.")

    update("(1, 1D, 'a')", tmp_path / "out", "append")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(OutputError, match="would replace all of it"):
        update("(2, 2D, 'b')", tmp_path / "out", "partitions")
    with pytest.raises(OutputError, match="'id' is int, but is double"):
        update("(2.5D, 2D, 'b')", tmp_path / "out", "append")
    with pytest.raises(InputError, match="changed"):
        update("(2, 2D, 'b')", tmp_path / "out", "append", check_source=distrust)
    assert sorted(tmp_path.rglob("*")) == before


def test_overwrite_keeps_the_partitioning_of_a_directory(on_spark, local, tmp_path):
    write_partitions(tmp_path / "out", {"a": 1, "b": 2})
    on_spark.write({"other": [3], "day": ["c"]}, tmp_path / "out", overwrite=True)
    assert [entry.name for entry in tmp_path.glob("out/day=*")] == ["day=c"]
    with pytest.raises(OutputError, match="partitioned by day"):
        local.write({"other": [4], "day": ["d"]}, tmp_path / "out", overwrite=True)
    assert local.columns(tmp_path / "out") == {"other": [3], "day": ["c"]}


def write_partitions(directory, ids_by_day):
    for day, row_id in ids_by_day.items():
        (directory / f"day={day}").mkdir(parents=True)
        pq.write_table(pa.table({"id": [row_id]}), directory / f"day={day}" / "part.parquet")


def read_ids(directory):
    return sorted(ds.dataset(directory).to_table()["id"].to_pylist())


def interrupt_commit(tmp_path, monkeypatch, move_count, is_whole):
    """Fail a commit after `move_count` renames, and return a copy of the output as SIGKILL would have left it."""
    write_partitions(tmp_path / "live" / "out", {"a": 1, "b": 2, "c": 3})
    move = LocalPlace.move
    moved = []

    def move_and_fail(source, target):
        move(source, target)
        moved.append(source)
        if len(moved) == move_count:
            shutil.copytree(tmp_path / "live", tmp_path / "killed")
            raise OSError

    monkeypatch.setattr(LocalPlace, "move", move_and_fail)
    monkeypatch.setattr(leases, "LEASE_TIMEOUT_SECONDS", 0)
    output = LocalPlace(tmp_path / "live" / "out")
    with pytest.raises(OSError), stage_output(output) as staging:
        write_partitions(staging.get_path("new").path, {"b": 4, "d": 5})
        if is_whole:
            staging.replace_target()
        else:
            staging.change_files([staging.get_path("new")], output.files()[1:])
    return tmp_path / "killed" / "out"


@pytest.mark.parametrize(
    ("commit", "move_count"),
    [("directory", 1), *(("files", count) for count in range(2, 6)), *(("object store", count) for count in (2, 5))],
)
def test_interrupted_commit_is_unreadable_until_rolled_back(tmp_path, monkeypatch, commit, move_count):
    monkeypatch.setattr(LocalPlace, "has_atomic_rename", lambda _: commit != "object store")
    killed = interrupt_commit(tmp_path, monkeypatch, move_count, is_whole=commit != "files")
    with pytest.raises((pa.ArrowInvalid, FileNotFoundError)):
        read_ids(killed)
    with pytest.raises(InputError, match=r"half changed|does not exist"):
        io.read(f"{killed}/day=*", Settings())
    with stage_output(LocalPlace(killed)):
        pass
    for output in (tmp_path / "live" / "out", killed):
        assert read_ids(output) == [1, 2, 3]
        assert [entry.name for entry in output.parent.iterdir()] == ["out"]


def test_spark_fails_only_on_the_half_changed_partitions(spark, tmp_path, monkeypatch):
    killed = interrupt_commit(tmp_path, monkeypatch, move_count=2, is_whole=False)
    rows = spark.read.schema("id long, day string").parquet(str(killed))
    assert rows.where("day = 'a'").count() == 1
    with pytest.raises(Exception, match="UNFINISHED"):
        rows.where("day = 'b'").count()
