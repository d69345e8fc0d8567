"""A long extract, with one row for each event: how its cells are read, and which columns they make."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.errors import InputError
from lsi_spark.numerics.arrays import Array
from lsi_spark.schema.cells import TYPED, CellFormat, Cells, as_mask, plain
from lsi_spark.schema.names import unique_names
from lsi_spark.schema.notation import all_in_digits
from lsi_spark.schema.times import read_times

NUMERIC_SHARE = 0.8  # of a test's results, counting those such as "<1", for it to be a number
KEYS = ["variable", "unit"]
# OMOP's concepts of the domain Meas Value Operator, PCORnet's result modifiers, and the signs themselves.
_OPERATORS = {
    **dict.fromkeys(["4171756", "lt", "<"], "<"),
    **dict.fromkeys(["4171754", "le", "<=", "≤"], "<="),
    **dict.fromkeys(["4172704", "gt", ">"], ">"),
    **dict.fromkeys(["4171755", "ge", ">=", "≥"], ">="),
}
_EXACT_OPERATOR_CONCEPTS = ("0", "4172703")  # unmapped, and "="


@dataclass(frozen=True)
class Extract:
    """The names of an extract's columns. An event's value is the first of `values` that is no gap."""

    patient: str
    time: str
    variable: str
    values: tuple[str, ...]
    units: tuple[str, ...]  # the first that is not blank counts
    operators: tuple[str, ...]  # columns that mark a number as a limit
    cell_format: CellFormat
    time_levels: tuple[str, ...] = ()

    @property
    def column_names(self) -> list[str]:
        return list(dict.fromkeys([self.patient, self.time, self.variable, *self.values, *self.units, *self.operators]))

    def read(self, batch: pa.RecordBatch) -> pd.DataFrame:
        """At most one of `number` and `text` is set. A result such as "<5" has a `limit`. Dates are in hours."""
        # In a list of tests, NA is sodium.
        variable = Cells(batch.column(self.variable), TYPED)
        patient = Cells(batch.column(self.patient), self.cell_format)
        times = read_times(batch, self.time, self.cell_format, self.time_levels)
        columns = {
            "variable": pc.if_else(pa.array(variable.gaps), "", _labels(variable.array)).dictionary_encode(),
            "unit": self._read_units(batch).dictionary_encode(),
            "patient": patient.keys().view(np.int64),
            "time": times,
            "is_dated": ~np.isnan(times) & np.isnan(Cells(batch.column(self.time), self.cell_format).numbers),
            "is_placed": ~patient.gaps & ~variable.gaps,
        }
        number, text, limit = self._read_values(batch)
        values = {"number": number, "text": text, "limit": limit, "is_censored": ~np.isnan(limit)}
        return pa.table(columns | values).to_pandas()

    def _read_values(self, batch: pa.RecordBatch) -> tuple[Array, pa.Array, Array]:
        number = np.full(len(batch), np.nan)
        limit = np.full(len(batch), np.nan)
        text = pa.nulls(len(batch), pa.string())
        for name in reversed(self.values):
            cells = Cells(batch.column(name), self.cell_format, (0,) if _is_concept_column(name) else ())
            is_label = cells.kind == "boolean" or _is_concept_column(name)
            numbers = np.full(len(batch), np.nan) if is_label else cells.numbers
            low, high = cells.limits
            limits = np.where(np.isinf(low), high, low)
            words = pc.if_else(pa.array(np.isnan(numbers)), _labels(cells.array), None)
            if self.cell_format.decimal == ",":  # the wide table's numbers have a point, so its limits must too
                pointed = pc.replace_substring(pc.replace_substring(words, ".", ""), ",", ".")
                words = pc.if_else(pa.array(np.isnan(limits)), words, pointed)
            # A numeric column often holds just the 5 of a later column's "<5".
            is_skipped = cells.gaps | np.isclose(numbers, limit, rtol=1e-6, atol=0)
            number = np.where(is_skipped, number, numbers)
            limit = np.where(is_skipped, limit, limits)
            text = pc.if_else(pa.array(is_skipped), text, words)
        for name in self.operators:
            signs = self._read_signs(batch, name)
            is_limit = as_mask(signs.is_valid()) & ~np.isnan(number)
            text = pc.if_else(pa.array(is_limit), pc.binary_join_element_wise(signs, format_numbers(number), ""), text)
            limit = np.where(is_limit, number, limit)
            number = np.where(is_limit, np.nan, number)
        return number, text, limit

    def _read_signs(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        """Return <, <=, > or >= for each event, or null for an exact result."""
        cells = Cells(batch.column(name), self.cell_format)
        labels = pc.utf8_lower(_format_codes(cells))
        signs = pa.array(_OPERATORS.values()).take(pc.index_in(labels, pa.array(_OPERATORS)))
        is_unknown = ~(cells.gaps | as_mask(signs.is_valid()) | cells.matches(_EXACT_OPERATOR_CONCEPTS))
        if _is_concept_column(name) and is_unknown.any():
            raise InputError(
                f"The column {name!r} has a concept that is none of OMOP's <, <=, =, >= and >, so its result may not "
                "be exact. Map the concept to one of them, or remove those events."
            )
        return signs

    def _read_units(self, batch: pa.RecordBatch) -> pa.Array:
        units = pa.repeat("", len(batch))
        for name in reversed(self.units):
            cells = Cells(batch.column(name), self.cell_format)
            labels = _format_codes(cells)
            is_skipped = cells.gaps
            if _is_concept_column(name):  # 0 is an unmapped unit, which only its source value tells from another
                is_skipped = is_skipped | (cells.matches([0]) & as_mask(pc.not_equal(units, "")))
            units = pc.if_else(pa.array(is_skipped), units, labels)
        return pc.utf8_lower(pc.replace_substring_regex(units, "[ ()]", ""))


def format_numbers(numbers: Array | pa.Array) -> pa.Array:
    return all_in_digits(pc.round(pa.array(numbers, from_pandas=True), 10))


def _is_concept_column(name: str) -> bool:
    return name.lower().endswith("_concept_id")


def _format_codes(cells: Cells) -> pa.Array:
    """pandas writes an integer column that has nulls as 4171756.0."""
    return pc.replace_substring_regex(_labels(cells.array), r"^(\d+)\.0$", r"\1")


def _labels(array: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(plain(array).cast(pa.string()))


def count_events(events: pd.DataFrame) -> pd.DataFrame:
    """For each variable and unit. Those with no patient or no variable are counted under an empty name."""
    counts = {
        "events": 1,
        "numbers": events["number"].notna(),
        "censored": events["is_censored"],
        "words": events["text"].notna() & ~events["is_censored"],
        "dated": events["is_dated"],
        "timeless": events["time"].isna(),
    }
    keys = [events["variable"], events["unit"], events["is_placed"]]
    found = pd.DataFrame(counts).groupby(keys, observed=True).sum().reset_index().astype(dict.fromkeys(KEYS, object))
    return add_counts(
        [found.assign(variable=found["variable"].where(found["is_placed"], "")).drop(columns="is_placed")]
    )


def add_counts(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts).groupby(KEYS, as_index=False).sum()


class Variables(NamedTuple):
    places: pd.Series  # by variable and unit, the position of its column; -1 if it was left out
    columns: pd.DataFrame  # one row for each: its name, its kind, whether it is static, and its counts of events
    left_out: pd.DataFrame  # the same, for the rarest


def plan_variables(counts: pd.DataFrame, taken: Sequence[str], most_columns: int) -> Variables:
    """A kind is number, limited (a number that has results such as "<1", and so stays text), text or count."""
    counts = counts[counts["variable"] != ""]
    measured = counts["numbers"] + counts["censored"]
    units = (
        counts["unit"].where((measured > 0) & (counts["unit"] != "")).groupby(counts["variable"]).transform("nunique")
    )
    counts = counts.assign(split_by=counts["unit"].where(units > 1, ""))
    columns = counts.drop(columns="unit").groupby(["variable", "split_by"]).sum()
    columns = columns.sort_values("events", ascending=False, kind="stable")
    columns, left_out = columns[:most_columns].sort_index(), columns[most_columns:]
    measured = columns["numbers"] + columns["censored"]
    kinds = {
        "count": measured + columns["words"] == 0,
        "text": measured < NUMERIC_SHARE * (measured + columns["words"]),
        "limited": columns["censored"] > 0,
    }
    names = [f"{variable} ({unit})" if unit else variable for variable, unit in columns.index]
    columns = columns.assign(
        name=unique_names([*taken, *names])[len(taken) :], kind=np.select(list(kinds.values()), list(kinds), "number")
    )
    # A number that is ever timed changes over time, so an untimed one is not its value at any other time.
    min_untimed_fraction = np.where(columns["kind"].isin(["text", "count"]), 0.5, 1)
    columns["is_static"] = columns["timeless"] >= min_untimed_fraction * columns["events"]
    places = columns.index.get_indexer(pd.MultiIndex.from_frame(counts[["variable", "split_by"]]))
    return Variables(pd.Series(places, pd.MultiIndex.from_frame(counts[KEYS])), columns.reset_index(), left_out)
