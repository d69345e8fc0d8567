"""Find centres: fast clustering picks how many, and k-means places them."""

from collections.abc import Callable

import faiss
import numpy as np

from lsi_spark.numerics.arrays import Array, RowsByDimensions, Vector, blocks

KMeans = Callable[[Array, int, int], Array]  # codes, k, seed -> centres


def fast_clustering(codes: RowsByDimensions, start_centres: int) -> Array:
    """The centres left by one pass over the rows (Zhao et al. 2016). Their count is k for k-means.

    A row farther from every centre than any two centres are apart starts a new one. A row closer than the closest
    two joins its nearest. In between, the closest two merge and the row takes the freed place.
    """
    centres = codes[:start_centres].astype(np.float64)
    if len(centres) < 2:
        return centres
    sizes = np.ones(len(centres))
    apart = np.linalg.norm(centres[:, None] - centres, axis=2)

    def place(index: int, centre: Vector, size: float) -> None:
        centres[index], sizes[index] = centre, size
        apart[index] = apart[:, index] = np.linalg.norm(centres - centre, axis=1)

    for row in codes[start_centres:]:
        distances = np.linalg.norm(centres - row, axis=1)
        near = int(distances.argmin())
        a, b = divmod(int((apart + np.diag(np.full(len(apart), np.inf))).argmin()), len(apart))
        if distances[near] > apart.max():
            centres, sizes, apart = np.vstack([centres, row]), np.append(sizes, 1), np.pad(apart, (0, 1))
            place(len(centres) - 1, row, 1)
        elif distances[near] <= apart[a, b]:
            place(near, (centres[near] * sizes[near] + row) / (sizes[near] + 1), sizes[near] + 1)
        else:
            place(a, np.average(centres[[a, b]], axis=0, weights=sizes[[a, b]]), sizes[a] + sizes[b])
            place(b, row, 1)
    return centres


def local_kmeans(codes: RowsByDimensions, k: int, seed: int, iterations: int = 20) -> Array:
    model = faiss.Kmeans(codes.shape[1], k, niter=iterations, seed=seed, min_points_per_centroid=1)
    model.train(np.ascontiguousarray(codes, np.float32))
    return np.array(model.centroids, np.float64)


def nearest_centres(codes: Array, centres: Array, count: int = 1) -> Array:
    """(rows, count), nearest first; -1 where there are too few centres."""
    nearest = np.full((len(codes), count), -1)
    for part in blocks(len(codes), len(centres)):
        scores = (centres**2).sum(axis=1) - 2 * codes[part] @ centres.T
        for rank in range(min(count, len(centres))):
            nearest[part, rank] = best = scores.argmin(axis=1)
            scores[np.arange(len(best)), best] = np.inf
    return nearest


def dissolve(codes: RowsByDimensions, centres: RowsByDimensions, smallest: float) -> Array:
    """Drop centres, smallest first, until each has at least `smallest` rows. Their rows join the others."""
    labels = nearest_centres(codes, centres)[:, 0]
    while len(centres) > 1 and (sizes := np.bincount(labels, minlength=len(centres))).min() < smallest:
        gone = sizes.argmin()
        centres, homeless = np.delete(centres, gone, axis=0), labels == gone
        labels -= labels > gone
        labels[homeless] = nearest_centres(codes[homeless], centres)[:, 0]
    return centres
