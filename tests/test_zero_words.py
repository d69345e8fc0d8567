"""A word among numbers is overwritten only if it cannot mean 0, and is read as 0 only on evidence."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import lsi_spark
from lsi_spark.cli import main
from tests.tables import arrow

ROW_COUNT = 400
ZERO, MISSING, UNKNOWN = "zero", "missing", "unknown"
GENERATORS = {
    "drinks": lambda rng: rng.integers(1, 25, ROW_COUNT),
    "grade": lambda rng: rng.integers(1, 6, ROW_COUNT),
    "children": lambda rng: rng.integers(0, 5, ROW_COUNT),
    "dose": lambda rng: rng.choice([500, 850, 1000], ROW_COUNT),
    "ethanol": lambda rng: rng.lognormal(5, 0.6, ROW_COUNT).round(),
    "basophils": lambda rng: np.where(rng.random(ROW_COUNT) < 0.6, 1, rng.integers(2, 16, ROW_COUNT)) / 10,
    "sodium": lambda rng: rng.normal(140, 4, ROW_COUNT).round(),
    "age": lambda rng: rng.integers(20, 90, ROW_COUNT),
    "cycle_count": lambda rng: rng.normal(28, 3, ROW_COUNT).round(1),
}


def make_table(generator, word, predictor=None, has_nulls=True, word_fraction=0.5):
    """Return a table whose column x has `word`. The predictor follows x with 0 or with the true value in those rows."""
    rng = np.random.default_rng(0)
    values = GENERATORS[generator](rng)
    word_mask = rng.random(ROW_COUNT) < word_fraction
    labels = pd.Series([f"{value:g}" for value in values]).mask(word_mask, word)
    signal = {ZERO: np.where(word_mask, 0, values), MISSING: values, None: 0}[predictor]
    null_mask = (rng.random(ROW_COUNT) < 0.2) & has_nulls
    return pd.DataFrame({"x": labels.mask(null_mask), "y": signal + rng.normal(0, values.std() / 3, ROW_COUNT)})


def get_meaning(table, word, **settings):
    """Return how a fit treats `word` in column x, from the values that it writes."""
    model = lsi_spark.fit(table, method="mean", round_whole=False, impute_structural=True, **settings)
    if (model.transform(table).x[table.x == word] != word).all():
        return MISSING
    imputed = float(model.transform(table[:1].assign(x=pd.array([None], "str"))).x[0])
    numbers = pd.to_numeric(table.x, errors="coerce")
    means = {ZERO: numbers.mask(table.x == word, 0).mean(), UNKNOWN: numbers.mean()}
    return next(meaning for meaning, mean in means.items() if imputed == pytest.approx(mean, abs=0.06))


@pytest.mark.parametrize(
    ("generator", "word", "options", "expected"),
    [
        ("drinks", "None", {}, ZERO),
        ("drinks", "NONE", {"predictor": ZERO, "word_fraction": 0.05}, ZERO),
        ("drinks", "None", {"has_nulls": False}, ZERO),
        ("grade", "-", {"predictor": ZERO}, ZERO),
        ("children", "\u2013", {"predictor": ZERO}, ZERO),
        ("basophils", "-", {}, ZERO),
        ("dose", "None", {"predictor": ZERO}, ZERO),
        *(
            ("ethanol", word, {"word_fraction": 0.8}, ZERO)
            for word in ("ND", "nil", "Neg", "Not Detected", "BLQ", "<LOD")
        ),
        ("sodium", "-", {}, MISSING),
        ("sodium", "None", {"predictor": MISSING}, MISSING),
        ("sodium", "-", {"predictor": ZERO}, MISSING),
        ("children", "-", {}, MISSING),
        ("age", "-", {"has_nulls": False}, MISSING),
        ("grade", "-", {"predictor": MISSING, "has_nulls": False}, MISSING),
        ("drinks", "unknown", {"predictor": ZERO}, MISSING),
        ("dose", "None", {}, UNKNOWN),
        ("grade", "-", {"word_fraction": 0.05}, UNKNOWN),
        ("grade", "-", {"predictor": MISSING}, UNKNOWN),
        ("sodium", "ND", {}, UNKNOWN),
        ("ethanol", "ND", {"predictor": MISSING}, UNKNOWN),
        ("cycle_count", "Undetected", {}, UNKNOWN),
    ],
    ids=str,
)
def test_meaning_of_word(generator, word, options, expected):
    assert get_meaning(make_table(generator, word, **options), word) == expected


def test_word_that_is_missing_in_another_column_is_imputed():
    table = make_table("grade", "-", has_nulls=False)
    assert get_meaning(table, "-") == ZERO
    assert get_meaning(table.assign(sodium=make_table("sodium", "-").x), "-") == MISSING


@pytest.mark.parametrize(("generator", "expected"), [("ethanol", MISSING), ("drinks", ZERO)])
def test_table_usage_outweighs_low_predicted_values_except_for_counts(generator, expected):
    table = make_table(generator, "-", ZERO, has_nulls=False)
    assert get_meaning(table.assign(sodium=make_table("sodium", "-").x), "-") == expected


@pytest.mark.parametrize("word", ["None", "ND"])
def test_missing_codes_override_inference(word):
    assert get_meaning(make_table("drinks", word, ZERO), word, missing_codes={"x": [word]}) == MISSING


def test_zero_word_is_kept_and_informs_imputed_values(engine):
    table = make_table("dose", "None", ZERO)
    model = engine.fit(arrow(table), method="linear")
    imputed = engine.transform(model, arrow(table)).to_pandas().x
    assert imputed[table.x.notna()].tolist() == table.x.dropna().tolist()
    assert set(imputed[table.x.isna() & (table.y < 150)]) == {"0"}
    assert set(imputed[table.x.isna() & (table.y > 400)]) == {"500", "850", "1000"}


def test_summary_counts_zero_word_as_observed():
    table = make_table("drinks", "None")
    table.loc[:9, "x"] = "unknown"
    summary = lsi_spark.fit(table, method="mean").summary
    assert summary.columns[0].gaps == table.x.isna().sum() + 10
    assert summary.columns[0].strays == (table.x == "None").sum()
    assert "'none' is kept and read as 0" in str(summary)


def test_saved_model_and_typed_output_keep_zero_word(tmp_path):
    table = make_table("drinks", "-")
    table.to_csv(tmp_path / "in.csv", index=False)
    arguments = ["--input", str(tmp_path / "in.csv"), "--engine", "local", "--quiet"]
    model_arguments = ["--model", str(tmp_path / "model")]
    assert main(["fit", *arguments, *model_arguments, "--method", "mean"]) == 0
    assert main(["transform", *arguments, *model_arguments, "--output", str(tmp_path / "transformed")]) == 0
    assert main(["impute", *arguments, "--method", "mean", "--output", str(tmp_path / "imputed")]) == 0
    expected = table.x.fillna(f"{table.x.replace('-', '0').astype(float).mean():.0f}").tolist()
    assert pq.read_table(tmp_path / "transformed")["x"].to_pylist() == expected
    assert pq.read_table(tmp_path / "imputed")["x"].to_pylist() == expected
