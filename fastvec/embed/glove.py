"""GloVe (Pennington, Socher and Manning 2014)."""

import sys
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fastvec._native import glove as kernel
from fastvec.core.checks import check_bytes, check_integer, check_number
from fastvec.core.container import State
from fastvec.core.files import PathLike
from fastvec.core.keys import Key, Keys
from fastvec.core.memory import aligned_zeros, check_fits, padded_rows, row_blocks
from fastvec.core.progress import progress_bar
from fastvec.core.sparse import SparseRows
from fastvec.core.spool import Spool
from fastvec.core.threads import count_threads, map_threads
from fastvec.embed.counting import MIN_MEMORY, Cooccurrence, count_pairs, window_layout
from fastvec.embed.run import Callback, Run, check_run_options
from fastvec.embed.start import check_start, given_rows
from fastvec.embed.trainer import (
    MAX_WINDOW,
    Trainer,
    check_not_diverged,
    random_start,
)
from fastvec.text.corpus import as_corpus
from fastvec.vectors.vectors import Vectors

MAX_GROUP = 1 << 14  # words
MIN_GROUP = 256  # in a smaller one, a batch of entries would often meet one row twice
USUAL_GROUP_BITS = 6
JOB_PRODUCTS = 1e8


@dataclass(eq=False, repr=False)
class GloVe(Trainer):
    """Learns vectors whose products fit the logarithms of co-occurrence counts.

    A `random_state` gives the same bytes on any number of threads.

    Attributes:
        window: words on either side; a pair at distance `d` counts `1 / d`.
        x_max: the count at which a pair reaches full weight.
        alpha: below that, the weight is `(count / x_max) ** alpha`.
        learning_rate: of AdaGrad, which keeps one sum of squares for each row.
        init: vectors to start from; words that they lack start at random.
        checkpoint: a file to save each epoch in, and to resume from if it exists.
        callback: gets `(epoch, loss, vectors)` after each epoch; True stops the run.
        max_memory: past this many bytes, counts go to a mapped temporary file.
        vectors_: the result of `fit`: each word's vector plus its context vector.
        loss_curve_: the mean weighted squared error of a non-zero count in each epoch.
    """

    _kind = "GloVe"

    _: KW_ONLY
    window: int = 10
    x_max: float = 100
    alpha: float = 0.75
    epochs: int = 15
    learning_rate: float = 0.6
    init: Vectors | None = None
    checkpoint: PathLike | None = None
    callback: Callback | None = None
    max_memory: int | str = "1GB"

    def fit(self, source: Any, *, keys: Iterable[Key] | None = None) -> "GloVe":
        """Learn from text, from the result of `fv.cooccurrence`, or from a sparse matrix of counts.

        A matrix is square, and `keys` name its rows, which are otherwise numbered from 0.
        """
        self.check_options()
        budget = check_bytes("max_memory", self.max_memory, MIN_MEMORY)
        details: tuple[Any, ...] = ()
        if isinstance(source, Cooccurrence):
            details = source.counts, source.tokenizer
            source, keys = source.matrix, source.keys if keys is None else keys
        if _is_sparse(source):
            counts = [_checked_counts(source)]
            names = Keys.of(range(source.shape[0]) if keys is None else keys)
            if len(names) != source.shape[0]:
                raise ValueError(f"there are {len(names)} keys for {source.shape[0]} rows")
        elif keys is not None or _is_dense_matrix(source):
            raise TypeError(
                "pass a matrix of counts as scipy.sparse.csr_array(matrix), and rows of integer "
                "tokens as fv.Corpus(rows)"
            )
        else:
            corpus = as_corpus(source, self.n_jobs, self.progress)
            layout = window_layout(self.window, "symmetric", "harmonic")
            counts = count_pairs(corpus, [layout], budget, self)
            n_words = counts[0].shape[0]
            names = corpus.keys.first(n_words)
            details = corpus.counts[:n_words].copy(), corpus._tokenizer
        vectors, losses = self._train(counts, names, details, budget)
        self._finish(vectors)
        self.loss_curve_ = losses
        return self

    def check_options(self) -> None:
        super().check_options()
        check_integer("window", self.window, 1, MAX_WINDOW)
        check_integer("epochs", self.epochs, 1)
        check_number("x_max", self.x_max, low=1e-30, high=1e30)
        check_number("alpha", self.alpha, low=0, high=100)
        check_number("learning_rate", self.learning_rate, above=0, high=1e30)
        check_bytes("max_memory", self.max_memory, MIN_MEMORY)
        check_start(self.init, False, self.dim)
        check_run_options(self.checkpoint, self.callback)

    def _train(
        self, counts: list[SparseRows], keys: Keys, details: tuple[Any, ...], budget: int
    ) -> tuple[Vectors, list[float]]:
        """Return the vectors and losses. `counts` is emptied, to free its memory early."""
        start = [] if self.init is None else [self.init.keys().text, self.init._values]
        run = Run(self, [keys.text, *counts[0][:3]], start)
        n_words, rng = len(keys), np.random.default_rng(run.seed)
        check_fits(12 * n_words * self.dim, "the weights", "raise min_count or lower dim")
        bits = min(USUAL_GROUP_BITS, max(0, (n_words // MIN_GROUP).bit_length() - 1))
        bits = max(bits, (n_words // MAX_GROUP).bit_length())
        n_groups, ids = 1 << bits, np.arange(n_words)
        group_size = -(-n_words // n_groups)
        places = ids % n_groups * group_size + ids // n_groups
        weights = self._start(keys, places, n_groups * group_size, rng)
        scalars = aligned_zeros((2, weights.shape[1], 4), np.float32)
        scalars[:, :, 1:3] = 1
        arrays = {"weights": weights, "scalars": scalars}
        run.restore(arrays)

        def vectors() -> Vectors:
            matrix = weights[0, places, : self.dim]
            for rows in row_blocks(*matrix.shape):
                matrix[rows] += weights[1, places[rows], : self.dim]
            return Vectors._wrap(keys, np.ascontiguousarray(matrix), *details)

        n_threads = min(count_threads(self.n_jobs), max(1, n_groups // 2))
        entries, block_starts = _deal(counts.pop(), bits, budget // 2, n_threads, rng)
        options = self.dim, self.x_max, self.alpha, self.learning_rate
        fit = kernel.Fit(entries, block_starts, weights, scalars, n_groups, *options)
        per_job = max(1, int(JOB_PRODUCTS * n_groups**2 / (len(entries) * self.dim)))
        jobs = [per_job] * -(-(n_groups**2) // per_job)
        with progress_bar(self.progress, "training", self.epochs * len(entries), "pairs") as bar:
            bar.update(len(run.losses) * len(entries))
            for epoch in range(len(run.losses), self.epochs):
                fit.start_epoch(np.random.default_rng([run.seed, epoch]).permutation(n_groups))
                with map_threads(kernel.Fit.train, jobs, [fit] * n_threads) as results:
                    for n_entries in results:
                        bar.update(n_entries)
                check_not_diverged(
                    self.learning_rate, weights if run.is_watched else weights[:, :group_size]
                )
                run.totals += fit.loss(), len(entries)
                bar.set_postfix_str(f"loss {fit.loss() / len(entries):.4f}")
                if run.end_epoch(arrays, vectors):
                    break
        check_not_diverged(self.learning_rate, weights)
        return vectors(), run.losses

    def _start(
        self, keys: Keys, places: np.ndarray, n_rows: int, rng: np.random.Generator
    ) -> np.ndarray:
        weights = padded_rows(2 * n_rows, self.dim)
        random_start(weights, self.dim, rng)
        weights = weights.reshape(2, n_rows, -1)
        if self.init is not None:
            known, rows = given_rows(self.init, keys)
            weights[:, places[known], : self.dim] = rows / 2
        return weights

    def _state(self) -> State:
        return super()._state() | {"loss_curve": self.loss_curve_}

    @classmethod
    def _from_state(cls, state: State) -> "GloVe":
        model = super()._from_state(state)
        model.loss_curve_ = state["loss_curve"]
        return model


def _is_sparse(source: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(source)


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


def _deal(
    counts: SparseRows, bits: int, max_memory: int, n_threads: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the entries block by block, and where each block starts."""
    seeds, sizes = rng.integers(2**63, size=1 << bits).tolist(), [np.zeros(1, np.int64)]

    def work(_: None, group: int) -> tuple[np.ndarray, np.ndarray]:
        return kernel.deal_entries(*counts[:3], group, bits, seeds[group])

    with (
        Spool(np.uint64, max_memory) as entries,
        map_threads(work, range(1 << bits), [None] * n_threads) as groups,
    ):
        for dealt, block_sizes in groups:
            entries.append(dealt)
            sizes.append(block_sizes)
        return entries.array(), np.concatenate(sizes).cumsum()
