"""Find rows that are copies of one record, as a join makes them, so that one cannot give away another's cells."""

import numpy as np
import pandas as pd
import scipy

from lsi_spark.numerics.arrays import Array, PerColumn
from lsi_spark.numerics.hashing import mix, row_keys
from lsi_spark.numerics.rows import Rows

MOST_DIFFERENCES = 3  # a key, and a column or two
# Rows are copies if what they share would be found by chance in fewer than this many other rows.
COINCIDENCES = 0.001
FEWEST_PAIRS, COMMON_SHARE = 20, 0.03  # fewer twins than this cannot flatter an error much
DISTINCTIVE_SHARE = 0.9


def find_units(rows: Rows) -> Array:
    """(rows,) uint64, shared by a patient's rows and by twins. Rows that are alike by chance stay apart."""
    own = mix(np.arange(1, len(rows) + 1, dtype=np.uint64)) if rows.patients is None else rows.patients
    pairs = _twin_pairs(rows.values)
    if not pairs.size:
        return own
    names, node = np.unique(own, return_inverse=True)
    links = scipy.sparse.coo_matrix((np.ones(pairs.shape[1], bool), node[pairs]), shape=(len(names),) * 2)
    return names[scipy.sparse.csgraph.connected_components(links, directed=False)[1]][node]


def _twin_pairs(values: Array) -> Array:
    """(2, pairs) positions. Rows that differ in d columns agree wholly in one of d + 1 blocks of columns."""
    allowed = min(MOST_DIFFERENCES, values.shape[1] // 3)
    found = []
    for block in range(allowed + 1):
        keys = row_keys(values[:, block :: allowed + 1])
        # Within a block's run, rows that also share the next block come to lie side by side.
        order = np.lexsort((row_keys(values[:, (block + 1) % (allowed + 1) :: allowed + 1]), keys))
        found.append(np.stack([order[:-1], order[1:]])[:, keys[order[:-1]] == keys[order[1:]]])
    pairs = np.hstack(found)
    differences = np.zeros(pairs.shape[1], int)
    for bits in values.view(np.uint64).T:
        differences += bits[pairs[0]] != bits[pairs[1]]
        pairs, differences = pairs[:, differences <= allowed], differences[differences <= allowed]
    return pairs[:, _surprise(values, pairs) > np.log(len(values) / COINCIDENCES)] if pairs.size else pairs


def _surprise(values: Array, pairs: Array) -> Array:
    """(pairs,) minus the log of the chance that a random row has all the values that a pair shares."""
    surprise = np.zeros(pairs.shape[1])
    for column in values.T:
        codes = pd.factorize(column)[0] + 1
        one, other = codes[pairs]
        surprise -= np.log(np.bincount(codes)[one] / len(codes)) * ((one == other) & (one > 0))
    return surprise


def twins_columns(rows: Rows, table_rows: int) -> PerColumn | None:
    """The columns whose values make a row's identity; None where different patients' rows are often equal.

    `rows` are a sample of the table. They seldom hold both of two twins, so a few pairs stand for many.
    """
    pairs, agree = _twin_pairs(rows.values), np.ones(rows.values.shape[1], bool)
    differ = np.not_equal(*rows.values.view(np.uint64)[pairs])
    near = differ[differ.any(axis=1)]
    if len(near) >= FEWEST_PAIRS and len(near) * table_rows / len(rows) >= COMMON_SHARE * len(rows):
        often = near.mean(axis=0)
        agree[[column for column in np.argsort(-often)[:MOST_DIFFERENCES] if often[column] > 0.2]] = False
    distinct = np.unique(rows.keys, return_index=True)[1]
    # Measurements to several digits are each rarer than a sample can show, so the bar is the sample's size.
    is_distinctive = _surprise(rows.values[:, agree], np.stack([distinct, distinct])) > np.log(len(rows) / COINCIDENCES)
    return agree if is_distinctive.mean() >= DISTINCTIVE_SHARE else None
