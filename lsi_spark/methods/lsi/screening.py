"""Which columns are worth offering to each column's model, judged on the sample."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lsi_spark.methods.lsi.trees import Predictors
from lsi_spark.numerics.arrays import Array, Positions
from lsi_spark.numerics.least_squares import main_axes
from lsi_spark.numerics.sample import Sample
from lsi_spark.numerics.scaling import Scaler

# These trade error for time, and were set on the wide benchmark tables.
NARROW_COLUMNS = 64  # up to this many need no scores
ALL_CANDIDATES, MOST_CANDIDATES = 320, 160  # up to the first, all are offered, as some tell only in combination
SCARCE_CELLS = 1500
SCORES = 16
SCREENED_CELLS = 12_000_000
COLUMNS_AT_ONCE = 512


def fit_predictors(scaler: Scaler, sample: Sample, seed: int) -> Predictors:
    predictors = Predictors(scaler, np.zeros((scaler.features, 0)))
    if sample.values.shape[1] <= NARROW_COLUMNS:
        return predictors
    z, _ = scaler.standardize(sample.even().values[: SCREENED_CELLS // scaler.features])
    z = z.clip(-predictors.limit, predictors.limit)
    return replace(predictors, axes=main_axes(z - z.mean(axis=0), SCORES, np.random.default_rng(seed)))


def candidates(sample: Sample, columns: Positions) -> list[Array]:
    """For each of `columns`, the others that it may read, likeliest first.

    A pair's evidence is a chi-squared on ranks, with two terms: the correlation where both are observed, and the
    shift in the target where the other is missing, as a form's skipped questions cause. A category's codes are in
    order of frequency, so that their ranks set common levels against rare ones.
    """
    if not len(columns):
        return []
    width = sample.values.shape[1]
    values = sample.first(SCREENED_CELLS // width).values
    ranks = pd.DataFrame(values).rank().to_numpy(np.float32)
    known, ranks = (ranks == ranks).astype(np.float32), np.nan_to_num(ranks)
    counts = known.sum(axis=0).clip(1)
    ranks = (ranks - ranks.sum(axis=0) / counts) * known
    ranks /= np.sqrt((ranks**2).sum(axis=0) / counts) + 1e-9
    # A scarce column of a wide table is offered only what beats the best of so many unrelated columns.
    chance = np.where((counts < SCARCE_CELLS) & (width > NARROW_COLUMNS), 2 * np.log(width) + 8, -np.inf)
    found = []
    for targets in (columns[at : at + COLUMNS_AT_ONCE] for at in range(0, len(columns), COLUMNS_AT_ONCE)):
        y, seen = ranks[:, targets].T, known[:, targets].T
        both, sum_x, sum_y = seen @ known + 1e-6, seen @ ranks, y @ known
        covariance, variance = y @ ranks - sum_x * sum_y / both, seen @ ranks**2 - sum_x**2 / both
        evidence = covariance**2 / (variance.clip(0) + 1) + sum_y**2 / (
            both * (1 - both / counts[targets, None]).clip(0) + 1
        )
        evidence[np.arange(len(targets)), targets] = -np.inf
        order = np.argsort(-evidence, axis=1, kind="stable")[:, : width if width <= ALL_CANDIDATES else MOST_CANDIDATES]
        found += [best[line[best] > bar] for best, line, bar in zip(order, evidence, chance[targets], strict=True)]
    return found
