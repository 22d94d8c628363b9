"""Single lines of word2vec's and GloVe's text: what a line holds, and what is wrong with it."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np

from fastvec.core.formatting import printable
from fastvec.core.patterns import INTEGER_IN_BYTES, lazy_pattern

MAX_LINE_BYTES = 1 << 21  # holds a key and values of any allowed length
BLANKS = b" \t\r\n"  # Python's own `strip` would also take \v and \f, which a key may hold.
NUMBER = lazy_pattern(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I)
FIELD = lazy_pattern(rb"[^ \t]+")
LINE = lazy_pattern(rb"[^\r\n]+")
KEY_ENDING = lazy_pattern(r"[ ,;][-+]?\d+([.,]\d+)?(?:[eE][-+]?\d+)?$")
CONTROL = lazy_pattern(rb"[\x00-\x08\x0e-\x1f]")


def first_lines(text: bytes, n: int) -> list[bytes]:
    """Return the first `n` lines that are not blank, without the blanks at their ends."""
    lines = (found[0].rstrip(BLANKS) for found in LINE.finditer(text))
    return list(islice(filter(None, lines), n))


def is_text(sample: bytes) -> bool:
    """Return whether bytes are UTF-8 with no control characters. The last one may be cut short."""
    return not CONTROL.search(sample) and "\ufffd" not in sample.decode(errors="replace")[:-1]


def are_binary(lines: Sequence[bytes]) -> bool:
    """Return whether lines are no text in any encoding. A key in UTF-8 may hold a control code."""
    sample = b"\n".join(lines)
    is_utf8 = is_text(CONTROL.sub(b"", sample))
    return bool(CONTROL.search(lines[0] if is_utf8 else sample))


def quote(text: bytes, size: int = 30) -> str:
    """Return the start of some text for a message, with a mark for each unprintable byte."""
    return f"'{printable(CONTROL.sub(b'?', text[:size]).decode(errors='replace'))}'"


def separator_of(line: bytes) -> bytes:
    return b"\t" if b"\t" in line.strip(BLANKS) else b" "


def count_values(line: bytes) -> int:
    """Return how many numbers end a line, not counting its first field, which is the key."""
    keyed = line.partition(b"\t" if b"\t" in line.rstrip(BLANKS) else b" ")[2]
    numeric = [bool(NUMBER.fullmatch(field)) for field in reversed(FIELD.findall(keyed))]
    return [*numeric, False].index(False)


def lack_keys(lines: Sequence[bytes]) -> bool:
    """Return whether lines without a header may be a bare matrix, whose first numbers are no keys.

    GloVe's format with integer keys differs from one: spaces separate its fields, and its first
    column alone holds distinct integers.
    """
    rows = [FIELD.findall(line) for line in lines]
    firsts = [row[0] for row in rows]
    if not all(map(NUMBER.fullmatch, firsts)):
        return False
    are_ids = all(map(INTEGER_IN_BYTES.fullmatch, firsts)) and len(set(firsts)) == len(firsts)
    has_fractions = any(not INTEGER_IN_BYTES.fullmatch(field) for row in rows for field in row[1:])
    return not (are_ids and has_fractions and separator_of(lines[0]) == b" ")


def are_delimited(lines: Sequence[bytes]) -> bool:
    """Return whether lines are CSV or TSV with a header, although the first ends in numbers."""
    first, *later = lines
    dim = count_values(first)
    fields = FIELD.findall(first)
    if dim == 1 and all(re.search(rb"[,;|]\s+\S+$", line[-100:]) for line in lines):
        return True  # as in "cat, 0.5, 0.25"
    if later and not any(map(count_values, later)) and re.search(rb"[,;|]", later[-1]):
        return True  # as in "word,dim 1,dim 2"
    if later and all(line.startswith(b'"') and b'"' in line[1:] for line in lines):
        return True
    if b"\t" not in first:
        return is_numbering(fields[1:]) and any(b"." in line.partition(b" ")[2] for line in later)
    if first.startswith(b"\t") or first.count(b"\t") > dim:
        return True
    # Distinct whole numbers above fractions may be the names of the columns.
    are_whole = len(set(fields[-dim:])) == dim > 1 and all(
        map(INTEGER_IN_BYTES.fullmatch, fields[-dim:])
    )
    return are_whole and any(b"." in line.partition(b"\t")[2] for line in later)


def is_numbering(values: Sequence[bytes]) -> bool:
    """Return whether values count up from 0, as the names of three or more columns may."""
    return len(values) > 2 and list(values) == [b"%d" % i for i in range(len(values))]


def end_in_values(keys: Sequence[object]) -> bool:
    """Return whether all of some keys end in a number, as when a line is split at the wrong place.

    That is the sign of two kinds of separator, as in "cat 0.5,0.25", or of decimal commas.
    """
    endings = [KEY_ENDING.search(str(key)[-40:]) for key in keys]
    return all(endings) and any(ending and ending[1] for ending in endings)


def parse_row(line: bytes, dim: int, separator: bytes) -> tuple[int, int, np.ndarray]:
    """Parse a line that the kernel gave up on, since its key has spaces or the line is wrong.

    Returns where the key starts and stops in the line, and the values, or raises a `ValueError`
    that says what the line has wrong. A number after a key's first word may be a stray value, so
    it is never taken as part of the key.
    """
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"has over {MAX_LINE_BYTES:,} bytes in place of {dim} values")
    fields = list(FIELD.finditer(line))
    n_values = count_values(line.lstrip(BLANKS) if separator == b" " else line)
    if n_values != dim:
        not_numbers = [f[0] for f in fields[1:][-dim:] if not NUMBER.fullmatch(f[0])]
        if len(fields) > dim and not_numbers:
            raise ValueError(f"holds {quote(not_numbers[-1])}, which is not a number")
        raise ValueError(f"has {n_values} values in place of {dim}")
    if any(NUMBER.fullmatch(field[0]) for field in fields[1:-dim]):
        raise ValueError(f"has {len(fields) - 1} fields after its key in place of {dim}")
    with np.errstate(over="ignore"):
        values = np.array([float(field[0]) for field in fields[-dim:]], np.float32)
    if not np.isfinite(values).all():
        raise ValueError("holds NaN, infinity or a number too large for float32")
    key_start = fields[0].start()
    key_stop = fields[-dim - 1].end() if len(fields) > dim else key_start
    return key_start, key_stop, values
