"""Codes in a numeric column whose value label says that they are no measurement, such as -1 for "Missing"."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import pyarrow as pa

from lsi_spark.schema.declared import Declared
from lsi_spark.settings import Settings

_MISSING_TERMS = (
    r"(system |data |value |item )?(missing|non-?response)( data| value)?|unknown|unk|refus(ed|al)|declined|dk|n\.?a"
    r"|(do not|don.?t|does not|doesn.?t) (know|remember)|prefer not|no (answer|response|data|information)"
    r"|not (known|sure|stated|answered|ascertained|available|recorded|reported|measured|done|obtained|collected)"
)
# Codebooks often repeat the code first, as in "-9. Refused". "Missing all teeth" is a measurement.
_MISSING_LABEL = re.compile(rf"[\d\W]*({_MISSING_TERMS})(\s*$|\s*[^\w\s]| (or|to|by|due|from)\b)", re.IGNORECASE)
_INAPPLICABLE_LABEL = re.compile(
    r"\b((not |in)applicable|n/a|iap|niu|does not apply|not (asked|in universe)|(legitimate|valid|logical) skip)\b",
    re.IGNORECASE,
)


def find_labelled_codes(
    value_labels: Mapping[float, str], values: Collection[float]
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the codes that are labelled as missing, and those among `values` that are labelled as not applicable.

    A code must lie outside the range of the other `values`, so "Not sure" in the middle of a scale is an answer.
    """
    inapplicable = {code for code, label in value_labels.items() if _INAPPLICABLE_LABEL.search(label)}
    missing = {code for code, label in value_labels.items() if _MISSING_LABEL.match(label)} - inapplicable
    measurements = set(values) - missing - inapplicable
    if not measurements:
        return (), ()
    low = min(measurements)
    high = max(measurements)
    # 0 can be the end of a scale or a true count, whatever its label.
    in_range = {code for code in value_labels if low <= code <= high or (code == 0 and 0 < low <= 1)}
    return tuple(sorted(missing - in_range)), tuple(sorted(inapplicable.intersection(values) - in_range))


def add_labelled_codes(settings: Settings, schema: pa.Schema) -> Settings:
    """Add the labelled codes to `missing_codes`, and the inapplicable ones also to `keep_empty`.

    A column that `missing_codes` or `categories` already names is left as the user declared it.
    """
    missing_codes = dict(settings.missing_codes)
    keep_empty = dict(settings.keep_empty)
    for field in schema:
        declared = Declared.of(field)
        codes = (*declared.missing_codes, *declared.inapplicable_codes)
        if not codes or field.name in missing_codes or field.name in settings.categories:
            continue
        missing_codes[field.name] = codes
        if declared.inapplicable_codes:
            keep_empty.setdefault(field.name, {field.name: declared.inapplicable_codes})
    return replace(settings, missing_codes=missing_codes, keep_empty=keep_empty)
