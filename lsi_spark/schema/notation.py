"""How numbers are written as text: the words that stand for a gap among them, and the unit that they carry."""

import re
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.numerics.parts import saved_as

# In lower case. "ND", "suppressed" and "not applicable" say something of the value, so they are no gaps.
NUMBER_GAP_WORDS = (
    *(".", "..", "...", "._", *(f".{letter}" for letter in ascii_lowercase)),  # SAS, Stata, SPSS, the World Bank
    *("#null!", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#n/a", "#na", "#nv", "#wert!", "#error!"),
    *("-", "--", "---", "\u2013", "\u2014", "?", "\\n", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "none"),
    *("null", "(null)", "<null>", "[null]", "(blank)", "missing", "(missing)", "unk", "unknown", "[unknown]"),
    *("not available", "[not available]", "not recorded", "not reported", "not measured", "not done", "no data"),
)
# Members of NUMBER_GAP_WORDS that people also write for 0. `zero_words.py` decides for each column.
AMBIGUOUS_WORDS = ("none", "-", "--", "---", "\u2013", "\u2014")
# "Not detected" or "not done".
ND_WORDS = ("nd", "n.d.", "n.d", "n/d")
# Results that state an absence, or an amount below the assay's limit.
ABSENCE_WORDS = (
    *("nil", "zero", "never", "absent", "neg", "neg.", "negative", "no growth", "none seen", "none detected"),
    *("not detected", "non-detect", "nondetect", "undetected", "undetectable", "target not detected", "tnd"),
    *("bdl", "bld", "blod", "blq", "bloq", "bql", "below detection limit", "below limit of detection"),
    *(f"<{space}{limit}" for space in ("", " ") for limit in ("lod", "loq", "llod", "lloq", "dl", "mdl")),
)

ACCOUNTING = r"^(?:\((.*\d.*)\)|(.*\d)-)$"
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|CAD|AUD)"
# A lone capital or an ordinal's ending that touches the digits makes a label, as in 4B and 10th.
_MEASURE = r"(?:[%‰°]|\p{Sc}|°[CF]|/?\pL[\pL/²³^%.\d]{0,14})"
_LABEL_ENDING = re.compile(r"[A-Za-fh-z]|st|nd|rd|th|[A-Za-z]\d+")
_WITH_UNIT = (
    rf"^(?:[<>≤≥]=?\s*)?[-+(]?(?P<prefix>{_CURRENCY}\s?)?[-+]?[.,]?\d(?:[\d.,' \x{{a0}}\x{{202f}}]*\d)?"
    rf"(?P<suffix>[\s\x{{a0}}\x{{202f}}]?{_MEASURE})?[-)]?$"
)


@saved_as("notation")
@dataclass(frozen=True)
class Notation:
    gap_words: tuple[str, ...] = NUMBER_GAP_WORDS
    prefix: str = ""  # such as "$"
    suffix: str = ""  # such as "%" or " kg"
    accounting: bool = False  # whether (5) and 5- are negative
    zero_words: tuple[str, ...] = ()  # in lower case; such a cell is kept as it is, and the model reads it as 0

    @property
    def has_unit(self) -> bool:
        return bool(self.prefix or self.suffix)

    def bare(self, labels: pa.Array) -> pa.Array:
        """The labels without the unit, and with plain digits and a plain minus sign."""
        labels = pc.replace_substring(labels, "\u2212", "-")
        if self.accounting:
            labels = pc.replace_substring_regex(labels, ACCOUNTING, r"-\1\2")
        if self.prefix:
            labels = pc.replace_substring_regex(labels, rf"{re.escape(self.prefix.strip())}\s?", "", max_replacements=1)
        if self.suffix:
            labels = pc.replace_substring_regex(labels, rf"{re.escape(self.suffix.strip())}$", "")
        return pc.utf8_trim_whitespace(pc.utf8_normalize(labels, "NFKC"))

    def written(self, number: str) -> str:
        sign = "-" if number.startswith("-") else ""
        return f"{sign}{self.prefix}{number.removeprefix(sign)}{self.suffix}"


PLAIN = Notation()


def in_digits(number: float) -> str:
    """The shortest text that reads back as the number, with no exponent."""
    return np.format_float_positional(number, trim="-")


def all_in_digits(floats: pa.Array) -> pa.Array:
    text = floats.cast(pa.string())
    has_exponent = pc.match_substring(text, "e").fill_null(False)
    if not has_exponent.true_count:
        return text
    spelled = map(in_digits, floats.filter(has_exponent).to_numpy())
    return pc.replace_with_mask(text, has_exponent, pa.array(spelled, pa.string()))


def units_of(labels: pa.Array) -> list[tuple[str, str] | None]:
    """For each label that is a number with a unit, what stands before and after the number."""
    parts = (part.to_pylist() for part in pc.extract_regex(labels, _WITH_UNIT).flatten())
    return [
        (prefix, suffix) if (prefix or suffix) and not _LABEL_ENDING.fullmatch(suffix) else None
        for prefix, suffix in zip(*parts, strict=True)
    ]
