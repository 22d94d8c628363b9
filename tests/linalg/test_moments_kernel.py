import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

DTYPES = st.sampled_from([np.float32, np.float64])
LAYOUTS = st.sampled_from([np.asarray, np.asfortranarray, lambda a: a[::-1].copy()[::-1]])


@given(st.integers(1, 30), st.integers(1, 40), st.integers(1, 4), DTYPES)
def test_centring(kernels, n, d, n_classes, dtype):
    rng = np.random.default_rng(n)
    block, origins = rng.random((n, d), dtype), rng.random((n_classes, d), dtype)
    classes, offsets = rng.integers(n_classes, size=n), np.zeros(origins.shape)
    counts, wider = np.bincount(classes, minlength=n_classes), np.zeros((n, d + 1), dtype)
    kernels("linalg.moments").center_by_class(
        block, classes, counts, origins, offsets, wider[:, 1:]
    )
    means = np.array([block[classes == c].mean(axis=0) for c in classes])
    np.testing.assert_allclose((origins + offsets)[classes], means, atol=1e-6)
    np.testing.assert_allclose(wider, np.column_stack([np.zeros(n), block - means]), atol=1e-6)


@given(st.sampled_from([1, 2, 191, 192, 193, 700]), st.integers(1, 16), DTYPES, LAYOUTS)
def test_the_scatter_of_few_columns(kernels, n, d, dtype, layout):
    block = (np.random.default_rng(n).random((n, d)) + 1000).astype(dtype)
    block[:, d // 2] = 0.1
    mean, scatter = np.full(d, np.nan), np.full((d, d), np.nan)
    kernels("linalg.moments").narrow_scatter(layout(block), mean, scatter)
    np.testing.assert_allclose(mean, block.mean(axis=0, dtype=float), rtol=1e-12)
    np.testing.assert_allclose(scatter, (block - mean).T @ (block - mean), atol=1e-9)
    assert not scatter[d // 2].any()


def test_shapes_and_classes_are_checked(kernels):
    kernel = kernels("linalg.moments")
    square = np.eye(3)
    with pytest.raises(ValueError, match="a class is out of range"):
        kernel.center_by_class(square, np.full(3, 3), np.full(3, 1), square, np.eye(3), np.eye(3))
    with pytest.raises(ValueError, match="do not fit"):
        kernel.narrow_scatter(np.eye(17), np.ones(17), np.eye(17))
