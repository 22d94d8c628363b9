"""t-SNE's repulsion in linear time: points are spread on a grid, and convolved by FFT.

The repulsion is the gradient of one potential, the sum of `1 / (1 + r^2)` over all points. So a
single convolution gives both the forces and their normaliser.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from fastvec._native.manifold import grid_interp
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.reduce.manifold.near_repulsion import NearRepulsion, near_kernel

SPACINGS = {1: 0.25, 2: 0.3, 3: 0.7}  # by the number of axes; the kernel's own width is 1
# A volume may be coarser still, if pairs within `NEAR_NODES` spacings are summed exactly.
NEAR_SPACINGS, NEAR_NODES = (1.4, 1.0, 0.7), 4
MAX_NEAR_PAIRS = 5000  # for each point, which keeps the time linear; a denser cloud is smooth
MIN_NODES = 24  # along the longest axis
MAX_NODES = {1: 1 << 16, 2: 2048, 3: 192}  # past that, the grid grows coarser
EDGE_NODES = 4
GAP_NODES = 12  # between the grid and its periodic copies, where the splines' ringing dies out
SLAB_NODES = 1 << 16  # of a volume, that stay in a core's cache while they are transformed
FAST = {"workers": 1, "overwrite_x": True}  # SciPy 1.18's rounding depends on the workers' number


class FftRepulsion:
    """The potential of some points. `update` computes it, and `sample` reads it."""

    def __init__(self, n_threads: int) -> None:
        self._n_threads = n_threads
        self._geometry: tuple[float, tuple[int, ...], float] = 0, (), 0
        self.near: NearRepulsion | None = None  # what the caller must add to the samples

    def update(self, points: NDArray[np.float32], n: int, margin: float = 0) -> None:
        """Cover the first `n` points, and a `margin` if others will be sampled."""
        low, high = points[:, :n].min(axis=1) - margin, points[:, :n].max(axis=1) + margin
        n_axes, span = len(points), max(float((high - low).max()), 1e-12)
        spacing, self.near = _choose_spacing(points, n, span, with_near=n_axes == 3 and not margin)
        self._spacing = spacing
        self._origin = (low - np.float32(1.5 * spacing)).astype(np.float32)
        nodes = [math.ceil(length / spacing) + EDGE_NODES for length in high - low]
        # Sizes and spacings move in steps, so that the kernel is seldom transformed anew.
        sizes = tuple(
            scipy.fft.next_fast_len(-(-(2 * m + GAP_NODES) // 16) * 16, real=True) for m in nodes
        )
        radius = self.near.radius if self.near else 0.0
        if self._geometry != (spacing, sizes, radius):
            self._geometry = spacing, sizes, radius
            # In a tight cloud the kernel is all but 1, and that constant would take every digit.
            self._constant = float(span < 1)
            self._spectrum = _spectrum(spacing, sizes, self._constant, radius)
        own_potential, self._ripple = (0.0, 0.0) if margin else _own_field(spacing, n_axes, radius)
        self._base = n * self._constant - own_potential

        grid = np.zeros([1] * (3 - n_axes) + nodes, np.float32)
        grid_interp.spread(points, n, grid, self._origin, spacing)
        if n_axes == 3:
            self._grid = _convolve_volume(grid, self._spectrum, sizes, self._n_threads)
        else:
            waves = _to_waves(grid, sizes)
            waves *= self._spectrum
            self._grid = np.ascontiguousarray(_from_waves(waves, sizes, nodes))

    def sample(
        self, points: np.ndarray, rows: slice, forces: np.ndarray, totals: np.ndarray
    ) -> None:
        """Write what `forces.repel` would, for some of the points."""
        where = self._grid, self._origin, self._spacing
        grid_interp.sample(
            points, rows.start, rows.stop, *where, -0.5, self._ripple, totals[0], forces
        )
        totals[0, rows] += self._base


def _choose_spacing(
    points: NDArray[np.float32], n: int, span: float, with_near: bool
) -> tuple[float, NearRepulsion | None]:
    """Return the grid's spacing and, if that is too coarse for close pairs, their field."""
    widest, finest = _next_step(span / MIN_NODES) / 2, _next_step(span / MAX_NODES[len(points)])
    if with_near and widest > SPACINGS[2]:
        for spacing in dict.fromkeys(max(min(s, widest), finest) for s in NEAR_SPACINGS):
            near = NearRepulsion(points, n, NEAR_NODES * spacing)
            if near.n_pairs <= MAX_NEAR_PAIRS * n:
                return spacing, near
    return max(min(SPACINGS[len(points)], widest), finest), None


