"""The rules that an estimator's fitted attributes must meet on the way into a file, and out.

A rule takes a value and the lengths named so far, and raises `ValueError` if they disagree. In a
shape, the first use of a name such as "k" sets its length; a number is a fixed length, and None is
any. By convention "d" is the number of features, and "k" the number of components.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastvec.core.sparse import is_sparse

Length = str | int | None
Rule = Callable[[Any, dict[str, int]], None]

MISSING = object()  # what a rule gets for an attribute that is not set


def floats(*shape: Length, sparse: bool = False) -> Rule:
    """Return the rule for a finite float32 or float64 array or, with `sparse`, CSR matrix."""

    def rule(value: Any, lengths: dict[str, int]) -> None:
        values = value.data if sparse and is_sparse(value) else value
        if not isinstance(values, np.ndarray) or values.dtype not in (np.float32, np.float64):
            raise ValueError("is not an array of floats")
        _check_shape(value.shape, shape, lengths)
        if not np.isfinite(values).all():
            raise ValueError("holds NaN or infinity")

    return rule


def array(*shape: Length, kinds: str = "biufUSOMm") -> Rule:
    """Return the rule for an array of one of NumPy's dtype `kinds`. Class labels may have any."""

    def rule(value: Any, lengths: dict[str, int]) -> None:
        if not isinstance(value, np.ndarray) or value.dtype.kind not in kinds:
            raise ValueError("is not an array of the right type")
        _check_shape(value.shape, shape, lengths)

    return rule


def length(name: str) -> Rule:
    """Return the rule for an integer that equals a named length."""

    def rule(value: Any, lengths: dict[str, int]) -> None:
        plain(int)(value, lengths)
        _check_shape((value,), (name,), lengths)

    return rule


def plain(*types: type) -> Rule:
    """Return the rule for a value of one of these types.

    NumPy's scalars count as Python's, and an int counts as a float.
    """

    def rule(value: Any, lengths: dict[str, int]) -> None:
        value = value.item() if isinstance(value, np.generic) else value
        is_flag = isinstance(value, bool) and bool not in types
        if is_flag or not isinstance(value, (*types, int) if float in types else types):
            raise ValueError(f"has type {type(value).__name__}")
        if isinstance(value, int) and abs(value) >= 2**63:
            raise ValueError("does not fit in 64 bits")

    return rule


def optional(inner: Rule) -> Rule:
    """Return a rule that also lets the attribute be None, or not be set."""
    return lambda value, lengths: None if value is MISSING else nullable(inner)(value, lengths)


def nullable(inner: Rule) -> Rule:
    """Return a rule that also lets the attribute be None."""
    return lambda value, lengths: None if value is None else inner(value, lengths)


def _check_shape(
    found: tuple[int, ...], shape: tuple[Length, ...], lengths: dict[str, int]
) -> None:
    """Raise unless the shape `found` fits `shape`, and add the names that are new to `lengths`."""
    if len(found) != len(shape):
        raise ValueError(f"has shape {found}")
    for size, name in zip(found, shape, strict=True):
        wanted = lengths.setdefault(name, size) if isinstance(name, str) else name
        if size == 0 and name not in (None, "k"):  # Only the components may number zero.
            raise ValueError("is empty")
        if wanted not in (None, size):
            raise ValueError(f"has a length of {size} in place of {wanted}")
