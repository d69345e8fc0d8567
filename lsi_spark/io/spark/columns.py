"""Names and types of a Spark frame's columns."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from lsi_spark.errors import OutputError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_LOSSLESS = {
    "tinyint": ("smallint", "int", "bigint", "float", "double"),
    "smallint": ("int", "bigint", "float", "double"),
    "int": ("bigint", "double"),
    "float": ("double",),
}
_NUMERIC_TYPES = (*_LOSSLESS, "bigint", "double", "decimal")
_MAX_LISTED_ERRORS = 20


def quoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def check_column_names(names: Collection[str], stored_names: Collection[str], output: str) -> None:
    """Refuse new rows whose column `names` differ, other than by case, from those that `output` stores."""
    lower_names = {name.lower() for name in names}
    lower_stored_names = {name.lower() for name in stored_names}
    errors = [f"It lacks the column {name!r}." for name in names if name.lower() not in lower_stored_names]
    errors += [f"The new rows lack its column {name!r}." for name in stored_names if name.lower() not in lower_names]
    _raise_mismatches(errors, output)


def conform_columns(data: DataFrame, stored_types: Mapping[str, str | None], output: str) -> DataFrame:
    """Return `data` with the columns of `output`, in their order, unless a cast could lose a value.

    A type of None in `stored_types` accepts any type.
    """
    from pyspark.sql.functions import col

    check_column_names(data.columns, stored_types, output)
    new_columns = {name.lower(): (name, new_type) for name, new_type in data.dtypes}
    columns = []
    errors = []
    for name, stored_type in stored_types.items():
        new_name, new_type = new_columns[name.lower()]
        if stored_type is None or stored_type == new_type:
            columns.append(col(quoted(new_name)).alias(name))
        elif new_type == "void" or stored_type in _LOSSLESS.get(new_type, ()):
            columns.append(col(quoted(new_name)).cast(stored_type).alias(name))
        elif new_type == "string" and stored_type.startswith(_NUMERIC_TYPES):
            errors.append(
                f"Its column {name!r} is {stored_type}, but is text in the new rows. A CSV column stays text if the "
                "model does not read it, or if one value is not a plain number, such as a result with < or >. Correct "
                "or empty such values, leave their rows out with --where, or change the output's column to a string."
            )
        else:
            errors.append(f"Its column {name!r} is {stored_type}, but is {new_type} in the new rows.")
    _raise_mismatches(errors, output)
    return data.select(columns)


def _raise_mismatches(errors: list[str], output: str) -> None:
    if errors:
        heading = f"{output} keeps its columns, and the new rows do not match. Change them, or write a new output."
        raise OutputError("\n- ".join([heading, *errors[:_MAX_LISTED_ERRORS]]))


def copy_comments(data: DataFrame, stored: DataFrame) -> DataFrame:
    """Return `data` with the comments that its columns have in `stored`."""
    comments = {field.name: field.metadata["comment"] for field in stored.schema if "comment" in field.metadata}
    columns = []
    for field in data.schema:
        comment = {"comment": comments[field.name]} if field.name in comments else {}
        columns.append(data[quoted(field.name)].alias(field.name, metadata=field.metadata | comment))
    return data.select(columns) if comments else data
