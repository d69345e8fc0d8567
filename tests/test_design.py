"""Plans, methods' descriptions, and the saved format."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark.errors import ModelError, SettingsError
from lsi_spark.io import read_blob, write_blob
from tests.tables import QUICK, arrow, correlated


def rewritten(path, change):
    source, target = zipfile.ZipFile(io.BytesIO(read_blob(str(path)))), io.BytesIO()
    manifest = json.loads(source.read("model.json"))
    change(manifest)
    with zipfile.ZipFile(target, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, json.dumps(manifest) if name == "model.json" else source.read(name))
    write_blob(target.getvalue(), str(path), overwrite=True)
    return lsi_spark.load(path)


def test_settings_and_the_summary_are_inert_and_a_parts_constants_are_not(tmp_path):
    holed = correlated(200)[1]
    model = lsi_spark.fit(holed, indicators=True, **QUICK)
    model.save(tmp_path / "model", donors=tmp_path / "donors")

    def other_release(manifest):
        manifest["settings"] = {"method": "renamed", "new_setting": 1}
        manifest["summary"]["new_field"] = []

    def other_constant(manifest):
        manifest["parts"]["imputer/filler/search"]["fields"]["powers"] = [1, 1, 1, 1]

    def newer_part(manifest):
        manifest["parts"]["imputer/filler/search"]["version"] = 2

    pd.testing.assert_frame_equal(rewritten(tmp_path / "model", other_release).transform(holed), model.transform(holed))
    assert not np.allclose(rewritten(tmp_path / "model", other_constant).transform(holed).x0, model.transform(holed).x0)
    with pytest.raises(ModelError, match=r"'donor-search', version 2.*upgrade"):
        rewritten(tmp_path / "model", newer_part)


@pytest.mark.parametrize(
    ("settings", "ignored"),
    [
        ({"method": "mean", "k": 3, "weights": "uniform"}, "k, weights."),
        ({"method": "knn", "k": 3, "minkowski_p": 4}, "minkowski_p."),
        ({"use_donors": "never", "k": 3, "effort": "fast"}, "k."),
        ({"draws": 2, "autoencoder": False}, "autoencoder."),
        ({"method": "knn", "distance": "minkowski", "minkowski_p": 4}, None),
    ],
)
def test_the_summary_names_a_setting_that_had_no_effect(settings, ignored):
    notes = lsi_spark.fit(correlated(40)[1], progress=False, **settings).summary.notes
    assert [note.partition(": ")[2] for note in notes if "no effect" in note] == [ignored] * bool(ignored)


def test_the_summary_shows_both_plans(engine, monkeypatch):
    monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", 0)
    holed = correlated(100)[1]
    model = engine.fit(arrow(holed))
    text = model.run(engine.frame(arrow(holed)) if engine.spark else holed).summary().plan_text()
    assert all(
        words in text for words in ("method: lsi", "cluster_rows: 600", "shuffle by cluster", "restores_order: true")
    )


def test_settings_take_numpy_values_and_refuse_near_misses():
    holed = correlated(40)[1]
    model = lsi_spark.fit(
        holed, method="knn", k=np.int64(3), exclude=np.array(["x1"]), bounds={"x0": (0, None)}, seed=None
    )
    assert (model.summary.facts["k"], model.summary.to_frame().reason["x1"]) == (3, "excluded")
    for wrong in (
        {"k": True},
        {"k": 2.5},
        {"progress": 1},
        {"id": object()},
        {"bounds": {"x0": [2, 1]}},
        {"gamma": np.nan},
    ):
        with pytest.raises(SettingsError, match="must be"):
            lsi_spark.fit(holed, **wrong)
