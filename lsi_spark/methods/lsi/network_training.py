"""Train the autoencoder to restore cells that are hidden from it."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from lsi_spark.methods.lsi.budget import Recipe
from lsi_spark.methods.lsi.masking import Batch, batches
from lsi_spark.methods.lsi.network import Network
from lsi_spark.methods.lsi.prefill import Prefiller
from lsi_spark.methods.lsi.shampoo import descend
from lsi_spark.numerics.descent import to_numpy, to_torch
from lsi_spark.numerics.holdout import TrainingFold
from lsi_spark.numerics.scaling import Scaler

# Tuned on the small benchmark tables.
CHECK_CELLS = 150_000
CHECKS = 16
HUBER = 2.0
# A wider network's rows are split between two threads, as such small matrices gain little from torch's own.
ONE_THREAD_WIDTH = 64


class _Objective:
    """The loss, as a function of the parameters: the matrices, then the biases, then the trust in each pre-fill."""

    def __init__(self, scaler: Scaler, fold: Any, check: Batch, category_emphasis: float) -> None:
        self._scaler, p = scaler, scaler.numbers
        typical_weight = (fold.weights @ fold.seen + 1e-6) / (fold.seen.sum(0) + 1e-6)
        scored = check.scored / typical_weight
        misses = (check.prefills.linear - check.truth).clip(-4, 4) ** 2 * scored
        self._reach: Any = ((misses.sum(0) + 0.3) / (scored.sum(0) + 1)).sqrt().clip(0.03)
        self._reach[p:] = 2
        # Rarely observed columns count for more, and easy ones as much as hard ones.
        self._emphasis = fold.targets[scaler.source] / fold.seen.mean(0).clip(0.05).sqrt() / self._reach
        self._emphasis /= typical_weight
        self._emphasis[p:] *= category_emphasis
        levels: Any = [scaler.centre[p:], scaler.spread[p:]]
        self._shares: Any = torch.stack(levels)

    def network(self, values: list[Any]) -> Network:
        layers = len(values) // 2
        return Network(tuple(values[:layers]), tuple(values[layers:-1]), values[-1], 0.5 * self._reach, self._shares)

    def __call__(self, values: list[Tensor], batch: Batch) -> Tensor:
        numbers, chances = self.network(values).forward(batch.prefills, self._scaler)
        weights, p = batch.scored * self._emphasis, self._scaler.numbers
        total = torch.nn.functional.huber_loss(numbers, batch.truth[:, :p], "none", HUBER).mul(weights[:, :p]).sum()
        if p < self._scaler.features:
            is_level = batch.truth[:, p:] * self._shares[1] + self._shares[0]
            total = total - ((chances + 1e-6).log() * (is_level * weights[:, p:])).sum()
        return total / batch.truth.shape[0]


def train_autoencoder(
    prefiller: Prefiller, fold: TrainingFold, recipe: Recipe, seed: int, device: str, advance: Callable[[], object]
) -> Network:
    """The averaged weights that did best on the fold's hidden cells."""
    prefiller, given = to_torch((prefiller, replace(fold, weights=fold.weights / fold.weights.mean())), device)
    features = prefiller.scaler.features
    few = slice(max(CHECK_CELLS // features, 200))
    check = Batch(prefiller(given.z[few], given.seen[few]), given.z[few], given.hidden[few] * given.weights[few, None])
    loss = _Objective(prefiller.scaler, given, check, recipe.category_emphasis)

    starts = _start(check.prefills.inputs.shape[1], features, recipe, seed)
    vectors = [*(torch.zeros(matrix.shape[1]) for matrix in starts), torch.full((2, features), 0.5)]
    threads = 2 if device == "cpu" and recipe.width > ONE_THREAD_WIDTH else 1
    feed = partial(
        batches,
        prefiller,
        given.z,
        given.seen,
        given.weights,
        recipe.batch_rows // threads,
        recipe.category_emphasis > 1,
    )
    feeds = [feed(seed * threads + at) for at in range(threads)]
    best = [start.to(device) for start in (*starts, *vectors)]
    lowest, best_step, interval = float("inf"), 0, max(recipe.steps // CHECKS, 1)
    with closing(descend(starts, vectors, loss, feeds, recipe.steps, device)) as averages:
        for step, average in enumerate(averages, 1):
            advance()
            if step % interval == 0 or step == recipe.steps:
                if (error := float(loss(average, check))) <= lowest:
                    best, lowest, best_step = [mean.clone() for mean in average], error, step
                elif step > 1.5 * best_step + 3 * interval:
                    break
    return to_numpy(loss.network(best))


def _start(inputs: int, features: int, recipe: Recipe, seed: int) -> list[Tensor]:
    """At first the network reads the pre-fill alone and outputs nothing, so training starts from the pre-fill."""
    generator = torch.Generator().manual_seed(seed)
    sizes, gains = [features, *[recipe.width] * (2 * recipe.blocks + 1), features], [1, *[1, 0.3] * recipe.blocks, 0]
    first, *rest = (
        torch.randn(size, generator=generator) * gain / size[0] ** 0.5
        for size, gain in zip(pairwise(sizes), gains, strict=True)
    )
    return [torch.vstack([first, torch.zeros(inputs - features, recipe.width)]), *rest]
