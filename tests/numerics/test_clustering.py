import numpy as np
import pytest

from lsi_spark.donors.clusters import TableCounts, fit_clusters
from lsi_spark.donors.kmeans import dissolve, fast_clustering, local_kmeans
from lsi_spark.numerics.hashing import row_keys
from lsi_spark.numerics.rows import Rows


@pytest.mark.parametrize(
    ("row", "centres"),
    [(1.0, [0.5, 4, 20]), (12.5, [2, 12.5, 20]), (41.0, [0, 4, 20, 41])],
    ids=["joins the nearest", "merges the closest two", "starts a centre"],
)
def test_each_branch_of_fast_clustering(row, centres):
    found = fast_clustering(np.array([[0.0], [4.0], [20.0], [row]]), 3)
    assert sorted(found[:, 0]) == centres


def test_a_small_cluster_joins_the_others():
    codes = np.array([0.0, 0.1, 0.2, 4.0, 9.0, 9.1, 9.2])[:, None]
    assert dissolve(codes, np.array([[0.1], [4.0], [9.1]]), 2).tolist() == [[0.1], [9.1]]


def test_no_group_is_much_larger_than_asked_even_when_one_cluster_dominates():
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.vstack([rng.normal(size=(300, 4)) * 50, rng.normal(size=(59_700, 4)) * 1e-3]))
    counts = TableCounts(len(codes), np.full(4, len(codes)), np.ones((3000, 4), bool), np.ones(3000))
    clusters = fit_clusters(codes[:3000], counts, 200, local_kmeans, seed=0)
    routes = clusters.route(lambda: codes, row_keys(codes))
    assert routes.max() < clusters.groups
    assert np.bincount(routes[routes >= 0]).max() < 7 * 200


@pytest.mark.parametrize("observers", [2, 60, 5000])
def test_every_group_borrows_a_bounded_number_of_a_far_columns_donors(observers):
    rng = np.random.default_rng(0)
    site = rng.permutation(np.repeat(np.arange(6), 10_000))
    codes = rng.normal(size=(60_000, 2)) * 1e-3 + 100 * site[:, None]
    rare = np.full(60_000, np.nan)
    rare[np.flatnonzero(site == 0)[:observers]] = 1  # the first rows are the sample, which so has more than its share
    rows = Rows(np.column_stack([codes, rare]))
    counts = TableCounts(60_000, rows.observed.sum(axis=0), rows.observed[:600], np.ones(600))
    clusters = fit_clusters(codes[:600], counts, 500, local_kmeans, seed=0)
    routes = clusters.route(lambda: codes, rows.keys)
    at, groups = clusters.memberships(rows, routes)

    assert clusters.shards.max() > 1
    assert len(set(zip(at, groups, strict=True))) == len(at)
    donors = np.bincount(groups, rows.observed[at, 2])[np.unique(routes[site > 1, 0])]
    assert min(observers, 10) <= donors.min() <= donors.max() <= 100
