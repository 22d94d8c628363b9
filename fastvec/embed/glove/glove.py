"""GloVe (Pennington, Socher and Manning 2014)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, Keys
from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory
from fastvec.core.progress import progress_bar
from fastvec.core.sparse import is_sparse
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.embed.checkpoint import Callback, RunOptions, TrainingRun, check_run_options
from fastvec.embed.cooccurrence.cooccurrence import (
    Cooccurrence,
    check_max_memory,
    count_locally,
    count_on_cluster,
    make_counter,
    make_window,
)
from fastvec.embed.cooccurrence.count_matrix import CountMatrix, LocalCountMatrix
from fastvec.embed.docstrings import TRAINER_ENTRIES
from fastvec.embed.glove.blocks import BlockEngine, GloVeEngine
from fastvec.embed.glove.count_scale import CountScale
from fastvec.embed.glove.defaults import choose_options
from fastvec.embed.glove.given_counts import check_counts, is_dense_matrix, is_symmetric
from fastvec.embed.glove.parameters import (
    BIAS_GRADIENT_SQUARES,
    CONTEXTS,
    GRADIENT_SQUARES,
    WORDS,
    GloVeParameters,
    GloVeSetup,
    WordGroups,
)
from fastvec.embed.glove.start import add_ppmi_start
from fastvec.embed.pretrained import check_init, pretrained_rows
from fastvec.embed.trainer import (
    MAX_WINDOW,
    Auto,
    AutoTrainer,
    check_not_diverged,
    check_not_worse,
    fill_uniform,
)
from fastvec.io.paths import PathLike
from fastvec.linalg.sparse import SciPyCsr, SparseRows
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.sources.reading import Source
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER, Tokenizer
from fastvec.text.vocabulary import Vocabulary
from fastvec.vectors.internal import fingerprint_arrays, tokenizer_of, wrap_vectors
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from distributed import Client
    from typing_extensions import Self

    from fastvec.embed.cooccurrence.dask import PartitionedCounts

# Counts near 1 have logarithms near 0, and so a starting loss that is lower than the noise of SGD.
# A run may therefore end above its start by the loss of this error in every log count.
TOLERATED_ERROR = 0.3
# Up to this rate, rows keep much of their start and do not diverge. A higher one undoes the start.
MAX_REFINING_RATE = 0.1


@fill_docstring(TRAINER_ENTRIES)
@dataclass(eq=False, repr=False)
class GloVe(AutoTrainer):
    """Learns vectors whose products fit the logarithms of co-occurrence counts.

    By default it refines a factorisation of the counts' PPMI. `start="random"` gives the classic
    method. With an integer `random_state`, the same counts and instruction set give the same bytes
    on any number of threads.

    Parameters
    ----------
    {dim}
    {min_count}
    {max_vocab}
    {n_jobs}
    {random_state}
    {progress}
    window : int or "auto", default "auto"
        The most neighbours on either side of a word. A pair at distance `d` counts `1 / d`. "auto"
        goes from 20 for 2.5 million tokens to 10 for 5 million, and is 10 after a random start.
    x_max : float or "auto", default "auto"
        The count at which a pair has its full weight in the loss. "auto" is 10, or 100 after a
        random start.
    alpha : float, default 0.75
        A smaller count has the weight `(count / x_max) ** alpha`.
    epochs : int or "auto", default "auto"
        The number of passes over the counts. "auto" goes from 15 for 4,000 words to 3 for 20,000,
        and is 15 after a random start.
    learning_rate : float or "auto", default "auto"
        The rate of AdaGrad, which here keeps one sum of squared gradients for a whole row. It is
        therefore not comparable with the rate of Stanford's program. "auto" goes from 0.067 to
        0.03 as the epochs fall, and is 0.6 after a random start.
    start : "auto", "ppmi" or "random", default "auto"
        "ppmi" starts from the vectors that `PPMI` finds for the counts, which must be symmetric.
        "auto" is "ppmi" if they are, unless there is an `init` or a `learning_rate` above 0.1.
    {init}
    {checkpoint}
    {callback}
    {client}
    {max_memory}

    Attributes
    ----------
    vectors_ : Vectors
        The sum of each word's two rows: the one as a word, and the one as a context.
    context_vectors_ : Vectors
        Each word's row as a context. Its row as a word is `vectors_` minus this.
    biases_, context_biases_ : ndarray of shape (n_words,)
        The biases, in the order of `vectors_`. The product of word row `i` and context row `j`,
        plus `biases_[i] + context_biases_[j]`, fits the logarithm of the count of `(i, j)`.
    loss_curve_ : list of float
        The mean weighted squared error of a non-zero count in each epoch.
    {options_}

    Examples
    --------
    >>> import fastvec as fv
    >>> lines = ["the cat purrs", "the kitten purrs", "a car honks", "a truck honks"] * 500
    >>> model = fv.GloVe(8, random_state=0).fit(lines)
    >>> model.vectors_.matrix.shape
    (8, 8)
    >>> model.options_["start"], model.options_["epochs"]
    ('ppmi', 15)
    """

    _added_options: ClassVar[State] = {"start": "random"}

    _: KW_ONLY
    window: int | Auto = "auto"
    x_max: float | Auto = "auto"
    alpha: float = 0.75
    epochs: int | Auto = "auto"
    learning_rate: float | Auto = "auto"
    start: Literal["auto", "ppmi", "random"] = "auto"
    init: Vectors | None = None
    checkpoint: PathLike | None = None
    callback: Callback | None = None
    client: Client | None = None
    max_memory: int | str = "1GB"

    if TYPE_CHECKING:
        loss_curve_: list[float] = field(init=False)
        # A model from an earlier version's file or pickle lacks these two.
        _context_rows: NDArray[np.float32] = field(init=False)
        _biases: NDArray[np.float32] = field(init=False)  # of the words, and of the contexts

    @fill_docstring(TRAINER_ENTRIES)
    def fit(
        self,
        source: Corpus | Source | Cooccurrence | SciPyCsr,
        y: object = None,
        *,
        keys: Iterable[Key] | None = None,
    ) -> Self:
        """Learn a vector for each frequent word. An earlier fit is replaced only on success.

        Parameters
        ----------
        source : Corpus, path, iterable, Cooccurrence or sparse matrix
            A text, which is a `Corpus` or anything that `Corpus` reads. Or else counts: the result
            of `fv.cooccurrence`, or a square SciPy matrix without negative values. `window`,
            `min_count` and `max_vocab` apply only to a text.
        {ignored_y}
        keys : iterable of str or int, optional
            The key of each row of a matrix. Without keys, the rows are numbered from 0.

        Returns
        -------
        self
            This model, with `vectors_`.
        """
        with self._fitting(reset=False):
            counts: SparseRows | PartitionedCounts
            if isinstance(source, Cooccurrence) or is_sparse(source):
                if y is not None:
                    raise TypeError("a matrix of counts takes no y; name its rows with keys=")
                counts, vocabulary, tokenizer = self._read_matrix(source, keys)
                choices = choose_options(self._suits_ppmi(counts), counts.n_columns)
                options = self._resolve_options(choices)
            elif keys is not None or is_dense_matrix(source):
                raise TypeError(
                    "pass a matrix of counts as scipy.sparse.csr_array(matrix), and rows of "
                    "integer tokens as fv.Corpus(rows)"
                )
            else:
                corpus = as_corpus(source, self.n_jobs, self.progress, self.client)
                n_words = corpus._vocabulary.count_frequent(self.min_count, self.max_vocab)
                choices = choose_options(self._wants_ppmi(), n_words, corpus.n_tokens)
                options = self._resolve_options(choices)
                counts, vocabulary, tokenizer = options._count_text(corpus)
            n_bytes = (28 if options.start == "ppmi" else 16) * len(vocabulary.keys) * self.dim
            check_fits_memory(n_bytes, "the weights", "raise min_count or lower dim")

            run = options._start_run(vocabulary, counts)
            setup = options._make_setup(len(vocabulary.keys), run.seed)
            parameters = self._initial_parameters(vocabulary.keys, setup)
            if setup.starts_from_ppmi and not run.losses:  # A checkpoint would overwrite it.
                add_ppmi_start(parameters, self._count_matrix(counts), setup, self)
            run.restore(parameters.by_checkpoint_name())
            engine = self._make_engine(counts, parameters, setup)
            del counts  # The engine has a shuffled copy, so this frees memory.

            def current_vectors() -> Vectors:
                word_counts = vocabulary.counts if vocabulary.n_tokens else None
                matrix = parameters.summed_rows(setup)
                return wrap_vectors(
                    vocabulary.keys, matrix, counts=word_counts, tokenizer=tokenizer
                )

            scales = engine.count_scales()
            self._log_options(engine, scales, setup)
            self._train_epochs(engine, run, parameters, setup, current_vectors)
            self._check_loss(run.losses[-1], scales, setup)
            del engine  # Free the pairs before the results take memory.
            self._set_vectors(current_vectors())
            self.loss_curve_ = run.losses
            self._context_rows = parameters.context_rows(setup)
            self._biases = parameters.biases(setup, [scale.log_offset for scale in scales])
        return self

    @property
    def context_vectors_(self) -> Vectors:
        """Each word's row as a context. Its row as a word is `vectors_` minus this."""
        self._check_has_contexts("context_vectors_")
        vectors = self.vectors_
        return wrap_vectors(
            vectors.keys(),
            self._context_rows,
            counts=vectors.counts,
            tokenizer=tokenizer_of(vectors),
        )

    @property
    def biases_(self) -> NDArray[np.float32]:
        """Each word's bias as a word, which is added to its row of fitted log counts."""
        self._check_has_contexts("biases_")
        return self._biases[WORDS]

    @property
    def context_biases_(self) -> NDArray[np.float32]:
        """Each word's bias as a context, which is added to its column of fitted log counts."""
        self._check_has_contexts("context_biases_")
        return self._biases[CONTEXTS]

    def _check_has_contexts(self, attribute: str) -> None:
        """Raise an `AttributeError` for this attribute unless there are context rows and biases."""
        self._check_fitted()
        if not hasattr(self, "_biases"):
            raise AttributeError(
                f"this GloVe has no {attribute}: it was saved by an earlier version of fastvec, "
                "which kept only vectors_; fit it again"
            )

    def _check_options(self) -> None:
        """Raise if an option is wrong."""
        super()._check_options()
        if not self._is_auto("window"):
            check_integer("window", self.window, 1, MAX_WINDOW)
        if not self._is_auto("epochs"):
            check_integer("epochs", self.epochs, 1)
        if not self._is_auto("x_max"):
            check_number("x_max", self.x_max, low=1e-30, high=1e30)
        if not self._is_auto("learning_rate"):
            check_number("learning_rate", self.learning_rate, above=0, high=1e30)
        check_number("alpha", self.alpha, low=0, high=100)
        check_choice("start", self.start, ["auto", "ppmi", "random"])
        if self.start == "ppmi" and self.init is not None:
            raise ValueError('start="ppmi" and init are two different starts; pass only one')
        check_max_memory(self.max_memory)
        check_init(self.init, freeze=False, dim=self.dim)
        check_run_options(self.checkpoint, self.callback)

    def _wants_ppmi(self) -> bool:
        """Return whether symmetric counts are to start from their PPMI."""
        if self.start != "auto":
            return self.start == "ppmi"
        refines = self._is_auto("learning_rate") or float(self.learning_rate) <= MAX_REFINING_RATE
        return refines and self.init is None

    def _suits_ppmi(self, counts: SparseRows) -> bool:
        """Return whether a caller's counts start from their PPMI. Raise if they must but cannot."""
        suits = self._wants_ppmi() and is_symmetric(counts, count_threads(self.n_jobs))
        if self.start == "ppmi" and not suits:
            raise ValueError(
                'start="ppmi" needs symmetric counts; pass start="random", or matrix + matrix.T'
            )
        return suits

    def _read_matrix(
        self, source: Cooccurrence | SciPyCsr, keys: Iterable[Key] | None
    ) -> tuple[SparseRows, Vocabulary, Tokenizer]:
        """Return a caller's checked counts, with their words and tokenizer.

        A bare matrix does not say how often its words occur, so its vocabulary has counts of 0.
        """
        if self.client is not None:
            raise ValueError("client= needs text, which the workers count, and not a matrix")
        if isinstance(source, Cooccurrence):
            counts = check_counts(source.matrix)
            keys = source.keys if keys is None else keys
            word_counts = source.counts
            tokenizer = source.tokenizer
        else:
            counts = check_counts(source)
            keys = range(counts.n_columns) if keys is None else keys
            word_counts = np.zeros(counts.n_columns, np.int64)
            tokenizer = UNKNOWN_TOKENIZER
        vocabulary = Vocabulary(Keys.of(keys), word_counts)
        if len(vocabulary.keys) != counts.n_columns:
            raise ValueError(f"there are {len(vocabulary.keys)} keys for {counts.n_columns} rows")
        return counts, vocabulary, tokenizer

    def _count_text(
        self, corpus: Corpus
    ) -> tuple[SparseRows | PartitionedCounts, Vocabulary, Tokenizer]:
        """Return the co-occurrence counts of a text, with their words and tokenizer."""
        window = make_window(int(self.window), context="symmetric", weighting="harmonic")
        counter = make_counter(corpus, [window], check_max_memory(self.max_memory), self)
        counts: SparseRows | PartitionedCounts
        if self.client is None:
            (counts,) = count_locally(corpus, counter, self)
        else:
            n_groups = WordGroups(counter.n_words).n_groups
            counts = count_on_cluster(corpus, counter, self, self.client, n_groups)
        return counts, corpus._vocabulary.first(counter.n_words), corpus._tokenizer

    def _start_run(
        self, vocabulary: Vocabulary, counts: SparseRows | PartitionedCounts
    ) -> TrainingRun:
        """Return a new run, or the one in the checkpoint if that has these counts and `init`."""
        if isinstance(counts, SparseRows):
            count_arrays = [np.asarray(part) for part in counts]
        else:  # The matrix stays on the cluster, so summaries of it must do.
            count_arrays = [vocabulary.counts, np.asarray(counts.n_pairs)]
        return TrainingRun(
            RunOptions.from_trainer(self),
            text_arrays=[vocabulary.keys.text, *count_arrays],
            start_arrays=[] if self.init is None else fingerprint_arrays(self.init),
        )

    def _make_setup(self, n_words: int, seed: int) -> GloVeSetup:
        """Return the record of this run's options for the engine. None of them may be "auto"."""
        # No dot product exceeds the largest squared length of a row.
        max_product = 1 / self.dim
        if self.init is not None:  # Each of a word's two rows starts as half of its vector.
            vectors = self.init.matrix
            squared_lengths = np.einsum("ij,ij->i", vectors, vectors, dtype=float)
            max_product = max(max_product, squared_lengths.max(initial=0) / 4)
        return GloVeSetup(
            groups=WordGroups(n_words),
            dim=self.dim,
            x_max=float(self.x_max),
            alpha=self.alpha,
            learning_rate=float(self.learning_rate),
            epochs=int(self.epochs),
            max_memory=check_max_memory(self.max_memory) // 2,  # The matrix has the other half.
            seed=seed,
            max_start_product=max_product,
            starts_from_ppmi=self.start == "ppmi",
        )

    def _count_matrix(self, counts: SparseRows | PartitionedCounts) -> CountMatrix:
        """Return a view that multiplies by the counts where they are: here, or on the cluster."""
        if isinstance(counts, SparseRows):
            return LocalCountMatrix((counts,), count_threads(self.n_jobs))
        from fastvec.embed.cooccurrence.dask import ClusterCountMatrix

        return ClusterCountMatrix.of(counts)

    def _initial_parameters(self, keys: Keys, setup: GloVeSetup) -> GloVeParameters:
        """Return rows that are random or come from `init`, biases of 0, and AdaGrad's sums of 1."""
        parameters = GloVeParameters.zeros(setup)
        both_sides = parameters.rows.reshape(-1, parameters.rows.shape[2])
        fill_uniform(both_sides, self.dim, np.random.default_rng(setup.seed))
        parameters.scalars[:, :, [GRADIENT_SQUARES, BIAS_GRADIENT_SQUARES]] = 1
        if self.init is not None:
            words, vectors = pretrained_rows(self.init, keys)
            parameters.rows[:, setup.groups.row_of_word()[words], : self.dim] = vectors / 2
        return parameters

    def _make_engine(
        self, counts: SparseRows | PartitionedCounts, parameters: GloVeParameters, setup: GloVeSetup
    ) -> GloVeEngine:
        """Return the engine that trains where the counts are: here, or on the cluster."""
        if isinstance(counts, SparseRows):
            return BlockEngine(counts, parameters, setup, count_threads(self.n_jobs))
        from fastvec.embed.glove.dask import ClusterBlockEngine

        return ClusterBlockEngine(counts, parameters, setup)

    def _log_options(
        self, engine: GloVeEngine, scales: list[CountScale], setup: GloVeSetup
    ) -> None:
        """Log the size of the run and its options, with the `x_max` that the counts led to."""
        log_info(
            "GloVe: training on %d pairs: epochs=%d, learning_rate=%g, x_max=%g, alpha=%g, %s",
            engine.n_pairs,
            setup.epochs,
            setup.learning_rate,
            min(scale.x_max for scale in scales),
            self.alpha,
            engine.description,
        )

    def _train_epochs(
        self,
        engine: GloVeEngine,
        run: TrainingRun,
        parameters: GloVeParameters,
        setup: GloVeSetup,
        current_vectors: Callable[[], Vectors],
    ) -> None:
        """Train the epochs that `run` has yet to do, and raise if the rows diverge."""
        n_pairs = engine.n_pairs
        # Unless all rows are about to be saved or shown, checking the first group saves time.
        n_checked = None if run.reads_weights_each_epoch else setup.groups.group_size
        with progress_bar(self.progress, "training", setup.epochs * n_pairs, "pairs") as bar:
            bar.update(len(run.losses) * n_pairs)
            for epoch in range(len(run.losses), setup.epochs):
                loss = engine.train_epoch(epoch, bar.update)
                run.totals += loss, n_pairs
                check_not_diverged(setup.learning_rate, parameters.rows[:, :n_checked])
                bar.set_postfix_str(f"loss {loss / n_pairs:.4f}")
                if run.end_epoch(parameters.by_checkpoint_name(), current_vectors):
                    break
        check_not_diverged(setup.learning_rate, parameters.rows)

    def _check_loss(self, last_loss: float, scales: list[CountScale], setup: GloVeSetup) -> None:
        """Raise if the last epoch's mean loss is higher than that of a random start or `init`."""
        if setup.starts_from_ppmi and setup.learning_rate <= MAX_REFINING_RATE:
            return  # A high loss is then only the first steps of the biases, at their own rate.
        sizes = [scale.n_pairs for scale in scales]
        start_losses = [scale.max_start_loss(setup.max_start_product) for scale in scales]
        mean_weight = np.average([scale.mean_weight for scale in scales], weights=sizes)
        check_not_worse(
            setup.learning_rate,
            start_loss=float(np.average(start_losses, weights=sizes)),
            end_loss=last_loss,
            slack=float(mean_weight) * TOLERATED_ERROR**2,
        )

    def _state(self) -> State:
        """Return what a file holds."""
        state = super()._state() | {"loss_curve": self.loss_curve_}
        if hasattr(self, "_biases"):
            state["contexts"] = {"rows": self._context_rows, "biases": self._biases}
        return state

    @classmethod
    def _from_state(cls, state: State) -> Self:
        """Return the model that a file holds."""
        model = super()._from_state(state)
        model.loss_curve_ = state["loss_curve"]
        if "contexts" in state:
            contexts = state["contexts"]
            n_words, dim = model.vectors_.matrix.shape
            model._context_rows = check_stored_array(contexts["rows"], np.float32, n_words, dim)
            model._biases = check_stored_array(contexts["biases"], np.float32, 2, n_words)
        return model
