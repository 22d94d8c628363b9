"""`init=` and `freeze=`: rows that start from given vectors, and rows that stay there."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Key, Keys, MissingKey, as_list
from fastvec.vectors.internal import read_rows
from fastvec.vectors.vectors import Vectors

Freeze = bool | Collection[Key]
"""Keys whose vectors must not move; True is every key that starts from a vector."""


def check_init(init: object, freeze: object, dim: int) -> None:
    """Raise unless `init` is None or vectors of `dim` values, and `freeze` is a `Freeze`."""
    if init is not None and not isinstance(init, Vectors):
        raise TypeError(f"init must be Vectors, as fv.load gives; got {type(init).__name__}")
    if init is not None and init.dim != dim:
        raise ValueError(f"init has {init.dim} dimensions, but dim is {dim}")
    if isinstance(freeze, str) or not isinstance(freeze, bool | Collection):
        raise TypeError(f"freeze must be True, False or a list of keys; got {freeze!r:.60}")


def pretrained_rows(init: Vectors, keys: Keys) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return the positions of those `keys` that `init` has, and their vectors in `init`."""
    rows = init.keys().find(keys)
    positions = np.flatnonzero(rows >= 0)
    if not len(positions):
        raise ValueError("init has none of the words that are being trained")
    return positions, read_rows(init, rows[positions])


def frozen_mask(freeze: Freeze, keys: Keys, *sources: Vectors | None) -> NDArray[np.bool_]:
    """Return whether each of `keys` is frozen. A frozen key needs a vector in one of the `sources`.

    `freeze=True` stands for the keys of the first source that is not None.
    """
    is_frozen = np.zeros(len(keys), bool)
    if freeze is False or (freeze is not True and not len(freeze)):
        return is_frozen
    source_keys = [source.keys() for source in sources if source is not None]
    if not source_keys:
        raise ValueError("freeze would hold vectors at their random start; pass init= as well")
    if freeze is True:
        return source_keys[0].find(keys) >= 0
    listed = as_list(freeze)
    is_missing = np.all([known.find(listed) < 0 for known in source_keys], axis=0)
    if is_missing.any():
        missing = MissingKey(listed[is_missing.argmax()], source_keys[0])
        raise ValueError(f"cannot freeze: {missing}")
    rows = keys.find(listed)
    is_frozen[rows[rows >= 0]] = True
    return is_frozen
