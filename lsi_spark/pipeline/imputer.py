"""Everything that a fill depends on, apart from the patients' rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lsi_spark.donors.groups import DonorFiller
from lsi_spark.errors import InputError, SettingsError, suggestion
from lsi_spark.methods.multiple.chain import Chain
from lsi_spark.methods.series.models import Series
from lsi_spark.numerics.intervals import Intervals
from lsi_spark.numerics.medians import Medians
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Drawer, Filler
from lsi_spark.schema.applicability.model import Applicability
from lsi_spark.schema.cells import TYPED, CellFormat, kind_of
from lsi_spark.schema.history import History
from lsi_spark.schema.layout import NULL_LEVEL, Column, Layout
from lsi_spark.schema.reference import Reference
from lsi_spark.schema.rules.rule import Rules
from lsi_spark_udfs.drawing import DRAW
from lsi_spark_udfs.filling import Output

_FAMILIES = {"integer": "numbers", "float": "numbers", "string": "text", "boolean": "booleans"}


@saved_as("imputer")
@dataclass(frozen=True)
class Imputer:
    layout: Layout
    history: History | None
    filler: Filler | DonorFiller
    drawers: tuple[Drawer, ...]
    intervals: tuple[Intervals, ...]  # for the filler, and last for what is left of it without donors
    ids: tuple[str, ...]
    indicators: bool
    series: Series | None
    medians: Medians | None
    rules: Rules = Rules()  # noqa: RUF009 (frozen); release 0.1 saved none
    reference: Reference | None = None  # for drift. No fill depends on it.
    applicability: Applicability = Applicability()  # noqa: RUF009 (frozen)
    writes_placeholders: bool = False  # into the values that stay null, for a transformer's numeric features

    @property
    def own_layout(self) -> Layout:
        """Of the table's own columns, without those that a patient's history adds."""
        return self.history.layout if self.history else self.layout

    @property
    def draws_whole_patients(self) -> bool:
        return any(isinstance(drawer, Chain) and drawer.space.patients for drawer in self.drawers)

    @property
    def placeholder_columns(self) -> tuple[Column, ...]:
        """The columns in which a value that stays null is replaced with a placeholder."""
        if not self.writes_placeholders:
            return ()
        names = self.applicability.get_target_names(self.layout)
        return tuple(
            column
            for column in self.layout.columns
            if column.null_value is not None or (column.target and column.name in names)
        )

    def output(self, cell_format: CellFormat = TYPED) -> Output:
        static = self.history.static if self.history else ()
        intervals, followed = next(iter(self.intervals), None), self.series.places if self.series else np.zeros(0, int)
        return Output(
            layout=self.layout,
            cell_format=cell_format,
            indicators=self.indicators,
            intervals=intervals,
            static=static,
            medians=self.medians,
            followed=followed,
            rules=self.rules,
            applicability=self.applicability,
        )

    def check_fits(self, schema: pa.Schema, cell_format: CellFormat, as_donors: bool = False) -> None:
        """Raise one error for every column that is missing, or of another kind than when fitted."""
        columns, types = self.own_layout.columns, dict(zip(schema.names, schema.types, strict=True))
        needed = [*(c.name for c in columns), *(other for c in columns for other in c.keep_empty if not as_donors)]
        needed += filter(None, (self.layout.patient, self.history.time if self.history else None))
        needed += [self.layout.tests.variable] if self.layout.tests and not as_donors else []
        needed += () if as_donors else sorted(self.applicability.get_input_names(self.layout))
        needed += self.ids if self.drawers else ()
        faults = [
            f"It lacks the column {name!r}.{suggestion(name, set(types) - set(needed))}"
            for name in dict.fromkeys(needed)
            if name not in types
        ]
        for column in columns:
            kind = kind_of(types.get(column.name, pa.null()))
            if (
                kind != "empty"
                and not cell_format.text
                and not _reads_as(kind, column.kind, {*column.levels} - {NULL_LEVEL})
            ):
                now, then = _FAMILIES.get(kind, f"{kind} values"), _FAMILIES[column.kind]
                faults.append(f"The column {column.name!r} holds {now}, but held {then} when the model was fitted.")
        if faults:
            raise InputError("\n- ".join(["The table does not match the model:", *faults[:20]]))
        filled = (column.name for column in columns if column.target)
        check_added_names(schema.names, filled, self.indicators, bool(self.intervals), bool(self.drawers))


def _reads_as(kind: str, fitted: str, levels: set[str]) -> bool:
    """A model that was fitted on text also reads the numbers or booleans that the text spelled."""
    if _FAMILIES.get(kind) == _FAMILIES[fitted]:
        return True
    if fitted != "string" or kind not in _FAMILIES:
        return False
    if kind == "boolean":
        return bool(levels) and levels <= {"true", "false"}
    return all(level.lstrip("-").isdigit() and level == str(int(level)) for level in levels)


def check_added_names(
    names: Sequence[str], filled: Iterable[str], indicators: bool, intervals: bool, draws: bool
) -> None:
    """No column that a setting adds to those that are `filled` may take the name of one that is there."""
    present, ends = set(names), {"_imputed": "indicators"} if indicators else {}
    ends |= {"_low": "intervals", "_high": "intervals"} if intervals else {}
    added = {name + end: key for name in filled for end, key in ends.items()} | ({DRAW: "draws"} if draws else {})
    SettingsError.raise_all(
        [
            f"{key} would add the column {name!r}, which the table has. Rename it."
            for name, key in added.items()
            if name in present
        ]
    )
