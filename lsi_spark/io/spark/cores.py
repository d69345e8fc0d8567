"""How many cores to plan tasks for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lsi_spark.io.places.locating import is_connect

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

ASSUMED_CORES = 8
MOST_AWAITED_CORES = 256  # some platforms set maxExecutors far beyond the cluster's size


def parallelism(spark: SparkSession) -> int:
    """Under dynamic allocation executors come only once tasks wait, so those that are there now are too few."""
    if is_connect(spark):
        return ASSUMED_CORES
    present, conf = spark.sparkContext.defaultParallelism, spark.sparkContext.getConf()
    if conf.get("spark.dynamicAllocation.enabled", "false").lower() != "true":
        return present
    most = conf.get("spark.dynamicAllocation.maxExecutors")
    awaited = int(most) * int(conf.get("spark.executor.cores", "1")) if most else ASSUMED_CORES
    return max(present, min(awaited, MOST_AWAITED_CORES))
