"""The commands that write a filled table: with a new fit, or from a saved model."""

from dataclasses import replace
from functools import partial

from lsi_spark import io
from lsi_spark.cli.preflight import check_ids_unique, check_keys_present, check_output_columns
from lsi_spark.cli.running import Job, cell_format_of
from lsi_spark.cli.selecting import named_in, with_earlier_rows
from lsi_spark.diagnostics.report.fit_page import fit_page
from lsi_spark.drift import KIND_WORDS, Drift
from lsi_spark.engines.files import as_table, write_table
from lsi_spark.engines.table import Table
from lsi_spark.errors import InputError, SettingsError, suggestion
from lsi_spark.options import explaining
from lsi_spark.pipeline.drift import compare_ahead
from lsi_spark.pipeline.fill import explain_table, fill_table
from lsi_spark.pipeline.fit import fit_table
from lsi_spark.pipeline.fitted import Fitted
from lsi_spark.pipeline.typed_output import with_types
from lsi_spark.schema.cells import CellFormat
from lsi_spark.settings import FILE_SETTINGS, Settings
from lsi_spark.store.saving import model_id, opened
from lsi_spark.summary import Summary
from lsi_spark_udfs.drawing import DRAW
from lsi_spark_udfs.earlier_rows import EARLIER

MODEL_FLAGS = ("donors", "history", "fail_on_drift", "ignore_drift")


def impute(job: Job) -> None:
    arguments = job.arguments
    if arguments.model:
        return transform(job)
    if flags := [flag for flag in MODEL_FLAGS if getattr(arguments, flag)]:
        raise SettingsError(f"--{flags[0].replace('_', '-')} is for a fill from a saved model. Add --model.")
    if arguments.donors is False:
        raise SettingsError("--no-donors is for a saved model. Add --model, or --set use_donors=never.")
    if arguments.provenance and not job.settings.id:
        raise SettingsError("--provenance names donors by their id. Add --id.")
    source = job.picked(job.open(ordered=not job.settings.id))
    settings = explaining(job.settings) if arguments.provenance else job.settings
    table = as_table(source)
    unordered = table if source.unordered is None else as_table(io.Source(source.unordered))
    destination = _plan_output(job, source, unordered, settings, None)
    model = fit_table(unordered, cell_format_of(source), settings, not arguments.provenance, job.say)
    keys = {*destination.get_partition_columns(table.schema.names), *destination.placement.ids}
    if any(column.target and column.name in keys for column in model.imputer.own_layout.columns):
        # The fit may have found more words that mean a missing value.
        check_keys_present(unordered, cell_format_of(source), destination, settings, model)
    _close(job, model, _fill(job, model, table, source, destination))


def transform(job: Job) -> None:
    arguments, model = job.arguments, _saved_model(job)
    imputer, patient = model.imputer, model.imputer.layout.patient
    if arguments.history and not (arguments.where and patient):
        raise SettingsError("--history needs --where, and a model that was fitted with the patient setting.")
    _check_named("--ignore-drift", arguments.ignore_drift, [column.name for column in model.summary.columns])
    whole = job.open(ordered=not imputer.ids and arguments.mode != "merge")
    source = job.picked(whole)
    table = as_table(source)
    imputer.check_fits(table.schema, cell_format_of(source))
    table.check_workers()
    destination = _plan_output(job, source, table, model.settings, model)
    drift = _stop_on_drift(job, model, table, cell_format_of(source)) if arguments.fail_on_drift else None
    if arguments.where and patient:
        where = job.pin_current_time(arguments.where, whole)
        history = arguments.history and job.pin_current_time(arguments.history, whole)
        table = as_table(replace(source, data=with_earlier_rows(whole, where, patient, history).data))
    summary = _fill(job, model, table, source, destination, compares=drift is None)
    _close(job, model, replace(summary, drift=_unexpected(job, summary.drift) if summary.drift else drift))


def _saved_model(job: Job) -> Fitted:
    path = job.arguments.model
    data = io.read_blob(path, job.spark)
    model, job.outcome.model_id = opened(data, path, job.arguments.donors, job.spark), model_id(data)
    # One config can serve the fit and the fills, so only a setting that disagrees is a mistake.
    named = job.given - {*FILE_SETTINGS, "progress", "id"}
    if other := sorted(key for key in named if getattr(job.settings, key) != getattr(model.settings, key)):
        raise SettingsError(f"A saved model keeps its own settings. Leave out: {', '.join(other)}.")
    if model.donors and model.donors.path:
        io.check_output([model.donors.path], job.arguments.output, True, job.spark)
    return model


