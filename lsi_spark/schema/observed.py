"""Facts about the cells that one column has in the sample. Each is worked out when it is first asked for."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.numerics.arrays import Array, Vector
from lsi_spark.schema.cells import Cells, as_mask
from lsi_spark.schema.name_hints import Hint, hint_of
from lsi_spark.schema.notation import ABSENCE_WORDS, ACCOUNTING, ND_WORDS, PLAIN, Notation, in_digits, units_of

FEW_CODES = 30
FEWEST_CELLS = 20  # from which the way that values repeat says something
MOST_HELD = 2000
UNIT_LABELS = 500  # the commonest, from which a unit is learned
# Why a registry or a laboratory gives no number. Such a cell is kept, and does not count against the numbers.
_WITHHELD = (
    r"(?i)^(\*+|\[?(suppressed|unreliable|not applicable|not evaluated|refused"
    r"|ha?emoly[sz]ed|clotted|qns|tnp|tntc|pending|cancell?ed|invalid|see (note|comment)s?|>\s?u?lo[dq])\]?)$"
)
_DIGIT_DATES = {6: ["%Y%m"], 8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"], 12: ["%Y%m%d%H%M"], 14: ["%Y%m%d%H%M%S"]}


class Observed:
    def __init__(self, name: str, cells: Cells, is_declared_category: bool = False) -> None:
        self.name, self.is_declared_category, self._given = name, is_declared_category, cells

    @cached_property
    def hint(self) -> Hint:
        return hint_of(self.name)

    @cached_property
    def cells(self) -> Cells:
        """Read as numbers are, where the column mostly holds numbers. Elsewhere "-" may be a label."""
        if self._given.kind != "string" or self.is_declared_category:
            return self._given
        cells = self._given.written_in(PLAIN)
        if cells.gaps.all():
            return cells
        if (unread := np.isnan(cells.numbers[~cells.gaps])).any():
            notation = (unread.mean() > 0.5 and _one_unit(self._given_labels[:UNIT_LABELS])) or PLAIN
            # One or two cells in brackets are more likely doubtful than negative.
            accounting = bool(
                notation.prefix or (cells.has_label(ACCOUNTING) and _matching(self._given_labels, ACCOUNTING).sum() > 2)
            )
            if (notation := replace(notation, accounting=accounting)) != PLAIN:
                cells = cells.written_in(notation)
        return cells if _mostly_numbers(cells) and not _counts_from_none(self._given, cells) else self._given

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the cells are numbers, be they measurements, codes or ids."""
        cells = self.cells
        if cells.kind != "string":
            return cells.kind != "boolean"
        if cells.notation is None or not len(self.numbers):
            return False
        # Outside a CSV file someone chose to store them as text, unless a unit or a word forced that.
        is_forced = cells.notation != PLAIN or (cells.gaps != self._given.gaps).any() or self.is_censored
        if cells.cell_format.text or is_forced or self.distinct > FEW_CODES:
            return True
        if len(self.numbers) < self.size and self.distinct > 10:  # a word such as "ND" among measurements
            return True
        # The few results of a rare test do not repeat as the levels of a category do.
        if self.size < FEWEST_CELLS and not self.is_whole:
            return True
        return bool(self.size >= 5 and np.count_nonzero(self.labels == 1) > self.size / 2)

    @cached_property
    def is_censored(self) -> bool:
        """Whether any cell is a result such as "<5"."""
        return _censored(self.cells) > 0

    @cached_property
    def numbers(self) -> Vector:
        return self.cells.numbers[self.cells.numbers == self.cells.numbers]

    @cached_property
    def size(self) -> int:
        """How many cells are no gaps."""
        return int(np.count_nonzero(~self.cells.gaps))

    @cached_property
    def labels(self) -> pd.Series:
        return self._given_labels if self.cells is self._given else self.cells.label_counts()

    @cached_property
    def _given_labels(self) -> pd.Series:
        return self._given.label_counts()

    def matching(self, pattern: str) -> pd.Series:
        """The counts of the labels that match."""
        return _matching(self.labels, pattern)

    def share(self, pattern: str) -> float:
        return float(self.matching(pattern).sum() / self.size)

    @cached_property
    def values(self) -> tuple[Vector, Array]:
        """The distinct numbers in order, and the cells that each has."""
        return np.unique(self.numbers, return_counts=True)

    @property
    def distinct(self) -> int:
        return len(self.values[0])

    @cached_property
    def decimals(self) -> int | None:
        """How many the numbers need, if at most the two that a code can have."""
        exact = 1e-7 if self.cells.array.type == pa.float32() else 0
        for numbers in (self.numbers[:100], self.numbers):  # the first few settle most measurements
            fitting = [n for n in (0, 1, 2) if (np.abs(numbers - numbers.round(n)) <= exact * np.abs(numbers)).all()]
            if not fitting:
                return None
        return fitting[0]

    @property
    def is_whole(self) -> bool:
        return self.decimals == 0

    @property
    def density(self) -> float:
        """Of the steps from the lowest number to the highest, the share that occurs."""
        values = self.values[0]
        return float(len(values) / ((values[-1] - values[0]) * 10 ** (self.decimals or 0) + 1))

    @property
    def repeats(self) -> bool:
        """Whether a new cell would most likely hold a number that is there already."""
        return bool(self.size >= FEWEST_CELLS and np.count_nonzero(self.values[1] == 1) <= self.size / 3)

    def is_long(self, digits: int) -> bool:
        """Whole numbers, nearly all of at least so many digits, that are not rounded as large measurements are."""
        if not self.is_whole or np.mean(self.numbers < 10 ** (digits - 1)) > 0.05:
            return False
        return bool(np.mean(self.values[0] % 10 == 0) < 0.6)

    @property
    def is_even(self) -> bool:
        """Whether the distinct numbers spread evenly over their range, where a measurement has a peak and tails."""
        values = self.values[0]
        if len(values) < FEWEST_CELLS:
            return False
        quartiles = np.quantile(np.repeat(*self.values), [0.25, 0.5, 0.75])
        places = (quartiles - values[0]) / (values[-1] - values[0])
        return bool(np.abs(places - [0.25, 0.5, 0.75]).max() < 0.06 + 0.9 / np.sqrt(len(values)))

    @cached_property
    def is_padded(self) -> bool:
        """With leading zeros, in more cells than a slip of the hand explains."""
        if self.cells.kind != "string" or not self.cells.has_label(r"^0\d"):
            return False
        return bool(self.matching(r"^0\d").sum() >= max(0.02 * self.size, 1 if self.size < 10 else 2))

    @property
    def are_digit_dates(self) -> bool:
        """Such as 20240131. A few cells may be codes, such as 99999999."""
        if not self.is_whole or self.numbers.max() < 188_001 or self.distinct < 3:
            return False
        values = self.values[0][:: self.distinct // 200 + 1]
        width = len(f"{np.median(values):.0f}")
        width += width == 7  # a day or month under 10 has lost its zero
        digits = pd.Series([f"{value:0{width}.0f}" for value in values])
        dates = (pd.to_datetime(digits, format=form, errors="coerce") for form in _DIGIT_DATES.get(width, ()))
        return any(date.dt.year.between(1880, 2220).sum() >= max(0.9 * len(digits), 3) for date in dates)

    @cached_property
    def may_be_codes(self) -> bool:
        """Numbers that repeat and leave out values between them, as codes do, and doses and scores too."""
        if not len(self.numbers) or self.decimals is None or self.hint is Hint.MEASURE:
            return False
        if not self.repeats or self.distinct > MOST_HELD:
            return False
        wholes, counts = np.unique(np.floor(self.numbers), return_counts=True)
        around_skips = (counts[1:] + counts[:-1])[np.diff(wholes) > 1]
        if self.distinct > FEW_CODES:  # a measurement skips numbers only in its tails
            return bool(around_skips.sum() > 0.4 * self.size or self.is_padded)
        # Chance seldom skips a number between two common ones.
        return bool(((around_skips >= 12).any() and (self.is_whole or self.density < 0.1)) or self.is_padded)

    def held(self) -> tuple[str, ...]:
        """The distinct numbers in order, each in its commonest spelling, so that 428.0 and 038 keep their zeros."""
        spellings = {value: in_digits(value) for value in self.values[0].tolist()}
        if self.cells.kind == "string":
            mark = self.cells.cell_format.decimal
            plain = self.matching(rf"^-?\d+([{mark}]\d+)?$").index.str.replace(mark, ".", regex=False)
            spellings |= {float(label): label for label in plain[::-1] if float(label) in spellings}
        return tuple(spellings.values())


def _matching(counts: pd.Series, pattern: str) -> pd.Series:
    return counts[as_mask(pc.match_substring_regex(pa.array(counts.index, pa.string()), pattern))]


def _censored(cells: Cells) -> int:
    return int(np.count_nonzero(~np.isnan(cells.limits[0])))


def _mostly_numbers(cells: Cells) -> bool:
    numbers, size = cells.numbers[cells.numbers == cells.numbers], np.count_nonzero(~cells.gaps)
    if len(numbers) in (0, size):
        return len(numbers) > 0
    withheld_count = _matching(cells.label_counts(), _WITHHELD).sum()
    absence_count = np.count_nonzero(cells.match_words((*ABSENCE_WORDS, *ND_WORDS)))
    numeric_fraction = (len(numbers) + _censored(cells)) / (size - withheld_count - absence_count)
    distinct_count = len(np.unique(numbers))
    is_measurement = distinct_count > 10 or (size >= 5 and distinct_count > len(numbers) / 2)
    return bool(numeric_fraction >= 0.8 or (numeric_fraction >= 0.5 and is_measurement))


def _counts_from_none(given: Cells, cells: Cells) -> bool:
    """In None, 1, 2, 3 the word is the zero."""
    return given.has_label("(?i)^none$") and bool(np.nanmin(cells.numbers) == 1 and np.nanmax(cells.numbers) <= 10)


def _one_unit(counts: pd.Series) -> Notation | None:
    """The unit that most cells carry, if hardly any has another."""
    by_unit = Counter[tuple[str, str]]()
    by_label = units_of(pa.array(counts.index, pa.string()))
    for unit, count in zip(by_label, counts, strict=True):
        if unit:
            by_unit[unit] += count
    if not by_unit:
        return None
    # 500 Hz, 1000 Hz and None are the answers to a question.
    answers = counts.sum() >= FEWEST_CELLS and len(by_label) <= 10
    if answers and any(unit is None and label[0].isalpha() for label, unit in zip(counts.index, by_label, strict=True)):
        return None
    (prefix, suffix), _ = by_unit.most_common(1)[0]
    alike = sum(n for unit, n in by_unit.items() if [*map(str.strip, unit)] == [prefix.strip(), suffix.strip()])
    return replace(PLAIN, prefix=prefix, suffix=suffix) if alike >= 0.99 * by_unit.total() else None
