"""Text that the workers of a Dask cluster read, encode and keep."""

from __future__ import annotations

import dataclasses
import os
import zlib
from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.text.encoder import Encoder
from fastvec.core.logging import log_info
from fastvec.core.memory import row_blocks
from fastvec.core.progress import Progress, progress_bar
from fastvec.distributed.cluster import Cluster
from fastvec.distributed.tree_reduce import tree_reduce
from fastvec.io.paths import is_url
from fastvec.text.encoded_text import EncodedText, map_ids
from fastvec.text.encoding import MIXED_TOKENS, encode, split_listed_texts
from fastvec.text.sources.fields import Field
from fastvec.text.sources.file_splits import FileSplit, split_files
from fastvec.text.sources.reading import FileName, find_files, read_source
from fastvec.text.splitters import Splitter, UnknownSplitter
from fastvec.text.tokenizer import Tokenizer
from fastvec.text.word_counts import PackedCounts, sort_by_count

if TYPE_CHECKING:
    from distributed import Client, Future

NO_IDS = np.zeros(0, np.int32)


@dataclasses.dataclass(frozen=True)
class Shards:
    """The ids of a text in order, as a future of whole lines for each worker.

    If a worker is lost, Dask computes its shard again.
    """

    cluster: Cluster
    futures: list[Future]
    n_ids: int

    def __len__(self) -> int:
        return self.n_ids

    @classmethod
    def scatter(cls, ids: NDArray[np.int32], client: Client) -> Shards:
        """Send ids from this process to the workers, in about equal shares."""
        cluster = Cluster(client)
        futures = [
            cluster.submit(np.asarray, _whole_lines(ids, start, stop), near=address)
            for address, (start, stop) in _equal_shares(len(ids), cluster).items()
        ]
        return cls(cluster, futures, len(ids))

    def map(self, function: Callable[..., object], *arguments: object) -> list[Future]:
        """Start `function(shard, *arguments)` for each shard."""
        return [self.cluster.submit(function, shard, *arguments) for shard in self.futures]

    def map_ids(self, new_ids: NDArray[np.int32]) -> Shards:
        """Return the shards with `new_ids[i]` in place of each word `i`."""
        table = self.cluster.submit(np.asarray, new_ids)
        return dataclasses.replace(self, futures=self.map(map_ids, table))

    def checksum(self) -> int:
        """Return the sum of each id times its position, which does not depend on the shards."""
        total = start = 0
        for length, plain_sum, weighted_sum in self.cluster.gather(self.map(_checksum_terms)):
            total += start * plain_sum + weighted_sum
            start += length
        return total % 2**63

    def gather(self) -> NDArray[np.int32]:
        """Fetch all ids to this process."""
        ids = np.concatenate(self.cluster.gather(self.futures))
        ids.flags.writeable = False
        return ids


class _Fingerprint(NamedTuple):
    """Tells whether a piece of text that was read again is the same as the first time."""

    n_ids: int
    crc: int


class _ReadOptions(NamedTuple):
    """What a worker needs to read a part of the source.

    The splitter travels as its class and fields. Its own pickle is made for keeping: it hashes a
    user dictionary, which slows segmenting, and may drop a function that Dask could send.
    """

    tokenizer: Tokenizer
    splitter_class: type[Splitter]
    splitter_fields: dict[str, object]
    encoding: str
    field: Field | None
    split_lists: bool


