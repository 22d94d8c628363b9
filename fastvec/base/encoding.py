"""Python values, such as options and fitted attributes, as the JSON and arrays of a `.fv` file.

None, strings, finite numbers and arrays of the container's own types are stored as they are. Any
other value becomes a dictionary whose "type" says how to decode it.
"""

import math
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from fastvec.core.keys import as_list
from fastvec.core.sparse import check_sparse, is_sparse
from fastvec.core.state import (
    Layout,
    State,
    by_key,
    by_tag,
    check_layout,
    check_stored_array,
    is_sorted,
    numbered,
)
from fastvec.io.container import DTYPES

COLLECTIONS: dict[str, type] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
SPARSE_TYPES = "csr_array", "csr_matrix"
SPARSE_PARTS = "data", "indices", "indptr"
CONTAINER_DTYPES = {np.dtype(code) for code in DTYPES.values()}

ITEMS_LAYOUT = by_key(
    "integers",
    {"integers": np.ndarray},
    by_key("items", {"items": numbered(object)}, {"text": np.ndarray, "ends": np.ndarray}),
)
LENGTHS: Layout = [int]
SPARSE_LAYOUT: Layout = {"shape": LENGTHS, "data": object, "indices": object, "indptr": object}
TAGGED_LAYOUT = by_tag(
    "type",
    {
        "array": {"dtype": str, "shape": LENGTHS, "bytes": np.ndarray},
        "csr_array": SPARSE_LAYOUT,
        "csr_matrix": SPARSE_LAYOUT,
        "dict": {"keys": dict, "values": dict},
        "dtype": {"name": str},
        "float": {"text": str},
        "objects": {"shape": LENGTHS},
        "transposed": {"array": np.ndarray},
    },
)


def encode_options(options: Mapping[str, object], dispensable: Collection[str] = ()) -> State:
    """Return options as a file holds them, less the `dispensable` ones that it cannot hold."""
    encoded = {}
    for name in sorted(options):
        try:
            encoded[name] = encode(options[name])
        except NotStorableError as error:
            if name not in dispensable:
                raise ValueError(
                    f"cannot save the option {name}: {error} in a .fv file; use pickle"
                ) from None
    return encoded


class NotStorableError(TypeError):
    """A value, such as a function, is not plain data."""


