"""Find pairs of numeric columns of which one never exceeds the other, although their correlation predicts it would."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr, ndtri

from lsi_spark.numerics.arrays import Array
from lsi_spark.schema.rules.evidence import Evidence, surprise_needed
from lsi_spark.schema.rules.formulas import column
from lsi_spark.schema.rules.rule import Condition, Rule

MIN_VIOLATION_RATE = 0.01  # that the copula must predict
PROBE_ROW_COUNT = 48


def find_inequalities(evidence: Evidence) -> Iterator[Rule]:
    numeric = np.flatnonzero(evidence.is_number & (evidence.distinct > 2))
    values = evidence.values[numeric].astype(np.float32)
    by_row = np.ascontiguousarray(values.T)
    min_expected = surprise_needed(len(numeric) ** 2)
    for lesser, cells in zip(numeric.tolist(), values, strict=True):
        # Most pairs fail in the few rows in which the lesser column is highest.
        probes = np.argsort(-cells)[:PROBE_ROW_COUNT]
        candidates = np.flatnonzero(~(by_row[probes] < cells[probes, None]).any(axis=0))
        # Ties at the minimum, such as a limit of detection, would hide the correlation.
        is_above_minimum = cells > np.nanmin(cells)
        overlap_counts = ((values[candidates] < cells[probes[0]]) & is_above_minimum).sum(axis=1)
        for greater in numeric[candidates[overlap_counts >= min_expected]].tolist():
            low, high = evidence.values[[lesser, greater]]
            if (low > high).any() or not (low < high).any():
                continue
            rows = is_above_minimum & evidence.observed[greater]
            group_count = evidence.count_units(np.flatnonzero(rows))
            if _compute_cdf(high[rows], low[rows], ties=0).mean() * group_count < min_expected:  # under independence
                continue
            min_rate = max(MIN_VIOLATION_RATE, np.log(len(numeric) ** 2) / group_count)  # about one false discovery
            if _predict_violation_rate(low[rows], high[rows]) >= min_rate:
                test, verb = ("<=", "is never above") if (low == high).any() else ("<", "is always below")
                words = f"{evidence.names[lesser]} {verb} {evidence.names[greater]}"
                yield Rule(words, (Condition(("-", column(lesser), column(greater)), test),))


def _compute_cdf(sample: Array, points: Array, ties: float) -> Array:
    """Return the fraction of `sample` below each of `points`, in which an equal value counts as `ties`."""
    ordered = np.sort(sample)
    return ((1 - ties) * ordered.searchsorted(points) + ties * ordered.searchsorted(points, "right")) / len(sample)


def _predict_violation_rate(low: Array, high: Array) -> float:
    """Return P(high < low) under a Gaussian copula, which has the marginals and rank correlation but no constraint."""
    scores = ndtri([_compute_cdf(low, low, ties=0.5), _compute_cdf(high, high, ties=0.5)])
    correlation = np.corrcoef(scores)[0, 1].clip(-0.999, 0.999)
    limits = ndtri(_compute_cdf(high, low, ties=0))
    return float(ndtr((limits - correlation * scores[0]) / np.sqrt(1 - correlation**2)).mean())
