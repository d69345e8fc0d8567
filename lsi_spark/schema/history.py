"""What a patient's other rows say: their values as predictors, and one value for columns that never change."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from lsi_spark.numerics.arrays import Array, PerRow
from lsi_spark.numerics.parts import saved_as
from lsi_spark.numerics.rows import Rows
from lsi_spark.numerics.timeline import Timeline, Track, latest
from lsi_spark.schema.cells import INTERNAL
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.patient_changes import PatientChanges

MOST_CHANGES = 2  # one wrong cell makes two. A patient with more is several people, and keeps each row's own fill.
NARROW_COLUMNS, MOST_TRACKED = 60, 150  # each adds three features
WORTHWHILE_SHARE = 0.1  # of a column's variance, that lies between patients
ELAPSED = f"{INTERNAL}elapsed"


@saved_as("history")
@dataclass(frozen=True)
class History:
    layout: Layout  # the table's own columns
    time: str | None
    static: tuple[str, ...]  # constant within every patient
    followed: tuple[str, ...] | None  # the columns to track, if not all
    look_ahead: bool
    with_elapsed: bool  # whether the time since a patient's first row is a predictor

    def tracked(self) -> list[int]:
        """The columns whose other values become predictors."""
        names = {*(self.layout.names if self.followed is None else self.followed)} - {*self.static}
        columns = enumerate(self.layout.columns) if self.time or self.look_ahead else ()
        return [at for at, column in columns if column.target and column.name in names]

    def fields(self) -> list[pa.Field]:
        fields = []
        for at in self.tracked():
            is_category = bool(self.layout.columns[at].levels)
            parts = ("last", "age") if is_category else ("last", "age", "usual")[not self.time :]
            types = {"last": pa.string()} if is_category else {}
            fields += [pa.field(f"{INTERNAL}{part}_{at}", types.get(part, pa.float64())) for part in parts]
        return [*fields, pa.field(ELAPSED, pa.float64())] if self.with_elapsed else fields

    def ages(self) -> dict[str, str]:
        """For each tracked column, the predictor that is the logarithm of 1 plus its nearest value's age."""
        return {self.layout.names[at]: f"{INTERNAL}age_{at}" for at in self.tracked() if self.time}

    def nearest_values(self) -> Layout:
        """Reads each tracked column's nearest value as that column's own cells are read."""
        columns = self.layout.columns
        return Layout(
            tuple(
                replace(columns[at], name=f"{INTERNAL}last_{at}", missing_codes=(), notation=None)
                for at in self.tracked()
            ),
            None,
        )

    def predictors(self, values: Array, timeline: Timeline) -> dict[str, pa.Array]:
        """From the rows that each row sees: a column's nearest value, that value's age, and the patient's mean.

        Looking ahead, a number's nearest value is interpolated. With no time, the count of values stands for the age.
        """
        arrays = []
        for at in self.tracked():
            column, levels = values[:, at], self.layout.columns[at].levels
            track = Track(timeline, column)
            # CPUs differ in a logarithm's last bit, which would change the row's key and so its donors.
            age = np.log1p(np.fmin(track.age(-1), track.age(1)) if self.time else track.counts).round(6)
            if levels:
                codes = track.nearest() if self.time else _commonest_of_others(column, timeline.start, len(levels))
                arrays.append(pa.array(levels).take(pa.array(np.nan_to_num(codes).astype(int), mask=codes != codes)))
            parts = [age] if levels else [track.interpolated(), age, _usual(column, timeline)][not self.time :]
            arrays += [pa.array(part, mask=(part != part) | (track.counts == 0)) for part in parts]
        if self.with_elapsed:
            arrays.append(pa.array(timeline.times - timeline.times[timeline.start], from_pandas=True))
        return {field.name: array for field, array in zip(self.fields(), arrays, strict=True)}

    def known_static(self, values: Array, timeline: Timeline) -> Array:
        """(rows, static) each one's value in the nearest row that shows it, among those that a row sees."""
        tracks = (Track(timeline, values[:, self.layout.names.index(name)]) for name in self.static)
        return np.column_stack([track.nearest() for track in tracks])

    def sources(self, patients: PerRow, times: PerRow, keys: PerRow, labels: PerRow, filled: PerRow) -> Array:
        """For a static column, the row whose value each row takes: itself, unless it was filled.

        That is the patient's observed value, or else their first fill. `labels` are 0 where a cell was not observed.
        """
        observed, places = labels != 0, np.arange(len(labels))
        order = np.lexsort((keys, ~observed, times * (not self.look_ahead), ~(observed | filled), patients))
        first, last = np.searchsorted(patients[order], patients[order]), latest(observed[order])
        changes = np.r_[False, (last[:-1] >= first[1:]) & (np.diff(labels[order][last]) != 0)].cumsum()
        source = np.empty(len(order), np.int64)
        source[order] = order[np.where(changes - changes[first] > MOST_CHANGES, places, np.maximum(last, first))]
        return np.where(filled, source, places)


