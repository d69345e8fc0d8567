"""Decide from a scan whether each column is a number, a category, or only carried through."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from lsi_spark.errors import InputError, SettingsError
from lsi_spark.schema.cells import CellFormat, Cells, kind_of
from lsi_spark.schema.declared import Declared
from lsi_spark.schema.evidence import CATEGORY, MAX_LEVELS, NUMBER, weigh
from lsi_spark.schema.layout import Column, Layout
from lsi_spark.schema.notation import PLAIN
from lsi_spark.schema.observed import Observed
from lsi_spark.schema.presence_flags import PRESENCE_FLAG_REASON, convert_to_predictor, is_presence_flag
from lsi_spark.schema.tally import NO_PATIENT, Figures, Scan
from lsi_spark.schema.times import get_time_levels
from lsi_spark.settings import Settings
from lsi_spark.summary import ColumnSummary

MAX_COLUMNS = 10_000
# A category's commonest levels each get a feature. `lsi` can also fill with any other that the sample has this often.
FEATURED_LEVELS, LEVEL_BUDGET = 100, 2000
FEWEST_LEVEL_ROWS = 5
EITHER = "it could as well be a code, so each fill is a value that it holds"


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Fill it in parts.")


def declared_reason(field: pa.Field, settings: Settings) -> str | None:
    """Why a column is carried through whatever it holds."""
    reasons = {
        "the patient column": field.name == settings.patient,
        "an id": field.name in settings.id,
        "excluded": field.name in settings.exclude,
        "an outcome, left out of single fills": field.name in settings.outcome and settings.draws == 1,
        "a date or time": kind_of(field.type) == "temporal" or Declared.of(field).is_duration,
        "nested, binary or of mixed types": kind_of(field.type) == "nested",
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def infer(
    schema: pa.Schema, scan: Scan, cell_format: CellFormat, settings: Settings
) -> tuple[Layout, list[ColumnSummary]]:
    (sample, weights), columns, roles, faults = scan.sampled, [], [], []
    tally, gap_patients = scan.tally, dict[str, int]()
    places = {name: index for index, name in enumerate(sample.schema.names)}
    unfilled = dict.fromkeys(settings.predictors, "a predictor only") | dict.fromkeys(settings.outcome, "an outcome")
    unfilled[settings.time or ""] = "the time column"
    for field in schema:
        name, at, codes = field.name, places.get(field.name), settings.missing_codes.get(field.name, ())
        gaps, role, why = None, declared_reason(field, settings), ""
        if at is not None:
            is_category = Declared.of(field).category and name not in settings.numbers
            observed = Observed(name, Cells(sample[name], cell_format, codes), is_category)
            among_numbers = not role and (name in settings.numbers or observed.cells.notation is not None)
            gaps = int((tally.gaps if among_numbers else tally.blanks)[at])
            patients = (tally.gap_patients if among_numbers else tally.blank_patients)[at]
            gap_patients[name] = int(np.count_nonzero(patients != NO_PATIENT))
            if not role:
                role, why = ("no observed value", "") if gaps == scan.rows else _role(observed, settings)
        if role not in (NUMBER, CATEGORY):
            roles.append(ColumnSummary(name, "carried", gaps, reason=role or "", evidence=why))
            continue
        assert at is not None and gaps is not None
        cells = observed.cells
        column = Column(name, cells.kind, name not in unfilled, missing_codes=codes, notation=cells.notation)
        if role == CATEGORY:
            column, strays = replace(column, levels=cells.levels(weights)), 0
            is_constant = len(column.levels) == 1
        else:
            # The scan read plain numbers only, so any other column's figures are the sample's.
            is_plain = cells.notation in (None, PLAIN)
            figures = tally.figures(at) if is_plain else Figures.of(cells.numbers, weights)
            if not figures.numbers:
                faults.append(f"numbers names the column {name!r}, which holds no number.")
                continue
            column = _number(column, observed, figures, settings)
            unread = weights[~cells.gaps & np.isnan(cells.numbers)].sum()
            strays = round(scan.rows - gaps - figures.numbers if is_plain else unread)
            why = EITHER if column.held and not why else why
            is_constant = figures.low == figures.high and not strays
        faults += _faults(column, settings)
        if is_presence_flag(column, is_constant, 1 - gaps / scan.rows):
            column = convert_to_predictor(column, 1 - gaps / scan.rows)
            unfilled[name] = PRESENCE_FLAG_REASON
            why = ""
        columns.append(column)
        roles.append(ColumnSummary(name, role, gaps, column.target, unfilled.get(name, ""), strays, evidence=why))
    SettingsError.raise_all(faults)
    if settings.patient:
        roles = [replace(column, gap_patients=gap_patients.get(column.name)) for column in roles]
    time_levels = get_time_levels(schema, settings.time)
    return Layout(_arranged(columns, sample, cell_format), settings.patient, time_levels=time_levels), roles


def _faults(column: Column, settings: Settings) -> list[str]:
    name = column.name
    if len(column.levels) > MAX_LEVELS:
        return [f"The category {name!r} has over {MAX_LEVELS:,} levels, which is the limit. Add it to exclude."]
    if column.levels and name in settings.bounds:
        return [f"bounds names {name!r}, which is a category. Add it to numbers, or take its bounds away."]
    if column.low > column.high:
        return [f"The bounds of {name!r} hold no whole number. Widen them."]
    return []


def _arranged(columns: list[Column], sample: pa.Table, cell_format: CellFormat) -> tuple[Column, ...]:
    counts = np.array([len(column.levels) for column in columns if column.levels])
    affordable = (cap for cap in range(FEATURED_LEVELS, 8, -1) if np.minimum(counts, cap).sum() <= LEVEL_BUDGET)
    cap = next(affordable, 8)

    def limited(column: Column) -> Column:
        if len(column.levels) <= cap:
            return column
        codes = column.cells(sample, cell_format).level_codes(column.levels)
        counts = np.bincount(codes[codes == codes].astype(int), minlength=len(column.levels))
        rare = tuple(
            level for level, count in zip(column.levels[cap:], counts[cap:], strict=True) if count >= FEWEST_LEVEL_ROWS
        )
        return replace(column, levels=column.levels[:cap] + rare, rare_levels=len(rare))

    return tuple(map(limited, sorted(columns, key=lambda column: bool(column.levels))))


def _role(observed: Observed, settings: Settings) -> tuple[str, str]:
    """Number, category, or else the reason to carry the column through; and the evidence."""
    name = observed.name
    if observed.cells.gaps.all():  # with more rare columns than the sample has rows, some have no cell in it
        return NUMBER if observed.cells.kind in ("float", "integer") else "too rare to be in the sample", ""
    if name in settings.numbers or name in settings.categories:
        return NUMBER if name in settings.numbers else CATEGORY, ""
    role, why, _ = weigh(observed)
    if role == CATEGORY and why and name in settings.bounds:  # only a number has bounds
        return NUMBER, ""
    # A normal draw, rounded, would misstate how common a flag is.
    may_be_flag = role == NUMBER and settings.draws > 1 and name not in settings.bounds and observed.is_whole
    return (CATEGORY, "") if may_be_flag and len(observed.labels) == 2 else (role, why)


def _number(column: Column, observed: Observed, figures: Figures, settings: Settings) -> Column:
    floor, ceiling = settings.bounds.get(column.name, (None, None))
    low, high = np.clip([figures.low, figures.high], *(-np.inf if floor is None else floor, ceiling))
    whole = column.kind == "integer" or (settings.round_whole and not figures.fractional)
    if whole:
        low, high = np.ceil(low), np.floor(high)
    return replace(
        column,
        mean=figures.total / figures.numbers,
        low=float(low),
        high=float(high),
        whole=bool(whole),
        decimals=_decimals(observed, bool(whole)) if column.kind == "string" else 0,
        notation=column.notation or PLAIN,
        held=observed.held() if settings.round_whole and column.target and observed.may_be_codes else (),
    )


def _decimals(observed: Observed, whole: bool) -> int:
    """As many decimals as the column's own cells use; four if they use none, and a fill may."""
    numbers, cells = observed.numbers, observed.cells
    needed = next((places for places in range(15) if (numbers == numbers.round(places)).all()), 15)
    if cells.notation and cells.notation.has_unit:  # $1.50 is written with two
        pattern = rf"[{cells.cell_format.decimal}]\d{{{needed + 1}}}"
        while needed < 15 and observed.share(pattern) > 0.5:
            needed, pattern = needed + 1, rf"{pattern}\d"
    return needed or (0 if whole else 4)
