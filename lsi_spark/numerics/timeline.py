"""Where the other values of a row's patient are, before it and after it."""

from functools import cached_property

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, Positions


class Timeline:
    """Rows in order of patient and time. Without `look_ahead`, a row sees only strictly earlier rows."""

    def __init__(self, patients: PerRow, times: PerRow, look_ahead: bool) -> None:
        self.times, self.look_ahead, places = times, look_ahead, np.arange(len(times))
        is_first = np.r_[True, patients[1:] != patients[:-1]]
        self.start = latest(is_first)
        self.stop = len(times) - latest(np.r_[is_first[1:], True][::-1])[::-1]
        # A row sees its patient's rows before `until`, and those from `since`. One with no time has no earlier row.
        moment = np.where(times == times, latest(is_first | np.r_[True, times[1:] != times[:-1]]), self.start)
        self.until: Positions = places if look_ahead else moment
        self.since: Positions = places + 1 if look_ahead else self.stop

    def take(self, rows: Positions | slice) -> "Timeline":
        """The rows must stay in order."""
        return Timeline(self.start[rows], self.times[rows], self.look_ahead)

    def sees(self, offsets: Array) -> Array:
        """(rows, *offsets.shape) whether each row sees the one that is so many rows later."""
        places = np.add.outer(offsets, np.arange(len(self.times)))
        seen = ((self.start <= places) & (places < self.until)) | ((self.since <= places) & (places < self.stop))
        return np.moveaxis(seen, -1, 0)

    def usual_step(self) -> float:
        """The median time from one of a patient's moments to the next; 1 if nobody has two."""
        steps = np.diff(self.times)[np.diff(self.start) == 0]
        return float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0


class Track:
    """One column's other values, as some rows of a timeline see them."""

    def __init__(self, timeline: Timeline, values: PerRow, rows: Positions | slice = slice(None)) -> None:
        self._seen, counts = np.flatnonzero(values == values), np.r_[0, (values == values).cumsum()]
        self._values, self._times, self._now = values, timeline.times, timeline.times[rows]
        self._places: dict[int, Positions] = {}
        bounds = timeline.start, timeline.until, timeline.since, timeline.stop
        self._start, self._until, self._since, self._stop = (counts[bound[rows]] for bound in bounds)

    @property
    def counts(self) -> PerRow:
        return self._until - self._start + self._stop - self._since

    def place(self, step: int) -> Positions:
        """The row of the value that many steps later, or earlier if negative; -1 if there is none."""
        if step not in self._places:
            at = self._until + step if step < 0 else self._since + step - 1
            exists = at >= self._start if step < 0 else at < self._stop
            self._places[step] = np.append(self._seen, -1)[np.where(exists, at, -1)]
        return self._places[step]

    def value(self, step: int, values: PerRow | None = None) -> PerRow:
        """At that row: the column's own value, or that of other `values`."""
        place = self.place(step)
        return np.where(place >= 0, (self._values if values is None else values)[place], np.nan)

    def age(self, step: int) -> PerRow:
        return np.abs(self._now - self.value(step, self._times))

    def nearest(self) -> PerRow:
        return np.where(self._later_share > 0.5, self.value(1), self.value(-1))

    def interpolated(self, values: PerRow | None = None) -> PerRow:
        """Between the nearest row on each side, or from the one that there is."""
        before, after = self.value(-1, values), self.value(1, values)
        between = before + self._later_share * (after - before)
        return np.where(between == between, between, np.fmax(before, after))

    def mean(self, before: int | None = None, after: int | None = None, power: int = 1) -> PerRow:
        """Of z-scores: up to so many earlier values and so many later, or else all.

        The sums are of integers, so that other patients in the batch cannot change how they round.
        """
        sums = np.r_[0, np.rint(self._values[self._seen] ** power * 2.0**20).astype(np.int64).cumsum()]
        start = self._start if before is None else np.maximum(self._until - before, self._start)
        stop = self._stop if after is None else np.minimum(self._since + after, self._stop)
        count = self._until - start + stop - self._since
        return (
            (sums[self._until] - sums[start] + sums[stop] - sums[self._since]) / np.where(count, count, np.nan) / 2**20
        )

    @cached_property
    def _later_share(self) -> PerRow:
        before, after = (np.nan_to_num(self.age(step), nan=1e100) + 1e-9 for step in (-1, 1))
        return np.where(self.place(-1) < 0, 1, before / (before + after) * (self.place(1) >= 0))


def latest(flags: PerRow) -> Positions:
    """The last position up to each where the flag is set; -1 if none."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))
