"""Random projections, which keep distances without looking at the data."""

from __future__ import annotations

import math
import warnings
from typing import ClassVar

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.exceptions import DataDimensionalityWarning

from fastvec.base import schema
from fastvec.base.inputs import Matrix
from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory
from fastvec.core.random import Seed, draw_seed
from fastvec.core.threads import blas_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.matmul import FloatType, project, result_dtype
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.projection.random_matrix import random_matrix
from fastvec.reduce.projection.sign_matrix import MAX_WIDTH, MIN_STRIP_ROWS, SignMatrix
from fastvec.reduce.reducer import Reducer

BYTES_PER_NAME = 100  # a string, and its places in a list and an array
MIN_AUTO_ENTRIES = 4  # for each feature, with density="auto"
PROJECTION_DOCS = {
    "n_components": """
        n_components : int or "auto", default "auto"
            The dimension to project to. "auto" is `johnson_lindenstrauss_min_dim` for the number of
            rows and `eps`.
    """,
    "eps": """
        eps : float, default 0.1
            With n_components="auto", squared distances are kept within `1 ± eps` of their own.
    """,
    "compute_inverse_components": """
        compute_inverse_components : bool, default False
            Whether `fit` computes the pseudo-inverse. Otherwise each `inverse_transform` does.
    """,
    "attributes": """
        n_components_ : int
            The dimension that rows are projected to.
        inverse_components_ : ndarray of shape (n_features_in_, n_components_)
            The pseudo-inverse of `components_`, if `compute_inverse_components` asks for it.
    """,
}


def johnson_lindenstrauss_min_dim(n_samples: ArrayLike, *, eps: ArrayLike = 0.1) -> np.ndarray:
    """Return the dimension at which a random projection keeps all distances between rows.

    That is `4 ln n / (eps² / 2 - eps³ / 3)` (Dasgupta and Gupta 2003), rounded down as in
    scikit-learn.

    Parameters
    ----------
    n_samples : int or array of int
        The number of rows.
    eps : float or array of float, default 0.1
        Squared distances stay within `1 ± eps` of their own. It lies between 0 and 1.

    Returns
    -------
    int or ndarray of int
        The dimension, with the shape of the two arguments broadcast together.

    Examples
    --------
    >>> import fastvec as fv
    >>> print(fv.johnson_lindenstrauss_min_dim(1_000_000, eps=0.5))
    663
    """
    n = np.asarray(n_samples, float)
    error = np.asarray(eps, float)
    if not ((error > 0) & (error < 1)).all():
        raise ValueError(f"eps must be above 0 and below 1; got {eps!r}")
    if not ((n >= 1) & np.isfinite(n)).all():
        raise ValueError(f"n_samples must be at least 1; got {n_samples!r}")
    with np.errstate(all="ignore"):
        dimension = 4 * np.log(n) / (error**2 / 2 - error**3 / 3)
    if not (dimension < 2**63).all():
        raise ValueError(f"eps={eps!r} is too small: the dimension would not fit in an integer")
    return dimension.astype(np.int64)


