"""Find columns whose levels are disjoint intervals of a numeric column, such as an age group."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from lsi_spark.numerics.arrays import Array
from lsi_spark.numerics.sample import FEWEST_PATIENTS
from lsi_spark.schema.rules.evidence import FEW_VALUES, Evidence
from lsi_spark.schema.rules.formulas import column
from lsi_spark.schema.rules.rule import Condition, Rule

MAX_LEVELS = 25
PROBE_ROW_COUNT = 32  # of each level
# In standard deviations: the span of the patients on both sides of one boundary. Separate clusters are no band.
MAX_BOUNDARY_WIDTH = 0.5


def find_bands(evidence: Evidence, full_sample: Evidence) -> Iterator[Rule]:
    numeric = np.flatnonzero(evidence.is_number & (evidence.distinct > FEW_VALUES))
    by_row = np.ascontiguousarray(evidence.values[numeric].T)
    observed = ~np.isnan(by_row)
    max_levels = np.where(evidence.layout.shape.levels > 0, MAX_LEVELS, FEW_VALUES * (evidence.steps == 1))
    for band in np.flatnonzero((evidence.distinct > 1) & (evidence.distinct <= max_levels)).tolist():
        groups = [np.flatnonzero(evidence.values[band] == level) for level in evidence.tallies[band][0]]
        minimums = np.sort([np.fmin.reduce(by_row[rows[:PROBE_ROW_COUNT]]) for rows in groups], axis=0)
        maximums = np.sort([np.fmax.reduce(by_row[rows[:PROBE_ROW_COUNT]]) for rows in groups], axis=0)
        is_candidate = ~(maximums[:-1] > minimums[1:]).any(axis=0) & (maximums[0] <= minimums[1]) & (numeric != band)
        counts = np.sort([observed[rows][:, is_candidate].sum(axis=0) for rows in groups], axis=0)
        for number in numeric[is_candidate][counts[:-1].sum(axis=0) >= FEWEST_PATIENTS].tolist():
            yield from _build_rules(full_sample, band, number)


def _build_rules(evidence: Evidence, band: int, number: int) -> Iterator[Rule]:
    """Yield a rule for each side of each boundary, or nothing if `band` is not a band of `number`."""
    rows = evidence.complete([band, number])
    rows = rows[np.lexsort((evidence.values[band, rows], evidence.values[number, rows]))]
    levels, values = evidence.values[np.ix_([band, number], rows)]
    ranges = sorted((*values[levels == level][[0, -1]], level) for level in np.unique(levels))
    if sum(low < high for low, high, _ in ranges) < 2 or any(a[1] > b[0] for a, b in pairwise(ranges)):
        return
    if not any(_is_sharp(values, evidence.units[rows], low) for low, _, _ in ranges[1:]):
        return
    words = f"{evidence.names[band]} is a band of {evidence.names[number]}"
    for (_, top, lower_level), (bottom, _, upper_level) in pairwise(ranges):
        boundary = _choose_boundary(float(top), float(bottom))
        is_below = Condition(("-", column(number), boundary), "<=" if top == boundary else "<")
        is_above = Condition(("-", boundary, column(number)), "<=" if bottom == boundary else "<")
        yield Rule(words, (Condition.among(band, [lower_level], wanted=False), is_below))
        yield Rule(words, (Condition.among(band, [upper_level], wanted=False), is_above))


def _is_sharp(values: Array, group_ids: Array, boundary: float) -> bool:
    radius = MAX_BOUNDARY_WIDTH * values.std() / 2
    edges = np.searchsorted(values, [boundary - radius, boundary, boundary + radius])
    return all(len(np.unique(group_ids[start:stop])) >= FEWEST_PATIENTS for start, stop in pairwise(edges))


def _choose_boundary(low: float, high: float) -> float:
    """Return the roundest number from `low` to `high`: a multiple of the largest of ..., 10, 5, 1, 0.5, ..."""
    for exponent in range(12, -9, -1):
        for step in (5 * 10.0**exponent, 10.0**exponent):
            if low <= (multiple := round(round((low + high) / 2 / step) * step, 9)) <= high:
                return multiple
    return high
