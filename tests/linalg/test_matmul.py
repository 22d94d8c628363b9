import numpy as np
import pytest
import scipy.sparse

from fastvec.linalg import matmul

SHAPES = {
    "tiny": (20, 7, 3),
    "few columns": (3000, 200, 9),
    "few rows": (3000, 9, 200),
    "BLAS": (3000, 70, 80),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
def test_every_route_gives_the_product_on_any_threads(shape, dtype, form, rng, monkeypatch):
    monkeypatch.setattr(matmul, "THREAD_VALUES", 1)
    n, d, k = shape
    data, matrix = rng.poisson(1, (n, d)).astype(dtype), rng.random((d, k))
    mean, offset = rng.random(d), rng.random(k)
    options = {"offset": offset, "finish": lambda block: np.negative(block, out=block)}
    one, three = (matmul.project(form(data), matrix, t, mean, **options) for t in (1, 3))
    assert one.dtype == matmul.result_dtype(data)
    np.testing.assert_allclose(one, -((data - mean) @ matrix + offset), atol=2e-4)
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_reconstructing_rows_from_scores(dtype, form, rng, monkeypatch):
    monkeypatch.setattr(matmul, "THREAD_VALUES", 1)
    monkeypatch.setattr(matmul, "MAX_BLOCK_VALUES", 500)
    scores, components = rng.poisson(1, (130, 3)).astype(dtype), rng.random((3, 40))
    found = matmul.reconstruct(form(scores), components, 2)
    assert found.dtype == matmul.result_dtype(scores)
    np.testing.assert_allclose(found, scores @ components, rtol=1e-6)
