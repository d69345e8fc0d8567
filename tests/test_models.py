import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import lsi_spark
from lsi_spark.errors import InputError, ModelError, OutputError
from lsi_spark.io import write_blob
from lsi_spark.methods import METHODS
from lsi_spark.synthetic import synthetic_records, with_gaps
from tests.tables import QUICK, Engine, arrow, correlated, scaled_error

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = FIXTURES / "release_0_1"
RELEASED_MODELS = sorted(path.parent for path in RELEASED.glob("*/model") if path.parent.name != "pipeline")


@pytest.fixture(scope="module")
def records():
    return with_gaps(synthetic_records(150)), with_gaps(synthetic_records(12, seed=4))


@pytest.mark.parametrize(
    "settings",
    [
        *({"method": name} for name in METHODS),
        {"draws": 2, "outcome": "age"},
        {"intervals": 0.8, "patient": "ward", "time": "record_id"},
    ],
    ids=str,
)
def test_a_reloaded_model_gives_the_same_fills(tmp_path, records, settings):
    train, new = records
    model = lsi_spark.fit(train, **settings, **QUICK)
    model.save(tmp_path / "model", donors=tmp_path / "donors")
    loaded = lsi_spark.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.transform(new), model.transform(new), rtol=1e-6)
    assert loaded.summary == model.summary


def test_a_model_from_either_engine_works_on_the_other(spark, tmp_path):
    holed, new = correlated(150)[1], correlated(20, seed=2)[1]
    for name, (fitter, user) in {"a": (spark, None), "b": (None, spark)}.items():
        model = Engine(fitter).fit(arrow(holed))
        model.save(tmp_path / name, donors=tmp_path / f"{name}-donors")
        filled = Engine(user).transform(lsi_spark.load(tmp_path / name), arrow(new))
        np.testing.assert_allclose(filled.to_pandas(), model.transform(new), rtol=1e-6)


