"""How much each held-out cell resembles the real gaps of its column, so that errors and intervals are true of those."""

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, RowsByColumns, blocks, softmax
from lsi_spark.numerics.holdout import HeldOut
from lsi_spark.numerics.sample import Sample

REFERENCE_CELLS, FEWEST_REFERENCE_ROWS = 1_000_000, 3000
INFORMANTS, FLAGGED, VALUED = 8, 4, 2
USUAL_ROWS = 3  # a column with few gaps is taken to lack it in rows like any other
NEWTON_STEPS = 8


def reference_rows(sample: Sample) -> Sample:
    """Enough of it to judge which columns go together."""
    return sample.first(max(REFERENCE_CELLS // max(sample.values.shape[1], 1), FEWEST_REFERENCE_ROWS))


def informants(values: RowsByColumns, weights: PerRow, count: int) -> tuple[Array, Array]:
    """For each column, the others most correlated with it, and their shares of the strength: (columns, count)."""
    known = values == values
    centred = np.nan_to_num(values - weights @ np.nan_to_num(values) / np.maximum(weights @ known, 1e-300))
    centred *= np.sqrt(weights)[:, None]
    unit = (centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)).astype(np.float32)
    count = min(count, values.shape[1] - 1)
    best, shares = np.zeros((values.shape[1], count), np.int64), np.zeros((values.shape[1], count))
    for part in blocks(len(best), len(best), 4_000_000) if count else ():
        sizes = np.abs(unit[:, part].T @ unit)
        np.fill_diagonal(sizes[:, part], -1)
        found = np.argpartition(-sizes, count - 1, axis=1)[:, :count]
        best[part] = np.take_along_axis(found, np.argsort(-np.take_along_axis(sizes, found, axis=1), axis=1), axis=1)
        shares[part] = np.take_along_axis(sizes, best[part], axis=1) ** 4
    return best, shares / (shares.sum(axis=1, keepdims=True) + 1e-30)


def likeness(held_out: HeldOut, sample: Sample) -> RowsByColumns:
    """Weights under which a column's hidden cells lack what its gaps lack, and stand in rows with like values.

    This is entropy balancing (Hainmueller, 2012), with a ridge, on the columns that tell most about each and those
    that go missing with it.
    """
    if held_out.likeness is not None:
        return held_out.likeness
    sample, weights = reference_rows(sample), np.ones(held_out.hidden.shape, np.float32)
    if held_out.hidden.shape[1] < 2 or not held_out.hidden.any():
        return weights
    best, shares = informants(sample.values, sample.weights, INFORMANTS)
    panels, panel_shares = informants(~sample.observed * 1.0, sample.weights, INFORMANTS)
    shown, ordered = held_out.truth.without(held_out.hidden).values, np.sort(sample.values.T, axis=1)
    lacks, shown_lacks = np.isnan(sample.values).mean(axis=1), np.isnan(shown).mean(axis=1)
    imputed_mask = ~sample.observed if sample.null_mask is None else ~sample.observed & ~sample.null_mask

    def traits(values: RowsByColumns, rows: Array, lacking: PerRow, column: int) -> Array:
        told = values[np.ix_(rows, best[column])]
        unknown, ranks = told != told, []
        for at, other in enumerate(best[column, :VALUED]):
            rank = ordered[other].searchsorted(told[:, at]) / max(ordered[other].searchsorted(np.nan), 1)
            ranks.append(np.where(unknown[:, at], 0, rank - 0.5))
        of_panel = np.isnan(values[np.ix_(rows, panels[column])])
        none_of = [unknown[:, :2].all(axis=1), unknown[:, :FLAGGED].all(axis=1), of_panel[:, :2].all(axis=1)]
        amounts = [unknown @ shares[column], of_panel @ panel_shares[column], lacking[rows]]
        return np.column_stack([unknown[:, :FLAGGED], *none_of, *amounts, *ranks])

    for column in np.flatnonzero(held_out.hidden.any(axis=0)).tolist():
        (rows, own), gaps = held_out.cells_of(column), imputed_mask[:, column]
        target = sample.weights / sample.weights.mean() * (gaps + USUAL_ROWS / len(sample))
        wanted = target @ traits(sample.values, np.arange(len(sample)), lacks, column) / target.sum()
        ridge = 0.5 / len(rows) + 0.25 / (gaps.sum() + USUAL_ROWS)
        weights[rows, column] = _balanced(traits(shown, rows, shown_lacks, column) - wanted, own, ridge) / own
    return weights


def _balanced(offsets: Array, weights: PerRow, ridge: float) -> PerRow:
    """The nearest weights under which the `offsets` (rows, traits) have a mean of about 0."""
    slopes = np.zeros(offsets.shape[1])
    for _ in range(NEWTON_STEPS):
        shares = softmax(np.log(weights) + offsets @ slopes)
        mean = shares @ offsets
        curvature = (offsets.T * shares) @ offsets - np.outer(mean, mean) + ridge * np.eye(len(mean))
        step = np.linalg.solve(curvature, mean + ridge * slopes)
        slopes -= step / max((change := np.abs(offsets @ step).max()) / 2, 1)
        if change < 0.05:
            break
    return softmax(np.log(weights) + offsets @ slopes) * len(weights) + 1e-12
