"""What the linear, kernel and random reducers share: their input, and their random numbers."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from fastvec.core.checks import check_integer
from fastvec.core.estimator import Estimator
from fastvec.core.memory import check_fits, row_blocks
from fastvec.core.products import FloatType
from fastvec.core.threads import count_threads, run_threads
from fastvec.reduce.lazy import is_lazy, lazy_transform

# Other types become the first. These are converted a block at a time, and never copied whole.
TYPES = [np.dtype(code) for code in "dfe?bBhHiIlL"]


class Reducer(Estimator):
    """A subclass gives `_fit` and `_transform`, which get checked input."""

    _takes_sparse: ClassVar[bool] = True
    _min_rows: ClassVar[int] = 1
    n_jobs: int | None

    def fit(self, X: Any, y: Any = None) -> Any:
        with self._fitting():
            if is_lazy(X):
                self._fit_lazy(X, y)
            else:
                self._fit_given(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        if is_lazy(X):
            return self.fit(X, y).transform(X)
        with self._fitting():
            X, scores = self._fit_given(X, y)
            return self._transform(X) if scores is None else scores

    def transform(self, X: Any) -> Any:
        """Return the scores of the rows; for a Dask array, as one that is computed later."""
        if is_lazy(X):
            check_is_fitted(self)
            return lazy_transform(self, "_transform", X, self.n_features_in_)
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

    def _training_rows(self, X: Any, *y: Any) -> Any:
        if y:
            return validate_data(self, X, *y, ensure_min_samples=self._min_rows, **self._input())
        return self._checked(X, reset=True)

    def _new_rows(self, X: Any) -> Any:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self)
        return self._checked(X, reset=False)

    def _checked(self, X: Any, reset: bool) -> Any:
        """Clean arrays skip scikit-learn's checks, which can take longer than the work."""
        fewest = self._min_rows if reset else 1
        if not is_clean(X, self._n_threads) or len(X) < fewest:
            return validate_data(self, X, reset=reset, ensure_min_samples=fewest, **self._input())
        if reset:  # `_fitting` has forgotten any names of features
            self.n_features_in_ = X.shape[1]
        elif X.shape[1] != self.n_features_in_ or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return np.asarray(X)

    def _scores(self, X: Any) -> Any:
        """Check the input of `inverse_transform`."""
        check_is_fitted(self)
        if not is_clean(X, self._n_threads):
            X = check_array(X, input_name="X", estimator=self, **self._input())
        if X.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {X.shape[1]} columns, but there are {self._n_features_out} components"
            )
        return X

    def _input(self) -> dict[str, Any]:
        return {"dtype": TYPES, "accept_sparse": "csr" if self._takes_sparse else False}

    @property
    def _n_threads(self) -> int:
        return count_threads(self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags


def is_clean(rows: Any, n_threads: int) -> bool:
    """Say whether this is a plain matrix of finite numbers."""
    if type(rows) not in (np.ndarray, np.memmap) or rows.ndim != 2:
        return False
    if rows.dtype not in TYPES or not rows.size:
        return False
    if rows.dtype.kind != "f":
        return True
    lines = rows.T if rows.flags.f_contiguous else rows
    blocks = row_blocks(len(lines), lines.shape[1], 1 << 20)
    return all(run_threads(lambda part: np.isfinite(lines[part]).all(), blocks, n_threads))


def count_components(wanted: Any, most: int, reason: str) -> int:
    """Return `n_components`, where None is the most that the data allows."""
    if wanted is not None and check_integer("n_components", wanted, 1) > most:
        raise ValueError(f"n_components={wanted} is too many: {reason} allow at most {most}")
    return most if wanted is None else int(wanted)


def describe_shape(n_rows: int, n_columns: int) -> str:
    return f"n_samples={n_rows} and n_features={n_columns}"


def signs_of(rows: np.ndarray) -> np.ndarray:
    """Return the signs that make each row's largest entry positive, as scikit-learn's are."""
    return np.where(rows.max(axis=1) < -rows.min(axis=1), -1, 1).astype(rows.dtype)


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return check_integer("random_state", random_state, 0)
    return int(check_random_state(random_state).randint(2**31))


def random_matrix(
    shape: tuple[int, int],
    scale: float,
    dtype: FloatType,
    seed: int,
    n_threads: int,
    cauchy: bool = False,
) -> np.ndarray:
    """Return normal or Cauchy numbers, the same for either type and any number of threads."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    check_fits(size, f"a random matrix of {shape[0]:,} x {shape[1]:,}", "ask for fewer components")
    matrix = np.empty(shape, dtype)

    def fill(rows: slice) -> None:
        rng, part = np.random.default_rng([seed, rows.start + 1]), matrix[rows]
        if cauchy:
            draws = np.tan(np.pi * (rng.random(part.shape) - 0.5))
        else:
            draws = rng.standard_normal(part.shape, np.float32)
        np.multiply(draws, scale, out=part)

    run_threads(fill, row_blocks(*shape), n_threads)
    return matrix


def pad_columns(values: np.ndarray, width: int, dtype: FloatType) -> np.ndarray:
    """Return a copy that has zeros for the components past the data's rank."""
    padded = np.zeros((*values.shape[:-1], width), dtype)
    padded[..., : values.shape[-1]] = values
    return padded


def check_variance_fits(variance: float, dtype: FloatType) -> None:
    if variance > float(np.finfo(dtype).max):
        raise ValueError("the variance is too large for float32; pass float64, or scale the data")
