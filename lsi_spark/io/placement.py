"""How new rows join an output that may have rows already."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Placement:
    mode: str | None = None  # append, merge or partitions; None writes a whole output
    partition_by: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()  # what merge matches rows by
    input_rows: DataFrame | None = None  # keys are never imputed, so they can be listed from the cheaper input


WHOLE = Placement()
