"""Refuses rows of a delimited file or a sheet that would be imputed as patients: units, summaries and footnotes."""

import re
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.errors import InputError
from lsi_spark.io.csv.dialect import PHRASE, Dialect
from lsi_spark.numerics.arrays import Array
from lsi_spark.schema.cells import CellFormat, Cells, as_mask, plain
from lsi_spark.schema.notation import PLAIN

# For each label of a summary row, the statistics that its numbers may be.
_STATISTICS: dict[str, tuple[Callable[[Array], float], ...]] = {
    r"(grand |sub-?)?totals?|sum|overall|all": (np.sum, np.mean, len),
    r"means?|averages?|avg": (np.mean,),
    r"medians?": (np.median,),
    r"s\.?d|st(d|andard)?\.? ?(dev(iation)?)?": (np.std, partial(np.std, ddof=1)),
    r"min(imum)?": (np.min,),
    r"max(imum)?": (np.max,),
    r"n|count": (len,),
}
_LABEL_END = r"\.?( ?\(.*\))?\s*:?\s*$"
_SUMMARY_LABEL = rf"(?i)^\s*({'|'.join(_STATISTICS)}){_LABEL_END}"
_DASHES = "^\\s*[-=_\u2013\u2014]+\\s*$"
_MAX_FOOTER_ROWS = 20
_MAX_LABEL_COLUMNS = 3  # a summary's label is in one of the first columns
_MAX_DASH_ROWS = 3  # lines above and below the header, and below the table
_MIN_DATA_ROWS = 3


def check_data_rows(table: pa.Table, dialect: Dialect, path: str, footer_start: int | None) -> None:
    """Raise InputError for a row that is no record. `footer_start` is the row below the first blank line."""
    if len(table) <= _MIN_DATA_ROWS or table.num_columns < 2:
        return
    rows = _Rows(table, dialect, footer_start)
    checks = {
        "repeats the header": rows.find_repeated_header,
        "is a row of units or dashes": rows.find_units_row,
        "is a row of totals, means or other summary statistics": rows.find_summary_row,
        "has text and no numbers, as a footnote does": rows.find_footnote,
    }
    for description, find_row in checks.items():
        index = find_row()
        if index is not None:
            raise InputError(
                f"Data row {index + 1:,} of {len(table):,} in {path} {description}. "
                "It would be imputed as a patient. Remove it."
            )


def _match(column: pa.Array | pa.ChunkedArray, pattern: str) -> Array:
    return as_mask(plain(pc.match_substring_regex(column, pattern)))


def _get_first_index(mask: Array) -> int | None:
    return int(mask.argmax()) if mask.any() else None


