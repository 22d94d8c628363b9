"""The IVF's kernels against NumPy, on each instruction set."""

import numpy as np
import pytest

from fastvec.search.ivf import building
from fastvec.search.ivf.axes import to_panels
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
    projection = kernels("ivf.probing").Projection(origin, 0.5, to_panels(axes), width, normalizes)
    points, squared_norms = projection.transform(rows, 3, 60)
    expected = (((unit_rows(rows) if normalizes else rows) - origin) * 0.5 @ axes)[3:60]
    np.testing.assert_allclose(points, expected, atol=1e-4)
    squares = (expected**2).sum(axis=1)
    squares[4] = -1 if normalizes else squares[4]
    np.testing.assert_allclose(squared_norms, squares, rtol=1e-4)


@pytest.mark.parametrize(("dim", "n_candidates"), [(8, 1), (24, 5), (40, 70)])
def test_assignment(kernels, rng, dim, n_candidates):
    points = rng.standard_normal((200, dim)).astype(np.float16)
    centroids = rng.standard_normal((90, dim), np.float32)
    members, candidates = (
        rng.permutation(200)[:111].astype(np.int32),
        rng.permutation(90)[:n_candidates],
    )
    labels, spills = np.full((2, 200), 999, np.uint16)
    kernels("ivf.assignment").assign(points, members, centroids, candidates, labels, spills)
    for row in members:
        residuals = points[row].astype(float) - centroids[candidates]
        squares = (residuals**2).sum(axis=1)
        first, *others = np.argsort(squares)[:7]
        losses = squares + (residuals @ residuals[first]) ** 2 / squares[first]
        assert labels[row] == candidates[first]
        assert spills[row] == candidates[min(others, key=losses.__getitem__, default=first)]
    assert (labels == 999).sum() == 200 - 111


@pytest.fixture(params=[(8, True), (56, False), (200, True)])
def ivf(request, kernels, monkeypatch, rng):
    """Return a prober of 900 points in 150 cells, with the points, cells and their labels."""
    width, by_distance = request.param
    monkeypatch.setattr(building, "encode_cells", kernels("ivf.encoding").encode_cells)
    centroids = rng.standard_normal((150, width), np.float32)
    labels = np.append(np.arange(150), rng.integers(12, size=750)).astype(np.uint16)
    points = (centroids[labels] + rng.standard_normal((900, width))).astype(np.float16)
    groups = Groups.of(np.arange(900, dtype=np.int32), labels)
    cells = building._encode(points, groups, centroids, by_distance, 1)
    probing = kernels("ivf.probing")
    identity = probing.Projection(
        np.zeros(width, np.float32), 1, to_panels(np.eye(width)), width, False
    )
    prober = probing.Prober(identity, *cells, 900, 2.0, by_distance)
    return prober, points.astype(float), centroids, labels, cells, by_distance


def decode(cells):
    """Return the residual and the bias of each row, from the layout of blocks.pxd."""
    packed = np.ascontiguousarray(cells.blocks[:, :-2].swapaxes(1, 2))[..., None].view(np.uint8)
    levels = np.concatenate([packed & 15, packed >> 4], axis=-1).reshape(cells.rows.size, -1)
    scales, biases = cells.blocks[:, -2:].view(np.float32).swapaxes(0, 1).reshape(2, -1)
    slots = np.argsort(cells.rows.ravel())[-900:]
    assert cells.rows.ravel()[slots].tolist() == list(range(900))
    return ((levels - 7.5) * scales[:, None])[slots], biases[slots]


def test_codes_are_close_to_the_residuals(ivf):
    _, points, centroids, labels, cells, by_distance = ivf
    anchors = (cells.anchors[:, None] * centroids)[labels]
    residuals, biases = decode(cells)
    errors = points - anchors - residuals
    assert np.linalg.norm(errors) < 0.13 * np.linalg.norm(points - anchors)
    expected = (anchors * errors).sum(axis=1) - (points**2).sum(axis=1) / 2
    np.testing.assert_allclose(biases, expected if by_distance else 0, atol=1e-3)


@pytest.mark.parametrize("n_queries", [1, 15, 31])
def test_a_pool_has_the_best_estimates_in_the_probed_cells(ivf, kernels, rng, n_queries):
    prober, points, centroids, labels, cells, by_distance = ivf
    queries = rng.integers(-63, 64, (n_queries, points.shape[1])).astype(np.float32)
    queries[:, 0] = 63  # The scan's rounding of the queries then loses nothing.
    queries /= 32
    scores = -squared_distances(queries, centroids) / 2 if by_distance else queries @ centroids.T
    best = scores.max(axis=1, keepdims=True)
    sizes = cells.sizes[np.argsort(-scores)]
    before = np.take_along_axis(sizes.cumsum(axis=1) - sizes, np.argsort(np.argsort(-scores)), 1)
    costs = prober.costs(queries)
    np.testing.assert_allclose(
        costs, before * (1 + (best - scores) / (2 - by_distance * best)) ** 4, 1e-3
    )

    residuals, biases = decode(cells)
    estimates = queries @ ((cells.anchors[:, None] * centroids)[labels] + residuals).T + biases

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
