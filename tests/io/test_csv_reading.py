import csv
import gzip
import random
import subprocess
import sys
import traceback

import pytest

from lsi_spark.errors import InputError
from lsi_spark.io.csv import reader
from lsi_spark.io.spark import ordering

CLEAN = "id,age,ward\n00501,1.50,1D\n9007199254740993123,, None \n3,NA,?\n"
CELLS = {"id": ["00501", "9007199254740993123", "3"], "age": ["1.50", None, "NA"], "ward": ["1D", " None ", "?"]}
SAME_TABLE = {
    "clean": ("a.csv", CLEAN, {}),
    "semicolons": ("a.csv", CLEAN.replace(",", ";"), {}),
    "tabs": ("a.txt", CLEAN.replace(",", "\t"), {}),
    "pipes": ("a.psv", CLEAN.replace(",", "|"), {}),
    "windows": ("a.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n").rstrip(), {}),
    "old mac": ("a.csv", CLEAN.replace("\n", "\r"), {}),
    "gzip": ("a.csv.gz", gzip.compress(CLEAN.encode()), {}),
    "blank lines": ("a.csv", CLEAN.replace("\n", "\n\n") + "  \n", {}),
    "title": ("a.csv", "Ward 7, January\n\n" + CLEAN, {}),
    "padded title": ("a.csv", "Ward 7,,\n,,\n" + CLEAN, {}),
    "stated title": ("a.csv", 'a,"b,c\n' + CLEAN, {"skip_rows": 1}),
    "comments": ("a.csv", '#Id,Age,Ward\n#1,1,1\n# a "lone quote; and|more\n\n' + CLEAN, {}),
    "notes": ("a.csv", CLEAN + '"---"\n"Dataset: made up"\nSource: wards, clinics, homes\n1\n', {}),
    "padded notes": ("a.csv", CLEAN + ",,\nExported by the ward,,\n* in years,,", {}),
    "row count": ("a.txt", CLEAN.replace(",", "\t") + "\n(3 rows affected)\n", {}),
    "utf-16": ("a.csv", CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "odd name": ("a [1] 100%.export", CLEAN, {"input_format": "csv"}),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_each_form_gives_the_cells_as_typed(engine, saved, form):
    name, content, settings = SAME_TABLE[form]
    assert engine.columns(saved(content, name), **settings) == CELLS


@pytest.mark.parametrize(("breaks", "line_end"), [("", "\n"), ("\n", "\n"), ("\r\n", "\r\n")])
def test_random_cells_survive_quoting(engine, tmp_path, breaks, line_end):
    draw = random.Random(0)
    rows = [["".join(draw.choices('a"",;\\ #\'é\t' + breaks, k=draw.randrange(5))) for _ in "xyz"] for _ in range(2000)]
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator=line_end).writerows([["x", "y", "z"], *rows])
    read = engine.table(tmp_path / "a.csv", header=True, separator=",").to_pylist()
    assert [list(row.values()) for row in read] == [[cell or None for cell in row] for row in rows]


def test_a_row_of_gaps_is_a_row(engine, saved):
    assert engine.columns(saved("a\tb\n5\t2\n\t\n3\t4\n", "a.tsv")) == {"a": ["5", None, "3"], "b": ["2", None, "4"]}


def test_a_header_alone_gives_no_rows(engine, saved):
    assert engine.columns(saved("a,b")) == {"a": [], "b": []}


def test_names_are_made_unique(engine, saved):
    table = engine.table(saved("a,A,, b.c ,a_2\n1,2,3,4,5\n"))
    assert table.to_pylist() == [{"a": "1", "A_3": "2", "column_3": "3", "b.c": "4", "a_2": "5"}]


def test_a_typed_name_never_gives_way_to_a_made_one(engine, saved):
    table = engine.table(saved("a,b,,Column_3\n1,2,3,4\n"))
    assert table.to_pylist() == [{"a": "1", "b": "2", "column_3_2": "3", "Column_3": "4"}]


@pytest.mark.parametrize("most_united", [48, 1])
def test_a_folder_is_read_in_name_order(engine, saved, tmp_path, monkeypatch, most_united):
    monkeypatch.setattr(ordering, "MOST_UNITED_FILES", most_united)
    for index, rows in enumerate([range(2), range(2, 50), range(0), range(50, 60)]):
        saved("n,x\n" + "".join(f"{row},y\n" for row in rows), f"in/{index}.csv")
    saved("", "in/00.csv")
    saved("", "in/_SUCCESS")
    assert engine.columns(tmp_path / "in")["n"] == [str(row) for row in range(60)]


