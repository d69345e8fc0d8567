"""Guess the `pivot` call for a table that looks long."""

import re

from lsi_spark.pipeline.scan import Scanned
from lsi_spark.schema.cells import kind_of

# Each list goes from the surest sign in a column's name to the weakest.
_PATIENT = ("patient|subject|person|^pat", "stay|admission|encounter|visit|record|mrn|who", "id$")
_TIME = ("^time$|datetime|charttime|timestamp", "time|date", "offset|minute|hour|day|week|month")


def pivot_keywords(seen: Scanned) -> dict[str, str]:
    """Empty for a wide table. A column that cannot be told stands as COLUMN, for the user to replace."""
    if not (tests := seen.layout.tests):
        return {}
    fields = [field for field in seen.table.schema if field.name not in (tests.variable, tests.value)]
    dated = [field.name for field in fields if kind_of(field.type) == "temporal"]
    undated = [field.name for field in fields if field.name not in dated]
    patient = seen.settings.patient or _named(undated, _PATIENT)
    time = seen.settings.time or _named(
        dated or [name for name in undated if name != patient], (*_TIME, *"." * bool(dated))
    )
    return {"patient": patient, "time": time, "variable": tests.variable, "value": tests.value}


def _named(names: list[str], signs: tuple[str, ...]) -> str:
    return next((name for sign in signs for name in names if re.search(sign, name, re.IGNORECASE)), "COLUMN")
