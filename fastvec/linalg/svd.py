"""The randomized truncated SVD of a linear operator, in float32 (Halko et al. 2011)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import ceil_div, padded_rows, row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.components import component_signs
from fastvec.linalg.operators import LinearOperator
from fastvec.linalg.sparse import DenseOrCsr

Result = TypeVar("Result")

# A tall matrix is cut into a multiple of `N_BLOCKS`, which the usual numbers of threads divide.
N_BLOCKS = 16
MIN_BLOCK_VALUES, MAX_BLOCK_VALUES = 1 << 16, 1 << 21
OVERSAMPLING = 20  # the fewest columns that the sketch has beyond those wanted
RANK_TOLERANCE = 1e-3  # of the largest singular value; a float32 Gram matrix loses smaller ones


class SvdFactors(NamedTuple):
    """`left * values @ right.T`, with descending values. Past the matrix's rank, all are zero."""

    left: NDArray[np.float32]
    values: NDArray[np.float64]
    right: NDArray[np.float32]


def randomized_svd(
    operator: LinearOperator,
    k: int,
    n_iterations: int,
    rng: np.random.Generator,
    *,
    start_scales: NDArray[np.float32] | None = None,
    overwriting: LinearOperator | None = None,
    n_threads: int = 1,
) -> SvdFactors:
    """Return the `k` largest singular triplets, after `n_iterations` of the power method.

    The operator gets blocks whose rows fill whole cache lines. The result is exact once the sketch
    is as wide as the matrix's rank. `start_scales` are factors for the rows of the random start, to
    favour the columns that matter most.

    All products but the last go to `overwriting`, if given: the same operator, which may overwrite
    its argument. `n_threads` is as for `map_row_blocks`.
    """
    overwriting = overwriting or operator
    shape = operator.shape
    sketch = padded_rows(shape[1], min(k + OVERSAMPLING, max(k, min(shape))))
    _fill_randomly(sketch, start_scales, rng, n_threads)
    for iteration in range(n_iterations + 1):
        left = overwriting.matmat(sketch)
        del sketch  # No more than two blocks are kept at a time.
        # A second pass repairs what the first lost to rounding, if the sketch was ill-conditioned.
        for _ in range(2):
            values = orthonormalize(left, n_threads)
            if values[values > 0].min(initial=np.inf) > 0.05 * values[0]:
                break
        if iteration < n_iterations:
            sketch = overwriting.rmatmat(left)
            del left
            orthonormalize(sketch, n_threads)
    right = operator.rmatmat(left)

    values, rotation, whitening = _gram_svd(right, n_threads)
    right = _multiply_tall(right, whitening[:, :k], n_threads)
    extremes = map_row_blocks(
        lambda rows: (right[rows].min(axis=0), right[rows].max(axis=0)), right, n_threads
    )
    signs = component_signs(np.concatenate(extremes).T)
    map_row_blocks(lambda rows: np.multiply(right[rows], signs, out=right[rows]), right, n_threads)
    left = _multiply_tall(left, rotation[:, :k] * (signs * (values[:k] > 0)), n_threads)
    return SvdFactors(left, values[:k], right)


def orthonormalize(columns: NDArray[np.float32], n_threads: int) -> NDArray[np.float64]:
    """Replace a tall matrix, in place, by its left singular vectors. Return its singular values.

    Values below `RANK_TOLERANCE` become zero, and so do their vectors.
    """
    values, _, whitening = _gram_svd(columns, n_threads)

    def whiten(rows: slice) -> None:
        columns[rows] = columns[rows] @ whitening

    map_row_blocks(whiten, columns, n_threads)
    return values


def map_row_blocks(
    work: Callable[[slice], Result], matrix: np.ndarray, n_threads: int
) -> list[Result]:
    """Return `work(rows)` for each block of rows of a tall matrix, computed on threads.

    The blocks are the same for any `n_threads`. With several, the caller holds BLAS to one thread.
    """
    return run_threads(work, _tall_blocks(matrix), n_threads)


