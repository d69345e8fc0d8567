"""Finds, by name, the columns of a long extract that qualify a result: its unit and its comparison operator."""

import re
from collections.abc import Sequence

from lsi_spark.errors import SettingsError

_OMOP_UNIT_COLUMNS = ("unit_concept_id", "unit_source_value")
# The last two are eICU's and CDISC's, as in labmeasurenamesystem and LBSTRESU.
_UNIT_NAME = re.compile(
    r"((^|_)units?(_of_measure(ment)?)?|uom)(_(source_value|concept_id|name|code|cd))?$"
    r"|^(result|value|lab|test)units?$|^labmeasurenamesystem$|^[a-z]{2}(or|st)resu$"
)
_LOCATION_NAME = re.compile(r"(care|nursing|hospital|ward|icu|admit|admission|discharge|org|business)_unit")
_OPERATOR_NAME = re.compile(r"(^|_)(operator|comparator)(_concept_id|_source_value)?$|^result_modifier$")


def find_unit_columns(names: Sequence[str], values: Sequence[str], unit: str | None) -> tuple[str, ...]:
    """Return the columns among `names` that give the unit of `values`, in order of precedence."""
    by_snake_case = {_convert_to_snake_case(name): name for name in names}
    omop_columns = tuple(by_snake_case[name] for name in _OMOP_UNIT_COLUMNS if name in by_snake_case)
    if unit:
        return omop_columns if omop_columns[:1] == (unit,) else (unit,)
    if omop_columns:
        return omop_columns
    candidates = {
        key: name for key, name in by_snake_case.items() if _UNIT_NAME.search(key) and not _LOCATION_NAME.search(key)
    }
    # As amountuom is named after amount, and LBSTRESU after LBSTRESN.
    prefix = re.sub(r"(?<=stres)[nc]$|(?<=value)_?num$", "", _convert_to_snake_case(values[0]))
    matching = [name for key, name in candidates.items() if key.startswith(prefix)]
    found = matching or list(candidates.values())
    if len(found) > 1:
        raise SettingsError(f"Each of the columns {', '.join(map(repr, found))} could hold the unit. Set unit to one.")
    return tuple(found)


def find_operator_columns(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in names if _OPERATOR_NAME.search(_convert_to_snake_case(name)))


def _convert_to_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])|[\W_]+", "_", name).strip("_").lower()
