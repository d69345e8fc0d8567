"""Shampoo (Gupta, Koren and Singer, 2018). It needs about half the rows that Adam does to train the autoencoder."""

from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial, reduce
from typing import TypeVar

import torch
from torch import Tensor

from lsi_spark.numerics.descent import Adam, side_by_side

Batch = TypeVar("Batch")

# Tuned on the small benchmark tables.
MATRIX_RATE, VECTOR_RATE = 0.022, 0.02
MOMENTUM, MEMORY = 0.87, 0.93
POWER = 0.4
DECAY = 0.045
MAX_DENSE_SIDE = 400
REFRESH_STEPS = 40


def descend(
    first_matrices: Sequence[Tensor],
    first_vectors: Sequence[Tensor],
    loss: Callable[[list[Tensor], Batch], Tensor],
    feeds: Sequence[Iterator[Batch]],
    steps: int,
    device: str,
) -> Generator[list[Tensor], None, None]:
    """After each step, the running averages of the matrices and then of the vectors. Each feed has its own thread."""
    matrices = [Shampoo(matrix.to(device, copy=True).requires_grad_()) for matrix in first_matrices]
    vectors = Adam([vector.to(device) for vector in first_vectors])
    parameters, layers = [*(matrix.weight for matrix in matrices), *vectors.parameters], len(matrices)

    def gradients(feed: Iterator[Batch]) -> tuple[Tensor, ...]:
        return torch.autograd.grad(loss(parameters, next(feed)), parameters, materialize_grads=True)

    def update(layer: int, shards: list[tuple[Tensor, ...]], rate: float) -> None:
        matrices[layer].apply(reduce(torch.add, (shard[layer] for shard in shards)), MATRIX_RATE * rate)

    average = [parameter.detach().clone() for parameter in parameters]
    with side_by_side(len(feeds)) as each:
        for step in range(1, steps + 1):
            shards, rate = each(gradients, feeds), min(step / 20, 1, 2 * (1 - step / steps) + 0.02)
            each(partial(update, shards=shards, rate=rate), range(layers))
            vectors.apply(
                [reduce(torch.add, parts) for parts in list(zip(*shards, strict=True))[layers:]], VECTOR_RATE * rate
            )
            for mean, parameter in zip(average, parameters, strict=True):
                mean.lerp_(parameter.detach(), min(1, max(10 / step, 0.01)))
            yield average


class Shampoo:
    """Steps for one weight matrix, whitened on both sides by the gradient's recent covariance."""

    def __init__(self, weight: Tensor) -> None:
        self.weight, self._mean, self._steps = weight, torch.zeros_like(weight), 0
        # A long side keeps only its variances.
        self._covariances = [weight.new_zeros((n, n) if n <= MAX_DENSE_SIDE else (n, 1)) for n in weight.shape]
        self._whiteners = list(self._covariances)

    def apply(self, gradient: Tensor, rate: float) -> None:
        """`gradient` has the weight's shape, (inputs, outputs)."""
        if self._steps % 2 == 0:
            for covariance, side in zip(self._covariances, (gradient, gradient.T), strict=True):
                latest = side.square().sum(1, keepdim=True) if covariance.shape[1] == 1 else side @ side.T
                covariance.lerp_(latest + 1e-20, 1 - MEMORY)
        if self._steps % REFRESH_STEPS == 0 or self._steps in (2, 6, 14, 30):
            self._whiteners = [_inverse_root(covariance) for covariance in self._covariances]
        self._steps += 1
        # The floor keeps a dead weight's momentum out of the subnormal range, where arithmetic is very slow.
        update = gradient.lerp(self._mean.lerp_(gradient + 1e-15, 1 - MOMENTUM), MOMENTUM)
        left, right = self._whiteners
        update = left * update if left.shape[1] == 1 else left @ update
        update = update * right.T if right.shape[1] == 1 else update @ right
        self.weight.data.mul_(1 - DECAY * rate).sub_(
            update * (rate * min(update.shape) ** 0.5 / (update.norm() + 1e-6))
        )


def _inverse_root(covariance: Tensor) -> Tensor:
    """Of a covariance (n, n), or of its variances alone (n, 1)."""
    if covariance.shape[1] == 1:
        return (covariance / covariance.mean() + 1e-2) ** -POWER
    identity = torch.eye(len(covariance), device=covariance.device)
    values, vectors = torch.linalg.eigh(covariance / covariance.diagonal().mean() + 1e-3 * identity)
    return vectors * values.clip(1e-3) ** -POWER @ vectors.T
