"""What a rule is. Found and declared rules take the same form: conditions, of which a row must meet one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from lsi_spark.numerics.arrays import Array
from lsi_spark.numerics.parts import saved_as
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.rules.formulas import Cells, Formula, column, columns_of, value_of, with_slopes

FLOAT_ERROR = 3e-7  # relative; a table may have passed through float32
FOLLOWERS_DOUBT = 10.0


@saved_as("rule-condition")
@dataclass(frozen=True)
class Condition:
    """`formula` is ==, <= or < zero; or it is `in`, or `not in`, the `values`."""

    formula: Formula
    test: str
    values: tuple[float, ...] = ()
    # An equation may be off by as much as rounding explains: (column, step) for each column that was rounded.
    rounded: tuple[tuple[int, float], ...] = ()
    precision: float = FLOAT_ERROR

    @staticmethod
    def among(at: int, values: Sequence[float], wanted: bool = True) -> "Condition":
        return Condition(column(at), "in" if wanted else "not in", tuple(map(float, values)))

    @property
    def is_comparison(self) -> bool:
        return self.test in ("==", "<=", "<")

    def holds(self, cells: Cells) -> Array:
        if self.test == "==":
            miss, slopes = with_slopes(self.formula, cells)
            return np.isfinite(miss) & (np.abs(miss) <= self.tolerance(slopes, cells))
        value = value_of(self.formula, cells)
        if self.is_comparison:
            return value < 0 if self.test == "<" else value <= 0
        listed = reduce(np.logical_or, (value == one for one in self.values))
        return listed if self.test == "in" else ~listed

    def tolerance(self, slopes: dict[int, Any], cells: Cells) -> Any:
        rounding = sum(np.abs(slopes[at]) * step / 2 for at, step in self.rounded)
        size = sum(np.abs(slope * cells[at]) for at, slope in slopes.items())
        # Large whole numbers are exact, so that a miss of 1 in a sum of millions is still a miss.
        return rounding + np.minimum(self.precision * size, 0.25 if self.precision == FLOAT_ERROR else np.inf)


@saved_as("rule-exemption")
@dataclass(frozen=True)
class Exemption:
    """The rows in which other columns predict confidently that `column` violates a found rule."""

    column: int
    terms: tuple[Formula, ...]  # of a linear score over the observed values, with categories as level codes
    threshold: float

    def compute_scores(self, values: Array) -> Array:
        """Score the rows of `values`, of shape (row_count, column_count). A term with a missing value counts as 0."""
        cells = {index: values[:, index] for term in self.terms for index in columns_of(term)}
        return np.nansum([value_of(term, cells) for term in self.terms], axis=0)


@saved_as("rule")
@dataclass(frozen=True)
class Rule:
    words: str
    conditions: tuple[Condition, ...]
    declared: bool = False
    exemptions: tuple[Exemption, ...] = ()
    null_premises: tuple[tuple[int, bool], ...] = ()  # (column, is_null): it applies only to rows that meet them all

    @property
    def label(self) -> str:
        return self.words + " (declared)" * self.declared

    @cached_property
    def columns(self) -> tuple[int, ...]:
        return tuple(sorted(set().union(*(columns_of(condition.formula) for condition in self.conditions))))

    @property
    def is_comparison(self) -> bool:
        """Whether it is one equation or inequality, with no alternative."""
        return len(self.conditions) == 1 and self.conditions[0].is_comparison

    @property
    def is_equation(self) -> bool:
        return self.is_comparison and self.conditions[0].test == "=="

    def find_premise_mask(self, observed: Array) -> Array:
        """Return the rows of `observed`, of shape (row_count, column_count), that meet `null_premises`."""
        masks = (np.isnan(observed[:, index]) == is_null for index, is_null in self.null_premises)
        return reduce(np.logical_and, masks, np.ones(len(observed), bool))

    def holds(self, cells: Cells) -> Array:
        return reduce(np.logical_or, (condition.holds(cells) for condition in self.conditions))


@saved_as("rule-leeway")
@dataclass(frozen=True)
class Leeway:
    """How the fills of one column may be moved."""

    column: int
    worths: tuple[float, ...]  # the number that stands for each level of a category
    low: float  # a fill that a rule forces may pass the observed range, but not these
    high: float
    step: float  # between the numbers that the column records
    spread: float
    doubt: float  # the error of its fills, as a share of the mean's; if it `follows`, rows per observed value
    # It is observed clearly less often than another column of a rule, like a question that only adults are asked.
    # Its predictions are then unreliable, so it takes the whole correction.
    follows: bool
    usual: tuple[float, ...]  # values to fall back on, each of which stands for many patients
    shares: tuple[float, ...]

    @property
    def error(self) -> float:
        return self.spread * (FOLLOWERS_DOUBT * max(self.doubt, 1) if self.follows else self.doubt)


@saved_as("rules")
@dataclass(frozen=True)
class Rules:
    rules: tuple[Rule, ...] = ()
    leeways: tuple[Leeway, ...] = ()  # of each column that a rule names
    prefers_declared: bool = False  # to found rules, and to the values that a column holds; False in release 0.2

    def select(self, rules: Sequence[Rule]) -> "Rules":
        columns = {index for rule in rules for index in rule.columns}
        return replace(self, rules=tuple(rules), leeways=tuple(one for one in self.leeways if one.column in columns))

    def in_words(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(rule.label for rule in self.rules))

    def widened(self, layout: Layout) -> Layout:
        """The layout to write kept fills with, as they can lie past the observed range."""
        columns = list(layout.columns)
        rules = (rule for rule in self.rules if rule.is_equation or self.prefers_declared)
        for at in {
            at for rule in rules for one in rule.conditions if one.test == "==" for at in columns_of(one.formula)
        }:
            columns[at] = replace(columns[at], held=())  # a term of an equation is no code
        for leeway in self.leeways:
            columns[leeway.column] = replace(columns[leeway.column], low=leeway.low, high=leeway.high)
        return replace(layout, columns=tuple(columns))
