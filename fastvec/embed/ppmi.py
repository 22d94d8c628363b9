"""Word vectors from the SVD of positive pointwise mutual information (Levy et al. 2015)."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory
from fastvec.core.progress import progress_bar
from fastvec.core.random import make_generator
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import blas_threads, count_threads, reusing_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.embed.cooccurrence.cooccurrence import (
    check_max_memory,
    count_matrices,
    make_counter,
    make_window,
)
from fastvec.embed.cooccurrence.count_matrix import CountMatrix
from fastvec.embed.cooccurrence.count_operator import CountOperator, Margin, scale_rows
from fastvec.embed.cooccurrence.pmi import PmiFactors
from fastvec.embed.docstrings import TRAINER_ENTRIES
from fastvec.embed.trainer import MAX_WINDOW, Auto, AutoTrainer, wrap_word_rows
from fastvec.linalg.svd import SvdFactors
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.sources.reading import Source

if TYPE_CHECKING:
    from distributed import Client
    from typing_extensions import Self

# The SVD takes as many power iterations in this range as fit a budget of pairs times products.
# The spectrum of a large text falls faster, so the fewest are enough there.
MIN_ITERATIONS, MAX_ITERATIONS = 2, 4
PRODUCT_BUDGET = 200_000_000
START_POWER = 0.25  # The SVD's start favours common words, whose rows are the least noisy.
# The first choices gain on language, but lose on tokens of even counts, such as a graph's nodes.
SKEWED_CHOICES = {"smoothing": 0.85, "shift": 0.5, "scaling": 0.4}
EVEN_CHOICES = {"smoothing": 0.75, "shift": 0.0, "scaling": 0.5}
ROUNDING = 1e-5  # A smaller PMI may be only the rounding error of float32.


@fill_docstring(TRAINER_ENTRIES)
@dataclass(eq=False, repr=False)
class PPMI(AutoTrainer):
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
    smoothing : float or "auto", default "auto"
        A context's probability is proportional to its count to this power. At 1, which gives plain
        PMI, a chance meeting with a rare context weighs too much. "auto" is 0.85 if the commonest
        tenth of the words has most of the tokens, as in language, and otherwise 0.75.
    shift : float or "auto", default "auto"
        Is added to each PMI before negative values become 0. A positive shift keeps pairs that
        meet a little less often than by chance, and `-log(k)` imitates `k` negative samples.
        "auto" is 0.5 for such counts as those of language, and otherwise 0.
    frequency_power : float, default 0.12
        For the SVD, a word's row is multiplied by its relative count to this power, so that the
        noisy rows of rare words have less say in the choice of dimensions.
    scaling : float or "auto", default "auto"
        Each dimension is multiplied by its singular value to this power. "auto" is 0.4 for such
        counts as those of language, and otherwise 0.5.
    center : bool, default True
        Whether to subtract from each entry what the sums of its row and its column predict. That
        removes a dimension that all words share, so unrelated words get a cosine near 0.
    {client}
    {max_memory}

    Attributes
    ----------
    vectors_ : Vectors
        The vector of each word. It is zero for a word that never has a neighbour.
    singular_values_ : ndarray of shape (dim,)
        Those of the weighted matrix, largest first. Past its rank, they and the dimensions are 0.
    {options_}

    Examples
    --------
    >>> import fastvec as fv
    >>> lines = ["the cat purrs", "the kitten purrs", "a car honks", "a truck honks"] * 5
    >>> model = fv.PPMI(4, random_state=0).fit(lines)
    >>> model.vectors_.most_similar("cat", 1)[0][0]
    'kitten'
    """

    _added_options: ClassVar[State] = {"shift": 0.0, "frequency_power": 0.0, "center": False}

    _: KW_ONLY
    window: int = 10
    smoothing: float | Auto = "auto"
    shift: float | Auto = "auto"
    frequency_power: float = 0.12
    scaling: float | Auto = "auto"
    center: bool = True
    client: Client | None = None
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
            corpus = as_corpus(source, self.n_jobs, self.progress, self.client)
            n_words = corpus._vocabulary.count_frequent(self.min_count, self.max_vocab)
            options = self._resolve_options(_choose_options(corpus.counts[:n_words]))
            matrix, singular_values, _ = factorize_corpus(corpus, options)
            if singular_values[0] < ROUNDING:
                raise ValueError(
                    "no two words meet more often than by chance, so there is nothing to learn "
                    "from; add text, or lower min_count"
                )
            matrix *= (singular_values ** float(options.scaling)).astype(np.float32)
            self._set_vectors(wrap_word_rows(corpus, matrix))
            self.singular_values_ = singular_values
        return self

    def _check_options(self) -> None:
        """Raise if an option is wrong."""
        super()._check_options()
        check_integer("window", self.window, 1, MAX_WINDOW)
        if not self._is_auto("smoothing"):
            check_number("smoothing", self.smoothing, low=0, high=1)
        if not self._is_auto("shift"):
            check_number("shift", self.shift, low=-20, high=20)
        check_number("frequency_power", self.frequency_power, low=0, high=0.5)
        if not self._is_auto("scaling"):
            check_number("scaling", self.scaling, low=0, high=2)
        check_choice("center", self.center, [True, False])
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


