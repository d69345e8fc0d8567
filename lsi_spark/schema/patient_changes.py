"""Tell a typing error from a rare real change in a column that most patients never change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lsi_spark.numerics.arrays import Array, PerRow

MIN_REPEATS = 10  # patients with two or more values
# The patients that disagree with themselves, as a fraction of those that would if the values were shuffled.
MAX_TYPO_FRACTION = 0.02
MAX_RARE_CHANGE_FRACTION = 0.2
MIN_LEARNABLE_CHANGES = 30  # patients, below which a model cannot learn when to distrust the previous value
ASSOCIATION_BINS = 10
MIN_EXPLAINED_FRACTION = 0.1  # of an associated column's variance, by those bins
MIN_JUMP_Z_SCORE = 3.5
MAX_STATES = 30
MIN_MARKER_COVERAGE = 0.7  # of the rows


@dataclass(frozen=True)
class PatientChanges:
    """How the columns of a sample of whole patients change within a patient."""

    values: pd.DataFrame  # its column labels are the column indices; categories hold level codes
    patients: PerRow

    def is_static(self, column_index: int) -> bool:
        """Return whether the column is constant within each patient, apart from rare typing errors."""
        if self._repeated_counts[column_index] < MIN_REPEATS:
            return False
        if not self._is_varying[column_index].any():
            return True
        if not self._changes_rarely(column_index, MAX_TYPO_FRACTION):
            return False
        outlier_rows = self._find_isolated_changes(column_index)
        return outlier_rows is not None and not self._is_corroborated(column_index, outlier_rows)

    def find_marker(self, column_index: int) -> int | None:
        """Return a column that gives the state of a rarely changing column at least as often as its last value does."""
        varying_count = self._is_varying[column_index].sum()
        if not 0 < varying_count < MIN_LEARNABLE_CHANGES:
            return None
        if not self._changes_rarely(column_index, MAX_RARE_CHANGE_FRACTION):
            return None
        states = self.values[column_index].dropna()
        if states.nunique() > MAX_STATES:
            return None
        is_candidate = self.values.notna().mean() >= MIN_MARKER_COVERAGE
        candidates = self.values.loc[states.index, is_candidate & (self.values.columns != column_index)]
        error_rates = {int(index): _compute_centroid_error(marker, states) for index, marker in candidates.items()}
        best_index = min(error_rates, key=error_rates.__getitem__, default=None)
        if best_index is None or error_rates[best_index] > varying_count / len(states):
            return None
        return best_index

    @cached_property
    def _repeated_counts(self) -> pd.Series:
        return (self.values.groupby(self.patients).count() > 1).sum()

    @cached_property
    def _is_varying(self) -> pd.DataFrame:
        by_patient = self.values.groupby(self.patients)
        return by_patient.max() > by_patient.min()

    @cached_property
    def _first_values(self) -> pd.DataFrame:
        return self.values.groupby(self.patients).first()

    def _changes_rarely(self, column_index: int, max_fraction: float) -> bool:
        frequencies = self._first_values[column_index].value_counts(normalize=True)
        shuffled_count = self._repeated_counts[column_index] * (1 - (frequencies**2).sum())
        varying_count = self._is_varying[column_index].sum()
        return bool(shuffled_count >= MIN_REPEATS and varying_count <= max(max_fraction * shuffled_count, 1))

    def _find_isolated_changes(self, column_index: int) -> Array | None:
        """Return the row of each varying patient's one deviating value, or None if a patient has a lasting change."""
        cells = pd.DataFrame({"patient": self.patients, "value": self.values[column_index]}).dropna()
        cells = cells[cells["patient"].map(self._is_varying[column_index])]
        frequencies = cells.groupby(["patient", "value"]).transform("size").groupby(cells["patient"])
        if (frequencies.size() - frequencies.max() > 1).any():
            return None
        return frequencies.idxmin().to_numpy()

    def _is_corroborated(self, column_index: int, outlier_rows: Array) -> bool:
        """Return whether an associated column also jumps in most of `outlier_rows`.

        A typing error changes one cell. A real change, such as the start of dialysis, shows in other measurements too.
        """
        others = self.values.drop(columns=column_index)
        bins = np.ceil(self.values[column_index].rank(method="dense", pct=True) * ASSOCIATION_BINS)
        bin_means = others.groupby(bins).transform("mean").where(others.notna())
        associated = others.loc[:, bin_means.var() / others.var() >= MIN_EXPLAINED_FRACTION]
        if associated.empty:
            return False
        by_patient = associated.groupby(self.patients)
        counts = by_patient.transform("count")
        # Scaled so that each residual has the variance within a patient, whatever their number of rows.
        residuals = (associated - by_patient.transform("mean")) * np.sqrt(counts / (counts - 1).where(counts > 1))
        # The lower bound keeps the rounding error of a constant column from counting as a jump.
        scales = residuals.std().clip(lower=1e-9 * associated.std())
        z_scores = residuals.loc[outlier_rows].abs() / scales
        return bool((z_scores.median() > MIN_JUMP_Z_SCORE).any())


def _compute_centroid_error(marker: pd.Series, states: pd.Series) -> float:
    """Return the error rate of predicting `states` by the nearest mean of `marker`, or 1 if it sees one state."""
    marker = marker.dropna()
    states = states[marker.index]
    centroids = marker.groupby(states).mean().sort_values()
    if len(centroids) < 2:
        return 1.0
    boundaries = (centroids.to_numpy()[1:] + centroids.to_numpy()[:-1]) / 2
    return float((centroids.index[boundaries.searchsorted(marker)] != states).mean())
