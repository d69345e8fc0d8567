"""How much work each stage gets. It follows from the table's shape and `effort`, never from a clock."""

from dataclasses import dataclass, replace

import numpy as np

from lsi_spark.methods.description import Training

# These trade error for time, and were set on the benchmarks.
EFFORT = {"fast": 0.08, "default": 1.0, "best": 3.5}
TRAINING_FLOPS = {"fast": 6.5e10, "default": 4.4e11, "best": 2.8e12}
# By the table's cells. A long table never repeats a row, and beside the passes over a huge one training is free.
LONG_TRAINING = {1e6: 1.0, 1e7: 1.4, 1e8: 2.2, 1e10: 8.0}
GPU_ROOM = 30
# A step on a GPU takes about as long whatever its size, so a lean plan spends its room on larger batches.
LEAN_GPU_STEPS = {"fast": 150, "default": 500}
EPOCHS = 110
MIXTURE_WORK = 1.2e7
THRIFT_CELLS = (3e6, 1e8)
TREE_WORK = 1e9  # rows x predictors, over all the columns: about ten minutes of one core
TREE_RECORDS, FEWEST_TREE_CELLS = 1000, 10  # in a shorter table, only categories gain from trees
PROBED_WIDTH, PROBED_CELLS = 64, 3e7
METRIC_CELLS_PER_STEP = 20_000
CHEAP_CELLS = 1_000_000
GROUP_CELLS = 600_000  # of a cluster's features, so that a task can hold ten times as many donors
# Without trees, the network must do more for the categories, at some cost to the numbers.
CATEGORY_EMPHASIS = 7.0


@dataclass(frozen=True)
class Recipe:
    width: int
    blocks: int
    steps: int
    batch_rows: int
    category_emphasis: float  # of a category's loss, beside a number's


@dataclass(frozen=True)
class Budget:
    device: str
    precise: bool
    folds: int
    em_rows: int
    em_iterations: int
    solver_steps: int
    waves: int
    recipe: Recipe
    mixture_sizes: tuple[int, ...]
    check_rows: int  # rows whose held-out cells fit the blends
    tree_columns: tuple[int, ...]
    probes_trees: bool  # whether a few numbers' models must first show a gain
    tree_work: float
    tree_rounds: int
    metric_steps: int
    cluster_rows: int
    most_donors: int
    max_rounds: int
    keeps_donors: bool  # whatever they gain, as they cost little
    donor_gain: float  # otherwise, the share of the error that they must remove
    tries_table: bool  # whether donors may be tried in a pass over the whole table
    searches_cheaply: bool


