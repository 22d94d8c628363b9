"""The `.fv` file: arrays in the safetensors layout, and everything else as JSON in its header."""

import json
import math
import mmap
import os
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from fastvec.core.logging import log_info
from fastvec.core.patterns import lazy_pattern
from fastvec.core.state import Layout, State, check_layout
from fastvec.io.checksums import Checksums, MappedFile, block_ranges, verify_mapped, with_checksums
from fastvec.io.files import seekable
from fastvec.io.paths import PathOrFile

FORMAT_VERSION = 2
CHECKSUMS = "__checksums__"  # the last array of a file, from version 2 on
VERSION_ENTRY = lazy_pattern(rb'{"__metadata__":{"fastvec":"(\d+)"')  # how every header begins
ALIGNMENT = 64  # bytes, to which the header is padded
MAX_HEADER = 100_000_000  # safetensors' own limit
MAX_UNMAPPED = 1 << 18  # A file up to this size is read, which is faster and holds no descriptor.
# NumPy's type for each of safetensors' codes.
DTYPES = {
    "U8": "u1",
    "I32": "<i4",
    "I64": "<i8",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
}
# Other programs' files also have these. NumPy lacks bfloat16, which is read as its bits.
OTHER_DTYPES = {"I8": "i1", "I16": "<i2", "U16": "<u2", "U32": "<u4", "U64": "<u8", "BF16": "<u2"}
METADATA_LAYOUT: Layout = {"fastvec": str, "kind": str, "state": str}
ARRAY_ENTRY_LAYOUT: Layout = {"dtype": str, "shape": [int], "data_offsets": [int]}


class FileVersion(NamedTuple):
    """A file's real path, and a stamp that differs once the file is changed or replaced."""

    path: str
    stamp: tuple[int, ...]  # inode, size, and times of modification and of change

    @classmethod
    def of(cls, path: str, file: IO[bytes]) -> "FileVersion":
        """Return the version of `file`, which was opened at `path`."""
        status = os.fstat(file.fileno())
        return cls(
            os.path.realpath(path),
            (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns),
        )

    def is_current(self) -> bool:
        """Return whether the path still leads to this version of the file."""
        try:
            with open(self.path, "rb") as file:
                return FileVersion.of(self.path, file) == self
        except OSError:
            return False


def is_container(head: bytes) -> bool:
    """Return whether a file begins as safetensors do: a 64-bit length under 2**32, then `{`."""
    return head[8:9] == b"{" and head[4:8] == bytes(4)


def has_checksums(head: bytes) -> bool:
    """Return whether these are the first bytes of a `.fv` file of version 2 or later."""
    found = VERSION_ENTRY.match(head, 8)
    return found is not None and int(found[1]) > 1


def write_state(path: PathOrFile, kind: str, state: State) -> None:
    """Save an object's state as a `.fv` file. `kind` names the class that can load it."""
    from fastvec.io.outputs import atomic_output

    verify_mapped(state)  # New checksums must not vouch for the damage in an older file.
    arrays, metadata = _split_state(kind, state)
    log_info("writing %s in the .fv format, version %d", kind, FORMAT_VERSION)
    with atomic_output(path) as file:
        write_checksummed(file, arrays, metadata)


def file_size(kind: str, state: State) -> int:
    """Return the number of bytes that `write_state` would write, before any compression."""
    arrays, metadata = _split_state(kind, state)
    arrays = _in_file_order(arrays)
    arrays[CHECKSUMS] = _empty_checksums(arrays).view(np.uint8)
    return len(_encode_header(arrays, metadata)) + sum(array.nbytes for array in arrays.values())


