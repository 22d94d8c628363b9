"""word2vec's text and binary files, fastText's `.vec`, and GloVe's text, which has no header."""

import re
from collections.abc import Callable
from typing import IO

import numpy as np
from numpy.typing import NDArray

from fastvec._native.io import vector_file
from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import count_threads, map_threads
from fastvec.core.validation import MAX_DIM
from fastvec.io.formats.file_buffer import ALL, FileBuffer

Rows = tuple[Keys, NDArray[np.float32]]

HEAD_BYTES = 1 << 21  # holds a first row of any allowed length
BLOCK_BYTES = 1 << 21  # of the file, that a thread holds in memory at a time
PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t]*[\r\n])*")
HEADER = re.compile(rb"[ \t]*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?:\r\n|\r|\n|$)")
NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I)
CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
FIELD = re.compile(rb"[^ \t]+")


def read(content: FileBuffer, limit: int | None) -> Rows:
    """Read any of these formats. Raises `ValueError`, without the file's name."""
    head = content.head(HEAD_BYTES)
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise ValueError("it is UTF-16 text; save it as UTF-8")
    start = PREAMBLE.match(head).end()  # type: ignore[union-attr]
    if not head[start:].strip():
        raise ValueError("it is empty")
    header = HEADER.match(head, start)
    n_rows, start = (int(header[1]), header.end()) if header else (None, start)
    first = re.split(rb"[\r\n]", head[start:].lstrip(b" \t\r\n"), maxsplit=1)[0]
    n_numbers = _count_numbers(first)
    dim = int(header[2]) if header else n_numbers
    if not header and dim == 0:
        raise ValueError(
            f"it is no known kind of vector file: its first line, {first[:60]!r}, is neither a "
            "header such as '1000 300' nor a key and numbers with spaces or tabs between them"
        )
    if not 0 < dim <= MAX_DIM:
        raise ValueError(f"its vectors have {dim:,} dimensions; 1 to {MAX_DIM:,} are supported")
    sample = head[start : start + 4096]
    if n_rows is not None and n_numbers != dim and not _is_text(sample):
        return _read_binary(content, start, n_rows, dim, limit)
    line_end = b"\n" if b"\n" in head or b"\r" not in head else b"\r"
    separator = b"\t" if b"\t" in first.rstrip() else b" "
    return _read_text(content, start, n_rows, dim, limit, line_end, separator)


def write(file: IO[bytes], keys: Keys, matrix: np.ndarray, *, binary: bool, header: bool) -> None:
    if header:
        file.write(b"%d %d\n" % matrix.shape)
    elif not keys:
        raise ValueError("a file without a header cannot hold an empty set")
    elif (first := str(keys[0])).startswith("\ufeff") or (
        first.isdecimal() and matrix.shape[1] == 1
    ):
        raise ValueError(f"a file without a header cannot begin with the key {keys[0]!r}")
    write_rows(file, keys.as_strings(), matrix, binary, b" ")


def write_rows(
    file: IO[bytes],
    keys: Keys | None,
    matrix: np.ndarray,
    binary: bool,
    separator: bytes,
    dtype: type = np.float32,
) -> None:
    text = keys.text if keys else np.empty(0, np.uint8)
    offsets = keys.offsets if keys else np.zeros(len(matrix) + 1, np.int64)
    spans = np.stack([offsets[:-1], offsets[1:]], axis=1)

    def work(_: None, rows: slice) -> np.ndarray:
        values: np.ndarray = np.ascontiguousarray(matrix[rows], dtype)
        return vector_file.write_rows(text, spans[rows], values, binary, ord(separator))

    with map_threads(work, row_blocks(*matrix.shape), [None] * count_threads(-1)) as pieces:
        for piece in pieces:
            file.write(piece.data)


