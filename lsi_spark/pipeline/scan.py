"""Look at a table once: its counts, a sample, and each column's role."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from lsi_spark.engines.local import LocalTable
from lsi_spark.engines.table import Table
from lsi_spark.methods import describe
from lsi_spark.numerics.arrays import Array
from lsi_spark.numerics.sample import Sample
from lsi_spark.numerics.timeline import Timeline
from lsi_spark.pipeline.design import adjusted, for_roles, update_summaries
from lsi_spark.pipeline.patients import whole_patients, with_history
from lsi_spark.pipeline.sample import read_sample, sample_size
from lsi_spark.schema import disclosure
from lsi_spark.schema.applicability.keep_empty import parse_conditions
from lsi_spark.schema.cells import INTERNAL, CellFormat, kind_of
from lsi_spark.schema.foreign_rows import refuse_foreign_rows
from lsi_spark.schema.history import History, followed_columns, static_columns
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.reservoir import better_odds, measure_long_text
from lsi_spark.schema.roles import check_width, declared_reason, infer
from lsi_spark.schema.rules.declared import get_column_names
from lsi_spark.schema.tally import Scan, ScanPlan
from lsi_spark.schema.value_labels import add_labelled_codes
from lsi_spark.settings import Settings
from lsi_spark.summary import ColumnSummary
from lsi_spark_udfs.scanning import empty_scan, merge_scans, scan_partition

FEWEST_SAMPLED_PATIENTS = 20


@dataclass(frozen=True)
class Scanned:
    table: Table  # with any history
    layout: Layout
    columns: list[ColumnSummary]
    scan: Scan
    cell_format: CellFormat
    settings: Settings
    history: History | None = None

    @property
    def patients(self) -> int:
        """How many the sample has."""
        return max(len(np.unique(self.sample.units)), 1)

    @property
    def observed_cells(self) -> Array:
        """In each of the layout's columns, over the whole table."""
        gaps = dict(zip(self.scan.kept.table.schema.names, self.scan.tally.gaps, strict=True))
        return self.scan.rows - np.array([gaps[name] for name in self.layout.names])

    @cached_property
    def sample(self) -> Sample:
        return self._read[0]

    @property
    def sample_gaps(self) -> Array:
        """(rows, columns) of the sample. A cell such as "clotted" is unknown, and yet no gap."""
        return self._read[1]

    @property
    def sample_order(self) -> Array:
        """The index of each row of `sample` in `scan.sampled`."""
        return self._read[2]

    def whole_patients(self, rows: int) -> tuple[Sample, Timeline]:
        """About that many rows, in order of patient and time."""
        assert self.history is not None
        share, seed = max(rows / max(self.scan.rows, 1), FEWEST_SAMPLED_PATIENTS / self.patients), self.settings.seed
        sample, timeline = whole_patients(self.table, self.layout, self.cell_format, self.history, share, seed)
        return replace(
            sample, values=self.layout.limited(sample.values)
        ) if self.settings.shareable else sample, timeline

    @cached_property
    def _read(self) -> tuple[Sample, Array, Array]:
        return read_sample(self.scan, self.layout, self.cell_format, self.settings)


