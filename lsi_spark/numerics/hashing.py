"""Keys and random numbers that depend on a row's content alone, so that partitioning cannot change them."""

import numpy as np

from lsi_spark.numerics.arrays import Array


def mix(keys: Array) -> Array:
    """Scramble uint64 keys (the SplitMix64 finaliser)."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def salts(count: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def row_keys(words: Array, seed: int = 0) -> Array:
    """One uint64 for each row of a (rows, columns) matrix of 64-bit values."""
    bits = words.view(np.uint64)
    keys = np.full(len(bits), seed + 1, np.uint64)
    for column, salt in zip(bits.T, salts(bits.shape[1], seed), strict=True):
        keys ^= column
        keys ^= keys >> np.uint64(29)
        keys *= salt
    return mix(keys)


def uniforms(keys: Array, count: int, seed: int) -> Array:
    """(rows, count) numbers in (0, 1) that depend only on the row's key, the position and the seed."""
    return ((mix(keys[:, None] + salts(count, seed)) >> np.uint64(12)) + 0.5) / 2.0**52


def normals(keys: Array, count: int, seed: int) -> Array:
    """As `uniforms`, but standard normal and float32 (Box-Muller, on the two halves of each key)."""
    halves = mix(keys[:, None] + salts(-(-count // 2), seed)).view(np.uint32).astype(np.float32)
    radius = np.sqrt(-2 * np.log((halves[:, ::2] + 1) * np.float32(2.0**-32)))
    angle = halves[:, 1::2] * np.float32(2 * np.pi * 2.0**-32)
    return np.hstack([radius * np.cos(angle), radius * np.sin(angle)])[:, :count]
