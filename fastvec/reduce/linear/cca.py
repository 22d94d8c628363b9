"""Canonical correlation analysis, in closed form."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, NamedTuple, overload

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_consistent_length

from fastvec.base import schema
from fastvec.base.inputs import ROW_DTYPES, Matrix, as_rows
from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.memory import align_arrays, check_fits_memory
from fastvec.core.threads import blas_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.distributed.arrays import (
    dask_moments,
    dask_scatter_root,
    dask_transform,
    is_dask_array,
)
from fastvec.linalg.components import component_signs, count_components, pad_columns
from fastvec.linalg.covariance import CovarianceEigen, invertible_moments
from fastvec.linalg.matmul import FloatType, project, result_dtype
from fastvec.linalg.scatter_root import ScatterRoot
from fastvec.reduce.linear.cca_covariances import JointCovariance, ViewDecomposer
from fastvec.reduce.linear.solver_options import SOLVER_DOCS
from fastvec.reduce.reducer import Reducer

if TYPE_CHECKING:
    from sklearn.utils import Tags


class _ViewDirections(NamedTuple):
    """One view's canonical directions, in scikit-learn's three forms, with a column for each."""

    weights: np.ndarray
    loadings: np.ndarray
    rotations: np.ndarray


@fill_docstring(SOLVER_DOCS)
class CCA(RegressorMixin, MultiOutputMixin, Reducer):
    """Finds pairs of directions in two views, `X` and `y`, whose scores correlate most.

    Either view may be dense or sparse.

    Parameters
    ----------
    n_components : int, default 2
        The number of pairs.
    scale : bool, default True
        Whether the weights are for standardised features. Without a ridge, that changes only the
        lengths of the scores.
    ridge : float, default 0
        It is added to the diagonal of each view's covariance, after scaling. Views with about as
        many features as rows need one, or they correlate perfectly by chance.
    max_iter : int, default 500
        The limit of scikit-learn's iteration. It is checked, and has no effect on the closed form.
    tol : float, default 1e-6
        The tolerance of that iteration. It is checked, and has no effect.
    {copy}
    {n_jobs}

    Attributes
    ----------
    correlations_ : ndarray of shape (n_components,)
        The correlation of each pair of scores. Past the rank of a view, both scores are zero.
    x_rotations_, y_rotations_ : ndarray of shape (columns of the view, n_components)
        They map a centred and scaled view to its scores.
    x_weights_, y_weights_ : ndarray of shape (columns of the view, n_components)
        The rotations, made orthonormal in their order.
    x_loadings_, y_loadings_ : ndarray of shape (columns of the view, n_components)
        They map scores back to the centred and scaled view, by least squares.
    coef_ : ndarray of shape (n_targets, n_features_in_)
        The weights with which `predict` maps the centred `X` to `y`.
    intercept_ : ndarray of shape (n_targets,)
        The mean of `y`.
    n_iter_ : list of int
        A 1 for each pair, since nothing is iterated.
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris().data
    >>> cca = fv.CCA(2)
    >>> sepal_scores, petal_scores = cca.fit_transform(iris[:, :2], iris[:, 2:])
    >>> cca.correlations_.round(2)
    array([0.94, 0.12])
    """

    correlations_: np.ndarray
    x_rotations_: np.ndarray
    y_rotations_: np.ndarray
    x_weights_: np.ndarray
    y_weights_: np.ndarray
    x_loadings_: np.ndarray
    y_loadings_: np.ndarray
    coef_: np.ndarray
    intercept_: np.ndarray

    _min_rows = 2
    _once_unchecked = ("max_iter", "tol", "copy")
    _stored: ClassVar = {
        **{
            f"{view}_{name}_": schema.floats(width, "k")
            for view, width in [("x", "d"), ("y", "q")]
            for name in _ViewDirections._fields
        },
        "correlations_": schema.floats("k"),
        "coef_": schema.floats("q", "d"),
        "intercept_": schema.floats("q"),
        "_x_mean": schema.floats("d"),
        "_x_std": schema.floats("d"),
        "_y_std": schema.floats("q"),
        "_flat_y": schema.plain(bool),  # whether `y` had one axis, as predictions then do
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        scale: bool = True,
        ridge: float = 0.0,
        max_iter: int = 500,
        tol: float = 1e-6,
        copy: bool = True,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.ridge = ridge
        self.max_iter = max_iter
        self.tol = tol
        self.copy = copy
        self.n_jobs = n_jobs

    def fit_transform(self, X: Matrix, y: Matrix = None) -> tuple[Matrix, Matrix]:
        """Fit two views, and return the scores of both.

        Parameters
        ----------
        X : array, sparse matrix or Dask array of shape (n_samples, n_features)
            The first view.
        y : array, sparse matrix or Dask array of shape (n_samples, n_targets) or (n_samples,)
            The second view. It is required.

        Returns
        -------
        tuple of two ndarrays of shape (n_samples, n_components)
            The scores of `X`, and those of `y`.
        """
        return self.fit(X, y).transform(X, y)

    @overload
    def transform(self, X: Matrix, y: None = None, copy: bool = True) -> Matrix: ...
    @overload
    def transform(self, X: Matrix, y: Matrix, copy: bool = True) -> tuple[Matrix, Matrix]: ...
    @fill_docstring(SOLVER_DOCS)
    def transform(self, X: Matrix, y: Matrix = None, copy: bool = True) -> Matrix:
        """Return the scores of `X`, or those of both views if `y` is given.

        Parameters
        ----------
        X : array, sparse matrix or Dask array of shape (n_samples, n_features_in_)
            The first view.
        y : array, sparse matrix, Dask array or None, default None
            The second view, with the columns that it had in `fit`.
        {copy}

        Returns
        -------
        ndarray of shape (n_samples, n_components), or a tuple of two
            The scores. For a Dask array they are one that is computed later.
        """
        scores = super().transform(X)
        if y is None:
            return scores
        if is_dask_array(y):
            return scores, dask_transform(self, "_transform_y", _as_columns(y), len(self._y_std))
        return scores, self._transform_y(self._check_y(y))

    @overload
    def inverse_transform(self, X: Matrix, y: None = None) -> np.ndarray: ...
    @overload
    def inverse_transform(self, X: Matrix, y: Matrix) -> tuple[np.ndarray, np.ndarray]: ...
    def inverse_transform(self, X: Matrix, y: Matrix = None) -> np.ndarray | tuple[np.ndarray, ...]:
        """Map scores back to the space of their view.

        Parameters
        ----------
        X : array of shape (n_samples, n_components)
            Scores of the first view.
        y : array of shape (n_samples, n_components) or None, default None
            Scores of the second view.

        Returns
        -------
        ndarray, or a tuple of two if `y` is given
            The least-squares estimate of each view from its scores.
        """
        n_threads = self._n_threads
        rows = project(
            self._check_scores(X), self.x_loadings_.T * self._x_std, n_threads, offset=self._x_mean
        )
        if y is None:
            return rows
        targets = project(
            self._check_scores(y),
            self.y_loadings_.T * self._y_std,
            n_threads,
            offset=self.intercept_,
        )
        return rows, targets

    @fill_docstring(SOLVER_DOCS)
    def predict(self, X: Matrix, copy: bool = True) -> np.ndarray:
        """Return the `y` whose scores equal those of `X`, as scikit-learn does.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features_in_)
            The first view.
        {copy}

        Returns
        -------
        ndarray of shape (n_samples, n_targets)
            The shape is (n_samples,) if `y` had one axis.
        """
        X = self._check_new_rows(X)
        y = project(X, self.coef_.T, self._n_threads, self._x_mean, offset=self.intercept_)
        return y[:, 0] if self._flat_y else y

    @property
    def n_iter_(self) -> list[int]:
        """A 1 for each pair, where scikit-learn counts its iterations."""
        return [1] * self._n_features_out

    def _check_options(self) -> None:
        check_integer("n_components", self.n_components, 1)
        check_choice("scale", self.scale, [True, False])
        check_number("ridge", self.ridge, low=0)
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, low=0)
        check_choice("copy", self.copy, [True, False])

    def _check_y(self, y: Matrix, sparse: bool = True) -> Matrix:
        """Return the second view as finite rows of two axes."""
        if y is None:
            raise ValueError("CCA requires y to be passed, but the target y is None")
        y = as_rows(y)
        y = check_array(
            y, sparse, dtype=ROW_DTYPES, ensure_2d=False, input_name="y", estimator=self
        )
        return _as_columns(align_arrays(y))

    def _check_size(self, n: int, p: int, q: int) -> None:
        """Refuse more components than `n` rows of `p` and `q` columns allow."""
        reason = f"n_samples={n}, n_features={p} and {q} columns of y"
        count_components(self.n_components, min(n, p, q), reason)
        log_info("CCA: %d rows of %d and %d columns", n, p, q)

    def _fit_in_memory(self, X: Matrix, y: Matrix) -> tuple[Matrix, None]:
        X = self._check_training_rows(X)
        self._flat_y = np.asarray(y).ndim == 1
        y = self._check_y(y)
        check_consistent_length(X, y)
        n, p = X.shape
        self._check_size(n, p, y.shape[1])
        views = ViewDecomposer(X, y, self.ridge, self.scale, self._n_threads)
        with blas_threads(1):
            joint: JointCovariance | None
            if max(p, y.shape[1]) > n:
                joint = views.from_wide_rows()
            else:
                joint = views.from_moments(invertible_moments([X, y], self._n_threads))
            if joint is None:
                joint = views.from_root(ScatterRoot.from_rows(X, y, n_threads=self._n_threads))
            self._solve(joint, result_dtype(X), result_dtype(y))
        return X, None

    def _fit_dask(self, X: Matrix, y: Matrix) -> None:
        self._flat_y = np.ndim(y) == 1
        y = _as_columns(y) if is_dask_array(y) else self._check_y(y, sparse=False)
        moments = dask_moments(X, y)
        self.n_features_in_ = X.shape[1]
        self._check_size(moments.count, X.shape[1], y.shape[1])
        views = ViewDecomposer(X, y, self.ridge, self.scale, self._n_threads)
        joint = views.from_moments(moments) or views.from_root(dask_scatter_root(X, y))
        self._solve(joint, result_dtype(X), result_dtype(y))

    def _solve(self, joint: JointCovariance, x_dtype: FloatType, y_dtype: FloatType) -> None:
        """Set the fitted attributes, from the SVD of the whitened cross-covariance."""
        k = self.n_components
        x, y, cross = joint.x, joint.y, joint.cross
        p = len(x.scales)
        x_whitening = (x.values[:, None] + self.ridge) ** -0.5
        y_whitening = (y.values[:, None] + self.ridge) ** -0.5
        left, _, right = np.linalg.svd(cross * x_whitening * y_whitening.T, full_matrices=False)
        # The canonical directions, in the coordinates of each view's eigenvectors.
        a = left[:, :k] * x_whitening
        b = right[:k].T * y_whitening
        variance_products = (x.values @ a**2) * (y.values @ b**2)
        correlations = np.clip(((cross @ b) * a).sum(axis=0) / np.sqrt(variance_products), 0, 1)
        self.correlations_ = pad_columns(correlations, k, x_dtype)

        stds = joint.stds if self.scale else np.ones_like(joint.stds)
        x_directions = _view_directions(x, a, stds[:p])
        y_directions = _view_directions(y, b, stds[p:])
        signs = component_signs(x_directions.weights.T)
        # The attributes of `y` serve predictions from `X` too, so they take the wider type.
        y_dtype = np.result_type(x_dtype, y_dtype).type
        self.x_weights_, self.x_loadings_, self.x_rotations_ = (
            pad_columns(matrix * signs, k, x_dtype) for matrix in x_directions
        )
        self.y_weights_, self.y_loadings_, self.y_rotations_ = (
            pad_columns(matrix * signs, k, y_dtype) for matrix in y_directions
        )
        self._x_mean = joint.mean[:p].astype(x_dtype)
        self._x_std = stds[:p].astype(x_dtype)
        self.intercept_ = joint.mean[p:].astype(y_dtype)
        self._y_std = stds[p:].astype(y_dtype)
        check_fits_memory(8 * p * len(y.scales), "coef_", "reduce the views first, with PCA")
        self.coef_ = (self.y_loadings_ * self._y_std[:, None]) @ (self.x_rotations_.T / self._x_std)

    def _transform(self, X: Matrix) -> np.ndarray:
        return project(X, self.x_rotations_ / self._x_std[:, None], self._n_threads, self._x_mean)

    def _transform_y(self, y: Matrix) -> np.ndarray:
        if y.shape[1] != len(self._y_std):
            raise ValueError(f"y has {y.shape[1]} columns, but the fit had {len(self._y_std)}")
        matrix = self.y_rotations_ / self._y_std[:, None]
        return project(y, matrix, self._n_threads, self.intercept_)

    @property
    def _n_features_out(self) -> int:
        return len(self.correlations_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


def _as_columns(view: Matrix) -> Matrix:
    """Return a view of one axis as a single column, and any other as it is."""
    return view[:, None] if view.ndim == 1 else view


def _view_directions(
    view: CovarianceEigen, directions: np.ndarray, stds: np.ndarray
) -> _ViewDirections:
    """Convert directions in a view's eigenvector coordinates, for features divided by `stds`.

    scikit-learn's deflation leaves each weight as the unit part of a direction that is orthogonal
    to the earlier ones, which is what a QR gives.
    """
    unit_change = (stds / view.scales)[:, None]
    rotations = view.vectors @ directions * unit_change
    weights, triangle = np.linalg.qr(rotations)
    lengths = triangle.diagonal()
    loadings = view.vectors @ (view.values[:, None] * directions) / unit_change
    loadings *= abs(lengths) / (view.values @ directions**2)
    return _ViewDirections(weights * np.sign(lengths), loadings, rotations / abs(lengths))
