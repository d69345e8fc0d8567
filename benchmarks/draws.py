"""Do draws look like real rows, and how quickly do they come? python benchmarks/draws.py DATA TABLE...

A fifth of the cells are hidden in 2,000 complete rows of up to 16 columns. The score is the energy distance between
the true table and a completed one (Grzesiak et al., 2025), as a mean over draws. The peer is R's mice with CART.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from cases import read_table
from mice import mice_draws
from scipy.spatial.distance import cdist

import lsi_spark

ROWS, COLUMNS, DRAWS = 2000, 16, 3


def energy_distance(truth: pd.DataFrame, drawn: pd.DataFrame) -> float:
    """Numbers are in standard deviations, and each level is an indicator."""
    both, numbers = pd.concat([truth, drawn[truth.columns]]), truth.select_dtypes("number")
    both[numbers.columns] /= numbers.std()
    real, made = np.split(pd.get_dummies(both).to_numpy(float), 2)
    return 2 * cdist(real, made).mean() - cdist(real, real).mean() - cdist(made, made).mean()


def race(table: pd.DataFrame) -> str:
    varied = table.loc[:, table.apply(lambda column: column.value_counts(normalize=True).max() < 0.97)]
    truth = varied[varied.isna().mean().round(1).nsmallest(COLUMNS).index].dropna()
    truth = truth.sample(min(ROWS, len(truth)), random_state=1).reset_index(drop=True)
    truth = truth.loc[:, truth.nunique() > 1]
    holed, results = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.2), []
    for draw in (
        lambda: [part for _, part in lsi_spark.impute(holed, draws=DRAWS, progress=False).groupby("_draw")],
        lambda: mice_draws([holed], "cart", DRAWS)[0],
    ):
        start, parts = time.perf_counter(), draw()
        results += [time.perf_counter() - start, np.mean([energy_distance(truth, part) for part in parts])]
    return f"distance {results[1] / results[3]:.2f} of mice's, in {results[0]:.1f} s against {results[2]:.1f}"


if __name__ == "__main__":
    for name in sys.argv[2:]:
        print(name, race(read_table(Path(sys.argv[1]), name)), flush=True)
