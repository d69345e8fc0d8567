"""Exact float64 neighbours under one distance for all columns, as the published methods define them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lsi_spark.donors.search import Found, Matches, find_offers, search
from lsi_spark.numerics.arrays import Array, Positions, RowsByColumns, RowsByDimensions
from lsi_spark.numerics.rows import Rows, split_by

# Sizes that keep a block in memory and in the cache. They change no fill.
PAIRS_PER_BLOCK = 2_000_000
TERMS_PER_BLOCK = 60_000
SHORTLIST_PER_DONOR = 4


def squared_distances(queries: RowsByDimensions, pool: RowsByDimensions) -> Array:
    return (queries**2).sum(axis=1)[:, None] + (pool**2).sum(axis=1) - 2 * queries @ pool.T


def distances_with_gaps(queries: RowsByDimensions, pool: RowsByDimensions, numbers: int, power: float) -> Array:
    """Squared Minkowski distances over the columns that both rows observed, scaled up to all columns.

    Columns past `numbers` add 1 where they differ. Rows with no column in common are infinitely far apart.
    """
    asked, offered = (queries == queries) * 1.0, (pool == pool) * 1.0
    sums, first = np.zeros((len(queries), len(pool))), 0
    if power == 2:
        q, c, first = np.nan_to_num(queries[:, :numbers]), np.nan_to_num(pool[:, :numbers]), numbers
        sums = np.hstack([q * q, asked[:, :first], -2 * q]) @ np.hstack([offered[:, :first], c * c, c]).T
    step, lines = max(1, TERMS_PER_BLOCK // max(len(pool), 1)), np.ascontiguousarray(pool.T)
    for start in range(0, len(queries) if first < len(lines) else 0, step):
        for column in range(first, len(lines)):
            apart = np.fmax(np.abs(queries[start : start + step, column, None] - lines[column]), 0)
            sums[start : start + step] += apart > 0 if column >= numbers else apart if power == 1 else apart**power
    shared = asked @ offered.T
    sums = np.divide(sums.clip(0) * pool.shape[1], shared, out=np.full_like(sums, np.inf), where=shared > 0)
    return sums if power == 2 else sums ** (2 / power)


def search_in_blocks(
    squares_of: Callable[[Array], Array], rows: Rows, wanted: RowsByColumns, pool: Rows, k: int
) -> Iterator[Matches]:
    """`squares_of` gives the squared distances (block, pool) from some of `rows`, by position, to the whole pool."""
    offers = find_offers(pool.observed, pool.patients, k)
    wanted, listed = wanted & offers.any(axis=1), min(SHORTLIST_PER_DONOR * k + 8, len(pool))
    needy = np.flatnonzero(wanted.any(axis=1))
    pairs = max(len(needy) * len(pool), int(wanted.sum()) * listed)
    for block in np.array_split(needy, min(-(-pairs // PAIRS_PER_BLOCK), len(needy))) if len(needy) else ():
        # Rounding makes equal distances equal in every bit, so that ties fall the same way in any batch.
        squares = squares_of(block).clip(0).round(10)
        if rows.patients is not None and pool.patients is not None:
            squares[rows.patients[block, None] == pool.patients] = np.inf
        at, columns = np.nonzero(wanted[block])
        matches = search(_AllPairs(squares, listed), at, columns, offers, k)
        yield matches._replace(rows=block[matches.rows])


class _AllPairs(NamedTuple):
    squares: Array  # (block, pool)
    listed: int  # the length of each row's shortlist

    def nearest(self, rows: Positions, columns: Positions, offers: Array, k: int) -> Found:
        """Most gaps find k donors on their row's shortlist. The rest search all the rows that offer their column.

        `offers` is (columns, pool).
        """
        shortlist = _smallest(self.squares, self.listed)[rows]
        offered = offers[columns[:, None], shortlist]
        found = np.take_along_axis(shortlist, np.argsort(~offered, axis=1, kind="stable")[:, :k], 1)
        short = np.flatnonzero(offered.sum(axis=1) < offers.sum(axis=1).clip(0, k)[columns])
        for column, places in split_by(columns[short]).items():
            gaps, offering = short[places], np.flatnonzero(offers[column])
            nearest = _smallest(self.squares[np.ix_(rows[gaps], offering)], k)
            found[gaps, : nearest.shape[1]] = offering[nearest]
        return Found(found, np.where(offers[columns[:, None], found], self.squares[rows[:, None], found], np.inf))


def _smallest(squares: Array, count: int) -> Array:
    """(rows, count) the positions of each row's smallest entries, smallest first."""
    count = min(count, squares.shape[1])
    places = np.sort(np.argpartition(squares, count - 1, axis=1)[:, :count], axis=1)
    return np.take_along_axis(places, np.take_along_axis(squares, places, 1).argsort(axis=1, kind="stable"), 1)
