"""Tables for the tests, and one way to run them through either engine."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import lsi_spark
from lsi_spark.engines.local import LocalTable
from lsi_spark.options import checked
from lsi_spark.pipeline.fill import fill_table
from lsi_spark.pipeline.fit import fit_table
from lsi_spark.schema.cells import TYPED

DONOR_METHODS = ("lsi", "lsi-paper", "knn")
QUICK = {"effort": "fast", "progress": False, "max_rounds": 3}


@dataclass
class Engine:
    """Arrow in and Arrow out, so that pandas cannot hide a changed type or a rounded id."""

    spark: Any

    def frame(self, table, partitions=2):
        from lsi_spark.engines.spark.table import SparkTable

        if self.spark.version >= "4":
            return self.spark.createDataFrame(table).coalesce(partitions)
        return SparkTable.from_arrow(self.spark, table).unwrap().coalesce(partitions)

    def fit(self, table, **settings):
        if self.spark:
            return lsi_spark.fit(self.frame(table), **QUICK | settings)
        return lsi_spark.Model(fit_table(LocalTable(table), TYPED, checked(QUICK | settings)))

    def transform(self, model, table):
        if self.spark:
            return collected(model.transform(self.frame(table)))
        return fill_table(model.fitted, LocalTable(table), TYPED).data.collect()

    def counts(self, model, table):
        result = model.run(self.frame(table)) if self.spark else fill_table(model.fitted, LocalTable(table), TYPED)
        return result.summary().counts

    def impute(self, table, **settings):
        return self.transform(self.fit(table, **settings), table)


def collected(frame):
    from lsi_spark.engines.spark.table import SparkTable

    return SparkTable.of(frame).collect()


def correlated(rows, columns=6, missing=0.2, seed=0):
    """(truth, with gaps): columns that share two factors, on very different scales."""
    rng = np.random.default_rng(seed)
    loadings = np.random.default_rng(99).normal(size=(2, columns))
    values = rng.normal(size=(rows, 2)) @ loadings + 0.25 * rng.normal(size=(rows, columns))
    truth = pd.DataFrame(values * 10.0 ** (np.arange(columns) % 4) + 50, columns=[f"x{at}" for at in range(columns)])
    return truth, truth.mask(rng.random(truth.shape) < missing)


def scaled_error(filled, truth, holed):
    """RMSE over the gaps in standard deviations, averaged over the columns. The mean scores about 1."""
    misses = (filled[truth.columns].astype(float) - truth)[holed[truth.columns].isna()]
    return float(((misses**2).mean() ** 0.5 / truth.std()).mean())


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
