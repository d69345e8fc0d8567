"""Checks of the input against the output, which run before the fit and before anything is written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from lsi_spark import io
from lsi_spark.engines.table import Table
from lsi_spark.errors import InputError, OutputError
from lsi_spark.io.formats import DELIMITED, PACKAGE_FORMATS
from lsi_spark.io.packages.limits import check_output_schema, check_output_values
from lsi_spark.io.places.partitions import NULL_KEY
from lsi_spark.io.spark.columns import check_column_names, quoted
from lsi_spark.io.tables.transactions import check_delta_output
from lsi_spark.pipeline.fitted import Fitted
from lsi_spark.schema.cells import CellFormat
from lsi_spark.schema.notation import PLAIN
from lsi_spark.settings import Settings
from lsi_spark_udfs.drawing import DRAW
from lsi_spark_udfs.keys import KeyColumn, count_missing_keys, sum_counts

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def check_output_columns(
    table: Table, destination: io.Destination, settings: Settings, spark: SparkSession | None
) -> None:
    names = table.schema.names
    if destination.format_name in PACKAGE_FORMATS:
        check_output_schema(table.schema, destination.format_name)
        check_output_values(table.collect(), destination.format_name, draw_count=settings.draws)
        return
    if spark is None or destination.format_name == DELIMITED:
        return
    name_counts = Counter(name.lower() for name in names)
    if (clash := next((name for name in names if name_counts[name.lower()] > 1), None)) is not None:
        raise OutputError(f"Spark cannot write the column {clash!r} beside one that differs only by case. Rename one.")
    if settings.draws > 1:
        names = [*names, DRAW]
    if destination.is_update and destination.column_types:
        # Only the fit decides which columns get a companion such as sbp_imputed. The write checks those.
        companions = [
            name
            for name in destination.column_types
            if name.lower() not in name_counts and name.lower().rpartition("_")[0] in name_counts
        ]
        check_column_names([*names, *companions], destination.column_types, destination.path)
    if destination.exists and destination.format_name == "delta":
        with io.reported(OutputError, f"Cannot check the output {destination.path}"):
            check_delta_output(destination, names, spark)
    destination.check_partition_columns(names)


def check_keys_present(
    table: Table, cell_format: CellFormat, destination: io.Destination, settings: Settings, model: Fitted | None
) -> None:
    """Refuse a missing partition or merge key. Imputed or not, it would replace the rows of another key or batch."""
    ids = destination.placement.ids
    partition_columns = destination.get_partition_columns(table.schema.names)
    model_columns = {column.name: column for column in model.imputer.own_layout.columns} if model else {}
    keys = []
    for name in dict.fromkeys([*partition_columns, *ids]):
        column = model_columns.get(name)
        missing_codes = column.missing_codes if column else settings.missing_codes.get(name, ())
        notation = column.notation if column else None
        # A word such as "unknown" can be a site, or part of a composite id. It cannot identify one row.
        keys.append(KeyColumn(name, (*missing_codes, NULL_KEY), PLAIN if ids == (name,) else notation))
    if not keys:
        return
    key_table = table.select([key.name for key in keys])
    missing_counts = key_table.fold(partial(count_missing_keys, keys, cell_format), sum_counts)
    for key, missing_count in zip(keys, missing_counts, strict=True):
        if missing_count:
            raise InputError(
                f"The {'merge' if key.name in ids else 'partition'} key {key.name!r} is missing in {missing_count:,} "
                "of the new rows, and a key is never imputed. Give those rows a value, or leave them out with --where."
            )


def check_ids_unique(rows: DataFrame, ids: Sequence[str]) -> None:
    with io.reported(InputError, "Spark could not read the table"):
        copies = rows.groupBy(*map(quoted, ids)).count().toDF(*ids, "_lsi_copies")
        repeated_count = copies.where("_lsi_copies > 1").selectExpr("sum(_lsi_copies)").collect()[0][0]
    if repeated_count:
        raise InputError(
            f"--mode merge matches rows by {', '.join(ids)}, which is repeated in {repeated_count:,} of the new rows. "
            "Remove the repeats, or name more columns in --id."
        )
