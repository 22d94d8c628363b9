"""Singular values and axes, and the rules that tell a small value from rounding error."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastvec.linalg.components import component_signs
from fastvec.linalg.matmul import FloatType
from fastvec.linalg.moments import Moments
from fastvec.linalg.scatter_root import ScatterRoot

EPS = float(np.finfo(np.float64).eps)
TRUST_MARGIN = 1e4  # An eigenvalue is trusted if it is this many times its rounding error.
# An eigenvalue of a float64 Gram matrix has about six digits if it is this share of the largest.
MIN_EIGENVALUE_RATIO = 1e-10
MAX_COLUMN_RATIO = 1e12  # Columns whose sums of squares differ by more need the Jacobi SVD.


class PrincipalAxes(NamedTuple):
    """The leading right singular vectors of a matrix, which may have been centred.

    Attributes:
        eigenvalues: the squared singular values, in descending order. Past the rank they are zero.
        components: a unit row for each.
        residual: the sum of squares that these axes leave unexplained.
        mean: the mean of the rows, whether or not it was subtracted.
        column_scatter: each column's sum of squares about its mean.
        summary: the rows' scatter or its root, if the solver made one.
    """

    eigenvalues: NDArray[np.float64]
    components: np.ndarray
    residual: float
    mean: NDArray[np.float64]
    column_scatter: NDArray[np.float64]
    summary: Moments | ScatterRoot | None = None

    @property
    def total(self) -> float:
        """The sum of squares of the whole matrix."""
        return float(self.eigenvalues.sum() + self.residual)

    def truncate(self, k: int) -> PrincipalAxes:
        """Return the first `k` axes, with the other eigenvalues added to the residual."""
        return self._replace(
            eigenvalues=self.eigenvalues[:k],
            components=self.components[:k],
            residual=float(self.eigenvalues[k:].sum() + self.residual),
        )


class AxesRequest(NamedTuple):
    """Which principal axes a caller wants, and which results must be accurate.

    Attributes:
        k: the number of axes.
        center: whether they are those of the rows less their mean.
        variance_share: only the leading axes that explain this share of the variance matter.
        needs_residual: the sum of squares that those axes leave matters too.
        direct: rules out Lanczos on the data.
        tol: the tolerance of Lanczos.
    """

    k: int
    center: bool = True
    variance_share: float = 1.0
    needs_residual: bool = False
    direct: bool = False
    tol: float = 0.0


def count_for_share(axes: PrincipalAxes, share: float) -> int:
    """Return how many axes explain more than this share of the variance; 1 takes them all."""
    if share == 1:
        return len(axes.eigenvalues)
    enough = np.searchsorted(axes.eigenvalues.cumsum(), share * axes.total, side="right") + 1
    return max(1, min(int(enough), int(np.count_nonzero(axes.eigenvalues))))


def column_squares(axes: PrincipalAxes, n_rows: int, center: bool) -> NDArray[np.float64]:
    """Return each column's sum of squares in the matrix that the axes belong to."""
    return axes.column_scatter if center else axes.column_scatter + n_rows * axes.mean**2


def is_residual_accurate(axes: PrincipalAxes, dtype: FloatType) -> bool:
    """Return whether a residual found as the total less the eigenvalues survived cancellation."""
    min_ratio = max(TRUST_MARGIN * float(np.finfo(dtype).eps), MIN_EIGENVALUE_RATIO)
    return axes.residual >= min_ratio * axes.total


def svd_noise_ratio(shape: tuple[int, ...]) -> float:
    """Return the share of a sum of squares that a float64 SVD's rounding can give an empty axis."""
    return 16 * max(shape) * EPS**2


def accurate_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the squared singular values, the right vectors in rows, and each square's error.

    The usual SVD errs by a share of the largest value. Where the columns differ greatly in size,
    the Jacobi SVD (Drmač and Veselić 2008) errs only by a share of the columns that a vector uses.
    """
    squares = np.einsum("ij,ij->j", matrix, matrix)
    noise_ratio = svd_noise_ratio(matrix.shape)
    if squares.max() > MAX_COLUMN_RATIO * squares[squares > 0].min(initial=np.inf):
        is_wide = len(matrix) < matrix.shape[1]
        # The options ask for pivoting of both rows and columns, and for no perturbation.
        values, left, right, scaling, _, failure = scipy.linalg.lapack.dgejsv(
            matrix.T if is_wide else matrix, joba=2, jobp=0
        )
        if not failure:
            rows = (left if is_wide else right).T
            values = values * (scaling[0] / scaling[1])
            return values**2, rows, noise_ratio * (rows**2 @ squares)
    _, values, rows = scipy.linalg.svd(matrix, full_matrices=False, check_finite=False)
    return values**2, rows, np.full(len(values), noise_ratio * values[0] ** 2)


def zero_below_noise(axes: PrincipalAxes, noise: np.ndarray | float) -> PrincipalAxes:
    """Return the axes with each eigenvalue of at most `noise` set to zero, and moved to the end."""
    eigenvalues = np.where(axes.eigenvalues > noise, axes.eigenvalues, 0)
    if (np.diff(eigenvalues) > 0).any():
        order = np.argsort(-eigenvalues, kind="stable")
        return axes._replace(eigenvalues=eigenvalues[order], components=axes.components[order])
    return axes._replace(eigenvalues=eigenvalues)


def data_rounding(axes: PrincipalAxes, n_rows: int, data_type: FloatType) -> NDArray[np.float64]:
    """Return the sum of squares that a few roundings of the data would give each column."""
    eps = float(np.finfo(data_type).eps)
    return n_rows * (eps * axes.mean) ** 2 / 4 + (4 * eps) ** 2 * axes.column_scatter


def finalize_axes(
    axes: PrincipalAxes, n_rows: int, data_type: FloatType, center: bool
) -> PrincipalAxes:
    """Fix the signs in place, and zero the last eigenvalues if the data's rounding explains them.

    Rounding in a huge column can outweigh all of a small column. An eigenvalue that comes from such
    rounding is kept, since a zero would say that the data has no further directions.
    """
    components = axes.components
    components *= component_signs(components)[:, None]
    rounding = data_rounding(axes, n_rows, data_type)
    if axes.eigenvalues[-1] > rounding.max():
        return axes
    weights = components**2
    is_column_unexplained = axes.eigenvalues @ weights < column_squares(axes, n_rows, center) / 2
    if axes.residual and is_column_unexplained.any():
        return axes
    rank = np.flatnonzero(axes.eigenvalues > weights @ rounding).max(initial=-1) + 1
    if rank == len(axes.eigenvalues):
        return axes
    eigenvalues = np.where(np.arange(len(weights)) < rank, axes.eigenvalues, 0)
    return axes._replace(eigenvalues=eigenvalues, residual=0.0)
