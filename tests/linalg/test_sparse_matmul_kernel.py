"""Sparse products against SciPy, on each instruction set."""

import numpy as np
import pytest
import scipy.sparse

import fastvec.linalg.sparse


@pytest.mark.parametrize("width", [1, 7, 16, 29, 48, 53, 80, 90, 100, 127, 208])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_times_dense(kernels, monkeypatch, rng, width, dtype):
    monkeypatch.setattr(fastvec.linalg.sparse, "kernel", kernels("linalg.sparse_matmul"))
    monkeypatch.setattr(fastvec.linalg.sparse, "JOB_PRODUCTS", 1000)
    matrix = scipy.sparse.random(60, 40, 0.05, random_state=0)
    dense = rng.standard_normal((40, width), dtype)
    rows = fastvec.linalg.sparse.SparseRows.from_scipy(matrix, dtype)
    error = 50 * np.finfo(dtype).eps
    np.testing.assert_allclose(rows.multiply(dense, 2), matrix @ dense, atol=error)
    np.testing.assert_allclose(rows.transpose().to_scipy().toarray(), matrix.T.toarray(), 1e-6)
    np.testing.assert_allclose(rows.row_sums(), matrix.toarray().sum(axis=1), atol=1e-5)
