"""Training examples for the autoencoder: rows with some of their known cells hidden."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter

import torch
from torch import Tensor

from lsi_spark.methods.lsi.prefill import Prefiller, Prefills
from lsi_spark.numerics.arrays import map_arrays

# Tuned on the small benchmark tables.
HIDDEN_SHARE = 0.17
BORROWED_SHARE = 0.25
CHUNK_CELLS = 100_000


@dataclass(frozen=True)
class Batch:
    prefills: Prefills
    truth: Tensor
    scored: Tensor  # the weight of each cell that was hidden; 0 for the others


def batches(
    prefiller: Prefiller, z: Tensor, seen: Tensor, weights: Tensor, batch_rows: int, favour_categories: bool, seed: int
) -> Iterator[Batch]:
    """Endless batches with cells hidden at random, and in some rows also where another row has gaps.

    `z` and `seen` are (rows, features), and `weights` is (rows,).
    """
    generator, source = torch.Generator().manual_seed(seed), torch.as_tensor(prefiller.scaler.source)
    columns = seen[:, torch.searchsorted(source, source.unique())]
    shares, numbers = z.new_full(columns.shape[1:], HIDDEN_SHARE), prefiller.scaler.numbers
    if favour_categories:  # where they are few, most rows would otherwise teach nothing about them
        shares[numbers:] = min(0.4, max(HIDDEN_SHARE, numbers / 30 / max(len(shares) - numbers, 1)))
    count = max(1, CHUNK_CELLS // (z.shape[1] * batch_rows))
    size = count * batch_rows
    while True:
        rows, lenders = torch.randint(len(z), (2, size), generator=generator).to(z.device)
        chance = torch.rand(size, columns.shape[1] + 2, generator=generator).to(z.device)
        kept = chance[:, 2:] > 2 * shares * chance[:, :1]
        kept = kept * torch.maximum(columns.index_select(0, lenders), chance[:, 1:2] > BORROWED_SHARE)
        truth, known = z.index_select(0, rows), seen.index_select(0, rows)
        shown = known * (kept if kept.shape == known.shape else kept.index_select(1, source))
        chunk = Batch(prefiller(truth, shown), truth, (known - shown) * weights[rows, None])
        for start in range(0, size, batch_rows):
            yield map_arrays(itemgetter(slice(start, start + batch_rows)), chunk)
