"""The training rows as the user gave them: which are equal, and how to get them back."""

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastvec.core.memory import row_blocks
from fastvec.reduce.manifold.euclidean_search import EuclideanSearch
from fastvec.reduce.manifold.neighbor_search import DenseOrCsr, NeighborSearch, to_dense
from fastvec.reduce.manifold.pairwise_search import PairwiseSearch


def first_equal_rows(data: DenseOrCsr) -> NDArray[np.int64]:
    """Return for each row the number of the first row that equals it."""
    if isinstance(data, np.ndarray):
        keys = [row.tobytes() for row in data + 0]  # Adding 0 turns -0.0 into 0.0.
    else:
        rows = scipy.sparse.csr_array(data, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        entries = map(slice, rows.indptr[:-1], rows.indptr[1:])
        keys = [rows.indices[row].tobytes() + rows.data[row].tobytes() for row in entries]
    first: dict[bytes, int] = {}
    return np.array([first.setdefault(key, row) for row, key in enumerate(keys)], np.int64)


def lost_by_search(search: NeighborSearch, data: DenseOrCsr) -> DenseOrCsr | None:
    """Return what `restore_rows` needs beside the search's own points.

    That is a column of the rows' lengths for the cosine, and a copy of the rows for a metric whose
    transform cannot be undone.
    """
    if _loses_rows(search):
        return data.astype(np.result_type(data.dtype, np.float32))
    return _row_lengths(data)[:, None] if _loses_lengths(search) else None


def check_lost(search: NeighborSearch, lost: DenseOrCsr | None, n_features: int) -> None:
    """Raise unless a stored result of `lost_by_search` fits the search."""
    n_columns = n_features if _loses_rows(search) else int(_loses_lengths(search))
    if n_columns != (0 if lost is None else lost.shape[1]):
        raise ValueError("its rows do not fit its metric")


def restore_rows(search: NeighborSearch, lost: DenseOrCsr | None, rows: np.ndarray) -> np.ndarray:
    """Return some training rows, dense, given the result of `lost_by_search`."""
    if isinstance(search, PairwiseSearch):
        return to_dense(search.points[rows])
    if not isinstance(search, EuclideanSearch):
        raise ValueError("a map of precomputed distances has no rows to go back to")
    if lost is not None and _loses_rows(search):
        return to_dense(lost[rows])
    points = to_dense(search.points[rows]).astype(float) * search.scale
    if search.shift is not None:
        points += search.shift
    return points if lost is None else points[:, :-1] * to_dense(lost[rows])


def _loses_rows(search: NeighborSearch) -> bool:
    if not isinstance(search, EuclideanSearch):
        return False
    return search.whitening is not None or search.metric in ("correlation", "hellinger")


def _loses_lengths(search: NeighborSearch) -> bool:
    return isinstance(search, EuclideanSearch) and search.metric == "cosine"


def _row_lengths(data: DenseOrCsr) -> NDArray[np.float64]:
    """Return the rows' Euclidean lengths, which are right even where their squares overflow."""
    if isinstance(data, np.ndarray):
        squares = np.einsum("ij,ij->i", data, data, dtype=float)
    else:
        squares = np.asarray(data.astype(float).power(2).sum(axis=1)).ravel()
    lengths = np.sqrt(squares)
    extreme = np.flatnonzero(np.isinf(squares) | (squares < 1e-290))
    for block in row_blocks(len(extreme), data.shape[1]):
        rows = extreme[block]
        lengths[rows] = np.hypot.reduce(to_dense(data[rows]), axis=1, dtype=float, initial=0)
    return lengths