def _plan_output(job: Job, source: io.Source, table: Table, settings: Settings, model: Fitted | None) -> io.Destination:
    """Raise whatever the output is known to refuse, before a fit or a transform."""
    arguments = job.arguments
    names = table.schema.names
    ids = (job.settings.id or settings.id) if arguments.mode == "merge" else ()
    if arguments.mode == "merge" and not ids:
        raise SettingsError("--mode merge replaces rows by their id. Add --id.")
    _check_named("--id", ids, names)
    _check_named("--partition-by", arguments.partition_by, [*names, DRAW])
    placement = io.Placement(arguments.mode, arguments.partition_by, ids, source.data if arguments.mode else None)
    destination = io.plan_write(arguments.output, job.settings, placement, arguments.overwrite, job.spark)
    check_output_columns(table, destination, settings, job.spark)
    check_keys_present(table, cell_format_of(source), destination, settings, model)
    if ids:
        check_ids_unique(source.data, ids)
    return destination


def _check_named(flag: str, names: tuple[str, ...], columns: list[str]) -> None:
    lacking = [name for name in names if name not in columns]
    SettingsError.raise_all(
        [f"{flag} names the column {name!r}, which the table lacks.{suggestion(name, columns)}" for name in lacking]
    )


def _stop_on_drift(job: Job, model: Fitted, table: Table, cell_format: CellFormat) -> Drift:
    """A transaction commits as its last row is filled, so this cannot wait for the fill's own pass."""
    job.say("Comparing")
    drift = _unexpected(job, compare_ahead(model.imputer, table, cell_format))
    if not drift.findings:
        return drift
    job.outcome.status = "drift"
    _close(job, model, replace(model.summary, drift=drift))
    raise InputError(f"{drift}\nNothing was written. Mend the feed, fit again, or name the columns in --ignore-drift.")


def _unexpected(job: Job, drift: Drift) -> Drift:
    """The columns that pick a night's rows have other values each night."""
    picking = [*job.arguments.partition_by, *named_in(job.arguments.where or "", drift.gaps)]
    return drift.without(picking, {*KIND_WORDS} - {"gaps"}).without(job.arguments.ignore_drift)


def _fill(
    job: Job, model: Fitted, table: Table, source: io.Source, destination: io.Destination, compares: bool = False
) -> Summary:
    arguments, cell_format, fitted_here = job.arguments, cell_format_of(source), not job.arguments.model
    explained = explain_table(model, table, cell_format) if arguments.provenance else None
    placement = destination.placement
    any_order = placement.mode == "merge"  # Iceberg refuses to merge rows that were numbered on the way
    result = fill_table(model, table, cell_format, any_order, lazily=True, itself=fitted_here, compares=compares)
    filled = result.data.without_earlier_rows() if EARLIER in table.schema.names else result.data
    if source.dialect and not io.is_delimited(arguments.output, job.settings.output_format):
        unseen = None if fitted_here else table
        stored_types = destination.column_types if destination.is_update else None
        filled = with_types(filled, unseen, model, cell_format, source.dialect.cell_types, stored_types=stored_types)
    own = set(table.schema.names)
    added = [name for name in filled.schema.names if name not in own]
    if placement.ids and DRAW in added:
        placement = replace(placement, ids=(*placement.ids, DRAW))
    write = partial(write_table, settings=job.settings, overwrite=arguments.overwrite)
    if explained:  # first, since a failure after the output's commit would make a rerun append its rows again
        job.say(f"Writing {arguments.provenance}")
        write(explained, arguments.provenance, added=explained.schema.names)
    job.say(f"Writing {arguments.output}")
    write(
        filled, arguments.output, dialect=source.dialect, distinct=_continuous(model), added=added, placement=placement
    )
    summary = result.summary()
    return replace(summary, notes=(*summary.notes, *(source.dialect.notes if source.dialect else ())))


def _close(job: Job, model: Fitted, summary: Summary) -> None:
    if job.outcome.model_id:
        summary = replace(summary, facts=summary.facts | {"model_id": job.outcome.model_id})
    job.outcome.summary = summary
    job.close(summary, lambda: fit_page(model, summary))


def _continuous(model: Fitted) -> list[str]:
    """The columns in which many fills will each be a new value."""
    summary = model.summary
    gappy = {column.name for column in summary.columns if column.filled and (column.gaps or 0) > 0.05 * summary.rows}
    return [c.name for c in model.imputer.layout.columns if c.name in gappy and not c.levels and not c.whole]
