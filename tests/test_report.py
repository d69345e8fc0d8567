import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import lsi_spark
from lsi_spark.diagnostics.profile import profile_page
from lsi_spark.methods import METHODS
from tests.tables import QUICK, correlated

MARKUP = '<script>alert("x")</script>'


def tags(page):
    found, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.update([tag, *(name for name, _ in attributes)])
    parser.feed(page)
    return found


@pytest.fixture(scope="module")
def table():
    frame = correlated(400, columns=3)[1].rename(columns={"x0": MARKUP})
    frame["ward"] = ["<img src=x>", "b", "b", None] * 99 + ["rare-disease"] * 4
    frame["few_gaps"] = np.r_[[np.nan] * 7, 987654.321, np.linspace(0, 1, 392)]
    return frame


def test_pages_are_offline_escaped_and_hold_no_rare_value(table, tmp_path):
    lsi_spark.evaluate(table, ["mean", "em"], report=tmp_path / "e.html")
    fit, profile = lsi_spark.fit(table, **QUICK).report().html, profile_page(lsi_spark.profile(table)).html
    for page in (fit, profile, (tmp_path / "e.html").read_text()):
        assert not tags(page) & {"script", "img", "link", "src", "href"}
        assert "&lt;script&gt;" in page
        assert "rare-disease" not in page
        assert not re.search(r"9\.?876", page)
    for page in (fit, profile):
        assert re.search(r'few_gaps</td><td>number</td><td class="n">&lt;11</td><td class="n">-<', page)


@pytest.mark.parametrize("settings", [*({"method": name} for name in METHODS), {"draws": 2}], ids=str)
def test_the_methods_paragraph_tells_what_ran(table, settings):
    page = lsi_spark.fit(table[:80], seed=5, **settings, **QUICK).report()
    paragraph = re.search("<blockquote>(.*)</blockquote>", page.html)[1]
    assert "in 80 rows" in paragraph
    assert "(seed 5)" in paragraph
    assert ("single imputation" in paragraph) != ("draws" in settings)
    assert tags(page._repr_html_()) >= {"iframe", "srcdoc"}


def test_a_very_wide_table_gives_a_small_page():
    page = lsi_spark.fit(correlated(1000, columns=2000)[1], method="mean").report().html
    assert len(page) < 1_500_000
    assert "x1999" in page


def test_a_table_with_no_rows_still_has_pages():
    empty = pd.DataFrame({"a": pd.Series([], dtype=float)})
    assert "no observed value" in lsi_spark.fit(empty).report().html
    assert "no observed value" in profile_page(lsi_spark.profile(empty)).html
