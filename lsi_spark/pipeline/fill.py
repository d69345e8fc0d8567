"""Run a fill's plan on a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.donors.groups import DonorFiller
from lsi_spark.engines.local import LocalTable
from lsi_spark.engines.table import ROW_NUMBER, BatchFunction, Table, schema_with
from lsi_spark.errors import ModelError, SettingsError
from lsi_spark.pipeline.drift import Comparison
from lsi_spark.pipeline.fitted import Fitted
from lsi_spark.pipeline.imputer import Imputer
from lsi_spark.pipeline.patients import with_history, with_static_unified
from lsi_spark.pipeline.plan import Route, as_data, plan_fill
from lsi_spark.pipeline.summing_up import summarize_fill
from lsi_spark.schema.cells import INTERNAL, CellFormat, kind_of
from lsi_spark.summary import Summary
from lsi_spark_udfs import drawing, grouping
from lsi_spark_udfs.batching import split_groups
from lsi_spark_udfs.comparing import join_counts
from lsi_spark_udfs.earlier_rows import EARLIER
from lsi_spark_udfs.filling import COUNTS, Output, fill_batches
from lsi_spark_udfs.null_values import clear_inapplicable_values, get_placeholder_schema, write_placeholders
from lsi_spark_udfs.patients import PATIENT_KEY

FETCHED_CELLS = 50_000_000  # 400 MB of donors on the driver at a time


@dataclass(frozen=True)
class Result:
    """A filled table. On Spark, `summary()` costs a pass of its own."""

    data: Any
    summary: Callable[[], Summary]


def fill_table(
    fitted: Fitted,
    table: Table,
    cell_format: CellFormat,
    any_order: bool = False,
    lazily: bool = False,
    itself: bool = False,
    compares: bool = False,
) -> Result:
    """With `lazily`, the caller evaluates the table before its summary. With `itself`, it is the one fitted on."""
    imputer, history = fitted.imputer, fitted.imputer.history
    imputer.check_fits(table.schema, cell_format)
    plan = plan_fill(fitted, table, any_order, itself)
    counted = tuple(
        f.name
        for f in table.schema
        if kind_of(f.type) != "nested" and f.name != EARLIER and not f.name.startswith(INTERNAL)
    )
    if plan.restores_order:
        table = table.numbered()
    comparison = Comparison(imputer, cell_format, compares)
    table = comparison.begun(table)
    if history and plan.adds_history:
        table = with_history(table, history, cell_format, imputer.series)
    output = replace(imputer.output(cell_format), counted=counted)
    table = _filled(fitted, table, output, plan.route)
    if history and plan.unifies_static:
        table = with_static_unified(table, history, output, bool(imputer.drawers))
        if output.has_static_condition:
            table = table.map(partial(clear_inapplicable_values, output), table.schema)
    if columns := imputer.placeholder_columns:
        schema = get_placeholder_schema(columns, table.schema)
        table = table.map(partial(write_placeholders, columns, cell_format), schema)
    sizes = {COUNTS: output.count_size} | comparison.sizes
    table = table.map(partial(join_counts, sizes), table.schema)
    table = table.select([n for n in table.schema.names if n in (COUNTS, ROW_NUMBER) or not n.startswith(INTERNAL)])
    table = table.in_order() if plan.restores_order else table
    table, counts = table.tallied(COUNTS, sum(sizes.values()), lazily)

    def summary() -> Summary:
        found, plans = counts(), fitted.summary.plans | {"fill": as_data(plan)}
        drift = comparison.drift(found[sizes[COUNTS] :])
        return replace(summarize_fill(fitted, counted, found[: sizes[COUNTS]]), plans=plans, drift=drift)

    return Result(table, summary)


def explain_table(fitted: Fitted, table: Table, cell_format: CellFormat) -> Table:
    imputer, ids = fitted.imputer, fitted.imputer.ids
    imputer.check_fits(table.schema, cell_format)
    if not isinstance(imputer.filler, DonorFiller):
        raise ModelError("This model's fills use no donors. Use lsi with use_donors set to always, knn or lsi-paper.")
    if not ids or not set(ids) <= set(table.schema.names):
        raise SettingsError("Donors are named by their id. Fit with the id setting, and keep that column.")
    table = with_history(table, imputer.history, cell_format, imputer.series) if imputer.history else table
    schema = pa.schema([*(table.schema.field(name) for name in ids), *grouping.DONATIONS])
    work = partial(grouping.explain_groups, imputer.output(cell_format), imputer.filler, ids)
    fetches = plan_fill(fitted, table, any_order=True, itself=False).route is Route.FETCH
    return _by_group(fitted, table, cell_format, ids, fetches, work, schema)


def _filled(fitted: Fitted, table: Table, output: Output, route: Route) -> Table:
    filler, schema = fitted.imputer.filler, output.schema(table.schema)
    if route is Route.DRAWS:
        return _drawn(table, output, fitted.imputer)
    if not isinstance(filler, DonorFiller):
        return table.map(partial(fill_batches, output, filler), schema)
    if route is Route.BROADCAST:
        return table.map(partial(fill_batches, output, fitted.pool), schema)
    work = partial(grouping.fill_groups, output, filler)
    if route is Route.SELF_SHUFFLE:
        both = schema_with(table, list(grouping.DONORS))
        routing = partial(grouping.route_both, output.layout, output.cell_format, filler, both.names)
        return table.map(routing, both, nullable=True).map_groups(work, schema, grouping.ORDER, filler.clusters.groups)
    return _by_group(fitted, table, output.cell_format, (), route is Route.FETCH, work, schema)


def _by_group(
    fitted: Fitted,
    table: Table,
    cell_format: CellFormat,
    ids: Sequence[str],
    fetches: bool,
    work: BatchFunction,
    schema: pa.Schema,
) -> Table:
    """Run `work` on each group's donors and recipients."""
    layout, method, donors = fitted.imputer.layout, fitted.imputer.filler, fitted.donors_with_history
    assert isinstance(method, DonorFiller)
    recipients = table.map(
        partial(grouping.route_recipients, layout, cell_format, method), schema_with(table, grouping.ROUTED)
    )
    offered = (donors.table if fetches else table.adopt(donors.table)).map(
        partial(grouping.route_donors, layout, donors.cell_format, method, ids), grouping.DONORS
    )
    if not fetches:
        return recipients.union(offered).map_groups(work, schema, grouping.ORDER, method.clusters.groups)
    group_cells = 2 * (method.clusters.sizes / method.clusters.shards).max() * len(layout.columns)
    rows, parts = recipients.collect(), [schema.empty_table()]
    needed, step = pc.unique(rows[grouping.GROUP]), max(int(FETCHED_CELLS / max(group_cells, 1)), 1)
    for groups in (needed[at : at + step] for at in range(0, len(needed), step)):
        fetched = offered.map(partial(grouping.of_groups, groups.to_pylist()), grouping.DONORS)
        together = LocalTable(rows.filter(pc.is_in(rows[grouping.GROUP], groups))).union(fetched)
        parts.append(together.map_groups(work, schema, grouping.ORDER, len(groups)).collect())
    return LocalTable(pa.concat_tables(parts))


def _drawn(table: Table, output: Output, imputer: Imputer) -> Table:
    """Identical rows must draw independently. Without ids they are first told apart, which takes a shuffle."""
    keying = partial(drawing.add_identity, output.layout, output.cell_format, imputer.ids)
    table = table.map(keying, schema_with(table, [pa.field(drawing.IDENTITY, pa.int64())]))
    if not imputer.ids:
        table = table.map_groups(
            partial(split_groups, key=drawing.IDENTITY, most_rows=1), table.schema, [drawing.IDENTITY], None
        )
    schema = output.schema(table.schema).append(pa.field(drawing.DRAW, pa.int32()))
    work = partial(drawing.draw_batches, output, [drawer.draw for drawer in imputer.drawers])
    if imputer.draws_whole_patients:
        return table.map_groups(partial(work, PATIENT_KEY), schema, [PATIENT_KEY], None)
    return table.map(partial(work, None), schema)
