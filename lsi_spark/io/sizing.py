"""How much memory a local file would take. Repeated text can shrink a thousandfold on disk, so it is measured."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds

from lsi_spark.io.formats import is_gzip
from lsi_spark.io.parquet.options import open_parquet

_BATCH_ROWS = 500
_BLOCK_BYTES = 4 << 20


def sizes_in_memory(path: Path, format_name: str) -> Iterator[int]:
    """The bytes of one small piece after another, so that the caller can stop at its limit."""
    if format_name == "parquet":
        yield from _parquet_sizes(path)
    elif format_name == "orc":
        batches = ds.dataset(path, format="orc").to_batches(batch_size=_BATCH_ROWS, use_threads=False)
        yield from (batch.nbytes for batch in batches)
    elif is_gzip(path.name):
        with pa.input_stream(path) as stream:
            while block := stream.read(_BLOCK_BYTES):
                yield len(block)
    else:
        yield path.stat().st_size


def _parquet_sizes(path: Path) -> Iterator[int]:
    with open_parquet(str(path)) as file:
        footer = file.metadata
        for group in map(footer.row_group, range(footer.num_row_groups)):
            yield 8 * sum(group.column(at).num_values for at in range(group.num_columns))
        for name in (column.path for column in file.schema if column.physical_type.endswith("BYTE_ARRAY")):
            for batch in file.iter_batches(_BATCH_ROWS, columns=[name], use_threads=False):
                for cells in batch.columns:
                    yield (cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells).nbytes
