"""word2vec's text and binary files, fastText's `.vec`, and GloVe's text, which has no header."""

import re
from codecs import BOM_UTF16_LE
from collections.abc import Callable
from itertools import islice
from typing import IO

import numpy as np
from numpy.typing import NDArray

from fastvec._native.io import vector_file
from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.patterns import lazy_pattern
from fastvec.core.state import sorted_distinct
from fastvec.core.threads import count_threads, map_threads
from fastvec.core.underflow import underflow_error
from fastvec.core.validation import MAX_DIM
from fastvec.io.formats import text_rows
from fastvec.io.formats.file_buffer import ALL, FileBuffer
from fastvec.io.formats.text_rows import BLANKS, MAX_LINE_BYTES, NUMBER, count_values, quote

KeysAndMatrix = tuple[Keys, NDArray[np.float32]]

HEAD_BYTES = MAX_LINE_BYTES
MAX_KEY_BYTES = 1 << 20
BLOCK_BYTES = 1 << 21  # of the file, that a thread holds in memory at a time
SAMPLE_BYTES = 4096  # looked at to tell text from binary, and to see if a binary file goes on
SAMPLE_LINES = 20  # looked at to tell keys from a column of values
# A byte-order mark and blank lines, which are skipped.
PREAMBLE = lazy_pattern(rb"(?:\xef\xbb\xbf)?(?:[ \t]*[\r\n])*")
NONZERO_VALUE = lazy_pattern(rb"[ \t][-+]?[0.]*[1-9][\d.]*(?:[eE]-\d+)?(?!\S)")
# The numbers of rows and of dimensions.
HEADER = lazy_pattern(rb"[ \t]*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?:\r\n|\r|\n|$)")
LONGER_HEADER = lazy_pattern(rb"\s*(\d{1,18})\s+(\d{1,18})(?:\s+\d+)+")  # Deeplearning4j's


def is_other_table(head: bytes) -> bool:
    """Return whether a file begins as text, but neither with a header nor with GloVe's rows."""
    start = PREAMBLE.match(head).end()  # type: ignore[union-attr]
    lines = text_rows.first_lines(head[start:], SAMPLE_LINES)
    if not lines or HEADER.match(head, start):
        return False
    if not count_values(lines[0].lstrip(BLANKS)):
        return head.startswith(BOM_UTF16_LE) or not text_rows.are_binary(lines)
    return text_rows.lack_keys(lines) or text_rows.are_delimited(lines)


def read(buffer: FileBuffer, limit: int | None) -> KeysAndMatrix:
    """Return the keys and vectors of a file in any of these formats, or only the first `limit`.

    The header and the first row tell the format. Raises `ValueError`, without the file's name.
    """
    head = buffer.head(HEAD_BYTES)
    start = PREAMBLE.match(head).end()  # type: ignore[union-attr]
    if not head[start:].strip(BLANKS):
        raise ValueError("it is empty")
    header = HEADER.match(head, start)
    start = header.end() if header else start
    lines = [line.lstrip(BLANKS) for line in text_rows.first_lines(head[start:], SAMPLE_LINES)]
    first_row = lines[0] if lines else b""
    n_rows = int(header[1]) if header else None
    dim = int(header[2]) if header else _find_dim(lines)
    if not 0 < dim <= MAX_DIM:
        raise ValueError(f"its vectors have {dim:,} dimensions; 1 to {MAX_DIM:,} are supported")
    line_end = b"\n" if b"\n" in head or b"\r" not in head else b"\r"
    separator = text_rows.separator_of(first_row)
    readers = {
        "text": lambda: _read_text(buffer, start, n_rows, dim, limit, line_end, separator),
        "binary": lambda: _read_binary(buffer, start, n_rows or 0, dim, limit),
    }
    errors = []
    for format in _possible_formats(head[start:], first_row, dim) if header else ["text"]:
        try:
            keys, matrix = readers[format]()
        except ValueError as error:
            errors.append(error)
        else:
            if not header and text_rows.end_in_values(keys[:SAMPLE_LINES]):
                raise ValueError(
                    f"its keys end in numbers, as {keys[0]!r:.60} does; put only spaces between "
                    "the fields, and write decimals with a point"
                )
            if format == "text" and len(matrix) and not (matrix[0].any() or matrix.any()):
                _check_zeros_are_true(buffer.data[start:], len(matrix))
            format = format if header else "glove"
            log_info("read %d vectors of %d dimensions in the %s format", *matrix.shape, format)
            return keys, matrix
    raise errors[0]


