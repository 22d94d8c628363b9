"""Eigendecompositions of covariance matrices, with the features scaled to be comparable."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
from numpy.typing import NDArray

from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import blas_threads_for
from fastvec.linalg.eigen import top_eigenpairs
from fastvec.linalg.matmul import MAX_BLOCK_VALUES
from fastvec.linalg.moments import (
    SCATTER_COPIES,
    CenteredRows,
    Moments,
    check_scatter_fits,
    check_sum_of_squares,
)
from fastvec.linalg.sparse import DenseOrCsr, SciPyCsr, SparseRows
from fastvec.linalg.spectrum import EPS, TRUST_MARGIN


class CenteredSparseRows(NamedTuple):
    """Sparse rows less the means of their classes, as `shifted - offsets[classes]`.

    Where every row of a class stores a column, one of those values has already been subtracted in
    `shifted`. So the `offsets` that remain are small, and subtracting them late loses few digits.
    """

    means: NDArray[np.float64]  # a row for each class
    shifted: SciPyCsr
    offsets: NDArray[np.float64]
    classes: np.ndarray
    column_scatter: NDArray[np.float64]  # the sum of squares of each centred column

    @classmethod
    def from_rows(
        cls, data: SciPyCsr, classes: np.ndarray | None = None, n_classes: int = 1
    ) -> CenteredSparseRows:
        """Centre the rows without filling them in. Each class must have a row."""
        n, d = data.shape
        check_fits_memory(48 * n_classes * d, "the means", "reduce the features first, with PCA")
        classes = np.zeros(n, np.int64) if classes is None else classes
        rows = SparseRows.from_scipy(data, np.float64)
        counts = np.bincount(classes, minlength=n_classes)[:, None]
        # The place of each entry in a flat table of classes by columns.
        cells = np.repeat(classes, np.diff(rows.row_starts)) * d + rows.columns

        def sum_by_cell(weights: np.ndarray | None) -> np.ndarray:
            return np.bincount(cells, weights, n_classes * d).reshape(n_classes, d)

        n_stored = sum_by_cell(None)
        origins = np.zeros((n_classes, d))
        origins.flat[cells] = rows.values
        origins[n_stored < counts] = 0
        with np.errstate(all="ignore"):
            values = rows.values - origins.flat[cells]
            offsets = sum_by_cell(values) / counts
            stored_scatter = sum_by_cell((values - offsets.flat[cells]) ** 2)
            column_scatter = (stored_scatter + (counts - n_stored) * offsets**2).sum(axis=0)
        check_sum_of_squares(column_scatter.max())
        shifted = rows._replace(values=values).to_scipy()
        return cls(origins + offsets, shifted, offsets, classes, column_scatter)

    def scatter(self) -> NDArray[np.float64]:
        """Return `A.T @ A` for the centred rows `A`."""
        check_scatter_fits(self.shifted.shape[1])
        scatter = (self.shifted.T @ self.shifted).toarray()
        scatter -= self.offsets.T * np.bincount(self.classes) @ self.offsets
        return scatter

    def divide_columns(self, scales: np.ndarray) -> CenteredSparseRows:
        return CenteredSparseRows(
            means=self.means / scales,
            shifted=self.shifted @ scipy.sparse.diags_array(1 / scales),
            offsets=self.offsets / scales,
            classes=self.classes,
            column_scatter=self.column_scatter / scales**2,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.shifted.shape

    def matmat(self, block: np.ndarray) -> np.ndarray:
        return self.shifted @ block - (self.offsets @ block)[self.classes]

    def rmatmat(self, block: np.ndarray) -> np.ndarray:
        class_sums = np.zeros((len(self.offsets), block.shape[1]))
        np.add.at(class_sums, self.classes, block)
        return self.shifted.T @ block - self.offsets.T @ class_sums

    def row_gram(self) -> NDArray[np.float64]:
        """Return `A @ A.T` for the centred rows `A`."""
        n = self.shape[0]
        check_fits_memory(
            SCATTER_COPIES * 8 * n * n,
            f"the products of {n:,} rows with each other",
            "reduce the features first, with TruncatedSVD",
        )
        columns = self.shifted.T.tocsr()
        offset_products = self.matmat(self.offsets.T)
        gram = np.empty((n, n))
        for rows in row_blocks(n, n, MAX_BLOCK_VALUES):
            block = self.shifted[rows]
            gram[rows] = (block @ columns).toarray()
            gram[rows] -= (block @ self.offsets.T)[:, self.classes]
            gram[rows] -= offset_products.T[self.classes[rows]]
        return gram


def center_wide_rows(
    data: DenseOrCsr, classes: np.ndarray | None = None, n_classes: int = 1
) -> CenteredRows | CenteredSparseRows:
    """Return the rows less their classes' means, for `CovarianceEigen.from_wide_rows`."""
    if isinstance(data, np.ndarray):
        return CenteredRows.from_rows(data, classes, n_classes)
    return CenteredSparseRows.from_rows(data, classes, n_classes)


