"""Settles a delimited file's separator, comments, title, header and decimal mark from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import NamedTuple

import pyarrow as pa

from lsi_spark.errors import InputError
from lsi_spark.io.formats import SEPARATORS
from lsi_spark.schema.names import unique_names
from lsi_spark.schema.notation import NUMBER_GAP_WORDS
from lsi_spark.settings import Settings

_LAYOUT_ROWS = 100
_GAPS = {"", *NUMBER_GAP_WORDS} - {"none", "missing", "unknown"}  # these also name columns
# Numbers, dates and results such as <5: what a column holds, and is seldom called.
_VALUE = re.compile(r"[<>=≤≥+\-\u2212$€£ ]*[.,]?\d[\d.,:/ TZ+-]*([eE][+-]?\d+)?%?|[+-]?inf(inity)?", re.IGNORECASE)

_NOTE_MARK = re.compile(
    r"\s*(#\s|[*†‡©]|[-=_`]{3}|\(\d+ rows?|(notes?|sources?|footnotes?|legend|key)\s*(:|$))", re.IGNORECASE
)
_NOTE_LABEL = r"[^\W\d_][^\d:,;|\t]{0,40}:"
_UNIT = re.compile(r"^-?([A-Z]{0,2}[$€£¥]|[A-Z]{3} )\s?|(?<=\d)\s?[^\d.,\s]+$")
PHRASE = re.compile(r"[^\W\d]{2}[:.,]? +\S")


@dataclass(frozen=True)
class Dialect:
    separator: str = ","
    decimal: str = "."
    header: tuple[str, ...] | None = None
    """As typed; None where the file has none."""
    names: tuple[str, ...] = ()
    """The table's column names: trimmed, never empty, and unique whatever the case."""
    title_lines: int = 0
    encoding: str = "utf-8"
    byte_order_mark: bool = False
    newline: str = "\n"
    kind: str = "csv"
    """The file's suffix, or input_format."""
    starts_with_phrases: bool = False
    """Whether the first column holds phrases, such as names, so that one is no sign of a note."""
    starts_with_marks: bool = False
    """Whether the first row looks like a labelled footnote, so that a label is no sign of one."""
    notes: tuple[str, ...] = ()
    """What was passed over, for the summary."""
    cell_types: Mapping[str, pa.DataType] = field(default_factory=dict)
    """Of a spreadsheet's columns whose cells are all numbers, all dates or all booleans."""
    mixed: tuple[str, ...] = ()
    """A spreadsheet's columns with numbers or dates, and text."""


class _Row(NamedTuple):
    lines_above: int
    cells: list[str]


def stated_separator(settings: Settings) -> str | None:
    names = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
    separator = names.get(settings.separator or "", settings.separator)
    if separator and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise InputError(f"separator must be one ASCII character other than a quote, or tab, not {separator!r}.")
    return separator


def settle(lines: Sequence[str], path: str, kind: str, settings: Settings) -> Dialect:
    """The dialect of a file that starts with `lines`. What the settings state is never second-guessed."""
    marked = lines[0].startswith("\ufeff")
    lines = [lines[0].removeprefix("\ufeff"), *lines[1:]]
    skipped = settings.skip_rows or 0
    if not any(line.strip() for line in lines[skipped:]):
        raise InputError(f"{path} is empty{' below the lines that skip_rows leaves out' if skipped else ''}.")
    comments = _comment_lines(lines) if settings.skip_rows is None else 0
    separator = stated_separator(settings) or _separator(lines, skipped + comments, path, kind)
    rows = _split(lines, skipped + comments, separator, None)
    if comments and settings.header is not False and _is_header_a_comment(lines[:comments], rows, separator):
        rows = _split(lines, _last_filled(lines[:comments]), separator, None)
    elif settings.skip_rows is None:
        rows = rows[_title_rows(rows[:_LAYOUT_ROWS], path) :]
    first = rows[0].cells
    has_header = _has_header(rows[:_LAYOUT_ROWS], path) if settings.header is None else settings.header
    if has_header and settings.skip_rows is None:
        _refuse_later_header(rows[:_LAYOUT_ROWS], path)
    return Dialect(
        separator=separator,
        decimal=settings.decimal or _decimal(rows[has_header:], separator, path),
        header=tuple(first) if has_header else None,
        names=_names(first if has_header else [""] * len(first)),
        title_lines=rows[0].lines_above,
        encoding=settings.encoding,
        byte_order_mark=marked,
        newline="\r\n" if lines[0].endswith("\r\n") else "\n",
        kind=kind,
        starts_with_marks=_starts_with_marks(rows[has_header:_LAYOUT_ROWS]),
        starts_with_phrases=_starts_with_phrases(rows[has_header:_LAYOUT_ROWS]),
    )


def is_blank(line: str, separator: str) -> bool:
    return not line.strip() and separator not in line


