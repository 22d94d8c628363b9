"""word2vec's text and binary files, fastText's `.vec`, and GloVe's text, which has no header."""

import re
from collections.abc import Callable
from typing import IO

import numpy as np
from numpy.typing import NDArray

from fastvec._native.io import vector_file
from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import count_threads, map_threads
from fastvec.core.validation import MAX_DIM
from fastvec.io.formats.file_buffer import ALL, FileBuffer

KeysAndMatrix = tuple[Keys, NDArray[np.float32]]

HEAD_BYTES = 1 << 21  # holds a first row of any allowed length
BLOCK_BYTES = 1 << 21  # of the file, that a thread holds in memory at a time
SAMPLE_BYTES = 4096  # looked at to tell text from binary, and to see if a binary file goes on
# A byte-order mark and blank lines, which are skipped.
PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t]*[\r\n])*")
# The numbers of rows and of dimensions.
HEADER = re.compile(rb"[ \t]*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?:\r\n|\r|\n|$)")
NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I)
CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
FIELD = re.compile(rb"[^ \t]+")


def read(buffer: FileBuffer, limit: int | None) -> KeysAndMatrix:
    """Return the keys and vectors of a file in any of these formats, or only the first `limit`.

    The header and the first row tell the format. Raises `ValueError`, without the file's name.
    """
    head = buffer.head(HEAD_BYTES)
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise ValueError("it is UTF-16 text; save it as UTF-8")
    start = PREAMBLE.match(head).end()  # type: ignore[union-attr]
    if not head[start:].strip():
        raise ValueError("it is empty")
    header = HEADER.match(head, start)
    n_rows = int(header[1]) if header else None
    start = header.end() if header else start
    first_row = re.split(rb"[\r\n]", head[start:].lstrip(b" \t\r\n"), maxsplit=1)[0]
    n_numbers = _count_trailing_numbers(first_row)
    dim = int(header[2]) if header else n_numbers
    if not header and dim == 0:
        raise ValueError(
            f"it is no known kind of vector file: its first line, {first_row[:60]!r}, is neither a "
            "header such as '1000 300' nor a key and numbers with spaces or tabs between them"
        )
    if not 0 < dim <= MAX_DIM:
        raise ValueError(f"its vectors have {dim:,} dimensions; 1 to {MAX_DIM:,} are supported")
    sample = head[start : start + SAMPLE_BYTES]
    if n_rows is not None and n_numbers != dim and not _is_text(sample):
        format = "binary"
        keys, matrix = _read_binary(buffer, start, n_rows, dim, limit)
    else:
        format = "text" if header else "glove"
        line_end = b"\n" if b"\n" in head or b"\r" not in head else b"\r"
        separator = b"\t" if b"\t" in first_row.rstrip() else b" "
        keys, matrix = _read_text(buffer, start, n_rows, dim, limit, line_end, separator)
    log_info("read %d vectors of %d dimensions in the %s format", *matrix.shape, format)
    return keys, matrix


def write(file: IO[bytes], keys: Keys, matrix: np.ndarray, *, binary: bool, header: bool) -> None:
    """Write word2vec's text or `binary` format or, without the `header` line, GloVe's."""
    if header:
        file.write(b"%d %d\n" % matrix.shape)
    elif not keys:
        raise ValueError("a file without a header cannot hold an empty set")
    elif (first_key := str(keys[0])).startswith("\ufeff") or (
        first_key.isdecimal() and matrix.shape[1] == 1
    ):
        raise ValueError(f"a file without a header cannot begin with the key {keys[0]!r}")
    format = "binary" if binary else "text" if header else "glove"
    log_info("writing %d vectors of %d dimensions in the %s format", *matrix.shape, format)
    write_rows(file, keys.as_strings(), matrix, binary=binary, separator=b" ")


def write_rows(
    file: IO[bytes],
    keys: Keys | None,
    matrix: np.ndarray,
    *,
    binary: bool,
    separator: bytes,
    dtype: type = np.float32,
) -> None:
    """Write a line for each row: its key, if there are keys, and its values as `dtype`.

    Blocks of rows are formatted on several threads, and written in order.
    """
    text = keys.text if keys else np.empty(0, np.uint8)
    offsets = keys.offsets if keys else np.zeros(len(matrix) + 1, np.int64)
    spans = np.stack([offsets[:-1], offsets[1:]], axis=1)

    def format_block(_: None, rows: slice) -> np.ndarray:
        """Return the bytes of the lines for a block of rows."""
        values: np.ndarray = np.ascontiguousarray(matrix[rows], dtype)
        return vector_file.write_rows(text, spans[rows], values, binary, ord(separator))

    with map_threads(format_block, row_blocks(*matrix.shape), [None] * count_threads(-1)) as pieces:
        for piece in pieces:
            file.write(piece.data)


