"""Regular expressions that are compiled on first use, and the rules for integers in text."""

import re
from collections.abc import Callable
from typing import AnyStr, cast

MAX_INTEGER_CHARACTERS = 64  # `int` is slow for long numerals, and refuses the longest.


class _LazyPattern:
    """Stands in for an `re.Pattern`, and keeps each attribute of it that has been asked for."""

    def __init__(self, compile_pattern: Callable[[], object]) -> None:
        self._compile = compile_pattern

    def __getattr__(self, name: str) -> object:
        value = vars(self)[name] = getattr(self._compile(), name)
        return value


def lazy_pattern(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Do as `re.compile`, but on first use. A module's constants then add nothing to its import.

    Call the result's methods, since the functions of `re` do not accept it.
    """
    return cast("re.Pattern[AnyStr]", _LazyPattern(lambda: re.compile(pattern, flags)))


INTEGER = lazy_pattern(r"[-+]?[0-9]+")  # `int` alone would also read "12_34", and " 5".
INTEGER_IN_BYTES = lazy_pattern(rb"[-+]?[0-9]+")
# An id as programs write one. Taking "007" or "+7" for a number would change its spelling.
PLAIN_INTEGER = lazy_pattern(r"0|-?[1-9][0-9]{0,18}")


def parse_int64(text: str) -> int | None:
    """Return the integer that a text spells in decimal, or None unless one of 64 bits does."""
    if len(text) > MAX_INTEGER_CHARACTERS or not INTEGER.fullmatch(text):
        return None
    number = int(text)
    return number if -(2**63) <= number < 2**63 else None
