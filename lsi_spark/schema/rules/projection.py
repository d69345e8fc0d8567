"""Move numbers onto equations and inside inequalities, each by a share that grows with its fills' error."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, Positions, blocks
from lsi_spark.schema.rules.draft import Draft
from lsi_spark.schema.rules.formulas import Cells, with_slopes
from lsi_spark.schema.rules.rule import Condition, Rule

SWEEPS, NEWTON_STEPS = 40, 30
ROUGH, FINE = 1e-2, 1e-6  # a move of less than this share of a fill's error is not made
COMBINED = 5  # the most gaps of one equation whose roundings are all tried
SLACK = 0.45  # how much of a settled cell's rounding step an equation may use up
Task = tuple[Rule, Positions]  # a rule, and the rows in which it applies and has a gap


def deduce(draft: Draft, equations: Sequence[Task]) -> None:
    """Settle each gap that is the only one of an equation, which may leave another equation with only one."""
    progress = True
    while progress:
        progress = False
        for rule, rows in equations:
            rows = rows[draft.count_free(rule, rows) == 1]
            for at in rule.columns if len(rows) else ():
                if len(mine := rows[draft.free[at][rows]]):
                    progress |= _determine(draft, rule, at, mine)


def _determine(draft: Draft, rule: Rule, at: int, rows: Positions) -> bool:
    """Where the other cells were rounded they allow a range, and the gap is brought into that, but not settled."""
    (equation,), cells, leeway = rule.conditions, draft.of(rule, rows), draft.leeways[at]
    exact = solution(draft, equation, at, cells)
    slopes = with_slopes(equation.formula, cells | {at: exact})[1]
    steps = (np.abs(slopes[other]) * step * SLACK for other, step in equation.rounded if other != at)
    reach = np.nan_to_num(sum(steps, np.zeros(len(rows))) / np.abs(slopes[at]))
    is_sharp = reach <= leeway.step / 2
    value = draft.writable(at, np.where(is_sharp, exact, cells[at].clip(exact - reach, exact + reach)))
    if equation.rounded and not rule.declared and leeway.step:
        recorded = draft.writable(at, np.rint(value / leeway.step) / np.rint(1 / leeway.step))
        value = np.where(is_sharp & equation.holds(cells | {at: recorded}), recorded, value)
    # A gap that no allowed value settles, or that any would, is left to the later steps.
    found = equation.holds(cells | {at: value}) & (slopes[at] != 0)
    draft.cells[at][rows[found]], draft.free[at][rows[found & is_sharp]] = value[found], False
    return bool((found & is_sharp).any())


def solution(draft: Draft, condition: Condition, at: int, cells: Cells) -> Array:
    """The value of one column at which the condition's two sides meet, as far as its leeway goes (Newton's method)."""
    leeway, value = draft.leeways[at], cells[at]
    moving = np.ones(len(value), bool)
    for _ in range(NEWTON_STEPS):
        miss, slopes = with_slopes(condition.formula, {**cells, at: value})
        step = np.where(moving, np.nan_to_num(miss / slopes[at], posinf=0, neginf=0), 0)
        # A positive number is not sent past zero in one step, as a ratio or a logarithm would not come back.
        floor = np.maximum(leeway.low, value / 10) if leeway.low >= 0 and np.ndim(slopes[at]) else leeway.low
        value, before = (value - step).clip(floor, leeway.high), value
        moving &= np.abs(value - before) > 1e-12 * (np.abs(value) + leeway.spread)
        if not moving.any() or not any(map(np.ndim, slopes.values())):
            break
    return value


def project(draft: Draft, tasks: Sequence[Task], softly: bool) -> None:
    """Take the rules in turn, again and again, until a row's free cells stop moving (Kaczmarz's method).

    `softly`, the rounding of settled cells is noise, to be weighed against the fills' errors, which gives the best
    guess. Otherwise the fills move only as far as they must.
    """
    tasks = [(rule, open_rows) for rule, rows in tasks if len(open_rows := rows[draft.count_free(rule, rows) > 0])]
    # The last sweep in which each cell moved. A rule is taken again only in the rows where one of its cells just did.
    moved = {at: np.zeros(len(draft.cells[at]), np.int8) for rule, _ in tasks for at in rule.columns}
    latest, blamed = dict.fromkeys(moved, 0), [np.zeros(len(draft.cells[rule.columns[0]])) for rule, _ in tasks]
    for sweep in range(1, SWEEPS + 1):
        for (rule, rows), on_noise in zip(tasks, blamed, strict=True):
            if max(latest[at] for at in rule.columns) >= sweep - 1:
                rows = rows[np.maximum.reduce([moved[at][rows] for at in rule.columns]) >= sweep - 1]
                for at, changed in _step(draft, rule, rows, on_noise if softly else None):
                    moved[at][changed], latest[at] = sweep, sweep


def _step(draft: Draft, rule: Rule, rows: Positions, on_noise: PerRow | None) -> Iterator[tuple[int, Positions]]:
    """One least-squares step onto the rule. It gives each column that moved, with its rows.

    `on_noise` is how much of each row's miss has been put down to rounding so far.
    """
    (condition,) = rule.conditions
    rows = rows if rule.is_equation else draft.broken(rule, rows)
    if not len(rows):
        return
    cells, pulls = draft.of(rule, rows), dict[int, Array]()
    miss, slopes = with_slopes(condition.formula, cells)
    if condition.test == "<":  # with a step to spare, so that rounding does not make the two sides equal
        miss = miss + reduce(np.maximum, (np.abs(slope) * draft.leeways[at].step for at, slope in slopes.items()))
    free = {at: draft.free[at][rows] for at in slopes}
    roundings = [np.abs(slopes[at]) * step * ~free[at] for at, step in condition.rounded]
    if on_noise is None:
        miss, noise = np.sign(miss) * (np.abs(miss) - SLACK * sum(roundings)).clip(0), 0.0
    else:
        miss, noise = miss - on_noise[rows], sum(rounding**2 / 12 for rounding in roundings)
    for at, slope in slopes.items():
        pull, (low, high) = slope * draft.leeways[at].error ** 2, draft.range(at)
        blocked = np.where(pull * miss > 0, cells[at] <= low, cells[at] >= high)
        pulls[at] = np.where(free[at] & ~blocked, pull, 0)
    size = np.nan_to_num(miss / (noise + sum(pulls[at] * slopes[at] for at in pulls)), posinf=0, neginf=0)
    if on_noise is not None:
        on_noise[rows] += size * noise
    for at, pull in pulls.items():
        moves = np.flatnonzero(np.abs(size * pull) > (FINE if on_noise is None else ROUGH) * draft.leeways[at].error)
        if len(moves):
            draft.cells[at][rows[moves]] = draft.shifted(at, cells[at][moves], -(size * pull)[moves])
            yield at, rows[moves]


def round_together(draft: Draft, equations: Sequence[Task]) -> None:
    """Round the cells that cannot hold every number, so that their equations still hold where rounding allows."""
    grains = {at: grain for at in draft.cells if (grain := draft.grain(at))}
    unrounded = {at: draft.cells[at].copy() for at in grains}
    for at, grain in grains.items():
        # A draw that was moved is rounded up or down by lot, which keeps its mean.
        rows, cells = np.flatnonzero(draft.free[at]), draft.cells[at]
        dither = (draft.lots(rows, 1, (at,))[:, 0] - 0.5) * grain * (cells != draft.proposed[at])[rows]
        cells[rows] = draft.writable(at, draft.shifted(at, cells[rows], dither))
    for rule, rows in _linked(equations):
        coarse = [at for at in rule.columns if at in grains]
        if not coarse:
            continue
        # A row with a finer cell to spare mends the equation with that one.
        spare = sum((draft.free[at][rows] for at in rule.columns if at not in grains), np.zeros(len(rows), int))
        needy = draft.broken(rule, rows[spare == 0])
        for turn in range(2 * len(coarse)):
            if len(needy):
                needy = draft.broken(rule, _round_one_the_other_way(draft, rule, needy, grains, unrounded, turn))
        if len(needy := draft.broken(rule, rows[(spare == 0) & (draft.count_free(rule, rows) > 1)])):
            _try_combinations(draft, rule, needy, grains)
        for at in coarse:
            draft.free[at][rows] = False
    for at in grains:
        draft.free[at][:] = False


def _round_one_the_other_way(
    draft: Draft, rule: Rule, rows: Positions, grains: dict[int, float], unrounded: Cells, turn: int
) -> Positions:
    """In each row, the cell that was nearest to going that way; in a draw, one by lot. Gives the rows that changed."""
    cells, coarse = draft.of(rule, rows), [at for at in rule.columns if at in grains]
    miss, slopes = with_slopes(rule.conditions[0].formula, cells)
    options, weights = [], []
    for at in coarse:
        step = -np.sign(miss * slopes[at]) * grains[at]
        options.append(option := draft.writable(at, draft.shifted(at, cells[at], step)))
        helps = draft.free[at][rows] & (np.abs(miss + slopes[at] * (option - cells[at])) < np.abs(miss))
        weights.append(np.where(helps, ((unrounded[at][rows] - cells[at]) / step).clip(1e-6), 0))
    scores = draft.raffled(np.column_stack(weights), rows, (turn, *rule.columns))
    chosen = np.where(np.isfinite(scores.max(axis=1)), scores.argmax(axis=1), -1)
    for place, at in enumerate(coarse):
        draft.cells[at][rows[chosen == place]] = options[place][chosen == place]
    return rows[chosen >= 0]


def _try_combinations(draft: Draft, rule: Rule, rows: Positions, grains: dict[int, float]) -> None:
    """A score with unequal weights may need one item to go down as others go up."""
    coarse = [at for at in rule.columns if at in grains]
    moves = np.array(sorted(product((0, 1, -1), repeat=min(len(coarse), COMBINED)), key=np.count_nonzero))
    for block in blocks(len(rows), len(moves)):
        part = rows[block]
        free = np.array([draft.free[at][part] for at in coarse])
        trials = {at: cells[:, None] for at, cells in draft.of(rule, part).items()}
        for at, is_free, rank in zip(coarse, free, free.cumsum(axis=0) - 1, strict=True):
            steps = moves.T[rank.clip(0, moves.shape[1] - 1)] * (is_free & (rank < COMBINED))[:, None] * grains[at]
            trials[at] = np.where(steps != 0, draft.writable(at, draft.shifted(at, trials[at], steps)), trials[at])
        first = rule.holds(trials).argmax(axis=1)  # or no move, where none helps
        for at in coarse:
            draft.cells[at][part] = trials[at][np.arange(len(part)), first]


def _linked(equations: Sequence[Task]) -> Iterator[Task]:
    """Each after one that shares a column with it, so that a subtotal is not settled from both sides."""
    waiting, reached = list(equations), set[int]()
    while waiting:
        place = next((n for n, (rule, _) in enumerate(waiting) if not reached.isdisjoint(rule.columns)), 0)
        reached.update(waiting[place][0].columns)
        yield waiting.pop(place)
