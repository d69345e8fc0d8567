"""Plan each column's step once, and refit it under a draw's weights."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from lsi_spark.methods.multiple.curves import Boosting, Curves, fit_curves, log_chances
from lsi_spark.methods.multiple.index import Index
from lsi_spark.methods.multiple.index_training import best_ridge, likeliest, ridge_solution
from lsi_spark.methods.multiple.steps import Hazards, LevelStep, NumberStep, matching_scores
from lsi_spark.numerics.arrays import Array, PerRow, Positions

MOST_STRATA, FEWEST_STRATUM_ROWS = 8, 60
FIRST_STEPS, LATER_STEPS = 40, 12  # of the search for a logistic or Cox model's coefficients
BASELINE_TIMES = 200


class Examples(NamedTuple):
    """The rows that a model learns from, as the chain has now completed them."""

    read: Array  # (rows, the index's reads)
    weights: PerRow  # with a mean of 1
    folds: PerRow  # a key for each patient
    own: PerRow  # the column's values

    def choices(self, values: Array) -> PerRow:
        """Each row's nearest place in the rising `values`."""
        return ((values[1:] + values[:-1]) / 2).searchsorted(self.own)


@dataclass(frozen=True)
class NumberPlan:
    column: int
    rows: Positions
    feature: int
    index: Index
    values: Array
    scaled: Array
    is_spike: Array
    ridge: float
    most_donors: int
    is_reweighted: bool  # an outcome's likelihood will choose among its candidates, so those must reach the tails
    strata: int = 1
    curves: Curves | None = None

    def settled(self, examples: Examples, boosting: Boosting, seed: int) -> "NumberPlan":
        """With its ridge, its curves and its strata."""
        terms, target = self.index.terms(examples.read), self.scaled[examples.choices(self.values)]
        ridge, _ = best_ridge(terms, target)
        gram = terms.T @ terms
        line = replace(self.index, coefficients=ridge_solution(gram, terms.T @ target[:, None], ridge))
        curves = fit_curves(line, examples.read, target, examples.folds, False, boosting, seed)
        mean = (line(examples.read) + (curves(examples.read, examples.folds) if curves else 0))[:, 0]
        sizes = _relative_misses(mean, target)
        explained = max(1 - best_ridge(terms, sizes)[1] / (sizes.var() + 1e-12), 0)
        strata = int(min(np.sqrt(explained * len(target)) / 2, len(target) / FEWEST_STRATUM_ROWS, MOST_STRATA))
        return replace(self, ridge=ridge, curves=curves, strata=max(strata, 1))

    def fitted(self, examples: Examples, rng: np.random.Generator) -> NumberStep:
        choices, weights = examples.choices(self.values), examples.weights
        terms, target = self.index.terms(examples.read), self.scaled[choices]
        count = terms.shape[1]
        if self.curves:
            terms = np.hstack([terms, self.curves(examples.read, examples.folds)])
        weighted = terms.T * weights
        gram, coefficients = weighted @ terms, np.zeros((terms.shape[1], 2))
        coefficients[:, 0] = ridge_solution(gram, weighted @ target, self.ridge)
        mean = terms @ coefficients[:, 0]
        if self.strata > 1:
            sizes = weighted[:count] @ _relative_misses(mean, target)
            coefficients[:count, 1] = ridge_solution(gram[:count, :count], sizes, count)
        spread = terms @ coefficients[:, 1]
        donors = resampled(np.argsort(mean), weights, min(2 * len(target), self.most_donors), rng)
        strata = _between_strata(spread[donors], self.strata)
        scores = matching_scores(mean[donors], strata.searchsorted(spread[donors]), rng.random(len(donors)))
        order = np.argsort(scores)
        stratum_rows = min(len(target), len(donors)) / (len(strata) + 1)
        reach = np.sqrt(stratum_rows) / 2
        if self.is_reweighted:
            reach += stratum_rows / 6 * (1 - self.is_spike[choices].mean()) ** 8 + reach
        return NumberStep(
            self.column,
            self.feature,
            replace(self.index, coefficients=coefficients[:count]),
            self.curves,
            float(coefficients[count:, 0].sum()),
            float(weights @ (target - mean) ** 2 / max(len(target) - count, 1)) + 1e-6,
            self.values,
            self.scaled,
            self.is_spike,
            strata,
            scores[order],
            choices[donors[order]].astype(np.int32),
            int(np.ceil(reach * max(len(donors) / len(target), 1))),
        )


