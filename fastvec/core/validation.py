"""Checks of options, with errors that name the option, its value and what is allowed."""

import importlib
import math
import re
from collections.abc import Collection
from numbers import Integral, Real
from types import ModuleType

from fastvec.core.resources import installed_memory

MAX_DIM = 32_768  # of a vector; the search kernel sums products of bytes in 32 bits
# The plain types come first, since asking an abstract class takes several times as long.
INTEGERS = int, Integral
NUMBERS = float, int, Real


def check_integer(name: str, value: object, low: int, high: float = math.inf) -> int:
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
    if isinstance(value, bool) or not isinstance(value, NUMBERS):
        raise TypeError(f"{name} must be a number; got {value!r}")
    number = float(value)
    if not (math.isfinite(number) and above < number and low <= number <= high):
        bounds = {"above": above, "at least": low, "at most": high}
        allowed = "".join(f", {word} {x:g}" for word, x in bounds.items() if math.isfinite(x))
        raise ValueError(f"{name} must be a finite number{allowed}; got {value}")
    return number


def check_bytes(name: str, value: object, low: int) -> int:
    """Accept a number of bytes, or a size such as "300MB" or "1.5 GiB".

    It is a budget, past which work goes to disk. So it is lowered to a share of the memory that the
    process may use, where the whole would get the process killed.
    """
    if isinstance(value, str):
        match = re.fullmatch(r"(\d+(?:\.\d*)?) *(?:([kmgt])(i?))?b?", value.strip().lower())
        if not match:
            raise ValueError(
                f"{name} must be a number of bytes or a size like '2GB'; got {value!r}"
            )
        value = float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    budget = int(check_number(f"{name}, in bytes,", value, low=low))
    return min(budget, max(low, installed_memory() // 2))


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {module}, from fastvec's {extra!r} extra: "
            f'run `pip install ".[{extra}]"` in the fastvec folder'
        ) from error
