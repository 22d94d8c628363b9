"""t-SNE's repulsion in linear time: points are spread on a grid, and convolved by FFT.

The repulsion is the gradient of one potential, the sum of the kernel `1 / (1 + r^2)` over all
points. So a single convolution gives both the forces and their normaliser.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from fastvec._native.manifold import grid_interp
from fastvec.core.memory import ceil_div, row_blocks
from fastvec.core.threads import run_threads
from fastvec.reduce.manifold.near_repulsion import NearRepulsion, short_range_kernel

# The distance between nodes, by the number of axes. The kernel's own width is 1.
SPACINGS = {1: 0.25, 2: 0.3, 3: 0.7}
# A 3-D grid may have one of these spacings if pairs within `NEAR_RADIUS` nodes are summed exactly.
NEAR_SPACINGS = (1.4, 1.0, 0.7)
NEAR_RADIUS = 4
# This limit on a point's exact pairs keeps the time linear. A denser cloud has a smooth potential.
MAX_NEAR_PAIRS = 5000
MIN_NODES = 24  # along the longest axis
MAX_NODES = {1: 1 << 16, 2: 2048, 3: 192}  # A wider map gets a coarser grid.
EDGE_NODES = 4  # added to each axis, for the splines of the outermost points
# This gap between the grid and its periodic copies lets the splines' ringing die out.
GAP_NODES = 12
SLAB_NODES = 1 << 16  # A 3-D grid is transformed in slabs that stay in a core's cache.
FORCE_PER_GRADIENT = -0.5  # The potential's gradient is -2 times the sum of `kernel^2 * diff`.
# One worker, because SciPy 1.18's rounding depends on their number.
FFT_OPTIONS = {"workers": 1, "overwrite_x": True}


class FftRepulsion:
    """The potential of a set of points. `update` computes it, and `interpolate` reads it.

    `coarseness` multiplies the grid's spacing, which trades accuracy for speed.
    """

    def __init__(self, n_threads: int, coarseness: float = 1.0) -> None:
        self._n_threads = n_threads
        self._coarseness = coarseness
        # The spacing, padded shape and near radius that `_spectrum` was computed for.
        self._geometry: tuple[float, tuple[int, ...], float] | None = None
        # If this is set, the grid lacks the kernel's peak, and the caller must add these forces.
        self.near: NearRepulsion | None = None

    def update(self, points: NDArray[np.float32], n_points: int, margin: float = 0) -> None:
        """Compute the potential of the first `n_points` points, which are shaped (axes, points).

        Pass a `margin` to extend the grid if other points will be interpolated. Without one, the
        points themselves will be, and so each point's effect on itself is taken out.
        """
        n_axes = len(points)
        low = points[:, :n_points].min(axis=1) - margin
        high = points[:, :n_points].max(axis=1) + margin
        span = max(float((high - low).max()), 1e-12)
        spacing, self.near = _choose_spacing(
            points, n_points, span, self._coarseness, allow_near=n_axes == 3 and not margin
        )
        self._spacing = spacing
        self._origin = (low - np.float32(1.5 * spacing)).astype(np.float32)
        shape = [math.ceil(length / spacing) + EDGE_NODES for length in high - low]
        # Shapes and spacings change in steps, so that the kernel is seldom transformed anew.
        padded_shape = tuple(
            scipy.fft.next_fast_len(ceil_div(2 * n_nodes + GAP_NODES, 16) * 16, real=True)
            for n_nodes in shape
        )
        radius = self.near.radius if self.near else 0.0
        if self._geometry != (spacing, padded_shape, radius):
            self._geometry = spacing, padded_shape, radius
            # In a tight cloud the kernel is nearly 1 everywhere, and that constant would take all
            # of float32's digits. So it is left out of the convolution, and added afterwards.
            self._minus_one = span < 1
            self._spectrum = _kernel_spectrum(spacing, padded_shape, self._minus_one, radius)
        self_potential, self._self_force = (
            (0.0, 0.0) if margin else _self_interaction(spacing, n_axes, radius)
        )
        self._potential_offset = n_points * float(self._minus_one) - self_potential

        grid = np.zeros([1] * (3 - n_axes) + shape, np.float32)
        grid_interp.spread(points, n_points, grid, self._origin, spacing)
        if n_axes == 3:
            self._potential = _convolve_3d(grid, self._spectrum, padded_shape, self._n_threads)
        else:
            transformed = _padded_fft(grid, padded_shape)
            transformed *= self._spectrum
            self._potential = np.ascontiguousarray(_cropped_ifft(transformed, padded_shape, shape))

    def interpolate(
        self, points: np.ndarray, rows: slice, forces: np.ndarray, kernel_sums: np.ndarray
    ) -> None:
        """Write the repulsion and kernel sums of some points, as `tsne_forces.repel` would."""
        grid_interp.interpolate(
            points=points,
            start=rows.start,
            stop=rows.stop,
            nodes=self._potential,
            origin=self._origin,
            spacing=self._spacing,
            gradient_scale=FORCE_PER_GRADIENT,
            self_force=self._self_force,
            values=kernel_sums[0],
            gradients=forces,
        )
        kernel_sums[0, rows] += self._potential_offset


def _choose_spacing(
    points: NDArray[np.float32], n_points: int, span: float, coarseness: float, allow_near: bool
) -> tuple[float, NearRepulsion | None]:
    """Return the grid's spacing and, if that is too coarse for close pairs, their cell list.

    `span` is the length of the longest axis that the grid must cover.
    """
    n_axes = len(points)
    widest = _round_up_to_quarter_octave(span / MIN_NODES) / 2
    finest = _round_up_to_quarter_octave(span / MAX_NODES[n_axes])

    def within_limits(spacing: float) -> float:
        return max(min(coarseness * spacing, widest), finest)

    if allow_near and widest > SPACINGS[2]:
        for spacing in dict.fromkeys(map(within_limits, NEAR_SPACINGS)):
            near = NearRepulsion(points, n_points, NEAR_RADIUS * spacing)
            if near.n_pairs <= MAX_NEAR_PAIRS * n_points:
                return spacing, near
    return within_limits(SPACINGS[n_axes]), None


def _round_up_to_quarter_octave(value: float) -> float:
    """Return the lowest power of `2 ** (1 / 4)` that is at least `value`."""
    return 2 ** (math.ceil(4 * math.log2(value)) / 4)


def _padded_fft(grid: np.ndarray, padded_shape: Sequence[int]) -> np.ndarray:
    """Return the real FFT of the grid's last one or two axes, padded with zeros to `padded_shape`.

    The axes are padded one at a time, which skips the transforms of lines that are all zeros.
    """
    transformed = scipy.fft.rfft(grid, padded_shape[-1], **FFT_OPTIONS)
    if len(padded_shape) == 2:
        return scipy.fft.fft(transformed, padded_shape[0], axis=-2, **FFT_OPTIONS)
    return transformed


def _cropped_ifft(
    transformed: np.ndarray, padded_shape: Sequence[int], shape: Sequence[int]
) -> np.ndarray:
    """Invert `_padded_fft`, and return only the nodes within the unpadded `shape`."""
    if len(padded_shape) == 2:
        transformed = scipy.fft.ifft(transformed, axis=-2, **FFT_OPTIONS)[:, : shape[0]]
    return scipy.fft.irfft(transformed, padded_shape[-1], **FFT_OPTIONS)[..., : shape[-1]]


def _convolve_3d(
    grid: np.ndarray, spectrum: np.ndarray, padded_shape: Sequence[int], n_threads: int
) -> np.ndarray:
    """Convolve a 3-D grid in place with the kernel whose FFT is `spectrum`, and return the grid.

    The work goes a slab at a time, since the whole padded grid would be far larger than a cache.
    """
    depth = len(grid)
    transformed = np.empty((depth, *spectrum.shape[1:]), np.complex64)

    def transform_planes(planes: slice) -> None:
        transformed[planes] = _padded_fft(grid[planes], padded_shape[1:])

    def convolve_first_axis(lines: slice) -> None:
        slab = scipy.fft.fft(transformed[:, lines], padded_shape[0], axis=0, **FFT_OPTIONS)
        slab *= spectrum[:, lines]
        transformed[:, lines] = scipy.fft.ifft(slab, axis=0, **FFT_OPTIONS)[:depth]

    def invert_planes(planes: slice) -> None:
        grid[planes] = _cropped_ifft(transformed[planes], padded_shape[1:], grid.shape[1:])

    plane_jobs = row_blocks(depth, transformed[0].size, SLAB_NODES)
    line_jobs = row_blocks(padded_shape[1], spectrum[:, 0].size, SLAB_NODES)
    run_threads(transform_planes, plane_jobs, n_threads)
    run_threads(convolve_first_axis, line_jobs, n_threads)
    run_threads(invert_planes, plane_jobs, n_threads)
    return grid


@lru_cache(maxsize=256)
def _self_interaction(spacing: float, n_axes: int, radius: float) -> tuple[float, float]:
    """Return the potential, and the amplitude of the force, that a point gives itself on the grid.

    Both are measured with one point on a small grid. The force varies as `t (1 - t) (1 - 2 t)` with
    the point's offset `t` in its cell. If it is left in, it traps points in their cells, and the
    loss ends about 1% higher.
    """
    shape = (32,) * n_axes
    t = 0.25
    point = np.full((n_axes, 1), (16 + t) * spacing, np.float32)
    origin = np.zeros(n_axes, np.float32)
    grid = np.zeros((1,) * (3 - n_axes) + shape, np.float32)
    grid_interp.spread(point, 1, grid, origin, spacing)
    spectrum = _kernel_spectrum(spacing, shape, minus_one=True, radius=radius)
    grid[:] = scipy.fft.irfftn(scipy.fft.rfftn(grid.reshape(shape)) * spectrum)
    potential = np.zeros(1, np.float32)
    force = np.zeros_like(point)
    grid_interp.interpolate(
        points=point,
        start=0,
        stop=1,
        nodes=grid,
        origin=origin,
        spacing=spacing,
        gradient_scale=FORCE_PER_GRADIENT,
        self_force=0,
        values=potential,
        gradients=force,
    )
    return 1 + float(potential[0]), float(force[0, 0]) / (t * (1 - t) * (1 - 2 * t))


def _kernel_spectrum(
    spacing: float, shape: tuple[int, ...], minus_one: bool, radius: float
) -> NDArray[np.float32]:
    """Return the real FFT of the kernel on a periodic grid, or of the kernel minus one.

    The result is divided by the spectrum of the B-spline twice, which undoes the blur of spreading
    and of interpolating. The kernel's peak within `radius` is left to `NearRepulsion`.
    """
    # The kernel is even, so half of each axis holds all of it and of its transform, which is real.
    halves = [np.arange(size // 2 + 1, dtype=np.float32) for size in shape]
    mirrors = [np.minimum(np.arange(size), size - np.arange(size)) for size in shape]
    squared = reduce(np.add.outer, [(half * np.float32(spacing)) ** 2 for half in halves])
    spectrum = (-squared if minus_one else 1) / (1 + squared) - short_range_kernel(squared, radius)
    for axis, mirror in enumerate(mirrors):
        spectrum = scipy.fft.rfft(spectrum.take(mirror, axis), axis=axis).real
    angles = [2 * np.pi * half / size for half, size in zip(halves, shape, strict=True)]
    blur = reduce(np.multiply.outer, [((2 + np.cos(angle)) / 3) ** 2 for angle in angles])
    return (spectrum / blur)[np.ix_(*mirrors[:-1])]
