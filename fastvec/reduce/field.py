"""t-SNE's repulsion in linear time: points are spread on a grid, and convolved by FFT.

The repulsion is the gradient of one potential, the sum of `1 / (1 + r^2)` over all points. So a
single convolution gives both the forces and their normaliser.
"""

import math
from functools import lru_cache, reduce

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from fastvec._native import mesh

SPACINGS = {1: 0.25, 2: 0.3, 3: 0.7}  # by the number of axes; the kernel's own width is 1
MIN_NODES = 24  # along the longest axis
MAX_NODES = {1: 1 << 16, 2: 2048, 3: 192}  # past that, the grid grows coarser
EDGE_NODES = 4
GAP_NODES = 12  # between the grid and its periodic copies, where the splines' ringing dies out


class Field:
    """The potential of some points. `update` computes it, and `sample` reads it."""

    def __init__(self) -> None:
        self._geometry: tuple[float, tuple[int, ...]] = 0, ()

    def update(self, points: NDArray[np.float32], n: int, margin: float = 0) -> None:
        """Cover the first `n` points, and a `margin` if others will be sampled."""
        low, high = points[:, :n].min(axis=1) - margin, points[:, :n].max(axis=1) + margin
        n_axes, span = len(points), max(float((high - low).max()), 1e-12)
        spacing = min(SPACINGS[n_axes], _next_step(span / MIN_NODES) / 2)
        self._spacing = spacing = max(spacing, _next_step(span / MAX_NODES[n_axes]))
        self._origin = (low - np.float32(1.5 * spacing)).astype(np.float32)
        nodes = [math.ceil(length / spacing) + EDGE_NODES for length in high - low]
        # Sizes and spacings move in steps, so that the kernel is seldom transformed anew.
        sizes = tuple(
            scipy.fft.next_fast_len(-(-(2 * m + GAP_NODES) // 16) * 16, real=True) for m in nodes
        )
        if self._geometry != (spacing, sizes):
            self._geometry = spacing, sizes
            # In a tight cloud the kernel is all but 1, and that constant would take every digit.
            self._constant = float(span < 1)
            self._spectrum = _spectrum(spacing, sizes, self._constant)
        own_potential, self._ripple = (0.0, 0.0) if margin else _own_field(spacing, n_axes)
        self._base = n * self._constant - own_potential

        grid = np.zeros([1] * (3 - n_axes) + nodes, np.float32)
        mesh.spread(points, n, grid, self._origin, spacing)
        # Axis by axis, which leaves out the lines that are all zeros or are not needed.
        # One worker, because SciPy 1.18's rounding depends on their number.
        fast = {"workers": 1, "overwrite_x": True}
        waves = scipy.fft.rfft(grid, sizes[-1], **fast)
        for axis in range(-2, -n_axes - 1, -1):
            waves = scipy.fft.fft(waves, sizes[axis], axis, **fast)
        waves *= self._spectrum
        for axis in range(-n_axes, -1):
            waves = scipy.fft.ifft(waves, axis=axis, **fast)
            waves = waves.swapaxes(0, axis)[: nodes[axis]].swapaxes(0, axis)
        self._grid = np.ascontiguousarray(
            scipy.fft.irfft(waves, sizes[-1], **fast)[..., : nodes[-1]]
        )

    def sample(
        self, points: np.ndarray, rows: slice, forces: np.ndarray, totals: np.ndarray
    ) -> None:
        """Write what `forces.repel` would, for some of the points."""
        where = self._grid, self._origin, self._spacing
        mesh.sample(points, rows.start, rows.stop, *where, -0.5, self._ripple, totals[0], forces)
        totals[0, rows] += self._base


def _next_step(value: float) -> float:
    return 2 ** (math.ceil(4 * math.log2(value)) / 4)


@lru_cache(maxsize=256)
def _own_field(spacing: float, n_axes: int) -> tuple[float, float]:
    """Measure the potential and the ripple of force that a point gives itself through the grid.

    Left in, the ripple traps points in their cells, and the loss ends about 1% higher.
    """
    sizes, t = (32,) * n_axes, 0.25
    point, origin = (
        np.full((n_axes, 1), (16 + t) * spacing, np.float32),
        np.zeros(n_axes, np.float32),
    )
    grid, force = np.zeros((1,) * (3 - n_axes) + sizes, np.float32), np.zeros_like(point)
    mesh.spread(point, 1, grid, origin, spacing)
    grid[:] = scipy.fft.irfftn(scipy.fft.rfftn(grid.reshape(sizes)) * _spectrum(spacing, sizes, 1))
    value = np.zeros(1, np.float32)
    mesh.sample(point, 0, 1, grid, origin, spacing, -0.5, 0, value, force)
    return 1 + float(value[0]), float(force[0, 0]) / (t * (1 - t) * (1 - 2 * t))


def _spectrum(spacing: float, sizes: tuple[int, ...], constant: float) -> NDArray[np.float32]:
    """Return the kernel's transform, divided by the blur of spreading and of sampling."""
    steps = [(np.fft.fftfreq(size) * size * spacing).astype(np.float32) ** 2 for size in sizes]
    squares = reduce(np.add.outer, steps)
    spectrum = scipy.fft.rfftn((-squares if constant else 1) / (1 + squares)).real
    blurs = [((2 + np.cos(2 * np.pi * np.fft.fftfreq(size))) / 3) ** 2 for size in sizes]
    blurs[-1] = blurs[-1][: spectrum.shape[-1]]
    return (spectrum / reduce(np.multiply.outer, blurs)).astype(np.float32)
