"""The time column, as numbers."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from lsi_spark.errors import InputError
from lsi_spark.numerics.arrays import Array
from lsi_spark.schema.cells import TYPED, CellFormat, Cells
from lsi_spark.schema.declared import Declared

_ISO_START = r"^\d{4}-\d\d-\d\d"


def get_time_levels(schema: pa.Schema, name: str | None) -> tuple[str, ...]:
    """Return the levels of an ordered categorical time column, or () if its labels are numbers or dates."""
    if name is None or name not in schema.names:
        return ()
    levels = Declared.of(schema.field(name)).ordered_levels
    are_dates = all(re.match(_ISO_START, level) for level in levels)
    are_numbers = not np.isnan(Cells(pa.array(levels, pa.string()), TYPED).numbers).any()
    return () if are_dates or are_numbers else levels


def read_times(
    batch: pa.RecordBatch | pa.Table, name: str | None, cell_format: CellFormat, levels: Sequence[str] = ()
) -> Array:
    """Return numbers unchanged, dates in hours, and ordered levels as their index; NaN for a missing value.

    `levels` are those of the fit. Without them, the levels in the field's metadata are used.
    """
    if name is None:
        return np.zeros(len(batch))
    cells = Cells(batch.column(name), cell_format)
    levels = levels or get_time_levels(batch.schema, name)
    if levels:
        indices = cells.level_codes(levels)
        if (np.isnan(indices) != cells.gaps).any():
            raise InputError(
                f"The time column {name!r} has a label that was not one of its ordered categories at the fit. "
                "Add the label to the categories, and fit again."
            )
        return indices
    if cells.kind != "temporal" and (np.isnan(cells.numbers) == cells.gaps).all():
        return cells.numbers
    moments = cells.array.to_pandas().mask(cells.gaps)
    if pa.types.is_duration(cells.array.type):
        return moments.dt.total_seconds().to_numpy() / 3600
    if cells.kind == "string":
        moments = moments.str.strip()
        moments = moments.where(moments.str.match(_ISO_START, na=False))
    iso = {"format": "ISO8601"} if cells.kind == "string" and pd.__version__ >= "2" else {}
    moments = pd.to_datetime(moments, errors="coerce", utc=True, **iso)
    if (moments.isna().to_numpy() != cells.gaps).any():
        raise InputError(
            f"The time column {name!r} must hold numbers, timestamps, dates written as 2024-01-31, or an ordered "
            "pandas categorical. Other date formats can be read as day first or month first."
        )
    return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy() / 3600
