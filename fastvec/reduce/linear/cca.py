"""Canonical correlation analysis, in closed form."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_consistent_length

from fastvec.base import schema
from fastvec.base.inputs import ROW_DTYPES, as_rows
from fastvec.core.memory import align_arrays, check_fits_memory
from fastvec.core.threads import blas_threads, blas_threads_for
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.distributed.arrays import (
    dask_moments,
    dask_scatter_root,
    dask_transform,
    is_dask_array,
)
from fastvec.linalg.components import component_signs, count_components, pad_columns
from fastvec.linalg.covariance import Covariance, deviations, invertible_moments
from fastvec.linalg.matmul import FloatType, project, result_dtype
from fastvec.linalg.moments import Moments, centered_copy
from fastvec.linalg.scatter_root import ScatterRoot
from fastvec.linalg.spectrum import SQUARED_RANGE
from fastvec.reduce.reducer import Reducer

ViewTypes = tuple[FloatType, FloatType]

# The deviation of standardised features below which a direction counts as rounding.
ROUNDING: dict[FloatType, float] = {np.float32: 1e-5, np.float64: 1e-10}


class CCA(RegressorMixin, MultiOutputMixin, Reducer):
    """Finds pairs of directions in two views, `X` and `y`, whose scores correlate most.

    Parameters:
        scale: give the weights for standardised features. Without a ridge, that changes only the
            lengths of the scores.
        ridge: added to the diagonal of each view's covariance, after scaling. Views with about as
            many features as rows need one, or they correlate perfectly by chance.

    `max_iter`, `tol` and `copy` are accepted for programs written for scikit-learn, and have no
    effect.

    Attributes:
        correlations_: of each pair of scores. Past the rank of a view, both are zero.
    """

    _takes_sparse = False
    _min_rows = 2
    _stored: ClassVar = {
        **{
            f"{view}_{name}_": schema.floats(width, "k")
            for view, width in [("x", "d"), ("y", "q")]
            for name in ["weights", "loadings", "rotations"]
        },
        "correlations_": schema.floats("k"),
        "coef_": schema.floats("q", "d"),
        "intercept_": schema.floats("q"),
        "_x_mean": schema.floats("d"),
        "_x_std": schema.floats("d"),
        "_y_std": schema.floats("q"),
        "_flat_y": schema.plain(bool),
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

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Return the scores of both views."""
        return self.fit(X, y).transform(X, y)

    def transform(self, X: Any, y: Any = None, copy: bool = True) -> Any:
        """Return the scores of `X`, or those of both views if `y` is given."""
        scores = super().transform(X)
        if is_dask_array(y):
            return scores, dask_transform(self, "_transform_y", _columns(y), len(self._y_std))
        return scores if y is None else (scores, self._transform_y(self._second_view(y)))

    def inverse_transform(self, X: Any, y: Any = None) -> Any:
        X = self._restore(self._scores(X), self.x_loadings_, self._x_std, self._x_mean)
        if y is None:
            return X
        return X, self._restore(self._scores(y), self.y_loadings_, self._y_std, self.intercept_)

    def predict(self, X: Any, copy: bool = True) -> np.ndarray:
        """Return the `y` whose scores equal those of `X`, as scikit-learn does."""
        X = self._new_rows(X)
        y = project(X, self.coef_.T, self._n_threads, self._x_mean, offset=self.intercept_)
        return y[:, 0] if self._flat_y else y

    @property
    def n_iter_(self) -> list[int]:
        return [1] * self._n_features_out

    def _check_options(self) -> None:
        check_integer("n_components", self.n_components, 1)
        check_choice("scale", self.scale, [True, False])
        check_number("ridge", self.ridge, low=0)

    def _second_view(self, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError("CCA requires y to be passed, but the target y is None")
        y = check_array(
            as_rows(y), dtype=ROW_DTYPES, ensure_2d=False, input_name="y", estimator=self
        )
        return _columns(align_arrays(y))

    def _fit_lazy(self, X: Any, y: Any) -> None:
        view = _columns(y) if is_dask_array(y) else self._second_view(y)
        moments = dask_moments(X, view)
        p, dtypes = X.shape[1], (result_dtype(X), result_dtype(view))
        self._check_size(moments.count, p, view.shape[1])
        self.n_features_in_, self._flat_y = p, np.ndim(y) == 1
        if not self._fit_moments(moments, [X, view]):
            self._fit_root(dask_scatter_root(X, view), p, dtypes)

    def _fit_given(self, X: Any, y: Any) -> tuple[np.ndarray, None]:
        X, is_flat, y = self._training_rows(X), np.asarray(y).ndim == 1, self._second_view(y)
        check_consistent_length(X, y)
        (n, p), q = X.shape, y.shape[1]
        self._check_size(n, p, q)
        dtypes = result_dtype(X), result_dtype(y)
        with blas_threads(1):
            if max(p, q) > n:
                self._fit_wide(X, y, dtypes)
            elif not self._fit_moments(invertible_moments([X, y], self._n_threads), [X, y]):
                self._fit_root(ScatterRoot.from_rows(X, y, n_threads=self._n_threads), p, dtypes)
        self._flat_y = is_flat
        return X, None

    def _check_size(self, n: int, p: int, q: int) -> None:
        reason = f"n_samples={n}, n_features={p} and {q} columns of y"
        count_components(self.n_components, min(n, p, q), reason)

    def _fit_moments(self, moments: Moments, rows: list[Any]) -> bool:
        """Fit from the moments of the two views' rows, and say whether those sufficed."""
        p, dtypes = rows[0].shape[1], (result_dtype(rows[0]), result_dtype(rows[1]))
        matrix = moments.scatter / max(moments.count - 1, 1)
        stds = deviations(matrix.diagonal())
        scales = self._solver_scales(stds)
        x, y = (
            Covariance.of_matrix(matrix[part, part], scales[part], floor, self._n_threads)
            for part, floor in self._views(p, dtypes)
        )
        means = np.split(moments.mean, [p])
        if not self.ridge and not all(map(self._is_resolved, (x, y), rows, means)):
            return False
        cross = x.vectors.T @ (matrix[:p, p:] / x.scales[:, None] / y.scales) @ y.vectors
        self._solve(x, y, cross, moments.mean, stds, dtypes)
        return True

    def _is_resolved(self, view: Covariance, rows: Any, mean: np.ndarray) -> bool:
        """Say whether squaring a view has buried none of its directions in rounding.

        The directions that were left out must be empty in the rows, as with one-hot columns.
        """
        if result_dtype(rows) == np.float32:  # its own rounding is coarser
            return True
        if (view.values < SQUARED_RANGE * view.values.max(initial=0)).any():
            return False
        if len(view.values) == len(mean):
            return True
        probe = np.random.default_rng(0).standard_normal((len(mean), 1))
        probe -= view.vectors @ (view.vectors.T @ probe)
        probe /= view.scales[:, None]
        scores = (
            (rows - mean) @ probe
            if is_dask_array(rows)
            else project(rows, probe, self._n_threads, mean)
        )
        return bool(scores.std() <= ROUNDING[np.float64])

    def _fit_root(self, root: ScatterRoot, p: int, dtypes: ViewTypes) -> None:
        factor = root.factor / np.sqrt(root.count - 1)
        stds = deviations(np.einsum("ij,ij->j", factor, factor))
        views, scores = [], []
        for part, floor in self._views(p, dtypes):
            view = Covariance.of_factor(factor[:, part], stds[part], floor)
            views.append(view)
            scores.append(factor[:, part] / view.scales @ view.vectors)
        self._solve(views[0], views[1], scores[0].T @ scores[1], root.mean, stds, dtypes)

    def _fit_wide(self, X: np.ndarray, y: np.ndarray, dtypes: ViewTypes) -> None:
        n, p = X.shape
        means, rows, squares = centered_copy([X, y])
        stds = deviations(squares / (n - 1))
        scales = self._solver_scales(stds)
        views, scores = [], []
        with blas_threads_for(4.0 * n * rows.size, self._n_threads):
            for part, floor in self._views(p, dtypes):
                view = Covariance.of_rows(
                    rows[:, part], n - 1, scales[part], floor, self._n_threads
                )
                views.append(view)
                scores.append(rows[:, part] / view.scales @ view.vectors)
        self._solve(views[0], views[1], scores[0].T @ scores[1] / (n - 1), means[0], stds, dtypes)

    def _solver_scales(self, stds: np.ndarray) -> np.ndarray:
        """Standard units are the most accurate, but a ridge is in the units that `scale` sets."""
        return np.ones_like(stds) if self.ridge and not self.scale else stds

    def _views(self, p: int, dtypes: ViewTypes) -> list[tuple[slice, float]]:
        """Return each view's columns, and the variance that rounding gives them once they are
        standardised. A ridge outweighs that."""
        floors = [0.0 if self.ridge else ROUNDING[dtype] ** 2 for dtype in dtypes]
        return [(slice(p), floors[0]), (slice(p, None), floors[1])]

    def _solve(
        self,
        x: Covariance,
        y: Covariance,
        cross: np.ndarray,
        mean: np.ndarray,
        stds: np.ndarray,
        dtypes: ViewTypes,
    ) -> None:
        """`cross` is the covariance between the views' eigenvectors."""
        k, p, dtype = self.n_components, len(x.scales), dtypes[0]
        wide = np.result_type(*dtypes).type  # `y`'s parts serve its scores, and predictions too
        x_white, y_white = ((view.values + self.ridge) ** -0.5 for view in (x, y))
        left, _, right = np.linalg.svd(cross * x_white[:, None] * y_white, full_matrices=False)
        a, b = left[:, :k] * x_white[:, None], right[:k].T * y_white[:, None]
        variances = (x.values @ a**2) * (y.values @ b**2)
        correlations = np.clip(((cross @ b) * a).sum(axis=0) / np.sqrt(variances), 0, 1)
        stds = stds if self.scale else np.ones_like(stds)
        x_parts, y_parts = _describe(x, a, stds[:p]), _describe(y, b, stds[p:])
        signs = component_signs(x_parts[0].T)
        x_parts, y_parts = (
            [pad_columns(m * signs, k, kind) for m in parts]
            for parts, kind in [(x_parts, dtype), (y_parts, wide)]
        )
        self.x_weights_, self.x_loadings_, self.x_rotations_ = x_parts
        self.y_weights_, self.y_loadings_, self.y_rotations_ = y_parts
        self.correlations_ = pad_columns(correlations, k, dtype)
        self._x_mean, self.intercept_ = mean[:p].astype(dtype), mean[p:].astype(wide)
        self._x_std, self._y_std = stds[:p].astype(dtype), stds[p:].astype(wide)
        check_fits_memory(8 * p * len(y.scales), "coef_", "reduce the views first, with PCA")
        self.coef_ = (self.y_loadings_ * self._y_std[:, None]) @ (self.x_rotations_.T / self._x_std)

    def _restore(self, scores: Any, loadings: Any, stds: Any, mean: Any) -> np.ndarray:
        return project(scores, loadings.T * stds, self._n_threads, offset=mean)

    def _transform(self, X: Any) -> np.ndarray:
        return project(X, self.x_rotations_ / self._x_std[:, None], self._n_threads, self._x_mean)

    def _transform_y(self, y: np.ndarray) -> np.ndarray:
        if y.shape[1] != len(self._y_std):
            raise ValueError(f"y has {y.shape[1]} columns, but the fit had {len(self._y_std)}")
        matrix = self.y_rotations_ / self._y_std[:, None]
        return project(y, matrix, self._n_threads, self.intercept_)

    @property
    def _n_features_out(self) -> int:
        return len(self.correlations_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


def _columns(view: Any) -> Any:
    return view[:, None] if view.ndim == 1 else view


def _describe(view: Covariance, directions: np.ndarray, stds: np.ndarray) -> list[np.ndarray]:
    """Return scikit-learn's weights, loadings and rotations, for features divided by `stds`.

    Its deflation leaves each weight as the unit part of a direction across the earlier ones.
    """
    units = (stds / view.scales)[:, None]
    rotations = view.vectors @ directions * units
    weights, triangle = np.linalg.qr(rotations)
    lengths = triangle.diagonal()
    loadings = view.vectors @ (view.values[:, None] * directions) / units
    loadings *= abs(lengths) / (view.values @ directions**2)
    return [weights * np.sign(lengths), loadings, rotations / abs(lengths)]