def _check_zeros_are_true(text: NDArray[np.uint8], n_rows: int) -> None:
    """Raise if the first lines of a text, which were read as zeros, have any other value."""
    for line in islice(re.finditer(rb"\S+([^\r\n]*)", text.data), n_rows):
        if NONZERO_VALUE.search(line[1]):
            raise underflow_error("its matrix")


def _possible_formats(rows: bytes, first_row: bytes, dim: int) -> list[str]:
    """Return which of "text" and "binary" the rows after a header may be, the likelier first.

    Nothing marks the format, and a few binary values can look like text by chance.
    """
    values = rows.partition(b" ")[2][:SAMPLE_BYTES]
    if text_rows.is_text(values):
        are_decimal = re.fullmatch(rb"[-+\d.,e\s]*|.*(nan|inf).*", values[: 4 * dim], re.I | re.S)
        return ["text"] if are_decimal or count_values(first_row) else ["text", "binary"]
    if count_values(first_row) != dim:
        return ["binary"]
    is_short = len(first_row.partition(b" ")[2]) < 4 * dim and dim <= 2
    return ["text", "binary"] if is_short else ["text"]


def _find_dim(lines: list[bytes]) -> int:
    """Return the number of values in each of the first lines of a file without a header."""
    dim, *later_dims = map(count_values, lines[:3])
    if (longer_header := LONGER_HEADER.fullmatch(lines[0])) and later_dims:
        n_rows, n_values = map(int, longer_header.groups())
        is_unlike_next = not NUMBER.match(lines[1]) or b"." in lines[1]
        if (later_dims[0] == n_values and (is_unlike_next or dim != n_values)) or not later_dims[0]:
            raise ValueError(
                f"line 1, {quote(lines[0])}, is no header, which has only the numbers of rows and "
                f"of dimensions; change it to '{n_rows} {n_values}'"
            )
    if dim == 0:
        raise ValueError("it is no known kind of vector file")
    if len(later_dims) == 2 and dim != later_dims[0] == later_dims[1] > 0:
        raise ValueError(
            f"line 1, {quote(lines[0])}, has {dim} values, and the next lines have "
            f"{later_dims[0]}; mend it, or remove it if it is a title"
        )
    return dim


def write(file: IO[bytes], keys: Keys, matrix: np.ndarray, *, binary: bool, header: bool) -> None:
    """Write word2vec's text or `binary` format or, without the `header` line, GloVe's."""
    format = "binary" if binary else "text" if header else "glove"
    log_info("writing %d vectors of %d dimensions in the %s format", *matrix.shape, format)
    keys = keys.as_strings()
    n_written = 0
    if header:
        file.write(b"%d %d\n" % matrix.shape)
    else:
        _check_first_keys(keys, matrix.shape[1])
        first_key = str(keys[0]).encode(errors="surrogateescape")
        is_numbering = matrix.shape[1] > 2 and np.array_equal(matrix[0], range(matrix.shape[1]))
        if NUMBER.fullmatch(first_key) or is_numbering:
            # NumPy gives a whole value a decimal point, which tells it from a key or a header.
            values = matrix[0].astype(np.float32).astype(bytes)
            file.write(b" ".join([first_key, *values]) + b"\n")
            n_written = 1
            keys = keys.take(np.arange(1, len(keys)))
    write_rows(file, keys, matrix[n_written:], binary=binary, separator=b" ")


