"""Exact search against NumPy, on each instruction set."""

import numpy as np
import pytest

import fastvec.search.exact
import fastvec.search.jobs
from tests.helpers import unit_rows


@pytest.fixture
def index_type(kernels, monkeypatch):
    monkeypatch.setattr(fastvec.search.exact, "kernel", kernels("search.knn"))
    return fastvec.search.exact.ExactIndex


def assert_best(index, queries, k, metric, exclude=None):
    rows, scores = index.search(queries, k, metric=metric, exclude=exclude)
    prepare = unit_rows if metric == "cosine" else lambda matrix: matrix.astype(np.float64)
    exact = prepare(queries) @ prepare(index.matrix).T
    if metric == "euclidean":
        exact = -((prepare(queries)[:, None] - index.matrix) ** 2).sum(axis=2)
    tolerance = 1e-5 * abs(exact).max()
    for line, excluded in zip(exact, exclude or [], strict=False):
        line[excluded] = -np.inf
    np.testing.assert_allclose(scores, -np.sort(-exact)[:, :k], atol=tolerance)
    np.testing.assert_allclose(scores, np.take_along_axis(exact, rows, 1), atol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("metric", ["cosine", "dot", "euclidean"])
@pytest.mark.parametrize(("n", "dim"), [(1, 1), (63, 3), (65, 16), (1000, 37), (300, 301)])
def test_search_is_exact(index_type, rng, n, dim, metric, dtype):
    matrix = (rng.standard_normal((n, dim)) * rng.lognormal(size=(n, 1))).astype(dtype)
    assert_best(index_type(matrix), rng.standard_normal((11, dim), np.float32), 7, metric)


@pytest.mark.parametrize("metric", ["cosine", "dot"])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_search_tells_apart_rows_whose_bytes_are_equal(index_type, rng, scale, metric):
    matrix = (scale * (1 + 1e-2 * rng.standard_normal((500, 20)))).astype(np.float32)
    matrix[:, 0] *= 50
    assert_best(index_type(matrix), rng.standard_normal((9, 20), np.float32), 5, metric)


def test_search_merges_jobs_and_honours_exclusions(index_type, rng, monkeypatch):
    monkeypatch.setattr(fastvec.search.jobs, "MAX_JOB_PRODUCTS", 100_000)
    monkeypatch.setattr(fastvec.search.jobs, "MIN_WORK_PER_THREAD", 1)
    matrix = rng.standard_normal((700, 9), np.float32)
    exclude = [[i, *rng.integers(700, size=200)] for i in range(500)]
    assert_best(index_type(matrix), matrix[:500], 4, "cosine", exclude)


def test_ties_go_to_the_lower_row(index_type):
    rows, _ = index_type(np.ones((200, 4), np.float32)).search(np.ones((7, 4), np.float32), 3)
    assert rows.tolist() == [[0, 1, 2]] * 7
