"""Find the groups of rows that never observe a column, in the sample.

The search is greedy. Each round gives every target its best group, among the rows that are known to be outside its
earlier groups. So a proxy of a condition, such as height for age, finds no rows left to explain.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse

from lsi_spark.numerics.arrays import Array, PerRow, RowsByColumns
from lsi_spark.numerics.sample import FEWEST_PATIENTS, Sample
from lsi_spark.schema.applicability.groups import ConditionColumn, StructuralGroup
from lsi_spark.schema.applicability.statistics import (
    get_max_exception_count,
    has_sharp_boundary,
    is_frequent,
    score_levels,
    score_tails,
)
from lsi_spark.schema.cells import INTERNAL
from lsi_spark.schema.layout import Layout

MAX_ROUNDS = 6
MAX_DISCRETE_VALUES = 12
REFINED_CANDIDATE_COUNT = 8
MAX_OBSERVATIONS_AT_END = 2
# The score that a group needs is BASE_SCORE + SCORE_PER_LOG_TEST * log(pairs of columns). Real columns are not
# independent, so the factor is above Bonferroni's 1. A target that the other rows seldom observe needs up to twice
# that score, because a rare test is also absent from groups for which it was merely not ordered.
BASE_SCORE = 8.0
SCORE_PER_LOG_TEST = 1.5
# Whoever recorded the target had to know its condition, so most rows that have the target must have that too.
MIN_CONDITION_COVERAGE = 0.5
# A threshold that an earlier target has is reused if its score is within this of the best.
SHARED_THRESHOLD_TOLERANCE = 4.0
_TAIL_QUANTILES = 0.5 ** np.arange(6, 12)
SCREENING_QUANTILES = np.concatenate([_TAIL_QUANTILES, np.arange(1, 32) / 32, 1 - _TAIL_QUANTILES])


class Discovery(NamedTuple):
    """One group of one target. `column` has that group alone, and `row_mask` marks its rows in the sample."""

    target: int
    column: ConditionColumn
    row_mask: Array
    score: float


@dataclass(frozen=True)
class _Candidate:
    """A possible condition column. `row_indices` are the rows that have it, and `bins` index `values` for each."""

    index: int
    is_discrete: bool
    values: Array
    row_indices: Array
    bins: Array

    def count_by_bin(self, weights: PerRow) -> Array:
        return np.bincount(self.bins, weights[self.row_indices], len(self.values))[:, None]

    def find_possible_targets(self, present_mask: RowsByColumns) -> Array:
        """Rule out the targets that both ends of a continuous column observe, as any tail holds one of those ends."""
        if self.is_discrete:
            return np.ones(present_mask.shape[1], bool)
        ordered_indices = self.row_indices[np.argsort(self.bins, kind="stable")]
        ends = np.stack([ordered_indices[:FEWEST_PATIENTS], ordered_indices[-FEWEST_PATIENTS:]])
        return present_mask[ends].sum(axis=1).min(axis=0) <= MAX_OBSERVATIONS_AT_END

    def build_screening_matrix(self, row_count: int) -> scipy.sparse.csr_matrix:
        """Return the (bin_count, row_count) indicator matrix, with quantile bins for a continuous column."""
        bins = self.bins
        if not self.is_discrete:
            edges = np.quantile(bins, SCREENING_QUANTILES, method="lower")
            bins = np.searchsorted(np.unique([edges, edges + 1]), bins, side="right")
        ones = np.ones(len(bins), np.float32)
        return scipy.sparse.csr_matrix((ones, (bins, self.row_indices)), shape=(bins.max() + 1, row_count))


class GroupSearch:
    """Collects in `discoveries` the structural groups of every imputed column, and the centres that lack it.

    Parameters
    ----------
    missing_mask : boolean array of shape (row_count, column_count)
        The missing values of `sample`.
    centre
        The column that names each row's site. Sites that lack a target give no evidence for any other group.
    static_names
        Columns with one value for each patient. Only a static column can be the condition of one.
    """

    def __init__(
        self,
        layout: Layout,
        sample: Sample,
        missing_mask: RowsByColumns,
        centre: str | None,
        static_names: Collection[str],
    ) -> None:
        _, unit_indices, unit_sizes = np.unique(sample.units, return_inverse=True, return_counts=True)
        self.layout = layout
        self.values = sample.values
        self.weights = 1 / unit_sizes[unit_indices]  # A patient counts once.
        self.present_mask = np.ascontiguousarray(~missing_mask.T)
        self.evidence_mask = np.ones_like(self.present_mask)
        self.is_static = np.isin(layout.names, list(static_names))
        candidates = {layout.columns[candidate.index].name: candidate for candidate in self._list_candidates()}
        self.centre = candidates.pop(centre, None) if centre else None
        self.candidates = list(candidates.values())
        self.thresholds: dict[tuple[int, int], list[float]] = {}
        self.discoveries: list[Discovery] = []
        pair_count = max(len(self.candidates) * len(self._get_targets()), 1)
        self.min_score = BASE_SCORE + SCORE_PER_LOG_TEST * np.log(pair_count)

    def find_groups(self) -> None:
        targets = self._get_targets()
        if self.centre:
            for target in targets:
                self._add_best_group(target, [self.centre])
                self.evidence_mask[target] = self._find_measuring_centres(target)
        self._run_rounds(targets)

    def find_further_groups(self, targets: list[int], null_mask: RowsByColumns) -> None:
        """Search the rows in which a condition of one of `targets` stays null, but the target itself does not."""
        for target in targets:
            self.evidence_mask[target] = self._find_measuring_centres(target) & ~null_mask[:, target]
            for index in {found.column.index for found in self.discoveries if found.target == target}:
                self.evidence_mask[target] &= self.present_mask[index] | null_mask[:, index]
        self._run_rounds(targets)

    def _run_rounds(self, targets: list[int]) -> None:
        for _ in range(MAX_ROUNDS):
            if not targets or not self.candidates:
                break
            scores = self._screen_candidates(self.candidates, targets)
            remaining_targets = []
            for target, target_scores in zip(targets, scores.T, strict=True):
                ranks = np.argsort(-target_scores, kind="stable")[:REFINED_CANDIDATE_COUNT]
                promising = [self.candidates[rank] for rank in ranks if target_scores[rank] >= self.min_score / 2]
                if self._add_best_group(target, promising):
                    remaining_targets.append(target)
            targets = remaining_targets

    def _get_targets(self) -> list[int]:
        """Return the imputed columns with enough missing values, from the most observed on."""
        missing_counts = (~self.present_mask).sum(axis=1)
        is_target = self.layout.shape.targets & (missing_counts >= FEWEST_PATIENTS)
        return [int(index) for index in np.argsort(missing_counts, kind="stable") if is_target[index]]

    def _screen_candidates(self, candidates: list[_Candidate], targets: list[int]) -> Array:
        """Return approximate scores of shape (candidate_count, target_count)."""
        evidence_mask = self.evidence_mask[targets].T
        present_mask = np.ascontiguousarray(self.present_mask[targets].T)
        size_mask = evidence_mask[:, :1] if evidence_mask.all() else evidence_mask
        size_weights = np.multiply(size_mask, self.weights[:, None], dtype=np.float32, order="C")
        observed_weights = size_weights * present_mask
        is_static_target = self.is_static[targets]
        scores = np.zeros((len(candidates), len(targets)), np.float32)
        for candidate, candidate_scores in zip(candidates, scores, strict=True):
            is_possible = candidate.find_possible_targets(present_mask)
            is_possible &= self.is_static[candidate.index] | ~is_static_target
            if not is_possible.any():
                continue
            matrix = candidate.build_screening_matrix(len(present_mask))
            observed_counts = _count_by_bin(matrix, observed_weights, is_possible)
            sizes = _count_by_bin(matrix, size_weights, is_possible if size_weights.shape[1] > 1 else np.ones(1, bool))
            sizes = np.broadcast_to(sizes, observed_counts.shape)
            if candidate.is_discrete:
                candidate_scores[is_possible] = score_levels(sizes, observed_counts)[0]
            else:
                tail_scores = [score_tails(sizes[::step], observed_counts[::step]) for step in (1, -1)]
                candidate_scores[is_possible] = np.max(tail_scores, axis=(0, 1))
        return scores

    def _find_measuring_centres(self, target: int) -> Array:
        """Return a mask of the rows that are not from a centre that lacks `target`."""
        row_mask = np.ones(len(self.weights), bool)
        if self.centre:
            is_measuring = self.centre.count_by_bin(self.present_mask[target])[:, 0] > 0
            row_mask[self.centre.row_indices] = is_measuring[self.centre.bins]
        return row_mask

    def _add_best_group(self, target: int, candidates: list[_Candidate]) -> bool:
        """Record the best group of `target` among `candidates`, and return whether there is one."""
        found = [discovery for candidate in candidates for discovery in self._refine(target, candidate)]
        best = max(found, key=lambda discovery: discovery.score, default=None)
        if best is None:
            return False
        self.discoveries.append(best)
        self.evidence_mask[target] &= ~best.row_mask & ~np.isnan(self.values[:, best.column.index])
        group = best.column.groups[0]
        for sign, threshold in ((1, group.low), (-1, group.high)):
            if np.isfinite(threshold):
                self.thresholds.setdefault((best.column.index, sign), []).append(sign * threshold)
        return True

    def _list_candidates(self) -> Iterator[_Candidate]:
        for index, column in enumerate(self.layout.columns):
            row_indices = np.flatnonzero(~np.isnan(self.values[:, index]))
            values, bins = np.unique(self.values[row_indices, index], return_inverse=True)
            if len(values) > 1 and len(row_indices) > FEWEST_PATIENTS and not column.name.startswith(INTERNAL):
                is_discrete = bool(column.levels) or len(values) <= MAX_DISCRETE_VALUES
                yield _Candidate(index, is_discrete, values, row_indices, bins)

    def _refine(self, target: int, candidate: _Candidate) -> Iterator[Discovery]:
        """Yield the groups of one pair of columns that pass every test, with exact thresholds."""
        present_mask = self.present_mask[target]
        if present_mask[candidate.row_indices].sum() < MIN_CONDITION_COVERAGE * present_mask.sum():
            return
        weights = self.weights * self.evidence_mask[target]
        sizes = candidate.count_by_bin(weights)
        observed_counts = candidate.count_by_bin(weights * present_mask)
        find_columns = self._find_levels if candidate.is_discrete else self._find_tails
        for column, score in find_columns(candidate, sizes, observed_counts):
            row_mask = column.get_group_masks(self.values[:, candidate.index])[0]
            outside_mask = ~row_mask[candidate.row_indices]
            outside_indices = candidate.row_indices[outside_mask]
            outside_rate = np.average(present_mask[outside_indices], weights=weights[outside_indices])
            # Exceptions also count in the rows that earlier groups took out of the evidence.
            exception_count = self.weights @ (row_mask & present_mask)
            is_unobserved = exception_count <= get_max_exception_count(outside_rate * (self.weights @ row_mask))
            if is_unobserved and score >= (2 - outside_rate) * self.min_score:
                yield Discovery(target, column, row_mask, score)

    def _find_levels(
        self, candidate: _Candidate, sizes: Array, observed_counts: Array
    ) -> Iterator[tuple[ConditionColumn, float]]:
        scores, level_mask = score_levels(sizes, observed_counts)
        if scores[0] < self.min_score:
            return
        frequencies = candidate.count_by_bin(self.weights)[:, 0]
        # A numeric value that few patients have is not stored. A level code says nothing of its own.
        is_stored = is_frequent(frequencies) | bool(self.layout.columns[candidate.index].levels)
        group = StructuralGroup(levels=tuple(np.flatnonzero(level_mask[is_stored, 0]).tolist()))
        values = tuple(candidate.values[is_stored].tolist())
        yield ConditionColumn(candidate.index, values, tuple(frequencies[is_stored].tolist()), (group,)), scores[0]

    def _find_tails(
        self, candidate: _Candidate, sizes: Array, observed_counts: Array
    ) -> Iterator[tuple[ConditionColumn, float]]:
        """An upper tail is found as the lower tail of the negated values."""
        for sign in (1, -1):
            values = sign * candidate.values[::sign]
            scores = score_tails(sizes[::sign], observed_counts[::sign])[:, 0]
            last_bin = int(scores.argmax())
            if scores[last_bin] < self.min_score:
                continue
            outside = slice(last_bin + 1, None)
            group_size = sizes[::sign][: last_bin + 1].sum()
            if not has_sharp_boundary(sizes[::sign][outside, 0], observed_counts[::sign][outside, 0], group_size):
                continue
            threshold = _find_round_number(values[last_bin], values[last_bin + 1])
            for shared_threshold in self.thresholds.get((candidate.index, sign), ()):
                shared_bin = np.searchsorted(values, shared_threshold) - 1
                if shared_bin <= last_bin and scores[shared_bin] >= scores[last_bin] - SHARED_THRESHOLD_TOLERANCE:
                    threshold = shared_threshold
                    break
            group = StructuralGroup(low=threshold) if sign == 1 else StructuralGroup(high=-threshold + 0.0)
            yield ConditionColumn(candidate.index, (), (), (group,)), scores[last_bin]


def _count_by_bin(matrix: scipy.sparse.csr_matrix, weights: RowsByColumns, column_mask: Array) -> Array:
    """Return `matrix @ weights[:, column_mask]`, without a copy of `weights` that costs more than the product."""
    if np.count_nonzero(column_mask) * len(weights) < matrix.nnz * len(column_mask) / 4:
        return (matrix @ weights[:, column_mask]).astype(np.float64)
    return (matrix @ weights)[:, column_mask].astype(np.float64)


def _find_round_number(low: float, high: float) -> float:
    """Return the number in (low, high] that has the fewest significant digits, so that it is no patient's value."""
    for decimals in range(-15, 16):
        rounded = round(float(np.floor(high * 10.0**decimals + 1e-9)) / 10.0**decimals, decimals)
        if low < rounded <= high:
            return rounded
    return float(high)