def check_keys(keys: Keys, format: str, allow_spaces: bool) -> None:
    """Raise `ValueError` for the first key that a reader of `format` would not get back."""
    if keys.integer:
        return
    # Only keys that are empty, or hold a space or a control character, need a closer look.
    spaces = np.flatnonzero(keys.text[: keys.offsets[-1]] <= 0x20)
    suspects = np.searchsorted(keys.offsets, spaces, side="right") - 1
    for key in keys.at(np.union1d(suspects, np.flatnonzero(np.diff(keys.offsets) == 0))):
        if not _is_writable_key(str(key), allow_spaces):
            raise ValueError(
                f"the {format} format cannot hold the key {key!r}: white space ends a key there; "
                "rename it, or save as .fv"
            )


def _is_writable_key(key: str, allow_spaces: bool) -> bool:
    """Return whether a key is one word or, with `allow_spaces`, words with single spaces between.

    A later word must not be a number, which a reader would take for the first value.
    """
    words = key.encode(errors="surrogateescape").split(b" ")
    if not all(words) or any(re.search(rb"[\t\r\n]", word) for word in words):
        return False
    return len(words) == 1 or (allow_spaces and not any(map(NUMBER.fullmatch, words[1:])))


def _count_trailing_numbers(line: bytes) -> int:
    """Return how many numbers end a line, not counting its first field, which is the key."""
    keyed = line.partition(b"\t")[2] if b"\t" in line.rstrip() else line.partition(b" ")[2]
    numeric = [bool(NUMBER.fullmatch(field)) for field in reversed(FIELD.findall(keyed))]
    return [*numeric, False].index(False)


def _is_text(sample: bytes) -> bool:
    """Return whether bytes are UTF-8 with no control characters. The last one may be cut short."""
    return not CONTROL.search(sample) and "\ufffd" not in sample.decode(errors="replace")[:-1]


