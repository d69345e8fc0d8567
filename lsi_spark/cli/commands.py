"""What each command does once its arguments are checked: files in, files out."""

from argparse import Namespace

from lsi_spark import io
from lsi_spark.cli.filling import impute, transform
from lsi_spark.cli.running import Job, cell_format_of, started
from lsi_spark.diagnostics.evaluate import evaluate_table
from lsi_spark.diagnostics.evaluation import Trial, evaluation_page
from lsi_spark.diagnostics.profile import profile_page, profile_table
from lsi_spark.diagnostics.report.fit_page import fit_page
from lsi_spark.engines.files import as_table, write_table
from lsi_spark.errors import ModelError, SettingsError
from lsi_spark.methods import describe
from lsi_spark.pipeline.fit import fit_table
from lsi_spark.pipeline.pivot import USUAL_COLUMNS, extract_of, pivot_table
from lsi_spark.settings import Settings
from lsi_spark.store.saving import check_destination, model_id, save_model


def run(arguments: Namespace, settings: Settings, given: set[str]) -> None:
    with started(arguments, settings, given) as job:
        COMMANDS[arguments.command](job)


def _fit(job: Job) -> None:
    arguments = job.arguments
    if arguments.donors is None and describe(job.settings.method).may_use_donors(job.settings):
        raise ModelError("Donors are patients' rows. Say where to keep them with --donors PATH, or pass --no-donors.")
    check_destination(arguments.model, arguments.donors, arguments.overwrite, job.spark, (arguments.input,))
    table, cell_format = job.read()
    shares = arguments.donors is False and describe(job.settings.method).donors != "always"
    settings = job.settings.without_donors() if shares else job.settings
    model = fit_table(table, cell_format, settings, announce=job.say)
    table.check_source()
    save_model(model, arguments.model, arguments.donors, arguments.overwrite, job.spark)
    job.outcome.summary = model.summary
    if arguments.record:
        job.outcome.model_id = model_id(io.read_blob(arguments.model, job.spark))
    job.close(model.summary, lambda: fit_page(model, model.summary))


def _evaluate(job: Job) -> None:
    given = job.arguments
    methods = [given.method] if given.method else given.methods.split(",")
    trial = Trial.of(methods, given.mechanism, given.rate, given.per, given.repeats, given.by)
    evaluation = evaluate_table(*job.read(), job.settings, trial)
    job.close(evaluation, lambda: evaluation_page(evaluation))


def _profile(job: Job) -> None:
    profile = profile_table(*job.read(), job.settings)
    job.close(profile, lambda: profile_page(profile))


def _pivot(job: Job) -> None:
    given, source = job.arguments, job.picked(job.open())
    if given.report or given.id:
        raise SettingsError("pivot has no report and no id. Leave out --report and --id.")
    table, columns = as_table(source), (given.patient, given.time, given.variable, given.value.split(","), given.unit)
    extract = extract_of(table.schema, cell_format_of(source), *columns)
    wide, summary = pivot_table(table, extract, given.every, given.combine, given.most_columns or USUAL_COLUMNS)
    job.say(f"Writing {given.output}")
    write_table(wide, given.output, job.settings, given.overwrite, added=wide.schema.names[2:])
    job.close(summary, None)


COMMANDS = {
    "pivot": _pivot,
    "impute": impute,
    "fit": _fit,
    "transform": transform,
    "evaluate": _evaluate,
    "profile": _profile,
}
