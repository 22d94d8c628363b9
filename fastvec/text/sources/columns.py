"""Texts that come as a table or an array of one column, as scikit-learn's steps pass them on."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys, as_iterated
from fastvec.text.sources.fields import read_field

SPACE = ord(" ")
# Keys count as phrases if this share has a space. Some published files have a few stray ones.
MIN_PHRASE_SHARE = 0.001
N_SAMPLED_CELLS = 20_000
MIN_TEXT_SHARE = 0.2  # of the tokens, as in a table with one text among five columns
MIN_TEXT_WORDS = 3  # A cell with fewer words is more likely a name, such as "new york".


def unwrap_single_column(texts: Any) -> Any:
    """Return the cells of a table or array that has one column, and anything else as it is.

    An array of numbers keeps its rows, each of which is a list of one integer token.
    """
    if getattr(texts, "shape", ())[1:] != (1,):
        return texts
    if hasattr(texts, "iloc"):
        return texts.iloc[:, 0]
    if hasattr(texts, "columns"):  # Arrow or Polars
        return list(read_field(texts, None))
    if isinstance(texts, np.ndarray) and texts.dtype.kind in "OSUT":
        cells = np.asarray(texts)[:, 0]
        if not (len(cells) and isinstance(cells[0], int | np.integer)):
            return cells
    return texts


def check_one_text_column(rows: Any) -> None:
    """Refuse an array whose rows would be read as tokens, if one of its columns holds texts.

    A column holds texts if most of its cells have several words. Long tokens, such as the names of
    products in baskets, differ from texts in that most of them also occur in other columns.
    """
    if not isinstance(rows, np.ndarray) or rows.ndim != 2 or rows.dtype.kind not in "OUT":
        return
    columns = rows[: max(1, N_SAMPLED_CELLS // max(1, rows.shape[1]))].T.tolist()
    texts = [list(filter(_looks_like_text, column)) for column in columns]
    n_columns_with = Counter(text for column in texts for text in set(column))
    is_shared = [n_columns_with[text] > 1 for column in texts for text in column]
    are_columns_equal = len(set(map(tuple, texts))) == 1
    if 2 * sum(is_shared) > len(is_shared) and not are_columns_equal:
        return
    for column, long_cells in zip(columns, texts, strict=True):
        if 2 * len(long_cells) > len(column):
            raise ValueError(
                f"the rows of an array are read as tokens, but {long_cells[0]!r:.60} is a text; "
                "pass one column of texts, or the array's tolist() if each cell is one token"
            )


def check_is_no_chunk_of_texts(line: Any) -> None:
    """Refuse a source's first line if it is a pandas or Arrow column that mostly holds texts."""
    if not (hasattr(line, "iloc") or hasattr(line, "to_pylist")):
        return
    cells = as_iterated(line[:N_SAMPLED_CELLS])
    texts = list(filter(_looks_like_text, cells))
    if 2 * len(texts) > len(cells):
        raise ValueError(
            f"each item of the source is read as one line of tokens, but {texts[0]!r:.60} is a "
            "text; for chunks of a column, pass itertools.chain.from_iterable(chunks), or pass "
            "lists if each cell is one token"
        )


def check_tokens_are_not_texts(
    keys: Keys,
    words: Sequence[Any],
    ids: NDArray[np.int32] | slice,
    n_rows: int,
    has_subwords: bool = False,
) -> None:
    """Refuse tokens that are whole texts, as the rows of a table of texts give.

    `words[ids]` are the tokens of `n_rows` rows, and `keys` are a model's. The suspects are unknown
    tokens that hold known words. They pass if they are few, if they may be names, or if the keys
    are phrases too.
    """
    if keys.integer or " " not in "".join(words):
        return
    counts = np.bincount(np.arange(len(words))[ids], minlength=len(words))
    suspects = [i for i, word in enumerate(words) if _holds_known_words(word, keys)]
    n_known = counts[keys.find(words) >= 0].sum()
    # Short suspects may be names. They count only where many rows would come out as zeros.
    is_table = n_rows > 1 and (counts.sum() <= n_rows or not n_known)
    if has_subwords or not is_table:
        suspects = [i for i in suspects if _looks_like_text(words[i])]
    if not suspects or counts[suspects].sum() < max(n_known, MIN_TEXT_SHARE * counts.sum()):
        return
    if np.count_nonzero(keys.text == SPACE) <= MIN_PHRASE_SHARE * len(keys):
        raise ValueError(
            f"a row or list is read as tokens, but {words[suspects[0]]!r:.60} is a text; pass "
            "one string for each text, or a table of one column"
        )


def _looks_like_text(cell: object) -> bool:
    """Return whether a cell is a string of at least `MIN_TEXT_WORDS` words."""
    return isinstance(cell, str) and len(cell.split(None, MIN_TEXT_WORDS)) >= MIN_TEXT_WORDS


def _holds_known_words(token: str, keys: Keys) -> bool:
    """Return whether a token is no key itself, but has several words of which one is a key."""
    if " " not in token.strip() or token in keys:
        return False
    return any(word in keys or word.lower() in keys for word in token.split())