class _Rows:
    """A table of text. Whole columns are parsed only once a row is suspected."""

    def __init__(self, table: pa.Table, dialect: Dialect, footer_start: int | None) -> None:
        self._table = table
        self._dialect = dialect
        self._cell_format = CellFormat(text=True, decimal=dialect.decimal)
        self._footer_start = footer_start

    def find_repeated_header(self) -> int | None:
        if self._dialect.header is None:
            return None
        matches = np.ones(len(self._table), bool)
        for name, column in zip(self._dialect.header, self._table.columns, strict=True):
            matches &= as_mask(plain(pc.equal(column.fill_null(""), name)))
            if not matches.any():
                break
        return _get_first_index(matches)

    def find_units_row(self) -> int | None:
        """Dashes alone are a record with missing values only in a table that uses a dash for those."""
        dash_rows = np.setdiff1d(self._select_rows(rf"{_DASHES}|^\s*$"), self._blank_rows).tolist()
        if 0 < len(dash_rows) <= _MAX_DASH_ROWS:
            other_rows = self._table.filter(~np.isin(np.arange(len(self._table)), dash_rows))
            if dash_rows == [0] or not any(_match(column, _DASHES).any() for column in other_rows.columns):
                return int(dash_rows[0])
        texts = self._get_texts(0)
        cells = Cells(pa.array(texts.values(), pa.string()), self._cell_format, (), PLAIN)
        # A row without a blank cell may be a record of missing_codes, so `foreign_rows` judges it.
        if len(texts) == self._table.num_columns:
            return None
        if cells.gaps.all() or any(re.match(r"\W*\d[\d.,]*($|\s|%)", text) for text in texts.values()):
            return None
        words = cells.array.filter(pa.array(~cells.gaps)).to_pylist()
        is_unique = all(self._count(index, text) == 1 for index, text in texts.items() if text in words)
        return 0 if is_unique and texts.keys() <= self._numeric_columns.keys() else None

    def find_summary_row(self) -> int | None:
        """A label such as Total or Max is not enough, since it can be a category or a name."""
        labels: dict[int, int] = {}
        for column_index, column in enumerate(self._table.columns[:_MAX_LABEL_COLUMNS]):
            row_indices = np.flatnonzero(_match(column, _SUMMARY_LABEL)).tolist()
            is_rare = len(row_indices) <= len(self._table) / 4 or len(row_indices) == 1
            for index in row_indices[-_MAX_FOOTER_ROWS:] if is_rare else ():
                labels.setdefault(index, column_index)
        candidates = [*labels, *self._footer_rows]
        for index, column_index in sorted(labels.items()):
            texts = self._get_texts(index)
            label = texts[column_index]
            is_leading = column_index == min(texts)
            is_unique = self._count(column_index, label) == 1
            if is_leading and is_unique and index in self._footer_rows:
                return index
            # N and All are also ordinary codes beside numbers, as in a column of stages or age groups.
            is_code = len(label) < 2 or label.lower() == "all"
            if is_leading and not is_code and self._is_id_column(column_index, candidates):
                return index
            if is_unique and self._has_statistics(index, _get_statistics(label), candidates):
                return index
        for index in self._footer_rows:
            has_only_numbers = self._get_texts(index).keys() <= self._numeric_columns.keys()
            if has_only_numbers and self._has_statistics(index, (np.sum, np.mean), candidates):
                return index
        return None

    def find_footnote(self) -> int | None:
        """Among the last rows: text that is set apart, or that has no id where all other rows have one."""
        suspects = []
        for index in reversed(self._filled_rows[_MIN_DATA_ROWS:][-_MAX_FOOTER_ROWS:].tolist()):
            texts = self._get_texts(index)
            first_text = next(iter(texts.values()))
            has_label = first_text.endswith(":") and self._count(min(texts), first_text) == 1
            if not has_label and not np.isnan(self._parse_numbers(list(texts.values()))).all():
                break
            has_phrase = any(PHRASE.search(text) and self._count(key, text) == 1 for key, text in texts.items())
            has_id = re.fullmatch(r"\S*\d\S*", first_text)
            if has_label or (has_phrase and not has_id):
                suspects.append(index)
        for index in reversed(suspects):
            if index in self._footer_rows and self._numeric_columns:
                return index
            if 0 in self._get_texts(index) and self._has_digits(0, suspects):
                return index
        return None

    @cached_property
    def _blank_rows(self) -> Array:
        return self._select_rows(r"^\s*$")

    @cached_property
    def _filled_rows(self) -> Array:
        return np.delete(np.arange(len(self._table)), self._blank_rows)

    @cached_property
    def _footer_rows(self) -> list[int]:
        """The few rows below the first blank row or line."""
        starts = np.append(self._blank_rows, self._footer_start or 0)
        start = starts[starts >= _MIN_DATA_ROWS].min(initial=len(self._table))
        row_indices = self._filled_rows[self._filled_rows >= start]
        return list(row_indices.tolist()) if len(row_indices) <= min(_MAX_FOOTER_ROWS, start) else []

    @cached_property
    def _numeric_columns(self) -> dict[int, Array]:
        """The numbers of each column in which most observed cells are numbers."""
        columns = {}
        for index, column in enumerate(self._table.columns):
            cells = Cells(column, self._cell_format, (), PLAIN)
            if 2 * np.count_nonzero(~np.isnan(cells.numbers)) > np.count_nonzero(~cells.gaps):
                columns[index] = cells.numbers
        return columns

    def _select_rows(self, pattern: str) -> Array:
        """Return the rows in which every cell is null or matches `pattern`."""
        indices = np.arange(len(self._table))
        for column in self._table.columns:
            indices = indices[_match(column.take(indices).fill_null(""), pattern)]
            if not len(indices):
                break
        return indices

    def _get_texts(self, row_index: int) -> dict[int, str]:
        """Return the row's cells that are not blank, by column index."""
        cells = (column[row_index].as_py() or "" for column in self._table.columns)
        return {index: cell.strip() for index, cell in enumerate(cells) if cell.strip()}

    def _count(self, column_index: int, text: str) -> int:
        return int(pc.sum(pc.equal(pc.utf8_trim_whitespace(self._table.column(column_index)), text)).as_py())

    def _parse_numbers(self, texts: list[str]) -> Array:
        return Cells(pa.array(texts, pa.string()), self._cell_format).numbers

    def _get_other_cells(self, column_index: int, excluded_rows: list[int]) -> pa.Array:
        cells = Cells(self._table.column(column_index), self._cell_format, (), PLAIN)
        return cells.array.filter(pa.array(~cells.gaps & ~np.isin(np.arange(len(self._table)), excluded_rows)))

    def _has_digits(self, column_index: int, excluded_rows: list[int]) -> bool:
        """Whether the column has a digit in each of its other cells, as ids, numbers and dates do."""
        cells = self._get_other_cells(column_index, excluded_rows)
        return len(cells) >= _MIN_DATA_ROWS and bool(_match(cells, r"\d").all())

    def _is_id_column(self, column_index: int, excluded_rows: list[int]) -> bool:
        """Whether the column's other cells have digits, and are not groups such as years with a total for each."""
        cells = self._get_other_cells(column_index, excluded_rows)
        has_few_labels = len(self._table) - len(cells) <= len(_STATISTICS)
        return self._has_digits(column_index, excluded_rows) and (has_few_labels or len(pc.unique(cells)) == len(cells))

    def _has_statistics(
        self, row_index: int, statistics: tuple[Callable[[Array], float], ...], excluded_rows: list[int]
    ) -> bool:
        """Whether each number of the row is one of these statistics of its column, to the written precision."""
        texts = self._get_texts(row_index)
        agreements = []
        for column_index, numbers in self._numeric_columns.items():
            others = np.delete(numbers, excluded_rows)
            others = others[~np.isnan(others)]
            if np.isnan(numbers[row_index]) or len(others) < 2:
                continue
            decimals = len(texts[column_index].partition(self._dialect.decimal)[2])
            expected = [statistic(others) for statistic in statistics]
            agreements.append(np.isclose(numbers[row_index], expected, rtol=1e-9, atol=0.501 / 10**decimals).any())
            # No record can be the sum of the others, whatever its other cells are.
            is_sum = np.isclose(numbers[row_index], others.sum(), rtol=0.005) and others.sum() > others.max() > 0
            if np.sum in statistics and is_sum:
                return True
        return bool(agreements) and all(agreements)


def _get_statistics(label: str) -> tuple[Callable[[Array], float], ...]:
    matches = (each for pattern, each in _STATISTICS.items() if re.match(f"(?i)({pattern}){_LABEL_END}", label))
    return next(matches, ())