def _split_state(kind: str, state: State) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return the arrays of a file, and the metadata of its header."""
    arrays: dict[str, np.ndarray] = {}
    values = json.dumps(
        _extract_arrays(state, "", arrays), allow_nan=False, default=np.generic.item
    )
    return arrays, {"fastvec": str(FORMAT_VERSION), "kind": kind, "state": values}


def write_tensors(file: IO[bytes], arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> None:
    """Write a plain safetensors file."""
    arrays = _in_file_order(arrays)
    file.write(_encode_header(arrays, metadata))
    for block in _all_byte_blocks(arrays):
        file.write(block)


def write_checksummed(
    file: IO[bytes], arrays: dict[str, np.ndarray], metadata: dict[str, str]
) -> None:
    """Write a safetensors file whose last array holds the checksums of all that comes before.

    They come last so that the file can be written in one pass, also to a pipe.
    """
    arrays = _in_file_order(arrays)
    checksums = _empty_checksums(arrays)
    as_bytes = checksums.view(np.uint8)  # Stored as bytes, the checksums need no alignment.
    header = _encode_header(arrays | {CHECKSUMS: as_bytes}, metadata)
    checksums[0] = zlib.crc32(header)
    file.write(header)
    n_bytes = sum(array.nbytes for array in arrays.values())
    with with_checksums(_all_byte_blocks(arrays), n_bytes) as results:
        for number, (block, checksum) in enumerate(results, 1):
            checksums[number] = checksum
            file.write(block)
    file.write(as_bytes.data)


def _empty_checksums(arrays: dict[str, np.ndarray]) -> np.ndarray:
    """Return a zero for the header, and for each block of the arrays."""
    return np.zeros(1 + sum(len(block_ranges(0, array.nbytes)) for array in arrays.values()), "<u4")


def _in_file_order(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays with those first whose sizes are multiples of the highest power of two.

    The layout allows no gaps between arrays, so this order is what keeps every array aligned.
    """
    return dict(sorted(arrays.items(), key=lambda item: -math.gcd(item[1].nbytes, ALIGNMENT)))


def _encode_header(arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> bytes:
    """Return the bytes that precede these arrays in a file: a length, and then padded JSON."""
    header: State = {"__metadata__": metadata}
    codes = {np.dtype(dtype): code for code, dtype in DTYPES.items()}
    offset = 0
    for name, array in arrays.items():
        span = [offset, offset + array.nbytes]
        offset += array.nbytes
        header[name] = {"dtype": codes[array.dtype], "shape": array.shape, "data_offsets": span}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % ALIGNMENT)
    if 8 + len(text) > MAX_HEADER:
        raise ValueError(
            f"the header would take {len(text):,} bytes, and a .fv file allows {MAX_HEADER:,}; "
            "shorten the lists among the options"
        )
    return len(text).to_bytes(8, "little") + text


def _all_byte_blocks(arrays: dict[str, np.ndarray]) -> Iterator[memoryview]:
    for array in arrays.values():
        yield from byte_blocks(array)


def byte_blocks(array: np.ndarray) -> list[memoryview]:
    """Return an array's bytes, in blocks between which Ctrl-C can act."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    return [data[start:stop] for start, stop in block_ranges(0, len(data))]


def read_state(file: IO[bytes], verify: bool = False) -> tuple[str, State]:
    """Return the kind and the state in a `.fv` file, with arrays that are views of the file.

    The header is always compared with its checksum. The arrays are too if `verify` is set, or if
    the file is small enough to be read and not mapped. Errors lack the file's name.
    """
    data: bytes | MappedFile
    if (size := os.fstat(file.fileno()).st_size) <= MAX_UNMAPPED:
        data = os.pread(file.fileno(), size, 0)
    else:
        data = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
    metadata, entries, start = _read_header(data)
    arrays = {name: _read_array(data, start, name, entry) for name, entry in entries.items()}
    if int(metadata["fastvec"]) > 1 or CHECKSUMS in arrays:
        check_layout(arrays, {CHECKSUMS: np.ndarray}, "arrays")
        checksums = _read_checksums(data, start, entries, arrays.pop(CHECKSUMS))
        if isinstance(data, MappedFile) and not verify:
            data.unverified = checksums
        else:
            checksums.verify(data)

    state = parse_json_object(metadata["state"])
    for name, array in arrays.items():
        *parents, leaf = name.split(".")
        branch = state
        for parent in parents:
            check_layout(branch, {parent: dict}, f"the holder of {name}")
            branch = branch[parent]
        branch[leaf] = array
    log_info("read %.40s in the .fv format, version %.9s", metadata["kind"], metadata["fastvec"])
    return metadata["kind"], state


def read_tensors(file: IO[bytes]) -> dict[str, np.ndarray]:
    """Read the arrays of any safetensors file into memory. bfloat16 becomes float32."""
    head = file.read(9)
    if not is_container(head):
        raise ValueError("it is not a safetensors file")
    n_more = min(int.from_bytes(head[:8], "little"), MAX_HEADER) - 1
    entries, _ = _parse_header(head + file.read(max(n_more, 0)))
    entries.pop("__metadata__", None)
    data = _read_rest(file)
    tensors = {}
    for name, entry in entries.items():
        tensor = _read_array(data, 0, name, entry, DTYPES | OTHER_DTYPES)
        if entry["dtype"] == "BF16":  # These are the upper halves of float32 values.
            tensor = (tensor.astype(np.uint32) << 16).view(np.float32)
        tensors[name] = tensor
    return tensors


def _read_rest(file: IO[bytes]) -> memoryview:
    """Return the rest of a file as writable bytes that start at a multiple of `ALIGNMENT`."""
    with seekable(file) as local:
        size = os.fstat(local.fileno()).st_size - local.tell()
        memory = np.empty(size + ALIGNMENT, np.uint8)
        data = memory[-memory.ctypes.data % ALIGNMENT :][:size].data
        return data[: local.readinto(data)]  # type: ignore[attr-defined]


def _parse_header(data: bytes | mmap.mmap) -> tuple[State, int]:
    """Return the entries in the header of a safetensors file, and where the arrays start."""
    start = 8 + int.from_bytes(data[:8], "little")
    if start > len(data):
        raise ValueError("it is cut short inside its header")
    if start > MAX_HEADER:
        raise ValueError(f"its header has {start:,} bytes, and the limit is {MAX_HEADER:,}")
    return parse_json_object(data[8:start]), start


def _read_header(data: bytes | mmap.mmap) -> tuple[State, State, int]:
    """Return a file's metadata, the entry of each array, and where the arrays start."""
    entries, start = _parse_header(data)
    metadata = entries.pop("__metadata__", {})
    if not isinstance(metadata, dict) or "fastvec" not in metadata:
        raise ValueError(
            "it is a safetensors file that fastvec did not write; for a static sentence model, "
            "open its folder, or pass tokenizer="
        )
    check_layout(metadata["fastvec"], str, "the format version")
    if int(metadata["fastvec"]) > FORMAT_VERSION:
        raise ValueError(f"it has format version {metadata['fastvec']}; upgrade fastvec to open it")
    check_layout(metadata, METADATA_LAYOUT, "metadata")
    return metadata, entries, start


