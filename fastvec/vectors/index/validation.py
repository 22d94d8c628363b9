"""Checks of the rows and queries that an index is given."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec.core.keys import Keys
from fastvec.core.memory import aligned_zeros, row_blocks
from fastvec.core.threads import count_threads, run_threads
from fastvec.vectors.queries.ranking import MAX_EUCLIDEAN_VALUE
from fastvec.vectors.storage.base import Storage
from fastvec.vectors.storage.floats import convert_floats
from fastvec.vectors.validation import check_finite, check_no_underflow

MAX_VALUES = {"float32": float(np.finfo(np.float32).max), "float16": 65504.0}
MAX_COMPRESSED_VALUE = 1e30  # The length of a compressed row must fit float32.
BLOCK_VALUES = 1 << 18


def copy_rows(keys: Keys, given: ArrayLike, dim: int, metric: str, storage: str) -> np.ndarray:
    """Return a float copy of a user's matrix, if it has a row for each key that an index can hold.

    The copy is float16 where that loses nothing that the storage would keep.
    """
    source = np.asarray(given)
    if source.shape != (len(keys), dim) and (len(keys), *source.shape) != (1, dim):
        raise ValueError(
            f"{len(keys):,} keys need a matrix of {len(keys):,} rows and {dim} columns; "
            f"got shape {source.shape}"
        )
    if source.dtype.kind == "c":
        raise TypeError("the matrix must hold real numbers")
    source = source.reshape(len(keys), dim)
    is_half = storage == "float16" or (storage != "float32" and source.dtype == np.float16)

    def checked(rows: slice) -> np.ndarray:
        with np.errstate(over="ignore"):  # The error below names the key.
            block = np.array(source[rows], np.float32, order="C")
        _check_values(keys, rows.start, block, metric, storage)
        return convert_floats(block, np.float16) if is_half else block  # type: ignore[return-value]

    if source.size <= BLOCK_VALUES:
        matrix = checked(slice(0, None))
    else:
        matrix = aligned_zeros(source.shape, np.float16 if is_half else np.float32)
        run_threads(
            lambda rows: matrix.__setitem__(rows, checked(rows)),
            row_blocks(*source.shape, BLOCK_VALUES),
            count_threads(-1),
        )
    check_no_underflow("the matrix", source, matrix)
    return matrix


def check_stored_rows(keys: Keys, rows: Storage, metric: str, storage: str) -> None:
    """Raise unless an index can hold the finite rows of another storage."""
    if metric == "euclidean" or storage != rows.name:
        for block in row_blocks(len(keys), rows.dim):
            _check_values(keys, block.start, rows.rows(block), metric, storage)


def _check_values(
    keys: Keys, first_row: int, block: NDArray[np.float32], metric: str, storage: str
) -> None:
    """Raise a `ValueError` that names a key whose row is not finite, or is too large."""
    limit = MAX_VALUES.get(storage, MAX_COMPRESSED_VALUE)
    if metric == "euclidean":
        limit = min(limit, MAX_EUCLIDEAN_VALUE)
    sizes = np.abs(block).ravel()
    if sizes[place := int(sizes.argmax())] <= limit:  # `argmax` finds NaN too.
        return
    row = place // block.shape[1]
    key = keys[first_row + row]
    check_finite(Keys.of([key]), block[row, None])
    raise ValueError(
        f"the vector of {key!r} holds {block.flat[place]:g}, but with metric={metric!r} and "
        f"storage={storage!r} no value may be larger than {limit:g}; scale the rows down"
    )
