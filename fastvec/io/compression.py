"""Compressing on several threads, each of which takes a piece of the data.

For bzip2 and xz each piece is a stream of its own, and their tools read joined streams as one. For
gzip the pieces form a single stream, so a file that is cut between two of them is seen to be cut.
"""

import importlib
import io
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from fastvec.core.threads import count_threads, run_threads

COMPRESSOR_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}  # by suffix
SAMPLE_BYTES = 1 << 15  # as far back as gzip looks
MIN_SEARCH_GAIN = 1.1  # the size of a sample without the search for repeats, over that with it
GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # deflate, with no name, time or system (RFC 1952)
LAST_DEFLATE_BLOCK = b"\x03\0"  # an empty one
PIECE_BYTES = 900_000  # bzip2's block; Ctrl-C has to wait for one
BATCH_BYTES = 16 * PIECE_BYTES  # what one call shares among the threads


@contextmanager
def open_compressed(file: IO[bytes], suffix: str) -> Iterator[IO[bytes]]:
    """Give a file that compresses its bytes into `file`, by the codec that `suffix` names."""
    if suffix == ".gz":
        writer: _ParallelWriter = _ParallelGzipWriter(file)
    else:
        writer = _ParallelWriter(file, importlib.import_module(COMPRESSOR_MODULES[suffix]).compress)
    # After a failure, this closes the writer before the buffer can flush more into it.
    with writer:
        buffered = io.BufferedWriter(writer, BATCH_BYTES)
        yield buffered
        buffered.close()
        writer.finish()


def _deflate_piece(data: bytes) -> bytes:
    """Compress one piece of a gzip stream, searching for repeats only if a sample gains by it.

    Numbers hold few repeats, and the search takes 4 to 10 times as long as the rest of deflate.
    """
    sample = data[:SAMPLE_BYTES]
    size_with_search = len(_deflate(sample, zlib.Z_DEFAULT_STRATEGY))
    is_search_useful = len(_deflate(sample, zlib.Z_RLE)) >= MIN_SEARCH_GAIN * size_with_search
    return _deflate(data, zlib.Z_DEFAULT_STRATEGY if is_search_useful else zlib.Z_RLE)


def _deflate(data: bytes, strategy: int) -> bytes:
    """Return raw deflate blocks that end on a byte boundary, so that more can follow them."""
    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS, strategy=strategy)
    return compressor.compress(data) + compressor.flush(zlib.Z_SYNC_FLUSH)


class _ParallelWriter(io.RawIOBase):
    """Cuts its input into pieces, calls `compress` on them in threads, and writes the results."""

    def __init__(self, target: IO[bytes], compress: Callable[[bytes], bytes]) -> None:
        self._target = target
        self._compress = compress
        self._size = 0  # uncompressed bytes so far

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        """Compress up to `BATCH_BYTES` of `data`, and return how many bytes were taken."""
        size = min(len(data), BATCH_BYTES)
        pieces = [bytes(data[i : i + PIECE_BYTES]) for i in range(0, size, PIECE_BYTES)]
        self._target.writelines(run_threads(self._compress, pieces, count_threads(-1)))
        self._size += size
        return size

    def finish(self) -> None:
        """End the output. A file of no data still needs one empty stream to be valid."""
        if not self._size:
            self._target.write(self._compress(b""))


class _ParallelGzipWriter(_ParallelWriter):
    """Puts one gzip header before all the pieces, and their checksum and size after them."""

    def __init__(self, target: IO[bytes]) -> None:
        super().__init__(target, _deflate_piece)
        self._checksum = 0
        target.write(GZIP_HEADER)

    def write(self, data: Any) -> int:
        """Compress as the base class does, and add the bytes that were taken to the checksum."""
        size = super().write(data)
        self._checksum = zlib.crc32(data[:size], self._checksum)
        return size

    def finish(self) -> None:
        """End the deflate stream, and write gzip's trailer."""
        trailer = struct.pack("<2I", self._checksum, self._size % 2**32)
        self._target.write(LAST_DEFLATE_BLOCK + trailer)
