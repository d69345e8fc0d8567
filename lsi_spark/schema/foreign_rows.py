"""A row of units or a second header, which only the columns' roles and missing_codes tell from a record."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.errors import InputError
from lsi_spark.schema.cells import CellFormat, as_mask
from lsi_spark.schema.layout import Layout


def refuse_foreign_rows(sample: pa.Table, layout: Layout, cell_format: CellFormat) -> None:
    """They would be filled as patients, and would shift every other fill."""
    numbers = [c.cells(sample, cell_format) for c in layout.columns if c.kind == "string" and not c.levels]
    if not numbers or len(sample) < 4:
        return
    (words, dashes), counted = np.zeros((2, len(sample)), int), np.zeros(len(sample), bool)
    for cells in numbers:
        counted |= cells.numbers == cells.numbers
        dashes += cells.gaps & ~cells.blanks  # where a row of units has none
        if len(strays := np.flatnonzero(np.isnan(cells.numbers) & ~cells.gaps)):
            words[strays] += ~as_mask(pc.match_substring_regex(cells.array.take(strays), r"^\s*[<>≤≥]"))
    if ((words > 0) & (words + dashes >= max(2, len(numbers) / 2)) & ~counted).sum() == 1:
        raise InputError(
            "One row has words and no numbers in the number columns, as a row of units or a second header does. "
            "Remove it, or list its words in missing_codes if they mean missing."
        )
