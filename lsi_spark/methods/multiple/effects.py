"""What the rows of a patient or a centre share: a random effect on each feature, drawn given those rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from lsi_spark.numerics.arrays import Array, PerRow
from lsi_spark.numerics.hashing import normals
from lsi_spark.numerics.parts import saved_as


class Groups:
    """Rows by their group's key."""

    def __init__(self, keys: PerRow) -> None:
        self.keys, self.first, self.of_row, self.sizes = np.unique(keys, True, True, True)

    @cached_property
    def _members(self) -> "scipy.sparse.csr_array":
        rows = len(self.of_row)
        return scipy.sparse.csr_array((np.ones(rows), (self.of_row, np.arange(rows))), (len(self.keys), rows))

    def sums(self, x: Array) -> Array:
        """(groups, features) from (rows, features)."""
        return self._members @ x

    def means(self, x: Array) -> Array:
        return self.sums(x) / self.sizes[:, None]


@saved_as("effects")
@dataclass(frozen=True)
class Effects:
    """A two-level normal model, in the axes along which both levels' features are independent."""

    centre: Array  # (features,)
    to_axes: Array  # (features, axes), after which rows vary by 1 within a group
    from_axes: Array
    between: Array  # (axes,) the groups' variance

    def drawn(self, means: Array, sizes: Array, keys: Array, seed: int) -> Array:
        """(groups, features) from the posterior, given each group's mean (groups, features) and size."""
        variance = self.between / (1 + self.between * sizes[:, None])
        expected = (means - self.centre) @ self.to_axes * variance * sizes[:, None]
        return (expected + np.sqrt(variance) * normals(keys, len(self.between), seed)) @ self.from_axes


def fit_effects(x: Array, groups: Groups, rng: np.random.Generator) -> Effects:
    """By moments, under a Bayesian bootstrap of the groups. `x` is (rows, features)."""
    means, weights = groups.means(x), rng.exponential(size=len(groups.keys))
    deviations, shares = x - means[groups.of_row], weights / weights.sum()
    within = (deviations.T * weights[groups.of_row]) @ deviations / (weights @ (groups.sizes - 1) + 1e-9)
    within += 1e-4 * np.eye(len(within))
    centre = shares @ means
    ratios, axes = scipy.linalg.eigh(((means - centre).T * shares) @ (means - centre), within)
    return Effects(centre, axes, axes.T @ within, (ratios - shares @ (1 / groups.sizes)).clip(1e-3))


def shared_variance(x: Array, known: Array, groups: Groups) -> Array:
    """(features,) the share of each one's variance that lies between groups, from the `known` cells alone."""
    x, counts = x * known, groups.sums(known)
    squares, total = (x**2).sum(axis=0), counts.sum(axis=0).clip(1)
    repeats = (counts - 1).clip(0).sum(axis=0)
    within = (squares - (groups.sums(x) ** 2 / counts.clip(1)).sum(axis=0)) / repeats.clip(1)
    return (1 - within / (squares / total - (x.sum(axis=0) / total) ** 2 + 1e-9)).clip(0, 0.999) * (repeats > 1)


def regrouped(x: Array, known: Array, groups: Groups, shares: Array) -> Array:
    """Gaps that were drawn row by row, moved to where their group is. All are z-scores (rows, features).

    A chain would take dozens of sweeps to get there from independent rows. Its first row's draw places a group,
    as far as the group's known cells leave that open.
    """
    precision = 1 / shares.clip(1e-6) + groups.sums(known) / (1 - shares)
    free = x[groups.first] * (1 - known[groups.first])
    effects = groups.sums(x * known) / (1 - shares) / precision + free / np.sqrt(precision)
    return np.where(known > 0, x, effects[groups.of_row] + np.sqrt(1 - shares) * x)
