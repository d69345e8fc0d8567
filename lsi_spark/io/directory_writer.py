"""Spark's own writer for a plain directory: a new one, or more rows for one that exists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote

from lsi_spark.io.destination import Destination
from lsi_spark.io.formats import ARROW_FORMATS, is_gzip
from lsi_spark.io.places.place import Movable, Place, literal, relative
from lsi_spark.io.places.staging import Staging, check_all_arrived, check_visible
from lsi_spark.io.spark.columns import check_column_names, quoted
from lsi_spark.io.spark.observing import observed

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def writer_options(path: str) -> dict[str, str]:
    # Without ignoreNullFields, JSON would lose a column that is all null.
    return {"ignoreNullFields": "false"} | ({"compression": "gzip"} if is_gzip(path) else {})


def write_with_spark(
    data: DataFrame, target: Movable, new: Movable, format_name: str, options: dict[str, str], keys: Sequence[str]
) -> None:
    watched, totals = observed(data, ["count(1)"])
    watched.write.format(format_name).options(**options).save(str(new), partitionBy=[*keys] or None)
    reader = data.sparkSession.read
    reader = reader.schema(data.schema) if format_name in ARROW_FORMATS else reader  # JSON's would cost a pass
    visible = reader.load(literal(new), format_name).count() if check_visible(new).files() else 0
    check_all_arrived(target, totals()[0], visible)


def update_directory(
    data: DataFrame, destination: Destination, staging: Staging, check_source: Callable[[], None]
) -> None:
    """Add the files of `data` to a directory, and remove the files that they replace. No other file is touched."""
    target = staging.target
    format_name = destination.format_name or "parquet"
    keys = destination.partition_columns
    # As text, a partition value is written back exactly as its directory spells it.
    data = data.withColumns({key: data[quoted(key)].cast("string") for key in keys}) if keys else data

    def write_batch(rows: DataFrame, name: str) -> Movable:
        write_with_spark(rows, target, staging.get_path(name), format_name, writer_options(str(target)), keys)
        return staging.get_path(name)

    def read_files(base: Movable, files: Sequence[Place]) -> DataFrame:
        reader = data.sparkSession.read.schema(data.schema)
        return reader.load([*map(literal, files)], format_name, basePath=str(base))

    added = write_batch(data, "new")
    batches = [added]
    removed_files = []
    if destination.placement.mode == "partitions":
        written_partitions = {_get_partition(file, added) for file in added.files()}
        removed_files = [file for file in destination.files if _get_partition(file, target) in written_partitions]
    if destination.placement.mode == "merge" and destination.files and added.files():
        ids = read_files(added, added.files()).select(*map(quoted, destination.placement.ids))
        files_by_path = {relative(file, target): file for file in destination.files}
        matching_paths = _find_matching_paths(read_files(target, destination.files), ids, len(keys))
        removed_files = [files_by_path[path] for path in matching_paths]
        if removed_files:
            # A file may have a column that the first file lacks, which the rewrite would drop.
            stored = data.sparkSession.read.load([*map(literal, removed_files)], format_name, mergeSchema=True)
            check_column_names(data.columns, [*stored.columns, *keys], destination.path)
            kept_rows = read_files(target, removed_files).join(ids, ids.columns, "left_anti")
            batches.append(write_batch(kept_rows.select(*map(quoted, data.columns)), "kept"))
    check_source()
    staging.change_files(batches, removed_files)


def _find_matching_paths(stored: DataFrame, ids: DataFrame, partition_depth: int) -> list[str]:
    """Return the relative paths of the files of `stored` that hold any of `ids`. Only the id columns are read."""
    rows = stored.selectExpr(*map(quoted, ids.columns), "_metadata.file_path AS _lsi_file")
    uris = rows.join(ids, ids.columns, "left_semi").select("_lsi_file").distinct().collect()
    return ["/".join(unquote(uri).split("/")[-partition_depth - 1 :]) for (uri,) in uris]


def _get_partition(file: Place, base: Movable) -> tuple[str, ...]:
    """Writers differ in which characters of a value they escape."""
    return tuple(map(unquote, relative(file, base).split("/")[:-1]))
