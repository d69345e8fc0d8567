"""Find levels that exclude all values of another column but one. A state is one common value of a column."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from lsi_spark.numerics.arrays import Array
from lsi_spark.numerics.sample import FEWEST_PATIENTS
from lsi_spark.schema.rules.evidence import Evidence, surprise_needed
from lsi_spark.schema.rules.rule import Condition, Rule

MAX_STATES = 5000
MAX_CODES = 6  # A numeric column with more values is a scale.
MIN_EXPECTED_OBSERVED = 5  # in a level that never observes a column, for that to be no chance
# Independence must predict this many counterexamples, or in a short table this fraction of the rows. Significance
# alone is not enough: a confounder such as age can explain the absence of a few dozen.
MIN_EXPECTED_COUNT = 50
MIN_EXPECTED_FRACTION = 0.01


def find_exclusions(evidence: Evidence) -> Iterator[Rule]:
    common = {index: evidence.common_values(index) for index in np.flatnonzero(evidence.distinct > 1).tolist()}
    by_size = sorted(common, key=lambda index: len(common[index]))
    states = sorted([(index, float(value)) for index in by_size for value in common[index]][:MAX_STATES])
    if not states:
        return
    implications = _find_implications(evidence, states)
    # Of a scale only the zero is a premise, unless most of its values fix one column, which shows that they are codes.
    is_code = (evidence.layout.shape.levels > 0) | ((evidence.distinct <= MAX_CODES) & (evidence.steps == 1))
    for (index, _), count in Counter((states[first][0], states[second][0]) for first, second in implications).items():
        is_code[index] |= count > max(evidence.distinct[index], MAX_CODES) / 2
    implications = [pair for pair in implications if is_code[states[pair[0]][0]] or states[pair[0]][1] == 0]
    # Equivalent states, such as a failed assay in each of its results, are linked only to the first of them.
    representatives: dict[int, int] = {}
    for first, second in sorted(set(implications) & {pair[::-1] for pair in implications}):
        if first < second and first not in representatives:
            representatives.setdefault(second, first)
    contrapositives = set()
    for first, second in implications:
        (index, value), (other, fixed) = states[first], states[second]
        is_linked = representatives.get(first) == second or representatives.get(second) == first
        if (is_linked or representatives.keys().isdisjoint((first, second))) and (
            index,
            value,
            other,
        ) not in contrapositives:
            if evidence.distinct[index] == evidence.distinct[other] == 2:
                contrapositives.add((other, float(evidence.tallies[other][0].sum() - fixed), index))
            premise = f"{evidence.names[index]} is {evidence.spelling(index, value)}"
            words = f"Where {premise}, {evidence.names[other]} is always {evidence.spelling(other, fixed)}"
            yield Rule(words, (Condition.among(index, [value], wanted=False), Condition.among(other, [fixed])))


def _find_implications(evidence: Evidence, states: list[tuple[int, float]]) -> list[tuple[int, int]]:
    """Return the pairs of indices into `states` in which the first always comes with the second, and not by chance."""
    columns, owners = np.unique([index for index, _ in states], return_inverse=True)
    values = evidence.values[np.ix_(columns, evidence.independent)]
    in_state = np.array([values[owner] == value for owner, (_, value) in zip(owners, states, strict=True)], np.float32)
    observed = (~np.isnan(values)).astype(np.float32)
    with_column = (in_state @ observed.T).astype(np.float64)  # (state_count, column_count)
    pair_counts = (observed @ observed.T).astype(np.float64)
    joint = in_state @ in_state.T
    first, second = np.nonzero((joint >= FEWEST_PATIENTS) & (joint == with_column.astype(np.float32)[:, owners]))
    support = with_column[first, owners[second]]
    row_count = pair_counts[owners[first], owners[second]]
    excluded = row_count - with_column[second, owners[first]]
    neg_log_p = _log_binomial(row_count, support) - _log_binomial(row_count - excluded, support)  # hypergeometric
    is_valid = (owners[first] != owners[second]) & (excluded >= FEWEST_PATIENTS)
    is_valid &= neg_log_p > surprise_needed(len(states) ** 2)
    is_valid &= support * excluded / row_count > np.minimum(MIN_EXPECTED_FRACTION * row_count, MIN_EXPECTED_COUNT)
    # Nothing is known about a common level whose rows never observe the premise, as at a site without that test.
    expected = joint.diagonal()[:, None] * (pair_counts / pair_counts.diagonal()[:, None])[owners]
    is_untested = (with_column == 0) & (expected >= MIN_EXPECTED_OBSERVED)
    has_untested = np.logical_or.reduceat(is_untested, np.flatnonzero(np.diff(owners, prepend=-1)))
    is_valid &= ~has_untested[owners[second], owners[first]]
    return list(zip(first[is_valid].tolist(), second[is_valid].tolist(), strict=True))


def _log_binomial(total: Array, chosen: Array) -> Array:
    return gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)
