"""The command line. It imports nothing heavy until the arguments are checked, so --help is quick."""

import argparse
import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from lsi_spark.errors import LsiError, SettingsError
from lsi_spark.methods import METHODS
from lsi_spark.options import checked, from_text
from lsi_spark.version import __version__

PATHS = "a file, a folder or table:NAME"


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="lsi-spark", description="Fill the missing values of a table.")
    root.add_argument("--version", action="version", version=__version__)
    commands = root.add_subparsers(dest="command", required=True)

    def command(name: str, about: str, fits: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        sub.add_argument("--input", required=True, help=PATHS)
        sub.add_argument(
            "--engine", choices=("auto", "spark", "local"), default="auto", help="auto: small local files need no JVM"
        )
        sub.add_argument("--config", metavar="FILE", help="a YAML file of settings")
        sub.add_argument(
            "--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="any setting; the value is YAML"
        )
        sub.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
        sub.add_argument("--summary", metavar="FILE.json", help="also write the result as JSON")
        sub.add_argument("--quiet", action="store_true", help="show no progress")
        sub.add_argument("--where", metavar="SQL", help="read only the rows that meet this condition")
        sub.add_argument("--show-errors", action="store_true", help="show an error in full, though it may quote a row")
        sub.add_argument("--id", metavar="COL", help="the key; with it, Spark need not keep the rows' order")
        sub.add_argument("--report", metavar="FILE.html", help="write an offline report")
        if fits:
            sub.add_argument("--method", help=", ".join(METHODS))
            sub.add_argument("--exclude", metavar="A,B", help="columns to carry through unused")
            sub.add_argument("--seed", type=int)
        return sub

    impute = command("impute", "Fill a table's gaps.")
    fit = command("fit", "Fit a model and save it.")
    transform = command("transform", "Fill a table with a saved model.", fits=False)
    evaluate = command("evaluate", "Hide known cells, and rank methods by how well they restore them.")
    command("profile", "Describe what is missing.")
    for sub in (impute, transform):
        sub.add_argument("--output", required=True, help=PATHS)
        sub.add_argument("--provenance", metavar="PATH", help="also write each fill's donors and weights; needs an id")
        _add_nightly_flags(sub)
    for sub in (impute, fit, transform):
        sub.add_argument("--model", required=sub is not impute, metavar="DIR", help="the saved model's place")
        sub.add_argument("--record", metavar="PATH", help="append a row about this run to a folder or table:NAME")
        donors = sub.add_mutually_exclusive_group()
        donors.add_argument("--donors", metavar="PATH", help="where the donors, which are patients' rows, are kept")
        donors.add_argument(
            "--no-donors", dest="donors", action="store_const", const=False, help="fill from the weights alone"
        )
    evaluate.add_argument("--methods", default="lsi,em,knn,mean", metavar="A,B")
    evaluate.add_argument("--mechanism", help="patterns (the default, if there are gaps), mcar, mar, mnar or stretches")
    evaluate.add_argument("--by", metavar="COL", help="also give the errors in each group of this column")
    evaluate.add_argument("--rate", type=float, default=0.1, help="the share to hide")
    evaluate.add_argument("--per", default="cell", help="cell or row")
    evaluate.add_argument("--repeats", type=int, default=1)
    _add_pivot_flags(command("pivot", "Turn a long extract of events into a wide table.", fits=False))
    return root


def _add_nightly_flags(sub: argparse.ArgumentParser) -> None:
    def names(text: str) -> tuple[str, ...]:
        return tuple(filter(None, text.split(",")))

    sub.add_argument(
        "--mode",
        choices=("append", "merge", "partitions"),
        help="keep the output's rows, and add these; replace those with the same --id; or replace their partitions",
    )
    sub.add_argument("--partition-by", type=names, default=(), metavar="A,B", help="how a new output is laid out")
    sub.add_argument("--history", metavar="SQL", help="which rows outside --where to read for history; default: all")
    sub.add_argument("--fail-on-drift", action="store_true", help="write nothing if the rows are unlike the fit's")
    sub.add_argument("--ignore-drift", type=names, default=(), metavar="A,B", help="columns that may drift")


def _add_pivot_flags(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--output", required=True, help=PATHS)
    for name, about in (("patient", "whose event it is"), ("time", "when"), ("variable", "which test or code")):
        sub.add_argument(f"--{name}", required=True, metavar="COL", help=about)
    sub.add_argument("--value", required=True, metavar="A,B", help="the result: the first of these that is no gap")
    sub.add_argument("--every", metavar="STEP", help="a number in the time's units, or a duration such as 1h")
    sub.add_argument("--unit", metavar="COL", help="a test gets a column for each unit")
    sub.add_argument("--combine", default="mean", help="for a step's repeats: mean, median, first, last, min, max, sum")
    sub.add_argument("--most-columns", type=int, metavar="N", help="keep this many of the commonest variables")
    sub.set_defaults(mode=None)


def given_settings(arguments: argparse.Namespace, config: bytes) -> dict[str, Any]:
    """The config file, then --set, then the flags: each overrides the one before."""
    import yaml

    def parsed(text: str | bytes, source: str) -> Any:
        try:
            return yaml.safe_load(text)
        except yaml.YAMLError as error:
            raise SettingsError(f"{source} is not valid YAML: {error}") from None

    given = parsed(config, arguments.config) or {}
    if not isinstance(given, dict):
        raise SettingsError(f"{arguments.config} must hold lines of the form 'setting: value'.")
    for pair in arguments.set:
        key, equals, value = pair.partition("=")
        if not equals:
            raise SettingsError(f"--set takes KEY=VALUE, not {pair!r}.")
        given[key] = from_text(key, value, partial(parsed, source=f"--set {pair}"))
    flags = {key: getattr(arguments, key, None) for key in ("method", "seed", "id", "exclude")}
    flags = {k: v.split(",") if k in ("id", "exclude") else v for k, v in flags.items() if v is not None}
    return given | flags | ({"progress": False} if arguments.quiet else {})


def _config(arguments: argparse.Namespace, resources: ExitStack) -> bytes:
    """A config at a URI starts the session that the command then uses."""
    from lsi_spark import io
    from lsi_spark.engines.spark.session import spark_session

    if io.is_remote(arguments.config) and arguments.engine != "local":
        resources.enter_context(spark_session(not arguments.quiet))
    return io.read_config(arguments.config)


@contextmanager
def _showing_errors() -> Iterator[None]:
    from lsi_spark.io.failures import SHOW_ERRORS

    before, os.environ[SHOW_ERRORS] = os.environ.get(SHOW_ERRORS, ""), "1"
    try:
        yield
    finally:
        os.environ[SHOW_ERRORS] = before


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    try:
        with ExitStack() as resources:
            if arguments.show_errors:
                resources.enter_context(_showing_errors())
            given = given_settings(arguments, _config(arguments, resources) if arguments.config else b"")
            settings = checked(given)
            from lsi_spark.cli.commands import run

            run(arguments, settings, set(given))
    except LsiError as error:
        print(f"lsi-spark: {error}", file=sys.stderr)
        return 2
    return 0


def command() -> int:
    """`main`, in a process of its own. Collecting garbage among torch's imports would cost a small file a second."""
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


def job(argv: Sequence[str] | None = None, name: str = "impute") -> None:
    """A command on Spark. It exits only on failure: Databricks counts any SystemExit as a failed task."""
    if status := main([name, "--engine", "spark", *(sys.argv[1:] if argv is None else argv)]):
        sys.exit(status)
