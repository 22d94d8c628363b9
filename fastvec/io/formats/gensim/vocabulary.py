"""The keys and counts of gensim's `KeyedVectors`, from a file or from a live object.

gensim finds a key's row in a dictionary. Its list of keys can have empty slots and repeats, and
its counts can be too few, so the dictionary decides which rows there are.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.io.inert_pickle import Kind
from fastvec._native.keys import key_table
from fastvec.core.keys import Key, Keys
from fastvec.io.formats import key_encoding
from fastvec.io.formats.gensim.arrays import array_content, read_array, read_numbers, read_scalars
from fastvec.io.formats.gensim.saved_object import SavedObject
from fastvec.io.formats.gensim.values import Values

UNNATURAL_RUN = 10  # So many of the highest real counts do not fall by exactly one each.
MAX_COUNT = 2**62  # for the sum of all counts


class GensimVocabulary(NamedTuple):
    """Keys in the order of their `rows` in gensim's matrices, and their counts if real."""

    keys: Keys
    rows: NDArray[np.int64]
    counts: NDArray[np.int64] | None


def read_vocabulary(vectors: SavedObject, n_rows: int, limit: int | None) -> GensimVocabulary:
    """Return the first `limit` keys of saved vectors that have `n_rows` rows."""
    if (key_to_index := vectors.get("key_to_index")).is_none:
        keys, entries = vectors.get("vocab").entries()  # Before gensim 4, a key has an object.
        rows = _check_rows(read_numbers(entries.state().get("index")), n_rows)
        given_counts = read_numbers(entries.state().get("count"))
        counts = np.zeros(n_rows, given_counts.dtype)
        counts[rows] = given_counts
        is_trained = not entries[:1].state().get("sample_int").is_none
    else:
        keys, indices = key_to_index.entries()
        rows = _check_rows(read_numbers(indices), n_rows)
        listed = vectors.get("index_to_key").items()[:n_rows]
        integer_rows = np.flatnonzero(listed.are(Kind.INTEGER))
        is_own_row = listed[integer_rows].plain_numbers() == integer_rows
        unlisted = np.setdiff1d(integer_rows[is_own_row], rows) if is_own_row.any() else rows[:0]
        keys = keys.followed_by(listed[unlisted])
        rows = np.concatenate([rows, unlisted])
        counts = _read_counts(vectors.get("expandos").get("count"))
        is_trained = not vectors.get("expandos").get("sample_int").is_none
    order = np.argsort(rows, kind="stable")[:limit]
    rows = rows[order]
    return GensimVocabulary(
        read_keys(keys[order], rows, vectors.encoding),
        rows,
        _real_counts(counts, rows, is_trained),
    )


def live_vocabulary(
    key_to_index: dict[Key, int],
    index_to_key: list[Key],
    expandos: dict[str, np.ndarray],
    n_rows: int,
) -> GensimVocabulary:
    """Return the keys of a `KeyedVectors` with these attributes and `n_rows` rows."""
    keys = list(key_to_index)
    rows = _check_rows(np.fromiter(key_to_index.values(), np.int64, len(keys)), n_rows)
    if len(keys) < len(index_to_key):
        # An integer that is its own row, as a document's tag often is, needs no entry.
        others = np.setdiff1d(np.arange(min(n_rows, len(index_to_key))), rows).tolist()
        unlisted = [row for row in others if index_to_key[row] == row]
        keys += unlisted
        rows = np.concatenate([rows, np.array(unlisted, np.int64)])
    if (np.diff(rows) < 0).any():
        order = np.argsort(rows, kind="stable")
        keys = [keys[position] for position in order.tolist()]
        rows = rows[order]
    counts = expandos.get("count", np.zeros(0))
    if counts.dtype == object:
        counts = np.array([count or 0 for count in counts])
    real_counts = _real_counts(counts, rows, is_trained="sample_int" in expandos)
    return GensimVocabulary(pack_keys(keys, rows), rows, real_counts)


def _check_rows(rows: np.ndarray, n_rows: int) -> NDArray[np.int64]:
    if not ((rows >= 0) & (rows < n_rows)).all() or len(rows) > 2 * n_rows:
        raise ValueError(f"its {len(rows):,} keys do not fit its {n_rows:,} vectors")
    return rows.astype(np.int64, copy=False)


def _read_counts(record: Values) -> np.ndarray:
    """Return the counts of gensim 4, which are objects if a vocabulary file lacked the keys."""
    if record.is_none:
        return np.zeros(0)
    if (content := array_content(record)).are(Kind.LIST)[0]:
        return read_numbers(content.items())
    return read_array(record).ravel()


def read_keys(values: Values, rows: NDArray[np.int64], encoding: str | None) -> Keys:
    """Pack distinct strings or integers. `rows` serve only to name a wrong one."""
    if not values.are_strings().all():
        return pack_keys(read_scalars(values), rows)
    keys = Keys(*values.packed())
    if not values.are(Kind.TEXT).any():  # Bytes have no known encoding.
        if encoding is None and (problem := key_encoding.explain_invalid_keys(keys)):
            warnings.warn(f"in gensim's file, {problem}", stacklevel=2)
        keys = key_encoding.decode_keys(keys, encoding)
    return _check_distinct(keys)


def pack_keys(keys: Sequence[object], rows: NDArray[np.int64]) -> Keys:
    """Pack strings or integers. Among strings, an integer is written in decimal."""
    integer = bool(keys) and not isinstance(keys[0], str)
    try:
        return _check_distinct(Keys(*key_table.pack(list(keys), integer), integer))
    except TypeError:
        pass
    for key, row in zip(keys, rows, strict=True):
        if not isinstance(key, str | int | np.integer):
            raise ValueError(f"the key of row {row + 1:,} is neither a string nor an integer")
    warnings.warn(
        "gensim's keys are not all strings or all 64-bit integers, so the integers become strings",
        stacklevel=2,
    )
    return _check_distinct(Keys(*key_table.pack(list(map(str, keys)), False)))


def _check_distinct(keys: Keys) -> Keys:
    if len(keys.repeats):
        raise ValueError(f"two of its keys are spelled {keys[keys.repeats[0]]!r:.80}")
    return keys


def _real_counts(
    counts: np.ndarray, rows: NDArray[np.int64], is_trained: bool
) -> NDArray[np.int64] | None:
    """Return the counts of some rows, with 0 for a key that was added later; or None."""
    with np.errstate(over="ignore", invalid="ignore"):
        if not ((counts >= 0).all() and counts.sum(dtype=np.float64) < MAX_COUNT):
            raise ValueError("its counts are negative, too large or not numbers")
    whole = (np.ceil(counts) if counts.dtype.kind == "f" else counts).astype(np.int64)
    if not whole.any() or (not is_trained and _are_invented(whole)):
        return None
    return np.append(whole, [0])[rows.clip(max=len(whole))]


def _are_invented(counts: NDArray[np.int64]) -> bool:
    """Return whether gensim made up these counts, as it does for a file that has none.

    It counts down from the number of rows. Keys that are added later get 0, or 1 in gensim 3.
    """
    is_in_run = counts == counts[0] - np.arange(len(counts))
    run = len(counts) if is_in_run.all() else int(is_in_run.argmin())
    if run >= UNNATURAL_RUN:
        return bool((counts[run:] <= 1).all())
    return bool(counts[0] <= len(counts) and not counts[run:].any())
