"""Numbers as people write them give the fills of plain ones."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lsi_spark
from lsi_spark.cli import main
from lsi_spark.schema.cells import CellFormat
from lsi_spark.schema.layout import Column, Layout


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, *words, engine="local"):
        method = () if command == "transform" else ("--method", "mean")
        return main([command, *method, *words, "--engine", engine, "--quiet", "--overwrite"])

    return run


def filled(run, cells, engine="local"):
    Path("in.csv").write_text("row;x\n" + "".join(f"r;{cell}\n" for cell in cells), encoding="utf-8")
    assert run("impute", "--input", "in.csv", "--output", "out.csv", "--summary", "s.json", engine=engine) == 0
    return [line[2:] for line in Path("out.csv").read_text(encoding="utf-8").splitlines()[1:]]


def test_gap_words_are_gaps_among_numbers_and_labels_elsewhere(run, engine):
    words, name = [".", ".b", "-", "#VALUE!", "NOT AVAILABLE", "\\N", "None"], "spark" if engine.spark else "local"
    assert filled(run, ["1.5", "3.5", *words, "suppressed"], name) == ["1.5", "3.5", *["2.5"] * 7, "suppressed"]
    assert json.loads(Path("s.json").read_text())["columns"][1]["gaps"] == 7
    assert filled(run, ["-", "-", "+", ""], name) == ["-", "-", "+", "-"]
    assert json.loads(Path("s.json").read_text())["columns"][1]["gaps"] == 1


@pytest.mark.parametrize(
    ("cells", "fill"),
    [
        (["$1,000.25", "$2,000.75"], "$1500.50"),
        (["($5.25)", "-$4.25", "$0.50"], "-$3.00"),
        (["1,5 %", "2,5%", "3,5 %"], "2,5 %"),
        (["70kg", "80kg", "<40kg"], "60kg"),
        (["4.1 mmol/L", "4.5 mmol/L"], "4.3 mmol/L"),
        (["(1.5)", "2.5-", "(3.5)", "\u22120.5"], "-2"),
        (["250000000000", "350000000000"], "300000000000"),
        (["0.00000001", "0.00000003"], "0.00000002"),
        (["250.00", "401.9", "428.0", "584.9"] * 6, "428.0"),
        (["Süd", "Su\u0308d", "Ost"], "Su\u0308d"),
        (["yes", "yes.", "yes.", "no", "no"], "yes."),
        (["a b", "a\u00a0b", "a  b", "c", "c"], "a  b"),
    ],
)
def test_a_fill_is_written_as_the_cells_are(run, cells, fill):
    assert filled(run, [*cells, ""]) == [*cells, fill]


def test_a_frame_that_pandas_read_as_text_is_filled():
    assert lsi_spark.impute(pd.DataFrame({"x": ["1", "3", "."]}), method="mean").x.tolist() == ["1", "3", "2"]


def test_a_saved_model_keeps_the_unit(run):
    filled(run, ["$1.50", "$2.50"])
    assert run("fit", "--input", "in.csv", "--model", "model") == 0
    Path("new.csv").write_text("row,x\nr,.\nr,$9.00\n")
    assert run("transform", "--model", "model", "--input", "new.csv", "--output", "out.csv") == 0
    assert Path("out.csv").read_text() == "row,x\nr,$2.00\nr,$9.00\n"


def test_a_layout_of_the_last_release_reads_as_it_did():
    layout = Layout((Column("x", "string", True), Column("y", "string", True, ("a b",))), None)
    batch = pa.record_batch([[".", "\u22121"], ["a\u00a0b", "A B"]], ["x", "y"])
    reading = replace(layout, folds_spelling=False).read(batch, CellFormat(text=True))
    np.testing.assert_array_equal(reading.rows.values, [[np.nan, np.nan], [np.nan, 0]])
    assert not reading.gaps.any()


def test_a_row_of_units_with_dashes_is_refused(run, capsys):
    Path("in.csv").write_text("a,b,c\n-,-,kg\n" + "".join(f"{at},{at},{at}.5\n" for at in range(9)))
    assert run("impute", "--input", "in.csv", "--output", "out.csv") == 2
    assert "row of units" in capsys.readouterr().err


def test_impute_and_transform_give_the_same_types(run, engine):
    name = "spark" if engine.spark else "local"
    Path("in.csv").write_text("a,b,c,d\n1,1.5,7,5%\n3,.,9,7%\n,2.5,8,\n")
    assert run("impute", "--input", "in.csv", "--output", "first", engine=name) == 0
    assert run("fit", "--input", "in.csv", "--model", "model") == 0
    assert run("transform", "--model", "model", "--input", "in.csv", "--output", "second", engine=name) == 0
    expected = {"a": [1, 3, 2], "b": [1.5, 2.0, 2.5], "c": [7, 9, 8], "d": ["5%", "7%", "6%"]}
    assert pq.read_table("first").equals(pq.read_table("second"))
    assert pq.read_table("second").equals(pa.table(expected))

    Path("in.csv").write_text("a,b,c,d\n1.5,<1,7,5%\n,,,7%\n")
    assert run("transform", "--model", "model", "--input", "in.csv", "--output", "third", engine=name) == 0
    assert pq.read_table("third").to_pydict() == {"a": [1.5, 2], "b": ["<1", "2"], "c": [7, 8], "d": ["5%", "7%"]}
