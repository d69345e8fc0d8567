"""From the file layer to an engine's table, and back."""

from collections.abc import Collection

import pyarrow as pa

from lsi_spark import io
from lsi_spark.engines.local import LocalTable
from lsi_spark.engines.table import Table
from lsi_spark.io.placement import WHOLE
from lsi_spark.settings import Settings


def as_table(source: io.Source) -> Table:
    if isinstance(source.data, pa.Table) and source.spark is None:
        return LocalTable(source.data)
    from lsi_spark.engines.spark.table import SparkTable

    if source.spark is not None:
        return SparkTable.from_arrow(source.spark, source.data)
    table = SparkTable.of(source.data)
    table = table.read_in_tasks(source.splits) if source.splits else table
    table.check_source = source.check_unchanged
    return table


def write_table(
    table: Table,
    path: str,
    settings: Settings,
    overwrite: bool,
    dialect: io.Dialect | None = None,
    distinct: Collection[str] = (),
    added: Collection[str] = (),
    placement: io.Placement = WHOLE,
) -> None:
    data = table.unwrap()
    spark = None if isinstance(data, pa.Table) else data.sparkSession
    if io.is_package_file(path, settings.output_format):
        data = pa.table(table.collect().columns, table.schema)  # the schema has the labels
    io.write(
        data,
        path,
        settings,
        dialect,
        overwrite=overwrite,
        spark=spark,
        distinct=distinct,
        gather=table.gather,
        added=added,
        check_source=table.check_source,
        placement=placement,
    )
