"""word2vec's text and binary files, fastText's `.vec`, and GloVe's text, which has no header."""

import re
from collections.abc import Callable
from typing import IO

import numpy as np
from numpy.typing import NDArray

from fastvec._native import keytable, vectorfile
from fastvec.core.keys import Keys
from fastvec.core.memory import check_fits, row_blocks
from fastvec.core.search import MAX_DIM
from fastvec.core.threads import count_threads, map_threads, run_threads
from fastvec.formats.content import ALL, Content

Rows = tuple[Keys, NDArray[np.float32]]

HEAD_BYTES = 1 << 21  # holds a first row of any allowed length
PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t]*[\r\n])*")
HEADER = re.compile(rb"[ \t]*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?:\r\n|\r|\n|$)")
NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I)
CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
FIELD = re.compile(rb"[^ \t]+")


def read(content: Content, limit: int | None) -> Rows:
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
    write_rows(file, as_strings(keys), matrix, binary, b" ")


def write_rows(
    file: IO[bytes], keys: Keys | None, matrix: np.ndarray, binary: bool, separator: bytes
) -> None:
    text = keys.text if keys else np.empty(0, np.uint8)
    offsets = keys.offsets if keys else np.zeros(len(matrix) + 1, np.int64)
    spans = np.stack([offsets[:-1], offsets[1:]], axis=1)

    def work(_: None, rows: slice) -> np.ndarray:
        values = matrix[rows].astype(np.float32, copy=False)
        return vectorfile.write_rows(text, spans[rows], values, binary, ord(separator))

    with map_threads(work, row_blocks(*matrix.shape), [None] * count_threads(-1)) as pieces:
        for piece in pieces:
            file.write(piece.data)


def as_strings(keys: Keys) -> Keys:
    return Keys.of(map(str, keys)) if keys.integer else keys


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


def _new_matrix(n_rows: int, dim: int) -> NDArray[np.float32]:
    check_fits(4 * n_rows * dim, f"{n_rows:,} vectors", "pass limit= to load only the first")
    return np.empty((n_rows, dim), np.float32)


def _count_numbers(line: bytes) -> int:
    """Count the numbers that end a line, leaving one field for the key."""
    keyed = line.partition(b"\t")[2] if b"\t" in line.rstrip() else line.partition(b" ")[2]
    numeric = [bool(NUMBER.fullmatch(field)) for field in reversed(FIELD.findall(keyed))]
    return [*numeric, False].index(False)


def _is_text(sample: bytes) -> bool:
    # Only the last character may be cut.
    return not CONTROL.search(sample) and "\ufffd" not in sample.decode(errors="replace")[:-1]


def _find(
    content: Content, find: Callable[[np.ndarray], np.ndarray], limit: int | None
) -> np.ndarray:
    """Unpack until `find` sees the row after the last that is wanted, or the file ends."""
    spans = find(content.read(ALL if limit is None else 0))
    while not content.complete and limit is not None and len(spans) <= limit:
        spans = find(content.read(len(content.data) * 3 // 2))
    return spans


def _cut_short(n_found: int, n_rows: int) -> ValueError:
    return ValueError(
        f"it is cut short: its header promises {n_rows:,} rows, but row {n_found + 1:,} is "
        "missing or incomplete"
    )


def _read_binary(content: Content, start: int, n_rows: int, dim: int, limit: int | None) -> Rows:
    wanted = n_rows if limit is None else min(limit, n_rows)
    spans = _find(
        content,
        lambda data: vectorfile.find_keys(data, start, wanted + 1, ord(" "), 4 * dim),
        wanted if wanted < n_rows else None,
    )[:wanted]
    data = content.data
    if len(spans) < wanted:
        raise _cut_short(len(spans), n_rows)
    end = spans[-1, 1] + 1 + 4 * dim if wanted else start
    if wanted == n_rows and data[end : end + 4096].tobytes().strip():
        raise ValueError(f"it goes on after row {n_rows:,}, the last that its header promises")
    matrix = _new_matrix(wanted, dim)

    def copy(rows: slice) -> None:
        if (bad := vectorfile.copy_binary(data, spans[rows], matrix[rows])) >= 0:
            raise ValueError(f"row {rows.start + bad + 1:,} holds NaN or infinity")

    run_threads(copy, row_blocks(wanted, dim, 1 << 20), count_threads(-1))
    return Keys(*keytable.gather(data, spans[:, 0].copy(), spans[:, 1].copy())), matrix


def _read_text(
    content: Content,
    start: int,
    n_rows: int | None,
    dim: int,
    limit: int | None,
    line_end: bytes,
    separator: bytes,
) -> Rows:
    most = ALL - 1 if limit is None else min(limit, ALL - 1)
    lines = _find(
        content, lambda data: vectorfile.find_lines(data, start, most + 1, ord(line_end)), limit
    )
    data = content.data
    if n_rows is not None and len(lines) < min(n_rows, most):
        raise _cut_short(len(lines), n_rows)
    lines = lines[:most]
    starts, stops = lines[:, 0].copy(), lines[:, 1].copy()

    def line(row: int) -> bytes:
        return data[lines[row, 0] : lines[row, 1]][: HEAD_BYTES + 1].tobytes()

    # Stanford's header does not count the <unk> row that it appends.
    if n_rows is not None and len(lines) > n_rows:  # noqa: SIM102
        if len(lines) > n_rows + 1 or not line(n_rows).startswith(b"<unk> "):
            raise ValueError(f"it goes on after row {n_rows:,}, the last that its header promises")
    if len(too_short := np.flatnonzero(stops - starts < 2 * dim)):  # before memory is spent
        _split_row(line(too_short[0]), too_short[0], dim, separator)
    matrix = _new_matrix(len(lines), dim)

    def parse(rows: slice) -> None:
        vectorfile.parse_text(data, lines[rows], ord(separator), matrix[rows], stops[rows])

    run_threads(parse, row_blocks(len(lines), dim), count_threads(-1))
    for row in np.flatnonzero(stops < 0).tolist():
        key_start, key_stop, matrix[row] = _split_row(line(row), row, dim, separator)
        starts[row], stops[row] = starts[row] + key_start, starts[row] + key_stop
    return Keys(*keytable.gather(data, starts, stops)), matrix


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
