"""Ranking rows against positive and negative examples."""

import numpy as np
from numpy.typing import NDArray

from fastvec.core.search import Found, RowLists, SearchIndex

METHODS = ["add", "multiply", "direction"]


def rank(
    index: SearchIndex,
    examples: NDArray[np.float32],
    n_negative: int,
    k: int,
    method: str,
    exclude: RowLists,
    limit: int | None = None,
) -> Found:
    """Examples are unit vectors, shaped (queries, examples, dim), with the negative ones first.

    They are overwritten. For "direction", they are a, b and c of a : b :: c : ?.
    """
    examples[:, :n_negative] *= -1
    if method == "add":
        return index.search(examples.sum(axis=1), k, exclude=exclude, limit=limit)
    if method == "direction":
        examples[:, 1] += examples[:, 0]
        examples = examples[:, 1:].copy()
    return index.search(
        examples, k, metric=method, n_negative=n_negative, exclude=exclude, limit=limit
    )
