"""Search, pooling and sparse products against NumPy, on each instruction set."""

import numpy as np
import pytest
import scipy.sparse

import fastvec.linalg.pooling
import fastvec.linalg.sparse
import fastvec.search.exact
from fastvec._native.keys import key_table
from fastvec._native.vectors import ngrams
from tests.helpers import unit_rows


@pytest.fixture
def index_type(kernels, monkeypatch):
    monkeypatch.setattr(fastvec.search.exact, "kernel", kernels("search.exact_topk"))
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
    monkeypatch.setattr(fastvec.search.exact, "MAX_JOB_PRODUCTS", 100_000)
    monkeypatch.setattr(fastvec.search.exact, "MIN_WORK_PER_THREAD", 1)
    matrix = rng.standard_normal((700, 9), np.float32)
    exclude = [[i, *rng.integers(700, size=200)] for i in range(500)]
    assert_best(index_type(matrix), matrix[:500], 4, "cosine", exclude)


def test_ties_go_to_the_lower_row(index_type):
    rows, _ = index_type(np.ones((200, 4), np.float32)).search(np.ones((7, 4), np.float32), 3)
    assert rows.tolist() == [[0, 1, 2]] * 7


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("dim", [1, 16, 35])
def test_means_of_rows(kernels, monkeypatch, rng, dim, dtype):
    monkeypatch.setattr(fastvec.linalg.pooling, "pooling", kernels("linalg.pooling"))
    matrix = rng.standard_normal((50, dim)).astype(dtype)
    rows, weights = rng.integers(-5, 50, 3000, np.int32), rng.random(3000, np.float32)
    offsets = np.array([0, 0, 1, 9, 3000])
    means = fastvec.linalg.pooling.mean_rows(matrix, rows, offsets, weights)
    for mean, part in zip(means, np.split(np.arange(3000), offsets[1:-1]), strict=True):
        part = part[rows[part] >= 0]
        expected = weights[part] @ matrix[rows[part]].astype(float) / max(len(part), 1)
        np.testing.assert_allclose(mean, expected, atol=1e-6)


@pytest.mark.parametrize("width", [1, 7, 16, 29, 48, 53, 80, 90, 100, 127, 208])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_times_dense(kernels, monkeypatch, rng, width, dtype):
    monkeypatch.setattr(fastvec.linalg.sparse, "kernel", kernels("linalg.sparse_matmul"))
    monkeypatch.setattr(fastvec.linalg.sparse, "JOB_PRODUCTS", 1000)
    matrix = scipy.sparse.random(60, 40, 0.05, random_state=0)
    dense = rng.standard_normal((40, width), dtype)
    rows = fastvec.linalg.sparse.SparseRows.from_scipy(matrix, dtype)
    error = 50 * np.finfo(dtype).eps
    np.testing.assert_allclose(rows.multiply(dense, 2), matrix @ dense, atol=error)
    np.testing.assert_allclose(rows.transpose().to_scipy().toarray(), matrix.T.toarray(), 1e-6)
    np.testing.assert_allclose(rows.row_sums(), matrix.toarray().sum(axis=1), atol=1e-5)


@pytest.mark.parametrize("n_used", [None, 0, 1, 37])
@pytest.mark.parametrize("dim", [1, 16, 35])
def test_words_are_composed_of_their_ngrams(kernels, rng, dim, n_used):
    full, words = rng.standard_normal((50, dim), np.float32), ["x", "", "naïve", "ab" * 700]
    used = None if n_used is None else np.sort(rng.choice(50, n_used, False)).astype(np.int32)
    composer = kernels("linalg.pooling").NgramPooler(
        full if used is None else full[used], used, 4, 5, 50
    )
    if used is not None:
        full[np.setdiff1d(np.arange(50), used)] = 0
    packed, means = key_table.pack(words, False), np.empty((len(words), dim), np.float32)
    buckets, starts = ngrams.hash_ngrams(*packed, 4, 5, 50)
    assert composer.means(*packed, means).tolist() == np.diff(starts).tolist()
    for word, mean, own in zip(words, means, np.split(buckets, starts[1:-1]), strict=True):
        expected = full[own].sum(axis=0, dtype=float) / max(len(own), 1)
        np.testing.assert_allclose(mean, expected, atol=2e-5)
        np.testing.assert_array_equal(composer.mean(word.encode()), mean)
