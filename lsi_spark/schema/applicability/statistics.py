"""Test whether some levels, or a tail, of a condition column never observe a target column.

Each function takes two arrays of shape (bin_count, target_count): the patients in each bin of the condition column, and
those of them that observe the target. A score is the log likelihood ratio of two observation rates against one, and is
0 where the group observes the target too often.
"""

import numpy as np

from lsi_spark.numerics.arrays import Array
from lsi_spark.numerics.sample import FEWEST_PATIENTS
from lsi_spark.numerics.shares import evidence

# Data entry errors put a few values into a group that the column does not apply to. They must be under
# MAX_EXCEPTION_RATE of the count that the other rows' rate predicts, and under a bound that grows much more slowly,
# so that a test that is ordered for one patient in a hundred is no exception in a large group.
MAX_EXCEPTION_RATE = 0.025
BASE_EXCEPTION_COUNT = 3
LARGE_GROUP_EXCEPTION_RATE = 0.001
# An eligibility threshold is a step in the observation rate. The rows next to it, up to the one that holds the
# BOUNDARY_OBSERVATION_COUNT-th observation, must reach MIN_BOUNDARY_RATE_RATIO of the rate of all eligible rows.
# Where eligibility begins in stages, as over a survey's cycles, a window of the group's own size may reach it instead,
# if that is at most MAX_BOUNDARY_FRACTION of the eligible rows.
BOUNDARY_OBSERVATION_COUNT = 20
MAX_BOUNDARY_FRACTION = 1 / 3
MIN_BOUNDARY_RATE_RATIO = 0.5
# A level joins a group if chance would leave it unobserved at most this often, over all the column's levels.
LEVEL_FALSE_POSITIVE_RATE = 0.02
_EPSILON = 1e-6


def get_max_exception_count(expected_count: Array | float) -> Array:
    large_group_count = BASE_EXCEPTION_COUNT + LARGE_GROUP_EXCEPTION_RATE * expected_count
    return np.minimum(MAX_EXCEPTION_RATE * expected_count, large_group_count) + _EPSILON


def is_frequent(patient_counts: Array) -> Array:
    return patient_counts >= FEWEST_PATIENTS - _EPSILON


def score_levels(sizes: Array, observed_counts: Array) -> tuple[Array, Array]:
    """Return the scores, of shape (target_count,), and the mask of the levels in each target's group."""
    total_size = sizes.sum(axis=0)
    total_observed = observed_counts.sum(axis=0)
    level_mask = _is_unobserved(sizes, observed_counts, total_size, total_observed)
    outside_rate = (observed_counts * ~level_mask).sum(axis=0) / (sizes * ~level_mask).sum(axis=0).clip(_EPSILON)
    level_scores = -sizes * np.log1p(-outside_rate.clip(0, 1 - _EPSILON))
    level_mask &= level_scores >= np.log(len(sizes) / LEVEL_FALSE_POSITIVE_RATE)
    group_size = (sizes * level_mask).sum(axis=0)
    group_observed = (observed_counts * level_mask).sum(axis=0)
    scores = _score_groups(group_size, group_observed, total_size, total_observed)
    selection_penalty = np.log(len(sizes)) * (level_mask.sum(axis=0) - 1).clip(0)
    return (scores - selection_penalty).clip(0), level_mask


def score_tails(sizes: Array, observed_counts: Array) -> Array:
    """Return scores of shape (bin_count, target_count), where row i is for the group of the bins 0 to i."""
    cumulative_sizes = sizes.cumsum(axis=0)
    cumulative_observed = observed_counts.cumsum(axis=0)
    return _score_groups(cumulative_sizes, cumulative_observed, cumulative_sizes[-1], cumulative_observed[-1])


def has_sharp_boundary(sizes: Array, observed_counts: Array, group_size: float) -> bool:
    """Return whether the bins outside a tail, given from the nearest on, soon observe one target at its usual rate."""
    cumulative_sizes = sizes.cumsum()
    cumulative_observed = observed_counts.cumsum()
    rates = cumulative_observed / cumulative_sizes.clip(_EPSILON)
    narrow_stop = np.searchsorted(cumulative_observed, BOUNDARY_OBSERVATION_COUNT)
    wide_stop = np.searchsorted(cumulative_sizes, min(group_size, MAX_BOUNDARY_FRACTION * cumulative_sizes[-1]))
    boundary_rates = rates.take([narrow_stop, max(narrow_stop, wide_stop)], mode="clip")
    return bool(boundary_rates.max() >= MIN_BOUNDARY_RATE_RATIO * rates[-1])


def _is_unobserved(size: Array, observed_count: Array, total_size: Array, total_observed: Array) -> Array:
    outside_rate = (total_observed - observed_count) / (total_size - size).clip(_EPSILON)
    is_rare = observed_count <= get_max_exception_count(size * outside_rate)
    return is_rare & is_frequent(size) & (total_observed - observed_count > _EPSILON)


def _score_groups(size: Array, observed_count: Array, total_size: Array, total_observed: Array) -> Array:
    mask = _is_unobserved(size, observed_count, total_size, total_observed)
    inside_size = size[mask]
    outside_size = (total_size - size)[mask].clip(_EPSILON)
    inside_rate = observed_count[mask] / inside_size
    outside_rate = ((total_observed - observed_count)[mask] / outside_size).clip(0, 1)
    scores = np.zeros(mask.shape)
    scores[mask] = evidence(inside_rate, inside_size, outside_rate, outside_size)
    return scores
