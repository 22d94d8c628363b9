"""Turns lines into word ids, on several threads."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.text.encoder import Encoder, Tokens, renumber
from fastvec.core.keys import unpack
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.threads import map_threads, run_threads
from fastvec.io.spill_array import SpillArray
from fastvec.text.encoded_text import MAX_IDS_IN_MEMORY, EncodedText
from fastvec.text.phrases.phrase_set import join_passes
from fastvec.text.sources.reading import Block, undecodable
from fastvec.text.tokenizer import Tokenizer
from fastvec.text.vocabulary import Vocabulary
from fastvec.text.word_counts import PackedCounts, merge_encoders, sort_by_count

BATCH_TOKENS = 1 << 17
FEW_LINES = 64
LITTLE_TEXT = 8000  # characters or tokens
PLAIN_LINES = (str, list, tuple)

Batch = Block | list[str] | Tokens


def encode(
    lines: Iterable[Any],
    tokenizer: Tokenizer,
    n_threads: int,
    *,
    encoding: str = "utf-8",
    keep_empty_lines: bool = False,
    progress: Progress = False,
) -> EncodedText:
    """Encode strings, token sequences and `Block`s. Each thread numbers words its own way first.

    Any phrases of the tokenizer are joined.
    """
    encoders = [Encoder() for _ in range(n_threads)]
    found: set[type] = set()  # kinds of token, and Block for any text that was split natively

    def work(encoder: Encoder, batch: Batch) -> tuple[Encoder, NDArray[np.int32]]:
        if isinstance(batch, Tokens):
            found.update({str} if batch.has_strings else (), {int} if batch.has_integers else ())
            return encoder, encoder.encode_tokens(batch)
        ids = _encode_text(encoder, batch, tokenizer)
        if (ids >= 0).any():
            found.update({str, Block} if tokenizer.splits_natively else {str})
        return encoder, ids

    pieces = []
    with (
        _naming_surrogates(),
        SpillArray(np.int32, MAX_IDS_IN_MEMORY) as spool,
        progress_bar(progress, "reading", None, "words") as bar,
        map_threads(work, _batches(lines, tokenizer, encoding), encoders) as results,
    ):
        for encoder, ids in results:
            pieces.append((encoder, spool.size, spool.size + len(ids)))
            spool.append(ids)
            bar.update(len(ids))
        ids = spool.array()
    if {str, int} <= found:
        raise TypeError("tokens must be all strings or all integers, but this source has both")

    vocabulary, new_ids = _merge(encoders, tokenizer, int in found)
    parts = [(ids[start:stop], new_ids[encoder]) for encoder, start, stop in pieces]
    n_kept = _renumber(ids, parts, keep_empty_lines, n_threads if len(ids) > BATCH_TOKENS else 1)
    text = EncodedText(ids[:n_kept], vocabulary, Block in found)
    return join_passes(text, tokenizer.phrases, n_threads)


def check_texts(texts: Any) -> None:
    """Refuse what would be taken for texts only by mistake, such as the names of its columns."""
    if hasattr(texts, "columns"):
        raise TypeError("expected texts; got a table, so pick its column of text")
    if isinstance(texts, Mapping | os.PathLike | bytes) or hasattr(texts, "n_tokens"):
        raise TypeError(
            f"expected texts; got a {type(texts).__name__}. Pass a list of texts, a "
            "dictionary's values(), or open(path) for a text on each line"
        )


def tokenize_few(lines: Any, tokenizer: Tokenizer) -> list[list[str]] | None:
    """Return the keys of each line, if there is too little text to pay for `encode`'s tables.

    The result is also None for whatever is odd, which `encode` converts or explains.
    """
    if type(lines) not in (list, tuple) or len(lines) > FEW_LINES:
        return None
    size = 0
    for line in lines:
        if type(line) not in PLAIN_LINES or (size := size + len(line)) > LITTLE_TEXT:
            return None
    try:
        return list(map(tokenizer.tokenize, lines))
    except (TypeError, UnicodeEncodeError):
        return None


@contextmanager
def _naming_surrogates() -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        if "surrogates" not in error.reason:
            raise
        raise ValueError(
            f"the text {error.object[max(0, error.start - 40) : error.end + 10]!r} holds half of a "
            "character; drop such halves with text.encode(errors='ignore').decode()"
        ) from None


def _batches(lines: Iterable[Any], tokenizer: Tokenizer, encoding: str) -> Iterator[Batch]:
    """Group lines in order. A caller's tokenizer runs here, on the caller's own thread."""
    most = tokenizer.splitter.batch_characters
    strings: list[str] = []
    tokens, size = Tokens(), 0
    for line in lines:
        if (kind := type(line)) is not list and kind is not str:
            if isinstance(line, Block):
                yield line
                continue
            line = _as_line(line, encoding, empty="" if strings else [])
            kind = str if isinstance(line, str) else list
        if kind is str and most:
            if not strings and len(tokens):
                yield tokens
                tokens = Tokens()
            strings.append(line)
            if (size := size + len(line) + 1) >= most:
                tokenizer.splitter.load()
                yield strings
                strings, size = [], 0
        else:
            if strings:
                yield strings
                strings, size = [], 0
            if tokens.add_line(tokenizer.split_line(line) if kind is str else line) >= BATCH_TOKENS:
                yield tokens
                tokens = Tokens()
    if strings or len(tokens):
        yield strings or tokens


def _as_line(line: Any, encoding: str, empty: Any) -> Any:
    line = line.as_py() if hasattr(line, "as_py") else line  # a cell of an Arrow column
    is_nan = isinstance(line, float | np.floating) and math.isnan(line)
    if line is None or is_nan or type(line).__name__ == "NAType":  # a table's empty cell
        return empty
    if isinstance(line, bytes | bytearray):
        try:
            return line.decode(encoding)
        except UnicodeError as error:
            raise undecodable("a line", error) from None
    if isinstance(line, Mapping):
        raise TypeError(f"the source holds records: pass field=, one of {list(line)!r:.200}")
    if isinstance(line, set | frozenset):  # whose order changes from one process to the next
        return sorted(line)
    if not isinstance(line, Iterable):
        raise TypeError(f"a line must be a string or a sequence of tokens; got {line!r:.60}")
    return line.tolist() if isinstance(line, np.ndarray) else line


def _encode_text(encoder: Encoder, batch: Block | list[str], tokenizer: Tokenizer) -> np.ndarray:
    if not isinstance(batch, Block):
        return tokenizer.encode_lines(encoder, batch)
    alphabet = tokenizer.splitter.alphabet
    assert alphabet is not None
    try:
        return encoder.encode_text(batch.data, alphabet, b"\n\r")
    except UnicodeDecodeError as error:
        raise undecodable(batch.name, error, batch.offset) from None


def _merge(
    encoders: list[Encoder], tokenizer: Tokenizer, integer: bool
) -> tuple[Vocabulary, dict[Encoder, NDArray[np.int32]]]:
    """Return the final keys and counts, and the final id of each encoder's ids (-1: dropped)."""
    vocabulary, merged_ids = merge_encoders(encoders)
    (text, offsets, counts), spelled_ids = _spelled(vocabulary, tokenizer, integer)
    if tokenizer.stop_words:
        counts = np.where(tokenizer.is_stop_word(text, offsets, integer), 0, counts)
    ranked, ranks = sort_by_count(PackedCounts(text, offsets, counts), integer=integer)
    final = ranks[spelled_ids]
    return ranked, {one: final[ids] for one, ids in zip(encoders, merged_ids, strict=True)}


