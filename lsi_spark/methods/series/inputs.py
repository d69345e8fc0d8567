"""What a column's series model reads: its own other values, and how the other columns stand and have moved."""

from dataclasses import dataclass

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByColumns
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.timeline import Timeline, Track

STEPS = 3  # values read on each side
WINDOWS = (2, 6)


@saved_as("series-scale")
@dataclass(frozen=True)
class SeriesScale:
    """Of the table's own columns. A category's codes stay as they are."""

    centre: Array
    spread: Array
    low: Array
    high: Array
    is_category: Array
    is_timed: bool

    def __call__(self, values: RowsByColumns) -> RowsByColumns:
        return (values.clip(self.low, self.high) - self.centre) / self.spread


class Surroundings:
    """Whole patients' rows, in order of patient and time."""

    def __init__(self, scale: SeriesScale, values: RowsByColumns, timeline: Timeline) -> None:
        self.scale, self.timeline, self.z = scale, timeline, np.asfortranarray(scale(values))
        # What each cell's own column says of it, from the patient's other rows alone.
        self.expected = np.empty(self.z.shape, np.float32)
        for column, z in enumerate(self.z.T):
            track = Track(timeline, z)
            if scale.is_category[column]:
                self.expected[:, column] = track.nearest()
            else:
                self.expected[:, column] = track.interpolated() if scale.is_timed else track.mean()
        self._levels = np.where(self.z == self.z, self.z, self.expected).astype(np.float32, order="F")

    def start(self, column: int, rows: Positions) -> PerRow:
        """A number's model learns the departure from this."""
        return np.nan_to_num(self.expected[rows, column]) * (not self.scale.is_category[column])

    def inputs(self, column: int, others: Positions, closest: int, rows: Positions, now: Array) -> Array:
        """(rows, inputs). `now` (rows, others) are the z-scores that the rows show. A category's last two are codes.

        The first `closest` of the others are also compared with what they were when this column was measured.
        """
        timeline, track, start = (
            self.timeline,
            Track(self.timeline, self.z[:, column], rows),
            self.start(column, rows),
        )
        expected = self.expected.take(rows, axis=0).take(others, axis=1)
        levels = np.where(now == now, now, expected)
        own = [self.expected[rows, column], track.counts, track.mean() - start, track.mean(power=2) - track.mean() ** 2]
        if self.scale.is_timed:
            sides = (-1, 1) if timeline.look_ahead else (-1,)
            own += [track.value(side * step) - start for step in range(1, STEPS + 1) for side in sides]
            own += [track.age(side * step) for step in (1, 2) for side in sides]
            own += [track.mean(window, window) - start for window in WINDOWS]
            own += [timeline.times[rows] - timeline.times[timeline.start[rows]]]
            own += [
                levels[:, at] - track.interpolated(self._levels[:, other]) for at, other in enumerate(others[:closest])
            ]
        own += [levels[:, at] - start for at in range(min(closest, len(others)) // 2)]
        last = [self.expected[rows, column], track.value(-1)] if self.scale.is_category[column] else []
        return np.column_stack([np.array(own, np.float32).T, now - expected, levels, *last]).astype(
            np.float32, copy=False
        )
