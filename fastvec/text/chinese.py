"""Noticing Chinese text that has not been segmented into words."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys

LONGEST_COMMON_WORD = 4  # characters; about 1% of segmented news lies in longer words


def starts_han(text: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return (text >= 0xE4) & (text <= 0xE9)  # first bytes of U+4000 to U+9FFF


def has_han(text: NDArray[np.uint8]) -> bool:
    return bool(starts_han(text).any())


def may_be_clause(token: str) -> bool:
    """A quick test, which whatever is `too_long` passes."""
    return len(token) > LONGEST_COMMON_WORD and not token.isascii()


def too_long(text: NDArray[np.uint8], starts: np.ndarray, stops: np.ndarray) -> NDArray[np.bool_]:
    """Return which pieces of a text have too many Han to be one word."""
    n_before = np.zeros(len(text) + 1, np.uint32)  # differences survive an overflow
    np.cumsum(starts_han(text), dtype=np.uint32, out=n_before[1:])
    return n_before[stops] - n_before[starts] > LONGEST_COMMON_WORD


def unsegmented(example: object) -> ValueError:
    return ValueError(
        f"the text is mostly unsegmented Chinese, such as {str(example)[:20]!r}; "
        'pass tokenizer="chinese" (or a function: str.split keeps these tokens whole)'
    )


def check_segmented(keys: Keys, counts: NDArray[np.int64], unknown: Any = True) -> None:
    """Refuse text that lies mostly in `unknown` keys that have too many Han to be words."""
    if keys.integer or not has_han(keys.text):
        return
    sizes = np.diff(keys.offsets) * counts
    runs = too_long(keys.text, keys.offsets[:-1], keys.offsets[1:]) & unknown
    if sizes[runs].sum() > sizes.sum() / 2:
        raise unsegmented(keys[runs.argmax()])
