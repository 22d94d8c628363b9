"""The truncated SVD: latent semantic analysis, when the rows are documents."""

from typing import Any, ClassVar

import numpy as np

from fastvec.base import schema
from fastvec.core.random import Seed
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.components import check_variance_fits, count_components, describe_shape
from fastvec.linalg.matmul import expand, project, result_dtype
from fastvec.linalg.moments import column_variances
from fastvec.linalg.principal_axes import principal_axes
from fastvec.linalg.spectrum import Request
from fastvec.reduce.reducer import Reducer


class TruncatedSVD(Reducer):
    """Projects dense or sparse rows on their leading singular vectors, without centring them.

    Parameters:
        tol: where an iteration stops: the residual relative to each squared singular value.

    The result always converges. So `algorithm`, `n_iter`, `n_oversamples`,
    `power_iteration_normalizer` and `random_state`, which are accepted for programs written for
    scikit-learn, have no effect.
    """

    _stored: ClassVar = {
        "components_": schema.floats("k", "d"),
        "singular_values_": schema.floats("k"),
        "explained_variance_": schema.floats("k"),
        "explained_variance_ratio_": schema.floats("k"),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Seed = None,
        tol: float = 0.0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.tol = tol
        self.n_jobs = n_jobs

    def inverse_transform(self, X: Any) -> np.ndarray:
        return expand(self._scores(X), self.components_, self._n_threads)

    def _check_options(self) -> None:
        check_integer("n_components", self.n_components, 1)
        check_choice("algorithm", self.algorithm, ["randomized", "arpack"])
        check_number("tol", self.tol, low=0)

    def _fit(self, X: Any) -> np.ndarray:
        n, dtype = X.shape[0], result_dtype(X)
        k = count_components(self.n_components, min(X.shape), describe_shape(*X.shape))
        axes = principal_axes(X, Request(k, centred=False, tol=self.tol), self._n_threads)
        check_variance_fits(axes.spreads.sum() / n, dtype)
        self.components_ = np.asfortranarray(axes.components, dtype)
        self.singular_values_ = np.sqrt(axes.squares).astype(dtype)
        scores = self._transform(X)
        variances = column_variances(scores)
        self.explained_variance_ = variances.astype(dtype)
        self.explained_variance_ratio_ = (n * variances / (axes.spreads.sum() or np.inf)).astype(
            dtype
        )
        return scores

    def _transform(self, X: Any) -> np.ndarray:
        return project(X, self.components_.T, self._n_threads)
