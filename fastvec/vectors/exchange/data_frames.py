"""Converts vectors to and from pandas's tables, whose index may hold the keys."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from fastvec.core.keys import Keys
from fastvec.vectors.exchange.options import LoadOptions
from fastvec.vectors.exchange.tables import from_table, to_arrow_keys
from fastvec.vectors.mapping import VectorMapping

if TYPE_CHECKING:
    import pandas

V = TypeVar("V", bound=VectorMapping)


def to_data_frame(vectors: VectorMapping) -> pandas.DataFrame:
    import pandas

    matrix = vectors._storage.to_floats().astype(np.float32)
    return pandas.DataFrame(matrix, _to_index(vectors.keys()), copy=False)


def _to_index(keys: Keys) -> pandas.Index:
    """Return the index that pandas would make of the keys, if possible without decoding them."""
    import pandas

    string_dtype = pandas.api.types.pandas_dtype(str)
    if keys.integer or getattr(string_dtype, "storage", None) != "pyarrow":
        return pandas.Index(keys[:])
    if (strings := to_arrow_keys(keys)) is None:
        return pandas.Index(keys[:], object)
    return pandas.Index(string_dtype.__from_arrow__(strings))


def from_data_frame(vectors_class: type[V], frame: pandas.DataFrame, options: LoadOptions) -> V:
    """Read a DataFrame, or a Series of lists. The index competes with the columns as the keys."""
    if hasattr(frame, "iloc"):
        frame = (frame.to_frame() if frame.ndim == 1 else frame).infer_objects()
        index = frame.index
        is_named = index.name is not None and str(index.name) not in map(str, frame.columns)
        if is_named and options.key_column == str(index.name):
            options = options._replace(keys=index.to_list(), key_column=None)
        elif options.key_column is None:
            if is_named or index.dtype.kind not in "iu":
                options = options._replace(keys=index.to_list())
            else:  # Row numbers are the last resort.
                return from_table(vectors_class, frame, options, fallback_keys=index)
    return from_table(vectors_class, frame, options)
