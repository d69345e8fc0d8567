"""Find small sets of columns that are nearly linear in each other, though few rows may have them all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lsi_spark.numerics.arrays import Array, PerColumn, PerRow, Positions, Vector

NEIGHBOURS = 40
ROWS = 1500
SPARE_ROWS = 15  # that a regression must have beyond its terms
SPARE_TERMS = 2  # that it may take by mistake, and drop at the end
# Regression steps in one search. A wide table spends them on its likeliest columns.
MOST_STEPS = 4000
RIDGE = 1e-8
EXACT = 1e-7  # as a share of a column's variance


@dataclass
class Suspects:
    """A stepwise regression of each column on its neighbours, on whichever rows have the columns chosen so far."""

    scores: Array  # (columns, rows) standardised; NaN for a gap
    noise: PerColumn  # the variance that rounding adds to each
    steps_left: int = MOST_STEPS

    @staticmethod
    def of(values: Array, rounding: PerColumn) -> "Suspects":
        """`values` is (columns, rows), and `rounding` each column's variance from rounding."""
        spread = np.nanstd(values, axis=1).clip(1e-100)
        return Suspects((values - np.nanmean(values, axis=1)[:, None]) / spread[:, None], rounding / spread**2)

    def neighbourhoods(self) -> Iterator[tuple[int, Positions]]:
        """Each column that others tell something about, the likeliest first, with those that tell most."""
        seen = (self.scores == self.scores).astype(np.float32)
        scores = np.nan_to_num(self.scores.astype(np.float32)).clip(-6, 6)
        products, shared = scores @ scores.T, (seen @ seen.T).clip(1)
        precision = _precision(scores, products, 0.01 + 0.5 * len(scores) / scores.shape[1])
        # Partial correlations show a sum's small items, and plain ones do not suffer from the gaps.
        partial = np.abs(precision) / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
        plain = np.abs(products / shared).clip(0, 1) - 3 / np.sqrt(shared)
        for strengths in (partial, plain):
            strengths[shared < SPARE_ROWS] = -1
            np.fill_diagonal(strengths, -1)
        for at in np.argsort(-partial.max(axis=1), kind="stable").tolist():
            if self.steps_left > 0 and plain[at].max() > 0:
                yield at, np.union1d(_largest(partial[at], NEIGHBOURS), _largest(plain[at], NEIGHBOURS // 4))

    def explain(self, at: int, neighbours: Positions, most_terms: int) -> list[int]:
        """The neighbours that leave no more of the column unexplained than rounding would; or none."""
        seen = self.scores[[at, *neighbours]] == self.scores[[at, *neighbours]]
        available, chosen = seen[0].copy(), list[int]()
        while True:
            rows = np.flatnonzero(available)[:ROWS]
            if len(rows) < SPARE_ROWS + len(chosen):
                return []
            self.steps_left -= 1
            terms = np.vstack([np.ones(len(rows)), self.scores[neighbours[chosen][:, None], rows]])
            slopes, misses, errors = regression(terms, self.scores[at, rows])
            floor = EXACT + self.noise[at] + slopes[1:] ** 2 @ self.noise[neighbours[chosen]]
            variance = misses @ misses / (len(rows) - len(terms))
            if chosen and variance < EXACT + self.noise[at] / 4:
                break
            # If a few more terms are to explain all that is left, the best of them explains a fair share of it.
            room = min(most_terms, len(neighbours)) + SPARE_TERMS - len(chosen)
            best, gain = _most_helpful(terms, misses, self.scores[neighbours[:, None], rows])
            if gain * room > 0.8 and best not in chosen:
                chosen.append(best)
                available &= seen[1 + best]
            # A rounded count, such as the mean of some items, is allowed for only now that nothing else helps.
            elif chosen and variance < max(2 * floor, 0.002):
                break
            else:
                return []
        needed = (np.abs(slopes) > 4 * errors) & (slopes**2 > EXACT + floor / 4)
        return neighbours[chosen][needed[1:]].tolist()


def _precision(scores: Array, products: Array, ridge: float) -> Array:
    """The inverse of the columns' correlations. Where rows are fewer, Woodbury's identity inverts their side."""
    sizes, ridges = np.sqrt(products.diagonal().clip(1e-9)), ridge * np.eye(min(scores.shape), dtype=np.float32)
    if len(scores) <= scores.shape[1]:
        return np.linalg.inv(products / sizes / sizes[:, None] + ridges)
    unit = scores / sizes[:, None]
    return (np.eye(len(unit), dtype=np.float32) - unit @ np.linalg.solve(unit.T @ unit + ridges, unit.T)) / ridge


def regression(terms: Array, target: PerRow) -> tuple[Vector, PerRow, Vector]:
    """The slopes on the `terms` (terms, rows), each row's miss, and the slopes' standard errors."""
    inverse = np.linalg.inv(terms @ terms.T + RIDGE * np.eye(len(terms)))
    slopes = inverse @ (terms @ target)
    slopes += inverse @ (terms @ (target - slopes @ terms))
    misses = target - slopes @ terms
    return slopes, misses, np.sqrt(np.abs(inverse.diagonal()) * (misses @ misses) / max(len(target) - len(terms), 1))


def _largest(strengths: Vector, count: int) -> Positions:
    top = np.argpartition(-strengths, min(count, len(strengths) - 1))[:count]
    return top[strengths[top] > 0]


def _most_helpful(terms: Array, misses: PerRow, candidates: Array) -> tuple[int, float]:
    """The candidate that explains most of the misses, each judged on the rows that have it; and about what share."""
    seen = candidates == candidates
    candidates, weights, size = np.where(seen, candidates, 0), seen.astype(np.float64), len(terms)
    products = (weights @ (terms[:, None] * terms).reshape(size * size, -1).T).reshape(-1, size, size)
    sides = np.stack([candidates @ terms.T, weights @ (terms * misses).T], axis=2)
    explained = sides.transpose(0, 2, 1) @ np.linalg.solve(products + RIDGE * np.eye(size), sides)
    spare = weights.sum(axis=1) - size
    own = (candidates**2).sum(axis=1) - explained[:, 0, 0]
    left = weights @ misses**2 - explained[:, 1, 1]
    usable = (spare > SPARE_ROWS) & (own > 1e-7 * spare) & (left > 0)
    gains = np.where(usable, (candidates @ misses - explained[:, 0, 1]) ** 2 / (own * left), 0).clip(0, 1 - 1e-9)
    # A gain on few rows is discounted by what chance would give.
    worth = -np.log1p(-gains) - 7 / spare.clip(1)
    return (int(worth.argmax()), float(worth.max())) if len(worth) else (0, 0.0)