def test_saving_takes_a_choice(tmp_path):
    truth, holed = correlated(300)
    model = lsi_spark.fit(holed, **QUICK)
    with pytest.raises(ModelError, match=r"donors=PATH.*donors=False"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
    model.save(tmp_path / "model", donors=False)
    assert scaled_error(lsi_spark.load(tmp_path / "model").transform(holed), truth, holed) < 0.6
    with pytest.raises(OutputError, match="overwrite"):
        model.save(tmp_path / "model", donors=False)
    with pytest.raises(ModelError, match="cannot fill without donors"):
        lsi_spark.fit(holed, method="knn").save(tmp_path / "knn", donors=False)


def test_a_patient_removed_from_the_donor_table_gives_nothing_more(tmp_path):
    train = pd.DataFrame({"who": ["a", "b", "c"], "x": [1.5, 2.5, 9.5], "y": [10.5, 20.5, 90.5]})
    new = pd.DataFrame({"who": ["z"], "x": [1.6], "y": [np.nan]})
    lsi_spark.fit(train, method="knn", k=1, id="who").save(tmp_path / "model", donors=tmp_path / "donors")
    assert lsi_spark.load(tmp_path / "model").transform(new).y[0] == 10.5
    pq.write_table(pq.read_table(tmp_path / "donors").filter(pc.field("who") != "a"), tmp_path / "fewer.parquet")
    assert lsi_spark.load(tmp_path / "model", donors=tmp_path / "fewer.parquet").transform(new).y[0] == 20.5


@pytest.mark.parametrize("rows", [200, 3000])
def test_only_the_models_own_donors_are_accepted(engine, tmp_path, rows):
    for seed, name in enumerate(("own", "other")):
        model = engine.fit(arrow(correlated(rows, seed=seed)[1]), method="knn")
        model.save(tmp_path / name, donors=tmp_path / f"{name}-donors")
    own, other = (pd.read_parquet(tmp_path / f"{name}-donors") for name in ("own", "other"))
    own[::-3].to_parquet(tmp_path / "fewer.parquet", index=False)
    assert lsi_spark.load(tmp_path / "own", donors=tmp_path / "fewer.parquet").fitted.donors.count == len(own[::3])
    for foreign in (other, other[:30], pd.concat([own[100:], other[:100]])):
        foreign.to_parquet(tmp_path / "foreign.parquet", index=False)
        with pytest.raises(ModelError, match="not its donor table"):
            lsi_spark.load(tmp_path / "own", donors=tmp_path / "foreign.parquet")


def test_a_frame_that_changes_between_passes_saves_a_model_that_accepts_its_donors(spark, tmp_path):
    rows = spark.range(400, numPartitions=1).selectExpr("if(id % 7 = 0, null, sin(id)) AS a", "cos(id) AS b")
    model = lsi_spark.fit(rows.where("double(reflect('java.lang.Math', 'random')) < 0.5"), method="knn")
    for name in ("first", "second"):
        model.save(tmp_path / name, donors=tmp_path / "donors")
        assert lsi_spark.load(tmp_path / name).fitted.donors.count == len(pd.read_parquet(tmp_path / "donors"))


def test_a_few_pandas_rows_fetch_only_their_own_donors_from_spark(spark, monkeypatch):
    from lsi_spark.engines.spark.table import SparkTable

    holed = correlated(12_000, columns=3)[1].assign(row=range(12_000))
    model, few = Engine(spark).fit(arrow(holed), method="knn", id="row"), holed[holed.x0.isna()][:3]
    expected, fetched, collect = Engine(spark).transform(model, arrow(few)).to_pandas(), [], SparkTable.collect
    monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", 1000)
    monkeypatch.setattr("lsi_spark.pipeline.fill.FETCHED_CELLS", 1, raising=False)
    monkeypatch.setattr(SparkTable, "collect", lambda table: fetched.append(collect(table)) or fetched[-1])
    np.testing.assert_allclose(model.transform(few), expected)
    assert set(model.explain(few[:1]).row) == {few.row.iloc[0]}
    assert max(map(len, fetched)) < 3000


@pytest.mark.parametrize("folder", RELEASED_MODELS, ids=lambda path: path.name)
def test_a_released_model_gives_the_fills_that_it_gave_and_again_once_saved_anew(folder, tmp_path):
    new, donors = pd.read_parquet(RELEASED / "new.parquet"), folder / "donors"
    model = lsi_spark.load(folder / "model", donors=donors if donors.exists() else None)
    model.save(tmp_path / "model", donors=tmp_path / "donors")
    for opened in (model, lsi_spark.load(tmp_path / "model")):
        pd.testing.assert_frame_equal(opened.transform(new), pd.read_parquet(folder / "expected.parquet"), rtol=1e-5)
        if donors.exists():
            explained = opened.explain(new[:12]), pd.read_parquet(folder / "explained.parquet")
            explained = [side.sort_values(["row", "column", "donor"], ignore_index=True) for side in explained]
            pd.testing.assert_frame_equal(*explained, rtol=1e-4)


def test_a_released_pipeline_gives_the_fills_that_it_gave(spark):
    from pyspark.ml import PipelineModel

    pipeline = PipelineModel.load(str(RELEASED / "pipeline" / "model"))
    filled = pipeline.transform(spark.createDataFrame(pd.read_parquet(RELEASED / "new.parquet"))).toPandas()
    pd.testing.assert_frame_equal(filled, pd.read_parquet(RELEASED / "pipeline" / "expected.parquet"), rtol=1e-4)


def test_editing_the_training_frame_does_not_change_the_model():
    train = pd.DataFrame({"x": [1.5, 2.5], "y": [10.5, 20.5]})
    model = lsi_spark.fit(train, method="knn", k=1)
    train.loc[0, "y"] = 15.0
    assert model.transform(pd.DataFrame({"x": [1.5], "y": [np.nan]})).y[0] == 10.5


def test_a_missing_column_or_a_changed_type_is_named(records):
    train, new = records
    model = lsi_spark.fit(train, method="mean")
    with pytest.raises(InputError, match=r"(?s)lacks the column 'bmi'. Did you mean 'BMI'.*'height' holds text"):
        model.transform(new.rename(columns={"bmi": "BMI"}).astype({"height": str}))


def test_one_row_of_nothing_is_filled_in_the_fitted_types(records):
    model = lsi_spark.fit(records[0], method="mode")
    for nothing in (None, np.nan):
        row = model.transform(pd.DataFrame([dict.fromkeys(records[0], nothing)])).iloc[0]
        assert (row.ward, row.diabetic, row.age) == ("general", False, records[0].age.mode()[0])


def test_a_newer_or_half_written_model_is_refused_by_name(tmp_path):
    newer = io.BytesIO()
    with zipfile.ZipFile(newer, "w") as archive:
        archive.writestr("model.json", json.dumps({"format": 99, "written_by": "9.0"}))
    write_blob(newer.getvalue(), str(tmp_path / "newer"))
    with pytest.raises(ModelError, match=r"newer has format 99"):
        lsi_spark.load(tmp_path / "newer")
    lsi_spark.fit(correlated(20)[1], method="mean").save(tmp_path / "half")
    (part,) = (tmp_path / "half").glob("part*")
    part.write_bytes(part.read_bytes()[:300])
    with pytest.raises(ModelError, match=r"half is not a saved model, or is half-written"):
        lsi_spark.load(tmp_path / "half")


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("format_3/models/*")), ids=lambda path: f"{path.parts[-3]} {path.name}"
)
def test_each_format_still_gives_the_fills_that_it_gave(path):
    folder = path.parent.parent
    filled = lsi_spark.load(path, donors=folder / "donors").transform(pd.read_csv(folder / "new.csv"))
    expected = pd.read_csv(folder / "expected" / f"{path.name}.csv")
    pd.testing.assert_frame_equal(filled.reset_index(drop=True), expected, check_dtype=False, rtol=1e-4)


@pytest.mark.parametrize("toward", [0, np.inf])
def test_a_cpu_that_rounds_logarithms_the_other_way_gives_the_same_fills(monkeypatch, toward):
    folder, log1p = RELEASED / "history", np.log1p

    def filled():
        model = lsi_spark.load(folder / "model", donors=folder / "donors")
        return model.transform(pd.read_parquet(RELEASED / "new.parquet"))

    expected = filled()
    monkeypatch.setattr(np, "log1p", lambda x: np.nextafter(log1p(x), toward))
    pd.testing.assert_frame_equal(filled(), expected, rtol=1e-9)
