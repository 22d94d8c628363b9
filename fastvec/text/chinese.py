"""Noticing Chinese text that has not been segmented into words."""

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys

LONGEST_COMMON_WORD = 4  # characters; about 1% of segmented news lies in longer words


def starts_han(text: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Return whether each byte of UTF-8 starts a Han character, from U+4000 to U+9FFF."""
    return (text >= 0xE4) & (text <= 0xE9)


def has_han(text: NDArray[np.uint8]) -> bool:
    return bool(starts_han(text).any())


def may_be_clause(token: str) -> bool:
    """Return False if a token surely has too few Han to be a clause, as a quick first test."""
    return len(token) > LONGEST_COMMON_WORD and not token.isascii()


def has_too_many_han(
    text: NDArray[np.uint8], starts: np.ndarray, stops: np.ndarray
) -> NDArray[np.bool_]:
    """Return whether each piece `text[starts[i]:stops[i]]` has too many Han to be one word."""
    n_before = np.zeros(len(text) + 1, np.uint32)  # Differences survive an overflow.
    np.cumsum(starts_han(text), dtype=np.uint32, out=n_before[1:])
    return n_before[stops] - n_before[starts] > LONGEST_COMMON_WORD


def unsegmented_error(example: object) -> ValueError:
    """Return the error for unsegmented text, which quotes one of its overlong tokens."""
    return ValueError(
        f"the text is mostly unsegmented Chinese, such as {str(example)[:20]!r}; "
        'pass tokenizer="chinese" (or a function: str.split keeps these tokens whole)'
    )


def check_segmented(
    keys: Keys, counts: NDArray[np.int64], unknown: NDArray[np.bool_] | bool = True
) -> None:
    """Refuse a text if over half of its bytes are in keys with too many Han to be words.

    Only the keys that `unknown` marks can count as such.
    """
    if keys.integer or not has_han(keys.text):
        return
    sizes = np.diff(keys.offsets) * counts
    is_clause = has_too_many_han(keys.text, keys.offsets[:-1], keys.offsets[1:]) & unknown
    if sizes[is_clause].sum() > sizes.sum() / 2:
        raise unsegmented_error(keys[int(is_clause.argmax())])