def check_keys(keys: Keys, format: str, allow_spaces: bool) -> None:
    """Refuse keys that the format's readers would not get back."""
    if keys.integer:
        return
    spaces = np.flatnonzero(keys.text[: keys.offsets[-1]] <= 0x20)
    suspects = np.searchsorted(keys.offsets, spaces, side="right") - 1
    for key in keys.at(np.union1d(suspects, np.flatnonzero(np.diff(keys.offsets) == 0))):
        words = str(key).encode(errors="surrogateescape").split(b" ")
        if not all(words) or any(re.search(rb"[\t\r\n]", word) for word in words):
            break
        if len(words) > 1 and (not allow_spaces or any(map(NUMBER.fullmatch, words[1:]))):
            break
    else:
        return
    raise ValueError(
        f"the {format} format cannot hold the key {key!r}: white space ends a key there; "
        "rename it, or save as .fv"
    )


def _count_numbers(line: bytes) -> int:
    """Count the numbers that end a line, leaving one field for the key."""
    keyed = line.partition(b"\t")[2] if b"\t" in line.rstrip() else line.partition(b" ")[2]
    numeric = [bool(NUMBER.fullmatch(field)) for field in reversed(FIELD.findall(keyed))]
    return [*numeric, False].index(False)


def _is_text(sample: bytes) -> bool:
    # Only the last character may be cut.
    return not CONTROL.search(sample) and "\ufffd" not in sample.decode(errors="replace")[:-1]


