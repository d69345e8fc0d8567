"""What Stata, SPSS and Excel outputs share: what they can hold, and where they can go."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.errors import OutputError
from lsi_spark.io.csv.dialect import Dialect
from lsi_spark.io.formats import EXCEL, PACKAGE_FORMATS, format_of, is_gzip, kind_of, table_name
from lsi_spark.io.packages.durations import format_duration
from lsi_spark.io.packages.excel_writer import write_excel
from lsi_spark.io.packages.libraries import library
from lsi_spark.io.packages.limits import check_output_schema, check_output_values
from lsi_spark.io.packages.statistics import write_statistics
from lsi_spark.io.places.place import LocalPlace, Place
from lsi_spark.schema import cells
from lsi_spark.schema.declared import Declared

_WRITERS = {"dta": "pyreadstat", "sav": "pyreadstat", "xlsx": "xlsxwriter"}


def is_package_file(path: str, format_name: str | None) -> bool:
    return table_name(path) is None and format_of(path, format_name) in PACKAGE_FORMATS


def check_package_output(path: str, format_name: str | None) -> None:
    """Before any work is done."""
    if not is_package_file(path, format_name):
        return
    if kind_of(path, format_name) not in _WRITERS or is_gzip(path):
        raise OutputError(f"{path} is of a format that is only read. Write .dta, .sav, .xlsx, .csv or Parquet.")
    library(_WRITERS[kind_of(path, format_name)])


def write_package(table: pa.Table, new: Place, format_name: str, source: Dialect | None) -> None:
    if not isinstance(new, LocalPlace):
        raise OutputError("Stata, SPSS and Excel files are written to a local or mounted disk only.")
    check_output_schema(table.schema, format_name)
    check_output_values(table, format_name)
    arrays = [_convert_column(column) for column in table.columns]
    fields = [_convert_field(field, array.type) for field, array in zip(table.schema, arrays, strict=True)]
    table = pa.table(arrays, pa.schema(fields))
    if format_name != EXCEL:
        write_statistics(table, new.path, format_name)
        return
    source = source or Dialect(header=())
    typed = dict(zip(source.names, source.header or (), strict=False))
    header = None if source.header is None else [typed.get(name, name) for name in table.column_names]
    write_excel(table, new.path, header, source.mixed)


def _is_duration_or_time(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_duration(dtype) or pa.types.is_time(dtype))


def _convert_field(field: pa.Field, dtype: pa.DataType) -> pa.Field:
    if _is_duration_or_time(field.type):
        return replace(Declared.of(field), is_duration=True).field(field.name, dtype)
    return field.with_type(dtype)


def _convert_column(column: pa.ChunkedArray) -> pa.Array:
    """These formats store every number as a double, of which Excel shows 15 digits. Longer ones become text."""
    array = cells.plain(column)
    kind = cells.kind_of(array.type)
    if pa.types.is_decimal(array.type):
        digits = pc.utf8_length(pc.utf8_trim(pc.replace_substring_regex(array.cast(pa.string()), r"\D", ""), "0"))
        return array.cast(pa.string() if (pc.max(digits).as_py() or 0) > 15 else pa.float64())
    if kind == "integer" and any(abs(end or 0) >= 10**15 for end in pc.min_max(array).as_py().values()):
        return array.cast(pa.string())
    if pa.types.is_timestamp(array.type):
        return array.cast(pa.timestamp("us"), safe=False)
    if _is_duration_or_time(array.type):
        dtype = pa.duration("us") if pa.types.is_duration(array.type) else pa.time64("us")
        values = array.cast(dtype, safe=False).to_pylist()
        return pa.array([None if value is None else format_duration(value) for value in values], pa.string())
    return array
