"""Small singular values beside huge ones, found by Lanczos with the large axes projected out."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from fastvec.core.memory import row_blocks
from fastvec.linalg.data_operator import DataOperator
from fastvec.linalg.eigen import Eigenpairs, lanczos
from fastvec.linalg.operators import LinearOperator, SymmetricOperator
from fastvec.linalg.spectrum import (
    MIN_EIGENVALUE_RATIO,
    PrincipalAxes,
    accurate_svd,
    svd_noise_ratio,
    zero_below_noise,
)

# An eigenvector is accurate to 1e-10 if its eigenvalue is this share of a solve's largest.
MIN_LOCKED_RATIO = 1e-6


@dataclass(frozen=True)
class DeflatedGram(SymmetricOperator):
    """`P @ A.T @ A @ P`, where `P` projects out the orthonormal columns of `locked`.

    They are projected out before the product as well as after, so that the huge values along them
    never enter its sums.
    """

    operator: LinearOperator
    locked: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.locked), len(self.locked)

    def matmat(self, block: np.ndarray) -> np.ndarray:
        image = self.operator.matmat(project_out(block, self.locked))
        return project_out(self.operator.rmatmat(image), self.locked)


def project_out(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the columns of `block` less their projection on the orthonormal columns of `basis`."""
    for _ in range(2):  # The second pass removes the rounding error of the first.
        block = block - basis @ (basis.T @ block)
    return block


def axes_by_deflation(operator: DataOperator, first_solve: Eigenpairs, tol: float) -> PrincipalAxes:
    """Redo a Lanczos solve whose last eigenvalues were lost in the rounding of its first.

    `first_solve` holds the eigenpairs of the smaller Gram matrix. Each round locks the vectors that
    are accurate, and runs Lanczos again with all the locked vectors projected out.
    """
    n, d = operator.shape
    k = len(first_solve.values)
    squares = operator.column_squares
    noise_ratio = svd_noise_ratio(operator.shape)
    # Not even the smallest column can resolve an eigenvalue below this.
    min_noise = noise_ratio * squares[squares > 0].min(initial=squares.max())
    values, vectors = first_solve
    if n < d:
        vectors = operator.rmatmat(vectors)
    locked = np.zeros((d, 0))
    while locked.shape[1] < k and values[0] > min_noise:
        accurate = vectors[:, values >= MIN_LOCKED_RATIO * values[0]]
        accurate = accurate / np.linalg.norm(accurate, axis=0)
        # One step of the power method takes the smaller directions out of the accurate vectors.
        accurate = DeflatedGram(operator, locked).matmat(accurate) / values[0]
        # The second pass checks that the vectors are orthogonal to the locked ones. Vectors of mere
        # rounding error may collapse in either pass, and then nothing is left to find.
        for min_length in MIN_LOCKED_RATIO / 2, 0.5:
            accurate = _orthonormal_prefix(project_out(accurate, locked), min_length)
        if not accurate.size:
            break
        locked = np.hstack([locked, accurate])
        if n_missing := k - locked.shape[1]:
            gram = DeflatedGram(operator, locked)
            atol = max(min_noise, _product_error(gram))
            values, vectors = lanczos(
                gram, n_missing, np.float64, operator.n_threads, tol, atol=atol
            )

    eigenvalues = np.zeros(k)
    if rank := locked.shape[1]:
        # The Rayleigh-Ritz step takes an SVD, since a Gram matrix would lose the small values.
        eigenvalues[:rank], rotation, _ = accurate_svd(operator.matmat(locked))
        locked = locked @ rotation.T
    if rank < k:  # Any orthogonal directions will do for the axes without variance.
        others = project_out(np.random.default_rng(0).standard_normal((d, k - rank)), locked)
        locked = np.hstack([locked, np.linalg.qr(others)[0]])
    residual = max(0.0, float(squares.sum() - eigenvalues.sum()))
    axes = PrincipalAxes(eigenvalues, locked.T, residual, operator.mean, operator.column_scatter)
    return zero_below_noise(axes, np.maximum(noise_ratio * (squares @ locked**2), min_noise))


def _orthonormal_prefix(columns: np.ndarray, min_length: float) -> np.ndarray:
    """Orthonormalise the columns before the first that adds a length of less than `min_length`.

    Dividing by the triangle of a QR only mixes columns, so tiny entries keep their digits.
    """
    triangle = np.asarray(np.linalg.qr(columns, "r"))
    count = int(np.cumprod(abs(np.diagonal(triangle)) > min_length).sum())
    return columns[:, :count] @ np.linalg.inv(triangle[:count, :count])


def _product_error(operator: LinearOperator) -> float:
    """Estimate the largest rounding error of a product with a unit vector. No residual can be less.

    It compares the products of a vector and of three times that vector, which differ only in their
    rounding.
    """
    vector = np.random.default_rng(0).standard_normal((operator.shape[1], 1))
    images = operator.matmat(vector * [1, 3])
    return 4 * float(scipy.linalg.norm(images[:, 0] - images[:, 1] / 3))


def accurate_residual(operator: DataOperator, axes: PrincipalAxes) -> float:
    """Return the sum of squares that the axes leave, where the total less theirs would cancel.

    It is taken column by column. The columns that the axes explain almost wholly are subtracted
    from their projections entry by entry.
    """
    if not axes.eigenvalues.any():
        return 0.0
    basis = np.linalg.qr(operator.matmat(axes.components[axes.eigenvalues > 0].T))[0]
    loadings = operator.rmatmat(basis)
    squares = operator.column_squares
    residuals = squares - np.einsum("ij,ij->i", loadings, loadings)
    explained = np.flatnonzero(residuals < MIN_EIGENVALUE_RATIO * squares)
    residuals[explained] = 0
    for rows in row_blocks(len(basis), len(explained)):
        errors = operator.submatrix(rows, explained) - basis[rows] @ loadings[explained].T
        residuals[explained] += np.einsum("ij,ij->j", errors, errors)
    return float(residuals[residuals > svd_noise_ratio(operator.shape) * squares].sum())
