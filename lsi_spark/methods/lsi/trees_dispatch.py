"""Decide which columns get a model and on how many rows, and bring each one's rows to a task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from lsi_spark.methods.description import Training
from lsi_spark.methods.lsi.screening import candidates
from lsi_spark.methods.lsi.trees import ColumnModel, ColumnModels, Predictors
from lsi_spark.methods.lsi.trees_training import MOST_CLASSES, MOST_READS, ColumnJob, Examples, fit_column
from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByColumns, Vector
from lsi_spark.numerics.hashing import mix, uniforms
from lsi_spark.numerics.recognition import HeldOutCells, heavy_rows
from lsi_spark.numerics.rows import Rows
from lsi_spark.numerics.sample import FEWEST_PATIENTS, Sample
from lsi_spark.numerics.threads import in_parallel

TASK_CELLS = 40_000_000  # 160 MB, which with LightGBM's copies keeps a worker under 900 MB
ROW_CELLS = 20  # a row's keys, weights and places take as much memory as this many cells
# Each tree must be run for every gap. So for each gap per observed cell, the last trees are dropped if they cut the
# loss by under this share.
TOLERANCE, MOST_TOLERANCE = 0.0005, 0.005
HEAVY_EXAMPLES = 1000
SHARED_TASKS = 8  # the fewest tasks, so that several executors share the columns


class Block(NamedTuple):
    """Rows as the models read them."""

    x: Array  # (rows, the bundle's columns + scores)
    keys: PerRow
    identities: PerRow
    weights: PerRow  # 1 but for heavy rows


@dataclass(frozen=True)
class Bundle:
    """The columns that one task fits."""

    jobs: tuple[ColumnJob, ...]
    columns: Array  # sorted: those, and all that they read

    @classmethod
    def of(cls, jobs: Sequence[ColumnJob]) -> "Bundle":
        return cls(tuple(jobs), np.unique(np.concatenate([[*job.candidates, job.column] for job in jobs])).astype(int))


def plan_jobs(training: Training, predictors: Predictors, columns: Positions) -> list[ColumnJob]:
    """Every column learns from all its rows, up to one cap that the budget and a task's memory set."""
    shape, budget, settings = training.shape, training.budget, training.settings
    offered, cells = candidates(training.sample, columns), training.table_cells[columns]
    widths = np.array([len(reads) + 1 + predictors.axes.shape[1] for reads in offered])
    costs = (
        np.minimum(widths, MOST_READS) * np.where(shape.levels > 2, shape.levels.clip(0, MOST_CLASSES) / 3, 1)[columns]
    )
    rows = np.minimum(cells, _most_task_rows(widths))
    while rows @ costs > budget.tree_work:
        rows = np.minimum(rows, 0.9 * rows.max())
    fewest_patients = FEWEST_PATIENTS if settings.shareable else 1
    gaps = training.table_rows - cells
    own_axes = predictors.axes[predictors.scaler.first_features[columns]]
    return [
        ColumnJob(
            int(column),
            offered[at],
            int(shape.levels[column]),
            rows[at] / max(cells[at], 1),
            shape.numbers,
            own_axes[at],
            predictors.limit,
            budget.tree_rounds,
            min(TOLERANCE * gaps[at] / max(cells[at], 1), MOST_TOLERANCE),
            fewest_patients,
            settings.seed,
        )
        for at, column in enumerate(columns)
    ]


def fit_on_sample(
    sample: Sample, hidden: RowsByColumns, predictors: Predictors, jobs: list[ColumnJob], most_rows: int | None
) -> ColumnModels:
    x, width = predictors(sample.values), sample.values.shape[1]

    def fit(job: ColumnJob) -> ColumnModel | None:
        rows = np.flatnonzero(sample.observed[:, job.column])[:most_rows]
        read, held_out = x[np.ix_(rows, job.candidates)], hidden[rows, job.column]
        examples = Examples(
            read, x[rows, width:], x[rows, job.column], sample.weights[rows], sample.units[rows], held_out
        )
        return fit_column(job, examples)

    return ColumnModels(predictors, tuple(filter(None, in_parallel(fit, jobs))))


def fit_on_table(
    training: Training, held_out: HeldOutCells, predictors: Predictors, jobs: list[ColumnJob]
) -> ColumnModels:
    """One pass and one shuffle. A column's model does not depend on its bundle, or on the partitioning."""
    source, heavy = training.all_rows, heavy_rows(training.sample)
    bundles = [Bundle.of(jobs)] if source.in_memory else _bundled(jobs, training)
    scatter = partial(_scatter, bundles, predictors, held_out, heavy.keys)
    given = list(_blocks(bundles, predictors, held_out, heavy, heavy.weights))
    work = partial(_fit_bundle, bundles, held_out, training.sample.patients is not None)
    models = [model for part in source.scatter_gather(scatter, work, len(bundles), given) for model in part]
    return ColumnModels(predictors, tuple(sorted(models, key=lambda model: model.column)))


