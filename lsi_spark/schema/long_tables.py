"""Recognize a long table, in which one column holds the results of many tests, and keep each fill to its own test."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from lsi_spark.numerics.arrays import Array, PerRow
from lsi_spark.numerics.parts import saved_as
from lsi_spark.schema.cells import TYPED, CellFormat, Cells, kind_of

MAX_COLUMNS = 30
MAX_SAMPLE_ROWS = 5000
MIN_TESTS = 3
MIN_ROWS_PER_TEST = 4
MIN_EXPLAINED_FRACTION = 0.5  # of the variance of the results' ranks, by the tests
MIN_SPREAD_RATIO = 8  # of the widest test to the narrowest
MAX_WITHIN_CORRELATION = 0.4  # of the results with another measurement, within the tests
TAIL_FRACTION = 0.02  # of a test's results at each end, which may be errors, and so set no range
# A wide table's column is named for its quantity. That of a long table cannot be.
_GENERIC_NAME = re.compile(r"value|result|(^|_)a?val(num)?$|(or|st)res[nc]?$|wert$|valeur|valor|waarde", re.IGNORECASE)


@saved_as("test-ranges")
@dataclass(frozen=True)
class RangesByTest:
    variable: str
    value: str
    tests: tuple[str, ...]  # those that have a result in the sample
    ends: Array  # (2, tests)

    def of_rows(self, variable: pa.Array) -> Array:
        """(2, rows): NaN for a test that has shown no result, and no limit where the test is not named."""
        cells = Cells(variable, TYPED)
        codes = np.nan_to_num(cells.level_codes(self.tests), nan=-1).astype(np.int64)
        return np.where(cells.gaps, [[-np.inf], [np.inf]], np.column_stack([self.ends, [np.nan] * 2])[:, codes])


def find_test_ranges(sample: pa.Table, results: dict[str, PerRow], cell_format: CellFormat) -> RangesByTest | None:
    """Return the range of each test if `sample` is a long table. `results` has the values of its numeric columns."""
    if not results:
        return None
    row_indices = np.arange(0, len(sample), -(-len(sample) // MAX_SAMPLE_ROWS) or 1)
    numbers = pd.DataFrame({name: values[row_indices] for name, values in results.items()})
    scores = {}
    for field in sample.schema:
        if kind_of(field.type) not in ("string", "integer"):
            continue
        tests = Cells(sample[field.name].take(row_indices), cell_format)
        candidates = numbers.drop(columns=field.name, errors="ignore")
        for value in candidates:
            explained_fraction = _score_scale_differences(tests, candidates[value].to_numpy())
            if explained_fraction and _holds_several_quantities(tests, value, candidates):
                scores[field.name, value] = explained_fraction
    if not scores:
        return None
    variable, value = max(scores, key=scores.__getitem__)
    # An extract may hold each result twice, as a number and as text. The copy with more missing values is limited.
    copies = [name for name in _find_copies(value, numbers) if (variable, name) in scores]
    value = max(copies, key=lambda name: np.isnan(results[name]).sum())
    cells = Cells(sample[variable], TYPED)
    labels = tuple(cells.label_counts().index)
    by_test = pd.Series(results[value]).dropna().groupby(pd.Series(cells.level_codes(labels)))
    low = by_test.quantile(TAIL_FRACTION, "lower")
    high = by_test.quantile(1 - TAIL_FRACTION, "higher")
    return RangesByTest(variable, value, tuple(labels[int(code)] for code in low.index), np.array([low, high]))


def _holds_several_quantities(tests: Cells, value: str, numbers: pd.DataFrame) -> bool:
    """Return whether the column `value` holds different quantities, and not one whose scale differs by group.

    Weight by ward, cost by visit type and dose by drug also differ in scale. So this needs two of three signs: a name
    that states no quantity, spreads that are not in proportion to the medians, and no other column that predicts it.
    """
    usable_mask = ~tests.gaps & numbers[value].notna().to_numpy()
    numbers = numbers[usable_mask]
    test_keys = tests.keys()[usable_mask]
    signs = [
        bool(_GENERIC_NAME.search(value)),
        _compute_variation_ratio(numbers[value], test_keys) >= MIN_SPREAD_RATIO,
        not _has_predictor_within_tests(value, numbers, test_keys),
    ]
    return sum(signs) >= 2


def _compute_variation_ratio(results: pd.Series, test_keys: PerRow) -> float:
    """Return the ratio of the tests' largest to their smallest quartile coefficient of variation."""
    by_test = results.groupby(test_keys)
    lower = by_test.quantile(0.25)
    upper = by_test.quantile(0.75)
    is_usable = (lower > 0) & (upper > lower) & (by_test.size() > MIN_ROWS_PER_TEST)
    return _compute_spread_ratio(((upper - lower) / (upper + lower))[is_usable])


