"""Both papers' experiments: python benchmarks/papers.py DATA PLOT.png

DATA holds glass.parquet, wine.parquet and the medical tables, as cases.py describes.
"""

import contextlib
import io
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from cases import read_table

import lsi_spark

REPEATS = 3
LOCAL_SIMILARITY = {
    "lsi-paper": {"method": "lsi-paper"},
    "lsi-paper, no autoencoder": {"method": "lsi-paper", "autoencoder": False},
    "mean": {"method": "mean"},
    "lsi": {},
}
PUBLISHED_RMSE = {5: 0.05, 10: 0.13}
MEDICAL_TABLES = ("breast_cancer_wdbc", "heart_disease", "mice_protein")
MEDICAL_METHODS = ("linear", "multiple-regression", "knn", "mean", "lsi")


def agreement(truth: np.ndarray, filled: np.ndarray) -> float:
    potential = (np.abs(filled - truth.mean()) + np.abs(truth - truth.mean())) ** 2
    return 1 - ((truth - filled) ** 2).sum() / potential.sum()


def local_similarity(folder: Path) -> pd.DataFrame:
    """The paper does not say which cells it scores, so both conventions are given."""
    rows = []
    for name, percent, repeat in ((n, p, r) for n in ("glass", "wine") for p in (5, 10, 15) for r in range(REPEATS)):
        table = read_table(folder, name)
        truth, hidden = table.to_numpy(), np.random.default_rng([percent, repeat]).random(table.shape) < percent / 100
        for method, settings in LOCAL_SIMILARITY.items():
            filled = lsi_spark.impute(table.mask(hidden), round_whole=False, progress=False, **settings).to_numpy()
            squares = ((filled - truth) / np.ptp(truth, axis=0)) ** 2
            scores = (
                squares[hidden].mean() ** 0.5,
                squares.mean() ** 0.5,
                agreement(truth[hidden], filled[hidden]),
                agreement(truth, filled),
            )
            rows.append((name, percent, method, *scores))
    columns = ["table", "hidden %", "method", "RMSE hidden", "RMSE all", "d2 hidden", "d2 all"]
    return pd.DataFrame(rows, columns=columns).groupby(columns[:3], sort=False).mean()


def medical(folder: Path) -> pd.DataFrame:
    """Errors are in standard deviations. "All cells" spreads the same errors over every cell of the table."""
    rankings = []
    for name in MEDICAL_TABLES:
        table = read_table(folder, name).select_dtypes(np.float64)
        table = table.loc[:, table.isna().mean() < 0.1].dropna()
        for percent in (13, 35):
            with contextlib.redirect_stdout(io.StringIO()):
                ranking = lsi_spark.evaluate(
                    table, MEDICAL_METHODS, rate=percent / 100, per="row", repeats=2, round_whole=False, progress=False
                )
            share = ranking["cells"] / table.size
            extra = {
                "table": name,
                "incomplete %": percent,
                "mae all": ranking["mae"] * share,
                "rmse all": (ranking["mse"] * share) ** 0.5,
            }
            rankings.append(ranking.assign(**extra))
    return pd.concat(rankings).set_index(["table", "incomplete %", "method"])[["mae", "rmse", "mae all", "rmse all"]]


def plot(first: pd.DataFrame, second: pd.DataFrame, path: str) -> None:
    figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
    for axis, name in zip(axes, ("glass", "wine"), strict=False):
        first.loc[name, "RMSE hidden"].unstack()[list(LOCAL_SIMILARITY)].plot(ax=axis, marker="o", legend=False)
        axis.plot(list(PUBLISHED_RMSE), list(PUBLISHED_RMSE.values()), "k*--", label="published (table not stated)")
        axis.set(title=name.title(), ylabel="RMSE on hidden cells, min-max scale", xticks=[5, 10, 15], ylim=0)
    axes[1].legend(fontsize=8)
    means = second["rmse"].groupby(["method", "incomplete %"]).mean().unstack().loc[list(MEDICAL_METHODS)]
    means.plot.barh(ax=axes[2], title="Medical tables", xlabel="RMSE on hidden cells, in SDs", ylabel="")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    results = local_similarity(Path(sys.argv[1])), medical(Path(sys.argv[1]))
    print(*(result.round(4).to_csv() for result in results), sep="\n")
    plot(*results, sys.argv[2])
