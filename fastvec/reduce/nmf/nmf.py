"""Non-negative matrix factorisation."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_array

from fastvec.base import schema
from fastvec.base.inputs import Matrix, check_finite, check_rows, check_scores
from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory
from fastvec.core.progress import progress_bar
from fastvec.core.random import Seed, make_generator
from fastvec.core.threads import blas_threads, count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.matmul import project
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.nmf.beta_divergence import BetaSolver, needs_float64
from fastvec.reduce.nmf.coherence import MEASURES, topic_coherence
from fastvec.reduce.nmf.data import DenseData, MomentumFactor, NmfData, SparseData
from fastvec.reduce.nmf.docstrings import NMF_ENTRIES
from fastvec.reduce.nmf.frobenius import FrobeniusSolver
from fastvec.reduce.nmf.initialization import INITS, fit_from_default_start, initial_factors
from fastvec.reduce.nmf.kullback_leibler import KlSolver
from fastvec.reduce.nmf.scaling import MAX_USUAL_EXPONENT, NmfUnits, choose_root, unscale_factor
from fastvec.reduce.nmf.solver import Factorization, NmfSolver

if TYPE_CHECKING:
    from typing_extensions import Self


NAMED_BETAS = {"frobenius": 2, "kullback-leibler": 1, "itakura-saito": 0}
INPUT_DTYPES = np.float64, np.float32
MAX_SQUARABLE = 1e154  # Its square still fits in float64.
MAX_BETA = 200  # Higher powers of a value near 1 come too close to overflow.


@fill_docstring(NMF_ENTRIES)
class NMF(SklearnTransformer):
    """Finds non-negative W and H with `X ~ W @ H`. `transform` gives W, and H is `components_`.

    It takes all options of scikit-learn's class. A `random_state` gives the same result on any
    number of threads.

    Parameters
    ----------
    n_components : int, "auto" or None, default "auto"
        The number of components. None and "auto" mean one for each feature, or for each row of a
        custom H.
    init : str or None, default None
        The start: "nndsvd", "nndsvda", "nndsvdar", "random", or "custom" for the `W` and `H` given
        to `fit`. None is NNDSVD with small values for its zeros or, for many dense rows, a fit to a
        sample of them. Other losses than the Frobenius and KL start from a rough fit with one of
        those. None gives the same result for every `random_state`.
    solver : "auto", "cd", "pg" or "mu", default "auto"
        Coordinate descent, projected gradient or multiplicative updates. Every loss but the
        Frobenius has only "mu". "auto" is "cd" where that exists.
    beta_loss : float or str, default "frobenius"
        The beta-divergence to minimise: "frobenius" (2), "kullback-leibler" (1), "itakura-saito"
        (0), or any number from -200 to 200. With 0 or less, the data must hold no zeros. Only 1 and
        2 can skip the zeros of a sparse matrix; any other takes as long as for dense data.
    tol : float, default 1e-4
        Stop when ten iterations, or four for other losses than the Frobenius, lower the loss by
        less than this share of it. For the Frobenius loss, it is a share of what the fit has
        removed, if that is less.
    max_iter : int, default 200
        The most iterations. Reaching it gives a `ConvergenceWarning`.
    {random_state}
    alpha_W : float, default 0
        The strength of the penalty on W. It is multiplied by the number of features.
    alpha_H : float or "same", default "same"
        The strength of the penalty on H. It is multiplied by the number of rows.
    l1_ratio : float, default 0
        The share of each penalty that is on the sum of the values. The rest is on half the sum of
        their squares.
    verbose : int, default 0
        If not 0, show a progress bar.
    shuffle : bool, default False
        Whether coordinate descent visits the components in a new order each time.
    {n_jobs}

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        H, with a row for each component.
    n_components_ : int
        The number of components.
    reconstruction_err_ : float
        The square root of twice the loss, without the penalties.
    n_iter_ : int
        The number of iterations of the run that gave the result.
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> counts = [[4, 2, 0, 0], [2, 1, 0, 0], [0, 0, 1, 3]]
    >>> model = fv.NMF(2)
    >>> weights = model.fit_transform(counts)
    >>> model.inverse_transform(weights).round(2)
    array([[4., 2., 0., 0.],
           [2., 1., 0., 0.],
           [0., 0., 1., 3.]])
    >>> model.top_words(["cat", "dog", "law", "tax"], k=2)
    [['cat', 'dog'], ['tax', 'law']]
    """

    components_: np.ndarray
    n_components_: int
    reconstruction_err_: float
    n_iter_: int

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

    @fill_docstring(NMF_ENTRIES)
    def fit(
        self, X: Matrix, y: object = None, W: ArrayLike | None = None, H: ArrayLike | None = None
    ) -> Self:
        """Factorise a matrix, and keep its H as `components_`.

        Parameters
        ----------
        {data}
        {ignored_y}
        {custom_start}

        Returns
        -------
        self
            This estimator.
        """
        self._fit(X, W, H)
        return self

    @fill_docstring(NMF_ENTRIES)
    def fit_transform(
        self, X: Matrix, y: object = None, W: ArrayLike | None = None, H: ArrayLike | None = None
    ) -> np.ndarray:
        """Factorise a matrix, keep its H as `components_`, and return its W.

        Parameters
        ----------
        {data}
        {ignored_y}
        {custom_start}

        Returns
        -------
        {weights}
        """
        return self._fit(X, W, H)

    @fill_docstring(NMF_ENTRIES)
    def transform(self, X: Matrix) -> np.ndarray:
        """Return the W that fits these rows best with `components_`, for each row on its own.

        Parameters
        ----------
        {data}

        Returns
        -------
        {weights}
        """
        self._check_fitted()
        self._check_options()
        X = check_rows(self, X, reset=False, dtypes=INPUT_DTYPES, order="C", finite=False)
        with blas_threads(1):
            solver, units = self._make_solver(X)
            h_unit = choose_root(min(abs(float(self.components_.max())), MAX_SQUARABLE) ** 2)
            if self.alpha_W:  # Scaling up an H that a penalty has crushed would overflow W's.
                h_unit = max(h_unit, units.root * 2.0**-MAX_USUAL_EXPONENT)
            h = MomentumFactor.from_array(self.components_.T / h_unit, solver.data.dtype).current
            w_unit = units.root**2 / h_unit
            penalty = units.scale_penalty(self.alpha_W, self.l1_ratio, X.shape[1], w_unit)
            w = replace(solver, w_penalty=penalty).solve_w(h)
            return unscale_factor(w.current, w_unit, X.dtype)

    def inverse_transform(self, X: Matrix) -> np.ndarray:
        """Return the data that rows of W stand for.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_components)
            The weight of each component in each row.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            `X @ components_`.
        """
        n_threads = count_threads(self.n_jobs)
        return project(check_scores(self, X), self.components_, n_threads)

    def top_words(self, words: Any = None, k: int = 10) -> list[list[Any]]:
        """Return the heaviest words of each topic.

        Parameters
        ----------
        words : fitted vectorizer, sequence, dict or None, default None
            The word of each column, or a dictionary from words to columns. None takes the column
            names of the table that was fitted.
        k : int, default 10
            The most words of each topic.

        Returns
        -------
        list of lists
            For each component, its words with the heaviest first, and none without weight.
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
        return [[words[i] for i in columns] for columns in self._top_columns(k)]

    def coherence(self, X: Matrix, k: int = 10, *, measure: str = "npmi") -> np.ndarray:
        """Return how often the heaviest words of each topic occur in the same documents.

        Higher is better. The mean over the topics helps to choose `n_components`.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            Documents, such as those of the fit. Only which values are positive matters.
        k : int, default 10
            The most words of each topic, as in `top_words`.
        measure : "npmi", "umass", "uci" or "cv", default "npmi"
            gensim's `c_npmi`, `u_mass`, `c_uci` or `c_v`, with a whole document as the window.
            NPMI runs from -1, for words that never meet, through 0 for independent ones, to 1.

        Returns
        -------
        ndarray of shape (n_components,), float64
            The coherence of each topic. One with fewer than two words scores as words that never
            meet.
        """
        check_integer("k", k, 2)
        check_choice("measure", measure, MEASURES)
        X = check_rows(self, X, reset=False, dtypes=INPUT_DTYPES)
        if X.min() < 0:
            raise ValueError("X has negative values; coherence needs counts or weights of words")
        return topic_coherence(X, self._top_columns(k), measure)

    def _top_columns(self, k: int) -> list[np.ndarray]:
        """Return the `k` heaviest columns of each topic, but none without weight."""
        orders = np.argsort(-self.components_, axis=1, kind="stable")[:, :k]
        return [top[topic[top] > 0] for topic, top in zip(self.components_, orders, strict=True)]

    def _fit(self, X: Matrix, W: ArrayLike | None, H: ArrayLike | None) -> np.ndarray:
        """Set the fitted attributes, and return W."""
        with self._fitting(), blas_threads(1):
            X = check_rows(self, X, reset=True, dtypes=INPUT_DTYPES, order="C", finite=False)
            n_rows, n_columns = X.shape
            k, custom_start = self._check_start(X.shape, W, H)
            n_bytes = 4 * k * ((n_rows + n_columns) * X.dtype.itemsize + 8 * k)
            check_fits_memory(n_bytes, "NMF", "lower n_components")
            rng = make_generator(self.random_state)
            solver, units = self._make_solver(X, rng if self.shuffle else None)
            alpha_H = self.alpha_W if self.alpha_H == "same" else float(self.alpha_H)
            solver = replace(
                solver,
                w_penalty=units.scale_penalty(self.alpha_W, self.l1_ratio, n_columns, units.root),
                h_penalty=units.scale_penalty(alpha_H, self.l1_ratio, n_rows, units.root),
            )
            result = self._run_solver(solver, units, k, custom_start, rng)
            loss = solver.finish(result.w, result.h.current)
            self.components_ = unscale_factor(result.h.current.T, units.root, X.dtype)
            self.n_components_ = k
            self.n_iter_ = result.n_iter
            self.reconstruction_err_ = math.sqrt(2 * loss) * units.error_unit
            if not math.isfinite(self.reconstruction_err_):
                raise ValueError(f"beta_loss={self.beta_loss} overflows float64; scale the data")
            weights = unscale_factor(result.w.current, units.root, X.dtype)
        log_info("NMF: error %.6g after %d iterations", self.reconstruction_err_, self.n_iter_)
        if self.tol and not result.converged:
            message = f"NMF was still improving after max_iter={self.max_iter}; raise that, or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return weights

    def _run_solver(
        self,
        solver: NmfSolver,
        units: NmfUnits,
        k: int,
        custom_start: list[np.ndarray],
        rng: np.random.Generator,
    ) -> Factorization:
        """Fit from the start that `init` names, and report each iteration."""
        data = solver.data
        log_info(
            "NMF: %d components, beta %g, solver %s, init %s, %d threads",
            k,
            solver.beta,
            self._method,
            self.init,
            data.n_threads,
        )
        iterations = itertools.count(1)
        with progress_bar(bool(self.verbose), "NMF", self.max_iter, "iterations") as bar:

            def on_iteration(loss: float) -> None:
                bar.update(1)
                loss = float(loss) * units.error_unit * units.error_unit
                log_info("NMF: iteration %d, loss %.6g", next(iterations), loss)

            if self.init is None:
                return fit_from_default_start(solver, k, self.max_iter, self.tol, on_iteration)
            if self.init == "custom":
                starts = [factor / units.root for factor in custom_start]
            else:
                starts = initial_factors(data, self.init, k, rng)
            return solver.fit_from(starts, self.max_iter, self.tol, on_iteration)

    @property
    def _beta(self) -> float:
        is_named = isinstance(self.beta_loss, str)
        return NAMED_BETAS[str(self.beta_loss)] if is_named else float(self.beta_loss)

    @property
    def _method(self) -> str:
        """The `solver` option, with "auto" resolved."""
        if self.solver != "auto":
            return self.solver
        return "cd" if self._beta == 2 else "mu"

    def _make_solver(
        self, X: Matrix, shuffle_rng: np.random.Generator | None = None
    ) -> tuple[NmfSolver, NmfUnits]:
        """Check the values of `X`, and return a solver without penalties, and its units."""
        beta = self._beta
        n_threads = count_threads(self.n_jobs)
        if beta <= 0 and scipy.sparse.issparse(X) and X.nnz >= X.shape[0] * X.shape[1]:
            X = X.toarray()  # Only a matrix that stores every entry can be free of zeros.
        data = _as_nmf_data(X, n_threads)
        lowest, highest, row_totals = data.statistics(beta)
        if not 0 <= lowest <= highest < math.inf:
            check_finite(self, X)  # This refuses NaN and infinity in the usual words.
            raise ValueError(f"Negative values in data passed to NMF, down to {lowest:g}")
        if beta <= 0 and lowest == 0:
            raise ValueError(
                f"X holds zeros, for which beta_loss={self.beta_loss!r} is infinite; add a small "
                "positive value to X, or use a beta_loss above 0"
            )
        units = NmfUnits(choose_root(highest, beta), beta)
        if beta not in (1, 2) and needs_float64(beta, lowest, highest):
            X = X.astype(np.float64, copy=False)
        if units.root != 1:
            shrink = X.dtype.type(1 / units.root)
            X = X * shrink * shrink
        if units.root != 1 or X.dtype != data.dtype:
            data = _as_nmf_data(X, n_threads)
            row_totals = data.statistics(beta).row_totals
        if not np.isfinite(row_totals.sum()):
            raise ValueError(f"the values of X span too wide a range for beta_loss={beta:g}")
        if beta == 1:
            return KlSolver(data=data, row_totals=row_totals), units
        if beta != 2:
            return BetaSolver(data=data, row_totals=row_totals, beta=beta), units
        solver = FrobeniusSolver(
            data=data, row_totals=row_totals, method=self._method, shuffle_rng=shuffle_rng
        )
        return solver, units

    def _check_options(self) -> None:
        if self.n_components not in (None, "auto"):
            check_integer("n_components", self.n_components, 1)
        check_choice("init", self.init, INITS)
        check_choice("solver", self.solver, ["auto", "cd", "pg", "mu"])
        if isinstance(self.beta_loss, str):
            check_choice("beta_loss", self.beta_loss, NAMED_BETAS)
        elif not np.array_equal(self.beta_loss, 1):  # An earlier version's model may hold True.
            check_number("beta_loss", self.beta_loss, low=-MAX_BETA, high=MAX_BETA)
        if self._beta != 2 and self._method != "mu":
            raise ValueError(f"solver={self.solver!r} has only the Frobenius loss; use 'mu'")
        check_number("tol", self.tol, low=0)
        check_integer("max_iter", self.max_iter, 1)
        check_number("alpha_W", self.alpha_W, low=0)
        if self.alpha_H != "same":
            check_number("alpha_H", self.alpha_H, low=0)
        check_number("l1_ratio", self.l1_ratio, low=0, high=1)
        check_choice("shuffle", self.shuffle, [False, True])

    def _check_start(
        self, shape: tuple[int, int], W: ArrayLike | None, H: ArrayLike | None
    ) -> tuple[int, list[np.ndarray]]:
        """Return the number of components and, for a custom start, its W and its H transposed."""
        k = None if self.n_components in (None, "auto") else int(self.n_components)
        is_custom = self.init == "custom"
        if (W is not None) != is_custom or (H is not None) != is_custom:
            raise ValueError("pass both W and H with init='custom', and neither without it")
        if not is_custom:
            k = k or shape[1]
            if k > min(shape) and self.init not in (None, "random"):
                raise ValueError(
                    f"init={self.init!r} gives at most {min(shape)} components for shape {shape}, "
                    f"and n_components is {k}; use init=None"
                )
            return k, []
        w = check_array(W, dtype=float, input_name="W")
        h = check_array(H, dtype=float, input_name="H")
        k = k or len(h)
        for name, factor, wanted in ("W", w, (shape[0], k)), ("H", h, (k, shape[1])):
            if factor.shape != wanted:
                raise ValueError(f"{name} must have shape {wanted}; got {factor.shape}")
            if factor.min() < 0 or not factor.any():
                raise ValueError(f"{name} must have no negative values, and not be all zeros")
        return k, [w, h.T]

    def _check_stored(self) -> None:
        super()._check_stored()
        if not self.components_.size or self.components_.min() < 0:
            raise ValueError("its components_ are empty or negative")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.sparse = True
        return tags


def _as_nmf_data(X: Matrix, n_threads: int) -> NmfData:
    if scipy.sparse.issparse(X):
        return SparseData(SparseRows.from_scipy(X, X.dtype), n_threads)
    return DenseData(X, n_threads)
