"""Matrices of counts for an SVD to multiply by, which can be stacked without a copy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import aligned_zeros
from fastvec.linalg.sparse import SparseRows

if TYPE_CHECKING:
    from typing_extensions import Self


class CountMatrix(Protocol):
    """A sparse matrix of counts, in this process or on a cluster.

    It has the `shape` and `matmat` of a `LinearOperator`. Its transpose is counted separately.
    """

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""

    def append_rows(self, others: Sequence[Self]) -> Self:
        """Return this matrix with others of the same kind and width below it."""

    def row_sums(self) -> NDArray[np.float64]:
        """Return the sum of each row."""

    def matmat(self, dense: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return `self @ dense`."""


class LocalCountMatrix(NamedTuple):
    """A `CountMatrix` in this process: `matrices` of one shape, each below the one before."""

    matrices: tuple[SparseRows, ...]
    n_threads: int

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        n_rows, n_columns = self.matrices[0].shape
        return len(self.matrices) * n_rows, n_columns

    def append_rows(self, others: Sequence[LocalCountMatrix]) -> LocalCountMatrix:
        """Return this matrix with others of the same width below it."""
        below = tuple(matrix for other in others for matrix in other.matrices)
        return self._replace(matrices=self.matrices + below)

    def row_sums(self) -> NDArray[np.float64]:
        """Return the sum of each row."""
        return np.concatenate([matrix.row_sums() for matrix in self.matrices])

    def matmat(self, dense: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return `self @ dense`."""
        shape = len(self.matrices), self.matrices[0].shape[0], dense.shape[1]
        products = aligned_zeros(shape, dense.dtype)
        for matrix, product in zip(self.matrices, products, strict=True):
            matrix.multiply(dense, self.n_threads, out=product)
        return products.reshape(-1, dense.shape[1])
