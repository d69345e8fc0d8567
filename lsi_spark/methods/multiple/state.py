"""Rows in the middle of a chain: every gap holds a value, and the features follow the values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from lsi_spark.methods.multiple.effects import Groups, regrouped
from lsi_spark.methods.multiple.gaussian_draws import GaussianDrawer
from lsi_spark.numerics.arrays import Array, PerRow, Positions, RowsByColumns
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Rows
from lsi_spark.numerics.scaling import Scaler


@saved_as("grouping")
@dataclass(frozen=True)
class Grouping:
    followed: Array  # the scaler's features that have an effect for each group
    shares: Array  # (the scaler's features,) of the variance, between groups


@saved_as("feature-space")
@dataclass(frozen=True)
class FeatureSpace:
    """In order: the scaler's features, the warped form of each skewed number, the patient's effects, the values in
    the patient's neighbouring rows, the centre's effects, what was observed of the scarce columns, and 1.

    A scarce column is nearly all draws, which would only hand a row's other gaps their last values back. So the
    other columns read just its observed cells, and it is drawn after them.
    """

    scaler: Scaler
    skewed: Array
    lumpy: Array  # the numbers in which one value is common
    quantiles: Array  # (evenly spaced shares, lumpy) of their warped values
    patients: Grouping | None
    static: Array  # the columns that have one value for each patient
    time: int | None  # a column
    centres: Grouping | None
    centre: int | None  # a column
    scarce: Array  # columns

    @cached_property
    def _starts(self) -> list[int]:
        by_patient, by_centre = (len(level.followed) if level else 0 for level in (self.patients, self.centres))
        sizes = self.scaler.features, len(self.skewed), by_patient, by_patient * (self.time is not None), by_centre
        return np.cumsum([*sizes, len(self.observed_sources)]).tolist()

    @cached_property
    def scarce_features(self) -> Positions:
        return np.flatnonzero(np.isin(self.scaler.source, self.scarce))

    @cached_property
    def observed_sources(self) -> Positions:
        """The scarce column behind each of `observed`: first its features, and then whether it was observed."""
        return np.r_[self.scaler.source[self.scarce_features], self.scarce]

    @property
    def patient_effects(self) -> slice:
        return slice(*self._starts[1:3])

    @property
    def neighbours(self) -> slice:
        return slice(*self._starts[2:4])

    @property
    def centre_effects(self) -> slice:
        return slice(*self._starts[3:5])

    @property
    def observed(self) -> slice:
        return slice(*self._starts[4:6])

    @property
    def constant(self) -> int:
        return self._starts[-1]

    @cached_property
    def evened(self) -> Array:
        """For each of the scaler's features, itself or else its warped form."""
        features = np.arange(self.scaler.features)
        features[self.skewed] = self.scaler.features + np.arange(len(self.skewed))
        return features

    def own(self, column: int) -> Positions:
        """The features that a column's value decides, rising."""
        span = self.scaler.features_of(column)
        return np.union1d(np.arange(span.start, span.stop), self.evened[span])

    def encoded(self, column: int, values: Array) -> Array:
        """(values, the column's own features)"""
        scaler = self.scaler.of_column(column)
        z, _ = scaler.standardize(values[:, None], np.float64)
        return np.hstack([z, scaler.warped(z)]) if column in self.skewed else z