class ImplicitEigenvectors(scipy.sparse.linalg.LinearOperator):
    """The columns of `rows.T @ weights`, followed by those of `extra`, without forming them.

    The covariance of wide sparse rows has dense eigenvectors, which would take as much memory as
    the rows made dense. SciPy's base class supplies `@` on both sides, and `.T`.
    """

    def __init__(self, rows: CenteredSparseRows, weights: np.ndarray, extra: np.ndarray) -> None:
        super().__init__(np.float64, (len(extra), weights.shape[1] + extra.shape[1]))
        self.rows = rows
        self.weights = weights
        self.extra = extra

    def _matmat(self, block: np.ndarray) -> np.ndarray:
        n_implicit = self.weights.shape[1]
        implicit = self.rows.rmatmat(self.weights @ block[:n_implicit])
        return implicit + self.extra @ block[n_implicit:]

    def _rmatmat(self, block: np.ndarray) -> np.ndarray:
        return np.vstack([self.weights.T @ self.rows.matmat(block), self.extra.T @ block])

    def project_sparse(self, rows: SciPyCsr) -> np.ndarray:
        """Return `rows @ self`, without making the rows dense."""
        centered = self.rows
        products = (rows @ centered.shifted.T).toarray()
        products -= (rows @ centered.offsets.T)[:, centered.classes]
        return np.hstack([products @ self.weights, rows @ self.extra])

    def _rmatvec(self, vector: np.ndarray) -> np.ndarray:
        return self._rmatmat(vector.reshape(-1, 1))


