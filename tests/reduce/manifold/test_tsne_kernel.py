"""The gradients of t-SNE and SNE against their losses, and the grid against exact forces."""

import numpy as np
import pytest
import scipy.fft
import scipy.sparse
import scipy.special

from fastvec.core.threads import thread_team
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.manifold import fft_repulsion, near_repulsion, optimizer, principal_start
from tests.helpers import finite_gradient


@pytest.fixture(autouse=True)
def instruction_set(kernels, monkeypatch):
    monkeypatch.setattr(optimizer, "tsne_forces", kernels("manifold.tsne_forces"))
    monkeypatch.setattr(near_repulsion, "tsne_forces", kernels("manifold.tsne_forces"))
    monkeypatch.setattr(fft_repulsion, "grid_interp", kernels("manifold.grid_interp"))
    monkeypatch.setattr(fft_repulsion, "grid_fft", kernels("manifold.grid_fft"))


def random_affinities(rng, n, n_sources):
    p = rng.random((n, n_sources)) * (rng.random((n, n_sources)) < 0.5) * (1 - np.eye(n, n_sources))
    return p / p.sum(axis=1, keepdims=True)


def gradient_of(p, y, method, fixed=None):
    state = optimizer.MapOptimizer(
        SparseRows.from_scipy(scipy.sparse.csr_array(p)), y, method, 2, fixed
    )
    loss = state.compute_forces(with_loss=True)
    attraction = state.attraction.copy()
    state.compute_forces()
    np.testing.assert_allclose(state.attraction, attraction, atol=1e-6)
    return (state.attraction - state.repulsion_scale * state.repulsion)[:, : len(y)].T, loss, state


def cross_entropy(p, y, method, fixed=None):
    squares = ((y[:, None] - (y if fixed is None else fixed)) ** 2).sum(axis=2)
    logs = -squares if method == "gaussian" else -np.log1p(squares)
    others = logs if fixed is not None else np.where(np.eye(len(y)), -np.inf, logs)
    if method == "gaussian" or fixed is not None:
        return -(p * (logs - scipy.special.logsumexp(others, axis=1, keepdims=True))).sum()
    return -(p * (logs - scipy.special.logsumexp(others) + np.log(len(y)))).sum()


@pytest.mark.parametrize("method", ["exact", "gaussian"])
@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_forces_are_the_gradient_of_the_loss(rng, method, n_axes):
    p, y = random_affinities(rng, 45, 45), 2 * rng.standard_normal((45, n_axes))
    p = (p + p.T) / 2 if method == "exact" else p
    gradient, loss, _ = gradient_of((p + p.T) / 2, y, method)
    expected = finite_gradient(lambda points: cross_entropy(p, points, method), y) / 4
    np.testing.assert_allclose(gradient, expected, atol=2e-3 * abs(expected).max())
    assert loss == pytest.approx(cross_entropy(p, y, method) / 45, rel=1e-3)


@pytest.mark.parametrize("method", ["exact", "grid", "gaussian"])
def test_forces_on_new_points(rng, method):
    p, y, fixed = (
        random_affinities(rng, 5, 50),
        rng.standard_normal((5, 2)),
        rng.standard_normal((50, 2)),
    )
    expected = finite_gradient(lambda points: cross_entropy(p, points, method, fixed), y) / 2
    np.testing.assert_allclose(gradient_of(p, y, method, fixed)[0], expected, atol=0.02)


@pytest.mark.parametrize(("n_axes", "tolerance"), [(1, 0.02), (2, 0.05), (3, 0.02)])
@pytest.mark.parametrize("size", [1e-4, 0.3, 8])
def test_the_grid_agrees_with_exact_forces(rng, n_axes, tolerance, size):
    y = size * (
        rng.standard_normal((10, n_axes)).repeat(300, 0) + 0.2 * rng.standard_normal((3000, n_axes))
    )
    exact, grid = (
        gradient_of(scipy.sparse.eye(3000), y, method)[2] for method in ("exact", "grid")
    )
    error = np.linalg.norm((grid.repulsion - exact.repulsion)[:, :3000]) / np.linalg.norm(
        exact.repulsion[:, :3000]
    )
    assert error < tolerance
    assert grid.kernel_sums[0, :3000].sum() == pytest.approx(
        exact.kernel_sums[0, :3000].sum(), rel=0.01
    )