class State:
    """With patients, the rows must be whole patients in the order that `in_chain_order` gives."""

    def __init__(
        self, space: FeatureSpace, rows: Rows, keys: PerRow, start: GaussianDrawer, spreads_centres: bool
    ) -> None:
        self.space, self.keys, self.values = space, keys, rows.values.copy()
        self.patients = Groups(rows.patients) if space.patients and rows.patients is not None else None
        self.centres = None if space.centre is None else Groups(np.nan_to_num(self.values[:, space.centre], nan=-1))
        if self.patients:
            self._share_static(self.patients)
        self.gaps = np.isnan(self.values)
        self.features = self._started(start, spreads_centres)

    def rows_to_draw(self, column: int) -> list[Positions]:
        """The column's gaps, in sets that can be drawn at once. Neighbours in time read each other, and cannot."""
        rows = np.flatnonzero(self.gaps[:, column])
        if self.patients and column in self.space.static:
            sets = [np.intersect1d(rows, self.patients.first)]
        elif self.patients and self.space.time is not None:
            is_odd = (rows - self.patients.first[self.patients.of_row[rows]]) % 2 == 1
            sets = [rows[~is_odd], rows[is_odd]]
        else:
            sets = [rows]
        return list(filter(len, sets))

    def put(self, column: int, rows: Positions, values: PerRow, features: Array) -> None:
        own = self.space.own(column)
        self.values[rows, column], self.features[rows[:, None], own] = values, features
        if self.patients and column in self.space.static:
            rows = np.flatnonzero(self.gaps[:, column])
            first = self.patients.first[self.patients.of_row[rows]]
            self.values[rows, column] = self.values[first, column]
            self.features[rows[:, None], own] = self.features[first[:, None], own]
        elif self.space.patients:
            self.update_neighbours(self.space.scaler.source[self.space.patients.followed] == column)

    def followed(self, level: Grouping) -> Array:
        """(rows, followed)"""
        return self.features[:, self.space.evened[level.followed]]

    def update_neighbours(self, which: Array | slice = slice(None)) -> None:
        """Interpolate some of the followed features between each row's two neighbours."""
        space = self.space
        if space.patients and space.time is not None:
            x, (before, after) = self.features[:, space.evened[space.patients.followed[which]]], self._closeness
            places = np.arange(space.neighbours.start, space.neighbours.stop)[which]
            alone = (1 - before - after) * self.features[:, places - len(space.patients.followed)]
            self.features[:, places] = before * np.roll(x, 1, axis=0) + after * np.roll(x, -1, axis=0) + alone

    @cached_property
    def _closeness(self) -> Array:
        """(2, rows, 1) the weights of the row before and the row after. Both are 0 for a patient's only row."""
        assert self.patients is not None
        times = np.where(self.gaps[:, self.space.time], np.nan, self.values[:, self.space.time])
        near = np.nan_to_num((np.diff(self.patients.of_row) == 0) / (np.abs(np.diff(times)) + 1e-6))
        weights = np.stack([np.r_[0, near], np.r_[near, 0]])
        return (weights / weights.sum(axis=0).clip(1e-300))[:, :, None]

    def _share_static(self, patients: Groups) -> None:
        for column in self.space.static:
            values, known = self.values[:, column], np.full(len(patients.keys), np.nan)
            known[patients.of_row[values == values]] = values[values == values]
            self.values[:, column] = np.where(values == values, values, known[patients.of_row])

    def _started(self, start: GaussianDrawer, spreads_centres: bool) -> Array:
        """A joint Gaussian draw. Column by column, gaps that move together would take long to find their spread."""
        space, scaler = self.space, self.space.scaler
        z, known = scaler.standardize(self.values, np.float64)
        warped = scaler.warped(z)
        for part in start.blocks(len(z)):
            warped[part] = start.draw_warped(warped[part], known[part], self.keys[part])
        if space.centres and self.centres and spreads_centres:
            warped = regrouped(warped, known, self.centres, space.centres.shares)
        if space.patients and self.patients:
            warped = regrouped(warped, known, self.patients, space.patients.shares)
        # Two gaps that are 0 together or not at all would keep whichever state they start in.
        ranks = (scipy.special.ndtr(warped[:, space.lumpy]) * (len(space.quantiles) - 1e-9)).astype(np.int64)
        lumps = np.take_along_axis(space.quantiles, ranks, axis=0)
        warped[:, space.lumpy] = np.where(known[:, space.lumpy] > 0, warped[:, space.lumpy], lumps)
        z = np.where(known > 0, z, scaler.unwarped(warped))
        np.copyto(self.values, scaler.restore(z), where=self.gaps)
        features = np.zeros((len(z), space.constant + 1))
        features[:, : scaler.features], features[:, space.evened[space.skewed]] = z, warped[:, space.skewed]
        seen = features[:, space.evened[space.scarce_features]] * known[:, space.scarce_features]
        features[:, space.observed], features[:, space.constant] = np.hstack([seen, ~self.gaps[:, space.scarce]]), 1
        return features


def in_chain_order(values: RowsByColumns, patients: PerRow, keys: PerRow, time: int | None) -> Positions:
    return np.lexsort((keys, patients) if time is None else (keys, values[:, time], patients))
