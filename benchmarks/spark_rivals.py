"""The rivals on Spark, each as a whole job: spark-submit benchmarks/spark_rivals.py mean|iterative IN OUT"""

import sys
from collections.abc import Iterator

import pandas as pd
from pyspark.sql import DataFrame

from lsi_spark.engines.spark.session import spark_session


def mean(table: DataFrame, columns: list[str]) -> DataFrame:
    from pyspark.ml.feature import Imputer

    return Imputer(inputCols=columns, outputCols=columns).fit(table).transform(table)


def iterative(table: DataFrame, columns: list[str]) -> DataFrame:
    from peers import SAMPLED_ROWS, ridge_pipeline

    fitted = ridge_pipeline().fit(table.select(columns).limit(SAMPLED_ROWS).toArrow().to_pandas().to_numpy())

    def fill(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            filled = pd.DataFrame(
                fitted[0].inverse_transform(fitted.transform(frame[columns].to_numpy())), columns=columns
            )
            yield pd.concat([frame[["id"]], filled], axis=1)

    return table.mapInPandas(fill, table.schema)


if __name__ == "__main__":
    rival, source, target = sys.argv[1:]
    with spark_session(progress=False) as spark:
        given = spark.read.parquet(source)
        {"mean": mean, "iterative": iterative}[rival](given, given.columns[1:]).write.parquet(target)
