"""Fisher's linear discriminants, and the Gaussian classifier that shares their covariance."""

import warnings
from typing import Any, ClassVar

import numpy as np
import scipy.linalg
import scipy.special
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets

from fastvec.base import schema
from fastvec.base.inputs import check_labeled_rows
from fastvec.core.threads import blas_threads, blas_threads_for
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.distributed.arrays import dask_classes, dask_moments
from fastvec.linalg.components import check_variance_fits, component_signs, count_components
from fastvec.linalg.covariance import (
    Covariance,
    best_shrinkage,
    degrees_of_freedom,
    deviations,
    invertible_moments,
    ledoit_wolf,
)
from fastvec.linalg.matmul import project, result_dtype
from fastvec.linalg.moments import Moments, centered_copy, check_scatter_fits
from fastvec.reduce.reducer import Reducer

# No direction sets classes more deviations apart, so that float32 scores keep the other directions.
MAX_SEPARATION = 100
SIGNIFICANT = 10  # an F statistic that chance seldom reaches


class LinearDiscriminantAnalysis(ClassifierMixin, Reducer):
    """Finds the directions that best separate classes, at most one fewer than there are classes.

    Parameters:
        shrinkage: how far to pull the covariance towards a multiple of the identity, from 0 to 1,
            or "auto" for Ledoit and Wolf's choice. None shrinks only if the classes differ in a
            direction in which no class varies, as they do with more features than rows, and then
            only as far as that lowers the expected error on new rows.
        priors: the classes' probabilities; by default their shares of the rows.
        solver: "svd" pools the rows' scatter, and the others weigh each class's by its prior.
            Each gives `transform`, and takes any shrinkage.
        tol: the deviation of standardised features below which a direction is dropped, unless
            the classes clearly differ along it.
        covariance_estimator: an estimator whose `covariance_` stands in for each class's own.
    """

    _takes_sparse = False
    _min_rows = 2
    _fit_options = ("covariance_estimator",)
    _stored: ClassVar = {
        "classes_": schema.array("c"),
        "priors_": schema.floats("c"),
        "means_": schema.floats("c", "d"),
        "xbar_": schema.floats("d"),
        "scalings_": schema.floats("d", None),
        "explained_variance_ratio_": schema.floats("k"),
        "coef_": schema.floats("decisions", "d"),
        "intercept_": schema.floats("decisions"),
        "_centred_intercept": schema.floats("decisions"),
        "covariance_": schema.optional(schema.floats("d", "d")),
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs

    def decision_function(self, X: Any) -> np.ndarray:
        """Return a score for each class; with two classes, the log odds of the second."""
        X, offset = self._new_rows(X), self._centred_intercept
        scores = project(X, self.coef_.T, self._n_threads, self.xbar_, offset=offset)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        best = self._class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        return scipy.special.softmax(self._class_scores(X), axis=1)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        scores = scipy.special.log_softmax(self._class_scores(X), axis=1)
        return np.maximum(scores, np.log(np.finfo(scores.dtype).tiny))

    def _class_scores(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores

    def _check_options(self) -> None:
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1)
        check_choice("solver", self.solver, ["svd", "lsqr", "eigen"])
        check_number("tol", self.tol, low=0)
        if self.shrinkage not in (None, "auto"):
            check_number("shrinkage", self.shrinkage, low=0, high=1)
        if self.shrinkage and self.covariance_estimator is not None:
            raise ValueError("set only one of shrinkage and covariance_estimator")

    def _fit_given(self, X: Any, y: Any) -> tuple[Any, None]:
        X, y = check_labeled_rows(self, X, y, sparse=False, min_rows=self._min_rows)
        self._fit_labelled(X, y)
        return X, None

    def _fit_labelled(self, X: np.ndarray, y: np.ndarray) -> None:
        if y.dtype.kind not in "iub":
            check_classification_targets(y)
        labels, classes = np.unique(y, return_inverse=True)
        n, d = X.shape
        counts = np.bincount(classes)
        self._set_classes(labels, counts, d)
        with blas_threads(1):
            if self._needs_rows():
                self._fit_each_class(X, classes)
            elif d > n and not self._keeps_covariance():
                means, centred, squares = centered_copy([X], classes, len(labels))
                scales = self._scales(squares / n, means)
                with blas_threads_for(4.0 * n * n * d, self._n_threads):
                    within = Covariance.of_rows(centred, n, scales, self.tol**2, self._n_threads)
                self._solve(means, within, counts, X)
            else:
                options = {"classes": classes, "n_classes": len(labels)}
                moments = invertible_moments([X], self._n_threads, **options)
                self._fit_covariance(moments.means, moments.scatter / n, counts, X)

    def _fit_lazy(self, X: Any, y: Any) -> None:
        if y is None:
            raise ValueError("LinearDiscriminantAnalysis requires y to be passed, but y is None")
        if self._needs_rows():
            raise ValueError(
                "shrinkage='auto', covariance_estimator, and priors with a solver other than "
                "'svd' need the rows in memory"
            )
        labels, classes = dask_classes(y)
        if labels.dtype.kind == "f" and not (labels % 1 == 0).all():
            raise ValueError("y must hold labels, and not continuous values or NaN")
        moments = dask_moments(X, classes=classes, n_classes=len(labels))
        n, self.n_features_in_ = moments.count, X.shape[1]
        self._set_classes(labels, moments.counts, X.shape[1])
        self._fit_covariance(moments.means, moments.scatter / n, moments.counts, X)

    def _needs_rows(self) -> bool:
        is_weighted = self.priors is not None and self.solver != "svd"
        return self.shrinkage == "auto" or self.covariance_estimator is not None or is_weighted

    def _keeps_covariance(self) -> bool:
        return self.store_covariance or self.solver != "svd"

    def _set_classes(self, labels: np.ndarray, counts: np.ndarray, d: int) -> None:
        if len(labels) < 2:
            raise ValueError("y has only one class; discriminants need two or more")
        if len(labels) == counts.sum():
            raise ValueError("each class has one sample; there must be more samples than classes")
        reason = f"{len(labels)} classes and {d} features"
        count_components(self.n_components, min(len(labels) - 1, d), reason)
        priors = counts / counts.sum() if self.priors is None else np.asarray(self.priors, float)
        if priors.shape != counts.shape or not ((priors >= 0).all() and 0 < priors.sum() < np.inf):
            raise ValueError(
                f"priors must be {len(labels)} probabilities, one for each class; got {self.priors}"
            )
        if abs(priors.sum() - 1) > 1e-5:
            warnings.warn("the priors do not sum to 1, and are rescaled", stacklevel=2)
        self.classes_, self.priors_ = labels, priors / priors.sum()

    def _fit_each_class(self, X: np.ndarray, classes: np.ndarray) -> None:
        n, d = X.shape
        check_scatter_fits(d)
        means, pooled = np.empty((len(self.classes_), d)), np.zeros((d, d))
        counts = np.bincount(classes)
        weights = counts / n if self.solver == "svd" else self.priors_
        for i, members in enumerate(np.split(np.argsort(classes), counts.cumsum()[:-1])):
            rows = X[members]
            moments = Moments.from_rows(rows, n_threads=self._n_threads)
            means[i], covariance = moments.mean, moments.scatter / len(rows)
            if self.covariance_estimator is not None:
                covariance = clone(self.covariance_estimator, safe=False).fit(rows).covariance_
            elif self.shrinkage == "auto":
                covariance = ledoit_wolf(rows, means[i], covariance)
            pooled += weights[i] * covariance
        self._fit_covariance(means, pooled, counts, X)

    def _fit_covariance(
        self, means: np.ndarray, matrix: np.ndarray, counts: np.ndarray, X: Any
    ) -> None:
        scales = self._scales(matrix.diagonal(), means)
        within = Covariance.of_matrix(matrix, scales, 0.0, self._n_threads)
        shrinkage = self._solve(means, within, counts, X)
        if self._keeps_covariance():
            matrix = (1 - shrinkage) * matrix + np.diag(shrinkage * scales**2)
            check_variance_fits(matrix.diagonal().max(), result_dtype(X))
            self.covariance_ = matrix.astype(result_dtype(X))

    def _given_shrinkage(self) -> float:
        return 0.0 if self.shrinkage in (None, "auto") else float(self.shrinkage)

    def _scales(self, variances: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Return the deviations that shrinkage pulls towards."""
        if self._given_shrinkage():
            return deviations(np.full(len(variances), variances.mean()))
        return deviations(np.where(variances > 0, variances, (means - means[0]).var(axis=0)))

    def _directions(self, within: Covariance, gaps: np.ndarray, n: int) -> Covariance:
        """Return the eigenpairs that discriminants may use, given the classes' centred means.

        A direction in which the classes differ, but no class varies, has an eigenvalue of zero.
        """
        scales, values, vectors = within
        shrinkage = self._given_shrinkage()
        empty = np.zeros((len(scales), 0))
        if len(values) < len(scales) and (shrinkage or self.shrinkage is None):
            outside = gaps
            for _ in range(2):  # the second pass removes the rounding of the first
                outside = outside - outside @ vectors @ vectors.T
            _, lengths, rows = scipy.linalg.svd(outside, full_matrices=False)
            least = 1e-12 * abs(gaps).max() if shrinkage else 10 * max(self.tol, 1e-7)
            empty = rows[lengths > least].T
        is_faint = values <= self.tol**2
        if is_faint.any() and not (shrinkage or empty.size):
            between = self.priors_ @ (gaps @ vectors) ** 2
            is_telling = n * between > SIGNIFICANT * (len(gaps) - 1) * values
            # With few rows for each feature, chance alone makes some eigenvalues tiny.
            kept = ~is_faint | (is_telling & (n - len(gaps) > 2 * len(values)))
            values, vectors = values[kept], vectors[:, kept]
        if empty.size:
            values = np.append(values, np.zeros(empty.shape[1]))
            vectors = np.hstack([vectors, empty])
        return Covariance(scales, values, vectors)

    def _solve(self, means: np.ndarray, within: Covariance, counts: np.ndarray, X: Any) -> float:
        """Set the discriminants and the classifier, and return the shrinkage that was used."""
        priors, dtype = self.priors_, result_dtype(X)
        middle = means[0] + priors @ (means - means[0])
        gaps = (means - middle) / within.scales
        _, values, vectors = self._directions(within, gaps, int(counts.sum()))
        along = gaps @ vectors
        shrinkage = self._given_shrinkage()
        if self.shrinkage is None and not values.all():
            degrees = degrees_of_freedom(X, len(means), len(within.values))
            shrinkage = best_shrinkage(values, along, counts, priors, degrees)
        variances = (1 - shrinkage) * values + shrinkage
        if self.shrinkage is None:
            least = (np.ptp(along, axis=0) / MAX_SEPARATION) ** 2
            variances = np.where(values > 0, variances, np.maximum(variances, least))

        def whiten(rows: np.ndarray) -> np.ndarray:
            return (rows @ vectors / np.sqrt(variances)) @ vectors.T

        white = whiten(gaps)
        _, values, axes = scipy.linalg.svd(np.sqrt(priors)[:, None] * white, full_matrices=False)
        values, axes = values[: len(means) - 1], axes[: len(means) - 1]
        values[values <= 1e-10 * values[0]] = 0
        scalings = whiten(axes) / within.scales * (values > 0)[:, None]
        coef = whiten(white) / within.scales
        intercept = np.log(np.maximum(priors, np.finfo(float).tiny)) - (white**2).sum(axis=1) / 2
        if len(means) == 2:
            coef, intercept = coef[1:] - coef[:1], intercept[1:] - intercept[:1]
        ratios = values**2 / ((values**2).sum() or 1)
        self.means_, self.xbar_ = means.astype(dtype), middle.astype(dtype)
        self.scalings_ = (scalings.T * component_signs(scalings)).astype(dtype)
        self.explained_variance_ratio_ = ratios[: self.n_components].astype(dtype)
        self.coef_, self.intercept_ = coef.astype(dtype), (intercept - coef @ middle).astype(dtype)
        self._centred_intercept = (intercept + coef @ (self.xbar_ - middle)).astype(dtype)
        self.priors_ = priors.astype(dtype)
        return shrinkage

    def _transform(self, X: Any) -> np.ndarray:
        return project(X, self.scalings_[:, : self._n_features_out], self._n_threads, self.xbar_)

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)

    def _check_stored(self) -> None:
        super()._check_stored()
        n_decisions = 1 if len(self.classes_) == 2 else len(self.classes_)
        if len(self.coef_) != n_decisions or self.scalings_.shape[1] < self._n_features_out:
            raise ValueError("its classes do not fit its discriminants")
