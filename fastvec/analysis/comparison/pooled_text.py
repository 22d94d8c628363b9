"""Two corpora as one text with one vocabulary, and the documents of each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.compare.uses import count_documents
from fastvec.text.corpus.corpus import Corpus
from fastvec.text.encoded_text import LINE_END

MAX_LENGTH_RATIO = 5  # between the mean documents of two corpora that are cut alike
MAX_SENTENCE_TOKENS = 50  # A longer mean line is taken to be a whole document.
RARE_SHARE = 0.01  # of the lines; a word in no more shows whether two lines belong together
MAX_REPEAT_RATIO = 3  # how much more often than by chance unrelated lines may share such a word
REPEAT_SLACK = 20  # So few repeats may be chance, whatever the ratio.


class Side(NamedTuple):
    """One corpus within the pooled text. Its document `d` is `ids[bounds[d]:bounds[d + 1]]`."""

    bounds: NDArray[np.int64]
    n_documents: NDArray[np.int64]  # that have each key of the pooled text
    counts: NDArray[np.int64]

    @property
    def mean_length(self) -> float:
        """The mean number of tokens in a document."""
        return int(self.counts.sum()) / (len(self.bounds) - 1)


def pool_corpora(a: Corpus, b: Corpus, block_size: int | None) -> tuple[Corpus, list[Side]]:
    """Return the documents of `a` and then those of `b` as one corpus, and the two sides.

    With a `block_size`, the documents of a side are runs of that many tokens, and not its lines.
    """
    if a.keys.integer != b.keys.integer:
        raise ValueError(
            "one corpus has integers as tokens and the other strings, so none is shared"
        )
    rows_of_b = a.keys.find(b.keys)
    only_in_b = np.flatnonzero(rows_of_b < 0)
    rows_of_b[only_in_b] = len(a.keys) + np.arange(len(only_in_b))
    tokens = np.concatenate(
        [a.ids[a.ids != LINE_END], rows_of_b.astype(np.int32)[b.ids[b.ids != LINE_END]]]
    )
    lengths = np.diff(np.concatenate([_line_bounds(a.ids), _line_bounds(b.ids)[1:] + len(a.ids)]))
    offsets = np.concatenate([[0], np.cumsum(lengths - 1)])
    pooled = Corpus.from_ids(tokens, offsets, a.keys.concatenate(b.keys.take(only_in_b)))

    sides = []
    for start, corpus in (0, a), (len(a.ids), b):
        if block_size is None:
            bounds = start + _line_bounds(corpus.ids)
        else:
            firsts = np.flatnonzero(corpus.ids != LINE_END)[::block_size]
            bounds = start + np.append(firsts, [len(corpus.ids)])
        sides.append(Side(bounds, *count_documents(pooled.ids, bounds, len(pooled.keys))))
    return pooled, sides


def sign_of_split_documents(pooled: Corpus, sides: list[Side]) -> str:
    """Return what suggests that the lines of a corpus are parts of longer texts, if anything."""
    length_a, length_b = (side.mean_length for side in sides)
    if max(length_a / length_b, length_b / length_a) > MAX_LENGTH_RATIO:
        return f"a line has {length_a:,.0f} tokens on average in a, and {length_b:,.0f} in b"
    for name, side in zip("ab", sides, strict=True):
        if side.mean_length <= MAX_SENTENCE_TOKENS and _lines_share_rare_words(pooled, side):
            return f"neighbouring lines of {name} share rare words far more often than by chance"
    return ""


def _lines_share_rare_words(pooled: Corpus, side: Side) -> bool:
    """Return whether joining the lines in twos merges far more uses than in a random order."""
    n_lines = len(side.bounds) - 1
    joined_bounds = np.append(side.bounds[:-1:2], side.bounds[-1])
    n_joined, _ = count_documents(pooled.ids, joined_bounds, len(pooled.keys))
    is_rare = side.n_documents <= RARE_SHARE * n_lines
    n = side.n_documents[is_rare].astype(np.float64)
    by_chance = (n * (n - 1) / 2).sum() / (n_lines - 1)
    return bool((n - n_joined[is_rare]).sum() > MAX_REPEAT_RATIO * by_chance + REPEAT_SLACK)


def _line_bounds(ids: NDArray[np.int32]) -> NDArray[np.int64]:
    """Return where each line that has tokens starts, and where the last ends."""
    return np.concatenate([[0], np.flatnonzero(ids == LINE_END) + 1])
