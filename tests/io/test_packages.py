"""SAS, Stata, SPSS and Excel files. Where another library reads or writes the format, it is the outside truth."""

import datetime
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from lsi_spark.cli import main

DAY, MOMENT = datetime.datetime(2024, 1, 31), datetime.datetime(2024, 2, 1, 14, 30)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def impute(source, target, *more, engine=None):
    more += ("--engine", "spark") if engine and engine.spark else ()
    return main(["impute", "--input", source, "--output", target, "--method", "mean", "--quiet", *more])


def save_book(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


def test_spss_labels_and_missing_codes_are_honoured(engine):
    frame = pd.DataFrame({"arm": [1, 1, 1, 2, 8, 8, 9, None], "age": [20, 30, 90, 20, 999, 40, 40, None]})
    labels = {"arm": {1: "drug", 2: "placebo", 8: "none", 9: "refused"}, "age": {90: "90 or more"}}
    missing = {"arm": [9], "age": [{"lo": 900, "hi": 999}]}
    pyreadstat.write_sav(frame, "in.sav", "", ["Arm", "Age"], variable_value_labels=labels, missing_ranges=missing)
    assert impute("in.sav", "out.sav", engine=engine) == 0
    filled, about = pyreadstat.read_sav("out.sav")
    assert filled.to_dict("list") == {"arm": [1, 1, 1, 2, 8, 8, 1, 1], "age": [20, 30, 90, 20, 40, 40, 40, 40]}
    assert (about.variable_value_labels, about.column_labels) == (labels, ["Arm", "Age"])


def test_a_stata_file_comes_back_with_its_labels_and_dates(engine):
    frame = pd.DataFrame(
        {
            "ward": pd.Categorical(["a", "c", "c", None, "b", "a", "c"]),
            "dose": np.float32([1.5, 2.5, np.nan, 2, 2, 2, 2]),
            "seen": [MOMENT] * 6 + [None],
            "zip": ["00501"] * 7,
        }
    )
    frame.to_stata("in.dta", write_index=False)
    assert impute("in.dta", "out.dta", engine=engine) == 0
    assert pd.read_stata("out.dta").astype(str).equals(frame.fillna({"ward": "c", "dose": 2}).astype(str))


def test_a_sas_transport_file_keeps_its_zeros_and_long_numbers():
    pyreadstat.write_xport(pd.DataFrame({"SCORE": [0, 2, None], "COPIES": [1e11, 3e11, None]}), "in.xpt")
    assert impute("in.xpt", "out.csv") == 0
    assert pd.read_csv("out.csv", dtype=str).to_dict("list") == {
        "SCORE": ["0", "2", "1"],
        "COPIES": ["100000000000", "300000000000", "200000000000"],
    }


def test_a_sheet_keeps_the_types_of_its_cells(engine, capsys):
    header = ("patient_id", "zip", "seen", "at", "dose ", "crp", "smokes")
    rows = [(7, "00501", DAY, MOMENT, 1.5, 4, True), (8, "00501", DAY, DAY, 2.5, "<1", False)]
    gappy, fills = (9, "00544", None, DAY, "#DIV/0!", None, None), (9, "00544", None, DAY, 2, 2, False)
    save_book("in.xlsx", labs=[(), ("Ward 7",), header, *rows, gappy, (), ("Source: made up",)], other=[("a",)])
    assert impute("in.xlsx", "out.xlsx", engine=engine) == 0
    assert list(openpyxl.load_workbook("out.xlsx").active.values) == [header, *rows, fills]
    printed = capsys.readouterr().out
    assert "above the table that were passed over: 2" in printed and "first of 2 sheets" in printed


def test_a_sheet_is_chosen_by_name(capsys):
    save_book("in.xlsx", about=[("Read me",)], labs=[("a", "b"), (1, 2), (3, None), (4, 6)])
    assert impute("in.xlsx", "out", "--set", "sheet=labs") == 0
    assert pq.read_table("out").to_pydict() == {"a": [1, 3, 4], "b": [2, 4, 6]}
    assert impute("in.xlsx", "other", "--set", "sheet=lab") == 2
    assert "Did you mean 'labs'" in capsys.readouterr().err


def test_a_cell_that_is_merged_over_rows_is_no_gap():
    book = openpyxl.Workbook()
    for row in [(), (None, "ward", "age"), *((None, ward, 50) for ward in ("a", "a", "b", None))]:
        book.active.append(row)
    book.active.merge_cells("B5:B6")
    book.save("in.xlsx")
    assert impute("in.xlsx", "out.csv") == 0
    assert pd.read_csv("out.csv").ward.tolist() == ["a", "a", "b", "b"]


def test_text_stays_text_in_a_sheet():
    texts = ["=1+1", "{=A1}", "http://example.org", "007", "#N/A"]
    pq.write_table(pa.table({"=name": texts, "big": [2**60 + 1] * 5}), "in.parquet")
    assert impute("in.parquet", "out.xlsx") == 0
    rows = list(openpyxl.load_workbook("out.xlsx").active.rows)
    assert [row[0].value for row in rows] == ["=name", *texts]
    assert {(cell.data_type, cell.hyperlink) for row in rows for cell in row} == {("s", None)}
    assert rows[1][1].value == str(2**60 + 1)


@pytest.mark.parametrize(("suffix", "read"), [("dta", pyreadstat.read_dta), ("sav", pyreadstat.read_sav)])
def test_names_that_the_package_forbids_become_labels(suffix, read):
    names = ["weight (kg)", "2nd", "with", "x" * 70, "x" * 71, "größe"]
    pd.DataFrame([[2**40, 2, 3, 4, 5, 6]] * 2, columns=names).to_csv("in.csv", index=False)
    assert impute("in.csv", f"out.{suffix}") == 0
    frame, about = read(f"out.{suffix}")
    assert list(frame)[:3] == ["weight__kg_", "v2nd", "vwith"]
    assert [label or name for name, label in about.column_names_to_labels.items()] == names
    assert frame.iloc[0].tolist() == [2**40, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("suffix", ["sas7bdat", "xpt", "dta", "sav", "xlsx", "xls"])
def test_a_file_of_another_format_is_refused(saved, capsys, suffix):
    assert impute(str(saved("SECRET,b\n" * 200, f"in.{suffix}")), "out.csv") == 2
    message = capsys.readouterr().err
    assert "is damaged" in message and "SECRET" not in message


def test_what_cannot_be_written_is_refused_and_leaves_nothing(tmp_path, capsys, monkeypatch):
    pq.write_table(pa.table({"note": ["x" * 40_000]}), "long.parquet")
    pq.write_table(pa.table({"list": [[1]]}), "nested.parquet")
    for source, target, message in [
        ("long.parquet", "out.xlsx", "32,767 characters"),
        ("nested.parquet", "out.dta", "nested"),
        ("long.parquet", "out.sas7bdat", "only read"),
    ]:
        assert impute(source, target) == 2
        assert message in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert impute("long.parquet", "out.sav") == 2
    assert "[files]" in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {"long.parquet", "nested.parquet"}
