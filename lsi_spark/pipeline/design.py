"""Adjust a layout for what roles do not cover: censored results, zero words, centres, shifts and long tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lsi_spark.errors import SettingsError
from lsi_spark.methods import describe
from lsi_spark.numerics.arrays import PerRow
from lsi_spark.schema.cells import INTERNAL, CellFormat, Cells
from lsi_spark.schema.censoring import fit_tail
from lsi_spark.schema.layout import Column, Layout
from lsi_spark.schema.long_tables import MAX_COLUMNS, find_test_ranges
from lsi_spark.schema.notation import PLAIN
from lsi_spark.schema.tally import Scan
from lsi_spark.schema.zero_words import infer_notations
from lsi_spark.settings import Settings
from lsi_spark.summary import ColumnSummary


def for_roles(settings: Settings) -> Settings:
    """With draws an outcome is a column like any other. A centre is a category that is never filled."""
    outcome = settings.outcome if settings.draws == 1 else ()
    centre = (settings.centre,) if settings.centre else ()
    categories, predictors = (*settings.categories, *centre), (*settings.predictors, *centre)
    ids, exclude = (tuple(name for name in names if name not in centre) for names in (settings.id, settings.exclude))
    return replace(settings, outcome=outcome, categories=categories, predictors=predictors, id=ids, exclude=exclude)


def adjusted(layout: Layout, scan: Scan, cell_format: CellFormat, settings: Settings) -> Layout:
    sample, weights = scan.sampled
    numbers = {column.name for column in layout.columns if column.target and not column.levels}
    SettingsError.raise_all(
        [
            f"shift names {name!r}, which is not a number that is drawn."
            for name in settings.shift
            if name not in numbers
        ]
    )
    notations = infer_notations(layout, sample, cell_format)

    def adjust(column: Column) -> Column:
        column = replace(column, notation=notations.get(column.name, column.notation))
        cells = column.cells(sample, cell_format)
        if column.name == settings.centre and describe(settings.method).draws_by_chains(settings):
            # The chains draw an effect for each centre, however small, in place of features for the largest.
            levels = cells.levels(weights)
            return replace(column, levels=levels, rare_levels=len(levels) - 1)
        if not column.levels and column.kind == "string" and not np.isnan(cells.limits[0]).all():
            column = _add_tail(column, cells, weights, settings)
        if amount := settings.shift.get(column.name):
            column = _widened(column, column.low + amount, column.high + amount, settings)
        return column

    columns = tuple(map(adjust, layout.columns))
    # A range is two patients' values, which a shareable model must not hold.
    results = {
        column.name: column.read(column.cells(sample, cell_format))
        for column in columns
        if column.name in numbers and sample.num_columns <= MAX_COLUMNS and not settings.shareable
    }
    own = [name for name in sample.schema.names if not name.startswith(INTERNAL) and name != settings.patient]
    return replace(layout, columns=columns, tests=find_test_ranges(sample.select(own), results, cell_format))


def update_summaries(
    summaries: Sequence[ColumnSummary], layout: Layout, scan: Scan, cell_format: CellFormat
) -> list[ColumnSummary]:
    """Correct the counts of the columns in which `adjusted` keeps a word that the scan counted as missing."""
    sample, weights = scan.sampled
    columns = {column.name: column for column in layout.columns}

    def update_summary(summary: ColumnSummary) -> ColumnSummary:
        column = columns.get(summary.name)
        if column is None or column.notation is None or summary.gaps is None:
            return summary
        notation = column.notation
        kept_words = [word for word in PLAIN.gap_words if word not in notation.gap_words]
        if not kept_words and not notation.zero_words:
            return summary
        cells = column.cells(sample, cell_format)
        word_count = summary.gaps - scan.tally.blanks[sample.schema.get_field_index(column.name)]
        kept_count = 0
        if kept_words:
            kept_fraction = (
                weights[cells.match_words(kept_words)].sum() / weights[cells.match_words(PLAIN.gap_words)].sum()
            )
            kept_count = round(word_count * kept_fraction)
        descriptions = [
            f"{word!r} is kept and read as 0 (list it in missing_codes if it means missing)"
            if word in notation.zero_words
            else f"{word!r} may mean 0, so it is kept and not used (list it in missing_codes if it means missing)"
            for word in dict.fromkeys([*notation.zero_words, *kept_words])
        ]
        evidence = "; ".join(filter(None, [summary.evidence, *descriptions]))
        return replace(summary, gaps=summary.gaps - kept_count, strays=summary.strays + kept_count, evidence=evidence)

    return [update_summary(summary) for summary in summaries]


def _add_tail(column: Column, cells: Cells, weights: PerRow, settings: Settings) -> Column:
    """Return `column` with a model of its censored results, and with a mean and a range that include them."""
    low, high = cells.limits
    is_percentage = column.notation is not None and column.notation.suffix.strip() == "%"
    column = replace(column, tail=fit_tail(cells.numbers, low, high, weights, is_percentage))
    values = column.read(cells)
    censored_mask = ~np.isnan(low)
    censored_fraction = weights[censored_mask].sum() / weights[~np.isnan(values)].sum()
    censored_mean = np.average(values[censored_mask], weights=weights[censored_mask])
    mean = (1 - censored_fraction) * column.mean + censored_fraction * censored_mean
    widened = _widened(column, values[censored_mask].min(), values[censored_mask].max(), settings)
    # A list of doses stays one, with 0 added.
    is_discrete = column.held and not (low < high).any()
    allowed_values = sorted({"0", *column.held}, key=float) if is_discrete else []
    return replace(widened, mean=float(mean), held=tuple(allowed_values))


def _widened(column: Column, low: float, high: float, settings: Settings) -> Column:
    """Its range takes these in, as far as any bounds allow."""
    floor, ceiling = settings.bounds.get(column.name, (None, None))
    step = 1 if column.whole else 10.0**-column.decimals if column.decimals else 0
    if step:
        low, high = np.floor(low / step) * step, np.ceil(high / step) * step
    low, high = np.clip([low, high], -np.inf if floor is None else floor, ceiling).tolist()
    return replace(column, low=min(column.low, low), high=max(column.high, high), held=())
