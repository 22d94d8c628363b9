import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastvec.linalg.matmul import with_padded_rows

DTYPES = st.sampled_from([np.float32, np.float64])
LAYOUTS = st.sampled_from([np.asarray, np.asfortranarray, lambda a: a[::-1].copy()[::-1]])


@given(
    st.integers(1, 30) | st.integers(185, 400),
    st.sampled_from([0, 1, 17, 40, 1030]),
    st.integers(1, 70),
    DTYPES,
    LAYOUTS,
    st.booleans(),
    st.booleans(),
)
def test_a_skinny_product(kernels, n, depth, width, dtype, layout, has_origin, has_offset):
    rng = np.random.default_rng(n)
    large, factor = rng.random((n, depth), dtype), rng.random((depth, width), dtype) - 0.5
    origin = rng.random(depth, dtype) if has_origin else None
    offset = rng.random(width, dtype) if has_offset else None
    result = np.ones((n + 1, width), dtype)
    kernels("linalg.skinny_gemm").add_product(
        layout(large), origin, with_padded_rows(factor), result[:n], offset
    )
    expected = (large - origin if has_origin else large).astype(float) @ factor
    expected += offset if has_offset else 1
    np.testing.assert_allclose(result[:n], expected, rtol=0, atol=500 * np.finfo(dtype).eps)
    assert (result[n] == 1).all()


def test_shapes_are_checked(kernels):
    kernel = kernels("linalg.skinny_gemm")
    square = np.eye(3)
    with pytest.raises(ValueError, match="not padded"):
        kernel.add_product(square, None, square, np.eye(3))
    for origin, offset in (np.ones(2), None), (None, np.ones(2)):
        with pytest.raises(ValueError, match="do not fit"):
            kernel.add_product(square, origin, with_padded_rows(square), np.eye(3), offset)
