"""Work out how far, and to which values, each column's fills may be moved."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lsi_spark.numerics.arrays import PerColumn, Vector
from lsi_spark.numerics.sample import FEWEST_PATIENTS
from lsi_spark.schema.rules.evidence import FEW_VALUES, Evidence, worths_of
from lsi_spark.schema.rules.rule import Leeway, Rule, Rules
from lsi_spark.settings import Settings

MOST_LEVELS, BANDS = 100, 10
LEAST_DOUBT = 0.1  # a column that the others determine is still in doubt where they are missing too
FOLLOWER_FRACTION = 0.7  # of the observed count of another column of the same rule
REACH = 3  # ranges. A found rule that asks for more has probably met a typing error.
UNLIMITED = 1e15


def leeways(evidence: Evidence, rules: Sequence[Rule], settings: Settings) -> tuple[Leeway, ...]:
    declared = {index for rule in rules if rule.declared for index in rule.columns}
    followers: set[int] = set()
    counts = evidence.observed.sum(axis=1)
    for rule in rules:
        max_count = counts[list(rule.columns)].max()
        followers |= {index for index in rule.columns if counts[index] < FOLLOWER_FRACTION * max_count}
    columns = sorted({index for rule in rules for index in rule.columns})
    return tuple(_leeway(evidence, index, settings, index in declared, index in followers) for index in columns)


def set_relative_errors(rules: Rules, ratios: PerColumn) -> Rules:
    """`ratios` are each column's held-out error over that of its mean, or NaN. Accurate columns then move least."""
    doubts = np.nan_to_num(ratios, nan=1).clip(LEAST_DOUBT, 1).round(2)
    flags = {leeway.column for leeway in rules.leeways if (leeway.low, leeway.high, leeway.step) == (0, 1, 1)}
    for block in (list(rule.columns) for rule in rules.rules if rule.is_equation and flags >= set(rule.columns)):
        doubts[block] = doubts[block].max()  # They encode one category.
    updated = (one if one.follows else replace(one, doubt=float(doubts[one.column])) for one in rules.leeways)
    return replace(rules, leeways=tuple(updated))


def _leeway(evidence: Evidence, at: int, settings: Settings, declared: bool, follows: bool) -> Leeway:
    column, cells = evidence.layout.columns[at], evidence.values[at]
    worths = worths_of(column)
    # A flag moves in proportion to how common it is, so that mending a one-hot block keeps the levels' shares.
    variance = np.nanmean(cells) if evidence.is_flag[at] else np.nanvar(cells) if evidence.distinct[at] > 1 else 1.0
    spread = float(f"{np.sqrt(variance):.2g}") or 1.0
    usual, counts = _usual_values(evidence, at)
    low, high = (min(worths), max(worths)) if worths else _reach(evidence, at, settings, declared)
    step = 1.0 if column.whole else float(evidence.steps[at])
    doubt = round(1 / max(float(evidence.observed[at].mean()), 0.001), 1) if follows else 1.0
    return Leeway(at, worths, low, high, step, spread, doubt, follows, tuple(usual), tuple(counts.tolist()))


def _reach(evidence: Evidence, at: int, settings: Settings, unlimited: bool) -> tuple[float, float]:
    """Some way past the range, with no change of sign. A code, or an end where rows pile up, is a real limit."""
    column, (values, counts) = evidence.layout.columns[at], evidence.tallies[at]
    margin = UNLIMITED if unlimited else REACH * (column.high - column.low)
    piled = values[counts >= max(FEWEST_PATIENTS, 0.03 * counts.sum())] if len(values) <= FEW_VALUES else ()
    low = column.low if column.low in piled else column.low - margin
    high = column.high if column.high in piled else column.high + margin
    if column.low >= 0 and column.name not in settings.derived:
        low = max(low, 0 if column.whole else column.low / 10)
    floor, ceiling = settings.bounds.get(column.name, (None, None))
    return float(low if floor is None else max(low, floor)), float(high if ceiling is None else min(high, ceiling))


def _usual_values(evidence: Evidence, at: int) -> tuple[list[float], Vector]:
    """The levels or the common values, and the means of some bands of the rest; and the share of rows of each."""
    column, cells = evidence.layout.columns[at], evidence.values[at]
    listed = np.array(worths_of(column)[:MOST_LEVELS]) if column.levels else evidence.common_values(at)
    values, counts = listed.tolist(), [int(np.count_nonzero(cells == value)) for value in listed]
    rest = np.flatnonzero(evidence.observed[at] & ~np.isin(cells, listed))
    if not column.levels and (bands := min(evidence.count_units(rest) // FEWEST_PATIENTS, BANDS)):
        for band in np.array_split(rest[np.argsort(cells[rest], kind="stable")], bands):
            if evidence.count_units(band) >= FEWEST_PATIENTS:
                values.append(float(f"{cells[band].mean():.3g}"))
                counts.append(len(band))
    return values, (np.array(counts) / max(sum(counts), 1)).round(3).clip(0.001)
