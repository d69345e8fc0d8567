"""A config, a summary or a report. A plain path is on the driver's disk, and a URI is wherever Spark finds it."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lsi_spark.errors import OutputError, SettingsError
from lsi_spark.io.failures import reported
from lsi_spark.io.formats import needs_spark, table_name
from lsi_spark.io.places.locating import locate
from lsi_spark.io.places.place import LocalPlace, Movable, Place, literal
from lsi_spark.io.places.staging import stage_output
from lsi_spark.io.writing import check_output


def is_remote(path: str) -> bool:
    """Whether only Spark can reach the path, whatever its suffix. A colon alone may be in a time of day."""
    return needs_spark(path, "parquet") and (":/" in path or table_name(path) is not None)


def running_session(*paths: Any) -> Any:
    """The caller's Spark session, if a path needs one."""
    if not any(isinstance(path, str) and needs_spark(path) for path in paths) or "pyspark.sql" not in sys.modules:
        return None
    return sys.modules["pyspark.sql"].SparkSession.getActiveSession()


def read_config(path: str) -> bytes:
    with reported(SettingsError, f"Cannot read the config {path}"):
        place = _place(path)
        if not isinstance(place, Movable):
            rows = running_session(path).read.text(literal(place), wholetext=True).collect()
            return "".join(row[0] for row in rows).encode()
        with place.open() as stream:
            return stream.read()


def check_text_output(inputs: Sequence[str], path: str, overwrite: bool) -> None:
    with reported(OutputError, f"Cannot check the output {path}"):
        place = _place(path)
        reachable = [each for each in inputs if is_remote(path) or not is_remote(each)]
        check_output(reachable, path, overwrite, running_session(path) if is_remote(path) else None)
        if place.exists() and not place.is_file() and not _is_written_by_server(place):
            raise OutputError(f"{path} is a folder. Give a file's name.")


def write_text(text: str, path: str, overwrite: bool = True) -> None:
    """A Spark Connect server can write only folders, so there a URI becomes a folder with the text as its one file."""
    with reported(OutputError, f"Cannot write {path}"):
        place = _place(path)
        if is_remote(path):
            check_text_output([], path, overwrite)
        if isinstance(place, Movable):
            with stage_output(place) as staging:
                if place.exists() and not overwrite:
                    raise OutputError(f"The output {path} exists. Pass --overwrite to replace it.")
                staging.get_path("new").write_text(text)
                staging.replace_target()
        else:
            line = running_session(path).createDataFrame([(text,)], "value string")
            line.coalesce(1).write.mode("overwrite" if overwrite else "error").text(path)


def _place(path: str) -> Place:
    if table_name(path) is not None:
        raise SettingsError(f"{path} is a table, where a file is needed. To keep summaries in a table, use --record.")
    if is_remote(path) or path.startswith("file:"):
        return locate(path, running_session(path))
    return LocalPlace(Path(path).absolute())


def _is_written_by_server(place: Place) -> bool:
    names = [] if isinstance(place, Movable) else [file.name for file in place.files()]
    return len(names) == 1 and names[0].startswith("part-") and names[0].endswith(".txt")
