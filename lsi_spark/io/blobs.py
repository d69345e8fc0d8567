"""A saved model's bytes, as a folder of Parquet chunks: the one binary form that every Spark session can write."""

from __future__ import annotations

from hashlib import sha256
from typing import TYPE_CHECKING

import pyarrow as pa

from lsi_spark.errors import InputError, ModelError, OutputError
from lsi_spark.io.failures import reported
from lsi_spark.io.formats import table_name
from lsi_spark.io.places.locating import locate
from lsi_spark.io.places.place import LocalPlace
from lsi_spark.io.reading import read
from lsi_spark.io.writing import exists, write
from lsi_spark.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

CHUNK_BYTES = 1 << 20
_PARQUET = Settings(input_format="parquet", output_format="parquet")
_COLUMNS = ["position", "chunk", "sha256"]


def write_blob(data: bytes, path: str, overwrite: bool = False, spark: SparkSession | None = None) -> None:
    checksum = sha256(data).hexdigest()
    rows = [(start, data[start : start + CHUNK_BYTES], checksum) for start in range(0, len(data) or 1, CHUNK_BYTES)]
    try:
        spark = _session_if_needed(path, spark)
        if spark is None:
            chunks = pa.table(list(map(list, zip(*rows, strict=True))), _COLUMNS)
        else:
            chunks = spark.createDataFrame(rows, "position long, chunk binary, sha256 string")
        write(chunks, path, _PARQUET, overwrite=overwrite, spark=spark)
    except (InputError, OutputError) as error:
        raise ModelError(str(error)) from None


def read_blob(path: str, spark: SparkSession | None = None) -> bytes:
    damaged = ModelError(f"{path} is not a saved model, or is half-written or damaged. Save the model again.")
    try:
        spark = _session_if_needed(path, spark)
        if not exists(path, spark):
            raise ModelError(f"There is no saved model at {path}.")
        with reported(InputError, f"Cannot read {path}"):
            chunks = read(path, _PARQUET, spark, ordered=False).data
            if chunks.schema.names != _COLUMNS:
                raise damaged
            rows = chunks.to_pylist() if spark is None else chunks.collect()
    except (InputError, OutputError) as error:
        raise ModelError(f"{damaged} {error}") from None
    data = b"".join(row["chunk"] or b"" for row in sorted(rows, key=lambda row: row["position"] or 0))
    if {row["sha256"] for row in rows} != {sha256(data).hexdigest()}:
        raise damaged
    return data


def _session_if_needed(path: str, spark: SparkSession | None) -> SparkSession | None:
    """The driver's own disk needs no Spark job, and executors may not share it."""
    with reported(OutputError, f"Cannot reach {path}"):
        return None if table_name(path) is None and isinstance(locate(path, spark), LocalPlace) else spark
