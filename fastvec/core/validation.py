"""Checks of options, with errors that name the option, its value and what is allowed."""

import importlib
import math
import re
from collections.abc import Collection
from numbers import Integral, Real
from types import ModuleType
from typing import Protocol

from fastvec.core.resources import installed_memory

MAX_DIM = 32_768  # of a vector; the search kernel sums products of bytes in 32 bits
# The built-in types come first, since `isinstance` takes far longer for an abstract class.
INTEGERS = int, Integral
NUMBERS = float, int, Real


def check_integer(name: str, value: object, low: int, high: float = math.inf) -> int:
    """Return an option as an `int`, if it is an integer from `low` to `high` and not a bool."""
    if isinstance(value, bool) or not isinstance(value, INTEGERS):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    if not low <= int(value) <= high:
        allowed = f"at least {low}" if high == math.inf else f"between {low} and {high:,}"
        raise ValueError(f"{name} must be {allowed}; got {value}")
    return int(value)


def check_number(
    name: str,
    value: object,
    *,
    above: float = -math.inf,
    low: float = -math.inf,
    high: float = math.inf,
) -> float:
    """Return an option as a `float`, if it is finite, over `above`, and from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, NUMBERS):
        raise TypeError(f"{name} must be a number; got {value!r}")
    number = float(value)
    if not (math.isfinite(number) and above < number and low <= number <= high):
        bounds = {"above": above, "at least": low, "at most": high}
        allowed = "".join(f", {word} {x:g}" for word, x in bounds.items() if math.isfinite(x))
        raise ValueError(f"{name} must be a finite number{allowed}; got {value}")
    return number


def check_bytes(name: str, value: object, low: int) -> int:
    """Return a memory budget in bytes, given a number or a size such as "300MB" or "1.5 GiB".

    Work that exceeds a budget goes to disk. A budget is therefore lowered to half of the memory
    that the process may use, since filling more could get the process killed.
    """
    return min(check_size(name, value, low), max(low, installed_memory() // 2))


def check_size(name: str, value: object, low: int) -> int:
    """Return a number of bytes, given that or a size such as "300MB" or "1.5 GiB"."""
    if isinstance(value, str):
        match = re.fullmatch(r"(\d+(?:\.\d*)?) *(?:([kmgt])(i?))?b?", value.strip().lower())
        if not match:
            raise ValueError(
                f"{name} must be a number of bytes or a size like '2GB'; got {value!r}"
            )
        number, prefix, is_binary = match.groups()
        value = float(number) * (1024 if is_binary else 1000) ** " kmgt".index(prefix or " ")
    return int(check_number(f"{name}, in bytes,", value, low=low))


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise unless an option is one of `choices`. A list compares unhashable values too."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


class DaskCollection(Protocol):
    """The type of what `is_dask_collection` accepts."""

    def __dask_graph__(self) -> object: ...


def is_dask_collection(value: object) -> bool:
    """Return whether this is one of Dask's lazy collections, without importing Dask."""
    return hasattr(type(value), "__dask_graph__")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names the `extra` that has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {module}, from fastvec's {extra!r} extra: "
            f'run `pip install ".[{extra}]"` in the fastvec folder'
        ) from error
