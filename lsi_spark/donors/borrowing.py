"""Widen the search. A cluster with next to no donors for a column borrows some from the nearest that have them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow
from lsi_spark.numerics.hashing import uniforms
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Rows

FEWEST_DONORS = 3
BORROWED_DONORS = 32  # for each column


@saved_as("borrowing")
@dataclass(frozen=True)
class Borrowing:
    """What one cluster borrows. Rows are thinned by their key, so a row is lent or not whatever its batch."""

    borrower: int
    ranks: Array  # (clusters,) by their distance from the borrower
    columns: Array
    reach: Array  # for each of those columns, the rank of the farthest lender
    shares: Array  # and the share of the lenders' rows that is lent


def plan_borrowing(centres: Array, members: Array, offered: Array, most_rows: int) -> tuple[Borrowing, ...]:
    """Both matrices are (clusters, columns): the donors that each group has, and that each cluster could lend.

    A cluster borrows about `most_rows` at the most, however many columns it lacks.
    """
    borrowings = []
    for borrower, centre in enumerate(centres):
        columns = np.flatnonzero((members[borrower] < FEWEST_DONORS) & offered.any(axis=0))
        if len(columns):
            order = np.argsort(((centres - centre) ** 2).sum(axis=1), kind="stable")
            wanted, within = min(BORROWED_DONORS, most_rows / len(columns)), offered[np.ix_(order, columns)].cumsum(0)
            reach = (within >= np.minimum(wanted, within[-1])).argmax(axis=0)
            shares = wanted / within[reach, np.arange(len(columns))]
            borrowings.append(Borrowing(borrower, np.argsort(order), columns, reach, shares))
    return tuple(borrowings)


def borrowed_rows(borrowings: tuple[Borrowing, ...], rows: Rows, homes: PerRow) -> Iterator[tuple[int, Array]]:
    """Each borrower, and the positions of the rows that it gets. `homes` are the rows' own clusters."""
    lots = uniforms(rows.keys, 1, seed=0)[:, 0]
    for borrowing in borrowings:
        ranks = borrowing.ranks[homes]
        near = np.flatnonzero((ranks <= borrowing.reach.max()) & (lots < borrowing.shares.max()))
        drawn = (ranks[near, None] <= borrowing.reach) & (lots[near, None] < borrowing.shares)
        yield borrowing.borrower, near[(drawn & rows.observed[np.ix_(near, borrowing.columns)]).any(axis=1)]