def scan_table(
    table: Table, cell_format: CellFormat, settings: Settings, by_patient: bool = False, also: str | None = None
) -> Scanned:
    """One pass, and a second if the table has rare columns or much repeated rows that the sample could miss.

    If free text fills the sample's byte limit, the table is scanned again without that text.
    With `by_patient`, the sample holds whole patients. It holds the column `also` even if that is carried through.
    """
    schema = table.schema
    check_width(sum(not name.startswith(INTERNAL) for name in schema.names))
    settings.check_columns(schema.names)
    settings = add_labelled_codes(settings, schema)
    scanned = [field for field in schema if kind_of(field.type) != "nested"]
    condition_names = (
        name for tree in parse_conditions(settings, schema.names).values() for name in get_column_names(tree)
    )
    needed = {settings.patient, settings.time, settings.centre, also, *condition_names}
    unused = frozenset(f.name for f in scanned if declared_reason(f, settings) and f.name not in needed)
    size = settings.sample_rows or sample_size(max(len(scanned) - len(unused), 1), settings.effort)
    plan = ScanPlan(cell_format, settings.missing_codes, size, settings.seed, unused, settings.patient, by_patient)
    narrowed = table.select([field.name for field in scanned])
    scan = _scanned(narrowed, plan)
    used_cells = (scan.rows - scan.tally.gaps) * [field.name not in unused for field in scanned]
    if odds := better_odds(scan.sketch, used_cells, scan.kept):
        scan = _scanned(narrowed, replace(plan, odds=odds))
    layout, columns = infer(schema, scan, cell_format, for_roles(settings))
    if free_text := _find_limiting_text(scan, columns, needed):
        without_text = replace(settings, exclude=(*settings.exclude, *free_text))
        rescanned = scan_table(table, cell_format, without_text, by_patient, also)
        columns = [free_text.get(column.name, column) for column in rescanned.columns]
        return replace(rescanned, columns=columns, settings=settings)
    layout = adjusted(layout, scan, cell_format, settings)
    columns = update_summaries(columns, layout, scan, cell_format)
    if cell_format.text:
        refuse_foreign_rows(scan.sampled[0], layout, cell_format)
    seen = Scanned(table, layout, columns, scan, cell_format, settings)
    return _made_shareable(seen) if settings.shareable else seen


def _find_limiting_text(scan: Scan, columns: list[ColumnSummary], needed: set[str | None]) -> dict[str, ColumnSummary]:
    """The passthrough columns whose long text took the sample to its byte limit, and so cost it rows."""
    if not scan.kept.is_at_byte_limit:
        return {}
    names = measure_long_text(scan.kept.table).keys() - needed
    return {column.name: column for column in columns if column.name in names and column.role == "carried"}


def _scanned(table: Table, plan: ScanPlan) -> Scan:
    scan = table.fold(partial(scan_partition, plan), merge_scans) if table.schema.names else None
    return scan or empty_scan(plan, table.schema)


def _made_shareable(seen: Scanned) -> Scanned:
    layout = disclosure.shareable(seen.layout, seen.sample)
    dropped = {*seen.layout.names} - {*layout.names}
    carried: dict[str, Any] = {"role": "carried", "filled": False, "reason": disclosure.TOO_FEW}
    return replace(
        seen, layout=layout, columns=[replace(c, **carried) if c.name in dropped else c for c in seen.columns]
    )


def scan_patients(table: Table, cell_format: CellFormat, settings: Settings) -> Scanned:
    """A scan whose layout also has each row's history. A table too large for the sample is read a second time."""
    first = scan_table(table, cell_format, settings, by_patient=True)
    static = static_columns(first.layout, first.sample)
    # Chains read a patient's other rows themselves, drawn cells included.
    by_chains = describe(settings.method).draws_by_chains(settings) and settings.looks_ahead
    followed = () if by_chains else followed_columns(first.layout, first.sample, static)
    history = History(first.layout, settings.time, static, followed, settings.looks_ahead, bool(settings.time))
    source = LocalTable(first.scan.sampled[0]) if first.scan.complete else table
    numbers = [column.name for column in first.layout.columns if not column.levels]
    categories = [column.name for column in first.layout.columns if column.levels]
    added = {field.name: kind_of(field.type) == "string" for field in history.fields()}
    source = with_history(source, history, cell_format)
    fixed = replace(
        add_labelled_codes(settings, table.schema),
        numbers=(*numbers, *(name for name, is_category in added.items() if not is_category)),
        categories=(*categories, *(name for name, is_category in added.items() if is_category)),
        predictors=(*settings.predictors, *added),
        exclude=tuple({*source.schema.names} - {*numbers, *categories, *added}),
        id=(),
        outcome=tuple(name for name in settings.outcome if name in source.schema.names),
    )
    second = scan_table(source, cell_format, fixed)
    return replace(
        second, layout=replace(second.layout, tests=first.layout.tests), columns=first.columns, history=history
    )
