"""The base of the linear, kernel and random reducers."""

from typing import Any, ClassVar

import numpy as np

from fastvec.base.inputs import check_rows, check_scores
from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.core.threads import count_threads
from fastvec.distributed.arrays import dask_transform, is_dask_array


class Reducer(SklearnTransformer):
    """A subclass gives `_fit` and `_transform`, which get checked input."""

    _takes_sparse: ClassVar[bool] = True
    _min_rows: ClassVar[int] = 1
    n_jobs: int | None

    def fit(self, X: Any, y: Any = None) -> Any:
        with self._fitting():
            if is_dask_array(X):
                self._fit_lazy(X, y)
            else:
                self._fit_given(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        if is_dask_array(X):
            return self.fit(X, y).transform(X)
        with self._fitting():
            X, scores = self._fit_given(X, y)
            return self._transform(X) if scores is None else scores

    def transform(self, X: Any) -> Any:
        """Return the scores of the rows; for a Dask array, as one that is computed later."""
        if is_dask_array(X):
            self._check_fitted()
            return dask_transform(self, "_transform", X, self.n_features_in_)
        return self._transform(self._new_rows(X))

    def _fit_given(self, X: Any, y: Any) -> tuple[Any, np.ndarray | None]:
        """Check the input, and fit. Return the checked rows, and what `_fit` returns."""
        X = self._training_rows(X)
        return X, self._fit(X)

    def _fit_lazy(self, X: Any, y: Any) -> None:
        """Fit a Dask array. Unless a method can work from sums, that brings the rows here."""
        self._fit_given(X.compute(), y)

    def _fit(self, X: Any) -> np.ndarray | None:
        """Learn from the rows. Return their transform if it came with the work."""
        raise NotImplementedError

    def _transform(self, X: Any) -> Any:
        raise NotImplementedError

    def _training_rows(self, X: Any, reset: bool = True) -> Any:
        min_rows = self._min_rows if reset else 1
        return check_rows(self, X, reset=reset, sparse=self._takes_sparse, min_rows=min_rows)

    def _new_rows(self, X: Any) -> Any:
        return check_rows(self, X, reset=False, sparse=self._takes_sparse)

    def _scores(self, X: Any) -> Any:
        return check_scores(self, X, sparse=self._takes_sparse)

    @property
    def _n_threads(self) -> int:
        return count_threads(self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags
