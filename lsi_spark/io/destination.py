"""An output as it is before a write, with the way that the new rows are to join it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from lsi_spark.errors import OutputError
from lsi_spark.io.placement import Placement
from lsi_spark.io.places.place import Place
from lsi_spark.io.spark.columns import quoted


@dataclass(frozen=True)
class Destination:
    path: str
    placement: Placement
    format_name: str | None  # None for a new table in the session's default format
    exists: bool
    partition_columns: tuple[str, ...]  # for Iceberg, also transforms such as days(admitted)
    table: str | None = None  # a catalog table has this, and any other output has `location`
    location: Place | None = None
    is_transactional: bool = False
    column_types: Mapping[str, str | None] = field(default_factory=dict)  # None where no type is stored
    files: Sequence[Place] = ()  # of a plain directory that is updated

    @property
    def is_update(self) -> bool:
        return self.exists and self.placement.mode is not None

    @property
    def sql_name(self) -> str:
        return self.table or f"delta.{quoted(str(self.location))}"

    def get_partition_columns(self, names: Collection[str]) -> list[str]:
        """Return those of `names` that the output is partitioned by, or by a transform of."""
        names_by_lower = {name.lower(): name for name in names}
        keys = [key.lower() for key in self.partition_columns]
        keys = [key if key in names_by_lower else re.sub(r"\w+\((?:\d+, )?`?(.*?)`?\)", r"\1", key) for key in keys]
        return [names_by_lower[key] for key in keys if key in names_by_lower]

    def check_partition_columns(self, names: Collection[str]) -> None:
        """A catalog table keeps its partitioning, so it needs every partition column."""
        if self.table and len(self.get_partition_columns(names)) < len(self.partition_columns):
            keys = ", ".join(self.partition_columns)
            raise OutputError(f"{self.path} is partitioned by {keys}, which the output lacks. Drop it first.")
