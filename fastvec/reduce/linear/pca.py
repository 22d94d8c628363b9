"""Principal component analysis, with the likelihood of Tipping and Bishop (1999)."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from scipy.special import gammaln
from sklearn.utils.validation import validate_data

from fastvec.base import schema
from fastvec.core.memory import row_blocks
from fastvec.core.random import Seed
from fastvec.core.state import State
from fastvec.core.threads import blas_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.distributed.arrays import is_dask_array, with_known_rows
from fastvec.linalg.components import check_variance_fits, count_components, describe_shape
from fastvec.linalg.matmul import FloatType, dense_block, project, result_dtype
from fastvec.linalg.moments import check_scatter_fits
from fastvec.linalg.principal_axes import prefers_iteration, principal_axes
from fastvec.linalg.scatter_root import ScatterRoot
from fastvec.linalg.spectrum import Axes, Request, count_for_share, finished
from fastvec.reduce.linear.incremental_pca import (
    Summary,
    axes_with_batch,
    root_of_axes,
    summarise,
    summary_from_state,
    summary_state,
)
from fastvec.reduce.reducer import Reducer

DIRECT_SOLVERS = ["full", "covariance_eigh"]
FIRST_GUESS = 32  # components, when an iteration must reach a share of the variance
# The most values that `fit` keeps only so that `partial_fit` can go on exactly.
MAX_SUMMARY = 4096**2
MAX_COPIED = 4 * MAX_SUMMARY  # of rows whose summary would be larger than that


class PCA(Reducer):
    """Projects dense or sparse rows on their directions of most variance.

    Parameters:
        n_components: a number, a share of the variance below 1, "mle", or None for all.
        whiten: scale each component to variance 1. One without variance gives zeros.
        svd_solver: "full" and "covariance_eigh" rule out iteration. With any other, the cheapest
            route is taken. All give the same result, up to rounding.
        tol: where an iteration stops: the residual relative to each eigenvalue.

    `copy`, `iterated_power`, `n_oversamples`, `power_iteration_normalizer` and `random_state`
    are accepted for programs written for scikit-learn, and have no effect.
    """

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
    _history: Any = None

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

    def partial_fit(self, X: Any, y: object = None) -> "PCA":
        """Add rows, as few as one. The result is that of one fit to all the rows so far.

        The exception is a model that `fit` made from a matrix too large to summarise, with over
        4,096 features, if it has been stored or the matrix had over 67 million values. It goes on
        from its components, as `IncrementalPCA` does, and warns.
        """
        is_first = not hasattr(self, "components_")
        with self._fitting(reset=is_first):
            if is_dask_array(X):
                validate_data(self, X, reset=is_first, skip_check_array=True)
            else:
                X = self._training_rows(X, reset=is_first)
            if is_first:
                self._add_batch(None, X, result_dtype(X))
            elif self._has_rows() and not _can_summarise(self._history):
                self._fit_again(X.compute() if is_dask_array(X) else X)
            else:
                earlier = self._summary() or self._summary_of_components()
                self._add_batch(earlier, X, result_dtype(self.components_))
        return self

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Map scores back to the input's space: the input without its other components."""
        X, axes = self._scores(X), self.components_
        if self.whiten:
            axes = axes * self._deviations()[:, None]
        return project(X, axes, self._n_threads, offset=self.mean_)

    def get_covariance(self) -> np.ndarray:
        """Return the model's covariance: `noise_variance_` in each direction that was not kept."""
        self._check_fitted()
        return self._spectral(self.explained_variance_, self.noise_variance_)

    def get_precision(self) -> np.ndarray:
        variances, noise = self._variances()
        return self._spectral(1 / variances, 1 / noise)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's log-likelihood under the Gaussian model."""
        X, (variances, noise) = self._new_rows(X), self._variances()
        (k, d), distances = self.components_.shape, []
        for rows in row_blocks(*X.shape):
            block = dense_block(X[rows], np.float64, self.mean_)
            with blas_threads(self._n_threads):
                scores = block @ self.components_.T
                rest = ((block - scores @ self.components_) ** 2).sum(axis=1) if k < d else 0
                distances.append(scores**2 @ (1 / variances) + rest / noise)
        volume = np.log(variances).sum() + (d - k) * np.log(noise) + d * np.log(2 * np.pi)
        return (-(np.concatenate(distances) + volume) / 2).astype(result_dtype(X))

    def score(self, X: Any, y: object = None) -> float:
        return float(self.score_samples(X).mean())

    @property
    def n_samples_seen_(self) -> int:
        return self.n_samples_

    def _check_options(self) -> None:
        wanted = self.n_components
        if isinstance(wanted, Integral):
            check_integer("n_components", wanted, 1)
        elif wanted not in (None, "mle") and not (
            isinstance(wanted, Real) and 0 < float(wanted) < 1
        ):
            raise ValueError(
                "n_components must be an integer, a share of the variance between 0 and 1, "
                f"'mle' or None; got {wanted!r}"
            )
        check_choice("whiten", self.whiten, [False, True])
        check_choice(
            "svd_solver", self.svd_solver, ["auto", "arpack", "randomized", *DIRECT_SOLVERS]
        )
        check_number("tol", self.tol, low=0)

    def _request(self, k: int) -> Request:
        is_share = isinstance(self.n_components, float | np.floating)
        return Request(
            k,
            share=float(self.n_components) if is_share else 1.0,  # type: ignore[arg-type]
            with_rest=True,
            direct=self.svd_solver in DIRECT_SOLVERS,
            tol=self.tol,
        )

    def _fit(self, X: Any) -> None:
        n, d = X.shape
        most = self._most_components(min(n, d), n, d)
        request = self._request(most)
        can_summarise = _can_summarise(X)
        if can_summarise and X.size > 2 * MAX_SUMMARY and not scipy.sparse.issparse(X):
            # The rows are too many to copy, and their covariance costs little more than iterating.
            request = request._replace(direct=True)
        if request.share < 1 and not request.direct and prefers_iteration(X, 4 * FIRST_GUESS):
            request = request._replace(k=FIRST_GUESS)
        while True:
            axes = principal_axes(X, request, self._n_threads)
            missing = request.share * axes.total - axes.squares.sum()
            if request.k == most or missing < 0 or axes.squares[-1] == 0:
                break
            k = max(2 * request.k, request.k + int(missing / axes.squares[-1]))
            request = request._replace(k=k if k < most and prefers_iteration(X, k) else most)
        self._keep(axes, n, result_dtype(X))
        if axes.summary is None and (can_summarise or X.size <= MAX_COPIED):
            self._history = X.copy()

    def _has_rows(self) -> bool:
        return not isinstance(self._history, Summary | None)

    def _fit_again(self, batch: Any) -> None:
        """Fit the copy of the earlier rows and a batch together."""
        parts = [self._history, batch.astype(result_dtype(self._history), copy=False)]
        if any(map(scipy.sparse.issparse, parts)):
            rows = scipy.sparse.vstack(list(map(scipy.sparse.csr_array, parts)), format="csr")
        else:
            rows = np.vstack(parts)
        self._fit(rows)

    def _fit_lazy(self, X: Any, y: Any) -> None:
        self._add_batch(None, X, result_dtype(X))

    def _add_batch(self, earlier: Summary | None, X: Any, dtype: FloatType) -> None:
        X = with_known_rows(X) if is_dask_array(X) else X
        n = X.shape[0] + (earlier.count if earlier else 0)
        d = self.n_features_in_ = X.shape[1]
        most = d if isinstance(self.n_components, Integral) else min(n, d)
        request = self._request(self._most_components(most, n, d))
        axes = axes_with_batch(earlier, X, request, self._n_threads)
        self._keep(finished(axes, n, dtype, centred=True), n, dtype)
        if isinstance(earlier, ScatterRoot) and earlier.dropped:
            self._history = root_of_axes(axes.first(self.n_components_), n)

    def _summary(self) -> Summary | None:
        """Return the summary of the rows so far, and make it if a copy of them stands in."""
        if self._has_rows():
            if not _can_summarise(self._history):
                return None
            request = self._request(self.n_components_)._replace(share=1.0)
            self._history = summarise(self._history, request, self._n_threads)
        return self._history

    def _summary_of_components(self) -> ScatterRoot:
        n, (k, d) = self.n_samples_, self.components_.shape
        dropped = self.noise_variance_ * (min(n, d) - k) * max(n - 1, 1)
        if dropped:
            message = (
                f"the fit to {n:,} x {d:,} values kept only its components, so partial_fit is "
                "approximate, as IncrementalPCA is; for the exact result, fit all the rows again"
            )
            warnings.warn(message, stacklevel=3)
        factor = self.components_ * self.singular_values_.astype(np.float64)[:, None]
        return ScatterRoot(n, self.mean_.astype(np.float64), factor, dropped)

    def _most_components(self, most: int, n: int, d: int) -> int:
        if self.n_components == "mle" and n < d:
            raise ValueError(f"n_components='mle' needs as many samples as features; got {n} x {d}")
        number = self.n_components if isinstance(self.n_components, Integral) else None
        return count_components(number, most, describe_shape(n, d))

    def _keep(self, axes: Axes, n: int, dtype: FloatType) -> None:
        if self.n_components == "mle":
            axes = axes.first(likeliest_rank(axes.squares, n))
        elif isinstance(self.n_components, float | np.floating):
            axes = axes.first(count_for_share(axes, float(self.n_components)))
        k, d = axes.components.shape
        degrees = max(n - 1, 1)
        check_variance_fits(axes.squares[0] / degrees, dtype)
        self.components_ = axes.components.astype(dtype, order="F")
        self.mean_ = axes.mean.astype(dtype)
        self.singular_values_ = np.sqrt(axes.squares).astype(dtype)
        self.explained_variance_ = (axes.squares / degrees).astype(dtype)
        self.explained_variance_ratio_ = (axes.squares / (axes.total or 1)).astype(dtype)
        n_left = min(n, d) - k
        self.noise_variance_ = axes.rest / degrees / n_left if n_left > 0 else 0.0
        self.n_components_ = k
        self.n_samples_ = n
        self._history = axes.summary

    def _transform(self, X: Any) -> np.ndarray:
        scores = project(X, self.components_.T, self._n_threads, self.mean_)
        if self.whiten:
            deviations = self._deviations()
            scores /= np.where(deviations > 0, deviations, np.inf)
        return scores

    def _deviations(self) -> np.ndarray:
        return self.singular_values_ / max(self.n_samples_ - 1, 1) ** 0.5

    def _variances(self) -> tuple[np.ndarray, float]:
        """Return the variances along the axes and across them, which a likelihood divides by."""
        self._check_fitted()
        noise = self.noise_variance_ if self.n_components_ < len(self.mean_) else 1.0
        # A direction without variance gets that of rounding, so that likelihoods stay finite.
        floor = float(np.finfo(self.mean_.dtype).eps) ** 2 * float(self.explained_variance_[0] or 1)
        variances = self.explained_variance_.astype(np.float64)
        return np.where(variances > 0, variances, floor), noise or floor

    def _spectral(self, along: np.ndarray, across: float) -> np.ndarray:
        k, d = self.components_.shape
        check_scatter_fits(d)
        across = across if k < d else 0.0
        scaled = self.components_.T * (along - across).astype(self.mean_.dtype)
        with blas_threads(self._n_threads):
            matrix = scaled @ self.components_
        matrix.flat[:: d + 1] += across
        return matrix

    def _stored_summary(self) -> Summary | None:
        """Return the summary in a form that does not give away the rows."""
        with blas_threads(self._n_threads):
            summary = self._summary()
            return summary.triangular() if isinstance(summary, ScatterRoot) else summary

    def __getstate__(self) -> State:
        state = dict(super().__getstate__())
        if "_history" in state:
            state["_history"] = self._stored_summary()
        return state

    def _state(self) -> State:
        state = super()._state()
        summary = self._stored_summary()
        return state if summary is None else {**state, **summary_state(summary)}

    @classmethod
    def _from_state(cls, state: State) -> "PCA":
        model = super()._from_state(state)
        model._history = summary_from_state(state, model.n_samples_, len(model.mean_))
        return model


