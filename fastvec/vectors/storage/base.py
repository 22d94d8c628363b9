"""What `Vectors` needs from the object that holds its rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.core.state import State, state_arrays
from fastvec.linalg.norms import l2_normalize
from fastvec.linalg.pooling import mean_rows

if TYPE_CHECKING:
    from fastvec.search.compressed.rows import Rows
    from fastvec.search.exact import ExactIndex


RowSelection = slice | NDArray[np.integer]
ALL_ROWS = slice(None)


class Storage(ABC):
    """The immutable rows of a set of vectors. However they are held, they are read as float32.

    A `matrix` that a method takes is finite, C-contiguous, and float32 or float16. Its `keys` only
    serve to name a row that the storage cannot hold, in a `ValueError`.
    """

    name: ClassVar[str]  # as users give it, such as "float16"
    dim: int
    _matrix: Rows

    @classmethod
    @abstractmethod
    def encode(cls, matrix: np.ndarray, keys: Keys) -> Storage:
        """Return a storage of this kind for the rows of `matrix`, which it may take over."""

    @classmethod
    @abstractmethod
    def concatenate(cls, parts: list[Storage], keys: Keys, like: Storage | None = None) -> Storage:
        """Return a storage of this kind for the rows of one or more storages of any kinds.

        Rows that this kind can hold as they are lose no further precision. To that end, the result
        takes its codec from any storage `like` of this kind, which it is to join later.
        """

    @classmethod
    @abstractmethod
    def wrote(cls, state: State) -> bool:
        """Return whether a saved state is of this kind."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: State, n_rows: int) -> Storage:
        """Rebuild a storage without reading its arrays. Raise `ValueError` if they do not fit."""

    @property
    def kernel_rows(self) -> Rows:
        """The rows in the form that the kernels read."""
        return self._matrix

    def __len__(self) -> int:
        return len(self._matrix)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._matrix,)

    def arrays(self) -> list[np.ndarray]:
        """Return all the arrays of `state`."""
        return state_arrays(self.state())

    @abstractmethod
    def state(self) -> State:
        """Return the storage's arrays, by the names that they have in the state of `Vectors`."""

    @abstractmethod
    def row(self, row: int) -> NDArray[np.float32]:
        """Return one vector, which may be a read-only view."""

    @abstractmethod
    def rows(self, rows: RowSelection) -> NDArray[np.float32]:
        """Return a matrix. It is new for an array of rows, and may be a view for a slice."""

    @abstractmethod
    def to_floats(self) -> np.ndarray:
        """Return all rows as float32 or float16, whichever needs no copy if either does."""

    @abstractmethod
    def take(self, rows: RowSelection) -> Storage:
        """Return a storage of some of the rows, which lose no further precision."""

    def replaced(self, matrix: NDArray[np.float32], keys: Keys) -> Storage:
        """Return the storage for rows that a transformation has computed from these."""
        return self.encode(matrix, keys)

    def normalized(self, keys: Keys) -> Storage:
        """Return a storage of this kind with the rows at unit length."""
        return self.encode(l2_normalize(self.rows(ALL_ROWS)), keys)

    def mean_rows(
        self,
        rows: NDArray[np.int32],
        offsets: NDArray[np.int64],
        weights: NDArray[np.float32] | None,
        n_threads: int,
        unit_length: bool = False,
    ) -> NDArray[np.float32]:
        """Return the weighted mean of each `rows[offsets[i]:offsets[i + 1]]`, skipping each -1.

        With `unit_length`, each mean that is not zero is scaled to length 1.
        """
        return mean_rows(self._matrix, rows, offsets, weights, n_threads, unit_length)

    def make_index(self, state: State | None = None, *, coded: bool = True) -> ExactIndex:
        """Return the structure that searches the rows: a new one, or the one that a file saved.

        A new one for floats keeps 8-bit codes of them, unless it is not to be `coded`.
        """
        from fastvec.search.exact import ExactIndex

        return ExactIndex(self._matrix, state, coded)
