"""Mend broken rules one cell at a time: a fill takes whichever of its options breaks the fewest."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

import numpy as np

from lsi_spark.numerics.arrays import Array, Positions
from lsi_spark.schema.rules.draft import Draft
from lsi_spark.schema.rules.formulas import column, columns_of
from lsi_spark.schema.rules.projection import Task, solution
from lsi_spark.schema.rules.rule import Leeway, Rule

# What a broken rule costs where no other cell can mend it, beside 1 where one can.
LAST_RESORT = 1000.0
FAR = 9.0  # the cost of moving a single fill by more than its error


class Manner(Enum):
    GENTLE = auto()  # the doubtful columns first, and a number goes no further than its error while another could move
    IN_TURN = auto()  # the sure columns first, each giving way only to those before it
    ANYHOW = auto()
    LAST = auto()  # where rules contradict each other, a fill goes back to what was proposed


def choose(draft: Draft, tasks: Sequence[Task], manners: Sequence[Manner]) -> None:
    by_column: dict[int, list[Task]] = {}
    for task in tasks:
        for at in task[0].columns:
            by_column.setdefault(at, []).append(task)
    doubtful_first = sorted(by_column, key=lambda at: _sureness(draft.leeways[at]))
    broken = {id(rule): draft.broken(rule, rows) for rule, rows in tasks}
    for manner in manners:
        movable = {at: draft.free[at].copy() for at in by_column}
        for at in doubtful_first[:: -1 if manner is Manner.IN_TURN else 1]:
            troubled = [rows for rule, _ in by_column[at] if len(rows := broken[id(rule)])]
            rows = np.unique(np.concatenate(troubled)) if troubled else np.zeros(0, np.int64)
            if len(rows := rows[draft.free[at][rows]]) and _move(draft, at, rows, by_column[at], movable, manner):
                broken |= {id(rule): draft.broken(rule, applies) for rule, applies in by_column[at]}
            if manner is Manner.IN_TURN:
                movable[at][:] = False


def _sureness(leeway: Leeway) -> tuple[bool, float, int]:
    """Numbers give way before categories, as a level usually decides a number."""
    return bool(leeway.worths), -leeway.error / leeway.spread, -leeway.column


def _move(
    draft: Draft, at: int, rows: Positions, tasks: Sequence[Task], movable: dict[int, Array], manner: Manner
) -> bool:
    options, costs = _options(draft, at, rows, [rule for rule, _ in tasks], manner)
    for rule, _ in tasks:
        cells, others = draft.of(rule, rows), [other for other in rule.columns if other != at]
        applies = ~np.isnan(sum(cells.values()))
        shared = sum((movable[other][rows] for other in others), np.zeros(len(rows), int)) > 0
        weight = np.where(shared, manner is not Manner.IN_TURN, LAST_RESORT) * (
            1 + rule.is_equation + 10 * rule.declared
        )
        holds = rule.holds({other: cells[other][:, None] for other in others} | {at: options})
        costs += (weight * applies)[:, None] * ~holds
    best = costs.argmin(axis=1)
    draft.cells[at][rows] = options[np.arange(len(rows)), best]
    return bool(best.any())


def _options(draft: Draft, at: int, rows: Positions, rules: Sequence[Rule], manner: Manner) -> tuple[Array, Array]:
    """(rows, options), of which the first is to stay; and what each costs, which is less than a broken rule does."""
    leeway, now = draft.leeways[at], draft.cells[at][rows, None]
    conditions = [condition for rule in rules for condition in rule.conditions if condition.formula == column(at)]
    named = {value: 1e-4 for condition in conditions if condition.test == "in" for value in condition.values}
    shares = named | dict(zip(leeway.usual, leeway.shares, strict=True))
    usual = np.broadcast_to(draft.writable(at, np.array(list(shares))), (len(rows), len(shares)))
    aim = draft.proposed[at][rows, None] if manner in (Manner.GENTLE, Manner.LAST) and not leeway.follows else now
    options = np.column_stack([now, draft.writable(at, aim), *_boundaries(draft, at, rows, rules), usual])
    distances = ((options - aim) / leeway.error) ** 2
    costs = 0.4 * distances / (1 + distances)
    costs[:, options.shape[1] - len(shares) :] += 1e-6 * (1 - np.array(list(shares.values())))
    if leeway.worths or draft.draw_keys is not None:
        # The commonest level that is allowed. A draw takes one in proportion to its share, as donors would give it.
        scores = draft.raffled(np.array(list(shares.values())), rows, (at, manner.value))
        costs[:, options.shape[1] - len(shares) :] = 0.7 - 0.005 * scores
    elif manner is Manner.GENTLE:
        costs += FAR * (distances > 1)
    return options, costs


def _boundaries(draft: Draft, at: int, rows: Positions, rules: Sequence[Rule]) -> Iterator[Array]:
    """The values at which each comparison comes to hold, and their neighbours, as rounding may fall either way."""
    leeway = draft.leeways[at]
    nudge = max(draft.grain(at), leeway.step, 1e-5 * leeway.spread)
    for rule in rules:
        for condition in rule.conditions:
            if condition.is_comparison and at in columns_of(condition.formula):
                cells = draft.of(rule, rows)
                edge = solution(draft, condition, at, cells)
                yield from (
                    draft.writable(at, edge + side * nudge) for side in ((0,) if condition.test == "==" else (0, -1, 1))
                )