def parse_json_object(text: str | bytes) -> State:
    """Return the dictionary that some JSON in a header spells, or raise `ValueError`."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its header is damaged ({error})") from None
    check_layout(value, dict, "its JSON")
    return value


def _read_array(
    data: bytes | mmap.mmap | memoryview,
    start: int,
    name: str,
    entry: State,
    dtypes: dict[str, str] = DTYPES,
) -> np.ndarray:
    """Return a view of the array that a header's entry describes, after checking its bounds.

    The entry's offsets count from `start`, the end of the header.
    """
    check_layout(entry, ARRAY_ENTRY_LAYOUT, name)
    if entry["dtype"] not in dtypes or len(entry["data_offsets"]) != 2:
        raise ValueError(f"its header is damaged: {name} has an impossible type or place")
    begin, end = entry["data_offsets"]
    dtype = np.dtype(dtypes[entry["dtype"]])
    if start + end > len(data):
        raise ValueError(f"it is cut short: {name} ends at byte {start + end:,} of {len(data):,}")
    if begin < 0 or (start + begin) % dtype.itemsize or end < begin:
        raise ValueError(f"the place of {name} is impossible")
    array = np.frombuffer(data, np.uint8, end - begin, start + begin)
    return array.view(dtype).reshape(entry["shape"])


def _read_checksums(
    data: bytes | mmap.mmap, start: int, entries: State, stored: np.ndarray
) -> Checksums:
    """Verify the header and the size of a file, and return the checksums of its other arrays."""
    values = stored.view("<u4").copy()  # A view would keep the mapped file in a reference cycle.
    if values.ndim != 1 or not len(values) or zlib.crc32(data[:start]) != values[0]:
        raise ValueError("its header is damaged: it does not match its checksum")
    ranges = {}
    for name, entry in entries.items():
        begin, end = entry["data_offsets"]
        ranges[name] = start + begin, start + end
    if n_extra := len(data) - ranges.pop(CHECKSUMS)[1]:
        raise ValueError(f"it is damaged: {n_extra:,} bytes follow its end")
    return Checksums(ranges, values[1:])


def _extract_arrays(state: State, prefix: str, arrays: dict[str, np.ndarray]) -> State:
    """Move the arrays of `state` to `arrays`, under dotted names, and return the rest."""
    values = {}
    for name, value in state.items():
        if isinstance(value, np.ndarray):
            arrays[prefix + name] = value
        elif isinstance(value, dict):
            values[name] = _extract_arrays(value, f"{prefix}{name}.", arrays)
        else:
            values[name] = value
    return values
