"""The leading right singular vectors of a matrix, centred or not, by the cheapest exact route.

Squaring a matrix is fast, but buries its small singular values in rounding. So each route checks
its result against the noise, and goes on in higher precision or unsquared if that is too close.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import blas_threads, blas_threads_for
from fastvec.linalg.data_operator import DataOperator, operator_of
from fastvec.linalg.deflation import deflated_axes, residual_squares
from fastvec.linalg.eigen import direct_cost, lanczos, lanczos_cost, top_eigenpairs
from fastvec.linalg.matmul import LARGEST_BLOCK, FloatType, project, result_dtype
from fastvec.linalg.moments import SCATTER_COPIES, Moments, check_squares, is_in_range, squares_of
from fastvec.linalg.operators import GramOperator, SymmetricOperator, as_tall
from fastvec.linalg.scatter_root import ScatterRoot
from fastvec.linalg.spectrum import (
    EPS,
    MARGIN,
    SQUARED_RANGE,
    Axes,
    Request,
    column_squares,
    count_for_share,
    data_rounding,
    finished,
    is_rest_resolved,
    unsquared_svd,
    without_noise,
)


@dataclass(frozen=True)
class _ScatterOperator(SymmetricOperator):
    """A scatter matrix whose products run on several threads."""

    scatter: np.ndarray
    n_threads: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.scatter.shape

    def matmat(self, block: np.ndarray) -> np.ndarray:
        return project(self.scatter, block, self.n_threads)


def precisions(data: Any) -> list[FloatType]:
    return [np.float32, np.float64] if data.dtype == np.float32 else [np.float64]


def principal_axes(data: Any, request: Request, n_threads: int) -> Axes:
    """Return the axes of dense or CSR data."""
    n, d = data.shape
    with blas_threads(1):
        iterate = not request.direct and prefers_iteration(data, request.k)
        if request.centred and 1 < request.k == n < d:  # the last has no variance to find it by
            fewer = request._replace(k=n - 1, with_rest=False)
            axes = _with_empty_axis(_from_products(data, fewer, iterate, n_threads))
        elif iterate or n < d:
            axes = _from_products(data, request, iterate, n_threads)
        else:
            axes = _from_scatter(data, request, n_threads)
    return finished(axes, n, result_dtype(data), request.centred)


def prefers_iteration(data: Any, k: int) -> bool:
    small, large = sorted(data.shape)
    product = 30.0 * data.nnz + 20 * large if scipy.sparse.issparse(data) else 12.0 * small * large
    gram = float(large) * small**2
    if scipy.sparse.issparse(data) and data.shape[0] < data.shape[1]:
        gram = small * product
    return lanczos_cost(small, k, product) < gram + direct_cost(small)


def _from_scatter(data: Any, request: Request, n_threads: int) -> Axes:
    for dtype in precisions(data):
        moments = Moments.from_rows(data, dtype=dtype, n_threads=n_threads)
        axes = axes_of_moments(moments, request, n_threads)
        if is_resolved(axes, moments.count, request, dtype):
            return axes
    if request.k == data.shape[1] and _are_settled(data, axes, request.centred, n_threads):
        return axes
    return axes_of_root(ScatterRoot.from_rows(data, n_threads=n_threads), request, n_threads)


def axes_of_moments(moments: Moments, request: Request, n_threads: int) -> Axes:
    """Solve the scatter's eigenproblem. `is_resolved` says whether the result can be trusted."""
    matrix, mean = moments.scatter, moments.mean
    d, k = len(matrix), request.k
    check_squares(squares_of(mean, moments.count))
    if not request.centred:
        matrix = matrix + moments.count * np.outer(mean, mean)
    if lanczos_cost(d, k, 30.0 * d * d) < direct_cost(d) / 2:
        found = lanczos(_ScatterOperator(matrix, n_threads), k, np.float64, n_threads, 1e-14)
    else:
        found = top_eigenpairs(matrix, k, n_threads)
    rest = max(0.0, float(matrix.trace() - found.values.sum())) if k < d else 0.0
    axes = Axes(found.values, found.vectors.T, rest, mean, moments.scatter.diagonal(), moments)
    return without_noise(axes, 2 * EPS * np.sqrt(d) * found.values[0])


def is_resolved(axes: Axes, n: int, request: Request, dtype: FloatType = np.float64) -> bool:
    """Say whether axes from a scatter of `dtype` products stand clear of its rounding.

    The products' error grows with the columns that an axis uses. It can also push a direction down
    and out of those that were found, so the largest column counts unless all were found.
    """
    d = len(axes.mean)
    wanted = axes.first(count_for_share(axes, request.share))
    if request.with_rest and len(wanted.squares) < d and not is_rest_resolved(wanted, dtype):
        return False
    used = wanted.components**2 @ axes.spreads if len(wanted.squares) == d else axes.spreads.max()
    floor = MARGIN * np.finfo(dtype).eps * used + SQUARED_RANGE * axes.squares[0]
    n_varying = np.count_nonzero(column_squares(axes, n, request.centred))
    return bool((wanted.squares >= floor)[:n_varying].all())


