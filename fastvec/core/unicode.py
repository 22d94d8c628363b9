"""Unicode normalisation that stays quick on any run of combining marks."""

import unicodedata
from itertools import groupby
from typing import Literal

from fastvec.core.patterns import lazy_pattern

SHORT_TEXT = 256  # characters, whose marks take no time to sort by insertion
# A long run of anything that may decompose to marks. Only two letters do: half-width voicing marks.
LONG_RUN = lazy_pattern(r"(?:[^\w\s]|[\uff9e\uff9f]){64,}")


def normalize(form: Literal["NFC", "NFKD"], text: str) -> str:
    """Return what `unicodedata.normalize` does.

    That function sorts a run of marks by insertion, in quadratic time. Long runs are sorted here.
    """
    if len(text) > SHORT_TEXT:
        if unicodedata.is_normalized(form, text):
            return text
        text = LONG_RUN.sub(lambda run: _decompose(form, run[0]), text)
    return unicodedata.normalize(form, text)


def _decompose(form: str, text: str) -> str:
    """Decompose each character as `form` does, and put each run of marks in canonical order."""
    step: Literal["NFD", "NFKD"] = "NFD" if form == "NFC" else "NFKD"
    characters = "".join([unicodedata.normalize(step, character) for character in text])
    runs = groupby(characters, lambda character: unicodedata.combining(character) > 0)
    return "".join(["".join(sorted(run, key=unicodedata.combining)) for _, run in runs])
