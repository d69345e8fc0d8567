"""Compare a table's rows with the fit's: inside a fill's pass, or in a short pass ahead of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lsi_spark.drift import NO_REFERENCE, Drift
from lsi_spark.engines.table import Table, schema_with
from lsi_spark.errors import ModelError
from lsi_spark.pipeline.imputer import Imputer
from lsi_spark.pipeline.scan import Scanned
from lsi_spark.schema.cells import CellFormat
from lsi_spark.schema.reference import Reference, learn_reference
from lsi_spark_udfs import comparing
from lsi_spark_udfs.counting import add_counts


def reference_of(seen: Scanned) -> Reference:
    layout = seen.history.layout if seen.history else seen.layout
    return learn_reference(layout, seen.settings.time, *seen.scan.sampled, seen.cell_format)


@dataclass(frozen=True)
class Comparison:
    """A step before a fill, and what its counts say. Where it is not `wanted`, it leaves the table as it is."""

    imputer: Imputer
    cell_format: CellFormat
    wanted: bool

    @property
    def sizes(self) -> dict[str, int]:
        """The column that carries its counts through the fill, and how many those are."""
        return {comparing.SIGN_COUNTS.name: self._reference.size} if self._reference else {}

    def begun(self, table: Table) -> Table:
        if not self._reference:
            return table
        counting = partial(comparing.add_sign_counts, self._reference, self.cell_format)
        return table.map(counting, schema_with(table, [comparing.SIGN_COUNTS]))

    def drift(self, counts: Sequence[int]) -> Drift | None:
        if not self._reference:
            return Drift(measured=False) if self.wanted else None
        copies = len(self.imputer.drawers) or 1  # each draw repeats a row, with the counts that it carries
        return self._reference.drift(np.array(counts) // copies)

    @property
    def _reference(self) -> Reference | None:
        return self.imputer.reference if self.wanted else None


def compare_ahead(imputer: Imputer, table: Table, cell_format: CellFormat) -> Drift:
    """One pass that fills nothing, for a caller who must know before a row is written."""
    if imputer.reference is None:
        raise ModelError(NO_REFERENCE)
    imputer.check_fits(table.schema, cell_format)
    counts = table.fold(partial(comparing.count_signs, imputer.reference, cell_format), add_counts)
    return imputer.reference.drift(counts)
