"""Is the stated error that of the gaps, and do 90% intervals cover 90%? python benchmarks/honesty.py DATA TABLE...

Each table is cut to its complete rows, so that every gap has a known value. `scattered` hides a fifth of the cells.
`panels` groups the most correlated columns, and hides each group whole in a fifth of the rows.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cases import read_table
from scipy.cluster import hierarchy

import lsi_spark

SHARE, PANEL_COLUMNS = 0.2, 3
MOST_ROWS, MOST_COLUMNS, FEWEST_CELLS = 8000, 40, 200
TOLERANCE, RESAMPLES = 0.15, 200


def complete_part(table: pd.DataFrame) -> pd.DataFrame:
    lacking = table.isna().mean()
    table = table[lacking[lacking <= max(lacking.median(), 0.05)].index[:MOST_COLUMNS]].dropna()
    return table.sample(min(len(table), MOST_ROWS), random_state=0).reset_index(drop=True)


def hidden_cells(truth: pd.DataFrame, pattern: str, rng: np.random.Generator) -> np.ndarray:
    panel = np.arange(truth.shape[1])
    if pattern == "panels":
        apart = 1 - truth.rank().corr().abs().fillna(0).to_numpy()
        tree = hierarchy.linkage(apart[np.triu_indices(len(apart), 1)], "complete")
        panel = hierarchy.fcluster(tree, len(apart) // PANEL_COLUMNS, "maxclust") - 1
    return (rng.random(truth.shape) < SHARE)[:, panel]


def within_tolerance(ratios: np.ndarray | pd.Series) -> float:
    return float(np.mean(np.abs(ratios - 1) <= TOLERANCE))


def judged(truth: pd.DataFrame, hidden: np.ndarray) -> pd.DataFrame:
    """For each column with enough hidden cells: the stated error over the true one, and the share covered.

    `ceiling` is how often the true error itself would be near enough to that of as many gaps, drawn from the same ones.
    """
    holed, rng = truth.mask(hidden), np.random.default_rng(0)
    model = lsi_spark.fit(holed, intervals=0.9, progress=False)
    filled, stated, rows = model.transform(holed), model.summary.to_frame()["error"], {}
    for name, cells in zip(truth, hidden.T, strict=True):
        if cells.sum() >= FEWEST_CELLS and stated[name] == stated[name]:
            real, fills = truth[name][cells], filled[name][cells]
            if f"{name}_low" in filled:
                covered = real.between(filled[f"{name}_low"][cells], filled[f"{name}_high"][cells]).mean()
                losses, power = np.asarray((fills - real) ** 2, float), 0.5
            else:
                covered, losses, power = np.nan, np.asarray(fills.astype(object) != real, float), 1
            error = losses.mean() ** power + 1e-12
            others = rng.choice(losses, (RESAMPLES, len(losses))).mean(axis=1) ** power + 1e-12
            rows[name] = (stated[name] + 1e-12) / error, covered, within_tolerance(error / others)
    return pd.DataFrame(rows, index=["ratio", "covered", "ceiling"]).T


if __name__ == "__main__":
    results = []
    for name in sys.argv[2:]:
        truth = complete_part(read_table(Path(sys.argv[1]), name))
        for pattern in ("scattered", "panels"):
            results.append(found := judged(truth, hidden_cells(truth, pattern, np.random.default_rng(0))))
            print(
                f"{name:22} {pattern:9} {within_tolerance(found.ratio) * len(found):2.0f} of {len(found)} within 15%, "
                f"median ratio {found.ratio.median():.2f}; intervals cover {found.covered.mean():.1%}, "
                f"least {found.covered.min():.1%}",
                flush=True,
            )
    columns = pd.concat(results)
    steady = columns.ratio[columns.ceiling >= 0.95]
    print(f"All: {within_tolerance(columns.ratio):.1%} within 15%, under a ceiling of {columns.ceiling.mean():.1%}")
    print(f"The {len(steady)} of {len(columns)} columns with a ceiling of 95%: {within_tolerance(steady):.1%}")
