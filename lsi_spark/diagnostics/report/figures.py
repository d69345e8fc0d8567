"""The numbers behind each picture, with anything that could single out a patient taken away."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsi_spark.numerics.arrays import Array, PerRow, RowsByColumns
from lsi_spark.numerics.sample import FEWEST_PATIENTS, Sample, count_units
from lsi_spark.schema.layout import Column

BANDS, MAP_COLUMNS = 40, 160
BINS, LEVELS = 16, 6


def count(number: int | None, patients: int | None = None) -> str:
    """`patients` is how many the rows or cells belong to, where that may be fewer."""
    if number is None or number != number:
        return "-"
    if 0 < number < FEWEST_PATIENTS:
        return f"<{FEWEST_PATIENTS}"
    return "withheld" if number and _are_few(patients) else f"{int(number):,}"


def share(part: float | None, whole: int, patients: int | None = None) -> str:
    if part is None or part != part or not whole or 0 < min(part, whole - part) < FEWEST_PATIENTS:
        return "-"
    return "-" if part and _are_few(patients) else f"{part / whole:.1%}"


def _are_few(patients: int | None) -> bool:
    return patients is not None and patients < FEWEST_PATIENTS


class GapMap(NamedTuple):
    shares: Array  # (bands of rows, groups of columns)
    labels: list[str]


def gap_map(gaps: RowsByColumns, patients: PerRow, names: Sequence[str]) -> GapMap | None:
    """Patients are pooled in bands, from most complete to least. On a wide table, neighbouring columns are too."""
    gaps = pd.DataFrame(gaps).groupby(patients, sort=False).mean().to_numpy()
    bands = min(BANDS, len(gaps) // (2 * FEWEST_PATIENTS))
    if not bands or not gaps.size:
        return None
    ordered = gaps[np.argsort(gaps @ gaps.mean(axis=0), kind="stable")]
    banded = np.array([band.mean(axis=0) for band in np.array_split(ordered, bands)])
    groups = np.array_split(np.arange(len(names)), min(MAP_COLUMNS, len(names)))
    labels = [names[int(group[0])] + (f" to {names[int(group[-1])]}" if len(group) > 1 else "") for group in groups]
    return GapMap(np.array([banded[:, group].mean(axis=1) for group in groups]).T.round(1), labels)


class Distribution(NamedTuple):
    name: str
    observed: Array  # shares of each bin or level, scaled so that the tallest of either is 1
    filled: Array  # (fills or draws, bins)
    labels: list[str]  # the levels, or a number's two ends
    is_category: bool


def distribution(column: Column, values: Array, is_fill: Array, sample: Sample) -> Distribution | None:
    """`values` (fills or draws, rows) and `is_fill` (rows,) are the sample's. A bar of few patients is left out."""
    sides = ~is_fill, is_fill
    if min(len(np.unique(sample.units[side])) for side in sides) < 3 * FEWEST_PATIENTS:
        return None
    if column.levels:
        bins, size, labels = values.astype(int), len(column.levels), []
    else:
        low, high = _axis(values[0, ~is_fill], sample.units[~is_fill])
        if low >= high:
            return None
        bins = ((values - low) / (high - low) * BINS).clip(0, BINS - 1).astype(int)
        size, labels = BINS, [f"{low:.6g}", f"{high:.6g}"]

    def shares(bins: PerRow, side: PerRow) -> Array:
        enough = count_units(sample.units[side], bins[side], size) >= FEWEST_PATIENTS
        return np.bincount(bins[side], sample.weights[side] / sample.weights[side].sum(), size) * enough

    observed, filled = shares(bins[0], ~is_fill), np.array([shares(each, is_fill) for each in bins])
    if column.levels:
        shown = np.flatnonzero(observed[:LEVELS])
        observed, filled, labels = observed[shown], filled[:, shown], [column.levels[at] for at in shown]
    tallest = max(observed.max(initial=0), filled.max(initial=0))
    if not tallest:
        return None
    return Distribution(column.name, observed / tallest, filled / tallest, labels, bool(column.levels))


def _axis(values: PerRow, patients: PerRow) -> tuple[float, float]:
    """Rounded ends, with many patients beyond each, so that no extreme value shows."""
    by_patient = pd.Series(values).groupby(patients)
    tail = max(FEWEST_PATIENTS, by_patient.ngroups // 100)
    low, high = np.sort(by_patient.min())[tail], np.sort(by_patient.max())[-tail - 1]
    if low >= high:
        return low, high
    step = 10.0 ** np.floor(np.log10(high - low)) / 2
    return np.floor(low / step) * step, np.ceil(high / step) * step


def trace_lines(trace: Sequence[Sequence[float]]) -> list[str]:
    """The points of each chain's line, on a scale that spans at least half a standard deviation."""
    means = np.array(trace)
    heights = 32 - 58 * (means - (means.max() + means.min()) / 2) / max(np.ptp(means), 0.5)
    across = np.linspace(0, 160, means.shape[1])
    return [" ".join(f"{x:.0f},{y:.1f}" for x, y in zip(across, line, strict=True)) for line in heights]


class Bar(NamedTuple):
    label: str
    length: float  # from 0 to 1
    text: str


def bars(items: Sequence[tuple[Any, float, str]]) -> list[Bar]:
    longest = max((size for _, size, _ in items if size == size), default=0) or 1
    return [Bar(str(label), size / longest if size == size else 0, text) for label, size, text in items]


def count_bars(items: Sequence[tuple[Any, int, int]]) -> list[Bar]:
    """From each bar's label, rows and patients."""
    return bars([(label, 0 if _are_few(min(sizes)) else sizes[0], count(*sizes)) for label, *sizes in items])
