import numpy as np
import pytest


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (1001, 37)])
def test_centring_far_from_the_origin(kernels, rng, shape):
    rows = (1e5 + rng.standard_normal(shape)).astype(np.float32)
    centered, mean = np.empty_like(rows), rows.sum(axis=0, dtype=float) / max(len(rows), 1)
    assert kernels("vectors.convert").center(rows, centered)
    np.testing.assert_array_equal(centered, rows - mean.astype(np.float32))


def test_centring_reports_an_overflow(kernels):
    rows = np.float32([[3e38], [-3e38], [-3e38]])
    assert not kernels("vectors.convert").center(rows, np.empty_like(rows))


def test_halves_are_rounded_as_numpy_rounds_them(kernels):
    exact = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = np.append((exact[:-1] + exact[1:]) / 2, np.float32(1e-40))
    sizes = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.concatenate([sizes, -sizes, np.float32([65519.996])])
    halves = np.empty(len(values), np.uint16)
    assert kernels("vectors.convert").to_float16(values, halves)
    np.testing.assert_array_equal(halves, values.astype(np.float16).view(np.uint16))


@pytest.mark.parametrize("value", [65520, -1e30, np.inf, np.nan])
def test_a_value_too_large_for_a_half_is_reported(kernels, value):
    halves = np.empty(2, np.float16)
    assert not kernels("vectors.convert").to_float16(np.float32([1, value]), halves.view(np.uint16))
    assert np.isfinite(halves).tolist() == [True, False]
