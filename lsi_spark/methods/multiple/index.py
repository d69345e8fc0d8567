"""A linear predictor on some of a chain's features, with products and bends of the strongest."""

from dataclasses import dataclass, replace

import numpy as np

from lsi_spark.numerics.arrays import Array, Positions
from lsi_spark.numerics.parts import saved_as

FACTOR_LIMIT = 4.0  # in standard deviations, so that one far value cannot decide a product's coefficient
NARROW = 8  # up to this many features for each that is read, whole rows are quicker to gather than cells


@saved_as("index")
@dataclass(frozen=True)
class Index:
    """Its terms are the features that it reads, of which the first is 1, and then the products.

    A product's first factor is read as no lower than its floor. So a product with 1 is a bend in the line.
    """

    reads: Array
    pairs: Array  # (2, products) positions among `reads`
    floors: Array  # (products,)
    coefficients: Array  # (terms, outputs)

    def read(self, features: Array, rows: Positions) -> Array:
        """(rows, reads)"""
        if features.shape[1] > NARROW * len(self.reads):
            return features[np.ix_(rows, self.reads)]
        return features.take(rows, axis=0).take(self.reads, axis=1)

    def products(self, read: Array) -> Array:
        first, second = (read.take(factor, axis=-1) for factor in self.pairs)
        return first.clip(self.floors, FACTOR_LIMIT) * second.clip(-FACTOR_LIMIT, FACTOR_LIMIT)

    def terms(self, read: Array) -> Array:
        """(..., terms) from (..., reads)."""
        return np.concatenate([read, self.products(read)], axis=-1) if len(self.floors) else read

    def __call__(self, read: Array) -> Array:
        """(..., outputs) from (..., reads)."""
        linear, of_products = np.split(self.coefficients, [read.shape[-1]])
        return read @ linear + self.products(read) @ of_products if len(self.floors) else read @ linear

    def at(self, features: Array, rows: Positions) -> Array:
        """(rows, outputs)"""
        width = features.shape[1]
        if width > NARROW * len(self.reads):
            return self(self.read(features, rows))
        coefficients = np.zeros((width + len(self.floors), self.coefficients.shape[1]))
        coefficients[np.r_[self.reads, width + np.arange(len(self.floors))]] = self.coefficients
        return Index(np.arange(width), self.reads[self.pairs], self.floors, coefficients)(features.take(rows, axis=0))

    def with_candidates(self, read: Array, own: Positions, candidates: Array) -> Array:
        """(rows, candidates, outputs), were the features `own` to hold each of `candidates` (rows, candidates, own)."""
        is_own = np.isin(self.reads, own)
        touched = is_own[self.pairs].any(axis=0)
        kept = np.union1d(np.flatnonzero(is_own), self.pairs[:, touched])
        part = replace(
            self,
            pairs=kept.searchsorted(self.pairs[:, touched]),
            floors=self.floors[touched],
            coefficients=self.coefficients[np.r_[kept, len(self.reads) + np.flatnonzero(touched)]],
        )
        changed = np.repeat(read[:, None, kept], candidates.shape[1], axis=1)
        changed[:, :, is_own[kept]] = candidates[:, :, own.searchsorted(self.reads[is_own])]
        return (self(read) - part(read[:, kept]))[:, None] + part(changed)
