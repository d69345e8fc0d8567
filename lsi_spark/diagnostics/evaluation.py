"""What `evaluate` is asked to try, and what it found."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from lsi_spark.diagnostics.report import figures
from lsi_spark.diagnostics.report.page import Page, render
from lsi_spark.errors import SettingsError, suggestion
from lsi_spark.methods import METHODS
from lsi_spark.numerics.amputation import MECHANISMS
from lsi_spark.numerics.sample import FEWEST_PATIENTS

OTHERS = "(others)"


@dataclass(frozen=True)
class Trial:
    methods: tuple[str, ...]
    mechanism: str | None  # None until the table decides
    rate: float
    per: str
    repeats: int
    by: str | None

    @classmethod
    def of(
        cls, methods: Sequence[str], mechanism: str | None, rate: float, per: str, repeats: int, by: str | None
    ) -> "Trial":
        names = tuple(dict.fromkeys([methods] if isinstance(methods, str) else methods))
        mechanism = None if mechanism is None else str(mechanism).lower()
        choices = [
            *(("methods", name, METHODS) for name in names or [""]),
            ("mechanism", mechanism or MECHANISMS[0], MECHANISMS),
            ("per", per, ("cell", "row")),
        ]
        faults = [
            f"{key} must be one of {', '.join(known)}, not {value!r}.{suggestion(str(value), known)}"
            for key, value, known in choices
            if value not in known
        ]
        if not isinstance(rate, float) or not 0 < rate < 1:
            faults.append(f"rate must be a share between 0 and 1, such as 0.1, not {rate!r}.")
        if not isinstance(repeats, int) or not 1 <= repeats <= 100:
            faults.append(f"repeats must be a whole number from 1 to 100, not {repeats!r}.")
        SettingsError.raise_all(faults)
        return cls(names, mechanism, rate, per, repeats, by)

    def __str__(self) -> str:
        share = f"{self.rate:.0%} of {'rows made incomplete' if self.per == 'row' else 'cells hidden'}"
        return f"{share}, mechanism {self.mechanism}, {self.repeats} repeat{'s' * (self.repeats > 1)}"


@dataclass(frozen=True)
class Evaluation:
    trial: Trial
    runs: pd.DataFrame  # one row for each method and repeat; errors are in standard deviations
    columns: pd.DataFrame  # one row for each method, repeat and column; errors are in the column's own units
    groups: pd.DataFrame  # as `runs`, for each group of `trial.by`
    group_columns: pd.DataFrame  # as `columns`, for each of those
    patients: dict[str, int]  # in the sample, with a hidden cell in each column

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """The mean over repeats, best first. With repeats, each measure also has its standard deviation."""
        grouped = self.runs.drop(columns="repeat").groupby("method", sort=False)
        ranking = grouped.mean()
        if self.trial.repeats > 1:
            spreads = grouped.std().drop(columns=["cells", "seconds"]).add_suffix("_sd")
            ranking = ranking.join(spreads)[
                [n for name in ranking for n in (name, f"{name}_sd") if n == name or n in spreads]
            ]
        return ranking.sort_values(["rmse", "accuracy"], ascending=[True, False]).reset_index()

    @cached_property
    def by_column(self) -> pd.DataFrame:
        return self.columns.drop(columns="repeat").groupby(["method", "column"], sort=False).mean().reset_index()

    @cached_property
    def by_group(self) -> pd.DataFrame:
        keys = ["method", self.trial.by]
        return self.groups.drop(columns="repeat").groupby(keys, sort=False).mean().reset_index()

    def result(self, by_column: bool) -> pd.DataFrame:
        if not self.trial.by:
            return self.by_column if by_column else self.ranking
        keys = ["method", self.trial.by, "column"]
        each = self.group_columns.drop(columns="repeat").groupby(keys, sort=False).mean().reset_index()
        return each if by_column else self.by_group

    def to_json(self) -> str:
        tables = {"ranking": self.ranking, "columns": self.by_column} | (
            {"groups": self.by_group} if self.trial.by else {}
        )
        return json.dumps({key: json.loads(table.to_json(orient="records")) for key, table in tables.items()}, indent=1)

    def __str__(self) -> str:
        tables = (
            table.dropna(axis=1, how="all").to_string(
                index=False, float_format="{:.3f}".format, formatters={"cells": "{:,.0f}".format}
            )
            for table in (self.ranking, *([self.by_group] if self.trial.by else ()))
        )
        return f"{self.trial}. Errors are in standard deviations, averaged over columns.\n" + "\n\n".join(tables)


def evaluation_page(evaluation: Evaluation) -> Page:
    ranking, each = evaluation.ranking.dropna(axis=1, how="all"), evaluation.by_column
    each = each[each["column"].map(evaluation.patients) >= FEWEST_PATIENTS]
    errors = each.assign(error=each["rmse"].fillna(1 - each["accuracy"])).pivot(
        index="column", columns="method", values="error"
    )
    overall = ranking["rmse"] if "rmse" in ranking else 1 - ranking["accuracy"]
    return render(
        "evaluation.html",
        trial=evaluation.trial,
        ranking=ranking.drop(columns="cells"),
        overall=figures.bars(
            [(method, error, f"{error:.3f}") for method, error in zip(ranking["method"], overall, strict=True)]
        ),
        groups=_by_group(evaluation, list(ranking["method"])),
        methods=list(ranking["method"]),
        columns=[(name, list(row)) for name, row in errors.reindex(columns=ranking["method"]).iterrows()],
    )


def _by_group(evaluation: Evaluation, methods: list[str]) -> list[tuple[str, list[float]]]:
    """The rows that are in no named group may be a few patients', and are left out."""
    if not evaluation.trial.by:
        return []
    each = evaluation.by_group[evaluation.by_group[evaluation.trial.by] != OTHERS]
    errors = each.assign(error=each["rmse"].fillna(1 - each["accuracy"]))
    table = errors.pivot(index=evaluation.trial.by, columns="method", values="error").reindex(columns=methods)
    return [(name, list(row)) for name, row in table.iterrows()]
