"""What a group's donors say of each gap."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsi_spark.donors.grid import Codes, GridDistance, Metric
from lsi_spark.donors.search import Matches, find_offers, inverse_distance, search
from lsi_spark.methods.lsi.prefill import Prefiller
from lsi_spark.numerics.arrays import Array, PerRow, RowsByColumns, RowsByFeatures, blocks
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.scaling import Scaler
from lsi_spark.numerics.threads import in_parallel

NAMES = ("nearest donors", "wider donors", "adjusted donors", "warped adjusted donors")
SIGNALS = 4
PARALLEL_GAPS = 5000  # below this, threads cost more than they save


@saved_as("donor-search")
@dataclass(frozen=True)
class DonorSearch:
    metric: Metric
    k: int
    powers: tuple[int, ...] = (8, 2, 3, 3)  # of the inverse distance, for each of NAMES. Tuned on the benchmark.


class DonorEstimates(NamedTuple):
    estimates: Array  # (experts, rows, features)
    signals: Array  # (signals, rows, features): how far the donors are, and how little the row tells
    fell_back: RowsByColumns


class Completed(NamedTuple):
    z: RowsByFeatures  # with the gaps' current fills
    known: RowsByFeatures
    patients: PerRow | None

    def take(self, rows: PerRow | slice) -> "Completed":
        return Completed(self.z[rows], self.known[rows], None if self.patients is None else self.patients[rows])


class DonorExperts:
    """Two average the donors' values. Two add the donors' departures from the Gaussians to what those expect."""

    def __init__(self, donors: Completed, prefiller: Prefiller, how: DonorSearch) -> None:
        self._prefiller, self._how, self._pool = prefiller, how, _codes(donors, prefiller.scaler)
        self._z = np.ascontiguousarray(donors.z.T)
        self._linear, self._warped = self._residuals(donors.z)
        self._offers = find_offers(donors.known[:, prefiller.scaler.first_features] > 0, donors.patients, how.k)

    def matches(self, rows: Completed, wanted: RowsByColumns) -> Iterator[tuple[int, Matches]]:
        """Column by column."""
        distance = self._distance(rows)
        return ((column, self._search(distance, wanted, column)) for column in self._searchable(wanted))

    def estimate(self, rows: Completed, wanted: RowsByColumns) -> DonorEstimates:
        scaler, powers = self._prefiller.scaler, self._how.powers
        distance, (linear, warped) = self._distance(rows), self._residuals(rows.z)
        estimates = np.stack([rows.z, rows.z, rows.z, scaler.warped(rows.z)])
        signals = np.zeros((SIGNALS, *rows.z.shape), rows.z.dtype)
        fell_back = wanted.copy()

        def estimate_column(column: int) -> None:
            asking, _, donors, squares = self._search(distance, wanted, column)
            own = scaler.features_of(column)
            fell_back[asking, column] = False
            values = self._z[own][:, donors]
            estimates[0, asking, own] = _average(values, inverse_distance(squares, powers[0]))
            estimates[1, asking, own] = _average(values, inverse_distance(squares, powers[1]))
            if column < scaler.numbers:
                weights = inverse_distance(squares, powers[2])
                estimates[2, asking, own] += _average(self._linear[own][:, donors], weights) - linear[own, asking].T
                estimates[3, asking, own] += _average(self._warped[own][:, donors], weights) - warped[own, asking].T
            signals[:, asking, own] = self._signals(rows, column, asking, squares)[:, :, None]

        in_parallel(estimate_column, self._searchable(wanted), worthwhile=wanted.sum() > PARALLEL_GAPS)
        estimates[3] = scaler.unwarped(estimates[3])
        return DonorEstimates(estimates, signals, fell_back)

    def _distance(self, rows: Completed) -> GridDistance:
        return GridDistance(self._how.metric, _codes(rows, self._prefiller.scaler), self._pool)

    def _searchable(self, wanted: RowsByColumns) -> list[int]:
        return np.flatnonzero(wanted.any(axis=0) & self._offers.any(axis=1)).tolist()

    def _search(self, distance: GridDistance, wanted: RowsByColumns, column: int) -> Matches:
        asking = np.flatnonzero(wanted[:, column])
        return search(distance, asking, np.full(len(asking), column), self._offers, self._how.k)

    def _residuals(self, z: RowsByFeatures) -> Array:
        """(2, numbers, rows) from the linear Gaussian and from the warped one."""
        prefiller, numbers = self._prefiller, self._prefiller.scaler.numbers
        residuals = np.empty((2, numbers, len(z)), z.dtype)
        for rows in blocks(*z.shape):
            residuals[0, :, rows] = prefiller.linear.residuals(z[rows])[:, :numbers].T
            residuals[1, :, rows] = prefiller.warped.residuals(prefiller.scaler.warped(z[rows]))[:, :numbers].T
        return residuals

    def _signals(self, rows: Completed, column: int, asking: Array, squares: Array) -> Array:
        """(signals, gaps) from `asking` (gaps,) and `squares` (gaps, k). Each is shifted to lie near -1 to 1."""
        metric, farthest = self._how.metric, np.where(squares < np.inf, squares, 0).max(axis=1)
        unknown = 1 - rows.known[np.ix_(asking, metric.features[column])] @ metric.weights[column]
        level = np.arcsinh(rows.z[asking, column]) if column < self._prefiller.scaler.numbers else 0 * unknown
        standout = np.log(squares[:, 0] / farthest).clip(-5, 0) + 1
        return np.stack([standout, np.log(farthest).clip(-6, 2) / 1.5 + 1, 3 * unknown - 1, level])


def _codes(rows: Completed, scaler: Scaler) -> Codes:
    codes = np.empty(rows.z.shape[::-1], rows.z.dtype)
    for block in blocks(*rows.z.shape):
        codes[:, block] = scaler.code(rows.z[block]).T
    return Codes(codes, np.ascontiguousarray(rows.known.T > 0), rows.patients)


def _average(values: Array, weights: Array) -> Array:
    """(gaps, features) from values (features, gaps, k) and weights (gaps, k)."""
    return np.einsum("fqk,qk->qf", values, weights)
