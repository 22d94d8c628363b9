"""Non-negative matrix factorisation."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array

from fastvec.base import schema
from fastvec.base.inputs import check_finite, check_rows, check_scores
from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.core.memory import check_fits_memory
from fastvec.core.progress import progress_bar
from fastvec.core.random import Seed, make_generator
from fastvec.core.threads import blas_threads, count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.matmul import project
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.nmf.data import Dense, Factor, Sparse
from fastvec.reduce.nmf.initialization import INITS, descend_from_default, start
from fastvec.reduce.nmf.solver import NO_PENALTY, Penalty, Problem

POWERS = {"frobenius": 2, "kullback-leibler": 1, 2: 2, 1: 1}  # how each loss grows with the data
USUAL_SIZES = 2.0**-24, 2.0**24  # other data is scaled, so that float32 can hold its squares
INPUT_DTYPES = np.float64, np.float32


class NMF(SklearnTransformer):
    """Finds non-negative W and H with `X ~ W @ H`. `transform` gives W, and H is `components_`.

    A `random_state` gives the same result on any number of threads.

    Parameters:
        n_components: any number. None and "auto" mean one for each feature, or for each row of a
            custom H.
        init: "nndsvd", "nndsvda", "nndsvdar", "random", or "custom" for the `W` and `H` given to
            `fit`. None is NNDSVD with small values for its zeros; for many dense rows, it is a fit
            to a sample of them. None gives the same result for every `random_state`.
        solver: "cd" (coordinate descent), "pg" (projected gradient) or "mu" (multiplicative).
            "auto" is "cd", or "mu" for the KL loss, which has no other.
        beta_loss: "frobenius" or "kullback-leibler".
        tol: stop when ten iterations (KL: four) lower the loss by less than this share of it,
            or of the part of the squared error that the fit has removed, if that is less.
        alpha_W, alpha_H, l1_ratio: penalties, in scikit-learn's units.
        verbose: show a progress bar.
        shuffle: visit the coordinates in a new order each time.

    Attributes:
        components_: H, with a row for each component.
        reconstruction_err_: the square root of twice the loss, without the penalties.
    """

    _stored: ClassVar[dict[str, schema.Rule]] = {
        "components_": schema.floats("k", "d"),
        "n_components_": schema.length("k"),
        "reconstruction_err_": schema.plain(float),
        "n_iter_": schema.plain(int),
    }
    _fit_options = ("random_state",)

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        solver: str = "auto",
        beta_loss: str | float = "frobenius",
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: Seed = None,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        verbose: int = 0,
        shuffle: bool = False,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.solver = solver
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.verbose = verbose
        self.shuffle = shuffle
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: object = None, W: ArrayLike | None = None, H: ArrayLike | None = None
    ) -> "NMF":
        self._fit(X, W, H)
        return self

    def fit_transform(
        self, X: Any, y: object = None, W: ArrayLike | None = None, H: ArrayLike | None = None
    ) -> np.ndarray:
        return self._fit(X, W, H)

    def transform(self, X: Any) -> np.ndarray:
        """Return the W that fits these rows best with `components_`, for each row on its own."""
        self._check_fitted()
        self._check_options()
        X = check_rows(self, X, reset=False, dtypes=INPUT_DTYPES, order="C", finite=False)
        with blas_threads(1):
            problem, root = self._problem(X)
            h_root = _root_scale(min(abs(float(self.components_.max())), 1e154) ** 2)
            if self.alpha_W:  # Scaling up an H that a penalty has crushed would overflow W's.
                h_root = max(h_root, root * USUAL_SIZES[0])
            h = Factor.of(self.components_.T / h_root, X.dtype).solved
            unit = root**2 / h_root
            problem = replace(problem, w_penalty=self._penalty(self.alpha_W, len(h), root, unit))
            return _restored(problem.place(h).solved, unit)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return `X @ components_`: the data that these rows of W stand for."""
        n_threads = count_threads(self.n_jobs)
        return project(check_scores(self, X, sparse=True), self.components_, n_threads)

    def top_words(self, words: Any = None, k: int = 10) -> list[list[Any]]:
        """Return the `k` heaviest words of each topic, heaviest first, and none without weight.

        `words` names the columns: it is a fitted vectorizer or a sequence, and by default the
        columns of the fitted `DataFrame`.
        """
        self._check_fitted()
        check_integer("k", k, 0)
        if hasattr(words, "get_feature_names_out"):
            words = words.get_feature_names_out()
        words = getattr(self, "feature_names_in_", None) if words is None else words
        if not isinstance(words, Iterable) or isinstance(words, str):
            raise TypeError("top_words needs the fitted vectorizer, or a word for each column")
        # A vocabulary that maps words to columns need not be in their order.
        words = sorted(words, key=words.__getitem__) if isinstance(words, dict) else list(words)
        if len(words) != self.components_.shape[1]:
            raise ValueError(f"got {len(words):,} words for {self.components_.shape[1]:,} columns")
        return [
            [words[i] for i in np.argsort(-topic, kind="stable")[:k] if topic[i] > 0]
            for topic in self.components_
        ]

    def _fit(self, X: Any, W: Any, H: Any) -> np.ndarray:
        with self._fitting(), blas_threads(1):
            X = check_rows(self, X, reset=True, dtypes=INPUT_DTYPES, order="C", finite=False)
            (n, d), (k, given) = X.shape, self._check_start(X.shape, W, H)
            check_fits_memory(
                4 * k * ((n + d) * X.dtype.itemsize + 8 * k), "NMF", "lower n_components"
            )
            rng = make_generator(self.random_state)
            problem, root = self._problem(X)
            alpha_H = self.alpha_W if self.alpha_H == "same" else float(self.alpha_H)
            problem = replace(
                problem,
                w_penalty=self._penalty(self.alpha_W, d, root, root),
                h_penalty=self._penalty(alpha_H, n, root, root),
                shuffler=rng if self.shuffle else None,
            )
            with progress_bar(bool(self.verbose), "NMF", self.max_iter, "iterations") as bar:
                if self.init is None:
                    found = descend_from_default(problem, k, self.max_iter, self.tol, bar.update)
                else:
                    custom = [Factor.of(part / root, X.dtype) for part in given]
                    w, h = custom or start(problem, self.init, k, rng)
                    found = problem.descend(w, h, self.max_iter, self.tol, bar.update)
                w, h, _, self.n_iter_, converged = found
                loss = problem.finish(w, h.solved)
            self.components_, self.n_components_ = _restored(h.solved.T, root), k
            self.reconstruction_err_ = math.sqrt(2 * loss) * root ** POWERS[self.beta_loss]
            result = _restored(w.solved, root)
        if self.tol and not converged:
            message = f"NMF was still improving after max_iter={self.max_iter}; raise that, or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return result

    def _problem(self, X: Any) -> tuple[Problem, float]:
        """Check the values, and pose the problem for `X / root**2`; return it and `root`."""
        n_threads, power = count_threads(self.n_jobs), POWERS[self.beta_loss]
        data: Dense | Sparse = (
            Sparse(SparseRows.from_scipy(X, X.dtype), n_threads)
            if scipy.sparse.issparse(X)
            else Dense(X, n_threads)
        )
        lowest, highest, row_sums = data.totals(power)
        if not 0 <= lowest <= highest < math.inf:
            check_finite(self, X)  # NaN, in its usual words
            raise ValueError(f"Negative values in data passed to NMF, down to {lowest:g}")
        if (root := _root_scale(highest)) != 1:
            shrink = X.dtype.type(1 / root)
            return self._problem(X * shrink * shrink)[0], root
        method = "kl" if power == 1 else "cd" if self.solver == "auto" else self.solver
        return Problem(data, method, row_sums), 1.0

    def _penalty(self, alpha: float, length: int, root: float, unit: float) -> Penalty:
        """Return the penalty on a factor over `unit`, when the data is over `root**2`."""
        if not alpha:
            return NO_PENALTY
        shrink = root ** POWERS[self.beta_loss]
        l1 = length * alpha / shrink * unit / shrink
        return Penalty(l1 * self.l1_ratio, l1 * unit * (1 - self.l1_ratio))

    def _check_options(self) -> None:
        if self.n_components not in (None, "auto"):
            check_integer("n_components", self.n_components, 1)
        check_choice("init", self.init, INITS)
        check_choice("solver", self.solver, ["auto", "cd", "pg", "mu"])
        check_choice("beta_loss", self.beta_loss, POWERS)
        if POWERS[self.beta_loss] == 1 and self.solver not in ("auto", "mu"):
            raise ValueError(f"solver={self.solver!r} has only the Frobenius loss; use 'mu'")
        check_number("tol", self.tol, low=0)
        check_integer("max_iter", self.max_iter, 1)
        check_number("alpha_W", self.alpha_W, low=0)
        if self.alpha_H != "same":
            check_number("alpha_H", self.alpha_H, low=0)
        check_number("l1_ratio", self.l1_ratio, low=0, high=1)
        check_choice("shuffle", self.shuffle, [False, True])

    def _check_start(self, shape: tuple[int, int], W: Any, H: Any) -> tuple[int, list[np.ndarray]]:
        """Return the number of components and, if they are custom, W and H transposed."""
        k = None if self.n_components in (None, "auto") else int(self.n_components)
        if (W is None, H is None) != (self.init != "custom",) * 2:
            raise ValueError("pass both W and H with init='custom', and neither without it")
        if self.init != "custom":
            k = k or shape[1]
            if k > min(shape) and self.init not in (None, "random"):
                raise ValueError(
                    f"init={self.init!r} gives at most {min(shape)} components for shape {shape}, "
                    f"and n_components is {k}; use init=None"
                )
            return k, []
        W, H = (check_array(m, dtype=float, input_name=name) for m, name in [(W, "W"), (H, "H")])
        k = k or len(H)
        for name, part, wanted in ("W", W, (shape[0], k)), ("H", H, (k, shape[1])):
            if part.shape != wanted:
                raise ValueError(f"{name} must have shape {wanted}; got {part.shape}")
            if part.min() < 0 or not part.any():
                raise ValueError(f"{name} must have no negative values, and not be all zeros")
        return k, [W, H.T]

    def _check_stored(self) -> None:
        super()._check_stored()
        if not self.components_.size or self.components_.min() < 0:
            raise ValueError("its components_ are empty or negative")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = True
        return tags


def _root_scale(highest: float) -> float:
    """Return a power of two whose square is near an unusual size, or else 1."""
    if highest == 0 or USUAL_SIZES[0] <= highest <= USUAL_SIZES[1]:
        return 1.0
    return 2.0 ** (math.frexp(highest)[1] // 2)


def _restored(factor: np.ndarray, unit: float) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        factor = np.multiply(factor, unit, order="C")
    if not np.isfinite(factor.max()):
        raise ValueError(f"NMF overflowed {factor.dtype}; scale the data, the start or the penalty")
    return factor
