"""Turns lines into word ids, on several threads."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.text.encoder import Encoder, TokenBatch
from fastvec.core.keys import SETS, unpack
from fastvec.core.memory import row_blocks
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.threads import reusing_threads, run_threads
from fastvec.io.spill_array import append_in_threads
from fastvec.io.tables.recognition import is_missing, is_table
from fastvec.text.encoded_text import MAX_IDS_IN_MEMORY, EncodedText, IdStore, renumber_text
from fastvec.text.sources.fields import FIELD_ADVICE
from fastvec.text.sources.reading import Block, UnreadBlock, block_buffer, decoding_error
from fastvec.text.sources.surrogates import explaining_surrogates
from fastvec.text.tokenizer import Tokenizer
from fastvec.text.vocabulary import Vocabulary
from fastvec.text.word_counts import MIN_PARALLEL_KEYS, PackedCounts, merge_encoders, sort_by_count

if TYPE_CHECKING:
    from fastvec.text.phrases.phrase_set import PhraseSet


BATCH_TOKENS = 1 << 17
# `tokenize_few` takes up to this many lines, with this many characters or tokens in all.
MAX_FEW_LINES = 64
MAX_FEW_SIZE = 8000
PLAIN_LINE_TYPES = (str, list, tuple)
MIXED_TOKENS = "tokens must be all strings or all integers, but this source has both"

Batch = Block | list[str] | TokenBatch
"""What one thread encodes at a time: part of a file, strings to split, or ready tokens."""


class _EncodedBatch(NamedTuple):
    """A batch as the ids that one thread's encoder gave it, and the kinds of token that it had."""

    encoder: Encoder
    ids: NDArray[np.int32]
    has_strings: bool
    has_integers: bool = False
    split_natively: bool = False


