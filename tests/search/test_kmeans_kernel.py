"""The k-means kernel on each instruction set, against NumPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fastvec.search.clustering import dense
from fastvec.search.lloyd import kmeans_plus_plus, run_lloyd


@pytest.fixture(autouse=True)
def _each_instruction_set(kernels, monkeypatch):
    monkeypatch.setattr(dense, "kernel", kernels("kmeans.dense"))


def start(rows, centers, weights=None):
    weights = np.ones(len(rows)) if weights is None else weights
    return dense.DensePoints(rows, 1, centers).clustering(centers, weights, is_spherical=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("dim", "k"), [(1, 3), (2, 40), (5, 1), (19, 16), (300, 9), (50, 17), (130, 100), (3, 1100)]
)
def test_each_iteration_is_lloyds(rng, dim, k, dtype):
    rows = (rng.standard_normal((k + 700, dim)) * rng.uniform(0.1, 3, dim) + 5).astype(dtype)
    weights = rng.uniform(0.1, 2, len(rows))
    clustering = start(rows, rows[:k].astype(np.float64), weights)
    for _ in range(8):
        squares = cdist(rows, clustering.centers, "sqeuclidean")
        clustering.assign(exact=True)
        labels = squares.argmin(axis=1)
        np.testing.assert_array_equal(clustering.labels, labels)
        np.testing.assert_allclose(clustering.squared_distances(), squares.min(axis=1), atol=1e-12)
        expected = clustering.centers.copy()
        for label in np.unique(labels):
            expected[label] = np.average(rows[labels == label], 0, weights[labels == label])
        shift = np.square(expected - clustering.centers).sum()
        assert clustering.update()[0] == pytest.approx(shift)
        np.testing.assert_allclose(clustering.centers, expected, atol=1e-12)


def test_the_first_of_equally_near_centres_wins(rng):
    rows = rng.integers(3, size=(500, 4)).astype(np.float32)
    clustering = start(rows, rows[:70])
    clustering._kernel.arrange(rng.permutation(70))
    clustering.assign(exact=True)
    np.testing.assert_array_equal(clustering.labels, cdist(rows, rows[:70]).argmin(axis=1))


def test_the_first_of_a_few_equally_near_centres_wins(rng):
    rows = rng.integers(3, size=(500, 2)).astype(np.float32)
    clustering = start(rows, rows[:13])
    clustering.assign(exact=True)
    np.testing.assert_array_equal(clustering.labels, cdist(rows, rows[:13]).argmin(axis=1))


def test_seeding_after_a_scan_finds_the_codes_in_rows_again(rng):
    rows = rng.standard_normal((333, 21))
    clustering = start(rows, rows[:3])
    before, after = np.full((2, len(rows)), np.inf)
    clustering.points.lower_distances(np.arange(5), before)
    clustering.assign(exact=True)
    clustering.points.lower_distances(np.arange(5), after)
    np.testing.assert_array_equal(after, before)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dim", [1, 3, 8, 9, 16, 45, 2100])
def test_distances_from_one_row(rng, dim, dtype):
    centers, row = rng.standard_normal((7, dim)).astype(dtype), rng.standard_normal(dim)
    expected = np.square(centers - row).sum(axis=1)
    np.testing.assert_allclose(dense.kernel.squared_distances(centers, row), expected, rtol=1e-13)


@pytest.mark.parametrize("k", [10, 70])
def test_inexact_iterations_end_where_exact_ones_do(rng, monkeypatch, k):
    rows = rng.standard_normal((2000, 64)).astype(np.float32)
    inexact, exact = start(rows, rows[:k]), start(rows, rows[:k])
    n_iter = run_lloyd(inexact, 100, 0)
    assert inexact._error_share < 1
    monkeypatch.setattr(dense, "ERROR_DEVIATIONS", np.inf)
    assert run_lloyd(exact, 100, 0) == n_iter
    np.testing.assert_array_equal(inexact.labels, exact.labels)


@pytest.mark.parametrize("k", [16, 30])
def test_rounding_that_is_aligned_with_the_data_makes_iterations_exact(rng, k):
    rows = rng.standard_normal((3000, 3)).repeat(200, axis=1)
    clustering = start(rows, rows[:k])
    run_lloyd(clustering, 5, 0)
    assert clustering._error_share == 1


def test_a_sum_forgets_a_huge_point_that_has_left_it(rng):
    rows = np.vstack([rng.random((50, 3)), [[1e15, 0, 0]]])
    clustering = start(rows, rows[:2].copy())
    clustering.assign(exact=True)
    clustering.update()
    clustering.relabel(np.array([50]), np.array([1 - clustering.labels[50]], np.int64))
    clustering.update()
    left = 1 - clustering.labels[50]
    expected = rows[clustering.labels == left].mean(axis=0)
    np.testing.assert_allclose(clustering.centers[left], expected, rtol=1e-12)


@pytest.mark.parametrize("n_seeds", [1, 16, 17, 64])
@pytest.mark.parametrize("gap", [0, 1e4])
def test_distances_to_seeds(rng, n_seeds, gap):
    rows = rng.standard_normal((333, 21)) + gap * rng.integers(2, size=(333, 1))
    squares = np.full(len(rows), 50.0)
    dense.DensePoints(rows, 1).lower_distances(np.arange(n_seeds), squares)
    expected = cdist(rows, rows[:n_seeds], "sqeuclidean").min(axis=1).clip(max=50)
    np.testing.assert_allclose(squares, expected, rtol=0.11)


@pytest.mark.parametrize("gap", [0, 1e7])
def test_the_trial_that_gains_most_becomes_the_seed(rng, gap):
    places = np.repeat([0.0, 10, -10, 20], [1, 3, 90, 3])
    rows = np.vstack([places[:, None] + rng.normal(gap, 0.01, (97, 5)), np.zeros((200, 5))])
    points = dense.DensePoints(rows, 1)
    squares = cdist(rows, rows[:1], "sqeuclidean").ravel()
    sample = dense.kernel.Sample(points.kernel, squares, np.arange(97), np.ones(97))
    # Row 51 is refused, since it lies beside the first seed.
    seeds = sample.choose_seeds(np.array([1, 50, 95, 51, 2, 96, 3]), np.full(7, 0.5), 3, 5)
    assert seeds.tolist() == [50, 96]


def test_seeds_reach_every_small_and_far_group(rng):
    groups = np.repeat(np.arange(100), [5000, *[2] * 99])
    rows = 100 * rng.standard_normal((100, 8))[groups] + 0.01 * rng.random((len(groups), 8))
    seeds = kmeans_plus_plus(dense.DensePoints(rows, 1), np.ones(len(rows)), 100, rng)
    assert sorted(groups[seeds]) == list(range(100))