def plan_budget(training: Training, device: str) -> Budget:
    effort, sample, shape, on_gpu = training.settings.effort, training.sample, training.shape, device != "cpu"
    features, numbers, (rows, columns) = int(shape.widths.sum()), shape.numbers, sample.observed.shape
    work, fast, best, cells = EFFORT[effort], effort == "fast", effort == "best", training.table_rows * max(columns, 1)
    records = len(np.unique(sample.units)) if sample.patients is None else rows  # twins count once
    # From 0 to 1 as what each row costs to fill comes to matter more than what the fit costs.
    thrift = 1.0 if fast else 0.0 if best else float(np.interp(np.log(cells), np.log(THRIFT_CELLS), [0, 1]))

    def between(generous: float, thrifty: float) -> int:
        return round(generous ** (1 - thrift) * thrifty**thrift)

    # A short table has too few held-out cells to fit a blend, so it is fitted several times over.
    folds = (
        int(np.clip(work * 50_000 // (records * columns), 1 + best, 8 if best else 4))
        if rows == training.table_rows
        else 1
    )
    waves = int(thrift < 0.5 and numbers <= 150)
    gaps = (1 - sample.observed[:, :numbers].mean()) * numbers + 1 if numbers > 1 else np.inf
    components = work * MIXTURE_WORK / (folds * max(rows, training.table_rows) * (60 + gaps**2 + numbers))
    longer = np.interp(np.log(cells), np.log(list(LONG_TRAINING)), list(LONG_TRAINING.values()))
    flops = TRAINING_FLOPS[effort] * float(longer) * (GPU_ROOM if on_gpu else 1) / folds
    prefill = between(56, 26) * features * (min(features, 400) + 100)  # for each row
    most_rows, emphasis = EPOCHS * rows * work**0.85 / folds, CATEGORY_EMPHASIS if fast else 1
    recipe = _recipe(flops, most_rows, rows, features, waves, prefill, emphasis, thrift > 0.5)
    steps = min(recipe.steps, LEAN_GPU_STEPS[effort]) if on_gpu and thrift > 0.5 else recipe.steps
    tree_columns = () if fast else _tree_columns(training, best or records >= TREE_RECORDS)
    return Budget(
        device=device,
        precise=not thrift,
        folds=folds,
        em_rows=max(int(between(1e6, 3e5) * min(work, 2) / features), 3000),
        em_iterations=3 if fast else between(10 if features < 300 else 6, 4),
        solver_steps=between(12, 5),
        waves=waves,
        recipe=replace(recipe, steps=steps, batch_rows=recipe.batch_rows * recipe.steps // steps),
        mixture_sizes=tuple(n for n in (2, 3, 5, 8, 12) if n * 15 <= rows and n * (n + 3) / 2 <= components),
        check_rows=max(int(2e5 / columns if fast else work * min(between(1.5e6, 8e5) / columns, 8e6 / features)), 1000),
        tree_columns=tree_columns,
        probes_trees=not best and (len(tree_columns) > PROBED_WIDTH or cells > PROBED_CELLS),
        tree_work=work * max(TREE_WORK, 2 * cells),
        tree_rounds=600 if best else 150,
        metric_steps=8 if fast else int(np.clip(work * cells / METRIC_CELLS_PER_STEP, 50 * work, 400 * work)),
        cluster_rows=max(min(600 if fast else 5000 if best else 2000, GROUP_CELLS // features), 100),
        most_donors=16 if fast else round(np.interp(np.log10(training.table_rows), [4.3, 5.3], [32, 16])),
        max_rounds=1 if fast else 3 if best else 2,
        keeps_donors=cells <= (50_000 if fast else CHEAP_CELLS * work),
        donor_gain=0.03 if fast else 0.004 / work,
        tries_table=not fast,
        searches_cheaply=features <= 500 * work,
    )


def _tree_columns(training: Training, with_numbers: bool) -> tuple[int, ...]:
    """In a wide table that has gaps, a column that has none is unlikely to need filling later."""
    shape, has_gaps = training.shape, training.table_cells < training.table_rows
    possible = (
        shape.targets
        & (training.table_cells >= FEWEST_TREE_CELLS)
        & ((shape.levels > 1) | (with_numbers & (shape.levels == 0)))
    )
    possible[training.study.tracked] = False  # those get series models
    if possible.sum() > PROBED_WIDTH and (has_gaps & shape.targets).any():
        possible &= has_gaps
    return tuple(np.flatnonzero(possible).tolist())


def _recipe(
    flops: float, most_rows: float, rows: int, features: int, waves: int, prefill: int, emphasis: float, lean: bool
) -> Recipe:
    width = 128 if flops < 1.3e12 or rows < 3000 else 192 if flops < 1e13 or lean else 384
    width = 64 if rows * features < 40_000 else width
    blocks = 2 if flops < 3e11 or rows < 3000 else 3
    network = 6 * width * ((4 + 2 * waves) * features + 2 * blocks * width)
    seen_rows = min(flops / (network + prefill), most_rows)
    batch_rows = int(np.clip(2 ** np.round(np.log2(seen_rows / 700)), 128 if rows < 500 else 256, 2048))
    return Recipe(width, blocks, max(int(seen_rows / batch_rows), 30), batch_rows, emphasis)
