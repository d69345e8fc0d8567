"""Train the series network to restore cells that are hidden from it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lsi_spark.methods.lsi.shampoo import descend
from lsi_spark.methods.series.network import INPUTS_PER_COLUMN, TIME_INPUTS, Inputs, SeriesNetwork
from lsi_spark.numerics.arrays import Positions, RowsByColumns, blocks, map_arrays
from lsi_spark.numerics.descent import to_numpy, to_torch
from lsi_spark.numerics.timeline import Timeline

# These trade error for time, and were set on the benchmarks.
WIDTH, REACHES = 64, (1, 2, 4)
THREADS, BATCH_ROWS, CHUNK_BATCHES = 2, 1024, 16
HIDDEN_SHARE = 0.17
BORROWED_SHARE = 0.04  # of rows, which also lose what another row lacks, as real gaps come in panels
HUBER = 2.0


@dataclass(frozen=True)
class Records:
    """Whole patients' rows, in order of patient and time."""

    columns: Positions
    z: RowsByColumns
    teaches: RowsByColumns  # false where a cell is held out. It is still read.
    timeline: Timeline


@dataclass(frozen=True)
class _Batch:
    inputs: Inputs
    truth: Any
    scored: Any


def train_network(records: Records, seen_rows: int, aims_at_median: bool, seed: int, device: str) -> SeriesNetwork:
    """It is shown `seen_rows` rows in all, repeats included."""
    timeline, columns = records.timeline, len(records.columns)
    untrained = SeriesNetwork(records.columns, REACHES, timeline.usual_step(), (), (), np.zeros(0))

    def network(values: list[Any]) -> SeriesNetwork:
        layers = len(values) // 2
        return replace(untrained, weights=tuple(values[:layers]), biases=tuple(values[layers:-1]), mixing=values[-1])

    def loss(values: list[Tensor], batch: _Batch) -> Tensor:
        misses = (network(values).forward(batch.inputs) - batch.truth) * batch.scored
        sizes = misses.abs() if aims_at_median else torch.nn.functional.huber_loss(misses, 0 * misses, "none", HUBER)
        return sizes.sum() / len(misses)

    # The last layer starts at zero, so training starts from interpolation.
    sizes = [INPUTS_PER_COLUMN * columns + TIME_INPUTS, *[WIDTH] * (2 * len(REACHES) + 1), columns]
    generator, gains = torch.Generator().manual_seed(seed), [1, *[1, 0.3] * len(REACHES), 0]
    matrices = [
        torch.randn(size, generator=generator) * gain / size[0] ** 0.5
        for size, gain in zip(pairwise(sizes), gains, strict=True)
    ]
    vectors = [*map(torch.zeros, sizes[1:]), torch.zeros(len(REACHES), 2, WIDTH)]
    feeds = [_batches(untrained, records, np.random.default_rng([seed, at]), device) for at in range(THREADS)]
    averages = descend(matrices, vectors, loss, feeds, -(-seen_rows // (THREADS * BATCH_ROWS)), device)
    return network(list(to_numpy(tuple(deque(averages, maxlen=1)[0]))))


def _batches(network: SeriesNetwork, records: Records, rng: np.random.Generator, device: str) -> Iterator[_Batch]:
    """Runs of rows. Inputs are worked out for a chunk of them at once, which costs less."""
    chunks = list(blocks(len(records.z), 1, BATCH_ROWS * CHUNK_BATCHES))
    while True:
        for chunk in (chunks[at] for at in rng.permutation(len(chunks))):
            z, hidden = records.z[chunk], rng.random(records.z[chunk].shape, np.float32) < HIDDEN_SHARE
            borrowing = np.flatnonzero(rng.random(len(z)) < BORROWED_SHARE)
            hidden[borrowing] |= np.isnan(z[rng.integers(len(z), size=len(borrowing))])
            inputs = network.inputs(np.where(hidden, np.nan, z), records.timeline.take(chunk))
            whole = to_torch(_Batch(inputs, np.nan_to_num(z), hidden & records.teaches[chunk] & (z == z)), device)
            for start in rng.permutation(range(0, len(z), BATCH_ROWS)):
                yield map_arrays(itemgetter(slice(start, start + BATCH_ROWS)), whole)
