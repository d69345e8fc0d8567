"""Keys, refusals before the fit, and one state of the input for all of a job's passes."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lsi_spark
from lsi_spark import io
from lsi_spark.cli import commands, filling, main
from lsi_spark.cli.preflight import check_keys_present
from lsi_spark.cli.selecting import read_clock_literals, replace_clock_functions
from lsi_spark.engines.local import LocalTable
from lsi_spark.errors import InputError
from lsi_spark.schema.cells import TYPED, CellFormat
from lsi_spark.settings import Settings
from tests.nights import Nightly, night

TEXT = CellFormat(text=True)


def check_key(values, cell_format, kind):
    placement = io.Placement("merge", ids=("key",)) if kind == "merge" else io.Placement("partitions")
    destination = io.Destination("out", placement, "parquet", False, ("key",) if kind == "partition" else ())
    settings = Settings(missing_codes={"key": [-99]})
    check_keys_present(LocalTable(pa.table({"key": values})), cell_format, destination, settings, None)


@pytest.mark.parametrize("kind", ["merge", "partition"])
@pytest.mark.parametrize(
    ("values", "cell_format"),
    [
        (["a", None], TYPED),
        (["a", " "], TYPED),
        (["a", "__HIVE_DEFAULT_PARTITION__"], TYPED),
        ([1.0, np.nan], TYPED),
        ([1, -99], TYPED),
        ([pd.Timestamp("2024-03-01").date(), None], TYPED),
        (["a", "NA"], TEXT),
        (["a", "#N/A"], TEXT),
    ],
)
def test_missing_key_is_refused(values, cell_format, kind):
    check_key(values[:1], cell_format, kind)
    with pytest.raises(InputError, match=f"{kind} key 'key' is missing in 1 of"):
        check_key(values, cell_format, kind)


@pytest.mark.parametrize("word", ["NA", "unknown"])
def test_typed_label_can_be_a_partition_but_not_an_id(word):
    check_key(["EU", word], TYPED, "partition")
    with pytest.raises(InputError, match="is missing"):
        check_key(["R1", word], TYPED, "merge")


def test_missing_partition_key_leaves_the_output_unchanged(spark, tmp_path, capsys):
    night("a", range(4)).to_parquet(tmp_path / "out", partition_cols=["day"])
    expected_files = sorted(tmp_path.glob("out/*/*"))
    assert Nightly(tmp_path)(night(["b", None], [5, 6]), tmp_path / "out", "--mode", "partitions") == 2
    assert "partition key 'day' is missing in 1 of" in capsys.readouterr().err
    assert sorted(tmp_path.glob("out/*/*")) == expected_files


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        ({"lab": [1.5, None], "extra": [1, 2]}, ["--output", "out", "--mode", "append"], "lacks the column 'extra'"),
        ({"lab": [1.5, None], "day": ["a", ""]}, ["--output", "new", "--partition-by", "day"], "key 'day' is missing"),
        ({"lab": [1.5, np.inf]}, ["--output", "out.dta"], "The column 'lab'"),
    ],
)
def test_refusal_comes_before_the_fit(spark, tmp_path, monkeypatch, capsys, columns, flags, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(filling, "fit_table", lambda *_, **__: pytest.fail("The fit started."))
    pd.DataFrame(columns).to_parquet("in.parquet")
    (tmp_path / "out").mkdir()
    pd.DataFrame({"lab": [1.5], "lab_imputed": [False]}).to_parquet("out/part.parquet")
    assert main(["impute", "--input", "in.parquet", *flags]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert "lab_imputed" not in error


def test_censored_result_in_a_numeric_output_names_the_column_and_remedy(spark, tmp_path, monkeypatch, capsys):
    def append_csv(text, output):
        (tmp_path / "in.csv").write_text(text)
        return main(["transform", "--input", "in.csv", "--model", "model", "--output", output, "--mode", "append"])

    monkeypatch.chdir(tmp_path)
    lsi_spark.fit(pd.DataFrame({"egfr": np.arange(120) % 30 + 60}), method="mean").save("model")
    for output, value in (("numeric", 72.5), ("text", "<60")):
        (tmp_path / output).mkdir()
        pd.DataFrame({"egfr": [value]}).to_parquet(f"{output}/earlier.parquet")
    assert append_csv("egfr\n70\n<60\n", "numeric") == 2
    error = capsys.readouterr().err
    assert "'egfr' is double, but is text" in error
    assert "--where" in error
    assert "<60" not in error
    for output, expected in (("numeric", {70.0, 72.5}), ("text", {"70", "<60"})):
        assert append_csv("egfr\n70\n", output) == 0
        assert set(pd.read_parquet(output).egfr) == expected


def test_clock_functions_become_literals_of_one_instant(spark):
    literals = read_clock_literals(spark)
    condition = "day >= date_sub(CURRENT_DATE, 2) AND at < now( ) AND note != 'it\\'s now()' AND `now()` AND t.now"
    expected = condition.replace("CURRENT_DATE", f"({literals['curdate']})").replace("now( )", f"({literals['now']})")
    assert replace_clock_functions(condition, [], lambda: literals) == expected
    assert replace_clock_functions("current_date > 0", ["Current_Date"], lambda: literals) == "current_date > 0"
    same_instant = (
        "to_date(now()) = current_date() AND unix_seconds(current_timestamp) = unix_timestamp() "
        "AND to_date(localtimestamp()) = curdate()"
    )
    assert spark.range(1).where(replace_clock_functions(same_instant, [], lambda: literals)).count() == 1


@pytest.mark.parametrize("command", ["transform", "fit"])
def test_table_that_changes_between_passes_commits_nothing(spark, tmp_path, monkeypatch, capsys, command):
    def append_late_rows(*arguments, **keywords):
        result = first_pass(*arguments, **keywords)
        spark.sql(f"INSERT INTO feed_{command} VALUES (2, 90, 90, 'b')")
        return result

    module, name = (filling, "_plan_output") if command == "transform" else (commands, "fit_table")
    first_pass = getattr(module, name)
    monkeypatch.setattr(module, name, append_late_rows)
    Nightly(tmp_path)
    spark.sql(f"CREATE TABLE feed_{command} PARTITIONED BY (day) AS SELECT 1L id, 1.5D lab, 61.5D pulse, 'a' day")
    flags = {
        "transform": ["--model", f"{tmp_path}/model", "--output", f"{tmp_path}/out", "--mode", "append"],
        "fit": ["--model", f"{tmp_path}/out", "--method", "mean"],
    }
    assert main([command, "--input", f"table:feed_{command}", *flags[command]]) == 2
    assert "changed while it was being read" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
