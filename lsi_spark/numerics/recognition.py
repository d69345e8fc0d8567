"""Recognize, among all of a table's rows, the sample's held-out cells and its much repeated rows."""

from dataclasses import dataclass, replace

import numpy as np

from lsi_spark.numerics.arrays import Array, PerColumn, PerRow, RowsByColumns
from lsi_spark.numerics.hashing import row_keys
from lsi_spark.numerics.rows import Rows
from lsi_spark.numerics.sample import Sample

HEAVY_SAMPLE_ROWS = 10  # a row that the sample has this often has a weight good to about a third


@dataclass(frozen=True)
class HeldOutCells:
    keys: Array  # (held-out rows,) sorted
    masks: Array  # (held-out rows, columns), packed as bits
    twins_columns: PerColumn | None

    @classmethod
    def of(cls, rows: Rows, hidden: RowsByColumns, twins_columns: PerColumn | None) -> "HeldOutCells":
        keys = cls(np.zeros(0), np.zeros(0), twins_columns).identities(rows)
        found, which = np.unique(keys, return_inverse=True)
        masks = np.zeros((len(found), -(-hidden.shape[1] // 8)), np.uint8)
        np.bitwise_or.at(masks, which, np.packbits(hidden, axis=1))
        return cls(found, masks, twins_columns)

    def identities(self, rows: Rows) -> PerRow:
        """A key that a patient's rows, or twins, share."""
        if rows.patients is not None:
            return rows.patients
        return rows.keys if self.twins_columns is None else row_keys(rows.values[:, self.twins_columns])

    def among(self, identities: PerRow, by_patient: bool) -> tuple[Array, Array]:
        """The rows that have held-out cells, by position, and those cells (rows, at least columns).

        Rows that are equal by chance are different patients, so only the first of them is held out.
        """
        places = self.keys.searchsorted(identities).clip(0, len(self.keys) - 1)
        rows = np.flatnonzero(self.keys[places] == identities)
        if not by_patient and self.twins_columns is None:
            rows = rows[np.unique(places[rows], return_index=True)[1]]
        return rows, np.unpackbits(self.masks[places[rows]], axis=1) > 0


def heavy_rows(sample: Sample) -> Sample:
    """Once each, the rows that the table repeats most, weighted by their copies in it.

    Rows are thinned by their key, which would take or leave all of these copies together.
    """
    _, first, which, counts = np.unique(sample.keys, return_index=True, return_inverse=True, return_counts=True)
    heavy = counts >= HEAVY_SAMPLE_ROWS
    return replace(sample[first[heavy]], weights=np.bincount(which, sample.weights)[heavy])