def _relative_misses(mean: PerRow, target: PerRow) -> PerRow:
    """Each residual's size, over the usual size at its predicted mean, which matching takes care of already."""
    order, sizes = np.argsort(mean), np.abs(target - mean)
    sizes[order] /= scipy.ndimage.uniform_filter1d(sizes[order], max(len(mean) // 10, 1)) + 0.1 * sizes.mean() + 1e-12
    return sizes.clip(0, 4)


def _between_strata(spreads: Array, count: int) -> Array:
    """Cuts at even shares of the donors. Each lies midway between two spreads, so that no stratum is empty."""
    ordered = np.sort(spreads) if count > 1 else spreads[:0]
    rises = np.flatnonzero(np.diff(ordered) > 1e-9)
    if not len(rises):
        return np.zeros(0)
    at = np.unique(rises[rises.searchsorted(np.arange(1, count) * len(ordered) // count).clip(0, len(rises) - 1)])
    at = at[np.minimum(np.diff(at, prepend=0), len(ordered) - at) > len(ordered) / count / 4]
    return (ordered[at] + ordered[at + 1]) / 2


def resampled(rows: Positions, weights: PerRow, count: int, rng: np.random.Generator) -> Positions:
    """`count` of the rows, each about as often as its weight says."""
    reached = weights[rows].cumsum()
    return rows[reached.searchsorted((np.arange(count) + rng.random(count)) / count * reached[-1])]


@dataclass(frozen=True)
class LevelPlan:
    column: int
    rows: Positions
    index: Index
    values: Array
    classes: Array  # of each value
    curves: Curves | None = None

    def settled(self, examples: Examples, boosting: Boosting, seed: int) -> "LevelPlan":
        """With coefficients to start from, and its curves."""
        classes = self.classes[examples.choices(self.values)]
        logs = np.log(np.bincount(classes))
        start = np.zeros((len(self.index.coefficients), 1 if len(logs) == 2 else len(logs)))
        start[0] = (logs - logs[0])[-start.shape[1] :]
        index = self._likeliest(replace(self.index, coefficients=start), examples, FIRST_STEPS)
        return replace(
            self, index=index, curves=fit_curves(index, examples.read, classes, examples.folds, True, boosting, seed)
        )

    def fitted(self, examples: Examples, rng: np.random.Generator) -> LevelStep:
        classes, choices = self.classes, examples.choices(self.values)
        pooled = np.flatnonzero(classes[choices] == classes[-1])
        count = 1 if classes[-1] == len(classes) - 1 else min(4 * len(pooled), 2000)
        others = choices[resampled(pooled, examples.weights, count, rng)]
        index = self._likeliest(self.index, examples, LATER_STEPS)
        return LevelStep(self.column, index, self.curves, self.values, classes, others)

    def _likeliest(self, index: Index, examples: Examples, steps: int) -> Index:
        classes, weights, outputs = (
            self.classes[examples.choices(self.values)],
            examples.weights,
            index.coefficients.shape[1],
        )
        offset, is_class = (
            self.curves(examples.read, examples.folds) if self.curves else 0,
            np.eye(classes.max() + 1)[classes],
        )
        terms = index.terms(examples.read)

        def loss(logits: Array) -> tuple[float, Array]:
            logs = log_chances(logits + offset)
            gradient = (np.exp(logs) - is_class) * weights[:, None]
            return float(-weights @ logs[np.arange(len(logs)), classes]), gradient[:, -outputs:]

        chances = np.exp(log_chances(terms @ index.coefficients + offset))[:, -outputs:]
        return likeliest(index, terms, weights, (chances * (1 - chances)).mean(axis=0), loss, steps)


@dataclass(frozen=True)
class HazardsPlan:
    time: int
    event: int
    rows: Positions  # in order of time
    index: Index
    times: PerRow
    ended: Array  # (rows, 2) in which way

    def settled(self, examples: Examples, boosting: Boosting, seed: int) -> "HazardsPlan":
        start = replace(self.index, coefficients=np.zeros((len(self.index.coefficients), 2)))
        return replace(self, index=self._likeliest(start, examples, FIRST_STEPS))

    def fitted(self, examples: Examples, rng: np.random.Generator) -> Hazards:
        index = self._likeliest(self.index, examples, LATER_STEPS)
        _, cumulative = breslow(self.times, self.ended, np.exp(index(examples.read)), examples.weights)
        kept = np.unique(np.linspace(0, len(self.times) - 1, BASELINE_TIMES).astype(int))
        return Hazards(self.time, self.event, index, self.times[kept], cumulative[kept])

    def _likeliest(self, index: Index, examples: Examples, steps: int) -> Index:
        weights = examples.weights

        def loss(logs: Array) -> tuple[float, Array]:
            risks = np.exp(logs.clip(-30, 30))
            at_risk, cumulative = breslow(self.times, self.ended, risks, weights)
            partial = weights @ (self.ended * (logs - np.log(at_risk)))
            return -partial.sum(), (cumulative * risks - self.ended) * weights[:, None]

        return likeliest(index, index.terms(examples.read), weights, self.ended.mean(axis=0), loss, steps)


def breslow(times: PerRow, ended: Array, risks: Array, weights: PerRow) -> tuple[Array, Array]:
    """At each of the rising `times`, the total risk that is left and the cumulative baseline hazard; each (rows, 2)."""
    at_risk = (risks * weights[:, None])[::-1].cumsum(axis=0)[::-1][times.searchsorted(times)]
    return at_risk, (ended * weights[:, None] / at_risk).cumsum(axis=0)[times.searchsorted(times, "right") - 1]


Plan = NumberPlan | LevelPlan | HazardsPlan


def columns_of(plan: Plan) -> tuple[int, ...]:
    return (plan.time, plan.event) if isinstance(plan, HazardsPlan) else (plan.column,)
