"""Random Fourier features (Rahimi and Recht 2007)."""

from typing import Any, ClassVar

import numpy as np

from fastvec._native.linalg import elementwise
from fastvec.base import schema
from fastvec.core.random import Seed, draw_seed
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.data_operator import operator_of
from fastvec.linalg.matmul import project, result_dtype
from fastvec.reduce.randomness import random_matrix
from fastvec.reduce.reducer import Reducer


class RandomFourierFeatures(Reducer):
    """Maps rows to `sqrt(2 / n_components) * cos(X @ W + b)`, whose products approach a kernel.

    It stands in for scikit-learn's `RBFSampler`.

    Parameters:
        kernel: "rbf" is `exp(-gamma * sum((x - y) ** 2))`, and "laplacian" is
            `exp(-gamma * sum(abs(x - y)))`.
        gamma: a number, or "scale" for `1 / (n_features * X.var())`, with the standard deviation
            in place of the variance for "laplacian".
    """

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

    def _fit(self, X: Any) -> None:
        (n, d), k, dtype = X.shape, int(self.n_components), result_dtype(X)
        is_laplacian, seed = self.kernel == "laplacian", draw_seed(self.random_state)
        if self.gamma == "scale":
            matrix = operator_of(X, dtype, False, self._n_threads)
            variance = float(matrix.spreads.mean() / n + matrix.mean.var())
            self.gamma_ = 1 / (d * variance ** (0.5 if is_laplacian else 1)) if variance else 1.0
        else:
            self.gamma_ = float(self.gamma)
        # The weights follow the kernel's Fourier transform.
        scale = self.gamma_ if is_laplacian else (2 * self.gamma_) ** 0.5
        self.random_weights_ = random_matrix(
            (d, k), scale, dtype, seed, self._n_threads, is_laplacian
        )
        self.random_offset_ = np.random.default_rng(seed).uniform(0, 2 * np.pi, k).astype(dtype)

    def _transform(self, X: Any) -> np.ndarray:
        offsets, scale = (
            self.random_offset_.astype(result_dtype(X)),
            (2 / self._n_features_out) ** 0.5,
        )
        return project(
            X,
            self.random_weights_,
            self._n_threads,
            finish=lambda block: elementwise.apply_cosine(block, offsets, scale),
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.random_offset_)
