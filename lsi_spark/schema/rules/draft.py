"""The rows of one batch while their fills are being brought into line with the rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from lsi_spark.numerics.arrays import Array, PerRow, Positions
from lsi_spark.numerics.hashing import uniforms
from lsi_spark.schema.fills import plausible
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.rules.rule import Leeway, Rule


@dataclass(frozen=True)
class Draft:
    """Each mapping is by column, and holds only those that a rule names. A level is held as its worth."""

    layout: Layout
    leeways: dict[int, Leeway]
    types: dict[int, pa.DataType]
    cells: dict[int, PerRow]  # NaN where a cell is unknown and is not to be filled
    proposed: dict[int, PerRow]  # the cells before any was moved or rounded
    wanted: dict[int, PerRow]
    free: dict[int, PerRow]  # wanted, and not yet settled
    draw_keys: PerRow | None

    def of(self, rule: Rule, rows: Positions) -> dict[int, Array]:
        return {at: self.cells[at][rows] for at in rule.columns}

    def count_free(self, rule: Rule, rows: Positions) -> Array:
        return np.add.reduce([self.free[at][rows] for at in rule.columns], dtype=np.int32)

    def broken(self, rule: Rule, rows: Positions) -> Positions:
        return rows[~rule.holds(self.of(rule, rows))] if len(rows) else rows

    def range(self, at: int) -> tuple[float, float]:
        """Within which a fill stays, unless a rule forces it out."""
        leeway = self.leeways[at]
        ends = leeway if leeway.worths or leeway.follows else self.layout.columns[at]
        return ends.low, ends.high

    def shifted(self, at: int, numbers: Array, steps: Array) -> Array:
        """No further out of the observed range than they were."""
        low, high = self.range(at)
        return (numbers + steps).clip(np.minimum(numbers, low), np.maximum(numbers, high))

    def writable(self, at: int, numbers: Array) -> Array:
        """The nearest values that will be written as they are, which may be past the observed range."""
        leeway = self.leeways[at]
        if leeway.worths:
            worths = np.sort(leeway.worths)
            return worths[np.searchsorted((worths[1:] + worths[:-1]) / 2, numbers)]
        return plausible(self.layout.columns[at], numbers, self.types[at])

    def grain(self, at: int) -> float:
        """The distance between the values that can be written; 0 if any can."""
        column, dtype = self.layout.columns[at], self.types[at]
        if column.levels:
            return float(np.diff(np.sort(self.leeways[at].worths)).min(initial=1))
        # A number that is a little over one step comes back as that step only at the column's own precision.
        steps = 10.0 ** -np.arange(7)
        written = plausible(replace(column, low=0, high=2), 1.3 * steps, dtype)
        return float(steps[np.isclose(written, steps)].max(initial=0))

    def lots(self, rows: Positions, count: int, purpose: Sequence[int]) -> Array:
        """(rows, count) uniform numbers that the row's key decides; all a half for single fills."""
        if self.draw_keys is None:
            return np.full((len(rows), count), 0.5)
        return uniforms(self.draw_keys[rows], count, int(np.random.SeedSequence(list(purpose)).generate_state(1)[0]))

    def raffled(self, weights: Array, rows: Positions, purpose: Sequence[int]) -> Array:
        """(rows, choices) scores, of which the largest is the heaviest's; in a draw, any one's by its weight."""
        return np.log(weights) - np.log(-np.log(self.lots(rows, weights.shape[-1], purpose)))
