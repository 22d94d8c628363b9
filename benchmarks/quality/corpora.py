"""Corpora of many shapes. Each has a function that scores any program's vectors for it."""

import itertools
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fastvec as fv
from benchmarks.harness import quality
from benchmarks.quality.comparison import Scores

N_NEIGHBOURS = 4
MAX_SCORED = 2000  # of a larger vocabulary, only so many of the commonest words are scored
OWN_SHARE = 0.8  # of a line's tokens come from its own group, and the others from all words

Related = Callable[[list[str]], np.ndarray]
"""Takes keys, and returns a square boolean matrix that marks the related pairs."""


class Text(NamedTuple):
    lines: list[list[str]]
    score: Callable[[fv.Vectors], Scores]


def resolution(score: str) -> float:
    """Return the least difference in a score that counts."""
    return 0.05 if score.endswith("dispersion") else 0.02


@lru_cache(1)
def prepared(make_text: Callable[[], Text]) -> tuple[Text, fv.Corpus]:
    """Make a text once for all the runs of a case."""
    text = make_text()
    return text, fv.Corpus(text.lines, progress=False)


def planted_scores(related: Related, vectors: fv.Vectors) -> Scores:
    """Score how well cosines recover a planted relation.

    Purity is the share of each word's nearest neighbours that are related to it. Dispersion is
    1 less the mean cosine of unrelated words, up to 1. It falls when all vectors point one way.
    """
    names = np.array(list(vectors.keys()))
    keys = names[np.lexsort([names, -vectors.counts])[:MAX_SCORED]].tolist()
    rows = vectors[keys].astype(np.float64)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    cosines = rows @ rows.T
    others = ~np.eye(len(keys), dtype=bool)
    is_related = related(keys) & others
    dispersion = 1 - max(0, cosines[others & ~is_related].mean())
    nearest = np.argpartition(np.where(others, -cosines, 2), N_NEIGHBOURS)[:, :N_NEIGHBOURS]
    purity = np.take_along_axis(is_related, nearest, axis=1).mean()
    return {"purity": float(purity), "dispersion": float(dispersion)}


def same_group(group_of: Callable[[str], object], keys: list[str]) -> np.ndarray:
    groups = np.array([group_of(key) for key in keys])
    return groups[:, None] == groups


def grouped(lines: "list[np.ndarray] | np.ndarray", n_groups: int) -> Text:
    """Wrap lines of integers, of which word `i` is in group `i % n_groups`."""
    names = np.arange(np.concatenate(lines).max() + 1).astype(str).astype(object)
    related = partial(same_group, lambda key: int(key) % n_groups)
    return Text([names[line].tolist() for line in lines], partial(planted_scores, related))


