"""Eigenwords (Dhillon, Foster and Ungar 2012 and 2015): word vectors by CCA of sparse counts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key
from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory, padded_rows
from fastvec.core.progress import progress_bar
from fastvec.core.random import make_generator
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import blas_threads, count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.embed.cooccurrence.cooccurrence import (
    check_max_memory,
    count_locally,
    count_on_cluster,
    make_counter,
)
from fastvec.embed.cooccurrence.count_matrix import CountMatrix, LocalCountMatrix
from fastvec.embed.cooccurrence.counting import Neighbour, OnProgress, Window
from fastvec.embed.docstrings import TRAINER_ENTRIES
from fastvec.embed.trainer import Trainer, wrap_word_rows
from fastvec.linalg.svd import RANK_TOLERANCE, SvdFactors, randomized_svd
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.sources.reading import Source
from fastvec.vectors.sentences import find_token_rows

if TYPE_CHECKING:
    from distributed import Client
    from typing_extensions import Self

MAX_WINDOW = 20
# Power iterations of the SVD. The spectrum of words against contexts is flatter, and needs more.
N_ITERATIONS = {"two-step": 3, "one-step": 8}


@dataclass(frozen=True)
class WhitenedCounts:
    """The `LinearOperator` whose SVD is the CCA of two one-hot views, made from their counts.

    It is the centred count matrix, with each row and column divided by its standard deviation.
    Its products overwrite their argument, as `randomized_svd` allows.
    """

    column_blocks: list[CountMatrix]  # of the count matrix, side by side and of equal width
    transposed: CountMatrix  # the whole count matrix, transposed
    row_fractions: NDArray[np.float32]  # of the total count
    column_fractions: NDArray[np.float32]
    row_scales: NDArray[np.float32]  # 1 / sqrt(variance), as a column
    column_scales: NDArray[np.float32]
    on_progress: OnProgress  # in products

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.row_scales), len(self.column_scales)

    def matmat(self, block: np.ndarray) -> np.ndarray:
        """Return `self @ block`."""
        block *= self.column_scales
        block -= self.column_fractions @ block  # Centring removes the trivial first component.
        pieces = np.split(block, len(self.column_blocks))
        product = self.column_blocks[0].matmat(pieces[0])
        for counts, piece in zip(self.column_blocks[1:], pieces[1:], strict=True):
            product += counts.matmat(piece)
        product *= self.row_scales
        self.on_progress(1)
        return product

    def rmatmat(self, block: np.ndarray) -> np.ndarray:
        """Return `self.T @ block`."""
        block *= self.row_scales
        block -= self.row_fractions @ block
        product = self.transposed.matmat(block)
        product *= self.column_scales
        self.on_progress(1)
        return product


class ContextCounts(NamedTuple):
    """The count matrices of a text. A context has a block of all words for each position."""

    words_by_left: CountMatrix
    words_by_right: CountMatrix
    # A matrix whose rows are left contexts, and one whose rows are right contexts. Their columns
    # are the words for "one-step", and the opposite contexts for "two-step".
    context_matrices: list[CountMatrix]


class CcaSolution(NamedTuple):
    """What either method finds. `Eigenwords` explains the fields as its attributes."""

    word_vectors: NDArray[np.float32]  # before `scaling`
    correlations: NDArray[np.float64]
    left_projection: NDArray[np.float32]  # with a block of rows for each position
    right_projection: NDArray[np.float32]
    context_correlations: NDArray[np.float64] | None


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
        with self._fitting(reset=False):
            corpus = as_corpus(source, self.n_jobs, self.progress, self.client)
            n_words = corpus._vocabulary.count_frequent(self.min_count, self.max_vocab)
            self._check_rank(n_words - 1, corpus)
            check_fits_memory(
                32 * self.window * n_words * self.dim, "the projections", "lower dim or window"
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
                blas_threads(count_threads(self.n_jobs)),
                progress_bar(self.progress, "factorising", 2 * n_iterations + 2, "products") as bar,
            ):
                if self.method == "two-step":
                    solution = self._solve_two_step(counts, corpus, bar.update)
                else:
                    solution = self._solve_one_step(counts, bar.update)
            correlations = solution.correlations
            self._check_rank(_numerical_rank(correlations), corpus)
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

    def _check_rank(self, rank: int, corpus: Corpus) -> None:
        """Raise if the counts have a lower rank than `dim`."""
        if rank < self.dim:
            raise ValueError(
                f"dim is {self.dim}, but these {corpus.n_tokens:,} tokens support a rank of "
                f"at most {rank}; lower dim or min_count, or add text"
            )

    def _count(self, corpus: Corpus) -> ContextCounts:
        """Return the counts that the method needs, raised to `count_power`."""
        words_by_left, words_by_right, *row_blocks = self._count_windows(corpus)
        left_rows = row_blocks[0].append_rows(row_blocks[1 : self.window])
        right_rows = row_blocks[self.window].append_rows(row_blocks[self.window + 1 :])
        return ContextCounts(words_by_left, words_by_right, [left_rows, right_rows])

    def _count_windows(self, corpus: Corpus) -> Sequence[CountMatrix]:
        """Return the matrix of each of `_windows`, raised to `count_power`."""
        counter = make_counter(corpus, self._windows(), check_max_memory(self.max_memory), self)
        if self.client is not None:
            from fastvec.embed.cooccurrence.dask import ClusterCountMatrix

            partitioned = count_on_cluster(corpus, counter, self, self.client)
            return ClusterCountMatrix.for_each_window(partitioned, counter, self.count_power)
        matrices = count_locally(corpus, counter, self)
        for matrix in matrices:
            matrix.values[:] **= self.count_power
        return [LocalCountMatrix((matrix,), count_threads(self.n_jobs)) for matrix in matrices]

    def _windows(self) -> list[Window]:
        """Return the windows that count the matrices of `ContextCounts`, in their order.

        A counted matrix has one row for each word. So a matrix whose rows are contexts takes a
        window for each position: first those of the left context, and then those of the right.
        """
        distances = range(1, self.window + 1)
        windows = [{sign * i: Neighbour(1, i - 1) for i in distances} for sign in (-1, 1)]
        for sign in (1, -1):  # From a word of the left context, the token lies to the right.
            for i in distances:
                if self.method == "one-step":
                    windows.append({sign * i: Neighbour(1, 0)})
                else:  # Words at distances i and j on opposite sides of a token are i + j apart.
                    windows.append({sign * (i + j): Neighbour(1, j - 1) for j in distances})
        return windows

    def _solve_one_step(self, counts: ContextCounts, on_progress: OnProgress) -> CcaSolution:
        """Return the CCA of the words with both of their contexts."""
        left_by_words, right_by_words = counts.context_matrices
        word_vectors, correlations, projections = self._cca(
            [counts.words_by_left, counts.words_by_right],
            transposed=left_by_words.append_rows([right_by_words]),
            on_progress=on_progress,
        )
        projections /= 2 * self.window
        left, right = np.split(projections, 2)
        return CcaSolution(word_vectors, correlations, left, right, context_correlations=None)

    def _solve_two_step(
        self, counts: ContextCounts, corpus: Corpus, on_progress: OnProgress
    ) -> CcaSolution:
        """Find the CCA of left with right contexts, and then that of their states with words."""
        left_by_right, right_by_left = counts.context_matrices
        if not left_by_right.row_sums().any():
            raise ValueError(
                'no word has a context on both sides, which method="two-step" needs; '
                'for lines of two words, pass method="one-step"'
            )
        left, context_correlations, right = self._cca([left_by_right], right_by_left, on_progress)
        counts.context_matrices.clear()  # Free the largest matrices for the next step.
        del left_by_right, right_by_left
        self._check_rank(_numerical_rank(context_correlations), corpus)
        word_vectors, correlations = self._cca_of_words_and_states(
            counts, left, right, context_correlations
        )
        return CcaSolution(
            word_vectors,
            correlations,
            left_projection=left / np.float32(self.window),
            right_projection=right / np.float32(self.window),
            context_correlations=context_correlations,
        )

    def _cca_of_words_and_states(
        self,
        counts: ContextCounts,
        left_projection: NDArray[np.float32],
        right_projection: NDArray[np.float32],
        context_correlations: NDArray[np.float64],
    ) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """Return the words' projection and the correlations. States are dense, so this is exact."""
        word_totals = (counts.words_by_left.row_sums() + counts.words_by_right.row_sums()) / 2
        total = word_totals.sum()
        # The sum of the states of a word's tokens gives the word's covariance with the state.
        left_sums = _multiply_padded(counts.words_by_left, left_projection)
        right_sums = _multiply_padded(counts.words_by_right, right_projection)
        # A state's own covariance is [[I, C], [C, I]], where C is the diagonal of correlations. So
        # the sum and the difference of its halves are uncorrelated, with variances 2 (1 ± C).
        whitened = np.hstack([left_sums + right_sums, left_sums - right_sums])
        eigenvalues = np.concatenate([1 + context_correlations, 1 - context_correlations])
        whitened /= np.sqrt(2 * eigenvalues.clip(RANK_TOLERANCE)).astype(np.float32)
        # Centre the states, and whiten the words.
        whitened -= np.outer((word_totals / total).astype(np.float32), whitened.sum(axis=0))
        word_scales = self._inverse_deviations(word_totals)
        whitened *= word_scales / np.float32(np.sqrt(total))

        # The SVD of this tall matrix comes from the eigenvectors of its Gram matrix.
        squared_values, axes = np.linalg.eigh((whitened.T @ whitened).astype(np.float64))
        correlations = np.sqrt(squared_values.clip(RANK_TOLERANCE**4))[::-1][: self.dim]
        top_axes = axes[:, ::-1][:, : self.dim]
        word_vectors = whitened @ (top_axes / correlations).astype(np.float32)
        word_vectors *= word_scales * np.float32(np.sqrt(total))
        return word_vectors, correlations.clip(max=1)

    def _cca(
        self, column_blocks: list[CountMatrix], transposed: CountMatrix, on_progress: OnProgress
    ) -> SvdFactors:
        """Return the CCA of two one-hot views, given their count matrix and its transpose.

        The factors are the rows' projection, the correlations, and the columns' projection.
        """
        row_sums = np.sum([counts.row_sums() for counts in column_blocks], axis=0)
        column_sums = transposed.row_sums()
        total = max(row_sums.sum(), 1)
        whitened = WhitenedCounts(
            column_blocks,
            transposed,
            row_fractions=(row_sums / total).astype(np.float32),
            column_fractions=(column_sums / total).astype(np.float32),
            row_scales=self._inverse_deviations(row_sums),
            column_scales=self._inverse_deviations(column_sums),
            on_progress=on_progress,
        )
        rng = make_generator(self.random_state)
        left, correlations, right = randomized_svd(
            whitened, self.dim, N_ITERATIONS[self.method], rng
        )
        root_total = np.float32(np.sqrt(total))  # This gives each projection a variance of 1.
        return SvdFactors(
            left * (root_total * whitened.row_scales),
            correlations.clip(max=1),
            right * (root_total * whitened.column_scales),
        )

    def _inverse_deviations(self, sums: NDArray[np.float64]) -> NDArray[np.float32]:
        """Return `1 / sqrt(variance)` for one-hot features with these counts, as a column.

        The variances are regularised. A feature that never occurs gets 0.
        """
        variances = np.where(sums > 0, sums + self.regularization * sums.mean(), np.inf)
        return (variances**-0.5).astype(np.float32)[:, None]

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


def _numerical_rank(correlations: NDArray[np.float64]) -> int:
    """Return how many correlations are more than rounding noise."""
    return int((correlations > RANK_TOLERANCE).sum())


def _multiply_padded(counts: CountMatrix, projection: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return `counts @ projection`, by way of padded rows, which are faster to multiply by."""
    n_rows, dim = projection.shape
    padded = padded_rows(n_rows, dim)
    padded[:, :dim] = projection
    return counts.matmat(padded)[:, :dim]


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