def _check_first_keys(keys: Keys, dim: int) -> None:
    """Raise if a file without a header would be misread, for the keys that it begins with."""
    if not keys:
        raise ValueError("a file without a header cannot hold an empty set")
    first_key = str(keys[0])
    values = " 0.5" * min(dim, 2)
    lines = [f"{key}{values}".encode(errors="surrogateescape") for key in keys[:SAMPLE_LINES]]
    is_misread = is_other_table(b"\n".join(lines)) or text_rows.end_in_values(keys[:SAMPLE_LINES])
    if first_key.startswith("\ufeff") or is_misread:
        raise ValueError(f"a file without a header cannot begin with the key {first_key!r}")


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
    lengths = np.diff(keys.offsets)
    if lengths.max(initial=0) > MAX_KEY_BYTES:
        raise ValueError(
            f"the {format} format holds keys of up to {MAX_KEY_BYTES:,} bytes, and "
            f"{keys[int(lengths.argmax())]!r:.40} is longer; rename it, or save as .fv"
        )
    # Only keys that are empty, or hold a space or a control character, need a closer look.
    spaces = np.flatnonzero(keys.text[: keys.offsets[-1]] <= 0x20)
    suspects = np.searchsorted(keys.offsets, spaces, side="right") - 1
    for key in keys.at(sorted_distinct(np.append(suspects, np.flatnonzero(lengths == 0)))):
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
        spans = vector_file.find_keys(data, start, n, ord(" "), 4 * dim)
        if spaced := vector_file.find_spaced_key(data, spans, dim):
            key = data[spans[spaced[0], 0] : spaced[1]].tobytes()
            raise ValueError(
                f"its key {quote(key, 60)} holds a space, which ends a key in the binary format; "
                "save the vectors again with _ in place of each space"
            )
        return spans

    wanted = n_rows if limit is None else min(limit, n_rows)
    tail_bytes = 1 + 4 * dim  # after each key: a space and the values
    spans = _find_row_spans(buffer, find, start, wanted, tail_bytes)
    if len(spans) < wanted:
        raise _cut_short_error(len(spans), n_rows)
    end = spans[-1, 1] + tail_bytes if wanted else start
    sample_end = end + SAMPLE_BYTES
    if wanted == n_rows and buffer.read(sample_end)[end:sample_end].tobytes().strip():
        raise ValueError(f"{_extra_rows_error(n_rows)}; the header is wrong, or a key has a space")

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
        return buffer.data[lines[row, 0] : lines[row, 1]][: MAX_LINE_BYTES + 1].tobytes()

    def parse_slowly(row: int) -> tuple[int, int, np.ndarray]:
        """Call `text_rows.parse_row`, and add the row's place to its error."""
        try:
            return text_rows.parse_row(line(row), dim, separator)
        except ValueError as error:
            number = 1 + _count_byte(buffer.data[: lines[row, 0]], ord(line_end))
            place = f"row {row + 1:,} (line {number:,}, {quote(line(row))})"
            hint = "; check the header" if row == 0 and "in place of" in str(error) else ""
            raise ValueError(f"{place} {error}{hint if n_rows else ''}") from None

    # The header that Stanford's GloVe writes does not count the <unk> row that it appends.
    if n_rows is not None and len(lines) > n_rows:  # noqa: SIM102
        if len(lines) > n_rows + 1 or not line(n_rows).startswith(b"<unk> "):
            raise _extra_rows_error(n_rows)
    # A line too short for `dim` values raises its error here, before the matrix is allocated.
    if len(too_short := np.flatnonzero(np.diff(lines) < 2 * dim)):
        parse_slowly(too_short[0])

    def parse(rows: slice, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Parse a block of lines into `values`, and return where their keys start and stop."""
        starts, stops = lines[rows].T.copy()
        vector_file.parse_text(buffer.data, lines[rows], ord(separator), values, stops)
        for i in np.flatnonzero(stops < 0).tolist():
            row = rows.start + i
            key_start, key_stop, values[i] = parse_slowly(row)
            stops[i] = starts[i] + key_stop
            starts[i] += key_start
        return starts, stops

    return _parse_in_blocks(buffer, lines, tail_bytes=0, dim=dim, parse=parse)


def _count_byte(data: np.ndarray, byte: int) -> int:
    return sum(int((data[block] == byte).sum()) for block in row_blocks(len(data), 1))
