"""Do pooled 95% intervals cover the truth? python benchmarks/inference.py [--runs 100] [--methods lsi em mice]

Each design simulates a study, hides cells, and follows one estimate. Its truth is the mean estimate of 300 complete
studies, and bias is against the same runs before any cell was hidden. mice runs with its defaults on the same columns.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
from mice import mice_draws
from scipy.special import expit

import lsi_spark

DRAWS = 5
Generator = np.random.Generator


class Study(NamedTuple):
    complete: pd.DataFrame
    chances: dict[str, Any]  # of each cell's being hidden
    settings: dict[str, Any]
    analyse: Callable[[pd.DataFrame], Any]  # its fit's first coefficient is followed


def terms(*columns: pd.Series) -> np.ndarray:
    return np.column_stack([*columns, np.ones(len(columns[0]))]).astype(float)


def linear_model(rng: Generator) -> Study:
    """A skewed lab is missing more often where the outcome is high."""
    age, bmi = rng.normal(size=(2, 500))
    lab = rng.gamma(3, 0.5 * np.exp(0.25 * age))
    pressure = 0.6 * lab + 0.5 * age + 0.3 * bmi + rng.normal(size=500)
    table = pd.DataFrame({"lab": lab, "age": age, "bmi": bmi, "pressure": pressure})
    chances = {"lab": expit(0.6 * pressure - 1.4), "bmi": 0.2}
    return Study(
        table,
        chances,
        {"outcome": "pressure"},
        lambda t: sm.OLS(t.pressure.to_numpy(), terms(t.lab, t.age, t.bmi)).fit(),
    )


def u_shaped_risk(rng: Generator) -> Study:
    sodium, age = rng.normal(size=(2, 1000))
    died = 1.0 * (rng.random(1000) < expit(0.6 * sodium**2 + 0.5 * age - 1.5))
    table = pd.DataFrame({"sodium": sodium, "age": age, "died": died})
    return Study(
        table,
        {"sodium": expit(0.5 * age - 0.8)},
        {"outcome": "died"},
        lambda t: sm.Logit(t.died.to_numpy(), terms(t.sodium**2, t.sodium, t.age)).fit(disp=0),
    )


def survival_by_subgroup(rng: Generator) -> Study:
    """A yes-or-no marker changes the treatment's hazard ratio."""
    treated, age = rng.integers(0, 2, 600) * 1.0, rng.normal(size=600)
    marker = 1.0 * (rng.random(600) < expit(0.5 * age))
    death = rng.weibull(1.3, 600) / np.exp((0.3 * age + 0.5 * marker - 1.0 * treated * marker) / 1.3)
    table = pd.DataFrame(
        {"treated": treated, "marker": marker, "age": age, "years": death.clip(0, 1.2), "died": 1.0 * (death < 1.2)}
    )
    return Study(
        table,
        {"marker": 0.35},
        {"outcome": ["years", "died"]},
        lambda t: sm.PHReg(
            t.years.to_numpy(), terms(t.treated * t.marker, t.treated, t.marker, t.age)[:, :-1], t.died.to_numpy()
        ).fit(),
    )


def trial_with_dropout(rng: Generator) -> Study:
    """One row for each visit. Those who scored high at the second miss the third."""
    patient, visit = np.repeat(np.arange(200), 3), np.tile([0.0, 1, 2], 200)
    score = (1.5 * rng.normal(size=(200, 1)) + 0.7 * rng.normal(size=(200, 3)).cumsum(axis=1)).ravel() - 0.5 * (
        patient % 2
    ) * visit
    table = pd.DataFrame({"patient": patient, "visit": visit, "treated": patient % 2 * 1.0, "score": score})

    def change(part: pd.DataFrame) -> Any:
        scores = part.score.to_numpy().reshape(-1, 3)
        return sm.OLS(scores[:, 2], terms(part.treated[::3], scores[:, 0])).fit()

    chances = {"score": (visit == 2) * expit(0.6 * np.roll(score, 1) - 0.6)}
    return Study(table, chances, {"outcome": "score", "patient": "patient", "time": "visit"}, change)


def small_practices(rng: Generator) -> Study:
    """A slope within 100 practices of 3 to 15 patients."""
    practice = np.repeat(np.arange(100), rng.integers(3, 16, 100))
    dose = rng.normal(size=100)[practice] + rng.normal(size=len(practice))
    response = 0.6 * dose + 1.5 * rng.normal(size=100)[practice] + rng.normal(size=len(practice))
    table = pd.DataFrame({"practice": practice, "dose": dose, "response": response})
    indicators = np.eye(100)[practice][:, 1:].T
    return Study(
        table,
        {"dose": 0.3},
        {"outcome": "response", "centre": "practice"},
        lambda t: sm.OLS(t.response.to_numpy(), terms(t.dose, *indicators)).fit(),
    )


def any_admission(rng: Generator) -> Study:
    """The share of patients with a count above 0, which the frail report less often."""
    frailty = rng.normal(size=1000)
    table = pd.DataFrame(
        {"frailty": frailty, "admissions": 1.0 * rng.poisson(0.15 * np.exp(frailty) * rng.gamma(1, 1, 1000))}
    )
    return Study(
        table,
        {"admissions": expit(0.7 * frailty - 0.8)},
        {},
        lambda t: sm.OLS(1.0 * (t.admissions.to_numpy() > 0), np.ones(len(t))).fit(),
    )


DESIGNS = (linear_model, u_shaped_risk, survival_by_subgroup, trial_with_dropout, small_practices, any_admission)


def completed(studies: list[Study], method: str) -> list[list[pd.DataFrame]]:
    rng = np.random.default_rng(0)
    tables = [
        table.assign(**{name: table[name].mask(rng.random(len(table)) < chance) for name, chance in chances.items()})
        for table, chances, _, _ in studies
    ]
    if method == "mice":
        return mice_draws(tables, "default", DRAWS)
    drawn = (
        lsi_spark.impute(table, method=method, draws=DRAWS, seed=run, progress=False, **study.settings)
        for run, (table, study) in enumerate(zip(tables, studies, strict=True))
    )
    return [[part for _, part in each.groupby("_draw")] for each in drawn]


def judged(design: Callable[[Generator], Study], runs: int, methods: list[str]) -> list[str]:
    studies = [design(np.random.default_rng([7, run])) for run in range(max(runs, 300))]
    estimates, cells = [study.analyse(study.complete).params[0] for study in studies], []
    for method in methods:
        pairs = zip(studies, completed(studies[:runs], method), strict=False)
        fits = [[study.analyse(part) for part in parts] for study, parts in pairs]
        pooled = pd.concat(lsi_spark.pool([f.params[0] for f in own], [f.bse[0] ** 2 for f in own]) for own in fits)
        covers = ((pooled.low <= np.mean(estimates)) & (np.mean(estimates) <= pooled.high)).mean()
        cells.append(f"{covers:.0%} / {pooled.estimate.mean() / np.mean(estimates[:runs]) - 1:+.1%}")
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--methods", nargs="+", default=["lsi", "em", "mice"])
    parser.add_argument("--designs", nargs="+", default=[design.__name__ for design in DESIGNS])
    given = parser.parse_args()
    print("design", *given.methods, sep=" | ")
    for design in (design for design in DESIGNS if design.__name__ in given.designs):
        print(design.__name__, *judged(design, given.runs, given.methods), sep=" | ", flush=True)
