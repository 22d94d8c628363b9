"""What both evaluations share: their options, and how a test set's words are matched to keys."""

from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.unicode import normalize
from fastvec.core.validation import check_integer
from fastvec.text.subword.splitter import SubwordSplitter
from fastvec.vectors.internal import tokenizer_of
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    import pandas

DEFAULT_LIMIT = 300_000  # gensim's
Z_95 = 1.959964  # standard deviations to each side of a 95% interval
EVALUATION_ENTRIES = {
    "vectors": """
        vectors : Vectors
            The word vectors to judge.
    """,
    "limit": """
        limit : int or None, default 300_000
            Only this many of the first keys take part, and other words count as unknown. None is
            all keys.
    """,
    "encoding": """
        encoding : str, default "utf-8"
            The encoding of a text file.
    """,
    "fold_case": """
        fold_case : bool, default True
            Whether to compare words in upper case. Of keys that then look alike, the first stands
            for all.
    """,
}


class WordMatches(NamedTuple):
    """Where the words of a test set are among the candidates, which are the first `limit` keys.

    Keys that differ only in case are variants of each other, and the first is their representative.
    """

    rows: NDArray[np.int64]  # for each word, its representative's row, or -1
    variants: dict[int, list[int]]  # for each of those rows, the rows of all its variants
    representatives: NDArray[np.int64]  # for each candidate; itself if it matches no word


def match_words(
    vectors: Vectors, words: list[str], limit: int | None, fold_case: bool
) -> WordMatches:
    """Find words among the first `limit` keys. Without `fold_case`, each is its only variant."""
    if not isinstance(vectors, Vectors):
        raise TypeError(
            f"expected Vectors, such as a trainer's vectors_; got {type(vectors).__name__}"
        )
    if limit is not None:
        check_integer("limit", limit, 1)
    if isinstance(tokenizer_of(vectors).splitter, SubwordSplitter):
        token_of_word = {word: _whole_token(vectors, word) for word in set(words)}
        words = [token_of_word[word] for word in words]
    if not fold_case:
        keys = vectors.keys().first(limit or len(vectors)).as_strings()
        rows = keys.find(words)
        variants = {row: [row] for row in rows[rows >= 0].tolist()}
        return WordMatches(rows, variants, representatives=np.arange(len(keys)))

    distinct = list(set(words))
    form_of_word = dict(zip(distinct, _fold_cases(distinct), strict=True))
    rows_of_form: dict[str, list[int]] = {form: [] for form in form_of_word.values()}
    forms = _fold_cases(vectors.keys().first(limit or len(vectors)).as_strings()[:])
    representatives = np.arange(len(forms))
    for row in compress(range(len(forms)), map(rows_of_form.__contains__, forms)):
        rows_of_form[forms[row]].append(row)
        representatives[row] = rows_of_form[forms[row]][0]
    row_of_word = {word: min(rows_of_form[form], default=-1) for word, form in form_of_word.items()}
    rows = np.fromiter(map(row_of_word.__getitem__, words), np.int64, len(words))
    variants = {group[0]: group for group in rows_of_form.values() if group}
    return WordMatches(rows, variants, representatives)


def _whole_token(vectors: Vectors, word: str) -> str:
    """Return the one token that a static model makes of a word after a space, or "" for several.

    A BPE model's token for the word "king" is "▁king", whereas its key "king" ends other words.
    """
    n_before = len(vectors.tokenize("a"))
    tokens = vectors.tokenize(f"a {word}")[n_before:]
    if not tokens or " " in word:  # It may still match a key in another case, or an added phrase.
        return word
    return str(tokens[0]) if len(tokens) == 1 else ""


def to_frame(records: list[dict[str, Any]]) -> "pandas.DataFrame":
    """Return reports as a table, with each interval as two columns. A missing figure is NaN."""
    import pandas

    frame = pandas.DataFrame(records)
    place = frame.columns.get_loc("interval")
    intervals = np.array([bounds or (np.nan, np.nan) for bounds in frame.pop("interval")])
    frame.insert(place, "high", intervals[:, 1])
    frame.insert(place, "low", intervals[:, 0])
    return frame.astype({"accuracy": float} if "accuracy" in frame else {})


def _fold_cases(words: list[Any]) -> list[str]:
    """Return `_fold_case` of each word, in one call for all unless a word holds a line end."""
    forms = _fold_case("\n".join(words)).split("\n")
    return forms if len(forms) == len(words) else list(map(_fold_case, words))


def _fold_case(word: str) -> str:
    """Return a form that words share if they differ only in case, or in Unicode form."""
    if word.isascii():
        return word.upper()
    return normalize("NFC", normalize("NFC", word).upper()).replace("İ", "I")
