"""Learn a distance for each column, under which near rows predict that column well.

A soft nearest-neighbour average is trained within small neighbourhoods of rows that are as dense as the table, since
the features that tell close rows apart are not those that tell far rows apart.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import faiss
import numpy as np
import torch

from lsi_spark.donors.clusters import CODE_DIMENSIONS, FAST_CLUSTERING_ROWS
from lsi_spark.donors.grid import Metric
from lsi_spark.numerics.arrays import Array, PerFeature, PerRow, Positions, RowsByColumns, RowsByFeatures
from lsi_spark.numerics.descent import Adam, to_torch
from lsi_spark.numerics.least_squares import main_axes
from lsi_spark.numerics.sample import evenly, mean_weights
from lsi_spark.numerics.scaling import Scaler

DIMENSIONS = 24
QUERIES, CANDIDATES = 32, 512  # in a neighbourhood
COLUMNS_PER_STEP = 200
# The rest were tuned on the benchmarks. A donor's fills say less, beside its observed cells, the nearer it is.
TRUST_BY_ROWS = {1000: 3, 100_000: 24}
DOUBT_BY_ROWS = {1000: 0.12, 100_000: 0.02}
OWN_WEIGHT = 0.03
LONGEST_CODE = 550  # grid x sqrt(trust), at which the search's float32 sums are still exact


class Learners(NamedTuple):
    """The rows that the metric is learned from."""

    z: RowsByFeatures  # completed
    observed: RowsByColumns
    weights: PerRow


def learn_metric(
    scaler: Scaler, rows: Learners, table_rows: int, preferred: Mapping[int, Positions], steps: int, seed: int
) -> Metric:
    """`preferred` has, for some columns, the other columns that predict them best."""
    code, size = scaler.code(rows.z), np.log(max(table_rows, 1))
    trust = round(np.exp(np.interp(size, np.log(list(TRUST_BY_ROWS)), np.log(list(TRUST_BY_ROWS.values())))))
    doubt = float(np.interp(size, np.log(list(DOUBT_BY_ROWS)), list(DOUBT_BY_ROWS.values())))
    features, start = _likeliest(code[evenly(rows.weights)][:20_000], scaler, preferred)
    metric = Metric(features, start, int(LONGEST_CODE / trust**0.5), trust, doubt)
    weights = _descend(metric, code, rows, scaler.source, _neighbourhoods(code, steps, seed), seed)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
    # A number's current estimate sums up the features that the distance leaves out.
    own_weight = np.where(np.arange(len(features)) < scaler.numbers, OWN_WEIGHT, 0)[:, None]
    features, weights = np.hstack([features, scaler.first_features[:, None]]), weights * (1 - own_weight)
    return replace(metric, features=features, weights=np.hstack([weights, own_weight]))


def _likeliest(code: RowsByFeatures, scaler: Scaler, preferred: Mapping[int, Array]) -> tuple[Array, Array]:
    """Each column's features and their first weights, both (columns, dimensions), by squared correlation."""
    centred, source = code - code.mean(axis=0), scaler.source
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    scores = np.add.reduceat((unit.T @ unit) ** 2, scaler.first_features) + 0.02
    for column, best in preferred.items():
        scores[column, scaler.first_features[best]] += scores[column, source != column].max() * 0.85 ** np.arange(
            len(best)
        )
    scores[source, np.arange(len(source))] = 0
    features = np.argsort(-scores, axis=1, kind="stable")[:, : max(1, min(DIMENSIONS, len(source) - 1))]
    chosen = np.take_along_axis(scores, features, axis=1)
    chosen /= np.maximum(chosen.sum(axis=1, keepdims=True), 1e-9)
    return features, 2 * (chosen + chosen.mean(axis=1, keepdims=True)) * (
        source[features] != np.arange(len(features))[:, None]
    )


def _neighbourhoods(code: RowsByFeatures, count: int, seed: int) -> Array:
    """(count, candidates) the rows around each of some random ones, nearest first."""
    rng, few = np.random.default_rng(seed), code[:FAST_CLUSTERING_ROWS]
    places = np.ascontiguousarray(code @ main_axes(few - few.mean(axis=0), CODE_DIMENSIONS, rng), np.float32)
    return faiss.knn(places[rng.integers(len(code), size=count)], places, min(CANDIDATES, len(code)))[1]


def _descend(
    metric: Metric, code: RowsByFeatures, rows: Learners, source: PerFeature, neighbourhoods: Array, seed: int
) -> Array:
    """The weights (columns, dimensions), from the metric's own. One step of Adam for each neighbourhood."""
    generator = torch.Generator().manual_seed(seed)
    cell_weights = rows.observed * (rows.weights[:, None] / mean_weights(rows.weights, rows.observed)).astype(
        np.float32
    )
    codes, truths, worths, owner, read, first = to_torch(
        (code, rows.z, cell_weights, source, metric.features, metric.weights)
    )
    adam = Adam([torch.zeros(read.shape), torch.zeros(len(read), 1), torch.zeros(len(owner))])
    each, sharpness, shared = adam.parameters
    freedom = min(1, (len(code) / 5000) ** 0.5)  # a short table cannot support a free weight for each pair

    def weights() -> torch.Tensor:
        return first * (freedom * each + sharpness + 0.5 * shared[read]).exp()

    for step, near in enumerate(torch.as_tensor(neighbourhoods)):
        columns = torch.randperm(len(read), generator=generator)[:COLUMNS_PER_STEP].sort().values
        worth = worths[near].T
        candidates, known = codes[near].T[read[columns]], (worth > 0).float()[owner[read[columns]]]
        worth = worth[columns]  # (columns, candidates); the two above are (columns, dimensions, candidates)
        # Queries come from the middle, where the neighbourhood has all their true neighbours.
        centrality = torch.rand(worth.shape, generator=generator) * (1 - torch.arange(len(near)) / len(near))
        asking = ((worth > 0) + 0.9 * centrality).topk(min(QUERIES, len(near))).indices
        queries, sure = (
            side.gather(2, asking[:, None].expand(-1, read.shape[1], -1)).mT for side in (candidates, known)
        )
        # Minus the metric's squared distance, less a term that is the same for all of a query's candidates.
        weight = weights()[columns][:, None] * (sure + (1 - sure) / metric.observed_trust)
        offered = (worth.clip(1e-9).log() - 1e4 * (worth == 0))[:, None]
        offsets = offered - weight @ (candidates.square() + metric.fill_doubt * (1 - known))
        attention = (
            torch.baddbmm(offsets, 2 * weight * queries, candidates).scatter_(2, asking[:, :, None], -1e4).softmax(2)
        )
        outputs = torch.isin(owner, columns).nonzero()[:, 0]
        column_of, truth = torch.searchsorted(columns, owner[outputs]), truths[near].T[outputs]
        guess = (attention.index_select(0, column_of) @ truth[:, :, None])[:, :, 0]
        errors = torch.nn.functional.huber_loss(guess, truth.gather(1, asking[column_of]), "none", 2.0)
        adam.step((errors * worth.gather(1, asking)[column_of]).sum(), 0.15 * (1 - 0.8 * step / len(neighbourhoods)))
    return weights().detach().numpy().astype(np.float64)