def factorize_corpus(corpus: Corpus, options: PPMI) -> SvdFactors:
    """Return `factorize_counts` of a corpus. Row `i` of each factor is for `corpus.keys[i]`."""
    window = make_window(options.window, "symmetric", "harmonic")
    counter = make_counter(corpus, [window], check_max_memory(options.max_memory), options)
    n_bytes = 20 * counter.n_words * options.dim + 32 * options.dim**2
    check_fits_memory(n_bytes, "the factors", "raise min_count or lower dim")
    return factorize_counts(count_matrices(corpus, counter, options, options.client), options)


def factorize_counts(counts: CountMatrix, options: PPMI) -> SvdFactors:
    """Return factors of words and of contexts whose product is near the PPMI of symmetric counts.

    The words' factor has been divided by the rows' weights again, so its columns are orthonormal
    only if `frequency_power` is 0. `scaling` is not applied. With `center`, the PPMI is centred.
    """
    totals = counts.row_sums()
    pmi = PmiFactors.from_totals(totals, float(options.smoothing), float(options.shift))
    by_words = counts.with_ppmi(pmi)
    by_contexts = counts.with_ppmi(pmi.transpose())
    relative_totals = np.where(totals > 0, totals / totals.mean(), 1)
    weights = (relative_totals**options.frequency_power).astype(np.float32)
    n_threads = count_threads(options.n_jobs)
    affordable = PRODUCT_BUDGET // (2 * counts.n_pairs) - 1
    n_iterations = min(max(affordable, MIN_ITERATIONS), MAX_ITERATIONS)
    log_info("PPMI: factorising: dim=%d, power iterations=%d", options.dim, n_iterations)
    with (
        blas_threads(1, with_scipy=False),
        reusing_threads(),
        progress_bar(options.progress, "factorising", 2 * n_iterations + 2, "products") as bar,
    ):
        # The right factor comes from the last product, and is the more exact. So the operator is
        # the transpose, whose columns are the words.
        operator = CountOperator(
            matrix=by_contexts,
            transposed=by_words,
            rows=_make_margin(by_contexts, np.ones_like(weights), options.center),
            columns=_make_margin(by_words, weights, options.center),
            n_threads=n_threads,
            on_progress=bar.update,
        )
        contexts, values, words = operator.svd(
            options.dim,
            n_iterations,
            make_generator(options.random_state),
            start_scales=(relative_totals**START_POWER).astype(np.float32),
        )
    scale_rows(words, 1 / weights, n_threads)
    return SvdFactors(words, values, contexts)


def _choose_options(word_counts: np.ndarray) -> dict[str, float]:
    """Return a value for each option that may be "auto", by how skewed the words' counts are."""
    commonest = np.sort(word_counts)[::-1][: len(word_counts) // 10]
    return SKEWED_CHOICES if commonest.sum() > word_counts.sum() / 2 else EVEN_CHOICES


def _make_margin(ppmi: CountMatrix, scales: NDArray[np.float32], center: bool) -> Margin:
    """Return the margin for the rows of a PPMI matrix."""
    return Margin.centred(scales, ppmi.row_sums()) if center else Margin.uncentred(scales)
