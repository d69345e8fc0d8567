"""Decide whether a word among a column's numbers means 0 or a missing value.

A word is overwritten only if it cannot mean 0, and is read as 0 only if the data support that. Otherwise the cell is
kept and is not used, which is safe under both readings.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from lsi_spark.numerics.arrays import PerRow, RowsByColumns, Vector
from lsi_spark.schema.cells import CellFormat, Cells
from lsi_spark.schema.layout import Column, Layout
from lsi_spark.schema.notation import ABSENCE_WORDS, AMBIGUOUS_WORDS, ND_WORDS, Notation

CANDIDATE_WORDS = (*AMBIGUOUS_WORDS, *ND_WORDS, *ABSENCE_WORDS)
MAX_SCALE_LEVELS = 10  # of a score or a list of doses, which can start far above 0 and still have a 0
MIN_WORD_ROWS = 5
MIN_T_STATISTIC = 5  # of a predictor's slope, which is the best of many
MAX_PREDICTOR_CELLS = 1_000_000


class Meaning(Enum):
    MISSING = auto()
    ZERO = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class WordEvidence:
    """What the sample shows about one word in one numeric column."""

    word: str
    cells: Cells
    predicted_meaning: Meaning  # by the other columns

    @cached_property
    def exact_values(self) -> Vector:
        return self.cells.numbers[~np.isnan(self.cells.numbers)]

    @cached_property
    def value_counts(self) -> Vector:
        return np.unique(self.exact_values, return_counts=True)[1]

    @property
    def is_continuous(self) -> bool:
        """Whether the values are many, or seldom repeat."""
        return len(self.value_counts) > min(MAX_SCALE_LEVELS, len(self.exact_values) / 2)

    @cached_property
    def distance_from_zero(self) -> float:
        """The lowest values' magnitude as a fraction of the median magnitude; 0 if they are one step from 0."""
        low, median = np.quantile(np.abs(self.exact_values), [0.01, 0.5], method="lower")
        step = np.diff(np.unique(self.exact_values)).min(initial=np.inf)
        return 0.0 if self.is_count or np.isclose(low, step) or not median else float(low / median)

    @property
    def is_count(self) -> bool:
        """Whether the values are integers that start at 1, as a count or a grade whose 0 is a word does."""
        return bool(self.exact_values.min() == 1 and not (self.exact_values % 1).any())

    @property
    def is_far_from_zero(self) -> bool:
        """Whether the column is a measurement, such as a pulse, that never comes near 0."""
        return self.is_continuous and self.distance_from_zero > 0.5

    @property
    def excludes_zero(self) -> bool:
        """Whether the column cannot be 0, or writes 0 as a digit and no predictor suggests a second spelling."""
        has_zero = bool((self.exact_values == 0).any())
        return self.is_far_from_zero or (has_zero and self.predicted_meaning is not Meaning.ZERO)

    def classify(self, is_missing_elsewhere: bool) -> Meaning:
        """`is_missing_elsewhere` is whether the word cannot mean 0 in some column of the same table."""
        is_ambiguous = self.word in AMBIGUOUS_WORDS
        if self.is_far_from_zero:
            # An undetected target has a PCR cycle count above all the others.
            return Meaning.MISSING if is_ambiguous else Meaning.UNKNOWN
        # A test that is not ordered for well patients also has low predicted values, so the table's usage comes first.
        is_overruled = is_ambiguous and is_missing_elsewhere and not self.is_count
        if self.predicted_meaning is Meaning.ZERO and not is_overruled:
            return Meaning.ZERO
        is_near_zero = self.distance_from_zero <= 0.5
        is_predicted_missing = self.predicted_meaning is Meaning.MISSING
        if not is_ambiguous:
            is_not_done = self.word in ND_WORDS and is_predicted_missing
            return Meaning.ZERO if is_near_zero and not is_not_done else Meaning.UNKNOWN
        if self.excludes_zero:
            return Meaning.MISSING
        word_mask = self.cells.match_words([self.word])
        signs_of_missing = [
            is_missing_elsewhere,
            is_predicted_missing,
            self.is_continuous and self.distance_from_zero > 0.25,
        ]
        is_only_marker = not (self.cells.gaps & ~word_mask).any()
        if sum(signs_of_missing) + is_only_marker >= 2:
            return Meaning.MISSING
        is_mode = word_mask.sum() > self.value_counts.max()
        return Meaning.ZERO if is_mode and is_near_zero and not any(signs_of_missing) else Meaning.UNKNOWN


