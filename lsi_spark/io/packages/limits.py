"""What Stata, SPSS and Excel files cannot hold. Each check names the columns, and can run before the fit."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.errors import OutputError
from lsi_spark.io.formats import EXCEL
from lsi_spark.schema.cells import kind_of, plain
from lsi_spark.schema.declared import Declared

MAX_SHEET_ROWS = 1_048_575  # below the header
STATA_INTEGERS = range(-2_147_483_647, 2_147_483_621)  # larger values encode missing values
_MAX_COLUMNS = {"dta": 32_767, "sav": 2**31 - 1, EXCEL: 16_384}
_MAX_TEXT_LENGTH = 32_767  # characters in Excel, bytes in SPSS
_MIN_STATA_MISSING_DOUBLE = 2.0**1023
_MAX_STATA_VARIABLE_LABEL_CHARACTERS = 80
_MAX_SPSS_VARIABLE_LABEL_BYTES = 256
_MAX_VALUE_LABEL_BYTES = {"dta": 32_000, "sav": 120}
_MAX_LISTED_ERRORS = 20


def check_output_schema(schema: pa.Schema, output_format: str) -> None:
    """Raise OutputError for a type or label that `output_format` cannot hold. Only dta, sav and xlsx have limits."""
    if output_format not in _MAX_COLUMNS:
        return
    errors = [
        f"The column {field.name!r} {error}." for field in schema for error in _find_field_errors(field, output_format)
    ]
    if len(schema) > _MAX_COLUMNS[output_format]:
        errors.append(f"The table has {len(schema):,} columns, and the limit is {_MAX_COLUMNS[output_format]:,}.")
    _raise_errors(errors, output_format)


def check_output_values(table: pa.Table, output_format: str, draw_count: int = 1) -> None:
    """Raise OutputError for a value that `output_format` cannot hold, or for too many rows in `draw_count` copies."""
    if output_format not in _MAX_COLUMNS:
        return
    errors = [
        f"The column {name!r} {error}."
        for name, column in zip(table.column_names, table.columns, strict=True)
        for error in _find_value_errors(column, output_format)
    ]
    row_count = len(table) * draw_count
    if output_format == EXCEL and row_count > MAX_SHEET_ROWS:
        errors.append(f"The output has {row_count:,} rows, and the limit is {MAX_SHEET_ROWS:,}.")
    _raise_errors(errors, output_format)


def _raise_errors(errors: list[str], output_format: str) -> None:
    if errors:
        heading = f"A .{output_format} file cannot hold this table. Write Parquet, or change the input:"
        raise OutputError("\n- ".join([heading, *errors[:_MAX_LISTED_ERRORS]]))


def _find_field_errors(field: pa.Field, output_format: str) -> Iterator[str]:
    if kind_of(field.type) == "nested":
        yield "is nested or binary"
    if output_format == EXCEL:
        return
    declared = Declared.of(field)
    # A name that is too long for a variable is stored as its label.
    label = declared.label or field.name
    label_source = "variable label" if declared.label else "name"
    if output_format == "dta" and len(label) > _MAX_STATA_VARIABLE_LABEL_CHARACTERS:
        yield f"has a {label_source} of over {_MAX_STATA_VARIABLE_LABEL_CHARACTERS} characters"
    if output_format == "sav" and len(label.encode()) > _MAX_SPSS_VARIABLE_LABEL_BYTES:
        yield f"has a {label_source} of over {_MAX_SPSS_VARIABLE_LABEL_BYTES} bytes"
    max_bytes = _MAX_VALUE_LABEL_BYTES[output_format]
    if any(len(text.encode()) > max_bytes for _, text in declared.value_labels):
        yield f"has a value label of over {max_bytes:,} bytes"
    if output_format == "dta" and not all(_is_stata_integer(code) for code, _ in declared.value_labels):
        yield "has a value label on a code that is not a 32-bit integer"


def _is_stata_integer(code: str | float) -> bool:
    return not isinstance(code, str) and code % 1 == 0 and int(code) in STATA_INTEGERS


def _find_value_errors(column: pa.ChunkedArray, output_format: str) -> Iterator[str]:
    if output_format == "dta" and pa.types.is_floating(column.type):
        magnitudes = pc.abs(plain(column).cast(pa.float64()))
        if pc.any(pc.greater_equal(magnitudes, _MIN_STATA_MISSING_DOUBLE)).as_py():
            yield "has an infinite value, or one above 8.9e307"
    if kind_of(column.type) != "string":
        return
    texts = plain(column)
    if output_format == EXCEL and (pc.max(pc.utf8_length(texts)).as_py() or 0) > _MAX_TEXT_LENGTH:
        yield f"has text of over {_MAX_TEXT_LENGTH:,} characters"
    if output_format == "sav" and (pc.max(pc.binary_length(texts)).as_py() or 0) > _MAX_TEXT_LENGTH:
        yield f"has text of over {_MAX_TEXT_LENGTH:,} bytes"
    if output_format != EXCEL and pc.any(pc.match_substring(texts, "\0")).as_py():
        yield "has text with a NUL character, which would truncate it"
