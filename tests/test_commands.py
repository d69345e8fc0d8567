import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lsi_spark.cli import main
from lsi_spark.synthetic import synthetic_records, with_gaps

ROOT = Path(__file__).parent.parent
TYPED = """zip,code,dose,big,answer,lab
00501,1D,1.50,9007199254740993123,None,<5
00501,2F,2.50, 9007199254740993125,None,7.5
00544,1D,NA,,yes,8.5
?,,n/a,NULL,,
00501,3A, 3.50 ,9007199254740993127,None,9.5
"""
FILLED = TYPED.replace("1D,NA,", "1D,2.5,").replace("?,,n/a,NULL,,", "00501,1D,2.5,NULL,None,7.4")


@pytest.fixture
def run(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: main([*map(str, words), "--engine", "spark" if engine.spark else "local", "--quiet"])


def impute(run, text, *more):
    Path("in.csv").write_bytes(text.encode())
    assert run("impute", "--input", "in.csv", "--output", "out.csv", "--method", "mean", *more) == 0
    return Path("out.csv").read_bytes().decode()


def test_csv_cells_come_back_as_typed_and_the_summary_counts_the_rest(run, capsys):
    assert impute(run, TYPED, "--summary", "summary.json", "--set", "categories=zip") == FILLED
    summary = json.loads(Path("summary.json").read_text())
    assert (summary["counts"]["filled"], summary["counts"]["not_numbers"]) == (6, 1)
    printed = capsys.readouterr().out
    assert "Not filled, an id: big (2 gaps)" in printed
    assert "lab (1)" in printed


def test_every_spelling_of_a_gap_is_filled(run):
    gaps = ["NA", "N/A", "NaN", "NULL", "?", "", " ", " na "]
    saved = "lab,ward\n1.5,b\n 3.5 , a \n" + "".join(f"{gap},a\n2.5,{gap}\n" for gap in gaps)
    assert impute(run, saved) == "lab,ward\n1.5,b\n 3.5 , a \n" + "2.5,a\n" * 2 * len(gaps)


def test_a_file_with_no_header_keeps_its_first_row(run):
    assert impute(run, "1.5,10\n?,20\n3.5,?\n", "--set", "header=false") == "1.5,10\n2.5,20\n3.5,15\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [("--input none.parquet", "none.parquet"), ("--input in.parquet", "damaged"), ("--input in.csv --id Lab", "'lab'")],
)
def test_a_mistake_in_the_input_shows_no_stack_trace(run, capsys, words, message):
    Path("in.csv").write_text("lab,ward\n1.5,a\n")
    Path("in.parquet").write_text("lab,ward\n1.5,a\n")
    assert run("impute", "--output", "out", *words.split()) == 2
    printed = capsys.readouterr().err
    assert message in printed
    assert not any(trace in printed for trace in ("\tat ", "Traceback", "Py4J"))


def test_a_spreadsheets_semicolons_decimal_commas_and_empty_rows(run):
    saved = "\ufeffa;b\r\n1,5;x\r\n;\r\n2,25;\r\n;x\r\n3,75;y\r\n"
    assert impute(run, saved) == "\ufeffa;b\r\n1,5;x\r\n;\r\n2,25;x\r\n2,5;x\r\n3,75;y\r\n"


@pytest.mark.parametrize(
    ("cells", "fill"), [(["1,101.5", "98.5"], "600"), (["1.101,5", "98,5"], "600"), (["1 101,5", "97,5"], "599,5")]
)
def test_grouped_thousands_are_numbers(run, cells, fill):
    saved = f"lab;ward\n{cells[0]};a\n{cells[1]};a\n;a\n"
    assert impute(run, saved) == saved.replace("\n;a", f"\n{fill};a")


@pytest.mark.parametrize(("row", "cause"), [(",kg,years", "row of units"), ("Total,420.0,300", "row of totals")])
def test_a_row_that_is_no_patient_is_named(run, capsys, row, cause):
    Path("in.csv").write_text("name,weight,age\n" + "a,60.5,40\nb,79.5,60\n" * 3 + f"c,,\n{row}\n")
    assert run("impute", "--input", "in.csv", "--output", "out.csv", "--method", "mean") == 2
    assert cause in capsys.readouterr().err


def test_csv_to_parquet_types_numbers_only_where_nothing_is_lost(run):
    Path("in.csv").write_text(TYPED)
    assert run("impute", "--input", "in.csv", "--output", "out", "--method", "mean") == 0
    table = pq.read_table("out")
    assert table["dose"].to_pylist() == [1.5, 2.5, 2.5, 2.5, 3.5]
    assert (table["lab"][0].as_py(), table["zip"][0].as_py()) == ("<5", "00501")


def test_files_keep_their_order_through_a_shuffle(run, monkeypatch):
    monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", 0)
    Path("in").mkdir()
    for part, rows in enumerate([range(5), range(5, 300), range(300, 340)]):
        pq.write_table(
            pa.table({"n": rows, "x": [None if at % 7 == 0 else at % 5 / 2 for at in rows]}), f"in/{part}.parquet"
        )
    assert run("impute", "--input", "in", "--output", "out", "--method", "knn") == 0
    table = pq.read_table("out")
    assert (table["n"].to_pylist(), table["x"].null_count) == (list(range(340)), 0)