def _tall_blocks(matrix: np.ndarray) -> list[slice]:
    """Cut a matrix into blocks of rows, each of which is much larger than its Gram matrix."""
    n_rows, width = matrix.shape
    n_blocks = N_BLOCKS * max(1, ceil_div(matrix.size, N_BLOCKS * MAX_BLOCK_VALUES))
    n_blocks = max(1, min(n_blocks, matrix.size // max(MIN_BLOCK_VALUES, 4 * width**2)))
    return row_blocks(n_rows, 1, ceil_div(n_rows, n_blocks))


def _fill_randomly(
    sketch: np.ndarray, scales: np.ndarray | None, rng: np.random.Generator, n_threads: int
) -> None:
    """Fill a matrix uniformly from -0.5 to 0.5, times each row's scale.

    The first block of rows draws from `rng`, and each other one from a generator that `rng` seeds.
    """
    starts = [rows.start for rows in _tall_blocks(sketch)[1:]]
    seeds = dict(zip(starts, rng.integers(2**63, size=len(starts)).tolist(), strict=True))

    def fill(rows: slice) -> None:
        generator = np.random.default_rng(seeds[rows.start]) if rows.start else rng
        block = generator.random(dtype=np.float32, out=sketch[rows])
        block -= 0.5
        if scales is not None:
            block *= scales[rows, None]

    map_row_blocks(fill, sketch, n_threads)


def _gram_svd(
    columns: NDArray[np.float32], n_threads: int
) -> tuple[NDArray[np.float64], NDArray[np.float32], NDArray[np.float32]]:
    """Return a tall matrix's singular values, its right vectors, and their quotient.

    The matrix times that quotient gives its left vectors. Values below `RANK_TOLERANCE` become
    zero, and so do their columns of the quotient.
    """
    grams = map_row_blocks(lambda rows: columns[rows].T @ columns[rows], columns, n_threads)
    squares, vectors = np.linalg.eigh(sum_in_float64(grams))
    values = np.sqrt(squares.clip(0))[::-1]
    vectors = vectors[:, ::-1]
    values = values * (values > RANK_TOLERANCE * values[0])
    whitening = vectors / np.where(values > 0, values, np.inf)
    return values, vectors.astype(np.float32), whitening.astype(np.float32)


def sum_in_float64(parts: list[np.ndarray]) -> NDArray[np.float64]:
    """Return the sum of some arrays. Unlike `np.sum`, this does not first copy them all."""
    total = np.zeros(parts[0].shape)
    for part in parts:
        total += part
    return total


def _multiply_tall(tall: np.ndarray, small: np.ndarray, n_threads: int) -> NDArray[np.float32]:
    """Return `tall @ small` as a new matrix."""
    small = np.ascontiguousarray(small, np.float32)
    product = np.empty((len(tall), small.shape[1]), np.float32)
    map_row_blocks(lambda rows: np.matmul(tall[rows], small, out=product[rows]), tall, n_threads)
    return product


@dataclass(frozen=True)
class _CenteredOperator:
    """A dense or sparse matrix less its column means, which are subtracted after each product."""

    matrix: DenseOrCsr
    mean: NDArray[np.float32]

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def matmat(self, block: np.ndarray) -> np.ndarray:
        return self.matrix @ block - self.mean @ block

    def rmatmat(self, block: np.ndarray) -> np.ndarray:
        return self.matrix.T @ block - np.outer(self.mean, block.sum(axis=0))


def principal_scores(points: DenseOrCsr, k: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return the approximate coordinates of float32 rows along their first `k` principal axes.

    An axis below `RANK_TOLERANCE` gives zeros, so this suits only a start that gets noise anyway.
    """
    mean = np.asarray(points.mean(axis=0), np.float32).ravel()
    left, values, _ = randomized_svd(_CenteredOperator(points, mean), k, n_iterations=2, rng=rng)
    return left * values.astype(np.float32)
