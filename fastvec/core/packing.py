"""Compressing on several threads. gzip, bzip2 and xz all read joined streams as one."""

import importlib
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from fastvec.core.threads import count_threads, run_threads

PACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}  # Python's module for each suffix
SAMPLE_BYTES = 1 << 15  # as far back as gzip looks
GZIP_FRAME = 16 + zlib.MAX_WBITS
STREAM_BYTES = 900_000  # bzip2's block; Ctrl-C has to wait for one
BATCH_BYTES = 16 * STREAM_BYTES


@contextmanager
def packing(file: IO[bytes], suffix: str) -> Iterator[IO[bytes]]:
    """Give a file whose bytes reach `file` compressed."""
    compress = _gzip if suffix == ".gz" else importlib.import_module(PACKERS[suffix]).compress
    # After a failure, the packer is closed before the buffer can flush into it.
    with _Packer(file, compress) as packer:
        buffered = io.BufferedWriter(packer, BATCH_BYTES)
        yield buffered
        buffered.close()
        if packer.is_empty:
            file.write(compress(b""))


def _gzip(data: bytes) -> bytes:
    """Numbers hold few repeats, and looking for them takes 4 to 10 times as long as the rest.

    So that is left out if a sample grows by under a tenth without it.
    """
    sample = data[:SAMPLE_BYTES]
    quick, thorough = (len(_deflate(sample, s)) for s in (zlib.Z_RLE, zlib.Z_DEFAULT_STRATEGY))
    return _deflate(data, zlib.Z_RLE if quick < 1.1 * thorough else zlib.Z_DEFAULT_STRATEGY)


def _deflate(data: bytes, strategy: int) -> bytes:
    compressor = zlib.compressobj(wbits=GZIP_FRAME, strategy=strategy)
    return compressor.compress(data) + compressor.flush()


class _Packer(io.RawIOBase):
    def __init__(self, target: IO[bytes], compress: Callable[[bytes], bytes]) -> None:
        self._target, self._compress, self.is_empty = target, compress, True

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        size = min(len(data), BATCH_BYTES)
        streams = [bytes(data[i : i + STREAM_BYTES]) for i in range(0, size, STREAM_BYTES)]
        self._target.writelines(run_threads(self._compress, streams, count_threads(-1)))
        self.is_empty = False
        return size