def test_fit_then_transform_with_provenance(run):
    with_gaps(synthetic_records(80)).to_csv("train.csv", index=False)
    new = with_gaps(synthetic_records(10, seed=3))
    new.to_csv("new.csv", index=False)
    assert (
        run("fit", "--input", "train.csv", "--model", "m", "--donors", "d", "--method", "knn", "--id", "record_id") == 0
    )
    assert run("transform", "--input", "new.csv", "--model", "m", "--output", "out.csv", "--provenance", "who.csv") == 0
    assert pd.read_csv("out.csv").notna().all().all()
    weights = pd.read_csv("who.csv").groupby(["record_id", "column"]).weight.sum()
    assert weights.tolist() == pytest.approx([1] * new.isna().sum().sum())
    assert run("transform", "--input", "new.csv", "--model", "m", "--output", "d", "--overwrite") == 2


@pytest.fixture
def records(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_gaps(synthetic_records(120)).to_csv("in.csv", index=False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("impute --output in.csv --overwrite", "is, contains or lies inside"),
        ("impute --output . --overwrite", "is, contains or lies inside"),
        ("impute --output out.csv --report in.csv --overwrite", "is, contains or lies inside"),
        ("impute --output old.csv", "--overwrite"),
        ("impute --output out.csv --exclude Age", "Did you mean 'age'"),
        ("impute --output out.csv --method lsii --set sed=1", "2 faults"),
        ("impute --output out.csv --set k", "KEY=VALUE"),
        ("impute --output out.csv --config none.yaml", "Cannot read the config"),
        ("impute --output out.csv --config old.csv", "setting: value"),
        ("impute --output out.csv --provenance p", "--id"),
        ("fit --model m", "--no-donors"),
        ("transform --model m --output out.csv", "no saved model"),
        ("evaluate --mechanism marr", "Did you mean 'mar'"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(records, capsys, words, message):
    Path("old.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main([*words.split(), "--input", "in.csv", "--quiet"]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(("config", "added"), [("prediction.yaml", "age_imputed"), ("inference.yaml", "_draw")])
def test_the_example_configs_run(records, config, added):
    flags = ["--config", str(ROOT / "conf" / config), "--set", "effort=fast", *["draws=2"] * (added == "_draw")]
    assert main(["impute", "--input", "in.csv", "--output", "out.csv", *flags]) == 0
    assert added in pd.read_csv("out.csv")


def test_one_config_serves_the_fit_and_the_fill(records):
    shared = ["--input", "in.csv", "--model", "m", "--config", str(ROOT / "conf" / "prediction.yaml")]
    assert main(["fit", *shared, "--method", "mean"]) == 0
    assert main(["impute", *shared, "--output", "out.csv", "--summary", "02:00.json"]) == 0
    assert json.loads(Path("02:00.json").read_text())["drift"]["rows"] == 120


def test_evaluate_and_profile_write_json(records):
    assert main(["evaluate", "--input", "in.csv", "--methods", "mean,em", "--summary", "e.json"]) == 0
    assert main(["profile", "--input", "in.csv", "--summary", "p.json"]) == 0
    assert [run["method"] for run in json.loads(Path("e.json").read_text())["ranking"]] == ["em", "mean"]
    assert json.loads(Path("p.json").read_text())["complete_rows"] == len(pd.read_csv("in.csv").dropna())


def test_a_catalog_table_in_and_out_on_the_callers_session(spark):
    spark.createDataFrame([(1.5, "a"), (None, "b"), (2.5, None)], "x double, y string").write.saveAsTable("holed")
    assert main(["impute", "--input", "table:holed", "--output", "table:whole", "--method", "mean"]) == 0
    assert sorted(map(tuple, spark.table("whole").collect())) == [(1.5, "a"), (2.0, "b"), (2.5, "a")]


def test_help_imports_nothing_heavy():
    script = (
        "import sys, lsi_spark.cli; lsi_spark.cli.parser(); print({'numpy', 'pandas', 'pyspark'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_only_the_users_own_cells_can_be_formulas(run):
    rows = ["=key,=1+1,@b,note", "-1,1.5,2.5,=A1", "+x,,2.5,-", "@y,2.5,,+z", "=z,3.5,4.5,"]
    flags = "--method", "knn", "--id", "=key", "--exclude", "note", "--provenance", "who.csv"
    impute(run, "\n".join(rows), *flags, "--set", "indicators=true", "header=true")
    filled, who = (pd.read_csv(name, dtype=str, keep_default_na=False) for name in ("out.csv", "who.csv"))
    assert list(filled) == ["=key", "=1+1", "@b", "note", "'=1+1_imputed", "'@b_imputed"]
    assert sorted(filled["=key"] + filled["note"]) == ["+x-", "-1=A1", "=z", "@y+z"]
    assert (set(who["'=key"]), set(who["column"])) == ({"'+x", "'@y"}, {"'=1+1", "'@b"})
    assert {"-1", "'=z"} <= set(who["donor"])
