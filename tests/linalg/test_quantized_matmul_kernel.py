import numpy as np
import pytest
import scipy.sparse

from fastvec.linalg.sparse import SparseRows


@pytest.fixture
def kernel(kernels):
    return kernels("linalg.quantized_matmul")


def quantize(kernel, rows):
    codes, scales = np.empty(rows.shape, np.uint8), np.empty(len(rows), np.float32)
    kernel.quantize(rows, codes, scales)
    return codes, scales, (codes - 128.0) * scales[:, None]


def test_a_value_is_off_by_at_most_half_a_step_of_its_row(kernel, rng):
    sizes = np.float32([0, 1e-42, 1e-20, 1, 1e30])[:, None]
    rows = rng.standard_normal((5, 48), np.float32) * sizes
    errors = np.abs(quantize(kernel, rows)[2] - rows).max(axis=1)
    assert (errors <= np.abs(rows).max(axis=1) / 253.9 + 1e-30).all()


@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize("width", [*range(16, 145, 16), 272])
def test_the_product_is_that_of_the_rounded_rows(kernel, rng, width, adds):
    densities = np.array([0.01, 0, 1, 0.5, 0])[:, None]
    matrix = rng.random((5, 2500)) * (rng.random((5, 2500)) < densities)
    sparse = SparseRows.from_scipy(scipy.sparse.csr_array(matrix))
    codes, scales, rounded = quantize(kernel, rng.standard_normal((2500, width), np.float32))
    result = np.ones((5, width), np.float32)
    kernel.multiply(*sparse[:3], codes, scales, result, adds)
    np.testing.assert_allclose(result, matrix @ rounded + adds, atol=0.01)


def test_rows_that_are_not_padded_are_refused(kernel):
    with pytest.raises(ValueError, match="not padded"):
        quantize(kernel, np.ones((2, 20), np.float32))