def read_shards(
    source: Any,
    tokenizer: Tokenizer,
    client: Client,
    progress: Progress,
    encoding: str = "utf-8",
    field: Field | None = None,
    split_lists: bool = False,
) -> tuple[Shards, EncodedText]:
    """Have the workers read files or a Dask bag. Return the ids, and the text without its ids.

    Each part is encoded with a vocabulary of its own. The vocabularies are merged in a tree, the
    pieces are renumbered, and their lines are shared out evenly. No ids pass through the client.
    """
    cluster = Cluster(client)
    splitter = tokenizer.splitter
    options = _ReadOptions(
        dataclasses.replace(tokenizer, splitter=UnknownSplitter()),
        type(splitter),
        {item.name: getattr(splitter, item.name) for item in dataclasses.fields(splitter)},
        encoding,
        field,
        split_lists,
    )
    can_split = field is None and tokenizer.splits_natively
    parts = _list_parts(source, cluster, encoding, can_split)
    pieces = [cluster.submit(_read_part, part, options) for part in parts]
    fingerprints: list[_Fingerprint] = []
    with progress_bar(progress, "reading", len(pieces), "parts") as bar:
        for future in [cluster.submit(_fingerprint, piece) for piece in pieces]:
            fingerprints += cluster.gather([future])
            bar.update(1)

    merged = tree_reduce(
        [cluster.submit(_without_ids, piece) for piece in pieces],
        lambda group: cluster.submit(_merge_without_ids, *group),
    )
    renumbered = [
        cluster.submit(_renumber_piece, piece, fingerprint, merged)
        for piece, fingerprint in zip(pieces, fingerprints, strict=True)
    ]
    shards = _rebalance(cluster, renumbered, [fingerprint.n_ids for fingerprint in fingerprints])
    return shards, cluster.gather([merged])[0]


def _list_parts(source: Any, cluster: Cluster, encoding: str, can_split: bool) -> list[Any]:
    """Return what each reading task gets: a bag's partition, a file, or a split of a large file."""
    if hasattr(source, "to_delayed"):
        return cluster.client.compute(source.to_delayed())
    names = _find_files_on_workers(source, cluster)
    log_info("reading %d file(s) on %d workers", len(names), len(cluster.workers))
    if not can_split:
        return list(map(FileName, names))
    n_readers = sum(cluster.workers.values())
    return cluster.gather([cluster.submit(split_files, names, encoding, n_readers)])[0]


def _find_files_on_workers(source: Any, cluster: Cluster) -> list[str]:
    """Return the files of a source, after checking that every worker sees the same ones."""
    names = map(os.path.expanduser, source if isinstance(source, list | tuple) else [source])
    patterns = [name if is_url(name) else os.path.abspath(name) for name in names]
    found = {}
    for address, files in cluster.run_on_each_worker(_find_files_or_error, patterns).items():
        if isinstance(files, FileNotFoundError):
            raise FileNotFoundError(
                f"for the worker at {address}, {files}; use storage that all share"
            )
        found[address] = files
    (first_address, files), *others = found.items()
    for address, other_files in others:
        if other_files != files:
            raise FileNotFoundError(
                f"of the workers at {first_address} and {address}, only one sees "
                f"{min(set(files) ^ set(other_files))}; use storage that all share"
            )
    return files


def _find_files_or_error(patterns: list[str]) -> list[str] | FileNotFoundError:
    """Return the files that patterns match. An error is returned, so its worker can be named."""
    try:
        return [name for pattern in patterns for name in find_files(pattern)]
    except FileNotFoundError as error:
        return error


def _read_part(part: FileSplit | FileName | Iterable[Any], options: _ReadOptions) -> EncodedText:
    """Encode one part of the source on a worker, with a vocabulary of its own."""
    splitter = options.splitter_class(**options.splitter_fields)
    tokenizer = dataclasses.replace(options.tokenizer, splitter=splitter)
    if isinstance(part, FileSplit):
        return encode(part.read_blocks(), tokenizer, 1)
    # A bag's strings are lines even if they name files, for which a list would be refused.
    source = iter(part) if type(part) is list else part
    lines = read_source(source, options.field, options.encoding, blocks=tokenizer.splits_natively)
    if options.split_lists:
        lines = split_listed_texts(lines, tokenizer, options.encoding)
    return encode(lines, tokenizer, 1, encoding=options.encoding)


