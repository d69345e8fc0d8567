"""From a fill that aims at a number's mean to one that aims at its median, as held-out cells show the two to differ."""

from dataclasses import dataclass

import numpy as np

from lsi_spark.numerics.arrays import Array, RowsByColumns
from lsi_spark.numerics.holdout import HeldOut
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.sample import weighted_quantiles

MOST_KNOTS, CELLS_PER_KNOT = 10, 40
SHRINKAGE_CELLS = 5
SPIKE_SHARE = 0.5  # of the cells near a knot. A value that they share is their median, wherever their fills lie.


@saved_as("medians")
@dataclass(frozen=True)
class Medians:
    """For each number, a broken line through its knots, which has a slope of 1 beyond them."""

    fills: tuple[Array, ...]
    offsets: tuple[Array, ...]

    def __call__(self, fills: RowsByColumns) -> RowsByColumns:
        moved = np.array(fills)
        for column, (knots, offsets) in enumerate(zip(self.fills, self.offsets, strict=True)):
            moved[:, column] += np.interp(fills[:, column], knots, offsets)
        return moved


def fit_medians(held_out: HeldOut, numbers: int) -> Medians:
    lines = [_line(held_out, column) for column in range(numbers)]
    return Medians(tuple(line[0] for line in lines), tuple(line[1] for line in lines))


def _line(held_out: HeldOut, column: int) -> Array:
    """(2, knots): fills, and what is added to them."""
    cells = np.flatnonzero(held_out.hidden[:, column])
    if len(cells) < CELLS_PER_KNOT / 2:
        return np.zeros((2, 1))
    cells = cells[np.argsort(held_out.fills[cells, column], kind="stable")]
    knots: list[tuple[float, float]] = []
    for part in np.array_split(cells, np.clip(int(np.sqrt(len(cells) / CELLS_PER_KNOT) * 1.5), 1, MOST_KNOTS)):
        fills, truth, weights = (
            held_out.fills[part, column],
            held_out.truth.values[part, column],
            held_out.truth.weights[part],
        )
        middle = weighted_quantiles(truth, weights, [0.5])[0]
        if np.average(truth == middle, weights=weights) > SPIKE_SHARE:
            knots += [(end, middle - end) for end in np.quantile(fills, [0.1, 0.9])]
        else:
            offset = weighted_quantiles(truth - fills, weights, [0.5])[0]
            knots.append((fills.mean(), offset * len(part) / (len(part) + SHRINKAGE_CELLS)))
    return np.array(knots).T
