"""No fill invents a code, a date or an identifier, and no measurement is taken for one."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lsi_spark
from lsi_spark.engines.local import LocalTable
from lsi_spark.pipeline.scan import scan_table
from lsi_spark.schema.cells import CellFormat
from lsi_spark.schema.evidence import PAIR
from lsi_spark.settings import Settings

ROWS = 400
rng = np.random.default_rng(0)
DAYS = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 3000, ROWS), "D")
ID, DATE, CATEGORY, NUMBER = "an id", "a date or time", "category", "number"


def among(*choices):
    return rng.choice(np.array(choices, object), ROWS)


def between(low, high):
    return rng.integers(low, high, ROWS)


def around(mean, spread):
    return rng.normal(mean, spread, ROWS).astype(int)


ROLES = [
    ("x", DAYS.strftime("%Y%m%d"), DATE),
    ("x", DAYS.strftime("%d%m%Y"), DATE),
    ("x", DAYS.strftime("%Y%m"), DATE),
    ("x", DAYS.strftime("%Y%m%d1430"), DATE),
    ("x", DAYS.strftime("%Y-%m"), DATE),
    ("x", among("01JAN2024", "15FEB2024"), DATE),
    ("AdmitDate", between(43_000, 45_000), DATE),
    ("x", between(10**6, 10**7), ID),
    ("x", np.repeat(between(10**7, 2 * 10**7)[:100], 4), ID),
    ("x", np.arange(ROWS) + 1001, ID),
    ("x", [f"P{at // 4:04}" for at in range(ROWS)], ID),
    ("x", among(*(f"{at:08x}-aaaa-bbbb-cccc-{at:012x}" for at in range(5))), ID),
    ("x", [f"Name{'abcdefgh'[at]}x" if at < 8 else None for at in range(ROWS)], ID),
    ("patient_id", between(1, 20), ID),
    ("USUBJID", among("01-701", "01-702", "01-703"), ID),
    ("hospital_number", around(60_000, 9000), ID),
    ("stay", np.arange(ROWS) // 4, ID),
    ("Postal Code", between(1000, 9999), ID),
    ("first_name", among("Ann", "Bo", "Cy", "Di", "Ed"), ID),
    ("redcap_repeat_instance", between(1, 5), "a key of the form"),
    ("x", among(80146002, 73761001, 430193006, 5880005), CATEGORY),
    ("x", among("038.9", "401.9", "428.0"), CATEGORY),
    ("x", among("01", "02", "05"), CATEGORY),
    ("ICD9_DGNS_CD_1", among(4019, 25000, 486, 2724), CATEGORY),
    ("diag_2", among(401.9, 250.01, 486), CATEGORY),
    ("condition_concept_id", among(*range(320_128, 400_000, 1000)), CATEGORY),
    ("PREV_WARDID", among(2, 7, 23), CATEGORY),
    ("marital_status", between(1, 6), CATEGORY),
    ("x", among("None", "1", "2", "3", "3", "2"), CATEGORY),
    ("x", among("-", "+", "++"), CATEGORY),
    ("x", among("500 Hz", "1000 Hz", "None"), CATEGORY),
    ("x", among("1A", "2A", "3A"), CATEGORY),
    ("x", among("5 mg", "1 g", "250 mg"), CATEGORY),
    ("x", ["05", *between(20, 90)[1:]], NUMBER),
    ("x", [f"{value:06.1f}" for value in rng.uniform(5, 900, ROWS)], NUMBER),
    ("x", around(250_000, 40_000), NUMBER),
    ("x", around(4500, 400) * 1000, NUMBER),
    ("x", [*among("suppressed", "Not Applicable")[:300], *between(10, 20)[:100]], NUMBER),
    ("total_cost", between(10**6, 10**7), NUMBER),
    ("stay", rng.geometric(0.05, ROWS), NUMBER),
    *((name, between(0, 9), NUMBER) for name in ("time_in_hospital", "num_procedures", "visit_number", "lipid")),
    *((name, around(500, 90), NUMBER) for name in ("CD4", "baseline_cd4", "age_at_dx", "days_to_date", "fluid")),
    *((name, around(90, 20) / 10, NUMBER) for name in ("psa_at_diagnosis", "hba1c_dx", "blood_Cd", "x_center")),
    ("x", between(1, 10**7), ID),
    ("PID", among("yes", "no"), CATEGORY),
    ("icd", between(0, 2), NUMBER),
    ("code_3", rng.normal(size=ROWS), NUMBER),
    *((name, around(1_100_000, 90_000), ID) for name in ("column_1", "_c0", "Unnamed: 0")),
    ("column_2", around(1_100_000, 90_000), NUMBER),
    ("column_1", around(250, 60) * 1000, NUMBER),
    ("column_1", around(60, 12), NUMBER),
    *((name, around(90, 14), NUMBER) for name in ("glucose_clinic", "hr_ward", "SbpHospital", "deaths_county")),
    ("pulse_clinic", between(60, 100), NUMBER),
    ("pain_ward", between(0, 11), NUMBER),
    *((name, between(101, 160), CATEGORY) for name in ("ward", "admit_ward", "birth_country", "study_site")),
    ("tumor_site", between(1, 9), CATEGORY),
    ("x", among("1:10", "1:20", "1:40"), CATEGORY),
    ("x", among("<1:40", "1:40", "1:160", "1:2560", "negative"), CATEGORY),
    ("x", among("1:160", "2:100", "5:250"), CATEGORY),
    ("x", among("1:10", "8:20", "12:40"), DATE),
    ("x", among("01:10", "01:20", "01:40"), DATE),
    ("x", among("120/80", "130/80", "140/90"), CATEGORY),
    ("x", [f"{high}/{low}" for high, low in zip(around(130, 20), around(80, 12), strict=True)], PAIR),
    ("x", [f"{value}{'H' * (value > 145)}{'L' * (value < 135)}" for value in around(140, 4).tolist()], NUMBER),
    ("x", [*around(300, 60)[:60], *among("Negative", "hemolyzed")[60:]], NUMBER),
    ("x", among("negative", "negative", "positive", "positive", "1"), CATEGORY),
]


@pytest.mark.parametrize(("name", "values", "role"), ROLES, ids=[f"{name}-{v[1]}" for name, v, _ in ROLES])
def test_the_role_of_a_csv_column_with_gaps(name, values, role):
    cells = [None if value is None or at % 10 == 9 else str(value) for at, value in enumerate(values)]
    table = LocalTable(pa.table({name: cells, "other": ["a"] * ROWS}))
    column = scan_table(table, CellFormat(text=True), Settings()).columns[0]
    assert (column.reason or column.role) == role


@pytest.mark.parametrize(
    ("codes", "dtype"),
    [([1, 2, 3, 9], pa.int64()), ([250.01, 401.9, 428.0, 486.0], pa.float32()), (range(61, 990, 23), pa.float64())],
)
def test_numbers_that_could_be_codes_are_filled_with_one_of_them(engine, codes, dtype):
    values = np.random.default_rng(1).choice(codes, ROWS)
    table = pa.table({"x": pa.array(values, mask=np.arange(ROWS) % 5 == 0).cast(dtype)})
    model = engine.fit(table, method="mean")
    assert set(engine.transform(model, table)["x"].to_pylist()) == set(table["x"].drop_null().to_pylist())
    assert "could as well be a code, so each fill is a value that it holds: x" in str(model.summary)


def test_round_whole_turns_that_off():
    frame = pd.DataFrame({"x": [1, 2, 3, 9] * 20 + [None]})
    assert lsi_spark.impute(frame, method="mean").x[80] == 3
    assert lsi_spark.impute(frame, method="mean", round_whole=False).x[80] == 3.75


def test_a_shareable_model_holds_no_rare_value():
    frame = pd.DataFrame({"x": [1, 2, 9] * 30 + [4] * 3, "y": np.random.default_rng(0).normal(size=93)})
    assert lsi_spark.fit(frame, method="mean").fitted.imputer.layout.columns[0].held == ("1", "2", "4", "9")
    assert lsi_spark.fit(frame, method="mean", shareable=True).fitted.imputer.layout.columns[0].held == ("1", "2", "9")


@pytest.mark.parametrize("labels", [np.arange(60) * 1.5, DAYS[:60].strftime("%Y-%m-%d")])
def test_a_categorical_is_a_category_whatever_it_holds(labels):
    frame = pd.DataFrame({"x": pd.Categorical([*labels, labels[7], None])})
    assert lsi_spark.impute(frame, method="mean").x[61] == labels[7]


def test_a_string_indexers_output_is_a_category(spark):
    frame = spark.createDataFrame([(0.0,), (0.0,), (1.0,), (5.0,)], "x double")
    model = lsi_spark.fit(frame.withMetadata("x", {"ml_attr": {"type": "nominal"}}), method="mean")
    assert model.summary.columns[0].role == "category"


def test_the_profile_gives_its_reasons_and_suggests_gap_words_but_not_sodium():
    profile = lsi_spark.profile(pd.DataFrame({"test": among("Na", "K", "None", "#NULL!"), "race": between(1, 5)}))
    assert profile.sentinels == {"test": ["#NULL!"]}
    assert "race: it is named as a group" in str(profile)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0.8", "1.1", "1.9", "0.6", "2.4"], NUMBER),
        (["0.8", "0.8", "1.1"], NUMBER),
        (["135", "141", "128", "139", "150"], NUMBER),
        (["<0.3", "0.8", "1.1", "<0.3", "1.9", ">15"], NUMBER),
        (["35", "trace", "120", "18", "positive", "64"], NUMBER),
        ([*map(str, range(101, 125)), ">125"], NUMBER),
        (["<0.01", "<0.02", "<0.03", "<0.04", ">9"], CATEGORY),
        (["1:16", "1:32", "1:64", "1:128", "1:256"], CATEGORY),
        (["1", "2", "1", "2", "1"], CATEGORY),
        (["K4X", "B7Q", "Z2M", "R9D", "T5W"], ID),
    ],
)
def test_role_of_text_column_with_few_results(cells, expected):
    table = pd.DataFrame({"x": pd.Series(cells)}, index=range(100))
    column = lsi_spark.fit(table, method="mean").summary.columns[0]
    assert (column.reason or column.role) == expected


@pytest.mark.parametrize(
    ("name", "counts", "expected"),
    [
        ("item", {0: 300, 1: 60, 2: 20, 3: 15, 7: 3, 9: 1}, [7, 9]),
        ("item", {1: 100, 2: 200, 8: 30, 9: 30}, [8, 9]),
        ("race", {1: 100, 2: 50, 3: 20, 9: 5}, [9]),
        ("item", {**dict.fromkeys(range(11), 20), 97: 1, 98: 2}, [97, 98]),
        ("item", dict.fromkeys(range(1, 10), 20), []),
        ("count", {0: 200, 1: 90, 2: 40, 3: 15, 4: 6, 5: 2, 7: 1}, []),
        ("count", {0: 200, 1: 400, 2: 300, 3: 150, 4: 70, 5: 30, 6: 11, 8: 1}, []),
        ("dose", {1: 50, 2: 50, 5: 50, 7: 50}, []),
    ],
)
def test_profile_suggests_codes_past_a_short_scale(name, counts, expected):
    table = pd.DataFrame({name: np.repeat(list(counts), list(counts.values()))})
    assert lsi_spark.profile(table).sentinels.get(name, []) == expected
