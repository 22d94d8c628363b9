"""Singular values and axes, and the rules that tell a small value from rounding."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastvec.linalg.components import component_signs
from fastvec.linalg.matmul import FloatType
from fastvec.linalg.moments import Moments
from fastvec.linalg.scatter_root import ScatterRoot

EPS = float(np.finfo(np.float64).eps)
MARGIN = 1e4  # an eigenvalue is trusted if it is this many times its rounding error
SQUARED_RANGE = 1e-10  # of the largest eigenvalue; above it, float64 gives about six digits
GRADED = 1e12  # columns whose sums of squares differ by more need the Jacobi SVD


class Axes(NamedTuple):
    """Falling squared singular values, which are zero past the rank, and a unit row for each."""

    squares: NDArray[np.float64]
    components: np.ndarray
    rest: float  # the sum of squares across all these axes
    mean: NDArray[np.float64]
    spreads: NDArray[np.float64]  # each column's sum of squares about its mean
    summary: Moments | ScatterRoot | None = None  # of the rows, if the solver made one

    @property
    def total(self) -> float:
        return float(self.squares.sum() + self.rest)

    def first(self, k: int) -> "Axes":
        rest = float(self.squares[k:].sum() + self.rest)
        return self._replace(squares=self.squares[:k], components=self.components[:k], rest=rest)


class Request(NamedTuple):
    """What a caller needs to be accurate.

    Attributes:
        k: the number of axes.
        centred: whether they are those of the rows less their mean.
        share: only the axes that explain this share of the variance matter.
        with_rest: the sum of squares across those axes matters too.
        direct: rules out iteration.
        tol: where an iteration stops.
    """

    k: int
    centred: bool = True
    share: float = 1.0
    with_rest: bool = False
    direct: bool = False
    tol: float = 0.0


def count_for_share(axes: Axes, share: float) -> int:
    """Return how many axes explain more than this share of the variance; 1 takes them all."""
    if share == 1:
        return len(axes.squares)
    enough = np.searchsorted(axes.squares.cumsum(), share * axes.total, side="right") + 1
    return max(1, min(int(enough), int(np.count_nonzero(axes.squares))))


def column_squares(axes: Axes, n: int, centred: bool) -> NDArray[np.float64]:
    """Return each column's sum of squares in the matrix that the axes belong to."""
    return axes.spreads if centred else axes.spreads + n * axes.mean**2


def is_rest_resolved(axes: Axes, dtype: FloatType) -> bool:
    """Say whether `rest` has kept its digits, if it was found as the total less the axes."""
    return axes.rest >= max(MARGIN * float(np.finfo(dtype).eps), SQUARED_RANGE) * axes.total


def unsquared_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the squared singular values, the right vectors in rows, and each square's error.

    The usual SVD errs by a share of the largest value. Where the columns differ greatly in size,
    the Jacobi SVD (Drmač and Veselić 2008) errs only by a share of those that a vector uses.
    """
    sizes = np.einsum("ij,ij->j", matrix, matrix)
    error = 16 * max(matrix.shape) * EPS**2
    if sizes.max() > GRADED * sizes[sizes > 0].min(initial=np.inf):
        is_wide = len(matrix) < matrix.shape[1]
        # The options ask for pivoting of both rows and columns, and for no perturbation.
        values, left, right, scaling, _, failure = scipy.linalg.lapack.dgejsv(
            matrix.T if is_wide else matrix, joba=2, jobp=0
        )
        if not failure:
            rows = (left if is_wide else right).T
            return (values * (scaling[0] / scaling[1])) ** 2, rows, error * (rows**2 @ sizes)
    _, values, rows = scipy.linalg.svd(matrix, full_matrices=False, check_finite=False)
    return values**2, rows, np.full(len(values), error * values[0] ** 2)


def without_noise(axes: Axes, noise: np.ndarray | float) -> Axes:
    """Zero the values that a solver's rounding could explain, and put their axes last."""
    squares = np.where(axes.squares > noise, axes.squares, 0)
    if (np.diff(squares) > 0).any():
        order = np.argsort(-squares, kind="stable")
        return axes._replace(squares=squares[order], components=axes.components[order])
    return axes._replace(squares=squares)


def data_rounding(axes: Axes, n: int, data_type: FloatType) -> NDArray[np.float64]:
    """Return the sum of squares that a few roundings of the data would give each column."""
    eps = float(np.finfo(data_type).eps)
    return n * (eps * axes.mean) ** 2 / 4 + (4 * eps) ** 2 * axes.spreads


def finished(axes: Axes, n: int, data_type: FloatType, centred: bool) -> Axes:
    """Fix the signs, and zero the last values if the rounding of the data could explain them.

    Rounding in a huge column can outweigh all of a small one. Such a value is kept, since a zero
    would say that the data has nothing more.
    """
    components = axes.components
    components *= component_signs(components)[:, None]
    rounding = data_rounding(axes, n, data_type)
    if axes.squares[-1] > rounding.max():
        return axes
    weights = components**2
    sizes = column_squares(axes, n, centred)
    if axes.rest and (axes.squares @ weights < sizes / 2).any():  # a column lies past the axes
        return axes
    rank = np.flatnonzero(axes.squares > weights @ rounding).max(initial=-1) + 1
    if rank == len(axes.squares):
        return axes
    squares = np.where(np.arange(len(weights)) < rank, axes.squares, 0)
    return axes._replace(squares=squares, rest=0.0)
