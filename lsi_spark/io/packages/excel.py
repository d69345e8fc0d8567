"""Reads a sheet as its CSV export would be read, so that titles, headers and notes are handled in one place."""

import csv
import datetime
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.errors import InputError, suggestion
from lsi_spark.io.csv.dialect import Dialect
from lsi_spark.io.csv.reader import read_csv
from lsi_spark.io.formats import EXCEL
from lsi_spark.io.packages.durations import format_duration
from lsi_spark.io.packages.libraries import library, refused
from lsi_spark.io.packages.ods import CellRange, parse_iso_duration, read_merged_ranges
from lsi_spark.io.places.place import Place
from lsi_spark.schema.declared import Declared
from lsi_spark.schema.notation import in_digits
from lsi_spark.settings import Settings

_ARROW_TYPES = {
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({bool}): pa.bool_(),
    frozenset({datetime.date}): pa.date32(),
    frozenset({datetime.datetime}): pa.timestamp("us"),
    frozenset({datetime.date, datetime.datetime}): pa.timestamp("us"),
}
_DURATION_TYPES = (datetime.time, datetime.timedelta)
# With decimal=",": 78,5 and 1.234,5, perhaps after a comparison sign or before a unit.
_COMMA_NUMBER = re.compile(r"\s*[<>≤≥]?=?\s*[-+\u2212]?(\d*|\d{1,3}([. ]\d{3})+)(,\d+)?(\s?[^\d,.\s]+)?\s*")
_THOUSANDS = re.compile(r"(?<!\d)[1-9]\d{0,2},\d{3}(?!\d)")


@dataclass(frozen=True)
class _Sheet:
    """A sheet that `read_csv` can open."""

    file: Place
    rows: list[list[Any]]
    first_row_index: int
    merged_ranges: list[CellRange]  # as indices of `rows`
    sheet_count: int
    name: str = "sheet.csv"

    def open(self) -> IO[bytes]:
        return io.BytesIO(self._content)

    @cached_property
    def _content(self) -> bytes:
        text = io.StringIO()
        text.write("\r\n" * self.first_row_index)  # so that line numbers and skip_rows count the sheet's own rows
        writer = csv.writer(text, lineterminator="\r\n")  # which makes it quote both of these characters
        writer.writerows(map(_format_cell, row) for row in self.rows)
        return text.getvalue().encode()

    def __str__(self) -> str:
        return str(self.file)


def read_excel(files: Sequence[Place], settings: Settings) -> tuple[pa.Table, Dialect]:
    sheets = [_read_sheet(file, settings.sheet) for file in files]
    csv_settings = replace(settings, separator=",", decimal=".", encoding="utf-8", input_format=None)
    table, dialect = read_csv(sheets, csv_settings, None, ordered=True)
    # These two steps change data rows only, which are known once titles, the header and notes have been found.
    is_changed = False
    for sheet in sheets:
        row_count = len(table if len(sheets) == 1 else read_csv([sheet], csv_settings, None, ordered=True)[0])
        start = _find_first_data_row(sheet, dialect)
        data_rows = range(start, start + row_count)
        is_changed |= _fill_merged_columns(sheet, data_rows)
        is_changed |= _convert_decimal_commas(sheet.rows[start : data_rows.stop], dialect.names, settings.decimal)
    if is_changed:
        sheets = [replace(sheet) for sheet in sheets]  # without their cached content
        table, dialect = read_csv(sheets, csv_settings, None, ordered=True)
    if sheets[0].sheet_count > 1:
        note = f"The first of {sheets[0].sheet_count} sheets was read. Set sheet to read another."
        dialect = replace(dialect, notes=(*dialect.notes, note))
    return _add_cell_types(table, dialect, sheets)


def _read_sheet(file: Place, sheet_name: str | None) -> _Sheet:
    calamine = library("python_calamine")
    with file.open() as stream, refused(InputError, f"{file} is damaged, has a password, or is no spreadsheet."):
        content = stream.read()
        book = calamine.load_workbook(io.BytesIO(content))
        if sheet_name is not None and sheet_name not in book.sheet_names:
            raise InputError(f"{file} has no sheet {sheet_name!r}.{suggestion(sheet_name, book.sheet_names)}")
        visible = [each.name for each in book.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible]
        candidates = (
            book.get_sheet_by_name(name, load_merged_cells=False) for name in ([sheet_name] if sheet_name else visible)
        )
        heights = {sheet.name: sheet.height for sheet in candidates if sheet.height}
        if not heights:
            raise InputError(f"{file} is empty.")
        name = next(iter(heights))
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            cells = sheet.to_python()
            ranges = sheet.merged_cell_ranges
        except calamine.MergedCellsNotSupported:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            cells = [list(map(parse_iso_duration, row)) for row in sheet.to_python()]
            ranges = read_merged_ranges(io.BytesIO(content), name)
    rows = [list(map(_convert_whole_number, row)) for row in cells]
    if len(rows) < max(heights.values()):
        _check_data_sheet(rows, file, list(heights))
    top, left = sheet.start
    ranges = [
        ((first_row - top, first_column - left), (last_row - top, last_column - left))
        for (first_row, first_column), (last_row, last_column) in ranges
        if 0 <= first_row - top < len(rows) and 0 <= first_column - left < sheet.width
    ]
    # A cell that is merged over several rows is the value of each, though only the first stores it.
    for (first_row, column), (last_row, _) in ranges:
        for row in rows[first_row + 1 : last_row + 1]:
            row[column] = rows[first_row][column]
    return _Sheet(file, rows, top, ranges, len(heights))


