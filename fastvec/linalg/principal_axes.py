"""The leading right singular vectors of a matrix, centred or not, by the cheapest exact solver.

Working on a Gram or scatter matrix is fast, but squares the singular values and so buries the small
ones in rounding error. Each solver therefore checks its result against that error. If the two are
too close, it goes on in float64, and then by a method that forms no squares.
"""

from dataclasses import dataclass

import numpy as np

from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import blas_threads, blas_threads_for
from fastvec.linalg.data_operator import DataOperator, data_operator
from fastvec.linalg.deflation import accurate_residual, axes_by_deflation
from fastvec.linalg.eigen import direct_cost, lanczos, lanczos_cost, top_eigenpairs
from fastvec.linalg.matmul import MAX_BLOCK_VALUES, FloatType, project, result_dtype
from fastvec.linalg.moments import (
    SCATTER_COPIES,
    Moments,
    check_sum_of_squares,
    is_in_float32_range,
    mean_sum_of_squares,
)
from fastvec.linalg.operators import GramOperator, SymmetricOperator, as_tall
from fastvec.linalg.scatter_root import ScatterRoot
from fastvec.linalg.sparse import DenseOrCsr
from fastvec.linalg.spectrum import (
    EPS,
    MIN_EIGENVALUE_RATIO,
    TRUST_MARGIN,
    AxesRequest,
    PrincipalAxes,
    accurate_svd,
    column_squares,
    count_for_share,
    data_rounding,
    finalize_axes,
    is_residual_accurate,
    zero_below_noise,
)

MEMORY_REMEDY = "set n_components to fewer"


@dataclass(frozen=True)
class _ScatterOperator(SymmetricOperator):
    """A scatter matrix whose products run on several threads."""

    scatter: np.ndarray
    n_threads: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.scatter), len(self.scatter)

    def matmat(self, block: np.ndarray) -> np.ndarray:
        return project(self.scatter, block, self.n_threads)


def dtypes_to_try(data: DenseOrCsr) -> list[FloatType]:
    """Return the types in which to attempt a solve: float32 first, if the data has that type."""
    return [np.float32, np.float64] if data.dtype == np.float32 else [np.float64]


def principal_axes(data: DenseOrCsr, request: AxesRequest, n_threads: int) -> PrincipalAxes:
    """Return the requested axes, with fixed signs, and with zero eigenvalues past the rank."""
    n, d = data.shape
    with blas_threads(1):
        use_lanczos = not request.direct and prefers_lanczos(data, request.k)
        if request.center and 1 < request.k == n < d:
            # Centred rows span only n - 1 axes, so no solver can find the last.
            one_fewer = request._replace(k=n - 1, needs_residual=False)
            axes = _append_null_axis(_axes_by_gram(data, one_fewer, use_lanczos, n_threads))
        elif use_lanczos or n < d:
            axes = _axes_by_gram(data, request, use_lanczos, n_threads)
        else:
            axes = _axes_by_scatter(data, request, n_threads)
    return finalize_axes(axes, n, result_dtype(data), request.center)


def prefers_lanczos(data: DenseOrCsr, k: int) -> bool:
    """Return whether Lanczos should find `k` axes sooner than LAPACK on the smaller Gram matrix."""
    short_side, long_side = sorted(data.shape)
    product_cost = 12.0 * short_side * long_side
    gram_cost = float(long_side) * short_side**2
    if not isinstance(data, np.ndarray):
        product_cost = 30.0 * data.nnz + 20 * long_side
        if data.shape[0] < data.shape[1]:
            gram_cost = short_side * product_cost
    return lanczos_cost(short_side, k, product_cost) < gram_cost + direct_cost(short_side)


def _axes_by_scatter(data: DenseOrCsr, request: AxesRequest, n_threads: int) -> PrincipalAxes:
    """Solve through the scatter matrix or, if that is not accurate enough, through a QR."""
    for dtype in dtypes_to_try(data):
        log_info("principal axes: summing the covariance in %s", dtype.__name__)
        moments = Moments.from_rows(data, dtype=dtype, n_threads=n_threads)
        axes = axes_from_moments(moments, request, n_threads)
        if are_axes_accurate(axes, moments.count, request, dtype):
            return axes
    if request.k == data.shape[1] and not _would_qr_help(data, axes, request.center, n_threads):
        return axes
    log_info("principal axes: taking a QR of the rows")
    return axes_from_root(ScatterRoot.from_rows(data, n_threads=n_threads), request, n_threads)


