import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lsi_spark
from lsi_spark.errors import InputError, SettingsError
from tests.tables import Engine, arrow, correlated, scaled_error

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("n", np.arange(100) + 7, "an id"),
        ("n", RNG.choice(9_000_000, 100, replace=False) + 1_000_000, "an id"),
        ("patientId", RNG.integers(0, 60, 100), "an id"),
        ("admission_type_id", RNG.integers(0, 5, 100), "category"),
        ("uric_acid", RNG.integers(0, 60, 100), "number"),
        ("COVID", RNG.integers(0, 2, 100), "number"),
        ("n", [f"A{at}" for at in range(100)], "an id"),
        ("n", [f"2024-02-{1 + at % 9:02}" for at in range(100)], "a date or time"),
        ("n", [f"{1 + at % 9}/3/24" for at in range(100)], "a date or time"),
        ("n", [f"{1 + at % 9} Mar 2024" for at in range(100)], "a date or time"),
        ("n", [str(at % 4) for at in range(100)], "category"),
        ("n", [f"{value:.2f}" for value in RNG.normal(5, 1, 100)], "number"),
        ("n", pd.Categorical(RNG.integers(0, 5, 100)), "category"),
        ("n", [1, "a"] * 50, "nested, binary or of mixed types"),
    ],
)
def test_roles(name, values, role):
    (column,) = lsi_spark.fit(pd.DataFrame({name: values}), method="mean").summary.columns
    assert (column.reason or column.role) == role


def test_settings_override_roles():
    frame = pd.DataFrame(
        {"code": [1, 1, 9, None], "zip": [10, 20, 60, None], "aid": [1.5, 2, 3, None], "skip": [1.5, 2, 3, None]}
    )
    filled = lsi_spark.impute(
        frame, method="mean", categories="code", numbers="zip", predictors="aid", exclude=["skip"]
    )
    np.testing.assert_array_equal(filled.iloc[3], [1, 30, np.nan, np.nan])


def test_a_predictor_is_used_and_an_excluded_column_is_not():
    x = np.arange(40) * 0.5
    frame = pd.DataFrame({"x": x, "y": np.where(x == 3, np.nan, 2 * x + 0.25)})
    assert lsi_spark.impute(frame, method="linear", predictors="x").y[6] == pytest.approx(6.25)
    for role in ("exclude", "id", "outcome"):
        assert lsi_spark.impute(frame, method="linear", **{role: "x"}).y[6] == pytest.approx(frame.y.mean())


def test_whole_numbers_stay_whole_unless_asked():
    frame = pd.DataFrame({"a": [1.0, 2.0, 2.0, None]})
    assert lsi_spark.impute(frame, method="mean").a[3] == 2
    assert lsi_spark.impute(frame, method="mean", round_whole=False).a[3] == pytest.approx(5 / 3)


def test_bounds_codes_and_cells_that_stay_empty(engine):
    table = pa.table(
        {
            "sex": ["m", "f", "f", "f", "UNK", " "],
            "weeks": [None, 10.0, 30.5, None, 20.0, -999.0],
            "pressure": [300.5, 100.0, 500.0, None, 400.0, 200.0],
        }
    )
    model = engine.fit(
        table,
        method="median",
        bounds={"pressure": [None, 250]},
        missing_codes={"sex": "UNK", "weeks": [-999]},
        keep_empty={"weeks": {"sex": ["m"]}},
    )
    assert engine.transform(model, table).to_pydict() == {
        "sex": ["m", "f", "f", "f", "f", "f"],
        "weeks": [None, 10.0, 30.5, 20.0, 20.0, 20.0],
        "pressure": [300.5, 100.0, 500.0, 250.0, 400.0, 200.0],
    }
    assert engine.counts(model, table).items() >= {"filled": 5, "kept_empty": 1}.items()


