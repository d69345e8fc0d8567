"""Fit one column's model. It needs no torch, and runs on whichever machine has the column's rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsi_spark.methods.lsi.line import EM_ROWS, fit_line
from lsi_spark.methods.lsi.trees import ColumnModel
from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByDimensions
from lsi_spark.numerics.boosting import FIXED_OPTIONS, compressed_trees
from lsi_spark.numerics.hashing import uniforms
from lsi_spark.numerics.least_squares import evidence_ridge

# These were tuned on the large and the small benchmark tables.
MOST_READS, LINE_READS = 80, 9
LONG_ROWS = 20_000
RANKING_ROWS, RANKING_ROUNDS = 8000, 12
MOST_CLASSES = 24
SMALL_LEAVES, MOST_LEAVES, ROWS_PER_DEEP_LEAF = 28, 511, 500
SMALL_ROUNDS, TRIAL_ROUNDS = 12, 3
FEWEST_TREE_ROWS = 60
DOMINANT_SHARE = 0.25  # of a leaf's rows. In a shareable model no patient has more.
CHECK_SHARE, MOST_CHECK_ROWS = 0.08, 25_000
# Boosting stops once PATIENCE rounds have cut the checked loss by less than this share of it.
PATIENCE, WORTHWHILE_GAIN, DEEP_GAIN = 10, 0.0004, 0.001


@dataclass(frozen=True)
class ColumnJob:
    column: int
    candidates: Array  # the columns that it may read, likeliest first
    levels: int  # 0 for a number
    share: float  # of the rows that observed it, which it learns from
    first_category: int  # among the columns
    own_axes: Array  # (scores,) the column's part in the scores, which must be taken out of them
    limit: float  # as in Predictors
    most_rounds: int
    tolerance: float  # the share of the loss that is given up for fewer trees
    fewest_patients: int  # in a leaf
    seed: int
    aims_at_median: bool = False


class Examples(NamedTuple):
    """Rows that observed the job's column, in random order."""

    x: Array  # (rows, candidates)
    scores: Array  # (rows, scores)
    y: PerRow  # a z-score, or a level's code
    weights: PerRow
    units: PerRow
    held_out: PerRow  # such a row may say when to stop, and is never learned from

    def take(self, rows: Positions | slice, reads: Positions | None = None) -> "Examples":
        x = self.x[rows] if reads is None else self.x[np.ix_(np.arange(len(self.y))[rows], reads)]
        return Examples(x, *(part[rows] for part in self[1:]))


