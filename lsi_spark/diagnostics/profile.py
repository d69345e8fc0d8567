"""Describe a table's gaps, before anything is filled."""

import json
import shlex
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lsi_spark.diagnostics.long_table import pivot_keywords
from lsi_spark.diagnostics.report import figures
from lsi_spark.diagnostics.report.page import ROW_BARS, Page, render
from lsi_spark.engines.table import Table
from lsi_spark.numerics.arrays import Array, PerColumn, PerRow, RowsByColumns, Vector
from lsi_spark.numerics.sample import FEWEST_PATIENTS, evenly
from lsi_spark.pipeline.scan import Scanned, scan_table
from lsi_spark.schema.cells import CellFormat
from lsi_spark.schema.notation import NUMBER_GAP_WORDS
from lsi_spark.schema.rules.finding import find_rules
from lsi_spark.settings import Settings
from lsi_spark.summary import listed_rules
from lsi_spark_udfs.counting import add_counts, rows_by_gaps

SHOWN = 10
SHOWN_COLUMNS = 60
TOGETHER = 0.9
# Only these are ever suggested, so a suggestion cannot disclose a measurement.
NUMBER_CODES = (-9999, -999, -99, -9, -1, 0, 77, 88, 99, 777, 888, 999, 7777, 8888, 9999, 99999)
# Questionnaires put "refused" and "do not know" just past the end of a short scale.
SCALE_CODES = (7, 8, 9, 66, 77, 88, 96, 97, 98, 99, 777, 888, 997, 998, 999)
MAX_SCALE_LEVELS = 12
# With fewer rows at the scale's top level, or in that level times the codes' rows, the codes may be a count's tail.
MIN_TOP_LEVEL_ROWS = 8
MIN_ROW_COUNT_PRODUCT = 30
# Among labels, Na is sodium, Nan is a name and None is an answer.
_REAL_LABELS = ("Na", "Nan", "None", "none", "NONE")


