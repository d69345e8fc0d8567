"""The stage that gives columns models of their own, where those repay their cost."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lsi_spark.methods.description import Training
from lsi_spark.methods.lsi.blend import Blend
from lsi_spark.methods.lsi.held_out import Tested
from lsi_spark.methods.lsi.screening import fit_predictors
from lsi_spark.methods.lsi.trees import ColumnModels
from lsi_spark.methods.lsi.trees_dispatch import fit_on_sample, fit_on_table, plan_jobs
from lsi_spark.methods.lsi.trees_training import ColumnJob
from lsi_spark.methods.lsi.validation import Fold, Stage, blended_stage
from lsi_spark.numerics.arrays import Array, Positions, RowsByColumns, RowsByFeatures
from lsi_spark.numerics.recognition import HeldOutCells

PROBED_COLUMNS, PROBED_ROWS, PROBED_CANDIDATES, PROBED_ROUNDS = 6, 8000, 30, 40
# On a smooth table trees are clearly worse than the network, and more rows do not change that. Where they come
# this near to it on the sample, the whole table usually takes them past it.
PROMISING_RATIO = 1.08
FEWEST_WEIGHT = 0.1  # in the blend. A model with less is dropped, so that it costs nothing to fill.


class Refined(NamedTuple):
    models: ColumnModels | None
    stage: Stage
    completions: list[list[RowsByFeatures]]  # for each fold, the checked rows after each stage so far
    facts: dict[str, Any]

    @property
    def blend(self) -> Blend | None:
        return self.stage.blend if self.models else None


def refine(
    training: Training, folds: Sequence[Fold], first: Stage, places: Positions, held_out: Callable[[], HeldOutCells]
) -> Refined:
    """`places` are those of the checked rows in the sample."""
    sample, budget = training.sample, training.budget
    completions = [[fold.completed(first.blend)] for fold in folds]
    if not len(columns := np.array(budget.tree_columns, int)):
        return Refined(None, first, completions, {})
    predictors = fit_predictors(folds[0].prefiller.scaler, sample, training.settings.seed)

    def on_sample(fold: Fold, jobs: list[ColumnJob], most_rows: int | None = None) -> ColumnModels:
        hidden = np.zeros_like(sample.observed)
        hidden[places] = fold.hidden
        return fit_on_sample(sample, hidden, predictors, jobs, most_rows)

    facts, numbers = {}, columns[columns < training.shape.numbers]
    if budget.probes_trees and len(numbers) > 2 * PROBED_COLUMNS:
        probed = _probed(numbers, folds[0].hidden)
        jobs = plan_jobs(training, predictors, probed)
        jobs = [replace(job, candidates=job.candidates[:PROBED_CANDIDATES], most_rounds=PROBED_ROUNDS) for job in jobs]
        models = on_sample(folds[0], jobs, PROBED_ROWS)
        facts["tree_probe_ratio"] = ratio = _probe_ratio(folds[0], first.blend, models, probed)
        columns = columns if ratio <= PROMISING_RATIO else columns[len(numbers) :]
    if not len(columns):
        return Refined(None, first, completions, facts)
    jobs = plan_jobs(training, predictors, columns)
    if len(sample) == training.table_rows:
        by_fold = [on_sample(fold, jobs) for fold in folds]
    else:
        by_fold = [fit_on_table(training, held_out(), predictors, jobs)]
    tried = [fold.with_expert(models, first.blend, fold.hidden) for fold, models in zip(folds, by_fold, strict=True)]
    stage = blended_stage(tried)
    pays = stage.blend.weights()[-2, 0, predictors.scaler.first_features] >= FEWEST_WEIGHT
    by_fold = [replace(each, models=tuple(model for model in each.models if pays[model.column])) for each in by_fold]
    if not (kept := sum((each.models for each in by_fold), ())):
        return Refined(None, first, completions, facts)
    # Later rounds let a row's other fills depend on these, so those need them too.
    tried = [
        fold.with_expert(models, first.blend, ~fold.visible.observed if budget.max_rounds > 1 else fold.hidden)
        for fold, models in zip(folds, by_fold, strict=True)
    ]
    stage = Stage.of(Tested.join([fold.test() for fold in tried]), predictors.scaler, len(first.z), stage.blend)
    facts |= {
        "tree_columns": len({model.column for model in kept}),
        "tree_rows": int(max(job.share * training.table_cells[job.column] for job in jobs)),
        "tree_gain": 1 - stage.error / first.error,
    }
    completions = [[*before, fold.completed(stage.blend)] for before, fold in zip(completions, tried, strict=True)]
    return Refined(ColumnModels(predictors, kept), stage, completions, facts)


def _probed(numbers: Positions, hidden: RowsByColumns) -> Array:
    """A few of the columns, evenly spread over those that have the more held-out cells."""
    cells = hidden[:, numbers].sum(axis=0)
    testable = numbers[cells >= np.median(cells) / 2]
    return testable[np.linspace(0, len(testable) - 1, PROBED_COLUMNS).astype(int)]


def _probe_ratio(fold: Fold, blend: Blend, models: ColumnModels, columns: Positions) -> float:
    """These numbers' error with their models over their error without, in the column where the models do second best.

    It is the absolute error, as in a heavy-tailed column one cell can decide the squared one.
    """
    before = fold.completed(blend)
    (after, _), weights = models.estimates(fold.visible.values, before, fold.hidden), fold.hidden_weights[:, columns]
    errors = [(weights * np.abs(z - fold.truth)[:, columns]).sum(axis=0) + 1e-9 for z in (after, before)]
    return float(np.sort(errors[0] / errors[1])[1])
