"""Decide, on rows that a first chain has completed, what each column's step reads and how."""

from dataclasses import dataclass, replace

import numpy as np

from lsi_spark.methods.multiple.curves import Boosting
from lsi_spark.methods.multiple.index import Index
from lsi_spark.methods.multiple.index_training import best_ridge, choose_terms
from lsi_spark.methods.multiple.state import State
from lsi_spark.methods.multiple.steps_training import (
    Examples,
    HazardsPlan,
    LevelPlan,
    NumberPlan,
    Plan,
    breslow,
    columns_of,
)
from lsi_spark.numerics.arrays import Array, PerRow, Positions
from lsi_spark.numerics.hashing import mix
from lsi_spark.numerics.sample import Sample
from lsi_spark.numerics.threads import in_parallel

MOST_OFFERED = 300
MOST_READS, MOST_OUTCOME_READS, ROWS_PER_READ = 60, 200, 6
SCREENED_CLASSES, MOST_CLASSES, FEWEST_CLASS_ROWS = 6, 40, 3
SPIKE_SHARE, FEWEST_SPIKE_ROWS = 0.04, 5
TELLING_SCORE = 1.5  # a z-score, of the link between a column's gaps and an outcome
DONOR_CELLS, FEWEST_DONORS = 1_000_000, 500  # over all the columns, and for each
EARLIEST_SHARE = 0.25  # of the median. Follow-up starts at 0, so some of its times are short.


