"""Ranking rows against positive and negative examples."""

import numpy as np
from numpy.typing import NDArray

from fastvec.search.exact import ExactIndex, Found, RowLists

METHODS = ["add", "multiply", "direction"]


def rank(
    index: ExactIndex,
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


def answer(
    index: ExactIndex,
    units: NDArray[np.float32],
    questions: NDArray[np.int64],
    method: str,
    exclude: RowLists,
    limit: int | None,
) -> NDArray[np.int64]:
    """Return the best row or -1 for each question, which holds the places of a, b and c in `units`.

    Test sets ask about a few words many times over, so "add" scans once for each word.
    """
    a, b, c = questions.T
    minus, minus_places = np.unique(a, return_inverse=True)
    plus, plus_places = np.unique(questions[:, 1:], return_inverse=True)
    if method != "add" or 2 * (len(minus) + len(plus)) > len(questions):
        return rank(index, units[questions], 1, 1, method, exclude, limit)[0][:, 0]
    sums = units[b]
    sums -= units[a]
    sums += units[c]
    places = np.column_stack([minus_places, len(minus) + plus_places.reshape(-1, 2)])
    terms = np.concatenate([-units[minus], units[plus]]), places
    return index.search(sums, 1, exclude=exclude, limit=limit, terms=terms)[0][:, 0]
