"""Text that the workers of a Dask cluster read, encode and keep."""

import dataclasses
import os
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.text.encoder import Encoder
from fastvec.core.memory import row_blocks
from fastvec.core.progress import Progress, progress_bar
from fastvec.distributed.cluster import Cluster
from fastvec.distributed.tree_reduce import tree_reduce
from fastvec.io.files import is_url
from fastvec.text.encoded_text import EncodedText, map_ids
from fastvec.text.encoding import encode
from fastvec.text.sources.file_splits import Span, cut_files
from fastvec.text.sources.reading import FileName, find_files, read_source
from fastvec.text.splitters import UnknownSplitter
from fastvec.text.tokenizer import Tokenizer
from fastvec.text.word_counts import PackedCounts, sort_by_count

NO_IDS = np.zeros(0, np.int32)


@dataclass(frozen=True)
class Shards:
    """Word ids in order, as a future for each worker. Dask makes a lost one again."""

    cluster: Cluster
    futures: list[Any]
    n_ids: int

    def __len__(self) -> int:
        return self.n_ids

    @classmethod
    def of(cls, ids: NDArray[np.int32], client: Any) -> "Shards":
        """Share out a text that is in this process."""
        cluster = Cluster(client)
        edges = _edges(len(ids), len(cluster.workers))
        futures = [
            cluster.submit(np.asarray, _whole_lines(ids, start, stop), near=address)
            for start, stop, address in zip(edges, edges[1:], cluster.workers, strict=False)
        ]
        return cls(cluster, futures, len(ids))

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [self.cluster.submit(function, shard, *arguments) for shard in self.futures]

    def map_ids(self, rows: NDArray[np.int32]) -> "Shards":
        return replace(self, futures=self.map(map_ids, self.cluster.submit(np.asarray, rows)))

    def checksum(self) -> int:
        """Return a number that depends on the order of the ids, but not on where shards end."""
        total, first = 0, 0
        for length, plain, by_place in self.cluster.gather(self.map(_sums)):
            total, first = total + first * plain + by_place, first + length
        return total % 2**63

    def gather(self) -> NDArray[np.int32]:
        ids = np.concatenate(self.cluster.gather(self.futures))
        ids.flags.writeable = False
        return ids


def read_shards(
    source: Any,
    rules: Tokenizer,
    client: Any,
    progress: Progress,
    encoding: str = "utf-8",
    field: str | None = None,
) -> tuple[Shards, EncodedText]:
    """Return the text, and its vocabulary without any ids. Only that passes through the client."""
    cluster = Cluster(client)
    if hasattr(source, "to_delayed"):
        parts = cluster.client.compute(source.to_delayed())
    else:
        names = _find_everywhere(source, cluster)
        parts = list(map(FileName, names))
        if field is None and rules.splits_natively:
            n_readers = sum(cluster.workers.values())
            (parts,) = cluster.gather([cluster.submit(cut_files, names, encoding, n_readers)])
    # A tokenizer's own pickle is made for keeping. Dask can send these fields as they are.
    fields = (
        type(rules.splitter),
        {f.name: getattr(rules.splitter, f.name) for f in dataclasses.fields(rules.splitter)},
    )
    reading = replace(rules, splitter=UnknownSplitter()), fields, encoding, field
    pieces = [cluster.submit(_read, part, *reading) for part in parts]
    stamps = []
    with progress_bar(progress, "reading", len(pieces), "parts") as bar:
        for stamp in [cluster.submit(_stamp, piece) for piece in pieces]:
            stamps += cluster.gather([stamp])
            bar.update(1)

    vocabularies = [cluster.submit(_vocabulary, piece) for piece in pieces]
    merged = tree_reduce(vocabularies, lambda group: cluster.submit(_merge, *group))
    texts = [cluster.submit(_renumber, *pair, merged) for pair in zip(pieces, stamps, strict=True)]

    firsts, shards = np.cumsum([0, *(size for size, _ in stamps)]).tolist(), []
    edges = _edges(firsts[-1], len(cluster.workers))
    for start, stop, address in zip(edges, edges[1:], cluster.workers, strict=False):
        cuts = [
            cluster.submit(_whole_lines, text, start - first, stop - first)
            for text, first, end in zip(texts, firsts, firsts[1:], strict=False)
            if first < stop and start < end
        ]
        shards.append(cluster.submit(np.concatenate, [NO_IDS, *cuts], near=address))
    return Shards(cluster, shards, firsts[-1]), cluster.gather([merged])[0]


