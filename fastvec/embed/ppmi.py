"""Word vectors from the SVD of positive pointwise mutual information (Levy et al. 2015)."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory
from fastvec.core.progress import progress_bar
from fastvec.core.random import make_generator
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import blas_threads, count_threads, map_threads
from fastvec.core.validation import check_integer, check_number
from fastvec.embed.cooccurrence.cooccurrence import (
    check_max_memory,
    count_locally,
    make_counter,
    make_window,
)
from fastvec.embed.cooccurrence.counting import OnProgress
from fastvec.embed.docstrings import TRAINER_ENTRIES
from fastvec.embed.trainer import MAX_WINDOW, Trainer, wrap_word_rows
from fastvec.io.spill_array import SpillArray
from fastvec.linalg.sparse import SparseRows, balanced_ranges
from fastvec.linalg.svd import randomized_svd
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.sources.reading import Source

if TYPE_CHECKING:
    from typing_extensions import Self

N_ITERATIONS = 3  # of the SVD's power method
JOB_ENTRIES = 1 << 17  # The temporary arrays of so many counts stay in the cache.
ROUNDING = 1e-5  # A smaller PMI may be only the rounding error of float32 logarithms.


class PpmiMatrix(NamedTuple):
    """The `LinearOperator` of words by contexts. Its two matrices share the counts' columns."""

    by_words: SparseRows
    by_contexts: SparseRows  # the transpose
    n_threads: int
    on_progress: OnProgress  # in products

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.by_words.shape

    def matmat(self, block: np.ndarray) -> np.ndarray:
        """Return `self @ block`."""
        self.on_progress(1)
        return self.by_words.multiply(block, self.n_threads)

    def rmatmat(self, block: np.ndarray) -> np.ndarray:
        """Return `self.T @ block`."""
        self.on_progress(1)
        return self.by_contexts.multiply(block, self.n_threads)


def positive_pmi(
    counts: SparseRows, smoothing: float, n_threads: int, max_memory: int
) -> tuple[SparseRows, SparseRows]:
    """Return the PPMI of symmetric counts, which it overwrites, and the transpose of that.

    PMI(w, c) is `log(count(w, c) / (count(w) * P(c)))`, where `P(c)` is proportional to
    `count(c) ** smoothing`. Since the counts are symmetric, the transpose only swaps the two terms.
    """
    totals = counts.row_sums()
    has_pairs = totals > 0
    totals[~has_pairs] = 1  # No entry uses these words' terms, which only have to be finite.
    smoothed = totals**smoothing
    word_terms = np.log(totals).astype(np.float32)
    context_terms = np.log(smoothed / smoothed[has_pairs].sum()).astype(np.float32)

    def convert_rows(_: None, rows: slice) -> NDArray[np.float32]:
        """Replace some rows' counts by their PPMI, and return the same entries of the transpose."""
        starts = counts.row_starts[rows.start : rows.stop + 1]
        lengths = np.diff(starts)
        values = counts.values[starts[0] : starts[-1]]
        columns = counts.columns[starts[0] : starts[-1]].astype(np.intp)
        np.log(values, out=values)
        transposed = values - word_terms[columns] - context_terms[rows].repeat(lengths)
        values -= word_terms[rows].repeat(lengths)
        values -= context_terms[columns]
        np.maximum(values, 0, out=values)
        return np.maximum(transposed, 0, out=transposed)

    jobs = balanced_ranges(counts.row_starts, JOB_ENTRIES)
    with (
        SpillArray(np.float32, max_memory) as transposed_values,
        map_threads(convert_rows, jobs, [None] * n_threads) as pieces,
    ):
        for piece in pieces:
            transposed_values.append(piece)
        return counts, counts._replace(values=transposed_values.array())


@fill_docstring(TRAINER_ENTRIES)
@dataclass(eq=False, repr=False)
class PPMI(Trainer):
    """Learns word vectors by factorising how much more often than by chance words meet.

    It counts pairs of words, takes their positive pointwise mutual information (PPMI), and reduces
    that by an SVD. There is no learning rate and there are no epochs, so it suits small texts.

    Parameters
    ----------
    {dim}
    {min_count}
    {max_vocab}
    {n_jobs}
    {random_state}
    {progress}
    window : int, default 10
        The most neighbours on either side of a word. A pair at distance `d` counts `1 / d`.
    smoothing : float, default 0.75
        A context's probability is proportional to its count to this power. At 1, which gives plain
        PMI, a chance meeting with a rare context weighs too much.
    scaling : float, default 0.5
        Each dimension is multiplied by its singular value to this power.
    {max_memory}

    Attributes
    ----------
    vectors_ : Vectors
        The vector of each word. It is zero for a word that never has a neighbour.
    singular_values_ : ndarray of shape (dim,)
        Those of the PPMI matrix, largest first. Past its rank they are zero, as are the dimensions.

    Examples
    --------
    >>> import fastvec as fv
    >>> lines = ["the cat purrs", "the kitten purrs", "a car honks", "a truck honks"] * 5
    >>> model = fv.PPMI(4, random_state=0).fit(lines)
    >>> model.vectors_.most_similar("cat", 1)[0][0]
    'kitten'
    """

    _: KW_ONLY
    window: int = 10
    smoothing: float = 0.75
    scaling: float = 0.5
    max_memory: int | str = "1GB"

    if TYPE_CHECKING:
        singular_values_: NDArray[np.float64] = field(init=False)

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
            corpus = as_corpus(source, self.n_jobs, self.progress, None)
            n_threads = count_threads(self.n_jobs)
            by_words, by_contexts = self._count_ppmi(corpus, n_threads)
            log_info("PPMI: factorising: dim=%d, power iterations=%d", self.dim, N_ITERATIONS)
            with (
                # BLAS's threads would keep spinning through the sparse products, which are most of
                # the work.
                blas_threads(1),
                progress_bar(self.progress, "factorising", 2 * N_ITERATIONS + 2, "products") as bar,
            ):
                operator = PpmiMatrix(by_words, by_contexts, n_threads, bar.update)
                rng = make_generator(self.random_state)
                matrix, singular_values, _ = randomized_svd(operator, self.dim, N_ITERATIONS, rng)
            matrix *= (singular_values**self.scaling).astype(np.float32)
            self._set_vectors(wrap_word_rows(corpus, matrix))
            self.singular_values_ = singular_values
        return self

    def _count_ppmi(self, corpus: Corpus, n_threads: int) -> tuple[SparseRows, SparseRows]:
        """Return the PPMI matrix of a corpus's frequent words, and its transpose."""
        max_memory = check_max_memory(self.max_memory)
        window = make_window(self.window, "symmetric", "harmonic")
        counter = make_counter(corpus, [window], max_memory, self)
        n_bytes = 20 * counter.n_words * self.dim + 32 * self.dim**2
        check_fits_memory(n_bytes, "the factors", "raise min_count or lower dim")
        (counts,) = count_locally(corpus, counter, self)
        by_words, by_contexts = positive_pmi(counts, self.smoothing, n_threads, max_memory // 4)
        if by_words.values.max() < ROUNDING:
            raise ValueError(
                "no two words meet more often than by chance, so there is nothing to learn from; "
                "add text, or lower min_count"
            )
        return by_words, by_contexts

    def _check_options(self) -> None:
        """Raise if an option is wrong."""
        super()._check_options()
        check_integer("window", self.window, 1, MAX_WINDOW)
        check_number("smoothing", self.smoothing, low=0, high=1)
        check_number("scaling", self.scaling, low=0, high=2)
        check_max_memory(self.max_memory)

    def _state(self) -> State:
        """Return what a file holds."""
        return super()._state() | {"singular_values": self.singular_values_}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        """Return the model that a file holds."""
        model = super()._from_state(state)
        values = state["singular_values"]
        model.singular_values_ = check_stored_array(values, np.float64, model.vectors_.dim)
        return model
