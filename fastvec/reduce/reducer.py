"""The base of the linear, kernel and random reducers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from fastvec.base.inputs import Matrix, check_rows, check_scores
from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.core.docstrings import fill_docstring
from fastvec.core.threads import count_threads
from fastvec.distributed.arrays import dask_transform, is_dask_array

if TYPE_CHECKING:
    from typing_extensions import Self

REDUCER_ENTRIES = {
    "X": """
        X : array-like, sparse matrix, Vectors or Dask array of shape (n_samples, n_features)
            The rows.
    """,
    "scores": """
        ndarray of shape (n_samples, n_components)
            The new coordinates of the rows. A Dask array gives one that is computed later.
    """,
}


class Reducer(SklearnTransformer):
    """Checks the input and handles Dask arrays, for a subclass that gives `_fit` and `_transform`.

    Those two get checked rows in memory.
    """

    _min_rows: ClassVar[int] = 1  # of the first fit

    n_jobs: int | None
    n_features_in_: int
    feature_names_in_: np.ndarray

    @fill_docstring(REDUCER_ENTRIES)
    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Learn from the rows. An earlier fit is replaced only on success.

        Parameters
        ----------
        {X}
        y : array-like or None, default None
            The labels or second view, for a class that learns from those. Others ignore it.

        Returns
        -------
        self
            This reducer.
        """
        with self._fitting():
            if is_dask_array(X):
                self._fit_dask(X, y)
            else:
                self._fit_in_memory(X, y)
        return self

    @fill_docstring(REDUCER_ENTRIES)
    def fit_transform(self, X: Matrix, y: Any = None) -> Any:
        """Learn from the rows, and return their new coordinates.

        Parameters
        ----------
        {X}
        y : array-like or None, default None
            The labels or second view, for a class that learns from those. Others ignore it.

        Returns
        -------
        {scores}
        """
        if is_dask_array(X):
            return self.fit(X, y).transform(X)
        with self._fitting():
            X, scores = self._fit_in_memory(X, y)
            return self._transform(X) if scores is None else scores

    @fill_docstring(REDUCER_ENTRIES)
    def transform(self, X: Matrix) -> Any:
        """Return the new coordinates of some rows.

        Parameters
        ----------
        {X}

        Returns
        -------
        {scores}
        """
        if is_dask_array(X):
            self._check_fitted()
            return dask_transform(self, "_transform", X, self.n_features_in_)
        return self._transform(self._check_new_rows(X))

    def _fit_in_memory(self, X: Matrix, y: Any) -> tuple[Matrix, np.ndarray | None]:
        """Check the input, and fit. Return the checked rows, and what `_fit` returns."""
        X = self._check_training_rows(X)
        return X, self._fit(X)

    def _fit_dask(self, X: Matrix, y: Any) -> None:
        """Fit a Dask array. This loads it whole; a subclass may work from sums instead."""
        self._fit_in_memory(X.compute(), y)

    def _fit(self, X: Matrix) -> np.ndarray | None:
        """Learn from the rows. Return their transform if fitting computed it anyway, or None."""
        raise NotImplementedError

    def _transform(self, X: Matrix) -> Any:
        """Return the new coordinates of checked rows."""
        raise NotImplementedError

    def _check_training_rows(self, X: Matrix, reset: bool = True) -> Matrix:
        """Check the rows of a fit or, without `reset`, those of a later `partial_fit`."""
        min_rows = self._min_rows if reset else 1
        return check_rows(self, X, reset=reset, min_rows=min_rows)

    def _check_new_rows(self, X: Matrix) -> Matrix:
        """Check that there has been a fit, and that these rows have its columns."""
        return check_rows(self, X, reset=False)

    def _check_scores(self, X: Matrix) -> Matrix:
        """Check the input of `inverse_transform`."""
        return check_scores(self, X)

    @property
    def _n_threads(self) -> int:
        return count_threads(self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
