"""Turn a long extract into a wide table: one pass to count its variables, and one shuffle by patient."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real

import pandas as pd
import pyarrow as pa

from lsi_spark.engines.local import LocalTable
from lsi_spark.engines.table import Table
from lsi_spark.errors import InputError, SettingsError, suggestion
from lsi_spark.schema.cells import CellFormat, Cells, kind_of, plain
from lsi_spark.schema.event_columns import find_operator_columns, find_unit_columns
from lsi_spark.schema.events import Extract, Variables, plan_variables
from lsi_spark.schema.roles import MAX_COLUMNS
from lsi_spark.schema.times import get_time_levels
from lsi_spark_udfs import pivoting

COMBINATIONS = ("mean", "median", "first", "last", "min", "max", "sum")
USUAL_COLUMNS = 2000
COUNT_WORDS = {
    "unplaced": "events name no patient or no variable, and were left out",
    "no_value": "events of measured variables have no value, and were left out",
    "not_numbers": "results of numeric variables are words, and were left out",
    "timeless": "events have no time. Those of a static variable hold in all of their patient's rows, "
    "and the others get a row with a null time",
    "count_columns": "variables never have a value, so their columns count events",
    "text_columns": "variables have text results, of which a step keeps the last",
    "limited_columns": 'numeric variables have results such as "<1", so their columns are text',
    "split_by_unit": "variables come in several units, and have a column for each",
    "rare_variables": "variables are past the limit on columns, which keeps the commonest. Set most_columns for more",
    "rare_events": "events of those variables were left out",
}


@dataclass(frozen=True)
class PivotSummary:
    counts: dict[str, int]  # events, columns, and the keys of COUNT_WORDS
    combine: str

    @property
    def notes(self) -> list[str]:
        return [f"{self.counts[key]:,} {words}." for key, words in COUNT_WORDS.items() if self.counts[key]]

    def to_json(self) -> str:
        return json.dumps(self.counts | {"combine": self.combine}, indent=1)

    def __str__(self) -> str:
        made = f"{self.counts['events']:,} events made {self.counts['columns']:,} columns."
        return "\n".join([f"{made} A step's repeated numbers are combined by {self.combine}.", *self.notes])


def extract_of(
    schema: pa.Schema,
    cell_format: CellFormat,
    patient: str,
    time: str,
    variable: str,
    value: Sequence[str],
    unit: str | None,
) -> Extract:
    """With no `unit`, a column that is named as one is used. So is one that is named as an operator."""
    named = [("patient", patient), ("time", time), ("variable", variable), *(("value", name) for name in value)]
    faults = [
        f"{key} names the column {name!r}, which the table lacks.{suggestion(name, schema.names)}"
        for key, name in (*named, ("unit", unit))
        if name is not None and name not in schema.names
    ]
    if not value or len({name for _, name in named}) < len(named):
        faults.append("patient, time, variable and value must each name a column of its own.")
    SettingsError.raise_all(faults)
    other_names = sorted({*schema.names} - {name for _, name in named})
    return Extract(
        patient=patient,
        time=time,
        variable=variable,
        values=tuple(value),
        units=find_unit_columns(other_names, value, unit),
        operators=find_operator_columns(other_names),
        cell_format=cell_format,
        time_levels=get_time_levels(schema, time),
    )


def pivot_table(
    table: Table, extract: Extract, every: float | str | None, combine: str, most_columns: int
) -> tuple[Table, PivotSummary]:
    if combine not in COMBINATIONS:
        raise SettingsError(f"combine must be one of {', '.join(COMBINATIONS)}, not {combine!r}.")
    if not isinstance(most_columns, int) or not 1 <= most_columns <= MAX_COLUMNS - 2:
        raise SettingsError(f"most_columns must be a whole number from 1 to {MAX_COLUMNS - 2:,}, not {most_columns!r}.")
    step, is_duration = _step(every)
    if step is not None and extract.time_levels:
        raise SettingsError(f"The time column {extract.time!r} is an ordered categorical, so leave out every.")
    table = table.select(extract.column_names)
    counts = table.fold(partial(pivoting.survey, extract), pivoting.merge_surveys)
    if counts is None or (counts["variable"] == "").all():
        raise InputError("The table has no event with both a patient and a variable.")
    variables = plan_variables(counts, [extract.patient, extract.time], most_columns)
    patient, time = (plain(pa.nulls(0, table.schema.field(name).type)).type for name in (extract.patient, extract.time))
    stepped = time if step is None else _step_type(time, step, is_duration, bool(counts["dated"].sum()))
    fields = zip(variables.columns["name"], variables.columns["kind"].map(pivoting.TYPES), strict=True)
    schema = pa.schema([(extract.patient, patient), (extract.time, stepped), *fields])
    pivot = pivoting.Pivot(
        extract=extract,
        places=variables.places,
        kinds=variables.columns["kind"].to_numpy(str),
        is_static=variables.columns["is_static"].to_numpy(bool),
        every=step,
        combine=combine,
        schema=schema,
    )
    events = table.map(
        partial(pivoting.compact, pivot), pa.schema({"patient": patient, "moment": time} | pivoting.COMPACT)
    )
    wide = events.map_groups(partial(pivoting.widen, pivot), schema, ["key"], None)
    if wide.rows_in_memory is not None:
        wide = LocalTable(_restore_time_levels(wide.collect().sort_by([(extract.patient, "ascending")]), extract))
    return wide, PivotSummary(_counts(counts, variables), combine)


def _restore_time_levels(wide: pa.Table, extract: Extract) -> pa.Table:
    """Make an ordered categorical time one again, so that `impute` can order the rows."""
    if not extract.time_levels:
        return wide
    codes = Cells(wide[extract.time], extract.cell_format).level_codes(extract.time_levels)
    indices = pa.array(codes, from_pandas=True).cast(pa.int32())
    return wide.set_column(1, extract.time, pa.DictionaryArray.from_arrays(indices, extract.time_levels, ordered=True))


def _step(every: float | str | None) -> tuple[float | None, bool]:
    """Its length, in hours if it is a duration; and whether it is one."""
    if every is None:
        return None, False
    try:
        is_duration = not isinstance(every, Real) and not re.fullmatch(r"[\d.]+", str(every))
        step = pd.Timedelta(every).total_seconds() / 3600 if is_duration else float(every)
    except ValueError:
        step = 0
    if not 0 < step < float("inf"):
        raise SettingsError(f"every must be a positive number, or a duration such as 1h or 30min, not {every!r}.")
    return step, is_duration


def _step_type(time: pa.DataType, step: float, is_duration: bool, is_dated: bool) -> pa.DataType:
    if is_duration and not is_dated:
        raise SettingsError(
            "The times are plain numbers, so give every as a number in their units, such as 60 for minutes."
        )
    if is_dated and not is_duration:
        raise SettingsError("The times are dates, so give every as a duration, such as 1h or 1d.")
    if is_dated:
        return pa.duration("us") if pa.types.is_duration(time) else pa.timestamp("us", getattr(time, "tz", None))
    return pa.int64() if step == int(step) and kind_of(time) != "float" else pa.float64()


def _counts(counts: pd.DataFrame, variables: Variables) -> dict[str, int]:
    columns, kinds = variables.columns, variables.columns["kind"]
    found = {
        "events": counts["events"].sum(),
        "columns": len(columns),
        "unplaced": counts["events"][counts["variable"] == ""].sum(),
        "no_value": (columns["events"] - columns["numbers"] - columns["censored"] - columns["words"])[
            kinds != "count"
        ].sum(),
        "not_numbers": columns["words"][kinds != "text"].sum(),
        "timeless": columns["timeless"].sum(),
        **{f"{kind}_columns": (kinds == kind).sum() for kind in ("count", "text", "limited")},
        "split_by_unit": columns["variable"][columns["split_by"] != ""].nunique(),
        "rare_variables": len(variables.left_out),
        "rare_events": variables.left_out["events"].sum(),
    }
    return {key: int(count) for key, count in found.items()}
