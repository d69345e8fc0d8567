"""What a run did. It holds counts and errors, and never a cell's value."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from lsi_spark.drift import Drift

SHOWN_COLUMNS, SHOWN_RULES = 60, 20
COUNT_WORDS = {
    "kept_empty": "missing values stay null, as their column does not apply to their row",
    "fell_back": "fills found no donor or predictor, and fell back to the model or the mean",
    "unknown_levels": "cells hold a rare or new level: kept, and not used as predictors",
    "not_numbers": "cells of number columns are not finite numbers, and were kept as they are",
    "blank_rows": "rows are blank, and were left so",
    "broke_rules": "rows break a rule in their observed cells, which were left as they are",
    "unkept": "rows have fills that break a rule, as none were found that keep them all",
}


@dataclass(frozen=True)
class ColumnSummary:
    """A column's `name`, `role` and `gaps`; whether it is `filled`, or else the `reason`; and its errors.

    In the summary of a `run`, `gaps` are those of the table that was filled, and `unfilled` of them stay.

    `error`, its `standard_error` and `mean_error` are RMSE in the column's units, or a category's share of wrong
    levels. They come from `held_out_cells`, weighted to resemble the real gaps. They are None where most imputed
    values are in a group that never observes the column, as with `impute_structural` or `centre`; `unseen_by` then
    names the column that defines the group.
    """

    name: str
    role: str  # number, category or carried
    gaps: int | None  # None where the column was not scanned
    filled: bool = False
    reason: str = ""  # why it is not imputed, in any row or in some
    strays: int = 0  # a number's cells that are neither gaps nor finite numbers
    held_out_cells: int = 0
    error: float | None = None
    mean_error: float | None = None  # of filling with the mean, or the commonest level
    # Patients with a gap, counted up to 11, where `patient` is set; and patients with a held-out cell.
    gap_patients: int | None = None
    held_out_patients: int | None = None
    standard_error: float | None = None
    unseen_by: str = ""
    unfilled: int | None = None  # of a fill: the gaps that stay
    evidence: str = ""  # why it has its role, where that is not plain to see


@dataclass(frozen=True)
class Summary:
    """`print` it. Its fields: `method`, `engine`, `rows`, `sample_rows`, `columns`, `facts`, `notes`, `plans`, `rules`.

    That of a `run` also has `counts`: of the cells filled, the fallbacks, and the cells that were kept as they were.
    Its `drift` says [how the rows differ from the fit's](nightly.md#drift).
    """

    method: str
    engine: str
    rows: int
    sample_rows: int
    columns: tuple[ColumnSummary, ...]
    facts: dict[str, Any]  # k, clusters, cluster_sizes, rounds, changes, blend: whichever the method has
    notes: tuple[str, ...]
    counts: dict[str, int] = field(default_factory=dict)  # of a transform: rows, filled, and the keys of COUNT_WORDS
    plans: dict[str, Any] = field(default_factory=dict)  # "fit", and of a transform "fill"
    rules: tuple[str, ...] = ()  # that the fills keep, in words
    drift: Drift | None = None

    @property
    def counted_rows(self) -> int:
        """The rows whose gaps `columns` count: those of a `run`, or else those of the fit."""
        return self.counts.get("rows", self.rows)

    def plan_text(self) -> str:
        """What the fit and the fill were planned to do, as YAML."""
        import yaml

        return yaml.safe_dump(self.plans, sort_keys=False, default_flow_style=None)

    def to_json(self) -> str:
        """All of it, as `--summary` writes it."""
        return json.dumps(asdict(self), indent=1)

    def to_frame(self) -> pd.DataFrame:
        """One row for each column, with the fields of its `ColumnSummary`."""
        return pd.DataFrame(map(asdict, self.columns)).set_index("name")

    def __str__(self) -> str:
        shown = [f"{key}: {self.facts[key]}" for key in ("k", "clusters", "rounds") if key in self.facts]
        lines = [", ".join([f"Method {self.method} on the {self.engine} engine, fitted on {self.rows:,} rows", *shown])]
        if self.counts:
            lines.append(f"Cells filled: {self.counts['filled']:,}. Fallbacks: {self.counts['fell_back']:,}.")
            lines += [f"{self.counts[key]:,} {words}." for key, words in COUNT_WORDS.items() if self.counts[key]]
        lines += [str(self.drift)] if self.drift else []
        parts = (
            self.notes,
            self._guessed(),
            self._skipped(),
            self._list_null_groups(),
            listed_rules(self.rules, self.describe_rule_evidence()),
            self.unknown_errors(),
            self._errors(),
        )
        return "\n".join([*lines, *(line for part in parts for line in part)])

    def describe_rule_evidence(self) -> dict[str, str]:
        """Return each rule's counts as text, by the rule. `facts["rule_evidence"]` has None for a small count."""
        return {
            rule: ", ".join(f"{key} " + ("suppressed" if n is None else f"{n:,}") for key, n in counts.items())
            for rule, counts in self.facts.get("rule_evidence", {}).items()
        }

    def _guessed(self) -> list[str]:
        names: dict[str, list[str]] = {}
        for column in (column for column in self.columns if column.evidence and column.gaps):
            role = column.reason if column.role == "carried" else f"a {column.role}"
            names.setdefault(f"Read as {role}, since {column.evidence}", []).append(column.name)
        return [f"{why}: {_few(columns)}" for why, columns in names.items()]

    def _skipped(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for column in self.columns:
            if not column.filled:
                by_reason.setdefault(column.reason, []).append(
                    column.name + (f" ({column.gaps:,} gaps)" if column.gaps else "")
                )
        lines = [f"Not filled, {reason}: {_few(names)}" for reason, names in by_reason.items()]
        if stay := [f"{c.name} ({c.unfilled:,})" for c in self.columns if c.filled and c.unfilled]:
            lines.append(f"Gaps stay in: {_few(stay)}")
        strays = [f"{column.name} ({column.strays:,})" for column in self.columns if column.strays]
        return [*lines, f"Kept cells that are not finite numbers: {_few(strays)}"] if strays else lines

    def _list_null_groups(self) -> list[str]:
        groups = self.facts.get("structural_groups", ())
        if not groups:
            return []
        lines = ["", "Left null in groups of rows that do not observe the column (impute_structural imputes them):"]
        lines += [
            f"  {group['column']} where {group['condition']}: observed in {group['observed']:,} of {group['rows']:,} "
            f"sampled rows, against {group['other_observed']:,} of {group['other_rows']:,} others"
            for group in groups[:SHOWN_RULES]
        ]
        if len(groups) > SHOWN_RULES:
            lines.append(f"  ... and {len(groups) - SHOWN_RULES:,} more, all in the JSON summary.")
        return lines

    def unknown_errors(self) -> list[str]:
        """A sentence on the columns whose error cannot be known, if there are any."""
        names = [f"{c.name} (by {c.unseen_by})" for c in self.columns if c.unseen_by and c.gaps]
        why = "most of their gaps are in a group of rows that never shows them, so no observed row is like those"
        return [f"The error is unknown for {_few(names)}: {why}."] if names else []

    def _errors(self) -> list[str]:
        columns = sorted((c for c in self.columns if c.filled and c.gaps), key=lambda column: -(column.gaps or 0))
        if not columns:
            return []
        rows = [
            (c.name, c.role, f"{c.gaps:,}", c.error, c.standard_error, c.mean_error) for c in columns[:SHOWN_COLUMNS]
        ]
        table = pd.DataFrame(rows, columns=["column", "role", "gaps", "held-out error", "+/-", "mean's error"])
        table = table.astype(dict.fromkeys(table.columns[3:], float))
        table = table.dropna(axis=1, how="all")
        lines = ["", table.to_string(index=False, float_format="{:.4g}".format, na_rep="-")]
        more = len(columns) - SHOWN_COLUMNS
        return [*lines, f"... and {more:,} more columns, all in the JSON summary."] if more > 0 else lines


def listed_rules(rules: tuple[str, ...], evidence: dict[str, str] | None = None) -> list[str]:
    lines = [
        "",
        "Rules that fills keep (ignore_rules turns a found one off):",
        *(f"  {rule}\n    {evidence[rule]}" if evidence else f"  {rule}" for rule in rules[:SHOWN_RULES]),
    ]
    more = [f"  ... and {len(rules) - SHOWN_RULES:,} more, all in the JSON summary."] * (len(rules) > SHOWN_RULES)
    return lines + more if rules else []


def _few(names: list[str]) -> str:
    return ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")
