"""Reads delimited text. One pass on the driver checks every line, since Spark's reader pads, cuts and replaces."""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import IO, TYPE_CHECKING, Any, Protocol

import pyarrow as pa
import pyarrow.csv

from lsi_spark.errors import InputError
from lsi_spark.io.csv.dialect import (
    Dialect,
    compile_footnote_start,
    has_values,
    is_blank,
    is_labelled_footnote,
    is_note,
    settle,
)
from lsi_spark.io.csv.non_data_rows import check_data_rows
from lsi_spark.io.formats import is_gzip, kind_of
from lsi_spark.io.places.place import literal
from lsi_spark.io.spark.ordering import in_file_order, union
from lsi_spark.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_HEAD_CHARACTERS = 1 << 20
LONGEST_LINE = 16_000_000  # characters, of a line and of a quoted cell
_BLOCK_BYTES = 4 * LONGEST_LINE  # pyarrow needs a row to fit in one block
_LARGEST_WHOLE_FILE = 1 << 30
_MAX_CHECKED_CHARACTERS = 32 << 20  # on Spark, the driver parses this much text to look for summary rows


class TextFile(Protocol):
    @property
    def name(self) -> str: ...

    def open(self) -> IO[bytes]: ...


@dataclass
class _Foot:
    """The latest lines that may be notes under the table. A row below them shows that they were not."""

    file: TextFile
    dialect: Dialect
    lines: int = 0
    notes: int = 0  # the lines from the first that starts as a note does, without the empty ones
    ragged: InputError | None = None
    is_labelled: bool = False  # whether a note has a label, such as "Abbreviations:", that later lines continue

    def add(self, cells: list[str], number: int, is_below_blank: bool) -> int:
        """How many lines this one shows to be rows."""
        width = len(self.dialect.names)
        if len(cells) != width and not self.ragged:
            self.ragged = InputError(
                f"Line {number} of {self.file} has {len(cells)} cell(s), but the table has {width} columns. "
                "Mend or remove the line (a cell that holds the separator needs quotes), or set separator."
            )
        # A sentence can have as many commas as a row, but a space follows each.
        is_sentence = all(cell.startswith(" ") for cell in cells[1:] if cell)
        if self.notes:
            may_be_note = is_sentence or (len(cells) < width and is_note(cells[0], self.dialect, True))
        else:
            may_be_note = (
                width > 1 and is_sentence and is_note(cells[0], self.dialect, is_below_blank or self.lines > 0)
            )
        if width > 1 and not self.dialect.starts_with_marks and is_labelled_footnote(cells):
            self.is_labelled = True
            may_be_note = True
        elif self.is_labelled and not has_values(cells) and not re.search(r"\d", cells[0]):
            may_be_note = True
        if may_be_note or (len(cells) == width and not any(cells)):
            self.lines, self.notes = self.lines + 1, self.notes + (may_be_note and any(cells))
            return 0
        if self.ragged:
            raise self.ragged
        rows, self.lines, self.notes = self.lines + 1, 0, 0
        self.is_labelled = False
        return rows


@dataclass
class _Survey:
    """What the checking pass found in one file."""

    file: TextFile
    lines_above_data: int = 0
    rows: int = 0
    note_lines: int = 0
    characters: int = 0
    footer_start: int | None = None  # the index of the first row below a blank line
    has_quoted_breaks: bool = False
    has_returns: bool = False
    has_only_spaces: bool = False

    def suits_spark(self, dialect: Dialect) -> bool:
        """Spark's own reader cannot skip a title or notes, drops rows of tabs, and rewrites a quoted CRLF."""
        is_plain = codecs.lookup(dialect.encoding).name in ("utf-8", "utf-8-sig", "ascii")
        is_plain = is_plain and not dialect.title_lines and not self.note_lines
        return is_plain and not self.has_only_spaces and not (self.has_quoted_breaks and self.has_returns)


