"""Sequences as callers give them."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.utils.validation import check_array


def as_sequences(X: Any) -> Any:
    """Return an array or a list with an item for each sequence, and refuse empty ones."""
    if isinstance(X, str | bytes) or not isinstance(X, Iterable) or scipy.sparse.issparse(X):
        raise TypeError(f"expected an array or a list of sequences; got {type(X).__name__}")
    sequences = np.asarray(X) if hasattr(X, "__array__") else list(X)
    if not len(sequences):
        raise ValueError("expected at least one sequence; got none")
    is_block = isinstance(sequences, np.ndarray) and sequences.ndim > 1
    for i, sequence in enumerate(sequences[:1] if is_block else sequences):
        if not hasattr(sequence, "__len__"):
            raise TypeError(f"item {i} is {sequence!r:.40}, and not a sequence")
        if not len(sequence):
            raise empty_sequence(i)
    return sequences


def empty_sequence(number: int) -> ValueError:
    return ValueError(f"sequence {number} is empty; each needs at least one step")


def holds_tokens(sequences: Any) -> bool:
    """Strings and integers are tokens. A single float among integers makes them all values."""
    if isinstance(sequences, np.ndarray) and sequences.dtype != object:
        return sequences.dtype.kind == "U" or (sequences.dtype.kind in "iu" and sequences.ndim == 2)
    first = next(iter(sequences[0]))
    if not isinstance(first, Integral):
        return isinstance(first, str)
    return all(np.asarray(sequence).dtype.kind != "f" for sequence in sequences)


def value_rows(sequences: Any) -> tuple[np.ndarray, NDArray[np.int64], tuple[int, ...]]:
    """Return every step as a row, where each sequence starts, and the shape of a step."""
    if isinstance(sequences, np.ndarray) and sequences.ndim > 1:
        steps = sequences.reshape(len(sequences) * sequences.shape[1], *sequences.shape[2:])
        bounds = np.arange(len(sequences) + 1) * sequences.shape[1]
    else:
        arrays = [np.asarray(sequence) for sequence in sequences]
        for i, array in enumerate(arrays):
            if not array.ndim:
                raise TypeError(f"expected sequences of numbers; item {i} is {sequences[i]!r:.40}")
            if array.shape[1:] != arrays[0].shape[1:]:
                raise ValueError(
                    f"sequence {i} has shape {array.shape} and sequence 0 has {arrays[0].shape}; "
                    "only their lengths may differ"
                )
        steps, bounds = np.concatenate(arrays), np.cumsum([0, *map(len, arrays)])
    if steps.ndim > 2:
        raise ValueError(f"a step must be a number or a row of them; got shape {steps.shape[1:]}")
    return check_array(steps.reshape(len(steps), -1), input_name="X"), bounds, steps.shape[1:]