class CovarianceEigen(NamedTuple):
    """`vectors * values @ vectors.T` is the covariance of the features divided by `scales`.

    The constructors leave out each direction whose eigenvalue is at most `floor`, or is rounding.
    """

    scales: NDArray[np.float64]
    values: NDArray[np.float64]
    vectors: NDArray[np.float64] | ImplicitEigenvectors

    @classmethod
    def from_matrix(
        cls, covariance: np.ndarray, scales: np.ndarray, floor: float, n_threads: int
    ) -> CovarianceEigen:
        scaled = covariance / scales / scales[:, None]
        return cls(scales, *_nonzero_eigenpairs(scaled, floor, n_threads))

    @classmethod
    def from_wide_rows(
        cls,
        centered: CenteredRows | CenteredSparseRows,
        divisor: int,
        scales: np.ndarray,
        floor: float,
        n_threads: int,
    ) -> CovarianceEigen:
        """Decompose `rows.T @ rows / divisor` through the smaller matrix `rows @ rows.T`."""
        if isinstance(centered, CenteredSparseRows):
            sparse_rows = centered.divide_columns(scales * divisor**0.5)
            values, left = _nonzero_eigenpairs(sparse_rows.row_gram(), floor, n_threads)
            no_extra = np.zeros((len(scales), 0))
            vectors = ImplicitEigenvectors(sparse_rows, left / np.sqrt(values), no_extra)
            return cls(scales, values, vectors)
        rows = centered.rows / (scales * divisor**0.5)
        with blas_threads_for(4.0 * len(rows) * rows.size, n_threads):
            values, left = _nonzero_eigenpairs(rows @ rows.T, floor, n_threads)
            return cls(scales, values, rows.T @ (left / np.sqrt(values)))

    @classmethod
    def from_factor(cls, factor: np.ndarray, scales: np.ndarray, floor: float) -> CovarianceEigen:
        """Decompose `factor.T @ factor` by the factor's SVD, which resolves twice the digits."""
        _, singular_values, rows = scipy.linalg.svd(factor / scales, full_matrices=False)
        is_kept = singular_values**2 > floor
        return cls(scales, singular_values[is_kept] ** 2, rows[is_kept].T)

    def project_residuals(
        self, rows: DenseOrCsr, means: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Return the coordinates along `vectors` of each row less its class's row of `means`."""
        if isinstance(rows, np.ndarray):
            return (rows - means[classes]) / self.scales @ self.vectors
        # Columns that every row stores may have large means, so a mean is subtracted early.
        shifted = scipy.sparse.csr_array(rows, dtype=np.float64, copy=True)
        shifted.sum_duplicates()
        is_full = np.bincount(shifted.indices, minlength=len(self.scales)) == rows.shape[0]
        origin = np.where(is_full, means[0], 0)
        shifted.data = (shifted.data - origin[shifted.indices]) / self.scales[shifted.indices]
        centers = (means - origin) / self.scales @ self.vectors
        if isinstance(self.vectors, ImplicitEigenvectors):
            return self.vectors.project_sparse(shifted) - centers[classes]
        return shifted @ self.vectors - centers[classes]

    def select(self, is_kept: np.ndarray) -> CovarianceEigen:
        """Return only some of the eigenpairs. Call it before `with_null_directions`."""
        old = self.vectors
        if isinstance(old, ImplicitEigenvectors):
            vectors = ImplicitEigenvectors(old.rows, old.weights[:, is_kept], old.extra)
            return self._replace(values=self.values[is_kept], vectors=vectors)
        return self._replace(values=self.values[is_kept], vectors=old[:, is_kept])

    def with_null_directions(self, directions: np.ndarray) -> CovarianceEigen:
        """Return the eigenpairs followed by these columns, whose eigenvalues are zero."""
        old = self.vectors
        values = np.append(self.values, np.zeros(directions.shape[1]))
        if isinstance(old, ImplicitEigenvectors):
            vectors = ImplicitEigenvectors(old.rows, old.weights, directions)
            return self._replace(values=values, vectors=vectors)
        return self._replace(values=values, vectors=np.hstack([old, directions]))


def _nonzero_eigenpairs(
    matrix: np.ndarray, floor: float, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues above both `floor` and LAPACK's rounding error, and their vectors."""
    values, vectors = top_eigenpairs(matrix, len(matrix), n_threads)
    is_kept = values > max(floor, 10 * EPS * values[0] * len(values) ** 0.5)
    return values[is_kept], vectors[:, is_kept]


def standard_scales(variances: np.ndarray) -> NDArray[np.float64]:
    """Return the standard deviations, with 1 for a constant feature, so that they can divide."""
    return np.sqrt(np.where(variances > 0, variances, 1))


def invertible_moments(
    views: list[DenseOrCsr], n_threads: int, classes: np.ndarray | None = None, n_classes: int = 1
) -> Moments:
    """Return the moments of views side by side, accurate enough to invert each view's scatter.

    float32 views are summed in float32, and again in float64 if a scatter is nearly singular.
    """

    def sum_in(dtype: type) -> Moments:
        return Moments.from_rows(
            *views, classes=classes, n_classes=n_classes, dtype=dtype, n_threads=n_threads
        )

    if all(view.dtype == np.float32 for view in views):
        moments = sum_in(np.float32)
        edges = pairwise(np.cumsum([0, *(view.shape[1] for view in views)]))
        if all(_is_invertible_in_float32(moments.scatter[a:b, a:b]) for a, b in edges):
            return moments
    return sum_in(np.float64)


def _is_invertible_in_float32(scatter: np.ndarray) -> bool:
    """Return whether a scatter of float32 products is far enough from singular to be inverted.

    Without its constant columns, it must be definite by many times the rounding error.
    """
    varying = np.flatnonzero(scatter.diagonal() > 0)
    if not len(varying):
        return True
    if len(varying) < len(scatter):
        scatter = scatter[np.ix_(varying, varying)]
    return is_positive_definite(scatter, TRUST_MARGIN * float(np.finfo(np.float32).eps))


def is_positive_definite(covariance: np.ndarray, margin: float) -> bool:
    """Return whether each eigenvalue of the correlations is above `margin`, by Cholesky's test."""
    lowered = covariance.copy()
    lowered.flat[:: len(lowered) + 1] *= 1 - margin
    _, failure = scipy.linalg.lapack.dpotrf(lowered.T, overwrite_a=True)
    return failure == 0
