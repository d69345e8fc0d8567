"""The published stacked autoencoder: sigmoid layers, trained one at a time to reconstruct their own input."""

from itertools import pairwise

import numpy as np
import torch

from lsi_spark.numerics.arrays import Array, RowsByFeatures
from lsi_spark.numerics.descent import Adam, to_numpy, to_torch

# The paper gives none of these.
FIRST_STEPS, LATER_STEPS = 300, 30
BATCH_ROWS = 256
MAX_WIDTHS = (64, 32)


class StackedTrainer:
    """Each call goes on from the last one's weights, on the table as it is now filled."""

    def __init__(self, features: int, seed: int) -> None:
        self._generator, self._calls = torch.Generator().manual_seed(seed), 0
        shares = zip((0.75, 0.5), MAX_WIDTHS, strict=True)
        widths = [features, *(int(np.clip(np.ceil(share * features), 2, limit)) for share, limit in shares)]
        self._layers = [Adam([*self._start(a, b), *self._start(b, a)]) for a, b in pairwise(widths)]

    def _start(self, inputs: int, outputs: int) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.randn(inputs, outputs, generator=self._generator) / inputs**0.5, torch.zeros(outputs)

    def train(self, table: RowsByFeatures) -> tuple[Array, ...]:
        """Each layer's encoding weights, with its bias as the last row."""
        x, encoders = to_torch(table), []
        steps, rate = (LATER_STEPS, 0.003) if self._calls else (FIRST_STEPS, 0.03)
        self._calls += 1
        for adam in self._layers:
            encode, encode_bias, decode, decode_bias = adam.parameters
            for _ in range(steps):
                batch = x[torch.randperm(len(x), generator=self._generator)[:BATCH_ROWS]]
                restored = ((batch @ encode + encode_bias).sigmoid() @ decode + decode_bias).sigmoid()
                adam.step((restored - batch).square().mean(), rate)
            x = (x @ encode + encode_bias).sigmoid().detach()
            encoders.append(torch.vstack([encode, encode_bias]))
        return to_numpy(tuple(encoders))
