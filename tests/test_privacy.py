"""What a model saved without donors, and a report, may tell of a few patients: nothing."""

import io
import pickle
import re
import zipfile
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark.diagnostics.profile import profile_page
from lsi_spark.errors import ModelError, SettingsError
from lsi_spark.io import read_blob
from tests.tables import arrow, correlated

ODD = [53.71, 21.9, 377.7, 3456.7]


def parts(node, name):
    """Every dataclass of that name, anywhere in a model."""
    if is_dataclass(node):
        yield from [node] if type(node).__name__ == name else ()
        node = tuple(getattr(node, field.name) for field in fields(node))
    for item in node if isinstance(node, tuple) else ():
        yield from parts(item, name)


@pytest.fixture(scope="module")
def clinic():
    """Patient 0 has 15 visits, with odd values, a diagnosis of their own, and a test that nobody else had."""
    table = correlated(300, columns=4, missing=0.05)[1].assign(who=np.r_[[0] * 15, 1:286])
    own = table.who == 0
    table.loc[own, ["x0", "x1", "x2", "x3"]] = ODD
    table["diagnosis"] = np.where(own, "QZX disease", np.where(table.x0 > 50, "flu", "copd"))
    return table.assign(assay=np.where(own, 8765.25, np.nan))


@pytest.fixture(scope="module")
def shared(clinic, tmp_path_factory):
    path = tmp_path_factory.mktemp("shared") / "model"
    lsi_spark.fit(clinic, patient="who", progress=False).save(path, donors=False)
    return path


def test_no_centre_is_one_patients_row(shared):
    weights = lsi_spark.load(shared).fitted.imputer
    (scaler,), mixtures = {id(s): s for s in parts(weights.filler, "Scaler")}.values(), [*parts(weights, "Mixture")]
    centres = np.vstack([mixture.means[:, :4] for mixture in mixtures]) * scaler.spread[:4] + scaler.centre[:4]
    assert len(centres) > 10
    assert (np.abs(centres - ODD) / scaler.spread[:4]).max(axis=1).min() > 0.5


def test_no_rare_level_rare_column_or_extreme_value_is_saved(shared, clinic):
    archive = zipfile.ZipFile(io.BytesIO(read_blob(str(shared))))
    text = "".join(archive.read(name).decode() for name in archive.namelist() if name.endswith(".json"))
    assert "copd" in text
    assert not re.search(r"QZX|8765\.2", text)
    model = lsi_spark.load(shared)
    for column in model.fitted.imputer.layout.columns[:4]:
        values = clinic[column.name]
        assert min(clinic.who[values >= column.high].nunique(), clinic.who[values <= column.low].nunique()) >= 11
    assert "under 11 patients" in model.summary.to_frame().reason["assay"]
    assert model.transform(clinic).diagnosis.equals(clinic.diagnosis)


def test_a_loaded_model_is_made_shareable_from_its_donors_or_not_at_all(engine, clinic, tmp_path):
    model = engine.fit(arrow(clinic.assign(note="x")), patient="who", exclude="note")
    model.save(tmp_path / "model", donors=tmp_path / "donors")
    for at, source in enumerate((model, lsi_spark.load(tmp_path / "model"))):
        source.save(tmp_path / f"shared{at}", donors=False)
        assert b"QZX" not in read_blob(str(tmp_path / f"shared{at}"))
        assert lsi_spark.load(tmp_path / f"shared{at}").summary.to_frame().gaps["note"] == 0
    with pytest.raises(ModelError, match="no longer has its rows"):
        lsi_spark.load(tmp_path / "model", donors=False).save(tmp_path / "never", donors=False)
    with pytest.raises(SettingsError, match="shareable leaves out the donors"):
        lsi_spark.fit(clinic, method="knn", shareable=True)


def test_the_pickle_of_a_model_without_donors_holds_no_row():
    holed = correlated(100)[1]
    saved = pickle.dumps(lsi_spark.fit(holed, method="em"))
    assert not any(np.float64(value).tobytes() in saved for value in holed.x0.dropna())
    assert pickle.loads(saved).transform(holed).notna().all().all()


def test_reports_count_patients_and_not_rows(tmp_path):
    table = correlated(900, columns=3)[1].assign(who=np.r_[[0] * 300, np.arange(600) % 100 + 1])
    own = table.who == 0
    table["diagnosis"] = np.where(own, "QZX disease", np.where(table.index % 7 == 0, None, "flu"))
    table["x0"] = table.x0 + 4300 * own
    table["declined"], table["assay"] = np.where(own, np.nan, table.index / 7), np.where(own, table.index / 7, np.nan)
    fit = lsi_spark.fit(table, patient="who", method="em").report().html
    profile = profile_page(lsi_spark.profile(table, patient="who")).html
    assert "flu" in fit
    assert not re.search(r"QZX|>4[0-9]{3}<", fit)
    for page in (fit, profile):
        assert re.search(r'declined</td><td>number</td><td class="n">withheld</td><td class="n">-<', page)
    assert "<td>declined</td></tr>" not in profile  # a pattern of gaps that only they have
    lsi_spark.evaluate(table, ["mean"], patient="who", rate=0.3, report=tmp_path / "page.html")
    assert "assay" not in (tmp_path / "page.html").read_text()
    assert "declined" in (tmp_path / "page.html").read_text()


def test_no_leaf_is_fitted_to_a_few_patients(monkeypatch):
    monkeypatch.setattr("lsi_spark.pipeline.scan.followed_columns", lambda *given: ())
    rng = np.random.default_rng(0)
    who = np.r_[np.zeros(60, int), 1:1141]  # one patient has 60 rows, each with a rare mix of common values
    table = pd.DataFrame({"who": who, "a": rng.uniform(0, 1, 1200), "b": rng.uniform(0, 1, 1200)})
    table.loc[who == 0, ["a", "b"]] = rng.normal(0.5, 1e-4, (60, 2))
    table["result"] = np.where(who == 0, "yes", np.where(table.a > 0.8, "yes", "no"))
    settings = {"patient": "who", "autoencoder": False, "use_donors": "never", "progress": False}

    def chance_of_yes(**more):
        imputer = lsi_spark.fit(table, **settings, **more).fitted.imputer
        models, at = imputer.filler.column_models, imputer.layout.names.index("result")
        (model,) = (model for model in models.models[::-1][:1] if model.column == at)
        x = models.predictors(np.array([[0.5, 0.5, np.nan]]))
        return model(x[:, model.reads], x[:, 3:])[0, 1]

    assert chance_of_yes(shareable=True) < 0.5 < 0.7 < chance_of_yes()
