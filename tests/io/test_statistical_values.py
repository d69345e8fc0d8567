"""Dates, durations, labels and limits of SAS, Stata and SPSS files."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

from lsi_spark.cli import main
from lsi_spark.errors import InputError, OutputError
from lsi_spark.io.packages.limits import check_output_schema, check_output_values
from lsi_spark.schema.declared import Declared

DATE = datetime.date(2020, 7, 1)
TIMESTAMP = datetime.datetime(2020, 7, 1, 14, 30, 5, 123000)
DAYS = (DATE - datetime.date(1960, 1, 1)).days
SECONDS = (TIMESTAMP - datetime.datetime(1960, 1, 1)).total_seconds()
SPSS_DATE = (DATE - datetime.date(1582, 10, 14)).total_seconds()
SPSS_SECONDS = (TIMESTAMP - datetime.datetime(1582, 10, 14)).total_seconds()
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}
READERS = {"dta": pyreadstat.read_dta, "sav": pyreadstat.read_sav}
FORMAT_CASES = [
    *(("dta", name, DAYS, DATE) for name in ("%td", "%tdDD/NN/CCYY", "%-tdMon_dd,_CCYY", "%dD_m_Y")),
    ("dta", "%td", DAYS + 0.5, datetime.datetime(2020, 7, 1, 12)),
    ("dta", "%tcCCYY-NN-DD_HH:MM", round(SECONDS * 1000), TIMESTAMP),
    ("dta", "%tC", round(SECONDS * 1000) + 27_000, TIMESTAMP),  # 27 leap seconds from 1972 to 2016
    ("dta", "%tcHH:MM", 30_600_000, "08:30:00"),
    ("dta", "%tcHH:MM", round(SECONDS * 1000), TIMESTAMP),
    ("dta", "%tw", 60 * 52 + 26, DATE),
    ("dta", "%tmCCYY-NN", 60 * 12 + 6, DATE),
    ("dta", "%tq", 60 * 4 + 2, DATE),
    ("dta", "%th", -1, datetime.date(1959, 7, 1)),
    ("dta", "%ty", 2020, datetime.date(2020, 1, 1)),
    ("dta", "%9.2f", 1.5, 1.5),
    *(("sav", name, SPSS_DATE, DATE) for name in ("DATE11", "ADATE10", "EDATE10", "MOYR8", "QYR8", "WKYR10")),
    ("sav", "DATETIME23.2", SPSS_SECONDS, TIMESTAMP),
    ("sav", "TIME10", 89 * 3600, "89:00:00"),
    ("sav", "DTIME14.2", -90_000.25, "-25:00:00.250000"),
    ("sav", "WKDAY9", 3, 3),
    *(("xpt", name, DAYS, DATE) for name in ("DATE9.", "MONYY7.", "YYQ6.", "WORDDATE18.", "E8601DA10.", "YEAR4.")),
    *(("xpt", name, SECONDS, TIMESTAMP) for name in ("DATETIME20.", "DTDATE9.", "E8601DZ25.", "TOD8.")),
    ("xpt", "TIME8.", 89 * 3600, "89:00:00"),
    ("xpt", "MMSS5.", 90, "00:01:30"),
    ("xpt", "BEST12.", DAYS, DAYS),
]


def run_impute(input_path, output_path, *arguments):
    paths = ["--input", str(input_path), "--output", str(output_path)]
    return main(["impute", *paths, "--method", "mean", "--quiet", *arguments])


def save_column(path, values, **options):
    WRITERS[path.suffix[1:]](pd.DataFrame({"x": np.array(values, float)}), path, **options)
    return path


@pytest.mark.parametrize(("suffix", "display_format", "stored", "expected"), FORMAT_CASES)
def test_display_format_gives_type_and_survives_output(local, tmp_path, suffix, display_format, stored, expected):
    path = save_column(tmp_path / f"in.{suffix}", [stored, np.nan], variable_format={"x": display_format})

    table = local.table(path)

    assert table["x"].to_pylist() == [expected, None]
    if suffix in READERS:
        local.write(table, tmp_path / f"out.{suffix}")
        frame, metadata = READERS[suffix](tmp_path / f"out.{suffix}", disable_datetime_conversion=True)
        np.testing.assert_array_equal(frame["x"], [stored, np.nan])
        assert metadata.original_variable_types["x"] == display_format


@pytest.mark.parametrize("display_format", ["%tw", "%tm", "%tq", "%th", "%td"])
def test_stata_periods_agree_with_pandas(local, tmp_path, display_format):
    path = save_column(tmp_path / "in.dta", range(-110, 110), variable_format={"x": display_format})

    assert local.columns(path)["x"] == pd.read_stata(path)["x"].dt.date.tolist()


def test_spss_times_and_metadata_are_not_imputed_or_changed(engine, tmp_path):
    frame = pd.DataFrame({"stay": [189 * 3600.0] * 3 + [60, np.nan], "month": [SPSS_DATE] * 4 + [np.nan]})
    frame["dose"] = [1, 2, 3, np.nan, 2]
    options = {
        "variable_format": {"stay": "TIME10", "month": "MOYR8", "dose": "F5.1"},
        "column_labels": {"dose": "d" * 256},
        "variable_measure": {"dose": "ordinal"},
    }
    pyreadstat.write_sav(frame, tmp_path / "in.sav", **options)

    assert run_impute(tmp_path / "in.sav", tmp_path / "out.sav", "--engine", "spark" if engine.spark else "local") == 0

    actual, metadata = pyreadstat.read_sav(tmp_path / "out.sav", disable_datetime_conversion=True)
    pd.testing.assert_frame_equal(actual, frame.fillna({"dose": 2}))
    assert metadata.original_variable_types == options["variable_format"]
    assert metadata.column_names_to_labels["dose"] == "d" * 256
    assert metadata.variable_measure["dose"] == "ordinal"


def test_long_duration_is_text_in_stata(local, tmp_path):
    columns = {"stay": [datetime.timedelta(hours=89)], "dose_time": [datetime.time(8, 30)]}

    local.write(columns, tmp_path / "out.dta")

    assert pyreadstat.read_dta(tmp_path / "out.dta")[0].iloc[0].tolist() == ["89:00:00", datetime.time(8, 30)]


@pytest.mark.parametrize(
    ("suffix", "display_format", "stored"),
    [("sav", "DATE11", 7e11), ("dta", "%tm", 1e30), ("xpt", "DATE9.", -1e7), ("dta", "%tbward", 5)],
)
def test_unreadable_date_is_refused_by_column(local, tmp_path, suffix, display_format, stored):
    path = save_column(tmp_path / f"in.{suffix}", [0, stored], variable_format={"x": display_format})

    with pytest.raises(InputError, match="column 'x'"):
        local.read(path)


@pytest.mark.parametrize(
    ("code", "label", "arguments", "expected"),
    [
        (-1, "Missing", [], [25, 25]),
        (999, "999. Don't know/Refused", [], [25, 25]),
        (-1, "Not applicable", [], [-1, 25]),
        (60, "Missing all teeth", [], [60, 32]),
        (60, "60 or more", [], [60, 32]),
        (25, "Not sure", [], [25, 25]),
        (-5, "Missing", ["--set", "missing_codes={x: [99]}"], [-5, 19]),
    ],
)
def test_only_a_code_labelled_as_no_measurement_is_left_out_of_the_mean(tmp_path, code, label, arguments, expected):
    values = [10, 20, 30, 40, code, np.nan]
    path = save_column(tmp_path / "in.dta", values, variable_value_labels={"x": {code: label}})

    assert run_impute(path, tmp_path / "out.csv", *arguments) == 0

    assert pd.read_csv(tmp_path / "out.csv")["x"].tolist()[-2:] == expected


def test_values_at_stata_limits_are_written_without_loss(local, tmp_path):
    table = pa.table({"note": ["a" * 3000, None], "str10": pa.array([2**31 - 1, 1], pa.int32())})

    local.write(table, tmp_path / "out.dta")

    assert pd.read_stata(tmp_path / "out.dta").to_dict("list") == {"note": ["a" * 3000, ""], "vstr10": [2**31 - 1, 1]}


@pytest.mark.parametrize(
    ("output_format", "declared", "message"),
    [
        ("dta", Declared(label="é" * 81), "variable label"),
        ("sav", Declared(label="é" * 129), "variable label"),
        ("sav", Declared(value_labels=((1, "é" * 61),)), "value label"),
        ("dta", Declared(value_labels=((3e9, "large"),)), "32-bit integer"),
        ("dta", Declared(value_labels=((0.5, "half"),)), "32-bit integer"),
    ],
)
def test_label_over_a_limit_is_refused_by_column(output_format, declared, message):
    schema = pa.schema([declared.field("dose", pa.float64())])

    check_output_schema(schema, "parquet")
    with pytest.raises(OutputError, match=f"'dose' .*{message}"):
        check_output_schema(schema, output_format)


@pytest.mark.parametrize(
    ("suffix", "value"),
    [("dta", -np.inf), ("dta", "a\0b"), ("sav", "é" * 16_384), ("xlsx", "a" * 32_768)],
    ids=["infinity", "nul", "bytes", "characters"],
)
def test_value_over_a_limit_is_refused_by_column(local, tmp_path, suffix, value):
    with pytest.raises(OutputError, match="'dose'"):
        local.write({"dose": [value]}, tmp_path / f"out.{suffix}")


def test_draws_count_towards_the_row_limit_of_a_sheet():
    table = pa.table({"dose": pa.nulls(600_000)})

    check_output_values(table, "xlsx")
    with pytest.raises(OutputError, match="1,200,000 rows"):
        check_output_values(table, "xlsx", draw_count=2)
