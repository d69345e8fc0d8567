"""Apply rules to held-out values as `transform` applies them, and drop the found rules that raise an error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from lsi_spark.numerics.arrays import Array, Positions
from lsi_spark.numerics.holdout import HeldOut
from lsi_spark.numerics.sample import FEWEST_PATIENTS, Sample
from lsi_spark.schema.fills import filled_type, plausible
from lsi_spark.schema.layout import Column, Layout
from lsi_spark.schema.rules.evidence import Evidence
from lsi_spark.schema.rules.keeping import keep_rules
from lsi_spark.schema.rules.rule import Rule, Rules

# A column's mean loss has risen if it is higher by MIN_INCREASE and by MIN_Z_SCORE paired standard errors.
MIN_INCREASE = 0.02
MIN_Z_SCORE = 2.0
# One division by a small number can double a loss, and a single value never reaches MIN_Z_SCORE.
MAX_EQUATION_INCREASE = 0.25
# In a column that is predicted almost exactly, one value can also double a loss of no consequence.
NEGLIGIBLE_VARIANCE_FRACTION = 0.001
MAX_ITEM_SCALE = 3.0  # standard deviation of an integer item, to which a rounding step of 1 still matters
MAX_UNMET_FRACTION = 0.02  # of the held-out rows


@dataclass(frozen=True)
class RuleValidator:
    """`held_out.fills` has values for the rows' own missing cells too, since rules move those with the hidden ones."""

    layout: Layout
    held_out: HeldOut
    draw_keys: Array | None = None

    @cached_property
    def _visible(self) -> Array:
        return self.held_out.truth.without(self.held_out.hidden).values

    @cached_property
    def _impute_mask(self) -> Array:
        impute_mask = np.isnan(self._visible) & self.layout.shape.targets
        null_mask = self.held_out.truth.null_mask
        return impute_mask if null_mask is None else impute_mask & (self.held_out.hidden | ~null_mask)

    def apply_rules(self, rules: Rules) -> Array:
        """Return the held-out predictions after `rules`. Only the columns of a rule may leave the observed range."""
        values = self.layout.limited(self.held_out.fills)
        inputs = (self._visible, self._impute_mask, values)
        return keep_rules(rules, self.layout, *inputs, draw_keys=self.draw_keys).values

    def drop_harmful_rules(self, rules: Rules) -> Rules:
        """Return `rules` without the found ones that raise a column's error, or that often cannot be met."""
        baseline = self.apply_rules(rules.select([rule for rule in rules.rules if rule.declared]))
        while found := [rule for rule in rules.rules if not rule.declared]:
            values = self.apply_rules(rules)
            harmful = self._find_unmet(found, values)
            for index in sorted({index for rule in found for index in rule.columns}):
                harmful |= self._find_causes(index, values, baseline, rules)
            if not harmful:
                break
            rules = rules.select([rule for rule in rules.rules if rule.label not in harmful])
        return rules

    def count_evidence(self, rules: Rules, sample: Sample) -> dict[str, dict[str, int | None]]:
        """Return each rule's counts by its label. A count that describes 1 to 10 patients is None.

        `support` and `violations` count rows of `sample`, and `changed` counts held-out values.
        """
        evidence = Evidence.of(self.layout, sample, shareable=False)
        predictions = self.layout.limited(self.held_out.fills)
        before = np.column_stack(list(map(_round_column, self.layout.columns, predictions.T)))
        completed = self._complete_rows(before)
        is_changed = self.held_out.hidden & (self.apply_rules(rules) != before)
        counts = {}
        for label, group in _group_by_label(rules.rules).items():
            violations = _find_violations(evidence, group)
            tested = np.concatenate([_find_tested_rows(evidence, rule) for rule in group])
            repaired = _find_violations(completed, group)
            columns = sorted({index for rule in group for index in rule.columns})
            changed = repaired[np.nonzero(is_changed[np.ix_(repaired, columns)])[0]]
            counts[label] = {
                "support": _suppress_small_count(sample.units[np.setdiff1d(tested, violations)]),
                "violations": _suppress_small_count(sample.units[violations]),
                "changed": _suppress_small_count(self.held_out.truth.units[changed]),
            }
        return counts

    def _complete_rows(self, values: Array) -> Evidence:
        rows = replace(self.held_out.truth, values=np.where(self._impute_mask, values, self._visible))
        return Evidence.of(self.layout, rows, shareable=False)

    def _find_unmet(self, rules: Sequence[Rule], values: Array) -> set[str]:
        """Return the labels of the `rules` that `values` often violate, as happens where found rules conflict."""
        completed = self._complete_rows(values)
        max_count = max(MAX_UNMET_FRACTION * len(values), FEWEST_PATIENTS)
        return {rule.label for rule in rules if len(_find_violations(completed, [rule])) > max_count}

    def _find_causes(self, index: int, values: Array, baseline: Array, rules: Rules) -> set[str]:
        """If the error of the column `index` rose, return its found rules that raise it alone, or else all of them."""
        suspects = [rule for rule in rules.rules if index in rule.columns and not rule.declared]
        if not self._has_higher_error(index, values, baseline, rules.select(suspects)):
            return set()
        declared = [rule for rule in rules.rules if rule.declared]
        causes = set()
        for label, group in _group_by_label(suspects).items():
            values = self.apply_rules(rules.select([*declared, *group]))
            if self._has_higher_error(index, values, baseline, rules.select(group)):
                causes.add(label)
        return causes or {rule.label for rule in suspects}

    def _has_higher_error(self, index: int, values: Array, baseline: Array, rules: Rules) -> bool:
        """Return whether the column `index` has a higher error in `values` than in `baseline`. `rules` all name it."""
        rows = np.flatnonzero(self.held_out.hidden[:, index])
        losses = self._compute_losses(index, rows, baseline)
        changes = self._compute_losses(index, rows, values) - losses
        has_equation = False
        for rule in rules.rules:
            if _constrains_levels(rule, rules):
                # The separate optima of two imputed columns can be an impossible row, such as a one-hot block of
                # zeros. That every possible row has a higher loss is no evidence against the rule.
                changes[self._impute_mask[np.ix_(rows, rule.columns)].sum(axis=1) > 1] = 0
            else:
                has_equation |= rule.is_equation
        if not changes.any():
            return False
        margin = MIN_Z_SCORE * changes.std() * np.sqrt(len(rows))
        if has_equation and self.draw_keys is None:
            scale = next(leeway.spread for leeway in rules.leeways if leeway.column == index)
            negligible_loss = NEGLIGIBLE_VARIANCE_FRACTION * scale**2 * self.held_out.truth.weights[rows].sum()
            margin = min(margin, max(MAX_EQUATION_INCREASE * losses.sum(), negligible_loss))
        return bool(changes.sum() > max(margin, MIN_INCREASE * losses.sum()))

    def _compute_losses(self, index: int, rows: Positions, values: Array) -> Array:
        column = self.layout.columns[index]
        residuals = _round_column(column, values[rows, index]) - self.held_out.truth.values[rows, index]
        return self.held_out.truth.weights[rows] * (residuals != 0 if column.levels else residuals**2)


