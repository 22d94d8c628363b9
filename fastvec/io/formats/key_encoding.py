"""The encoding of keys in files that declare none, such as word2vec's and fastText's."""

import codecs

import numpy as np

from fastvec._native.keys import key_table
from fastvec.core.formatting import printable
from fastvec.core.keys import Keys
from fastvec.core.patterns import lazy_pattern
from fastvec.core.state import sorted_distinct

STRAY_BYTE = lazy_pattern("[\udc80-\udcff]")  # what `surrogateescape` makes of a byte
# After ASCII, one of these is more likely the Latin-1 letter of "café" than a cut character.
LATIN_ENDING = lazy_pattern(rb"[\0-\x7f]{0,46}[\xdf-\xff]")


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise ValueError(f"encoding must name a text encoding; got {encoding!r}") from None


def is_utf8(encoding: str) -> bool:
    """Return whether an encoding's name means UTF-8, with or without a byte-order mark."""
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def extends_ascii(encoding: str) -> bool:
    """Return whether an encoding spells digits and blanks as ASCII does, which UTF-16 does not."""
    return is_utf8(encoding) or "0 \n".encode(encoding) == b"0 \n"


def explain_invalid_keys(keys: Keys) -> str | None:
    """Return a message if keys are in another encoding than UTF-8, or else None.

    The C tool cuts long words, also inside a character, and a crawl leaves a few stray bytes.
    Neither is another encoding, so most of the keys outside ASCII must be wrong in other ways.
    """
    if keys.integer or _are_utf8(keys):
        return None
    high_bytes = np.flatnonzero(keys.text[: keys.offsets[-1]] >= 0x80)
    rows = sorted_distinct(np.searchsorted(keys.offsets, high_bytes, side="right") - 1)
    wrong = [key for key in map(str, keys.at(rows)) if STRAY_BYTE.search(key) and not _is_cut(key)]
    if 2 * len(wrong) < len(rows):
        return None
    example = _shown(max(wrong[:5], key=len))
    return (
        f"{len(wrong):,} of its keys are not UTF-8, such as {example}; pass their "
        "encoding, such as encoding='latin-1', or encoding='utf-8' to keep their bytes as they are "
        "(in `fastvec convert`, --encoding)"
    )


def decode_keys(keys: Keys, encoding: str | None) -> Keys:
    """Return the keys whose bytes in `encoding` a file held. Of a cut character, bytes remain."""
    if encoding is None or is_utf8(encoding):
        return keys
    decoder = codecs.getincrementaldecoder(encoding)()
    decoded = []
    for key in map(str, keys):
        decoder.reset()
        try:
            text = decoder.decode(key.encode(errors="surrogateescape"))
        except UnicodeError:
            raise ValueError(f"its key {_shown(key)} is not {encoding}; check encoding=") from None
        decoded.append(text + decoder.getstate()[0].decode("ascii", "surrogateescape"))
    return Keys(*key_table.pack(decoded, False))


def encode_keys(keys: Keys, encoding: str) -> Keys:
    """Return keys whose stored bytes are those of `encoding`, for a file to hold."""
    encoded = []
    for key in map(str, keys):
        try:
            encoded.append(key.encode(encoding, "surrogateescape"))
        except UnicodeError:
            raise ValueError(f"encoding={encoding!r} cannot hold the key {key!r}") from None
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return Keys(np.frombuffer(b"".join(encoded), np.uint8), offsets)


def _are_utf8(keys: Keys) -> bool:
    try:
        codecs.decode(keys.text[: keys.offsets[-1]].data)
    except UnicodeDecodeError:
        return False
    return True


def _is_cut(key: str) -> bool:
    """Return whether a key is UTF-8 up to a last character that lacks its end."""
    stored = key.encode(errors="surrogateescape")
    try:
        codecs.getincrementaldecoder("utf-8")().decode(stored)
    except UnicodeDecodeError:
        return False
    return not LATIN_ENDING.fullmatch(stored)


def _shown(key: str) -> str:
    return "'" + printable(STRAY_BYTE.sub("\ufffd", key[:40])) + "'"