@pytest.mark.parametrize(
    ("content", "separator", "decimal", "header"),
    [
        ("a;b\n1,5;2,25\n3;4,5\n", ";", ",", ("a", "b")),
        ("1,5;2,25\n3,5;4,5\n", ";", ",", None),
        ('a,b\n"1,5",7\n', ",", ",", ("a", "b")),
        ('a,b\n"1,500",7.25\n', ",", ".", ("a", "b")),
        ("a,b\n1.234,7\n", ",", ".", ("a", "b")),
        ("weight, kg;height, m\n70,5;1,8\n", ";", ",", ("weight, kg", "height, m")),
        ("a,b\nx|1|2,5\nx|3|4,6\n", ",", ".", ("a", "b")),
        ("P001,F,<5,?\nP002,F,7,3\nP003,M,8,4\n", ",", ".", None),
        ("5,,,\n7,2,3,4\n", ",", ".", None),
        ("NA,K\n140,4.1\n", ",", ".", ("NA", "K")),
        ("sex,ward\nF,east\nM,west\n", ",", ".", ("sex", "ward")),
        ("age\n40\n50\n", ",", ".", ("age",)),
        ("#id,age\nP1,40\nP2,50\n", ",", ".", ("#id", "age")),
        ("## made up\n#sex,ward\nF,east\nM,west\n", ",", ".", ("#sex", "ward")),
        ("#,age\n#1,40\n#2,50\n", ",", ".", ("#", "age")),
        ("a;b\n1,5 %;2,50 €\n3,5 %;4,25 €\n", ";", ",", ("a", "b")),
        ("a;b\n1,5;2.5 mg\n3,5;none\n", ";", ",", ("a", "b")),
    ],
)
def test_the_dialect_is_settled(local, saved, content, separator, decimal, header):
    dialect = local.read(saved(content)).dialect
    assert (dialect.separator, dialect.decimal, dialect.header) == (separator, decimal, header)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "Ward 7,,,,\nnot,for,,wider,use\nname,job,age,kids,born\nA,x,69,y,1947-01-08\nB,z,60,n,1956-10-21\n",
            "line 3",
        ),
        ("a,b\n1,2\nSECRET,2,3\n4,5\n", "Line 3 .* 3 cell"),
        ('a,b\n"x\ny",2\n\nSECRET\n4,5\n', "Line 5 .* 1 cell"),
        ('a,b\n1,2\n3,"SECRET\n4,5\n', "quote on line 3"),
        (b"a,b\n" + b"1,2\n" * 5000 + b"SECRET\xe9,3\n", "Line 5002 .* Set encoding"),
        ("a,b\nSECRET,2\n".encode("utf-16-le"), "Set encoding"),
        ("SECRET,2019,2021\nx,1,2\ny,3,4\n", "Set header"),
        ("SECRET report,,,\n1,5,3,9\n4,4,6,2\n", "skip_rows"),
        ("0,1,2\n5,3,8\n", "Set header"),
        ("SECRET,F\nother,F\n", "Set header"),
        ("a,b,c\nSECRET,1,2,3\ny,4,5,6\n", "skip_rows"),
        ("weight\n70,5\n80,1\n", "separator"),
        ("a;b\n1,234;SECRET\n", "Set decimal"),
        ("a;b\n1,5;2.5\n", "Set decimal"),
        ("a;b|c\nd;e|f\n", "Set separator"),
        ("1 2 3\n4 5 6\n", "separator=space"),
        ("age\n40\n\n50\n", "Line 3 .* gap"),
        ("\n", "is empty"),
        ("a,b,c\n1,2,3\n4,5,6\nSECRET,7", "Line 4 .* 2 cell"),
        ("name,age\nAl Bo,2\nCy Do,5\nSECRET Name", "Line 4 .* 1 cell"),
        ("a,b\n1,2\nNote: SECRET\n4,5\n", "Line 3 .* 1 cell"),
    ],
    ids=lambda value: value[:20],
)
def test_a_doubtful_file_is_refused_without_its_cells(local, saved, content, message):
    path = saved(content)
    with pytest.raises(InputError, match=message) as caught:
        local.read(path)
    assert "SECRET" not in "".join(traceback.format_exception(caught.value)).replace(str(path), "")


def test_lines_that_were_passed_over_are_counted(local, saved):
    source = local.read(saved("# one\n# two\na,b\n1,2\nWard seven,\n3,4\n,\n\nSource: us\nAsk for more,\n* twice\n"))
    assert source.data.to_pydict() == {"a": ["1", "Ward seven", "3"], "b": ["2", None, "4"]}
    assert [note.split(": ")[1] for note in source.dialect.notes] == ["2.", "3."]


@pytest.mark.parametrize("cell", ["x" * 101, '"' + "x\n" * 51 + '"'], ids=["one line", "many lines"])
def test_a_cell_past_the_limit_is_refused(local, saved, monkeypatch, cell):
    monkeypatch.setattr(reader, "LONGEST_LINE", 100)
    with pytest.raises(InputError, match="100 characters"):
        local.read(saved(f"a,b\n1,{cell}\n"))


def test_spark_refuses_a_ragged_row_too(on_spark, saved):
    with pytest.raises(InputError, match="Line 4"):
        on_spark.read(saved("a,b\n1,2\n3,4\n5\n"))


def test_settings_resolve_doubts(local, saved):
    source = local.read(saved("0 1\n1,234 7\n"), separator="space", header=True, decimal=",")
    assert (source.data.to_pydict(), source.dialect.decimal) == ({"0": ["1,234"], "1": ["7"]}, ",")


def test_broken_inputs_are_named(local, saved, tmp_path):
    saved("a,b\n1,2\n", "in/1.csv")
    saved("b,a\n1,2\n", "in/2.csv")
    for path, message in {
        tmp_path / "in": "header of .*2.csv differs",
        tmp_path / "absent.csv": "does not exist",
        saved(gzip.compress(CLEAN.encode())[:-12], "cut.csv.gz"): "cut short",
        saved("PK", "book.zip"): "input_format",
        "table:labs": "--engine spark",
    }.items():
        with pytest.raises(InputError, match=message):
            local.read(path)


def test_the_layer_imports_neither_spark_nor_torch():
    check = "import sys, lsi_spark.io; assert not {'pyspark', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
