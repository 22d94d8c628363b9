"""Co-occurrence counts, on this machine or on a cluster: the input of the count models."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastvec.core.docstrings import fill_docstring
from fastvec.core.formatting import MAX_SHOWN_ROWS, scored_table
from fastvec.core.keys import Keys
from fastvec.core.logging import log_info
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_bytes, check_choice, check_integer
from fastvec.embed.cooccurrence.count_matrix import CountMatrix, LocalCountMatrix
from fastvec.embed.cooccurrence.counting import Neighbour, PairCounter, Window
from fastvec.embed.docstrings import TRAINER_ENTRIES
from fastvec.embed.trainer import MAX_WINDOW, Trainer, no_pairs_error
from fastvec.linalg.sparse import SciPyCsr, SparseRows
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.sources.reading import Source
from fastvec.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from distributed import Client
    from pandas import DataFrame

    from fastvec.embed.cooccurrence.dask import PartitionedCounts

MIN_MEMORY = 100_000  # bytes


@dataclass(frozen=True, eq=False, repr=False)
class Cooccurrence:
    """The result of `cooccurrence`. It unpacks as `matrix, keys`.

    Attributes
    ----------
    matrix : scipy.sparse.csr_array of float32
        Row `i` counts the neighbours of `keys[i]`.
    keys : sequence of str or int
        The words, commonest first.
    counts : ndarray of int64
        How often each word occurs in the text.
    tokenizer : Tokenizer
        What split the text into words. Vectors that are fitted to the matrix keep it.
    """

    matrix: SciPyCsr
    keys: Keys
    counts: NDArray[np.int64]
    tokenizer: Tokenizer

    def __iter__(self) -> Iterator[Any]:
        """Yield `matrix`, and then `keys`. A checker would give both the union of their types."""
        return iter((self.matrix, self.keys))

    def to_pandas(self) -> DataFrame:
        """Return the entries of the matrix as a pandas table.

        Returns
        -------
        pandas.DataFrame
            A row for each pair that occurs, with the columns `key`, `context` and `count`. The
            first two are categorical.
        """
        import pandas

        entries = self.matrix.tocoo()
        words = pandas.CategoricalDtype(list(self.keys))
        return pandas.DataFrame(
            {
                "key": pandas.Categorical.from_codes(entries.row, dtype=words),
                "context": pandas.Categorical.from_codes(entries.col, dtype=words),
                "count": entries.data,
            }
        )

    def __repr__(self) -> str:
        return f"<Cooccurrence: {len(self.keys):,} words, {self.matrix.nnz:,} pairs>"

    def _repr_html_(self) -> str:
        matrix = self.matrix
        n_shown = min(matrix.nnz, MAX_SHOWN_ROWS)
        keys = self.keys.at(np.searchsorted(matrix.indptr, np.arange(n_shown), side="right") - 1)
        rows = zip(keys, self.keys.at(matrix.indices[:n_shown]), matrix.data, strict=False)
        title = repr(self).strip("<>")
        return scored_table(["key", "context", "count"], rows, matrix.nnz, title).to_html()


@fill_docstring(TRAINER_ENTRIES)
def cooccurrence(
    source: Corpus | Source,
    window: int = 10,
    *,
    context: str = "symmetric",
    weighting: str = "harmonic",
    min_count: int = 5,
    max_vocab: int | None = None,
    max_memory: int | str = "1GB",
    client: Client | None = None,
    n_jobs: int | None = -1,
    progress: Progress = "auto",
) -> Cooccurrence:
    """Count how often words occur within `window` words of each other on a line.

    The counts are the same bytes for any `max_memory`, on any number of threads and on a cluster.

    Parameters
    ----------
    {source}
    window : int, default 10
        The most neighbours on either side of a word.
    context : "symmetric", "left", "right" or "position", default "symmetric"
        Which neighbours count: those on both sides, or on one. "position" keeps each offset
        apart: the columns are `2 * window` blocks of all keys, for the offsets -window, ..., -1,
        1, ..., window.
    weighting : "harmonic" or "flat", default "harmonic"
        A pair at distance `d` adds `1 / d`, or with "flat" 1.
    {min_count}
    {max_vocab}
    {max_memory}
    {client}
    {n_jobs}
    {progress}

    Returns
    -------
    Cooccurrence
        It unpacks as `matrix, keys`, and `GloVe.fit` takes it whole. Row `i` of `matrix`, a float32
        `scipy.sparse.csr_array`, counts the neighbours of `keys[i]`. The commonest word is first.

    Examples
    --------
    >>> import fastvec as fv
    >>> matrix, keys = fv.cooccurrence(["a b c", "a b"], window=2, min_count=1)
    >>> list(keys)
    ['a', 'b', 'c']
    >>> matrix.toarray().tolist()
    [[0.0, 2.0, 0.5], [2.0, 0.0, 1.0], [0.5, 1.0, 0.0]]
    """
    check_integer("window", window, 1, MAX_WINDOW)
    check_choice("context", context, ["symmetric", "left", "right", "position"])
    check_choice("weighting", weighting, ["harmonic", "flat"])
    n_bytes = check_max_memory(max_memory)
    options = Trainer(min_count=min_count, max_vocab=max_vocab, n_jobs=n_jobs, progress=progress)
    options._check_options()
    corpus = as_corpus(source, n_jobs, progress, client)
    counter = make_counter(corpus, [make_window(window, context, weighting)], n_bytes, options)
    if client is None:
        (matrix,) = count_locally(corpus, counter, options)
    else:
        matrix = count_on_cluster(corpus, counter, options, client).gather()
    keys, counts = corpus._vocabulary.first(counter.n_words)
    return Cooccurrence(matrix.to_scipy(), keys, counts, corpus._tokenizer)


def check_max_memory(max_memory: int | str) -> int:
    """Return the option `max_memory` in bytes, or raise if it is no size or too small."""
    return check_bytes("max_memory", max_memory, MIN_MEMORY)


def make_window(radius: int, context: str, weighting: str) -> Window:
    """Return the window that the options `window`, `context` and `weighting` describe."""
    left = range(-radius, 0) if context != "right" else []
    right = range(1, radius + 1) if context != "left" else []
    return {
        offset: Neighbour(
            weight=1 / abs(offset) if weighting == "harmonic" else 1,
            column_block=number if context == "position" else 0,
        )
        for number, offset in enumerate([*left, *right])
    }


def make_counter(
    corpus: Corpus, windows: Sequence[Window], max_memory: int, options: Trainer
) -> PairCounter:
    """Return a counter for those words of a corpus that `min_count` and `max_vocab` leave."""
    n_words = corpus._vocabulary.count_frequent(options.min_count, options.max_vocab)
    return PairCounter(windows, n_words, corpus.n_tokens, max_memory)


def count_locally(corpus: Corpus, counter: PairCounter, options: Trainer) -> list[SparseRows]:
    """Count on this machine's threads, and return the counter's matrices."""
    n_visits = len(counter.windows) * _count_kept_tokens(corpus, counter)
    with progress_bar(options.progress, "counting", n_visits, "words") as bar:
        matrices = counter.count_text(corpus.ids, count_threads(options.n_jobs), bar.update)
    _check_and_log(corpus, counter, options, n_pairs=sum(len(m.values) for m in matrices))
    return matrices


def count_on_cluster(
    corpus: Corpus,
    counter: PairCounter,
    options: Trainer,
    client: Client,
    n_groups: int | None = None,
) -> PartitionedCounts:
    """Count on a Dask cluster, and leave the counts there.

    Rows that are equal modulo `n_groups` stay in one partition. None lets every row go anywhere.
    """
    from fastvec.embed.cooccurrence.dask import count_partitions

    text = corpus._shards_on(client)
    n_groups = n_groups or counter.n_words
    n_partitions = min(n_groups, len(text.cluster.workers))
    with progress_bar(options.progress, "counting", n_partitions, "parts") as bar:
        counts = count_partitions(text, counter, n_groups, bar.update)
    _check_and_log(corpus, counter, options, n_pairs=counts.n_pairs)
    return counts


def count_matrices(
    corpus: Corpus, counter: PairCounter, options: Trainer, client: Client | None
) -> CountMatrix:
    """Return the counter's matrices as one view. With a client, they stay on the cluster."""
    if client is not None:
        from fastvec.embed.cooccurrence.dask import ClusterCountMatrix

        return ClusterCountMatrix.of(count_on_cluster(corpus, counter, options, client))
    return LocalCountMatrix(count_locally(corpus, counter, options), count_threads(options.n_jobs))


def _count_kept_tokens(corpus: Corpus, counter: PairCounter) -> int:
    """Return how many tokens of the corpus are words that the counter keeps."""
    return int(corpus.counts[: counter.n_words].sum())


def _check_and_log(corpus: Corpus, counter: PairCounter, options: Trainer, n_pairs: int) -> None:
    """Raise if counting found no pair, and otherwise log what it found."""
    if not n_pairs:
        raise no_pairs_error(options.min_count)
    log_info(
        "counted %d distinct pairs, up to %d words apart; %d words cover %d of %d tokens",
        n_pairs,
        counter.radius,
        counter.n_words,
        _count_kept_tokens(corpus, counter),
        corpus.n_tokens,
    )
