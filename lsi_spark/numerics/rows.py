"""Rows as the methods see them, and what a fitted method does with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, Positions
from lsi_spark.numerics.hashing import row_keys


@dataclass(frozen=True)
class Shape:
    """What a method knows of the columns, over the whole table. Numbers come first, then categories."""

    levels: Array  # of each category; 0 for a number
    targets: Array  # whether the column is filled, and not only a predictor
    means: Array  # of a number; a category's commonest level, which is code 0
    all_levels: Array  # with the rarer ones, which come after the `levels` and have no features of their own

    @property
    def numbers(self) -> int:
        return int((self.levels == 0).sum())

    @property
    def widths(self) -> Array:
        """How many features each column makes."""
        return self.levels.clip(1)


@dataclass(frozen=True)
class Rows:
    values: Array  # (rows, columns) float64 in the columns' own units; level codes for categories; NaN if unknown
    patients: Array | None = None  # uint64
    encoded: Array | None = None  # (rows, bytes) what a method has worked out of each row, so as to do it once

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: Positions | slice) -> "Rows":
        patients, encoded = (None if part is None else part[which] for part in (self.patients, self.encoded))
        return Rows(self.values[which], patients, encoded)

    @cached_property
    def observed(self) -> Array:
        return ~np.isnan(self.values)

    @cached_property
    def keys(self) -> Array:
        return row_keys(self.values)

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        values, patients, encoded = (
            None if getattr(parts[0], name) is None else np.concatenate([getattr(part, name) for part in parts])
            for name in ("values", "patients", "encoded")
        )
        assert values is not None
        return Rows(values, patients, encoded)

    def find(self, others: "Rows") -> Array | None:
        """A position here for each of `others`, if they are all here. These rows must be in canonical order."""
        if not len(self):
            return None
        places = np.searchsorted(self.keys, others.keys).clip(0, len(self) - 1)
        found = self[places]
        same_patients = np.all(found.patients == others.patients)
        return places if same_patients and np.array_equal(found.values, others.values, equal_nan=True) else None

    def canonical_order(self) -> Array:
        """An order that does not depend on how the rows arrived."""
        return np.lexsort((self.keys,) if self.patients is None else (self.patients, self.keys))


class Filled(NamedTuple):
    values: Array  # as Rows.values; only the gaps of target columns are read
    fell_back: Array | None = None  # (rows, columns) true where a fill found no donor or predictor


def split_by(labels: PerRow) -> dict[int, Array]:
    """The positions of each label, in their first order."""
    order = np.argsort(labels, kind="stable")
    found, starts = np.unique(labels[order], return_index=True)
    return dict(zip(found.tolist(), np.split(order, starts[1:]), strict=False))


class Filler(Protocol):
    def fill(self, rows: Rows) -> Filled:
        """Each row's fills must depend on that row alone."""


class Drawer(Protocol):
    def draw(self, rows: Rows, keys: PerRow) -> Array:
        """As `Rows.values`. A row's draw must depend only on the values and keys of its patient's rows."""
