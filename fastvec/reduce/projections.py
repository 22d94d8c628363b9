"""Random projections, which keep distances without looking at the data."""

import math
import warnings
from typing import Any, ClassVar

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.exceptions import DataDimensionalityWarning

from fastvec._native import scatter, sparse
from fastvec.core import stored
from fastvec.core.checks import check_integer, check_number
from fastvec.core.memory import check_fits, row_blocks
from fastvec.core.products import CACHED, FloatType, empty_result, float_type, project
from fastvec.core.sparse import SparseRows, balanced_ranges
from fastvec.core.threads import map_threads, run_threads
from fastvec.reduce.randomness import random_matrix, seed_of
from fastvec.reduce.reducer import Reducer

MAX_COMPONENTS = 2**30 - 1  # a code holds a column and a sign in 31 bits
FEWEST_ENTRIES = 4  # for each feature, by default
JOB_ADDITIONS = 1 << 21
STRIP = 64  # dense rows that are multiplied together
STRIPS_PER_JOB = 16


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
    _stored: ClassVar[dict[str, stored.Rule]] = {
        "n_components_": stored.length("k"),
        "inverse_components_": stored.optional(stored.floats("d", "k")),
    }

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the shortest rows that have these projections."""
        X = self._scores(X)
        inverse = getattr(self, "inverse_components_", None)
        return project(X, (self._invert() if inverse is None else inverse).T, self._n_threads)

    def _check_options(self) -> None:
        if self.n_components != "auto":
            check_integer("n_components", self.n_components, 1, MAX_COMPONENTS)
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
        self._draw(d, k, float_type(X))
        if self.compute_inverse_components:
            self.inverse_components_ = self._invert()

    def _draw(self, d: int, k: int, dtype: FloatType) -> None:
        raise NotImplementedError

    def _invert(self) -> np.ndarray:
        size = 32 * self.n_components_ * self.n_features_in_
        check_fits(size, "the inverse of the projection", "ask for fewer components")
        matrix = self.components_
        return scipy.linalg.pinv(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_


class GaussianRandomProjection(_Projection):
    """Multiplies by a matrix of normal numbers of variance `1 / n_components`.

    Parameters:
        n_components: a number, or "auto" for `johnson_lindenstrauss_min_dim` of the rows and `eps`.
        compute_inverse_components: keep the pseudo-inverse that `inverse_transform` needs.
    """

    _kind = "GaussianRandomProjection"
    _stored: ClassVar = {**_Projection._stored, "components_": stored.floats("k", "d")}

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        eps: float = 0.1,
        compute_inverse_components: bool = False,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.eps = eps
        self.compute_inverse_components = compute_inverse_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _draw(self, d: int, k: int, dtype: FloatType) -> None:
        seed = seed_of(self.random_state)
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

    _kind = "SparseRandomProjection"
    _stored: ClassVar = {
        **_Projection._stored,
        "_codes": stored.array("d", None, kinds="i"),  # as the kernel describes them
        "_dtype": stored.plain(type),
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        density: float | str = "auto",
        eps: float = 0.1,
        dense_output: bool = False,
        compute_inverse_components: bool = False,
        random_state: Any = None,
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
        return scipy.sparse.csr_matrix(self._by_feature(self._dtype).transposed().to_scipy())

    @property
    def density_(self) -> float:
        return self._codes.shape[1] / self.n_components_

    def _check_options(self) -> None:
        super()._check_options()
        if self.density != "auto":
            check_number("density", self.density, above=0, high=1)

    def _draw(self, d: int, k: int, dtype: FloatType) -> None:
        if self.density == "auto":
            count = min(k, max(FEWEST_ENTRIES, math.ceil(k**0.5 / 2)))
        else:
            count = max(1, round(float(self.density) * k))
        check_fits(16 * d * count, "the projection", "lower n_components or density")
        # A feature has one entry in each of `count` runs of the components.
        edges = (2 * (np.arange(count + 1) * k // count)).astype(np.uint32)
        codes = np.random.default_rng(seed_of(self.random_state)).integers(
            2**32, size=(d, count), dtype=np.uint32
        )
        codes %= np.diff(edges)
        codes += edges[:-1]
        self._codes, self._dtype = codes.view(np.int32), dtype

    def _by_feature(self, dtype: FloatType) -> SparseRows:
        (d, count), codes = self._codes.shape, self._codes.ravel()
        values = (np.array([1, -1]) * count**-0.5).astype(dtype)[codes & 1]
        return SparseRows(np.arange(d + 1) * count, codes >> 1, values, self.n_components_)

    def _transform(self, X: Any) -> Any:
        dtype, is_dense = float_type(X), not scipy.sparse.issparse(X)
        if is_dense and len(X) >= STRIP // 4:
            return self._transform_dense(X)
        given = scipy.sparse.csr_array(X.astype(dtype)) if is_dense else X
        rows = SparseRows.from_scipy(given, dtype, canonical=False)
        if is_dense or self.dense_output:
            return self._scatter_dense(rows)
        result = self._scatter_sparse(rows).to_scipy()
        return scipy.sparse.csr_matrix(result) if scipy.sparse.isspmatrix(X) else result

    def _transform_dense(self, X: np.ndarray) -> np.ndarray:
        """Turn strips of rows on their side, so that an entry adds whole vectors."""
        (n, d), dtype = X.shape, float_type(X)
        matrix, result = (
            self._by_feature(dtype).transposed(),
            empty_result(n, self.n_components_, dtype),
        )
        height = STRIP if STRIP * d <= CACHED else STRIP // 4

        def work(strips: list[slice]) -> None:
            for rows in strips:
                strip = np.ascontiguousarray(X[rows].T, dtype)
                sums = np.empty((self.n_components_, strip.shape[1]), dtype)
                sparse.multiply(matrix.row_starts, matrix.columns, matrix.values, strip, sums)
                result[rows] = sums.T

        strips = row_blocks(n, 1, height)
        run_threads(
            work, [strips[s] for s in row_blocks(len(strips), 1, STRIPS_PER_JOB)], self._n_threads
        )
        return result

    def _jobs(self, rows: SparseRows) -> list[slice]:
        work = rows.row_starts * self._codes.shape[1]
        return balanced_ranges(
            work + np.arange(len(work)) * (self.n_components_ // 4), JOB_ADDITIONS
        )

    def _run(self, kernel: Any, rows: SparseRows, part: slice, *results: np.ndarray) -> None:
        starts, scale = rows.row_starts[part.start : part.stop + 1], self._codes.shape[1] ** -0.5
        slots = np.zeros(2 * self.n_components_, rows.values.dtype)
        kernel(starts, rows.columns, rows.values, self._codes, scale, slots, *results)

    def _scatter_dense(self, rows: SparseRows) -> np.ndarray:
        result = empty_result(rows.shape[0], self.n_components_, rows.values.dtype)

        def work(part: slice) -> None:
            self._run(scatter.to_dense, rows, part, result[part])

        run_threads(work, self._jobs(rows), self._n_threads)
        return result

    def _scatter_sparse(self, rows: SparseRows) -> SparseRows:
        k, dtype = self.n_components_, rows.values.dtype
        most = np.minimum(np.diff(rows.row_starts) * self._codes.shape[1], k)
        size = int(most.sum())
        check_fits(size * (4 + dtype.itemsize), "the result", "pass fewer rows at a time")
        starts = np.zeros(len(most) + 1, np.int64)
        columns, values = np.empty(size, np.int32), np.empty(size, dtype)

        def work(_: None, part: slice) -> tuple[Any, ...]:
            room = most[part].sum() + 1
            found = (
                np.empty(len(most[part]), np.int64),
                np.empty(room, np.int32),
                np.empty(room, dtype),
            )
            self._run(scatter.to_sparse, rows, part, *found)
            return part, *found

        with map_threads(work, self._jobs(rows), [None] * self._n_threads) as results:
            for part, ends, found_columns, found_values in results:
                start, count = starts[part.start], ends[-1]
                starts[part.start + 1 : part.stop + 1] = start + ends
                columns[start : start + count] = found_columns[:count]
                values[start : start + count] = found_values[:count]
        for array in columns, values:
            array.resize(starts[-1], refcheck=False)
        return SparseRows(starts, columns, values, k)

    def _check_stored(self) -> None:
        super()._check_stored()
        codes, k = self._codes, self.n_components_
        if codes.dtype != np.int32 or self._dtype not in (np.float32, np.float64):
            raise ValueError("its projection has the wrong type")
        if (
            len(codes) != self.n_features_in_
            or not 0 <= codes.min() <= codes.max() < 2 * k <= 2 * MAX_COMPONENTS
        ):
            raise ValueError("its projection has an entry outside its shape")
