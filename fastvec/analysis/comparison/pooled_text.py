"""Two corpora as one text with one vocabulary, and the documents of each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.compare.uses import count_documents
from fastvec.text.corpus.corpus import Corpus
from fastvec.text.encoded_text import LINE_END


class Side(NamedTuple):
    """One corpus within the pooled text. Its document `d` is `ids[bounds[d]:bounds[d + 1]]`."""

    bounds: NDArray[np.int64]
    n_documents: NDArray[np.int64]  # that have each key of the pooled text
    counts: NDArray[np.int64]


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
            bounds = start + np.append(firsts, len(corpus.ids))
        sides.append(Side(bounds, *count_documents(pooled.ids, bounds, len(pooled.keys))))
    return pooled, sides


def _line_bounds(ids: NDArray[np.int32]) -> NDArray[np.int64]:
    """Return where each line that has tokens starts, and where the last ends."""
    return np.concatenate([[0], np.flatnonzero(ids == LINE_END) + 1])
