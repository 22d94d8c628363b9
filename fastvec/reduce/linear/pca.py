"""Principal component analysis."""

from __future__ import annotations

import warnings
from numbers import Integral, Real
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import scipy.sparse
from sklearn.utils.validation import validate_data

from fastvec.base import schema
from fastvec.base.inputs import Matrix
from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.random import Seed
from fastvec.core.state import State
from fastvec.core.threads import blas_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.distributed.arrays import is_dask_array, with_known_rows
from fastvec.linalg.components import check_variance_fits, count_components, describe_shape
from fastvec.linalg.matmul import FloatType, project, result_dtype
from fastvec.linalg.principal_axes import prefers_lanczos, principal_axes
from fastvec.linalg.scatter_root import ScatterRoot
from fastvec.linalg.spectrum import AxesRequest, PrincipalAxes, count_for_share, finalize_axes
from fastvec.reduce.linear.pca_summary import (
    RowSummary,
    axes_with_batch,
    summarize_rows,
    summary_from_axes,
    summary_from_state,
    summary_state,
)
from fastvec.reduce.linear.probabilistic_pca import (
    likeliest_rank,
    log_likelihoods,
    matrix_with_eigenvalues,
)
from fastvec.reduce.linear.solver_options import (
    SOLVER_DOCS,
    check_iterated_power,
    check_sketch_options,
)
from fastvec.reduce.reducer import Reducer

if TYPE_CHECKING:
    from typing_extensions import Self


DIRECT_SOLVERS = ["full", "covariance_eigh"]
FIRST_GUESS = 32  # components, when Lanczos must reach a share of the variance
# Limits on what `fit` keeps only so that `partial_fit` can go on exactly.
MAX_SUMMARY_VALUES = 4096**2
MAX_COPIED_VALUES = 4 * MAX_SUMMARY_VALUES  # of rows whose summary would be too large