def _to_waves(grid: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Pad the last axis or two to `sizes`, and transform them. Lines of zeros are left out."""
    waves = scipy.fft.rfft(grid, sizes[-1], **FAST)
    return scipy.fft.fft(waves, sizes[0], -2, **FAST) if len(sizes) == 2 else waves


def _from_waves(waves: np.ndarray, sizes: Sequence[int], nodes: Sequence[int]) -> np.ndarray:
    """Undo `_to_waves`, for the lines within the first `nodes` alone."""
    if len(sizes) == 2:
        waves = scipy.fft.ifft(waves, axis=-2, **FAST)[:, : nodes[0]]
    return scipy.fft.irfft(waves, sizes[-1], **FAST)[..., : nodes[-1]]


def _convolve_volume(
    grid: np.ndarray, spectrum: np.ndarray, sizes: Sequence[int], n_threads: int
) -> np.ndarray:
    """Convolve in place, a slab at a time. The padded volume would be far larger than a cache."""
    depth, nodes = len(grid), grid.shape[1:]
    waves = np.empty((depth, *spectrum.shape[1:]), np.complex64)

    def forward(planes: slice) -> None:
        waves[planes] = _to_waves(grid[planes], sizes[1:])

    def across(lines: slice) -> None:
        slab = scipy.fft.fft(waves[:, lines], sizes[0], 0, **FAST)
        slab *= spectrum[:, lines]
        waves[:, lines] = scipy.fft.ifft(slab, axis=0, **FAST)[:depth]

    def backward(planes: slice) -> None:
        grid[planes] = _from_waves(waves[planes], sizes[1:], nodes)

    layers = row_blocks(depth, waves[0].size, SLAB_NODES)
    run_threads(forward, layers, n_threads)
    run_threads(across, row_blocks(sizes[1], spectrum[:, 0].size, SLAB_NODES), n_threads)
    run_threads(backward, layers, n_threads)
    return grid


def _next_step(value: float) -> float:
    return 2 ** (math.ceil(4 * math.log2(value)) / 4)


@lru_cache(maxsize=256)
def _own_field(spacing: float, n_axes: int, radius: float) -> tuple[float, float]:
    """Measure the potential and the ripple of force that a point gives itself through the grid.

    Left in, the ripple traps points in their cells, and the loss ends about 1% higher.
    """
    sizes, t = (32,) * n_axes, 0.25
    point, origin = (
        np.full((n_axes, 1), (16 + t) * spacing, np.float32),
        np.zeros(n_axes, np.float32),
    )
    grid, force = np.zeros((1,) * (3 - n_axes) + sizes, np.float32), np.zeros_like(point)
    grid_interp.spread(point, 1, grid, origin, spacing)
    spectrum = _spectrum(spacing, sizes, 1, radius)
    grid[:] = scipy.fft.irfftn(scipy.fft.rfftn(grid.reshape(sizes)) * spectrum)
    value = np.zeros(1, np.float32)
    grid_interp.sample(point, 0, 1, grid, origin, spacing, -0.5, 0, value, force)
    return 1 + float(value[0]), float(force[0, 0]) / (t * (1 - t) * (1 - 2 * t))


def _spectrum(
    spacing: float, sizes: tuple[int, ...], constant: float, radius: float
) -> NDArray[np.float32]:
    """Return the kernel's transform, divided by the blur of spreading and of sampling.

    The kernel's part within `radius` is left to `NearRepulsion`.
    """
    # The kernel is even, so half of each axis holds all of it and of its transform, which is real.
    halves = [np.arange(size // 2 + 1, dtype=np.float32) for size in sizes]
    mirrors = [np.minimum(np.arange(size), size - np.arange(size)) for size in sizes]
    squares = reduce(np.add.outer, [(half * np.float32(spacing)) ** 2 for half in halves])
    spectrum = (-squares if constant else 1) / (1 + squares) - near_kernel(squares, radius)
    for axis, mirror in enumerate(mirrors):
        spectrum = scipy.fft.rfft(spectrum.take(mirror, axis), axis=axis).real
    angles = [2 * np.pi * half / size for half, size in zip(halves, sizes, strict=True)]
    spectrum = spectrum / reduce(np.multiply.outer, [((2 + np.cos(a)) / 3) ** 2 for a in angles])
    return spectrum[np.ix_(*mirrors[:-1])]
