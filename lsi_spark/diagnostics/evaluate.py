"""Compare methods on a user's own table: hide known cells before any fitting, fill them, and score."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lsi_spark.diagnostics.evaluation import OTHERS, Evaluation, Trial
from lsi_spark.engines.table import Table
from lsi_spark.errors import InputError, SettingsError, suggestion
from lsi_spark.numerics import scores
from lsi_spark.numerics.amputation import plan_amputation, stretch_length
from lsi_spark.numerics.arrays import PerColumn
from lsi_spark.numerics.sample import FEWEST_PATIENTS, count_units
from lsi_spark.pipeline.fill import fill_table
from lsi_spark.pipeline.fit import fit_table, with_same_roles
from lsi_spark.pipeline.patients import with_history
from lsi_spark.pipeline.scan import Scanned, scan_table
from lsi_spark.progress import progress_bar
from lsi_spark.schema.cells import CellFormat, Cells
from lsi_spark.schema.history import History
from lsi_spark.schema.times import read_times
from lsi_spark.settings import Settings
from lsi_spark_udfs.scoring import TRUTH, Exam, Scores, hide_batches, merge_scores, score_batches

HIDING_SEED = 7919  # any offset, so that the cells hidden here are not those that a fit holds out
MOST_GROUPS = 50
# With a time column these are always tried too. Each says whether it looks ahead.
BY_HAND = {"carry-forward": False, "interpolation": True}


def evaluate_table(table: Table, cell_format: CellFormat, settings: Settings, trial: Trial) -> Evaluation:
    """Each method and repeat costs a fit and a fill. Only sums come back to the driver."""
    settings = replace(settings, draws=1, shift={}, intervals=None, indicators=False)
    if trial.by and trial.by not in table.schema.names:
        raise SettingsError(
            f"by names the column {trial.by!r}, which the table lacks.{suggestion(trial.by, table.schema.names)}"
        )
    if trial.mechanism == "stretches" and not settings.time:
        raise SettingsError("The mechanism stretches needs patient and time.")
    seen = scan_table(table, cell_format, settings, by_patient=trial.mechanism == "stretches", also=trial.by)
    trial, exam = _planned(seen, trial)
    shape, methods = seen.layout.shape, [*trial.methods, *(BY_HAND if settings.time else ())]
    tables: tuple[list[pd.DataFrame], ...] = [], [], [], []
    with progress_bar("Evaluating", trial.repeats * len(methods), settings.progress) as bar:
        for repeat in range(trial.repeats):
            seed = (settings.seed + repeat) % 2**31
            hidden = table.map(partial(hide_batches, exam, seed + HIDING_SEED), table.schema.append(TRUTH))
            first = hidden.fold(partial(score_batches, exam, shape.means, None), merge_scores)
            if not first or not (unfilled := scores.Sums.total(list(first.values()))).hidden.any():
                raise InputError("No cell was hidden. Raise the rate.")
            hidden_means = shape.means + unfilled.hidden_truth / unfilled.hidden.clip(1)
            for method in methods:
                start, run = time.perf_counter(), {"method": method, "repeat": repeat}
                found = _scored(hidden, exam, hidden_means, _as_surveyed(settings, seen, method, seed))
                whole = scores.Sums.total(list(found.values()))
                overall, each = _measures(run, whole, whole, exam)
                tables[0].append(overall.assign(seconds=time.perf_counter() - start))
                tables[1].append(each)
                for group, sums in found.items():
                    overall, each = _measures(run | {trial.by or "": (*exam.groups, OTHERS)[group]}, sums, whole, exam)
                    tables[2].append(overall)
                    tables[3].append(each)
                bar.update()
    # Patients are counted in the sample alone, so on a larger table the counts are floors.
    tested = exam.amputer.hide(seen.sample, settings.seed + HIDING_SEED)
    patients = {
        name: len(set(seen.sample.units[cells])) for name, cells in zip(seen.layout.names, tested.T, strict=True)
    }
    runs, columns, groups, group_columns = (pd.concat(parts, ignore_index=True) for parts in tables)
    return Evaluation(trial, runs, columns, groups, group_columns, patients)


def _planned(seen: Scanned, trial: Trial) -> tuple[Trial, Exam]:
    shape, settings, sample = seen.layout.shape, seen.settings, seen.scan.sampled[0]
    has_gaps = not seen.sample.even().observed[:2000, shape.targets].all()
    mechanism = trial.mechanism or ("patterns" if has_gaps else "mcar")
    if not shape.targets.any() or (mechanism == "patterns" and not has_gaps):
        raise InputError("The table has no column to fill, or no gap patterns to borrow. Try mechanism mcar.")
    amputer, clock = plan_amputation(seen.sample, shape, mechanism, trial.rate, trial.per == "row"), None
    patients = Cells(sample[settings.patient], seen.cell_format).keys() if settings.patient else np.arange(len(sample))
    if mechanism == "stretches":
        clock = settings.time
        times = read_times(sample, clock, seen.cell_format, seen.layout.time_levels)
        amputer = replace(amputer, stretch=stretch_length(patients, times))
    groups: tuple[str, ...] = ()
    if trial.by:
        cells = Cells(sample[trial.by], seen.cell_format)
        levels = cells.levels(np.ones(len(sample)))[:MOST_GROUPS]
        codes = cells.level_codes(levels)
        counts = count_units(patients[codes == codes], codes[codes == codes], len(levels))
        groups = tuple(level for level, count in zip(levels, counts, strict=True) if count >= FEWEST_PATIENTS)
    return replace(trial, mechanism=mechanism), Exam(seen.layout, seen.cell_format, amputer, clock, trial.by, groups)


def _scored(hidden: Table, exam: Exam, hidden_means: PerColumn, settings: Settings) -> Scores:
    nearest = None
    if settings.method in BY_HAND:
        history = History(exam.layout, settings.time, (), None, BY_HAND[settings.method], with_elapsed=False)
        filled, nearest = with_history(hidden, history, exam.cell_format), (history.nearest_values(), history.tracked())
    else:
        model = fit_table(hidden, exam.cell_format, settings)
        filled = fill_table(model, hidden, exam.cell_format, any_order=True, itself=True).data
    return filled.fold(partial(score_batches, exam, hidden_means, nearest), merge_scores)


def _measures(
    run: dict[str, Any], sums: scores.Sums, whole: scores.Sums, exam: Exam
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row over all the columns, and one for each. Standard deviations are the `whole` table's."""
    found = scores.by_column(sums, exam.layout.shape) | {"sd": scores.by_column(whole, exam.layout.shape)["sd"]}
    each = pd.DataFrame(run | {"column": exam.layout.names} | found)[sums.hidden > 0]
    return pd.DataFrame([run | _overall(each, sums)]), each


def _as_surveyed(settings: Settings, seen: Scanned, method: str, seed: int) -> Settings:
    """Hiding cells must not change a column's role."""
    single = replace(settings, method=method, seed=seed, progress=False)
    return with_same_roles(single, seen.columns)


def _overall(each: pd.DataFrame, sums: scores.Sums) -> dict[str, Any]:
    return {
        "rmse": (each["rmse"] / each["sd"]).mean(),
        "mae": (each["mae"] / each["sd"]).mean(),
        "mse": (each["mse"] / each["sd"] ** 2).mean(),
        **{name: each[name].mean() for name in ("d2", "accuracy", "variance_ratio")},
        "correlation_error": scores.correlation_error(sums),
        "cells": each["cells"].sum(),
    }
