"""Writes one delimited file. Both engines make its lines with the same function, so their bytes agree."""

from __future__ import annotations

import codecs
import gzip
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.errors import OutputError
from lsi_spark.io.csv.dialect import Dialect, stated_separator
from lsi_spark.io.formats import SEPARATORS, is_gzip, kind_of
from lsi_spark.io.places.place import Movable
from lsi_spark.io.places.staging import check_all_arrived, check_visible
from lsi_spark.io.spark.observing import observed
from lsi_spark.schema.cells import kind_of as cell_kind
from lsi_spark.schema.cells import plain
from lsi_spark.schema.notation import all_in_digits
from lsi_spark.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Lines = Callable[[pa.RecordBatch], pa.Array]

# A spreadsheet runs a cell that starts so, unless all of it is a number.
_FORMULA, _NUMBER = "^[-=+@\t\r\n]", r"^[-+][0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?$"


def write_csv(
    data: Any, target: Movable, new: Movable, settings: Settings, source: Dialect | None, added: Collection[str]
) -> None:
    """Write the file that `target` names at `new`, whose folder is scratch space."""
    is_local = isinstance(data, pa.Table)
    names = data.column_names if is_local else data.columns
    dialect = _output_dialect(source, kind_of(target.name, settings.output_format), settings)
    typed = dict(zip(dialect.names, dialect.header or (), strict=False))
    header = pa.record_batch([pa.array([typed.get(name, name)]) for name in names], names)
    lines = partial(_lines, names=names, dialect=dialect, added=frozenset(added))
    top = "\ufeff" * dialect.byte_order_mark + ("" if dialect.header is None else _text(lines(header), dialect))
    if is_local:
        body: Iterable[str] = (_text(lines(batch), dialect) for batch in data.to_batches(10_000))
    else:
        body = _written_by_spark(data, lines, target, new.parent().child("parts"), dialect.newline)
    _save(chain([top], body), new, is_gzip(target.name), dialect.encoding)


def _output_dialect(source: Dialect | None, kind: str, settings: Settings) -> Dialect:
    if source is None:
        separator = stated_separator(settings) or SEPARATORS.get(kind, ",")
        header = None if settings.header is False else ()
        return Dialect(separator, settings.decimal or ".", header, encoding=settings.encoding)
    if kind == source.kind or kind not in SEPARATORS or (kind == "csv" and source.separator == ";"):
        return source
    return replace(source, separator=";" if (kind, source.decimal) == ("csv", ",") else SEPARATORS[kind])


def _cells(column: pa.Array, name: str, dialect: Dialect) -> pa.Array:
    try:
        cells = all_in_digits(plain(column)) if pa.types.is_floating(column.type) else column.cast(pa.string())
    except pa.ArrowException:
        raise OutputError(f"The column {name!r} is nested or binary, which CSV cannot hold. Write Parquet.") from None
    if dialect.decimal != "." and (pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)):
        cells = pc.replace_substring(cells, ".", dialect.decimal)
    needs_quotes = pc.match_substring_regex(cells, f'["\r\n{re.escape(dialect.separator)}]')
    if pc.any(needs_quotes).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        cells = pc.if_else(needs_quotes, quoted, cells)
    return cells.fill_null("")


def _never_formulas(column: pa.Array) -> pa.Array:
    if cell_kind(column.type) != "string":
        return column
    cells = column.cast(pa.string())
    is_formula = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)


def _lines(batch: pa.RecordBatch, names: Sequence[str], dialect: Dialect, added: Collection[str]) -> pa.Array:
    named = zip(batch.columns, names, strict=True)
    columns = [_cells(_never_formulas(column) if name in added else column, name, dialect) for column, name in named]
    if len(columns) == 1:
        # Unquoted, an empty cell would be a blank line, which readers skip.
        return pc.replace_substring_regex(columns[0], r"^(\s*)$", r'"\1"', max_replacements=1)
    return pc.binary_join_element_wise(*columns, dialect.separator)


def _text(lines: pa.Array, dialect: Dialect) -> str:
    return dialect.newline.join([*lines.to_pylist(), ""])


def _line_batches(lines: Lines, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield pa.record_batch([lines(batch)], ["line"])


def _written_by_spark(data: DataFrame, lines: Lines, target: Movable, folder: Movable, newline: str) -> Iterator[str]:
    """Executors write their partitions side by side, and the driver joins the parts in order."""
    safely_named = data.toDF(*(f"c{index}" for index in range(len(data.columns))))
    text = safely_named.mapInArrow(partial(_line_batches, lines), "line string")
    # Bytes, since a row can span lines.
    watched, totals = observed(text, [f"sum(octet_length(line) + {len(newline)})"])
    watched.write.text(str(folder), compression="none", lineSep=newline)
    visible = 0
    for part in sorted(check_visible(folder).files(), key=lambda part: (int(part.name.split("-")[1]), part.name)):
        decoder = codecs.getincrementaldecoder("utf-8")()
        with part.open() as stream:
            while block := stream.read(4 << 20):
                visible += len(block)
                yield decoder.decode(block)
    check_all_arrived(target, totals()[0], visible, "bytes")


def _save(pieces: Iterable[str], file: Movable, compressed: bool, encoding: str) -> None:
    with file.open("wb") as raw, gzip.GzipFile("", "wb", 4, raw, 0) if compressed else nullcontext(raw) as stream:
        try:
            for block in codecs.iterencode(pieces, encoding):
                stream.write(block)
        except (UnicodeError, LookupError):
            raise OutputError(f"The table cannot be written in the encoding {encoding!r}. Use utf-8.") from None
