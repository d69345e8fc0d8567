"""Fit the blend on held-out cells."""

import numpy as np
import torch

from lsi_spark.methods.lsi.blend import Blend
from lsi_spark.methods.lsi.held_out import HeldOutFeatures
from lsi_spark.numerics.descent import Adam, to_torch
from lsi_spark.numerics.scaling import Scaler

# Tuned on the small benchmark tables.
STEPS = 60
MAX_CELLS, CELLS_PER_FEATURE = 60_000, 150
COLUMN_PENALTY, TABLE_PENALTY, TILT_PENALTY = 1.5, 0.3, 3.0
MEAN_HANDICAP = -2.0
PRIOR_CELLS = 3
LEAST_VARIANCE = 0.15  # a z-score has 1, so held-out cells with less than this have missed most of it
PRECISE_ERROR = 0.3
LEASH = 3.0


def fit_blend(cells: HeldOutFeatures, scaler: Scaler, sharpness: float) -> Blend:
    """Each column's weights are shrunk toward the table's, separately for numbers and for categories.

    They start in proportion to each expert's error to the power of minus `sharpness`.
    """
    thin = slice(None, None, -(-len(cells.truth) // max(MAX_CELLS, CELLS_PER_FEATURE * scaler.features)) or 1)
    feature = cells.feature[thin]
    columns = scaler.columns
    unit = np.where(feature < scaler.numbers, 1, scaler.spread[feature])  # levels are scored as probabilities
    column, truth, estimates, signals = to_torch(
        (scaler.source[feature], cells.truth[thin] * unit, cells.estimates[:, thin] * unit, cells.signals[:, thin])
    )
    errors = _errors(torch.vstack([estimates, torch.zeros_like(truth)]) - truth, column, columns)
    # Held-out cells that miss a spiky column's rare values make every error look small, and the mean's the smallest.
    unseen = (LEAST_VARIANCE - errors[-1] ** 2).clip(0) * (torch.arange(columns) < scaler.numbers)
    errors = (errors**2 + unseen).sqrt()
    least = errors.min(0).values
    # By its error alone, a column that is filled almost exactly would count too little to outweigh the penalties.
    emphasis = to_torch(cells.weight[thin]) / (least * least.mean() * (least / PRECISE_ERROR).clip(None, 1))[column]
    # An expert's own error is known from far fewer cells than its best weight is, so the weights start from it.
    skill, kind = (least / errors).log(), (torch.arange(columns) >= scaler.numbers).long()
    experts = len(errors)
    prior = torch.tensor([0.0] * (experts - 1) + [MEAN_HANDICAP])[:, None]
    adam = Adam(
        [torch.zeros(experts, 2), torch.zeros(2), torch.zeros(experts, columns), torch.zeros(experts, len(signals))]
    )
    table, log_sharpness, own, tilts = adam.parameters

    def logits() -> torch.Tensor:
        return prior + table[:, kind] + sharpness * log_sharpness.exp()[kind] * skill + own

    for step in range(STEPS):
        weights = (logits().index_select(1, column) + tilts @ signals).softmax(0)
        misfit = torch.nn.functional.huber_loss((weights[:-1] * estimates).sum(0), truth, "none", 2.0) @ emphasis
        penalty = COLUMN_PENALTY * own.square().sum() + TABLE_PENALTY * table.square().sum()
        # The skill was measured on these same cells, so the fit would trust it too far.
        penalty += TILT_PENALTY * tilts.square().sum() + columns * log_sharpness.square().sum()
        adam.step(misfit + penalty, 0.25 * (1 - 0.8 * step / STEPS))
    return Blend(logits().detach().numpy()[:, scaler.source], tilts.detach().numpy().copy(), LEASH)


def _errors(misses: torch.Tensor, column: torch.Tensor, columns: int) -> torch.Tensor:
    """(experts, columns) RMSE from misses (experts, entries), drawn toward the column's mean where cells are few."""
    sums = torch.zeros(len(misses), columns).index_add(1, column, misses.clip(-4, 4) ** 2)
    counts = torch.bincount(column, minlength=columns)
    typical = (sums[:-1].mean(0) + sums[:-1].sum() / (len(misses) - 1) / max(len(column), 1)) / (counts + 1) + 1e-6
    return ((sums + PRIOR_CELLS * typical) / (counts + PRIOR_CELLS)).sqrt()