def _fingerprint(piece: EncodedText) -> _Fingerprint:
    """Return a piece's length, and a checksum of its ids and keys."""
    crc = zlib.crc32(piece.ids.data, zlib.crc32(piece.keys.text.data))
    return _Fingerprint(len(piece.ids), crc)


def _without_ids(piece: EncodedText) -> EncodedText:
    """Return only the vocabulary and the documents of a piece, which are quick to send."""
    return piece._replace(ids=NO_IDS)


def _merge_without_ids(*pieces: EncodedText) -> EncodedText:
    """Return the vocabulary and the documents of consecutive pieces as those of one text."""
    is_integer = {piece.keys.integer for piece in pieces if len(piece.keys)}
    if len(is_integer) > 1:
        raise TypeError(MIXED_TOKENS)
    encoder = Encoder()
    empty_documents = []
    n_documents = 0
    for piece in pieces:
        assert piece.n_documents is not None
        encoder.add(piece.keys.text, piece.keys.offsets, piece.counts)
        empty_documents.append(n_documents + piece.empty_documents)
        n_documents += piece.n_documents
    vocabulary, _ = sort_by_count(PackedCounts.from_encoder(encoder), integer=any(is_integer))
    return EncodedText(
        NO_IDS,
        vocabulary,
        split_natively=any(piece.split_natively for piece in pieces),
        empty_documents=np.concatenate(empty_documents),
        n_documents=n_documents,
    )


def _renumber_piece(
    piece: EncodedText, fingerprint: _Fingerprint, merged: EncodedText
) -> NDArray[np.int32]:
    """Return a piece's ids as rows of the merged vocabulary, unless the piece has changed."""
    if _fingerprint(piece) != fingerprint:
        raise ValueError(
            "a lost worker's text was read again, and has changed since the first time"
        )
    return map_ids(piece.ids, merged.keys.find(piece.keys))


def _rebalance(cluster: Cluster, pieces: list[Future], sizes: list[int]) -> Shards:
    """Regroup the lines of consecutive pieces of these sizes into an equal shard per worker."""
    piece_ranges = list(pairwise(accumulate(sizes, initial=0)))
    shards = []
    for address, (start, stop) in _equal_shares(sum(sizes), cluster).items():
        overlaps = [
            cluster.submit(_whole_lines, piece, start - piece_start, stop - piece_start)
            for piece, (piece_start, piece_stop) in zip(pieces, piece_ranges, strict=True)
            if piece_start < stop and start < piece_stop
        ]
        shards.append(cluster.submit(np.concatenate, [NO_IDS, *overlaps], near=address))
    return Shards(cluster, shards, sum(sizes))


def _checksum_terms(ids: NDArray[np.int32]) -> tuple[int, int, int]:
    """Return the number of ids, their sum, and the sum of each times its position."""
    blocks = row_blocks(len(ids), 1)
    weighted_sum = sum(int(ids[block] @ np.arange(block.start, block.stop)) for block in blocks)
    return len(ids), int(ids.sum(dtype=np.int64)), weighted_sum


def _equal_shares(n_ids: int, cluster: Cluster) -> dict[str, tuple[int, int]]:
    """Return the `(start, stop)` of each worker's share of a text, by the worker's address."""
    n_workers = len(cluster.workers)
    bounds = [n_ids * i // n_workers for i in range(n_workers + 1)]
    return dict(zip(cluster.workers, pairwise(bounds), strict=True))


def _whole_lines(ids: NDArray[np.int32], start: int, stop: int) -> NDArray[np.int32]:
    """Return the lines that begin from `start` up to `stop`. Both may lie outside the array."""

    def next_line_start(position: int) -> int:
        if not 0 < position < len(ids):
            return max(position, 0)
        rest = ids[position - 1 :]
        block = next(block for block in row_blocks(len(rest), 1) if rest[block].min() < 0)
        return position + block.start + int((rest[block] < 0).argmax())

    return ids[next_line_start(start) : next_line_start(stop)]
