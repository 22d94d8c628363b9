"""The arguments that the functions of `fv.bias` share: their checks, and their documentation."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec.core.keys import SETS, Key, as_list, is_key
from fastvec.vectors.internal import known_keys
from fastvec.vectors.vectors import Vectors

KeySets = Iterable[Sequence[Key]] | Sequence[Key]
"""A pair or a larger set of keys, or several."""

NEGLIGIBLE = 1e-6  # of a unit length: what float32 rounding leaves of a zero
BIAS_ENTRIES = {
    "vectors": """
        vectors : Vectors
            The word vectors, which are not changed.
    """,
    "pairs": """
        pairs : pair of keys, or iterable of pairs
            Words that differ only in the bias, such as ("she", "he"), all in the same order. With
            "pca", a set may have more than two words.
    """,
    "method": """
        method : "mean" or "pca", default "mean"
            "mean" averages the pairs' differences. "pca" centres each pair, and takes the principal
            components.
        n_components : int, default 1
            The dimensions of the subspace. More than one needs "pca".
    """,
    "skip_unknown_sets": """
        skip_unknown : bool, default False
            Whether to pass over unknown keys, and every pair or set that has one, in place of
            raising `KeyError`.
    """,
    "single_direction": """
        direction : array-like of shape (dim,)
            A vector of any length but zero, as `direction` and `axis` give.
    """,
    "subspace": """
        direction : array-like of shape (dim,) or (n_components, dim)
            One direction, or rows that span a subspace.
    """,
}


def as_key_sets(vectors: Vectors, sets: Any, skip_unknown: bool = False) -> list[list[Key]]:
    """Return `KeySets` as a list of lists, if each has two or more different keys.

    `skip_unknown` leaves out each whole set that has an unknown key.
    """
    keys = vectors.keys()
    listed = keys.list_in_order(sets) if isinstance(sets, SETS) else as_list(sets)
    if listed and all(map(is_key, listed)):
        listed = [listed]
    for words in listed:
        if isinstance(sets, str) or is_key(words) or not 2 <= len(set(words)) == len(words):
            raise ValueError(f"a pair or set needs two or more different keys; got {words!r}")
    key_sets = map(keys.list_in_order, listed)
    return [words for words in key_sets if known_keys(vectors, words, skip_unknown) == words]


def orthonormal_basis(direction: ArrayLike, dim: int) -> NDArray[np.float64]:
    """Check a direction or subspace of `dim` values, and return orthonormal rows that span it."""
    given = np.atleast_2d(np.asarray(direction, np.float64))
    if given.ndim != 2 or given.shape[1] != dim:
        raise ValueError(f"a direction needs {dim} values; got shape {np.shape(direction)}")
    if not np.isfinite(given).all() or not given.any():
        raise ValueError("a direction must be finite, and not zero")
    if len(given) == 1:
        scaled = given / np.abs(given).max()  # The squares then stay in range.
        return scaled / math.sqrt(np.vdot(scaled, scaled))
    _, singular_values, axes = np.linalg.svd(given, full_matrices=False)
    return np.ascontiguousarray(axes[singular_values > NEGLIGIBLE * singular_values[0]])


def unit_direction(direction: ArrayLike, dim: int) -> NDArray[np.float32]:
    """Check that a direction spans one dimension, and return it as a unit vector."""
    basis = orthonormal_basis(direction, dim)
    if len(basis) > 1:
        raise ValueError("this needs a single direction; pass one row of the subspace")
    has_same_sign = np.atleast_2d(direction)[0] @ basis[0] > 0  # An SVD may turn it round.
    return (basis[0] if has_same_sign else -basis[0]).astype(np.float32)
