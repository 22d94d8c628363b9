"""Checks of the rows and queries that an index is given."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.vectors.convert import largest_size
from fastvec.core.keys import Keys, is_key
from fastvec.core.memory import aligned_zeros, check_fits_memory, row_blocks
from fastvec.core.threads import count_threads, run_threads
from fastvec.vectors.queries.ranking import VALUE_LIMITS
from fastvec.vectors.storage.base import Storage
from fastvec.vectors.storage.floats import convert_floats, exact_halves
from fastvec.vectors.validation import check_finite, check_no_underflow

MAX_VALUES = {"float32": float(np.finfo(np.float32).max), "float16": 65504.0}
MAX_COMPRESSED_VALUE = 1e30  # The length of a compressed row must fit float32.
BLOCK_VALUES = 1 << 18


def pack_keys(given: Any) -> Keys:
    """Return a user's key or keys. Bytes and tables iterate, but not as keys."""
    if is_key(given):
        return Keys.of([given])
    if isinstance(given, bytes) or hasattr(given, "columns") or not isinstance(given, Iterable):
        raise TypeError(
            "keys must be a string, an integer, or a list or one column of either; "
            f"got {type(given).__name__}"
        )
    return Keys.of(given)


def as_matrix(given: Any) -> np.ndarray:
    """Return a user's vectors as an array of real numbers, without a copy if they are one."""
    if hasattr(given, "toarray"):  # It is sparse.
        n_bytes = int(np.prod(given.shape)) * given.dtype.itemsize
        check_fits_memory(n_bytes, "the matrix with its zeros", "add fewer rows at a time")
        given = given.toarray()
    elif isinstance(given, Iterator):
        given = list(given)
    elif hasattr(given, "filled") and np.ma.is_masked(given):
        raise ValueError("the matrix has masked values; fill them first")
    try:
        source = np.asarray(given)
        if source.dtype == object and source.ndim == 1:  # It is a column of lists or of arrays.
            source = np.asarray(source.tolist())
        if source.dtype.kind in "OU":
            source = source.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the matrix must be equally long rows of numbers: {error}") from None
    if source.dtype.kind not in "biufV":  # "V" is the kind of bfloat16.
        raise TypeError(f"the matrix must hold real numbers; got {source.dtype}")
    return source


def copy_rows(keys: Keys, source: np.ndarray, dim: int, metric: str, storage: str) -> np.ndarray:
    """Return a float copy of a user's matrix, if it has a row for each key that an index can hold.

    The copy is float16 where that loses nothing that the storage would keep.
    """
    if source.shape != (len(keys), dim) and (len(keys), *source.shape) != (1, dim):
        raise ValueError(
            f"{len(keys):,} keys need a matrix of {len(keys):,} rows and {dim} columns; "
            f"got shape {source.shape}"
        )
    source = source.reshape(len(keys), dim)
    is_half = storage == "float16"

    def checked(rows: slice) -> np.ndarray:
        with np.errstate(over="ignore"):  # The error below names the key.
            block = np.array(source[rows], np.float32, order="C")
        _check_values(keys, rows.start, block, metric, storage)
        return convert_floats(block, np.float16) if is_half else block  # type: ignore[return-value]

    if source.size <= BLOCK_VALUES:
        matrix = checked(slice(0, None))
    elif (halves := exact_halves(source)) is not None:  # Its values are within every limit.
        matrix = halves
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
    limit = min(MAX_VALUES.get(storage, MAX_COMPRESSED_VALUE), VALUE_LIMITS[metric])
    if largest_size(block) <= limit:
        return
    place = int(np.abs(block).argmax())  # This finds NaN too.
    row = place // block.shape[1]
    key = keys[first_row + row]
    check_finite(Keys.of([key]), block[row, None])
    raise ValueError(
        f"the vector of {key!r} holds {block.flat[place]:g}, but with metric={metric!r} and "
        f"storage={storage!r} no value may be larger than {limit:g}; scale the rows down"
    )
