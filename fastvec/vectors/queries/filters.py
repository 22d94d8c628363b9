"""The option `among`, which limits a search to some keys."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Key, as_keys

if TYPE_CHECKING:
    from fastvec._native.search.knn import RowSet
    from fastvec.vectors.queries.searchable import Searchable

Among = Key | Iterable[Key] | Iterable[bool] | NDArray[np.bool_]
"""Keys, or a boolean mask in the order of `keys()`."""

QUERY_ENTRIES = {
    "queries": """
        queries : key, vector, list of either, or array of shape (n_queries, dim)
            Each is searched for separately. A key finds itself.
    """,
    "among": """
        among : iterable of keys, boolean mask or None, default None
            The only keys that may be returned. A mask has a value for each of `keys()`, in that
            order, and is the faster form. None allows all.
    """,
    "exclude": """
        exclude : iterable of lists of keys, or None, default None
            For each query, the keys that must not answer it. They need not all be stored.
    """,
    "skip_unknown_queries": """
        skip_unknown : bool, default False
            Whether to pass over unknown keys, in place of raising `KeyError`. An unknown query
            keeps its place in the result, and finds nothing.
    """,
}


def allowed_rows(source: Searchable, among: Any, skip_unknown: bool) -> RowSet | None:
    """Return the rows that `among` allows, or None if it is None."""
    if among is None:
        return None
    live = source._live_rows
    if getattr(getattr(among, "dtype", None), "kind", None) != "b":
        among = as_keys(among)
        if not among or not isinstance(among[0], bool | np.bool_):
            return live.among_rows(source._keys.rows(among, skip_unknown))
    mask = np.asarray(among)
    if mask.dtype != bool:
        raise ValueError("a mask in among must hold only True and False, with no missing value")
    if mask.shape != (live.size,):
        raise ValueError(
            f"a mask in among needs a value for each of the {live.size:,} keys; "
            f"got shape {mask.shape}"
        )
    return live.among_mask(mask)
