"""What a fit and a fill will do, each as a value that the summary can show."""

import json
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from lsi_spark.engines.table import Table
from lsi_spark.errors import InputError
from lsi_spark.methods import describe
from lsi_spark.methods.description import Training
from lsi_spark.pipeline.fitted import Fitted
from lsi_spark.settings import METHOD_SETTINGS, Settings

FEWEST_ROWS = 10  # below this there is nothing to learn by gradient
# Donors travel with the function up to this many cells, 16 MB. A stream cannot shuffle, so it takes more.
BROADCAST_CELLS = 2_000_000
STREAM_BROADCAST_CELLS = 8_000_000


@dataclass(frozen=True)
class FitPlan:
    method: str  # the one that will run
    trains: bool
    sample_rows: int
    draws: int
    budget: Any  # the method's own
    notes: tuple[str, ...]  # where this is not what the settings asked for


class Route(StrEnum):
    MODELS = "one map, with no donors"
    BROADCAST = "one map, with the donors in memory"
    SHUFFLE = "rows and donors meet in a shuffle by cluster"
    SELF_SHUFFLE = "each row is encoded once, and meets its donors in a shuffle by cluster"
    FETCH = "the clusters that the rows need are fetched from Spark"
    DRAWS = "one map for all the draws"


@dataclass(frozen=True)
class FillPlan:
    adds_history: bool
    route: Route
    unifies_static: bool
    restores_order: bool


def plan_fit(training: Training, has_work: bool) -> FitPlan:
    settings, sample = training.settings, training.sample
    asked = describe(settings.method)
    method, notes = settings.method, []
    read, defaults = describe(method).reads(settings), Settings()
    if unread := [k for k in METHOD_SETTINGS if k not in read and getattr(settings, k) != getattr(defaults, k)]:
        notes.append(f"These settings have no effect on this run of {settings.method}: {', '.join(unread)}.")
    if not has_work:
        method, notes = "mean", ["There were no gaps to fill, so nothing was trained."]
    elif (
        settings.draws == 1
        and asked.learns_by_gradient
        and (len(sample) < FEWEST_ROWS or len(training.shape.levels) < 2)
    ):
        reason = f"under {FEWEST_ROWS} rows" if len(sample) < FEWEST_ROWS else "only one usable column"
        method, notes = "mean", [f"The table has {reason}, so gaps get the mean or the commonest level."]
    return FitPlan(method, has_work, len(sample), settings.draws, describe(method).budget(training), tuple(notes))


def plan_fill(fitted: Fitted, table: Table, any_order: bool, itself: bool) -> FillPlan:
    imputer, history, route = fitted.imputer, fitted.imputer.history, _route(fitted, table)
    route = Route.SELF_SHUFFLE if itself and route is Route.SHUFFLE else route
    adds_history = bool(history and (history.fields() or history.static)) or imputer.draws_whole_patients
    shuffles = (
        route in (Route.SHUFFLE, Route.SELF_SHUFFLE, Route.FETCH)
        or adds_history
        or (route is Route.DRAWS and not imputer.ids)
    )
    if shuffles and table.is_stream:
        raise InputError(
            "This model needs a shuffle, as its donors are too many to broadcast or it uses patient or draws. "
            "Call model.transform inside writeStream.foreachBatch instead."
        )
    # A frame in memory always gets its order back. Elsewhere that costs a shuffle, which an id makes needless.
    moved = shuffles and not imputer.ids if table.rows_in_memory is None else shuffles or route is Route.DRAWS
    # Chains draw one value for each patient, but a rule then moves it row by row.
    is_drawn_once = imputer.draws_whole_patients and not imputer.output().has_ruled_static
    unifies = bool(history and history.static) and not is_drawn_once
    return FillPlan(adds_history, route, unifies, moved and not any_order)


def _route(fitted: Fitted, table: Table) -> Route:
    if fitted.imputer.drawers:
        return Route.DRAWS
    if (donors := fitted.donors) is None:
        return Route.MODELS
    limit = STREAM_BROADCAST_CELLS if table.is_stream else BROADCAST_CELLS
    are_few = donors.count * len(fitted.imputer.layout.columns) <= limit
    if table.rows_in_memory is None:
        return Route.BROADCAST if are_few else Route.SHUFFLE
    if donors.table.rows_in_memory is None and not are_few:
        return Route.FETCH
    # A shuffle runs its clusters side by side, but the pool is kept from call to call.
    return Route.BROADCAST if table.rows_in_memory * 4 < donors.count else Route.SHUFFLE


def as_data(plan: FitPlan | FillPlan) -> dict[str, Any]:
    """In JSON's types. The notes stand in the summary already."""
    return {key: value for key, value in json.loads(json.dumps(asdict(plan))).items() if key != "notes"}
