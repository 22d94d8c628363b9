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

PACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}  # Python's module for each suffix
SAMPLE_BYTES = 1 << 15  # as far back as gzip looks
GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # deflate, with no name, time or system (RFC 1952)
LAST_DEFLATE_BLOCK = b"\x03\0"  # an empty one
STREAM_BYTES = 900_000  # bzip2's block; Ctrl-C has to wait for one
BATCH_BYTES = 16 * STREAM_BYTES


@contextmanager
def compressing(file: IO[bytes], suffix: str) -> Iterator[IO[bytes]]:
    """Give a file whose bytes reach `file` compressed."""
    if suffix == ".gz":
        packer: _Packer = _GzipPacker(file)
    else:
        packer = _Packer(file, importlib.import_module(PACKERS[suffix]).compress)
    # After a failure, the packer is closed before the buffer can flush into it.
    with packer:
        buffered = io.BufferedWriter(packer, BATCH_BYTES)
        yield buffered
        buffered.close()
        packer.finish()


def _gzip(data: bytes) -> bytes:
    """Numbers hold few repeats, and looking for them takes 4 to 10 times as long as the rest.

    So that is left out if a sample grows by under a tenth without it.
    """
    sample = data[:SAMPLE_BYTES]
    quick, thorough = (len(_deflate(sample, s)) for s in (zlib.Z_RLE, zlib.Z_DEFAULT_STRATEGY))
    return _deflate(data, zlib.Z_RLE if quick < 1.1 * thorough else zlib.Z_DEFAULT_STRATEGY)


def _deflate(data: bytes, strategy: int) -> bytes:
    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS, strategy=strategy)
    return compressor.compress(data) + compressor.flush(zlib.Z_SYNC_FLUSH)


class _Packer(io.RawIOBase):
    def __init__(self, target: IO[bytes], compress: Callable[[bytes], bytes]) -> None:
        self._target = target
        self._compress = compress
        self._size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        size = min(len(data), BATCH_BYTES)
        streams = [bytes(data[i : i + STREAM_BYTES]) for i in range(0, size, STREAM_BYTES)]
        self._target.writelines(run_threads(self._compress, streams, count_threads(-1)))
        self._size += size
        return size

    def finish(self) -> None:
        if not self._size:
            self._target.write(self._compress(b""))


class _GzipPacker(_Packer):
    def __init__(self, target: IO[bytes]) -> None:
        super().__init__(target, _gzip)
        self._checksum = 0
        target.write(GZIP_HEADER)

    def write(self, data: Any) -> int:
        size = super().write(data)
        self._checksum = zlib.crc32(data[:size], self._checksum)
        return size

    def finish(self) -> None:
        trailer = struct.pack("<2I", self._checksum, self._size % 2**32)
        self._target.write(LAST_DEFLATE_BLOCK + trailer)
