"""The table of evidence from which a column's role is decided. The first line that holds wins.

What was declared comes first, then what the values show, and then what the name suggests and the values allow.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsi_spark.schema.name_hints import Hint
from lsi_spark.schema.observed import FEW_CODES, FEWEST_CELLS, Observed

NUMBER, CATEGORY = "number", "category"
# Any other role is the reason to carry the column through.
ID, DATE, TEXT, KEY = "an id", "a date or time", "free text", "a key of the form"
PAIR = "two numbers in each cell: split it into two columns"
MAX_LEVELS = 10_000

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"(?i)^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}\b|\d\d?:[0-5]\d(\D|$)|(19|20)\d\d[-/](0\d|1[012])$"
    rf"|\d\d?/(19|20)\d\d$|\d{{8}}T\d\d|\d\d?[- ]?{_MONTH}[- ,]*\d{{2,4}}|([a-z]+,? )?{_MONTH}\.? \d\d?,? \d{{4}}"
    rf"|{_MONTH}[- ]\d{{4}}$)"
)
_ID_FORMS = (
    r"(?i)^(\{?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?|[0-9a-f]{16,}|\S+@\S+\.\w+"  # UUID, hash, email
    r"|\d{3}-\d\d-\d{4}|(\+\d+ )?\(?\d{3}\)?[-. ]\d{3}[-. ]\d{4})$"  # social security number, telephone
)
# A final H or L is a laboratory's flag for a high or low result.
_LETTERED = r"^([A-Za-z]\d[\d.]*|\d+[A-GI-KM-Za-z])$"
_CENSORED_RESULT = r"^[<>≤≥]=?\s*[\d.,]"
_TITRE = r"^([<>≤≥]=?\s*)?1\s*[:/]\s*\d+$"
_NUMBER_PAIR = r"(?i)^([<>≤≥]=?\s*)?\d{1,3}(\.\d+)?\s*[:/]\s*\d{1,3}(\.\d+)?(\s*mm ?hg)?$"  # 120/80, 1:2.5


class Evidence(NamedTuple):
    role: str
    why: str  # for the summary; empty where the role is plain to see
    holds: Callable[[Observed], object]


def _seldom_repeats(c: Observed) -> bool:
    once = np.count_nonzero(c.labels == 1)
    never = once == c.size >= 5 and len(c.cells.array) >= FEWEST_CELLS
    return bool(never or (once > 0.5 * c.size and c.size >= 10) or len(c.labels) > MAX_LEVELS)


def _is_prose(c: Observed) -> bool:
    return bool(np.mean(c.labels.index.str.len()) > 120 or (_seldom_repeats(c) and c.share(" ") > 0.5))


def _are_numbered(c: Observed) -> bool:
    """Such as P0001, P0002, on several rows each."""
    stems = c.matching(r"^\D{1,12}\d{3,}$").index.str.rstrip("0123456789")
    return len(stems) == len(c.labels) > FEW_CODES and stems.nunique() == 1 and c.hint is not Hint.CODE


def _count_up(c: Observed) -> bool:
    """With gaps, a short run of low numbers is as likely a measurement."""
    enough = not c.cells.gaps.any() or (c.size >= 50 and c.numbers.min() >= 100)
    return c.is_whole and c.distinct == c.size >= FEWEST_CELLS and c.density > 2 / 3 and enough


def _long_serials(c: Observed) -> bool:
    if not c.is_long(6) or c.distinct < FEWEST_CELLS or c.hint in (Hint.MEASURE, Hint.CODE):
        return False
    return bool(c.is_even or (c.is_long(9) and c.numbers.max() < 10 * c.numbers.min()))


def _has_letters(c: Observed) -> bool:
    if c.cells.kind != "string" or len(c.numbers) == c.size:
        return False
    return len(c.matching(_LETTERED)) > 2 and c.share(_LETTERED) > 0.005


def _padded_codes(c: Observed) -> bool:
    """Fixed-width exports pad measurements too: these have decimals and seldom repeat, or fill their range."""
    if not c.is_padded or c.hint is Hint.MEASURE or c.decimals is None:
        return False
    return not (c.repeats and c.distinct > FEW_CODES and c.density > 0.5) if c.is_whole else c.repeats


def _long_codes(c: Observed) -> bool:
    is_sparse = c.is_long(5) and c.repeats and c.density < 0.01
    return is_sparse and 2 < c.distinct <= 200 and c.hint is not Hint.MEASURE


def _named_kinds(c: Observed) -> bool:
    return c.hint is Hint.ID and c.is_whole and len(c.labels) <= min(FEW_CODES, c.size / 2)


def _named_ids(c: Observed) -> bool:
    if c.is_numeric:
        return c.hint in (Hint.ID, Hint.OWN_ID) and c.is_whole and not _named_kinds(c)
    is_many = len(c.labels) > FEW_CODES or (c.hint is Hint.ID and len(c.labels) == c.size)
    return c.hint is Hint.OWN_ID or (c.hint in (Hint.ID, Hint.RECORD) and is_many)


def _named_dates(c: Observed) -> bool:
    """Spreadsheets, SAS and Stata count days from a year long past."""
    return c.hint is Hint.DATE and bool(np.median(np.abs(c.numbers)) > 3000)


def _named_serials(c: Observed) -> bool:
    if c.hint is Hint.RECORD and c.is_whole and c.distinct > FEW_CODES:
        return c.is_even or bool(np.median(c.numbers) > 1000)
    return c.hint in (Hint.SERIAL, Hint.PERSONAL, Hint.RECORD) and c.is_long(5)


def _leading_serials(c: Observed) -> bool:
    return c.hint is Hint.LEADING and c.is_long(6) and not c.repeats


def _named_codes(c: Observed) -> bool:
    """Two neighbouring numbers, such as 0 and 1, are as safe as a number."""
    return c.hint is Hint.CODE and c.decimals is not None and (c.distinct > 2 or c.density < 1)


def _is_named_group(column: Observed) -> bool:
    """Return whether the name and the values suggest group codes. A location suffix needs a short list from 1."""
    if not column.is_whole or not 2 < column.distinct <= column.size / 2:
        return False
    if column.hint is Hint.LOCATION:
        return column.distinct <= FEW_CODES and column.numbers.min() == 1
    return column.hint is Hint.GROUP


def _is_titre(column: Observed) -> bool:
    """Return whether most cells that have a digit are dilutions such as 1:40, and not times, dates or ids."""
    titre_count = column.matching(_TITRE).sum()
    is_short_list = len(column.labels) <= FEW_CODES
    return bool(is_short_list and titre_count > 0 and titre_count >= 0.8 * column.matching(r"\d").sum())


def _is_number_pair(column: Observed) -> bool:
    """Return whether the cells are pairs such as 120/80 that repeat too rarely to be levels."""
    is_named_id = column.hint in (Hint.ID, Hint.OWN_ID, Hint.RECORD, Hint.SERIAL)
    return not is_named_id and _seldom_repeats(column) and column.share(_NUMBER_PAIR) >= 0.8


FOR_ANY_COLUMN = (
    Evidence(CATEGORY, "", lambda c: c.is_declared_category and len(c.labels) <= MAX_LEVELS),
    Evidence(CATEGORY, "", lambda c: c.cells.kind == "boolean"),
    Evidence(KEY, "its name is one that REDCap or ODM gives a key", lambda c: c.hint is Hint.FORM_KEY),
)
FOR_LABELS = (
    Evidence(CATEGORY, "its cells are titres or ratios, such as 1:40", _is_titre),
    Evidence(CATEGORY, "", lambda c: len(c.labels) <= FEW_CODES and c.share(_CENSORED_RESULT) >= 0.5),
    Evidence(DATE, "its cells are written as dates or times", lambda c: c.share(_DATE) >= 0.8),
    Evidence(ID, "its cells are UUIDs, hashes, emails or the like", lambda c: c.share(_ID_FORMS) >= 0.8),
    Evidence(PAIR, "its cells are pairs such as 120/80, and seldom repeat", _is_number_pair),
    Evidence(TEXT, "its cells are long, or phrases that seldom repeat", _is_prose),
    Evidence(ID, "its cells seldom repeat", _seldom_repeats),
    Evidence(ID, "its cells are one prefix and a serial number", _are_numbered),
    Evidence(ID, "it is named as a person's own detail", lambda c: c.hint is Hint.PERSONAL and len(c.labels) > 3),
    Evidence(ID, "it is named as an id", _named_ids),
    Evidence(CATEGORY, "", lambda c: True),
)
FOR_NUMBERS = (
    Evidence("no finite value", "", lambda c: not len(c.numbers)),
    Evidence(NUMBER, "its numbers carry one unit", lambda c: c.cells.notation and c.cells.notation.has_unit),
    Evidence(DATE, "its numbers spell dates, as 20240131 does", lambda c: c.are_digit_dates),
    Evidence(NUMBER, "", lambda c: c.is_censored and c.hint not in (Hint.CODE, Hint.GROUP, Hint.ID, Hint.OWN_ID)),
    Evidence(ID, "its numbers are too long to be measured", lambda c: c.is_whole and np.abs(c.numbers).max() >= 2**53),
    Evidence(ID, "its numbers count up, and never repeat", _count_up),
    Evidence(ID, "its numbers are long, and have no peak", _long_serials),
    Evidence(CATEGORY, "it has codes with a letter among its numbers", _has_letters),
    Evidence(CATEGORY, "its numbers have leading zeros", _padded_codes),
    Evidence(ID, "it is named as an id", _named_ids),
    Evidence(ID, "it is named as a serial number, and its numbers agree", _named_serials),
    Evidence(ID, "it comes first with no name, and its numbers are long", _leading_serials),
    Evidence(DATE, "it is named as a date, and its numbers are large", _named_dates),
    Evidence(CATEGORY, "a few long numbers repeat exactly", _long_codes),
    Evidence(CATEGORY, "it is named as an id, and has few values", _named_kinds),
    Evidence(CATEGORY, "it is named as a code", _named_codes),
    Evidence(CATEGORY, "it is named as a group, and its whole numbers repeat", _is_named_group),
    Evidence(NUMBER, "", lambda c: True),
)


def weigh(column: Observed) -> Evidence:
    found = _first(FOR_ANY_COLUMN, column) or _first(FOR_NUMBERS if column.is_numeric else FOR_LABELS, column)
    assert found
    if found.role == CATEGORY and found.why:  # numbers that are labels can still be dates or ids
        as_labels = _first(FOR_LABELS, column)
        return as_labels if as_labels and as_labels.role != CATEGORY else found
    return found


def _first(table: tuple[Evidence, ...], column: Observed) -> Evidence | None:
    return next((evidence for evidence in table if evidence.holds(column)), None)
