import numpy as np
import pytest

pytestmark = [
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
    pytest.mark.parametrize("width", [1, 7, 16, 53]),
]


def test_cosines(kernels, dtype, width, rng):
    block = (rng.standard_normal((200, width)) * 5).astype(dtype)
    offsets = rng.random(width).astype(dtype)
    expected = 0.5 * np.cos(block.astype(float) + offsets)
    kernels("linalg.elementwise").apply_cosine(block, offsets, 0.5)
    np.testing.assert_allclose(block, expected, rtol=0, atol=20 * np.finfo(dtype).eps)
    huge = (10 ** rng.uniform(0, 30, block.shape) * np.sign(block)).astype(dtype)
    kernels("linalg.elementwise").apply_cosine(huge, offsets, 1)
    assert abs(huge).max() < 1.000001
    with pytest.raises(ValueError, match="offsets for"):
        kernels("linalg.elementwise").apply_cosine(block, offsets[1:], 1)


def test_gaussians(kernels, dtype, width, rng):
    x, y = (rng.standard_normal((n, 3)).astype(dtype) for n in (9, width))
    x[0] *= 100
    block = x @ y.T
    kernels("linalg.elementwise").apply_rbf(block, (x**2).sum(axis=1), (y**2).sum(axis=1), 0.7)
    expected = np.exp(-0.7 * ((x[:, None] - y) ** 2).sum(axis=2))
    np.testing.assert_allclose(block, expected, rtol=0, atol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("name", "g"),
    [
        ("logcosh", lambda x: np.tanh(1.5 * x)),
        ("exp", lambda x: x * np.exp(-(x**2) / 2)),
        ("cube", lambda x: x**3),
    ],
)
def test_contrasts_and_their_slopes(kernels, dtype, width, name, g, rng):
    block = (rng.standard_normal((4, width)) * [[0.01], [1], [5], [100]]).astype(dtype)
    x, slopes = block.astype(float), np.ones(4)
    kernels("linalg.elementwise").apply_contrast(block, slopes, name, 1.5)
    error = 50 * np.finfo(dtype).eps
    np.testing.assert_allclose(block, g(x), rtol=error, atol=error)
    expected = (g(x + 1e-5) - g(x - 1e-5)).sum(axis=1) / 2e-5
    np.testing.assert_allclose(slopes - 1, expected, rtol=1e-5, atol=1e-4)
