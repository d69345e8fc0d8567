"""Large real tables, beside one LightGBM model for each column: error, time, each stage's share, and error by rows.

python benchmarks/large.py DATA TABLE ... [--run default lightgbm]
python benchmarks/large.py DATA TABLE ... --plot docs/images/rows.png

On a table of over 100 columns, 40 are scored. LightGBM fits only those, and its time is scaled up to all.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from cases import Case

import lsi_spark
import lsi_spark.methods.lsi.training  # importing torch is not part of any case

WIDE, SCORED = 100, 40
FEWEST_ROWS, ROWS_STEP = 5000, 4
EFFORTS = ("fast", "default", "best")


def scored_columns(case: Case) -> list[str]:
    if case.truth.shape[1] <= WIDE:
        return list(case.truth)
    return list(np.random.default_rng(0).permutation(case.truth.columns[case.hidden.sum() >= 200])[:SCORED])


def errors(case: Case, filled: pd.DataFrame) -> tuple[float, float]:
    names = scored_columns(case)
    numbers, labels = Case(case.truth[names], case.hidden[names]).errors(filled)
    return numbers.mean(), labels.mean()


def by_lightgbm(holed: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """As a practitioner would: gaps stay in the predictors, and a tenth of the rows say when to stop."""
    table = holed.astype(dict.fromkeys(holed.select_dtypes(exclude=np.float64), "category"))
    filled = holed[names].copy()
    for name in names:
        others, gaps = (
            table.drop(columns=name).pipe(lambda t: t.set_axis(range(t.shape[1]), axis=1)),
            table[name].isna(),
        )
        levels = None if table[name].dtype == np.float64 else table[name].cat.categories
        y = table[name] if levels is None else table[name].cat.codes
        settings = {"objective": "l2" if levels is None else "binary", "num_leaves": 63, "num_iterations": 300}
        if levels is not None and len(levels) > 2:
            settings = {"objective": "multiclass", "num_class": len(levels), "lambda_l2": 5, "num_iterations": 60}
        known = y[~gaps].sample(frac=1, random_state=0).index
        checked = min(len(known) // 10 + 1, 20_000)
        train, check = (lightgbm.Dataset(others.loc[rows], y[rows]) for rows in (known[checked:], known[:checked]))
        model = lightgbm.train(settings | {"verbose": -1, "early_stopping_round": 15}, train, valid_sets=[check])
        said = model.predict(others[gaps])
        if levels is not None:
            said = levels[said.argmax(axis=1) if said.ndim == 2 else (said > 0.5).astype(int)]
        filled.loc[gaps, name] = np.asarray(said)
    return filled


def measure(case: Case, run: str) -> tuple[float, float, float]:
    """The numeric error, the categorical error and the seconds."""
    holed, names, start = case.holed, scored_columns(case), time.perf_counter()
    if run == "lightgbm":
        filled = by_lightgbm(holed, names)
        return *errors(case, filled), (time.perf_counter() - start) * holed.shape[1] / len(names)
    filled = lsi_spark.impute(holed, effort=run, round_whole=False, progress=False)
    seconds = time.perf_counter() - start
    return *errors(case, filled), seconds


def stages(case: Case) -> dict[str, tuple[float, float]]:
    """The errors of one default fit, after each of its stages."""
    whole = lsi_spark.fit(case.holed, round_whole=False, progress=False).fitted
    with_trees = whole.without_donors()
    experts = replace(with_trees.imputer.filler, column_models=None)
    models = {"network": replace(with_trees, imputer=replace(with_trees.imputer, filler=experts))}
    models |= {"trees": with_trees, "donors": whole}
    return {name: errors(case, lsi_spark.Model(fitted).transform(case.holed)) for name, fitted in models.items()}


def by_rows(case: Case) -> list[Case]:
    """Ever more of the table's rows. Only the first few are scored, so that every size is judged on the same cells."""
    order = np.random.default_rng(0).permutation(len(case.truth))
    sizes = [FEWEST_ROWS * ROWS_STEP**at for at in range(10) if 1.5 * FEWEST_ROWS * ROWS_STEP**at < len(order)]
    return [Case(case.truth.iloc[order[:size]], case.hidden.iloc[order[:size]]) for size in (*sizes, len(order))]


def plot(cases: dict[str, Case], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, len(cases), figsize=(3.6 * len(cases), 3.2), layout="constrained", squeeze=False)
    for axes, (name, case) in zip(panels[0], cases.items(), strict=True):
        parts = by_rows(case)
        first, numbers = parts[0], list(case.truth.select_dtypes(np.float64))
        first = Case(first.truth[numbers], first.hidden[numbers])
        fills = {
            "lsi-spark": lambda holed: lsi_spark.fit(holed, round_whole=False, progress=False).transform(
                holed[:FEWEST_ROWS]
            ),
            "LightGBM": lambda holed, first=first: by_lightgbm(holed, scored_columns(first))[:FEWEST_ROWS],
        }
        for label, fill in fills.items():
            points = [(len(part.truth), errors(first, fill(part.holed))[0]) for part in parts]
            print(name, label, *(f"{rows}: {error:.3f}" for rows, error in points), flush=True)
            axes.semilogx(*zip(*points, strict=True), marker="o", label=label)
        axes.set(title=name, xlabel="Rows")
        axes.grid(alpha=0.3)
    panels[0][0].set(ylabel="Numeric error")
    panels[0][0].legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--run", nargs="+", default=["default", "lightgbm"], choices=[*EFFORTS, "lightgbm", "stages"])
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    if given.plot:
        return plot({name: Case.load(given.data, name) for name in given.tables}, given.plot)
    for name in given.tables:
        case = Case.load(given.data, name)
        for run in given.run:
            for label, figures in (stages(case) if run == "stages" else {run: measure(case, run)}).items():
                print(name, label, *(f"{figure:.4f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
