"""A number's conditional mean given its few best predictors, exact for any pattern of gaps among them."""

from dataclasses import dataclass

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, blocks
from lsi_spark.numerics.parts import saved_as

# Each iteration cuts the error by about the share of gaps, so a few are enough.
EM_ROWS, EM_ITERATIONS = 10_000, 5
BLOCK_CELLS = 1_000_000  # each block solves its patterns again


@saved_as("line")
@dataclass(frozen=True)
class Line:
    """A small Gaussian. The target is its first variable."""

    mean: Array  # (variables,)
    covariance: Array  # (variables, variables)

    def __call__(self, x: Array) -> PerRow:
        """From the predictors (rows, variables - 1), with NaN for a gap."""
        return np.concatenate([self._estimates(x[block]) for block in blocks(len(x), x.shape[1], BLOCK_CELLS)])

    def _estimates(self, x: Array) -> PerRow:
        centred = np.column_stack([np.full(len(x), np.nan), x]) - self.mean
        patterns, pattern = _patterns(centred)
        slopes = _regressions(self.covariance, patterns)[:, 0]
        return self.mean[0] + np.einsum("rv,rv->r", slopes[pattern], np.nan_to_num(centred))


def fit_line(y: PerRow, x: Array, weights: PerRow) -> Line:
    """By EM (Little and Rubin, chapter 11), from the predictors `x` (rows, predictors)."""
    data, shares = np.column_stack([y, x])[:EM_ROWS].astype(np.float64), weights[:EM_ROWS] / weights[:EM_ROWS].sum()
    patterns, pattern = _patterns(data)
    seen = shares @ patterns[pattern] + 1e-9
    mean = shares @ np.nan_to_num(data) / seen
    scaled = np.nan_to_num(data - mean) * np.sqrt(shares[:, None] / seen)
    covariance, pattern_shares = scaled.T @ scaled, np.bincount(pattern, shares)
    # A variable that few rows observe gets a larger ridge, and so less trust.
    ridge = np.diag(1e-5 + covariance.diagonal() * (1e-4 + 3 / (seen * len(data) + 1)))
    for _ in range(EM_ITERATIONS):
        slopes = _regressions(covariance + ridge, patterns)
        completed = np.where(
            data == data, data, mean + (slopes[pattern] @ np.nan_to_num(data - mean)[:, :, None])[..., 0]
        )
        unknown = ~patterns[:, :, None] & ~patterns[:, None, :]
        doubt = np.tensordot(pattern_shares, (covariance - slopes @ covariance) * unknown, 1)
        mean = shares @ completed
        covariance = ((completed - mean).T * shares) @ (completed - mean) + doubt
    return Line(mean, covariance + ridge)


def _patterns(data: Array) -> tuple[Array, PerRow]:
    """The distinct patterns of observed variables (patterns, variables), and which each row has."""
    bits = 1 << np.arange(data.shape[1])
    number = (data == data) @ bits
    found = np.flatnonzero(np.bincount(number))
    return found[:, None] & bits > 0, found.searchsorted(number)


def _regressions(covariance: Array, patterns: Array) -> Array:
    """(patterns, variables, variables): each variable's slopes on the observed ones, S[:, o] S[o, o]^-1."""
    observed = np.where(patterns[:, :, None] & patterns[:, None, :], covariance, np.eye(len(covariance)))
    return np.linalg.solve(observed, covariance * patterns[:, :, None]).transpose(0, 2, 1)
