"""Groups of rows that never observe a column, each defined by the value of one condition column."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from lsi_spark.numerics.arrays import Array, PerRow, RowsByColumns
from lsi_spark.numerics.hashing import uniforms
from lsi_spark.numerics.parts import saved_as


@saved_as("structural-group")
@dataclass(frozen=True)
class StructuralGroup:
    """The rows whose condition column has one of `levels`, or else lies outside [`low`, `high`].

    Attributes
    ----------
    levels
        Indices into `ConditionColumn.values`. Empty for a group that is defined by a threshold.
    targets
        Layout indices of the columns that stay null in the group.
    exclusive_targets
        Those of `targets` whose presence in a row shows that the row is outside the group.
    """

    levels: tuple[int, ...] = ()
    low: float = -np.inf
    high: float = np.inf
    targets: tuple[int, ...] = ()
    exclusive_targets: tuple[int, ...] = ()


@saved_as("condition-column")
@dataclass(frozen=True)
class ConditionColumn:
    """A column whose value decides whether other columns apply to a row.

    Attributes
    ----------
    index
        Its index in the layout.
    values, frequencies
        Its frequent level codes or discrete values in ascending order, and the number of patients that have each.
        Empty for a continuous column.
    dependents
        Layout indices of the columns that also stay null where this column stays null.
    """

    index: int
    values: tuple[float, ...]
    frequencies: tuple[float, ...]
    groups: tuple[StructuralGroup, ...]
    dependents: tuple[int, ...] = ()

    def get_group_masks(self, values: PerRow) -> list[Array]:
        """Return a boolean mask of shape (row_count,) for each group. NaN is in no group."""
        if not self.values:
            return [(values < group.low) | (values > group.high) for group in self.groups]
        level_indices = self._get_level_indices(values)
        return [reduce(np.logical_or, (level_indices == level for level in group.levels)) for group in self.groups]

    def restrict_values(self, values: PerRow, present_mask: RowsByColumns, draw_keys: PerRow | None) -> Array:
        """Move each value out of the groups that the row's present columns exclude.

        A continuous value is clipped. A discrete one becomes the most frequent allowed value, or with `draw_keys` one
        that is sampled by frequency. A row that excludes every value is unchanged.
        """
        excluded_masks = [present_mask[:, list(group.exclusive_targets)].any(axis=1) for group in self.groups]
        if self.values:
            return self._restrict_levels(values, excluded_masks, draw_keys)
        low = np.where(excluded_masks, [[group.low] for group in self.groups], -np.inf).max(axis=0)
        high = np.where(excluded_masks, [[group.high] for group in self.groups], np.inf).min(axis=0)
        return np.where(low <= high, values.clip(low, high), values)

    def _restrict_levels(self, values: PerRow, excluded_masks: Sequence[Array], draw_keys: PerRow | None) -> Array:
        level_indices = self._get_level_indices(values)
        group_masks = self.get_group_masks(values)
        conflict_mask = np.logical_and(excluded_masks, group_masks).any(axis=0) & (level_indices >= 0)
        row_indices = np.flatnonzero(conflict_mask)
        weights = np.tile(self.frequencies, (len(row_indices), 1))
        for group, excluded_mask in zip(self.groups, excluded_masks, strict=True):
            weights[np.ix_(excluded_mask[row_indices], group.levels)] = 0
        if draw_keys is not None:
            weights /= -np.log(uniforms(draw_keys[row_indices], len(self.values), self.index))
        replacements = np.take(self.values, weights.argmax(axis=1))
        restricted = values.copy()
        restricted[row_indices] = np.where(weights.any(axis=1), replacements, values[row_indices])
        return restricted

    def _get_level_indices(self, values: PerRow) -> Array:
        """Return the index of the entry of `self.values` that each value rounds to, or -1."""
        levels = np.array(self.values)
        nearest_indices = np.searchsorted((levels[1:] + levels[:-1]) / 2, values)
        radius = np.diff(levels).min(initial=1) / 2
        return np.where(np.abs(values - levels[nearest_indices]) <= radius, nearest_indices, -1)
