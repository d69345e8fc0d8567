"""Whether a fill notices rows that are unlike the fit's, and only those."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

import lsi_spark
from lsi_spark.cli import main
from lsi_spark.numerics.shares import evidence
from lsi_spark.synthetic import synthetic_records, with_gaps
from tests.spark_platforms.processes import ROOT
from tests.tables import QUICK, arrow, correlated


def records(rows, seed):
    return with_gaps(synthetic_records(rows, seed), seed)


def found(model, rows):
    return {(finding.column, finding.kind) for finding in model.run(rows).summary().drift.findings}


@pytest.fixture(scope="module")
def model():
    return lsi_spark.fit(records(2000, 0), method="mean")


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"glucose": np.nan}, ("glucose", "gaps")),
        ({"glucose": lambda rows: rows.glucose / 18}, ("glucose", "lower")),
        ({"weight": lambda rows: rows.weight.mask(rows.index % 3 == 0, rows.weight * 2.2)}, ("weight", "higher")),
        ({"ward": lambda rows: rows.ward.replace("general", "QZX")}, ("ward", "new_levels")),
        ({"urea": lambda rows: rows.urea.mask(rows.index % 2 == 0, np.inf)}, ("urea", "not_numbers")),
    ],
)
def test_each_fault_is_named_without_a_value(model, change, finding):
    rows = records(100, 1).assign(**change)
    summary = model.run(rows).summary()
    assert found(model, rows) == {finding}
    assert summary.drift.gaps == rows[list(summary.drift.gaps)].isna().sum().to_dict()
    for text in (str(summary), summary.to_json(), model.report(summary=summary).html):
        assert "rift" in text
        assert "QZX" not in text


def test_batches_of_any_size_raise_no_false_alarm(model):
    assert not any(found(model, records(size, seed)) for size in (1, 3, 10, 30, 300) for seed in range(1, 9))
    assert not found(model, records(20_000, 1).assign(sodium=lambda rows: rows.sodium + 0.3))


def test_a_few_patients_with_many_rows_are_not_many_patients():
    def stays(patients, seed):
        rng, who = np.random.default_rng(seed), np.repeat(np.arange(patients), 50)
        lab = np.where(rng.random(patients) < 0.3, np.nan, rng.normal(size=patients))[who]
        return pd.DataFrame({"who": who, "lab": lab + rng.normal(0, 0.2, len(who)), "pulse": rng.normal(size=len(who))})

    by_patient, by_row = (lsi_spark.fit(stays(200, 0), method="mean", **s) for s in ({"patient": "who"}, {"id": "who"}))
    assert any(found(by_row, stays(3, seed)) for seed in range(1, 11))
    assert not any(found(by_patient, stays(3, seed)) for seed in range(1, 11))
    assert found(by_patient, stays(3, 1).assign(pulse=lambda rows: rows.pulse + 3)) == {("pulse", "higher")}


def test_the_evidence_is_half_of_the_g_statistic():
    g = chi2_contingency([[30, 10], [200, 800]], correction=False, lambda_="log-likelihood")[0]
    assert evidence(*map(np.array, (0.75, 40, 0.2, 1000))) == pytest.approx(g / 2)


@pytest.mark.parametrize("settings", [{"method": "knn"}, {"method": "em", "draws": 3}])
def test_the_counts_survive_shuffles_and_draws(engine, monkeypatch, settings):
    monkeypatch.setattr("lsi_spark.pipeline.plan.BROADCAST_CELLS", 0)
    model, rows = lsi_spark.fit(correlated(200)[1], **settings), correlated(90, seed=1)[1].assign(x2=np.nan)
    drift = model.run(engine.frame(arrow(rows)) if engine.spark else rows).summary().drift
    assert (drift.rows, drift.gaps, len(drift.findings)) == (90, rows.isna().sum().to_dict(), 1)


def test_drift_stops_a_run_only_when_asked(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    records(100, 1).assign(glucose=np.nan).to_csv("in.csv", index=False)
    words = ["impute", "--model", "model", "--input", "in.csv", "--output", "out.csv", "--overwrite"]
    assert main([*words, "--fail-on-drift"]) == 2
    assert not (tmp_path / "out.csv").exists()
    assert main([*words, "--fail-on-drift", "--ignore-drift", "glucose"]) == 0
    capsys.readouterr()
    assert main(words) == 0
    assert "glucose: 100% of the rows have a gap" in capsys.readouterr().out


def test_a_released_model_says_that_it_cannot_measure_drift(tmp_path, capsys):
    saved = ROOT / "tests" / "fixtures" / "release_0_1"
    words = ["transform", "--model", saved / "em" / "model", "--input", saved / "new.parquet"]
    assert main([*map(str, words), "--output", f"{tmp_path}/out", "--fail-on-drift"]) == 2
    assert "drift cannot be measured" in capsys.readouterr().err
    assert main([*map(str, words), "--output", f"{tmp_path}/out"]) == 0
    assert "drift cannot be measured" in capsys.readouterr().out


def test_a_fill_from_a_saved_lsi_model_never_imports_torch(tmp_path):
    (holed := correlated(100)[1]).to_parquet(tmp_path / "in.parquet")
    lsi_spark.fit(holed, **QUICK).save(tmp_path / "model", tmp_path / "donors")
    words = "impute --model model --input in.parquet --output out --report page.html".split()  # noqa: SIM905
    script = f"import sys, lsi_spark.cli; print(lsi_spark.cli.main({words}), 'torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path).stdout
    assert printed.endswith("0 False\n")
