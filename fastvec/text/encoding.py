"""Turns lines into word ids, on several threads."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native import keytable
from fastvec._native.encoder import Encoder, Tokens, renumber
from fastvec.core.keys import Keys
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.spool import Spool
from fastvec.core.threads import map_threads
from fastvec.text.joining import join_passes
from fastvec.text.sources import BLOCK_BYTES, Block, undecodable
from fastvec.text.tokenizer import Tokenizer
from fastvec.text.vocabulary import MAX_MEMORY, Encoded, merge, ranked

BATCH_TOKENS = 1 << 17
BETWEEN_STRINGS = b"\xff"  # in no UTF-8, so a string's own line breaks can stay mere spaces

Batch = Block | list[str] | Tokens


def encode(
    lines: Iterable[Any],
    tokenizer: Tokenizer,
    n_threads: int,
    *,
    encoding: str = "utf-8",
    keep_empty_lines: bool = False,
    progress: Progress = False,
) -> Encoded:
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
            found.update({str, Block})
        return encoder, ids

    pieces = []
    with (
        _naming_surrogates(),
        Spool(np.int32, MAX_MEMORY) as spool,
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

    keys, counts, new_ids = _merge(encoders, tokenizer, int in found)
    n_kept = 0
    for encoder, start, stop in pieces:
        n_kept = renumber(ids, start, stop, n_kept, new_ids[encoder], keep_empty_lines)
    text = Encoded(ids[:n_kept], keys, counts, Block in found)
    return join_passes(text, tokenizer.phrases, n_threads)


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
    native = tokenizer.alphabet is not None
    strings: list[str] = []
    tokens, size = Tokens(), 0
    for line in lines:
        if type(line) is not list and type(line) is not str:
            if isinstance(line, Block):
                yield line
                continue
            line = _as_line(line, encoding)
        if isinstance(line, str) and native:
            if len(tokens):
                yield tokens
                tokens = Tokens()
            strings.append(line)
            size += len(line) + 1
        else:
            if strings:
                yield strings
                strings, size = [], 0
            tokens.add_line(tokenizer.split_line(line) if isinstance(line, str) else line)
        if size >= BLOCK_BYTES or len(tokens) >= BATCH_TOKENS:
            yield strings or tokens
            strings, tokens, size = [], Tokens(), 0
    if strings or len(tokens):
        yield strings or tokens


def _as_line(line: Any, encoding: str) -> Any:
    if line is None or (isinstance(line, float) and math.isnan(line)):  # a table's empty cell
        return []
    if isinstance(line, bytes):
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
    alphabet = tokenizer.alphabet
    assert alphabet is not None
    if not isinstance(batch, Block):
        text = BETWEEN_STRINGS.join([*map(str.encode, batch), b""])
        return encoder.encode_text(text, alphabet, BETWEEN_STRINGS)
    try:
        return encoder.encode_text(batch.data, alphabet, b"\n\r")
    except UnicodeDecodeError as error:
        raise undecodable(batch.name, error, batch.offset) from None


def _merge(
    encoders: list[Encoder], tokenizer: Tokenizer, integer: bool
) -> tuple[Keys, NDArray[np.int64], dict[Encoder, NDArray[np.int32]]]:
    """Return the final keys and counts, and the final id of each encoder's ids (-1: dropped)."""
    (text, offsets, counts), merged_ids = merge(encoders)
    spelled_ids: np.ndarray = np.arange(len(counts))
    if not (tokenizer.keeps_ascii and (integer or text.max(initial=0) < 0x80)):
        spelled = tokenizer.spell(Keys(text, offsets, integer)[:])
        counts = counts * np.fromiter((key is not None for key in spelled), bool, len(counts))
        spelled = [(0 if integer else "") if key is None else key for key in spelled]
        merged = Encoder()
        spelled_ids = merged.add(*keytable.pack(spelled, integer), counts)
        text, offsets, counts = merged.vocabulary()
    keys, counts, ranks = ranked(text, offsets, counts, integer)
    final = [ranks[spelled_ids[ids]] for ids in merged_ids]
    return keys, counts, dict(zip(encoders, final, strict=True))
