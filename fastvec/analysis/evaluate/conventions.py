"""What both evaluations share: their options, and how a test set's words are matched to keys."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.core.unicode import normalize
from fastvec.core.validation import check_integer
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    import pandas

DEFAULT_LIMIT = 300_000  # gensim's
LINE_END = ord("\n")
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
    representatives: NDArray[np.int64]  # for each candidate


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
    distinct = list(dict.fromkeys(words))
    forms = [str(key or "") for key in vectors.word_keys(distinct)]
    candidates = vectors.keys().first(limit or len(vectors)).as_strings()
    if fold_case:
        forms = _fold_cases(forms)
        candidates = _fold_keys(candidates)
    found = candidates.find(forms)
    row_of_word = dict(zip(distinct, found.tolist(), strict=True))
    rows = np.fromiter(map(row_of_word.__getitem__, words), np.int64, len(words))

    repeats = candidates.repeats
    representatives = np.arange(len(candidates))
    representatives[repeats] = candidates.find(candidates.take(repeats))
    variants = {row: [row] for row in found[found >= 0].tolist()}
    for row, representative in zip(
        repeats.tolist(), representatives[repeats].tolist(), strict=True
    ):
        if representative in variants:
            variants[representative].append(row)
    return WordMatches(rows, variants, representatives)


def to_frame(records: list[dict[str, Any]]) -> "pandas.DataFrame":
    """Return reports as a table, with each interval as two columns. A missing figure is NaN."""
    import pandas

    frame = pandas.DataFrame(records)
    place = frame.columns.get_loc("interval")
    intervals = np.array([bounds or (np.nan, np.nan) for bounds in frame.pop("interval")])
    frame.insert(place, "high", intervals[:, 1])
    frame.insert(place, "low", intervals[:, 0])
    return frame.astype({"accuracy": float} if "accuracy" in frame else {})


def _fold_keys(keys: Keys) -> Keys:
    """Do as `_fold_cases`, with no object for each key. Later variants become `repeats`."""
    keys.check()
    lines = np.insert(keys.text[: keys.offsets[-1]], keys.offsets[1:], LINE_END).tobytes()
    text = _fold_case(lines.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    codes = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(codes == LINE_END)
    if len(ends) != len(keys):
        return Keys(*key_table.pack(_fold_cases(keys[:]), False))
    return Keys(*key_table.gather(codes, np.append([0], ends + 1)[:-1], ends))


def _fold_cases(words: list[Any]) -> list[str]:
    """Return `_fold_case` of each word, in one call for all unless a word holds a line end."""
    forms = _fold_case("\n".join(words)).split("\n")
    return forms if len(forms) == len(words) else list(map(_fold_case, words))


def _fold_case(word: str) -> str:
    """Return a form that words share if they differ only in case, or in Unicode form."""
    if word.isascii():
        return word.upper()
    return normalize("NFC", normalize("NFC", word).upper()).replace("İ", "I")
