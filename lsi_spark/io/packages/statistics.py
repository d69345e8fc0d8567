"""SAS, Stata and SPSS files, through ReadStat."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.errors import InputError, OutputError
from lsi_spark.io.packages.durations import SECONDS_PER_DAY, parse_duration
from lsi_spark.io.packages.libraries import library, refused
from lsi_spark.io.packages.limits import STATA_INTEGERS
from lsi_spark.io.packages.temporal import DEFAULT_FORMATS, decode_temporal, encode_temporal, get_temporal_kind
from lsi_spark.io.places.place import Place
from lsi_spark.schema.cells import kind_of
from lsi_spark.schema.declared import Declared
from lsi_spark.schema.names import unique_names
from lsi_spark.schema.value_labels import find_labelled_codes

_READERS = {"sas7bdat": "read_sas7bdat", "xpt": "read_xport", "dta": "read_dta", "sav": "read_sav"}
_RESERVED_NAMES = {
    "dta": r"_all|_b|byte|_coef|_cons|double|float|if|in|int|long|_n|_pi|_pred|_rc|_se|_skip|str(l|\d+)|using|with",
    "sav": r"all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with",
}
_LONGEST_NAME = {"dta": 32, "sav": 64}


def read_statistics(files: Sequence[Place], format_name: str, encoding: str) -> pa.Table:
    """Codes stay codes, and their labels go with the field. A code that is declared missing becomes null."""
    return pa.concat_tables([_read_file(file, format_name, encoding) for file in files], promote_options="default")


def _read_file(file: Place, format_name: str, encoding: str) -> pa.Table:
    read = getattr(library("pyreadstat"), _READERS[format_name])
    message = f"{file} is damaged, or is no .{format_name} file. If its text is not UTF-8, set encoding."
    with file.open() as stream, refused(InputError, message):
        columns, metadata = read(
            stream,
            output_format="dict",
            encoding=None if encoding == "utf-8" else encoding,
            disable_datetime_conversion=True,
        )
    fields = []
    arrays = []
    for name, cells in columns.items():
        array, declared = _read_column(name, cells, metadata, format_name)
        fields.append(declared.field(name, array.type))
        arrays.append(array)
    return pa.table(arrays, pa.schema(fields))


def _read_column(name: str, cells: Any, metadata: Any, format_name: str) -> tuple[pa.Array, Declared]:
    storage_type = metadata.readstat_variable_types[name]
    is_text = storage_type == "string"
    display_format = None if is_text else metadata.original_variable_types.get(name)
    temporal_kind = get_temporal_kind(display_format, format_name)
    if is_text:
        array = pa.array([cell or None for cell in cells], pa.string())
    elif temporal_kind:
        array = decode_temporal(np.array(cells, np.float64), temporal_kind, format_name, name)
    else:
        array = pa.array(cells, from_pandas=True)
        if kind_of(array.type) in ("float", "empty"):
            array = array.cast(pa.float32() if storage_type == "float" else pa.float64())
    # Stata also labels its missing values, .a to .z.
    all_labels = metadata.variable_value_labels.get(name, {})
    labels = {code: label for code, label in all_labels.items() if isinstance(code, str) == is_text}
    values = pc.unique(array.drop_null()).to_pylist() if labels and not temporal_kind else []
    missing_codes, inapplicable_codes = ((), ()) if is_text or temporal_kind else find_labelled_codes(labels, values)
    # An age may have one label, for "90 or more", and a scale one at each end. Neither is a category.
    is_category = sum(value in labels for value in values) > 0.7 * len(values)
    measure = metadata.variable_measure.get(name)
    return array, Declared(
        category=is_category,
        label=metadata.column_names_to_labels.get(name),
        value_labels=tuple(labels.items()),
        missing_codes=() if is_category else missing_codes,
        inapplicable_codes=() if is_category else inapplicable_codes,
        is_duration=temporal_kind is not None and pa.types.is_string(array.type),
        source_format=format_name if display_format else None,
        display_format=display_format,
        measure=None if measure == "unknown" else measure,
    )


def write_statistics(table: pa.Table, path: Path, format_name: str) -> None:
    """Write a table that has passed the checks of `limits`. ReadStat writes sequentially, as a Volume requires."""
    columns = {}
    options: dict[str, dict[str, Any]] = {"column_labels": {}, "variable_value_labels": {}, "variable_format": {}}
    measures = {}
    names = _legal_names(table.schema.names, format_name)
    for name, field, column in zip(names, table.schema, table.columns, strict=True):
        declared = Declared.of(field)
        array, display_format = _encode_column(column.combine_chunks(), declared, format_name)
        columns[name] = array
        options["column_labels"][name] = declared.label or (field.name if name != field.name else None)
        if declared.value_labels:
            is_integer = format_name == "dta" or pa.types.is_integer(array.type)
            labels = {int(code) if is_integer else code: label for code, label in declared.value_labels}
            options["variable_value_labels"][name] = labels
        if display_format:
            options["variable_format"][name] = display_format
        if declared.measure:
            measures[name] = declared.measure
    if format_name == "sav":
        options["variable_measure"] = measures
    frame = pa.table(columns).to_pandas()
    write = getattr(library("pyreadstat"), f"write_{format_name}")
    with refused(OutputError, f"A .{format_name} file cannot hold this table's text or types. Write Parquet."):
        write(frame, path, **options)


def _encode_column(array: pa.Array, declared: Declared, format_name: str) -> tuple[pa.Array, str | None]:
    """Return the values as the file stores them, and their display format."""
    display_format = declared.display_format if declared.source_format == format_name else None
    source_kind = get_temporal_kind(display_format, format_name)
    value_kind = _get_value_kind(array, declared, format_name)
    if value_kind:
        if source_kind is None:
            display_format = DEFAULT_FORMATS[format_name][value_kind]
        numbers = encode_temporal(array, source_kind or value_kind, format_name)
        return pa.array(numbers, from_pandas=True), display_format
    if kind_of(array.type) == "string":
        # Both packages store missing text as "", and ReadStat cannot write a null in Stata's long strings.
        return array.fill_null(""), None
    if pa.types.is_integer(array.type) and format_name == "dta":
        bounds = pc.min_max(array).as_py().values()
        if any((bound or 0) not in STATA_INTEGERS for bound in bounds):
            array = array.cast(pa.float64())
    return array, None if source_kind else display_format


def _get_value_kind(array: pa.Array, declared: Declared, format_name: str) -> str | None:
    if pa.types.is_date(array.type):
        return "date"
    if pa.types.is_timestamp(array.type):
        return "timestamp"
    if not declared.is_duration or not pa.types.is_string(array.type):
        return None
    # Stata has no duration format, and would show 89 hours as 17:00. Such a column stays text.
    low, high = (0, SECONDS_PER_DAY) if format_name == "dta" else (-np.inf, np.inf)
    durations = map(parse_duration, pc.unique(array.drop_null()).to_pylist())
    return "duration" if all(seconds is not None and low <= seconds < high for seconds in durations) else None


def _legal_names(names: Sequence[str], format_name: str) -> list[str]:
    """Letters, digits and underscores, and in SPSS inner dots. A name that must change becomes the column's label."""
    illegal, start = (r"[^\w.]|\.$", r"[^\W\d_]") if format_name == "sav" else (r"\W", r"[^\W\d]")
    longest, legal = _LONGEST_NAME[format_name], []
    for given in names:
        name = re.sub(illegal, "_", given)
        if not re.match(start, name) or re.fullmatch(_RESERVED_NAMES[format_name], name.lower()):
            name = f"v{name}"
        # A shortened name leaves room for the number that tells it from its like.
        is_whole = len(name.encode()) <= longest - 5 * (name != given)
        legal.append(name if is_whole else name.encode()[: longest - 5].decode(errors="ignore"))
    return unique_names(legal, str.lower if format_name == "sav" else str)
