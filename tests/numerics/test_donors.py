import numpy as np
import pytest

from lsi_spark.donors.grid import Metric
from lsi_spark.donors.search import find_offers, inverse_distance

METRIC = Metric(np.zeros(0), np.zeros(0), grid=320, observed_trust=3, fill_doubt=0.12)


def nearest(queries, pool, k):
    return METRIC.nearest(queries, np.ones_like(queries), pool, np.zeros_like(pool), k)


def codes(rng, rows, width):
    return METRIC.on_grid(rng.normal(size=(rows, width)).clip(-4, 4) / np.sqrt(width))


@pytest.mark.parametrize("queries", [1, 7, 6000], ids=["one", "direct kernel", "BLAS kernel"])
def test_search_equals_brute_force_in_float64(queries):
    rng = np.random.default_rng(queries)
    asking, pool = codes(rng, queries, 25), codes(rng, 400, 25)
    sure = np.float32(rng.random(asking.shape) < 0.7)
    doubt = np.float32(rng.integers(0, 500, pool.shape))

    found = METRIC.nearest(asking, sure, pool, doubt, 10)

    few = slice(200)
    terms = (np.float64(asking[few, None]) - pool) ** 2 + doubt
    exact = (terms * np.where(sure[few, None], 3, 1)).sum(axis=2) / (3 * METRIC.grid**2)
    np.testing.assert_array_equal(found.squares[few], np.sort(exact, axis=1)[:, :10])
    np.testing.assert_array_equal(found.squares[few], np.take_along_axis(exact, found.donors[few], 1))


def test_search_is_exact_at_the_largest_codes():
    corner = METRIC.on_grid(np.full((6000, 25), 4 / 5))
    assert (nearest(corner, -corner[:3], 1).squares == 64).all()


def test_ties_fall_the_same_way_in_any_batch():
    rng = np.random.default_rng(0)
    asking, pool = (METRIC.on_grid(rng.integers(0, 2, (rows, 25)) * (np.arange(25) < 5) * 0.3) for rows in (6000, 3000))
    alone = np.vstack([nearest(asking[at : at + 1], pool, 32).donors for at in range(20)])
    np.testing.assert_array_equal(np.sort(alone), np.sort(nearest(asking, pool, 32).donors[:20]))


def test_k_beyond_the_pool_gives_each_donor_once():
    pool = METRIC.on_grid(np.array([[0.0], [1.0]]))
    assert nearest(pool[:1], pool, 5).donors.tolist() == [[0, 1]]


def test_weights_worked_by_hand():
    squares = np.array([[1.0, 4.0, 16.0], [0.0, 0.0, 9.0], [4.0, np.inf, np.inf], [np.inf] * 3])
    expected = [[4 / 7, 2 / 7, 1 / 7], [0.5, 0.5, 0], [1, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(inverse_distance(squares), expected)


def test_a_patient_offers_only_a_few_rows():
    patients = np.uint64([7, 7, 7, 7, 3, 7, 3])
    observed = np.array([False, True, True, True, True, True, True])
    assert np.flatnonzero(find_offers(observed[:, None], patients, k=16)).tolist() == [1, 2, 4, 6]
