import numpy as np
import pytest

from lsi_spark.methods.lsi.mixture import Mixture
from lsi_spark.numerics.gaussian import DENSE_FEATURES, FACTORS, Moments
from lsi_spark.numerics.hashing import mix, normals


def conditional_means(mean, covariance, z, known):
    expected = z.copy()
    for row, seen in zip(expected, known > 0, strict=True):
        pull = np.linalg.solve(covariance[np.ix_(seen, seen)], row[seen] - mean[seen])
        row[~seen] = mean[~seen] + covariance[np.ix_(~seen, seen)] @ pull
    return expected


@pytest.mark.parametrize("width", [12, DENSE_FEATURES + 1], ids=["dense", "factors"])
def test_the_batched_solver_gives_the_textbook_conditional_mean(width):
    rng = np.random.default_rng(0)
    root = rng.normal(size=(min(width, FACTORS), width)) / np.sqrt(width)
    mean, z, known = rng.normal(size=width), rng.normal(size=(8, width)), 1.0 * (rng.random((8, width)) < 0.7)
    known[0], known[1] = 0, 1
    completed = Moments(mean, root, np.full(width, 0.1)).gaussian(0.2, steps=30).complete(z, known)
    np.testing.assert_allclose(
        completed, conditional_means(mean, root.T @ root + 0.3 * np.eye(width), z, known), atol=1e-4
    )


def test_a_mixture_takes_the_component_that_the_row_fits():
    covariances = np.array([[[1, 0.8], [0.8, 1]], [[1, -0.5], [-0.5, 1]]])
    mixture = Mixture(np.array([[0.0, 0.0], [50.0, 10.0]]), np.linalg.inv(covariances), np.zeros(2))
    completed = mixture.complete(np.array([[1.0, 0.0], [52.0, 0.0]]), np.array([[1.0, 0.0]] * 2))
    np.testing.assert_allclose(completed, [[1, 0.8], [52, 9]])


def test_keyed_noise_is_standard_normal_and_independent():
    from scipy import stats

    keys = mix(np.arange(20_000, dtype=np.uint64))
    noise = np.hstack([normals(keys, 5, seed) for seed in (0, 1)])
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001
    np.testing.assert_allclose(np.corrcoef(noise.T), np.eye(10), atol=0.03)
