"""The methods, by name. Each is imported on first use, so that `--help` is quick."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lsi_spark.methods.description import Method

_DESCRIPTIONS = {
    "lsi": "lsi.method.LSI",
    "lsi-paper": "paper.LSI_PAPER",
    "mean": "baselines.MEAN",
    "median": "baselines.MEDIAN",
    "mode": "baselines.MODE",
    "linear": "linear.LINEAR",
    "multiple-regression": "multiple_regression.MULTIPLE_REGRESSION",
    "knn": "knn.KNN",
    "em": "em.EM",
}
METHODS = tuple(_DESCRIPTIONS)


def describe(name: str) -> "Method":
    module, _, constant = _DESCRIPTIONS[name].rpartition(".")
    return getattr(import_module(f"{__name__}.{module}"), constant)
