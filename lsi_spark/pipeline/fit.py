"""From a table to a fitted imputer: scan, plan, train, and sum up."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from lsi_spark.engines.table import Table, schema_with
from lsi_spark.methods.description import Study, Training
from lsi_spark.methods.table_rows import TableRows
from lsi_spark.pipeline.applicability import fit_applicability
from lsi_spark.pipeline.design import for_roles
from lsi_spark.pipeline.drift import reference_of
from lsi_spark.pipeline.fitted import Fitted, TrainingRows
from lsi_spark.pipeline.imputer import Imputer, check_added_names
from lsi_spark.pipeline.plan import plan_fit
from lsi_spark.pipeline.scan import Scanned, scan_patients, scan_table
from lsi_spark.pipeline.summing_up import summarize
from lsi_spark.pipeline.train import train
from lsi_spark.schema.applicability.keep_empty import NullCondition
from lsi_spark.schema.cells import INTERNAL, CellFormat
from lsi_spark.schema.history import ELAPSED
from lsi_spark.schema.roles import check_width
from lsi_spark.settings import Settings
from lsi_spark.summary import ColumnSummary
from lsi_spark_udfs.casting import with_empty_columns


def fit_table(
    table: Table,
    cell_format: CellFormat,
    settings: Settings,
    only_itself: bool = False,
    announce: Callable[[str], None] = lambda stage: None,
    null_conditions: tuple[NullCondition, ...] | None = None,
) -> Fitted:
    """With `only_itself`, the model will fill no other table, so one with no gaps needs no training.

    `null_conditions` are those that an earlier fit compiled from the same `keep_empty` setting.
    """
    _check(table, settings)
    announce("Scanning")
    seen = (scan_patients if settings.patient else scan_table)(table, cell_format, settings)
    announce("Fitting")
    applicability_fit = fit_applicability(seen, null_conditions)
    sample = replace(seen.sample, null_mask=applicability_fit.null_mask)
    shape = seen.layout.shape
    has_gaps = any(column.gaps for column in seen.columns if column.filled)
    all_rows = TableRows(seen.table.select(_read_names(seen)), seen.layout, cell_format, settings.shareable)
    study = _study(seen, fills_other_rows=not only_itself)
    training = Training(sample, shape, seen.scan.rows, settings, table.kmeans, seen.observed_cells, all_rows, study)
    plan = plan_fit(training, has_work=(has_gaps or not only_itself) and bool(shape.targets.any()))
    trained = train(plan, replace(training, budget=plan.budget), seen, applicability_fit.applicability)
    parts = trained.fit.filler, trained.drawers, trained.intervals, settings.id, settings.indicators
    imputer = Imputer(seen.layout, seen.history, *parts, trained.series, trained.medians, trained.rules)
    imputer = replace(imputer, applicability=applicability_fit.applicability)
    summary = replace(summarize(table, seen, plan, trained.fit, applicability_fit), rules=trained.rules.in_words())
    imputer = imputer if only_itself else replace(imputer, reference=reference_of(seen))
    return Fitted(imputer, settings, summary, _training_rows(table, seen, settings), sample, seen.scan.complete)


def fit_shareable(fitted: Fitted) -> Fitted:
    """Fitted again on its own rows, so that no part of it describes only a few patients."""
    assert fitted.rows is not None
    before, table, settings = fitted.summary.columns, fitted.rows.table, fitted.settings.without_donors()
    absent = [pa.field(column.name, pa.string()) for column in before if column.name not in table.schema.names]
    table = table.map(partial(with_empty_columns, absent), schema_with(table, absent))
    null_conditions = fitted.imputer.applicability.conditions or None
    again = fit_table(
        table, fitted.rows.cell_format, with_same_roles(settings, before), null_conditions=null_conditions
    )
    by_name = {column.name: column for column in again.summary.columns}
    columns = tuple(column if column.role == "carried" else by_name[column.name] for column in before)
    imputer = replace(again.imputer, writes_placeholders=fitted.imputer.writes_placeholders)
    return Fitted(imputer, settings, replace(again.summary, columns=columns))


def with_same_roles(settings: Settings, columns: Sequence[ColumnSummary]) -> Settings:
    """Settings under which other rows, or these with cells hidden, give each column the role that it has here."""
    roles = {role: tuple(c.name for c in columns if c.role == role) for role in ("number", "category", "carried")}
    return replace(settings, numbers=roles["number"], categories=roles["category"], exclude=roles["carried"])


def _check(table: Table, settings: Settings) -> None:
    """Whatever can be refused before a row is read."""
    names = table.schema.names
    check_width(len(names))
    settings.check_columns(names)
    roles = for_roles(settings)
    filled = sorted({*names} - {*roles.id, *roles.exclude, *roles.predictors, *roles.outcome})
    check_added_names(names, filled, settings.indicators, bool(settings.intervals), settings.draws > 1)
    table.check_workers()


def _study(seen: Scanned, fills_other_rows: bool) -> Study:
    names, history = seen.layout.names, seen.history
    tracked = [history.layout.names[at] for at in history.tracked()] if history else []
    tracked_at, static_at = (
        np.flatnonzero(np.isin(names, part)) for part in (tracked, history.static if history else ())
    )
    whole, elapsed = (
        np.array([c.whole for c in seen.layout.columns]),
        names.index(ELAPSED) if ELAPSED in names else None,
    )
    return Study(
        names, whole, tracked_at, static_at, elapsed, seen.whole_patients if history else None, fills_other_rows
    )


def _read_names(seen: Scanned) -> list[str]:
    wanted = {*seen.layout.names, seen.layout.patient}
    return [name for name in seen.table.schema.names if name in wanted]


def _training_rows(table: Table, seen: Scanned, settings: Settings) -> TrainingRows:
    wanted = {*seen.layout.names, *settings.id, settings.patient, settings.time}
    kept = [name for name in table.schema.names if name in wanted and not name.startswith(INTERNAL)]
    return TrainingRows(table.select(kept), seen.cell_format, seen.scan.rows)
