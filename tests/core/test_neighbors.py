import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fastvec.core import neighbors


def find(points, k, rng):
    order = neighbors.cell_order(points, rng)
    assert sorted(order) == list(range(len(points)))
    squares = cdist(points[order], points[order], "sqeuclidean")
    np.fill_diagonal(squares, np.inf)
    return neighbors.ordered_neighbors(points[order], k, 2, rng), squares


@pytest.mark.parametrize("n", [3, 128, 129, 700])
@pytest.mark.parametrize("twins", [False, True])
def test_small_inputs_are_exact(rng, n, twins):
    points = rng.standard_normal((n, 7), np.float32)
    found, squares = find(points[np.arange(n) % 2] if twins else points, min(n - 1, 20), rng)
    np.testing.assert_allclose(found.squares, np.sort(squares)[:, : min(n - 1, 20)], rtol=1e-5)
    np.testing.assert_allclose(found.squares, np.take_along_axis(squares, found.rows, 1), rtol=1e-5)


@pytest.mark.parametrize("dim", [3, 40])
def test_large_inputs_keep_their_recall(rng, monkeypatch, dim):
    monkeypatch.setattr(neighbors, "MAX_EXACT", 0)
    found, squares = find(rng.standard_normal((4000, dim), np.float32), 30, rng)
    recall = np.mean(found.squares <= np.sort(squares)[:, 29:30] * (1 + 1e-5))
    assert 0.95 <= recall <= 1
