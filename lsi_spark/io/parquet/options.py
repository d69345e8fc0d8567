"""How pyarrow opens a Parquet file, on the driver and in tasks alike."""

from collections.abc import Collection
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetFile, ParquetWriter


def open_parquet(path: str) -> ParquetFile:
    # Spark writes an instant as INT96, which in pyarrow's own unit overflows after 2262.
    return ParquetFile(path, coerce_int96_timestamp_unit="us", buffer_size=1 << 16)


def parquet_writer(path: Path, schema: pa.Schema, distinct: Collection[str], codec: str = "snappy") -> ParquetWriter:
    """The `distinct` columns get no dictionary."""
    return ParquetWriter(path, schema, compression=codec, use_dictionary=list({*schema.names} - {*distinct}))
