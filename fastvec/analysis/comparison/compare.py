"""`compare`: checks its options, and puts the steps of a comparison together."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec.analysis.comparison.contexts import MIN_DOCUMENTS, RADIUS, Contexts
from fastvec.analysis.comparison.inference import JOB_RESAMPLES, Experiment, benjamini_hochberg
from fastvec.analysis.comparison.pooled_text import Side, pool_corpora, sign_of_split_documents
from fastvec.analysis.comparison.results import Comparison
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key
from fastvec.core.logging import log_info
from fastvec.core.progress import Progress
from fastvec.core.random import Seed, make_generator
from fastvec.core.threads import ThreadLimit, count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.embed.ppmi import PPMI
from fastvec.embed.trainer import Trainer
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.sources.reading import Source
from fastvec.vectors.internal import wrap_vectors
from fastvec.vectors.vectors import Vectors

DIM = 64  # of the default vectors; twice as many find no more changes
MIN_RESAMPLES = 20  # The control is the largest twentieth of the shuffles.
MIN_ERROR_RATE = 0.001  # The shuffles that a test needs grow as the inverse of the rate.
N_NEIGHBORS = 5
MAX_CHANGE = 2


@fill_docstring()
def compare(
    a: Corpus | Source,
    b: Corpus | Source,
    *,
    trainer: Trainer | Vectors | None = None,
    n_resamples: int = 100,
    error_rate: float = 0.05,
    min_documents: int = 5,
    block_size: int | None = None,
    n_jobs: int | None = -1,
    random_state: Seed = 0,
    progress: Progress = "auto",
) -> Comparison:
    """Find the words that two corpora use differently.

    One set of vectors is trained on both corpora, and describes the words around each use of a
    word. A word has changed if its contexts differ more between the corpora than they do when its
    documents are shuffled between them. Each document counts once, however often it has the word,
    and a word that is only more frequent on one side has not changed.

    Parameters
    ----------
    a, b : Corpus, str, path or iterable
        The two texts, with a document on each line, as a trainer's `fit` takes them. Pass a
        `Corpus` to choose a tokenizer or a table's column, and split both texts alike.
    trainer : trainer, Vectors or None, default None
        What gives the vectors: a model such as `Word2Vec()`, of which a copy is fitted to both
        corpora, or ready vectors, which must not come from only one of them. None is `PPMI`.
    n_resamples : int, default 100
        The number of shuffles behind each control, and of half-samples behind each interval. The
        test of a word adds as many shuffles as it needs.
    error_rate : float, default 0.05
        The false discovery rate: the expected share of the flagged words that did not change. If
        no word changed, it is the chance that any is flagged.
    min_documents : int, default 5
        A word is compared if at least this many documents of each corpus have it.
    block_size : int or None, default None
        If given, the documents are runs of this many tokens, and not lines. Use it where a line is
        a whole book, or one sentence of a longer text.
    {n_jobs}
    {random_state}
    {progress}

    Returns
    -------
    Comparison
        Each word's change, interval, control and neighbours, with the surest change first. It
        prints as a table, and has `to_pandas`.

    Examples
    --------
    >>> import fastvec as fv
    >>> same = ["the cat eats cheese", "click the button twice"] * 20
    >>> old = same + ["the mouse eats cheese"] * 20
    >>> new = same + ["click the mouse twice"] * 20
    >>> fv.compare(old, new).keys[0]
    'mouse'
    >>> int(fv.compare(old, old).changed.sum())
    0
    """
    if not (trainer is None or isinstance(trainer, Trainer | Vectors)):
        raise TypeError(
            f"trainer must be a model such as fv.Word2Vec(), Vectors or None; got {trainer!r:.60}"
        )
    n_resamples = check_integer("n_resamples", n_resamples, MIN_RESAMPLES, JOB_RESAMPLES)
    error_rate = check_number("error_rate", error_rate, low=MIN_ERROR_RATE, high=0.5)
    check_integer("min_documents", min_documents, MIN_DOCUMENTS)
    if block_size is not None:
        check_integer("block_size", block_size, 1)
    check_choice("progress", progress, ["auto", True, False])
    n_threads = count_threads(n_jobs)
    rng = make_generator(random_state)

    with ThreadLimit(n_jobs):
        corpora = [as_corpus(source, n_jobs, progress) for source in (a, b)]
        for name, corpus in zip("ab", corpora, strict=True):
            if not corpus.n_tokens:
                raise ValueError(f"the corpus {name} is empty: its source gave no tokens")
        pooled, sides = pool_corpora(corpora[0], corpora[1], block_size)
        words = _shared_words(sides, min_documents)
        if block_size is None and (sign := sign_of_split_documents(pooled, sides)):
            warnings.warn(
                f"{sign}. If lines are parts of longer texts, too many words are flagged; join "
                "them, or pass a block_size of at least one text's tokens, such as 1000",
                stacklevel=2,
            )
        log_info("comparing %d words", len(words))
        contexts = Contexts(pooled, sides, words, _fit_vectors(trainer, pooled, rng, progress))
        experiment = Experiment(contexts, n_resamples, rng, n_threads, progress)
        estimates = experiment.estimate()
        kept = np.flatnonzero(estimates.is_measured)
        if not len(kept):
            raise ValueError(
                f"no shared word has a neighbour with a vector in {MIN_DOCUMENTS} documents of "
                "each corpus; a line must be a whole sentence or document, not a single word"
            )
        p_values = experiment.test(estimates, error_rate)[kept]
        changed = benjamini_hochberg(p_values, error_rate)
        change, margin = estimates.change[kept], estimates.margin[kept]
        order = np.lexsort([margin - change, ~changed])
        kept = kept[order]
        rows = words[kept]
        documents = np.column_stack([side.n_documents[rows] for side in sides])
        means = estimates.means[kept, :, : contexts.directions.shape[1]]
        induced = contexts.induce_vectors(rows, means, documents)
        keys = pooled.keys.at(rows)
        neighbors_a, neighbors_b = (
            _neighbors(pooled, contexts, side.n_documents >= min_documents, keys, induced[:, i])
            for i, side in enumerate(sides)
        )
    return Comparison(
        keys=keys,
        change=change[order].clip(0, MAX_CHANGE),
        low=(change - margin)[order].clip(0, MAX_CHANGE),
        high=(change + margin)[order].clip(0, MAX_CHANGE),
        control=estimates.control[kept].clip(0, MAX_CHANGE),
        p_value=p_values[order],
        changed=changed[order],
        counts=np.column_stack([side.counts[rows] for side in sides]),
        documents=documents,
        neighbors_a=neighbors_a,
        neighbors_b=neighbors_b,
        error_rate=error_rate,
    )


def _shared_words(sides: list[Side], min_documents: int) -> NDArray[np.intp]:
    """Return the rows of the words that are in enough documents of both sides, if there are any."""
    for name, side in zip("ab", sides, strict=True):
        if len(side.bounds) - 1 < min_documents:
            raise ValueError(
                f"the corpus {name} has too few documents: {len(side.bounds) - 1}, where it needs "
                f"{min_documents}; put a document on each line, or cut long lines into shorter "
                "documents with block_size"
            )
    fewest = np.minimum(sides[0].n_documents, sides[1].n_documents)
    if fewest.max() < min_documents:
        raise ValueError(
            f"the corpora share {np.count_nonzero(fewest):,} words, and none is in "
            f"min_documents={min_documents} documents of both; add text, or check that both are "
            "split in the same way"
        )
    return np.flatnonzero(fewest >= min_documents)


def _fit_vectors(
    trainer: Trainer | Vectors | None, pooled: Corpus, rng: np.random.Generator, progress: Progress
) -> Vectors:
    """Return vectors that do not depend on which corpus each document is from."""
    if isinstance(trainer, Vectors):
        return trainer
    if trainer is None:
        return PPMI(DIM, window=RADIUS, random_state=rng, progress=progress).fit(pooled).vectors_
    # SGD remembers the end of a text best, so it must not read one corpus after the other.
    model: Any = trainer.__sklearn_clone__()
    return model.fit(pooled[rng.permutation(len(pooled))]).vectors_


def _neighbors(
    pooled: Corpus,
    contexts: Contexts,
    is_candidate: NDArray[np.bool_],
    keys: list[Key],
    queries: NDArray[np.float32],
) -> list[list[Key]]:
    """Return, for each key's query, the nearest candidates other than the key itself."""
    is_kept = is_candidate[contexts.known]
    candidates = wrap_vectors(
        pooled.keys.take(contexts.known[is_kept]), contexts.directions[is_kept]
    )
    found = candidates.search(queries, N_NEIGHBORS + 1).keys
    return [
        [other for other in others if other != key][:N_NEIGHBORS]
        for key, others in zip(keys, found, strict=True)
    ]
