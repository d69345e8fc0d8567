"""Clusters of bounded size, inside which donors are sought."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsi_spark.donors.borrowing import Borrowing, borrowed_rows, plan_borrowing
from lsi_spark.donors.kmeans import KMeans, dissolve, fast_clustering, nearest_centres
from lsi_spark.numerics.arrays import Array, RowsByDimensions
from lsi_spark.numerics.least_squares import main_axes
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Rows, split_by
from lsi_spark.numerics.sample import evenly

# Bounds on the driver's and MLlib's work.
MAX_CLUSTERS = 256
FAST_CLUSTERING_ROWS = 2000
KMEANS_ROWS_PER_CLUSTER = 200
CODE_DIMENSIONS = 32


@saved_as("clusters")
@dataclass(frozen=True)
class Clusters:
    """A group is a cluster, or one shard of a cluster that is too big for a task. Rows pick a shard by their key."""

    projection: Array  # (features, dimensions)
    centres: Array
    shards: Array  # (clusters,)
    sizes: Array  # (clusters,) rows expected in each
    borrowings: tuple[Borrowing, ...] = ()
    most_donors: int = 40_000  # in a group. Shards leave one this large only when its rows are nearly all identical.

    @classmethod
    def single(cls, rows: int) -> "Clusters":
        return cls(np.zeros((0, 0)), np.zeros((1, 0)), np.ones(1, np.int64), np.array([rows]))

    @property
    def groups(self) -> int:
        return int(self.shards.sum())

    def route(self, encode: Callable[[], Array], keys: Array) -> Array:
        """(rows, 2): the group that fills each row, and a second that it also donates to, or -1."""
        if len(self.centres) == 1:
            clusters = np.tile([0, -1], (len(keys), 1))
        else:
            clusters = nearest_centres(encode() @ self.projection, self.centres, 2)
        shard = (keys >> np.uint64(1)).astype(np.int64)[:, None] % self.shards[clusters]
        return np.where(clusters < 0, -1, self.first_groups[clusters] + shard)

    def memberships(self, rows: Rows, routes: Array) -> tuple[Array, Array]:
        """Each row's position, rising, once for each group that it donates to; and those groups.

        `routes` (rows, 2) is from `route`.
        """
        at, choice = np.nonzero(routes >= 0)
        pairs, first = [at * self.groups + routes[at, choice]], self.first_groups
        for borrower, lent in borrowed_rows(self.borrowings, rows, first.searchsorted(routes[:, 0], "right") - 1):
            pairs.append((lent[:, None] * self.groups + first[borrower] + np.arange(self.shards[borrower])).ravel())
        return np.divmod(np.unique(np.concatenate(pairs)), self.groups)

    def members(self, rows: Rows, routes: Array) -> dict[int, Array]:
        """Each group's donors, as positions among the rows. `routes` (rows, 2) is from `route`."""
        places, groups = self.memberships(rows, routes)
        return {group: places[at[: self.most_donors]] for group, at in split_by(groups).items()}

    @property
    def first_groups(self) -> Array:
        return np.cumsum(self.shards) - self.shards


class TableCounts(NamedTuple):
    """A table's size, and which cells a sample of it observed."""

    rows: int
    cells: Array  # (columns,) observed in the whole table; 0 where the column needs no donors
    observed: Array  # (sample rows, columns)
    weights: Array  # (sample rows,)

    def by_cluster(self, labels: Array, clusters: int) -> Array:
        """(clusters, columns) of the table's observed cells."""
        counts = np.zeros((clusters, len(self.cells)))
        for cluster in range(clusters):
            counts[cluster] = self.weights[labels == cluster] @ self.observed[labels == cluster]
        return counts * self.cells / (self.weights @ self.observed).clip(1e-300)


def fit_clusters(
    codes: RowsByDimensions, counts: TableCounts, cluster_rows: int, kmeans: KMeans, seed: int
) -> Clusters:
    """Clusters of about `cluster_rows` rows of the table, from the codes of a sample in random order.

    Each row also donates to its second-nearest cluster, which wins back most of what the borders lose.
    """
    table_rows = counts.rows
    if table_rows <= 2 * cluster_rows:
        return Clusters.single(table_rows)
    even = evenly(counts.weights)
    few = codes[even][:FAST_CLUSTERING_ROWS].astype(np.float64)
    projection = main_axes(few - few.mean(axis=0), CODE_DIMENSIONS, np.random.default_rng(seed))
    codes = codes @ projection
    typical = codes[even]
    start_centres = max(2, min(-(-table_rows // cluster_rows), MAX_CLUSTERS, len(typical) // 40))
    k = len(fast_clustering(typical[:FAST_CLUSTERING_ROWS], start_centres))
    centres = kmeans(typical[: k * KMEANS_ROWS_PER_CLUSTER], k, seed)
    centres = dissolve(typical, centres, cluster_rows / 10 * len(typical) / table_rows)
    nearest, rows_each = nearest_centres(codes, centres, 2), counts.weights * table_rows / counts.weights.sum()
    sizes, visitors = (np.bincount(labels + 1, rows_each, len(centres) + 1)[1:] for labels in nearest.T)
    donors = sizes + visitors
    shards = np.maximum(np.ceil(donors / (5 * cluster_rows)), 1)
    own, second = (counts.by_cluster(labels, len(centres)) for labels in nearest.T)
    borrowings = plan_borrowing(centres, (own + second) / shards[:, None], own, cluster_rows)
    return Clusters(projection, centres, shards.astype(np.int64), sizes.round().astype(np.int64), borrowings)