def test_all_faults_come_together_with_suggestions():
    frame = correlated(20)[1]
    with pytest.raises(SettingsError, match=r"(?s)3 faults.*'method'.*'default'.*k must be"):
        lsi_spark.impute(frame, metod="lsi", effort="defualt", k=0)
    with pytest.raises(SettingsError, match=r"(?s)2 faults.*Did you mean 'x1'.*bounds"):
        lsi_spark.impute(frame, exclude="X1", bounds={"nothing": [0, 1]})
    with pytest.raises(SettingsError, match="x0_imputed"):
        lsi_spark.impute(frame.assign(x0_imputed=1), indicators=True)


def test_tables_past_the_limits_are_refused():
    with pytest.raises(InputError, match="10,000"):
        lsi_spark.impute(pd.DataFrame(np.zeros((1, 10_001))))
    with pytest.raises(SettingsError, match="10,000 levels"):
        lsi_spark.impute(pd.DataFrame({"code": np.arange(10_001)}), categories="code")


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.large)], indirect=True)
def test_five_thousand_columns(engine):
    truth, holed = correlated(150, columns=5000)
    assert scaled_error(engine.impute(arrow(holed), use_donors="never").to_pandas(), truth, holed) < 0.5


def test_pandas_keeps_any_labels_and_index():
    frame = pd.DataFrame([[1.5, 2.0, "a"], [None, 4.5, None], [2.5, None, "b"]], ["z", "z", "y"], ["v", "v", (1, 2)])
    expected = pd.DataFrame([[1.5, 2.0, "a"], [2.0, 4.5, "a"], [2.5, 3.25, "b"]], frame.index, frame.columns)
    pd.testing.assert_frame_equal(lsi_spark.impute(frame, method="mean"), expected)


def test_spark_keeps_repeated_names_metadata_and_nullability(spark):
    from pyspark.sql.types import DoubleType, LongType, StructField, StructType

    fields = [StructField("v", DoubleType(), True, {"comment": "mg"}), StructField("v", LongType(), False)]
    frame = spark.createDataFrame([(1.5, 1), (None, 1), (2.5, 2)], StructType(fields))
    filled = lsi_spark.impute(frame, method="mean")
    assert filled.schema == frame.schema
    assert [tuple(row) for row in filled.collect()] == [(1.5, 1), (2.0, 1), (2.5, 2)]


@pytest.mark.parametrize(
    "dtype", [pa.uint8(), pa.uint64(), pa.float16(), pa.decimal128(5, 1), pa.dictionary(pa.int8(), pa.int64())], ids=str
)
def test_arrow_types_come_back(dtype):
    def column(values):
        if pa.types.is_dictionary(dtype):
            return pa.array(values).dictionary_encode().cast(dtype)
        return (
            pa.array(np.float16(np.array(values, float)), from_pandas=True)
            if dtype == pa.float16()
            else pa.array(values, dtype)
        )

    filled = Engine(None).impute(pa.table({"a": column([2, 6, None])}), method="mean")["a"]
    assert (filled.type, filled.to_pylist()) == (dtype, [2, 6, 4])


def test_letter_case_makes_no_new_level_except_for_alleles(engine):
    sex = ["Male", "male", "male", "MALE", "female", "female", "female", None]
    table = pa.table(
        {"sex": sex, "gene": ["AA", "Aa", "Aa", "aa", "aa", "aa", "Aa", "aa"], "weeks": [None] * 5 + [8.5, 9.5, 9.5]}
    )
    model = engine.fit(table, method="mode", keep_empty={"weeks": {"sex": ["male"]}})
    filled = engine.transform(model, table).to_pydict()

    assert {c.name: c.levels for c in model.fitted.imputer.layout.columns if c.levels} == {
        "sex": ("male", "female"),
        "gene": ("aa", "Aa", "AA"),
    }
    assert filled["sex"] == [*sex[:-1], "male"]
    assert filled["weeks"] == [None] * 4 + [9.5, 8.5, 9.5, 9.5]
    assert engine.counts(model, table)["unknown_levels"] == 0
    assert model.summary.notes[-1].endswith("in: gene.")
