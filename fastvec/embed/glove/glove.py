"""GloVe (Pennington, Socher and Manning 2014)."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, Keys
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.progress import progress_bar
from fastvec.core.sparse import is_sparse
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_bytes, check_integer, check_number
from fastvec.embed.checkpoint import Callback, RunOptions, TrainingRun, check_run_options
from fastvec.embed.cooccurrence.cooccurrence import (
    MIN_MEMORY,
    Cooccurrence,
    KeptCounts,
    count_here,
    count_on_cluster,
    plan_counting,
    window_layout,
)
from fastvec.embed.docstrings import TRAINER_ENTRIES
from fastvec.embed.glove.blocks import Blocks, Grid, Weights, group_bits
from fastvec.embed.pretrained import check_init, pretrained_rows
from fastvec.embed.trainer import (
    MAX_WINDOW,
    Trainer,
    check_not_diverged,
    check_not_worse,
    fill_uniform,
)
from fastvec.io.files import PathLike
from fastvec.linalg.sparse import SparseRows
from fastvec.text.corpus.corpus import as_corpus
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER, Tokenizer
from fastvec.vectors.internal import fingerprint_arrays, wrap_vectors
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from distributed import Client
    from typing_extensions import Self

Counts = list[SparseRows] | KeptCounts


class Words(NamedTuple):
    keys: Keys
    counts: np.ndarray | None = None
    tokenizer: Tokenizer = UNKNOWN_TOKENIZER


@fill_docstring(TRAINER_ENTRIES)
@dataclass(eq=False, repr=False)
class GloVe(Trainer):
    """Learns vectors whose products fit the logarithms of co-occurrence counts.

    With an integer `random_state`, the same counts and instruction set give the same bytes on any
    number of threads.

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
    x_max : float, default 100
        The count at which a pair has its full weight in the loss.
    alpha : float, default 0.75
        A smaller count has the weight `(count / x_max) ** alpha`.
    epochs : int, default 15
        The number of passes over the counts.
    learning_rate : float, default 0.6
        The rate of AdaGrad, which here keeps one sum of squared gradients for a whole row. It is
        therefore not comparable with the rate of Stanford's program.
    {init}
    {checkpoint}
    {callback}
    {client}
    {max_memory}

    Attributes
    ----------
    vectors_ : Vectors
        The sum of each word's two rows: the one as a word, and the one as a context.
    loss_curve_ : list of float
        The mean weighted squared error of a non-zero count in each epoch.

    Examples
    --------
    >>> import fastvec as fv
    >>> lines = ["the cat purrs", "the kitten purrs", "a car honks", "a truck honks"] * 500
    >>> model = fv.GloVe(8, random_state=0).fit(lines)
    >>> model.vectors_.matrix.shape
    (8, 8)
    >>> model.loss_curve_[-1] < model.loss_curve_[0] / 10
    True
    """

    _: KW_ONLY
    window: int = 10
    x_max: float = 100
    alpha: float = 0.75
    epochs: int = 15
    learning_rate: float = 0.6
    init: Vectors | None = None
    checkpoint: PathLike | None = None
    callback: Callback | None = None
    client: Client | None = None
    max_memory: int | str = "1GB"

    @fill_docstring(TRAINER_ENTRIES)
    def fit(self, source: Any, y: object = None, *, keys: Iterable[Key] | None = None) -> Self:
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
            if isinstance(source, Cooccurrence) or is_sparse(source):
                if y is not None:
                    raise TypeError("a matrix of counts takes no y; name its rows with keys=")
                words, counts = self._given_counts(source, keys)
            elif keys is not None or _is_dense_matrix(source):
                raise TypeError(
                    "pass a matrix of counts as scipy.sparse.csr_array(matrix), and rows of "
                    "integer tokens as fv.Corpus(rows)"
                )
            else:
                words, counts = self._count(source)
            vectors, losses = self._train(words, counts)
            self._set_vectors(vectors)
            self.loss_curve_ = losses
            return self

    def _check_options(self) -> None:
        super()._check_options()
        check_integer("window", self.window, 1, MAX_WINDOW)
        check_integer("epochs", self.epochs, 1)
        check_number("x_max", self.x_max, low=1e-30, high=1e30)
        check_number("alpha", self.alpha, low=0, high=100)
        check_number("learning_rate", self.learning_rate, above=0, high=1e30)
        check_bytes("max_memory", self.max_memory, MIN_MEMORY)
        check_init(self.init, False, self.dim)
        check_run_options(self.checkpoint, self.callback)

    @property
    def _budget(self) -> int:
        return check_bytes("max_memory", self.max_memory, MIN_MEMORY)

    def _given_counts(self, source: Any, keys: Iterable[Key] | None) -> tuple[Words, Counts]:
        if self.client is not None:
            raise ValueError("client= needs text, which the workers count, and not a matrix")
        details: tuple[Any, ...] = ()
        if isinstance(source, Cooccurrence):
            details = source.counts, source.tokenizer
            source, keys = source.matrix, source.keys if keys is None else keys
        counts = _checked_counts(source)
        names = Keys.of(range(source.shape[0]) if keys is None else keys)
        if len(names) != source.shape[0]:
            raise ValueError(f"there are {len(names)} keys for {source.shape[0]} rows")
        return Words(names, *details), [counts]

    def _count(self, source: Any) -> tuple[Words, Counts]:
        corpus = as_corpus(source, self.n_jobs, self.progress, self.client)
        layout = window_layout(self.window, "symmetric", "harmonic")
        counting = plan_counting(corpus, [layout], self._budget, self)
        n = counting.n_words
        words = Words(corpus.keys.first(n), corpus.counts[:n].copy(), corpus._tokenizer)
        if self.client is None:
            return words, count_here(corpus, counting, self)
        return words, count_on_cluster(corpus, counting, self, self.client, 1 << group_bits(n))

    def _train(self, words: Words, counts: Counts) -> tuple[Vectors, list[float]]:
        """Return the vectors and losses. A list of counts is emptied, to free its memory early."""
        check_fits_memory(
            12 * len(words.keys) * self.dim, "the weights", "raise min_count or lower dim"
        )
        start = [] if self.init is None else fingerprint_arrays(self.init)
        text: Any = (
            (words.counts, counts.n_entries) if isinstance(counts, KeptCounts) else counts[0]
        )
        run = TrainingRun(
            RunOptions.from_trainer(self), text_arrays=[words.keys.text, *text], start_arrays=start
        )
        del text
        options = self.dim, self.x_max, self.alpha, self.learning_rate
        grid = Grid(len(words.keys), *options, self._budget // 2, run.seed, self._start_product())
        state, places = self._start(words.keys, grid), grid.places()
        run.restore(state._asdict())
        blocks: Any
        if isinstance(counts, KeptCounts):
            from fastvec.embed.glove.dask import ClusterBlocks

            blocks = ClusterBlocks(counts.cluster, counts.parts, counts.n_entries, state, grid)
        else:
            blocks = Blocks(counts.pop(), state, grid, count_threads(self.n_jobs))

        def vectors() -> Vectors:
            matrix = np.empty((len(places), self.dim), np.float32)
            for rows in row_blocks(*matrix.shape):
                state.weights[:, places[rows], : self.dim].sum(axis=0, out=matrix[rows])
            return wrap_vectors(words.keys, matrix, counts=words.counts, tokenizer=words.tokenizer)

        n_entries, start_loss = blocks.n_entries, blocks.start_loss
        watched = (
            state.weights if run.reads_weights_each_epoch else state.weights[:, : grid.group_size]
        )
        with progress_bar(self.progress, "training", self.epochs * n_entries, "pairs") as bar:
            bar.update(len(run.losses) * n_entries)
            for epoch in range(len(run.losses), self.epochs):
                run.totals += blocks.train_epoch(epoch, bar.update), n_entries
                check_not_diverged(self.learning_rate, watched)
                bar.set_postfix_str(f"loss {run.totals[0] / n_entries:.4f}")
                if run.end_epoch(state._asdict(), vectors):
                    break
        check_not_diverged(self.learning_rate, state.weights)
        check_not_worse(self.learning_rate, start_loss / n_entries, run.losses[-1])
        return vectors(), run.losses

    def _start_product(self) -> float:
        """Return the largest squared length of a starting row, which bounds their products."""
        if self.init is None:
            return 1 / self.dim
        rows = self.init.matrix
        return max(1 / self.dim, np.einsum("ij,ij->i", rows, rows, dtype=float).max(initial=0) / 4)

    def _start(self, keys: Keys, grid: Grid) -> Weights:
        weights, scalars = grid.zeros()
        fill_uniform(
            weights.reshape(-1, weights.shape[2]), self.dim, np.random.default_rng(grid.seed)
        )
        scalars[:, :, 1:3] = 1
        if self.init is not None:
            known, rows = pretrained_rows(self.init, keys)
            weights[:, grid.places()[known], : self.dim] = rows / 2
        return Weights(weights, scalars)

    def _state(self) -> State:
        return super()._state() | {"loss_curve": self.loss_curve_}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        model.loss_curve_ = state["loss_curve"]
        return model


def _is_dense_matrix(source: object) -> bool:
    return isinstance(source, np.ndarray) and source.ndim == 2 and source.dtype.kind in "iuf"


def _checked_counts(matrix: Any) -> SparseRows:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a matrix of counts must be square; got shape {matrix.shape}")
    counts = SparseRows.from_scipy(matrix)
    if not 0 <= counts.values.min(initial=0) <= counts.values.max(initial=0) < np.inf:
        entry = int(np.argmin((counts.values >= 0) & np.isfinite(counts.values)))
        row = np.searchsorted(counts.row_starts, entry, side="right") - 1
        raise ValueError(
            f"counts must be finite and not negative, but row {row}, column "
            f"{counts.columns[entry]} holds {counts.values[entry]}"
        )
    if not counts.values.any():
        raise ValueError("the matrix of counts is all zeros, so there are no pairs to learn from")
    return counts
