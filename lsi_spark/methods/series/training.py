"""Fit the series models on a sample of whole patients, and weigh them against the rows' own fills."""

from dataclasses import replace

import numpy as np

from lsi_spark.methods.description import MethodFit, Training
from lsi_spark.methods.lsi.trees import ColumnModel
from lsi_spark.methods.lsi.trees_training import ColumnJob, Examples, fit_column
from lsi_spark.methods.series.inputs import SeriesScale, Surroundings
from lsi_spark.methods.series.models import Series, SeriesModel
from lsi_spark.methods.series.network_stage import with_network
from lsi_spark.methods.series.weighing import Tested, blended, trusted
from lsi_spark.numerics.arrays import PerRow, Positions
from lsi_spark.numerics.hashing import mix
from lsi_spark.numerics.rows import Rows
from lsi_spark.numerics.sample import FEWEST_PATIENTS
from lsi_spark.numerics.scaling import fit_scaler
from lsi_spark.numerics.threads import in_parallel

# These trade error for time, and were set on the benchmarks.
SAMPLE_CELLS = {"fast": 2e6, "default": 16e6, "best": 40e6}
MOST_EXAMPLES = {"fast": 5000, "default": 120_000, "best": 600_000}
ROUNDS = {"fast": 30, "default": 200, "best": 800}
MOST_OTHERS, CLOSEST, RANKED_ROWS = 40, 8, 40_000
TOLERANCE = 0.0005  # as for a row's trees: of the loss, for each gap per observed cell
# Observed cells come with the rest of their panel, and gaps do not. So some examples lose what a gap's row lacks.
BORROWED_SHARE, HIDDEN_SHARE = 0.12, 0.05


def with_series(training: Training, fit: MethodFit, own: Positions) -> tuple[MethodFit, Series | None]:
    """`own` are the table's own columns. The fit's held-out cells come back with the series models blended in."""
    study, effort, held_out = training.study, training.settings.effort, fit.held_out
    assert study.whole_patients is not None
    sample, timeline = study.whole_patients(int(SAMPLE_CELLS[effort] / len(own)))
    scale = _scale(training, own)
    around, found = Surroundings(scale, sample.values[:, own], timeline), _places_in(sample, held_out.truth)
    related, folds = (
        _related(around, training.settings.seed),
        np.array_split(np.arange(len(found)), training.budget.folds),
    )

    def fit_one(column: int) -> Tested | None:
        place = int(own.searchsorted(column))
        model = SeriesModel(place, related[place], CLOSEST, (), trust=np.ones(2), network_share=np.zeros(2))
        cells = [fold[held_out.hidden[fold, column] & (found[fold] >= 0)] for fold in folds]
        fitted = [_fit(model, around, sample.units, found[at], training, column) for at in cells]
        if not all(fitted):
            return None
        models, estimates = tuple(filter(None, fitted)), []
        for each, at in zip(models, cells, strict=True):
            now = np.where(held_out.hidden[at][:, own], np.nan, around.z[found[at]])[:, model.others]
            estimates.append(replace(model, folds=(each,))(around, found[at], now) if len(at) else np.zeros(0))
        at = np.concatenate(cells)
        in_units = np.concatenate(estimates) * scale.spread[model.column] + scale.centre[model.column]
        return Tested(replace(model, folds=models), column, at, in_units, model.has_history(around, found[at]))

    by_size = study.tracked[np.argsort(-training.table_cells[study.tracked], kind="stable")]
    tested = list(filter(None, in_parallel(fit_one, by_size.tolist())))
    tested, network = with_network(training, tested, held_out, found, own, around)
    if not (tested := trusted(tested, held_out, training)):
        return fit, None
    models = tuple(each.model for each in tested)
    last, *alone = (blended(each, tested) for each in fit.all_held_out)
    facts = fit.facts | {"series_columns": len(models), "series_rows": len(sample), "series_network": bool(network)}
    places = np.array([each.column for each in tested])
    return MethodFit(fit.filler, last, facts, *alone), Series(scale, models, places, network)


