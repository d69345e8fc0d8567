"""Narrow a layout until nothing in it, or learned through it, describes only a few patients."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lsi_spark.numerics.arrays import PerRow
from lsi_spark.numerics.sample import FEWEST_PATIENTS, Sample, count_units
from lsi_spark.schema.layout import Column, Layout

TOO_FEW = f"observed in under {FEWEST_PATIENTS} patients, too few for a shareable model"


def shareable(layout: Layout, sample: Sample) -> Layout:
    """Without rare levels and columns, and with each number's range cut back to where enough patients reach."""
    narrowed = (
        (_common_levels if column.levels else _top_coded)(column, values[seen], sample.units[seen])
        for column, values, seen in zip(layout.columns, sample.values.T, sample.observed.T, strict=True)
    )
    columns = (column for column in narrowed if column and not _is_uninformative_flag(column))
    return replace(layout, columns=tuple(columns))


def _is_uninformative_flag(column: Column) -> bool:
    """Return whether it is a presence flag that too few patients have, or lack."""
    return column.null_value is not None and (len(column.levels) == 1 if column.levels else column.low == column.high)


def _common_levels(column: Column, codes: PerRow, patients: PerRow) -> Column | None:
    counts, common = count_units(patients, codes, len(column.levels)), len(column.levels) - column.rare_levels
    levels = tuple(level for level, count in zip(column.levels, counts, strict=True) if count >= FEWEST_PATIENTS)
    return replace(column, levels=levels, rare_levels=max(len(levels) - common, 0)) if levels else None


def _top_coded(column: Column, values: PerRow, patients: PerRow) -> Column | None:
    by_patient = pd.Series(values).groupby(patients)
    if by_patient.ngroups < FEWEST_PATIENTS:
        return None
    low, high = np.sort(by_patient.min())[FEWEST_PATIENTS - 1], np.sort(by_patient.max())[-FEWEST_PATIENTS]
    if low < high:
        # Rounded inward to two digits of the range, so that neither end is one patient's exact value.
        places = 1 - int(np.floor(np.log10(high - low)))
        scale = 10.0**places
        low, high = round(np.ceil(low * scale) / scale, places), round(np.floor(high * scale) / scale, places)
    elif low > high:  # the two groups of patients overlap
        low = high = round(by_patient.mean().mean(), 0 if column.whole else 6)
    low, high = np.clip([low, high], column.low, column.high).tolist()
    patients_by_value = pd.Series(patients).groupby(values).nunique()
    held = tuple(label for label in column.held if patients_by_value.get(float(label), 0) >= FEWEST_PATIENTS)
    return replace(column, held=held, low=low, high=high, mean=min(max(column.mean, low), high))
