"""How much of what a column could tell is withheld by its gaps."""

from collections.abc import Sequence

import numpy as np

from lsi_spark.methods.description import Training
from lsi_spark.methods.multiple.pooling import pool
from lsi_spark.numerics.arrays import Positions, RowsByColumns
from lsi_spark.numerics.sample import FEWEST_PATIENTS, Sample


def reportable_columns(sample: Sample, training: Training) -> Positions:
    """Those that are drawn for enough patients."""
    lacking = np.array([len(np.unique(sample.units[~seen])) for seen in sample.observed.T])
    return np.flatnonzero(training.shape.targets & (lacking >= FEWEST_PATIENTS))


def missing_information(completed: Sequence[RowsByColumns], sample: Sample, training: Training) -> dict[str, float]:
    """The fraction, by Rubin's rules, for each number's mean and for the share of each category's commonest level."""
    at, shares = reportable_columns(sample, training), sample.weights / sample.weights.sum()
    if not len(at):
        return {}
    tables = [np.where(training.shape.levels[at] > 0, values[:, at] == 0, values[:, at]) for values in completed]
    means, units = [shares @ table for table in tables], np.unique(sample.units, return_inverse=True)[1]
    # The variance of a mean, with each patient's rows counted together.
    variances = [(np.bincount(units, column) ** 2).sum() for column in ((tables[0] - means[0]) * shares[:, None]).T]
    fractions = pool(means, [variances] * len(means))["fmi"]
    return {training.study.names[column]: float(fraction) for column, fraction in zip(at, fractions, strict=True)}
