"""`em`: each gap gets its conditional mean under a multivariate normal that is fitted by EM.

Held-out cells choose a small ridge. A category is one indicator for each level, and gets the highest.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsi_spark.methods.description import DrawsFit, Method, MethodFit, Training, tested_on
from lsi_spark.methods.multiple.bootstrap import fit_drawers
from lsi_spark.methods.multiple.information import missing_information
from lsi_spark.numerics.arrays import Array, blocks
from lsi_spark.numerics.gaussian import Gaussian, fit_gaussians
from lsi_spark.numerics.hashing import mix
from lsi_spark.numerics.holdout import HeldOut, hide_cells
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Filled, Rows
from lsi_spark.numerics.scaling import Scaler, fit_scaler
from lsi_spark.settings import Settings

FIT_CELLS = 1_000_000
SMALL_CELLS = 200_000
SOLVER_STEPS = 20
INFORMATION_ROWS = 5000


@saved_as("em")
@dataclass(frozen=True)
class EmFiller:
    scaler: Scaler
    gaussian: Gaussian

    def complete(self, rows: Rows) -> Array:
        parts = (rows.values[part] for part in blocks(len(rows), self.scaler.features))
        return np.concatenate([self.gaussian.complete(*self.scaler.standardize(part, np.float64)) for part in parts])

    def fill(self, rows: Rows) -> Filled:
        return Filled(self.scaler.restore(self.complete(rows)))


def fit(training: Training) -> MethodFit:
    return MethodFit(*train(training))


def train(training: Training, iterations: int | None = None) -> tuple[EmFiller, HeldOut]:
    scaler, seed = fit_scaler(training.sample, training.shape, robust=False), training.settings.seed
    sample = training.sample.first(max(FIT_CELLS // scaler.features, 5000))
    (hidden,) = hide_cells(sample, training.shape, 1, seed)
    z, known = scaler.standardize(sample.values)
    iterations = iterations or (30 if z.size <= SMALL_CELLS else 8)
    (unseen,), whole = fit_gaussians(
        z, known, sample.weights, [hidden[:, scaler.source].astype(np.float32)], iterations, SOLVER_STEPS, seed
    )
    return EmFiller(scaler, whole), tested_on(sample, hidden, EmFiller(scaler, unseen))


def _words(settings: Settings, facts: Mapping[str, Any]) -> str:
    return "the conditional mean under a multivariate normal distribution fitted by EM"


def _draw(training: Training) -> DrawsFit:
    settings, shape = training.settings, training.shape
    outcome = next((at for at in training.study.places(settings.outcome) if at < shape.numbers), None)
    drawers = fit_drawers(training.sample, shape, outcome, settings.draws, settings.seed)
    words = "a multivariate normal distribution of the transformed variables, fitted by EM to a bootstrap sample"
    products = ", and reweighted by a linear outcome model with two-way interactions" if drawers[0].outcome else ""
    few = training.sample.first(INFORMATION_ROWS)
    completed = [drawer.draw(few, mix(np.arange(len(few), dtype=np.uint64))) for drawer in drawers]
    return DrawsFit(
        drawers, {"draws": words + products, "missing_information": missing_information(completed, few, training)}
    )


EM = Method(fit, _words, draw=_draw)
