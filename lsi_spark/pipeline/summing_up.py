"""The summary of a fit, with each column's error, and that of a fill."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lsi_spark.engines.table import Table
from lsi_spark.methods.description import MethodFit
from lsi_spark.numerics.holdout import HeldOut
from lsi_spark.numerics.sample import FEWEST_PATIENTS
from lsi_spark.numerics.stated_errors import StatedErrors
from lsi_spark.pipeline.applicability import ApplicabilityFit
from lsi_spark.pipeline.fitted import Fitted
from lsi_spark.pipeline.plan import FitPlan, as_data
from lsi_spark.pipeline.scan import Scanned
from lsi_spark.summary import ColumnSummary, Summary
from lsi_spark_udfs.filling import EVENTS

AGE_SHARES = [0.3, 0.5, 0.7, 0.85, 0.95]


def summarize(
    table: Table, seen: Scanned, plan: FitPlan, fit: MethodFit, applicability_fit: ApplicabilityFit
) -> Summary:
    facts = dict(fit.facts)
    if applicability_fit.evidence:
        facts["structural_groups"] = applicability_fit.evidence
    notes = [*facts.pop("notes", ()), *plan.notes, *table.notes]
    if "cluster_sizes" in facts:
        facts["clusters"] = len(facts["cluster_sizes"])
    if tests := seen.layout.tests:
        notes.append(
            f"{tests.value} is on a different scale for each {tests.variable}, so each fill keeps to its own. "
            "If each row is one event, pivot the table first: profile gives the call."
        )
    if seen.history and (by_age := _errors_by_age(seen, fit.held_out)):
        facts["errors_by_age"] = by_age
    if seen.history and seen.history.static:
        notes.append(f"One value for each patient: {', '.join(seen.history.static)}.")
    if cased := [c.name for c in seen.layout.columns if len(set(map(str.lower, c.levels))) < len(c.levels)]:
        notes.append(f"Letter case tells levels apart, as it does for antigens and alleles, in: {', '.join(cased)}.")
    columns = _with_errors(seen, fit.held_out, applicability_fit.extrapolated_by)
    columns = _add_null_reasons(columns, applicability_fit)
    plans = {"fit": as_data(plan)}
    return Summary(plan.method, table.engine, seen.scan.rows, plan.sample_rows, columns, facts, tuple(notes), {}, plans)


def summarize_fill(fitted: Fitted, names: Sequence[str], counts: Sequence[int]) -> Summary:
    """The fit's summary, with the gaps of the table that was filled. `counts` are those of `Output`, for `names`."""
    copies, before = len(fitted.imputer.drawers) or 1, {column.name: column for column in fitted.summary.columns}
    events = dict(zip(EVENTS, counts, strict=False))
    gaps, fills = (np.reshape(counts[len(EVENTS) :], (2, -1)) // copies).tolist()
    columns = {name: replace(column, gaps=None) for name, column in before.items()}
    for name, lacking, filled in zip(names, gaps, fills, strict=True):
        column = before.get(name, ColumnSummary(name, "carried", None, reason="not in the table that was fitted on"))
        # Patients were counted in the fit's table alone, so a report must not trust that count for another.
        patients = column.gap_patients if lacking == column.gaps or not fitted.imputer.layout.patient else 0
        columns[name] = replace(column, gaps=lacking, unfilled=lacking - filled, gap_patients=patients)
    return replace(fitted.summary, columns=tuple(columns.values()), counts=events | {"rows": events["rows"] // copies})


def _add_null_reasons(
    columns: Sequence[ColumnSummary], applicability_fit: ApplicabilityFit
) -> tuple[ColumnSummary, ...]:
    reasons: dict[str, list[str]] = {}
    for condition in applicability_fit.applicability.conditions:
        reasons[condition.target] = [f"keep_empty has {condition.text}"]
    for group in applicability_fit.evidence:
        reasons.setdefault(group["column"], []).append(f"it is not observed where {group['condition']}")
    return tuple(
        replace(column, reason="; ".join(reasons[column.name])) if column.filled and column.name in reasons else column
        for column in columns
    )


def _with_errors(seen: Scanned, held_out: HeldOut, extrapolated_by: Mapping[str, str]) -> tuple[ColumnSummary, ...]:
    if not held_out.hidden.any():
        return tuple(seen.columns)
    layout, sample, places = seen.layout, seen.sample, {name: at for at, name in enumerate(seen.layout.names)}
    errors = StatedErrors(held_out, sample, layout.shape)

    def with_error(column: ColumnSummary) -> ColumnSummary:
        at = places.get(column.name)
        if at is None or not (cells := held_out.hidden[:, at]).any():
            return column
        patients = len(np.unique(held_out.truth.units[cells]))
        column = replace(column, held_out_cells=int(cells.sum()), held_out_patients=patients)
        if seen.settings.shareable and patients < FEWEST_PATIENTS:  # the mean's error would tell their values
            return column
        if column.name in extrapolated_by:
            return replace(column, unseen_by=extrapolated_by[column.name])
        unfillable = 1 - sample.weights @ sample.observed[:, at] / (sample.weights @ ~seen.sample_gaps[:, at])
        error, doubt, mean_error = errors.of(at, float(unfillable))
        return replace(column, error=error, standard_error=doubt, mean_error=mean_error)

    return tuple(map(with_error, seen.columns))


def _errors_by_age(seen: Scanned, held_out: HeldOut) -> list[dict[str, Any]]:
    """The numbers' RMSE in standard deviations, by how far off in time the patient's nearest value was."""
    assert seen.history is not None
    names, found = seen.layout.names, []
    for name, age_name in seen.history.ages().items():
        if name in names[: seen.layout.shape.numbers] and age_name in names:
            at, rows = names.index(name), held_out.hidden[:, names.index(name)]
            truth, ages = held_out.truth.values[rows, at], held_out.truth.values[rows, names.index(age_name)]
            if len(truth) > 1 and truth.std():
                losses = ((held_out.fills[rows, at] - truth) / truth.std()) ** 2
                found.append(pd.DataFrame({"age": np.expm1(ages), "loss": losses, "unit": held_out.truth.units[rows]}))
    if not found or (cells := pd.concat(found))["age"].isna().all():
        return []
    ends = np.unique(np.exp2(np.ceil(np.log2(cells["age"].quantile(AGE_SHARES).clip(1e-9)).round(4))))
    bins = cells.groupby(np.where(cells["age"].isna(), -1, ends.searchsorted(cells["age"].round(4))))
    labels = {-1: "none"} | {at: f"up to {end:g}" for at, end in enumerate(ends)} | {len(ends): f"over {ends[-1]:g}"}
    shown = sorted(
        ((at, part) for at, part in bins if part["unit"].nunique() >= FEWEST_PATIENTS), key=lambda bin: bin[0] % 100
    )
    return [{"age": labels[at], "error": float(part["loss"].mean() ** 0.5)} for at, part in shown]
