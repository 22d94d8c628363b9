"""Eigenwords (Dhillon, Foster and Ungar 2012 and 2015): word vectors by CCA of sparse counts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key
from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory
from fastvec.core.progress import progress_bar
from fastvec.core.random import make_generator
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import blas_threads, count_threads, reusing_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.embed.cooccurrence.cca import CcaSolver, check_rank, offset_windows
from fastvec.embed.cooccurrence.cooccurrence import check_max_memory, count_matrices, make_counter
from fastvec.embed.cooccurrence.count_matrix import CountMatrix
from fastvec.embed.docstrings import TRAINER_ENTRIES
from fastvec.embed.trainer import Trainer, wrap_word_rows
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.sources.reading import Source
from fastvec.vectors.sentences import find_token_rows

if TYPE_CHECKING:
    from distributed import Client
    from typing_extensions import Self

MAX_WINDOW = 20
# Power iterations of the SVD. The spectrum of words against contexts is flatter, and needs more.
N_ITERATIONS = {"two-step": 3, "one-step": 8}


@fill_docstring(TRAINER_ENTRIES)
@dataclass(eq=False, repr=False)
class Eigenwords(Trainer):
    """Learns word vectors as the directions in which words correlate most with their contexts.

    This is canonical correlation analysis (CCA) of co-occurrence counts, which needs no learning
    rate and no epochs. A context holds the one-hot words at each of `window` positions on one side.
    Its covariance is taken to be diagonal, which is exact for a window of 1.

    Parameters
    ----------
    {dim}
    {min_count}
    {max_vocab}
    {n_jobs}
    {random_state}
    {progress}
    window : int, default 2
        The number of positions on either side of a word, up to 20.
    method : "two-step" or "one-step", default "two-step"
        "two-step" correlates left with right contexts, which gives each token a state, and then
        the states with the words. "one-step" correlates the words with both contexts at once.
    count_power : float, default 0.5
        Counts are raised to this power first. 1 gives plain CCA.
    regularization : float, default 1.0
        This multiple of the mean variance is added to each variance, so that rare words do not
        take over the components.
    scaling : float, default 0.5
        Each dimension is multiplied by its correlation to this power. At 0, dimensions that hold
        only noise count as much as the others.
    {client}
    {max_memory}

    Attributes
    ----------
    vectors_ : Vectors
        The vector of each word.
    correlations_ : ndarray of shape (dim,)
        The canonical correlations of the words with their states, or for "one-step" with their
        contexts, largest first.
    context_correlations_ : ndarray of shape (dim,) or None
        The canonical correlations of left with right contexts. None for "one-step".
    left_projection_, right_projection_ : ndarray of shape (window, n_words, dim)
        Entry `[i, w]` is what word `w` adds to a token's state from `i + 1` positions away.

    Examples
    --------
    >>> import fastvec as fv
    >>> lines = ["the cat purrs", "the kitten purrs", "a car honks", "a truck honks"] * 500
    >>> model = fv.Eigenwords(5, method="one-step", random_state=0).fit(lines)
    >>> model.vectors_.most_similar("cat", 1)[0][0]
    'kitten'
    >>> model.states("the cat purrs").shape
    (3, 10)
    """

    _: KW_ONLY
    window: int = 2
    method: Literal["two-step", "one-step"] = "two-step"
    count_power: float = 0.5
    regularization: float = 1.0
    scaling: float = 0.5
    client: Client | None = None
    max_memory: int | str = "1GB"

    if TYPE_CHECKING:
        correlations_: NDArray[np.float64] = field(init=False)
        context_correlations_: NDArray[np.float64] | None = field(init=False)
        left_projection_: NDArray[np.float32] = field(init=False)
        right_projection_: NDArray[np.float32] = field(init=False)

    @fill_docstring(TRAINER_ENTRIES)
    def fit(self, source: Corpus | Source, y: object = None) -> Self:
        """Learn a vector for each frequent word. An earlier fit is replaced only on success.

        Parameters
        ----------
        {source}
        {ignored_y}

        Returns
        -------
        self
            This model, with `vectors_`.
        """
        with self._fitting(reset=False), reusing_threads():
            corpus = as_corpus(source, self.n_jobs, self.progress, self.client)
            n_words = corpus._vocabulary.count_frequent(self.min_count, self.max_vocab)
            check_rank(n_words - 1, self.dim, corpus.n_tokens)
            check_fits_memory(
                16 * self.window * n_words * self.dim, "the projections", "lower dim or window"
            )
            counts = self._count(corpus)
            n_iterations = N_ITERATIONS[self.method]
            log_info(
                "Eigenwords: factorising: method=%s, dim=%d, window=%d, power iterations=%d",
                self.method,
                self.dim,
                self.window,
                n_iterations,
            )
            with (
                blas_threads(1, with_scipy=False),
                progress_bar(self.progress, "factorising", 2 * n_iterations + 2, "products") as bar,
            ):
                solver = CcaSolver(
                    dim=self.dim,
                    window=self.window,
                    regularization=self.regularization,
                    n_iterations=n_iterations,
                    n_tokens=corpus.n_tokens,
                    n_threads=count_threads(self.n_jobs),
                    rng=make_generator(self.random_state),
                    on_progress=bar.update,
                )
                solve = solver.two_step if self.method == "two-step" else solver.one_step
                solution = solve(counts)
            correlations = solution.correlations
            log_info("Eigenwords: correlations from %.3f to %.3f", *correlations[[0, -1]])

            matrix = solution.word_vectors
            matrix *= (correlations**self.scaling).astype(np.float32)
            self._set_vectors(wrap_word_rows(corpus, matrix))
            self.correlations_ = correlations
            self.context_correlations_ = solution.context_correlations
            shape = self.window, n_words, self.dim
            self.left_projection_ = solution.left_projection.reshape(shape)
            self.right_projection_ = solution.right_projection.reshape(shape)
        return self

    def states(self, sentence: str | Iterable[Key]) -> NDArray[np.float32]:
        """Return the state of each token: its projected left context, then its right one.

        Parameters
        ----------
        sentence : str or iterable of keys
            The tokens. A string is split by the training tokenizer. Unknown words get a state too,
            but as in training they are not part of any context.

        Returns
        -------
        ndarray of shape (n_tokens, 2 * dim)
            One float32 row for each token.
        """
        rows = find_token_rows(self.vectors_, sentence)
        is_known = rows >= 0
        known_words = rows[is_known]
        # These are the positions in `known_words` of each token's nearest neighbours.
        nearest_right = np.cumsum(is_known, dtype=np.int64)
        nearest_left = np.where(is_known, nearest_right - 2, nearest_right - 1)
        left = _project_contexts(self.left_projection_, known_words, nearest_left, direction=-1)
        right = _project_contexts(self.right_projection_, known_words, nearest_right, direction=1)
        return np.hstack([left, right])

    def _check_options(self) -> None:
        """Raise if an option is wrong."""
        super()._check_options()
        check_integer("window", self.window, 1, MAX_WINDOW)
        check_choice("method", self.method, ["two-step", "one-step"])
        check_number("count_power", self.count_power, above=0, high=1)
        check_number("regularization", self.regularization, low=0)
        check_number("scaling", self.scaling, low=-4, high=4)
        check_max_memory(self.max_memory)

    def _count(self, corpus: Corpus) -> CountMatrix:
        """Return a matrix of counts for each offset that the method needs, to `count_power`."""
        # Words on opposite sides of a token are up to two windows apart.
        windows = offset_windows(self.window * (2 if self.method == "two-step" else 1))
        counter = make_counter(corpus, windows, check_max_memory(self.max_memory), self)
        counter = counter._replace(power=self.count_power, splits_blocks=True)
        return count_matrices(corpus, counter, self, self.client)

    def _state(self) -> State:
        """Return what a file holds."""
        names = "correlations", "context_correlations", "left_projection", "right_projection"
        return super()._state() | {name: getattr(self, f"{name}_") for name in names}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        """Return the model that a file holds."""
        model = super()._from_state(state)
        n_words, dim = model.vectors_.matrix.shape
        shape = None, n_words, dim
        model.correlations_ = check_stored_array(state["correlations"], np.float64, dim)
        model.context_correlations_ = state["context_correlations"]
        model.left_projection_ = check_stored_array(state["left_projection"], np.float32, *shape)
        model.right_projection_ = check_stored_array(state["right_projection"], np.float32, *shape)
        return model


def _project_contexts(
    projection: NDArray[np.float32],
    words: NDArray[np.int64],
    nearest: NDArray[np.int64],
    direction: int,
) -> NDArray[np.float32]:
    """Return the projected context on one side of each token.

    Token `t`'s context begins at `words[nearest[t]]`, and goes on in a `direction` of 1 or -1.
    """
    states = np.zeros((len(nearest), projection.shape[2]), np.float32)
    for step, rows_at_distance in enumerate(projection):
        positions = nearest + direction * step
        is_inside = (positions >= 0) & (positions < len(words))
        states[is_inside] += rows_at_distance[words[positions[is_inside]]]
    return states
