import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastvec.core.products import padded

DTYPES = st.sampled_from([np.float32, np.float64])
LAYOUTS = st.sampled_from([np.asarray, np.asfortranarray, lambda a: a[::-1].copy()[::-1]])


@given(
    st.integers(1, 30),
    st.sampled_from([1, 17, 40, 1030]),
    st.integers(1, 70),
    DTYPES,
    LAYOUTS,
    st.booleans(),
)
def test_a_thin_product(kernels, n, depth, width, dtype, layout, shifted):
    rng = np.random.default_rng(n)
    large, factor = rng.random((n, depth), dtype), rng.random((depth, width), dtype) - 0.5
    origin, result = rng.random(depth * shifted, dtype), np.ones((n + 1, width), dtype)
    kernels("thin").add_product(layout(large), origin, padded(factor), result[:n])
    expected = 1 + (large - origin if shifted else large).astype(float) @ factor
    np.testing.assert_allclose(result[:n], expected, rtol=0, atol=500 * np.finfo(dtype).eps)
    assert (result[n] == 1).all()


@given(st.integers(1, 30), st.integers(1, 40), st.integers(1, 4), DTYPES)
def test_centring(kernels, n, d, n_classes, dtype):
    rng = np.random.default_rng(n)
    block, origins = rng.random((n, d), dtype), rng.random((n_classes, d), dtype)
    classes, rests = rng.integers(n_classes, size=n), np.zeros(origins.shape)
    counts, wider = np.bincount(classes, minlength=n_classes), np.zeros((n, d + 1), dtype)
    kernels("thin").centre(block, classes, counts, origins, rests, wider[:, 1:])
    means = np.array([block[classes == c].mean(axis=0) for c in classes])
    np.testing.assert_allclose((origins + rests)[classes], means, atol=1e-6)
    np.testing.assert_allclose(wider, np.column_stack([np.zeros(n), block - means]), atol=1e-6)


def test_shapes_are_checked(kernels):
    thin, square, counts = kernels("thin"), np.eye(3), np.ones(3, np.int64)
    with pytest.raises(ValueError, match="not padded"):
        thin.add_product(square, np.empty(0), square, np.eye(3))
    with pytest.raises(ValueError, match="do not fit"):
        thin.add_product(square, np.ones(2), padded(square), np.eye(3))
    with pytest.raises(ValueError, match="out of range"):
        thin.centre(square, 3 * counts, counts, square, np.eye(3), np.eye(3))