@dataclass(frozen=True)
class Profile:
    """`columns` and `by_row` are exact. The rest is from the sample, which is the whole table when that is small."""

    rows: int
    sample_gaps: pd.DataFrame  # an even sample's gaps, indexed by patient, for the report
    columns: pd.DataFrame  # role, reason, evidence, gaps, share
    by_row: pd.DataFrame  # how many rows have each number of gaps
    patterns: pd.DataFrame  # the commonest sets of missing columns
    together: list[list[str]]  # columns that nearly always go missing together
    pairs: pd.DataFrame  # rows that observed both columns: what pair-wise deletion would leave
    sentinels: dict[str, list[Any]]  # suspected codes for "missing", as the missing_codes setting takes them
    gap_patients: dict[str, int | None]  # as in a fit's summary
    rules: tuple[str, ...]  # that a fit with these settings would keep, in words
    pivot: dict[str, str]  # of a table that looks long, the likeliest keywords of `pivot`

    @property
    def complete_rows(self) -> int:
        """What list-wise deletion would leave."""
        return int(self.by_row["rows"][self.by_row["gaps"] == 0].sum())

    def deletion(self) -> list[str]:
        lines = [f"List-wise deletion would leave {self.complete_rows:,} of {self.rows:,} rows."]
        shared = self.pairs.to_numpy()[np.triu_indices(len(self.pairs), 1)]
        if len(shared):
            lines.append(
                f"Pair-wise deletion would leave {shared.min():,} to {shared.max():,} rows a pair "
                f"(median {np.median(shared):,.0f})."
            )
        return lines

    def pivot_advice(self) -> list[str]:
        if not self.pivot:
            return []
        call = ", ".join(f"{key}={name!r}" for key, name in self.pivot.items())
        flags = shlex.join(part for key, name in self.pivot.items() for part in (f"--{key}", name))
        return [
            "This looks like a long table, with one row for each event. Give each test its own column before filling:",
            f"  lsi_spark.pivot(df, {call})",
            f"  lsi-spark pivot --input IN --output OUT {flags}",
        ]

    def to_json(self) -> str:
        tables = {"columns": self.columns.reset_index(), "by_row": self.by_row, "patterns": self.patterns}
        parts = {key: json.loads(table.to_json(orient="records")) for key, table in tables.items()}
        facts = {
            key: getattr(self, key) for key in ("rows", "complete_rows", "together", "sentinels", "rules", "pivot")
        }
        return json.dumps(facts | parts, indent=1)

    def _repr_html_(self) -> str:
        return profile_page(self)._repr_html_()

    def __str__(self) -> str:
        columns = self.columns.sort_values("gaps", ascending=False, kind="stable")
        gaps = np.repeat(self.by_row["gaps"], np.ceil(self.by_row["rows"] / max(self.rows, 1) * 1000).astype(int))
        lines = [
            f"{self.rows:,} rows, {len(columns):,} columns",
            "",
            columns[:SHOWN_COLUMNS].drop(columns="evidence").to_string(float_format="{:.3f}".format),
        ]
        if len(columns) > SHOWN_COLUMNS:
            lines.append(f"... and {len(columns) - SHOWN_COLUMNS:,} more columns, all in the JSON summary.")
        reasons = columns[columns["evidence"] != ""].groupby("evidence", sort=False).groups
        lines += ["", "Why these roles:"] if reasons else []
        lines += [f"  {_listed(list(names))}: {evidence}" for evidence, names in reasons.items()]
        if len(gaps):
            lines += ["", f"Gaps in a row: least {gaps.min()}, median {np.median(gaps):.0f}, most {gaps.max()}."]
        lines += [*self.deletion(), "", "Commonest patterns:"]
        lines += [
            f"  {share:6.1%}  {_listed(missing) or 'no gaps'}"
            for missing, share in self.patterns[["missing", "share"]].to_numpy()
        ]
        lines += [f"Missing together: {_listed(names)}" for names in self.together[:SHOWN]]
        lines += [*listed_rules(self.rules), *self.pivot_advice()]
        if self.sentinels:
            lines += [
                "",
                "These may be codes for a missing value. If so, set",
                f"  missing_codes: {json.dumps(self.sentinels)}",
            ]
        if len(self.sample_gaps) < self.rows:
            lines.append(f"Patterns and pairs are estimated from a sample of {len(self.sample_gaps):,} rows.")
        return "\n".join(lines)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def profile_table(table: Table, cell_format: CellFormat, settings: Settings) -> Profile:
    """One pass over a small table, and two over a large one."""
    seen = scan_table(table, cell_format, settings)
    layout, rows = seen.layout, seen.scan.rows
    gaps, weights, units = seen.sample_gaps, seen.sample.weights, seen.sample.units
    shares = weights / weights.sum()
    by_row = np.bincount(gaps.sum(axis=1))
    if not seen.scan.complete and layout.columns:
        by_row = table.fold(partial(rows_by_gaps, layout, cell_format), add_counts)
    columns = pd.DataFrame(
        [(c.name, c.role, c.reason, c.gaps, c.evidence) for c in seen.columns],
        columns=["column", "role", "reason", "gaps", "evidence"],
    )
    columns = columns.astype({"gaps": "Int64"}).assign(share=columns["gaps"].astype(float) / max(rows, 1))
    both = (gaps.T * shares.astype(np.float32)) @ gaps.astype(np.float32)
    shared = (1 - both.diagonal() - both.diagonal()[:, None] + both).astype(np.float64).clip(0) * rows
    even = evenly(weights)
    return Profile(
        rows,
        pd.DataFrame(gaps[even], units[even], layout.names),
        columns.set_index("column"),
        pd.DataFrame({"gaps": np.flatnonzero(by_row), "rows": by_row[by_row > 0]}),
        _patterns(gaps, shares, units, np.array(layout.names), rows),
        _together(both, gaps.sum(axis=0), np.array(layout.names)),
        pd.DataFrame(shared.round().astype(np.int64), layout.names, layout.names),
        _find_sentinels(seen),
        {column.name: column.gap_patients for column in seen.columns},
        find_rules(layout, seen.sample, settings).in_words(),
        pivot_keywords(seen),
    )


def _patterns(gaps: RowsByColumns, shares: PerRow, units: PerRow, names: PerColumn, rows: int) -> pd.DataFrame:
    """`patients` are those in the sample."""
    packed = pd.Series([row.tobytes() for row in np.packbits(gaps, axis=1)], dtype=object)
    found = (
        pd.DataFrame({"share": shares, "patients": units}).groupby(packed).agg({"share": "sum", "patients": "nunique"})
    )
    found = found.sort_values("share", ascending=False, kind="stable")[:SHOWN]
    missing = [names[np.unpackbits(np.frombuffer(bits, np.uint8))[: len(names)] > 0].tolist() for bits in found.index]
    found = found.reset_index(drop=True).assign(missing=pd.Series(missing, dtype=object))
    return found.assign(rows=(found.share * rows).round().astype(int))[["missing", "rows", "share", "patients"]]


