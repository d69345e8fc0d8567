"""When Spark's tasks may read and write Parquet themselves, with pyarrow.

The JVM turns every cell into a row and back, which costs more than filling it. The tasks skip that only where the
result must be the same: plain column types, a mounted disk, and a session that sets no option for files.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from lsi_spark.io.places.locating import is_connect

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_PLAIN_TYPES = {
    *("boolean", "byte", "short", "integer", "long", "float", "double", "decimal"),
    *("string", "date", "timestamp", "timestamp_ntz"),
}
# Encryption, the codec and the calendar are all such options, and only the JVM would obey them.
_FILE_OPTIONS = r"parquet|spark\.sql\.files\."


def suits_tasks(frame: DataFrame) -> bool:
    spark, fields = frame.sparkSession, frame.schema.fields
    return (
        not is_connect(spark)  # its workers may not see the server's disk
        and all(field.dataType.typeName() in _PLAIN_TYPES for field in fields)
        and len({field.name.lower() for field in fields}) == len(fields)
        and spark._jsparkSession.sessionState().newHadoopConf().getValByRegex(_FILE_OPTIONS).isEmpty()
    )