def _spelled(
    vocabulary: PackedCounts, tokenizer: Tokenizer, integer: bool
) -> tuple[PackedCounts, np.ndarray]:
    """Return the keys that tokens are stored under, and each token's id there (-1: dropped)."""
    text, offsets, counts = vocabulary
    rows = (
        np.zeros(0, np.int64)
        if integer
        else tokenizer.stable_characters.keys_with_other_characters(text, offsets)
    )
    tokens = unpack(*key_table.gather(text, offsets[rows], offsets[rows + 1]))
    keys = list(map(tokenizer.spell, tokens))
    if keys == tokens:
        return vocabulary, np.arange(len(counts))
    # The empty key, which stands for what is no word, takes the first id and is then cut off.
    merged, unchanged = Encoder(), counts.copy()
    merged.add(*key_table.pack([""], False), np.ones(1, np.int64))
    unchanged[rows] = 0
    ids = merged.add(text, offsets, unchanged)
    ids[rows] = merged.add(*key_table.pack(keys, False), counts[rows])
    text, offsets, counts = merged.packed_counts()
    return PackedCounts(text, offsets[1:], counts[1:]), np.maximum(ids - 1, -1)


def _renumber(
    ids: NDArray[np.int32],
    parts: list[tuple[NDArray[np.int32], NDArray[np.int32]]],
    keep_empty_lines: bool,
    n_threads: int,
) -> int:
    """Give each part of a text its new ids, close the gaps, and return how many remain."""
    sizes = run_threads(lambda job: renumber(*job, keep_empty_lines), parts, n_threads)
    n_kept = 0
    for (part, _), size in zip(parts, sizes, strict=True):
        kept = part[:size]
        if not keep_empty_lines and size and kept[0] < 0 and (not n_kept or ids[n_kept - 1] < 0):
            kept = kept[1:]
        ids[n_kept : n_kept + len(kept)] = kept
        n_kept += len(kept)
    return n_kept