def _most_task_rows(width: int | Array) -> float | Array:
    return TASK_CELLS / (width + ROW_CELLS)


def _bundled(jobs: list[ColumnJob], training: Training) -> list[Bundle]:
    """Neighbours go together, as they share most of their rows and predictors."""
    bundles, waiting, columns, rows, share = [], list[ColumnJob](), set[int](), 0.0, 0.0
    for job in jobs:
        own_columns, own_rows = {job.column, *job.candidates.tolist()}, job.share * training.table_cells[job.column]
        together = min(rows + own_rows, max(share, job.share) * training.table_rows)
        is_too_large = together > _most_task_rows(len(columns | own_columns))
        if waiting and (is_too_large or len(waiting) >= len(jobs) / SHARED_TASKS):
            bundles.append(Bundle.of(waiting))
            waiting, columns, rows, share = [], set(), 0, 0
        waiting, columns, rows, share = [*waiting, job], columns | own_columns, rows + own_rows, max(share, job.share)
    return [*bundles, Bundle.of(waiting)]


def _lots(keys: PerRow) -> PerRow:
    return uniforms(keys, 1, seed=2)[:, 0]


def _scatter(
    bundles: list[Bundle], predictors: Predictors, held_out: HeldOutCells, heavy_keys: Vector, rows: Rows
) -> Iterator[tuple[int, Block]]:
    largest = max(job.share for bundle in bundles for job in bundle.jobs)
    rows = rows[(_lots(rows.keys) < largest) & ~np.isin(rows.keys, heavy_keys)]
    return _blocks(bundles, predictors, held_out, rows, np.ones(len(rows)))


def _blocks(
    bundles: list[Bundle], predictors: Predictors, held_out: HeldOutCells, rows: Rows, weights: PerRow
) -> Iterator[tuple[int, Block]]:
    x, identities = predictors(rows.values), held_out.identities(rows)
    lots, scores = np.where(weights > 1, 0, _lots(rows.keys)), np.arange(rows.values.shape[1], x.shape[1])
    for task, bundle in enumerate(bundles):
        targets, shares = [job.column for job in bundle.jobs], [job.share for job in bundle.jobs]
        if len(at := np.flatnonzero((rows.observed[:, targets] & (lots[:, None] < shares)).any(axis=1))):
            yield task, Block(x[np.ix_(at, np.r_[bundle.columns, scores])], rows.keys[at], identities[at], weights[at])


def _fit_bundle(
    bundles: list[Bundle], held_out: HeldOutCells, by_patient: bool, task: int, pieces: list[Block]
) -> list[ColumnModel]:
    bundle, block = bundles[task], Block._make(map(np.concatenate, zip(*pieces, strict=True)))
    pieces.clear()
    # Rows come in no fixed order. Their lots give one.
    lots = np.where(block.weights > 1, 0, _lots(block.keys))
    order = np.lexsort((block.identities, block.keys, lots))
    lots, identities = lots[order], block.identities[order]
    held_rows, masks = held_out.among(identities, by_patient)
    # Rows that are equal by chance are told apart by their place in their run.
    copy = np.arange(len(lots)) - lots.searchsorted(lots)
    units = identities if by_patient or held_out.twins_columns is not None else identities + mix(copy.astype(np.uint64))

    def fit(job: ColumnJob) -> ColumnModel | None:
        y, is_held = block.x[order, bundle.columns.searchsorted(job.column)], np.zeros(len(order), bool)
        is_held[held_rows] = masks[:, job.column]
        at = np.flatnonzero((y == y) & (lots < job.share))
        # A heavy row stands many times, at random places, so that any part of the examples has its share of it.
        weights = block.weights[order[at]]
        weights = np.where(weights > 1, weights * job.share, 1)
        copies = np.ceil(weights / max(weights.sum() / (2 * len(at) + HEAVY_EXAMPLES), 1)).astype(int)
        places = np.random.default_rng(job.seed).permutation(np.repeat(np.arange(len(at)), copies))
        at, weights, rows = at[places], (weights / copies)[places], order[at[places]]
        is_heavy = block.weights[rows] > 1
        own_units = np.where(is_heavy & (not by_patient), mix(np.arange(len(at), dtype=np.uint64)), units[at])
        cells, is_held = np.ix_(rows, bundle.columns.searchsorted(job.candidates)), is_held[at] & ~is_heavy
        # Passed with no name, so that `fit_column` can let go of the copy.
        return fit_column(
            job, Examples(block.x[cells], block.x[rows, len(bundle.columns) :], y[at], weights, own_units, is_held)
        )

    return list(filter(None, in_parallel(fit, bundle.jobs)))
