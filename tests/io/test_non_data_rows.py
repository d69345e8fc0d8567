"""Footnotes, summary rows and rows of units are skipped or refused, and records that resemble them are kept."""

import csv

import numpy as np
import openpyxl
import pytest

from lsi_spark.errors import InputError

HEADER = ["id", "sex", "age", "weight"]
AGES = [31, 45, 52, 67, 28, 73, 59, 40]
WEIGHTS = [60.5, 72.0, 81.3, 66.1, 90.4, 58.8, 77.7, 69.9]
ID_ROWS = [[f"P{index}", "FM"[index % 2], AGES[index], WEIGHTS[index]] for index in range(8)]
NAMES = ["Al Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ida"]
NAME_ROWS = [[name, *row[1:]] for name, row in zip(NAMES, ID_ROWS, strict=True)]
BLANK = []


@pytest.fixture(params=["csv", "xlsx"])
def save_rows(request, tmp_path):
    def save(rows):
        path = tmp_path / f"in.{request.param}"
        padded = [row + [None] * (len(HEADER) - len(row)) for row in [HEADER, *rows]]
        if request.param == "csv":
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(padded)
        else:
            book = openpyxl.Workbook()
            for row in padded:
                book.active.append(row)
            book.save(path)
        return path

    return save


@pytest.mark.parametrize(
    "footer",
    [
        [BLANK, ["Abbreviations:", "BMI, body mass index"]],
        [["Abbreviations:"], ["BMI", "body mass index"], ["F", "female"]],
        [["*", "Measured without shoes"]],
        [BLANK, [None, "Note: weights are in kg"]],
        [["Source:", "Ward registry", "Second extract", "Not for release"]],
    ],
)
def test_labelled_footnote_is_skipped(local, save_rows, footer):
    source = local.read(save_rows(ID_ROWS + footer))

    assert source.data["id"].to_pylist() == [row[0] for row in ID_ROWS]
    assert "notes under the table" in source.dialect.notes[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*ID_ROWS, ["Total", None, 1, 2]], "row 9 of 9 .* totals"),
        ([*ID_ROWS, ["Mean (kg):", None, None, 70]], "totals"),
        ([*ID_ROWS[:4], ["Subtotal", None, 1, 2], *ID_ROWS[4:], ["Subtotal", None, 3, 4]], "row 5 of 10 .* totals"),
        ([*NAME_ROWS, ["TOTAL", None, 99, sum(WEIGHTS)]], "totals"),
        ([*NAME_ROWS, ["Average", None, round(np.mean(AGES)), round(np.mean(WEIGHTS), 1)]], "totals"),
        ([*NAME_ROWS, ["SD", None, None, np.std(WEIGHTS, ddof=1)], ["Max", None, 73, 90.4]], "row 9 of 10 .* totals"),
        ([*NAME_ROWS, [None, "Median", np.median(AGES), np.median(WEIGHTS)]], "totals"),
        ([*NAME_ROWS, BLANK, ["Mean", None, 1, 2]], "totals"),
        ([*NAME_ROWS, BLANK, [None, None, np.mean(AGES), sum(WEIGHTS)]], "totals"),
        ([*ID_ROWS, ["BMI", "body mass index"]], "footnote"),
        ([*ID_ROWS, ["Patients:", 8]], "footnote"),
        ([*NAME_ROWS, BLANK, ["a", "Measured without shoes"]], "footnote"),
        ([[None, None, "-", "-"], *ID_ROWS], "row 1 of 9 .* dashes"),
        ([*ID_ROWS, ["--", "---", "---", "======"]], "dashes"),
        ([[None, None, None, "kg"], *ID_ROWS], "units"),
        ([*ID_ROWS, HEADER, *ID_ROWS, HEADER, *ID_ROWS], "repeats the header"),
    ],
)
def test_non_data_row_is_refused(local, save_rows, rows, message):
    with pytest.raises(InputError, match=message):
        local.read(save_rows(rows))


@pytest.mark.parametrize(
    "rows",
    [
        [*NAME_ROWS, ["Max", "M", 73, 61.0]],
        [*NAME_ROWS, ["Mean", "F", 49, 80.0]],
        [*ID_ROWS, ["P8", "Total", 50, 70.0]],
        [*ID_ROWS, ["P8", "withdrew her consent"]],
        [*ID_ROWS, BLANK, ["P8", "withdrew her consent"]],
        [*NAME_ROWS, BLANK, ["Jo Ko", "F", 50, 70.0]],
        [*NAME_ROWS, ["Jo Ko", "F"]],
        [*ID_ROWS, ["*", "F", 50, 70.0]],
        [*ID_ROWS, ["---", "F"]],
        [["P8", "F", "refused", "<40"], *ID_ROWS],
        [[None, None, "<18", None], *ID_ROWS],
        [*ID_ROWS, ["P8", "F", "-", 70.0], ["-", "-", "-", "-"]],
        [*ID_ROWS, *[["-"] * 4] * 4],
        [[group, "F", 50, 70.0] for group in ["0-17", "18-39", "40-64", "65+", "Total"] * 9],
    ],
)
def test_record_that_resembles_a_non_data_row_is_kept(local, save_rows, rows):
    assert len(local.table(save_rows(rows))) == len(rows)


def test_footnote_and_summary_row_are_found_on_both_engines(engine, saved):
    text = "".join(",".join(map(str, row)) + "\n" for row in [HEADER, *ID_ROWS])

    assert len(engine.table(saved(text + 'Abbreviations:,"F, female",,\n'))) == 8
    with pytest.raises(InputError, match="totals"):
        engine.read(saved(text + "\nMean,,49,72\n"))
