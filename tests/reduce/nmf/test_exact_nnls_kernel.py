import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from scipy.special import kl_div

from fastvec._native.nmf import exact_nnls


@pytest.mark.parametrize(("k", "d"), [(1, 5), (7, 20), (12, 5)])
@pytest.mark.parametrize("offset", [0, 100])
def test_least_squares_is_scipys(rng, k, d, offset):
    h, X = offset + rng.random((d, k)), offset + rng.random((30, d))
    w = rng.random((30, k))
    exact_nnls.minimize_least_squares(h.T @ h, X @ h, w)
    wanted = [scipy.optimize.nnls(h, row)[1] for row in X]
    assert w.min() >= 0
    np.testing.assert_allclose(np.linalg.norm(X - w @ h.T, axis=1), wanted, atol=1e-6)


@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.5, 2)])
@pytest.mark.parametrize("rate", [0.2, 20])
def test_divergence_reaches_the_minimum(rng, is_dense, dtype, l1, l2, rate):
    h, X = 0.01 + rng.random((15, 5)), rng.poisson(rate, (8, 15)).astype(dtype)
    sparse, w = scipy.sparse.csr_array(X), np.full((8, 5), 50.0)
    entries = sparse.indptr.astype(np.int64), sparse.indices, sparse.data
    if is_dense:
        entries = np.arange(9) * 15, None, X.ravel()
    exact_nnls.minimize_kl(*entries, h, h.sum(axis=0) + l1, l2, w)

    def loss(row, values):
        return kl_div(values, h @ row).sum() + l1 * row.sum() + l2 * row @ row / 2

    for row, values in zip(w, X.astype(float), strict=True):
        best = scipy.optimize.minimize(loss, np.ones(5), (values,), bounds=[(1e-9, None)] * 5)
        assert loss(row, values) == pytest.approx(best.fun, abs=1e-4)


def test_shapes_are_checked():
    h, w = np.ones((4, 2)), np.ones((1, 2))
    with pytest.raises(ValueError, match="do not fit 2 components"):
        exact_nnls.minimize_least_squares(np.eye(3), w, w)
    with pytest.raises(ValueError, match="columns do not fit"):
        exact_nnls.minimize_kl(np.array([0, 5]), None, np.ones(5), h, np.ones(2), 0, w)
    with pytest.raises(ValueError, match="rows do not fit"):
        exact_nnls.minimize_kl(np.array([0, 4]), None, np.ones(3), h, np.ones(2), 0, w)
