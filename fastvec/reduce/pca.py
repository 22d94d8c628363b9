"""Principal component analysis, with the likelihood of Tipping and Bishop (1999)."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln
from sklearn.utils.validation import check_is_fitted, validate_data

from fastvec.core import stored
from fastvec.core.checks import check_choice, check_integer, check_number
from fastvec.core.container import State, checked
from fastvec.core.memory import row_blocks
from fastvec.core.moments import Moments, check_scatter_fits
from fastvec.core.products import FloatType, dense_block, float_type, project
from fastvec.reduce.axes import (
    Axes,
    axes_of_moments,
    count_for_share,
    prefers_iteration,
    principal_axes,
)
from fastvec.reduce.components import check_variance_fits, count_components, describe_shape
from fastvec.reduce.lazy import is_lazy, lazy_moments
from fastvec.reduce.reducer import Reducer

DIRECT_SOLVERS = ["full", "covariance_eigh"]
FIRST_GUESS = 32  # components, when an iteration must reach a share of the variance


class PCA(Reducer):
    """Projects dense or sparse rows on their directions of most variance.

    Parameters:
        n_components: a number, a share of the variance below 1, "mle", or None for all.
        whiten: scale each component to variance 1. One without variance gives zeros.
        svd_solver: "full" and "covariance_eigh" rule out iteration. With any other, the cheapest
            route is taken. All are accurate.
        tol: where an iteration stops: the residual relative to each eigenvalue.

    `copy`, `iterated_power`, `n_oversamples`, `power_iteration_normalizer` and `random_state`
    are accepted for programs written for scikit-learn, and have no effect.
    """

    _kind = "PCA"
    _stored: ClassVar = {
        "components_": stored.floats("k", "d"),
        "mean_": stored.floats("d"),
        "singular_values_": stored.floats("k"),
        "explained_variance_": stored.floats("k"),
        "explained_variance_ratio_": stored.floats("k"),
        "noise_variance_": stored.plain(float),
        "n_components_": stored.length("k"),
        "n_samples_": stored.plain(int),
    }
    _moments: Moments | None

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
        random_state: Any = None,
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
        """Add rows, as few as one. The result is that of one fit to all the rows so far."""
        is_first = not hasattr(self, "components_")
        with self._fitting(reset=is_first):
            if is_lazy(X):
                validate_data(self, X, reset=is_first, skip_check_array=True)
            else:
                X = self._training_rows(X, reset=is_first)
            if not is_first and self._moments is None:
                raise ValueError(
                    "this fit was on wide or sparse data, and did not sum the covariance that "
                    "partial_fit adds to; use partial_fit from the first batch on"
                )
            moments = lazy_moments(X) if is_lazy(X) else Moments.of(X, n_threads=self._n_threads)
            if not is_first and self._moments is not None:
                moments += self._moments
            self._fit_moments(moments, float_type(X if is_first else self.components_))
        return self

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Map scores back to the input's space: the input without its other components."""
        X, axes = self._scores(X), self.components_
        if self.whiten:
            axes = axes * self._deviations()[:, None]
        return project(X, axes, self._n_threads, offset=self.mean_)

    def get_covariance(self) -> np.ndarray:
        """Return the model's covariance: `noise_variance_` in each direction that was not kept."""
        check_is_fitted(self)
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
            scores = block @ self.components_.T
            rest = ((block - scores @ self.components_) ** 2).sum(axis=1) if k < d else 0
            distances.append(scores**2 @ (1 / variances) + rest / noise)
        volume = np.log(variances).sum() + (d - k) * np.log(noise) + d * np.log(2 * np.pi)
        return (-(np.concatenate(distances) + volume) / 2).astype(float_type(X))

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

    def _fit(self, X: Any) -> None:
        (n, d), direct = X.shape, self.svd_solver in DIRECT_SOLVERS
        k = most = self._most_components(min(n, d), n, d)
        share = self.n_components if isinstance(self.n_components, float | np.floating) else 0
        if share and not direct and prefers_iteration(X, 4 * FIRST_GUESS):
            k = FIRST_GUESS
        while True:
            axes = principal_axes(
                X, k, self._n_threads, direct=direct, tol=self.tol, share=float(share or 1)
            )
            missing = share * axes.spreads.sum() - axes.squares.sum()
            if k == most or missing < 0 or axes.squares[-1] == 0:
                return self._keep(axes, n, float_type(X))
            k = max(2 * k, k + int(missing / axes.squares[-1]))
            k = k if k < most and prefers_iteration(X, k) else most

    def _fit_lazy(self, X: Any, y: Any) -> None:
        self._fit_moments(lazy_moments(X), float_type(X))

    def _fit_moments(self, moments: Moments, dtype: FloatType) -> None:
        """Finish a fit from the moments of rows of `dtype`. Call it inside `_fitting`."""
        n, d = moments.count, len(moments.scatter)
        self.n_features_in_ = d
        k = self._most_components(min(n, d) if self.n_components is None else d, n, d)
        self._keep(axes_of_moments(moments, k, dtype, self._n_threads), n, dtype)

    def _most_components(self, most: int, n: int, d: int) -> int:
        if self.n_components == "mle" and n < d:
            raise ValueError(f"n_components='mle' needs as many samples as features; got {n} x {d}")
        number = self.n_components if isinstance(self.n_components, Integral) else None
        return count_components(number, most, describe_shape(n, d))

    def _keep(self, axes: Axes, n: int, dtype: FloatType) -> None:
        k, d = axes.components.shape
        degrees, total = max(n - 1, 1), axes.spreads.sum()
        ratios = axes.squares / (total or 1)
        if self.n_components == "mle":
            k = likeliest_rank(axes.squares, n)
        elif isinstance(self.n_components, float | np.floating):
            k = count_for_share(axes, float(self.n_components))
        squares = axes.squares[:k]
        check_variance_fits(squares[0] / degrees, dtype)
        self.components_ = axes.components[:k].astype(dtype, order="F")
        self.mean_ = axes.mean.astype(dtype)
        self.singular_values_ = np.sqrt(squares).astype(dtype)
        self.explained_variance_ = (squares / degrees).astype(dtype)
        self.explained_variance_ratio_ = ratios[:k].astype(dtype)
        n_left, rest = min(n, d) - k, total - squares.sum()
        self.noise_variance_ = max(0.0, float(rest / degrees / n_left)) if n_left > 0 else 0.0
        self.n_components_, self.n_samples_, self._moments = k, n, axes.moments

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
        check_is_fitted(self)
        noise = self.noise_variance_ if self.n_components_ < len(self.mean_) else 1.0
        # A direction without variance gets that of rounding, so that likelihoods stay finite.
        floor = float(np.finfo(self.mean_.dtype).eps) ** 2 * float(self.explained_variance_[0] or 1)
        variances = self.explained_variance_.astype(np.float64)
        return np.where(variances > 0, variances, floor), noise or floor

    def _spectral(self, along: np.ndarray, across: float) -> np.ndarray:
        k, d = self.components_.shape
        check_scatter_fits(d)
        across = across if k < d else 0.0
        matrix = (self.components_.T * (along - across).astype(self.mean_.dtype)) @ self.components_
        matrix.flat[:: d + 1] += across
        return matrix

    def _state(self) -> State:
        state = super()._state()
        return state if self._moments is None else {**state, "moments": vars(self._moments)}

    @classmethod
    def _from_state(cls, state: State) -> "PCA":
        model = super()._from_state(state)
        model._moments, d = None, len(model.mean_)
        if "moments" in state:
            moments = model._moments = Moments(**state["moments"])
            means, scatter = checked(moments.means, np.float64, 1, d), moments.scatter
            is_finite = (
                np.isfinite(means).all() and np.isfinite(checked(scatter, np.float64, d, d)).all()
            )
            if not is_finite or not 0 < checked(moments.counts, np.int64, 1)[0] == model.n_samples_:
                raise ValueError("its moments are damaged")
        return model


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
