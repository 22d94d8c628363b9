"""Decompressing, so that a file that is cut short or damaged is an error with every codec."""

import importlib
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from fastvec.io.paths import without_query

BZIP2_STARTS = b"1AY&SY", b"\x17rE8P\x90"  # of a block, and of the end of an empty stream
SKIPPABLE_FRAMES = [b"%c\x2a\x4d\x18" % byte for byte in range(0x50, 0x60)]  # pzstd starts so.
SIGNATURES = {
    "gzip": (b"\x1f\x8b\x08",),
    "bz2": tuple(b"BZh%d%s" % (level, start) for level in range(1, 10) for start in BZIP2_STARTS),
    "xz": (b"\xfd7zXZ\x00",),
    "zstd": (b"\x28\xb5\x2f\xfd", *SKIPPABLE_FRAMES),
    "zip": (b"PK\x03\x04", b"PK\x05\x06"),
}
SIGNATURE_BYTES = 10
PREFIX_BY_SUFFIX = {
    ".gz": b"\x1f\x8b",
    ".bz2": b"BZh",
    ".xz": b"\xfd7zXZ",
    ".zst": b"\x28\xb5\x2f",
    ".zip": b"PK",
}
PADDING = b"\0\r\n "  # xz and tape tools put zero bytes after a frame, and shell scripts a line end
READ_BYTES = 1 << 16
ZSTANDARD_INPUT_BYTES = 1 << 11  # So many decompress to at most 64 MiB.


def find_codec(name: str, head: bytes) -> str | None:
    """Return the codec that a file's first bytes show, as a key of `SIGNATURES`, or else None.

    A file that is named as compressed but is too short for a signature raises `ValueError`, or
    gives a warning if it is empty.
    """
    for codec, signatures in SIGNATURES.items():
        if head.startswith(signatures):
            return codec
    expected = PREFIX_BY_SUFFIX.get(os.path.splitext(without_query(name))[1].lower())
    if expected and not head:  # A job with nothing to write leaves such a shard.
        warnings.warn(
            f"{name} has no bytes; unless it is meant to be empty, it is cut short", stacklevel=2
        )
    elif expected and len(head) < SIGNATURE_BYTES and expected.startswith(head[: len(expected)]):
        raise ValueError(f"{name} is damaged or cut short: it has only {len(head)} bytes")
    return None


def open_decompressed(name: str, file: IO[bytes], codec: str) -> Any:
    """Return an object with `read(size)` and `close()` that decompresses `file`."""
    if codec == "gzip":
        from fsspec.compression import compr  # It uses the faster isal, if that is installed.

        return compr["gzip"](file, mode="rb")
    if codec == "bz2":
        import bz2

        return _FrameReader(file, bz2.BZ2Decompressor)
    if codec == "xz":
        import lzma

        return _FrameReader(file, lzma.LZMADecompressor)
    for module in ("compression.zstd", "backports.zstd"):
        with suppress(ImportError):
            return _FrameReader(file, importlib.import_module(module).ZstdDecompressor)
    with suppress(ImportError):
        context = importlib.import_module("zstandard").ZstdDecompressor()
        return _FrameReader(file, lambda: _ZstandardAdapter(context.decompressobj()))
    raise ImportError(f"reading {name} needs `pip install backports.zstd`")


class _FrameReader:
    """Decompresses concatenated frames, with a new decompressor for each.

    The codecs' own file classes can stop without an error: Python's take a damaged later frame for
    the end of the file, and zstandard's takes any end of the file for the end of a frame.
    """

    def __init__(self, file: IO[bytes], new_decompressor: Callable[[], Any]) -> None:
        self._file = file
        self._new_decompressor = new_decompressor
        self._decompressor = new_decompressor()

    def read(self, size: int) -> bytes:
        """Return at most `size` bytes, and none only after the last frame."""
        while True:
            compressed = b""
            if self._decompressor.eof:
                if not (compressed := self._start_of_next_frame()):
                    return b""
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (compressed := self._file.read(READ_BYTES)):
                raise EOFError("it ends inside a compressed frame")
            if data := self._decompressor.decompress(compressed, size):
                return data

    def close(self) -> None:
        """Leave the compressed file open, for whoever opened it."""

    def _start_of_next_frame(self) -> bytes:
        """Return the first bytes after any padding, or none at the end of the file."""
        compressed = self._decompressor.unused_data.lstrip(PADDING)
        while not compressed and (piece := self._file.read(READ_BYTES)):
            compressed = piece.lstrip(PADDING)
        return compressed


class _ZstandardAdapter:
    """Gives the zstandard package's decompressor the interface of `lzma.LZMADecompressor`.

    Its own output has no bound, so this feeds it small pieces and holds back the surplus.
    """

    def __init__(self, decompressor: Any) -> None:
        self._decompressor = decompressor
        self._input = self._output = memoryview(b"")

    @property
    def eof(self) -> bool:
        """Whether the frame has ended, and all of its output has been returned."""
        return self._decompressor.eof and not self._output

    @property
    def needs_input(self) -> bool:
        return not self._input and not self._output

    @property
    def unused_data(self) -> bytes:
        """The compressed bytes that were passed in after the end of the frame."""
        return self._decompressor.unused_data + self._input

    def decompress(self, compressed: bytes, size: int) -> bytes:
        """Return at most `size` bytes. Pass more compressed bytes only if `needs_input`."""
        self._input = self._input or memoryview(compressed)
        if not self._output:
            self._output = memoryview(
                self._decompressor.decompress(self._input[:ZSTANDARD_INPUT_BYTES])
            )
            self._input = self._input[ZSTANDARD_INPUT_BYTES:]
        data = self._output[:size].tobytes()
        self._output = self._output[size:]
        return data
