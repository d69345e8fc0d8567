"""From a sample and the settings to the rules that fills must keep."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from lsi_spark.errors import SettingsError, suggestion
from lsi_spark.numerics.sample import FEWEST_PATIENTS, Sample
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.rules.bands import find_bands
from lsi_spark.schema.rules.declared import declared_rules
from lsi_spark.schema.rules.equations import equations
from lsi_spark.schema.rules.evidence import FEW_VALUES, Evidence
from lsi_spark.schema.rules.exclusions import find_exclusions
from lsi_spark.schema.rules.exemptions import ExemptionModel
from lsi_spark.schema.rules.inequalities import find_inequalities
from lsi_spark.schema.rules.leeways import leeways
from lsi_spark.schema.rules.one_hot import find_one_hot_blocks
from lsi_spark.schema.rules.rule import Rule, Rules
from lsi_spark.settings import Settings

SEARCHED_CELLS, FEWEST_SEARCHED_ROWS, MOST_SEARCHED_ROWS = 1_000_000, 4000, 20_000


def find_rules(layout: Layout, sample: Sample, settings: Settings) -> Rules:
    """The declared rules, and then those that the sample keeps. It makes no pass over the table."""
    # Any other method is a baseline or a published one, and stays what its name says.
    searches = settings.method == "lsi" if settings.find_rules is None else settings.find_rules
    if not layout.columns or not (searches or settings.rules or settings.derived):
        return Rules()
    rows = int(np.clip(SEARCHED_CELLS // len(layout.columns), FEWEST_SEARCHED_ROWS, MOST_SEARCHED_ROWS))
    whole = Evidence.of(layout, sample, settings.shareable)
    searched = sample.first(rows) if len(sample) > rows else sample
    evidence = Evidence.of(layout, searched, settings.shareable) if len(sample) > rows else whole
    with np.errstate(all="ignore"):
        rules = declared_rules(evidence, settings)
        SettingsError.raise_all(list(dict.fromkeys(error for rule in rules for error in _check_declared(whole, rule))))
        if searches:
            values = np.where(np.isin(layout.names, settings.outcome)[:, None], np.nan, evidence.values)
            found = _search_rules(replace(evidence, values=values), whole, searched)
            declared_columns = {rule.columns for rule in rules}
            targets = layout.shape.targets
            found = [rule for rule in found if rule.columns not in declared_columns and targets[[*rule.columns]].any()]
            rules += _not_ignored(found, layout.names, settings)
        return Rules(tuple(rules), leeways(evidence, rules, settings), prefers_declared=True)


def _search_rules(evidence: Evidence, full_sample: Evidence, searched: Sample) -> list[Rule]:
    """Return the rules found in `evidence`, the rows of `searched`, that no row of `full_sample` violates."""
    blocks = list(find_one_hot_blocks(evidence))
    rules = [*blocks, *equations(evidence, blocks), *find_bands(evidence, full_sample)]
    rules = [rule for rule in rules if not len(full_sample.find_violations(rule))]
    # An inequality or an exclusion adds nothing to an equation or a band of the same columns.
    linked_pairs = {pair for rule in rules for pair in combinations(rule.columns, 2)}
    pairwise = [*find_inequalities(evidence), *find_exclusions(evidence)]
    pairwise = [rule for rule in pairwise if rule.columns not in linked_pairs]
    pairwise = [rule for rule in pairwise if not len(full_sample.find_violations(rule))]
    return [*rules, *map(ExemptionModel(evidence, searched.values).add_exemptions, pairwise)] if pairwise else rules


def _check_declared(evidence: Evidence, rule: Rule) -> Iterator[str]:
    """Yield an error if the declared `rule` cannot match the table."""
    row_count = len(evidence.complete(list(rule.columns)))
    if len(rule.columns) < 2 or row_count < FEWEST_PATIENTS:
        return
    if len(evidence.find_violations(rule)) == row_count:
        yield f"Every observed row violates the declared rule {rule.words[:200]!r}. Check its direction and units."
    for condition in (condition for condition in rule.conditions if condition.test == "not in"):
        index = condition.formula[1]
        values = evidence.tallies[index][0]
        if len(values) <= FEW_VALUES and not np.isin(condition.values, values).any():
            name = evidence.names[index]
            yield f"The declared rule {rule.words[:200]!r} tests {name!r} for a value that it never has. Correct it."


def _not_ignored(rules: list[Rule], names: Sequence[str], settings: Settings) -> list[Rule]:
    """An entry is a rule's own words. Failing that, it turns off each rule that has all the columns that it names."""
    wordings, faults, kept = {rule.words for rule in rules}, [], rules
    for entry in settings.ignore_rules:
        if entry in wordings:
            kept = [rule for rule in kept if rule.words != entry]
        elif named := _named_columns(entry, names):
            kept = [rule for rule in kept if not named <= set(rule.columns)]
        elif not settings.shareable:  # which may have dropped the column
            faults.append(f"ignore_rules has {entry!r}, which names no column that is read.{suggestion(entry, names)}")
    SettingsError.raise_all(faults)
    return kept


def _named_columns(entry: str, names: Sequence[str]) -> set[int]:
    longest_first = sorted((name for name in names if name and name in entry), key=len, reverse=True)
    pattern = rf"(?<![\w.])(?:{'|'.join(map(re.escape, longest_first))})(?![\w.])"
    return {names.index(name) for name in re.findall(pattern, entry) if name in longest_first}
