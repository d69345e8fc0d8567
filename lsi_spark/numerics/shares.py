"""Whether a share of cells has risen, where one patient's cells are not independent."""

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, Vector

FEWEST_REPEATERS = 30  # patients with several cells, below which their likeness cannot be told
CAUTION = 2  # patients differ with heavier tails than a variance tells


def rows_per_patient(by_bucket: Vector) -> float:
    """How many rows the average row's patient has, from how unevenly the rows fall in buckets hashed by patient."""
    rows, buckets = by_bucket.sum(), len(by_bucket)
    return max(float(((by_bucket - rows / buckets) ** 2).sum() / max(rows, 1) / (1 - 1 / buckets)), 1.0)


def likeness(flags: Vector, patients: Vector, rows_each: float, is_rare: bool) -> float:
    """What each further row of a patient adds to the variance of the `flags`' mean: 0 if nothing, 1 if it is a copy.

    `patients` numbers the flags' owners from 0. `rows_each` is of all the rows, with those that have no flag.
    A flag that `is_rare` comes mostly from a few odd patients, so each patient's cells are taken for copies.
    """
    cells = np.bincount(patients)
    if np.count_nonzero(cells > 1) < FEWEST_REPEATERS:
        return 1.0
    added = (cells**2).sum() / len(flags) - 1
    if not is_rare and flags.min() != flags.max():
        residuals = flags - flags.mean()
        added = min(added, CAUTION * ((np.bincount(patients, residuals) ** 2).sum() / (residuals**2).sum() - 1))
    return float(np.clip(added / (rows_each - 1), 0, 1))


def effective_size(weights: PerRow) -> float:
    """Kish's: how many evenly weighted rows would tell as much."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if len(weights) else 0.0


def evidence(shares: Array, sizes: Array, other_shares: Array, other_sizes: Array) -> Array:
    """The log likelihood ratio of two shares against one. Chance alone passes x about once in exp(x) times, or less."""
    pooled = (shares * sizes + other_shares * other_sizes) / np.maximum(sizes + other_sizes, 1e-9)
    return sizes * _divergence(shares, pooled) + other_sizes * _divergence(other_shares, pooled)


def _divergence(shares: Array, pooled: Array) -> Array:
    own, both = (np.stack([each, 1 - each]).clip(1e-12) for each in (shares, pooled))
    return (own * np.log(own / both)).sum(axis=0)
