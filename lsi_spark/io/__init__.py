"""Tables and saved models, to and from files. With `spark=None` a table is a pyarrow.Table, else a Spark DataFrame."""

from lsi_spark.io.blobs import read_blob, write_blob
from lsi_spark.io.csv.dialect import Dialect
from lsi_spark.io.destination import Destination
from lsi_spark.io.failures import reported, unlogged
from lsi_spark.io.formats import is_delimited, needs_spark
from lsi_spark.io.packages.writing import is_package_file
from lsi_spark.io.placement import Placement
from lsi_spark.io.reading import Source, is_missing_local, is_small_local, read
from lsi_spark.io.texts import check_text_output, is_remote, read_config, running_session, write_text
from lsi_spark.io.writing import check_output, exists, is_partitioned, plan_write, write

__all__ = [
    "Destination",
    "Dialect",
    "Placement",
    "Source",
    "check_output",
    "check_text_output",
    "exists",
    "is_delimited",
    "is_missing_local",
    "is_package_file",
    "is_partitioned",
    "is_remote",
    "is_small_local",
    "needs_spark",
    "plan_write",
    "read",
    "read_blob",
    "read_config",
    "reported",
    "running_session",
    "unlogged",
    "write",
    "write_blob",
    "write_text",
]