@dataclass(frozen=True)
class Planner:
    state: State
    sample: Sample
    outcomes: list[tuple[int, ...]]  # each is a column, or a time and its event
    seed: int

    def plans(self, columns: Positions, boosting: Boosting) -> list[Plan]:
        """A plan for each of `columns` and for each outcome's likelihood."""
        features = self.state.features
        centred = (features - features.mean(axis=0)).astype(np.float32)
        centred /= np.linalg.norm(centred, axis=0) + 1e-6
        named = [column for outcome in self.outcomes for column in outcome]

        def planned(own: tuple[int, ...]) -> Plan:
            rows, offered = self._rows(own), self._offered(own, centred)
            if len(own) == 2:
                plan: Plan = self._hazards(*own, rows, offered)
            else:
                is_number = own[0] < self.state.space.scaler.numbers
                plan = (self._number if is_number else self._level)(
                    own[0], rows, offered, own[0] in named, len(columns)
                )
                plan = replace(plan, rows=self._rows(own, drawn_too=self._lacks_by_outcome(own[0], centred)))
            return plan.settled(
                self.examples(plan, np.ones(len(features))), Boosting(0, 0) if own[0] in named else boosting, self.seed
            )

        wanted = [*((column,) for column in columns.tolist()), *(pair for pair in self.outcomes if len(pair) == 2)]
        return in_parallel(planned, [own for own in wanted if len(self._rows(own))])

    def examples(self, plan: Plan, weights: PerRow) -> Examples:
        folds = (mix(self.sample.units[plan.rows]) >> np.uint64(1)).astype(np.int64)
        weights, own = weights[plan.rows], self.state.values[plan.rows, columns_of(plan)[0]]
        return Examples(plan.index.read(self.state.features, plan.rows), weights / weights.mean(), folds, own)

    def _lacks_by_outcome(self, column: int, centred: Array) -> bool:
        """Then its observed rows are a biased sample for a step that ignores the outcome, so drawn rows count too."""
        gaps, later = self.state.gaps[:, column], self._later_outcomes(column)
        if not later or not gaps.any():
            return False
        features = centred[:, np.concatenate([self.state.space.own(outcome) for outcome in later])]
        return bool(np.abs(gaps @ features).max() > TELLING_SCORE * gaps.std())

    def _later_outcomes(self, column: int) -> list[int]:
        if column in self.state.space.scarce:
            return []
        place = next((at for at, outcome in enumerate(self.outcomes) if column in outcome), -1)
        return [later for outcome in self.outcomes[place + 1 :] for later in outcome]

    def _rows(self, own: tuple[int, ...], drawn_too: bool = False) -> Positions:
        rows, patients = np.flatnonzero(drawn_too | ~self.state.gaps[:, own].any(axis=1)), self.state.patients
        return np.intersect1d(rows, patients.first) if patients and own[0] in self.state.space.static else rows

    def _offered(self, own: tuple[int, ...], centred: Array) -> Positions:
        """The constant first. A column reads only the outcomes named before it, as the others weigh its candidates."""
        space, barred = self.state.space, [*own, *self._later_outcomes(own[0])]
        is_scarce, every = own[0] in space.scarce, np.arange(space.constant)
        unread = [every[space.observed]] if is_scarce else [space.scarce_features, space.evened[space.scarce_features]]
        offered = np.setdiff1d(every, np.concatenate([*map(space.own, barred), *unread]))
        if len(offered) > MOST_OFFERED:
            targets = np.concatenate([space.own(column)[:SCREENED_CLASSES] for column in own])
            strength = np.abs(centred[:, targets].T @ centred).max(axis=0)[offered]
            offered = offered[np.argsort(-strength, kind="stable")[:MOST_OFFERED]]
        return np.r_[space.constant, offered]

    def _index(self, rows: Positions, offered: Positions, targets: Array, is_outcome: bool) -> Index:
        most = min(MOST_OUTCOME_READS if is_outcome else MOST_READS, len(rows) // ROWS_PER_READ)
        return choose_terms(self.state.features[np.ix_(rows, offered)], targets, offered, most, is_outcome)

    def _number(self, column: int, rows: Positions, offered: Positions, is_outcome: bool, columns: int) -> NumberPlan:
        """On the scale, linear or warped, where normal residuals are the likelier."""
        space, features = self.state.space, self.state.features
        values, choices = np.unique(self.state.values[rows, column], return_inverse=True)
        own, table = space.own(column), space.encoded(column, values)
        indexes = [self._index(rows, offered, scaled[choices, None], is_outcome) for scaled in table.T]
        best = 0
        if len(own) > 1:
            pairs = zip(indexes, table.T, strict=True)
            linear, warped = (best_ridge(i.terms(i.read(features, rows)), scaled[choices])[1] for i, scaled in pairs)
            stretch = np.log(space.scaler.of_column(column).warp_slopes(table[:, :1]))[choices].mean()
            best = int(np.log(warped / linear) / 2 < stretch)
        is_reweighted = bool(self._later_outcomes(column))
        is_spike = np.bincount(choices) >= max(SPIKE_SHARE * len(rows), FEWEST_SPIKE_ROWS)
        donors = max(DONOR_CELLS // columns, FEWEST_DONORS)
        scaled = np.ascontiguousarray(table[:, best])
        return NumberPlan(
            column, rows, int(own[best]), indexes[best], values, scaled, is_spike, 0, donors, is_reweighted
        )

    def _level(self, column: int, rows: Positions, offered: Positions, is_outcome: bool, columns: int) -> LevelPlan:
        values, choices = np.unique(self.state.values[rows, column], return_inverse=True)
        targets = choices[:, None] == np.arange(min(SCREENED_CLASSES, max(len(values) - 1, 1)))
        # Codes are in order of frequency.
        common = np.clip((np.bincount(choices) >= FEWEST_CLASS_ROWS).sum(), 1, MOST_CLASSES)
        index = self._index(rows, offered, targets * 1.0, is_outcome)
        return LevelPlan(column, rows, index, values, np.arange(len(values)).clip(0, common))

    def _hazards(self, time: int, event: int, rows: Positions, offered: Positions) -> HazardsPlan:
        """Its terms are chosen on the martingale residuals of a model with no covariates."""
        order = np.argsort(self.state.values[rows, time], kind="stable")
        times, ended = self.state.values[rows[order], time], self.state.values[rows[order], event, None] == np.arange(2)
        _, cumulative = breslow(times, ended, np.ones(ended.shape), np.ones(len(rows)))
        index = self._index(rows, offered, (ended - cumulative)[np.argsort(order)], is_outcome=True)
        return HazardsPlan(time, event, rows[order], index, times, ended)


def paired_outcomes(outcomes: list[int], sample: Sample, levels: Array) -> list[tuple[int, ...]]:
    """A number that can be a time, and a yes-or-no column named next to it, are taken as a time and its event."""

    def is_time(column: int) -> bool:
        values = sample.values[sample.observed[:, column], column]
        return not levels[column] and len(values) > 0 and 0 <= values.min() <= EARLIEST_SHARE * np.median(values)

    paired: list[tuple[int, ...]] = []
    for column in outcomes:
        last = paired[-1] if paired else ()
        pair = tuple(sorted((*last, column)))
        if len(last) == 1 and is_time(pair[0]) and levels[pair[1]] == 2:
            paired[-1] = pair
        else:
            paired.append((column,))
    return paired
