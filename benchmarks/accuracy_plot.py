"""Plot error against time from the files that accuracy.py writes: python benchmarks/accuracy_plot.py PLOT.png CSV..."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from peers import PEERS, over_best_peer

EFFORTS = ("fast", "default", "best")


def plot(path: str, *scores: str) -> None:
    runs = pd.concat(map(pd.read_csv, scores), ignore_index=True)
    rivals = [name for name in PEERS if name != "mean"]
    runs["ratio"] = over_best_peer(runs)
    figure, axes = plt.subplots(figsize=(7.5, 4.4), layout="constrained")
    for name, cases in runs[runs["run"].isin([*rivals, *EFFORTS])].groupby("run"):
        point = tuple(np.exp(np.log(cases[["seconds", "ratio"]]).mean()))
        label, colour = (f"lsi {name}", "#d9731a") if name in EFFORTS else (f"{name} ({len(cases)})", "#2667a8")
        axes.scatter(*point, c=colour)
        axes.annotate(label, point, xytext=(5, 3), textcoords="offset points", fontsize=8)
    axes.axhline(1, c="grey", lw=0.6)
    axes.set(xscale="log", xlabel="Seconds a case, geometric mean", ylabel="Error over the best peer's")
    axes.margins(x=0.2)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    plot(*sys.argv[1:])
