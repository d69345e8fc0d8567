"""A distance with weights for each column, which FAISS searches exactly."""

from dataclasses import dataclass
from typing import NamedTuple

import faiss
import numpy as np

from lsi_spark.donors.search import Found, per_patient
from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByDimensions
from lsi_spark.numerics.parts import saved_as


@saved_as("metric")
@dataclass(frozen=True)
class Metric:
    """The squared distance is the sum of weight x trust x (difference ** 2 + doubt), over a column's features."""

    features: Array  # (columns, dimensions) the features that each column's distance reads
    weights: Array  # their weights, which sum to 1 for each column
    # Codes are rounded to this many steps a unit. As none is longer than 4, every float32 sum in the search is then
    # exact, so FAISS gives the float64 answer with any kernel, and a row's donors do not depend on its batch.
    grid: int
    observed_trust: int  # a recipient's observed coordinate counts this many times one that is a fill
    fill_doubt: float  # the variance allowed for a donor's coordinate that is a fill
    closest_square: float = 1e-5  # about one step of the grid, squared

    def on_grid(self, codes: RowsByDimensions) -> Array:
        return np.rint(codes * self.grid).astype(np.float32)

    def nearest(self, queries: Array, sure: Array, donors: Array, doubt: Array, k: int) -> Found:
        """`queries` and `sure` are (queries, dimensions); `donors` and `doubt` (donors, dimensions), in grid units.

        Expanding the square leaves one inner product: [2 trust q, -trust] . [d, d ** 2 + doubt].
        """
        trust = 1 + (self.observed_trust - 1) * sure.astype(np.float32)
        scores, found = faiss.knn(
            np.hstack([2 * trust * queries, -trust]),
            np.hstack([donors, donors * donors + doubt]),
            min(k, len(donors)),
            faiss.METRIC_INNER_PRODUCT,
        )
        lengths = (trust * queries * queries).sum(axis=1, keepdims=True, dtype=np.float64)
        return Found(found, (lengths - scores) / (self.observed_trust * self.grid**2))


class Codes(NamedTuple):
    """Completed rows, one feature to a line, since each search reads a few features of all the rows."""

    code: Array  # (features, rows)
    known: Array  # (features, rows) false where the cell is a fill
    patients: PerRow | None


@dataclass(frozen=True)
class GridDistance:
    """It is asked for one column at a time."""

    metric: Metric
    recipients: Codes
    pool: Codes

    def nearest(self, rows: Positions, columns: Positions, offers: Array, k: int) -> Found:
        """As `Distance.nearest`. `offers` is (columns, pool)."""
        metric, recipients, pool, offering = self.metric, self.recipients, self.pool, np.flatnonzero(offers[columns[0]])
        features, weights = metric.features[columns[0]], metric.weights[columns[0]]
        doubt = np.rint(metric.fill_doubt * metric.grid**2 * weights).astype(np.float32)
        asking, giving = np.ix_(features, rows), np.ix_(features, offering)
        donors, squares = metric.nearest(
            metric.on_grid(recipients.code[asking].T * np.sqrt(weights)),
            recipients.known[asking].T,
            metric.on_grid(pool.code[giving].T * np.sqrt(weights)),
            ~pool.known[giving].T * doubt,
            k + (0 if pool.patients is None else per_patient(k)),  # FAISS cannot pass over the recipient's own rows
        )
        donors, squares = offering[donors], np.maximum(squares, metric.closest_square)
        if pool.patients is None or recipients.patients is None:
            return Found(donors[:, :k], squares[:, :k])
        squares[pool.patients[donors] == recipients.patients[rows, None]] = np.inf
        order = np.argsort(squares, axis=1, kind="stable")[:, :k]
        return Found(np.take_along_axis(donors, order, 1), np.take_along_axis(squares, order, 1))
