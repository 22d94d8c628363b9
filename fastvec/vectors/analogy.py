"""Ranking rows against positive and negative examples, as an analogy does.

The methods are those of Levy and Goldberg (2014): "add" is 3CosAdd, "multiply" is 3CosMul, and
"direction" is PairDirection.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from fastvec._native.search.knn import RowSet
    from fastvec.search.exact import ExactIndex, RowLists
    from fastvec.search.jobs import RowsAndScores


METHODS = ["add", "multiply", "direction"]


def rank_by_examples(
    index: ExactIndex,
    examples: NDArray[np.float32],
    k: int,
    *,
    n_negative: int,
    method: str,
    exclude: RowLists,
    allowed: RowSet | None = None,
    limit: int | None = None,
) -> RowsAndScores:
    """Return each query's best `k` of the `allowed` rows below `limit`.

    `examples` are unit vectors of shape (queries, examples, dim), with the negative ones first. For
    "direction", they are a, b and c of a : b :: c : ?. They are overwritten.
    """
    examples[:, :n_negative] *= -1
    if method == "add":
        return index.search(examples.sum(axis=1), k, exclude=exclude, allowed=allowed, limit=limit)
    if method == "direction":  # The kernel takes b - a, and c.
        examples[:, 1] += examples[:, 0]
        examples = examples[:, 1:].copy()
    return index.search(
        examples,
        k,
        metric=method,
        n_negative=n_negative,
        exclude=exclude,
        allowed=allowed,
        limit=limit,
    )


def answer_analogies(
    index: ExactIndex,
    unit_vectors: NDArray[np.float32],
    questions: NDArray[np.int64],
    *,
    method: str,
    exclude: RowLists,
    limit: int | None,
) -> NDArray[np.int64]:
    """Return the best row for each question a : b :: c : ?, or -1 if all rows are excluded.

    A row of `questions` holds the indices of a, b and c in `unit_vectors`. Test sets ask about a
    few words many times over, so "add" then scans once for each word, and not for each question.
    """
    a, b, c = questions.T
    negative, negative_indices = np.unique(a, return_inverse=True)
    positive, positive_indices = np.unique(questions[:, 1:], return_inverse=True)
    if method != "add" or 2 * (len(negative) + len(positive)) > len(questions):
        examples = unit_vectors[questions]
        rows, _ = rank_by_examples(
            index, examples, 1, n_negative=1, method=method, exclude=exclude, limit=limit
        )
        return rows[:, 0]
    from fastvec.search.exact import QueryTerms

    queries = unit_vectors[b]
    queries -= unit_vectors[a]
    queries += unit_vectors[c]
    terms = QueryTerms(
        vectors=np.concatenate([-unit_vectors[negative], unit_vectors[positive]]),
        indices=np.column_stack(
            [negative_indices, len(negative) + positive_indices.reshape(-1, 2)]
        ),
    )
    rows, _ = index.search(queries, 1, exclude=exclude, limit=limit, terms=terms)
    return rows[:, 0]