def _find_everywhere(source: Any, cluster: Cluster) -> list[str]:
    """Return the files of a source, which must be the same for every worker."""
    names = map(os.path.expanduser, source if isinstance(source, list | tuple) else [source])
    patterns = [name if is_url(name) else os.path.abspath(name) for name in names]
    found = cluster.run_on_each_worker(_find, patterns)
    for address, files in found.items():
        if isinstance(files, FileNotFoundError):
            raise FileNotFoundError(
                f"for the worker at {address}, {files}; use storage that all share"
            )
    (first, files), *others = found.items()
    for address, other in others:
        if other != files:
            raise FileNotFoundError(
                f"of the workers at {first} and {address}, only one sees "
                f"{min(set(files) ^ set(other))}; use storage that all share"
            )
    return files


def _find(patterns: list[str]) -> Any:
    try:
        return [name for pattern in patterns for name in find_files(pattern)]
    except FileNotFoundError as error:
        return error


def _read(
    part: Any, rules: Tokenizer, fields: Any, encoding: str, field: str | None
) -> EncodedText:
    rules = replace(rules, splitter=fields[0](**fields[1]))
    if isinstance(part, Span):
        return encode(part.blocks(), rules, 1)
    source = iter(part) if type(part) is list else part  # lines, even if they name files
    lines: Iterable[Any] = read_source(source, field, encoding, blocks=rules.splits_natively)
    return encode(lines, rules, 1, encoding=encoding)


def _stamp(piece: EncodedText) -> tuple[int, int]:
    return len(piece.ids), zlib.crc32(piece.ids.data, zlib.crc32(piece.keys.text.data))


def _vocabulary(piece: EncodedText) -> EncodedText:
    return piece._replace(ids=NO_IDS)


def _merge(*vocabularies: EncodedText) -> EncodedText:
    kinds = {part.keys.integer for part in vocabularies if len(part.keys)}
    if len(kinds) > 1:
        raise TypeError("tokens must be all strings or all integers, but this source has both")
    encoder = Encoder()
    for part in vocabularies:
        encoder.add(part.keys.text, part.keys.offsets, part.counts)
    vocabulary, _ = sort_by_count(PackedCounts.from_encoder(encoder), integer=True in kinds)
    return EncodedText(NO_IDS, vocabulary, any(part.split_natively for part in vocabularies))


def _renumber(piece: EncodedText, stamp: tuple[int, int], merged: EncodedText) -> NDArray[np.int32]:
    if _stamp(piece) != stamp:
        raise ValueError(
            "a lost worker's text was read again, and has changed since the first time"
        )
    return map_ids(piece.ids, merged.keys.find(piece.keys))


def _sums(ids: NDArray[np.int32]) -> tuple[int, int, int]:
    blocks = row_blocks(len(ids), 1)
    by_place = sum(int(ids[part] @ np.arange(part.start, part.stop)) for part in blocks)
    return len(ids), int(ids.sum(dtype=np.int64)), by_place


def _edges(n_ids: int, n_shards: int) -> list[int]:
    return [n_ids * i // n_shards for i in range(n_shards + 1)]


def _whole_lines(ids: NDArray[np.int32], start: int, stop: int) -> NDArray[np.int32]:
    """Return the lines that begin between two places."""

    def next_line(place: int) -> int:
        if not 0 < place < len(ids):
            return max(place, 0)
        rest = ids[place - 1 :]
        block = next(part for part in row_blocks(len(rest), 1) if rest[part].min() < 0)
        return place + block.start + int((rest[block] < 0).argmax())

    return ids[next_line(start) : next_line(stop)]
