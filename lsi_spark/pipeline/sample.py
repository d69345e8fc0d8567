"""How large the sample is, and how the rows that a scan kept become it."""

import numpy as np

from lsi_spark.numerics.arrays import Positions, RowsByColumns
from lsi_spark.numerics.hashing import mix
from lsi_spark.numerics.sample import Sample
from lsi_spark.numerics.twins import find_units
from lsi_spark.schema.cells import CellFormat
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.tally import Scan
from lsi_spark.settings import Settings

SAMPLE_CELLS = {"fast": 1_000_000, "default": 3_000_000, "best": 8_000_000}
# A wide table still gets the fewest rows, until they would pass the most cells.
FEWEST_SAMPLE_ROWS, MOST_SAMPLE_ROWS, MOST_SAMPLE_CELLS = 4000, 100_000, 16_000_000


def sample_size(columns: int, effort: str) -> int:
    fewest = min(FEWEST_SAMPLE_ROWS, MOST_SAMPLE_CELLS // columns)
    return int(np.clip(SAMPLE_CELLS[effort] // columns, fewest, MOST_SAMPLE_ROWS))


def read_sample(
    scan: Scan, layout: Layout, cell_format: CellFormat, settings: Settings
) -> tuple[Sample, RowsByColumns, Positions]:
    """Return the sample, its missing values, and its rows' indices in the scan's table.

    The order is random, is decided by the rows' features, and spreads the copies of a row apart.
    """
    table, weights = scan.sampled
    rows, gaps = layout.read(table, cell_format)
    shuffled = np.argsort(mix(np.arange(len(rows), dtype=np.uint64) + np.uint64(settings.seed << 32)))
    order = rows.canonical_order()[shuffled]
    rows = rows[order]
    values = layout.limited(rows.values) if settings.shareable else rows.values
    return Sample(values, rows.patients, weights=weights[order], units=find_units(rows)), gaps[order], order
