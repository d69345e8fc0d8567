"""The boosted trees of models that release 0.1 saved. No fit makes them now.

Every node at one depth asks the same question, so a row's leaf is a binary number.
"""

from dataclasses import dataclass

import numpy as np

from lsi_spark.methods.lsi.prefill import Prefills
from lsi_spark.numerics.arrays import Array, softmax
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.scaling import Scaler


@saved_as("symmetric-trees")
@dataclass(frozen=True)
class SymmetricTrees:
    column: int
    inputs: Array  # (trees, depth) which of the network's inputs each question reads
    thresholds: Array
    leaves: Array  # (trees, 2 ** depth, features of the column)

    def __call__(self, prefills: Prefills, scaler: Scaler) -> Array:
        """The column's features, standardized: (rows, features of the column)."""
        leaf = (prefills.inputs[:, self.inputs] > self.thresholds) @ place_values(self.inputs.shape[1])
        scores = starting_scores(self.column, prefills, scaler)
        scores = scores + self.leaves[np.arange(len(self.leaves)), leaf].sum(axis=1, dtype=np.float64)
        if self.column < scaler.numbers:
            return scores
        own = scaler.features_of(self.column)
        return (softmax(scores.T).T - scaler.centre[own]) / scaler.spread[own]


def place_values(depth: int) -> Array:
    return 1 << np.arange(depth, dtype=np.uint8)


def starting_scores(column: int, prefills: Prefills, scaler: Scaler) -> Array:
    """A number starts from its pre-fills, and a category from the log of each level's share."""
    if column < scaler.numbers:
        return (prefills.linear[:, column, None] + prefills.warped[:, column, None]) / 2
    return np.tile(np.log(scaler.centre[scaler.features_of(column)] + 1e-4), (len(prefills.inputs), 1))