def _check_data_sheet(rows: list[list[Any]], file: Place, sheet_names: list[str]) -> None:
    """Refuse a first sheet in which most rows have no number: a cover page or a data dictionary."""
    numeric_row_count = sum(any(isinstance(cell, int | float) for cell in row) for row in rows)
    if 2 * numeric_row_count < len(rows):
        raise InputError(
            f"The first sheet of {file} has few numbers, as a cover page does, and another sheet is longer. "
            f"Set sheet to one of {', '.join(map(repr, sheet_names))}."
        )


def _convert_whole_number(cell: Any) -> Any:
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell


def _format_cell(cell: Any) -> str:
    if isinstance(cell, _DURATION_TYPES):
        return format_duration(cell)
    return in_digits(cell) if isinstance(cell, float) else str(cell)


def _find_first_data_row(sheet: _Sheet, dialect: Dialect) -> int:
    """Return an index of `sheet.rows`. The dialect counts lines, and a title's cell can span several."""
    head = replace(sheet, rows=sheet.rows[: dialect.title_lines])
    with io.TextIOWrapper(head.open(), "utf-8", newline="") as lines:
        title_row_count = sum(1 for _ in csv.reader(islice(lines, dialect.title_lines)))
    return max(title_row_count - sheet.first_row_index, 0) + (dialect.header is not None)


def _fill_merged_columns(sheet: _Sheet, data_rows: range) -> bool:
    """Copy a cell that is merged across columns into each of them. Return whether any cell changed."""
    is_changed = False
    for (first_row, first_column), (last_row, last_column) in sheet.merged_ranges:
        value = sheet.rows[first_row][first_column]
        if first_row not in data_rows or last_column == first_column or value == "":
            continue
        if sum(cell != "" for cell in sheet.rows[first_row]) == 1:
            raise InputError(
                f"Row {sheet.first_row_index + first_row + 1} of {sheet} has only one cell, merged across columns, "
                "as a section heading does. Remove the row, or unmerge the cell."
            )
        for row in sheet.rows[first_row : last_row + 1]:
            row[first_column : last_column + 1] = [value] * len(row[first_column : last_column + 1])
        is_changed = True
    return is_changed


def _convert_decimal_commas(rows: list[list[Any]], names: Sequence[str], decimal: str | None) -> bool:
    """With decimal=",", give text such as 78,5 a decimal point, as numeric cells have. Return whether any changed."""
    is_changed = False
    for index, name in enumerate(names if decimal != "." else ()):
        distinct_cells = {row[index] for row in rows}
        texts = {cell for cell in distinct_cells if isinstance(cell, str) and re.search(r"\d", cell)}
        with_comma = [text for text in texts if "," in text]
        # One list such as 1,2,5 shows that the column has no numbers.
        if not with_comma or any(re.search(r"\d,\d+,\d", text) for text in with_comma):
            continue
        numbers = set(filter(_COMMA_NUMBER.fullmatch, texts))
        with_comma = [text for text in with_comma if text in numbers]
        if not with_comma or 2 * len(numbers) < len(texts):
            continue
        if decimal is None and all(map(_THOUSANDS.search, with_comma)):
            continue
        if decimal is None:
            raise InputError(
                f"The column {name!r} has numbers that are stored as text with a comma. "
                "Set decimal to ',' if that is a decimal comma, or to '.' if it separates the items of a list."
            )
        for row in rows:
            if row[index] in numbers:
                row[index] = _replace_decimal_comma(row[index])
        is_changed = True
    return is_changed


def _replace_decimal_comma(text: str) -> float | str:
    text = re.sub(r"(?<=\d)[. ](?=\d{3})", "", text).replace(",", ".")
    with suppress(ValueError):
        return _convert_whole_number(float(text))
    return text


def _add_cell_types(table: pa.Table, dialect: Dialect, sheets: Sequence[_Sheet]) -> tuple[pa.Table, Dialect]:
    """Record which type of cell each column's text came from, for an output that has types."""
    cell_types = {}
    mixed = []
    fields = []
    for index, field in enumerate(table.schema):
        cells = dict.fromkeys((row[index], type(row[index])) for sheet in sheets for row in sheet.rows)
        origins = {_format_cell(cell): cell_type for cell, cell_type in cells}
        kinds = frozenset(origins.get(text, str) for text in pc.unique(table[field.name].drop_null()).to_pylist())
        if kinds in _ARROW_TYPES:
            cell_types[field.name] = _ARROW_TYPES[kinds]
        elif kinds & {int, float, datetime.date, datetime.datetime}:
            mixed.append(field.name)
        if kinds.intersection(_DURATION_TYPES) and not kinds & {int, float}:
            display_format = "[h]:mm:ss" if datetime.timedelta in kinds else "hh:mm:ss"
            declared = Declared(is_duration=True, source_format=EXCEL, display_format=display_format)
            field = declared.field(field.name, field.type)
        fields.append(field)
    return pa.table(table.columns, pa.schema(fields)), replace(dialect, cell_types=cell_types, mixed=tuple(mixed))
