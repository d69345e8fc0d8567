"""A Spark column's type in Arrow."""

from __future__ import annotations

import inspect
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lsi_spark.errors import InputError
from lsi_spark.schema.declared import arrow_metadata

if TYPE_CHECKING:
    from pyspark.sql.types import StructField


@cache
def _converter() -> Any:
    from pyspark.sql.pandas.types import to_arrow_type

    # Older releases assume UTC for an instant. Newer ones fail unless they are given a zone.
    zone: Any = {"timezone": "UTC"} if "timezone" in inspect.signature(to_arrow_type).parameters else {}
    return partial(to_arrow_type, **zone)


def arrow_field(field: StructField) -> pa.Field:
    try:
        return pa.field(field.name, _converter()(field.dataType), metadata=arrow_metadata(field.metadata))
    except TypeError:
        raise InputError(
            f"The column {field.name!r} is of type {field.dataType.simpleString()}, which Spark cannot pass to "
            "Python. Cast it to a string, or drop it."
        ) from None
