"""The assignment kernel, k-means, and the product quantiser on them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastvec.search.lloyd import kmeans
from fastvec.search.product_quantizer import product_quantize


@pytest.mark.parametrize(("n_points", "dim", "k"), [(0, 2, 3), (1, 1, 1), (131, 5, 37)])
def test_nearest_centroids(kernels, rng, n_points, dim, k):
    points = rng.standard_normal((n_points, dim + 2), np.float32)[:, 1:-1]
    centroids = rng.standard_normal((k, dim), np.float32).repeat(2, axis=0)
    rows, distances = kernels("search.nearest_centroid").nearest_centroids(points, centroids)
    expected = np.square(points[:, None] - centroids).sum(axis=2)
    assert_array_equal(rows, expected.argmin(axis=1))
    assert_allclose(distances, expected.min(axis=1), rtol=1e-5)


def test_kmeans_finds_weighted_means(rng):
    points = np.float32([[0], [1], [100], [101]]).repeat(5, axis=0)
    weights = np.array([1.0, 3, 1, 1]).repeat(5)
    assert sorted(kmeans(points, weights, 2, 10, rng)[:, 0]) == [0.75, 100.5]


@pytest.mark.parametrize("with_norms", [False, True])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_few_distinct_rows_are_kept_at_any_scale(rng, with_norms, scale):
    rows = (rng.standard_normal((50, 5)) * scale).astype(np.float32).repeat(20, axis=0)
    rows[:20] = 0
    quantized = product_quantize(rows, np.ones(1000), 2, with_norms, 1)
    assert_allclose(np.asarray(quantized), rows, rtol=1e-4)


def test_heavy_rows_get_small_errors_on_any_number_of_threads(rng):
    rows = rng.standard_normal((40_000, 4), np.float32)
    weights = np.where(np.arange(len(rows)) < 100, 1e6, 1)
    decoded, threaded = (np.asarray(product_quantize(rows, weights, 2, False, n)) for n in (1, 3))
    assert_array_equal(decoded, threaded)
    errors = np.square(decoded - rows).mean(axis=1)
    assert errors[:100].mean() < 1e-4
    assert errors.mean() < 0.02  # 256 equal cells of a plane's Gaussian leave about 0.008.
