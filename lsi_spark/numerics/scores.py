"""How near fills came to the truth, from sums that can be added across batches."""

from typing import NamedTuple

import numpy as np

from lsi_spark.numerics.arrays import Array, PerColumn, RowsByColumns
from lsi_spark.numerics.rows import Shape

CORRELATED_COLUMNS = 200


class Sums(NamedTuple):
    """One entry for each column, except the last two. Values are measured from the column's mean."""

    hidden: Array
    hidden_truth: Array
    absolute: Array
    squared: Array
    wrong: Array
    potential: Array  # the denominator of d2
    known: Array
    moments: Array  # (truth and filled, sum and sum of squares, columns) over the cells that were known
    rows: Array
    products: Array  # (truth and filled, 1 + numbers, 1 + numbers), with unknown cells at the mean

    @staticmethod
    def total(parts: "list[Sums]") -> "Sums":
        return Sums(*(np.sum(field, axis=0) for field in zip(*parts, strict=True)))


def add_up(
    truth: RowsByColumns, filled: RowsByColumns, hidden: RowsByColumns, shape: Shape, hidden_means: PerColumn
) -> Sums:
    """`hidden_means` are the means of the hidden cells' true values over the whole table, which d2 needs."""
    known = truth == truth
    # A cell that was left empty is scored as the mean, so that no method gains by abstaining.
    both = np.stack([np.where(known & (side == side), side - shape.means, 0) for side in (truth, filled)])
    misses = (both[1] - both[0]) * hidden
    potential = np.abs(both - (hidden_means - shape.means)).sum(axis=0) ** 2 * hidden
    ones = np.ones((2, len(truth), 1))
    numbers = np.concatenate([ones, both[:, :, : min(shape.numbers, CORRELATED_COLUMNS)]], axis=2)
    cells = (hidden, both[0] * hidden, np.abs(misses), misses**2, misses != 0, potential, known)
    moments = np.stack([both.sum(axis=1), (both**2).sum(axis=1)], axis=1)
    products = numbers.transpose(0, 2, 1) @ numbers
    return Sums._make([*(part.sum(axis=0) for part in cells), moments, np.array(len(truth)), products])


def by_column(sums: Sums, shape: Shape) -> dict[str, Array]:
    """NaN where a measure does not apply."""
    with np.errstate(divide="ignore", invalid="ignore"):
        number, category = (np.where((shape.levels == 0) == kind, 1, np.nan) for kind in (True, False))
        variances = sums.moments[:, 1] / sums.known - (sums.moments[:, 0] / sums.known) ** 2
        scored = np.where((sums.hidden > 0) & (variances[0] > 0), number, np.nan)
        return {
            "cells": sums.hidden,
            "mae": sums.absolute / sums.hidden * number,
            "mse": sums.squared / sums.hidden * number,
            "rmse": np.sqrt(sums.squared / sums.hidden) * number,
            "d2": (1 - sums.squared / sums.potential) * scored,
            "accuracy": (1 - sums.wrong / sums.hidden) * category,
            "variance_ratio": variances[1] / variances[0] * scored,
            "sd": np.sqrt(variances[0]) * scored,
        }


def correlation_error(sums: Sums) -> float:
    """The RMS change, over pairs of numbers, of their correlation."""
    means = sums.products[:, 0, 1:] / sums.rows
    covariances = sums.products[:, 1:, 1:] / sums.rows - means[:, :, None] * means[:, None]
    spreads = np.sqrt(covariances.diagonal(axis1=1, axis2=2).clip(1e-150))
    true, filled = covariances / spreads[:, :, None] / spreads[:, None]
    changes = (filled - true)[np.triu_indices(len(true), 1)]
    return float(np.sqrt(np.mean(changes**2))) if len(changes) else float("nan")