def infer_notations(layout: Layout, sample: pa.Table, cell_format: CellFormat) -> dict[str, Notation]:
    """Return the notation of each numeric column in which a word of CANDIDATE_WORDS is not a missing value."""
    candidates = []
    for column in layout.columns:
        if column.kind == "string" and not column.levels:
            cells = column.cells(sample, cell_format)
            if cells.match_words(CANDIDATE_WORDS).any() and not np.isnan(cells.numbers).all():
                candidates.append((column, cells))
    if not candidates:
        return {}
    values = layout.read(sample, cell_format).rows.values
    evidence = {
        column.name: _collect_evidence(cells, _select_predictors(layout, values, column))
        for column, cells in candidates
    }
    missing_words = {item.word for items in evidence.values() for item in items if item.excludes_zero}
    notations = {}
    for column, _ in candidates:
        meanings = {item.word: item.classify(item.word in missing_words) for item in evidence[column.name]}
        kept_words = [word for word, meaning in meanings.items() if meaning is not Meaning.MISSING]
        if kept_words and column.notation:
            gap_words = tuple(word for word in column.notation.gap_words if word not in kept_words)
            zero_words = tuple(word for word in kept_words if meanings[word] is Meaning.ZERO)
            notations[column.name] = replace(column.notation, gap_words=gap_words, zero_words=zero_words)
    return notations


def _select_predictors(layout: Layout, values: RowsByColumns, target: Column) -> RowsByColumns:
    """Return the first rows of the other numeric and binary columns. The sample's rows are in hash order."""
    is_predictor = [column is not target and len(column.levels) <= 2 for column in layout.columns]
    return values[: MAX_PREDICTOR_CELLS // len(is_predictor), is_predictor]


def _collect_evidence(cells: Cells, predictors: RowsByColumns) -> list[WordEvidence]:
    evidence = []
    row_count = len(predictors)
    for word in CANDIDATE_WORDS:
        word_mask = cells.match_words([word])
        if word_mask.any():
            meaning = _predict_meaning(cells.numbers[:row_count], word_mask[:row_count], predictors)
            evidence.append(WordEvidence(word, cells, meaning))
    return evidence


def _predict_meaning(numbers: PerRow, word_mask: PerRow, predictors: RowsByColumns) -> Meaning:
    """Estimate the mean value in the rows of `word_mask`, and return whether it is nearer 0 or the column's mean.

    The estimate inverts the regression of the best predictor on `numbers` (linear calibration).
    """
    is_exact = ~np.isnan(numbers)
    is_observed = ~np.isnan(predictors)
    is_usable = np.minimum(is_observed[word_mask].sum(axis=0), is_observed[is_exact].sum(axis=0)) >= MIN_WORD_ROWS
    if not is_usable.any():
        return Meaning.UNKNOWN
    target = pd.Series(numbers[is_exact].clip(*np.quantile(numbers[is_exact], [0.02, 0.98])))
    features = pd.DataFrame(predictors[is_exact][:, is_usable])
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = features.corrwith(target).fillna(0).clip(-0.999, 0.999)
    t_statistics = (correlations.abs() * np.sqrt((features.count() - 2) / (1 - correlations**2))).to_numpy()
    best_index = int(t_statistics.argmax())
    if t_statistics[best_index] < MIN_T_STATISTIC or target.min() < 0:
        return Meaning.UNKNOWN
    feature = features[best_index].dropna()
    target = target[feature.index]
    word_feature = pd.Series(predictors[word_mask][:, is_usable][:, best_index]).dropna()
    # How far the predictor's mean would move if the column went from its mean to 0.
    shift_at_zero = -target.mean() * feature.cov(target) / target.var()
    relative_shift = (word_feature.mean() - feature.mean()) / shift_at_zero
    margin = 2 * feature.std() * np.sqrt(1 / len(word_feature) + 1 / len(feature)) / abs(shift_at_zero)
    if relative_shift - margin > 0.5:
        return Meaning.ZERO
    return Meaning.MISSING if relative_shift + margin < 0.5 else Meaning.UNKNOWN