def read_csv(
    files: Sequence[TextFile], settings: Settings, spark: SparkSession | None, ordered: bool
) -> tuple[Any, Dialect]:
    with _long_cells():
        heads = ((file, head) for file in files if (head := _head(file, settings.encoding)))
        first, head = next(heads, (files[0], [""]))
        dialect = settle(head, str(first), kind_of(first.name, settings.input_format), settings)
        surveys = [survey for file in files if (survey := _survey(file, dialect)).rows]
    dialect = replace(dialect, notes=_passed_over(surveys, dialect))
    if spark is None:
        tables = [_read_checked_table(survey, dialect) for survey in surveys]
        return pa.concat_tables(tables or [_schema(dialect).empty_table()]), dialect
    if sum(survey.characters for survey in surveys) <= _MAX_CHECKED_CHARACTERS:
        for survey in surveys:
            _read_checked_table(survey, dialect)
    return _on_spark(surveys, dialect, spark, ordered), dialect


def _read_checked_table(survey: _Survey, dialect: Dialect) -> pa.Table:
    with survey.file.open() as stream:
        table = _parse(stream.read(), is_gzip(survey.file.name), survey.lines_above_data, survey.rows, dialect)
    check_data_rows(table, dialect, str(survey.file), survey.footer_start)
    return table


def _passed_over(surveys: Sequence[_Survey], dialect: Dialect) -> tuple[str, ...]:
    counts = {
        "Lines above the table": dialect.title_lines * len(surveys),
        "Lines of notes under the table": sum(survey.note_lines for survey in surveys),
    }
    return tuple(f"{lines} that were passed over: {count:,}." for lines, count in counts.items() if count)


@contextmanager
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(LONGEST_LINE)
    try:
        yield
    except csv.Error:
        raise InputError(f"A quoted cell has over {LONGEST_LINE:,} characters, or its quote is never closed.") from None
    finally:
        csv.field_size_limit(before)


def _lines(file: TextFile, encoding: str) -> Any:
    advice = "Set encoding to the one that it was saved in, such as cp1252 or utf-16."
    number = 0
    with file.open() as raw:
        stream: Any = gzip.GzipFile(fileobj=raw) if is_gzip(file.name) else raw
        try:
            with io.TextIOWrapper(stream, encoding, newline="") as text:
                for number, line in enumerate(text, 1):
                    if "\0" in line:
                        raise InputError(
                            f"Line {number} of {file} has a zero byte, so is not {encoding} text. {advice}"
                        )
                    if len(line) > LONGEST_LINE:
                        raise InputError(
                            f"Line {number} of {file} has over {LONGEST_LINE:,} characters, which is the limit. "
                            "Leave out its longest cell, or save the table as Parquet."
                        )
                    yield line
        except UnicodeError as error:
            # The decoder works a block ahead of the last line that it gave.
            ahead = error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
            raise InputError(f"Line {number + ahead + 1} of {file} is not {encoding} text. {advice}") from None
        except LookupError:
            raise InputError(f"There is no encoding {encoding!r}. {advice}") from None


def _head(file: TextFile, encoding: str) -> list[str]:
    head, size = [], 0
    with closing(_lines(file, encoding)) as lines:
        for line in lines:
            head.append(line)
            size += len(line)
            if size > _HEAD_CHARACTERS and len(head) > 20:
                break
    return head