def _together(both: Array, sampled_gaps: PerColumn, names: PerColumn) -> list[list[str]]:
    """Groups in which each column shares at least TOGETHER of its gaps (Jaccard) with the first.

    `both` (columns, columns) is the share of rows that lack each pair.
    """
    own = both.diagonal()
    alike, free, groups = both >= TOGETHER * (own + own[:, None] - both), sampled_gaps >= 5, []
    for column in np.argsort(-own, kind="stable"):
        if free[column] and (members := alike[column] & free).sum() > 1:
            groups.append(names[members].tolist())
            free &= ~members
    return groups


def _find_sentinels(seen: Scanned) -> dict[str, list[Any]]:
    """Return, by column, the customary codes for a missing value that stand apart from the other values."""
    sentinels: dict[str, list[Any]] = {}
    for column, values in zip(seen.layout.columns, seen.sample.even_cells().T, strict=True):
        observed = values[~np.isnan(values)]
        if not column.levels:
            sentinels[column.name] = sorted({*_find_outlying_codes(observed), *_find_scale_codes(observed)})
            continue
        words = [level for level in column.levels if level.lower() in NUMBER_GAP_WORDS and level not in _REAL_LABELS]
        level_numbers = pd.to_numeric(list(column.levels), errors="coerce")[observed.astype(np.int64)]
        sentinels[column.name] = [*words, *_find_scale_codes(level_numbers[~np.isnan(level_numbers)])]
    return {name: codes for name, codes in sentinels.items() if codes}


def _find_outlying_codes(values: Vector) -> list[int]:
    """Return the NUMBER_CODES that lie far outside the other values, or are the only negative ones."""
    present_codes = [code for code in NUMBER_CODES if (values == code).sum() >= 2]
    large_codes = [code for code in present_codes if abs(code) > 1]
    codes = []
    for code in present_codes:
        others = values[~np.isin(values, [code, *large_codes])]
        if len(np.unique(others)) < 2:
            continue
        low, high = np.quantile(others, [0.002, 0.998])
        if max(low - code, code - high) > 1.5 * others.std() + 1 or (code < 0 <= others.min()):
            codes.append(code)
    return codes


def _find_scale_codes(values: Vector) -> list[int]:
    """Return the values past a run of consecutive integers from 0 or 1, if they are all SCALE_CODES."""
    distinct, counts = np.unique(values[values >= 0], return_counts=True)
    if not len(distinct) or distinct[0] not in (0, 1):
        return []
    level_count = np.count_nonzero(np.cumprod(distinct - distinct[0] == np.arange(len(distinct))))
    codes = distinct[level_count:]
    is_scale = 2 <= level_count <= MAX_SCALE_LEVELS and counts[level_count - 1] >= MIN_TOP_LEVEL_ROWS
    is_supported = counts[level_count - 1] * counts[level_count:].sum() >= MIN_ROW_COUNT_PRODUCT
    return codes.astype(int).tolist() if is_scale and is_supported and np.isin(codes, SCALE_CODES).all() else []


def profile_page(profile: Profile) -> Page:
    by_row = profile.by_row.groupby(
        profile.by_row["gaps"] // (profile.by_row["gaps"].to_numpy().max(initial=0) // ROW_BARS + 1)
    )
    spans = [(part["gaps"].min(), part["gaps"].max(), part["rows"].sum()) for _, part in by_row]
    gaps, patients = profile.sample_gaps.to_numpy(), profile.sample_gaps.index.to_numpy()

    def patients_with(fewest_gaps: int, most_gaps: int) -> int:
        return len(set(patients[(fewest_gaps <= gaps.sum(axis=1)) & (gaps.sum(axis=1) <= most_gaps)]))

    shared = profile.pairs.to_numpy()[np.triu_indices(len(profile.pairs), 1)]
    columns = profile.columns.astype({"gaps": float}).sort_values("gaps", ascending=False, kind="stable")
    return render(
        "profile.html",
        profile=profile,
        columns=list(columns.itertuples()),
        gap_map=figures.gap_map(gaps, patients, list(profile.sample_gaps.columns)),
        by_row=figures.count_bars(
            [
                (f"{low} gaps" if low == high else f"{low} to {high} gaps", rows, patients_with(low, high))
                for low, high, rows in spans
            ]
        ),
        patterns=[row for row in profile.patterns.itertuples() if row.patients >= FEWEST_PATIENTS],
        complete_patients=patients_with(0, 0),
        fewest_shared=int(shared.min()) if len(shared) else None,
    )
