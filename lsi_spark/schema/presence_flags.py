"""Columns with one observed value, such as a flag that is "Y" or blank.

Nothing in the data says what else such a column can hold, so its missing values stay null.
"""

from dataclasses import replace

from lsi_spark.schema.layout import NULL_LEVEL, Column

PRESENCE_FLAG_REASON = "one observed value, so only its presence is a predictor"
_NEGATIVE_LABELS = frozenset({"0", "false", "no", "n", "none", "neg", "negative", "absent"})


def is_presence_flag(column: Column, is_constant: bool, observed_fraction: float) -> bool:
    """Return whether the column stays null.

    A column that says 0 or "no" in most rows marks nothing: it records a condition that no row happens to have.
    """
    if not column.target or not is_constant:
        return False
    is_negative = column.levels[0].lower() in _NEGATIVE_LABELS if column.levels else column.mean == 0
    return not (is_negative and observed_fraction > 0.5)


def convert_to_predictor(column: Column, observed_fraction: float) -> Column:
    """Return the column as a predictor in which a missing value is a second level, or a second number."""
    if column.levels:
        return replace(column, target=False, levels=(*column.levels, NULL_LEVEL), null_value=1.0)
    null_value = 0.0 if column.mean else 1.0
    mean = observed_fraction * column.mean + (1 - observed_fraction) * null_value
    low, high = sorted((column.mean, null_value))
    return replace(column, target=False, mean=mean, low=low, high=high, held=(), null_value=null_value)
