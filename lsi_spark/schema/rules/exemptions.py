"""Exempt a row from a found exclusion or inequality where its other columns confidently contradict the rule.

That no child in the sample has diabetes says little about a child whose HbA1c is that of the diabetic adults.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lsi_spark.numerics.arrays import Array
from lsi_spark.numerics.sample import FEWEST_PATIENTS
from lsi_spark.schema.rules.evidence import Evidence
from lsi_spark.schema.rules.formulas import Formula, column, value_of
from lsi_spark.schema.rules.rule import Exemption, Rule

MAX_PREDICTORS = 5
MAX_LEVELS = 10  # of a categorical predictor
MIN_PRECISION = 0.9  # of an exclusion's score above its threshold
MIN_CORRELATION = 0.7  # of a column of an inequality with its predictor
MIN_MARGIN = 3  # residual standard deviations by which that prediction must violate the inequality


class ExemptionModel:
    """Regressions on `values`, the rows of `evidence` with categories as level codes."""

    def __init__(self, evidence: Evidence, values: Array) -> None:
        self.evidence = evidence
        self.values = values
        pairs = [pair for index in np.flatnonzero(evidence.distinct > 1) for pair in self._list_features(int(index))]
        self.sources = np.array([index for index, _ in pairs])
        self.formulas = [formula for _, formula in pairs]
        self.features = np.empty((len(pairs), len(values)), np.float32)
        cells = dict(enumerate(values.T))
        for feature, formula in zip(self.features, self.formulas, strict=True):
            centred = _centre(value_of(formula, cells))
            feature[:] = centred / (np.linalg.norm(centred) or 1)

    def add_exemptions(self, rule: Rule) -> Rule:
        fit = self._fit_inequality if rule.is_comparison else self._fit_exclusion
        return replace(rule, exemptions=tuple(filter(None, (fit(rule, side) for side in (0, 1)))))

    def _list_features(self, index: int) -> Iterator[tuple[int, Formula]]:
        levels = self.evidence.layout.columns[index].levels
        for code in range(min(len(levels), MAX_LEVELS)):  # The product keeps a missing value missing.
            yield index, ("+", ("==", column(index), float(code)), ("*", 0.0, column(index)))
        if not levels:
            yield index, column(index)

    def _select_predictors(self, rule: Rule, target: Array) -> Iterator[tuple[Formula, Array]]:
        """Yield the features outside `rule` that correlate most with `target`, each with its values."""
        strengths = np.abs(self.features @ _centre(target).astype(np.float32)) * ~np.isin(self.sources, rule.columns)
        for best in np.argsort(-strengths, kind="stable")[: min(MAX_PREDICTORS, np.count_nonzero(strengths))]:
            source = self.sources[best]
            yield self.formulas[best], value_of(self.formulas[best], {source: self.values[:, source]})

    def _fit_exclusion(self, rule: Rule, side: int) -> Exemption | None:
        cells = {index: self.evidence.values[index] for index in rule.columns}
        index = rule.conditions[side].formula[1]
        observed = self.evidence.observed[index]
        is_excluded = np.where(observed, ~rule.conditions[side].holds(cells), np.nan)
        if not (predictors := list(self._select_predictors(rule, is_excluded))):
            return None
        design = np.column_stack([np.ones(len(observed)), *(_centre(values) for _, values in predictors)])
        weights = np.linalg.lstsq(design[observed], is_excluded[observed], rcond=None)[0][1:].tolist()
        pairs = zip(weights, predictors, strict=True)
        terms = tuple(("*", weight, ("-", formula, float(np.nanmean(values)))) for weight, (formula, values) in pairs)
        scores = Exemption(index, terms, 0).compute_scores(self.values)
        is_support = self.evidence.observed[list(rule.columns)].all(axis=0) & ~rule.conditions[1 - side].holds(cells)
        min_threshold = max(_extend_range(scores[is_support]), 0)
        rows = np.flatnonzero(observed & (scores > min_threshold))
        rows = rows[np.argsort(-scores[rows])]
        is_precise = is_excluded[rows].cumsum() >= MIN_PRECISION * np.arange(1, len(rows) + 1)
        precise_count = np.flatnonzero(is_precise).max(initial=-1) + 1
        if self.evidence.count_units(rows[:precise_count]) < FEWEST_PATIENTS:
            return None
        threshold = scores[rows[precise_count:]].max(initial=min_threshold)
        return Exemption(index, terms, float(f"{threshold:.2g}"))

    def _fit_inequality(self, rule: Rule, side: int) -> Exemption | None:
        operands = list(rule.conditions[0].formula[1:])
        index = operands[side][1]
        target = self.evidence.values[index]
        best = next(self._select_predictors(rule, target), None)
        if best is None or any(self.evidence.layout.columns[other].levels for other in rule.columns):
            return None
        rows = ~np.isnan(best[1] + target)
        predictor = best[1][rows]
        if rows.sum() < 2 * FEWEST_PATIENTS or not abs(np.corrcoef(predictor, target[rows])[0, 1]) > MIN_CORRELATION:
            return None
        slope, intercept = np.linalg.lstsq(np.vander(predictor, 2), target[rows], rcond=None)[0].tolist()
        operands[side] = ("+", intercept, ("*", slope, best[0]))
        terms = (("-", *operands),)
        scores = Exemption(index, terms, 0).compute_scores(self.values[rows])
        threshold = max(_extend_range(scores), MIN_MARGIN * np.std(target[rows] - slope * predictor))
        return Exemption(index, terms, float(f"{threshold:.2g}"))


def _centre(values: Array) -> Array:
    return np.nan_to_num(values - np.nanmean(values))


def _extend_range(scores: Array) -> float:
    """Return a score that is clearly above those of the rows in which the rule was seen to hold."""
    return float(scores.max() + max(scores.std(), (scores.max() - np.median(scores)) / 2))
