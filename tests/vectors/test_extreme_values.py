"""Cosines do not depend on a vector's length, even where its square leaves the range of a float."""

import numpy as np
import pytest
import scipy.sparse

import fastvec as fv
from fastvec.reduce.manifold.euclidean_search import EuclideanSearch
from tests.helpers import unit_rows

SCALES = [3e38, 1e30, 1e20, 1e-25, 1e-36, 1e-42]


@pytest.fixture(params=SCALES)
def matrix(request, rng):
    """Every third row has about this largest value."""
    rows = rng.uniform(-1, 1, (150, 37))
    rows[::3] *= request.param
    return rows.astype(np.float32)


@pytest.fixture
def _each_instruction_set(kernels, monkeypatch):
    monkeypatch.setattr("fastvec.search.exact.kernel", kernels("search.knn"))
    monkeypatch.setattr("fastvec.linalg.pooling.pooling", kernels("linalg.pooling"))


@pytest.mark.usefixtures("_each_instruction_set")
def test_queries_give_the_right_cosines(matrix):
    vectors, units = fv.Vectors(range(150), matrix), unit_rows(matrix)
    wanted = units @ units.T
    found = vectors.search(range(150), 5)
    np.testing.assert_array_equal(found.rows, np.argsort(-wanted)[:, :5])
    np.testing.assert_allclose(found.scores, -np.sort(-wanted)[:, :5], atol=1e-5)
    plain = fv.Vectors(range(150), units)
    for method in "add", "multiply", "direction":
        answers = (dict(v.analogy(0, 1, 3, 9, method=method)) for v in (vectors, plain))
        assert next(answers) == pytest.approx(next(answers), abs=1e-4)
    assert vectors.similarity([0, 0], 3) == pytest.approx(wanted[0, 3], abs=1e-5)
    np.testing.assert_allclose(vectors.embed([[0] * 2000])[0], matrix[0], rtol=1e-4)


@pytest.mark.usefixtures("_each_instruction_set")
@pytest.mark.parametrize(("row_scale", "query_scale"), [(3e38, 1e-30), (1e-30, 3e38)])
def test_dot_products_that_fit_are_right(rng, row_scale, query_scale):
    rows = (rng.uniform(-1, 1, (150, 37)) * row_scale).astype(np.float32)
    queries = (rng.uniform(-1, 1, (9, 37)) * query_scale).astype(np.float32)
    found = fv.Vectors(range(150), rows).search(queries, 5, metric="dot")
    wanted = queries.astype(float) @ rows.T.astype(float)
    np.testing.assert_allclose(found.scores, -np.sort(-wanted)[:, :5], rtol=1e-5)


@pytest.mark.parametrize("scale", [1e25, 1e-25])
def test_the_common_component_does_not_depend_on_scale(vectors, scale):
    texts = [[f"w{i}", "w0"] for i in range(50)]
    scaled = fv.Vectors(vectors.keys(), vectors.matrix * scale, vectors.counts)
    found, wanted = (
        fv.TextEmbedder(v, weighting="sif").fit_transform(texts) for v in (scaled, vectors)
    )
    np.testing.assert_allclose(found / scale, wanted, atol=1e-4)


def test_values_that_float32_would_make_all_zero_are_refused(vectors):
    assert fv.Vectors(["a", "b"], [[0, 1], [1e-60, 0]])["b"].tolist() == [0, 0]
    with pytest.raises(ValueError, match="matrix is too small"):
        fv.Vectors(["a", "b"], [[0, 0], [1e-60, 0]])
    with pytest.raises(ValueError, match="too small"):
        vectors.most_similar(np.full(17, 1e-60))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e25), ("f8", 1e200)])
def test_reducers_by_cosine_do_not_depend_on_lengths(rng, form, dtype, scale):
    rows = rng.standard_normal((60, 5))
    scaled = form((rows * scale ** rng.integers(-1, 2, (60, 1))).astype(dtype))
    found, wanted = (fv.KernelPCA(2, kernel="cosine").fit_transform(x) for x in (scaled, rows))
    np.testing.assert_allclose(found, wanted, atol=1e-3)
    found, wanted = (
        EuclideanSearch.from_data(x, "cosine").find_neighbors(x, 6, 1).rows for x in (scaled, rows)
    )
    np.testing.assert_array_equal(found, wanted)
