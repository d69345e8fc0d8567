"""The Python functions. Each takes a Spark or a pandas DataFrame; docs/settings.md lists the settings."""

import logging
from collections.abc import Sequence
from typing import Any, Unpack

import pandas as pd

from lsi_spark.diagnostics.evaluate import evaluate_table
from lsi_spark.diagnostics.evaluation import Trial, evaluation_page
from lsi_spark.diagnostics.profile import Profile, profile_table
from lsi_spark.engines.frames import wrap
from lsi_spark.model import Model, fill_frame
from lsi_spark.options import Options, checked
from lsi_spark.pipeline.fit import fit_table
from lsi_spark.pipeline.fitted import Fitted
from lsi_spark.pipeline.pivot import USUAL_COLUMNS, extract_of, pivot_table
from lsi_spark.schema.cells import TYPED
from lsi_spark.store.saving import load_model

log = logging.getLogger("lsi_spark")


def impute(df: Any, **settings: Unpack[Options]) -> Any:
    """Fill the gaps of `df`, and return the same kind of DataFrame.

    On Spark the fit runs now and may read the table several times. The result is lazy, and nothing is cached.
    For the summary too, use `fit(df).run(df)`.

    >>> import pandas as pd
    >>> impute(pd.DataFrame({"age": [30, None, 50]}), method="mean")["age"].tolist()
    [30.0, 40.0, 50.0]
    """
    chosen, frame = checked(settings), wrap(df)
    return fill_frame(_reported(fit_table(frame.table, TYPED, chosen, only_itself=True)), frame, itself=True).data


def fit(df: Any, **settings: Unpack[Options]) -> Model:
    """Fit a model that can fill `df` or new rows. A Spark `df` stays its donor table, and is read again to fill.

    `df` is a Spark or pandas DataFrame. The keywords are those of `impute`.
    """
    chosen = checked(settings)
    # Donors must not change when the caller later edits their frame.
    frame = wrap(df.copy() if isinstance(df, pd.DataFrame) else df)
    return Model(_reported(fit_table(frame.table, TYPED, chosen)))


def load(path: Any, donors: Any = None, spark: Any = None) -> Model:
    """Open a saved model. `donors` names the donor table's new place, or is False to fill without it.

    `spark` is the session for a path that only Spark can reach, where the active one will not do.
    """
    return Model(load_model(str(path), donors if donors in (None, False) else str(donors), spark))


def evaluate(
    df: Any,
    methods: Sequence[str] = ("lsi", "em", "knn", "mean"),
    *,
    mechanism: str | None = None,
    rate: float = 0.1,
    per: str = "cell",
    repeats: int = 1,
    by_column: bool = False,
    by: str | None = None,
    report: Any = None,
    **settings: Unpack[Options],
) -> pd.DataFrame:
    """Hide known cells, fill them with each method, print the ranking, and return it.

    `mechanism` is patterns, mcar, mar, mnar or stretches. Unset, it is the table's own patterns, or mcar if it has no
    gaps. `rate` is the share of observed cells to hide or, with `per="row"`, the share of rows that lose one.
    `by_column` returns each column's errors in its own units instead, and `by` those of each group in that column.
    `repeats` hides other cells that many times. `report` is a path for an HTML page.
    """
    trial = Trial.of(methods, mechanism, rate, per, repeats, by)
    evaluation = evaluate_table(wrap(df).table, TYPED, checked(settings), trial)
    print(evaluation)
    if report:
        evaluation_page(evaluation).saved(report)
    return evaluation.result(by_column)


def profile(df: Any, **settings: Unpack[Options]) -> Profile:
    """Describe what is missing. Print the result, or let a notebook display it."""
    return profile_table(wrap(df).table, TYPED, checked(settings))


def pivot(
    events: Any,
    *,
    patient: str,
    time: str,
    variable: str,
    value: str | Sequence[str],
    every: float | str | None = None,
    unit: str | None = None,
    combine: str = "mean",
    most_columns: int = USUAL_COLUMNS,
) -> Any:
    """From one row for each event to one for each patient and time, with a column for each `variable`.

    `value` can list several columns, of which the first that is no gap counts. `every` is a number in the time's
    units, or a duration such as "1h", and gives a row for each step of a stay. `combine` is mean, median, first, last,
    min, max or sum, for a step's repeats. A variable gets a column for each `unit`, and the commonest `most_columns`
    are kept. Whatever is left out is counted in a warning. On Spark one pass runs now, and the result is lazy.

    >>> import pandas as pd
    >>> events = pd.DataFrame({"who": 7, "minute": [5, 20, 130], "test": "pH", "result": [7.2, 7.4, 7.5]})
    >>> pivot(events, patient="who", time="minute", variable="test", value="result", every=60).round(1).values.tolist()
    [[7.0, 0.0, 7.3], [7.0, 60.0, nan], [7.0, 120.0, 7.5]]
    """
    frame, values = wrap(events), [value] if isinstance(value, str) else list(value)
    extract = extract_of(frame.table.schema, TYPED, patient, time, variable, values, unit)
    wide, summary = pivot_table(frame.table, extract, every, combine, most_columns)
    for note in summary.notes:
        log.warning(note)
    return frame.as_new(wide)


def _reported(model: Fitted) -> Fitted:
    """Say what the caller would otherwise not see: gaps that stay, and anything used in place of what was asked."""
    settings = model.settings
    declared = {*settings.id, *settings.exclude, *settings.predictors, *settings.outcome, settings.centre}
    left = [c for c in model.summary.columns if c.gaps and not c.filled and c.name not in declared]
    if left:
        log.warning("Gaps stay in: %s.", ", ".join(f"{c.name} ({c.reason})" for c in left[:20]))
    for note in (*model.summary.notes, *model.summary.unknown_errors()):
        log.log(logging.WARNING if settings.progress else logging.INFO, note)
    return model
