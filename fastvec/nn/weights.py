"""A model's weights, in the padded form that the kernels take."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import CACHE_LINE_FLOATS, aligned_zeros, check_fits_memory
from fastvec.core.state import checked_array

TRAINING_COPIES = 5  # of a matrix: itself, its transpose, Adam's two moments, and the best so far


class Shape(NamedTuple):
    """The axes of one row of values, and their lengths in memory.

    Padding starts as zeros and gets no gradient, so it never affects a result.
    """

    axes: tuple[int, ...]
    padded: tuple[int, ...]

    @classmethod
    def of(cls, *axes: int) -> "Shape":
        """The last axis fills whole cache lines."""
        return cls(axes, (*axes[:-1], -(-axes[-1] // CACHE_LINE_FLOATS) * CACHE_LINE_FLOATS))

    @classmethod
    def exact(cls, *axes: int) -> "Shape":
        return cls(axes, axes)

    @property
    def size(self) -> int:
        return math.prod(self.padded)


class Weights:
    """Named matrices. Each is made when a layer first asks for it: at random, or from `stored`."""

    def __init__(
        self, rng: np.random.Generator | None, stored: Mapping[str, np.ndarray] | None = None
    ) -> None:
        self.rng, self.stored = rng, dict(stored or {})
        self.matrices: dict[str, NDArray[np.float32]] = {}
        self.shapes: dict[str, tuple[Shape, Shape]] = {}

    def matrix(self, name: str, rows: Shape, columns: Shape, spread: float) -> NDArray[np.float32]:
        """Return a padded matrix. A new one is uniform, with a standard deviation of `spread`."""
        if name in self.matrices:
            return self.matrices[name]
        axes = rows.axes + columns.axes
        if self.rng is None:
            start = checked_array(self.stored.pop(name, None), np.float32, *axes)
            if not np.isfinite(start).all():
                raise ValueError(f"the weights of {name} hold NaN or infinity")
        else:
            n_bytes = TRAINING_COPIES * 4 * rows.size * columns.size
            check_fits_memory(n_bytes, f"training the weights of {name}", "use smaller layers")
            start = (self.rng.random(axes, np.float32) - 0.5) * (math.sqrt(12) * spread)
        # An odd number of lines in a row spreads each column over all the sets of a cache.
        self.matrices[name] = aligned_zeros(
            (rows.size, columns.size | CACHE_LINE_FLOATS), np.float32
        )
        self.shapes[name] = rows, columns
        self[name][...] = start
        return self.matrices[name]

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        """Return a view without the padding: the axes of the input, then those of the output."""
        return self.unpadded(name, self.matrices[name])

    def unpadded(self, name: str, matrix: NDArray[np.float32]) -> NDArray[np.float32]:
        rows, columns = self.shapes[name]
        padded = matrix[:, : columns.size].reshape(rows.padded + columns.padded)
        return padded[tuple(map(slice, rows.axes + columns.axes))]

    def arrays(self) -> dict[str, NDArray[np.float32]]:
        return {name: self[name] for name in self.matrices}
