"""Random Fourier features (Rahimi and Recht 2007)."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from fastvec._native.linalg import elementwise
from fastvec.base import schema
from fastvec.base.inputs import Matrix
from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.random import Seed, draw_seed
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.data_operator import data_operator
from fastvec.linalg.matmul import project, result_dtype
from fastvec.reduce.projection.random_matrix import random_matrix
from fastvec.reduce.reducer import Reducer


@fill_docstring()
class RandomFourierFeatures(Reducer):
    """Maps rows to `sqrt(2 / n_components) * cos(X @ W + b)`, whose products approach a kernel.

    It stands in for scikit-learn's `RBFSampler`. The rows may be dense or sparse.

    Parameters
    ----------
    n_components : int, default 100
        The number of features. Their products miss the kernel by about `1 / sqrt(n_components)`.
    kernel : {"rbf", "laplacian"}, default "rbf"
        "rbf" is `exp(-gamma * sum((x - y) ** 2))`; "laplacian" is `exp(-gamma * sum(abs(x - y)))`.
    gamma : float or "scale", default 1
        "scale" is `1 / (n_features * X.var())`, with the standard deviation in place of the
        variance for "laplacian".
    {random_state}
    {n_jobs}

    Attributes
    ----------
    random_weights_ : ndarray of shape (n_features_in_, n_components)
        `W`, drawn from the kernel's Fourier transform.
    random_offset_ : ndarray of shape (n_components,)
        `b`, drawn evenly from 0 to 2 pi.
    gamma_ : float
        The `gamma` that was used.
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> fourier = fv.RandomFourierFeatures(10_000, gamma=0.5, random_state=0)
    >>> a, b = fourier.fit_transform([[0.0, 0.0], [1.0, 0.0]])
    >>> print(f"{a @ b:.1f}")  # exp(-0.5) is 0.607
    0.6
    """

    random_weights_: np.ndarray
    random_offset_: np.ndarray
    gamma_: float

    _stored: ClassVar = {
        "random_weights_": schema.floats("d", "outputs"),
        "random_offset_": schema.floats("outputs"),
        "gamma_": schema.plain(float),
    }

    def __init__(
        self,
        n_components: int = 100,
        *,
        kernel: str = "rbf",
        gamma: float | str = 1.0,
        random_state: Seed = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_options(self) -> None:
        check_integer("n_components", self.n_components, 1)
        check_choice("kernel", self.kernel, ["rbf", "laplacian"])
        if self.gamma != "scale":
            check_number("gamma", self.gamma, low=0)

    def _fit(self, X: Matrix) -> None:
        k = int(self.n_components)
        dtype = result_dtype(X)
        seed = draw_seed(self.random_state)
        self.gamma_ = self._gamma_from_variance(X) if self.gamma == "scale" else float(self.gamma)
        log_info("RandomFourierFeatures: %d features with gamma %.3g", k, self.gamma_)
        # The Fourier transform of the RBF kernel is normal, and that of the Laplacian is Cauchy.
        is_laplacian = self.kernel == "laplacian"
        scale = self.gamma_ if is_laplacian else (2 * self.gamma_) ** 0.5
        self.random_weights_ = random_matrix(
            (X.shape[1], k), scale, dtype, seed=seed, n_threads=self._n_threads, cauchy=is_laplacian
        )
        self.random_offset_ = np.random.default_rng(seed).uniform(0, 2 * np.pi, k).astype(dtype)

    def _gamma_from_variance(self, X: Matrix) -> float:
        """Return what gamma="scale" stands for, which is 1 for constant data."""
        n, d = X.shape
        operator = data_operator(X, result_dtype(X), center=False, n_threads=self._n_threads)
        variance = float(operator.column_scatter.mean() / n + operator.mean.var())
        spread = variance**0.5 if self.kernel == "laplacian" else variance
        return 1 / (d * spread) if variance else 1.0

    def _transform(self, X: Matrix) -> np.ndarray:
        offsets = self.random_offset_.astype(result_dtype(X))
        scale = (2 / self._n_features_out) ** 0.5
        return project(
            X,
            self.random_weights_,
            self._n_threads,
            finish=lambda block: elementwise.apply_cosine(block, offsets, scale),
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.random_offset_)