def _find(
    content: FileBuffer,
    find: Callable[[np.ndarray, int, int], np.ndarray],
    start: int,
    most: int,
    trailing: int,
) -> np.ndarray:
    """Return the spans of up to `most` rows, each of which ends `trailing` bytes after its span.

    `find(data, start, n)` gives the next `n`. The file is unpacked no further than it takes.
    """
    found, n_found, step = [np.empty((0, 2), np.int64)], 0, 64
    while (asked := min(step, most - n_found)) > 0:
        spans = find(content.data, start, asked + 1)  # one more shows that the last is whole
        if len(spans) <= asked and not content.complete:
            content.read(len(content.data) * 3 // 2)
            continue
        if not len(spans := spans[:asked]):
            break
        stop = int(spans[-1, 1]) + trailing
        if not trailing:  # text; a binary file is no larger than the matrix that will replace it
            content.release(start, stop)
        found.append(spans)
        n_found, step, start = n_found + len(spans), _rows_in_block(spans, trailing), stop
    return np.concatenate(found)


def _rows_in_block(spans: np.ndarray, trailing: int) -> int:
    return 1 + BLOCK_BYTES * len(spans) // int(spans[-1, 1] + trailing - spans[0, 0])


def _fill(
    content: FileBuffer,
    spans: np.ndarray,
    trailing: int,
    dim: int,
    parse: Callable[[slice, np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> Rows:
    """`parse(rows, values)` fills in some rows, and returns where their keys start and stop."""
    n = len(spans)
    check_fits_memory(4 * n * dim, f"{n:,} vectors", "pass limit= to load only the first")
    matrix = np.empty((n, dim), np.float32)

    def work(_: None, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        text, offsets = key_table.gather(content.data, *parse(rows, matrix[rows]))
        content.release(int(spans[rows.start, 0]), int(spans[rows.stop - 1, 1]) + trailing)
        return text, np.diff(offsets)

    blocks = row_blocks(n, 1, _rows_in_block(spans, trailing)) if n else []
    with map_threads(work, blocks, [None] * count_threads(-1)) as parts:
        texts, lengths = zip((np.empty(0, np.uint8), [0]), *parts, strict=True)
    return Keys(np.concatenate(texts), np.concatenate(lengths).cumsum()), matrix


def _cut_short(n_found: int, n_rows: int) -> ValueError:
    return ValueError(
        f"it is cut short: its header promises {n_rows:,} rows, but row {n_found + 1:,} is "
        "missing or incomplete"
    )


def _goes_on(n_rows: int) -> ValueError:
    return ValueError(f"it goes on after row {n_rows:,}, the last that its header promises")


def _read_binary(content: FileBuffer, start: int, n_rows: int, dim: int, limit: int | None) -> Rows:
    def find(data: np.ndarray, start: int, n: int) -> np.ndarray:
        return vector_file.find_keys(data, start, n, ord(" "), 4 * dim)

    wanted, trailing = n_rows if limit is None else min(limit, n_rows), 1 + 4 * dim
    spans = _find(content, find, start, wanted, trailing)
    if len(spans) < wanted:
        raise _cut_short(len(spans), n_rows)
    end = spans[-1, 1] + trailing if wanted else start
    if wanted == n_rows and content.read(end + 4096)[end : end + 4096].tobytes().strip():
        raise _goes_on(n_rows)

    def parse(rows: slice, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (bad := vector_file.copy_binary(content.data, spans[rows], values)) >= 0:
            raise ValueError(f"row {rows.start + bad + 1:,} holds NaN or infinity")
        return spans[rows, 0].copy(), spans[rows, 1].copy()

    return _fill(content, spans, trailing, dim, parse)


def _read_text(
    content: FileBuffer,
    start: int,
    n_rows: int | None,
    dim: int,
    limit: int | None,
    line_end: bytes,
    separator: bytes,
) -> Rows:
    def find(data: np.ndarray, start: int, n: int) -> np.ndarray:
        return vector_file.find_lines(data, start, n, ord(line_end))

    most = ALL if limit is None else limit
    lines = _find(content, find, start, most, 0)
    if n_rows is not None and len(lines) < min(n_rows, most):
        raise _cut_short(len(lines), n_rows)

    def line(row: int) -> bytes:
        return content.data[lines[row, 0] : lines[row, 1]][: HEAD_BYTES + 1].tobytes()

    # Stanford's header does not count the <unk> row that it appends.
    if n_rows is not None and len(lines) > n_rows:  # noqa: SIM102
        if len(lines) > n_rows + 1 or not line(n_rows).startswith(b"<unk> "):
            raise _goes_on(n_rows)
    if len(too_short := np.flatnonzero(np.diff(lines) < 2 * dim)):  # before memory is spent
        _split_row(line(too_short[0]), too_short[0], dim, separator)

    def parse(rows: slice, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts, stops = lines[rows].T.copy()
        vector_file.parse_text(content.data, lines[rows], ord(separator), values, stops)
        for i in np.flatnonzero(stops < 0).tolist():
            row = rows.start + i
            key_start, key_stop, values[i] = _split_row(line(row), row, dim, separator)
            starts[i], stops[i] = starts[i] + key_start, starts[i] + key_stop
        return starts, stops

    return _fill(content, lines, 0, dim, parse)


def _split_row(line: bytes, row: int, dim: int, separator: bytes) -> tuple[int, int, np.ndarray]:
    """Read a row that the kernel gave up on: its key has spaces, or it is wrong.

    A number after a key's first word may be a stray value, so it is never taken as part of the key.
    """
    place = f"row {row + 1:,} ({line[:30].decode(errors='replace')!r})"
    if len(line) > HEAD_BYTES:
        raise ValueError(f"{place} has over {HEAD_BYTES:,} bytes in place of {dim} values")
    fields = list(FIELD.finditer(line))
    n_values = _count_numbers(line.lstrip() if separator == b" " else line)
    if n_values != dim:
        odd = [f[0] for f in fields[1:][-dim:] if not NUMBER.fullmatch(f[0])]
        if len(fields) > dim and odd:
            raise ValueError(f"{place} holds {odd[-1][:30]!r}, which is not a number")
        raise ValueError(f"{place} has {n_values} values in place of {dim}")
    if any(NUMBER.fullmatch(field[0]) for field in fields[1:-dim]):
        raise ValueError(f"{place} has {len(fields) - 1} fields after its key in place of {dim}")
    with np.errstate(over="ignore"):
        values = np.array([float(field[0]) for field in fields[-dim:]], np.float32)
    if not np.isfinite(values).all():
        raise ValueError(f"{place} holds NaN, infinity or a number too large for float32")
    return (
        fields[0].start(),
        fields[-dim - 1].end() if len(fields) > dim else fields[0].start(),
        values,
    )