def is_note(first_cell: str, dialect: Dialect, is_set_apart: bool) -> bool:
    """Whether a short line under the table starts as a note does, and not as a row that was cut off."""
    if _NOTE_MARK.match(first_cell):
        return True
    return bool(PHRASE.search(first_cell)) and (is_set_apart or not dialect.starts_with_phrases)


def compile_footnote_start(separator: str) -> re.Pattern[str]:
    """Return a quick test of a line, which matches wherever `is_labelled_footnote` can be true of its cells."""
    return re.compile(rf'[{re.escape(separator)}"\s]*({_NOTE_LABEL}|{_NOTE_MARK.pattern})', re.IGNORECASE)


def is_labelled_footnote(cells: Sequence[str]) -> bool:
    """Whether a row has no number or date, and starts as "Abbreviations:" does, or has a mark and a phrase."""
    texts = [cell.strip() for cell in cells if cell.strip()]
    if not texts or has_values(texts):
        return False
    if re.fullmatch(_NOTE_LABEL, texts[0]):
        return True
    return bool(_NOTE_MARK.match(texts[0])) and any(map(PHRASE.search, texts))


def has_values(cells: Sequence[str]) -> bool:
    return any(map(_is_value, cells))


def _starts_with_marks(rows: Sequence[_Row]) -> bool:
    return bool(rows) and is_labelled_footnote(rows[0].cells)


def _starts_with_phrases(rows: Sequence[_Row]) -> bool:
    width = _usual_width(rows) if rows else 0
    firsts = [row.cells[0] for row in rows if len(row.cells) == width and any(row.cells[1:])]
    return sum(bool(PHRASE.search(cell)) for cell in firsts) > len(firsts) / 10


def _comment_lines(lines: Sequence[str]) -> int:
    """Leading lines that start with #. Where nearly all lines do, it is how the first column is written."""
    top = list(takewhile(lambda line: not line.strip() or line.startswith(("#", '"#')), lines))
    below = lines[len(top) :]
    is_marked = any(map(str.strip, top)) and sum(line.startswith("#") for line in below) < len(below) / 2
    return len(top) if is_marked else 0


def _last_filled(lines: Sequence[str]) -> int:
    return max(at for at, line in enumerate(lines) if line.strip())


def _is_header_a_comment(comments: Sequence[str], rows: Sequence[_Row], separator: str) -> bool:
    """As in "#id,age" and "# of visits,age": it is as wide as the table, and no header follows it."""
    last, width = _split(comments, _last_filled(comments), separator)[0], _usual_width(rows[:_LAYOUT_ROWS])
    if len(last.cells) != width or 2 * sum(map(_is_word, last.cells)) <= width:
        return False
    words, numbers = _votes(rows[:_LAYOUT_ROWS])
    return numbers > words or (not words and width > 1)


def _split(lines: Sequence[str], skipped: int, separator: str, limit: int | None = _LAYOUT_ROWS) -> list[_Row]:
    reader = csv.reader(lines[skipped:], delimiter=separator)
    rows, above = [], skipped
    for cells in islice(reader, limit):
        if not is_blank(lines[above], separator):
            rows.append(_Row(above, cells))
        above = skipped + reader.line_num
    return rows


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell.strip()) is not None


def _is_gap(cell: str) -> bool:
    return cell.strip().lower() in _GAPS


def _is_word(cell: str) -> bool:
    return not _is_value(cell) and not _is_gap(cell)


