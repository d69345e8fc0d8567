"""One draw of `lsi`: chained equations, whose models are fixed. Each gap is redrawn in turn, given all the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from lsi_spark.methods.multiple.effects import Effects
from lsi_spark.methods.multiple.gaussian_draws import GaussianDrawer
from lsi_spark.methods.multiple.state import FeatureSpace, State, in_chain_order
from lsi_spark.methods.multiple.steps import Hazards, NumberStep, Step
from lsi_spark.numerics.arrays import Array, PerColumn, PerRow, Positions, RowsByColumns, blocks
from lsi_spark.numerics.hashing import uniforms
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Rows

BLOCK_CELLS, FEWEST_BLOCK_ROWS = 1_500_000, 1000
CANDIDATE_CELLS = 100_000


@saved_as("chain")
@dataclass(frozen=True)
class Chain:
    space: FeatureSpace
    start: GaussianDrawer
    steps: tuple[Step, ...]
    outcomes: tuple[Step | Hazards, ...]  # their likelihoods choose among the other columns' candidates
    patient_effects: Effects | None
    centre_effects: Array | None  # (centres + 1, followed). The last, 0, is for a centre that the fit did not see.
    shifts: PerColumn
    whole: PerColumn  # whether a column holds whole numbers
    sweeps: int
    candidates: int  # for each gap in a number, where there is an outcome
    seed: int

    def draw(self, rows: Rows, keys: PerRow) -> RowsByColumns:
        """A row's draw depends only on this model, and on the values and keys of its patient's rows."""
        drawn = np.empty_like(rows.values)
        for part in self._blocks(rows, keys):
            state = State(self.space, rows[part], keys[part], self.start, spreads_centres=False)
            if self.centre_effects is not None and state.centres:
                effects = self.centre_effects[state.centres.keys.astype(np.int64)]
                state.features[:, self.space.centre_effects] = effects[state.centres.of_row]
            for sweep in range(self.sweeps):
                self._sweep(state, self.steps, sweep)
            if self.shifts.any():
                self._shift(state)
            drawn[part] = state.values
        return drawn

    def _blocks(self, rows: Rows, keys: PerRow) -> Iterator[Positions]:
        size = max(BLOCK_CELLS // self.space.constant, FEWEST_BLOCK_ROWS)
        order, cuts = np.arange(len(rows)), np.arange(0, len(rows), size)
        if self.space.patients and rows.patients is not None:
            order = in_chain_order(rows.values, rows.patients, keys, self.space.time)
            cuts = np.unique(rows.patients[order].searchsorted(rows.patients[order[cuts]]))
        return (order[start:stop] for start, stop in pairwise([*cuts, len(rows)]))

    def _sweep(self, state: State, steps: Sequence[Step], sweep: int) -> None:
        seed = seed_of(self.seed, sweep)
        if self.patient_effects:
            draw_patient_effects(state, self.patient_effects, seed)
        for step in steps:
            redraw(state, step, self._tables[step.column], self.outcomes, self.candidates, sweep > 0, seed)

    def _shift(self, state: State) -> None:
        """The shifted columns are then held still. Were they redrawn, the others would feed the shift back to them."""
        for column in np.flatnonzero(self.shifts).tolist():
            for rows in state.rows_to_draw(column):
                values = state.values[rows, column] + self.shifts[column]
                if self.whole[column]:  # rounded at random, so that a part of a unit still moves the mean
                    values = np.floor(values + uniforms(state.keys[rows], 1, self.seed + column)[:, 0])
                state.put(column, rows, values, self.space.encoded(column, values))
        moved = state.gaps[:, self.shifts != 0].sum(axis=1, keepdims=True)
        state.gaps &= (state.patients.sums(moved)[state.patients.of_row] if state.patients else moved) > 0
        for sweep in range(self.sweeps, 3 * self.sweeps):
            self._sweep(state, [step for step in self.steps if not self.shifts[step.column]], sweep)

    @cached_property
    def _tables(self) -> Mapping[int, Array]:
        return {step.column: self.space.encoded(step.column, step.values) for step in self.steps}


def seed_of(seed: int, sweep: int) -> int:
    """With room for each column to add its own number twice over."""
    return (seed << 28) + (sweep << 16)


def draw_patient_effects(state: State, effects: Effects, seed: int) -> None:
    patients, space = state.patients, state.space
    assert patients is not None and space.patients is not None
    means = patients.means(state.followed(space.patients))
    drawn = effects.drawn(means, patients.sizes, state.keys[patients.first], seed)
    state.features[:, space.patient_effects] = drawn[patients.of_row]
    state.update_neighbours()


def redraw(
    state: State, step: Step, table: Array, outcomes: Sequence[Step | Hazards], count: int, may_stay: bool, seed: int
) -> None:
    """Redraw one column's gaps. `table` (the step's values, own features) holds the features of each value.

    An outcome that reads the column weighs its candidates (Bartlett et al., 2015). With `may_stay`, the present
    value is one of them, which makes the choice exact however few they are.
    """
    own, seed = state.space.own(step.column), seed + 2 * step.column + 1
    readers = [outcome for outcome in outcomes if np.isin(own, outcome.index.reads).any()]
    for gaps in state.rows_to_draw(step.column):
        for rows in (gaps[part] for part in blocks(len(gaps), count if readers else 1, CANDIDATE_CELLS)):
            keys = state.keys[rows]
            choices, log_weights = step.candidates(state.features, rows, keys, seed, count if readers else 1)
            if readers and may_stay and isinstance(step, NumberStep):
                choices[:, 0] = step.values.searchsorted(state.values[rows, step.column])
            for outcome in readers:
                index = outcome.index.with_candidates(outcome.index.read(state.features, rows), own, table[choices])
                log_weights += outcome.log_likelihood(index, state.values[rows], state.features[rows])
            chosen = _chosen(choices, log_weights, keys, seed + 1)
            state.put(step.column, rows, step.values[chosen], table[chosen])


def _chosen(choices: Array, log_weights: Array, keys: PerRow, seed: int) -> PerRow:
    if choices.shape[1] == 1:
        return choices[:, 0]
    reached = np.exp(log_weights - log_weights.max(axis=1, keepdims=True)).cumsum(axis=1)
    return choices[np.arange(len(keys)), (reached < uniforms(keys, 1, seed) * reached[:, -1:]).sum(axis=1)]