def _survey(file: TextFile, dialect: Dialect) -> _Survey:
    survey = _Survey(file, dialect.title_lines)
    separator, width, foot = dialect.separator, len(dialect.names), _Foot(file, dialect)
    awaits_header, number, blank = dialect.header is not None, dialect.title_lines, 0
    # A spreadsheet pads a note with separators, to the table's width.
    padding = separator * max(width - 1, 1)
    footnote_start = compile_footnote_start(separator)
    with closing(_lines(file, dialect.encoding)) as source:
        lines = islice(chain([next(source, "").removeprefix("\ufeff")], source), dialect.title_lines, None)
        for line in lines:
            number += 1
            survey.characters += len(line)
            survey.has_returns |= "\r" in line
            if line.isspace() or not line:
                survey.has_only_spaces |= bool(line.strip("\r\n"))
                if is_blank(line, separator):
                    blank = number
                    survey.footer_start = survey.footer_start or survey.rows + foot.lines
                    continue
            start, count, cells = number, line.count(separator) + 1, None
            if awaits_header or '"' in line:
                cells, spanned = _quoted_row(chain([line], lines), separator, f"line {start} of {file}")
                count, number = len(cells), number + spanned - 1
                if spanned > 1:
                    survey.has_quoted_breaks = True
                    survey.has_returns |= any("\r" in cell for cell in cells)
                if awaits_header:
                    if tuple(cells) != dialect.header:
                        raise InputError(f"The header of {file} differs from the first file's. Make them the same.")
                    awaits_header, survey.lines_above_data = False, number
                    continue
            if count != width or foot.lines or padding in line or (width > 1 and footnote_start.match(line)):
                survey.rows += foot.add(cells or line.rstrip("\r\n").split(separator), start, blank == start - 1)
            elif blank and width == 1:
                raise InputError(f"Line {blank} of {file} could be a gap or a blank line. Write NA, or remove it.")
            else:
                survey.rows += 1
    survey.note_lines = foot.notes
    survey.rows += 0 if foot.notes else foot.lines
    return survey


def _quoted_row(lines: Iterable[str], separator: str, where: str) -> tuple[list[str], int]:
    reader = csv.reader(lines, delimiter=separator, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        raise InputError(
            f"A quote on {where} is not closed within {LONGEST_LINE:,} characters, or has text after its end. "
            "Write a quote inside a cell as two."
        ) from None


def _schema(dialect: Dialect) -> pa.Schema:
    return pa.schema([(name, pa.string()) for name in dialect.names])


def _parse(content: bytes, compressed: bool, lines_above_data: int, rows: int, dialect: Dialect) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.BufferReader((gzip.decompress(content) if compressed else content).decode(dialect.encoding).encode()),
        pyarrow.csv.ReadOptions(
            column_names=dialect.names, skip_rows=lines_above_data, block_size=_BLOCK_BYTES, use_threads=False
        ),
        # After the survey, the only rows of the wrong width are notes and lines of spaces.
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator, newlines_in_values=True, invalid_row_handler=lambda row: "skip"
        ),
        pyarrow.csv.ConvertOptions(column_types=_schema(dialect), null_values=[""], strings_can_be_null=True),
    ).slice(0, rows)


def _parse_files(batches: Iterable[pa.RecordBatch], **layout: Any) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for content in batch["content"]:
            yield from _parse(content.as_py(), **layout).to_batches(10_000)


def _on_spark(surveys: Sequence[_Survey], dialect: Dialect, spark: SparkSession, ordered: bool) -> DataFrame:
    from pyspark.sql.types import StringType, StructField, StructType

    schema = StructType([StructField(name, StringType()) for name in dialect.names])
    if not surveys:
        return spark.createDataFrame([], schema)
    if all(survey.suits_spark(dialect) for survey in surveys):
        reader = spark.read.format("csv").schema(schema)
        reader = reader.options(
            sep=dialect.separator.replace("\\", "\\\\"),
            header=dialect.header is not None,
            escape='"',
            multiLine=any(survey.has_quoted_breaks for survey in surveys),
            maxColumns=len(dialect.names) + 1,
        )
        paths = [str(survey.file) for survey in surveys]
        return in_file_order(reader, paths) if ordered else reader.load(list(map(literal, paths)))
    return union([_parsed_whole(survey, dialect, spark, schema) for survey in surveys])


def _parsed_whole(survey: _Survey, dialect: Dialect, spark: SparkSession, schema: Any) -> DataFrame:
    """One task parses the file, just as the local engine does."""
    if survey.characters > _LARGEST_WHOLE_FILE:
        raise InputError(
            f"{survey.file} is over 1 GiB, and Spark cannot split it. Save it as several files, or as UTF-8 "
            "with LF line ends, no title or notes, and no lines of only spaces or tabs."
        )
    parse = partial(
        _parse_files,
        compressed=is_gzip(survey.file.name),
        lines_above_data=survey.lines_above_data,
        rows=survey.rows,
        dialect=dialect,
    )
    return spark.read.load(literal(survey.file), "binaryFile").select("content").mapInArrow(parse, schema)
