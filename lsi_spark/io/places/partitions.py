"""The columns that a hive-partitioned folder keeps in the names of its subfolders."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from lsi_spark.io.places.place import Place

NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def partition_columns(files: Sequence[Place], base: str | None) -> dict[str, list[str | None]]:
    """Each key's value for each file."""
    columns: dict[str, list[str | None]] = {}
    for index, file in enumerate(files if base else ()):
        for key, value in re.findall(r"([^/=]+)=([^/]*)/", str(file).removeprefix(base or "")):
            if (name := unquote(key)) not in columns:
                columns[name] = [None] * len(files)
            columns[name][index] = None if value == NULL_KEY else unquote(value)
    return columns


def are_whole_numbers(values: Sequence[str | None]) -> bool:
    """Other keys stay text. Left to itself, Spark would read 00501 as 501 and the code 1D as 1.0."""
    return all(value is None or re.fullmatch(r"0|-?[1-9][0-9]{0,8}", value) for value in values)
