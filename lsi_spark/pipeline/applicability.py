"""Fit which missing values stay null, and describe that for the summary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lsi_spark.numerics.arrays import Array, RowsByColumns
from lsi_spark.pipeline.scan import Scanned
from lsi_spark.schema.applicability.discovery import Discovery, GroupSearch
from lsi_spark.schema.applicability.groups import ConditionColumn, StructuralGroup
from lsi_spark.schema.applicability.keep_empty import NullCondition, compile_conditions
from lsi_spark.schema.applicability.model import Applicability
from lsi_spark.schema.applicability.statistics import get_max_exception_count
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.rules.declared import declared_rules
from lsi_spark.schema.rules.evidence import Evidence
from lsi_spark.schema.rules.formulas import columns_of
from lsi_spark.schema.rules.rule import Rule

# A target's presence excludes a group if no more than this fraction of its values lie in the group.
MAX_EXCLUSIVE_EXCEPTION_RATE = 0.01
# Clipping moves imputed values in one direction only, and so biases their mean. So a threshold is applied to them only
# for a target that at least this fraction of the eligible rows observe, and not for a rare test of the sickest.
MIN_EXCLUSIVE_OBSERVATION_RATE = 0.05


@dataclass(frozen=True)
class ApplicabilityFit:
    """What stays null, with what the training and the summary need to know of it.

    Attributes
    ----------
    null_mask : boolean array of shape (sample_row_count, column_count)
        The missing values of the sample that its observed values leave null.
    evidence
        For each structural group of each column: its condition, and the counts that support it.
    extrapolated_by
        For a column that is mostly imputed in a group that never observes it, the group's condition column.
    """

    applicability: Applicability
    null_mask: Array
    evidence: list[dict[str, Any]]
    extrapolated_by: dict[str, str]


def fit_applicability(scanned: Scanned, conditions: tuple[NullCondition, ...] | None = None) -> ApplicabilityFit:
    """`conditions` replace those of the `keep_empty` setting, for a refit on rows that lack passthrough columns."""
    layout = scanned.layout
    settings = scanned.settings
    missing_mask = scanned.sample_gaps
    if conditions is None:
        conditions = compile_conditions(settings, layout, scanned.scan.sampled[0], scanned.cell_format)
    static_names = scanned.history.static if scanned.history else ()
    search = GroupSearch(layout, scanned.sample, missing_mask, settings.centre, static_names)
    search.find_groups()
    searched_pairs: set[tuple[int, int]] = set()
    while True:
        enforced, imputed = _split_discoveries(search.discoveries, scanned)
        columns = _build_condition_columns(enforced, scanned)
        new_pairs = _list_independent_pairs(columns) - searched_pairs
        if not new_pairs:
            break
        searched_pairs |= new_pairs
        targets = sorted({target for _, target in new_pairs})
        search.find_further_groups(targets, _find_sample_null_mask(Applicability(columns), scanned))
    applicability = Applicability(columns, conditions)
    null_mask = _find_sample_null_mask(applicability, scanned)
    evidence = [_describe_discovery(discovery, layout, missing_mask) for discovery in enforced]
    return ApplicabilityFit(
        applicability, null_mask, evidence, _find_extrapolated_columns(imputed, layout, missing_mask & ~null_mask)
    )


def _split_discoveries(discoveries: list[Discovery], scanned: Scanned) -> tuple[list[Discovery], list[Discovery]]:
    """Return the groups that stay null, and those that are imputed although they never observe their target."""
    settings = scanned.settings
    enforced: list[Discovery] = []
    imputed: list[Discovery] = []
    for discovery in _drop_declared_values(discoveries, scanned):
        is_centre = scanned.layout.columns[discovery.column.index].name == settings.centre
        (imputed if is_centre or settings.impute_structural else enforced).append(discovery)
    return enforced, imputed


def _list_independent_pairs(columns: Sequence[ConditionColumn]) -> set[tuple[int, int]]:
    """Return (condition column, target) for each target that is not a dependent of its condition column."""
    return {
        (column.index, target)
        for column in columns
        for group in column.groups
        for target in group.targets
        if target not in column.dependents
    }


def _drop_declared_values(discoveries: list[Discovery], scanned: Scanned) -> list[Discovery]:
    """Drop the groups in which a declared rule gives the target its value, such as 0 pack-years for never-smokers."""
    settings = scanned.settings
    if not discoveries or not (settings.rules or settings.derived):
        return discoveries
    with np.errstate(all="ignore"):
        rules = declared_rules(Evidence.of(scanned.layout, scanned.sample, settings.shareable), settings)

    def is_determined(discovery: Discovery, rule: Rule) -> bool:
        equalities = [condition for condition in rule.conditions if condition.test in ("==", "in")]
        if not any(discovery.target in columns_of(condition.formula) for condition in equalities):
            return False
        input_indices = [index for index in rule.columns if index != discovery.target]
        return bool(scanned.sample.observed[np.ix_(discovery.row_mask, input_indices)].all(axis=1).mean() > 0.5)

    return [discovery for discovery in discoveries if not any(is_determined(discovery, rule) for rule in rules)]


def _find_sample_null_mask(applicability: Applicability, scanned: Scanned) -> Array:
    if not applicability:
        return np.zeros_like(scanned.sample_gaps)
    table = scanned.scan.sampled[0].select(sorted(applicability.get_input_names(scanned.layout)))
    return applicability.find_null_mask(
        scanned.layout,
        scanned.sample.values,
        scanned.sample_gaps,
        table.take(scanned.sample_order),
        scanned.cell_format,
    )


def _merge_discoveries(discoveries: Sequence[Discovery], scanned: Scanned) -> tuple[ConditionColumn, ...]:
    """Return one entry for each condition column, in which the targets of equal groups share one group."""
    columns: dict[int, ConditionColumn] = {}
    groups: dict[int, dict[StructuralGroup, StructuralGroup]] = {}
    for discovery in discoveries:
        target = discovery.target
        column = discovery.column
        dependents = columns.get(column.index, column).dependents
        columns[column.index] = replace(column, dependents=tuple({*dependents, target}))
        key = column.groups[0]
        group = groups.setdefault(column.index, {}).get(key, key)
        group = replace(group, targets=(*group.targets, target))
        if _is_exclusive(discovery, scanned):
            group = replace(group, exclusive_targets=(*group.exclusive_targets, target))
        groups[column.index][key] = group
    return tuple(replace(column, groups=tuple(groups[index].values())) for index, column in sorted(columns.items()))


def _is_exclusive(discovery: Discovery, scanned: Scanned) -> bool:
    """Return whether an imputed condition must lie outside the group in a row that has the target."""
    present_mask = ~scanned.sample_gaps[:, discovery.target]
    if (discovery.row_mask & present_mask).sum() > MAX_EXCLUSIVE_EXCEPTION_RATE * present_mask.sum():
        return False
    eligible_mask = ~discovery.row_mask & scanned.sample.observed[:, discovery.column.index]
    observation_rate = np.average(present_mask, weights=scanned.sample.weights * eligible_mask)
    return bool(discovery.column.values or observation_rate >= MIN_EXCLUSIVE_OBSERVATION_RATE)


def _build_condition_columns(discoveries: Sequence[Discovery], scanned: Scanned) -> tuple[ConditionColumn, ...]:
    """A target is a dependent of its condition column, unless it is observed where that column stays null."""
    columns = _merge_discoveries(discoveries, scanned)
    null_mask = _find_sample_null_mask(Applicability(columns), scanned)
    present_mask = ~scanned.sample_gaps

    def is_dependent(target: int, condition_index: int) -> bool:
        condition_null_mask = null_mask[:, condition_index]
        expected_count = condition_null_mask.sum() * present_mask[present_mask[:, condition_index], target].mean()
        return bool(present_mask[condition_null_mask, target].sum() <= get_max_exception_count(expected_count))

    return tuple(
        replace(column, dependents=tuple(sorted(t for t in column.dependents if is_dependent(t, column.index))))
        for column in columns
    )


def _find_extrapolated_columns(
    discoveries: Sequence[Discovery], layout: Layout, imputed_mask: RowsByColumns
) -> dict[str, str]:
    by_target: dict[int, list[Discovery]] = {}
    for discovery in discoveries:
        by_target.setdefault(discovery.target, []).append(discovery)
    names = layout.names
    extrapolated_by = {}
    for target, found in by_target.items():
        row_mask = np.any([discovery.row_mask for discovery in found], axis=0)
        if 2 * (row_mask & imputed_mask[:, target]).sum() > imputed_mask[:, target].sum():
            extrapolated_by[names[target]] = names[found[0].column.index]
    return extrapolated_by


def _describe_discovery(discovery: Discovery, layout: Layout, missing_mask: RowsByColumns) -> dict[str, Any]:
    present_mask = ~missing_mask[:, discovery.target]
    other_mask = ~discovery.row_mask & ~missing_mask[:, discovery.column.index]
    return {
        "column": layout.columns[discovery.target].name,
        "condition": _format_condition(discovery.column, layout),
        "rows": int(discovery.row_mask.sum()),
        "observed": int(present_mask[discovery.row_mask].sum()),
        "other_rows": int(other_mask.sum()),
        "other_observed": int(present_mask[other_mask].sum()),
    }


def _format_condition(condition_column: ConditionColumn, layout: Layout) -> str:
    """Return the column's first group in the language of `keep_empty`."""
    column = layout.columns[condition_column.index]
    name = column.name if column.name.isidentifier() else f"`{column.name}`"
    group = condition_column.groups[0]
    if not group.levels:
        return f"{name} < {group.low:.15g}" if np.isfinite(group.low) else f"{name} > {group.high:.15g}"
    values = [condition_column.values[level] for level in group.levels]
    if column.null_value is not None:
        return f"is_null({name})" if column.null_value in values else f"not is_null({name})"
    labels = [repr(column.levels[int(value)]) if column.levels else f"{value:.15g}" for value in values]
    return f"{name} == {labels[0]}" if len(labels) == 1 else f"{name} in [{', '.join(labels)}]"
