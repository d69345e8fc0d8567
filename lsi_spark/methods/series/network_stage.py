"""Give the series network a share of the trees' estimates, where there are enough rows for it to earn one."""

from dataclasses import replace

import numpy as np

from lsi_spark.methods.description import Training
from lsi_spark.methods.series.inputs import Surroundings
from lsi_spark.methods.series.network import SeriesNetwork
from lsi_spark.methods.series.weighing import Tested, best_shares, mixed
from lsi_spark.numerics.arrays import Positions, RowsByColumns
from lsi_spark.numerics.holdout import HeldOut

# These trade error for time, and were set on the benchmarks.
MOST_SEEN_CELLS = {"fast": 0, "default": 1.2e8, "best": 6e8}
EPOCHS = {"fast": 0, "default": 12, "best": 40}
FEWEST_COLUMNS = 30  # with fewer, a row costs about as much as with this many
FEWEST_SEEN_ROWS = 400_000  # after less training, it adds nothing to the trees
TEST_PASSES = 8


def with_network(
    training: Training, tested: list[Tested], held_out: HeldOut, found: Positions, own: Positions, around: Surroundings
) -> tuple[list[Tested], SeriesNetwork | None]:
    """`found` are the held-out rows' places in `around`, and `own` the table's own columns among theirs."""
    settings, scale, patients = training.settings, around.scale, around.timeline.start
    numbers = [each for each in tested if not scale.is_category[each.model.column]]
    columns = np.array([each.model.column for each in numbers], int)
    most_rows = MOST_SEEN_CELLS[settings.effort] / max(len(columns), FEWEST_COLUMNS)
    seen_rows = int(min(most_rows, EPOCHS[settings.effort] * len(patients)))
    if not (numbers and scale.is_timed and around.timeline.look_ahead and seen_rows >= FEWEST_SEEN_ROWS):
        return tested, None
    from lsi_spark.methods.series.network_training import Records, train_network  # it imports torch

    teaches = np.column_stack([~np.isin(patients, patients[found[each.cells]]) for each in numbers])
    records = Records(columns, around.z[:, columns].astype(np.float32, order="C"), teaches, around.timeline)
    network = train_network(records, seen_rows, settings.estimate == "median", settings.seed, training.budget.device)

    hidden = np.zeros_like(teaches)
    hidden[found[found >= 0]] = held_out.hidden[np.ix_(found >= 0, own[columns])]
    in_units = _restored(network, around, hidden) * scale.spread[columns] + scale.centre[columns]
    offered = [in_units[found[each.cells], at] for at, each in enumerate(numbers)]
    shares = best_shares(numbers, [each.estimates for each in numbers], offered, held_out, training)
    if not shares.any():
        return tested, None
    changed = {
        each.column: each._replace(
            model=replace(each.model, network_share=share),
            estimates=mixed(each.estimates, estimates, share[each.has_history]),
        )
        for each, estimates, share in zip(numbers, offered, shares, strict=True)
    }
    return [changed.get(each.column, each) for each in tested], network


def _restored(network: SeriesNetwork, around: Surroundings, hidden: RowsByColumns) -> RowsByColumns:
    """The network's estimates of the hidden cells. A few rows lose theirs at a time, so each keeps its neighbours."""
    patients, estimates = around.timeline.start, np.full(hidden.shape, np.nan)
    rows = np.flatnonzero(np.isin(patients, patients[hidden.any(axis=1)]))
    z, timeline = around.z[np.ix_(rows, network.columns)], around.timeline.take(rows)
    for turn in range(TEST_PASSES if len(rows) else 0):
        in_turn = np.arange(len(rows)) % TEST_PASSES == turn
        estimates[rows[in_turn]] = network(np.where(hidden[rows] & in_turn[:, None], np.nan, z), timeline)[in_turn]
    return estimates
