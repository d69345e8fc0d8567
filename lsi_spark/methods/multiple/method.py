"""The draws of `lsi`: fit the chains, and say how they went."""

from dataclasses import replace
from typing import Any

import numpy as np

from lsi_spark.methods.description import DrawsFit, Training
from lsi_spark.methods.multiple.budget import DrawsBudget as DrawsBudget
from lsi_spark.methods.multiple.budget import plan_draws as plan_draws
from lsi_spark.methods.multiple.chain import Chain
from lsi_spark.methods.multiple.chain_training import FittedChain, fit_chains
from lsi_spark.methods.multiple.disclosure import shareable
from lsi_spark.methods.multiple.information import missing_information, reportable_columns
from lsi_spark.methods.multiple.steps import Hazards, LevelStep
from lsi_spark.numerics.sample import Sample

# A column has not settled if the mean of its draws still moves by this many standard errors and standard deviations.
DRIFT_ERRORS, DRIFT_SIZE = 4.0, 0.05
KEPT_TRACES = 10


def draw_by_chains(training: Training) -> DrawsFit:
    sample = _chain_rows(training)
    fitted = fit_chains(training, sample)
    chains = tuple(each.chain for each in fitted)
    facts: dict[str, Any] = {"draws": _words(chains[0], training.study.names), "draw_rows": len(sample)}
    facts["chains"] = _convergence(fitted, sample, training)
    facts["missing_information"] = missing_information([each.completed for each in fitted], sample, training)
    if moving := [name for name, column in facts["chains"].items() if not column["settled"]]:
        facts["notes"] = [f"The chains were still moving for: {', '.join(moving[:20])}. Set effort to best."]
    return DrawsFit(
        tuple(shareable(chain, sample) for chain in chains) if training.settings.shareable else chains, facts
    )


def _chain_rows(training: Training) -> Sample:
    if training.study.whole_patients is None or not training.settings.looks_ahead:
        return replace(training.sample.first(training.budget.rows), patients=None)
    sample, _ = training.study.whole_patients(training.budget.rows)
    return replace(sample, patients=sample.units)


def _words(chain: Chain, names: list[str]) -> str:
    trees = " with boosted trees where those cross-validated better" * any(step.curves for step in chain.steps)
    words = (
        f"chained equations ({chain.sweeps} iterations from a multivariate normal start, with the models refitted "
        f"under a Bayesian bootstrap), using predictive mean matching for numbers "
        f"and logistic models for categories{trees}"
    )
    space = chain.space
    if levels := [name for name, level in (("patient", space.patients), ("centre", space.centres)) if level]:
        words += f", and random effects for each {' and '.join(levels)}"
    models = [
        f"Cox models of {names[each.time]} and {names[each.event]}"
        if isinstance(each, Hazards)
        else f"a {'logistic' if isinstance(each, LevelStep) else 'linear'} model of {names[each.column]}"
        for each in chain.outcomes
    ]
    if models:
        words += f". Imputations were made compatible with {' and '.join(models)}, with interactions and curvature"
    return words


def _convergence(fitted: list[FittedChain], sample: Sample, training: Training) -> dict[str, Any]:
    """For each column, the trace of its drawn cells' mean in standard deviations, and whether that has settled."""
    traces = np.array([each.trace for each in fitted])
    late = traces[:, (traces.shape[1] - 1) // 2 :]
    moved, noise = np.abs((late[:, -1] - late[:, 0]).mean(axis=0)), np.sqrt(2 * traces.var(axis=0, ddof=1).mean(axis=0))
    settled = (moved < DRIFT_ERRORS * noise / np.sqrt(len(fitted))) | (moved < DRIFT_SIZE)
    return {
        training.study.names[at]: {"settled": bool(settled[at]), "trace": traces[:KEPT_TRACES, :, at].round(3).tolist()}
        for at in reportable_columns(sample, training)
    }
