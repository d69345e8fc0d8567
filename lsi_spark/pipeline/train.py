"""Run a fit's plan: the method or its draws, and then what its held-out cells calibrate."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lsi_spark.donors.groups import DonorFiller, Pool
from lsi_spark.methods import describe
from lsi_spark.methods.baselines import StatisticFiller
from lsi_spark.methods.description import VALIDATION_ROWS, MethodFit, Training
from lsi_spark.methods.series.models import Series
from lsi_spark.methods.series.training import with_series
from lsi_spark.numerics.arrays import PerColumn
from lsi_spark.numerics.hashing import mix
from lsi_spark.numerics.holdout import HeldOut, hide_cells
from lsi_spark.numerics.intervals import Intervals, calibrate
from lsi_spark.numerics.likeness import likeness
from lsi_spark.numerics.medians import Medians, fit_medians
from lsi_spark.numerics.rows import Drawer, Rows
from lsi_spark.numerics.sample import FEWEST_PATIENTS
from lsi_spark.numerics.stated_errors import StatedErrors
from lsi_spark.pipeline.plan import FitPlan
from lsi_spark.pipeline.rule_validation import RuleValidator
from lsi_spark.pipeline.scan import Scanned
from lsi_spark.schema.applicability.model import Applicability
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.rules.finding import find_rules
from lsi_spark.schema.rules.leeways import set_relative_errors
from lsi_spark.schema.rules.rule import Rules

DRAWN_CELLS = 200_000
MIN_DRAWN_ROWS = 1000


@dataclass(frozen=True)
class Trained:
    fit: MethodFit  # its held-out cells are filled as the table's gaps will be
    rules: Rules
    drawers: tuple[Drawer, ...] = ()
    series: Series | None = None
    medians: Medians | None = None
    intervals: tuple[Intervals, ...] = ()


def train(plan: FitPlan, training: Training, seen: Scanned, applicability: Applicability) -> Trained:
    settings, shape, nothing = training.settings, training.shape, training.sample[:0]
    fit = MethodFit(StatisticFiller(shape.means), HeldOut(nothing, nothing.observed, nothing.values))
    rules = find_rules(seen.layout, training.sample, settings)  # first, as it refuses a faulty declared rule
    if settings.draws > 1 and seen.layout.columns:
        draw = describe(plan.method if plan.trains else "em").draw
        assert draw is not None
        drawn = draw(training)
        fit = replace(fit, facts=drawn.facts)
        if rules.rules:
            fit, rules = _validate_rules(fit, rules, _draw_held_out(drawn.drawers[0], training, seen.layout), training)
        return Trained(fit, rules, drawn.drawers)
    method, medians, series = describe(plan.method), None, None
    fit = method.fit(training) if plan.trains else fit
    if settings.estimate == "median":
        medians = to_medians = fit_medians(fit.held_out, shape.numbers)
        fit = fit.with_held_out(lambda held: replace(held, fills=to_medians(held.fills)))
    if method.follows_patients and seen.history and len(training.study.tracked):
        own = np.flatnonzero(np.isin(seen.layout.names, seen.history.layout.names))
        fit, series = with_series(training, fit, own)
    fit = fit.with_held_out(partial(_restrict_conditions, applicability))
    weights = likeness(fit.held_out, training.sample)
    fit = fit.with_held_out(lambda held: replace(held, likeness=weights))
    if rules.rules:
        rules = set_relative_errors(rules, _compute_relative_errors(rules, fit.held_out, training))
        fit = _impute_held_out_rows(fit, medians, training)
        fit, rules = _validate_rules(fit, rules, RuleValidator(seen.layout, fit.held_out), training)
    fit = fit.with_held_out(lambda held: replace(held, fills=RuleValidator(seen.layout, held).apply_rules(rules)))
    level = settings.intervals if shape.numbers else None
    intervals = tuple(calibrate(held_out, shape, level) for held_out in fit.all_held_out) if level else ()
    return Trained(fit, rules, (), series, medians, intervals)


def _restrict_conditions(applicability: Applicability, held_out: HeldOut) -> HeldOut:
    present_mask = held_out.truth.observed & ~held_out.hidden
    return replace(held_out, fills=applicability.restrict_conditions(held_out.fills, present_mask))


def _compute_relative_errors(rules: Rules, held_out: HeldOut, training: Training) -> PerColumn:
    """Return the error of each column of `rules` over that of its mean, and NaN where that is unknown."""
    ratios = np.full(len(training.shape.levels), np.nan)
    errors = StatedErrors(held_out, training.sample, training.shape)
    for index in (leeway.column for leeway in rules.leeways):
        if held_out.hidden[:, index].sum() >= FEWEST_PATIENTS:
            error, _, mean_error = errors.of(index, unfillable=0)
            ratios[index] = error / mean_error if mean_error else np.nan
    return ratios


def _impute_held_out_rows(fit: MethodFit, medians: Medians | None, training: Training) -> MethodFit:
    """Add predictions for the cells that the held-out rows really lack, since a rule acts on whole imputed rows."""
    if not fit.held_out.hidden.any():
        return fit
    filler = fit.filler
    if isinstance(filler, DonorFiller):
        filler = filler.without_donors() or Pool(filler, training.sample.first(VALIDATION_ROWS).even())
    values = filler.fill(fit.held_out.truth.without(fit.held_out.hidden)).values
    values = medians(values) if medians else values
    return fit.with_held_out(lambda held: replace(held, fills=np.where(held.hidden, held.fills, values)))


def _draw_held_out(drawer: Drawer, training: Training, layout: Layout) -> RuleValidator:
    """Draws have no held-out values of their own, so mask some cells of the sample and draw them once."""
    rows = training.sample[: max(DRAWN_CELLS // len(layout.columns), MIN_DRAWN_ROWS)]
    (holdout_mask,) = hide_cells(rows, training.shape, 1, training.settings.seed)
    keys = mix(np.arange(len(rows), dtype=np.uint64))
    values = drawer.draw(Rows(rows.without(holdout_mask).values, rows.patients), keys)
    return RuleValidator(layout, HeldOut(rows, holdout_mask, values), keys)


def _validate_rules(
    fit: MethodFit, rules: Rules, validator: RuleValidator, training: Training
) -> tuple[MethodFit, Rules]:
    """Return the rules that pass on held-out values, and `fit` with their evidence in its facts."""
    valid = validator.drop_harmful_rules(rules)
    facts = fit.facts | {"rule_evidence": validator.count_evidence(valid, training.sample)}
    if dropped_count := len(rules.in_words()) - len(valid.in_words()):
        note = f"Found rules that raised a column's held-out error, and are not enforced: {dropped_count:,}."
        facts["notes"] = [*facts.get("notes", ()), note]
    return replace(fit, facts=facts), valid
