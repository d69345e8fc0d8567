"""`linear`: Y = a + bX, with X the most correlated column that the row observed (Behera et al.).

A category is one indicator for each level, as predictor and as target; it gets the level that scores highest.
"""

from dataclasses import dataclass

import numpy as np

from lsi_spark.methods.description import Method, MethodFit, Training, with_held_out
from lsi_spark.numerics.arrays import Array, blocks
from lsi_spark.numerics.least_squares import pairwise_lines, strongest
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Filled, Rows
from lsi_spark.numerics.scaling import Scaler, fit_scaler

MAX_PREDICTORS = 200


@saved_as("linear")
@dataclass(frozen=True)
class LinearFiller:
    scaler: Scaler
    predictors: Array  # (features, ranks), best first; -1 past the last usable one
    slopes: Array
    intercepts: Array

    def fill(self, rows: Rows) -> Filled:
        values, fell_back = np.empty_like(rows.values), np.zeros_like(rows.observed)
        for part in blocks(len(rows), self.scaler.features):
            z, known = self.scaler.standardize(rows.values[part], np.float64)
            row, feature = np.nonzero(known == 0)
            for rank in range(self.predictors.shape[1]):
                predictor = self.predictors[feature, rank]
                usable = (known[row, predictor] > 0) & (predictor >= 0)
                r, f = row[usable], feature[usable]
                z[r, f] = self.intercepts[f, rank] + self.slopes[f, rank] * z[r, predictor[usable]]
                row, feature = row[~usable], feature[~usable]
                if not len(row):
                    break
            values[part] = self.scaler.restore(z)
            fell_back[part][row, self.scaler.source[feature]] = True
        return Filled(values, fell_back)


def fit(training: Training) -> MethodFit:
    return with_held_out(_train, training)


def _train(training: Training) -> LinearFiller:
    scaler = fit_scaler(training.sample, training.shape, robust=False)
    lines = pairwise_lines(
        *scaler.standardize(training.sample.values, np.float64), training.sample.weights, scaler.source
    )
    order = strongest(lines, MAX_PREDICTORS)
    strength, slopes, intercepts = (np.take_along_axis(matrix, order, axis=1) for matrix in lines)
    return LinearFiller(scaler, np.where(strength < 0, -1, order), slopes, intercepts)


LINEAR = Method(fit, lambda settings, facts: "simple linear regression on the most correlated observed variable")
