"""Sentence vectors as a step of a scikit-learn pipeline."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastvec.core.keys import SETS, as_list
from fastvec.core.threads import blas_threads, count_threads
from fastvec.text.splitters import SplitFunction
from fastvec.vectors.vectors import Vectors


class TextEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns texts into rows with `Vectors.embed`, whose options it takes.

    With `weighting="sif"`, `fit` also learns the first singular vector of the training texts,
    `common_component_`, and `transform` removes it (Arora, Liang and Ma 2017).
    """

    def __init__(
        self,
        vectors: Vectors,
        *,
        tokenizer: str | SplitFunction | None = None,
        lowercase: bool | None = None,
        weighting: str = "mean",
        n_jobs: int | None = -1,
    ) -> None:
        self.vectors = vectors
        self.tokenizer = tokenizer
        self.lowercase = lowercase
        self.weighting = weighting
        self.n_jobs = n_jobs

    def fit(self, X: Iterable[Any], y: object = None) -> "TextEmbedder":
        X = as_list(X) if isinstance(X, SETS) else X
        self._learn(self._embed(X if self.weighting == "sif" else []))
        return self

    def fit_transform(self, X: Iterable[Any], y: object = None) -> NDArray[np.float32]:
        rows = self._embed(X)
        self._learn(rows)
        return self._remove_common(rows)

    def transform(self, X: Iterable[Any]) -> NDArray[np.float32]:
        check_is_fitted(self)
        return self._remove_common(self._embed(X))

    def _embed(self, texts: Iterable[Any]) -> NDArray[np.float32]:
        if not isinstance(self.vectors, Vectors):
            raise TypeError(f"vectors must be fastvec.Vectors; got {type(self.vectors).__name__}")
        if isinstance(texts, str):
            raise ValueError("expected a list of texts; got one string")
        options = {name: getattr(self, name) for name in ("lowercase", "weighting", "n_jobs")}
        return self.vectors.embed(texts, self.tokenizer, **options)

    def _learn(self, rows: NDArray[np.float32]) -> None:
        self._n_features_out, self.common_component_ = rows.shape[1], None
        if self.weighting == "sif" and rows.any():
            scaled = rows / np.abs(rows).max()  # or the squares could leave the range of float32
            with blas_threads(count_threads(self.n_jobs)):
                self.common_component_ = np.linalg.eigh(scaled.T @ scaled)[1][:, -1]

    def _remove_common(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        if self.common_component_ is not None:
            with blas_threads(1):
                rows -= np.outer(rows @ self.common_component_, self.common_component_)
        return rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags
