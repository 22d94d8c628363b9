"""Eigenwords (Dhillon, Foster and Ungar 2012 and 2015): word vectors by CCA of sparse counts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key
from fastvec.core.memory import check_fits_memory, padded_rows
from fastvec.core.progress import progress_bar
from fastvec.core.random import make_generator
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import blas_threads, count_threads
from fastvec.core.validation import check_bytes, check_choice, check_integer, check_number
from fastvec.embed.cooccurrence.cooccurrence import (
    MIN_MEMORY,
    count_here,
    count_on_cluster,
    plan_counting,
)
from fastvec.embed.cooccurrence.counting import Layout
from fastvec.embed.cooccurrence.stacked_rows import LocalRows, Rows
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

    Its products overwrite their argument, as `randomized_svd` allows, and advance `bar`.
    """

    parts: list[Rows]  # of the count matrix, side by side and of equal width
    transposed: Rows  # the whole count matrix, transposed
    row_shares: NDArray[np.float32]  # of the total count
    column_shares: NDArray[np.float32]
    row_scales: NDArray[np.float32]  # 1 / sqrt(variance), as a column
    column_scales: NDArray[np.float32]
    bar: Any

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_scales), len(self.column_scales)

    def matmat(self, block: np.ndarray) -> np.ndarray:
        block *= self.column_scales
        block -= self.column_shares @ block  # Centring removes the trivial first component.
        pieces = np.split(block, len(self.parts))
        product = self.parts[0].matmat(pieces[0])
        for part, piece in zip(self.parts[1:], pieces[1:], strict=True):
            product += part.matmat(piece)
        product *= self.row_scales
        self.bar.update(1)
        return product

    def rmatmat(self, block: np.ndarray) -> np.ndarray:
        block *= self.row_scales
        block -= self.row_shares @ block
        product = self.transposed.matmat(block)
        product *= self.column_scales
        self.bar.update(1)
        return product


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
            n_products = 2 * N_ITERATIONS[self.method] + 2
            with (
                blas_threads(count_threads(self.n_jobs)),
                progress_bar(self.progress, "factorising", n_products, "products") as bar,
            ):
                solve = self._two_step if self.method == "two-step" else self._one_step
                words, correlations, left, right, between = solve(counts, corpus, bar)
            self._check_rank(int((correlations > RANK_TOLERANCE).sum()), corpus)
            words *= (correlations**self.scaling).astype(np.float32)

            self._set_vectors(wrap_word_rows(corpus, words))
            self.correlations_, self.context_correlations_ = correlations, between
            self.left_projection_ = left.reshape(self.window, n_words, self.dim)
            self.right_projection_ = right.reshape(self.window, n_words, self.dim)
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
        known = rows[rows >= 0]
        after = np.cumsum(rows >= 0)  # where in `known` each token's right context begins
        before = after - (rows >= 0) - 1
        halves = []
        sides: list[tuple[np.ndarray, Any, int]] = [
            (self.left_projection_, before, -1),
            (self.right_projection_, after, 1),
        ]
        for projection, first, step in sides:
            halves.append(np.zeros((len(rows), projection.shape[2]), np.float32))
            for distance, table in enumerate(projection):
                places = first + step * distance
                inside = (places >= 0) & (places < len(known))
                halves[-1][inside] += table[known[places[inside]]]
        return np.hstack(halves)

    def _check_options(self) -> None:
        super()._check_options()
        check_integer("window", self.window, 1, MAX_WINDOW)
        check_choice("method", self.method, ["two-step", "one-step"])
        check_number("count_power", self.count_power, above=0, high=1)
        check_number("regularization", self.regularization, low=0)
        check_number("scaling", self.scaling, low=-4, high=4)
        check_bytes("max_memory", self.max_memory, MIN_MEMORY)

    def _check_rank(self, rank: int, corpus: Corpus) -> None:
        if rank < self.dim:
            raise ValueError(
                f"dim is {self.dim}, but these {corpus.n_tokens:,} tokens support a rank of "
                f"at most {rank}; lower dim or min_count, or add text"
            )

    def _count(self, corpus: Corpus) -> list[Rows]:
        """Return each layout's counts to their power."""
        budget = check_bytes("max_memory", self.max_memory, MIN_MEMORY)
        counting = plan_counting(corpus, self._layouts(), budget, self)
        if self.client is not None:
            from fastvec.embed.cooccurrence.dask import KeptRows

            kept = count_on_cluster(corpus, counting, self, self.client, counting.n_words)
            return KeptRows.of(kept.cluster, kept.parts, counting, self.count_power)
        counts = count_here(corpus, counting, self)
        for matrix in counts:
            matrix.values[:] **= self.count_power
        return [LocalRows((matrix,), count_threads(self.n_jobs)) for matrix in counts]

    def _layouts(self) -> list[Layout]:
        """Words by left and by right contexts; then the rows of blocks that the SVD needs."""
        near = range(1, self.window + 1)
        sides = [{sign * i: (1.0, i - 1) for i in near} for sign in (-1, 1)]
        if self.method == "one-step":  # contexts by words
            return sides + [{sign * i: (1.0, 0)} for sign in (1, -1) for i in near]
        # Words i places to the left of a token and j to its right are i + j apart.
        return sides + [{s * (i + j): (1.0, j - 1) for j in near} for s in (1, -1) for i in near]

    def _one_step(self, counts: list[Rows], corpus: Corpus, bar: Any) -> tuple[Any, ...]:
        by_left, by_right, *transposed = counts
        n_contexts = by_left.shape[1]
        words, values, contexts = self._correlate(
            [by_left, by_right], by_left.stack(transposed), bar
        )
        contexts /= 2 * self.window
        return words, values, contexts[:n_contexts], contexts[n_contexts:], None

    def _two_step(self, counts: list[Rows], corpus: Corpus, bar: Any) -> tuple[Any, ...]:
        dim = self.dim
        if not any(block.row_sums().any() for block in counts[2:]):
            raise ValueError(
                'no word has a context on both sides, which method="two-step" needs; '
                'for lines of two words, pass method="one-step"'
            )
        left, between, right = self._correlate_contexts(counts, bar)
        self._check_rank(int((between > RANK_TOLERANCE).sum()), corpus)

        # Each word's summed states, and so its covariance with them.
        totals, halves = (counts[0].row_sums() + counts[1].row_sums()) / 2, []
        for side, projection in zip(counts, (left, right), strict=True):
            padded = padded_rows(*projection.shape)
            padded[:, :dim] = projection
            halves.append(side.matmat(padded)[:, :dim])
        # A state's covariance is [[I, C], [C, I]], so sums and differences of halves are white.
        white = np.hstack([halves[0] + halves[1], halves[0] - halves[1]])
        variances = 2 * np.concatenate([1 + between, 1 - between]).clip(RANK_TOLERANCE)
        white /= np.sqrt(variances).astype(np.float32)
        white -= np.outer((totals / totals.sum()).astype(np.float32), white.sum(axis=0))
        scales = self._scales(totals)
        white *= scales / np.float32(np.sqrt(totals.sum()))
        squares, axes = np.linalg.eigh((white.T @ white).astype(np.float64))
        values = np.sqrt(squares.clip(RANK_TOLERANCE**4))[::-1][:dim]
        words = white @ (axes[:, ::-1][:, :dim] / values).astype(np.float32)
        words *= scales * np.float32(np.sqrt(totals.sum()))
        return words, values.clip(max=1), left / self.window, right / self.window, between

    def _correlate_contexts(self, counts: list[Rows], bar: Any) -> SvdFactors:
        """Return the CCA of left with right contexts. Their counts leave the list, and memory."""
        across = counts[0].stack(counts[2 : 2 + self.window])
        transposed = counts[0].stack(counts[2 + self.window :])
        del counts[2:]
        return self._correlate([across], transposed, bar)

    def _correlate(self, parts: list[Rows], transposed: Rows, bar: Any) -> SvdFactors:
        """Return the CCA of two one-hot views from their counts, as white projections."""
        row_sums = np.sum([part.row_sums() for part in parts], axis=0)
        column_sums = transposed.row_sums()
        total = max(row_sums.sum(), 1)
        rows, columns = self._scales(row_sums), self._scales(column_sums)
        whitened = WhitenedCounts(
            parts,
            transposed,
            row_shares=(row_sums / total).astype(np.float32),
            column_shares=(column_sums / total).astype(np.float32),
            row_scales=rows,
            column_scales=columns,
            bar=bar,
        )
        left, values, right = randomized_svd(
            whitened,
            self.dim,
            N_ITERATIONS[self.method],
            make_generator(self.random_state),
        )
        size = np.float32(np.sqrt(total))
        return SvdFactors(left * (size * rows), values.clip(max=1), right * (size * columns))

    def _scales(self, sums: np.ndarray) -> NDArray[np.float32]:
        """Return 1 / sqrt(variance) as a column, or 0 where there are no counts."""
        variances = np.where(sums > 0, sums + self.regularization * sums.mean(), np.inf)
        return (variances**-0.5).astype(np.float32)[:, None]

    def _state(self) -> State:
        names = "correlations", "context_correlations", "left_projection", "right_projection"
        return super()._state() | {name: getattr(self, f"{name}_") for name in names}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        shape = None, *model.vectors_.matrix.shape
        model.correlations_ = check_stored_array(state["correlations"], np.float64, shape[2])
        model.context_correlations_ = state["context_correlations"]
        model.left_projection_ = check_stored_array(state["left_projection"], np.float32, *shape)
        model.right_projection_ = check_stored_array(state["right_projection"], np.float32, *shape)
        return model
