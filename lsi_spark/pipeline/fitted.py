"""What a fit leaves: the imputer, how it came about, and the rows that it came from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lsi_spark.donors.groups import DonorFiller, Pool
from lsi_spark.engines.table import Table
from lsi_spark.errors import ModelError
from lsi_spark.numerics.sample import Sample
from lsi_spark.pipeline.imputer import Imputer
from lsi_spark.pipeline.patients import with_history
from lsi_spark.schema.cells import CellFormat
from lsi_spark.schema.tally import without_blank_rows
from lsi_spark.settings import Settings
from lsi_spark.summary import Summary


@dataclass(frozen=True)
class TrainingRows:
    """Patients' rows, with the columns that the model reads and any that identify them."""

    table: Table
    cell_format: CellFormat
    count: int
    path: str | None = None  # where they were saved or loaded
    fingerprint: dict[str, Any] | None = None  # of the table that was written to `path`


@dataclass(frozen=True)
class Fitted:
    imputer: Imputer
    settings: Settings  # for the report and for fitting again. No fill reads them.
    summary: Summary
    rows: TrainingRows | None = None
    sample: Sample | None = None
    sample_is_table: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """A model that needs no donors is pickled without any patient's row."""
        return self.__dict__ if self.donors else self.__dict__ | {"rows": None, "sample": None}

    @property
    def donors(self) -> TrainingRows | None:
        """The rows that it was fitted on, if its fills use them."""
        return self.rows if isinstance(self.imputer.filler, DonorFiller) else None

    def without_donors(self) -> "Fitted":
        imputer = self.imputer
        if not isinstance(imputer.filler, DonorFiller):
            return self
        if (filler := imputer.filler.without_donors()) is None:
            raise ModelError(
                f"Method {self.summary.method} cannot fill without donors. Give a place for the donor table."
            )
        note = "Without its donors it fills from its weights alone, and the errors here are those with donors."
        summary = replace(self.summary, notes=(*self.summary.notes, note))
        return Fitted(replace(imputer, filler=filler, intervals=imputer.intervals[-1:]), self.settings, summary)

    @cached_property
    def donors_with_history(self) -> TrainingRows:
        assert self.donors is not None
        history = self.imputer.history
        if not history or not history.fields():
            return self.donors
        return replace(self.donors, table=with_history(self.donors.table, history, self.donors.cell_format))

    @cached_property
    def pool(self) -> Pool:
        """The donors in memory. It is kept, with the groups that it has prepared, from one fill to the next."""
        assert isinstance(self.imputer.filler, DonorFiller)
        if self.sample is not None and self.sample_is_table:
            return Pool(self.imputer.filler, self.sample)
        donors = self.donors_with_history
        data = without_blank_rows(donors.table.collect(), donors.cell_format)
        return Pool(self.imputer.filler, self.imputer.layout.read(data, donors.cell_format).rows)
