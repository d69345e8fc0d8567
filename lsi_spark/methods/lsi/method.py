"""The description of `lsi`. Training is imported only to train, as it needs torch."""

from collections.abc import Mapping
from typing import Any

from lsi_spark.methods.description import Method, MethodFit, Training
from lsi_spark.methods.lsi import rounds  # noqa: F401 (its parts must be known before a saved model is read)
from lsi_spark.methods.lsi.budget import Budget, plan_budget
from lsi_spark.methods.multiple.method import DrawsBudget, draw_by_chains, plan_draws
from lsi_spark.settings import Settings


def _budget(training: Training) -> Budget | DrawsBudget:
    if training.settings.draws > 1:
        return plan_draws(training)
    from lsi_spark.numerics.descent import choose_device

    return plan_budget(training, choose_device(training.settings.device))


def _fit(training: Training) -> MethodFit:
    from lsi_spark.methods.lsi.training import fit

    return fit(training)


def _reads(settings: Settings) -> tuple[str, ...]:
    if settings.draws > 1:
        return ()
    for_donors = ("k", "gamma", "max_rounds") if settings.allows_donors else ()
    return "device", "autoencoder", "use_donors", *for_donors


def _words(settings: Settings, facts: Mapping[str, Any]) -> str:
    parts = ["Gaussian conditional means"]
    parts += ["a denoising autoencoder"] * ("autoencoder" in facts["blend"])
    parts += ["Gaussian mixtures"] * ("mixture" in facts["blend"])
    parts += ["gradient-boosted trees"] * ("trees" in facts["blend"])
    parts += ["boosted trees on the patient's other records"] * ("series_columns" in facts)
    parts += ["a convolutional network along those records"] * bool(facts.get("series_network"))
    parts += [f"the {facts.get('k')} nearest donors under a learned distance"] * ("k" in facts)
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    return f"a blend, weighted on held-out cells, of {listed}"


LSI = Method(
    _fit,
    _words,
    _reads,
    _budget,
    donors="optional",
    draw=draw_by_chains,
    follows_patients=True,
    learns_by_gradient=True,
)
