import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

from fastvec.linalg.svd import randomized_svd


def factorise(matrix, k, rng):
    matrix = matrix.astype(np.float32)
    return randomized_svd(aslinearoperator(matrix), k, 4, rng)


def with_spectrum(values, shape, rng):
    left, right = (np.linalg.qr(rng.standard_normal((n, len(values))))[0] for n in shape)
    return left * values @ right.T


@pytest.mark.parametrize("shape", [(300, 200), (200, 300)])
@pytest.mark.parametrize("values", [0.7 ** np.arange(100), 1 / np.arange(1, 101)])
def test_it_finds_the_top_singular_triples(rng, shape, values):
    matrix = with_spectrum(values, shape, rng)
    left, found, right = factorise(matrix, 10, rng)
    np.testing.assert_allclose(found, values[:10], rtol=1e-3)
    np.testing.assert_allclose(left.T @ left, np.eye(10), atol=1e-3)
    np.testing.assert_allclose(left.T @ matrix @ right, np.diag(found), atol=1e-3)


def test_values_past_the_rank_are_zero(rng):
    matrix = with_spectrum([3, 2, 1], (9, 6), rng)
    left, found, right = factorise(matrix, 5, rng)
    np.testing.assert_allclose(found, [3, 2, 1, 0, 0], atol=1e-5)
    np.testing.assert_allclose(left * found @ right.T, matrix, atol=1e-5)
