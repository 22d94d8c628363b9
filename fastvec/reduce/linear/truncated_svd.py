"""The truncated SVD: latent semantic analysis, when the rows are documents."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from fastvec.base import schema
from fastvec.base.inputs import Matrix
from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.random import Seed
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.components import check_variance_fits, count_components, describe_shape
from fastvec.linalg.matmul import project, reconstruct, result_dtype
from fastvec.linalg.moments import column_variances
from fastvec.linalg.principal_axes import principal_axes
from fastvec.linalg.spectrum import AxesRequest
from fastvec.reduce.linear.solver_options import SOLVER_DOCS, check_sketch_options
from fastvec.reduce.reducer import Reducer


@fill_docstring(SOLVER_DOCS)
class TruncatedSVD(Reducer):
    """Projects dense or sparse rows on their leading singular vectors, without centring them.

    Parameters
    ----------
    n_components : int, default 2
        The number of singular vectors.
    algorithm : {"randomized", "arpack"}, default "randomized"
        It is checked, and has no effect. The cheapest exact solver is taken, whose result is that
        of scikit-learn's "arpack".
    n_iter : int, default 5
        The power iterations of scikit-learn's randomized solver. It is checked, and has no effect.
    {sketch_options}
    {unused_random_state}
    {lanczos_tol}
    {n_jobs}

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features_in_)
        The right singular vectors. The largest entry of each is positive.
    singular_values_ : ndarray of shape (n_components,)
        The singular values, from the largest down.
    explained_variance_ : ndarray of shape (n_components,)
        The variance of the training rows' scores on each component.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Those variances, as shares of the total.
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> from scipy.sparse import csr_array
    >>> counts = csr_array([[3, 4, 0], [0, 0, 2], [0, 0, 0]])
    >>> svd = fv.TruncatedSVD(2).fit(counts)
    >>> svd.singular_values_.round(3)
    array([5., 2.])
    """

    components_: np.ndarray
    singular_values_: np.ndarray
    explained_variance_: np.ndarray
    explained_variance_ratio_: np.ndarray

    _once_unchecked = ("n_iter", "n_oversamples", "power_iteration_normalizer")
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

    def inverse_transform(self, X: Matrix) -> np.ndarray:
        """Map scores back to the input's space.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_components)
            Scores, as `transform` gives them.

        Returns
        -------
        ndarray of shape (n_samples, n_features_in_)
            `X @ components_`, which is always dense.
        """
        return reconstruct(self._check_scores(X), self.components_, self._n_threads)

    def _check_options(self) -> None:
        check_integer("n_components", self.n_components, 1)
        check_choice("algorithm", self.algorithm, ["randomized", "arpack"])
        check_integer("n_iter", self.n_iter, 0)
        check_sketch_options(self.n_oversamples, self.power_iteration_normalizer)
        check_number("tol", self.tol, low=0)

    def _fit(self, X: Matrix) -> np.ndarray:
        n, d = X.shape
        dtype = result_dtype(X)
        k = count_components(self.n_components, min(n, d), describe_shape(n, d))
        log_info("TruncatedSVD: finding %d components", k)
        axes = principal_axes(X, AxesRequest(k, center=False, tol=self.tol), self._n_threads)
        total_scatter = axes.column_scatter.sum()
        check_variance_fits(total_scatter / n, dtype)
        self.components_ = np.asfortranarray(axes.components, dtype)
        self.singular_values_ = np.sqrt(axes.eigenvalues).astype(dtype)
        scores = self._transform(X)
        variances = column_variances(scores)
        self.explained_variance_ = variances.astype(dtype)
        self.explained_variance_ratio_ = (n * variances / (total_scatter or np.inf)).astype(dtype)
        return scores

    def _transform(self, X: Matrix) -> np.ndarray:
        return project(X, self.components_.T, self._n_threads)
