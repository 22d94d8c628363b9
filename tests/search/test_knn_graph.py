import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fastvec.search import knn_graph


def find(points, k, rng):
    order = knn_graph.kd_tree_order(points, 2, rng)
    assert sorted(order) == list(range(len(points)))
    squares = cdist(points[order], points[order], "sqeuclidean")
    np.fill_diagonal(squares, np.inf)
    return knn_graph.ivf_knn_graph(points[order], k, 2, rng), squares


@pytest.mark.parametrize("n", [3, 128, 129, 700])
@pytest.mark.parametrize("twins", [False, True])
def test_small_inputs_are_exact(rng, n, twins):
    points = rng.standard_normal((n, 7), np.float32)
    found, squares = find(points[np.arange(n) % 2] if twins else points, min(n - 1, 20), rng)
    np.testing.assert_allclose(
        found.squared_distances, np.sort(squares)[:, : min(n - 1, 20)], rtol=1e-5
    )
    np.testing.assert_allclose(
        found.squared_distances, np.take_along_axis(squares, found.rows, 1), rtol=1e-5
    )


@given(st.integers(1, 1500), st.integers(1, 40), st.sampled_from([1, 3, 1000]))
def test_the_tree_is_the_same_on_any_threads(kernels, monkeypatch, n, dim, n_values):
    monkeypatch.setattr(knn_graph, "kd_tree", kernels("manifold.kd_tree"))
    monkeypatch.setattr(knn_graph, "MIN_JOB_VALUES", 1)
    points = np.random.default_rng(n).integers(n_values, size=(n, dim)).astype(np.float32)
    one, many = (knn_graph.kd_tree_order(points, t, np.random.default_rng(0)) for t in (1, 3))
    np.testing.assert_array_equal(one, many)
    np.testing.assert_array_equal(np.sort(one), np.arange(n))


def test_the_cells_of_a_line_do_not_overlap(kernels, monkeypatch, rng):
    monkeypatch.setattr(knn_graph, "kd_tree", kernels("manifold.kd_tree"))
    ranks = rng.permutation(20 * knn_graph.CELL_SIZE)
    points = np.outer(ranks, rng.standard_normal(19)).astype(np.float32)
    cells = ranks[knn_graph.kd_tree_order(points, 2, rng)].reshape(20, -1)
    np.testing.assert_array_equal(np.ptp(cells, axis=1), knn_graph.CELL_SIZE - 1)


@pytest.mark.parametrize("dim", [3, 40])
def test_large_inputs_keep_their_recall(rng, monkeypatch, dim):
    monkeypatch.setattr(knn_graph, "MAX_EXACT_POINTS", 0)
    found, squares = find(rng.standard_normal((4000, dim), np.float32), 30, rng)
    recall = np.mean(found.squared_distances <= np.sort(squares)[:, 29:30] * (1 + 1e-5))
    assert 0.95 <= recall <= 1


@given(st.integers(2, 150), st.integers(1, 40), st.floats(0, 1), st.booleans(), st.booleans())
def test_sparse_rows_are_exact(kernels, monkeypatch, n, d, density, own, is_far):
    monkeypatch.setattr(knn_graph, "sparse_knn", kernels("search.sparse_knn"))
    rng, k = np.random.default_rng(n), min(n - 1, d)
    dense = rng.integers(1, 5, (n + 70, d)) * (rng.random((n + 70, d)) < density)
    dense[:, 0] += 100_000 * is_far
    points = scipy.sparse.csr_array(dense[:n], dtype=np.float32)
    queries = points if own else scipy.sparse.csr_array(dense[n:], dtype=np.float32)
    squares = cdist(queries.toarray(), points.toarray(), "sqeuclidean")
    if own:
        np.fill_diagonal(squares, np.inf)
    found = knn_graph.exact_knn(queries, points, k, 2)
    np.testing.assert_array_equal(found.squared_distances, np.sort(squares)[:, :k])
    np.testing.assert_array_equal(found.rows, squares.argsort(kind="stable")[:, :k])


def test_sparse_shapes_are_checked():
    points = scipy.sparse.csr_array(np.eye(3))
    for queries, k in (points, 3), (points[:, :2], 1):
        with pytest.raises(ValueError, match="do not fit"):
            knn_graph.exact_knn(queries, points, k, 1)


def test_a_sparse_column_of_unix_times_costs_the_others_no_digits(rng, kernels, monkeypatch):
    monkeypatch.setattr(knn_graph, "sparse_knn", kernels("search.sparse_knn"))
    dense = rng.random((200, 9), np.float32) * (rng.random((200, 9)) < 0.5)
    dense[:, 4] = 1.7e9 + 86_400 * rng.integers(3, size=200)
    squares = cdist(dense, dense, "sqeuclidean")
    np.fill_diagonal(squares, np.inf)
    points = scipy.sparse.csr_array(dense)
    found = knn_graph.exact_knn(points, points, 10, 2)
    np.testing.assert_allclose(found.squared_distances, np.sort(squares)[:, :10], rtol=1e-5)


@pytest.mark.parametrize("order", ["C", "F"])
def test_equal_given_distances_go_to_the_lower_row(rng, order):
    squares = np.asarray(rng.integers(4, size=(60, 60)), np.float32, order)
    found = knn_graph.knn_from_distances(squares.__getitem__, squares.shape, 40, True, 2)
    np.fill_diagonal(squares, np.inf)
    np.testing.assert_array_equal(found.rows, squares.argsort(kind="stable")[:, :40])
    np.testing.assert_array_equal(found.squared_distances, np.sort(squares)[:, :40])
