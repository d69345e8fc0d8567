"""What python-calamine does not read of an OpenDocument spreadsheet: merged cells, and long durations."""

import datetime
import re
import zipfile
from typing import IO, Any
from xml.etree import ElementTree

CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column), from 0

_TABLE_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ISO_DURATION = re.compile(r"(-?)PT(\d{1,8})H(\d\d)M(\d\d(?:\.\d+)?)S")


def parse_iso_duration(cell: Any) -> Any:
    """Return a timedelta for text such as PT29H00M00S, and any other cell unchanged."""
    match = _ISO_DURATION.fullmatch(cell) if isinstance(cell, str) else None
    if match is None:
        return cell
    sign, hours, minutes, seconds = match.groups()
    duration = datetime.timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
    return -duration if sign else duration


def read_merged_ranges(stream: IO[bytes], sheet_name: str) -> list[CellRange]:
    ranges = []
    row_index = 0
    is_in_sheet = False
    with zipfile.ZipFile(stream) as archive, archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE_NAMESPACE}table":
                is_in_sheet = element.get(f"{_TABLE_NAMESPACE}name") == sheet_name
            elif event == "end" and element.tag == f"{_TABLE_NAMESPACE}table-row":
                repeat_count = _get_count(element, "rows-repeated") if is_in_sheet else 0
                # The last, empty row of a sheet can be repeated a million times.
                if _find_row_ranges(element, row_index):
                    for offset in range(repeat_count):
                        ranges += _find_row_ranges(element, row_index + offset)
                row_index += repeat_count
                element.clear()
    return ranges


def _find_row_ranges(row: ElementTree.Element, row_index: int) -> list[CellRange]:
    ranges = []
    column_index = 0
    for cell in row:
        last_row = row_index + _get_count(cell, "rows-spanned") - 1
        last_column = column_index + _get_count(cell, "columns-spanned") - 1
        if (last_row, last_column) != (row_index, column_index):
            ranges.append(((row_index, column_index), (last_row, last_column)))
        column_index += _get_count(cell, "columns-repeated")
    return ranges


def _get_count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(f"{_TABLE_NAMESPACE}number-{attribute}", 1))
