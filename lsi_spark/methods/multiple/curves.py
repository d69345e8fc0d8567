"""Boosted trees for what an index misses: thresholds, curves and interactions."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lsi_spark.methods.multiple.index import Index
from lsi_spark.numerics.arrays import Array, PerRow
from lsi_spark.numerics.boosting import FIXED_OPTIONS, Trees, compressed_trees
from lsi_spark.numerics.parts import saved_as

PATIENCE = 4
WORTHWHILE_GAIN = 0.02  # of the cross-validated loss. Trees that gain less would only add noise to the draws.
FEWEST_ROWS = 200
MOST_INPUTS = 24


class Boosting(NamedTuple):
    rounds: int  # at most
    folds: int


@saved_as("curves")
@dataclass(frozen=True)
class Curves:
    """One set of trees for each fold of the rows. All the draws share them, and refit the index around them."""

    index: Index  # the one that they correct, whose value they also read
    inputs: int  # how many of its features they read
    trees: tuple[Array, ...]

    @cached_property
    def _opened(self) -> list[Trees]:
        return list(map(Trees, self.trees))

    def __call__(self, read: Array, folds: PerRow | None = None) -> Array:
        """(rows, outputs). A row of the training gives the key of its fold, and gets the trees that never saw it."""
        start = self.index(read)
        inputs, said = _inputs(read, self.inputs, start), np.zeros_like(start)
        for fold, trees in enumerate(self._opened):
            rows = np.arange(len(read)) if folds is None else np.flatnonzero(folds % len(self.trees) == fold)
            if len(rows):
                said[rows] += trees(inputs[rows], raw=True)
        return said / len(self.trees) if folds is None else said


def _inputs(read: Array, count: int, start: Array) -> Array:
    return np.hstack([read[:, 1:count], start[:, : start.shape[1] == 1]])


def fit_curves(
    index: Index, read: Array, target: PerRow, folds: PerRow, is_category: bool, boosting: Boosting, seed: int
) -> Curves | None:
    """None where they do not pay. `target` is a number on the index's scale, or a class."""
    if not boosting.rounds or len(index.reads) < 2:
        return None
    folds = folds % boosting.folds
    if np.bincount(folds, minlength=boosting.folds).min() < FEWEST_ROWS / boosting.folds:
        return None
    import lightgbm

    start = index(read)
    outputs = start.shape[1]
    objective = "l2" if not is_category else "binary" if outputs == 1 else "multiclass"
    shape = {"num_leaves": int(np.clip(len(read) / 120, 6, 40)), "min_data_in_leaf": 6, "max_bin": 63}
    pace = {
        "learning_rate": 0.2 * (1.5 if outputs > 1 else 1),
        "lambda_l2": 2 if is_category else 5,
        "feature_fraction_bynode": 0.6,
    }
    options = FIXED_OPTIONS | shape | pace | {"objective": objective, "num_class": outputs, "seed": seed}
    data = lightgbm.Dataset(_inputs(read, MOST_INPUTS, start), target, init_score=start.squeeze(), params=options)
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(boosting.folds)]
    unaided = _loss(start, target, is_category)
    stopping = lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=0.002 * unaided)
    found = lightgbm.cv(
        options, data, boosting.rounds // min(outputs, 3), splits, callbacks=[stopping], return_cvbooster=True
    )
    boosters, losses = found.pop("cvbooster").boosters, next(iter(found.values()))
    if losses[-1] > (1 - WORTHWHILE_GAIN) * unaided:
        return None
    return Curves(index, MOST_INPUTS, tuple(compressed_trees(booster, len(losses)) for booster in boosters))


def _loss(start: Array, target: PerRow, is_category: bool) -> float:
    if not is_category:
        return float(np.mean((target - start[:, 0]) ** 2))
    return float(-log_chances(start)[np.arange(len(target)), target].mean())


def log_chances(logits: Array) -> Array:
    """(..., classes). Two classes have one logit, that of the second."""
    logits = np.concatenate([np.zeros_like(logits), logits], axis=-1) if logits.shape[-1] == 1 else logits
    logits = logits - logits.max(axis=-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))
