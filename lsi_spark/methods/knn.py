"""`knn`: the k nearest rows that observed the column (Behera et al.).

Distances are on z-scores, over the columns that both rows observed. Categories add 1 where they differ, and get
the donors' weighted vote. Above EXACT_ROWS the search stays inside a cluster of pre-filled rows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsi_spark.donors.clusters import Clusters, fit_clusters
from lsi_spark.donors.exact import distances_with_gaps, search_in_blocks
from lsi_spark.donors.search import Donations, donations, give
from lsi_spark.methods import em
from lsi_spark.methods.description import Method, MethodFit, Training, with_held_out
from lsi_spark.numerics.arrays import Array, Positions
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Filled, Rows
from lsi_spark.numerics.scaling import Scaler, fit_scaler
from lsi_spark.settings import Settings

EXACT_ROWS = 10_000
CLUSTER_ROWS = 500
DEFAULT_K = 10


@saved_as("knn")
@dataclass(frozen=True)
class KnnFiller:
    scaler: Scaler
    clusters: Clusters
    prefill: em.EmFiller | None  # places a row in its cluster
    k: int
    power: float  # 0 for Hamming
    by_distance: bool

    def encode(self, rows: Rows, as_recipients: bool) -> Rows:
        return rows

    def route(self, rows: Rows) -> Array:
        return self.clusters.route(lambda: _code(self.prefill, rows), rows.keys)

    def with_donors(self, donors: Rows) -> "KnnGroup":
        return KnnGroup(self, donors)

    def without_donors(self) -> None:
        return None

    def positions(self, rows: Rows) -> Array:
        p, values = self.scaler.numbers, rows.values.copy()
        if self.power:
            values[:, :p] = (values[:, :p] - self.scaler.centre[:p]) / self.scaler.spread[:p]
        return values


@dataclass(frozen=True)
class KnnGroup:
    method: KnnFiller
    donors: Rows

    def explain(self, rows: Rows) -> Iterator[Donations]:
        method = self.method
        queries, pool = method.positions(rows), method.positions(self.donors)
        numbers, power = (method.scaler.numbers, method.power) if method.power else (0, 1)

        def squares(block: Positions) -> Array:
            return distances_with_gaps(queries[block], pool, numbers, power)

        for matches in search_in_blocks(squares, rows, ~rows.observed, self.donors, method.k):
            yield from donations(matches, method.by_distance)

    def fill(self, rows: Rows) -> Filled:
        scaler, fell_back = self.method.scaler, ~rows.observed
        z, offered = (scaler.standardize(side.values, np.float64)[0] for side in (rows, self.donors))
        give(z, fell_back, self.explain(rows), offered, scaler)
        return Filled(scaler.restore(z), fell_back)


def fit(training: Training) -> MethodFit:
    fitted = with_held_out(_train, training)
    assert isinstance(fitted.filler, KnnFiller)
    exact = training.table_rows <= EXACT_ROWS
    search = "was exact" if exact else f"stayed inside clusters, as the table has over {EXACT_ROWS:,} rows"
    fitted.facts.update(k=fitted.filler.k, cluster_sizes=fitted.filler.clusters.sizes.tolist())
    fitted.facts["notes"] = [f"The search {search}."]
    return fitted


def _code(prefill: em.EmFiller | None, rows: Rows) -> Array:
    assert prefill is not None
    return prefill.scaler.code(prefill.complete(rows))


def _train(training: Training) -> KnnFiller:
    settings, clusters, prefill = training.settings, Clusters.single(training.table_rows), None
    if training.table_rows > EXACT_ROWS:
        prefill, _ = em.train(training, iterations=3)
        codes = _code(prefill, training.sample)
        clusters = fit_clusters(codes, training.counts, CLUSTER_ROWS, training.kmeans, settings.seed)
    power = {"euclidean": 2.0, "manhattan": 1.0, "minkowski": settings.minkowski_p, "hamming": 0.0}[settings.distance]
    scaler = fit_scaler(training.sample, training.shape, robust=False)
    return KnnFiller(scaler, clusters, prefill, settings.k or DEFAULT_K, power, settings.weights == "distance")


def _words(settings: Settings, facts: Mapping[str, Any]) -> str:
    how = f"{settings.distance} distance, {settings.weights} weights"
    return f"the {facts['k']} nearest rows that observed the variable ({how})"


def _reads(settings: Settings) -> tuple[str, ...]:
    return "k", "weights", "distance", *(("minkowski_p",) if settings.distance == "minkowski" else ())


KNN = Method(fit, _words, _reads, donors="always")
