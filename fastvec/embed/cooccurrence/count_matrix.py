"""Matrices of counts, here or on a cluster, and the operator through which an SVD sees them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import aligned_zeros
from fastvec.embed.cooccurrence.counting import OnProgress
from fastvec.embed.cooccurrence.pmi import PmiFactors, multiply_ppmi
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

    @property
    def n_pairs(self) -> int:
        """The number of counts that are not zero."""

    def with_ppmi(self, factors: PmiFactors) -> Self:
        """Return a view of one window's counts, whose `matmat` multiplies by their PPMI."""

    def append_rows(self, others: Sequence[Self]) -> Self:
        """Return this matrix with others of the same kind and width below it."""

    def row_sums(self) -> NDArray[np.float64]:
        """Return the sum of each row's counts."""

    def matmat(self, dense: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return `self @ dense`."""


class LocalCountMatrix(NamedTuple):
    """A `CountMatrix` in this process: `matrices` of one shape, each below the one before."""

    matrices: tuple[SparseRows, ...]
    n_threads: int
    pmi: PmiFactors | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        n_rows, n_columns = self.matrices[0].shape
        return len(self.matrices) * n_rows, n_columns

    @property
    def n_pairs(self) -> int:
        """The number of counts that are not zero."""
        return sum(len(matrix.values) for matrix in self.matrices)

    def with_ppmi(self, factors: PmiFactors) -> LocalCountMatrix:
        """Return a view of one window's counts, whose `matmat` multiplies by their PPMI."""
        return self._replace(pmi=factors)

    def append_rows(self, others: Sequence[LocalCountMatrix]) -> LocalCountMatrix:
        """Return this matrix with others of the same width below it."""
        below = tuple(matrix for other in others for matrix in other.matrices)
        return self._replace(matrices=self.matrices + below)

    def row_sums(self) -> NDArray[np.float64]:
        """Return the sum of each row's counts."""
        return np.concatenate([matrix.row_sums() for matrix in self.matrices])

    def matmat(self, dense: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return `self @ dense`."""
        shape = len(self.matrices), self.matrices[0].shape[0], dense.shape[1]
        products = aligned_zeros(shape, dense.dtype)
        for matrix, product in zip(self.matrices, products, strict=True):
            if self.pmi is None:
                matrix.multiply(dense, self.n_threads, out=product)
            else:
                multiply_ppmi(matrix, self.pmi, dense, self.n_threads, out=product)
        return products.reshape(-1, dense.shape[1])


class Margin(NamedTuple):
    """How a `CountOperator` treats its rows, or its columns."""

    scales: NDArray[np.float32]  # a factor for each, as a column
    fractions: NDArray[np.float32] | None = None  # of the total count, if the counts are centred

    def apply(self, block: np.ndarray) -> None:
        """Scale and centre, in place, a block that the counts are about to multiply."""
        block *= self.scales
        if self.fractions is not None:
            block -= self.fractions @ block


class CountOperator(NamedTuple):
    """The `LinearOperator` of a count matrix whose rows and columns are scaled, and maybe centred.

    Its products overwrite their argument, as `randomized_svd` allows.
    """

    column_blocks: list[CountMatrix]  # of the count matrix, side by side and of equal width
    transposed: CountMatrix  # the whole count matrix, transposed
    rows: Margin
    columns: Margin
    on_progress: OnProgress  # in products

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.rows.scales), len(self.columns.scales)

    def matmat(self, block: np.ndarray) -> np.ndarray:
        """Return `self @ block`."""
        self.columns.apply(block)
        pieces = np.split(block, len(self.column_blocks))
        product = self.column_blocks[0].matmat(pieces[0])
        for counts, piece in zip(self.column_blocks[1:], pieces[1:], strict=True):
            product += counts.matmat(piece)
        product *= self.rows.scales
        self.on_progress(1)
        return product

    def rmatmat(self, block: np.ndarray) -> np.ndarray:
        """Return `self.T @ block`."""
        self.rows.apply(block)
        product = self.transposed.matmat(block)
        product *= self.columns.scales
        self.on_progress(1)
        return product
