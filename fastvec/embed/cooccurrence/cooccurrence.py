"""Co-occurrence counts, on this machine or on a cluster: the input of GloVe and eigenwords."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Keys
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_bytes, check_choice, check_integer
from fastvec.embed.cooccurrence.counting import Layout, PairCounter
from fastvec.embed.docstrings import TRAINER_ENTRIES
from fastvec.embed.trainer import MAX_WINDOW, Trainer, no_pairs_error
from fastvec.linalg.sparse import SparseRows
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.sources.reading import Source
from fastvec.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from distributed import Client

MIN_MEMORY = 100_000


@dataclass(frozen=True, eq=False)
class Cooccurrence:
    """Row `i` of the float32 CSR `matrix` counts the neighbours of `keys[i]`, which occurs
    `counts[i]` times. It unpacks as `matrix, keys`."""

    matrix: Any
    keys: Keys
    counts: NDArray[np.int64]
    tokenizer: Tokenizer = field(repr=False)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.matrix, self.keys))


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
    budget = check_bytes("max_memory", max_memory, MIN_MEMORY)
    options = Trainer(min_count=min_count, max_vocab=max_vocab, n_jobs=n_jobs, progress=progress)
    options._check_options()
    corpus = as_corpus(source, n_jobs, progress, client)
    counting = plan_counting(corpus, [window_layout(window, context, weighting)], budget, options)
    n = counting.n_words
    if client is None:
        (counts,) = count_here(corpus, counting, options)
    else:
        from fastvec.embed.cooccurrence.dask import gather_rows

        counts = gather_rows(*count_on_cluster(corpus, counting, options, client, n)[:3])
    return Cooccurrence(
        counts.to_scipy(), corpus.keys.first(n), corpus.counts[:n], corpus._tokenizer
    )


def window_layout(window: int, context: str, weighting: str) -> Layout:
    left = range(-window, 0) if context != "right" else []
    right = range(1, window + 1) if context != "left" else []
    return {
        d: (1 / abs(d) if weighting == "harmonic" else 1, block if context == "position" else 0)
        for block, d in enumerate([*left, *right])
    }


def plan_counting(
    corpus: Corpus, layouts: Sequence[Layout], budget: int, options: Trainer
) -> PairCounter:
    n_words = corpus._vocabulary.count_frequent(options.min_count, options.max_vocab)
    return PairCounter(layouts, n_words, corpus.n_tokens, budget)


def count_here(corpus: Corpus, counting: PairCounter, options: Trainer) -> list[SparseRows]:
    """Return a matrix for each layout."""
    total = len(counting.layouts) * int(corpus.counts[: counting.n_words].sum())
    with progress_bar(options.progress, "counting", total, "words") as bar:
        matrices = counting.matrices(corpus.ids, count_threads(options.n_jobs), bar)
    if not any(len(matrix.values) for matrix in matrices):
        raise no_pairs_error(options.min_count)
    return matrices


class KeptCounts(NamedTuple):
    """For each keeper on a cluster, a future of every layout's matrix with its rows alone."""

    cluster: Any
    parts: list[Any]
    keepers: np.ndarray  # of each row
    n_entries: int


def count_on_cluster(
    corpus: Corpus, counting: PairCounter, options: Trainer, client: Any, n_groups: int
) -> KeptCounts:
    """Count so that the rows of each group, `row % n_groups`, have one keeper."""
    from fastvec.embed.cooccurrence.dask import count_entries, count_shards

    shards = corpus._shards_on(client)
    keepers = np.arange(counting.n_words, dtype=np.int32) % n_groups % len(shards.cluster.workers)
    parts, n_entries = count_shards(shards, counting, keepers), 0
    with progress_bar(options.progress, "counting", len(parts), "parts") as bar:
        for part in parts:
            n_entries += count_entries(shards.cluster, part)
            bar.update(1)
    if not n_entries:
        raise no_pairs_error(options.min_count)
    return KeptCounts(shards.cluster, parts, keepers, n_entries)