def _round_column(column: Column, values: Array) -> Array:
    """Return `values` as they are written. One outside the observed range comes from a rule, which has rounded it."""
    if column.levels:
        return values
    is_in_range = (column.low <= values) & (values <= column.high)
    return np.where(is_in_range, plausible(column, values, filled_type(column, pa.null())), values)


def _constrains_levels(rule: Rule, rules: Rules) -> bool:
    """Return whether `rule` is a sum of flags or items, or an exclusion or band with no mostly missing column."""
    leeways = [leeway for leeway in rules.leeways if leeway.column in rule.columns]
    if not rule.is_comparison:
        return not any(leeway.follows for leeway in leeways)
    is_integer = all(leeway.worths or leeway.step == 1 for leeway in leeways)
    return rule.is_equation and is_integer and sum(leeway.spread > MAX_ITEM_SCALE for leeway in leeways) <= 1


def _find_violations(evidence: Evidence, rules: Sequence[Rule]) -> Positions:
    return np.unique(np.concatenate([evidence.find_violations(rule) for rule in rules]))


@np.errstate(all="ignore")
def _find_tested_rows(evidence: Evidence, rule: Rule) -> Positions:
    """Return the rows that observe all columns of `rule`, and for an implication also meet its premise."""
    rows = evidence.find_applicable_rows(rule)
    if len(rule.conditions) == 1:
        return rows
    return rows[~rule.conditions[0].holds({index: evidence.values[index, rows] for index in rule.columns})]


def _suppress_small_count(group_ids: Array) -> int | None:
    return None if 0 < len(np.unique(group_ids)) < FEWEST_PATIENTS else len(group_ids)


def _group_by_label(rules: Sequence[Rule]) -> dict[str, list[Rule]]:
    groups: dict[str, list[Rule]] = {}
    for rule in rules:
        groups.setdefault(rule.label, []).append(rule)
    return groups
