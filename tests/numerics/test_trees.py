import numpy as np
import pandas as pd
import pytest

import lsi_spark


@pytest.mark.parametrize(("effort", "label"), [("default", ["out", "in"]), ("best", [0.5, 7.5])])
def test_trees_find_a_rule_of_thresholds_and_fill_alike_in_any_batch(effort, label):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 6, (700, 4)) + 0.5, columns=list("abcd"))
    truth = np.take(label, (((frame.a > 4) | (frame.b < 1)) & (frame.c > 2)).astype(int))
    frame["rule"] = pd.Series(truth).mask(gaps := frame.index % 5 == 0)
    model = lsi_spark.fit(frame, effort=effort, autoencoder=False, use_donors="never", progress=False)
    filled = model.transform(frame).rule

    assert model.summary.facts["blend"]["trees"] > 0.2
    right = filled == truth if effort == "default" else abs(filled - truth) < 1.5
    assert right[gaps].mean() > 0.97
    pd.testing.assert_series_equal(model.transform(frame[5:6]).rule, filled[5:6])


def test_columns_that_one_patient_alone_has():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"patient": np.repeat(np.arange(3), 60), "a": rng.normal(size=180)})
    labels = pd.DataFrame(rng.choice(["low", "high"], (180, 12))).add_prefix("flag").where(frame.patient == 0, axis=0)
    filled = lsi_spark.impute(frame.join(labels), patient="patient", autoencoder=False, progress=False)
    assert filled[labels.columns].isin(["low", "high"]).all().all()
