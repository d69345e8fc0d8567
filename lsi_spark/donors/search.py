"""The donor search of every method: for each gap, the k nearest rows that may give to its column.

A method brings only its distance: `grid.py` has that of `lsi`, and `exact.py` those of `knn` and `lsi-paper`.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByColumns, RowsByFeatures
from lsi_spark.numerics.rows import split_by
from lsi_spark.numerics.scaling import Scaler


class Found(NamedTuple):
    donors: Array  # (gaps, k or fewer) positions in the pool, nearest first
    squares: Array  # squared distances; infinite where there is no donor


class Matches(NamedTuple):
    """Gaps that found a donor, one entry each."""

    rows: Array
    columns: Array
    donors: Array  # (gaps, k)
    squares: Array  # (gaps, k) infinite where there are too few donors


class Donations(NamedTuple):
    """Who gave to one column's gaps."""

    column: int
    rows: Array
    donors: Array  # (rows, k) positions in the pool
    weights: Array  # (rows, k) each donor's share of the fill


class Distance(Protocol):
    def nearest(self, rows: Positions, columns: Positions, offers: Array, k: int) -> Found:
        """As `search`, for gaps whose column has an offer. A recipient's own patient is infinitely far."""


def search(distance: Distance, rows: Array, columns: Array, offers: Array, k: int) -> Matches:
    """`rows` and `columns` (gaps,) name the gaps, and `offers` (columns, pool) is from `find_offers`."""
    asked = np.unique(columns)
    possible = np.isin(columns, asked[offers[asked].any(axis=1)])
    rows, columns = rows[possible], columns[possible]
    donors, squares = np.zeros((len(rows), k), np.int64), np.full((len(rows), k), np.inf)
    if len(rows):
        found = distance.nearest(rows, columns, offers, k)
        donors[:, : found.donors.shape[1]], squares[:, : found.donors.shape[1]] = found
    served = squares[:, 0] < np.inf
    return Matches(rows[served], columns[served], donors[served], squares[served])


def find_offers(observed: RowsByColumns, patients: PerRow | None, k: int) -> Array:
    """(columns, pool) whether each row may give: it observed the column, and is among its patient's first few."""
    if patients is None:
        return np.ascontiguousarray(observed.T)
    order = np.argsort(patients, kind="stable")
    offers, seen = np.empty(observed.T.shape, bool), observed[order]
    earlier = seen.cumsum(axis=0, dtype=np.int32) - seen
    offers[:, order] = (seen & (earlier - earlier[patients[order].searchsorted(patients[order])] < per_patient(k))).T
    return offers


def per_patient(k: int) -> int:
    """How many of a gap's k donors may be one patient's rows."""
    return max(1, k // 8)


def inverse_distance(squares: Array, power: float = 1) -> Array:
    """Weights that sum to 1 in each row, or to 0 with no donor. Donors at distance 0 share all the weight.

    Both are (gaps, k).
    """
    closest = squares.min(axis=1, keepdims=True, initial=np.inf)
    ratios = np.divide(closest, squares, out=(squares == 0) * 1.0, where=(squares > 0) & (squares < np.inf))
    weights = ratios ** (power / 2)
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)


def donations(matches: Matches, by_distance: bool = True) -> Iterator[Donations]:
    weights = inverse_distance(matches.squares, 1) if by_distance else matches.squares < np.inf
    weights = weights / weights.sum(axis=1, keepdims=True)
    for column, at in split_by(matches.columns).items():
        yield Donations(column, matches.rows[at], matches.donors[at], weights[at])


def give(
    filled: RowsByFeatures, fell_back: RowsByColumns, given: Iterable[Donations], values: RowsByFeatures, scaler: Scaler
) -> None:
    """Write the weighted means of the donors' `values` into `filled`, and clear `fell_back` there."""
    for column, rows, found, weights in given:
        own = scaler.features_of(column)
        filled[rows, own] = np.einsum("qkf,qk->qf", values[:, own][found], weights)
        fell_back[rows, column] = False
