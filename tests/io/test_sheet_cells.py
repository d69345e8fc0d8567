"""Merged cells, durations and decimal commas in spreadsheets, and how a workbook reaches its file."""

import datetime
import io
import os
import tempfile
import threading
import zipfile

import openpyxl
import pyarrow as pa
import pytest

from lsi_spark.cli import main
from lsi_spark.errors import InputError
from lsi_spark.io.packages import excel_writer
from lsi_spark.io.packages.statistics import write_statistics
from lsi_spark.schema.declared import Declared


def save_sheet(path, rows, merged_ranges=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell_range in merged_ranges:
        book.active.merge_cells(cell_range)
    book.save(path)
    return path


def format_ods_cell(value, attributes=""):
    return f'<table:table-cell {attributes} office:value-type="string"><text:p>{value}</text:p></table:table-cell>'


def test_ods_is_read_with_its_merged_cells(local, tmp_path):
    covered = "<table:covered-table-cell/>"
    repeated = format_ods_cell("a", 'table:number-columns-repeated="2"')
    rows = [
        "".join(map(format_ods_cell, ["ward", "bed", "left", "right"])),
        repeated + format_ods_cell("blind", 'table:number-columns-spanned="2"') + covered,
        format_ods_cell("b", 'table:number-rows-spanned="2"') + format_ods_cell("c") + repeated,
        covered + '<table:table-cell office:value-type="time" office:time-value="PT29H05M00S"/>' + repeated,
    ]
    body = '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
    body += "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    prefixes = ("office", "table", "text")
    namespaces = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in prefixes)
    content = f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
    content += f'<table:table table:name="eyes">{body}</table:table>'
    content += "</office:spreadsheet></office:body></office:document-content>"
    with zipfile.ZipFile(tmp_path / "in.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)

    assert local.columns(tmp_path / "in.ods") == {
        "ward": ["a", "b", "b"],
        "bed": ["a", "c", "29:05:00"],
        "left": ["blind", "a", "a"],
        "right": ["blind", "a", "a"],
    }


def test_cover_page_before_a_longer_sheet_is_refused(local, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported from the registry"])
    book.active.append(["Ask before sharing"])
    visits = book.create_sheet("visits")
    for row in [("age", "sex"), (50, "F"), (60, "M")]:
        visits.append(row)
    book.save(tmp_path / "in.xlsx")

    with pytest.raises(InputError, match="Set sheet to one of 'Sheet', 'visits'"):
        local.read(tmp_path / "in.xlsx")


def test_cell_merged_across_columns_fills_data_rows_only(local, tmp_path):
    rows = [["Eye\nclinic"], ["age", "left", "right"], [50, "blind"], [60, "good", "poor"], [], ["Note:", "made up"]]
    path = save_sheet(tmp_path / "in.xlsx", rows, ["A1:C1", "B3:C3", "B6:C6"])

    assert local.columns(path) == {"age": ["50", "60"], "left": ["blind", "good"], "right": ["blind", "poor"]}


def test_merged_section_heading_is_refused(local, tmp_path):
    path = save_sheet(tmp_path / "in.xlsx", [["age", "sex"], [50, "F"], ["Ward 7"], [60, "M"]], ["A3:B3"])

    with pytest.raises(InputError, match=r"Row 3 .* section heading"):
        local.read(path)


def test_durations_times_and_dates_keep_their_cell_type(engine, tmp_path):
    stay = datetime.timedelta(hours=189, minutes=5)
    date = datetime.datetime(2024, 1, 31)
    rows = [("age", "stay", "dose_time", "visit"), *[(50, stay, datetime.time(8, 30), date)] * 3]
    rows += [(60, "ongoing", None, "unknown"), (70, None, datetime.time(0, 5), date)]
    paths = ["--input", str(save_sheet(tmp_path / "in.xlsx", rows)), "--output", str(tmp_path / "out.xlsx")]

    assert main(["impute", *paths, "--method", "mean", "--engine", "spark" if engine.spark else "local"]) == 0

    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values) == rows


def test_one_time_among_numbers_does_not_make_a_duration_column(local, tmp_path):
    path = save_sheet(tmp_path / "in.xlsx", [("age", "dose"), (50, 1.5), (60, 2.5), (70, datetime.time(1, 30))])

    assert not Declared.of(local.table(path).schema.field("dose")).is_duration


def test_decimal_comma_text_needs_the_decimal_setting(local, tmp_path):
    weights = ["78,5", 80.25, "1.200,0", "<0,5"]
    path = save_sheet(tmp_path / "in.xlsx", [("age", "weight"), *((50, weight) for weight in weights)])

    with pytest.raises(InputError, match=r"'weight' .* Set decimal"):
        local.read(path)
    assert local.columns(path, decimal=",")["weight"] == ["78.5", "80.25", "1200", "<0.5"]
    assert local.columns(path, decimal=".")["weight"] == list(map(str, weights))


@pytest.mark.parametrize("texts", [["1,2", "1,2,5", "3"], ["1,200", "15,000", "900"], ["F, 2 doses", "M, 1 dose", "x"]])
def test_other_text_with_commas_is_unchanged(local, tmp_path, texts):
    path = save_sheet(tmp_path / "in.xlsx", [("age", "text"), *((50, text) for text in texts)])

    assert local.columns(path)["text"] == texts


@pytest.mark.parametrize("suffix", ["xlsx", "dta", "sav"])
def test_output_needs_no_seek_and_no_scratch_file_beside_it(local, tmp_path, monkeypatch, suffix):
    """A named pipe refuses a seek, as a Databricks Volume does."""
    monkeypatch.setattr(excel_writer, "MAX_IN_MEMORY_CELLS", 0)
    table = pa.table({"dose": [1.5, 2.5]})
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    received = io.BytesIO()
    reader = threading.Thread(target=lambda: received.write(pipe.read_bytes()), daemon=True)
    reader.start()
    directory_modified = tmp_path.stat().st_mtime_ns

    if suffix == "xlsx":
        excel_writer.write_excel(table, pipe, ["dose"], ())
    else:
        write_statistics(table, pipe, suffix)

    reader.join(timeout=10)
    assert tmp_path.stat().st_mtime_ns == directory_modified
    (tmp_path / f"out.{suffix}").write_bytes(received.getvalue())
    assert list(map(float, local.columns(tmp_path / f"out.{suffix}")["dose"])) == [1.5, 2.5]


def test_failed_workbook_leaves_no_temporary_file(tmp_path, monkeypatch):
    def fail_on_cell(text):
        assert list(tmp_path.rglob("tmp*")), "The rows are not buffered in the temporary directory."
        raise KeyboardInterrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(excel_writer, "MAX_IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(excel_writer, "_parse_cell", fail_on_cell)

    with pytest.raises(KeyboardInterrupt):
        excel_writer.write_excel(pa.table({"dose": ["1"]}), tmp_path / "out.xlsx", ["dose"], ["dose"])

    assert not list(tmp_path.iterdir())