def _find_copies(value: str, numbers: pd.DataFrame) -> list[str]:
    """Return `value` and the columns that equal it in most rows that have both."""
    paired_counts = numbers[numbers[value].notna()].count()
    return list(numbers.columns[numbers.eq(numbers[value], axis=0).sum() > paired_counts / 2])


def _has_predictor_within_tests(value: str, numbers: pd.DataFrame, test_keys: PerRow) -> bool:
    """Return whether another column, not a copy of `value`, correlates with it in rank among the rows of one test."""
    by_test = numbers.groupby(test_keys)
    ranks = (by_test.rank() - 0.5) / by_test.transform("count")
    correlations = ranks.corr(min_periods=30)[value]
    return bool((correlations.drop(_find_copies(value, numbers)).abs() > MAX_WITHIN_CORRELATION).any())


def _score_scale_differences(tests: Cells, results: PerRow) -> float:
    """Return the fraction of the results' rank variance that lies between tests, or 0 if their scales are alike."""
    usable_mask = ~tests.gaps & ~np.isnan(results)
    _, first_indices, test_indices, counts = np.unique(
        tests.keys()[usable_mask], return_index=True, return_inverse=True, return_counts=True
    )
    if not MIN_TESTS <= len(counts) <= usable_mask.sum() / MIN_ROWS_PER_TEST:
        return 0.0
    values = pd.Series(results[usable_mask])
    ranks = values.rank().to_numpy()
    residuals = ranks - (np.bincount(test_indices, ranks) / counts)[test_indices]
    within_variance = (residuals**2).sum() / (len(ranks) - len(counts))
    explained_fraction = 1 - (within_variance + 1e-9) / (ranks.var() + 1e-9)
    if explained_fraction < MIN_EXPLAINED_FRACTION:
        return 0.0
    by_test = values.groupby(test_indices).agg(["median", "min", "max"])
    by_test = by_test.assign(code=tests.numbers[usable_mask][first_indices]).sort_values("median")
    quantiles = values.groupby(test_indices).quantile([0.05, 0.25, 0.75, 0.95]).unstack()
    varying = quantiles[(quantiles[0.75] > quantiles[0.25]) & (counts > MIN_ROWS_PER_TEST)]
    coverage = (by_test["max"] - by_test["min"]).sum() / (values.max() - values.min())
    alternatives = {
        "an id, whose number never varies": len(varying) < max(MIN_TESTS, (counts > MIN_ROWS_PER_TEST).sum() / 2),
        "a count, with which the number rises": abs(by_test.corr("spearman").loc["code", "median"]) > 0.8
        and len(by_test) > 2 * MIN_TESTS,
        "bands of the number": 0.8 < coverage <= 1 and (by_test["min"] >= by_test["max"].shift())[1:].all(),
        "groups on one scale": _compute_spread_ratio(varying[0.75] - varying[0.25]) < MIN_SPREAD_RATIO,
        "groups at the ends of one scale": _compute_spread_ratio(varying[0.95] - varying[0.05]) < MIN_SPREAD_RATIO / 2,
    }
    return 0.0 if any(alternatives.values()) else float(explained_fraction)


def _compute_spread_ratio(spreads: pd.Series) -> float:
    """Return the ratio of the 90th to the 10th percentile of `spreads`; NaN if there are none."""
    return spreads.quantile(0.9, "higher") / spreads.quantile(0.1, "lower")