def topic_ids(
    n_words: int, n_groups: int, n_lines: int, length: int, steepness: float, own_share: float
) -> np.ndarray:
    """Return lines that each favour one group. In a group, frequency is `rank ** -steepness`."""
    rng = np.random.default_rng(0)
    shape = n_lines, length
    weights = np.arange(1.0, n_words // n_groups + 1) ** -steepness
    ranks = rng.choice(len(weights), shape, p=weights / weights.sum())
    own_groups = rng.integers(n_groups, size=(n_lines, 1))
    groups = np.where(rng.random(shape) < own_share, own_groups, rng.integers(n_groups, size=shape))
    return ranks * n_groups + groups


def topics(
    n_words: int = 500,
    n_groups: int = 10,
    n_lines: int = 4000,
    length: int = 10,
    *,
    steepness: float = 0,
    own_share: float = OWN_SHARE,
    token_repeats: int = 1,
    line_repeats: int = 1,
    sort_lines: bool = False,
    sort_tokens: bool = False,
    every_word: bool = False,
) -> Text:
    ids = topic_ids(n_words, n_groups, n_lines, length, steepness, own_share)
    if every_word:  # Further lines hold each word once, so that the rarest occur too.
        ids = np.vstack([ids, np.arange(n_words).reshape(-1, n_groups).T.reshape(-1, length)])
    if sort_tokens:
        ids.sort(axis=1)
    if sort_lines:
        ids = ids[np.argsort([np.bincount(line % n_groups).argmax() for line in ids], stable=True)]
    return grouped(ids.repeat(token_repeats, axis=1).repeat(line_repeats, axis=0), n_groups)


def baskets(n_items: int = 1000, n_baskets: int = 5000, mean_size: int = 8) -> Text:
    """Sets of items from 20 categories, with sizes that have a long tail."""
    sizes = 1 + np.random.default_rng(1).geometric(1 / (mean_size - 1), n_baskets)
    ids = topic_ids(n_items, 20, n_baskets, sizes.max(), 0.7, OWN_SHARE)
    sets = [list(dict.fromkeys(line[:size])) for line, size in zip(ids, sizes, strict=True)]
    return grouped([np.array(items) for items in sets], 20)


def graph_walks(n_nodes: int = 500, n_walks: int = 10, length: int = 40) -> Text:
    """Random walks from every node of a graph with ten communities, as DeepWalk takes."""
    rng = np.random.default_rng(0)
    communities = np.arange(n_nodes) % 10
    degrees = np.where(communities[:, None] == communities, 6 / (n_nodes / 10), 4 / n_nodes)
    edges = np.triu(rng.random((n_nodes, n_nodes)) < degrees, 1)
    edges |= edges.T
    starts = np.concatenate([[0], edges.sum(axis=1).cumsum()])
    neighbours = np.nonzero(edges)[1]
    steps = [rng.permutation(np.flatnonzero(edges.any(axis=1)).repeat(n_walks))]
    while len(steps) < length:
        steps.append(neighbours[rng.integers(starts[steps[-1]], starts[steps[-1] + 1])])
    return grouped(np.stack(steps, axis=1), 10)


def kmers(k: int, n_reads: int = 1000, length: int = 100) -> Text:
    """The overlapping k-mers of random DNA. Related ones share `k - 1` bases in a row."""
    bases = np.random.default_rng(0).choice(list("ACGT"), (n_reads, length), p=[0.3, 0.2, 0.2, 0.3])
    lines = [[read[i : i + k] for i in range(length - k + 1)] for read in map("".join, bases)]

    def overlap(keys: list[str]) -> np.ndarray:
        ends = [key[:-1] for key in keys] + [key[1:] for key in keys]
        ends = np.unique(ends, return_inverse=True)[1].reshape(2, -1)
        return (ends[:, None, :, None] == ends[None, :, None, :]).any(axis=(0, 1))

    return Text(lines, partial(planted_scores, overlap))


def letters(data: Path, n_lines: int = 5000) -> Text:
    """The letters of the Penn Treebank. Vowels and consonants are the two groups."""
    with (data / "ptb" / "train.txt").open() as file:
        lines = [[x for x in line if x.islower()] for line in itertools.islice(file, n_lines)]
    return Text(lines, partial(planted_scores, partial(same_group, lambda key: key in "aeiou")))


def wikipedia(data: Path, every: int = 1) -> Text:
    """Every so many articles of `wiki.txt`, scored on analogies and word pairs."""
    names: dict[str, str] = {}  # One string serves all uses of a word, which saves a gigabyte.
    with (data / "wiki.txt").open() as file:
        articles = itertools.islice(file, 0, None, every)
        lines = [[names.setdefault(word, word) for word in line.split()] for line in articles]
    return Text(lines, partial(quality, data=data))


def chinese_news(data: Path) -> Text:
    """A month of a newspaper, split into words, and scored on Chinese analogies and word pairs."""
    lines = (data / "zh" / "segmented.txt").read_text("utf-8").splitlines()
    return Text([line.split() for line in lines], partial(quality, data=data, language="zh"))
