"""Linear discriminant analysis, as a reducer and as a classifier."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets

from fastvec.base import schema
from fastvec.base.inputs import Matrix, check_labeled_rows
from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.threads import blas_threads, blas_threads_for
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.distributed.arrays import dask_classes, dask_moments
from fastvec.linalg.components import check_variance_fits, count_components
from fastvec.linalg.covariance import (
    CovarianceEigen,
    center_wide_rows,
    is_positive_definite,
)
from fastvec.linalg.eigen import direct_cost
from fastvec.linalg.matmul import FloatType, project, result_dtype
from fastvec.reduce.linear.class_covariances import ClassCovariances, scatter_within
from fastvec.reduce.linear.discriminants import (
    COMMON_UNIT_RIDGES,
    RIDGES,
    GaussianClasses,
    between_covariance,
    common_scales,
    feature_scales,
    shrink_covariance,
)
from fastvec.reduce.linear.gaussian_classifier import GaussianClassifier
from fastvec.reduce.linear.shrinkage import HeldOutRows

# Features count as having one unit if the logarithms of their deviations spread less than this.
MIN_SCALE_SPREAD = 0.1
MIN_EIGENVALUE = 1e-8  # of correlations that "eigen" inverts without a look at their spectrum


@fill_docstring()
class LinearDiscriminantAnalysis(GaussianClassifier):
    """Finds the directions that best separate classes of dense or sparse rows, and classifies.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default "svd"
        Whose conventions in scikit-learn to follow. "svd" pools the rows' scatter, and the others
        weigh each class's by its prior. "eigen" does not centre the result of `transform`. Each
        solver has `transform`, and takes any shrinkage.
    shrinkage : float, "auto" or None, default None
        How far to pull the covariance towards a multiple of the identity, from 0 to 1, or "auto"
        for Ledoit and Wolf's choice. None shrinks only a singular covariance that comes from few
        rows, or lacks a direction in which the classes differ, and then as far as that lowers the
        error on rows that are left out in turn.
    priors : array of shape (n_classes,) or None, default None
        The classes' probabilities. None takes their shares of the rows.
    n_components : int or None, default None
        The columns that `transform` gives. None is the most: `min(n_classes - 1, n_features)`.
    store_covariance : bool, default False
        Whether "svd" sets `covariance_`. The other solvers always do.
    tol : float, default 1e-4
        A direction is dropped if the standardised features deviate less than this along it, unless
        the classes clearly differ there.
    covariance_estimator : estimator or None, default None
        It is fitted to each class, and its `covariance_` stands in for that class's own.
    {n_jobs}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    priors_ : ndarray of shape (n_classes,)
        The classes' probabilities.
    means_ : ndarray of shape (n_classes, n_features_in_)
        The mean of each class.
    xbar_ : ndarray of shape (n_features_in_,)
        The mean of `means_`, weighted by `priors_`.
    scalings_ : ndarray of shape (n_features_in_, n_directions)
        The discriminants, best first. `transform` uses the first `n_components`.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each discriminant's share of the variance between the classes.
    coef_ : ndarray of shape (n_classes, n_features_in_)
        The weights of `decision_function`. With two classes there is one row.
    intercept_ : ndarray of shape (n_classes,)
        Its offsets. With two classes there is one.
    covariance_ : ndarray of shape (n_features_in_, n_features_in_)
        The classes' covariances, weighted by `priors_`, with any shrinkage that was asked for.
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> lda = fv.LinearDiscriminantAnalysis().fit(X, y)
    >>> lda.transform(X).shape
    (150, 2)
    >>> lda.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    scalings_: np.ndarray
    explained_variance_ratio_: np.ndarray
    covariance_: np.ndarray

    _min_rows = 2
    _fit_options = ("covariance_estimator",)
    _once_unchecked = ("store_covariance", "covariance_estimator")
    _stored: ClassVar = {
        "classes_": schema.array("c"),
        "priors_": schema.floats("c"),
        "means_": schema.floats("c", "d"),
        "xbar_": schema.floats("d"),
        "scalings_": schema.floats("d", None),
        "explained_variance_ratio_": schema.floats("k"),
        "coef_": schema.floats("decisions", "d"),
        "intercept_": schema.floats("decisions"),
        "covariance_": schema.optional(schema.floats("d", "d")),
        # Predictions score `X - xbar_`, which keeps the digits of data far from the origin. They
        # use this intercept, and `coef_` unless that differs from these centred weights.
        "_centred_intercept": schema.floats("decisions"),
        "_centered_coef": schema.optional(schema.floats("decisions", "d")),
        "_skips_centering": schema.optional(schema.plain(bool)),  # in `transform`
    }

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: object = None,
        *,
        n_jobs: int | None = -1,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs

    def _transform(self, X: Matrix) -> np.ndarray:
        center = None if vars(self).get("_skips_centering") else self.xbar_
        return project(X, self.scalings_[:, : self._n_features_out], self._n_threads, center)

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)

    def _check_options(self) -> None:
        if isinstance(self.solver, int):
            raise TypeError(
                f"the first option is solver, as in scikit-learn; pass n_components={self.solver}"
            )
        check_choice("solver", self.solver, ["svd", "lsqr", "eigen"])
        if self.shrinkage not in (None, "auto"):
            check_number("shrinkage", self.shrinkage, low=0, high=1)
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1)
        check_choice("store_covariance", self.store_covariance, [False, True])
        check_number("tol", self.tol, low=0)
        if (estimator := self.covariance_estimator) is not None:
            if not hasattr(estimator, "fit"):
                raise TypeError(f"covariance_estimator must have a fit method; got {estimator!r}")
            if self.shrinkage:
                raise ValueError("set only one of shrinkage and covariance_estimator")

    def _check_stored(self) -> None:
        super()._check_stored()
        n_decisions = 1 if len(self.classes_) == 2 else len(self.classes_)
        if len(self.coef_) != n_decisions or self.scalings_.shape[1] < self._n_features_out:
            raise ValueError("its classes do not fit its discriminants")

    def _needs_each_class(self) -> bool:
        """Return whether the model needs each class's covariance, and not just their pooled sum."""
        is_weighted = self.priors is not None and self.solver != "svd"
        return self.shrinkage == "auto" or self.covariance_estimator is not None or is_weighted

    def _keeps_covariance(self) -> bool:
        return self.store_covariance or self.solver != "svd"

    def _reweighs_covariance(self) -> bool:
        """Return whether `covariance_` weighs the classes by priors, while the model does not."""
        return self.store_covariance and self.priors is not None and self.solver == "svd"

    def _fit_in_memory(self, X: Matrix, y: ArrayLike | None) -> tuple[Matrix, None]:
        X, y = check_labeled_rows(self, X, y, min_rows=self._min_rows)
        if y.dtype.kind not in "iub":  # Integers are always labels, and the check would sort them.
            check_classification_targets(y)
        labels, classes = np.unique(y, return_inverse=True)
        n, d = X.shape
        counts = np.bincount(classes)
        self._set_classes(labels, counts, d)
        priors = self.priors_
        with blas_threads(1):
            if self._needs_each_class():
                log_info("LDA: estimating the covariance of each class")
                weights = self._class_weights(counts)
                means, covariance = self._covariances.average(X, classes, weights)
                self._fit_covariance(means, covariance, counts, X, classes)
            elif d > n and not self._keeps_covariance():
                log_info("LDA: multiplying the rows with each other")
                self._fit_wide(X, classes, counts)
            else:
                log_info("LDA: summing the covariance within the classes")
                means, scatter = scatter_within(X, classes, len(labels), self._n_threads)
                self._fit_covariance(means, scatter / n, counts, X, classes)
            if self._reweighs_covariance():
                _, covariance = self._covariances.average(X, classes, priors)
                self._set_covariance(covariance, result_dtype(X))
        return X, None

    def _fit_dask(self, X: Matrix, y: ArrayLike | None) -> None:
        if y is None:
            raise ValueError("LinearDiscriminantAnalysis requires y to be passed, but y is None")
        if self._needs_each_class():
            raise ValueError(
                "shrinkage='auto', covariance_estimator, and priors with a solver other than "
                "'svd' need the rows in memory"
            )
        labels, classes = dask_classes(y)
        if labels.dtype.kind == "f" and not (labels % 1 == 0).all():
            raise ValueError("y must hold labels, and not continuous values or NaN")
        moments = dask_moments(X, classes=classes, n_classes=len(labels))
        self.n_features_in_ = X.shape[1]
        self._set_classes(labels, moments.counts, X.shape[1])
        class_factors = np.sqrt(self.priors_ / moments.counts)
        covariance = moments.scatter / moments.count
        self._fit_covariance(moments.means, covariance, moments.counts, X, classes)
        if self._reweighs_covariance():
            # Scaling the rows of a class scales its part of the scatter by the factor's square.
            row_factors = classes.map_blocks(class_factors.take, meta=np.empty(0))
            moments = dask_moments(X * row_factors[:, None], classes=classes, n_classes=len(labels))
            self._set_covariance(moments.scatter, result_dtype(X))

    def _set_classes(self, labels: np.ndarray, counts: np.ndarray, n_features: int) -> None:
        """Check the classes against the options, and set `classes_` and a float64 `priors_`."""
        n_classes = len(labels)
        if n_classes < 2:
            raise ValueError("y has only one class; discriminants need two or more")
        if n_classes == counts.sum():
            raise ValueError("each class has one sample; there must be more samples than classes")
        reason = f"{n_classes} classes and {n_features} features"
        count_components(self.n_components, min(n_classes - 1, n_features), reason)
        priors = counts / counts.sum() if self.priors is None else np.asarray(self.priors, float)
        if priors.shape != counts.shape or not ((priors >= 0).all() and 0 < priors.sum() < np.inf):
            raise ValueError(
                f"priors must be {n_classes} probabilities, one for each class; got {self.priors!r}"
            )
        if abs(priors.sum() - 1) > 1e-5:
            warnings.warn("the priors do not sum to 1, and are rescaled", stacklevel=2)
        log_info("LDA: %d x %d values in %d classes", counts.sum(), n_features, n_classes)
        self.classes_ = labels
        self.priors_ = priors / priors.sum()

    @property
    def _covariances(self) -> ClassCovariances:
        use_ledoit_wolf = self.shrinkage == "auto"
        return ClassCovariances(self.covariance_estimator, use_ledoit_wolf, self._n_threads)

    def _class_weights(self, counts: np.ndarray) -> np.ndarray:
        """Return the weight of each class's covariance in the one that they share."""
        return counts / counts.sum() if self.solver == "svd" else self.priors_

    def _fit_wide(self, X: Matrix, classes: np.ndarray, counts: np.ndarray) -> None:
        """Fit more features than rows, without forming the covariance."""
        n = X.shape[0]
        centered = center_wide_rows(X, classes, len(counts))
        decompose = partial(
            CovarianceEigen.from_wide_rows,
            centered,
            n,
            floor=self.tol**2,
            n_threads=self._n_threads,
        )
        variances = centered.column_scatter / n
        gaussians = self._fit_gaussians(centered.means, variances, decompose, counts, X, classes)
        self._set_discriminants(*gaussians.discriminants(), result_dtype(X))
        self._set_classifier(gaussians, result_dtype(X))

    def _fit_covariance(
        self,
        means: np.ndarray,
        covariance: np.ndarray,
        counts: np.ndarray,
        X: Matrix,
        classes: np.ndarray,
    ) -> None:
        """Fit from the classes' means and the covariance within them, before shrinkage."""
        dtype = result_dtype(X)
        d = len(covariance)
        shrinkage = self._pooled_shrinkage
        if self._keeps_covariance():
            self._set_covariance(covariance, dtype)
        if self.solver == "eigen":
            self._skips_centering = True
            shrunk = shrink_covariance(covariance, shrinkage) if shrinkage else covariance
            margin = max(self.tol**2, MIN_EIGENVALUE)
            whitening = self._solve_eigenproblem(means, covariance, counts, X)
            if whitening and _is_sound(shrunk, whitening.vectors, margin):
                gaussians = GaussianClasses(
                    means, counts, self.priors_, whitening, shrinkage=0, tol=0
                )
                self._set_classifier(gaussians, dtype)
                return
        decompose = partial(
            CovarianceEigen.from_matrix, covariance, floor=0.0, n_threads=self._n_threads
        )
        gaussians = self._fit_gaussians(means, covariance.diagonal(), decompose, counts, X, classes)
        self._set_discriminants(*gaussians.discriminants(), dtype)
        self._set_classifier(gaussians, dtype)
        # scikit-learn's "eigen" solver needs an inverse. Without one, Fisher's directions stay.
        is_full_rank = np.count_nonzero(gaussians.basis.values) == d
        if self.solver == "eigen" and (is_full_rank or (shrinkage and covariance.any())):
            self._solve_eigenproblem(means, covariance, counts, X)

    def _set_covariance(self, covariance: np.ndarray, dtype: FloatType) -> None:
        covariance = shrink_covariance(covariance, self._pooled_shrinkage or 0)
        check_variance_fits(covariance.diagonal().max(), dtype)
        self.covariance_ = covariance.astype(dtype)

    def _fit_gaussians(
        self,
        means: np.ndarray,
        variances: np.ndarray,
        decompose: Callable[[np.ndarray], CovarianceEigen],
        counts: np.ndarray,
        X: Matrix,
        classes: np.ndarray,
    ) -> GaussianClasses:
        """Return the model, given the features' variances within the classes.

        `decompose` takes the features' units, and returns the eigenpairs of that covariance.
        """
        shrinkage = self._pooled_shrinkage

        def model_in(scales: np.ndarray) -> GaussianClasses:
            within = decompose(scales)
            return GaussianClasses(
                means, counts, self.priors_, within, shrinkage=shrinkage, tol=self.tol
            )

        scales = feature_scales(variances, means, shrinkage)
        best = model_in(scales)
        if best.needs_shrinkage:
            held_out = HeldOutRows.sample(X, classes, self._class_weights(counts))
            error = best.choose_shrinkage(held_out, RIDGES)
            # Standardising inflates rare words and quiet pixels, so one unit for all is tried too.
            if variances.any() and np.log(scales[variances > 0]).std() > MIN_SCALE_SPREAD:
                other = model_in(common_scales(variances))
                if other.needs_shrinkage and (
                    other.choose_shrinkage(held_out, COMMON_UNIT_RIDGES) < error
                ):
                    log_info("LDA: shrinking towards one variance for all features")
                    best = other
        rank = np.count_nonzero(best.basis.values)
        log_info("LDA: the covariance has rank %d, and is shrunk by %.3g", rank, best.shrinkage)
        return best

    def _solve_eigenproblem(
        self, means: np.ndarray, within: np.ndarray, counts: np.ndarray, X: Matrix
    ) -> CovarianceEigen | None:
        """Set the discriminants to each `v` with `between @ v = value * within @ v`, both shrunk.

        They are the directions of scikit-learn's "eigen" solver, with its signs. They also whiten
        the shrunk covariance, so return them as a basis for the classifier; or None on failure.
        """
        if self._needs_each_class():
            between = self._covariances.estimate(X)[1] - within
        else:
            between = between_covariance(means, counts)
        shrinkage = self._pooled_shrinkage or 0
        # LAPACK works in place on the transposes of these new, symmetric matrices.
        matrices = shrink_covariance(between, shrinkage).T, shrink_covariance(within, shrinkage).T
        try:
            with blas_threads_for(direct_cost(len(within)), self._n_threads):
                values, vectors = scipy.linalg.eigh(
                    *matrices, overwrite_a=True, overwrite_b=True, check_finite=False
                )
        except np.linalg.LinAlgError:  # `within` is singular to rounding; Fisher's directions stay.
            return None
        n_discriminants = min(len(self.classes_) - 1, len(values))
        variances = values[::-1][:n_discriminants].clip(0)
        self._set_discriminants(vectors[:, ::-1], variances, result_dtype(X))
        return CovarianceEigen(np.ones(len(values)), np.ones(len(values)), vectors)

    def _set_discriminants(
        self, directions: np.ndarray, variances: np.ndarray, dtype: FloatType
    ) -> None:
        """Set `scalings_`, and the ratios of the `variances` between the classes along them."""
        self.scalings_ = directions.astype(dtype)
        ratios = variances / (variances.sum() or 1)
        self.explained_variance_ratio_ = ratios[: self.n_components].astype(dtype)


def _is_sound(covariance: np.ndarray, whitening: np.ndarray, margin: float) -> bool:
    """Do as `is_positive_definite`, given columns for which `whitening @ whitening.T` inverts.

    The trace of the inverse correlations bounds their least eigenvalue, and usually settles it.
    """
    trace = np.einsum("i,ij,ij->", covariance.diagonal(), whitening, whitening)
    return bool(trace * margin < 1) or is_positive_definite(covariance, margin)
