"""Small singular values beside huge ones, for a matrix that is known only by its products."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from fastvec.core.memory import row_blocks
from fastvec.linalg.data_operator import DataOperator
from fastvec.linalg.eigen import Eigenpairs, lanczos
from fastvec.linalg.operators import LinearOperator, SymmetricOperator
from fastvec.linalg.spectrum import EPS, SQUARED_RANGE, Axes, unsquared_svd, without_noise

LOCKED_RANGE = 1e-6  # of a round's largest eigenvalue; vectors above it are accurate to 1e-10


@dataclass(frozen=True)
class DeflatedGram(SymmetricOperator):
    """`P @ A.T @ A @ P`, where `P` projects out the orthonormal columns of `locked`."""

    operator: LinearOperator
    locked: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.locked), len(self.locked)

    def project_out(self, block: np.ndarray) -> np.ndarray:
        for _ in range(2):  # The second pass removes the rounding error of the first.
            block = block - self.locked @ (self.locked.T @ block)
        return block

    def matmat(self, block: np.ndarray) -> np.ndarray:
        image = self.operator.matmat(self.project_out(block))
        return self.project_out(self.operator.rmatmat(image))


def deflated_axes(matrix: DataOperator, found: Eigenpairs, tol: float) -> Axes:
    """Redo a Lanczos solve whose last values were lost in the rounding of its first.

    Each round locks the vectors that are accurate, and solves again across them. They are projected
    out before the product as well as after, so the huge values never enter its sums.
    """
    n, d = matrix.data.shape
    k = len(found.values)
    sizes = matrix.column_squares
    error = 16 * max(n, d) * EPS**2
    empty = error * sizes[sizes > 0].min(initial=sizes.max())  # no column can resolve less
    values, vectors = found
    if n < d:
        vectors = matrix.rmatmat(vectors)
    locked = np.zeros((d, 0))
    deflated = DeflatedGram(matrix, locked)
    while locked.shape[1] < k and values[0] > empty:
        # One step of the power method takes the smaller directions out of the accurate vectors.
        accurate = vectors[:, values >= LOCKED_RANGE * values[0]]
        accurate = deflated.matmat(accurate / np.linalg.norm(accurate, axis=0)) / values[0]
        # The second pass checks that the vectors lie across the locked ones. Those that are only
        # rounding may collapse in either pass, and then nothing is left to find.
        for least in LOCKED_RANGE / 2, 0.5:
            accurate = _orthonormal_prefix(deflated.project_out(accurate), least)
        if not accurate.size:
            break
        locked = np.hstack([locked, accurate])
        deflated = DeflatedGram(matrix, locked)
        if n_missing := k - locked.shape[1]:
            atol = max(empty, _rounding_of(deflated))
            values, vectors = lanczos(
                deflated, n_missing, np.float64, matrix.n_threads, tol, atol=atol
            )
    squares = np.zeros(k)
    if rank := locked.shape[1]:  # Rayleigh-Ritz, unsquared
        squares[:rank], rotation, _ = unsquared_svd(matrix.matmat(locked))
        locked = locked @ rotation.T
        deflated = DeflatedGram(matrix, locked)
    if rank < k:  # any other directions will do for the axes without variance
        others = deflated.project_out(np.random.default_rng(0).standard_normal((d, k - rank)))
        locked = np.hstack([locked, np.linalg.qr(others)[0]])
    rest = max(0.0, float(sizes.sum() - squares.sum()))
    axes = Axes(squares, locked.T, rest, matrix.mean, matrix.spreads)
    return without_noise(axes, np.maximum(error * (sizes @ locked**2), empty))


def _orthonormal_prefix(columns: np.ndarray, least: float) -> np.ndarray:
    """Orthonormalise the columns before the first that adds a length of less than `least`.

    Dividing by the triangle of a QR only mixes columns, so tiny entries keep their digits.
    """
    triangle = np.linalg.qr(columns, "r")
    count = int(np.cumprod(abs(np.diagonal(triangle)) > least).sum())
    return columns[:, :count] @ np.linalg.inv(np.asarray(triangle)[:count, :count])


def _rounding_of(operator: LinearOperator) -> float:
    """Return about the largest error of a product with a unit vector, which no residual can beat.

    Scaling a vector changes only the rounding of its product.
    """
    vector = np.random.default_rng(0).standard_normal((operator.shape[1], 1))
    images = operator.matmat(vector * [1, 3])
    return 4 * float(scipy.linalg.norm(images[:, 0] - images[:, 1] / 3))


def residual_squares(matrix: DataOperator, axes: Axes) -> float:
    """Return the sum of squares across the axes, where the total less theirs would cancel.

    It is taken column by column. The columns that the axes explain almost wholly are subtracted
    from their projections entry by entry.
    """
    if not axes.squares.any():
        return 0.0
    basis = np.linalg.qr(matrix.matmat(axes.components[axes.squares > 0].T))[0]
    loadings = matrix.rmatmat(basis)
    sizes = matrix.column_squares
    rests = sizes - np.einsum("ij,ij->i", loadings, loadings)
    cancelled = np.flatnonzero(rests < SQUARED_RANGE * sizes)
    rests[cancelled] = 0
    for rows in row_blocks(len(basis), len(cancelled)):
        gaps = matrix.dense_rows(rows, cancelled) - basis[rows] @ loadings[cancelled].T
        rests[cancelled] += np.einsum("ij,ij->j", gaps, gaps)
    return float(rests[rests > 16 * max(matrix.data.shape) * EPS**2 * sizes].sum())
