"""k-means clustering, with the interface of scikit-learn's class."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_array

from fastvec.base import schema
from fastvec.base.inputs import Matrix, as_rows, check_finite, check_rows
from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory
from fastvec.core.progress import progress_bar
from fastvec.core.random import Seed, make_generator, make_legacy_generator
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.distributed.arrays import is_dask_array
from fastvec.linalg.matmul import result_dtype
from fastvec.reduce.reducer import REDUCER_ENTRIES, Reducer
from fastvec.search.clustering.protocols import Clustering, Points
from fastvec.search.clustering.rows import (
    as_points,
    distances,
    has_direction,
    nearest_directly,
    prepare_rows,
)
from fastvec.search.lloyd import kmeans_plus_plus, run_lloyd

if TYPE_CHECKING:
    from typing_extensions import Self

AUTO_RUNS = 10  # from random rows or from a function, as in scikit-learn
SAME_INERTIA = 1e-9  # A later run must lower the inertia by more than this share to be kept.
KMEANS_ENTRIES = {
    "sample_weight": """
        sample_weight : array-like of shape (n_samples,) or None, default None
            How many times each row counts. No weight may be negative.
    """,
    "distances": """
        ndarray of shape (n_samples, n_clusters)
            The Euclidean distance from each row to each centre.
    """,
}


@fill_docstring()
class KMeans(ClusterMixin, Reducer):
    """Splits rows into clusters, so that each row lies close to the mean of its cluster.

    It takes all options of scikit-learn's class. A `random_state` gives the same result on any
    number of threads.

    Parameters
    ----------
    n_clusters : int, default 8
        The number of clusters. If the rows have fewer distinct values, some clusters stay empty,
        with a `ConvergenceWarning`.
    init : "k-means++", "random", array-like or callable, default "k-means++"
        The first centres: rows that lie far apart, random rows, an array with a row for each
        cluster, or the array that `init(X, n_clusters, random_state=generator)` returns.
    n_init : int or "auto", default "auto"
        The number of runs, of which the one with the least inertia is kept. "auto" is 10 for
        "random" or a callable, and otherwise 1.
    max_iter : int, default 300
        The most iterations of a run.
    tol : float, default 1e-4
        Stop when the squared shifts of all centres add up to at most this share of a column's mean
        variance. With 0, a run goes on until no row changes its cluster.
    verbose : int, default 0
        If not 0, show a progress bar.
    {random_state}
    copy_x : bool, default True
        Has no effect, since the rows are never changed.
    algorithm : "lloyd" or "elkan", default "lloyd"
        Has no effect. Both give the same clusters, and bounds like Elkan's are always used.
    spherical : bool, default False
        Whether to cluster by cosine. Every method then scales the rows to unit length, and the
        centres have unit length, so a squared distance is `2 - 2 * cosine`. Rows of zeros get a
        label, but have no weight.
    {n_jobs}

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres: float32 for float32 rows, and otherwise float64.
    labels_ : ndarray of shape (n_samples,)
        The nearest centre of each row.
    inertia_ : float
        The weighted sum of the squared distances from the rows to their centres.
    n_iter_ : int
        The number of iterations of the run that was kept.
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> rows = [[0, 0], [0, 2], [9, 0], [9, 2]]
    >>> model = fv.KMeans(2, random_state=0).fit(rows)
    >>> model.cluster_centers_[model.predict([[1, 1], [7, 3]])]
    array([[0., 1.],
           [9., 1.]])
    >>> model.inertia_
    4.0
    """

    cluster_centers_: np.ndarray
    labels_: np.ndarray
    inertia_: float
    n_iter_: int

    _stored: ClassVar[dict[str, schema.Rule]] = {
        "cluster_centers_": schema.floats("clusters", "d"),
        "labels_": schema.array("rows", kinds="i"),
        "inertia_": schema.plain(float),
        "n_iter_": schema.plain(int),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        spherical: bool = False,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.spherical = spherical
        self.n_jobs = n_jobs

    @fill_docstring(REDUCER_ENTRIES, KMEANS_ENTRIES)
    def fit(self, X: Matrix, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows. An earlier fit is replaced only on success.

        Parameters
        ----------
        {X}
        {ignored_y}
        {sample_weight}

        Returns
        -------
        self
            This estimator.
        """
        with self._fitting():
            X = self._check_rows(X, reset=True)
            k = self.n_clusters
            if X.shape[0] < k:
                raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={k}")
            check_fits_memory(40 * k * X.shape[1], "the centres", "lower n_clusters")
            self._fit_rows(X, sample_weight)
        if (n_used := np.count_nonzero(np.bincount(self.labels_))) < k:
            message = (
                f"Number of distinct clusters ({n_used}) found smaller than n_clusters ({k}); "
                "X may have too few distinct rows"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @fill_docstring(REDUCER_ENTRIES, KMEANS_ENTRIES)
    def fit_predict(
        self, X: Matrix, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Cluster the rows, and return their labels.

        Parameters
        ----------
        {X}
        {ignored_y}
        {sample_weight}

        Returns
        -------
        ndarray of shape (n_samples,)
            `labels_`.
        """
        return self.fit(X, sample_weight=sample_weight).labels_

    @fill_docstring(REDUCER_ENTRIES, KMEANS_ENTRIES)
    def fit_transform(
        self, X: Matrix, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Any:
        """Cluster the rows, and return their distances to the centres, as `transform` does.

        Parameters
        ----------
        {X}
        {ignored_y}
        {sample_weight}

        Returns
        -------
        {distances}
        """
        return self.fit(X, sample_weight=sample_weight).transform(X)

    @fill_docstring(REDUCER_ENTRIES)
    def predict(self, X: Matrix) -> np.ndarray:
        """Return the nearest centre of each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            Rows of `cluster_centers_`. Of equally near centres, the first is given.
        """
        X = self._new_rows(X)
        labels = nearest_directly(X, self.cluster_centers_)
        return self._assign(X, None).labels if labels is None else labels

    @fill_docstring(REDUCER_ENTRIES, KMEANS_ENTRIES)
    def score(self, X: Matrix, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the inertia of some rows, so that higher is better.

        Parameters
        ----------
        {X}
        {ignored_y}
        {sample_weight}

        Returns
        -------
        float
            Minus the weighted sum of the squared distances to the nearest centres.
        """
        clustering = self._assign(self._new_rows(X), sample_weight)
        return -_in_given_units(_inertia(clustering), clustering.points, 1.0)

    def _fit_rows(self, X: Matrix, sample_weight: ArrayLike | None) -> None:
        """Set the fitted attributes from the best of the runs."""
        dtype = result_dtype(X)
        X = prepare_rows(X, self.spherical, self._n_threads)
        weights = self._check_weights(sample_weight, X)
        if not (weight_unit := float(weights.max())):
            raise ValueError(
                "there is nothing to cluster: every row has a weight of zero"
                + ", or only zeros" * self.spherical
            )
        weights = weights / weight_unit
        is_array = not isinstance(self.init, str) and not callable(self.init)
        given = self._check_centers(self.init, X, dtype) if is_array else None
        points = self._as_points(X, given)
        rng = make_legacy_generator(self.random_state)
        n_runs = self._count_runs(is_array)
        least = math.inf
        n_steps = n_runs * self.max_iter
        with progress_bar(bool(self.verbose), "KMeans", n_steps, "iterations") as bar:
            for _ in range(n_runs):
                start = self._draw_centers(X, points, weights, rng) if given is None else given
                clustering = points.clustering(start.astype(dtype), weights, self.spherical)
                n_iter = run_lloyd(clustering, self.max_iter, self.tol, lambda: bar.update(1))
                bar.update(self.max_iter - n_iter)
                clustering.assign(exact=True)
                inertia = _inertia(clustering)
                total = _in_given_units(inertia, points, weight_unit)
                log_info("KMeans: inertia %.6g after %d iterations", total, n_iter)
                if inertia < least * (1 - SAME_INERTIA):
                    least = inertia
                    self.cluster_centers_ = clustering.centers.astype(dtype, order="C")
                    self.labels_ = clustering.labels
                    self.inertia_ = total
                    self.n_iter_ = n_iter

    def _count_runs(self, is_array: bool) -> int:
        if self.n_init == "auto":
            return 1 if is_array or self.init == "k-means++" else AUTO_RUNS
        if is_array and self.n_init != 1:
            message = f"init is an array, so there is one run in place of n_init={self.n_init}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)
            return 1
        return int(self.n_init)

    def _draw_centers(
        self,
        X: Matrix,
        points: Points,
        weights: NDArray[np.float64],
        rng: np.random.RandomState,
    ) -> np.ndarray:
        """Return the first centres of a run. Random rows are those that scikit-learn draws."""
        k = self.n_clusters
        if callable(self.init):
            return self._check_centers(self.init(X, k, random_state=rng), X, np.float64)
        if self.init == "k-means++":
            return points.take(kmeans_plus_plus(points, weights, k, make_generator(rng)))
        shares = weights / weights.sum()
        must_repeat = bool(np.count_nonzero(shares) < k)
        return points.take(rng.choice(len(shares), k, must_repeat, shares))

    def _new_rows(self, X: Matrix) -> Matrix:
        return prepare_rows(self._check_rows(X, reset=False), self.spherical, self._n_threads)

    def _assign(self, X: Matrix, sample_weight: ArrayLike | None) -> Clustering:
        """Label the result of `_new_rows` with the fitted centres."""
        weights = self._check_weights(sample_weight, X)
        points = self._as_points(X, self.cluster_centers_)
        clustering = points.clustering(self.cluster_centers_, weights, self.spherical)
        clustering.assign(exact=True)
        return clustering

    def _transform(self, X: Matrix) -> np.ndarray:
        rows = prepare_rows(X, self.spherical, self._n_threads)
        return distances(rows, self.cluster_centers_, result_dtype(X), self._n_threads)

    def _as_points(self, X: Matrix, centers: np.ndarray | None) -> Points:
        try:
            return as_points(X, self._n_threads, centers)
        except FloatingPointError:
            check_finite(self, X)  # This refuses NaN and infinity in the usual words.
            raise ValueError("the values of X lie too far apart for float64; scale them") from None

    def _check_rows(self, X: Matrix, reset: bool) -> Matrix:
        """Check the rows. Unless they are scaled first, `_as_points` finds NaN at no cost."""
        X = X.compute() if is_dask_array(X) else X
        return check_rows(self, X, reset=reset, finite=bool(self.spherical))

    def _check_weights(self, sample_weight: ArrayLike | None, X: Matrix) -> NDArray[np.float64]:
        n_rows = X.shape[0]
        weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
        if weights.shape not in ((), (n_rows,)):
            raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows")
        if not 0 <= weights.min() <= weights.max() < math.inf:
            raise ValueError("sample_weight must be finite, and not negative")
        return weights * (has_direction(X) if self.spherical else np.ones(n_rows))

    def _check_centers(self, centers: object, X: Matrix, dtype: type) -> np.ndarray:
        """Return the array that `init` is or gave, with rows of unit length if `spherical`."""
        array = check_array(as_rows(centers), accept_sparse="csr", dtype=dtype, input_name="init")
        if array.shape != (wanted := (self.n_clusters, X.shape[1])):
            raise ValueError(
                f"The shape of the initial centers {array.shape} does not match {wanted}, the "
                "number of clusters and the number of features"
            )
        array = array.toarray() if scipy.sparse.issparse(array) else array
        return prepare_rows(array, self.spherical, 1)

    def _check_options(self) -> None:
        check_integer("n_clusters", self.n_clusters, 1)
        if isinstance(self.init, str) or not (callable(self.init) or np.iterable(self.init)):
            check_choice("init, unless an array or a function,", self.init, ["k-means++", "random"])
        if self.n_init != "auto":
            check_integer("n_init", self.n_init, 1)
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, low=0)
        check_choice("copy_x", self.copy_x, [False, True])
        check_choice("algorithm", self.algorithm, ["lloyd", "elkan"])
        check_choice("spherical", self.spherical, [False, True])

    def _check_stored(self) -> None:
        super()._check_stored()
        if not 0 <= self.labels_.min() <= self.labels_.max() < len(self.cluster_centers_):
            raise ValueError("its labels_ name centres that it lacks")

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]  # `ClusterMixin` clears it.
        return tags


def _inertia(clustering: Clustering) -> float:
    """Return the inertia in the units of the clustering's points and weights."""
    return float(np.einsum("i,i->", clustering.weights, clustering.squared_distances()))


def _in_given_units(inertia: float, points: Points, weight_unit: float) -> float:
    total = inertia / points.scale * weight_unit / points.scale
    if not math.isfinite(total):
        raise ValueError("the inertia overflows float64; scale X or sample_weight down")
    return total
