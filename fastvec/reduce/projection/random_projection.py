"""Random projections, which keep distances without looking at the data."""

import math
import warnings
from typing import Any, ClassVar

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.exceptions import DataDimensionalityWarning

from fastvec.base import schema
from fastvec.core.memory import check_fits_memory
from fastvec.core.random import Seed, draw_seed
from fastvec.core.threads import blas_threads
from fastvec.core.validation import check_integer, check_number
from fastvec.linalg.matmul import FloatType, project, result_dtype
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.projection.sign_matrix import MAX_WIDTH, STRIP, SignMatrix
from fastvec.reduce.randomness import random_matrix
from fastvec.reduce.reducer import Reducer

NAME_BYTES = 100  # a string, and its places in a list and an array
FEWEST_ENTRIES = 4  # for each feature, by default


def johnson_lindenstrauss_min_dim(n_samples: ArrayLike, *, eps: ArrayLike = 0.1) -> Any:
    """Return the dimension that keeps all squared distances within `1 ± eps` of their own.

    That is `4 ln n / (eps² / 2 - eps³ / 3)` (Dasgupta and Gupta 2003), rounded down as in
    scikit-learn. Either argument may be an array.
    """
    n, error = np.asarray(n_samples, float), np.asarray(eps, float)
    if not ((error > 0) & (error < 1)).all():
        raise ValueError(f"eps must be above 0 and below 1; got {eps!r}")
    if not ((n >= 1) & np.isfinite(n)).all():
        raise ValueError(f"n_samples must be at least 1; got {n_samples!r}")
    with np.errstate(all="ignore"):
        dimension = 4 * np.log(n) / (error**2 / 2 - error**3 / 3)
    if not (dimension < 2**63).all():
        raise ValueError(f"eps={eps!r} is too small: the dimension would not fit in an integer")
    return dimension.astype(np.int64)


class _Projection(Reducer):
    n_components: int | str
    eps: float
    compute_inverse_components: bool
    _stored: ClassVar[dict[str, schema.Rule]] = {
        "n_components_": schema.length("k"),
        "inverse_components_": schema.optional(schema.floats("d", "k")),
    }

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the shortest rows that have these projections."""
        X = self._scores(X)
        inverse = getattr(self, "inverse_components_", None)
        return project(X, (self._invert() if inverse is None else inverse).T, self._n_threads)

    def _check_options(self) -> None:
        if self.n_components != "auto":
            check_integer("n_components", self.n_components, 1, MAX_WIDTH)
        check_number("eps", self.eps, above=0, high=1)

    def _fit(self, X: Any) -> None:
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
        self.n_components_ = k
        self._draw(d, k, result_dtype(X))
        if self.compute_inverse_components:
            self.inverse_components_ = self._invert()

    def _draw(self, d: int, k: int, dtype: FloatType) -> None:
        raise NotImplementedError

    def _invert(self) -> np.ndarray:
        size = 32 * self.n_components_ * self.n_features_in_
        check_fits_memory(size, "the inverse of the projection", "ask for fewer components")
        matrix = self.components_
        with blas_threads(self._n_threads):
            return scipy.linalg.pinv(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return a name for each component. A sparse projection can have too many to name."""
        self._check_fitted()
        check_fits_memory(NAME_BYTES * self.n_components_, "the names", "lower n_components")
        return super().get_feature_names_out(input_features)


class GaussianRandomProjection(_Projection):
    """Multiplies by a matrix of normal numbers of variance `1 / n_components`.

    Parameters:
        n_components: a number, or "auto" for `johnson_lindenstrauss_min_dim` of the rows and `eps`.
        compute_inverse_components: keep the pseudo-inverse that `inverse_transform` needs.
    """

    _stored: ClassVar = {**_Projection._stored, "components_": schema.floats("k", "d")}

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

    def _draw(self, d: int, k: int, dtype: FloatType) -> None:
        seed = draw_seed(self.random_state)
        self.components_ = random_matrix((d, k), k**-0.5, dtype, seed, self._n_threads).T

    def _transform(self, X: Any) -> np.ndarray:
        return project(X, self.components_.T, self._n_threads)


class SparseRandomProjection(_Projection):
    """Adds each feature, with random signs, to a few components (Kane and Nelson 2014).

    Each feature goes to the same number of them, so none is lost and short texts keep their
    distances too. It takes `GaussianRandomProjection`'s options, and:

    Parameters:
        density: the share of the components that a feature goes to. "auto" takes half the square
            root of their number, and at least four.
        dense_output: return an array for sparse input too.
    """

    _stored: ClassVar = {
        **_Projection._stored,
        "_codes": schema.array("d", None, kinds="i"),  # of a `SignMatrix`
        "_dtype": schema.plain(type),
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
    def components_(self) -> Any:
        return scipy.sparse.csr_matrix(self._signs.to_rows(self._dtype).transpose().to_scipy())

    @property
    def density_(self) -> float:
        return self._signs.per_row / self.n_components_

    def _check_options(self) -> None:
        super()._check_options()
        if self.density != "auto":
            check_number("density", self.density, above=0, high=1)

    def _draw(self, d: int, k: int, dtype: FloatType) -> None:
        if self.density == "auto":
            count = min(k, max(FEWEST_ENTRIES, math.ceil(k**0.5 / 2)))
        else:
            count = max(1, round(float(self.density) * k))
        self._codes = SignMatrix.draw(d, k, count, draw_seed(self.random_state)).codes
        self._dtype = dtype

    @property
    def _signs(self) -> SignMatrix:
        return SignMatrix(self._codes, self.n_components_)

    def _transform(self, X: Any) -> Any:
        dtype, is_dense = result_dtype(X), not scipy.sparse.issparse(X)
        if is_dense and len(X) >= STRIP // 4:
            return self._signs.multiply_dense(X, self._n_threads)
        given = scipy.sparse.csr_array(X.astype(dtype)) if is_dense else X
        rows = SparseRows.from_scipy(given, dtype, canonical=False)
        if is_dense or self.dense_output:
            return self._signs.multiply_to_dense(rows, self._n_threads)
        result = self._signs.multiply_to_sparse(rows, self._n_threads).to_scipy()
        return scipy.sparse.csr_matrix(result) if scipy.sparse.isspmatrix(X) else result

    def _check_stored(self) -> None:
        super()._check_stored()
        codes, k = self._codes, self.n_components_
        if codes.dtype != np.int32 or self._dtype not in (np.float32, np.float64):
            raise ValueError("its projection has the wrong type")
        if (
            len(codes) != self.n_features_in_
            or not 0 <= codes.min() <= codes.max() < 2 * k <= 2 * MAX_WIDTH
        ):
            raise ValueError("its projection has an entry outside its shape")