def _scale(training: Training, own: Positions) -> SeriesScale:
    scaler, p = fit_scaler(training.sample, training.shape), training.shape.numbers
    numbers = scaler.centre[:p], scaler.spread[:p], scaler.low, scaler.high
    parts = (
        np.r_[part, np.full(scaler.columns - p, rest)][own]
        for part, rest in zip(numbers, (0, 1, 0, np.inf), strict=True)
    )
    centre, spread, low, high = parts
    return SeriesScale(centre, spread, low, high, own >= p, bool(training.settings.time))


def _places_in(sample: Rows, rows: Rows) -> Positions:
    """Where each of `rows` stands in the sample; -1 if its patient is not there."""
    assert sample.patients is not None and rows.patients is not None
    keys, wanted = sample.keys ^ mix(sample.patients), rows.keys ^ mix(rows.patients)
    order = np.argsort(keys, kind="stable")
    places = order[keys.searchsorted(wanted, sorter=order).clip(0, len(keys) - 1)]
    return np.where(keys[places] == wanted, places, -1)


def _related(around: Surroundings, seed: int) -> list[Positions]:
    """For each column, the others whose departures from their own history go with its own, and then their levels."""
    rows = np.random.default_rng(seed).permutation(len(around.z))[:RANKED_ROWS]
    z, strength = around.z[rows], 0
    for view, weight in ((z - around.expected[rows], 1.0), (np.where(z == z, z, around.expected[rows]), 0.3)):
        known = (view == view).astype(np.float32)
        view = np.nan_to_num(view).clip(-3, 3).astype(np.float32)
        view = (view - view.sum(axis=0) / known.sum(axis=0).clip(1)) * known
        squares = (view**2).T @ known + 3
        strength = strength + weight * np.abs(view.T @ view) / np.sqrt(squares * squares.T)
    order = np.argsort(-(strength - 9 * np.eye(z.shape[1])), axis=1, kind="stable")
    return list(order[:, : min(MOST_OTHERS, z.shape[1] - 1)])


def _fit(
    model: SeriesModel, around: Surroundings, units: PerRow, held_out: Positions, training: Training, column: int
) -> ColumnModel | None:
    settings, values = training.settings, around.z[:, model.column]
    rng, gaps = np.random.default_rng([settings.seed, column]), np.flatnonzero(values != values)
    rows = rng.permutation(np.flatnonzero(values == values))[: MOST_EXAMPLES[settings.effort]]
    if not len(rows):
        return None
    now = around.z[np.ix_(rows, model.others)]
    now[rng.random(now.shape, np.float32) < HIDDEN_SHARE] = np.nan
    borrowing = np.flatnonzero(rng.random(len(rows)) < BORROWED_SHARE * bool(len(gaps)))
    now[borrowing] += 0 * around.z[np.ix_(rng.choice(gaps, len(borrowing)), model.others)]
    x, levels = around.inputs(model.column, model.others, model.closest, rows, now), int(training.shape.levels[column])
    y, is_held = values[rows] - around.start(model.column, rows), np.isin(units[rows], units[held_out])
    job = ColumnJob(
        column=column,
        candidates=np.arange(x.shape[1]),
        levels=levels,
        share=1.0,
        first_category=x.shape[1] - 2 * bool(levels),
        own_axes=np.zeros(0),
        limit=np.inf,
        most_rounds=ROUNDS[settings.effort],
        tolerance=min(TOLERANCE * len(gaps) / len(rows), 10 * TOLERANCE),
        fewest_patients=FEWEST_PATIENTS if settings.shareable else 1,
        seed=settings.seed,
        aims_at_median=settings.estimate == "median",
    )
    return fit_column(job, Examples(x, x[:, :0], y, np.ones(len(rows)), units[rows], is_held))
