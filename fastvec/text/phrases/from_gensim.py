"""Turns the counts or scores of gensim's `Phrases` into phrases that are joined as gensim joins.

gensim keeps a pair only as its joined spelling, and scores it when it meets the pair. A spelling
such as `a_b_c` may be met as `a_b` and `c`, or as `a` and `b_c`, so each such split is scored.
"""

import unicodedata
import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.core.state import State
from fastvec.io.formats.gensim.phrases import GensimPhrases
from fastvec.text.phrases.collocations import ScoredPhrases
from fastvec.text.phrases.phrase_set import PhraseSet

SCORINGS = {"default": "count", "npmi": "npmi"}
# The splits of one spelling grow as the square of its length, so their characters are limited.
MAX_SPLIT_CHARACTERS = 1 << 26
MAX_SPLIT_EXPANSION = 64  # further characters for each byte of the spellings
SPLIT_COST = 32  # characters that stand for the objects of one split

Split = tuple[int, str, str, str]  # a key's row, its first word, what is between, its last word


def convert_options(saved: GensimPhrases) -> State:
    """Return the options of `Phrases` that say the same."""
    options = {
        "min_count": max(1, saved.min_count),
        "connector_words": sorted(saved.connectors) or None,
        "delimiter": saved.delimiter,
    }
    if saved.scoring in SCORINGS:
        return options | {"scoring": SCORINGS[saved.scoring], "threshold": saved.threshold}
    if not saved.is_frozen:
        raise ValueError(
            f"its scores come from the function {saved.scoring!r:.100}, which is not run; "
            "call freeze() in gensim, and save the result"
        )
    warnings.warn(
        f"gensim's scoring={saved.scoring!r:.100} does not carry over: the saved phrases are "
        "joined as before, but a new fit would use the default scoring and threshold",
        stacklevel=2,
    )
    return options


def convert_phrases(saved: GensimPhrases) -> tuple[PhraseSet, ScoredPhrases]:
    """Return the phrases that score above the threshold, hashed and spelled out."""
    keys = saved.keys
    if not isinstance(keys, Keys):
        splits = [
            (row, first, saved.delimiter.join(["", *between, ""]), last)
            for row, (first, *between, last) in enumerate(keys)
        ]
        scores = saved.numbers
    elif saved.is_frozen:
        splits = list(_splits(saved, keys, np.flatnonzero(saved.numbers > saved.threshold)))
        scores = saved.numbers[[row for row, *_ in splits]]
    else:
        splits = list(_splits(saved, keys, np.flatnonzero(saved.numbers >= saved.min_count)))
        scores = _score(saved, keys, splits)
    passing = np.flatnonzero(scores > saved.threshold)
    order = passing[np.argsort(-scores[passing], kind="stable")]

    # Text is put in NFC before its phrases are joined.
    parts = [list(map(_to_nfc, splits[i][1:])) for i in order.tolist()]
    text, offsets = key_table.pack(list(map("".join, parts)), False)
    end_words = [word for first, _, last in parts for word in (first, last)]
    end_lengths = np.diff(key_table.pack(end_words, False)[1]).astype(np.int32).reshape(-1, 2)
    connectors = tuple(sorted(set(map(_to_nfc, saved.connectors))))
    phrases = PhraseSet.from_spellings(text, offsets, end_lengths, connectors, saved.delimiter)
    return phrases, ScoredPhrases(Keys(text, offsets), scores[order])


def _to_nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _splits(saved: GensimPhrases, keys: Keys, rows: NDArray[np.int64]) -> Iterator[Split]:
    """Yield each way to read some keys as two words with only connectors between them."""
    delimiter = saved.delimiter
    connectors = set(saved.connectors)
    connector_lengths = set(map(len, connectors))
    budget = MAX_SPLIT_CHARACTERS + MAX_SPLIT_EXPANSION * len(keys.text)
    for row, key in zip(rows.tolist(), map(str, keys.at(rows)), strict=True):
        stop = 0  # of the first word
        while 0 < (stop := key.find(delimiter, stop + 1)) < len(key):
            starts = {stop + len(delimiter)}  # of the last word
            while starts:
                starts.remove(start := min(starts))
                budget -= SPLIT_COST + len(key) + len(connector_lengths)
                if budget < 0:
                    raise ValueError(f"its phrases, such as {key!r:.40}, split in too many ways")
                first, last = key[:stop], key[start:]
                if last and first not in connectors and last not in connectors:
                    yield row, first, key[stop:start], last
                for length in connector_lengths:
                    if (
                        length
                        and last[:length] in connectors
                        and last.startswith(delimiter, length)
                    ):
                        starts.add(start + length + len(delimiter))


def _score(saved: GensimPhrases, keys: Keys, splits: list[Split]) -> NDArray[np.float64]:
    """Return each split's score by gensim's own arithmetic, or -inf if a word is unknown."""
    counts = np.append(saved.numbers, [0])  # An unknown word has the row -1.
    n_pair = counts[[row for row, *_ in splits]]
    n_first = counts[keys.find([first for _, first, _, _ in splits])]
    n_last = counts[keys.find([last for *_, last in splits])]
    with np.errstate(all="ignore"):
        if saved.scoring == "npmi":
            p_pair, p_first, p_last = (n / saved.n_tokens for n in (n_pair, n_first, n_last))
            scores = np.log(p_pair / (p_first * p_last)) / -np.log(p_pair)
        else:
            scores = (n_pair - saved.min_count) / (n_first * n_last) * len(keys)
    return np.where((n_first > 0) & (n_last > 0), scores, -np.inf)
