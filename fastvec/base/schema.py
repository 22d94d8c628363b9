"""An estimator's values in a `.fv` file, and the rules that they must meet on the way in and out.

A rule takes a value and the lengths named so far, and raises `ValueError` if they disagree. The
first use of a name such as "k" sets its length; a number is a fixed length, and None is any.
"""

import math
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from fastvec.core.keys import as_list
from fastvec.core.sparse import check_sparse, is_sparse
from fastvec.core.state import State, checked_array
from fastvec.io.container import DTYPES

Length = str | int | None
Rule = Callable[[Any, dict[str, int]], None]

MISSING = object()  # what a rule gets for an attribute that is not set
COLLECTIONS: dict[str, type] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
SPARSE_TYPES = "csr_array", "csr_matrix"
NATIVE = {np.dtype(code) for code in DTYPES.values()}


def floats(*shape: Length, sparse: bool = False) -> Rule:
    """A finite float32 or float64 array or, if `sparse` allows it, such a CSR matrix."""

    def rule(value: Any, lengths: dict[str, int]) -> None:
        values = value.data if sparse and is_sparse(value) else value
        if not isinstance(values, np.ndarray) or values.dtype not in (np.float32, np.float64):
            raise ValueError("is not an array of floats")
        _match(value.shape, shape, lengths)
        if not np.isfinite(values).all():
            raise ValueError("holds NaN or infinity")

    return rule


def array(*shape: Length, kinds: str = "biufUSOMm") -> Rule:
    """An array with one of NumPy's dtype kinds: by default any, as class labels may have."""

    def rule(value: Any, lengths: dict[str, int]) -> None:
        if not isinstance(value, np.ndarray) or value.dtype.kind not in kinds:
            raise ValueError("is not an array of the right type")
        _match(value.shape, shape, lengths)

    return rule


def length(name: str) -> Rule:
    """An integer that equals a named length."""

    def rule(value: Any, lengths: dict[str, int]) -> None:
        plain(int)(value, lengths)
        _match((value,), (name,), lengths)

    return rule


def plain(*types: type) -> Rule:
    """A value of one of these types. NumPy's scalars count as Python's, and an int as a float."""

    def rule(value: Any, lengths: dict[str, int]) -> None:
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(value, (*types, int) if float in types else types):
            raise ValueError(f"has type {type(value).__name__}")
        if isinstance(value, int) and abs(value) >= 2**63:
            raise ValueError("does not fit in 64 bits")

    return rule


def optional(inner: Rule) -> Rule:
    """The attribute may also be None, or missing."""
    return lambda value, lengths: None if value is MISSING else nullable(inner)(value, lengths)


def nullable(inner: Rule) -> Rule:
    """The attribute may also be None."""
    return lambda value, lengths: None if value is None else inner(value, lengths)


def _match(found: tuple[int, ...], shape: tuple[Length, ...], lengths: dict[str, int]) -> None:
    if len(found) != len(shape):
        raise ValueError(f"has shape {found}")
    for size, name in zip(found, shape, strict=True):
        wanted = lengths.setdefault(name, size) if isinstance(name, str) else name
        if size == 0 and name not in (None, "k"):  # only the components may be none
            raise ValueError("is empty")
        if wanted not in (None, size):
            raise ValueError(f"has a length of {size} in place of {wanted}")


def encode_options(options: Mapping[str, object], dispensable: Collection[str] = ()) -> State:
    """Return options as a file holds them, less the `dispensable` ones that it cannot hold."""
    encoded = {}
    for name in sorted(options):
        try:
            encoded[name] = encode(options[name])
        except TypeError as error:
            if name not in dispensable:
                raise ValueError(
                    f"cannot save the option {name}: {error} in a .fv file; use pickle"
                ) from None
    return encoded


def encode(value: Any) -> Any:
    """Return a value as JSON and arrays, or raise `TypeError`. A dictionary has a "type" tag."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "text": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if is_sparse(value):
        value = check_sparse(value)
        name = "csr_matrix" if type(value).__name__ == "csr_matrix" else "csr_array"
        parts = {part: encode(getattr(value, part)) for part in ("data", "indices", "indptr")}
        return {"type": name, "shape": list(value.shape), **parts}
    if isinstance(value, Mapping):
        return {"type": "dict", "keys": encode([*value]), "values": encode([*value.values()])}
    for name, kind in COLLECTIONS.items():
        if isinstance(value, kind):
            return {"type": name, **_encode_items(as_list(value))}  # type: ignore[arg-type]
    is_type = isinstance(value, np.dtype) or value in (int, float, bool)
    if is_type or (isinstance(value, type) and issubclass(value, np.generic)):
        return {"type": "dtype", "name": np.dtype(value).name}
    raise TypeError(f"a {type(value).__name__} cannot be stored")


def _encode_array(value: np.ndarray) -> Any:
    if value.dtype in NATIVE:
        is_transposed = value.flags.f_contiguous and not value.flags.c_contiguous
        return {"type": "transposed", "array": value.T} if is_transposed else value
    header = {"dtype": value.dtype.str, "shape": list(value.shape)}
    if value.dtype.kind == "O":
        return {"type": "objects", **header, **_encode_items(value.ravel().tolist())}
    return {"type": "array", **header, "bytes": np.frombuffer(value.tobytes(), np.uint8)}


def _encode_items(items: list[Any]) -> dict[str, Any]:
    """A vocabulary is too long for the header, so strings and integers go to arrays."""
    types = set(map(type, items))
    if types and types <= {str, np.str_}:
        text = "".join(items).encode(errors="surrogatepass")
        return {"text": np.frombuffer(text, np.uint8), "ends": np.cumsum([*map(len, items)])}
    if types and types <= {int, np.int32, np.int64} and max(map(abs, items)) < 2**63:
        return {"integers": np.array(items, np.int64)}
    return {"items": {str(i): encode(item) for i, item in enumerate(items)}}


def decode(value: Any) -> Any:
    """Undo `encode`. Arrays of numbers stay mapped, and so read-only."""
    if not isinstance(value, dict):
        return value
    kind = value["type"]
    if kind in COLLECTIONS:
        return COLLECTIONS[kind](_decode_items(value))
    if kind in SPARSE_TYPES:
        import scipy.sparse

        parts = tuple(decode(value[part]) for part in ("data", "indices", "indptr"))
        return check_sparse(getattr(scipy.sparse, kind)(parts, shape=tuple(value["shape"])))
    if kind == "dict":
        return dict(zip(decode(value["keys"]), decode(value["values"]), strict=True))
    if kind == "transposed":
        return value["array"].T
    if kind == "array":
        return np.frombuffer(value["bytes"], value["dtype"]).reshape(value["shape"])
    if kind == "objects":
        return np.fromiter(_decode_items(value), object).reshape(value["shape"])
    if kind == "dtype":
        return np.dtype(value["name"]).type
    if kind == "float":
        return float(value["text"])
    raise ValueError(f"it holds a value of the unknown type {kind!r:.40}")


def _decode_items(value: dict[str, Any]) -> list[Any]:
    if "integers" in value:
        return checked_array(value["integers"], np.int64, None).tolist()
    if "items" in value:
        return [decode(value["items"][str(i)]) for i in range(len(value["items"]))]
    text = value["text"].tobytes().decode(errors="surrogatepass")
    edges = [0, *checked_array(value["ends"], np.int64, None).tolist()]
    if edges != sorted(edges) or edges[-1] != len(text):
        raise ValueError("a list of strings is damaged")
    return [text[start:stop] for start, stop in pairwise(edges)]
