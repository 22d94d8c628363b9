"""Texts that come as a table or an array of one column, as scikit-learn's steps pass them on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.text.records import table_field

SPACE = ord(" ")
PHRASE_SHARE = 0.001  # of the keys; fewer with a space are strays, as in some published files
N_SAMPLED = 100  # rows
TEXT_WORDS = 3  # a cell with fewer is more likely a name, such as "new york"


def only_column(texts: Any) -> Any:
    """Return the cells of a table or array that has one column, and anything else as it is.

    An array of numbers keeps its rows, each of which is a list of one integer token.
    """
    if getattr(texts, "shape", ())[1:] != (1,):
        return texts
    if hasattr(texts, "iloc"):
        return texts.iloc[:, 0]
    if hasattr(texts, "columns"):  # Arrow or Polars
        return table_field(texts, getattr(texts, "column_names", texts.columns)[0])
    if isinstance(texts, np.ndarray) and texts.dtype.kind in "OSUT":
        cells = np.asarray(texts)[:, 0]
        if not (len(cells) and isinstance(cells[0], int | np.integer)):
            return cells
    return texts


def check_one_text_column(rows: Any) -> None:
    """Refuse an array whose rows would be read as tokens, if one of its columns holds texts."""
    if not isinstance(rows, np.ndarray) or rows.ndim != 2:
        return
    for column in rows[:N_SAMPLED, :N_SAMPLED].T.tolist():
        texts = [x for x in column if isinstance(x, str) and len(x.split()) >= TEXT_WORDS]
        if 2 * len(texts) > len(column):
            raise ValueError(
                f"the rows of an array are read as tokens, but {texts[0]!r:.60} is a text; pass "
                "one column of texts, or the array's tolist() if each cell is one token"
            )


def check_not_texts(
    keys: Keys, words: Sequence[Any], ids: NDArray[np.int32] | slice, rows: NDArray[np.int64]
) -> None:
    """Refuse tokens that are whole texts, as the rows of a table of texts give.

    `words[ids]` are the tokens, and `rows` has each word's row in `keys`, or -1. The suspects are
    unknown tokens that hold known words. They pass if they are few, or if keys are phrases too.
    """
    if keys.integer or " " not in "".join(words):
        return
    suspects = [i for i in np.flatnonzero(rows < 0).tolist() if _holds_keys(words[i], keys)]
    if not suspects:
        return
    counts = np.bincount(np.arange(len(words))[ids], minlength=len(words))
    has_phrases = np.count_nonzero(keys.text == SPACE) > PHRASE_SHARE * len(keys)
    if 3 * counts[suspects].sum() >= counts.sum() and not has_phrases:
        raise ValueError(
            f"a row or list is read as tokens, but {words[suspects[0]]!r:.60} is a text; pass "
            "one string for each text, or a table of one column"
        )


def _holds_keys(token: str, keys: Keys) -> bool:
    if " " not in token.strip():
        return False
    return any(word in keys or word.lower() in keys for word in token.split())
