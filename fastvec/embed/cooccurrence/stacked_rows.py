"""Matrices of counts that stand below each other without being copied."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fastvec.core.memory import aligned_zeros
from fastvec.linalg.sparse import SparseRows


class Rows(Protocol):
    """Counts that lie in this process, or on a cluster.

    They have the `shape` and `matmat` of a `LinearOperator`. Their transpose is counted separately.
    """

    @property
    def shape(self) -> tuple[int, int]: ...

    def stack(self, parts: list[Any]) -> "Rows":
        """Put matrices of this kind, and of one width, below each other."""

    def row_sums(self) -> np.ndarray: ...

    def matmat(self, dense: np.ndarray) -> np.ndarray: ...


class LocalRows(NamedTuple):
    """Matrices of one shape."""

    matrices: tuple[SparseRows, ...]
    n_threads: int

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_columns = self.matrices[0].shape
        return len(self.matrices) * n_rows, n_columns

    @staticmethod
    def stack(parts: "list[LocalRows]") -> "LocalRows":
        return parts[0]._replace(matrices=tuple(m for part in parts for m in part.matrices))

    def row_sums(self) -> np.ndarray:
        return np.concatenate([matrix.row_sums() for matrix in self.matrices])

    def matmat(self, dense: np.ndarray) -> np.ndarray:
        shape = len(self.matrices), self.matrices[0].shape[0], dense.shape[1]
        product = aligned_zeros(shape, dense.dtype)
        for matrix, block in zip(self.matrices, product, strict=True):
            matrix.multiply(dense, self.n_threads, block)
        return product.reshape(-1, dense.shape[1])
