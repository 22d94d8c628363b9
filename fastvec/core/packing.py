"""Compressing on several threads. gzip, bzip2 and xz all read joined streams as one."""

import importlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from fastvec.core.threads import count_threads, run_threads

# The module for each suffix, and its options. Those of gzip leave the time of day out.
PACKERS: dict[str, tuple[str, dict[str, int]]] = {
    ".gz": ("gzip", {"compresslevel": 6, "mtime": 0}),
    ".bz2": ("bz2", {}),
    ".xz": ("lzma", {}),
}
STREAM_BYTES = 900_000  # bzip2's block; Ctrl-C has to wait for one
BATCH_BYTES = 16 * STREAM_BYTES


@contextmanager
def packing(file: IO[bytes], suffix: str) -> Iterator[IO[bytes]]:
    """Give a file whose bytes reach `file` compressed."""
    module, options = PACKERS[suffix]
    packer = _Packer(file, partial(importlib.import_module(module).compress, **options))
    with packer:  # after a failure, it is closed before the buffer can flush into it
        buffered = io.BufferedWriter(packer, BATCH_BYTES)
        yield buffered
        buffered.close()
        if packer.is_empty:
            file.write(packer.compress(b""))


class _Packer(io.RawIOBase):
    def __init__(self, target: IO[bytes], compress: Any) -> None:
        self._target, self.compress, self.is_empty = target, compress, True

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        size = min(len(data), BATCH_BYTES)
        streams = [bytes(data[i : i + STREAM_BYTES]) for i in range(0, size, STREAM_BYTES)]
        self._target.writelines(run_threads(self.compress, streams, count_threads(-1)))
        self.is_empty = False
        return size
