"""Missing-value imputation for wide health-record tables, on Spark or pandas.

Names are imported on first use: executors import this package, and must not pay for torch or pyspark.ml.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lsi_spark.version import __version__ as __version__

if TYPE_CHECKING:
    from lsi_spark.api import evaluate, fit, impute, load, pivot, profile
    from lsi_spark.methods.multiple.pooling import pool, pool_test
    from lsi_spark.ml import LSIImputer, LSIImputerModel
    from lsi_spark.model import Model

__all__ = [
    "LSIImputer",
    "LSIImputerModel",
    "Model",
    "evaluate",
    "fit",
    "impute",
    "load",
    "pivot",
    "pool",
    "pool_test",
    "profile",
]

_HOMES = {
    "LSIImputer": "ml",
    "LSIImputerModel": "ml",
    "Model": "model",
    "pool": "methods.multiple.pooling",
    "pool_test": "methods.multiple.pooling",
}


def __getattr__(name: str) -> Any:
    if name not in __all__ and name != "sklearn":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "sklearn":
        return import_module(f"{__name__}.sklearn")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)
