"""The leading right singular vectors of a matrix, centred or not, by the cheapest exact route.

Squaring a matrix is fast, but buries its small singular values in rounding. So each route checks
its result against the noise, and goes on in higher precision if that is too close.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray

from fastvec.core.eigen import direct_cost, lanczos, lanczos_cost, top_eigen
from fastvec.core.memory import check_fits, row_blocks
from fastvec.core.moments import SCATTER_COPIES, Moments, check_squares, is_in_range, squares_of
from fastvec.core.products import CACHED, LARGEST_BLOCK, FloatType, dense_block, float_type, project
from fastvec.core.threads import blas_for, blas_threads, map_threads
from fastvec.reduce.components import signs_of
from fastvec.reduce.operators import operator_of

EPS = float(np.finfo(np.float64).eps)
MARGIN = 1e4  # an eigenvalue is trusted if it is this many times its rounding error


class Axes(NamedTuple):
    """Falling squared singular values, which are zero past the rank, and a unit row for each."""

    squares: NDArray[np.float64]
    components: np.ndarray
    mean: NDArray[np.float64]
    spreads: NDArray[np.float64]  # each column's sum of squares about its mean
    moments: Moments | None = None  # if the route summed them


def precisions(data: Any) -> list[FloatType]:
    return [np.float32, np.float64] if data.dtype == np.float32 else [np.float64]


def principal_axes(
    data: Any,
    k: int,
    n_threads: int,
    *,
    centred: bool = True,
    direct: bool = False,
    tol: float = 0,
    share: float = 1,
) -> Axes:
    """Return `k` axes of dense or CSR data. `direct` rules out iteration.

    Only the axes that explain `share` of the variance are sure to be accurate.
    """
    n, d = data.shape
    with blas_threads(1):
        iterate = not direct and prefers_iteration(data, k)
        if centred and 1 < k == n < d:  # the last axis has no variance to find it by
            return _with_empty_axis(_from_products(data, k - 1, n_threads, centred, iterate, tol))
        if iterate or n < d:
            return _from_products(data, k, n_threads, centred, iterate, tol)
        for dtype in precisions(data):
            moments = Moments.of(data, dtype=dtype, n_threads=n_threads)
            axes = axes_of_moments(moments, k, float_type(data), n_threads, centred)
            doubtful = np.flatnonzero(~_is_resolved(axes, dtype)[: count_for_share(axes, share)])
            if not len(doubtful):
                return axes
        if _are_settled(data, axes, doubtful, n_threads, centred):
            return axes
        return _from_triangle(data, axes, n_threads, centred)


def count_for_share(axes: Axes, share: float) -> int:
    """Return how many axes explain more than this share of the variance; 1 takes them all."""
    if share == 1:
        return len(axes.squares)
    enough = np.searchsorted(axes.squares.cumsum(), share * axes.spreads.sum(), side="right") + 1
    return int(max(1, min(enough, np.count_nonzero(axes.squares))))


def prefers_iteration(data: Any, k: int) -> bool:
    small, large = sorted(data.shape)
    product = 30.0 * data.nnz + 20 * large if scipy.sparse.issparse(data) else 12.0 * small * large
    gram = float(large) * small**2
    if scipy.sparse.issparse(data) and data.shape[0] < data.shape[1]:
        gram = small * product
    return lanczos_cost(small, k, product) < gram + direct_cost(small)


def axes_of_moments(
    moments: Moments, k: int, data_type: FloatType, n_threads: int, centred: bool = True
) -> Axes:
    matrix, mean, d = moments.scatter, moments.mean, len(moments.scatter)
    check_squares(squares_of(mean, moments.count))
    if not centred:
        matrix = matrix + moments.count * np.outer(mean, mean)
    if lanczos_cost(d, k, 30.0 * d * d) < direct_cost(d) / 2:
        found = lanczos(lambda x: project(matrix, x, n_threads), d, k, np.float64, n_threads, 1e-14)
    else:
        found = top_eigen(matrix, k, n_threads)
    axes = Axes(found.values, found.vectors.T, mean, moments.scatter.diagonal(), moments)
    return _tidy(axes, moments.count, data_type, 2 * EPS * np.sqrt(d))


def _is_resolved(axes: Axes, dtype: FloatType) -> np.ndarray:
    """A product's error grows with the columns that an axis uses, and LAPACK's with the first."""
    weights = axes.components**2
    noise = np.finfo(dtype).eps * (weights @ axes.spreads) + EPS * axes.squares[0]
    is_constant = (axes.squares == 0) & (weights @ (axes.spreads == 0) > 1 - 1e-9)
    return (axes.squares >= MARGIN * noise) | is_constant


def _are_settled(data: Any, axes: Axes, which: np.ndarray, n_threads: int, centred: bool) -> bool:
    """Say whether a QR would gain nothing along some axes.

    It would not if the data's own rounding there is above LAPACK's, or if the data has nothing
    there, as with one-hot columns.
    """
    matrix, mean, total = axes.components[which].T, axes.mean if centred else None, 0.0
    if (_rounding(axes, data.shape[0], float_type(data)) @ matrix**2 > EPS * axes.squares[0]).all():
        return True
    if axes.squares[which].any():
        return False
    for rows in row_blocks(data.shape[0], len(which), LARGEST_BLOCK):
        total += (project(data[rows], matrix, n_threads, mean, dtype=np.float64) ** 2).sum()
    return total <= (100 * EPS) ** 2 * len(matrix) * axes.squares[0]


def _with_empty_axis(axes: Axes) -> Axes:
    rows = axes.components
    last = np.eye(1, rows.shape[1], int((rows**2).sum(axis=0).argmin()), rows.dtype)
    for _ in range(2):
        last -= last @ rows.T @ rows
    components = np.vstack([rows, last / np.linalg.norm(last)])
    return axes._replace(squares=np.append(axes.squares, 0), components=components)


def _rounding(axes: Axes, n: int, data_type: FloatType) -> np.ndarray:
    """Return the sum of squares that a few roundings of the data would give each column."""
    eps = float(np.finfo(data_type).eps)
    return n * (eps * axes.mean) ** 2 / 4 + (4 * eps) ** 2 * axes.spreads


def _tidy(axes: Axes, n: int, data_type: FloatType, solver_noise: float) -> Axes:
    """Fix the signs, and zero what the rounding of the data or of the solver could explain."""
    rounding, components = _rounding(axes, n, data_type), axes.components
    components *= signs_of(components)[:, None]
    noise = np.full(len(components), solver_noise * axes.squares[0])
    faint = axes.squares <= noise + rounding.max()
    noise[faint] += components[faint] ** 2 @ rounding
    squares = np.where(axes.squares > noise, axes.squares, 0)
    if (np.diff(squares) > 0).any():
        order = np.argsort(-squares, kind="stable")
        squares, components = squares[order], components[order]
    return axes._replace(squares=squares, components=components)


def _from_triangle(data: Any, rough: Axes, n_threads: int, centred: bool) -> Axes:
    """Take the SVD of R in `data = QR`, built a block at a time. Nothing is squared."""
    (n, d), k = data.shape, len(rough.squares)

    def triangle(_: None, rows: slice) -> np.ndarray:
        block = dense_block(data[rows], np.float64, rough.mean if centred else None)
        return _triangle(block)

    blocks = row_blocks(n, d, max(CACHED, 8 * d * d))
    with map_threads(triangle, blocks, [None] * n_threads) as triangles:
        stack = [next(triangles)]
        for part in triangles:
            stack = [_triangle(np.vstack(stack)), part] if len(stack) > 7 else [*stack, part]
    with blas_for(direct_cost(d), n_threads):
        _, values, components = _svd(np.vstack(stack))
    axes = rough._replace(squares=values[:k] ** 2, components=components[:k])
    return _tidy(axes, n, float_type(data), 16 * d * EPS**2)


def _triangle(matrix: np.ndarray) -> Any:
    return np.linalg.qr(matrix, "r")


def _svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return scipy.linalg.svd(matrix, full_matrices=False, check_finite=False)


def _from_products(
    data: Any, k: int, n_threads: int, centred: bool, iterate: bool, tol: float
) -> Axes:
    """Solve on the shorter side of the matrix, and carry the result over if that is its rows."""
    n, d = data.shape
    check_fits(24 * k * (n + d), f"{k:,} components", "set n_components to fewer")
    if not iterate:
        what = f"the products of {n:,} rows with each other"
        check_fits(SCATTER_COPIES * 8 * n * n, what, "set n_components to fewer")
    for dtype in precisions(data):
        matrix = operator_of(data, dtype, centred, n_threads)
        if dtype == np.float32 and not is_in_range(matrix.size):
            continue
        if iterate:
            squares, vectors = lanczos(matrix.squared_times, min(n, d), k, dtype, n_threads, tol)
        else:
            gram = matrix.gram()
            squares, vectors = top_eigen(gram, k, n_threads)
        resolved = squares[-1] > MARGIN / 10 * np.finfo(dtype).eps * squares[0]
        if resolved:
            break
    if not resolved and not iterate and k < n:
        vectors = top_eigen(gram, n, n_threads).vectors  # with all, the next SVD is the matrix's
    if resolved and n < d:
        vectors = matrix.transposed_times(vectors / np.sqrt(squares).astype(dtype))
    elif not resolved:
        image = matrix.transposed_times(vectors) if n < d else matrix.times(vectors)
        with blas_for(len(image) * 8.0 * k * k, n_threads):
            left, values, rotation = _svd(image)
        squares, vectors = values[:k] ** 2, left[:, :k] if n < d else vectors @ rotation.T
    axes = Axes(squares, vectors.T, matrix.mean, matrix.spreads)
    return _tidy(axes, n, float_type(data), EPS if iterate else 16 * d * EPS**2)
