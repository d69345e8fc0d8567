import re
import runpy
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import yaml

from lsi_spark.methods import METHODS, describe
from lsi_spark.numerics.parts import KINDS
from lsi_spark.options import Options, checked, from_text
from lsi_spark.settings import Settings

ROOT = Path(__file__).parent.parent


def test_the_settings_page_has_each_setting_and_its_default():
    rows = re.findall(r"^\| `(\w+)` \|([^|]*)\|", (ROOT / "docs" / "settings.md").read_text(), re.MULTILINE)
    documented = checked({name: from_text(name, text.strip(), yaml.safe_load) for name, text in rows if text.strip()})
    assert sorted(name for name, _ in rows) == sorted(field.name for field in fields(Settings))
    assert documented == Settings()
    assert not any(getattr(documented, name) for name, text in rows if not text.strip())


def test_the_study_runs_and_both_analyses_agree(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"spark": spark}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "study.md").read_text(), re.DOTALL):
        exec(code, names)
    age = names["pooled"].loc["age"]
    assert age.low < 0.5 < age.high  # the synthetic table's true slope
    assert names["by_mllib"].iloc[0].tolist() == pytest.approx(age.tolist(), rel=1e-6, abs=1e-12)
    assert names["hazards"].low["treated:marker"] < 0.5 < names["hazards"].high["treated:marker"]
    assert names["effect"].low < -0.5 < names["effect"].high
    assert names["tipping"][0].high < 0 < names["tipping"][15].high


def test_the_extract_becomes_a_filled_hourly_table():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "patients.md").read_text(), re.DOTALL):
        exec(code, names)
    filled, gaps = names["filled"], names["hourly"].pulse.isna()
    assert (filled.pulse - 85 - 20 * np.sin(filled.stay + (filled.minute + 30) / 400))[gaps].abs().mean() < 3


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tutorial_runs_and_beats_the_mean(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL):
        exec(code, names)
    assert names["error"] < 0.9 * names["truth"].haematocrit.std()


def test_the_reference_is_current_and_every_setting_has_a_type():
    assert (
        runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["reference"]()
        == (ROOT / "docs" / "api.md").read_text()
    )
    assert list(Options.__annotations__) == [field.name for field in fields(Settings)]


def test_the_format_page_has_each_kind_with_its_version_and_fields():
    import lsi_spark.api  # noqa: F401

    list(map(describe, METHODS))
    rows = re.findall(r"^\| `([\w-]+)` \| (\d+) \| (.*) \|$", (ROOT / "docs" / "format.md").read_text(), re.MULTILINE)
    kinds = {(kind.name, str(kind.version), ", ".join(f.name for f in fields(cls))) for cls, kind in KINDS.items()}
    assert set(rows) == kinds