def axes_from_moments(moments: Moments, request: AxesRequest, n_threads: int) -> PrincipalAxes:
    """Solve the scatter's eigenproblem. `are_axes_accurate` says whether to trust the result."""
    matrix = moments.scatter
    mean = moments.mean
    d = len(matrix)
    k = request.k
    check_sum_of_squares(mean_sum_of_squares(mean, moments.count))
    if not request.center:
        matrix = matrix + moments.count * np.outer(mean, mean)
    if lanczos_cost(d, k, product_cost=30.0 * d * d) < direct_cost(d) / 2:
        operator = _ScatterOperator(matrix, n_threads)
        values, vectors = lanczos(operator, k, np.float64, n_threads, tol=1e-14)
    else:
        values, vectors = top_eigenpairs(matrix, k, n_threads)
    residual = max(0.0, float(matrix.trace() - values.sum())) if k < d else 0.0
    axes = PrincipalAxes(values, vectors.T, residual, mean, moments.scatter.diagonal(), moments)
    return zero_below_noise(axes, 2 * EPS * np.sqrt(d) * values[0])


def are_axes_accurate(
    axes: PrincipalAxes, n_rows: int, request: AxesRequest, dtype: FloatType = np.float64
) -> bool:
    """Return whether the axes of a scatter summed in `dtype` are well above its rounding error.

    The error along an axis grows with the columns that the axis uses. The error can also push a
    direction out of the leading axes, so the largest column counts unless all axes were found.
    """
    d = len(axes.mean)
    wanted = axes.truncate(count_for_share(axes, request.variance_share))
    if len(wanted.eigenvalues) == d:
        used_scatter = wanted.components**2 @ axes.column_scatter
    elif request.needs_residual and not is_residual_accurate(wanted, dtype):
        return False
    else:
        used_scatter = axes.column_scatter.max()
    summing_floor = TRUST_MARGIN * np.finfo(dtype).eps * used_scatter
    floor = summing_floor + MIN_EIGENVALUE_RATIO * axes.eigenvalues[0]
    n_nonzero_columns = np.count_nonzero(column_squares(axes, n_rows, request.center))
    return bool((wanted.eigenvalues >= floor)[:n_nonzero_columns].all())


def _would_qr_help(data: DenseOrCsr, axes: PrincipalAxes, center: bool, n_threads: int) -> bool:
    """Return whether a QR of the data would improve the faint axes of a whole spectrum.

    It would not if the data's own rounding along them is above LAPACK's, or if the data is zero
    along them, as with one-hot columns.
    """
    n, d = data.shape
    largest = axes.eigenvalues[0]
    squares = column_squares(axes, n, center)
    is_faint = axes.eigenvalues < 2 * MIN_EIGENVALUE_RATIO * largest
    faint_axes = axes.components[is_faint].T
    rounding = data_rounding(axes, n, result_dtype(data)) @ faint_axes**2
    is_constant = (squares == 0) @ faint_axes**2 > 1 - 1e-9
    if (is_constant | (rounding > EPS * largest)).all():
        return False
    if axes.eigenvalues[is_faint].any():
        return True
    mean = axes.mean if center else None
    faint_squares = 0.0
    for rows in row_blocks(n, faint_axes.shape[1], MAX_BLOCK_VALUES):
        scores = project(data[rows], faint_axes, n_threads, mean, dtype=np.float64)
        faint_squares += (scores**2).sum()
    return faint_squares > min((100 * EPS) ** 2 * d * largest, EPS * squares[squares > 0].min())


def axes_from_root(root: ScatterRoot, request: AxesRequest, n_threads: int) -> PrincipalAxes:
    """Take the SVD of a scatter's square root, which loses no more than the data's own SVD."""
    factor = root.factor
    column_scatter = np.einsum("ij,ij->j", factor, factor)
    check_sum_of_squares(column_scatter.sum() + mean_sum_of_squares(root.mean, root.count))
    if not request.center:
        factor = np.vstack([factor, root.mean * np.sqrt(root.count)])
    n, d = factor.shape
    if request.k < n < d:
        use_lanczos = not request.direct and prefers_lanczos(factor, request.k)
        axes = _axes_by_gram(factor, request._replace(center=False), use_lanczos, n_threads)
    else:
        factor = np.vstack([factor, np.zeros((max(0, request.k - n), d))])
        axes = _axes_by_svd(factor, root.mean, column_scatter, n_threads).truncate(request.k)
    return axes._replace(
        residual=axes.residual + root.dropped,
        mean=root.mean,
        column_scatter=column_scatter,
        summary=root,
    )


