"""A shrunken multivariate normal, fitted by EM, and its conditional means for any pattern of gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lsi_spark.numerics.arrays import (
    Array,
    PerFeature,
    PerRow,
    RowsByFeatures,
    Tensor,
    TensorRowsByFeatures,
    blocks,
    library,
    row_dots,
)
from lsi_spark.numerics.least_squares import evidence_ridge, main_axes
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.sample import mean_weights

# These trade error for time, and were set on the benchmarks.
DENSE_FEATURES = 768
FACTORS = 128
NOISE_ROWS = 2000
CHOICE_CELLS = 150_000
RIDGE_LIMITS = (1e-4, 4.0)
RARE_SHARE, RARE_PREDICTORS = 0.1, 32


@saved_as("gaussian")
@dataclass(frozen=True)
class Gaussian:
    """Very wide tables get a factor model, so that a row's cost grows with its width and not the square."""

    mean: Array
    diagonal: Array  # of the precision matrix
    precision: Array  # (features, features); or (features, factors) F, for diag(d) - F F'
    ridge: float
    steps: int

    def times_precision(self, x: TensorRowsByFeatures) -> Tensor:
        matrix = self.precision
        if matrix.shape[0] == matrix.shape[1]:
            return x @ matrix
        return x * (self.diagonal + row_dots(matrix, matrix)[:, 0]) - (x @ matrix) @ matrix.T

    def solve(self, target: TensorRowsByFeatures, gaps: TensorRowsByFeatures) -> Tensor:
        """Solve each row's block of the precision matrix at once, by preconditioned conjugate gradients.

        With precision P, gaps g and observed o, the conditional mean is -P[g, g]^-1 P[g, o] x[o].
        """
        scale = gaps / self.diagonal
        residual = target * gaps
        solution = library(residual).zeros_like(residual)
        direction = residual * scale
        size = row_dots(residual, direction)
        settled = size * 1e-12 + 1e-30  # keeps a row that has converged from dividing noise by noise
        for _ in range(self.steps):
            pushed = self.times_precision(direction)
            step = size / (row_dots(direction, pushed) + settled)
            solution += step * direction
            pushed *= step
            residual -= pushed
            scaled = residual * scale
            last, size = size, row_dots(residual, scaled)
            direction *= size / (last + settled)
            direction += scaled
        return solution

    def complete(self, z: TensorRowsByFeatures, known: TensorRowsByFeatures) -> Tensor:
        """The rows, with each gap's conditional mean."""
        centred = (z - self.mean) * known
        return centred - self.solve(self.times_precision(centred), 1 - known) + self.mean

    def residuals(self, completed: RowsByFeatures) -> Array:
        """Each cell, less what the rest of its row predicts."""
        return self.times_precision(completed - self.mean) / self.diagonal


class Moments(NamedTuple):
    """A stage of EM, from which it can go on."""

    mean: Array
    root: Array  # covariance = root' root + diag(rest)
    rest: Array

    def gaussian(self, ridge: float, steps: int) -> Gaussian:
        rest = (self.rest + ridge).astype(np.float64)
        if len(rest) <= DENSE_FEATURES:
            matrix = np.linalg.inv(self.root.T.astype(np.float64) @ self.root + np.diag(rest))
            diagonal = matrix.diagonal()
        else:
            scaled = self.root / rest
            matrix = np.linalg.solve(np.linalg.cholesky(np.eye(len(scaled)) + scaled @ self.root.T), scaled).T
            diagonal = 1 / rest - (matrix**2).sum(axis=1)
        return Gaussian(self.mean, diagonal.astype(np.float32), matrix.astype(np.float32), ridge, min(steps, len(rest)))


def complete_in_blocks(gaussian: Gaussian, z: RowsByFeatures, known: RowsByFeatures) -> Array:
    return np.concatenate([gaussian.complete(z[part], known[part]) for part in blocks(*z.shape)])


def moments(mean: PerFeature, deviations: RowsByFeatures, extra: PerFeature, rng: np.random.Generator) -> Moments:
    """The fit whose covariance is deviations' deviations + diag(extra)."""
    if len(mean) <= DENSE_FEATURES:
        return Moments(mean, _root(deviations.T @ deviations), extra)
    basis = main_axes(deviations, FACTORS, rng)
    scores = deviations @ basis
    root = _root(scores.T @ scores) @ basis.T
    return Moments(mean, root, np.maximum((deviations**2).sum(axis=0) - (root**2).sum(axis=0), 0) + extra)


def _root(covariance: Array) -> Array:
    """R (features, features), for which R' R is the covariance."""
    return np.linalg.cholesky(covariance.astype(np.float64) + 2e-5 * np.eye(len(covariance))).T


