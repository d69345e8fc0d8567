"""One column's distribution, given the rest of its row. A chain takes one such step for each column in turn."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsi_spark.methods.multiple.curves import Curves, log_chances
from lsi_spark.methods.multiple.index import Index
from lsi_spark.numerics.arrays import Array, PerRow, Positions
from lsi_spark.numerics.hashing import uniforms
from lsi_spark.numerics.parts import saved_as

JITTER = 1e-7  # on a score, so that ties are broken at random and not by rounding
STRATUM_WIDTH = 1000.0  # more than any two scores differ by


class Candidates(NamedTuple):
    """Both are (rows, candidates)."""

    choices: Array  # positions in the step's `values`
    log_weights: Array


@saved_as("number-step")
@dataclass(frozen=True)
class NumberStep:
    """Predictive mean matching, among the donors whose predicted spread is like the gap's.

    The donor's value is moved by the difference in predicted means, which keeps slopes right where donors are sparse,
    and then to the nearest value that the column holds. A value that many rows share, such as 0, is not moved.
    """

    column: int
    feature: int  # the column on the scale of the index: linear or warped
    index: Index  # its outputs are the mean and the spread
    curves: Curves | None
    trust: float  # in the curves
    variance: float  # of the residuals
    values: Array  # the column's distinct values, rising
    scaled: Array  # the same, on the scale of the index
    is_spike: Array
    strata: Array  # the spreads between one stratum and the next
    donor_scores: Array  # rising: the predicted mean, plus STRATUM_WIDTH for each stratum
    donor_choices: Array
    reach: int  # how many donors on each side of a gap's score may give

    def candidates(self, features: Array, rows: Positions, keys: PerRow, seed: int, count: int) -> Candidates:
        (mean, spread), chance = self.index.at(features, rows).T, uniforms(keys, count + 1, seed)
        if self.curves:
            mean = mean + self.trust * self.curves(self.index.read(features, rows))[:, 0]
        stratum = self.strata.searchsorted(spread)
        scores = matching_scores(mean, stratum, chance[:, 0])
        ends = self.donor_scores.searchsorted((np.arange(len(self.strata) + 2) - 0.5) * STRATUM_WIDTH)
        place, first, last = _places(self.donor_scores, scores), ends[stratum], ends[stratum + 1]
        # The window narrows toward the ends, so that it stays nearly centred on the gap.
        reach = np.minimum(place - first, last - place).clip(-(-self.reach // 2), self.reach)
        low, high = np.maximum(place - reach, first)[:, None], np.minimum(place + reach, last)[:, None]
        donors = (low + chance[:, 1:] * (high - low)).astype(np.int64)
        given = self.donor_choices[donors]
        moved = self.scaled[given] + scores[:, None] - self.donor_scores[donors]
        nearest = _places((self.scaled[1:] + self.scaled[:-1]) / 2, moved)
        return Candidates(np.where(self.is_spike[given], given, nearest), np.zeros(given.shape))

    def log_likelihood(self, index: Array, values: Array, features: Array) -> Array:
        """(rows, candidates) of an outcome, from its index (rows, candidates, outputs) and the rows as they are."""
        return -((features[:, self.feature, None] - index[:, :, 0]) ** 2) / (2 * self.variance)


def _places(rising: Array, wanted: Array) -> Array:
    """As `searchsorted`, which is several times quicker on keys that come in order."""
    order, places = np.argsort(wanted, axis=None), np.empty(wanted.shape, np.int64)
    places.ravel()[order] = rising.searchsorted(wanted.ravel()[order])
    return places


def matching_scores(mean: PerRow, stratum: PerRow, chance: PerRow) -> PerRow:
    return mean.clip(-STRATUM_WIDTH / 4, STRATUM_WIDTH / 4) + stratum * STRATUM_WIDTH + JITTER * chance


@saved_as("level-step")
@dataclass(frozen=True)
class LevelStep:
    """A logistic model of the commonest levels. Any others are one more class, within which a donor chooses."""

    column: int
    index: Index
    curves: Curves | None
    values: Array  # the level codes that the column holds, rising
    classes: Array  # of each of those
    others: Array  # donors' choices in the last class

    def candidates(self, features: Array, rows: Positions, keys: PerRow, seed: int, count: int) -> Candidates:
        """Every class, whatever the `count`."""
        read = self.index.read(features, rows)
        log_weights = log_chances(self.index(read) + (self.curves(read) if self.curves else 0))
        choices = np.tile(np.unique(self.classes, return_index=True)[1], (len(read), 1))
        choices[:, -1] = self.others[(uniforms(keys, 1, seed)[:, 0] * len(self.others)).astype(np.int64)]
        return Candidates(choices, log_weights)

    def log_likelihood(self, index: Array, values: Array, features: Array) -> Array:
        """As that of a number."""
        classes = self.classes[self.values.searchsorted(values[:, self.column]).clip(0, len(self.values) - 1)]
        return log_chances(index)[np.arange(len(index)), :, classes]


@saved_as("hazards")
@dataclass(frozen=True)
class Hazards:
    """A time with its event, as two Cox models: one for each way in which follow-up can end.

    Modelling the censoring too lets it depend on the covariates, and makes it moot which level marks the event.
    """

    time: int
    event: int
    index: Index
    times: Array  # rising
    cumulative: Array  # (times, 2) Breslow's baseline hazards

    def log_likelihood(self, index: Array, values: Array, features: Array) -> Array:
        """As that of a number."""
        at = (self.times.searchsorted(values[:, self.time], "right") - 1).clip(0)
        ended = values[:, self.event, None] == np.arange(2)
        return (ended[:, None] * index - self.cumulative[at, None] * np.exp(index.clip(None, 30))).sum(axis=2)


Step = NumberStep | LevelStep
