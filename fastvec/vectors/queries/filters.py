"""The option `among`, which limits a search to some keys."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Key, as_keys

if TYPE_CHECKING:
    from fastvec._native.search.knn import RowSet

Among = Key | Iterable[Key] | Iterable[bool] | NDArray[np.bool_]
"""Keys, or a boolean mask in the order of `keys()`."""

QUERY_ENTRIES = {
    "among": """
        among : iterable of keys, boolean mask or None, default None
            The only keys that may be returned. A mask has a value for each of `keys()`, in that
            order, and is the faster form. None allows all.
    """
}


def filter_rows(
    stored: RowSet, among: Any, find_rows: Callable[[list[Any]], NDArray[np.int64]]
) -> RowSet:
    """Return those `stored` rows that `among` allows. `find_rows` gives the rows of keys."""
    if getattr(getattr(among, "dtype", None), "kind", None) != "b":
        among = as_keys(among)
        if not among or not isinstance(among[0], bool | np.bool_):
            return stored.among_rows(find_rows(among))
    mask = np.asarray(among)
    if mask.dtype != bool:
        raise ValueError("a mask in among must hold only True and False, with no missing value")
    if mask.shape != (stored.size,):
        raise ValueError(
            f"a mask in among needs a value for each of the {stored.size:,} keys; "
            f"got shape {mask.shape}"
        )
    return stored.among_mask(mask)
