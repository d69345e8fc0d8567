"""Synthetic tables for the races, and the error of a fill.

A table is a Parquet folder named ROWSxCOLUMNS, with an `id` column, and `_truth.npy` for its first rows.
"""

from pathlib import Path

import numpy as np
import pandas as pd

TRUTH_ROWS, FILE_CELLS = 20_000, 12_500_000


def table(folder: Path, rows: int, columns: int) -> Path:
    """The table's folder. One that is missing is generated: bent mixtures of a few factors, a quarter of them gaps."""
    path = folder / f"{rows}x{columns}"
    if path.exists():
        return path
    path.mkdir(parents=True)
    rng, step = np.random.default_rng(0), max(FILE_CELLS // columns, TRUTH_ROWS)
    bends, mixing = rng.normal(0, 0.35, (10, 80)), rng.normal(size=(80, columns)) * (rng.random((80, columns)) < 0.08)
    for start in range(0, rows, step):
        size = min(step, rows - start)
        signal = np.maximum(rng.normal(size=(size, 10)) @ bends, 0) @ mixing
        values = (signal + rng.normal(10, 0.4, signal.shape)).round(2)
        absent_panels = rng.random((size, columns // 4 + 1)) < 0.15
        gaps = (rng.random(signal.shape) < 0.12) | absent_panels[:, np.arange(columns) // 4]
        if start == 0:
            np.save(path / "_truth.npy", values[:TRUTH_ROWS])
        part = pd.DataFrame(values).add_prefix("x").mask(gaps)
        part.insert(0, "id", np.arange(start, start + size))
        part.to_parquet(path / f"part-{start // step:05}.parquet")
    return path


def first_rows(path: Path) -> np.ndarray:
    return pd.read_parquet(path, filters=[("id", "<", TRUTH_ROWS)]).sort_values("id").drop(columns="id").to_numpy()


def error(source: Path, filled: np.ndarray) -> float:
    """RMSE over the standard deviation, averaged over the columns."""
    truth = np.load(source / "_truth.npy")
    misses = np.where(np.isnan(first_rows(source)), filled[: len(truth)] - truth, np.nan)
    return float(np.mean(np.nanmean(misses**2, axis=0) ** 0.5 / truth.std(axis=0)))
