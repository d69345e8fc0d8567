"""How much work the chains get. It follows from the table's shape and `effort`, never from a clock."""

from dataclasses import dataclass

import numpy as np

from lsi_spark.methods.description import Training

# These trade the draws' quality for time, and were set on the benchmarks.
FIT_CELLS = {"fast": 300_000, "default": 1_500_000, "best": 8_000_000}
FEWEST_FIT_ROWS = 3000
TREE_ROUNDS = {"fast": 0, "default": 60, "best": 200}
SWEEPS_BY_CELLS = {1e6: 4, 1e8: 2}
FOLDS_BY_CELLS = {1e5: 5, 1e6: 2}
SOLVER_STEPS_BY_CELLS = {1e6: 12, 1e8: 5}
EXTRA_SWEEPS = {"fast": -1, "default": 0, "best": 4}


@dataclass(frozen=True)
class DrawsBudget:
    rows: int
    sweeps: int  # in the fit, and again in a fill
    tree_rounds: int
    tree_folds: int
    solver_steps: int  # of the Gaussian start


def plan_draws(training: Training) -> DrawsBudget:
    settings, columns = training.settings, max(len(training.shape.levels), 1)
    cells = max(training.table_rows * columns, 1)

    def by_size(ends: dict[float, int]) -> int:
        return round(float(np.interp(np.log(cells), np.log(list(ends)), list(ends.values()))))

    # An outcome's model and a group's effect are fitted to drawn cells, so they settle more slowly.
    slower = 0.5 * bool(settings.outcome) + bool(settings.patient or settings.centre)
    sweeps = max(round(by_size(SWEEPS_BY_CELLS) * (1 + slower)) + EXTRA_SWEEPS[settings.effort], 2)
    rows = settings.sample_rows or max(FIT_CELLS[settings.effort] // columns, FEWEST_FIT_ROWS)
    # A tree's leaves could describe a few patients.
    rounds = 0 if settings.shareable else TREE_ROUNDS[settings.effort]
    return DrawsBudget(rows, sweeps, rounds, by_size(FOLDS_BY_CELLS), by_size(SOLVER_STEPS_BY_CELLS))