def _find_row_spans(
    buffer: FileBuffer,
    find: Callable[[np.ndarray, int, int], np.ndarray],
    start: int,
    max_rows: int,
    tail_bytes: int,
) -> np.ndarray:
    """Return the `(start, stop)` of up to `max_rows` rows, from the byte `start` on.

    In text a span is a whole line. In a binary file it is the key, and `tail_bytes` more bytes end
    the row. `find(data, start, n)` gives the next `n` spans. A stream is read only as far as
    needed.
    """
    found = [np.empty((0, 2), np.int64)]
    n_found = 0
    step = 64  # rows, until their length is known
    while (asked := min(step, max_rows - n_found)) > 0:
        spans = find(buffer.data, start, asked + 1)  # One more shows that the last is whole.
        if len(spans) <= asked and not buffer.complete:
            buffer.read(len(buffer.data) * 3 // 2)
            continue
        if not len(spans := spans[:asked]):
            break
        stop = int(spans[-1, 1]) + tail_bytes
        # Only text is released. A binary file is no larger than the matrix that will replace it.
        if not tail_bytes:
            buffer.release(start, stop)
        found.append(spans)
        n_found += len(spans)
        step = _rows_per_block(spans, tail_bytes)
        start = stop
    return np.concatenate(found)


def _rows_per_block(spans: np.ndarray, tail_bytes: int) -> int:
    """Return how many rows of the same mean length as these fill `BLOCK_BYTES`."""
    return 1 + BLOCK_BYTES * len(spans) // int(spans[-1, 1] + tail_bytes - spans[0, 0])


def _parse_in_blocks(
    buffer: FileBuffer,
    spans: np.ndarray,
    tail_bytes: int,
    dim: int,
    parse: Callable[[slice, np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> KeysAndMatrix:
    """Return the keys and the matrix of the rows at `spans`, parsed in blocks on several threads.

    `parse(rows, values)` fills `values` with a slice of the rows, and returns the offsets in the
    file at which their keys start and stop.
    """
    n = len(spans)
    check_fits_memory(4 * n * dim, f"{n:,} vectors", "pass limit= to load only the first")
    matrix = np.empty((n, dim), np.float32)

    def parse_block(_: None, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Fill a block of the matrix, and return its keys' joined bytes and their lengths."""
        text, offsets = key_table.gather(buffer.data, *parse(rows, matrix[rows]))
        buffer.release(int(spans[rows.start, 0]), int(spans[rows.stop - 1, 1]) + tail_bytes)
        return text, np.diff(offsets)

    blocks = row_blocks(n, 1, _rows_per_block(spans, tail_bytes)) if n else []
    with map_threads(parse_block, blocks, [None] * count_threads(-1)) as parts:
        texts, lengths = zip((np.empty(0, np.uint8), [0]), *parts, strict=True)
    return Keys(np.concatenate(texts), np.concatenate(lengths).cumsum()), matrix


def _cut_short_error(n_found: int, n_rows: int) -> ValueError:
    return ValueError(
        f"it is cut short: its header promises {n_rows:,} rows, but row {n_found + 1:,} is "
        "missing or incomplete"
    )


def _extra_rows_error(n_rows: int) -> ValueError:
    return ValueError(f"it goes on after row {n_rows:,}, the last that its header promises")


def _read_binary(
    buffer: FileBuffer, start: int, n_rows: int, dim: int, limit: int | None
) -> KeysAndMatrix:
    """Read the `n_rows` rows of a binary file, or the first `limit`, from the byte `start` on."""

    def find(data: np.ndarray, start: int, n: int) -> np.ndarray:
        return vector_file.find_keys(data, start, n, ord(" "), 4 * dim)

    wanted = n_rows if limit is None else min(limit, n_rows)
    tail_bytes = 1 + 4 * dim  # after each key: a space and the values
    spans = _find_row_spans(buffer, find, start, wanted, tail_bytes)
    if len(spans) < wanted:
        raise _cut_short_error(len(spans), n_rows)
    end = spans[-1, 1] + tail_bytes if wanted else start
    sample_end = end + SAMPLE_BYTES
    if wanted == n_rows and buffer.read(sample_end)[end:sample_end].tobytes().strip():
        raise _extra_rows_error(n_rows)

    def parse(rows: slice, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Copy a block of rows into `values`, and return where their keys start and stop."""
        if (bad := vector_file.copy_binary(buffer.data, spans[rows], values)) >= 0:
            raise ValueError(f"row {rows.start + bad + 1:,} holds NaN or infinity")
        return spans[rows, 0].copy(), spans[rows, 1].copy()

    return _parse_in_blocks(buffer, spans, tail_bytes, dim, parse)


def _read_text(
    buffer: FileBuffer,
    start: int,
    n_rows: int | None,
    dim: int,
    limit: int | None,
    line_end: bytes,
    separator: bytes,
) -> KeysAndMatrix:
    """Read the rows of a text file, or the first `limit`, from the byte `start` on.

    `n_rows` is the number that the header promises, or None without a header.
    """

    def find(data: np.ndarray, start: int, n: int) -> np.ndarray:
        return vector_file.find_lines(data, start, n, ord(line_end))

    max_rows = ALL if limit is None else limit
    lines = _find_row_spans(buffer, find, start, max_rows, tail_bytes=0)
    if n_rows is not None and len(lines) < min(n_rows, max_rows):
        raise _cut_short_error(len(lines), n_rows)

    def line(row: int) -> bytes:
        """Return the bytes of a row, cut just past the longest that is allowed."""
        return buffer.data[lines[row, 0] : lines[row, 1]][: HEAD_BYTES + 1].tobytes()

    # The header that Stanford's GloVe writes does not count the <unk> row that it appends.
    if n_rows is not None and len(lines) > n_rows:  # noqa: SIM102
        if len(lines) > n_rows + 1 or not line(n_rows).startswith(b"<unk> "):
            raise _extra_rows_error(n_rows)
    # A line too short for `dim` values raises its error here, before the matrix is allocated.
    if len(too_short := np.flatnonzero(np.diff(lines) < 2 * dim)):
        _parse_row_slowly(line(too_short[0]), too_short[0], dim, separator)

    def parse(rows: slice, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Parse a block of lines into `values`, and return where their keys start and stop."""
        starts, stops = lines[rows].T.copy()
        vector_file.parse_text(buffer.data, lines[rows], ord(separator), values, stops)
        for i in np.flatnonzero(stops < 0).tolist():
            row = rows.start + i
            key_start, key_stop, values[i] = _parse_row_slowly(line(row), row, dim, separator)
            stops[i] = starts[i] + key_stop
            starts[i] += key_start
        return starts, stops

    return _parse_in_blocks(buffer, lines, tail_bytes=0, dim=dim, parse=parse)


def _parse_row_slowly(
    line: bytes, row: int, dim: int, separator: bytes
) -> tuple[int, int, np.ndarray]:
    """Parse a line that the kernel gave up on, since its key has spaces or the line is wrong.

    Returns where the key starts and stops in the line, and the values, or raises a `ValueError`
    that says what is wrong. A number after a key's first word may be a stray value, so it is never
    taken as part of the key.
    """
    place = f"row {row + 1:,} ({line[:30].decode(errors='replace')!r})"
    if len(line) > HEAD_BYTES:
        raise ValueError(f"{place} has over {HEAD_BYTES:,} bytes in place of {dim} values")
    fields = list(FIELD.finditer(line))
    n_values = _count_trailing_numbers(line.lstrip() if separator == b" " else line)
    if n_values != dim:
        not_numbers = [f[0] for f in fields[1:][-dim:] if not NUMBER.fullmatch(f[0])]
        if len(fields) > dim and not_numbers:
            raise ValueError(f"{place} holds {not_numbers[-1][:30]!r}, which is not a number")
        raise ValueError(f"{place} has {n_values} values in place of {dim}")
    if any(NUMBER.fullmatch(field[0]) for field in fields[1:-dim]):
        raise ValueError(f"{place} has {len(fields) - 1} fields after its key in place of {dim}")
    with np.errstate(over="ignore"):
        values = np.array([float(field[0]) for field in fields[-dim:]], np.float32)
    if not np.isfinite(values).all():
        raise ValueError(f"{place} holds NaN, infinity or a number too large for float32")
    key_start = fields[0].start()
    key_stop = fields[-dim - 1].end() if len(fields) > dim else key_start
    return key_start, key_stop, values
