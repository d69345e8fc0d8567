"""A small convolutional network along each patient's rows, which estimates all the followed numbers at once.

It reads later rows, so it runs only with `look_ahead`. Looking back, such a network adds under 1% to the trees.
"""

from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, RowsByColumns, Tensor, blocks, library, map_arrays, silu
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.timeline import Timeline, Track

INPUTS_PER_COLUMN, TIME_INPUTS = 6, 2
BLOCK_CELLS = 400_000


@dataclass(frozen=True)
class Inputs:
    """Rows in order of patient and time."""

    x: Tensor  # (rows, inputs)
    start: Tensor  # (rows, columns) each cell as its column's other values give it. The network corrects this.
    sees: Tensor  # (rows, layers, 2) 1 where the earlier and the later row that a layer reads are the patient's own

    def take(self, rows: slice) -> "Inputs":
        return map_arrays(itemgetter(rows), self)


@saved_as("series-network")
@dataclass(frozen=True)
class SeriesNetwork:
    columns: Array  # among the table's own
    reaches: tuple[int, ...]  # each residual layer also reads the rows that are this many before and after
    usual_step: float  # between one patient's times
    weights: tuple[Array, ...]  # the input layer, two for each residual layer, and the output layer
    biases: tuple[Array, ...]
    mixing: Array  # (layers, 2, width) how much of each unit a layer takes from those two rows
    gain: float = 0.3  # about the size of a correction, in standard deviations

    def __call__(self, z: RowsByColumns, timeline: Timeline) -> RowsByColumns:
        """Each cell's z-score, from those of its `columns`. In float64, so that a row's batch barely shows."""
        inputs, reach = self.inputs(z, timeline), sum(self.reaches)
        estimates = np.empty(z.shape)
        for block in blocks(len(z), inputs.x.shape[1], BLOCK_CELLS):
            first = max(block.start - reach, 0)
            part = map_arrays(np.float64, inputs.take(slice(first, block.stop + reach)))
            estimates[block] = self.forward(part)[block.start - first : block.stop - first]
        return estimates

    def forward(self, inputs: Inputs) -> Tensor:
        roll, weights, biases = library(inputs.x).roll, self.weights, self.biases
        hidden = inputs.x @ weights[0] + biases[0]
        for layer, reach in enumerate(self.reaches):
            mixed, at = hidden, 2 * layer + 1
            for side, offset in enumerate((-reach, reach)):
                mixed = mixed + roll(hidden, -offset, 0) * inputs.sees[:, layer, side, None] * self.mixing[layer, side]
            hidden = hidden + silu(mixed @ weights[at] + biases[at]) @ weights[at + 1]
        return inputs.start + self.gain * (hidden @ weights[-1] + biases[-1])

    def inputs(self, z: RowsByColumns, timeline: Timeline) -> Inputs:
        x = np.empty((INPUTS_PER_COLUMN * z.shape[1] + TIME_INPUTS, len(z)), np.float32)
        by_column, starts = x[:-TIME_INPUTS].reshape(z.shape[1], INPUTS_PER_COLUMN, -1), np.empty(z.T.shape, np.float32)
        for column, values in enumerate(np.ascontiguousarray(z.T)):
            track, is_observed = Track(timeline, values), values == values
            expected = track.interpolated()
            starts[column] = start = np.where(expected == expected, expected, 0)
            by_column[column] = (
                np.where(is_observed, values, start),
                is_observed,
                values - expected,
                self._recency(np.fmin(track.age(-1), track.age(1))),
                track.value(1) - track.value(-1),
                track.mean() - start,
            )
        times = timeline.times
        x[-2] = np.log1p((times - times[timeline.start]) / self.usual_step) / 2 - 1
        x[-1] = self._recency(Track(timeline, times).age(-1))
        x[np.isnan(x)] = 0
        return Inputs(x.T, starts.T, timeline.sees(np.outer(self.reaches, [-1, 1])).astype(np.float32))

    def _recency(self, ages: PerRow) -> PerRow:
        return 2 * self.usual_step / (self.usual_step + ages)
