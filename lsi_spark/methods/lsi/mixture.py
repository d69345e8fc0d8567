"""A Gaussian for each cluster: the local model of short tables, which have too few rows to train a network well."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lsi_spark.numerics.arrays import Array, RowsByFeatures, softmax
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import split_by
from lsi_spark.numerics.sample import FEWEST_PATIENTS, Sample

ITERATIONS = 5


@saved_as("mixture")
@dataclass(frozen=True)
class Mixture:
    means: Array  # (components, numbers)
    precisions: Array  # (components, numbers, numbers)
    log_weights: Array  # each holds the component's normalising constant
    # Softer memberships than the likelihood gives, as each covariance is only an estimate. Tuned on the benchmark.
    temper: float = 0.7

    def complete(self, z: RowsByFeatures, known: RowsByFeatures) -> Array:
        completed = np.empty_like(z)
        for rows, _, x, _, log_likelihood in self.conditionals(z, known):
            completed[rows] = np.einsum("kr,krf->rf", softmax(self.temper * log_likelihood), x)
        return completed

    def conditionals(
        self, z: RowsByFeatures, known: RowsByFeatures
    ) -> Iterator[tuple[Array, Array, Array, Array, Array]]:
        """For rows with equally many gaps: the rows, their gaps' columns, and under each component the completed
        rows, the gaps' covariance and the log likelihood."""
        for count, rows in split_by((known == 0).sum(axis=1)).items():
            gaps = np.nonzero(known[rows] == 0)[1].reshape(len(rows), count)
            block = self.precisions[:, gaps[:, :, None], gaps[:, None, :]]
            covariance = np.linalg.inv(block)
            centred = (z[rows] - self.means[:, None]) * known[rows]
            pull = np.take_along_axis(centred @ self.precisions, gaps[None], axis=2)
            np.put_along_axis(centred, gaps[None], -np.einsum("krab,krb->kra", covariance, pull), axis=2)
            misfit = ((centred @ self.precisions) * centred).sum(axis=2) + np.linalg.slogdet(block)[1]
            yield rows, gaps, centred + self.means[:, None], covariance, self.log_weights[:, None] - misfit / 2


def fit_mixture(completed: Array, known: Array, sample: Sample, labels: Array, ridge: float) -> Mixture:
    """EM from a first clustering of pre-filled rows. Each covariance is shrunk toward the pooled one.

    `completed` and `known` (rows, numbers) and `labels` (rows,) are of the sample's rows.
    """
    rows, width = completed.shape
    weights, unit = sample.weights / sample.weights.mean(), np.unique(sample.units, return_inverse=True)[1]
    members = np.eye(labels.max() + 1)[labels].T * weights
    x = np.repeat(completed[None].astype(np.float64), len(members), axis=0)
    doubt = members.sum(axis=1)[:, None, None] * np.diag(0.1 * (1 - known).mean(axis=0))
    for iteration in range(ITERATIONS + 1):
        if not (kept := _of_enough_patients(members, unit)).any():
            members[0], kept[0] = weights, True
        members, x, doubt = members[kept], x[kept], doubt[kept]
        sizes = members.sum(axis=1) + 1e-3
        means = np.einsum("kr,krf->kf", members, x) / sizes[:, None]
        centred = x - means[:, None]
        scatter = (centred * members[:, :, None]).transpose(0, 2, 1) @ centred + doubt
        prior = width / 2
        covariances = (scatter + prior * scatter.sum(axis=0) / rows) / (sizes + prior)[:, None, None]
        covariances += np.eye(width) * (ridge + covariances * min(0.02, 0.6 * ridge))
        constants = np.log(sizes / rows) - np.linalg.slogdet(covariances)[1] / 2
        mixture = Mixture(means, np.linalg.inv(covariances), constants)
        if iteration == ITERATIONS:
            break
        doubt = np.zeros_like(scatter)
        for part, gaps, x[:, part], covariance, log_likelihood in mixture.conditionals(completed, known):
            members[:, part] = softmax(log_likelihood) * weights[part]
            cells = np.arange(len(x))[:, None, None, None] * width**2 + gaps[:, :, None] * width + gaps[:, None, :]
            weighted = covariance * members[:, part, None, None]
            doubt += np.bincount(cells.ravel(), weighted.ravel(), doubt.size).reshape(doubt.shape)
    return mixture


def _of_enough_patients(members: Array, unit: Array) -> Array:
    """(components,) from memberships (components, rows). A component of one patient would store their row."""
    by_unit = np.array([np.bincount(unit, component) for component in members])
    return by_unit.sum(axis=1) > FEWEST_PATIENTS * by_unit.max(axis=1) * (1 - 1e-9)
