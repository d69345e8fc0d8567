"""What differs between classic Spark, Spark Connect and Databricks, and what the engine uses in its place."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from pyspark import AccumulatorParam, TaskContext
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from lsi_spark.donors.kmeans import local_kmeans
from lsi_spark.errors import InputError, PlatformError
from lsi_spark.io.failures import reported
from lsi_spark.io.places.locating import is_connect
from lsi_spark.numerics.arrays import Array, RowsByDimensions
from lsi_spark.version import __version__

KMEANS_ITERATIONS = 10


def partitions(frame: DataFrame) -> int:
    with reported(InputError, "Spark could not read the table"):
        if is_connect(frame.sparkSession):
            return (frame.select(F.spark_partition_id().alias("at")).agg(F.max("at")).collect()[0][0] or 0) + 1
        return max(frame._jdf.queryExecution().toRdd().getNumPartitions(), 1)


def partition(number: str, count: int) -> Column:
    """What to repartition by, so that a row goes to the partition that the SQL expression `number` names."""
    return F.expr(f"element_at(array({','.join(map(str, partition_keys(count)))}), int({number}) + 1)")


def partition_keys(count: int) -> list[int]:
    """For each of `count` partitions, an integer that Spark's hash (32-bit Murmur3, seed 42) sends there."""

    def rotated(bits: Array, by: int) -> Array:
        return bits << np.uint32(by) | bits >> np.uint32(32 - by)

    bits = rotated(np.arange(40 * count, dtype=np.uint32) * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
    bits = (rotated(bits ^ np.uint32(42), 13) * np.uint32(5) + np.uint32(0xE6546B64)) ^ np.uint32(4)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = (bits ^ bits >> np.uint32(shift)) * np.uint32(factor)
    return np.unique(bits.view(np.int32) % count, return_index=True)[1].tolist()


class _ByPartition(AccumulatorParam[dict[int, Any]]):
    """Keyed by partition, so that a task that runs twice counts once."""

    def zero(self, value: dict[int, Any]) -> dict[int, Any]:
        return {}

    def addInPlace(self, value1: dict[int, Any], value2: dict[int, Any]) -> dict[int, Any]:
        value1.update(value2)
        return value1


def _counted(column: str, accumulator: Any, batches: Any) -> Iterator[Any]:
    parts = []
    for batch in batches:
        parts += batch.column(column).drop_null().to_pylist()
        yield batch
    if parts and (task := TaskContext.get()):
        accumulator.add({task.partitionId(): np.sum(parts, axis=0).tolist()})


def counter(spark: SparkSession, column: str) -> tuple[Any, Any]:
    """A batch function that sums a column of integer lists, and the accumulator that gets each partition's sum."""
    accumulator = spark.sparkContext.accumulator({}, _ByPartition())
    return partial(_counted, column, accumulator), accumulator


def kmeans(spark: SparkSession, codes: RowsByDimensions, k: int, seed: int, notes: list[str]) -> Array:
    """MLlib's centres. The codes are one partition, since MLlib seeds its sampling by partition."""
    try:
        from pyspark.ml.clustering import KMeans
        from pyspark.ml.functions import array_to_vector

        # Not a literal: Spark logs and keeps each plan's text. The shuffle spares later passes a Python worker.
        text = spark.createDataFrame([(json.dumps(codes.round(3).tolist()),)], "codes string").repartition(1)
        rows = text.select(F.explode(F.from_json("codes", "array<array<double>>")).alias("code"))
        vectors = rows.select(array_to_vector(F.col("code")).alias("features"))
        # The block solver is quicker, but it crashes when two starting centres are equal.
        model = KMeans(k=max(k, 2), seed=seed, maxIter=KMEANS_ITERATIONS, initMode="random").fit(vectors)
        return np.array(model.clusterCenters())
    except Exception as error:
        if not is_connect(spark):
            raise
        # Spark Connect before 4.0 and some Databricks modes have no MLlib, and each refuses in its own way.
        notes.append(f"MLlib is not available here ({type(error).__name__}), so FAISS ran k-means on the driver.")
        return local_kmeans(codes, k, seed)


def check_workers(spark: SparkSession) -> None:
    """Try the imports on an executor. The probe is pickled by value, so it needs nothing from this package."""
    wanted = __version__

    def probe(batches: Any) -> Iterator[Any]:
        import importlib.util

        import pyarrow as pa

        lacking: list[str] = []
        for module in ("faiss", "lightgbm", "lsi_spark", "lsi_spark_udfs"):
            try:
                if module != "lightgbm":
                    importlib.import_module(module)
                elif not importlib.util.find_spec(module):  # it is slow to import, and not every fit needs it
                    lacking.append(module)
            except ImportError:
                lacking.append(module)
        if not lacking and importlib.import_module("lsi_spark").__version__ != wanted:
            lacking.append(f"version {wanted} of lsi_spark")
        for _ in batches:
            yield pa.RecordBatch.from_pydict({"lacking": [" and ".join(lacking)]})

    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    with reported(PlatformError, f"The executors could not run Python. They need Python {python}, pandas and pyarrow"):
        lacking = spark.range(1, numPartitions=1).mapInArrow(probe, "lacking string").collect()[0][0]
    if lacking:
        raise PlatformError(
            f"The executors lack {lacking}. Install lsi-spark on every node, or ship it with --py-files or --archives "
            "as docs/deployment.md shows."
        )
