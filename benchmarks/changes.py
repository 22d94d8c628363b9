"""Comparing two parts of a corpus, beside gensim's vectors of each part, aligned by Procrustes.

Both start from text that has been read. `benchmarks/quality/changes.py` plants the changes.
"""

import statistics
from functools import partial
from pathlib import Path

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, timed
from benchmarks.quality.changes import N_READ, plant, rank_by_alignment, read_corpus, split

DOCUMENTS = 50, 500  # that have a planted word, in the second part
PEER_MIN_COUNT = 30  # Rarer words would fill the peer's list, and no planted word is that rare.


def find_planted(program: str, data: Path, name: str, share: float, threads: int) -> Figures:
    rng = np.random.default_rng(0)
    a, b = split(read_corpus(data, name), share, rng)
    b, swapped, _ = plant(a, b, DOCUMENTS, rng)
    if program == "fastvec":
        with timed("fastvec.analysis.comparison.compare", "scipy.linalg") as figures:
            ranking = fv.compare(a, b, n_jobs=threads, progress=False).keys
    else:
        lines_a, lines_b = list(a), list(b)
        with timed("gensim.models") as figures:
            ranking = rank_by_alignment(lines_a, lines_b, PEER_MIN_COUNT, 0, threads)
    return figures | {"found": len(swapped.intersection(ranking[:N_READ]))}


def planted(setup: Setup, name: str, share: float, with_peer: bool = True) -> dict[str, Figures]:
    return {
        program: measure(find_planted, program, setup.data, name, share, setup.threads)
        for program in ["gensim, aligned"] * with_peer + ["fastvec"]
    }


def count_false_alarms(data: Path, name: str, every: int, n_splits: int, threads: int) -> Figures:
    """Compare random parts, of which every other pair is 9 to 1 in size."""
    corpus = read_corpus(data, name, every)
    rng = np.random.default_rng(0)
    times, n_flagged = [], []
    for i in range(n_splits):
        a, b = split(corpus, 0.1 if i % 2 else 0.5, rng)
        with timed() as figures:
            result = fv.compare(a, b, n_jobs=threads, random_state=i, progress=False)
        times.append(figures["seconds"])
        n_flagged.append(int(result.changed.sum()))
    return {
        "seconds": statistics.mean(times),
        "splits with a flag": int(np.count_nonzero(n_flagged)),
        "words flagged": sum(n_flagged),
    }


def unchanged(setup: Setup, name: str, every: int, n_splits: int) -> dict[str, Figures]:
    return {
        "fastvec": measure(count_false_alarms, setup.data, name, every, n_splits, setup.threads)
    }


CASES: dict[str, Case] = {
    "planted: emotions, halves": partial(planted, name="labelled/emotions.jsonl", share=0.5),
    "planted: Penn Treebank, 9 to 1": partial(planted, name="ptb/train.txt", share=0.1),
    "planted: reviews, halves": partial(planted, name="reviews.jsonl", share=0.5),
    "planted: newsgroups, 4 to 1": partial(planted, name="labelled/newsgroups.jsonl", share=0.2),
    "planted: Wikipedia, halves": partial(planted, name="wiki.txt", share=0.5, with_peer=False),
    "unchanged: banking, 100 splits": partial(
        unchanged, name="labelled/banking.jsonl", every=1, n_splits=100
    ),
    "unchanged: Wikipedia / 40, 60 splits": partial(
        unchanged, name="wiki.txt", every=40, n_splits=60
    ),
    "unchanged: newsgroups / 10, 40 splits": partial(
        unchanged, name="labelled/newsgroups.jsonl", every=10, n_splits=40
    ),
}
