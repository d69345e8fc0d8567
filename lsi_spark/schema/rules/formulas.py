"""Arithmetic on columns, held as data so that it can be saved, and worked out with its slopes.

A formula is a number, `("column", position)`, or an operation's name followed by the formulas that it takes.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from lsi_spark.numerics.arrays import Array

Formula = Any
Cells = Mapping[int, Array]  # by the column's position in the layout; the arrays broadcast together


class Operation(NamedTuple):
    value: Callable[..., Any]
    slopes: Callable[..., Any] = lambda *operands: [0.0] * len(operands)


OPERATIONS = {
    "+": Operation(lambda *terms: reduce(np.add, terms), lambda *terms: [1.0] * len(terms)),
    "-": Operation(np.subtract, lambda a, b: (1.0, -1.0)),
    "*": Operation(np.multiply, lambda a, b: (b, a)),
    "/": Operation(np.divide, lambda a, b: (np.divide(1, b), -np.divide(a, b * b))),
    "**": Operation(np.power, lambda a, b: (b * np.power(a, b - 1), np.power(a, b) * np.log(a))),
    "abs": Operation(np.abs, lambda a: (np.sign(a),)),
    "sqrt": Operation(np.sqrt, lambda a: (0.5 / np.sqrt(a),)),
    "exp": Operation(np.exp, lambda a: (np.exp(a),)),
    "log": Operation(np.log, lambda a: (np.divide(1, a),)),
    "log10": Operation(np.log10, lambda a: (1 / (a * np.log(10)),)),
    "min": Operation(np.minimum, lambda a, b: (1.0 * (a <= b), 1.0 * (a > b))),
    "max": Operation(np.maximum, lambda a, b: (1.0 * (a >= b), 1.0 * (a < b))),
    "round": Operation(lambda a, places: np.rint(a * 10.0**places) / 10.0**places, lambda a, places: (1.0, 0.0)),
    "if": Operation(lambda test, a, b: np.where(test, a, b), lambda test, a, b: (0.0, test, 1.0 - test)),
    "<": Operation(lambda a, b: 1.0 * (a < b)),
    "<=": Operation(lambda a, b: 1.0 * (a <= b)),
    "==": Operation(lambda a, b: 1.0 * (a == b)),
}


def column(at: int) -> Formula:
    return ("column", int(at))


def columns_of(formula: Formula) -> set[int]:
    if not isinstance(formula, tuple):
        return set()
    return {formula[1]} if formula[0] == "column" else set().union(*map(columns_of, formula[1:]))


def value_of(formula: Formula, cells: Cells) -> Any:
    if not isinstance(formula, tuple):
        return formula
    if formula[0] == "column":
        return cells[formula[1]]
    return OPERATIONS[formula[0]].value(*(value_of(operand, cells) for operand in formula[1:]))


def with_slopes(formula: Formula, cells: Cells) -> tuple[Any, dict[int, Any]]:
    """The value, and how fast it changes with each column."""
    if not isinstance(formula, tuple):
        return formula, {}
    if formula[0] == "column":
        return cells[formula[1]], {formula[1]: 1.0}
    operation, slopes = OPERATIONS[formula[0]], dict[int, Any]()
    operands, inner = zip(*(with_slopes(operand, cells) for operand in formula[1:]), strict=True)
    for outer, by_column in zip(operation.slopes(*operands), inner, strict=True):
        for at, slope in by_column.items():
            slopes[at] = slopes.get(at, 0.0) + outer * slope
    return operation.value(*operands), slopes
