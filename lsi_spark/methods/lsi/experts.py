"""Everything that can be said of a row without looking at other patients' rows."""

from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from lsi_spark.methods.lsi.mixture import Mixture
from lsi_spark.methods.lsi.network import Network
from lsi_spark.methods.lsi.prefill import Prefiller, Prefills
from lsi_spark.methods.lsi.symmetric_trees import SymmetricTrees
from lsi_spark.numerics.arrays import Array, RowsByDimensions, RowsByFeatures, blocks, map_arrays
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import split_by


@saved_as("experts")
@dataclass(frozen=True)
class Experts:
    prefiller: Prefiller
    networks: tuple[Network, ...]
    linear_mixtures: tuple[Mixture, ...]
    warped_mixtures: tuple[Mixture, ...]
    trees: tuple[SymmetricTrees, ...] = ()  # only in models that release 0.1 saved

    @property
    def names(self) -> tuple[str, ...]:
        mixtures = ("mixture", "warped mixture") if self.linear_mixtures else ()
        trees = ("trees",) if self.trees else ()
        return ("pre-fill", "warped pre-fill", *(("autoencoder",) if self.networks else ()), *mixtures, *trees)

    def estimates(self, z: Array, known: Array) -> Array:
        """Each expert's estimate of each feature: (experts, rows, features)."""
        estimates = np.empty((len(self.names), *z.shape), z.dtype)
        for part in blocks(*z.shape):
            for expert, estimate in enumerate(self._estimates(z[part], known[part])):
                estimates[expert, part] = estimate
        return estimates

    def _estimates(self, z: RowsByFeatures, known: RowsByFeatures) -> list[Array]:
        scaler, prefills = self.prefiller.scaler, self.prefiller(z, known)
        estimates = [prefills.linear, prefills.warped]
        if self.networks:
            estimates.append(sum(network(prefills, scaler) for network in self.networks) / len(self.networks))
        if self.linear_mixtures:
            # Mixtures model the numbers alone, and repeat the last estimate of the categories.
            levels = estimates[-1][:, scaler.numbers :]
            estimates.append(_mean_completion(self.linear_mixtures, z, known, levels))
            estimates.append(scaler.unwarped(_mean_completion(self.warped_mixtures, scaler.warped(z), known, levels)))
        if self.trees:
            estimates.append(self._trees_estimate(prefills, known, estimates[2 if self.networks else 1]))
        return estimates

    def _trees_estimate(self, prefills: Prefills, known: RowsByFeatures, otherwise: RowsByFeatures) -> Array:
        scaler, estimate = self.prefiller.scaler, otherwise.copy()
        for column, folds in split_by(np.array([trees.column for trees in self.trees])).items():
            own = scaler.features_of(column)
            if len(asking := np.flatnonzero(known[:, own.start] == 0)):
                asked = map_arrays(itemgetter(asking), prefills)
                estimate[asking, own] = np.mean([self.trees[at](asked, scaler) for at in folds], axis=0)
        return estimate


def _mean_completion(
    mixtures: tuple[Mixture, ...], z: RowsByFeatures, known: RowsByFeatures, levels: RowsByDimensions
) -> Array:
    p = z.shape[1] - levels.shape[1]
    return np.hstack([np.mean([mixture.complete(z[:, :p], known[:, :p]) for mixture in mixtures], axis=0), levels])
