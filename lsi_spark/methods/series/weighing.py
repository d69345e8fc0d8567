"""Weigh the series models' estimates against other fills of the held-out cells."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsi_spark.methods.description import Training
from lsi_spark.methods.series.models import SeriesModel
from lsi_spark.numerics.arrays import Array, PerRow, Positions
from lsi_spark.numerics.holdout import HeldOut

SHARES, PRIOR_CELLS = np.array([0, 0.2, 0.35, 0.5, 0.65, 0.8, 1]), 100


class Tested(NamedTuple):
    """A model, and what it says of the held-out cells."""

    model: SeriesModel
    column: int  # in the held-out table
    cells: Positions  # its rows
    estimates: PerRow  # in the column's units
    has_history: PerRow


def best_shares(
    tested: list[Tested], before: list[PerRow], offered: list[PerRow], held_out: HeldOut, training: Training
) -> Array:
    """(models, 2) how far to go from the fills `before` to those `offered`, without history and with it.

    They are the shares with the least loss on a model's own cells, helped out by those of its kind.
    """
    power = 1 if training.settings.estimate == "median" else 2
    is_category = np.array([training.shape.levels[each.column] > 0 for each in tested], bool)
    losses, counts = np.zeros((len(tested), 2, len(SHARES))), np.zeros((len(tested), 2, 1))
    for at, each in enumerate(tested):
        misses = mixed(before[at], offered[at], SHARES[:, None]) - held_out.truth.values[each.cells, each.column]
        misses = misses != 0 if is_category[at] else np.abs(misses) ** power
        for side in (0, 1):
            cells = misses[:, each.has_history == side]
            losses[at, side] = cells.sum(axis=1) / (cells.mean() + 1e-12 if cells.size else 1)
            counts[at, side] = cells.shape[1]
    for kind in (is_category, ~is_category):
        losses[kind] += PRIOR_CELLS * losses[kind].sum(axis=0) / counts[kind].sum(axis=0).clip(1)
    losses[is_category, :, 1:-1] = np.inf  # levels cannot be averaged
    return SHARES[losses.argmin(axis=2)]


def trusted(tested: list[Tested], held_out: HeldOut, training: Training) -> list[Tested]:
    """The models that earn a share of some fills, beside the rows' own."""
    own_fills = [held_out.fills[each.cells, each.column] for each in tested]
    trusts = best_shares(tested, own_fills, [each.estimates for each in tested], held_out, training)
    pairs = zip(tested, trusts, strict=True)
    return [each._replace(model=replace(each.model, trust=trust)) for each, trust in pairs if trust.any()]


def mixed(fills: PerRow, estimates: PerRow, shares: Array) -> Array:
    return fills + shares * np.nan_to_num(estimates - fills)


def blended(held_out: HeldOut, tested: list[Tested]) -> HeldOut:
    """A followed column keeps only the cells that its series model was tried on."""
    hidden, fills = held_out.hidden.copy(), held_out.fills.copy()
    for model, column, cells, estimates, has_history in tested:
        fills[cells, column] = mixed(fills[cells, column], estimates, model.trust[has_history])
        hidden[:, column] = np.isin(np.arange(len(hidden)), cells)
    return replace(held_out, hidden=hidden, fills=fills)
