"""Least squares on standardized features with gaps."""

from typing import NamedTuple

import numpy as np

from lsi_spark.numerics.arrays import Array, PerFeature, PerRow, RowsByDimensions, RowsByFeatures


class Lines(NamedTuple):
    """Each feature (row) on each other (column), over the rows that observed both."""

    strength: Array  # |correlation|; -1 for a feature of the same column, or with no line
    slope: Array
    intercept: Array


def pairwise_lines(z: RowsByFeatures, known: RowsByFeatures, weights: PerRow, source: PerFeature) -> Lines:
    count, weighted = known.T @ known, known * weights[:, None]
    share = 1 / np.maximum(known.T @ weighted, 1e-300)
    mean = z.T @ weighted * share
    variance = (z * z).T @ weighted * share - mean**2
    covariance = z.T @ (z * weighted) * share - mean * mean.T
    usable = (count >= 3) & (variance.T > 1e-12) & (source[:, None] != source)
    slope = np.where(usable, covariance / np.maximum(variance.T, 1e-12), 0)
    strength = np.abs(covariance) / np.sqrt(np.maximum(variance * variance.T, 1e-24))
    return Lines(np.where(usable, strength, -1), slope, mean - slope * mean.T)


def strongest(lines: Lines, count: int) -> Array:
    """(features, count) each feature's best predictors, best first."""
    return np.argsort(-lines.strength, axis=1, kind="stable")[:, :count]


def least_squares(x: RowsByDimensions, y: RowsByDimensions, weights: PerRow) -> Array:
    """The intercept and slopes, for each column of y. Collinear predictors share their weight."""
    x = np.hstack([np.ones((len(x), 1)), x])
    weighted = x.T * (weights / weights.sum())
    return np.linalg.solve(weighted @ x + 1e-9 * np.eye(x.shape[1]), weighted @ y)


def evidence_ridge(x: Array, y: Array, weights: Array) -> tuple[float, Array, float]:
    """The intercept, slopes and residual variance of y (rows,) on x (rows, predictors), both about mean 0.

    The penalty is the one under which y is likeliest (empirical Bayes), so a few rows give flat slopes.
    """
    shares = weights / weights.sum()
    rows = 1 / (shares @ shares)  # Kish's effective count
    centre, level = shares @ x, shares @ y
    x, y = (x - centre) * np.sqrt(shares)[:, None], (y - level) * np.sqrt(shares)
    variances, axes = np.linalg.eigh(x.T @ x)
    variances, pulls = variances.clip(0), axes.T @ (x.T @ y)
    penalties = (variances.mean() + 1e-9) * np.logspace(-3, 3, 13)[:, None]
    unexplained = (y @ y - (pulls**2 / (variances + penalties)).sum(axis=1)).clip(0) + 1 / rows
    best = np.argmin((rows - 1) * np.log(unexplained) + np.log1p(variances / penalties).sum(axis=1))
    slopes = axes @ (pulls / (variances + penalties[best]))
    return float(level - centre @ slopes), slopes, float(unexplained[best])


def main_axes(centred: Array, count: int, rng: np.random.Generator) -> Array:
    """(columns, count) an orthonormal basis of about the leading principal components, by subspace iteration."""
    if centred.shape[1] <= count:
        return np.eye(centred.shape[1])
    axes = rng.standard_normal((centred.shape[1], count), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes
