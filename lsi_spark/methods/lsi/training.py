"""Fit the default method, stage by stage. Held-out cells decide each blend, and whether a stage is kept."""

from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from lsi_spark.methods.description import MethodFit, Training
from lsi_spark.methods.lsi import donor_experts
from lsi_spark.methods.lsi.donors_stage import with_donors
from lsi_spark.methods.lsi.experts_training import fit_experts
from lsi_spark.methods.lsi.long_codes import LongCode, fit_long_code, tuned, with_long_codes
from lsi_spark.methods.lsi.rounds import ModelFiller
from lsi_spark.methods.lsi.rounds_training import change
from lsi_spark.methods.lsi.screening import candidates
from lsi_spark.methods.lsi.trees_stage import refine
from lsi_spark.methods.lsi.validation import Fold, Stage, blended_stage
from lsi_spark.numerics.arrays import RowsByColumns
from lsi_spark.numerics.holdout import HeldOut, hide_cells
from lsi_spark.numerics.likeness import likeness
from lsi_spark.numerics.recognition import HeldOutCells
from lsi_spark.numerics.sample import FEWEST_PATIENTS
from lsi_spark.numerics.scaling import Scaler, fit_scaler
from lsi_spark.numerics.twins import twins_columns

RARE_COLUMN_CELLS = 300
# Blends are fitted half for the gaps that the table has, and half for those that new rows might.
REAL_GAPS_SHARE = 0.5


def fit(training: Training) -> MethodFit:
    sample, shape, settings, budget = training.sample, training.shape, training.settings, training.budget
    scaler, hidden = fit_scaler(sample, shape), hide_cells(sample, shape, budget.folds, settings.seed)
    members, experts = fit_experts(training, scaler, hidden, budget)
    checked, places = sample.first_with_places(budget.check_rows, RARE_COLUMN_CELLS)
    truth, cells = checked[np.tile(np.arange(len(checked)), len(members))], np.concatenate([h[places] for h in hidden])
    like_gaps = likeness(HeldOut(truth, cells, truth.values), sample)
    by_fold = zip(
        np.split(cells, len(members)),
        np.split(1 + REAL_GAPS_SHARE * (like_gaps - 1), len(members)),
        members,
        strict=True,
    )
    folds = [Fold.of(at * len(checked), checked, *parts) for at, parts in enumerate(by_fold)]
    first = blended_stage(folds)
    held_out = cache(lambda: HeldOutCells.of(checked, folds[0].hidden, twins_columns(sample, training.table_rows)))

    refined = refine(training, folds, first, places, held_out)
    models = ModelFiller(experts, first.blend, budget.precise, refined.models, refined.blend, ())
    donors = with_donors(training, models, folds, refined, held_out) if settings.allows_donors else None
    stages = [refined.stage, *(donors.stages if donors else ())]

    visible = truth.without(cells).values
    tried, kept = _long_codes(training, scaler, np.any(hidden, axis=0), HeldOut(truth, cells, stages[-1].z))
    alone, last = (
        HeldOut(truth, cells, with_long_codes(scaler.restore(stage.z), visible, stage.z, scaler, tried), like_gaps)
        for stage in (stages[0], stages[-1])
    )
    models = replace(models, long_codes=kept)
    facts = {"device": budget.device} | refined.facts | (donors.facts if donors else {})
    facts |= _facts(experts.names, first, stages, refined.models is not None)
    if donors and donors.filler:
        return MethodFit(replace(donors.filler, models=models), last, facts, alone)
    return MethodFit(models, last, facts)


def _long_codes(
    training: Training, scaler: Scaler, hidden: RowsByColumns, held_out: HeldOut
) -> tuple[list[LongCode], tuple[LongCode, ...]]:
    """Counted without the `hidden` cells of the sample, and with them. The fills of `held_out` are features."""
    sample, shape, tried, kept = training.sample, training.shape, [], []
    columns = np.flatnonzero(
        (shape.all_levels > shape.levels) & shape.targets & (sample.observed & ~hidden).any(axis=0)
    )
    fewest_patients = FEWEST_PATIENTS if training.settings.shareable else 1
    without, visible = sample.without(hidden), held_out.truth.without(held_out.hidden).values
    for column, offered in zip(columns.tolist(), candidates(sample, columns), strict=True):
        rows, code = held_out.hidden[:, column], fit_long_code(without, shape, column, offered, fewest_patients)
        code = tuned(code, visible[rows], held_out.fills[rows], held_out.truth.values[rows, column], scaler)
        whole = fit_long_code(sample, shape, column, code.reads, fewest_patients)
        tried.append(code)
        kept.append(replace(whole, temper=code.temper, share=code.share))
    return tried, tuple(kept)


def _facts(experts: tuple[str, ...], first: Stage, stages: list[Stage], has_trees: bool) -> dict[str, Any]:
    """`stages` are the models' last and then the rounds. `blend` is each expert's mean share of a fill."""
    names, own = [*experts, *["trees"] * has_trees, "mean"], stages[0].blend.weights()[:, 0]
    if len(stages) > 1:
        last, completions = stages[-1].blend.weights()[:, 0], 1 + has_trees
        own = own * last[completions - 1]
        if has_trees:
            own += np.insert(first.blend.weights()[:, 0], -1, 0, axis=0) * last[0]
        own = np.vstack([own[:-1], last[completions:-1], own[-1:] + last[-1:]])
        names[-1:-1] = donor_experts.NAMES
    return {
        "rounds": max(len(stages) - 1, 1),
        "changes": [change(before, after) for before, after in pairwise(stages)],
        "round_errors": [stage.error for stage in stages],
        "blend": dict(zip(names, own.mean(axis=1).tolist(), strict=True)),
    }
