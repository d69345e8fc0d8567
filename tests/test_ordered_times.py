"""An ordered categorical as the time column."""

import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark.errors import InputError

VISITS = ["Baseline", "Week 4", "Week 12"]  # not in alphabetical order
SETTINGS = {"patient": "subject", "time": "visit", "method": "em", "progress": False}


def make_visits():
    rng = np.random.default_rng(0)
    scores = 50 + rng.normal(0, 5, (80, 3)).cumsum(axis=1).ravel()
    scores[4::15] = np.nan
    visits = pd.Categorical(VISITS * 80, VISITS, ordered=True)
    return pd.DataFrame({"subject": np.repeat(np.arange(80), 3), "visit": visits, "score": scores})


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("ordered") / "model")
    lsi_spark.fit(make_visits(), **SETTINGS).save(path)
    return lsi_spark.load(path)


def test_later_visit_does_not_change_an_earlier_imputation(saved_model):
    table = make_visits()
    expected = saved_model.transform(table)["score"][4]

    def impute_with_changed_score(row_index):
        return saved_model.transform(table.assign(score=table["score"].mask(table.index == row_index, 60)))["score"][4]

    assert impute_with_changed_score(5) == expected
    assert impute_with_changed_score(3) != expected


def test_saved_model_orders_plain_labels_as_at_the_fit(saved_model, engine):
    table = make_visits()
    labels = table.astype({"visit": str})
    if engine.spark:
        actual = saved_model.transform(engine.spark.createDataFrame(labels)).toPandas()
    else:
        actual = saved_model.transform(labels)

    actual = labels[["subject", "visit"]].merge(actual)
    np.testing.assert_allclose(actual["score"], saved_model.transform(table)["score"])


def test_unknown_label_and_unordered_categorical_are_refused(saved_model):
    table = make_visits()

    with pytest.raises(InputError, match="ordered categories"):
        saved_model.transform(table.astype({"visit": str}).replace("Week 12", "Week 24"))
    with pytest.raises(InputError, match="ordered pandas categorical"):
        lsi_spark.fit(table.assign(visit=table["visit"].cat.as_unordered()), **SETTINGS)
