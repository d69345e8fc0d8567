"""Methods that fill from other rows, and how a group's donors and recipients meet in memory."""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

import numpy as np

from lsi_spark.donors.clusters import Clusters
from lsi_spark.donors.search import Donations
from lsi_spark.numerics.arrays import Array
from lsi_spark.numerics.rows import Filled, Filler, Rows, split_by

READY_CELLS = 3_000_000  # of prepared donors, which take about 200 bytes a cell


class GroupFiller(Filler, Protocol):
    def explain(self, rows: Rows) -> Iterator[Donations]: ...


@runtime_checkable
class DonorFiller(Protocol):
    @property
    def clusters(self) -> Clusters: ...

    def encode(self, rows: Rows, as_recipients: bool) -> Rows:
        """The rows as the other steps take them. Those encoded as recipients can also serve as donors."""

    def route(self, rows: Rows) -> Array:
        """(rows, 2): the group that fills each row, and a second that it also donates to, or -1."""

    def with_donors(self, donors: Rows) -> GroupFiller:
        """A filler for one group's rows. The donors come in canonical order, and there may be none."""

    def without_donors(self) -> Filler | None:
        """What is left when the patients' rows are not kept, if the method can work without them."""


class Pool:
    """Fills any rows from donors that are held in memory. Each group is prepared when it is first needed."""

    def __init__(self, method: DonorFiller, donors: Rows) -> None:
        self._method, self._donors = method, method.encode(donors[donors.canonical_order()], False)
        self._members = method.clusters.members(self._donors, method.route(self._donors))
        self._ready: dict[int, Filler] = {}

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_ready": {}}

    def members(self, group: int) -> Array:
        """Positions among the donors in canonical order."""
        return self._members.get(group, np.zeros(0, int))

    def filler(self, group: int) -> Filler:
        ready = dict(self._ready)  # other threads may be reading the shared one
        if group not in ready:
            while sum(len(self.members(kept)) for kept in ready) * self._donors.values.shape[1] > READY_CELLS:
                del ready[next(iter(ready))]
            ready[group] = self._method.with_donors(self._donors[self.members(group)])
            self._ready = ready
        return ready[group]

    def fill(self, rows: Rows) -> Filled:
        values, fell_back = rows.values.copy(), np.zeros(rows.values.shape, bool)
        rows = self._method.encode(rows, True)
        for group, at in split_by(self._method.route(rows)[:, 0]).items():
            filled = self.filler(group).fill(rows[at])
            values[at] = filled.values
            if filled.fell_back is not None:
                fell_back[at] = filled.fell_back
        return Filled(values, fell_back)
