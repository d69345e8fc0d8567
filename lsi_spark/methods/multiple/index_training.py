"""Choose an index's terms, and fit its coefficients."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from lsi_spark.methods.multiple.index import FACTOR_LIMIT, Index
from lsi_spark.numerics.arrays import Array, PerRow, Positions

Loss = Callable[[Array], tuple[float, Array]]  # from an index's values (rows, outputs) to a loss and its gradient

KNOTS = (-0.7, 0.7)
ROWS_PER_PRODUCT, MOST_PRODUCTS = 12, 40
MOST_INTERACTING = 8
# A product that nothing else calls for must pass this chi-squared, on top of what the best of so many gets by chance.
PRODUCT_EVIDENCE = 6.0
SCREENED_ROWS = 5000


def choose_terms(x: Array, targets: Array, offered: Positions, most_reads: int, is_outcome: bool) -> Index:
    """`x` (rows, offered) holds the offered features, of which the first is 1. `targets` is (rows, few).

    An outcome's index gets every product and bend of its strongest features, as an analysis may ask for any of them.
    """
    x, targets = x[:SCREENED_ROWS], targets[:SCREENED_ROWS]
    order = _forward_selection(x, targets, most_reads)
    x, reads = x[:, order], offered[order]
    residuals = targets - x @ ridge_solution(x.T @ x, x.T @ targets, 1e-6 * len(x))
    is_flag = np.array([len(np.unique(feature[:200])) <= 2 for feature in x.T])
    most = min(len(x) // ROWS_PER_PRODUCT // 2, MOST_PRODUCTS)
    products = [(*pair, -FACTOR_LIMIT) for pair in _telling_pairs(x, residuals, is_flag)[:most]]
    for first in range(1, min(len(reads), MOST_INTERACTING + 1) if is_outcome else 0):
        added = [(first, second, -FACTOR_LIMIT) for second in range(1, first + 1 - is_flag[first])]
        added += [(first, 0, knot) for knot in KNOTS if not is_flag[first] and first <= MOST_INTERACTING // 2]
        if len(wider := list(dict.fromkeys(products + added))) > len(x) // ROWS_PER_PRODUCT:
            break
        products = wider
    table = np.array(products).reshape(-1, 3).T
    return Index(reads, table[:2].astype(np.int64), table[2], np.zeros((len(reads) + len(products), 0)))


def _forward_selection(x: Array, targets: Array, count: int) -> Positions:
    """The constant, and then each time the feature that explains most of what is left."""
    gram, cross = x.T @ x, x.T @ targets
    chosen, left, factors = [0], gram.diagonal().copy(), np.zeros((count + 1, x.shape[1]))
    for step in range(count):
        best = chosen[-1]
        factors[step] = (gram[best] - factors[:step, best] @ factors[:step]) / np.sqrt(left[best])
        cross = cross - np.outer(factors[step], cross[best] / np.sqrt(left[best]))
        left -= factors[step] ** 2
        if not (usable := left > 1e-7 * len(x)).any():
            break
        chosen.append(int(np.where(usable, (cross**2).sum(axis=1) / left.clip(1e-9), -1).argmax()))
    return np.array(chosen)


def _telling_pairs(x: Array, residuals: Array, is_flag: Array) -> list[tuple[int, int]]:
    """Pairs whose product goes with the residuals, by a score test that allows for uneven variance. Best first."""
    x = x.clip(-FACTOR_LIMIT, FACTOR_LIMIT).astype(np.float32)
    x, evidence = x - x.mean(axis=0), np.zeros((x.shape[1], x.shape[1]))
    for residual in residuals.T:
        scaled = x * residual[:, None].astype(np.float32)
        evidence = np.maximum(evidence, (scaled.T @ x) ** 2 / ((scaled**2).T @ x**2 + 1e-9))
    evidence = np.tril(evidence - np.diag(evidence.diagonal() * is_flag))
    first, second = np.nonzero(evidence > PRODUCT_EVIDENCE + 2 * np.log(evidence.size / 2))
    order = np.argsort(-evidence[first, second], kind="stable")
    return list(zip(first[order].tolist(), second[order].tolist(), strict=True))


def ridge_solution(gram: Array, cross: Array, ridge: float) -> Array:
    """The first term, the constant, is not shrunk."""
    return np.linalg.solve(gram + np.diag(_penalties(len(gram), ridge)), cross)


def most_ridge(rows: int, terms: int) -> float:
    """Shrinkage biases the analysis, so there is next to none where rows far outnumber terms."""
    return terms * min(1, 30 * terms / rows)


def best_ridge(terms: Array, target: PerRow) -> tuple[float, float]:
    """The ridge that generalized cross-validation prefers, and the mean squared error that it expects."""
    rows, centred, target = len(terms), terms - terms.mean(axis=0), target - target.mean()
    sizes, axes = np.linalg.eigh(centred.T @ centred)
    sizes, squares = sizes.clip(0), (target @ centred @ axes) ** 2
    ridges = np.geomspace(1e-7 * rows, max(2 * most_ridge(*terms.shape), 1e-6 * rows), 12)[:, None]
    left = target @ target - (squares * (sizes + 2 * ridges) / (sizes + ridges) ** 2).sum(axis=1)
    errors = left.clip(1e-12) / rows / (1 - (sizes / (sizes + ridges)).sum(axis=1) / rows).clip(0.05) ** 2
    return float(ridges[errors.argmin(), 0]), float(errors.min())


def likeliest(index: Index, terms: Array, weights: PerRow, curvatures: Array, loss: Loss, steps: int) -> Index:
    """Penalized maximum likelihood, from the index's present coefficients.

    `curvatures` (outputs,) are the loss's typical second derivatives, by which the search is scaled.
    """
    penalties = _penalties(terms.shape[1], 0.02 + most_ridge(*terms.shape) / 4)
    scale = 1 / np.sqrt(penalties + 1e-9)
    sizes, axes = scipy.linalg.eigh((terms.T * weights) @ terms * np.outer(scale.clip(0, 10), scale.clip(0, 10)))
    axes *= scale.clip(0, 10)[:, None]
    reach = 1 / np.sqrt(np.outer(sizes.clip(0), curvatures) + 1)

    def moved(step: Array) -> Array:
        return index.coefficients + axes @ (reach * step.reshape(reach.shape))

    def objective(step: Array) -> tuple[float, Array]:
        coefficients = moved(step)
        (value, gradient), pull = loss(terms @ coefficients), penalties[:, None] * coefficients
        return value + (pull * coefficients).sum() / 2, (reach * (axes.T @ (terms.T @ gradient + pull))).ravel()

    options = {"maxiter": steps, "gtol": 0.02}
    found = scipy.optimize.minimize(objective, np.zeros(reach.size), jac=True, method="L-BFGS-B", options=options)
    return replace(index, coefficients=moved(found.x))


def _penalties(terms: int, ridge: float) -> Array:
    return np.r_[1e-3, np.full(terms - 1, ridge)]