def encode(value: Any) -> Any:
    """Return a value as JSON and arrays, or raise `NotStorableError`."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "text": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if is_sparse(value):
        return _encode_sparse(value)
    if isinstance(value, Mapping):
        return {"type": "dict", "keys": encode([*value]), "values": encode([*value.values()])}
    for name, kind in COLLECTIONS.items():
        if isinstance(value, kind):
            return {"type": name, **_encode_items(as_list(value))}  # type: ignore[arg-type]
    is_numpy_scalar_type = isinstance(value, type) and issubclass(value, np.generic)
    if is_numpy_scalar_type or isinstance(value, np.dtype) or value in (int, float, bool):
        return {"type": "dtype", "name": np.dtype(value).name}
    raise NotStorableError(f"a {type(value).__name__} cannot be stored")


def _encode_array(array: np.ndarray) -> np.ndarray | State:
    """Encode an array of any type. One in Fortran order comes back in that order."""
    if array.dtype in CONTAINER_DTYPES:
        is_transposed = array.flags.f_contiguous and not array.flags.c_contiguous
        return {"type": "transposed", "array": array.T} if is_transposed else array
    header = {"dtype": array.dtype.str, "shape": list(array.shape)}
    if array.dtype.kind == "O":
        return {"type": "objects", **header, **_encode_items(array.ravel().tolist())}
    return {"type": "array", **header, "bytes": np.frombuffer(array.tobytes(), np.uint8)}


def _encode_sparse(matrix: Any) -> State:
    import scipy.sparse

    name = "csr_matrix" if scipy.sparse.isspmatrix(matrix) else "csr_array"
    rows = check_sparse(matrix)
    parts = {part: encode(getattr(rows, part)) for part in SPARSE_PARTS}
    return {"type": name, "shape": list(rows.shape), **parts}


def _encode_items(items: list[Any]) -> State:
    """Encode a list. Strings or integers go to arrays, since a vocabulary would swell the header.

    Strings are joined into "text", and "ends" has the character at which each ends.
    """
    types = set(map(type, items))
    if types and types <= {str, np.str_}:
        text = "".join(items).encode(errors="surrogatepass")
        return {"text": np.frombuffer(text, np.uint8), "ends": np.cumsum([*map(len, items)])}
    if types and types <= {int, np.int32, np.int64} and max(map(abs, items)) < 2**63:
        return {"integers": np.array(items, np.int64)}
    return {"items": {str(number): encode(item) for number, item in enumerate(items)}}


def decode(value: Any) -> Any:
    """Undo `encode`, or raise `ValueError`. Arrays of numbers stay mapped, and so read-only."""
    if not isinstance(value, dict):
        return value
    check_layout(value, TAGGED_LAYOUT, "a value")
    kind = value["type"]
    if kind in ("set", "frozenset"):
        return COLLECTIONS[kind](_check_hashable(_decode_items(value)))
    if kind in COLLECTIONS:
        return COLLECTIONS[kind](_decode_items(value))
    if kind in SPARSE_TYPES:
        return _decode_sparse(value)
    if kind == "dict":
        keys = _check_hashable(_decode_items(value["keys"]))
        return dict(zip(keys, _decode_items(value["values"]), strict=True))
    if kind == "transposed":
        return value["array"].T
    if kind == "array":
        values = np.frombuffer(value["bytes"], _parse_dtype(value["dtype"]))
        return values.reshape(_parse_shape(value["shape"]))
    if kind == "objects":
        return np.fromiter(_decode_items(value), object).reshape(_parse_shape(value["shape"]))
    if kind == "dtype":
        return _parse_dtype(value["name"]).type
    if kind == "float":
        return float(value["text"])
    raise ValueError(f"it holds a value of the unknown type {kind!r:.40}")


def _decode_sparse(value: State) -> Any:
    import scipy.sparse

    data, indices, indptr = (decode(value[part]) for part in SPARSE_PARTS)
    for part, kinds in (data, "biuf"), (indices, "i"), (indptr, "i"):
        if not isinstance(part, np.ndarray) or part.ndim != 1 or part.dtype.kind not in kinds:
            raise ValueError("the sparse matrix is damaged: one of its arrays has the wrong type")
    if len(shape := _parse_shape(value["shape"])) not in (1, 2):
        raise ValueError(f"the sparse matrix is damaged: it has the shape {shape!r:.40}")
    return check_sparse(getattr(scipy.sparse, value["type"])((data, indices, indptr), shape=shape))


def _decode_items(value: State) -> list[Any]:
    """Undo `_encode_items`."""
    check_layout(value, ITEMS_LAYOUT, "a list")
    if "integers" in value:
        return check_stored_array(value["integers"], np.int64, None).tolist()
    if "items" in value:
        return [decode(value["items"][str(number)]) for number in range(len(value["items"]))]
    text = value["text"].tobytes().decode(errors="surrogatepass")
    edges = np.append([0], check_stored_array(value["ends"], np.int64, None))
    if not is_sorted(edges) or edges[-1] != len(text):
        raise ValueError("a list of strings is damaged")
    return [text[start:stop] for start, stop in pairwise(edges.tolist())]


def _check_hashable(items: list[Any]) -> list[Any]:
    """Return the items of a set, or the keys of a dictionary, unless one cannot be hashed."""
    try:
        hash(tuple(items))
    except TypeError as error:
        raise ValueError(f"a set or dictionary is damaged ({error})") from None
    return items


def _parse_dtype(name: str) -> np.dtype:
    try:
        return np.dtype(name)
    except (TypeError, SyntaxError):  # NumPy raises these for a name that it does not know.
        raise ValueError(f"it holds the unknown dtype {name!r:.40}") from None


def _parse_shape(lengths: list[int]) -> tuple[int, ...]:
    if not all(0 <= length < 2**63 for length in lengths):
        raise ValueError(f"it holds the impossible shape {lengths!r:.40}")
    return tuple(map(int, lengths))
