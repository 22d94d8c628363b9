"""Ranking rows against positive and negative examples."""

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import row_blocks
from fastvec.core.search import Found, RowLists, SearchIndex

METHODS = ["add", "multiply", "direction"]
EPSILON = 1e-6  # keeps 3CosMul's quotient finite; gensim's value


def rank(
    index: SearchIndex,
    positive: NDArray[np.float32],
    negative: NDArray[np.float32],
    k: int,
    method: str,
    exclude: RowLists,
    limit: int | None = None,
) -> Found:
    """Examples are unit vectors, shaped (queries, examples, dim).

    For "direction", `positive` holds b and c of a : b :: c : ?, and `negative` holds a.
    """
    if method == "add":
        return index.search(positive.sum(1) - negative.sum(1), k, exclude=exclude, limit=limit)
    matrix, norms = index.matrix[:limit].astype(np.float32, copy=False), index.norms[:limit]
    k = min(k, len(matrix))
    rows, best = np.empty((len(positive), k), np.int64), np.empty((len(positive), k), np.float32)
    score = _multiply if method == "multiply" else _direction
    for block in row_blocks(len(positive) if k else 0, len(matrix), 1 << 22):
        scores = score(matrix, norms, positive[block], negative[block])
        for i, line in enumerate(scores, block.start):
            line[list(exclude[i])] = -np.inf
            cut = line.max() if k == 1 else np.partition(line, -k)[-k]
            top = np.flatnonzero(line >= cut)
            rows[i] = top[np.argsort(-line[top], kind="stable")[:k]]
            best[i] = line[rows[i]]
    rows[best == -np.inf] = -1
    return rows, best


def _cosines(matrix: np.ndarray, norms: np.ndarray, units: np.ndarray) -> np.ndarray:
    return (units @ matrix.T / (norms + (norms == 0))).clip(-1, 1)


def _multiply(
    matrix: np.ndarray, norms: np.ndarray, positive: np.ndarray, negative: np.ndarray
) -> np.ndarray:
    """3CosMul (Levy and Goldberg 2014), with cosines moved to [0, 1]."""

    def product(examples: np.ndarray) -> np.ndarray:
        total = np.ones((len(examples), len(matrix)), np.float32)
        for units in examples.swapaxes(0, 1):
            total *= (1 + _cosines(matrix, norms, units)) / 2
        return total

    return product(positive) / (product(negative) + EPSILON)


def _direction(
    matrix: np.ndarray, norms: np.ndarray, positive: np.ndarray, negative: np.ndarray
) -> np.ndarray:
    """cos(b - a, d - c) for each row d, and 0 where either difference is zero."""
    shift, c = positive[:, 0] - negative[:, 0], positive[:, 1]
    along = (shift @ matrix.T) / (norms + (norms == 0)) - (shift * c).sum(1, keepdims=True)
    squared = (norms > 0) + (c * c).sum(1, keepdims=True) - 2 * _cosines(matrix, norms, c)
    lengths = np.sqrt(squared.clip(0)) * np.linalg.norm(shift, axis=1, keepdims=True)
    return np.divide(
        along, lengths, out=np.zeros_like(along), where=(squared > 1e-5) & (lengths > 0)
    )
