"""The imputer as a pyspark.ml Estimator. Saved pipelines name this module, so its path is part of the format."""

import json
from dataclasses import fields
from typing import Any

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import DataFrame

from lsi_spark import api, io
from lsi_spark.errors import ModelError
from lsi_spark.model import Model as FittedModel
from lsi_spark.model import enable_placeholders
from lsi_spark.options import checked
from lsi_spark.settings import FILE_SETTINGS, Settings

_SETTINGS = [field.name for field in fields(Settings) if field.name not in FILE_SETTINGS]


class _ImputerParams(Params):
    """A Param for each setting, under the setting's own name, and `donors`."""

    donors: Param[Any] = Param(
        Params._dummy(), "donors", "where saving puts the donors, which are patients' rows; True: inside; False: none"
    )

    def setParams(self, **params: Any) -> Any:
        checked(self._settings() | {key: value for key, value in params.items() if key != "donors"})
        return self._set(**{key: value for key, value in params.items() if value is not None})

    def _settings(self) -> dict[str, Any]:
        return {name: self.getOrDefault(name) for name in _SETTINGS if self.isSet(name)}

    def write(self) -> MLWriter:
        return _Writer(self)


for _name in _SETTINGS:
    setattr(_ImputerParams, _name, Param(Params._dummy(), _name, f"the setting {_name}"))


class LSIImputer(_ImputerParams, Estimator["LSIImputerModel"], DefaultParamsReadable["LSIImputer"], MLWritable):
    """`LSIImputer(method="lsi", id="row_id", donors="/secure/donors")` imputes the columns in place.

    Where `lsi_spark.impute` leaves a null because a column does not apply, it writes 0, False or "missing".
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> "LSIImputerModel":
        fitted = LSIImputerModel(enable_placeholders(api.fit(dataset, **self._settings())))
        return self._copyValues(fitted._resetUid(self.uid))


class LSIImputerModel(_ImputerParams, Model, MLReadable["LSIImputerModel"], MLWritable):
    """`model` is the `lsi_spark.Model` inside."""

    def __init__(self, model: FittedModel) -> None:
        super().__init__()
        self.model = model

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self.model.transform(dataset)

    @classmethod
    def read(cls) -> "_ModelReader":
        return _ModelReader()


class _Writer(MLWriter):
    def __init__(self, stage: _ImputerParams) -> None:
        super().__init__()
        self._stage = stage

    def save(self, path: str) -> None:
        """MLWriter's own overwrite reaches for the JVM, which Spark Connect lacks."""
        stage, spark = self._stage, self.sparkSession
        io.check_output([], path, self.shouldOverwrite, spark)
        if isinstance(stage, LSIImputerModel):
            donors = stage.getOrDefault("donors") if stage.isSet("donors") else None
            stage.model.save(
                f"{path}/model", f"{path}/donors" if donors is True else donors, self.shouldOverwrite, spark
            )
        line = spark.createDataFrame([(DefaultParamsWriter._get_metadata_to_save(stage, spark),)], "value string")
        line.coalesce(1).write.mode("overwrite").text(f"{path}/metadata")


class _ModelReader(MLReader["LSIImputerModel"]):
    def load(self, path: str) -> LSIImputerModel:
        spark = self.sparkSession
        if not io.exists(f"{path}/metadata", spark):
            raise ModelError(f"{path} is not a saved LSIImputerModel, or is half-written.")
        metadata = json.loads(spark.read.text(f"{path}/metadata").collect()[0][0])
        # Donors that were saved inside have moved with the folder.
        donors = f"{path}/donors" if metadata["paramMap"].get("donors") is True else None
        stage = LSIImputerModel(api.load(f"{path}/model", donors, spark))._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(stage, metadata)
        return stage
