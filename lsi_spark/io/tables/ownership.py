"""Folders that a table format owns. Only its log says which files hold the table: others are deleted or uncommitted."""

import json
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from urllib.parse import unquote

from lsi_spark.errors import InputError, OutputError
from lsi_spark.io.places.place import Movable, Place, literal
from lsi_spark.io.places.staging import is_half_changed

STREAM = "stream sink"
_STREAM_LOG = "_spark_metadata"
_LOGS = {"_delta_log": "delta", ".hoodie": "hudi", _STREAM_LOG: STREAM}


def owner(folder: Place) -> str | None:
    """The format whose table has its top at this folder."""
    for log, format_name in _LOGS.items():
        if folder.child(log).exists():
            return format_name
    metadata = folder.child("metadata")
    if not metadata.exists():
        return None
    # The pattern spares walking some other large folder of that name, but cannot follow a path that is like one.
    files = metadata.child("*.metadata.json*").matches() if literal(metadata) == str(metadata) else metadata.files()
    return "iceberg" if any(".metadata.json" in file.name for file in files) else None


def get_table_format(path: Place) -> str | None:
    """Like `owner`, for a path that may be a file or may not exist."""
    return owner(path) if path.exists() and not path.is_file() else None


def owned_folders(place: Place, files: Sequence[Place]) -> Iterator[tuple[Place, str]]:
    """The tables that hold `place` or any of its `files`, with their formats."""
    above = {folder.identity() for folder in place.ancestors()}
    for identity, folder in {f.identity(): f for inner in (place, *files) for f in inner.ancestors()}.items():
        format_name = None
        # Access is often granted from some folder down, and each store refuses the rest in its own way.
        with suppress(Exception) if identity in above else nullcontext():
            format_name = owner(folder)
        if format_name:
            yield folder, format_name


def stream_sinks(place: Place, files: Sequence[Place]) -> list[Place]:
    """The sinks that hold an input's files. Any other owner is refused, as only the format can read its log."""
    if is_half_changed(place, files):
        raise InputError(f"{place} is half changed. Wait for the job that writes it or, if that was killed, repeat it.")
    owned = list(owned_folders(place, files))
    for folder, format_name in owned:
        if format_name != STREAM:
            raise InputError(
                f"{place} reaches into the {format_name} table {folder}, whose files can hold deleted rows. Give the "
                "table's own folder or table:NAME, with no other input_format. For a part of it, use a view."
            )
    return [folder for folder, _ in owned]


def without_uncommitted(files: Sequence[Place], sink: Place) -> list[Place]:
    committed, inside = _committed_names(sink), f"{sink.identity()}/"
    return [file for file in files if file.name in committed or not file.identity().startswith(inside)]


def _committed_names(sink: Place) -> set[str]:
    """Names are unique, and unlike the log's full paths they survive a move of the folder."""
    if not isinstance(sink, Movable):  # a Connect server will not show the log, but lists the sink by it
        return {file.name for file in sink.files()}
    entries: list[bytes] = []
    for batch in sink.child(_STREAM_LOG).files():
        with batch.open() as stream:
            entries += (line for line in stream if line.startswith(b"{"))
    try:
        return {unquote(json.loads(entry)["path"].rpartition("/")[2]) for entry in entries}
    except (ValueError, KeyError):
        raise InputError(f"The log {sink.child(_STREAM_LOG)} is damaged.") from None


def output_owner(target: Place, format_name: str | None) -> str | None:
    """The format through which `target` must be replaced, if any. Refuses a write that would go round a table's log."""
    own = get_table_format(target)
    if own == STREAM or (own and format_name not in (None, own)):
        raise OutputError(f"{target} is a {own} table, which this output would destroy. Choose another, or delete it.")
    files = target.files() if target.exists() and not own else []
    for folder, other in owned_folders(target, files):
        raise OutputError(f"The output {target} contains or lies inside the {other} table {folder}. Choose another.")
    return own
