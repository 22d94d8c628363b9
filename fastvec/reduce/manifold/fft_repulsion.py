"""t-SNE's repulsion in linear time: points are spread on a grid, and convolved by FFT.

The repulsion is the gradient of one potential, the sum of the kernel `1 / (1 + r^2)` over all
points. So a single convolution gives both the forces and their normaliser.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import TYPE_CHECKING

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from fastvec._native.manifold import grid_fft, grid_interp
from fastvec._native.threads.team import Team
from fastvec.core.memory import aligned_zeros, ceil_div
from fastvec.reduce.manifold.near_repulsion import NearRepulsion, short_range_kernel

if TYPE_CHECKING:
    from fastvec._native.threads.team import _Task

PADDING = int(grid_fft.PADDING)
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
THREADS_PER_BAND = 4  # Spreading is a small part of a step, and each band reads all points.
GRID_HEADROOM = 1.25  # A new grid has this many times the nodes that it needs, as a map grows.
FORCE_PER_GRADIENT = -0.5  # The potential's gradient is -2 times the sum of `kernel^2 * diff`.


class FftRepulsion:
    """The potential of a set of points. `update` computes it, and `interpolate` reads it.

    `coarseness` multiplies the grid's spacing, which trades accuracy for speed. A team that is
    passed to a method must have at most `n_threads` threads.
    """

    def __init__(self, n_threads: int, coarseness: float = 1.0) -> None:
        self._n_threads = n_threads
        self._coarseness = coarseness
        # The spacing, padded shape and near radius that `_convolution` was made for.
        self._geometry: tuple[float, tuple[int, ...], float] | None = None
        # If this is set, the grid lacks the kernel's peak, and these forces make up for that.
        self._near: NearRepulsion | None = None

    def update(
        self,
        team: Team,
        points: NDArray[np.float32],
        n_points: int,
        margin: float = 0,
        meanwhile: Sequence[_Task] = (),
    ) -> None:
        """Compute the potential of the first `n_points` points, which are shaped (axes, points).

        Pass a `margin` to extend the grid if other points will be interpolated. Without one, the
        points themselves will be, and so each point's effect on itself is taken out. A few
        threads spread the points on the grid, while the others do the tasks of `meanwhile`.
        """
        n_axes = len(points)
        low = points[:, :n_points].min(axis=1) - np.float32(margin)
        high = points[:, :n_points].max(axis=1) + margin
        lengths = (high - low).tolist()
        span = max(*lengths, 1e-12)
        spacing, self._near = _choose_spacing(
            points, n_points, span, self._coarseness, allow_near=n_axes == 3 and not margin
        )
        self._spacing = spacing
        self._origin = low - np.float32(1.5 * spacing)
        shape = [math.ceil(length / spacing) + EDGE_NODES for length in lengths]
        padded_shape = self._choose_padded_shape(shape)
        radius = self._near.radius if self._near else 0.0
        if self._geometry != (spacing, padded_shape, radius):
            self._geometry = spacing, padded_shape, radius
            # In a tight cloud the kernel is nearly 1 everywhere, and that constant would take all
            # of float32's digits. So it is left out of the convolution, and added afterwards.
            self._minus_one = span < 1
            spectrum = _kernel_spectrum(spacing, padded_shape, self._minus_one, radius)
            self._convolution = GridConvolution(spectrum, padded_shape, self._n_threads)
        self_potential, self._self_force = (
            (0.0, 0.0) if margin else _self_interaction(spacing, n_axes, radius)
        )
        self._potential_offset = n_points * float(self._minus_one) - self_potential

        masses = self._convolution.masses
        n_bands = ceil_div(self._n_threads, THREADS_PER_BAND)
        spreading = grid_interp.Spreading(points, n_points, masses, self._origin, spacing, n_bands)
        team.run(spreading, *meanwhile)
        self._convolution.run(team)

    def _choose_padded_shape(self, shape: list[int]) -> tuple[int, ...]:
        """Return the shape of a periodic grid that holds `shape`: the last one, while it suits.

        Shapes and spacings change in steps, so that the kernel is seldom transformed anew.
        """
        needed = [2 * n_nodes + GAP_NODES for n_nodes in shape]
        if self._geometry:
            last = self._geometry[1]
            if all(map(operator.le, needed, last)) and math.prod(last) < 2 * math.prod(needed):
                return last
        headroom = GRID_HEADROOM ** (1 / len(shape))
        return tuple(scipy.fft.next_fast_len(round(headroom * n), real=True) for n in needed)

    def interpolate(
        self,
        team: Team,
        points: NDArray[np.float32],
        n_points: int,
        forces: NDArray[np.float32],
        kernel_sums: NDArray[np.float32],
    ) -> None:
        """Write the repulsion and kernel sums of points, as `tsne_forces.Repulsion` would."""
        interpolation = grid_interp.Interpolation(
            points,
            n_points,
            self._convolution.potential,
            self._origin,
            self._spacing,
            offset=self._potential_offset,
            gradient_scale=FORCE_PER_GRADIENT,
            self_force=self._self_force,
            values=kernel_sums[0],
            gradients=forces,
        )
        team.run(interpolation)
        if self._near:
            self._near.add_to(forces, kernel_sums, self._n_threads)


class GridConvolution:
    """Convolves `masses` with a kernel that is even along each axis, and leaves it in `potential`.

    Both are views of one array with three axes, of which the leading ones may have length 1. They
    cover as many nodes as the periodic grid of `padded_shape` holds without wrapping round.
    `spectrum` is the kernel's FFT, for the first half of the frequencies along each axis.
    """

    def __init__(
        self, spectrum: NDArray[np.float32], padded_shape: tuple[int, ...], n_threads: int
    ) -> None:
        self._spectrum = spectrum
        self._padded_shape = padded_shape
        leading = [1] * (3 - len(padded_shape))
        depth, height, length = [*leading, *((size - GAP_NODES) // 2 for size in padded_shape)]
        padded_depth, padded_height, padded_length = [*leading, *padded_shape]
        n_rows = padded_depth * padded_height
        is_line = len(padded_shape) == 1
        rows = aligned_zeros((1 if is_line else _pad(n_rows), _pad(length)), np.float32)
        planes = rows[:n_rows].reshape(padded_depth, padded_height, -1)
        self.masses = planes[:depth, :height]
        self.potential = self.masses[:, :, :length]
        self._passes: list[_Task] = []
        if is_line:
            return
        spectra = _spectra_of_rows(spectrum, padded_shape, len(rows))
        self._passes = [
            grid_fft.RowPass(grid_fft.Hartley(padded_length, n_threads), rows, length, spectra)
        ]
        # Taking the axes in turn skips the lines that are all zeros, or that nobody reads.
        axes = [(planes.reshape(1, padded_depth, -1), depth), (planes[:depth], height)]
        for columns, n_nodes in axes[len(leading) :]:
            size = columns.shape[1]
            hartley = grid_fft.Hartley(size, n_threads)
            self._passes.insert(0, grid_fft.ColumnPass(hartley, columns, n_nodes, size))
            self._passes.append(grid_fft.ColumnPass(hartley, columns, size, n_nodes))

    def run(self, team: Team) -> None:
        for grid_pass in self._passes:
            team.run(grid_pass)
        if not self._passes:  # A single line would leave all but one lane of the kernel idle.
            line = self.potential[0, 0]
            transformed = scipy.fft.rfft(line, self._padded_shape[0]) * self._spectrum
            line[:] = scipy.fft.irfft(transformed, self._padded_shape[0])[: len(line)]


def _pad(size: int) -> int:
    return ceil_div(size, PADDING) * PADDING


def _mirror(size: int) -> NDArray[np.int64]:
    """Return for each node of a periodic axis its distance from the first."""
    return np.minimum(np.arange(size), size - np.arange(size))


def _spectra_of_rows(
    spectrum: NDArray[np.float32], padded_shape: tuple[int, ...], n_rows: int
) -> NDArray[np.float32]:
    """Return the spectrum in the layout of `RowPass`, divided by the factor of the transforms."""
    halves = (spectrum / math.prod(padded_shape)).reshape(-1, spectrum.shape[-1])
    mirrors = np.ix_(*map(_mirror, padded_shape[:-1]))
    rows = np.resize(np.ravel_multi_index(mirrors, spectrum.shape[:-1]), n_rows)
    return np.ascontiguousarray(halves[rows.reshape(-1, PADDING)].transpose(0, 2, 1))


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
    team = Team()
    team.run(grid_interp.Spreading(point, 1, grid, origin, spacing))
    spectrum = _kernel_spectrum(spacing, shape, minus_one=True, radius=radius)
    spectrum = spectrum[np.ix_(*map(_mirror, shape[:-1]))]
    grid[:] = scipy.fft.irfftn(scipy.fft.rfftn(grid.reshape(shape)) * spectrum)
    potential = np.zeros(1, np.float32)
    force = np.zeros_like(point)
    interpolation = grid_interp.Interpolation(
        point,
        1,
        grid,
        origin,
        spacing,
        offset=0,
        gradient_scale=FORCE_PER_GRADIENT,
        self_force=0,
        values=potential,
        gradients=force,
    )
    team.run(interpolation)
    return 1 + float(potential[0]), float(force[0, 0]) / (t * (1 - t) * (1 - 2 * t))


def _kernel_spectrum(
    spacing: float, shape: tuple[int, ...], minus_one: bool, radius: float
) -> NDArray[np.float32]:
    """Return the FFT of the kernel on a periodic grid, or of the kernel minus one.

    Each axis has only the first half of its frequencies. The result is divided by the spectrum of
    the B-spline twice, which undoes the blur of spreading and of interpolating.
    The kernel's peak within `radius` is left to `NearRepulsion`.
    """
    # The kernel is even, so half of each axis holds all of it and of its transform, which is real.
    halves = [np.arange(size // 2 + 1, dtype=np.float32) for size in shape]
    squared = reduce(np.add.outer, [(half * np.float32(spacing)) ** 2 for half in halves])
    spectrum = (-squared if minus_one else 1) / (1 + squared)
    if radius:
        spectrum -= short_range_kernel(squared, radius)
    for axis, size in enumerate(shape):
        spectrum = scipy.fft.rfft(spectrum.take(_mirror(size), axis), axis=axis).real
    angles = [2 * np.pi * half / size for half, size in zip(halves, shape, strict=True)]
    blur = reduce(np.multiply.outer, [((2 + np.cos(angle)) / 3) ** 2 for angle in angles])
    return spectrum / blur
