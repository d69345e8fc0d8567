"""Hold fills and draws to the rules. A row's result depends on that row alone."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lsi_spark.numerics.arrays import PerRow, RowsByColumns
from lsi_spark.schema.fills import filled_type
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.rules.choosing import Manner, choose
from lsi_spark.schema.rules.draft import Draft
from lsi_spark.schema.rules.evidence import as_worths
from lsi_spark.schema.rules.projection import Task, deduce, project, round_together
from lsi_spark.schema.rules.rule import Rules


class Kept(NamedTuple):
    values: RowsByColumns
    already_broken: PerRow  # the row's observed cells break a rule
    still_broken: PerRow  # no fills were found that keep every rule of the row


def keep_rules(
    rules: Rules,
    layout: Layout,
    observed: RowsByColumns,
    wanted: RowsByColumns,
    proposed: RowsByColumns,
    schema: pa.Schema | None = None,
    draw_keys: PerRow | None = None,
) -> Kept:
    """The `proposed` values, with the `wanted` ones moved until they keep the rules.

    Write them with `rules.widened(layout)`, and its rounding and clipping will leave them alone. `schema` has the types
    that they will be written in, if not those of the fit. `draw_keys` (uint64, one for each row and draw) marks them
    as draws: a choice between levels is then made by lot.
    """
    already, still = np.zeros((2, len(observed)), bool)
    if not rules.rules:
        return Kept(proposed, already, still)
    draft, tasks = _draft(rules, layout, observed, wanted, proposed, schema, draw_keys), list[Task]()
    with np.errstate(all="ignore"):
        known = {at: cells == cells for at, cells in draft.cells.items()}
        for rule in rules.rules:
            applies = reduce(np.logical_and, (known[at] for at in rule.columns), rule.find_premise_mask(observed))
            has_gap = reduce(np.logical_or, (draft.wanted[at] for at in rule.columns))
            already |= applies & ~has_gap & ~rule.holds(draft.cells)
            for exemption in rule.exemptions:
                rows = np.flatnonzero(applies & wanted[:, exemption.column])
                rows = rows[draft.count_free(rule, rows) == 1]
                applies[rows] = exemption.compute_scores(observed[rows]) <= exemption.threshold
            # A rule with no row stays in the list, or the batch would decide the order of the others.
            tasks.append((rule, np.flatnonzero(applies & has_gap)))
        _mend(draft, tasks)
        for rule, rows in tasks:
            still[draft.broken(rule, rows)] = True
    values = proposed.copy()
    for at, cells in draft.cells.items():
        rows, worths = np.flatnonzero(draft.wanted[at]), np.array(draft.leeways[at].worths)
        order = np.argsort(worths)
        values[rows, at] = order[np.searchsorted(worths[order], cells[rows])] if len(worths) else cells[rows]
    declared = [rule for rule in rules.rules if rule.declared]
    if rules.prefers_declared and 0 < len(declared) < len(rules.rules) and still.any():
        rows = np.flatnonzero(in_broken_rules(rules.select(declared), np.where(wanted, values, observed)).any(axis=1))
        rows = rows[still[rows]]
        keys = None if draw_keys is None else draw_keys[rows]
        inputs = (observed[rows], wanted[rows], values[rows])
        values[rows] = keep_rules(rules.select(declared), layout, *inputs, schema=schema, draw_keys=keys).values
    return Kept(values, already, still)


def in_broken_rules(rules: Rules, values: RowsByColumns) -> RowsByColumns:
    """Whether each cell is in a rule that its row breaks. Imputed `values` cannot tell where `is_null` was true."""
    cells = {
        one.column: as_worths(values[:, one.column], one.worths) if one.worths else values[:, one.column]
        for one in rules.leeways
    }
    broken = np.zeros(values.shape, bool)
    with np.errstate(all="ignore"):
        for rule in rules.rules:
            applies = ~np.isnan(values[:, rule.columns]).any(axis=1) & (not rule.null_premises)
            broken[:, rule.columns] |= (applies & ~rule.holds(cells))[:, None]
    return broken


def _draft(
    rules: Rules,
    layout: Layout,
    observed: RowsByColumns,
    wanted: RowsByColumns,
    proposed: RowsByColumns,
    schema: pa.Schema | None,
    draw_keys: PerRow | None,
) -> Draft:
    draft = Draft(
        rules.widened(layout), {leeway.column: leeway for leeway in rules.leeways}, {}, {}, {}, {}, {}, draw_keys
    )
    for at, leeway in draft.leeways.items():
        column, gaps = layout.columns[at], wanted[:, at].copy()
        fills = proposed[:, at] if column.levels else proposed[:, at].clip(column.low, column.high)
        cells = np.where(gaps, fills, observed[:, at])
        draft.types[at] = filled_type(column, schema.field(column.name).type if schema else pa.null())
        draft.cells[at] = as_worths(cells, leeway.worths) if column.levels else cells
        draft.proposed[at], draft.wanted[at], draft.free[at] = draft.cells[at].copy(), gaps, gaps.copy()
    return draft


def _mend(draft: Draft, tasks: Sequence[Task]) -> None:
    equations = [task for task in tasks if task[0].is_equation]
    comparisons = [task for task in tasks if task[0].is_comparison]
    choices = [task for task in tasks if not task[0].is_comparison]
    deduce(draft, equations)
    _choose_levels(draft, choices)
    deduce(draft, equations)
    project(draft, comparisons, softly=draft.draw_keys is None)
    round_together(draft, equations)
    project(draft, comparisons, softly=False)
    for at, cells in draft.cells.items():
        draft.free[at][:] = gaps = draft.wanted[at]
        cells[gaps] = draft.writable(at, cells[gaps])
    choose(draft, tasks, (Manner.ANYHOW, Manner.IN_TURN, Manner.ANYHOW, Manner.LAST))


def _choose_levels(draft: Draft, choices: Sequence[Task]) -> None:
    """Settle the cells that these rules move or hold in place. The others stay unrounded, for the equations."""
    before = {at: draft.cells[at].copy() for rule, _ in choices for at in rule.columns}
    rounded = {at: np.where(draft.free[at], draft.writable(at, cells), cells) for at, cells in before.items()}
    draft.cells.update({at: cells.copy() for at, cells in rounded.items()})
    choose(draft, choices, (Manner.GENTLE, Manner.IN_TURN))
    for rule, rows in choices:
        for fixing in (condition for condition in rule.conditions if condition.test == "in"):
            cells = draft.of(rule, rows)
            excused = sum(other.holds(cells) for other in rule.conditions if other is not fixing)
            draft.free[fixing.formula[1]][rows[(excused == 0) & fixing.holds(cells)]] = False
    for at, unrounded in before.items():
        draft.free[at] &= draft.cells[at] == rounded[at]
        draft.cells[at][draft.free[at]] = unrounded[draft.free[at]]
