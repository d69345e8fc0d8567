"""The autoencoder's forward pass. It takes the two pre-fills and the mask, and outputs a correction to them."""

from dataclasses import dataclass

from lsi_spark.methods.lsi.prefill import Prefills
from lsi_spark.numerics.arrays import Array, Tensor, library, run_sums, silu
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.scaling import Scaler


@saved_as("network")
@dataclass(frozen=True)
class Network:
    weights: tuple[Array, ...]  # the input layer, two for each residual block, and the output layer
    biases: tuple[Array, ...]
    trust: Array  # (2, features) how much of each pre-fill to start from
    reach: Array  # (features,) the size of a typical correction
    shares: Array  # (2, indicators) each level's centre and spread

    def forward(self, prefills: Prefills, scaler: Scaler) -> tuple[Tensor, Tensor]:
        """The numbers' z-scores and the levels' probabilities."""
        xp, p = library(prefills.inputs), scaler.numbers
        weights, biases = self.weights, self.biases
        hidden = prefills.inputs @ weights[0] + biases[0]
        for at in range(1, len(weights) - 1, 2):
            hidden = hidden + silu(hidden @ weights[at] + biases[at]) @ weights[at + 1]
        correction = (hidden @ weights[-1] + biases[-1]) * self.reach
        start = prefills.linear * self.trust[0] + prefills.warped * self.trust[1]
        if p == scaler.features:
            return start + correction, start[:, p:]
        # The pre-fill's chances can be negative, so they are floored near each level's own share.
        prior = (start[:, p:] * self.shares[1] + self.shares[0]).clip(0, 2) + (0.15 * self.shares[0] + 1e-4)
        odds = prior * xp.exp(correction[:, p:].clip(-20, 20))
        return start[:, :p] + correction[:, :p], odds / run_sums(odds, scaler.source[p:])

    def __call__(self, prefills: Prefills, scaler: Scaler) -> Tensor:
        """Every feature's estimate, standardized."""
        numbers, chances = self.forward(prefills, scaler)
        return library(numbers).hstack([numbers, (chances - self.shares[0]) / self.shares[1]])
