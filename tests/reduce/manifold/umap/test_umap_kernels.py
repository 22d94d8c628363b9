"""UMAP's kernels beside short NumPy versions, on each instruction set."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.manifold import affinities
from fastvec.reduce.manifold.umap import fuzzy_graph, layout, spectral
from fastvec.search.knn_graph import KnnGraph


@pytest.fixture
def each_isa(kernels, monkeypatch):
    monkeypatch.setattr(fuzzy_graph, "kernel", kernels("manifold.fuzzy_graph"))
    monkeypatch.setattr(spectral, "kernel", kernels("manifold.fuzzy_graph"))
    monkeypatch.setattr(affinities, "symmetric_graph", kernels("manifold.symmetric_graph"))
    monkeypatch.setattr(layout, "kernel", kernels("manifold.umap_layout"))


def knn_graph(points, k):
    distances = cdist(points, points, "sqeuclidean") - np.eye(len(points))
    rows = distances.argsort(axis=1, kind="stable")[:, 1 : k + 1]
    return KnnGraph(rows.astype("i4"), np.take_along_axis(distances, rows, 1).astype("f4"))


def reference_weights(distances, connectivity):
    positive = [0, *distances[distances > 0]]
    gaps = (distances - np.interp(connectivity, range(len(positive)), positive)).clip(0)

    def excess(sigma):
        return np.exp(-gaps / sigma).sum() - np.log2(len(gaps) + 1)

    least = 1e-3 * distances.sum() / (len(gaps) + 1) or 1
    sigma = least if excess(least) > 0 else scipy.optimize.brentq(excess, least, 99)
    return np.exp(-gaps / sigma)


@pytest.mark.parametrize("k", [3, 14, 37])
@pytest.mark.parametrize("connectivity", [0, 1, 1.5, 50])
def test_weights_sum_to_the_logarithm_of_the_neighbourhood(each_isa, rng, k, connectivity):
    points = rng.random((50, 3))
    points[:2] = points[2]
    points[10:20] = points[20]
    graph = knn_graph(points, k)
    distances = np.sqrt(graph.squared_distances, dtype=float)
    wanted = [reference_weights(row, connectivity) for row in distances]
    found = fuzzy_graph.membership_weights(graph, k + 1, connectivity, 1)
    np.testing.assert_allclose(found, wanted, atol=2e-4)


def check_union(seed, n_points, k, mix, n_threads):
    points = np.random.default_rng(seed).integers(6, size=(n_points, 2))
    k = min(k, n_points - 1)
    graph = knn_graph(points, k)
    graph.squared_distances[::5, 1:] = np.inf
    found = fuzzy_graph.symmetric_graph(graph, 1, mix, n_threads)
    directed = np.zeros((n_points, n_points))
    np.put_along_axis(directed, graph.rows, graph.squared_distances, axis=1)
    both = directed * directed.T
    wanted = mix * (directed + directed.T - both) + (1 - mix) * both
    dense = found.to_scipy().toarray()
    np.testing.assert_allclose(dense, wanted, rtol=1e-5)
    np.testing.assert_array_equal(dense, dense.T)
    assert len(found.values) == np.count_nonzero(wanted)


@pytest.mark.parametrize("mix", [0, 0.3, 1])
def test_the_union_in_several_jobs(each_isa, monkeypatch, mix):
    monkeypatch.setattr(affinities, "JOB_EDGES", 50)
    check_union(0, 90, 17, mix, n_threads=3)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(2, 40), st.integers(1, 20), st.sampled_from([0, 0.5, 1]))
def test_the_union_of_any_small_graph(seed, n_points, k, mix):
    check_union(seed, n_points, k, mix, n_threads=1)


def test_the_union_at_a_hub(each_isa, rng):
    weights = np.zeros((1500, 1500), np.float32)
    weights[1:, 0] = rng.random(1499)
    weights[0, 1::3] = 0.5
    found = affinities.symmetrize(SparseRows.from_scipy(scipy.sparse.csr_array(weights)), 2)
    np.testing.assert_allclose(found.to_scipy().toarray(), (weights + weights.T) / 2, rtol=1e-6)


def reconnected(weights):
    weights = weights / weights.max(axis=1, keepdims=True).clip(1e-300)
    union = weights + weights.T - weights * weights.T
    return union * (union > 1e-8)


@pytest.mark.parametrize("weight", [0, 0.5, 0.99, 1])
def test_supervision(each_isa, monkeypatch, rng, weight):
    monkeypatch.setattr(fuzzy_graph, "JOB_EDGES", 50)
    graph, target = (
        fuzzy_graph.symmetric_graph(knn_graph(rng.random((60, 2)), 4), 1, 1, 1) for _ in range(2)
    )
    ours, theirs = (g.to_scipy().toarray().astype(float) for g in (graph, target))
    labels = rng.integers(-1, 9, 60, np.int32)
    factors = np.where(labels[:, None] == labels, 1, np.exp(-2.5 / max(1 - weight, 1e-9)))
    factors[labels < 0] = factors[:, labels < 0] = np.exp(-1)
    found = fuzzy_graph.intersect_with_labels(graph, labels, weight, 3)
    np.testing.assert_allclose(found.to_scipy().toarray(), reconnected(ours * factors), rtol=1e-5)

    powers = np.array([1 - weight, weight]) / max(weight, 1 - weight)
    floors = max(graph.values.min() / 2, 1e-8), np.clip(target.values.min() / 2, 1e-8, 1e-4)
    product = ours.clip(floors[0]) ** powers[0] * theirs.clip(floors[1]) ** powers[1]
    found = fuzzy_graph.intersect_with_graph(graph, target, weight, 3)
    wanted = reconnected(product * (ours + theirs > 0))
    np.testing.assert_allclose(found.to_scipy().toarray(), wanted, rtol=1e-4, atol=2e-8)


@pytest.mark.parametrize("n_axes", [1, 2, 19])
def test_smoothing_takes_weighted_means(each_isa, rng, n_axes):
    weights = rng.random((600, 600)) * (rng.random((600, 600)) < 0.01)
    weights[7] = 0
    walk = weights / weights.sum(axis=1, keepdims=True).clip(1e-30)
    positions = rng.random((600, n_axes), np.float32)
    wanted = np.linalg.matrix_power(walk, spectral.N_SMOOTHING_STEPS) @ positions
    found = spectral._smooth(SparseRows.from_scipy(scipy.sparse.csr_array(weights)), positions, 2)
    np.testing.assert_allclose(found, wanted, rtol=1e-4)


def test_neighbours_are_sampled_by_weight(each_isa, rng):
    weights = rng.random((21, 30)) * (rng.random((21, 30)) < 0.4)
    samples, degrees = layout._sample_neighbors(
        SparseRows.from_scipy(scipy.sparse.csr_array(weights)), 15, 1
    )
    np.testing.assert_allclose(degrees[:21], weights.sum(axis=1), rtol=1e-6)
    for row, wanted in enumerate(weights):
        counts = np.bincount(samples[:, row // 16, :, row % 16].ravel(), minlength=30)
        assert np.abs(counts - wanted / wanted.sum() * counts.sum()).max() < 1


def split_mix(x):
    x %= 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def reference_descent(graph, start, fixed, a, b, schedule):
    """Follow the kernel's description a point at a time, with its random draws."""
    samples, degrees = layout._sample_neighbors(graph, schedule.n_neighbors, 1)
    points, mean, square = start.astype(float), 0, 0
    for epoch, step_size in enumerate(layout._step_sizes(schedule)):
        sources = points if fixed is None else fixed
        forces = np.zeros_like(points)
        for i, point in enumerate(points):
            diffs = point - sources[samples[epoch % len(samples), i // 16, :, i % 16]]
            s = (diffs**2).sum(axis=1, keepdims=True)
            forces[i] = (-2 * a * b * s ** (b - 1) / (1 + a * s**b) * diffs).clip(-4, 4).sum(axis=0)
            state, n_places, shift = split_mix(schedule.seed + epoch), len(sources), 0
            if fixed is None:
                state, n_places, shift = split_mix(state + i // 16), n_places + 15, i % 16 - 15
            bits = [split_mix(state + n * 0x9E3779B97F4A7C15) >> 32 for n in range(1, 17)]
            places = np.array([shift + (value * n_places >> 32) for value in bits])
            diffs = point - sources[places[(places >= 0) & (places < len(sources))]]
            s = (diffs**2).sum(axis=1, keepdims=True)
            pushes = (2 * b / (0.001 + s) / (1 + a * s**b) * diffs).clip(-4, 4).sum(axis=0)
            forces[i] += 5 / 2 * 8 / 16 * n_places / len(sources) * pushes
        forces *= degrees[: len(points), None]
        mean = 0.5 * mean + 0.5 * forces
        square = 0.99 * square + 0.01 * forces**2
        size = np.sqrt(square / (1 - 0.99 ** (epoch + 1))) + 1e-6
        points = points + step_size * mean / (1 - 0.5 ** (epoch + 1)) / size
    return points


@pytest.mark.parametrize("n_axes", [1, 2, 5])
@pytest.mark.parametrize("is_placing", [False, True])
def test_the_descent(each_isa, rng, n_axes, is_placing):
    graph = fuzzy_graph.symmetric_graph(knn_graph(rng.random((37, 3)), 6), 1, 1, 1)
    start = rng.uniform(0, 5, (37, n_axes)).astype("f4")
    fixed = rng.uniform(0, 5, start.shape).astype("f4") if is_placing else None
    schedule = layout.Schedule(n_epochs=5, step_size=1, n_neighbors=7, seed=3)
    forces = layout.Forces(1.5, 0.9, repulsion_strength=1, negative_sample_rate=5)
    found = layout.optimize_layout(graph, start, forces, schedule, 1, fixed=fixed)
    wanted = reference_descent(graph, start, fixed, 1.5, 0.9, schedule)
    assert np.abs(wanted - start).mean() > 0.02
    np.testing.assert_allclose(found, wanted, atol=2e-3)


def test_the_curve_is_umap_learns():
    assert layout.fit_curve(0.1, 1) == pytest.approx((1.57694, 0.89506), rel=1e-4)


@pytest.mark.parametrize("n_points", [150, 1000])
def test_the_spectral_start_finds_the_axes_of_a_sheet(each_isa, rng, n_points):
    points = rng.random((n_points, 2)) * [1.5, 1]
    graph = fuzzy_graph.symmetric_graph(knn_graph(points, 10), 1, 1, 1)
    start = spectral.spectral_start(graph, 2, pytest.fail, 1, rng)
    assert np.abs(np.corrcoef(start.T, points.T).diagonal(2)).min() > 0.85


def test_each_component_gets_its_own_start_and_its_own_room(each_isa, rng):
    lengths = [600, 400, 2, 2, 2, 1]
    paths = [scipy.sparse.csr_array(np.eye(n, k=1) + np.eye(n, k=-1)) for n in lengths]
    graph = SparseRows.from_scipy(scipy.sparse.block_diag(paths, "csr"))
    start = spectral.spectral_start(graph, 1, lambda: np.zeros((sum(lengths), 1)), 1, rng)[:, 0]
    first, second = start[:600], start[600:1000]
    for part in first, second:
        assert abs(np.corrcoef(part, np.arange(len(part)))[0, 1]) > 0.9
    assert np.ptp(start[:1000]) > 0.95 * (np.ptp(first) + np.ptp(second))
    assert np.isfinite(start).all()
