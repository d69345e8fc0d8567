"""Known cells that are hidden from fitting, so that errors on them are honest."""

from dataclasses import dataclass

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByColumns, blocks
from lsi_spark.numerics.hashing import uniforms
from lsi_spark.numerics.rows import Shape, split_by
from lsi_spark.numerics.sample import Sample

# Small enough to leave rows much as they are, and for ten folds not to overlap.
RANDOM_SHARE = 0.07
PATTERN_SHARE = 0.1
PANELS_SHARE, MOST_PANELS = 0.35, 4  # of such a row's columns, where its panels are small
LENDING_ROWS = 3000
LINK_SHARE, LINK_ERRORS = 0.1, 4.5


def hide_cells(rows: Sample, shape: Shape, folds: int, seed: int) -> list[Array]:
    """A (rows, columns) mask for each of up to ten folds.

    Most cells are hidden one by one. Some rows also lose a column together with the rest of its panel, as a row that
    really lacks that column does. A patient, or a set of twins, loses a column in all of their rows at once, or one
    would give away the next.
    """
    chance = uniforms(rows.units, len(shape.levels) + 2, seed)
    single, patterned = (chance[:, :-2] / RANDOM_SHARE).astype(int), (chance[:, -2] / PATTERN_SHARE).astype(int)
    lacking, chosen = np.zeros(single.shape, bool), np.flatnonzero(patterned < folds)
    lacking[chosen] = _panels(rows, shape, chosen, chance[chosen, :-2] * 997 % 1, chance[chosen, -1])
    return [
        ((single == fold) | (patterned == fold)[:, None] & lacking) & rows.observed & shape.targets
        for fold in range(folds)
    ]


def _panels(rows: Sample, shape: Shape, chosen: Positions, lots: RowsByColumns, picks: PerRow) -> RowsByColumns:
    """For each chosen row: a few of its columns, each with the gaps that go with it in a row that lacks it."""
    lacking = ~rows.first(LENDING_ROWS).observed
    linked = _linked(lacking)
    sizes = linked.sum(axis=1)
    lots, panels = lots * (rows.observed[chosen] & shape.targets & (sizes > 1)), np.zeros(lots.shape, bool)
    for _ in range(
        int(np.clip(PANELS_SHARE * len(sizes) / sizes[sizes > 1].mean(), 1, MOST_PANELS)) if lots.any() else 0
    ):
        for column, at in split_by(np.where(lots.any(axis=1), lots.argmax(axis=1), -1)).items():
            if column >= 0:
                lenders = np.flatnonzero(lacking[:, column])
                panels[at] |= lacking[lenders[(picks[at] * len(lenders)).astype(int)]] & linked[column]
        lots *= ~panels
    return panels


def _linked(lacking: RowsByColumns) -> Array:
    """(columns, columns) whether the second is clearly more often missing where the first is."""
    rows, gaps = len(lacking), lacking.astype(np.float32)
    counts, linked = gaps.sum(axis=0), np.zeros((gaps.shape[1], gaps.shape[1]), bool)
    for part in blocks(len(linked), len(linked), 4_000_000):
        own, both = counts[part, None], gaps[:, part].T @ gaps
        given, otherwise = both / own.clip(1), (counts - both) / (rows - own).clip(1)
        noise = np.sqrt(counts / rows * (1 - counts / rows) * (1 / own.clip(1) + 1 / (rows - own).clip(1)))
        linked[part] = given - otherwise > np.maximum(LINK_SHARE * (1 - otherwise), LINK_ERRORS * noise)
    return linked


@dataclass(frozen=True)
class TrainingFold:
    """What one fold's models learn from. The first three are (rows, features)."""

    z: Array
    seen: Array
    hidden: Array  # never trained on; they decide when to stop
    targets: Array  # (columns,)
    weights: Array  # (rows,)


@dataclass(frozen=True)
class HeldOut:
    """Rows with some cells hidden and then filled. The folds are stacked."""

    truth: Sample
    hidden: Array  # (rows, columns)
    fills: Array  # (rows, columns)
    # (rows, columns) how much each hidden cell resembles its column's real gaps, if that has been worked out
    likeness: Array | None = None

    def cells_of(self, column: int) -> tuple[Positions, PerRow]:
        """The rows in which a column was hidden, and their weights, which have a mean of 1."""
        rows = np.flatnonzero(self.hidden[:, column])
        weights = self.truth.weights[rows] * (1 if self.likeness is None else self.likeness[rows, column])
        return rows, weights / weights.mean() if len(rows) else weights
