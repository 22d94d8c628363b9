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
    if init is not None and not isinstance(init, Vectors):
        raise TypeError(f"init must be Vectors, as fv.load gives; got {type(init).__name__}")
    if init is not None and init.dim != dim:
        raise ValueError(f"init has {init.dim} dimensions, but dim is {dim}")
    if isinstance(freeze, str) or not isinstance(freeze, bool | Collection):
        raise TypeError(f"freeze must be True, False or a list of keys; got {freeze!r:.60}")


def pretrained_rows(init: Vectors, keys: Keys) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return which of `keys` are in `init`, as their places, and the vectors that they start at."""
    rows = init.keys().find(keys)
    places = np.flatnonzero(rows >= 0)
    if not len(places):
        raise ValueError("init has none of the words that are being trained")
    return places, read_rows(init, rows[places])


def frozen_mask(freeze: Freeze, keys: Keys, *starts: Vectors | None) -> NDArray[np.bool_]:
    """Mark the frozen ones among `keys`, each of which needs a vector in one of the `starts`.

    True stands for the keys of the first start that is not None.
    """
    frozen, known = np.zeros(len(keys), bool), [s.keys() for s in starts if s is not None]
    if freeze is False or (freeze is not True and not len(freeze)):
        return frozen
    if not known:
        raise ValueError("freeze would hold vectors at their random start; pass init= as well")
    if freeze is True:
        return known[0].find(keys) >= 0
    listed = as_list(freeze)
    if (missing := np.all([start.find(listed) < 0 for start in known], axis=0)).any():
        raise ValueError(f"cannot freeze: {MissingKey(listed[missing.argmax()], known[0])}")
    rows = keys.find(listed)
    frozen[rows[rows >= 0]] = True
    return frozen
