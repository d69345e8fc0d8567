"""What a table's maker said about a column. It travels in the field's metadata, on both engines."""

import json
from dataclasses import asdict, dataclass, fields
from typing import Any

import pyarrow as pa

KEY = "lsi_spark"


@dataclass(frozen=True)
class Declared:
    category: bool = False
    label: str | None = None  # what the column means, in words
    value_labels: tuple[tuple[Any, str], ...] = ()  # (code, its meaning)
    missing_codes: tuple[float, ...] = ()  # of a numeric column: codes whose value label means "missing"
    inapplicable_codes: tuple[float, ...] = ()  # likewise, for "not applicable"
    ordered_levels: tuple[str, ...] = ()  # of an ordered categorical, lowest first
    is_duration: bool = False  # whether the text is a duration or a time of day, as H:MM:SS
    source_format: str | None = None  # the file format in whose syntax `display_format` is written
    display_format: str | None = None
    measure: str | None = None  # SPSS's measurement level

    @staticmethod
    def of(field: pa.Field) -> "Declared":
        given = json.loads((field.metadata or {}).get(KEY.encode(), "{}"))
        return Declared(
            **{each.name: _convert_lists(given[each.name]) for each in fields(Declared) if each.name in given}
        )

    def field(self, name: str, dtype: pa.DataType) -> pa.Field:
        stated = {key: value for key, value in asdict(self).items() if value}
        return pa.field(name, dtype, metadata={KEY: json.dumps(stated)} if stated else None)


def _convert_lists(value: Any) -> Any:
    """Convert nested JSON lists to tuples."""
    return tuple(map(_convert_lists, value)) if isinstance(value, list) else value


def spark_metadata(field: pa.Field) -> dict[str, str]:
    return {KEY: text.decode()} if (text := (field.metadata or {}).get(KEY.encode())) else {}


def arrow_metadata(metadata: dict[str, Any]) -> dict[str, str] | None:
    """Of a Spark field. Spark ML marks a StringIndexer's output as nominal."""
    if metadata.get("ml_attr", {}).get("type") == "nominal":
        return {KEY: json.dumps(asdict(Declared(category=True)))}
    return {KEY: metadata[KEY]} if KEY in metadata else None
