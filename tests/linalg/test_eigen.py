import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import diags_array
from scipy.sparse.linalg import aslinearoperator
from sklearn.exceptions import ConvergenceWarning

from fastvec.linalg import eigen


def diagonal_operator(diagonal):
    return aslinearoperator(diags_array(diagonal))


def check(diagonal, k, dtype):
    matrix = diagonal[:, None].astype(dtype)
    values, vectors = eigen.lanczos(diagonal_operator(matrix[:, 0]), k, dtype, 2)
    error = 10 * np.finfo(dtype).eps ** (2 / 3)
    size = error * abs(diagonal).max()
    np.testing.assert_allclose(values, np.sort(diagonal)[::-1][:k], rtol=0, atol=size)
    np.testing.assert_allclose(matrix * vectors, vectors * values, rtol=0, atol=size)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(k), atol=error)


@given(
    st.lists(st.tuples(st.integers(-3, 6), st.integers(1, 60)), min_size=1, max_size=8),
    st.integers(1, 25),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([1e-15, 1, 1e15]),
)
def test_repeated_zero_and_negative_values(runs, k, dtype, scale):
    diagonal = np.repeat(*zip(*runs, strict=True)) * scale
    check(diagonal, min(k, len(diagonal)), dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_flat_spectrum_takes_restarts(dtype):
    check(np.linspace(0, 1, 2100), 5, dtype)


def test_stopping_early_warns(monkeypatch):
    monkeypatch.setattr(eigen, "MAX_RESTARTS", 0)
    diagonal = np.linspace(0, 1, 1000)
    with pytest.warns(ConvergenceWarning):
        eigen.lanczos(diagonal_operator(diagonal), 2, np.float64, 1)
