"""pivot writes no value that the events do not support."""

import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark.errors import InputError, SettingsError
from tests.tables import arrow, collected

COLUMNS = {"patient": "id", "time": "hour", "variable": "test", "value": "value"}
VISITS = ["Baseline", "Week 4", "Week 12"]


def make_events(values, **columns):
    return pd.DataFrame({"id": 1, "hour": range(len(values)), "test": "crp", "value": values} | columns)


def get_columns(events, engine=None, **options):
    """Return the pivoted columns but the patient's, as lists in order of time with None for a null."""
    if engine and engine.spark:
        wide = collected(lsi_spark.pivot(engine.frame(arrow(events)), **COLUMNS | options)).to_pandas()
    else:
        wide = lsi_spark.pivot(events, **COLUMNS | options)
    wide = wide.sort_values(["id", "hour"]).drop(columns="id")
    return wide.astype(object).where(wide.notna(), None).to_dict("list")


def test_untimed_units_and_operators_on_both_engines(engine):
    rows = [
        (1, 0, "glucose", 99.0, 0, "mg/dL", None),
        (1, 0, "glucose", 5.5, 0, "mmol/L", 4172703),
        (1, 1, "glucose", 30.0, 0, "mmol/L", 4172704),
        (1, None, "glucose", 400.0, 0, "mg/dL", 0),
        (1, None, "height", 170.0, 8582, "cm", 0),
        (2, 5, "glucose", 90.0, 0, "mg/dL", 0),
        (2, None, "height", 180.0, 8582, "centimetre", 0),
    ]
    names = [*COLUMNS.values(), "unit_concept_id", "unit_source_value", "operator_concept_id"]

    assert get_columns(pd.DataFrame(rows, columns=names), engine) == {
        "hour": [0, 1, None, 5],
        "glucose (mg/dl)": [99, None, 400, 90],
        "glucose (mmol/l)": ["5.5", ">30", None, None],
        "height": [170, 170, 170, 180],
    }


def test_untimed_result_is_not_copied_to_timed_rows():
    rows = [(1, 0, "crp", "1"), (2, 0, "sex", "M"), (2, None, "sex", "F"), (2, 2, "pH", "7"), (2, None, "crp", "9")]

    assert get_columns(pd.DataFrame(rows, columns=list(COLUMNS.values())), every=1) == {
        "hour": [0, 0, 1, 2, None],
        "crp": [1, None, None, None, 9],
        "pH": [None, None, None, 7, None],
        "sex": [None, "M", None, None, "F"],
    }


@pytest.mark.parametrize("name", ["ResultUnit", "Result Units", "UOM", "valueuom", "UnitOfMeasure", "LBSTRESU"])
def test_unit_column_is_found_by_name(name):
    events = make_events([99.0, 5.5], hour=0, **{name: ["mg/dL", "mmol/L"]})

    assert get_columns(events) == {"hour": [0], "crp (mg/dl)": [99], "crp (mmol/l)": [5.5]}


@pytest.mark.parametrize("name", ["CareUnit", "first_care_unit", "community", "patientunitstayid"])
def test_other_column_is_not_taken_for_the_unit(name):
    assert get_columns(make_events([1.0, 3.0], hour=0, **{name: ["a", "b"]})) == {"hour": [0], "crp": [2]}


def test_one_of_several_unit_columns_must_match_the_value():
    events = make_events([1.0, 3.0], amount=[1.0, 3.0], amountuom=["ml", "l"], rateuom=["ml/h", "l/h"])

    assert list(get_columns(events, value="amount")) == ["hour", "crp (l)", "crp (ml)"]
    with pytest.raises(SettingsError, match="Set unit"):
        get_columns(events)


@pytest.mark.parametrize(
    ("name", "operators"),
    [
        ("OPERATOR_CONCEPT_ID", [4171756, 4171754, 4172704, 4171755, 4172703, np.nan]),
        ("result_modifier", ["LT", "LE", "GT", "GE", "EQ", "NI"]),
        ("Comparator", ["<", "<=", ">", "≥", "=", None]),
        ("operator", ["<", "≤", ">", ">=", "A. Nurse", ""]),
    ],
)
def test_operator_marks_a_limit(name, operators):
    events = make_events([0.5] * 6, **{name: operators})

    assert get_columns(events)["crp"] == ["<0.5", "<=0.5", ">0.5", ">=0.5", "0.5", "0.5"]


def test_unknown_operator_concept_is_refused():
    with pytest.raises(InputError, match="operator_concept_id"):
        get_columns(make_events([5.0], operator_concept_id=123))


def test_source_text_marks_a_limit_only_where_its_number_is_the_value():
    events = make_events([5.0, 7.0, 12.0], text=["<5", "<10", "12"])

    assert get_columns(events, value=["value", "text"])["crp"] == ["<5", "7", "12"]


def test_concept_ids_are_not_averaged():
    events = make_events([np.nan] * 3, hour=[0, 0, 1], value_as_concept_id=[9189, 9191, 0])

    assert get_columns(events, value=["value", "value_as_concept_id"])["crp"] == ["9191", None]


@pytest.mark.parametrize(
    ("combine", "expected"),
    [
        ("first", ["12", ">90", "<5", "<5", "1"]),
        ("last", ["<5", "8", ">90", "<5", "2"]),
        ("min", ["<5", "8", "<5", "<5", "1"]),
        ("max", ["12", ">90", ">90", "<5", "2"]),
        ("sum", ["<=17", ">=98", None, "<5", "3"]),
    ],
)
def test_limit_takes_part_in_combining_a_step(combine, expected):
    events = make_events(["12", "<5", ">90", "8", "<5", ">90", "<5", None, "1", "2"])

    assert get_columns(events, every=2, combine=combine)["crp"] == expected


def test_sum_of_a_step_without_values_is_null():
    events = make_events([100.0, 250.0, np.nan, 80.0], hour=[1, 5, 30, 80])

    assert get_columns(events, every=24, combine="sum")["crp"] == [350, None, None, 80]


def test_ordered_categorical_time_keeps_its_order():
    visits = pd.Categorical(VISITS[::-1], VISITS, ordered=True)

    assert get_columns(make_events([3.0, 2.0, 1.0], hour=visits)) == {"hour": VISITS, "crp": [1, 2, 3]}
