"""`multiple-regression`: Y = a + b1 x1 + ... + bn xn, by least squares on the rows that observed Y (Behera et al.).

A predictor that is itself missing stands at its mean. A category gets the level whose indicator scores highest.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lsi_spark.methods.description import Method, MethodFit, Training, with_held_out
from lsi_spark.numerics.arrays import Array, blocks
from lsi_spark.numerics.least_squares import least_squares, pairwise_lines
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Filled, Rows
from lsi_spark.numerics.scaling import Scaler, fit_scaler

MAX_PREDICTORS = 150


@saved_as("multiple-regression")
@dataclass(frozen=True)
class RegressionFiller:
    scaler: Scaler
    predictors: Array  # (features, slots)
    slopes: Array  # 0 in an unused slot
    intercepts: Array

    @cached_property
    def _matrix(self) -> Array:
        matrix = np.zeros((self.scaler.features,) * 2)
        np.add.at(matrix, (self.predictors, np.arange(len(matrix))[:, None]), self.slopes)
        return matrix

    def fill(self, rows: Rows) -> Filled:
        values = np.empty_like(rows.values)
        for part in blocks(len(rows), self.scaler.features):
            z, _ = self.scaler.standardize(rows.values[part], np.float64)
            values[part] = self.scaler.restore(z @ self._matrix + self.intercepts)
        return Filled(values)


def fit(training: Training) -> MethodFit:
    return with_held_out(_train, training)


def _train(training: Training) -> RegressionFiller:
    scaler = fit_scaler(training.sample, training.shape, robust=False)
    z, known = scaler.standardize(training.sample.values, np.float64)
    strength = pairwise_lines(z, known, training.sample.weights, scaler.source).strength
    size = (scaler.features, min(MAX_PREDICTORS, scaler.features))
    filler = RegressionFiller(scaler, np.zeros(size, np.int64), np.zeros(size), np.zeros(scaler.features))
    lines = np.ascontiguousarray(z.T)
    for column in np.flatnonzero(training.shape.targets):
        own, rows = np.flatnonzero(scaler.source == column), np.flatnonzero(training.sample.observed[:, column])
        best = strength[own].max(axis=0)
        # With fewer than two rows for each predictor, least squares would fit the noise.
        chosen = np.argsort(-best, kind="stable")[: min(size[1], (best >= 0).sum(), len(rows) // 2)]
        predictors, targets = lines[chosen].take(rows, axis=1).T, lines[own].take(rows, axis=1).T
        fitted = least_squares(predictors, targets, training.sample.weights[rows])
        filler.intercepts[own], filler.slopes[own, : len(chosen)] = fitted[0], fitted[1:].T
        filler.predictors[own, : len(chosen)] = chosen
    return filler


MULTIPLE_REGRESSION = Method(fit, lambda settings, facts: "multiple linear regression on the other variables")
