"""The pre-fill: each gap's conditional mean under a Gaussian, on the linear scale and on the warped one."""

from dataclasses import dataclass

from lsi_spark.numerics.arrays import Tensor, TensorRowsByFeatures, library
from lsi_spark.numerics.gaussian import Gaussian
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.scaling import Scaler


@dataclass(frozen=True)
class Prefills:
    inputs: Tensor  # what the network reads
    linear: Tensor  # (rows, features) the conditional means on the linear scale
    warped: Tensor  # those on the warped scale, brought back to the linear one


@saved_as("prefill")
@dataclass(frozen=True)
class Prefiller:
    scaler: Scaler
    linear: Gaussian
    warped: Gaussian
    waves: int  # periodic features of each number, which let the network tell close values apart

    def __call__(self, z: TensorRowsByFeatures, known: TensorRowsByFeatures) -> Prefills:
        xp, p = library(z), self.scaler.numbers
        linear = self.linear.complete(z, known)
        warped = self.warped.complete(self.scaler.warped(z), known)
        inputs = [warped.clip(-5, 5), 1 - known, xp.tanh((linear[:, :p] - warped[:, :p]) * 0.5) * 2]
        for wave in range(1, self.waves + 1):
            phase, half = warped[:, :p] * (2.0 * wave), known[:, :p] * 0.5
            inputs += [xp.sin(phase) * half, xp.cos(phase) * half]
        return Prefills(xp.hstack(inputs), linear, self.scaler.unwarped(warped))
