"""The IVF's kernels against NumPy, on each instruction set."""

import numpy as np
import pytest

from fastvec.search.ivf import building
from fastvec.search.ivf.byte_vectors import ByteVectors
from fastvec.search.ivf.partition import Groups
from tests.helpers import unit_rows

ALL_CELLS = np.full(99, np.finfo(np.float32).max)


def squared_distances(a, b):
    return ((a[:, None].astype(float) - b) ** 2).sum(axis=2)


@pytest.mark.parametrize("normalizes", [False, True])
@pytest.mark.parametrize(("dim", "width"), [(1, 8), (37, 40), (150, 72)])
def test_projection(kernels, rng, dim, width, normalizes):
    rows = rng.standard_normal((61, dim), np.float32)
    rows[7] = 0
    origin, axes = rng.standard_normal(dim, np.float32), rng.standard_normal((dim, width))
    projection = kernels("ivf.probing").Projection(
        origin, 0.5, *ByteVectors.round(axes.T)[1:3], width, normalizes
    )
    points, squared_norms = projection.transform(rows, 3, 60)
    expected = (((unit_rows(rows) if normalizes else rows) - origin) * 0.5 @ axes)[3:60]
    assert np.linalg.norm(points - expected) < 0.02 * np.linalg.norm(expected)
    squares = (points**2).sum(axis=1)
    squares[4] = -1 if normalizes else squares[4]
    np.testing.assert_allclose(squared_norms, squares, rtol=1e-4)


@pytest.mark.parametrize(
    ("dim", "n_cells", "groups"), [(8, 1, [0]), (24, 90, [1]), (40, 3000, range(40))]
)
def test_assignment(kernels, rng, dim, n_cells, groups):
    points = rng.integers(-1, 2, (200, dim)).astype(np.float16)  # Rounding these loses nothing.
    centroids = ByteVectors.round(rng.standard_normal((n_cells, dim)), by_distance=True)
    members, groups = rng.permutation(200)[:111].astype(np.int32), rng.permutation(groups)
    candidates = np.flatnonzero(np.isin(np.arange(n_cells) // 64, groups))
    labels, spills = np.full((2, 200), 9999, np.uint16)
    kernels("ivf.assignment").assign(points, members, *centroids, groups, labels, spills)
    for row in members:
        residuals = points[row].astype(float) - centroids.values[candidates]
        squares = (residuals**2).sum(axis=1)
        first, *others = np.argsort(squares)[:7]
        losses = squares + (residuals @ residuals[first]) ** 2 / squares[first]
        assert labels[row] == candidates[first]
        assert spills[row] == candidates[min(others, key=losses.__getitem__, default=first)]
    assert (labels == 9999).sum() == 200 - 111


@pytest.fixture(params=[(8, 4, True), (56, 4, False), (200, 4, True), (400, 2, True)])
def ivf(request, kernels, monkeypatch, rng):
    """Return a prober of 900 points in 150 cells, with the points, cells and their labels."""
    width, bits, by_distance = request.param
    monkeypatch.setattr(building, "encode_cells", kernels("ivf.encoding").encode_cells)
    centroids = rng.standard_normal((150, width), np.float32)
    labels = np.append(np.arange(150), rng.integers(12, size=750)).astype(np.uint16)
    points = (centroids[labels] + rng.standard_normal((900, width))).astype(np.float16)
    groups = Groups.of(np.arange(900, dtype=np.int32), labels)
    cells = building._encode(points, groups, centroids, bits, by_distance, 1)
    levels = cells.centroids.swapaxes(1, 2).reshape(-1, width) - 128.0
    np.testing.assert_allclose(
        rounded := (levels * cells.scales[:, None])[:150], centroids, atol=0.02
    )
    probing = kernels("ivf.probing")
    identity = probing.Projection(
        np.zeros(width, np.float32), 1, *ByteVectors.round(np.eye(width))[1:3], width, False
    )
    prober = probing.Prober(identity, *cells, 900, 2.0, by_distance)
    return prober, points.astype(float), rounded, labels, cells, by_distance


def decode(cells):
    """Return the residual and the bias of each row, from the layout of blocks.pxd."""
    packed = np.ascontiguousarray(cells.blocks[:, :-1].swapaxes(1, 2))[..., None].view(np.uint8)
    bits = 8 * packed.shape[2] // cells.centroids.shape[1]
    fields = [packed >> shift & 2**bits - 1 for shift in range(0, 8, bits)]
    levels = np.concatenate(fields, axis=-1).reshape(cells.rows.size, -1)
    words = cells.blocks[:, -1].ravel()
    scales, biases = (words << 16).view(np.float32), (words >> 16 << 16).view(np.float32)
    slots = np.argsort(cells.rows.ravel())[-900:]
    assert cells.rows.ravel()[slots].tolist() == list(range(900))
    return ((levels - (2**bits - 1) / 2) * scales[:, None])[slots], biases[slots]


def test_codes_are_close_to_the_residuals(ivf):
    _, points, centroids, labels, cells, by_distance = ivf
    anchors = (cells.anchors[:, None] * centroids)[labels]
    residuals, biases = decode(cells)
    errors = points - anchors - residuals
    assert np.linalg.norm(errors) < (0.38 if points.shape[1] == 400 else 0.12) * np.linalg.norm(
        points - anchors
    )
    expected = -(anchors * residuals).sum(axis=1) - ((points - anchors) ** 2).sum(axis=1) / 2
    np.testing.assert_allclose(biases, expected * by_distance, rtol=2**-8, atol=1e-4)


@pytest.mark.parametrize("n_queries", [1, 15, 31])
def test_a_pool_has_the_best_estimates_in_the_probed_cells(ivf, kernels, rng, n_queries):
    prober, points, centroids, labels, cells, by_distance = ivf
    queries = rng.integers(-1, 2, (n_queries, points.shape[1])).astype(
        np.float32
    )  # These round exactly.
    scores = -squared_distances(queries, centroids) / 2 if by_distance else queries @ centroids.T
    best = scores.max(axis=1, keepdims=True)
    sizes = cells.sizes[np.argsort(-scores)]
    before = np.take_along_axis(sizes.cumsum(axis=1) - sizes, np.argsort(np.argsort(-scores)), 1)
    costs = prober.costs(queries)
    np.testing.assert_allclose(
        costs, before * (1 + (best - scores) / (2 - by_distance * best)) ** 4, 1e-3
    )

    residuals, biases = decode(cells)
    anchors = (cells.anchors[:, None] * centroids)[labels]
    estimates = queries @ (anchors + residuals).T + biases - by_distance * (anchors**2).sum(1) / 2

    def assert_pool(pools, is_wanted):
        wanted = np.where(is_wanted, estimates, -np.inf)
        found = np.where(pools < 0, -np.inf, np.take_along_axis(wanted, pools, 1))
        np.testing.assert_allclose(found, -np.sort(-wanted)[:, :20], atol=1e-2)

    budgets = np.full(9, 3000, np.float32)
    pools, failures = prober.candidates(queries, 1, 1, budgets, 20, ranked=True)
    is_probed = costs <= 3000
    assert_pool(pools, is_probed[:, labels])
    assert failures == np.flatnonzero(is_probed @ cells.sizes < 2).tolist()
    mask = rng.random(1000) < 0.3
    bitmap = kernels("search.knn").RowSet(1000).among_mask(mask).bitmap
    assert_pool(prober.candidates(queries, 1, 1, ALL_CELLS, 20, bitmap, 100, True)[0], mask[100:])
