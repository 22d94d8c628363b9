"""`compare` on planted changes, beside the usual method: gensim's vectors, aligned by Procrustes.

A corpus is split at random by documents, and words are then swapped in pairs in one part.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import orthogonal_procrustes

import fastvec as fv
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.corpora import topic_ids
from benchmarks.quality.setup import Setup

N_PLANTED = 10
N_READ = 15  # The planted words count as found among this many of the first.
N_THINNED = 10


def read_corpus(data: Path, name: str, every: int = 1) -> fv.Corpus:
    """Return every so many documents of a file in the data folder."""
    if name.endswith(".txt"):
        return fv.Corpus(data / name)[::every]
    return fv.Corpus(data / name, field="text", tokenizer="words", lowercase=True)[::every]


def split(corpus: fv.Corpus, share: float, rng: np.random.Generator) -> tuple[fv.Corpus, fv.Corpus]:
    """Deal the documents at random into two corpora, of which the second gets this share."""
    second, first = np.split(rng.permutation(len(corpus)), [round(share * len(corpus))])
    return corpus[first], corpus[second]


def plant(
    a: fv.Corpus, b: fv.Corpus, documents: tuple[int, int], rng: np.random.Generator
) -> tuple[fv.Corpus, set[Any], set[Any]]:
    """Return `b` with some words swapped, those words, and others that only became rarer.

    The number of documents of `b` that have such a word lies between the two `documents`.
    """
    is_token = b.ids >= 0
    lines = np.cumsum(~is_token)[is_token]
    ids = b.ids[is_token]
    n_documents = np.bincount(np.unique(lines * len(b.keys) + ids) % len(b.keys))
    is_candidate = (documents[0] <= n_documents) & (n_documents <= documents[1])
    candidates = np.flatnonzero(is_candidate & (a.keys.find(b.keys) >= 0))
    swapped, thinned = np.split(rng.choice(candidates, N_PLANTED + N_THINNED, False), [N_PLANTED])
    new_ids = np.arange(len(b.keys))
    new_ids[swapped] = swapped.reshape(-1, 2)[:, ::-1].ravel()
    is_kept = ~np.isin(ids, thinned) | (rng.random(len(ids)) < 0.25)
    offsets = np.searchsorted(lines[is_kept], np.arange(lines[-1] + 2))
    planted = fv.Corpus.from_ids(new_ids[ids[is_kept]], offsets, list(b.keys))
    return planted, set(b.keys.at(swapped)), set(b.keys.at(thinned))


def rank_by_alignment(a: Any, b: Any, min_count: int, seed: int, threads: int = 2) -> list[Any]:
    """Return the words with at least `min_count` uses on each side, the farthest moved first."""
    from gensim.models import Word2Vec

    sides = [Word2Vec(list(text), seed=seed, workers=threads).wv for text in (a, b)]
    keys = [
        key
        for key in sides[0].index_to_key
        if all(key in side and side.get_vecattr(key, "count") >= min_count for side in sides)
    ]
    first, second = (np.array([side.get_vector(key, norm=True) for key in keys]) for side in sides)
    cosines = (first @ orthogonal_procrustes(first, second)[0] * second).sum(axis=1)
    return [keys[i] for i in np.argsort(cosines)]


def planted_case(
    source: Callable[[], fv.Corpus], share: float, documents: tuple[int, int], in_ci: bool = False
) -> Case:
    corpus = cache(source)

    def score(rank: Callable[[fv.Corpus, fv.Corpus], list[Any]], seed: int) -> Scores:
        rng = np.random.default_rng(seed)
        a, b = split(corpus(), share, rng)
        b, swapped, thinned = plant(a, b, documents, rng)
        first = set(rank(a, b)[:N_READ])
        return {
            "swapped words found": len(first & swapped) / N_PLANTED,
            "rarer words passed over": len(thinned - first) / N_THINNED,
        }

    return Case(
        lambda seed, n: score(lambda a, b: fv.compare(a, b, n_jobs=n, progress=False).keys, seed),
        lambda seed: score(partial(rank_by_alignment, min_count=5, seed=seed, threads=1), seed),
        resolution=0.1,
        in_ci=in_ci,
    )


def false_alarm_case(source: Callable[[], fv.Corpus], share: float, in_ci: bool = False) -> Case:
    """The peer here is the promise: without a change, one p-value in twenty is at most 0.05."""
    corpus = cache(source)

    def ours(seed: int, threads: int) -> Scores:
        a, b = split(corpus(), share, np.random.default_rng(seed))
        p_values = fv.compare(a, b, n_jobs=threads, progress=False).p_value
        return {"p-values above 0.05": float(np.mean(p_values > 0.05))}

    return Case(ours, lambda seed: {"p-values above 0.05": 0.95}, resolution=0.02, in_ci=in_ci)


def topics(n_lines: int, length: int, steepness: float) -> fv.Corpus:
    return fv.Corpus(topic_ids(400, 40, n_lines, length, steepness, 0.8).astype(str).tolist())


def cases(setup: Setup) -> dict[str, Case]:
    def real(name: str, every: int = 1) -> Callable[[], fv.Corpus]:
        return lambda: read_corpus(setup.data, name, every)

    sources = {
        "flat topics": (partial(topics, 2000, 10, 0), (8, 1000)),
        "steep topics in long lines": (partial(topics, 1000, 300, 1), (8, 1000)),
        "a sixth of Wikipedia": (real("wiki.txt", 6), (20, 100)),
        "Penn Treebank": (real("ptb/train.txt"), (30, 300)),
        "banking": (real("labelled/banking.jsonl"), (30, 300)),
        "emotions": (real("labelled/emotions.jsonl"), (30, 300)),
    }
    found = {}
    for name, (source, documents) in sources.items():
        for sizes, share in ("halves", 0.5), ("4 to 1", 0.2):
            in_ci = (name, share) == ("flat topics", 0.5)
            found[f"{name}, {sizes}, planted"] = planted_case(source, share, documents, in_ci)
            found[f"{name}, {sizes}, unchanged"] = false_alarm_case(source, share, in_ci)
    return found
