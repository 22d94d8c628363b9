"""The randomized truncated SVD of a linear operator, in float32 (Halko et al. 2011)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import padded_rows, row_blocks
from fastvec.linalg.components import component_signs
from fastvec.linalg.operators import LinearOperator
from fastvec.linalg.sparse import DenseOrCsr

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
    start_scales: NDArray[np.float32] | None = None,
) -> SvdFactors:
    """Return the `k` largest singular triplets, after `n_iterations` of the power method.

    The operator gets blocks whose rows fill whole cache lines, and may overwrite them. The result
    is exact once the sketch is as wide as the matrix's rank. `start_scales` is a column of factors
    for the rows of the random start, to favour the columns that matter most.
    """
    shape = operator.shape
    sketch = padded_rows(shape[1], min(k + OVERSAMPLING, max(k, min(shape))))
    rng.random(dtype=np.float32, out=sketch)
    sketch -= 0.5
    if start_scales is not None:
        sketch *= start_scales
    for _ in range(n_iterations + 1):
        left = operator.matmat(sketch)
        # A second pass repairs what the first lost to rounding, if the sketch was ill-conditioned.
        for _ in range(2):
            values = orthonormalize(left)[0]
            if values[values > 0].min(initial=np.inf) > 0.05 * values[0]:
                break
        sketch = operator.rmatmat(left.copy())
        values, rotation = orthonormalize(sketch)
    left = left @ rotation[:, :k]
    right = np.ascontiguousarray(sketch[:, :k])
    signs = component_signs(right.T)
    return SvdFactors(left * (signs * (values[:k] > 0)), values[:k], right * signs)


def orthonormalize(columns: NDArray[np.float32]) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Replace a tall matrix, in place, by its left singular vectors.

    Return its singular values and right vectors. Values below `RANK_TOLERANCE` become zero, and so
    do their left vectors.
    """
    blocks = row_blocks(len(columns), columns.shape[1], 1 << 20)
    gram = np.sum([columns[rows].T @ columns[rows] for rows in blocks], axis=0, dtype=np.float64)
    squares, vectors = np.linalg.eigh(gram)
    values = np.sqrt(squares.clip(0))[::-1]
    vectors = vectors[:, ::-1]
    values = values * (values > RANK_TOLERANCE * values[0])
    whitening = (vectors / np.where(values > 0, values, np.inf)).astype(np.float32)
    for rows in blocks:
        columns[rows] = columns[rows] @ whitening
    return values, vectors.astype(np.float32)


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
