"""Writes one sheet. Text is written as text, so no cell becomes a formula or a link."""

import datetime
import math
import shutil
import tempfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from lsi_spark.io.formats import EXCEL
from lsi_spark.io.packages.durations import SECONDS_PER_DAY, parse_duration
from lsi_spark.io.packages.libraries import library
from lsi_spark.schema.declared import Declared
from lsi_spark.schema.notation import in_digits

MAX_IN_MEMORY_CELLS = 2_000_000  # above this, XlsxWriter buffers rows in temporary files
_DATE_FORMATS = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss"}
_DURATION_FORMAT = "[h]:mm:ss"


def write_excel(table: pa.Table, path: Path, header: Sequence[str] | None, mixed: Collection[str]) -> None:
    """Write a table that has passed the checks of `limits`. `mixed` columns hold numbers or dates among their text.

    Writing a workbook seeks, which a Databricks Volume refuses. So it is built on the local disk, and then copied.
    """
    with tempfile.TemporaryDirectory(prefix="lsi-spark-xlsx-") as directory, tempfile.TemporaryFile() as workbook_file:
        options = {
            "in_memory": len(table) * table.num_columns <= MAX_IN_MEMORY_CELLS,
            "constant_memory": True,
            "tmpdir": directory,
            "remove_timezone": True,
            "use_zip64": True,
        }
        book = library("xlsxwriter").Workbook(workbook_file, options)
        _add_sheet(book, table, header, mixed)
        book.close()
        workbook_file.seek(0)
        with path.open("wb") as output:
            shutil.copyfileobj(workbook_file, output)


def _add_sheet(book: Any, table: pa.Table, header: Sequence[str] | None, mixed: Collection[str]) -> None:
    sheet = book.add_worksheet()
    date_formats = {kind: book.add_format({"num_format": pattern}) for kind, pattern in _DATE_FORMATS.items()}
    duration_formats = {}
    for field in table.schema:
        declared = Declared.of(field)
        if declared.is_duration and pa.types.is_string(field.type):
            pattern = declared.display_format if declared.source_format == EXCEL else _DURATION_FORMAT
            duration_formats[field.name] = book.add_format({"num_format": pattern})
    for column_index, name in enumerate(header or ()):
        sheet.write_string(0, column_index, name)
    rows = (row for batch in table.to_batches(10_000) for row in batch.to_pylist())
    for row_index, row in enumerate(rows, header is not None):
        for column_index, (name, cell) in enumerate(row.items()):
            if cell is None or (isinstance(cell, float) and math.isnan(cell)):
                continue
            seconds = parse_duration(cell) if name in duration_formats else None
            if name in mixed and isinstance(cell, str):
                cell = _parse_cell(cell)
            if seconds is not None and seconds >= 0:  # Excel cannot display a negative duration
                sheet.write_number(row_index, column_index, seconds / SECONDS_PER_DAY, duration_formats[name])
            elif isinstance(cell, bool):
                sheet.write_boolean(row_index, column_index, cell)
            elif isinstance(cell, int | float) and math.isfinite(cell):
                sheet.write_number(row_index, column_index, cell)
            elif isinstance(cell, datetime.date) and cell.year >= 1900:
                sheet.write_datetime(row_index, column_index, cell, date_formats[type(cell)])
            else:
                sheet.write_string(row_index, column_index, str(cell))


def _parse_cell(text: str) -> float | datetime.date | str:
    """Return the number or date that reads back as exactly `text`. Other text, such as 007, is unchanged."""
    with suppress(ValueError):
        if in_digits(float(text)) == text:
            return float(text)
    with suppress(ValueError):
        timestamp = datetime.datetime.fromisoformat(text).replace(tzinfo=None)
        return next((value for value in (timestamp.date(), timestamp) if str(value) == text), text)
    return text