def first_fit(z: Array, known: Array, weights: Array, rng: np.random.Generator) -> Moments:
    """Gaps at the mean, with each feature's variance made good. `weights` (rows,) are the rows'.

    EM would take hundreds of steps to learn a feature that few rows observe, so those start from a regression.
    """
    shares = (weights / weights.sum()).astype(np.float32)
    seen, observed = z * known, shares @ known
    lost = shares @ seen**2 * (1 / np.maximum(observed, 1e-12) - 1)
    mean, deviations = np.zeros(z.shape[1], np.float32), seen * np.sqrt(shares)[:, None]
    rare = (observed > 0) & (observed < RARE_SHARE)
    if rare.any() and (common := observed >= RARE_SHARE).any():
        scores = seen[:, common] @ main_axes(deviations[:, common], RARE_PREDICTORS, rng).astype(np.float32)
        for feature in np.flatnonzero(rare):
            rows = np.flatnonzero(known[:, feature])
            mean[feature], slopes, noise = evidence_ridge(scores[rows], z[rows, feature], weights[rows])
            predicted = scores @ slopes
            # Scaled up as if every row had one, the residuals keep a panel's labs correlated.
            residuals = (z[rows, feature] - mean[feature] - predicted[rows]) * np.sqrt(shares[rows] / observed[feature])
            deviations[:, feature], lost[feature] = predicted * np.sqrt(shares), max(noise - residuals @ residuals, 0)
            deviations[rows, feature] += residuals
    return moments(mean, deviations, lost, rng)


def em_step(
    fit: Moments,
    gaussian: Gaussian,
    z: RowsByFeatures,
    known: RowsByFeatures,
    weights: PerRow,
    rng: np.random.Generator,
) -> Moments:
    """The gaps' conditional covariance is estimated from draws, which need only the same batched solver."""
    completed, shares = complete_in_blocks(gaussian, z, known), weights / weights.sum()
    mean = (shares @ completed).astype(np.float32)
    patterns = known[rng.choice(len(z), NOISE_ROWS, p=shares)]
    free = rng.standard_normal((NOISE_ROWS, len(fit.root)), np.float32) @ fit.root.astype(np.float32)
    free += rng.standard_normal(free.shape, np.float32) * np.sqrt(fit.rest + gaussian.ridge, dtype=np.float32)
    noise = free - complete_in_blocks(replace(gaussian, mean=0 * mean), free, patterns)
    deviations = (completed - mean) * np.sqrt(shares, dtype=np.float32)[:, None]
    return moments(mean, np.concatenate([deviations, noise / NOISE_ROWS**0.5]), np.zeros_like(mean), rng)


def _held_out_error(
    gaussian: Gaussian, z: RowsByFeatures, weights: PerRow, known: RowsByFeatures, hidden: RowsByFeatures
) -> float:
    rows = slice(max(CHOICE_CELLS // z.shape[1], 300))
    z, weights, known, hidden = z[rows], weights[rows], known[rows], hidden[rows]
    errors = (complete_in_blocks(gaussian, z, known) - z).clip(-3, 3) ** 2 * hidden
    return float(np.sqrt(weights @ errors / mean_weights(weights, hidden) * hidden.sum(axis=0)).sum())


def fit_gaussians(
    z: RowsByFeatures,
    known: RowsByFeatures,
    weights: PerRow,
    folds: Sequence[RowsByFeatures],
    iterations: int,
    steps: int,
    seed: int,
) -> tuple[list[Gaussian], Gaussian]:
    """A Gaussian that has not seen each fold's cells, and one fitted on all. The folds choose the ridge."""
    rng = np.random.default_rng(seed)
    visible = [known * (1 - hidden) for hidden in folds]
    fits = [first_fit(z, seen, weights, rng) for seen in visible]
    ridge = 0.1
    for iteration in range(iterations):
        if iteration % 2 or iteration == iterations - 1:
            choices = np.unique(np.clip(ridge * np.array([0.2, 0.5, 1, 2.5]), *RIDGE_LIMITS)).tolist()
            chains = list(zip(fits, visible, folds, strict=True))
            errors = [
                sum(_held_out_error(f.gaussian(r, steps), z, weights, *masks) for f, *masks in chains) for r in choices
            ]
            ridge = choices[int(np.argmin(errors))]
        fits = [
            em_step(f, f.gaussian(ridge, steps), z, seen, weights, rng) for f, seen in zip(fits, visible, strict=True)
        ]
    whole = fits[0]
    for _ in range(-(-iterations // 5)):
        whole = em_step(whole, whole.gaussian(ridge, steps), z, known, weights, rng)
    return [fit.gaussian(ridge, steps) for fit in fits], whole.gaussian(ridge, steps)