def _usual_width(rows: Sequence[_Row]) -> int:
    """The commonest number of cells in a row. One cell counts only where nothing else is common."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1).most_common(1)
    return widths[0][0] if widths and (widths[0][1] * 4 >= len(rows) or len(rows[0].cells) > 1) else 1


def _separator(lines: Sequence[str], skipped: int, path: str, kind: str) -> str:
    splits = {separator: _split(lines, skipped, separator) for separator in ",;\t|"}
    possible = {separator: rows for separator, rows in splits.items() if _usual_width(rows) > 1}
    if not possible:
        if all(len(words := line.split()) > 1 and any(map(_is_value, words)) for line in lines[-3:]):
            raise InputError(
                f"{path} has no commas, semicolons, tabs or pipes. "
                "Set separator=space if single spaces part its cells, or separator=comma if it has one column."
            )
        return SEPARATORS.get(kind, ",")

    def fit(separator: str) -> tuple[bool, float, bool]:
        rows = possible[separator]
        cells = [cell for row in rows for cell in row.cells]
        is_even = len({len(row.cells) for row in rows}) == 1
        return is_even, 1 - sum(map(_is_word, cells)) / len(cells), separator == SEPARATORS.get(kind)

    fits = {separator: fit(separator) for separator in possible}
    best = [separator for separator in fits if fits[separator] == max(fits.values())]
    if len(best) > 1:
        raise InputError(f"{path} could be split at {best[0]!r} or at {best[1]!r}. Set separator to the right one.")
    return best[0]


def _votes(rows: Sequence[_Row]) -> tuple[int, int]:
    """How many columns of numbers have a word in the first row, and how many a number."""
    first, *below = (row.cells for row in rows)
    columns = zip(*(cells for cells in below if len(cells) == len(first)), strict=True)
    tops = [
        top
        for top, column in zip(first, columns, strict=False)
        if sum(map(_is_value, column)) > sum(map(_is_word, column))
    ]
    return sum(map(_is_word, tops)), sum(map(_is_value, tops))


def _title_rows(rows: Sequence[_Row], path: str) -> int:
    """Rows that are mostly empty are a title only where an evident header follows them."""
    width = _usual_width(rows)
    for count, row in enumerate(rows):
        filled = sum(bool(cell.strip()) for cell in row.cells)
        if len(row.cells) == width and filled > min(width - 1, max(2, width // 2)):
            words, numbers = _votes(rows[count:])
            # In a table of words alone, only a bare line of one cell can be told from a header.
            is_bare = all(len(above.cells) == 1 for above in rows[:count]) and all(map(_is_word, row.cells))
            if not numbers and (words or is_bare):
                return count
            break
        if filled > max(2, width // 2):
            break
    if len(rows[0].cells) == width:
        return 0
    raise InputError(
        f"Line {rows[0].lines_above + 1} of {path} has {len(rows[0].cells)} cell(s), but most lines have {width}. "
        "If it is a title, set skip_rows to the number of lines above the table; otherwise check separator."
    )


def _refuse_later_header(rows: Sequence[_Row], path: str) -> None:
    """Remarks or group names that are spread over the cells can pass for a header, though they leave some empty."""
    if all(map(str.strip, rows[0].cells[1:])):
        return
    for at, row in enumerate(takewhile(lambda row: not any(map(_is_value, row.cells)), rows)):
        if len(row.cells) == len(rows[0].cells) and all(map(_is_word, row.cells)) and _votes(rows[at:])[0]:
            raise InputError(
                f"Line {rows[0].lines_above + 1} of {path} could be column names, and so could line "
                f"{row.lines_above + 1}. Set skip_rows to the number of lines above the right one."
            )


def _has_header(rows: Sequence[_Row], path: str) -> bool:
    first = rows[0].cells
    words, numbers = _votes(rows)
    mostly_named = 2 * sum(map(_is_word, first)) >= len(first)
    if words and not numbers and mostly_named:
        return True
    below = [row.cells for row in rows[1:] if len(row.cells) == len(first)]
    # A word that is data comes again in its column, perhaps with other digits, as P001 does.
    recurs = [
        any(re.sub(r"\d", "0", top) == re.sub(r"\d", "0", cells[index]) for cells in below)
        for index, top in enumerate(first)
        if _is_word(top)
    ]
    values = [cell.strip() for cell in first if _is_value(cell)]
    if not values and not any(recurs) and mostly_named:
        return True
    # pandas numbers unnamed columns 0, 1, 2, and wide tables have a column for each year.
    counts_up = len(values) > 1 and all(map(str.isdecimal, values))
    counts_up = counts_up and all(int(value) == int(values[0]) + step for step, value in enumerate(values))
    if not words and all(recurs) and not counts_up and (values or not recurs):
        return False
    raise InputError(
        f"Line {rows[0].lines_above + 1} of {path} could be column names or data. "
        "Set header to true or false, or skip_rows if it is a title."
    )


def _decimal(rows: Sequence[_Row], separator: str, path: str) -> str:
    cells = set(map(str.strip, set[str]().union(*(row.cells for row in rows))))
    # A dose in a remark may use either mark, so numbers with a unit are heard only if the bare ones say nothing.
    seen, sure = _marks(cells)
    if not seen:
        seen, sure = _marks({_UNIT.sub("", cell) for cell in cells if len(cell) < 40})
    if len(sure) == 1:
        return sure.pop()
    if (
        not seen
        or (separator == "," and ("." in sure or "$" in "".join(cells)))
        or (seen == {"."} and separator != ";")
    ):
        return "."
    doubt = "both decimal points and decimal commas" if sure else "numbers whose mark could be decimal or for thousands"
    raise InputError(f"{path} has {doubt}. Set decimal to '.' or ','.")


def _marks(cells: set[str]) -> tuple[set[str], set[str]]:
    """The marks that could be decimal, and those that must be."""
    seen, sure = set(), set()
    for mark, other in (".,", ",."):
        number = re.compile(rf"[<>+\u2212-]?(\d*|\d{{1,3}}([{other} \u00a0\u202f]\d{{3}})+)[{mark}]\d+([eE][+-]?\d+)?")
        thousands = re.compile(rf"[<>+\u2212-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}")
        if numbers := list(filter(number.fullmatch, cells)):
            seen.add(mark)
        if not all(map(thousands.fullmatch, numbers)):
            sure.add(mark)
    return seen, sure


def _names(header: Sequence[str]) -> tuple[str, ...]:
    return tuple(unique_names(map(str.strip, header), str.lower, blank="column_{}"))
