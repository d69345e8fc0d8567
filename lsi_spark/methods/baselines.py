"""`mean`, `median` and `mode`: one value for each column. A category always gets its commonest level.

They shrink variances and correlations, so they serve as baselines and little else. The mean is the whole table's;
the median and mode are the sample's, which is the whole table when that is small.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lsi_spark.methods.description import Method, MethodFit, Training, with_held_out
from lsi_spark.numerics.arrays import Array, PerRow
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Filled, Rows
from lsi_spark.numerics.sample import weighted_quantiles


@saved_as("statistic")
@dataclass(frozen=True)
class StatisticFiller:
    values: Array

    def fill(self, rows: Rows) -> Filled:
        return Filled(np.broadcast_to(self.values, rows.values.shape))


def fit_mean(training: Training) -> MethodFit:
    return with_held_out(lambda given: StatisticFiller(given.shape.means), training)


def fit_median(training: Training) -> MethodFit:
    return _fit(lambda values, weights: weighted_quantiles(values, weights, [0.5])[0], training)


def fit_mode(training: Training) -> MethodFit:
    return _fit(_smallest_mode, training)


def _smallest_mode(values: PerRow, weights: PerRow) -> float:
    found, which = np.unique(values, return_inverse=True)
    return found[np.bincount(which, weights).argmax()]


def _fit(statistic: Callable[[Array, Array], float], training: Training) -> MethodFit:
    def train(given: Training) -> StatisticFiller:
        values = given.shape.means.copy()
        for column in np.flatnonzero(given.sample.observed.any(axis=0) & (given.shape.levels == 0)):
            seen = given.sample.observed[:, column]
            values[column] = statistic(given.sample.values[seen, column], given.sample.weights[seen])
        return StatisticFiller(values)

    fitted = with_held_out(train, training)
    if len(training.sample) < training.table_rows:
        fitted.facts["notes"] = [
            f"The {training.settings.method} is that of a sample of {len(training.sample):,} rows."
        ]
    return fitted


MEAN = Method(fit_mean, lambda settings, facts: "the variable's mean or commonest level")
MEDIAN = Method(fit_median, lambda settings, facts: "the variable's median or commonest level")
MODE = Method(fit_mode, lambda settings, facts: "the variable's commonest value")