@pytest.mark.parametrize("box", [[30], [30, 20], [30, 20, 40]])
def test_a_grid_is_the_same_on_any_threads(rng, box):
    points, results = optimizer.to_axis_major(rng.random((500, len(box))) * box), []
    for n_threads in 1, 11:
        potential, forces = fft_repulsion.FftRepulsion(n_threads), np.zeros_like(points)
        with thread_team(n_threads) as team:
            potential.update(team, points, 500)
            potential.interpolate(team, points, 500, forces, np.zeros_like(points[:1]))
        results.append(forces)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    "shape", [(45,), (32, 20), (75, 96), (250, 27), (18, 225), (24, 45, 80), (50, 16, 30)]
)
def test_the_convolution_agrees_with_scipy(rng, shape):
    spectrum = rng.standard_normal([size // 2 + 1 for size in shape], np.float32)
    convolution = fft_repulsion.GridConvolution(spectrum, shape, 2)
    grid = convolution.potential[(0,) * (3 - len(shape))]
    grid[:] = rng.standard_normal(grid.shape)
    mirrors = np.ix_(*map(fft_repulsion._mirror, shape[:-1]))
    wanted = scipy.fft.irfftn(scipy.fft.rfftn(grid.astype(float), shape) * spectrum[mirrors], shape)
    with thread_team(2) as team:
        convolution.run(team)
    np.testing.assert_allclose(grid, wanted[tuple(map(slice, grid.shape))], atol=1e-5)


@pytest.mark.parametrize("rank", [1, 2, 40])
@pytest.mark.parametrize("max_exact_dim", [0, 40])
def test_the_start_is_the_principal_scores(monkeypatch, rng, rank, max_exact_dim):
    monkeypatch.setattr(principal_start, "MAX_EXACT_DIM", max_exact_dim)
    monkeypatch.setattr(principal_start, "MIN_JOB_VALUES", 1)
    factors = rng.standard_normal((500, rank)) * 0.6 ** np.arange(rank)
    points = (1 + factors @ np.linalg.qr(rng.standard_normal((40, rank)))[0].T).astype(np.float32)
    left, values, _ = np.linalg.svd(points - points.mean(axis=0, dtype=float), full_matrices=False)
    one, many = (
        principal_start.principal_start(points, 2, n, np.random.default_rng(0)) for n in (1, 3)
    )
    np.testing.assert_array_equal(one, many)
    np.testing.assert_allclose(abs(one), abs(left * values)[:, :2], atol=1e-3)
    assert one[:, 1].any() == (rank > 1)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_calibration_reaches_the_perplexity(kernels, rng, scale):
    squares = rng.lognormal(0, 2, (50, 37)).astype(np.float32)
    squares[:, 30:] = np.inf
    p = squares * np.float32(scale)
    kernels("manifold.affinities").calibrate_perplexity(p, 10)
    np.testing.assert_allclose(np.exp(scipy.special.entr(p).sum(axis=1)), 10, rtol=1e-3)
    np.testing.assert_allclose(p.sum(axis=1), 1, rtol=1e-5)
    assert not p[:, 30:].any()
    near = p[0] > 1e-10
    assert np.corrcoef(np.log(p[0, near]), squares[0, near])[0, 1] == pytest.approx(-1)


def test_equal_distances_get_equal_probabilities(kernels):
    p = np.zeros((1, 20), np.float32)
    kernels("manifold.affinities").calibrate_perplexity(p, 5)
    np.testing.assert_allclose(p, 1 / 20)
