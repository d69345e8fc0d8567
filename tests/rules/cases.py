"""Tables that were built by a rule, each with a check that is written here and owes nothing to the product."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from lsi_spark.engines.local import LocalTable
from lsi_spark.options import checked
from lsi_spark.pipeline.scan import scan_table
from lsi_spark.schema.cells import TYPED
from lsi_spark.schema.fills import with_fills
from lsi_spark.schema.rules.finding import find_rules
from lsi_spark.schema.rules.keeping import keep_rules
from tests.tables import arrow


class Case(NamedTuple):
    columns: Callable
    words: str
    holds: Callable


def one_hot(rng, rows, dtype):
    return pd.get_dummies(pd.Series(rng.choice(list("abcde"), rows, p=[0.5, 0.25, 0.15, 0.08, 0.02]))).astype(dtype)


def subscales(rng, rows):
    items = pd.DataFrame(
        np.digitize(rng.normal(size=(rows, 1)) + rng.normal(size=(rows, 6)), [0, 1, 2]), columns=[*"abcdef"]
    )
    return items.eval("early = a + b + c\nlate = d + e + f\ntotal = early + late")


def weighted_score(rng, rows):
    flags = pd.DataFrame(rng.random((rows, 5)) < [0.4, 0.3, 0.2, 0.2, 0.015], columns=[*"abcde"]).astype(int)
    return flags.eval("score = a + b + 2 * c + 3 * d + 6 * e")


def temperatures(rng, rows):
    celsius = rng.normal(37, 0.8, rows).round(1)
    return pd.DataFrame({"celsius": celsius, "fahrenheit": (1.8 * celsius + 32).round(1)})


def body(rng, rows):
    height, weight = rng.normal(170, 10, rows).round(), rng.normal(78, 14, rows).round(1)
    return pd.DataFrame({"height": height, "weight": weight, "bmi": (weight / (height / 100) ** 2).round(1)})


def oxygen(rng, rows):
    pao2, fio2 = rng.lognormal(4.5, 0.3, rows).round(1), rng.choice([0.21, 0.3, 0.4, 0.6, 1], rows)
    return pd.DataFrame({"pao2": pao2, "fio2": fio2, "ratio": (pao2 / fio2).round(1)})


def stays(rng, rows):
    days = np.ceil(rng.lognormal(1.5, 0.9, rows))
    return pd.DataFrame({"days": days, "icu": np.minimum(np.floor(days * rng.uniform(0, 1.2, rows)), days)})


def smoking(rng, rows):
    smoker = rng.choice(["never", "former", "current"], rows, p=[0.5, 0.3, 0.2])
    return pd.DataFrame(
        {"smoker": smoker, "packs": np.where(smoker == "never", 0, rng.gamma(2, 9, rows).round(1) + 0.1)}
    )


def wards(rng, rows):
    sex, ward = rng.choice(["F", "M"], rows), rng.choice(["surgery", "medicine", "maternity"], rows)
    return pd.DataFrame({"sex": sex, "ward": np.where((sex == "M") & (ward == "maternity"), "surgery", ward)})


def get_age_groups(age):
    return pd.cut(age, [0, 29, 44, 64, 120], labels=["18-29", "30-44", "45-64", "65+"]).astype(str)


def make_age_groups(rng, row_count):
    age = pd.Series(rng.integers(18, 95, row_count))
    return pd.DataFrame({"age": age, "age_group": get_age_groups(age)})


def make_obesity_flags(rng, row_count):
    body_mass_index = rng.normal(28, 5, row_count).round(1)
    return pd.DataFrame({"quetelet": body_mass_index, "obese": 1.0 * (body_mass_index >= 30)})


CASES = {
    "band": Case(make_age_groups, "age_group is a band of age", lambda t: get_age_groups(t.age) == t.age_group),
    "threshold": Case(make_obesity_flags, "obese is a band of quetelet", lambda t: t.obese == (t.quetelet >= 30)),
    "one-hot numbers": Case(
        lambda rng, rows: one_hot(rng, rows, float),
        "Exactly one of a, b, c, d, e is set",
        lambda t: t[[*"abcde"]].sum(axis=1) == 1,
    ),
    "one-hot booleans": Case(
        lambda rng, rows: one_hot(rng, rows, "boolean"),
        "Exactly one of a, b, c, d, e is set",
        lambda t: t[[*"abcde"]].sum(axis=1) == 1,
    ),
    "subscales": Case(
        subscales,
        "total = early + late",
        lambda t: t.eval("early == a + b + c and late == d + e + f and total == early + late"),
    ),
    "weighted score": Case(
        weighted_score,
        "score = a + b + 2 * c + 3 * d + 6 * e",
        lambda t: t.eval("score == a + b + 2 * c + 3 * d + 6 * e"),
    ),
    "units": Case(
        temperatures, "fahrenheit = 1.8 * celsius + 32", lambda t: (t.fahrenheit - 1.8 * t.celsius - 32).abs() < 0.051
    ),
    "bmi": Case(
        body, "bmi = 10000 * weight / height ** 2", lambda t: (t.bmi - t.weight / (t.height / 100) ** 2).abs() < 0.051
    ),
    "ratio": Case(oxygen, "ratio = pao2 / fio2", lambda t: (t.ratio - t.pao2 / t.fio2).abs() < 0.051),
    "order": Case(stays, "icu is never above days", lambda t: t.icu <= t.days),
    "fixed value": Case(
        smoking, "Where smoker is never, packs is always 0", lambda t: (t.smoker == "never") == (t.packs == 0)
    ),
    "levels apart": Case(
        wards, "Where ward is maternity, sex is always F", lambda t: (t.sex == "F") | (t.ward != "maternity")
    ),
}


def built(columns, rows=800, seed=0, gaps=0.12):
    """(truth, with gaps), beside two columns that no rule concerns."""
    rng = np.random.default_rng(seed)
    truth = columns(rng, rows).assign(noise=rng.normal(size=rows), site=rng.choice(list("xyz"), rows))
    return truth, truth.mask(rng.random(truth.shape) < gaps)


class Ruled:
    """A table's rules, and careless fills that only the rules put right."""

    def __init__(self, table, **settings):
        settings = checked(settings)
        self.seen = scan_table(LocalTable(arrow(table)), TYPED, settings)
        self.layout, self.rules = self.seen.layout, find_rules(self.seen.layout, self.seen.sample, settings)
        self.words = self.rules.in_words()

    def fill(self, table, draws=False, rows=slice(None)):
        """Each gap is proposed a random observed value. Gives the table as it would be written, and the counts."""
        rng, data = np.random.default_rng(1), arrow(table)
        values, gaps = self.layout.read(data, TYPED)
        known = (cells[cells == cells] for cells in self.seen.sample.values.T)
        proposed = np.column_stack([rng.choice(cells, len(table)) for cells in known])[rows]
        keys = rng.integers(2**63, size=len(table)).astype(np.uint64)[rows] if draws else None
        kept = keep_rules(self.rules, self.layout, values.values[rows], gaps[rows], proposed, data.schema, keys)
        written = {
            column.name: with_fills(
                data[rows][column.name].combine_chunks(), column, gaps[rows, at], kept.values[:, at], TYPED
            )
            for at, column in enumerate(self.rules.widened(self.layout).columns)
        }
        return pa.table(written).to_pandas(), kept