def _are_settled(data: Any, axes: Axes, centred: bool, n_threads: int) -> bool:
    """Say whether a QR would gain nothing along the faint axes of a whole spectrum.

    It would not if the data's own rounding there is above LAPACK's, or if the data has nothing
    there, as with one-hot columns.
    """
    n, d = data.shape
    sizes = column_squares(axes, n, centred)
    is_faint = axes.squares < 2 * SQUARED_RANGE * axes.squares[0]
    matrix = axes.components[is_faint].T
    rounding = data_rounding(axes, n, result_dtype(data)) @ matrix**2
    is_constant = (sizes == 0) @ matrix**2 > 1 - 1e-9
    if (is_constant | (rounding > EPS * axes.squares[0])).all():
        return True
    if axes.squares[is_faint].any():
        return False
    mean = axes.mean if centred else None
    total = 0.0
    for rows in row_blocks(n, matrix.shape[1], LARGEST_BLOCK):
        total += (project(data[rows], matrix, n_threads, mean, dtype=np.float64) ** 2).sum()
    smallest = sizes[sizes > 0].min()
    return total <= min((100 * EPS) ** 2 * d * axes.squares[0], EPS * smallest)


def axes_of_root(root: ScatterRoot, request: Request, n_threads: int) -> Axes:
    """Take the SVD of a scatter's square root, which loses no more than the data's own SVD."""
    factor = root.factor
    spreads = np.einsum("ij,ij->j", factor, factor)
    check_squares(spreads.sum() + squares_of(root.mean, root.count))
    if not request.centred:
        factor = np.vstack([factor, root.mean * np.sqrt(root.count)])
    n, d = factor.shape
    if request.k < n < d:
        iterate = not request.direct and prefers_iteration(factor, request.k)
        axes = _from_products(factor, request._replace(centred=False), iterate, n_threads)
    else:
        factor = np.vstack([factor, np.zeros((max(0, request.k - n), d))])
        axes = _from_svd(factor, request.k, root.mean, spreads, n_threads)
    return axes._replace(
        rest=axes.rest + root.dropped, mean=root.mean, spreads=spreads, summary=root
    )


def _from_svd(
    matrix: np.ndarray, k: int, mean: np.ndarray, spreads: np.ndarray, n_threads: int
) -> Axes:
    with blas_threads_for(8.0 * matrix.size * min(matrix.shape), n_threads):
        squares, components, noise = unsquared_svd(matrix)
    return without_noise(Axes(squares, components, 0.0, mean, spreads), noise).first(k)


def _with_empty_axis(axes: Axes) -> Axes:
    rows = axes.components
    last = np.eye(1, rows.shape[1], int((rows**2).sum(axis=0).argmin()), rows.dtype)
    for _ in range(2):
        last -= last @ rows.T @ rows
    components = np.vstack([rows, last / np.linalg.norm(last)])
    return axes._replace(squares=np.append(axes.squares, 0), components=components, rest=0.0)


def _from_products(data: Any, request: Request, iterate: bool, n_threads: int) -> Axes:
    """Solve on the shorter side of the matrix, and carry the result over if that is its rows."""
    (n, d), k = data.shape, request.k
    check_fits_memory(24 * k * (n + d), f"{k:,} components", "set n_components to fewer")
    if not iterate:
        what = f"the products of {n:,} rows with each other"
        check_fits_memory(SCATTER_COPIES * 8 * n * n, what, "set n_components to fewer")
    has_rest = k < min(n - request.centred, d)
    for dtype in precisions(data):
        matrix = operator_of(data, dtype, request.centred, n_threads)
        if dtype == np.float32 and not is_in_range(matrix.size):
            continue
        if iterate:
            found = lanczos(GramOperator(as_tall(matrix)), k, dtype, n_threads, request.tol)
        else:
            found = top_eigenpairs(matrix.gram(), k, n_threads)
        if not matrix.column_squares.any():  # all that Lanczos found is its own noise
            found.values[:] = 0
        squares, vectors = found
        if squares[-1] <= _least_trusted(matrix, squares[0]):
            continue
        if n < d:
            vectors = matrix.rmatmat(vectors / np.sqrt(squares).astype(dtype))
        rest = max(0.0, float(matrix.column_squares.sum() - squares.sum())) if has_rest else 0.0
        axes = Axes(squares, vectors.T, rest, matrix.mean, matrix.spreads)
        if not (request.with_rest and has_rest) or is_rest_resolved(axes, dtype):
            return axes
        if dtype == np.float64:
            return axes._replace(rest=residual_squares(matrix, axes))
    if not iterate:
        check_fits_memory(
            32 * n * d, f"the SVD of {n:,} x {d:,} values", "set n_components to fewer"
        )
        rows = matrix.dense_rows(slice(None), slice(None))
        return _from_svd(rows, k, matrix.mean, matrix.spreads, n_threads)
    axes = deflated_axes(matrix, found, request.tol)
    return axes._replace(rest=residual_squares(matrix, axes)) if request.with_rest else axes


def _least_trusted(matrix: DataOperator, largest: float) -> float:
    """Return the smallest eigenvalue of the squared matrix that stands clear of its rounding."""
    if matrix.dtype == np.float64:
        return SQUARED_RANGE * largest
    # Centring by a rounded mean leaves the same error in each row, which acts as one more axis.
    offset = matrix.mean - matrix.mean.astype(np.float32) if matrix.centred else np.zeros(1)
    noise = np.finfo(np.float32).eps * largest + squares_of(offset, matrix.data.shape[0])
    return float(MARGIN / 10 * noise)
