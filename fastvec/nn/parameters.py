"""A network's weights and biases, in the padded form that the kernels take."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import CACHE_LINE_FLOATS, aligned_zeros, ceil_div, check_fits_memory
from fastvec.core.state import check_stored_array

# Training holds each matrix, its transpose, Adam's two moments, and the best epoch's matrix.
TRAINING_COPIES = 5


class PaddedShape(NamedTuple):
    """The axes of one sample's activations, and their lengths in memory.

    Padding starts as zeros and gets no gradient, so it never affects a result.
    """

    axes: tuple[int, ...]
    padded: tuple[int, ...]

    @classmethod
    def aligned(cls, *axes: int) -> "PaddedShape":
        """Return a shape whose last axis is padded to whole cache lines."""
        padded_length = ceil_div(axes[-1], CACHE_LINE_FLOATS) * CACHE_LINE_FLOATS
        return cls(axes, (*axes[:-1], padded_length))

    @classmethod
    def packed(cls, *axes: int) -> "PaddedShape":
        """Return a shape without padding."""
        return cls(axes, axes)

    @property
    def size(self) -> int:
        """The number of floats in memory, with the padding."""
        return math.prod(self.padded)

    @property
    def n_values(self) -> int:
        """The number of values, without the padding."""
        return math.prod(self.axes)


class NetworkParameters:
    """A network's matrices of weights and biases, by name.

    Each matrix is made when a layer first asks for it: at random if there is an `rng`, and
    otherwise from `stored`, which has the arrays of a file.
    """

    def __init__(
        self, rng: np.random.Generator | None, stored: Mapping[str, np.ndarray] | None = None
    ) -> None:
        self.rng = rng
        self.stored = dict(stored or {})
        self.matrices: dict[str, NDArray[np.float32]] = {}  # with their padding
        self.shapes: dict[str, tuple[PaddedShape, PaddedShape]] = {}  # of their rows and columns

    def get_or_create(
        self, name: str, rows: PaddedShape, columns: PaddedShape, init_std: float
    ) -> NDArray[np.float32]:
        """Return a padded matrix. A random one is uniform, with standard deviation `init_std`."""
        if name in self.matrices:
            return self.matrices[name]
        axes = rows.axes + columns.axes
        if self.rng is None:
            values = check_stored_array(self.stored.pop(name, None), np.float32, *axes)
            if not np.isfinite(values).all():
                raise ValueError(f"the weights of {name} hold NaN or infinity")
        else:
            n_bytes = TRAINING_COPIES * 4 * rows.size * columns.size
            check_fits_memory(n_bytes, f"training the weights of {name}", "use smaller layers")
            values = (self.rng.random(axes, np.float32) - 0.5) * (math.sqrt(12) * init_std)
        # A row has an odd number of cache lines, which spreads a column over all the cache's sets.
        stride = columns.size | CACHE_LINE_FLOATS
        self.matrices[name] = aligned_zeros((rows.size, stride), np.float32)
        self.shapes[name] = rows, columns
        self[name][...] = values
        return self.matrices[name]

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        """Return a view without the padding: the axes of the rows, then those of the columns."""
        return self.strip_padding(name, self.matrices[name])

    def strip_padding(self, name: str, matrix: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return that view of any matrix with the layout of `name`, such as one of its moments."""
        rows, columns = self.shapes[name]
        padded = matrix[:, : columns.size].reshape(rows.padded + columns.padded)
        return padded[tuple(map(slice, rows.axes + columns.axes))]

    def arrays(self) -> dict[str, NDArray[np.float32]]:
        """Return a view of each matrix, without its padding."""
        return {name: self[name] for name in self.matrices}
