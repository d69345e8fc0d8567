"""One draw of `em`, and the start of a chain. A row's gaps are drawn jointly, from a Gaussian on the warped scale."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, RowsByColumns, RowsByFeatures, blocks, run_sums
from lsi_spark.numerics.gaussian import Gaussian
from lsi_spark.numerics.hashing import mix, normals, uniforms
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Rows
from lsi_spark.numerics.scaling import Scaler


@saved_as("outcome-model")
@dataclass(frozen=True)
class OutcomeModel:
    """The outcome in its own scale, with products of its strongest predictors, which no Gaussian can hold."""

    feature: int
    pairs: Array  # (2, products)
    coefficients: Array
    variance: float

    def design(self, z: RowsByFeatures) -> Array:
        others = np.delete(z, self.feature, axis=1)
        return np.hstack([np.ones((len(z), 1), z.dtype), others, z[:, self.pairs[0]] * z[:, self.pairs[1]]])

    def misses(self, z: RowsByFeatures) -> Array:
        return z[:, self.feature] - self.design(z) @ self.coefficients

    def fitted_to(self, z: RowsByFeatures, weights: PerRow, ridge: float) -> "OutcomeModel":
        x = self.design(z).astype(np.float64)
        weighted = x.T * (weights / weights.sum())
        scatter = weighted @ x + ridge * np.eye(x.shape[1])
        model = replace(self, coefficients=np.linalg.solve(scatter, weighted @ z[:, self.feature]))
        return replace(model, variance=float(np.average(model.misses(z) ** 2, weights=weights)) + 1e-6)


@saved_as("gaussian-draw")
@dataclass(frozen=True)
class GaussianDrawer:
    scaler: Scaler
    gaussian: Gaussian
    root: Array
    rest: Array  # the covariance is root' root + diag(rest ** 2)
    outcome: OutcomeModel | None
    seed: int
    candidates: int = 32  # for each row, among which an outcome model chooses

    def draw(self, rows: Rows, keys: PerRow) -> RowsByColumns:
        values, drawn = rows.values, np.empty_like(rows.values)
        for part in self.blocks(len(values)):
            z, known = self.scaler.standardize(values[part])
            drawn[part] = self.scaler.restore(
                self.scaler.unwarped(self.draw_warped(self.scaler.warped(z), known, keys[part]))
            )
        return drawn

    def blocks(self, rows: int) -> Iterator[slice]:
        return blocks(rows, self.scaler.features * (self.candidates // 2 if self.outcome else 1))

    def draw_warped(self, warped: RowsByFeatures, known: RowsByFeatures, keys: PerRow) -> Array:
        """Categories one at a time, each given those before it; then all the numbers at once.

        With an outcome model, that is one of several candidates, chosen by how much better that model likes it.
        """
        warped, known = self._with_levels_drawn(warped, known, keys)
        if self.outcome is None:
            return self._numbers_drawn(warped, known, keys)
        at, needy = self.outcome.feature, np.flatnonzero((known == 0).any(axis=1))
        rows = np.repeat(needy, self.candidates)
        own_keys = mix(keys[rows] + np.tile(np.arange(self.candidates, dtype=np.uint64), len(needy)))
        candidates = self._numbers_drawn(warped[rows], known[rows], own_keys)
        proposed = self.gaussian.residuals(candidates)[:, at] ** 2 * self.gaussian.diagonal[at]
        wanted = self.outcome.misses(self.scaler.unwarped(candidates)) ** 2 / self.outcome.variance
        gumbel = -np.log(-np.log(uniforms(own_keys, 1, self.seed + 2)[:, 0]))
        scores = ((proposed - wanted) / 2 * known[rows, at] + gumbel).reshape(-1, self.candidates)
        drawn = warped.copy()
        drawn[needy] = candidates[np.arange(len(needy)) * self.candidates + scores.argmax(axis=1)]
        return drawn

    def _numbers_drawn(self, warped: RowsByFeatures, known: RowsByFeatures, keys: PerRow) -> Array:
        noise = normals(keys, len(self.root) + len(self.rest), self.seed)
        free = noise[:, : len(self.root)] @ self.root
        if len(self.rest):
            free += noise[:, len(self.root) :] * self.rest
        return self.gaussian.complete(warped - free, known) + free

    def _with_levels_drawn(self, warped: RowsByFeatures, known: RowsByFeatures, keys: PerRow) -> tuple[Array, Array]:
        scaler, p = self.scaler, self.scaler.numbers
        warped, known, owner = warped.copy(), known.copy(), scaler.source[p:]
        chance = uniforms(keys, len(np.unique(owner)), self.seed + 1)
        while len(rows := np.flatnonzero((known[:, p:] == 0).any(axis=1))):
            column = owner[known[rows, p:].argmin(axis=1)]
            own = owner == column[:, None]
            shares = self.gaussian.complete(warped[rows], known[rows])[:, p:] * scaler.spread[p:] + scaler.centre[p:]
            shares = shares.clip(0.02 * scaler.centre[p:] + 1e-9, None)
            cumulative = (shares / run_sums(shares, owner) * own).cumsum(axis=1)
            reached = cumulative >= chance[rows, column - p, None] * (1 - 1e-9)
            chosen = np.arange(len(owner)) == reached.argmax(axis=1)[:, None]
            warped[rows, p:] = np.where(own, (chosen - scaler.centre[p:]) / scaler.spread[p:], warped[rows, p:])
            known[rows, p:] += own
        return warped, known