class _RandomProjection(Reducer):
    """Chooses the dimension, and inverts the projection. A subclass draws and applies it."""

    n_components: int | str
    eps: float
    compute_inverse_components: bool
    n_components_: int
    inverse_components_: np.ndarray

    _once_unchecked = ("compute_inverse_components", "dense_output")
    _stored: ClassVar[dict[str, schema.Rule]] = {
        "n_components_": schema.length("k"),
        "inverse_components_": schema.optional(schema.floats("d", "k")),
    }

    def inverse_transform(self, X: Matrix) -> np.ndarray:
        """Return the shortest rows that have these projections.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_components_)
            Projections, as `transform` gives them.

        Returns
        -------
        ndarray of shape (n_samples, n_features_in_)
            The rows, which are always dense.
        """
        X = self._check_scores(X)
        inverse = getattr(self, "inverse_components_", None)
        if inverse is None:
            inverse = self._pseudo_inverse()
        return project(X, inverse.T, self._n_threads)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return a name for each component.

        Parameters
        ----------
        input_features : array of str or None, default None
            If given, they are only checked against the names that `fit` saw.

        Returns
        -------
        ndarray of str
            The name of the class in lower case, followed by each component's number.
        """
        # A sparse projection can have more components than there is memory to name.
        check_fits_memory(BYTES_PER_NAME * self.n_components_, "the names", "lower n_components")
        return super().get_feature_names_out(input_features)

    def _check_options(self) -> None:
        if self.n_components != "auto":
            check_integer("n_components", self.n_components, 1, MAX_WIDTH)
        check_number("eps", self.eps, above=0)
        check_choice("compute_inverse_components", self.compute_inverse_components, [False, True])

    def _fit(self, X: Matrix) -> None:
        n, d = X.shape
        if self.n_components == "auto":
            k = int(johnson_lindenstrauss_min_dim(n, eps=self.eps))
            if not 0 < k <= d:
                raise ValueError(
                    f"eps={self.eps} and n_samples={n} need {k:,} components, and there are "
                    f"n_features={d}; raise eps, or set n_components"
                )
        elif (k := int(self.n_components)) > d:
            message = f"n_components={k} is more than the {d} features, so nothing is reduced"
            warnings.warn(message, DataDimensionalityWarning, stacklevel=2)
        log_info("%s: projecting %d features to %d", type(self).__name__, d, k)
        self.n_components_ = k
        self._draw_projection(d, k, result_dtype(X))
        if self.compute_inverse_components:
            self.inverse_components_ = self._pseudo_inverse()

    def _draw_projection(self, d: int, k: int, dtype: FloatType) -> None:
        """Set the attributes that hold a random map from `d` features to `k`."""
        raise NotImplementedError

    def _pseudo_inverse(self) -> np.ndarray:
        size = 32 * self.n_components_ * self.n_features_in_
        check_fits_memory(size, "the inverse of the projection", "ask for fewer components")
        matrix = self.components_
        with blas_threads(self._n_threads):
            return scipy.linalg.pinv(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_


@fill_docstring(PROJECTION_DOCS)
class GaussianRandomProjection(_RandomProjection):
    """Multiplies dense or sparse rows by a matrix of normal numbers.

    Parameters
    ----------
    {n_components}
    {eps}
    {compute_inverse_components}
    {random_state}
    {n_jobs}

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features_in_)
        Normal numbers of variance `1 / n_components_`.
    {attributes}
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> import numpy as np
    >>> projection = fv.GaussianRandomProjection(eps=0.5, random_state=0)
    >>> projection.fit_transform(np.eye(20, 1000)).shape
    (20, 143)
    """

    components_: np.ndarray

    _stored: ClassVar = {**_RandomProjection._stored, "components_": schema.floats("k", "d")}

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        eps: float = 0.1,
        compute_inverse_components: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.eps = eps
        self.compute_inverse_components = compute_inverse_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _draw_projection(self, d: int, k: int, dtype: FloatType) -> None:
        seed = draw_seed(self.random_state)
        matrix = random_matrix((d, k), k**-0.5, dtype, seed=seed, n_threads=self._n_threads)
        self.components_ = matrix.T

    def _transform(self, X: Matrix) -> np.ndarray:
        return project(X, self.components_.T, self._n_threads)


@fill_docstring(PROJECTION_DOCS)
class SparseRandomProjection(_RandomProjection):
    """Adds each feature, with random signs, to a few components (Kane and Nelson 2014).

    Each feature goes to the same number of components, so none is lost, and short texts keep their
    distances too.

    Parameters
    ----------
    {n_components}
    density : float or "auto", default "auto"
        The share of the components that a feature goes to. "auto" takes half the square root of
        their number, and at least four.
    {eps}
    dense_output : bool, default False
        Whether to return an array for sparse input too. Dense input always gives one.
    {compute_inverse_components}
    {random_state}
    {n_jobs}

    Attributes
    ----------
    components_ : sparse matrix of shape (n_components_, n_features_in_)
        The projection. Each column has a length of 1.
    density_ : float
        The share of its entries that are not zero.
    {attributes}
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> from scipy.sparse import eye_array
    >>> projection = fv.SparseRandomProjection(100, random_state=0)
    >>> projected = projection.fit_transform(eye_array(20, 1000))
    >>> projected.shape, projected.nnz, projection.density_
    ((20, 100), 100, 0.05)
    """

    _stored: ClassVar = {
        **_RandomProjection._stored,
        "_codes": schema.array("d", None, kinds="i"),  # of a `SignMatrix`
        "_dtype": schema.plain(type),  # of `components_`
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        density: float | str = "auto",
        eps: float = 0.1,
        dense_output: bool = False,
        compute_inverse_components: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.density = density
        self.eps = eps
        self.dense_output = dense_output
        self.compute_inverse_components = compute_inverse_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def components_(self) -> scipy.sparse.csr_matrix:
        """The projection as a sparse matrix, which is built on each use."""
        rows = self._sign_matrix.to_sparse_rows(self._dtype)
        return scipy.sparse.csr_matrix(rows.transpose().to_scipy())

    @property
    def density_(self) -> float:
        """The share of the projection's entries that are not zero."""
        return self._sign_matrix.per_row / self.n_components_

    @property
    def _sign_matrix(self) -> SignMatrix:
        return SignMatrix(self._codes, self.n_components_)

    def _check_options(self) -> None:
        super()._check_options()
        if self.density != "auto":
            check_number("density", self.density, above=0, high=1)
        check_choice("dense_output", self.dense_output, [False, True])

    def _draw_projection(self, d: int, k: int, dtype: FloatType) -> None:
        if self.density == "auto":
            per_feature = min(k, max(MIN_AUTO_ENTRIES, math.ceil(k**0.5 / 2)))
        else:
            per_feature = max(1, round(float(self.density) * k))
        self._codes = SignMatrix.draw(d, k, per_feature, draw_seed(self.random_state)).codes
        self._dtype = dtype

    def _transform(self, X: Matrix) -> Matrix:
        dtype = result_dtype(X)
        is_dense = not scipy.sparse.issparse(X)
        if is_dense and len(X) >= MIN_STRIP_ROWS:
            return self._sign_matrix.multiply_dense(X, self._n_threads)
        # A few dense rows go the sparse way, which need not transpose the projection.
        csr = scipy.sparse.csr_array(X.astype(dtype)) if is_dense else X
        rows = SparseRows.from_scipy(csr, dtype, canonical=False)
        if is_dense or self.dense_output:
            return self._sign_matrix.multiply_to_dense(rows, self._n_threads)
        result = self._sign_matrix.multiply_to_sparse(rows, self._n_threads).to_scipy()
        return scipy.sparse.csr_matrix(result) if scipy.sparse.isspmatrix(X) else result

    def _check_stored(self) -> None:
        super()._check_stored()
        codes = self._codes
        if codes.dtype != np.int32 or self._dtype not in (np.float32, np.float64):
            raise ValueError("its projection has the wrong type")
        are_in_range = 0 <= codes.min() <= codes.max() < 2 * self.n_components_ <= 2 * MAX_WIDTH
        if len(codes) != self.n_features_in_ or not are_in_range:
            raise ValueError("its projection has an entry outside its shape")
