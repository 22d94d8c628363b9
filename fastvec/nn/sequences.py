"""Checks the sequences that a caller gives, and lays out their steps as the rows of one matrix."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.utils.validation import check_array

Sequences = np.ndarray | list[Any]
"""An item for each sequence: an array of values, a list of tokens, or a string of tokens."""


class StackedSteps(NamedTuple):
    """Sequences of values, end to end."""

    rows: np.ndarray  # a row for each step
    bounds: NDArray[np.int64]  # sequence i has the rows from bounds[i] to bounds[i + 1]
    step_shape: tuple[int, ...]  # as the caller gave it: () for a number, or (n_features,)


def as_sequences(X: object) -> Sequences:
    """Return an array or a list with an item for each sequence, and refuse empty sequences."""
    if isinstance(X, str | bytes) or not isinstance(X, Iterable) or scipy.sparse.issparse(X):
        raise TypeError(f"expected an array or a list of sequences; got {type(X).__name__}")
    sequences = np.asarray(X) if hasattr(X, "__array__") else list(X)
    if not len(sequences):
        raise ValueError("expected at least one sequence; got none")
    have_one_length = isinstance(sequences, np.ndarray) and sequences.ndim > 1
    for i, sequence in enumerate(sequences[:1] if have_one_length else sequences):
        if not hasattr(sequence, "__len__"):
            raise TypeError(f"item {i} is {sequence!r:.40}, and not a sequence")
        if not len(sequence):
            raise empty_sequence_error(i)
    return sequences


def empty_sequence_error(index: int) -> ValueError:
    return ValueError(f"sequence {index} is empty; each needs at least one step")


def holds_tokens(sequences: Sequences) -> bool:
    """Return whether the steps are tokens, which are strings or single integers, and not values.

    One float among the integers makes them all values.
    """
    if isinstance(sequences, np.ndarray) and sequences.dtype != object:
        return sequences.dtype.kind == "U" or (sequences.dtype.kind in "iu" and sequences.ndim == 2)
    first_step = next(iter(sequences[0]))
    if not isinstance(first_step, Integral):
        return isinstance(first_step, str)
    return all(np.asarray(sequence).dtype.kind != "f" for sequence in sequences)


def stack_steps(sequences: Sequences) -> StackedSteps:
    """Concatenate sequences of values, and check that they are finite and their steps are alike."""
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
        steps = np.concatenate(arrays)
        bounds = np.cumsum([0, *map(len, arrays)])
    if steps.ndim > 2:
        raise ValueError(f"a step must be a number or a row of them; got shape {steps.shape[1:]}")
    rows = check_array(steps.reshape(len(steps), -1), input_name="X")
    return StackedSteps(rows, bounds, step_shape=steps.shape[1:])
