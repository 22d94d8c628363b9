"""Linear operators: matrices that the iterative solvers know only by their products."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


class LinearOperator(Protocol):
    """A matrix `A` that multiplies blocks of column vectors. The terms are SciPy's."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def matmat(self, block: np.ndarray, /) -> np.ndarray:
        """Return `A @ block` as a new array."""

    def rmatmat(self, block: np.ndarray, /) -> np.ndarray:
        """Return `A.T @ block` as a new array."""


class SymmetricOperator(LinearOperator, Protocol):
    """The base of operators that equal their transpose, and so need only define `matmat`."""

    def rmatmat(self, block: np.ndarray, /) -> np.ndarray:
        return self.matmat(block)


@dataclass(frozen=True)
class TransposedOperator:
    """`A.T`, for an operator `A`."""

    operator: LinearOperator

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_columns = self.operator.shape
        return n_columns, n_rows

    def matmat(self, block: np.ndarray) -> np.ndarray:
        return self.operator.rmatmat(block)

    def rmatmat(self, block: np.ndarray) -> np.ndarray:
        return self.operator.matmat(block)


@dataclass(frozen=True)
class GramOperator(SymmetricOperator):
    """`A.T @ A`, whose eigenpairs are the squared singular values and right vectors of `A`."""

    operator: LinearOperator

    @property
    def shape(self) -> tuple[int, int]:
        n_columns = self.operator.shape[1]
        return n_columns, n_columns

    def matmat(self, block: np.ndarray) -> np.ndarray:
        return self.operator.rmatmat(self.operator.matmat(block))


def as_tall(operator: LinearOperator) -> LinearOperator:
    """Return the operator, transposed if it has fewer rows than columns.

    The `GramOperator` of the result is the smaller of `A.T @ A` and `A @ A.T`.
    """
    n_rows, n_columns = operator.shape
    return TransposedOperator(operator) if n_rows < n_columns else operator
