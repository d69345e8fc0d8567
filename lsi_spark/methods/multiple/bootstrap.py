"""Fit each draw's model to its own bootstrap, so the draws differ by what the sample leaves uncertain."""

from dataclasses import replace

import numpy as np

from lsi_spark.methods.multiple.gaussian_draws import GaussianDrawer, OutcomeModel
from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByFeatures
from lsi_spark.numerics.gaussian import RARE_SHARE, Moments, em_step, first_fit, moments
from lsi_spark.numerics.hashing import mix
from lsi_spark.numerics.rows import Shape
from lsi_spark.numerics.sample import Sample
from lsi_spark.numerics.scaling import Scaler, fit_scaler

# Set on the coverage simulation, benchmarks/inference.py.
FIT_CELLS = 1_000_000
MIN_FIT_ROWS = 1000
ITERATIONS, REFITS = 6, 4
SOLVER_STEPS = 12
INTERACTING = 8
FEW_FEATURES = 30


def fit_drawers(sample: Sample, shape: Shape, outcome: int | None, draws: int, seed: int) -> tuple[GaussianDrawer, ...]:
    """Stochastic EM on each bootstrap of the patients, from a shared start. `outcome` is a number's column."""
    rng, scaler = np.random.default_rng(seed), fit_scaler(sample, shape)
    sample = sample.first(max(FIT_CELLS // scaler.features, 5000))
    em = _StochasticEm(scaler, sample, rng)
    everyone = np.ones(len(sample), int)
    # EM hardly moves a rare column, so there each bootstrap needs a start of its own.
    has_rare = (np.average(sample.observed, axis=0, weights=sample.weights) < RARE_SHARE).any()
    shared = None if has_rare else em.refitted(em.start(outcome, everyone), everyone)
    units = np.unique(sample.units, return_inverse=True)[1]
    count = units.max() + 1
    bootstraps = (np.bincount(rng.integers(count, size=count), minlength=count)[units] for _ in range(draws))
    return tuple(
        em.refitted(replace(shared or em.start(outcome, copies), seed=int(rng.integers(2**31))), copies)
        for copies in bootstraps
    )


class _StochasticEm:
    def __init__(self, scaler: Scaler, sample: Sample, rng: np.random.Generator) -> None:
        z, self._known = scaler.standardize(sample.values)
        self._scaler, self._rng, self._warped = scaler, rng, scaler.warped(z)
        self._weights = sample.weights
        self._ridge = max(1e-3, (scaler.features / len(z)) ** 2)

    def start(self, outcome: int | None, copies: PerRow) -> GaussianDrawer:
        weights = self._weights * (copies + 1e-6)
        fit = first_fit(self._warped, self._known, weights, self._rng)
        for _ in range(ITERATIONS):
            gaussian = fit.gaussian(self._ridge, SOLVER_STEPS)
            fit = em_step(fit, gaussian, self._warped, self._known, weights, self._rng)
        if outcome is None or not len(seen := np.flatnonzero(self._known[:, outcome])):
            return self._drawer(fit, None)
        z = self._scaler.unwarped(self._completed(self._drawer(fit, None), seen))
        return self._drawer(fit, _outcome_model(z, weights[seen], outcome, self._ridge))

    def refitted(self, drawer: GaussianDrawer, copies: PerRow) -> GaussianDrawer:
        # A short table is repeated, so that the last iteration's own noise stays small beside the bootstrap's.
        rows = np.repeat(np.arange(len(copies)), copies * -(-MIN_FIT_ROWS // len(copies)))
        shares = (self._weights[rows] / self._weights[rows].sum()).astype(np.float32)
        for _ in range(REFITS):
            drawn = self._completed(drawer, rows)
            mean = shares @ drawn
            fit = moments(mean, (drawn - mean) * np.sqrt(shares)[:, None], np.zeros_like(mean), self._rng)
            outcome = drawer.outcome and drawer.outcome.fitted_to(self._scaler.unwarped(drawn), shares, self._ridge)
            drawer = self._drawer(fit, outcome)
        return drawer

    def _drawer(self, fit: Moments, outcome: OutcomeModel | None) -> GaussianDrawer:
        root, rest = fit.root, np.sqrt(fit.rest + self._ridge)
        if root.shape[0] == root.shape[1]:
            root, rest = np.linalg.cholesky(root.T @ root + np.diag(rest**2)).T, rest[:0]
        gaussian, seed = fit.gaussian(self._ridge, SOLVER_STEPS), int(self._rng.integers(2**31))
        return GaussianDrawer(self._scaler, gaussian, root.astype(np.float32), rest.astype(np.float32), outcome, seed)

    def _completed(self, drawer: GaussianDrawer, rows: Positions) -> Array:
        keys = mix(np.arange(len(rows), dtype=np.uint64))
        parts = ((rows[at], keys[at]) for at in drawer.blocks(len(rows)))
        return np.concatenate([drawer.draw_warped(self._warped[at], self._known[at], own) for at, own in parts])


def _outcome_model(z: RowsByFeatures, weights: PerRow, outcome: int, ridge: float) -> OutcomeModel | None:
    """None where the table is wide and the products explain too little to repay the candidates' cost."""
    linear = OutcomeModel(outcome, np.zeros((2, 0), np.int64), np.zeros(0), 1.0).fitted_to(z, weights, ridge)
    squares = linear.misses(z) ** 2 / linear.variance - 1
    strength = np.abs(weights * z[:, outcome] @ z) + np.abs(weights * squares.clip(-1, 9) @ (z**2).clip(0, 9)) / 2
    strongest = np.setdiff1d(np.argsort(-strength)[: min(INTERACTING + 1, int((len(z) / 10) ** 0.5))], [outcome])
    pairs = strongest[np.array(np.triu_indices(len(strongest)))]
    model = replace(linear, pairs=pairs).fitted_to(z, weights, ridge)
    matters = len(z) * np.log(linear.variance / model.variance) > pairs.shape[1] * np.log(len(z))
    return model if matters or z.shape[1] <= FEW_FEATURES else None