def fit_column(job: ColumnJob, examples: Examples) -> ColumnModel | None:
    """None where there is nothing to learn."""
    share = min(CHECK_SHARE, MOST_CHECK_ROWS / max(len(examples.y), 1)) - examples.held_out.sum() / max(
        len(examples.y), 1
    )
    checks = examples.held_out | (uniforms(examples.units, 1, job.seed + job.column)[:, 0] < share)
    y = examples.y[learned := np.flatnonzero(~checks)]
    if len(np.unique(y)) < 2:
        return None
    grows = len(y) >= FEWEST_TREE_ROWS and checks.any()
    nothing = np.zeros(0, np.int64)
    levels = _classes(y, job.levels)
    model = ColumnModel(
        job.column, job.candidates, np.zeros(0), np.zeros(0), None, nothing, levels, np.zeros(0, np.uint8)
    )
    few = examples.take(learned[:RANKING_ROWS])
    order = _ranked(job, model, few, _objective(model, y)) if grows else np.arange(len(job.candidates))
    order = order[: MOST_READS if len(y) > LONG_ROWS else MOST_READS // 2]
    trained, checked = examples.take(learned, order), examples.take(checks, order)
    del examples  # a task has room for only a few copies of its rows
    model = replace(model, reads=job.candidates[order], usual_gaps=np.isnan(trained.x[:EM_ROWS]).mean(axis=0))
    if not job.levels:
        trained, checked = (_without_own_part(job, part) for part in (trained, checked))
        model = _with_line(job, model, trained)
    if grows and len(order):
        model = replace(model, trees=_boosted(job, model, trained, checked))
    return model if model.trees.size or model.line_reads.size else None


def _classes(y: PerRow, levels: int) -> Array:
    """The commonest of the levels that have features of their own."""
    counts = np.bincount(y.astype(int), minlength=levels)[:levels] if levels else np.zeros(0, int)
    return np.argsort(-counts, kind="stable")[: min(MOST_CLASSES, max((counts >= 20).sum(), 1) if levels else 0)]


def _targets(model: ColumnModel, y: PerRow) -> PerRow:
    if not model.levels.size:
        return y
    matches = y[:, None] == model.levels
    return np.where(matches.any(axis=1), matches.argmax(axis=1), len(model.levels))


def _objective(model: ColumnModel, y: PerRow) -> dict[str, Any]:
    if not model.levels.size:
        return {"objective": "l2"}
    classes = int(_targets(model, y).max()) + 1
    return {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}


def _ranked(job: ColumnJob, model: ColumnModel, few: Examples, objective: dict[str, Any]) -> Array:
    """The candidates' positions, by their gain in a short probe. It passes over those that only repeat others."""
    import lightgbm

    if len(job.candidates) <= (MOST_READS // 2 if job.levels else LINE_READS):
        return np.arange(len(job.candidates))
    options = {"num_leaves": 24, "learning_rate": 0.3, "max_bin": 31, "min_data_in_leaf": 10, "lambda_l2": 3}
    data = lightgbm.Dataset(few.x, _targets(model, few.y), categorical_feature=_categories(job, job.candidates))
    rounds = max(RANKING_ROUNDS // objective.get("num_class", 1), 2)
    probe = lightgbm.train(
        FIXED_OPTIONS | objective | options | {"feature_fraction": 0.7, "seed": job.seed}, data, rounds
    )
    return np.argsort(-probe.feature_importance("gain"), kind="stable")


def _categories(job: ColumnJob, reads: Positions) -> list[int]:
    return np.flatnonzero(reads >= job.first_category).tolist()


def _without_own_part(job: ColumnJob, examples: Examples) -> Examples:
    """A gap adds nothing to its row's scores, so an example's own value must not."""
    return examples._replace(scores=examples.scores - np.outer(examples.y.clip(-job.limit, job.limit), job.own_axes))


def _with_line(job: ColumnJob, model: ColumnModel, trained: Examples) -> ColumnModel:
    few, reads = trained.take(slice(EM_ROWS)), np.flatnonzero(model.reads < job.first_category)[:LINE_READS]
    if few.scores.size:
        intercept, slopes, _ = evidence_ridge(few.scores.astype(np.float64), few.y, few.weights)
        model, reads = replace(model, on_scores=np.r_[intercept, slopes]), np.append(reads, len(model.reads))
    inputs, _ = model.inputs(few.x, few.scores)
    return replace(model, line=fit_line(few.y, inputs[:, reads], few.weights), line_reads=reads)


def _boosted(job: ColumnJob, model: ColumnModel, trained: Examples, checked: Examples) -> Array:
    """The trees as compressed text; nothing if a number's do not improve on its line."""
    import lightgbm

    objective, (inputs, start) = _objective(model, trained.y), model.inputs(trained.x, trained.scores)
    options = (
        FIXED_OPTIONS | objective | _tree_shape(len(trained.y), objective.get("num_class", 1)) | {"seed": job.seed}
    )
    power = 1 if job.aims_at_median else 2
    if job.aims_at_median and not job.levels:
        # Fair's loss is the absolute one but for small misses, and unlike that one it gives leaves a curvature.
        misses = np.abs(trained.y - start)
        options |= {
            "objective": "fair",
            "fair_c": float(np.median(misses) + 0.1 * misses.mean()) + 1e-9,
            "metric": "l1",
        }

    def dataset(part: Examples, inputs: RowsByDimensions, start: PerRow, reference: Any = None) -> Any:
        targets = _targets(model, part.y).clip(0, objective.get("num_class", 2) - 1) if job.levels else part.y - start
        weights, categories = part.weights / part.weights.mean(), _categories(job, model.reads)
        return lightgbm.Dataset(inputs, targets, reference, weights, categorical_feature=categories, params=options)

    data = dataset(trained, inputs, start)
    check_inputs, check_start = model.inputs(checked.x, checked.scores)
    booster = lightgbm.Booster(options, data)
    booster.add_valid(dataset(checked, check_inputs, check_start, data), "check")
    unaided = np.inf if job.levels else np.average(np.abs(checked.y - check_start) ** power, weights=checked.weights)
    if not (rounds := _grow(booster, float(unaided), len(trained.y), objective.get("num_class", 1), job)):
        return np.zeros(0, np.uint8)
    if job.fewest_patients > 1:
        _silence_small_leaves(booster, inputs, trained.units, rounds, job.fewest_patients)
    return compressed_trees(booster, rounds)


def _grow(booster: Any, unaided_loss: float, rows: int, classes: int, job: ColumnJob) -> int:
    """Boost, and return how many rounds to keep.

    Noisy columns want small trees, and those with fine structure want few, deep ones. So it starts small, tries
    a few deep rounds, and goes on with whichever did better.
    """
    losses, most_rounds = [unaided_loss], job.most_rounds // (2 if classes > 2 else 1)

    def boost(until: int) -> None:
        while len(losses) <= until and not booster.update():
            losses.append(booster.eval_valid()[0][2])
            if len(losses) > PATIENCE and min(losses[-PATIENCE:]) > (1 - WORTHWHILE_GAIN) * min(losses[:-PATIENCE]):
                break

    def trial(leaves: int) -> float:
        """The loss after a few rounds with trees of this size, in place of any earlier trial's."""
        while len(losses) > SMALL_ROUNDS + 1:
            booster.rollback_one_iter()
            losses.pop()
        booster.reset_parameter({"num_leaves": leaves})
        boost(SMALL_ROUNDS + TRIAL_ROUNDS)
        return losses[-1]

    boost(SMALL_ROUNDS)
    deep_leaves = min(int(rows / ROWS_PER_DEEP_LEAF / classes**0.5), MOST_LEAVES)
    if deep_leaves > 2 * SMALL_LEAVES and len(losses) > SMALL_ROUNDS:
        if (1 - DEEP_GAIN) * trial(SMALL_LEAVES) > trial(deep_leaves):
            most_rounds //= 2
        else:
            trial(SMALL_LEAVES)
    boost(most_rounds)
    return int(np.argmax(np.array(losses) <= min(losses) * (1 + job.tolerance)))


def _tree_shape(rows: int, classes: int) -> dict[str, Any]:
    return {
        "num_leaves": int(np.clip(rows / 400, 12, SMALL_LEAVES)),
        "learning_rate": float(np.interp(np.log10(rows), [4.3, 5.3], [0.12, 0.2])) * (1.7 if classes > 2 else 1),
        "feature_fraction_bynode": 0.7 if rows < 100_000 else 1.0,
        "min_data_in_leaf": 10 if rows < 100_000 else 20,
        "lambda_l2": 10,
        "max_bin": 255 if rows > 500_000 else 127 if rows > LONG_ROWS else 63,
        "bin_construct_sample_cnt": 30_000,
    }


def _silence_small_leaves(booster: Any, inputs: Array, units: PerRow, rounds: int, fewest_patients: int) -> None:
    """LightGBM's own floor counts rows, and those only roughly. `inputs` (rows, inputs) are the trained rows'."""
    for number in range(rounds):
        reached = booster.predict(inputs, number, 1, pred_leaf=True, num_threads=1).reshape(len(inputs), -1)
        for tree, leaves in enumerate(reached.T, number * reached.shape[1]):
            by_leaf = pd.DataFrame({"leaf": leaves, "unit": units}).value_counts().groupby("leaf")
            few = (by_leaf.size() < fewest_patients) | (by_leaf.max() > DOMINANT_SHARE * by_leaf.sum())
            for leaf in few.index[few]:
                booster.set_leaf_output(tree, int(leaf), 0.0)