@fill_docstring(SOLVER_DOCS)
class PCA(Reducer):
    """Projects dense or sparse rows on their directions of most variance.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default None
        The number of components, or a share of the variance between 0 and 1 that they must explain.
        "mle" chooses the number by Minka's rule, and None keeps all.
    {copy}
    whiten : bool, default False
        Whether to scale each component's scores to variance 1. One without variance gives zeros.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default "auto"
        "full" and "covariance_eigh" rule out Lanczos on the data. With any other, the cheapest
        solver is taken. All give the same result, up to rounding.
    {lanczos_tol}
    {iterated_power}
    {sketch_options}
    {unused_random_state}
    {n_jobs}

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features_in_)
        Orthonormal rows, by falling variance. The largest entry of each is positive.
    explained_variance_ : ndarray of shape (n_components_,)
        The variance along each component, with the divisor `n_samples_ - 1`.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        Those variances, as shares of the total.
    singular_values_ : ndarray of shape (n_components_,)
        The singular values of the centred rows.
    mean_ : ndarray of shape (n_features_in_,)
        The mean of the rows.
    noise_variance_ : float
        The mean variance of the components that were not kept.
    n_components_ : int
        The number of components that were kept.
    n_samples_, n_samples_seen_ : int
        The number of rows so far.
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> from sklearn.datasets import load_iris
    >>> pca = fv.PCA(0.95)
    >>> pca.fit_transform(load_iris().data).shape
    (150, 2)
    >>> pca.explained_variance_ratio_.round(2)
    array([0.92, 0.05])
    """

    components_: np.ndarray
    explained_variance_: np.ndarray
    explained_variance_ratio_: np.ndarray
    singular_values_: np.ndarray
    mean_: np.ndarray
    noise_variance_: float
    n_components_: int
    n_samples_: int

    _once_unchecked = ("copy", "iterated_power", "n_oversamples", "power_iteration_normalizer")
    _stored: ClassVar = {
        "components_": schema.floats("k", "d"),
        "mean_": schema.floats("d"),
        "singular_values_": schema.floats("k"),
        "explained_variance_": schema.floats("k"),
        "explained_variance_ratio_": schema.floats("k"),
        "noise_variance_": schema.plain(float),
        "n_components_": schema.length("k"),
        "n_samples_": schema.plain(int),
    }
    # What `partial_fit` adds to. Where a fit needed no summary, a copy of the rows stands in until
    # one is asked for. None means that only the components are left.
    _history: RowSummary | Matrix | None = None

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fill_docstring()
    def partial_fit(self, X: Matrix, y: object = None) -> Self:
        """Add rows, as few as one, and give the result of one fit to all the rows so far.

        The exception is a model that `fit` made from a matrix too large to summarise, with over
        4,096 features, if it has been stored or the matrix had over 67 million values. It goes on
        from its components, as `IncrementalPCA` does, and warns.

        Parameters
        ----------
        X : array, sparse matrix or Dask array of shape (n_samples, n_features)
            The new rows.
        {ignored_y}

        Returns
        -------
        self
            The fitted model.
        """
        is_first = not hasattr(self, "components_")
        with self._fitting(reset=is_first):
            if is_dask_array(X):
                validate_data(self, X, reset=is_first, skip_check_array=True)
            else:
                X = self._check_training_rows(X, reset=is_first)
            if is_first:
                self._add_batch(None, X, result_dtype(X))
            elif self._holds_rows() and not _can_summarize(self._history):
                self._refit_with_batch(X.compute() if is_dask_array(X) else X)
            else:
                earlier = self._summarize_history() or self._summarize_components()
                self._add_batch(earlier, X, result_dtype(self.components_))
        return self

    def inverse_transform(self, X: Matrix) -> np.ndarray:
        """Map scores back to the input's space.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_components_)
            Scores, as `transform` gives them.

        Returns
        -------
        ndarray of shape (n_samples, n_features_in_)
            The rows that the scores came from, without their other components.
        """
        scores = self._check_scores(X)
        axes = self.components_
        if self.whiten:
            axes = axes * self._score_deviations()[:, None]
        return project(scores, axes, self._n_threads, offset=self.mean_)

    def get_covariance(self) -> np.ndarray:
        """Return the model's covariance, which has `noise_variance_` outside the components.

        Returns
        -------
        ndarray of shape (n_features_in_, n_features_in_)
            The covariance of the input under probabilistic PCA.
        """
        return matrix_with_eigenvalues(
            self.components_, self.explained_variance_, self.noise_variance_, self._n_threads
        )

    def get_precision(self) -> np.ndarray:
        """Return the inverse of the model's covariance.

        Returns
        -------
        ndarray of shape (n_features_in_, n_features_in_)
            It is finite, since a direction without variance is given that of rounding errors.
        """
        variances, noise = self._positive_variances()
        return matrix_with_eigenvalues(self.components_, 1 / variances, 1 / noise, self._n_threads)

    def score_samples(self, X: Matrix) -> np.ndarray:
        """Return each row's log-likelihood under probabilistic PCA (Tipping and Bishop 1999).

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features_in_)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,)
            Natural logarithms of the density.
        """
        X = self._check_new_rows(X)
        variances, noise = self._positive_variances()
        logs = log_likelihoods(X, self.mean_, self.components_, variances, noise, self._n_threads)
        return logs.astype(result_dtype(X))

    @fill_docstring()
    def score(self, X: Matrix, y: object = None) -> float:
        """Return the mean log-likelihood of the rows.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features_in_)
            The rows to score.
        {ignored_y}

        Returns
        -------
        float
            The mean of `score_samples`.
        """
        return float(self.score_samples(X).mean())

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows so far, under the name that `IncrementalPCA` gives it."""
        return self.n_samples_

    def _check_options(self) -> None:
        wanted = self.n_components
        is_share = isinstance(wanted, Real) and 0 < float(wanted) < 1
        if isinstance(wanted, Integral):
            check_integer("n_components", wanted, 0)
        elif not is_share and wanted not in (None, "mle"):
            raise ValueError(
                "n_components must be an integer, a share of the variance between 0 and 1, "
                f"'mle' or None; got {wanted!r}"
            )
        check_choice("copy", self.copy, [False, True])
        check_choice("whiten", self.whiten, [False, True])
        solvers = ["auto", "arpack", "randomized", *DIRECT_SOLVERS]
        check_choice("svd_solver", self.svd_solver, solvers)
        check_number("tol", self.tol, low=0)
        check_iterated_power(self.iterated_power)
        check_sketch_options(self.n_oversamples, self.power_iteration_normalizer)

    @property
    def _variance_share(self) -> float:
        """The share of the variance that `n_components` asks for, or 1 if it is no share."""
        is_share = isinstance(self.n_components, float | np.floating)
        return float(self.n_components) if is_share else 1.0  # type: ignore[arg-type]

    def _axes_request(self, k: int) -> AxesRequest:
        return AxesRequest(
            k,
            variance_share=self._variance_share,
            needs_residual=True,
            direct=self.svd_solver in DIRECT_SOLVERS,
            tol=self.tol,
        )

    def _count_axes(self, limit: int, n: int, d: int) -> int:
        """Return the most axes that `n_components` can need, and at least one."""
        if self.n_components == "mle" and n < d:
            raise ValueError(f"n_components='mle' needs as many samples as features; got {n} x {d}")
        number = max(int(self.n_components), 1) if isinstance(self.n_components, Integral) else None
        return count_components(number, limit, describe_shape(n, d))

    def _fit(self, X: Matrix) -> None:
        """Find the axes. For a share of the variance, Lanczos seeks more until they suffice."""
        n, d = X.shape
        max_k = self._count_axes(min(n, d), n, d)
        request = self._axes_request(max_k)
        can_summarize = _can_summarize(X)
        if can_summarize and X.size > 2 * MAX_SUMMARY_VALUES and not scipy.sparse.issparse(X):
            # The rows are too many to copy, and their covariance costs little more than Lanczos.
            request = request._replace(direct=True)
        share = request.variance_share
        if share < 1 and not request.direct and prefers_lanczos(X, 4 * FIRST_GUESS):
            request = request._replace(k=FIRST_GUESS)
        while True:
            axes = principal_axes(X, request, self._n_threads)
            shortfall = share * axes.total - axes.eigenvalues.sum()
            if request.k == max_k or shortfall < 0 or axes.eigenvalues[-1] == 0:
                break
            k = max(2 * request.k, request.k + int(shortfall / axes.eigenvalues[-1]))
            request = request._replace(k=k if k < max_k and prefers_lanczos(X, k) else max_k)
        self._set_attributes(axes, n, result_dtype(X))
        if axes.summary is None and (can_summarize or X.size <= MAX_COPIED_VALUES):
            self._history = X.copy()

    def _fit_dask(self, X: Matrix, y: object) -> None:
        self._add_batch(None, X, result_dtype(X))

    def _holds_rows(self) -> bool:
        """Return whether `_history` is a copy of the rows."""
        return not isinstance(self._history, RowSummary | None)

    def _refit_with_batch(self, batch: Matrix) -> None:
        """Fit the copy of the earlier rows and a batch together."""
        parts: list[Matrix] = [self._history, batch.astype(result_dtype(self._history), copy=False)]
        if any(map(scipy.sparse.issparse, parts)):
            rows = scipy.sparse.vstack(list(map(scipy.sparse.csr_array, parts)), format="csr")
        else:
            rows = np.vstack(parts)
        self._fit(rows)

    def _add_batch(self, earlier: RowSummary | None, X: Matrix, dtype: FloatType) -> None:
        """Fit the rows that `earlier` summarises and those of `X` together."""
        X = with_known_rows(X) if is_dask_array(X) else X
        n = X.shape[0] + (earlier.count if earlier else 0)
        d = self.n_features_in_ = X.shape[1]
        # A given number of components may exceed the rows so far.
        limit = d if isinstance(self.n_components, Integral) else min(n, d)
        request = self._axes_request(self._count_axes(limit, n, d))
        axes = axes_with_batch(earlier, X, request, self._n_threads)
        self._set_attributes(finalize_axes(axes, n, dtype, center=True), n, dtype)
        if isinstance(earlier, ScatterRoot) and earlier.dropped:
            self._history = summary_from_axes(axes.truncate(self.n_components_), n)

    def _summarize_history(self) -> RowSummary | None:
        """Return the summary of the rows so far, which first replaces any copy of the rows."""
        if self._holds_rows():
            if not _can_summarize(self._history):
                return None
            request = self._axes_request(max(self.n_components_, 1))._replace(variance_share=1.0)
            self._history = summarize_rows(self._history, request, self._n_threads)
        return self._history

    def _summarize_components(self) -> ScatterRoot:
        """Return a summary made of the components alone, and warn if they left variance out."""
        n = self.n_samples_
        k, d = self.components_.shape
        dropped = self.noise_variance_ * (min(n, d) - k) * max(n - 1, 1)
        if dropped:
            message = (
                f"the fit to {n:,} x {d:,} values kept only its components, so partial_fit is "
                "approximate, as IncrementalPCA is; for the exact result, fit all the rows again"
            )
            warnings.warn(message, stacklevel=3)
        factor = self.components_ * self.singular_values_.astype(np.float64)[:, None]
        return ScatterRoot(n, self.mean_.astype(np.float64), factor, dropped)

    def _set_attributes(self, axes: PrincipalAxes, n: int, dtype: FloatType) -> None:
        """Set the fitted attributes from as many axes of `n` rows as `n_components` asks for."""
        divisor = max(n - 1, 1)
        check_variance_fits(axes.eigenvalues[0] / divisor, dtype)
        if self.n_components == "mle":
            axes = axes.truncate(likeliest_rank(axes.eigenvalues, n))
        elif self.n_components == 0:
            axes = axes.truncate(0)
        else:
            axes = axes.truncate(count_for_share(axes, self._variance_share))
        k, d = axes.components.shape
        log_info("PCA: kept %d components", k)
        self.components_ = axes.components.astype(dtype, order="F")
        self.mean_ = axes.mean.astype(dtype)
        self.singular_values_ = np.sqrt(axes.eigenvalues).astype(dtype)
        self.explained_variance_ = (axes.eigenvalues / divisor).astype(dtype)
        self.explained_variance_ratio_ = (axes.eigenvalues / (axes.total or 1)).astype(dtype)
        n_dropped = min(n, d) - k
        self.noise_variance_ = axes.residual / divisor / n_dropped if n_dropped > 0 else 0.0
        self.n_components_ = k
        self.n_samples_ = n
        self._history = axes.summary

    def _transform(self, X: Matrix) -> np.ndarray:
        scores = project(X, self.components_.T, self._n_threads, self.mean_)
        if self.whiten:
            deviations = self._score_deviations()
            scores /= np.where(deviations > 0, deviations, np.inf)
        return scores

    def _score_deviations(self) -> np.ndarray:
        """Return the standard deviation of each component's scores, before whitening."""
        return self.singular_values_ / max(self.n_samples_ - 1, 1) ** 0.5

    def _positive_variances(self) -> tuple[np.ndarray, float]:
        """Return the components' variances and the noise variance, with no zero among them.

        A direction without variance gets that of rounding errors, so that likelihoods are finite.
        """
        variances = self.explained_variance_.astype(np.float64)
        noise = self.noise_variance_ if self.n_components_ < len(self.mean_) else 1.0
        floor = float(np.finfo(self.mean_.dtype).eps) ** 2 * float(variances.max(initial=0) or 1)
        return np.where(variances > 0, variances, floor), noise or floor

    def _summary_to_store(self) -> RowSummary | None:
        """Return the summary in a form that does not give away the rows."""
        with blas_threads(self._n_threads):
            summary = self._summarize_history()
            return summary.to_triangular() if isinstance(summary, ScatterRoot) else summary

    def __getstate__(self) -> State:
        state = dict(super().__getstate__())
        if "_history" in state:
            state["_history"] = self._summary_to_store()
        return state

    def _state(self) -> State:
        state = super()._state()
        summary = self._summary_to_store()
        return state if summary is None else {**state, **summary_state(summary)}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        model._history = summary_from_state(state, model.n_samples_, len(model.mean_))
        return model


def _can_summarize(rows: Matrix) -> bool:
    """Return whether the scatter of the rows, or its root, is small enough to keep."""
    n, d = rows.shape
    return min(n, d) * d <= MAX_SUMMARY_VALUES
