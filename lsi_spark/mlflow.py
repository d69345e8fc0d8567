"""Models in MLflow. A logged model names this module as its loader, so its path is part of the format."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

import lsi_spark_udfs
from lsi_spark import api
from lsi_spark.engines.local import LocalTable
from lsi_spark.errors import ModelError
from lsi_spark.model import Model
from lsi_spark.schema.cells import INTERNAL
from lsi_spark.store.saving import save_model
from lsi_spark_udfs.drawing import DRAW

# What a fill imports. torch is not among them, and this package travels as code.
REQUIREMENTS = (
    *("faiss-cpu", "jinja2", "lightgbm", "msgspec", "numpy", "pandas"),
    *("pyarrow", "pyyaml", "scipy", "threadpoolctl", "tqdm"),
)


def log_model(model: Model, name: str = "imputer", donors: bool | None = None, **options: Any) -> Any:
    """Log a model as a pyfunc in the active run, and return MLflow's `ModelInfo`.

    Donors are patients' rows. `donors=True` logs them too, and `donors=False` logs the model fitted again as
    `shareable`. The `options`, such as `signature` and `registered_model_name`, go to `mlflow.pyfunc.log_model`.
    The default signature names the columns of the fit, and MLflow drops any other column before `predict`.
    """
    with _saved(model, donors) as folder:
        code = [str(Path(file).parent) for file in (__file__, lsi_spark_udfs.__file__)]
        own = {"code_paths": code, "pip_requirements": [f"{each}=={metadata.version(each)}" for each in REQUIREMENTS]}
        options = own | {"signature": _build_signature(model)} | options
        return mlflow.pyfunc.log_model(name=name, loader_module=__name__, data_path=folder, **options)


def _build_signature(model: Model) -> ModelSignature:
    """Unity Catalog requires input and output schemas.

    Every column is optional and of any type, and the model checks its own input. MLflow's check would refuse an
    integer column that a missing value has made float, and its error messages quote the rows.
    """
    imputer = model.fitted.imputer
    input_names = [column.name for column in model.summary.columns]
    output = imputer.output()
    added_names = [field.name for column in imputer.layout.columns if column.target for field in output.added(column)]
    if imputer.drawers:
        added_names.append(DRAW)
    output_names = input_names + [name for name in added_names if not name.startswith(INTERNAL)]
    return ModelSignature(_build_schema(input_names), _build_schema(output_names))


def _build_schema(names: list[str]) -> Schema:
    return Schema([ColSpec(AnyType(), name, required=False) for name in names])


def load_model(uri: str) -> Model:
    """The `Model` that was logged at `uri`, for `transform` on Spark and for `run` with its drift."""
    return mlflow.pyfunc.load_model(uri).get_raw_model()


@contextmanager
def _saved(model: Model, donors: bool | None) -> Iterator[str]:
    fitted = model.fitted
    if not isinstance(donors, bool) and (fitted.donors or donors is not None):
        raise ModelError(
            "Donors are patients' rows, and anyone who can read the run could read them. Pass donors=True to log "
            "them, or donors=False to log a shareable model."
        )
    if donors and fitted.donors:  # MLflow uploads from this machine's disk, which executors may not share
        fitted = replace(fitted, rows=replace(fitted.donors, table=LocalTable(fitted.donors.table.collect())))
    with TemporaryDirectory() as scratch:
        folder = f"{scratch}/imputer"
        save_model(fitted, f"file:{folder}/model", f"file:{folder}/donors" if donors else donors, False, None)
        yield folder


@dataclass(frozen=True)
class _Pyfunc:
    model: Model

    def predict(self, rows: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        imputer, spark = self.model.fitted.imputer, sys.modules.get("pyspark")
        if (imputer.history or imputer.drawers) and spark and spark.TaskContext.get():
            raise ModelError(
                "A UDF sees a patient's rows in separate batches, and gives one row for each. With patient or draws, "
                "use lsi_spark.mlflow.load_model(uri).transform(df)."
            )
        return self.model.transform(rows)

    def get_raw_model(self) -> Model:
        return self.model


def _load_pyfunc(path: str) -> _Pyfunc:
    """MLflow calls this by name."""
    return _Pyfunc(api.load(f"file:{path}/model", f"file:{path}/donors"))
