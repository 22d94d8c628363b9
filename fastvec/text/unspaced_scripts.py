"""Noticing text in a script without spaces, such as Chinese or Thai, that was never segmented.

A token is taken for a clause if it has more characters than the common words of its script.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.text.spelling import FIRST_RULES

USE_JIEBA = 'pass tokenizer="chinese"'
USE_ICU = 'pass tokenizer="icu"'
USE_SYLLABLES = 'pass tokenizer="words" for its syllables'
USE_OWN = "fastvec has no segmenter for that script, so pass your own as tokenizer="


class Script(NamedTuple):
    """A block of code points, each of three bytes in UTF-8, and the advice for its text."""

    name: str
    first: int
    last: int
    longest_common_word: int  # in code points, marks too
    advice: str
    has_vowel_marks: bool = True


SCRIPTS = [
    Script("Chinese", 0x3400, 0x9FFF, 4, USE_JIEBA, has_vowel_marks=False),
    Script("Japanese", 0x3041, 0x309F, 5, USE_ICU, has_vowel_marks=False),  # hiragana
    Script("Japanese", 0x30A1, 0x30FF, 12, USE_ICU, has_vowel_marks=False),  # katakana
    Script("Japanese", 0xFF66, 0xFF9F, 15, USE_ICU, has_vowel_marks=False),  # half-width
    Script("Thai", 0x0E01, 0x0E7F, 12, USE_ICU),
    Script("Lao", 0x0E81, 0x0EFF, 12, USE_ICU),
    Script("Burmese", 0x1000, 0x109F, 15, USE_ICU),
    Script("Khmer", 0x1780, 0x17FF, 15, USE_ICU),
    Script("Tibetan", 0x0F00, 0x0FFF, 20, USE_SYLLABLES),
    Script("Tai Le", 0x1950, 0x197F, 15, USE_OWN, has_vowel_marks=False),
    Script("New Tai Lue", 0x1980, 0x19DF, 15, USE_OWN, has_vowel_marks=False),
    Script("Tai Tham", 0x1A20, 0x1AAF, 20, USE_OWN),
    Script("Balinese", 0x1B00, 0x1B7F, 20, USE_OWN),
    Script("Yi", 0xA000, 0xA48F, 6, USE_OWN, has_vowel_marks=False),
    Script("Javanese", 0xA980, 0xA9DF, 20, USE_OWN),
    Script("Tai Viet", 0xAA80, 0xAADF, 15, USE_OWN),
]
HAN = 0  # its place in `SCRIPTS`
NO_SCRIPT = len(SCRIPTS)
WORD_WEIGHT = 60  # Every `longest_common_word` divides this number.
MIN_CLAUSE_BYTES = 3 * (1 + min(script.longest_common_word for script in SCRIPTS))
MIN_OTHER_SHARE = 0.15  # Han beside this share of other such scripts, as of kana, is not Chinese.

Weights = NDArray[np.uint8]
"""For each of `SCRIPTS`, and then for `NO_SCRIPT`: what a character adds to a token's weight."""

ALL_WEIGHTS: Weights = np.array(
    [*(WORD_WEIGHT // script.longest_common_word for script in SCRIPTS), 0], np.uint8
)
SCRIPT_OF_CODE = np.full(1 << 16, NO_SCRIPT, np.uint8)
for _number, _script in enumerate(SCRIPTS):
    SCRIPT_OF_CODE[_script.first : _script.last + 1] = _number


def find_scripts(text: NDArray[np.uint8]) -> tuple[NDArray[np.intp], NDArray[np.uint8]]:
    """Return where each character of three bytes starts in UTF-8, and the number of its script."""
    starts = np.flatnonzero(text[:-2] >= 0xE0)
    starts = starts[text[starts] < 0xF0]
    codes = text[starts].astype(np.uint16) << 12
    codes |= (text[starts + 1] & 0x3F).astype(np.uint16) << 6
    codes |= text[starts + 2] & 0x3F
    return starts, SCRIPT_OF_CODE[codes]


def count_scripts(text: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Return how many characters of each of `SCRIPTS` a text in UTF-8 has."""
    return np.bincount(find_scripts(text)[1], minlength=NO_SCRIPT + 1)[:NO_SCRIPT]


def weights_for_model(counts: NDArray[np.intp], rules_version: int) -> Weights:
    """Return weights for only the scripts that `count_scripts` found in a model's vocabulary.

    Text in any other script is merely unknown to the model. The first rules knew only Han.
    """
    weights = np.where(np.append(counts, [0]) > 0, ALL_WEIGHTS, 0).astype(np.uint8)
    if rules_version == FIRST_RULES:
        weights[HAN + 1 :] = 0
    return weights


def may_be_clause(token: str) -> bool:
    """Return False if a token is surely too short to be a clause, as a quick first test."""
    return len(token) > SCRIPTS[HAN].longest_common_word and not token.isascii()


def are_clauses(
    text: NDArray[np.uint8], starts: np.ndarray, stops: np.ndarray, weights: Weights
) -> NDArray[np.bool_]:
    """Return whether each piece `text[starts[i]:stops[i]]` is too long to be one word."""
    positions, scripts = find_scripts(text)
    weight_before = np.zeros(len(text) + 1, np.uint32)  # Differences survive an overflow.
    weight_before[positions + 1] = weights[scripts]
    np.cumsum(weight_before, out=weight_before)
    return weight_before[stops] - weight_before[starts] > WORD_WEIGHT


def unsegmented_error(clauses: list[str]) -> ValueError:
    """Return the error that names the script of a sample of clauses, and its segmenter."""
    counts = np.array([count_scripts(_to_utf8(clause)) for clause in clauses])
    totals = counts.sum(axis=0)
    if totals[HAN] < (1 - MIN_OTHER_SHARE) * totals.sum():
        totals[HAN] = 0
    number = int(totals.argmax())
    script = SCRIPTS[number]
    example = clauses[int((counts[:, number] > 0).argmax())]
    return ValueError(
        f"the text is mostly unsegmented {script.name}, such as {example[:20]!r}; {script.advice} "
        "(the function str.split, as a tokenizer, keeps these tokens whole)"
    )


def _to_utf8(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(), np.uint8)


def sample_rows(rows: np.ndarray, size: int = 200) -> np.ndarray:
    """Return about `size` evenly spread rows, which are enough to tell the script of a text."""
    return rows[:: 1 + len(rows) // size]


def find_clauses(
    keys: Keys,
    counts: NDArray[np.int64],
    unknown: NDArray[np.bool_] | bool = True,
    weights: Weights = ALL_WEIGHTS,
) -> list[str]:
    """Return a sample of the keys that are too long to be words, if they hold most of a text.

    Only the keys that `unknown` marks can count as such.
    """
    lengths = np.diff(keys.offsets)
    sizes = lengths * counts
    if keys.integer or sizes @ (lengths >= MIN_CLAUSE_BYTES) <= sizes.sum() / 2:
        return []
    is_clause = are_clauses(keys.text, keys.offsets[:-1], keys.offsets[1:], weights) & unknown
    if sizes[is_clause].sum() <= sizes.sum() / 2:
        return []
    return [str(key) for key in keys.at(sample_rows(np.flatnonzero(is_clause)))]


def check_segmented(
    keys: Keys,
    counts: NDArray[np.int64],
    unknown: NDArray[np.bool_] | bool = True,
    weights: Weights = ALL_WEIGHTS,
) -> None:
    """Refuse a text in which `find_clauses` finds any."""
    if clauses := find_clauses(keys, counts, unknown, weights):
        raise unsegmented_error(clauses)
