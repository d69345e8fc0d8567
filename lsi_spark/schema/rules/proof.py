"""Judge a proposed equation on the sample's rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lsi_spark.numerics.arrays import Positions
from lsi_spark.numerics.sample import FEWEST_PATIENTS
from lsi_spark.schema.rules.evidence import FEW_VALUES, Evidence, surprise_needed
from lsi_spark.schema.rules.formulas import Cells, columns_of, with_slopes
from lsi_spark.schema.rules.rule import Condition

# Rounding is no excuse where it would let this share of unrelated rows pass.
LOOSEST = 0.3
WIDEST_SCATTER = 1.3  # of the misses, over what rounding alone would give
SIGNIFICANT_DIGITS = (1e-5, 1e-4)  # relative errors of columns that are rounded to digits, and not to decimals


def validate_equation(evidence: Evidence, equation: Condition, may_round: bool = True) -> Condition | None:
    """Return `equation` with the smallest tolerance that all rows meet, or None if it is inexact or not significant."""
    columns = sorted(columns_of(equation.formula))
    rows = evidence.complete(columns)
    group_count = evidence.count_units(rows)
    if group_count < FEWEST_PATIENTS + len(columns):
        return None
    cells = {index: evidence.values[index, rows] for index in columns}
    if may_round:
        equation = best_rounding(evidence, equation, cells, violation_rate=0)[0]
    if not equation.holds(cells).all() or _is_approximate(equation, cells) or _has_few_values(evidence, rows, cells):
        return None
    # The rows are in random order, so columns that are shifted along them meet the equation only by chance.
    shifted = {index: np.roll(cells[index], rank * len(rows) // len(columns)) for rank, index in enumerate(columns)}
    chance_rate = max(equation.holds(shifted).mean(), 1 / len(rows))
    if equation.rounded and chance_rate > LOOSEST:
        return None
    neg_log_p = -np.log(chance_rate) * (group_count - len(columns))
    return equation if neg_log_p > surprise_needed(len(evidence.names) ** min(len(columns), 4)) else None


def best_rounding(
    evidence: Evidence, equation: Condition, cells: Cells, violation_rate: float = 0.03
) -> tuple[Condition, int]:
    """Return the tightest form of `equation` within `violation_rate` of the fewest violations, and its violations."""
    residuals, slopes = with_slopes(equation.formula, cells)
    trials = list(_roundings(evidence, equation, list(cells)))
    tolerances = np.array([trial.tolerance(slopes, cells) for trial in trials])
    counts = np.count_nonzero(~(np.abs(residuals) <= tolerances), axis=1)
    is_eligible = counts <= counts.min() + violation_rate * len(residuals)
    best = np.where(is_eligible, np.nan_to_num(tolerances).mean(axis=1), np.inf).argmin()
    return trials[best], int(counts[best])


def _roundings(evidence: Evidence, equation: Condition, columns: list[int]) -> Iterator[Condition]:
    """None; then that of one column, which was worked out from the others as recorded; then that of all."""
    yield equation
    yield from (replace(equation, precision=precision) for precision in SIGNIFICANT_DIGITS)
    for at in sorted(columns, key=lambda at: -evidence.distinct[at])[:4]:
        yield replace(equation, rounded=((at, float(evidence.steps[at])),))
    steps = evidence.measured_steps
    yield replace(equation, rounded=tuple((at, float(steps[at])) for at in columns if steps[at]))


def _is_approximate(equation: Condition, cells: Cells) -> bool:
    """Whether the allowance for rounding hides a mere approximation."""
    miss, slopes = with_slopes(equation.formula, cells)
    tolerance = equation.tolerance(slopes, cells)
    has_idle_term = any(np.abs(slopes[at]).mean() * cells[at].std() < np.median(tolerance) / 2 for at in cells)
    if has_idle_term or not equation.rounded:
        return bool(has_idle_term)
    # Several roundings seldom all fall one way.
    variance = sum((slopes[at] * step) ** 2 / 12 for at, step in equation.rounded)
    scatter = np.std((miss / np.sqrt(variance))[(np.abs(miss) <= tolerance) & (variance > 0)])
    return bool(len(equation.rounded) > 1 and scatter > WIDEST_SCATTER)


def _has_few_values(evidence: Evidence, rows: Positions, cells: Cells) -> bool:
    """Return whether the complete `rows` have too few distinct values to test an equation."""
    for index, values in cells.items():
        distinct, counts = evidence.tallies[index]
        if evidence.shareable and evidence.count_units(rows[values != distinct[counts.argmax()]]) < FEWEST_PATIENTS:
            return True
        # That two codes agree on some values says nothing about a value that no complete row has.
        if len(cells) == 2 and len(distinct) <= FEW_VALUES and not np.isin(distinct, values).all():
            return True
    if all(evidence.steps[index] == 1 for index in cells):
        return False  # Flags and counts have few values, and no free coefficients.
    # A line passes through any two points, such as two limits of detection.
    counts = np.unique(np.array(list(cells.values())), axis=1, return_counts=True)[1]
    return bool(np.sort(counts)[: -len(cells)].sum() < FEWEST_PATIENTS)
