"""The sample as the searches see it, and what they all count as proof."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lsi_spark.numerics.arrays import Array, PerColumn, PerRow, Positions, Vector
from lsi_spark.numerics.sample import FEWEST_PATIENTS, Sample
from lsi_spark.schema.cells import INTERNAL
from lsi_spark.schema.layout import Column, Layout
from lsi_spark.schema.rules.rule import Rule

# The chance that one search finds any rule among independent columns.
FALSE_ALARMS = 1e-4
# A number with no more values than this is a count or a code, and not a rounded measurement.
FEW_VALUES = 12
_TRUTH_WORDS = ({"false": 0.0, "true": 1.0}, {"no": 0.0, "yes": 1.0}, {"n": 0.0, "y": 1.0})


def surprise_needed(tests: float) -> float:
    """Minus the log of the chance below which one of so many `tests` is believed."""
    return float(np.log(max(tests, 1) / FALSE_ALARMS))


def spelled_numbers(column: Column) -> tuple[float, ...]:
    """What a category's levels count as in a sum, if they are numbers or yes and no; otherwise nothing."""
    levels = [level.lower() for level in column.levels]
    for words in _TRUTH_WORDS:
        if set(levels) <= set(words):
            return tuple(words[level] for level in levels)
    if len(levels) > FEW_VALUES:
        return ()
    numbers = np.asarray(pd.to_numeric(levels, errors="coerce"), float)
    return tuple(numbers.tolist()) if np.isfinite(numbers).all() and len(set(numbers)) == len(levels) else ()


def worths_of(column: Column) -> tuple[float, ...]:
    """The number that stands for each level in a rule."""
    return spelled_numbers(column) or tuple(map(float, range(len(column.levels))))


def as_worths(codes: PerRow, worths: tuple[float, ...]) -> Array:
    return np.array([*worths, np.nan])[np.nan_to_num(codes, nan=-1).astype(np.int64)]


@dataclass(frozen=True)
class Evidence:
    layout: Layout
    values: Array  # (columns, rows), with each level as its worth; all NaN for a column that no rule may name
    units: Array  # (rows,) numbered from 0. A patient's rows are one unit, and so one piece of evidence.
    shareable: bool

    @staticmethod
    def of(layout: Layout, sample: Sample, shareable: bool) -> "Evidence":
        values = sample.values.T.copy()
        for cells, column in zip(values, layout.columns, strict=True):
            if column.name.startswith(INTERNAL):
                cells[:] = np.nan
            elif column.levels:
                cells[:] = as_worths(cells, worths_of(column))
            elif shareable and len(np.unique(cells)) > FEW_VALUES:
                # Its ends were cut back, so a value there may not be the one that was recorded.
                cells[((cells == column.low) | (cells == column.high)) & (cells != 0)] = np.nan
        return Evidence(layout, values, np.unique(sample.units, return_inverse=True)[1], shareable)

    @cached_property
    def names(self) -> list[str]:
        return self.layout.names

    @cached_property
    def observed(self) -> Array:
        return ~np.isnan(self.values)

    @cached_property
    def independent(self) -> Positions:
        """One row of each unit: the one with the fewest gaps."""
        fullest = np.argsort(-self.observed.sum(axis=0), kind="stable")
        return np.sort(fullest[np.unique(self.units[fullest], return_index=True)[1]])

    @cached_property
    def tallies(self) -> list[tuple[Array, Array]]:
        """Each column's distinct values in order, and how many rows have each."""
        pairs = zip(self.values, self.observed, strict=True)
        return [np.unique(cells[seen], return_counts=True) for cells, seen in pairs]

    @cached_property
    def distinct(self) -> PerColumn:
        return np.array([len(values) for values, _ in self.tallies])

    @cached_property
    def is_number(self) -> PerColumn:
        """Whether arithmetic on the column means anything."""
        return np.array([not column.levels or bool(spelled_numbers(column)) for column in self.layout.columns])

    @cached_property
    def is_flag(self) -> PerColumn:
        return self.is_number & [len(values) == 2 and values.tolist() == [0, 1] for values, _ in self.tallies]

    @cached_property
    def steps(self) -> PerColumn:
        """The power of ten that each column is rounded to; 0 if it is not."""
        return np.array([_step(values) for values, _ in self.tallies])

    @cached_property
    def measured_steps(self) -> PerColumn:
        """As `steps`, but 0 for counts and codes, which are exact."""
        return np.where((self.steps == 1) & (self.distinct <= FEW_VALUES), 0, self.steps)

    def find_applicable_rows(self, rule: Rule) -> Positions:
        rows = self.complete(list(rule.columns))
        return rows[rule.find_premise_mask(self.values.T)[rows]]

    @np.errstate(all="ignore")
    def find_violations(self, rule: Rule) -> Positions:
        rows = self.find_applicable_rows(rule)
        return rows[~rule.holds({index: self.values[index, rows] for index in rule.columns})]

    def complete(self, columns: Positions | list[int]) -> Positions:
        return np.flatnonzero(self.observed[columns].all(axis=0))

    def count_units(self, rows: Positions) -> int:
        return int(np.count_nonzero(np.bincount(self.units[rows])))

    def common_values(self, at: int) -> Vector:
        """The levels or codes that enough patients share; of any other number, a value on which many rows pile up."""
        values, counts = self.tallies[at]
        common = counts >= FEWEST_PATIENTS
        if not self.layout.columns[at].levels and len(values) > FEW_VALUES:
            common &= (counts == counts.max()) & ((counts >= 0.1 * counts.sum()) | (values == 0))
        if len(self.independent) == len(self.units):
            return values[common]
        return np.array([v for v in values[common] if self.count_units(self.values[at] == v) >= FEWEST_PATIENTS])

    def spelling(self, at: int, value: float) -> str:
        column = self.layout.columns[at]
        return column.levels[worths_of(column).index(value)] if column.levels else f"{value:.10g}"


def _step(values: Vector) -> float:
    few = values[:: len(values) // 50 + 1]
    scaled = np.multiply.outer(10.0 ** np.arange(7), few)
    whole = np.abs(scaled - np.rint(scaled)) <= np.minimum(2e-7 * np.abs(scaled), 0.01)
    fits = whole.sum(axis=1) >= 0.95 * len(few)
    return float(10.0 ** -int(fits.argmax())) if fits.any() else 0.0