def _can_summarise(rows: Any) -> bool:
    n, d = rows.shape
    return min(n, d) * d <= MAX_SUMMARY


def likeliest_rank(squares: np.ndarray, n: int) -> int:
    """Choose a rank from a whole spectrum by Minka's (2000) Laplace approximation, equation 30."""
    d, rank = len(squares), np.count_nonzero(squares)
    if rank < d or d == 1:  # no noise is left past the rank, which no other choice can match
        return max(int(rank), 1)
    values, k = squares / squares[0], np.arange(1, d)
    noise = values[::-1].cumsum()[::-1][1:] / (d - k)
    halves, n_angles = (d - k + 1) / 2, d * k - k * (k + 1) / 2
    logs = np.log(values).cumsum()[:-1]
    evidence = np.cumsum(gammaln(halves) - halves * np.log(np.pi)) - k * np.log(2)
    evidence += (n_angles + k) / 2 * np.log(2 * np.pi / n) - n / 2 * (
        logs + (d - k) * np.log(noise)
    )

    def pair_logs(gaps: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return np.log(np.where(chosen, np.maximum(gaps, 1e-300), 1))

    # The Hessian has a term for each pair of a kept value (a row) and a later one (a column).
    later = np.triu(np.ones((d, d), bool), 1)
    hessian = pair_logs(values[:, None] - values, later).sum(axis=1).cumsum()[:-1]
    hessian += pair_logs(1 / values - 1 / values[:, None], later).sum(axis=0).cumsum()[:-1]
    hessian += (d - k) * pair_logs(1 / noise - 1 / values[:, None], later[:, 1:]).sum(axis=0)
    return int((evidence - hessian / 2).argmax()) + 1
