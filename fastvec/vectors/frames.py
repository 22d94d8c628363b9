"""Vectors as a pandas `DataFrame`."""

from typing import Any

import numpy as np
import pandas

from fastvec.core.keys import Keys


def data_frame(keys: Keys, values: np.ndarray) -> Any:
    return pandas.DataFrame(values.astype(np.float32), _index(keys), copy=False)


def _index(keys: Keys) -> Any:
    strings = pandas.api.types.pandas_dtype(str)
    if keys.integer or getattr(strings, "storage", None) != "pyarrow":
        return pandas.Index(keys[:])
    import pyarrow

    # Arrow packs strings just as `Keys` does, so none has to be decoded.
    buffers = (pyarrow.py_buffer(array.copy()) for array in (keys.offsets, keys.text))
    try:
        packed = pyarrow.LargeStringArray.from_buffers(len(keys), *buffers)
        packed.validate(full=True)
    except pyarrow.ArrowInvalid:  # they are not all UTF-8
        return pandas.Index(keys[:], object)
    return pandas.Index(strings.__from_arrow__(packed))
