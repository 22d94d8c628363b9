"""Which characters a tokenizer spells without regard to their neighbours.

A kernel spells a token of such characters one by one, unless two with a combining class meet. That
is Unicode's quick check for NFC (annex 15). Any other token goes to `Tokenizer.spell`.
"""

import unicodedata
from collections.abc import Callable
from functools import cache

from fastvec.text.tokenizer import never_combines

LAST_MAPPED = "\uffff"
COMPOSED_LIMIT = 0x20000  # No character from here on is made of two.


def map_character(spell: Callable[[str], str], character: str) -> tuple[int, bool] | None:
    """Return the code point that a character always becomes, and whether it has a combining class.

    Return None if the result depends on the token, or is not one character. `spell` must be that of
    a tokenizer that splits natively.
    """
    spelled = spell(character)
    # A capital sigma is lowered in another way at the end of a word.
    if len(spelled) != 1 or character == "Σ" or len(character.lower()) != 1:
        return None
    if not (_stays_apart(character) and _stays_apart(spelled)):
        return None
    return ord(spelled), unicodedata.combining(spelled) != 0


def _stays_apart(character: str) -> bool:
    """Return whether NFC never merges a character into an earlier one."""
    if never_combines(character):
        return True
    is_mark = unicodedata.category(character).startswith("M")
    return is_mark and character <= LAST_MAPPED and character not in _composing_marks()


@cache
def _composing_marks() -> frozenset[str]:
    """Return the characters that come second in a canonical decomposition."""
    codes = (unicodedata.decomposition(chr(code)).split() for code in range(COMPOSED_LIMIT))
    return frozenset(chr(int(parts[1], 16)) for parts in codes if _is_canonical_pair(parts))


def _is_canonical_pair(parts: list[str]) -> bool:
    return len(parts) == 2 and not parts[0].startswith("<")
