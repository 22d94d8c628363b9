"""The `.fv` file: arrays in the safetensors layout, and everything else as JSON in its header."""

import json
import math
import mmap
import os
from typing import IO, Any, ClassVar, NamedTuple

import numpy as np

from fastvec.core.files import PathLike, replacing

FORMAT_VERSION = 1
ALIGNMENT = 64
MAX_HEADER = 100_000_000  # safetensors' own limit
PIECE_BYTES = 1 << 26
MAX_UNMAPPED = 1 << 18  # a smaller file is read, which is sooner, and keeps no descriptor open
# What a header of the wrong structure raises, beside `ValueError`.
HEADER_ERRORS = LookupError, TypeError, AttributeError, OverflowError, RecursionError
DTYPES = {
    "U8": "u1",
    "I32": "<i4",
    "I64": "<i8",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
}

State = dict[str, Any]
"""JSON values and arrays, in dictionaries to any depth."""


class Origin(NamedTuple):
    """Which file, and which version of it, was mapped."""

    path: str
    stamp: tuple[int, ...]

    @classmethod
    def of(cls, path: str, file: IO[bytes]) -> "Origin":
        status = os.fstat(file.fileno())
        return cls(
            os.path.realpath(path),
            (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns),
        )

    def is_current(self) -> bool:
        try:
            with open(self.path, "rb") as file:
                return Origin.of(self.path, file) == self
        except OSError:
            return False


class Saveable:
    """An object that `fv.load` can open again."""

    _kind: ClassVar[str]  # its name in the file, which subclasses inherit

    def save(self, path: PathLike) -> None:
        """Write a `.fv` file. If that fails, an earlier file at `path` stays whole."""
        write_state(path, self._kind, self._state())

    def _state(self) -> State:
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: State) -> Any:
        raise NotImplementedError


def is_container(head: bytes) -> bool:
    return head[8:9] == b"{" and head[4:8] == bytes(4)


def write_state(path: PathLike, kind: str, state: State) -> None:
    arrays: dict[str, np.ndarray] = {}
    values = json.dumps(_split(state, "", arrays), allow_nan=False, default=np.generic.item)
    with replacing(path) as file:
        write_tensors(file, arrays, {"fastvec": str(FORMAT_VERSION), "kind": kind, "state": values})


def write_tensors(file: IO[bytes], arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> None:
    header: State = {"__metadata__": metadata}
    codes = {np.dtype(dtype): code for code, dtype in DTYPES.items()}
    # The layout allows no gaps, so this order is what keeps every array aligned.
    names = sorted(arrays, key=lambda name: -math.gcd(arrays[name].nbytes, ALIGNMENT))
    offset = 0
    for name in names:
        array = arrays[name]
        span = [offset, offset := offset + array.nbytes]
        header[name] = {"dtype": codes[array.dtype], "shape": array.shape, "data_offsets": span}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % ALIGNMENT)
    if 8 + len(text) > MAX_HEADER:
        raise ValueError(
            f"the header would take {len(text):,} bytes, and a .fv file allows {MAX_HEADER:,}; "
            "shorten the lists among the options"
        )
    file.write(len(text).to_bytes(8, "little") + text)
    for name in names:
        for piece in byte_pieces(arrays[name]):
            file.write(piece)


def byte_pieces(array: np.ndarray) -> list[memoryview]:
    """Return an array's bytes, in pieces between which Ctrl-C can act."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    return [data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES)]


def read_state(file: IO[bytes]) -> tuple[str, State]:
    """Map a file and return its kind and state. Its errors lack the file's name."""
    data: bytes | mmap.mmap
    if (size := os.fstat(file.fileno()).st_size) <= MAX_UNMAPPED:
        data = os.pread(file.fileno(), size, 0)
    else:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    start = 8 + int.from_bytes(data[:8], "little")
    if start > len(data):
        raise ValueError("it is cut short inside its header")
    if start > MAX_HEADER:
        raise ValueError(f"its header has {start:,} bytes, and the limit is {MAX_HEADER:,}")
    header = json.loads(data[8:start])
    metadata = header.pop("__metadata__", {})
    if "fastvec" not in metadata:
        raise ValueError("it is a safetensors file that fastvec did not write")
    if int(metadata["fastvec"]) > FORMAT_VERSION:
        raise ValueError(f"it has format version {metadata['fastvec']}; upgrade fastvec to open it")
    state = json.loads(metadata["state"])
    for name, entry in header.items():
        (begin, end), dtype = entry["data_offsets"], np.dtype(DTYPES[entry["dtype"]])
        if start + end > len(data):
            raise ValueError(
                f"it is cut short: {name} ends at byte {start + end:,} of {len(data):,}"
            )
        if begin < 0 or (start + begin) % dtype.itemsize or end < begin:
            raise ValueError(f"the place of {name} is impossible")
        array = np.frombuffer(data, np.uint8, end - begin, start + begin).view(dtype)
        *parents, leaf = name.split(".")
        branch = state
        for parent in parents:
            branch = branch[parent]
        branch[leaf] = array.reshape(entry["shape"])
    return metadata["kind"], state


def checked(array: Any, dtype: type, *shape: int | None) -> np.ndarray:
    """Return an array from a file if it has this type and shape, where None is any length."""
    if not isinstance(array, np.ndarray):
        raise ValueError(f"it holds {array!r:.40} in place of an array")
    if array.dtype != dtype or array.ndim != len(shape):
        raise ValueError(f"an array has type {array.dtype} and shape {array.shape}")
    if any(wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)):
        raise ValueError(f"an array has shape {array.shape} in place of {shape}")
    return array


def never_falls(values: np.ndarray) -> bool:
    """Differences would not tell, since those of a damaged file may overflow."""
    return bool((values[1:] >= values[:-1]).all())


def _split(state: State, prefix: str, arrays: dict[str, np.ndarray]) -> State:
    """Move the arrays of `state` to `arrays`, under dotted names, and return the rest."""
    values = {}
    for name, value in state.items():
        if isinstance(value, np.ndarray):
            arrays[prefix + name] = value
        elif isinstance(value, dict):
            values[name] = _split(value, f"{prefix}{name}.", arrays)
        else:
            values[name] = value
    return values