def _axes_by_svd(
    matrix: np.ndarray, mean: np.ndarray, column_scatter: np.ndarray, n_threads: int
) -> PrincipalAxes:
    """Return all the axes of a dense matrix. `mean` and `column_scatter` are only passed on."""
    log_info("principal axes: taking the SVD of %d x %d values", *matrix.shape)
    with blas_threads_for(8.0 * matrix.size * min(matrix.shape), n_threads):
        eigenvalues, components, noise = accurate_svd(matrix)
    axes = PrincipalAxes(eigenvalues, components, 0.0, mean, column_scatter)
    return zero_below_noise(axes, noise)


def _append_null_axis(axes: PrincipalAxes) -> PrincipalAxes:
    """Return the axes with one more, orthogonal to the others, whose eigenvalue is zero."""
    rows = axes.components
    least_used_column = int((rows**2).sum(axis=0).argmin())
    null_axis = np.eye(1, rows.shape[1], least_used_column, rows.dtype)
    for _ in range(2):  # The second pass removes the rounding error of the first.
        null_axis -= null_axis @ rows.T @ rows
    return axes._replace(
        eigenvalues=np.append(axes.eigenvalues, [0]),
        components=np.vstack([rows, null_axis / np.linalg.norm(null_axis)]),
        residual=0.0,
    )


def _axes_by_gram(
    data: DenseOrCsr, request: AxesRequest, use_lanczos: bool, n_threads: int
) -> PrincipalAxes:
    """Solve the eigenproblem of the smaller Gram matrix, by Lanczos or by LAPACK.

    LAPACK is only for fewer rows than columns. If the result is not accurate in float64, Lanczos
    is followed by deflation, and LAPACK by an SVD of the data.
    """
    n, d = data.shape
    k = request.k
    check_fits_memory(24 * k * (n + d), f"{k:,} components", MEMORY_REMEDY)
    if not use_lanczos:
        what = f"the products of {n:,} rows with each other"
        check_fits_memory(SCATTER_COPIES * 8 * n * n, what, MEMORY_REMEDY)
    has_residual = k < min(n - 1 if request.center else n, d)
    for dtype in dtypes_to_try(data):
        operator = data_operator(data, dtype, center=request.center, n_threads=n_threads)
        if dtype == np.float32 and not is_in_float32_range(operator.sum_of_squares):
            continue
        if use_lanczos:
            log_info("principal axes: running Lanczos in %s", dtype.__name__)
            eigenpairs = lanczos(GramOperator(as_tall(operator)), k, dtype, n_threads, request.tol)
        else:
            log_info("principal axes: multiplying the rows with each other in %s", dtype.__name__)
            eigenpairs = top_eigenpairs(operator.row_gram(), k, n_threads)
        values, vectors = eigenpairs
        if not operator.column_squares.any():  # The solver has found only its own noise.
            values[:] = 0
        if values[-1] <= _min_trusted_eigenvalue(operator, values[0]):
            continue
        if n < d:  # These are left singular vectors.
            vectors = operator.rmatmat(vectors / np.sqrt(values).astype(dtype))
        unexplained = float(operator.column_squares.sum() - values.sum())
        residual = max(0.0, unexplained) if has_residual else 0.0
        axes = PrincipalAxes(values, vectors.T, residual, operator.mean, operator.column_scatter)
        if not (request.needs_residual and has_residual) or is_residual_accurate(axes, dtype):
            return axes
        if dtype == np.float64:
            return axes._replace(residual=accurate_residual(operator, axes))

    if not use_lanczos:
        check_fits_memory(32 * n * d, f"the SVD of {n:,} x {d:,} values", MEMORY_REMEDY)
        matrix = operator.submatrix(slice(None), slice(None))
        return _axes_by_svd(matrix, operator.mean, operator.column_scatter, n_threads).truncate(k)
    log_info("principal axes: running Lanczos again, with the large axes projected out")
    axes = axes_by_deflation(operator, eigenpairs, request.tol)
    if request.needs_residual:
        return axes._replace(residual=accurate_residual(operator, axes))
    return axes


def _min_trusted_eigenvalue(operator: DataOperator, largest: float) -> float:
    """Return the smallest eigenvalue of the Gram matrix that is well above its rounding error."""
    if operator.dtype == np.float64:
        return MIN_EIGENVALUE_RATIO * largest
    noise = np.finfo(np.float32).eps * largest
    # Centring by a rounded mean leaves the same error in each row, which acts as one more axis.
    mean_error = operator.mean - operator.mean.astype(np.float32)
    if operator.center:
        noise += mean_sum_of_squares(mean_error, operator.shape[0])
    return float(TRUST_MARGIN / 10 * noise)
