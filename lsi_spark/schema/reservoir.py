"""Choose a bounded set of rows in one pass, each with a known chance, whatever the partitioning.

This is priority sampling (Duffield, Lund and Thorup, 2007) on distinct rows. A row's lot, between 0 and 1, comes from
a hash of its content. Its priority is its lot over its odds, and the rows of lowest priority are kept. A kept row's
chance is then its odds times the lowest priority that was turned away.

There are two drawings, and a row is kept if it wins either: one among all rows, and one for rarely observed columns.
Each is limited in rows, and in bytes of long text.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.numerics.arrays import Array, PerRow
from lsi_spark.numerics.hashing import mix
from lsi_spark.schema.cells import kind_of

RARE_CELLS = 300  # enough to learn a column's few best predictors
SKETCH_DEPTH, SKETCH_BITS = 3, 15
# Repeated rows get better odds once luck could move a weighted share by more than this.
TOLERATED_SHARE = 0.005
# The row limit bounds short cells. Only a cell's bytes beyond SHORT_TEXT_BYTES count toward MAX_LONG_TEXT_BYTES.
SHORT_TEXT_BYTES = 64
MAX_LONG_TEXT_BYTES = 64 << 20


def measure_long_text(table: pa.Table) -> dict[str, PerRow]:
    """For each column that has a long cell, each row's bytes beyond SHORT_TEXT_BYTES."""
    excess_bytes = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        if kind_of(field.type) == "string":
            lengths = pc.binary_length(column).fill_null(0).to_numpy()
            if lengths.max(initial=0) > SHORT_TEXT_BYTES:
                excess_bytes[field.name] = np.maximum(lengths - SHORT_TEXT_BYTES, 0)
    return excess_bytes


def _find_byte_limits(priorities: Array, row_bytes: PerRow) -> Array:
    """For each line of `priorities` (2, rows), the lowest whose predecessors hold MAX_LONG_TEXT_BYTES; else inf."""
    limits = np.full(len(priorities), np.inf)
    for drawing, line in enumerate(priorities):
        order = np.argsort(line, kind="stable")
        kept_count = np.searchsorted(np.cumsum(row_bytes[order]), MAX_LONG_TEXT_BYTES) + 1
        if kept_count < len(order):
            limits[drawing] = line[order[kept_count]]
    return limits


def count_by_bucket(keys: Array) -> Array:
    """A count-min sketch of row keys (rows,), shaped (SKETCH_DEPTH, buckets). Sketches add."""
    return np.stack([np.bincount(buckets, minlength=1 << SKETCH_BITS) for buckets in _buckets(keys)])


def _buckets(keys: PerRow) -> Array:
    """(SKETCH_DEPTH, rows)"""
    shifts = np.arange(SKETCH_DEPTH, dtype=np.uint64)[:, None] * np.uint64(SKETCH_BITS)
    return (mix(keys) >> shifts).astype(np.int64) & ((1 << SKETCH_BITS) - 1)


@dataclass(frozen=True)
class Odds:
    """What a first pass learned, by which a second favours much repeated rows and rare columns."""

    repeats: Array  # as the sketch: the copies in each bucket that chance does not explain
    rare_cells: Array  # (columns,) observed in the whole table; infinite where the column is not rare

    def of_rows(self, keys: Array, observed: Array) -> Array:
        """(2, rows) for the two drawings, from keys (rows,) and observed (columns, rows)."""
        copies = np.take_along_axis(self.repeats, _buckets(keys), axis=1).min(axis=0).clip(1)
        rarest = np.full(len(keys), np.inf)
        for column in np.flatnonzero(self.rare_cells < np.inf):
            rarest[observed[column] & (rarest > self.rare_cells[column])] = self.rare_cells[column]
        return np.stack([copies, copies / rarest])


def better_odds(sketch: Array, observed_cells: Array, kept: "Reservoir") -> Odds | None:
    """None where the even odds that gave `kept` serve well. `observed_cells` (columns,) are the whole table's."""
    chance = kept.limits[0]
    if chance >= 1:
        return None
    typical = np.median(sketch)
    noise = 1.5 * np.median(np.abs(sketch - typical)) + 1  # a robust standard deviation
    repeats = (sketch - typical - 4 * noise).clip(0)
    lumpy = np.sqrt((repeats[0] ** 2).sum() / chance) > TOLERATED_SHARE * sketch[0].sum()
    rare = (observed_cells > 0) & (observed_cells * chance < kept.limits[1])
    return Odds(repeats, np.where(rare, observed_cells, np.inf)) if lumpy or rare.any() else None


@dataclass(frozen=True)
class Reservoir:
    table: pa.Table
    keys: Array  # (rows,)
    copies: Array  # (rows,) how often each was seen
    odds: Array  # (2, rows)
    limits: Array  # (2,) a row is kept if its priority is under the limit in either drawing

    @staticmethod
    def first_limits(size: int) -> Array:
        """In the second drawing a priority is the row's expected rank within its rarest column."""
        return np.array([np.inf, min(RARE_CELLS, size / 4)])

    @property
    def weights(self) -> Array:
        """(rows,) how many of the table's rows each stands for (Horvitz-Thompson)."""
        return self.copies / (self.odds * self.limits[:, None]).max(axis=0).clip(None, 1)

    @property
    def is_at_byte_limit(self) -> bool:
        return bool(self.long_text_bytes.sum() >= MAX_LONG_TEXT_BYTES)

    @cached_property
    def long_text_bytes(self) -> PerRow:
        return sum(measure_long_text(self.table).values(), np.zeros(len(self.keys), np.int64))

    def within(self, limits: Array) -> "Reservoir":
        """The rows that stay under new `limits` (2,)."""
        at = np.flatnonzero((self._priorities() < limits[:, None]).any(axis=0))
        if len(at) == len(self.keys):
            return replace(self, limits=limits)
        return Reservoir(self.table.take(at), self.keys[at], self.copies[at], self.odds[:, at], limits)

    @staticmethod
    def union(parts: Sequence["Reservoir"], size: int) -> "Reservoir":
        """At most `size` distinct rows from each drawing, in the order of their keys."""
        keys, first, copy_of = np.unique(
            np.concatenate([part.keys for part in parts]), return_index=True, return_inverse=True
        )
        copies = np.bincount(copy_of, np.concatenate([part.copies for part in parts]), len(keys)).astype(np.int64)
        odds, limits = np.hstack([part.odds for part in parts])[:, first], np.min([p.limits for p in parts], axis=0)
        # Only positions are narrowed at first, so that the table's cells are copied once.
        places = Reservoir(pa.table({"at": first}), keys, copies, odds, limits)
        if len(keys) > size:
            limits = np.minimum(limits, np.partition(places._priorities(), size, axis=1)[:, size])
        row_bytes = np.concatenate([part.long_text_bytes for part in parts])[first]
        if row_bytes.sum() > MAX_LONG_TEXT_BYTES:
            limits = np.minimum(limits, _find_byte_limits(places._priorities(), row_bytes))
        kept = places.within(limits)
        return replace(kept, table=pa.concat_tables([part.table for part in parts]).take(kept.table["at"]))

    def _priorities(self) -> Array:
        with np.errstate(divide="ignore"):
            return (self.keys + 0.5) / 2.0**64 / self.odds
