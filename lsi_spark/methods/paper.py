"""`lsi-paper`: local similarity imputation as Nalini and Sudeeptha (2019) publish it. `lsi` is far more accurate.

The outer loop runs on the driver, and each round's encoder and centres are kept. Tasks then replay the rounds on
their own rows, in one shuffle, so a late round costs what an early one does. A table of up to LOOP_ROWS rows is
one task, and its replay is the published loop exactly. docs/methods.md says how we read the open points.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from lsi_spark.donors.clusters import Clusters, fit_clusters
from lsi_spark.donors.exact import search_in_blocks, squared_distances
from lsi_spark.donors.kmeans import dissolve, fast_clustering, local_kmeans, nearest_centres
from lsi_spark.donors.search import Donations, Matches, donations, give
from lsi_spark.methods.description import Method, MethodFit, Training, with_held_out
from lsi_spark.numerics.arrays import Array, Positions, RowsByDimensions, RowsByFeatures
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Filled, Rows, split_by
from lsi_spark.numerics.scaling import Scaler, fit_min_max
from lsi_spark.progress import progress_bar
from lsi_spark.settings import Settings

LOOP_ROWS = 5000
CLUSTER_ROWS = 500
DEFAULT_K = 5
# Every row replays every round, so a table past LOOP_ROWS also stops once this many have cut the change by under 5%.
STALLED_ROUNDS = 3


@saved_as("paper-round")
@dataclass(frozen=True)
class PaperRound:
    encoders: tuple[Array, ...]
    centres: Array
    change: float  # the RMS change of the filled cells, on the min-max scale

    def encode(self, x: RowsByFeatures) -> Array:
        for layer in self.encoders:
            x = 0.5 + 0.5 * np.tanh((x @ layer[:-1] + layer[-1]) / 2)
        return x


@saved_as("paper")
@dataclass(frozen=True)
class PaperFiller:
    scaler: Scaler
    means: Array  # of the features: the fill where there is no donor
    distinctive_value: float
    k: int
    rounds: tuple[PaperRound, ...]
    clusters: Clusters

    def prefill(self, rows: Rows) -> Array:
        x, known = self.scaler.standardize(rows.values, np.float64)
        return np.where(known > 0, x, self.distinctive_value)

    def task_code(self, rows: Rows) -> Array:
        x, known = self.scaler.standardize(rows.values, np.float64)
        return self.rounds[-1].encode(np.where(known > 0, x, self.means))

    def encode(self, rows: Rows, as_recipients: bool) -> Rows:
        return rows

    def route(self, rows: Rows) -> Array:
        return self.clusters.route(lambda: self.task_code(rows), rows.keys)

    def with_donors(self, donors: Rows) -> "PaperGroup":
        x = offered = self.prefill(donors)
        codes = []
        for step in self.rounds:
            codes.append(step.encode(x))
            if step is not self.rounds[-1]:
                x, _ = self.refill(donors, x, self.donations(step, donors, codes[-1], donors, codes[-1]), offered)
        return PaperGroup(self, donors, offered, codes)

    def without_donors(self) -> None:
        return None

    def donations(
        self, step: PaperRound, rows: Rows, codes: RowsByDimensions, donors: Rows, donor_codes: RowsByDimensions
    ) -> Iterator[Donations]:
        """A gap with no donor in its cluster looks among all the donors."""
        members, unserved, found = split_by(nearest_centres(donor_codes, step.centres)[:, 0]), ~rows.observed, []

        def serve(at: Positions, pool: Positions) -> None:
            def squares(block: Positions) -> Array:
                return squared_distances(codes[at[block]], donor_codes[pool])

            for matches in search_in_blocks(squares, rows[at], unserved[at], donors[pool], self.k):
                found.append(matches._replace(rows=at[matches.rows], donors=pool[matches.donors]))
                unserved[at[matches.rows], matches.columns] = False

        for cluster, at in split_by(nearest_centres(codes, step.centres)[:, 0]).items():
            serve(at, members.get(cluster, at[:0]))
        useful = donors.observed[:, unserved.any(axis=0)].any(axis=1)
        serve(np.flatnonzero(unserved.any(axis=1)), np.flatnonzero(useful))
        return donations(Matches(*map(np.concatenate, zip(*found, strict=True)))) if found else iter(())

    def refill(
        self, rows: Rows, x: RowsByFeatures, given: Iterator[Donations], offered: RowsByFeatures
    ) -> tuple[Array, Array]:
        x, fell_back = np.where(rows.observed[:, self.scaler.source], x, self.means), ~rows.observed
        give(x, fell_back, given, offered, self.scaler)
        return x, fell_back


@dataclass(frozen=True)
class PaperGroup:
    method: PaperFiller
    donors: Rows
    offered: Array
    codes: list[Array]  # the donors', in each round

    def explain(self, rows: Rows) -> Iterator[Donations]:
        method, x, given = self.method, self.method.prefill(rows), None
        if (places := self.donors.find(rows)) is not None:  # they have been through the earlier rounds as donors
            return method.donations(method.rounds[-1], rows, self.codes[-1][places], self.donors, self.codes[-1])
        for step, codes in zip(method.rounds, self.codes, strict=True):
            x = x if given is None else method.refill(rows, x, given, self.offered)[0]
            given = method.donations(step, rows, step.encode(x), self.donors, codes)
        assert given is not None
        return given

    def fill(self, rows: Rows) -> Filled:
        x, fell_back = self.method.refill(rows, self.method.prefill(rows), self.explain(rows), self.offered)
        return Filled(self.method.scaler.restore(x), fell_back)


def fit(training: Training) -> MethodFit:
    fitted = with_held_out(partial(_train, training.table_rows > LOOP_ROWS), training)
    filler = fitted.filler
    assert isinstance(filler, PaperFiller)
    changes = [step.change for step in filler.rounds]
    fitted.facts.update(k=filler.k, rounds=len(changes), changes=changes, clusters=len(filler.rounds[-1].centres))
    if changes[-1] >= training.settings.gamma:
        fitted.facts["notes"] = [
            f"The fills were still changing by {changes[-1]:.3f} when the loop stopped, after {len(changes)} rounds."
        ]
    return fitted


def _finished(changes: list[float], settings: Settings, replayed: bool) -> bool:
    if not changes:
        return False
    stalled = len(changes) > STALLED_ROUNDS and min(changes[-STALLED_ROUNDS:]) > 0.95 * min(changes[:-STALLED_ROUNDS])
    return len(changes) == settings.max_rounds or changes[-1] < settings.gamma or (replayed and stalled)


def _train(replayed: bool, training: Training) -> PaperFiller:
    from lsi_spark.methods.paper_training import StackedTrainer

    settings, rows = training.settings, training.sample.even()[:LOOP_ROWS]
    rows, k = rows[rows.canonical_order()], settings.k or DEFAULT_K
    scaler = fit_min_max(training.sample, training.shape)
    scaled, known = scaler.standardize(training.sample.values, np.float64)
    means = training.sample.weights @ scaled / np.maximum(training.sample.weights @ known, 1e-300)
    filler = PaperFiller(scaler, means, settings.distinctive_value, k, (), Clusters.single(training.table_rows))
    x = offered = filler.prefill(rows)
    gaps, trainer = ~rows.observed[:, scaler.source], StackedTrainer(scaler.features, settings.seed)
    start_centres, rounds = settings.start_centres or max(3, len(rows) // CLUSTER_ROWS), list[PaperRound]()
    # The matrices are tiny, and on a busy machine the libraries' threads would spend their time waiting for each other.
    with threadpool_limits(1), progress_bar("Rounds", settings.max_rounds, settings.progress) as bar:
        while not _finished([step.change for step in rounds], settings, replayed):
            step = PaperRound(trainer.train(x) if settings.autoencoder else (), np.zeros(0), 0.0)
            codes = step.encode(x)
            count = len(fast_clustering(codes, start_centres))
            step = replace(step, centres=dissolve(codes, local_kmeans(codes, count, settings.seed, 100), k))
            last, (x, _) = x, filler.refill(rows, x, filler.donations(step, rows, codes, rows, codes), offered)
            rounds.append(replace(step, change=float(np.sqrt(((x - last) ** 2).sum() / max(gaps.sum(), 1)))))
            bar.update()
    filler = replace(filler, rounds=tuple(rounds))
    if training.table_rows <= LOOP_ROWS:
        return filler
    codes = filler.task_code(training.sample)
    return replace(
        filler, clusters=fit_clusters(codes, training.counts, 2 * CLUSTER_ROWS, training.kmeans, settings.seed)
    )


def _words(settings: Settings, facts: Mapping[str, Any]) -> str:
    how = f"{facts['k']} neighbours and {facts['rounds']} rounds"
    return f"local similarity imputation (Nalini and Sudeeptha, 2019), with {how}"


_READS = ("k", "autoencoder", "gamma", "max_rounds", "start_centres", "distinctive_value")
LSI_PAPER = Method(fit, _words, lambda settings: _READS, donors="always", learns_by_gradient=True)
