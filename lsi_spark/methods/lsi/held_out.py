"""Held-out features with each expert's estimate of them, from which a blend is fitted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsi_spark.methods.lsi.blend import Blend
from lsi_spark.numerics.arrays import Array


class HeldOutFeatures(NamedTuple):
    """Held-out features, one entry each."""

    feature: Array
    truth: Array
    weight: Array  # about 1 in each column
    estimates: Array  # (experts, entries)
    signals: Array  # (signals, entries)


class Tested(NamedTuple):
    """Held-out features, and the row of each among the stacked folds."""

    rows: Array
    cells: HeldOutFeatures

    @classmethod
    def of(cls, rows: Array, weights: Array, truth: Array, estimates: Array, signals: Array) -> "Tested":
        """`weights` (rows, features) are 0 where a cell is not held out."""
        row, feature = cell = np.nonzero(weights)
        return cls(
            rows[row],
            HeldOutFeatures(feature, truth[cell], weights[cell], estimates[:, row, feature], signals[:, row, feature]),
        )

    @classmethod
    def join(cls, parts: list["Tested"]) -> "Tested":
        columns = zip(*(part.cells for part in parts), strict=True)
        cells = HeldOutFeatures(*(np.concatenate(column, axis=-1) for column in columns))
        return cls(np.concatenate([part.rows for part in parts]), cells)

    def blended(self, blend: Blend) -> Array:
        cells = self.cells
        return replace(blend, logits=blend.logits[:, cells.feature])(cells.estimates[:, None], cells.signals[:, None])[
            0
        ]
