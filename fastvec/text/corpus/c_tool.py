"""Text and vocabulary files as the word2vec C tool reads them: as bytes, in any encoding.

Only spaces, tabs and line feeds separate words, and nothing is normalised.
"""

import codecs
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import chain, repeat
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.text.alphabet import Alphabet, Kind
from fastvec._native.text.encoder import Encoder
from fastvec.core.keys import Keys
from fastvec.core.memory import row_blocks
from fastvec.core.patterns import lazy_pattern
from fastvec.core.progress import Progress, progress_bar
from fastvec.io.files import open_members, open_single
from fastvec.io.spill_array import SpillArray
from fastvec.text.corpus.corpus import Corpus
from fastvec.text.encoded_text import LINE_END, MAX_IDS_IN_MEMORY, renumber_text
from fastvec.text.sources.reading import BLOCK_BYTES, cut_blocks
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER
from fastvec.text.vocabulary import Vocabulary

END_OF_LINE = b"</s>"  # the word that stands for a line feed
MAX_WORD_BYTES = 98  # The C tool cuts a longer word off.
ALPHABET = Alphabet(lambda character: Kind.SPACE if character in " \t" else Kind.LETTER)
VOCABULARY_LINE = lazy_pattern(rb"[ \t]*([^ \t]+)[ \t]+([0-9]{1,18})[ \t]*")


class RawText(NamedTuple):
    """A text in which each distinct token has a number, in the order of first appearance.

    Attributes:
        ids: the tokens' numbers, with `LINE_END` after each line.
        words: the word that the C tool makes of each distinct token. Cut tokens may share one.
        counts: how often each word occurs, and how many line feeds there are, as `END_OF_LINE`.
    """

    ids: NDArray[np.int32]
    words: list[bytes]
    counts: Counter[bytes]


def read_text(paths: list[str], progress: Progress) -> RawText:
    """Read text files. One encoder does all the work, so that it sees the words in order."""
    encoder = Encoder()
    n_line_feeds = 0

    def read_pieces(file: IO[bytes]) -> Iterator[bytes]:
        nonlocal n_line_feeds
        while piece := file.read(BLOCK_BYTES):
            n_line_feeds += int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n")))
            if piece := piece.replace(b"\r", b""):
                yield piece

    with (
        SpillArray(np.int32, MAX_IDS_IN_MEMORY) as all_ids,
        progress_bar(progress, "reading", None, "words") as bar,
    ):
        for name, file in chain.from_iterable(map(open_members, paths)):
            for block in cut_blocks(name, read_pieces(file)):
                ids = encoder.encode_text(block.data, ALPHABET, b"\n", is_raw=True)
                all_ids.append(ids)
                bar.update(len(ids))
        text, offsets, token_counts = encoder.packed_counts()
        words = _to_words(text, offsets)
        word_counts = Counter(dict(zip(words, token_counts.tolist(), strict=True)))
        if len(word_counts) < len(words):  # Some tokens were cut to the same word.
            word_counts = Counter()
            for word, count in zip(words, token_counts.tolist(), strict=True):
                word_counts[word] += count
        word_counts[END_OF_LINE] += n_line_feeds
        return RawText(all_ids.array(), words, word_counts)


def _to_words(text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> list[bytes]:
    """Return packed tokens as a list, cut as the C tool cuts them."""
    lines = np.insert(text, offsets[1:], ord("\n")).tobytes()
    tokens = lines.split(b"\n")[:-1]
    needs_cuts = b"\0" in lines or max(map(len, tokens), default=0) > MAX_WORD_BYTES
    return list(map(_cut_word, tokens)) if needs_cuts else tokens


def _cut_word(token: bytes) -> bytes:
    """Return what the C tool's buffer, which holds a C string, keeps of a token."""
    return token[:MAX_WORD_BYTES].partition(b"\0")[0]


def read_vocabulary(path: str) -> Counter[bytes]:
    """Read a file of `word count` lines."""
    counts: Counter[bytes] = Counter()
    with open_single(path) as (name, file):
        for number, line in enumerate(file, 1):
            line = line.replace(b"\r", b"").removesuffix(b"\n")
            if number == 1:
                line = line.removeprefix(codecs.BOM_UTF8)
            if not line.strip(b" \t"):
                continue
            if not (match := VOCABULARY_LINE.fullmatch(line)):
                raise ValueError(
                    f"line {number} of {name} is not a word and its count: {_to_key(line)!r:.80}"
                )
            counts[_cut_word(match[1])] += int(match[2])
    if not counts:
        raise ValueError(f"{name} holds no line with a word and its count")
    return counts


def sort_vocabulary(counts: Counter[bytes], min_count: int) -> dict[bytes, int]:
    """Return `END_OF_LINE`, and then the frequent words by falling count. Ties keep their order."""
    frequent = Counter({word: n for word, n in counts.items() if n >= min_count and word})
    return {END_OF_LINE: counts[END_OF_LINE]} | dict(frequent.most_common())


def to_keys(words: Iterable[bytes]) -> Keys:
    """Return keys that are written as exactly these bytes."""
    return Keys.of(list(map(_to_key, words)))


def _to_key(word: bytes) -> str:
    return word.decode(errors="surrogateescape")


def to_corpus(text: RawText, vocabulary: Container[bytes]) -> Corpus:
    """Return a text without the words that a vocabulary lacks. The text's ids are overwritten."""
    kept = Counter({word: n for word, n in text.counts.items() if word in vocabulary})
    del kept[END_OF_LINE]
    counts = dict(kept.most_common())
    if END_OF_LINE in text.words:  # Spelled out in the text, it ends a line too.
        marker = text.words.index(END_OF_LINE)
        for block in row_blocks(len(text.ids), 1):
            np.putmask(text.ids[block], text.ids[block] == marker, LINE_END)
    row_of_word = {word: row for row, word in enumerate(counts)}
    rows = np.fromiter(map(row_of_word.get, text.words, repeat(-1)), np.int32)
    words = Vocabulary(to_keys(counts), np.array(list(counts.values()), np.int64))
    encoded = renumber_text(text.ids, [(slice(0, len(text.ids)), rows)], words)
    return Corpus._of(encoded, UNKNOWN_TOKENIZER)
