"""A convex blend of the experts' estimates, with weights for each column that signals can tilt cell by cell."""

from dataclasses import dataclass

import numpy as np

from lsi_spark.numerics.arrays import Array, RowsByFeatures, blocks, softmax
from lsi_spark.numerics.parts import saved_as


@saved_as("blend")
@dataclass(frozen=True)
class Blend:
    """The last expert is the column's mean, whose estimate is 0 and so is never passed in."""

    logits: Array  # (experts + 1, features)
    tilts: Array  # (experts + 1, signals)
    # In standard deviations. An expert that is farther than this from the leading one is extrapolating, as a Gaussian
    # does for a newborn among adults, and is read as being only this far.
    leash: float | None = None

    def weights(self, signals: Array | None = None) -> Array:
        """(experts + 1, rows or 1, features)."""
        logits = self.logits[:, None]
        return softmax(logits if signals is None else logits + np.tensordot(self.tilts, signals, 1))

    def __call__(self, estimates: Array | list[RowsByFeatures], signals: Array | None = None) -> RowsByFeatures:
        """From estimates (experts, rows, features) and signals (signals, rows, features).

        It takes a few rows at a time, as it makes several copies of them.
        """
        return np.concatenate(
            [
                self._mixed(np.stack([each[rows] for each in estimates]), None if signals is None else signals[:, rows])
                for rows in blocks(len(estimates[0]), estimates[0].shape[1], fewest_rows=1)
            ]
        )

    def _mixed(self, estimates: Array, signals: Array | None) -> RowsByFeatures:
        weights = self.weights(signals)
        if self.leash is None:
            return (weights[:-1] * estimates).sum(axis=0)
        leading = np.take_along_axis(estimates, weights[:-1].argmax(axis=0)[None], axis=0)
        return (weights[:-1] * estimates.clip(leading - self.leash, leading + self.leash)).sum(axis=0)
