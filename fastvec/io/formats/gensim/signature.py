"""Tells a pickle by its first bytes, without importing the reader."""

import io

from fastvec.core.patterns import lazy_pattern
from fastvec.io.files import PEEK

OLD_PROTOCOL = lazy_pattern(
    rb"ccopy_?reg\n_reconstructor\n"
)  # how protocols 0 and 1 begin an object
PROTOCOL = lazy_pattern(rb"\x80[\x02-\x05]")


def is_pickle(file: io.BufferedReader) -> bool:
    """Return whether an open file begins as a pickle does, without moving in it."""
    head = file.peek(PEEK)
    if head[2:4] == bytes(2):  # The oldest fastText files begin with their dimension.
        return False
    return bool(PROTOCOL.match(head) or OLD_PROTOCOL.match(head))
