"""Fit the chains. Each sweep refits every model under new bootstrap weights, so a chain's last models are a draw from
what the sample leaves uncertain.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsi_spark.methods.description import Training
from lsi_spark.methods.multiple.bootstrap import fit_drawers
from lsi_spark.methods.multiple.chain import Chain, draw_patient_effects, redraw, seed_of
from lsi_spark.methods.multiple.curves import Boosting
from lsi_spark.methods.multiple.effects import Effects, Groups, fit_effects, shared_variance
from lsi_spark.methods.multiple.gaussian_draws import GaussianDrawer
from lsi_spark.methods.multiple.planning import Planner, paired_outcomes
from lsi_spark.methods.multiple.state import FeatureSpace, Grouping, State
from lsi_spark.methods.multiple.steps import Hazards, Step
from lsi_spark.methods.multiple.steps_training import Plan, columns_of
from lsi_spark.numerics.arrays import Array, PerColumn, PerRow, Positions, map_arrays
from lsi_spark.numerics.hashing import mix
from lsi_spark.numerics.rows import Shape
from lsi_spark.numerics.sample import Sample
from lsi_spark.numerics.scaling import Scaler
from lsi_spark.numerics.threads import in_parallel

SKEWED_CORRELATION = 0.985  # between a number and its warped form
LUMP_SHARE, QUANTILES = 0.25, 200
MOST_FOLLOWED = 80
CANDIDATES = 24
SCARCE_SHARE = 0.05  # of the rows


class FittedChain(NamedTuple):
    chain: Chain
    trace: Array  # (sweeps, columns) the mean of each column's first feature over its gaps
    completed: Array  # (rows, columns) the values after the last sweep


def fit_chains(training: Training, sample: Sample) -> list[FittedChain]:
    """With patients, `sample` must be in the order that `in_chain_order` gives."""
    shape, study, settings, budget = training.shape, training.study, training.settings, training.budget
    seed, named = settings.seed, study.places(settings.outcome)
    starts = [_in_float64(drawer) for drawer in fit_drawers(training.sample, shape, None, settings.draws, seed)]
    steps = min(starts[0].gaussian.steps, budget.solver_steps)
    starts = [replace(one, scaler=starts[0].scaler, gaussian=replace(one.gaussian, steps=steps)) for one in starts]
    space, outcomes = _feature_space(starts[0].scaler, sample, training), paired_outcomes(named, sample, shape.levels)
    may_lack = (training.table_cells < training.table_rows) | study.fills_other_rows
    covariates = np.setdiff1d(np.flatnonzero(may_lack), [*named, *study.places([settings.centre]), *space.scarce])
    columns = np.r_[covariates, named, space.scarce].astype(int)
    shifts = np.array([settings.shift.get(name, 0.0) for name in study.names])

    # A first chain, of lines alone, completes the rows well enough for the real steps to be planned on them.
    pilot = _Run(space, sample, shape, outcomes, starts[0], seed, bootstraps=False)
    with_gaps = columns[~sample.observed[:, columns].all(axis=0) | np.isin(columns, named)]
    pilot.plans = pilot.planner.plans(with_gaps, Boosting(0, 0))
    for sweep in range(budget.sweeps // 2):
        pilot.sweep(sweep, refits=True)
    pilot.plans = pilot.planner.plans(columns, Boosting(budget.tree_rounds, budget.tree_folds))
    pilot.refit(pilot.plans)

    def run_chain(start: GaussianDrawer) -> FittedChain:
        run = _Run(space, sample, shape, outcomes, start, start.seed, bootstraps=True)
        run.plans, run.models, trace = pilot.plans, dict(pilot.models), []
        for sweep in range(budget.sweeps):
            run.sweep(sweep, refits=sweep > 0)
            trace.append(run.gap_means())
        run.refit([plan for plan in run.plans if not run.is_needed(plan)])
        models = run.steps, run.likelihoods, run.patient_effects, run.centre_effects
        chain = Chain(space, start, *models, shifts, study.whole, budget.sweeps, CANDIDATES, start.seed + 1)
        return FittedChain(chain, np.array(trace), run.state.values)

    return in_parallel(run_chain, starts)


class _Run:
    """A chain whose models are still being fitted."""

    def __init__(
        self,
        space: FeatureSpace,
        sample: Sample,
        shape: Shape,
        outcomes: list[tuple[int, ...]],
        start: GaussianDrawer,
        seed: int,
        bootstraps: bool,
    ) -> None:
        keys = mix(np.arange(len(sample), dtype=np.uint64))
        self.state, self._shape = State(space, sample, keys, start, spreads_centres=True), shape
        self.planner, self._rng, self._seed = (
            Planner(self.state, sample, outcomes, seed),
            np.random.default_rng(seed),
            seed,
        )
        self._units = np.unique(sample.units, return_inverse=True)[1]
        self._bootstraps, self._refitted = bootstraps, set[tuple[int, ...]]()
        self.plans: list[Plan] = []
        self.models: dict[tuple[int, ...], Step | Hazards] = {}
        self.patient_effects: Effects | None = None
        self.centre_effects: Array | None = None
        self._draw_effects(seed)

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(model for model in self.models.values() if not isinstance(model, Hazards))

    @property
    def likelihoods(self) -> tuple[Step | Hazards, ...]:
        return tuple(self.models[outcome] for outcome in self.planner.outcomes if outcome in self.models)

    def is_needed(self, plan: Plan) -> bool:
        """Whether the chain itself uses it. Other steps serve only rows that are filled later."""
        return columns_of(plan) in self.planner.outcomes or bool(self.state.gaps[:, columns_of(plan)].any())

    def refit(self, plans: Iterable[Plan]) -> None:
        for plan in plans:
            self.models[columns_of(plan)] = plan.fitted(self.planner.examples(plan, self._weights(plan)), self._rng)
            self._refitted.add(columns_of(plan))

    def _weights(self, plan: Plan) -> PerRow:
        """Of a Bayesian bootstrap (Rubin, 1981), the same for all of a patient's rows.

        A model that learns from drawn cells would take many sweeps to wander as far as its uncertainty warrants.
        Its first weights therefore vary as if it had only the observed ones.
        """
        if not self._bootstraps:
            return self.planner.sample.weights
        observed = (
            1.0 if columns_of(plan) in self._refitted else 1 - self.state.gaps[plan.rows, columns_of(plan)[0]].mean()
        )
        return (self._rng.gamma(observed, size=self._units.max() + 1)[self._units] + 1e-9) * self.planner.sample.weights

    def sweep(self, number: int, refits: bool) -> None:
        seed, plans = seed_of(self._seed, number), list(filter(self.is_needed, self.plans))
        self._draw_effects(seed)
        self.refit(plan for plan in plans if refits and columns_of(plan) in self.planner.outcomes)
        for plan in plans:
            if refits and columns_of(plan) not in self.planner.outcomes:
                self.refit([plan])
            if not isinstance(step := self.models[columns_of(plan)], Hazards):
                table = self.state.space.encoded(step.column, step.values)
                redraw(self.state, step, table, self.likelihoods, CANDIDATES, number > 0, seed)

    def gap_means(self) -> PerColumn:
        gaps = self.state.gaps
        return (self.state.features[:, self.state.space.scaler.first_features] * gaps).sum(0) / gaps.sum(0).clip(1)

    def _draw_effects(self, seed: int) -> None:
        state, space = self.state, self.state.space
        if space.centres and (centres := state.centres):
            x = state.followed(space.centres)
            keys = mix(np.arange(len(centres.keys), dtype=np.uint64))
            drawn = fit_effects(x, centres, self._rng).drawn(centres.means(x), centres.sizes, keys, seed)
            self.centre_effects = np.zeros((self._shape.all_levels[space.centre] + 1, x.shape[1]))
            self.centre_effects[centres.keys.astype(np.int64)] = drawn * (centres.keys >= 0)[:, None]
            state.features[:, space.centre_effects] = self.centre_effects[centres.keys.astype(np.int64)][centres.of_row]
        if space.patients and state.patients:
            self.patient_effects = fit_effects(state.followed(space.patients), state.patients, self._rng)
            draw_patient_effects(state, self.patient_effects, seed)


def _in_float64(drawer: GaussianDrawer) -> GaussianDrawer:
    """Rounding depends on how rows are batched, and in float32 it would now and then change a donor."""
    return map_arrays(lambda array: array.astype(np.float64) if array.dtype == np.float32 else array, drawer)


def _feature_space(scaler: Scaler, sample: Sample, training: Training) -> FeatureSpace:
    z, known = scaler.standardize(sample.values, np.float64)
    warped = scaler.warped(z) * known
    agreement = (z * warped).sum(axis=0) / np.sqrt((z**2).sum(axis=0) * (warped**2).sum(axis=0) + 1e-12)
    skewed = np.flatnonzero((agreement < SKEWED_CORRELATION)[: scaler.numbers] & z[:, : scaler.numbers].any(axis=0))
    shares, quantiles = (np.arange(QUANTILES) + 0.5) / QUANTILES, np.zeros((QUANTILES, scaler.numbers))
    for column in np.flatnonzero(known[:, : scaler.numbers].any(axis=0)):
        quantiles[:, column] = np.quantile(warped[known[:, column] > 0, column], shares, method="lower")
    lumpy = np.flatnonzero(
        (quantiles[int(LUMP_SHARE * QUANTILES) :] == quantiles[: -int(LUMP_SHARE * QUANTILES)]).any(axis=0)
    )

    def grouping(keys: PerRow, left_out: Positions) -> Grouping:
        shares, usable = shared_variance(warped, known, Groups(keys)), ~np.isin(scaler.source, left_out)
        followed = np.flatnonzero(usable)[np.argsort(-shares[usable], kind="stable")[:MOST_FOLLOWED]]
        return Grouping(followed, shares * usable)

    study, centre = training.study, training.study.places([training.settings.centre])
    centres = grouping(np.nan_to_num(sample.values[:, centre[0]], nan=-1), np.array(centre)) if centre else None
    patients = None if sample.patients is None else grouping(sample.patients, np.r_[study.static, centre])
    time = study.elapsed if patients else None
    named = [*centre, *study.static, *study.places(training.settings.outcome)]
    scarce = np.setdiff1d(np.flatnonzero(training.table_cells < SCARCE_SHARE * training.table_rows), named)
    design = patients, study.static, time, centres, next(iter(centre), None)
    return FeatureSpace(scaler, skewed, lumpy, quantiles[:, lumpy], *design, scarce)