def encode(
    lines: Iterable[Any],
    tokenizer: Tokenizer,
    n_threads: int,
    *,
    encoding: str = "utf-8",
    keep_empty_lines: bool = False,
    progress: Progress = False,
) -> EncodedText:
    """Encode strings, token sequences or `Block`s, and join any phrases of the tokenizer.

    Each thread first numbers the words in its own way. The vocabularies are then merged and
    sorted, and the ids are renumbered. A line without tokens is a bare line end in the ids with
    `keep_empty_lines`, and is otherwise listed in `empty_documents`.
    """
    encoders = [Encoder() for _ in range(n_threads)]
    buffers: dict[Encoder, NDArray[np.uint8]] = defaultdict(block_buffer)
    all_ids = IdStore(MAX_IDS_IN_MEMORY)
    pieces: list[tuple[Encoder, slice]] = []
    has_strings = has_integers = split_natively = False

    def encode_batch(
        encoder: Encoder, batch: Batch | UnreadBlock
    ) -> tuple[list[np.ndarray], _EncodedBatch]:
        if isinstance(batch, UnreadBlock):
            if batch.descriptor.file_size > 2 * MAX_IDS_IN_MEMORY:
                all_ids.max_memory = 0  # The ids would most likely move to disk later.
            batch = Block(batch.read(buffers[encoder]), batch.name, batch.offset)
        encoded = _encode_batch(encoder, batch, tokenizer)
        return [encoded.ids], encoded

    def note_batch(batch: _EncodedBatch) -> None:
        nonlocal has_strings, has_integers, split_natively
        pieces.append((batch.encoder, slice(all_ids.size - len(batch.ids), all_ids.size)))
        bar.update(len(batch.ids))
        has_strings |= batch.has_strings
        has_integers |= batch.has_integers
        split_natively |= batch.split_natively

    with reusing_threads():
        with (
            explaining_surrogates(),
            all_ids,
            progress_bar(progress, "reading", None, "words") as bar,
        ):
            batches = _make_batches(lines, tokenizer, encoding)
            append_in_threads(encode_batch, batches, encoders, [all_ids], note_batch)
            ids = all_ids.array()
        if has_strings and has_integers:
            raise TypeError(MIXED_TOKENS)

        tokens, id_maps = merge_encoders(encoders)
        vocabulary, rows = build_vocabulary(
            tokens, tokenizer, integer=has_integers, n_threads=n_threads
        )
        n_mapping_threads = min(n_threads, 1 + len(rows) // MIN_PARALLEL_KEYS)
        row_maps = run_threads(rows.take, id_maps, n_mapping_threads)
        new_ids = dict(zip(encoders, row_maps, strict=True))
        text = renumber_text(
            ids,
            [(piece, new_ids[encoder]) for encoder, piece in pieces],
            vocabulary,
            keep_empty_lines=keep_empty_lines,
            n_threads=n_threads if len(ids) > BATCH_TOKENS else 1,
        )
    return join_passes(text._replace(split_natively=split_natively), tokenizer.phrases, n_threads)


def join_passes(text: EncodedText, passes: Iterable[PhraseSet], n_threads: int) -> EncodedText:
    """Return a text with the phrases of each pass joined in turn."""
    for phrases in passes:
        text = phrases.join(text, n_threads)
    return text


def build_vocabulary(
    tokens: PackedCounts, tokenizer: Tokenizer, *, integer: bool, n_threads: int = 1
) -> tuple[Vocabulary, NDArray[np.int32]]:
    """Spell the distinct tokens of a text, drop the stop words, and sort the rest by count.

    Return the vocabulary, and each token's row in it, or -1 if the token is dropped.
    """
    if integer:
        keys, key_ids = tokens, np.arange(len(tokens.counts))
    else:
        keys, key_ids = _spell_tokens(tokens, tokenizer, n_threads)
    if tokenizer.stop_words:
        is_stop_word = tokenizer.is_stop_word(keys.text, keys.offsets, integer)
        keys = keys._replace(counts=np.where(is_stop_word, 0, keys.counts))
    vocabulary, rows = sort_by_count(keys, integer=integer, n_threads=n_threads)
    return vocabulary, rows[key_ids]


def check_texts(texts: object) -> None:
    """Refuse an iterable whose items are no texts, such as a table, which gives column names."""
    if is_table(texts):
        raise TypeError("expected texts; got a table, so pick its column of text")
    if isinstance(texts, Mapping | os.PathLike | bytes):
        raise TypeError(
            f"expected texts; got a {type(texts).__name__}. Pass a list of texts, a "
            "dictionary's values(), or open(path) for a text on each line"
        )


def tokenize_few(lines: Any, tokenizer: Tokenizer) -> list[list[str]] | None:
    """Return the keys of each line, if there is too little text to pay for `encode`'s tables.

    This serves single queries. The result is None for more text, and for any unusual input, which
    `encode` converts or explains.
    """
    if type(lines) not in (list, tuple) or len(lines) > MAX_FEW_LINES:
        return None
    size = 0
    for line in lines:
        if type(line) not in PLAIN_LINE_TYPES:
            return None
        size += len(line)
        if size > MAX_FEW_SIZE:
            return None
    try:
        return list(map(tokenizer.tokenize, lines))
    except (TypeError, UnicodeEncodeError):
        return None


def _make_batches(
    lines: Iterable[Any], tokenizer: Tokenizer, encoding: str
) -> Iterator[Batch | UnreadBlock]:
    """Group lines into batches, in order. A user's tokenizer runs here, on the calling thread.

    Strings and ready tokens go into different batches, and at most one of the two is open.
    """
    batch_characters = tokenizer.splitter.batch_characters
    strings: list[str] = []
    n_characters = 0
    tokens = TokenBatch()
    for line in lines:
        kind = type(line)
        if kind is not list and kind is not str:
            if isinstance(line, Block | UnreadBlock):
                yield line
                continue
            line = convert_line(line, encoding, empty="" if strings else [])
            kind = str if isinstance(line, str) else list
        if kind is str and batch_characters:
            if not strings and len(tokens):
                yield tokens
                tokens = TokenBatch()
            strings.append(line)
            n_characters += len(line) + 1
            if n_characters >= batch_characters:
                tokenizer.splitter.load()
                yield strings
                strings = []
                n_characters = 0
        else:
            if strings:
                yield strings
                strings = []
                n_characters = 0
            if tokens.add_line(tokenizer.split_line(line) if kind is str else line) >= BATCH_TOKENS:
                yield tokens
                tokens = TokenBatch()
    if strings or len(tokens):
        yield strings or tokens


def split_listed_texts(lines: Iterable[Any], tokenizer: Tokenizer, encoding: str) -> Iterator[Any]:
    """Make each list of strings one line for the tokenizer to split, in place of ready tokens."""
    for line in lines:
        if type(line) is not str and not isinstance(line, Block | UnreadBlock):
            line = convert_line(line, encoding, empty="")
        if isinstance(line, str | Block | UnreadBlock):
            yield line
            continue
        texts = [text for text in line if not is_missing(text)]
        if not all(isinstance(text, str) for text in texts):
            yield texts
        elif tokenizer.splitter.batch_characters:
            yield " ".join(texts)
        else:  # A user's function may not split at spaces.
            yield [token for text in texts for token in tokenizer.split_line(text)]


def convert_line(line: Any, encoding: str, empty: Sequence[str]) -> Iterable[Any]:
    """Return a line of any other type as a string or as tokens. A missing value gives `empty`.

    The caller picks `empty` so that the batch that is open can go on.
    """
    line = line.as_py() if hasattr(line, "as_py") else line  # a cell of an Arrow column
    if is_missing(line):
        return empty
    if isinstance(line, bytes | bytearray):
        try:
            return line.decode(encoding)
        except UnicodeError as error:
            raise decoding_error("a line", error) from None
    if isinstance(line, Mapping):
        raise TypeError(f"the source holds records of {list(line)!r:.200}; {FIELD_ADVICE}")
    if is_table(line):  # Iterating over a DataFrame would give the names of its columns.
        raise TypeError(f"the source holds tables; {FIELD_ADVICE}")
    if isinstance(line, SETS):
        return sorted(line)
    if not isinstance(line, Iterable):
        raise TypeError(f"a line must be a string or a sequence of tokens; got {line!r:.60}")
    return line.tolist() if isinstance(line, np.ndarray) else line


def _encode_batch(encoder: Encoder, batch: Batch, tokenizer: Tokenizer) -> _EncodedBatch:
    """Split a batch unless it holds ready tokens, and count the tokens in `encoder`."""
    if isinstance(batch, TokenBatch):
        ids = encoder.encode_tokens(batch)
        return _EncodedBatch(encoder, ids, batch.has_strings, batch.has_integers)
    if isinstance(batch, Block):
        assert tokenizer.splitter.alphabet is not None  # Files come as blocks only in that case.
        try:
            ids = encoder.encode_text(batch.data, tokenizer.splitter.alphabet, b"\n\r")
        except UnicodeDecodeError as error:
            raise decoding_error(batch.name, error, batch.offset) from None
    else:
        ids = tokenizer.encode_lines(encoder, batch)
    has_tokens = bool(ids.max(initial=-1) >= 0)
    return _EncodedBatch(
        encoder, ids, has_tokens, split_natively=has_tokens and tokenizer.splits_natively
    )


def _spell_tokens(
    tokens: PackedCounts, tokenizer: Tokenizer, n_threads: int
) -> tuple[PackedCounts, np.ndarray]:
    """Return the keys that distinct tokens are stored under, and each token's id among them.

    Tokens that get the same key, such as "The" and "the" when lowered, have their counts summed. A
    token that is no word gets the id -1.
    """
    text, offsets, counts = tokens
    find_unstable = tokenizer.stable_characters.keys_with_other_characters
    found = run_threads(
        lambda rows: rows.start + find_unstable(text, offsets[rows.start : rows.stop + 1]),
        row_blocks(len(counts), 1, MIN_PARALLEL_KEYS) or [slice(0, 0)],
        n_threads,
    )
    unstable = np.concatenate(found)
    as_written = unpack(*key_table.gather(text, offsets[unstable], offsets[unstable + 1]))
    respelled = list(map(tokenizer.spell, as_written))
    if respelled == as_written:
        return tokens, np.arange(len(counts))
    # The empty key, which `spell` gives for what is no word, takes the id 0 and is then cut off.
    merged = Encoder()
    merged.add(*key_table.pack([""], False), np.ones(1, np.int64))
    stable_counts = counts.copy()
    stable_counts[unstable] = 0
    ids = merged.add(text, offsets, stable_counts)
    ids[unstable] = merged.add(*key_table.pack(respelled, False), counts[unstable])
    text, offsets, counts = merged.packed_counts()
    return PackedCounts(text, offsets[1:], counts[1:]), np.maximum(ids - 1, -1)