def _usual(values: PerRow, timeline: Timeline) -> PerRow:
    own = pd.DataFrame({"sum": np.nan_to_num(values), "count": values == values})
    running = own.groupby(timeline.start).cumsum().to_numpy(np.float64)
    sums, counts = (
        running[timeline.stop - 1] - own.to_numpy(np.float64) if timeline.look_ahead else running[timeline.until - 1]
    ).T
    return sums / np.maximum(counts, 1)


def _commonest_of_others(codes: PerRow, patients: PerRow, levels: int) -> PerRow:
    """In each row, its patient's commonest level in their other rows. The lower code wins a tie."""
    found = pd.DataFrame({"patient": patients, "code": codes}).value_counts().reset_index(name="rows")
    found = found.assign(score=found["rows"] * levels - found["code"]).sort_values("score", ascending=False)
    place = found.groupby("patient").cumcount()
    first, second = (found[place == at].set_index("patient").reindex(patients) for at in (0, 1))
    loses_lead = (first["code"].to_numpy() == codes) & (first["score"] - levels < second["score"]).to_numpy()
    alone = (first["code"].to_numpy() == codes) & (first["rows"] == 1).to_numpy() & ~loses_lead
    return np.where(alone, np.nan, np.where(loses_lead, second["code"], first["code"]))


def static_columns(layout: Layout, rows: Rows) -> tuple[str, ...]:
    """Return the columns that are constant within each patient, apart from rare typing errors."""
    assert rows.patients is not None
    changes = PatientChanges(pd.DataFrame(rows.values), rows.patients)
    return tuple(
        column.name for index, column in enumerate(layout.columns) if column.target and changes.is_static(index)
    )


def followed_columns(layout: Layout, rows: Rows, static: tuple[str, ...]) -> tuple[str, ...] | None:
    """Return the columns whose values in a patient's other rows are predictors, or None for all that vary."""
    assert rows.patients is not None
    varying = np.array([column.target and column.name not in static for column in layout.columns], bool)
    is_followed = varying.copy()
    changes = PatientChanges(pd.DataFrame(rows.values), rows.patients)
    for index in np.flatnonzero(varying).tolist():
        # With few changes to learn from, a model repeats the last value even where the marker shows a change.
        marker_index = changes.find_marker(index)
        # Of two columns that mark each other, one keeps its history.
        if marker_index is not None and is_followed[marker_index] == varying[marker_index]:
            is_followed[index] = False
            is_followed[marker_index] &= not rows.observed[:, marker_index].all()
    if is_followed.sum() > NARROW_COLUMNS:
        return _select_followed_columns(layout, rows, is_followed)
    if (is_followed == varying).all():
        return None
    return tuple(layout.names[index] for index in np.flatnonzero(is_followed))


def _select_followed_columns(layout: Layout, rows: Rows, varying: Array) -> tuple[str, ...]:
    """Return the columns of the mask `varying` whose missing values gain most from a patient's other rows."""
    values = pd.DataFrame(rows.values)
    by_patient = values.groupby(rows.patients)
    counts = by_patient.count()
    within = (by_patient.var() * (counts - 1)).sum() / (counts - 1).clip(lower=0).sum()
    reachable_gaps = ((counts > 0) * counts.rsub(by_patient.size(), axis=0)).sum()
    between = 1 - within / values.var()
    worth = (between * (reachable_gaps + 1))[varying & (between >= WORTHWHILE_SHARE)]
    return tuple(layout.names[at] for at in sorted(worth.nlargest(MOST_TRACKED).index))
