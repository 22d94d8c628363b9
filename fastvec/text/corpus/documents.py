"""Makes encoded text from chosen documents, or from a user's own ids, and checks those choices."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec._native.text.documents import copy_documents
from fastvec.core.keys import SETS, Key, Keys
from fastvec.core.state import is_sorted
from fastvec.io.spill_array import SpillArray
from fastvec.text.encoded_text import MAX_IDS_IN_MEMORY, EncodedText, renumber_text
from fastvec.text.encoding import build_vocabulary
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER
from fastvec.text.word_counts import PackedCounts, sort_by_count

PIECE_TOKENS = 1 << 20  # that one call of a kernel copies, which leaves chances for Ctrl-C


def document_numbers(rows: slice | ArrayLike, n_documents: int) -> NDArray[np.int64]:
    """Return the numbers of the documents that a slice, a boolean mask or indices select."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(n_documents))
    chosen = np.asarray(rows)
    if chosen.ndim != 1 or (len(chosen) and chosen.dtype.kind not in "biu"):
        raise TypeError(
            "a Corpus is indexed by an integer, a slice, a boolean mask or a list of integers; "
            f"got {rows!r:.60}"
        )
    if chosen.dtype.kind == "b":
        if len(chosen) != n_documents:
            raise IndexError(f"the mask has {len(chosen):,} values for {n_documents:,} documents")
        return np.flatnonzero(chosen)
    if len(chosen):
        check_document_number(int(chosen.min()), n_documents)
        check_document_number(int(chosen.max()), n_documents)
    numbers = chosen.astype(np.int64)
    numbers[numbers < 0] += n_documents
    return numbers


def check_document_number(number: int, n_documents: int) -> None:
    """Raise `IndexError` unless a document has this number, counted from the start or the end."""
    if not -n_documents <= number < n_documents:
        raise IndexError(f"there is no document {number} among {n_documents:,}")


def select_documents(
    text: EncodedText, offsets: NDArray[np.int64], numbers: NDArray[np.int64]
) -> EncodedText:
    """Return the documents with these numbers as a text with a vocabulary of its own.

    `offsets` are those of `find_document_offsets`.
    """
    starts = offsets[numbers]
    stops = np.maximum(offsets[numbers + 1] - 1, starts)  # before the line end, if there is one
    ids, pieces, packed = _copy_and_count(text.ids, starts, stops, text.keys)
    vocabulary, rows = sort_by_count(packed, integer=text.keys.integer)
    return renumber_text(ids, [(piece, rows) for piece in pieces], vocabulary)


def text_from_ids(ids: ArrayLike, offsets: ArrayLike, keys: Iterable[Key]) -> EncodedText:
    """Check the arguments of `Corpus.from_ids`, and return their text."""
    checked_keys = _check_keys(keys)
    given_ids = _check_integers("ids", ids)
    bounds = _check_integers("offsets", offsets)
    for id_ in (given_ids.min(), given_ids.max()) if len(given_ids) else ():
        if not 0 <= id_ < len(checked_keys):
            raise ValueError(f"ids must be rows of the {len(checked_keys):,} keys; got {id_}")
    if not len(bounds) or bounds[0] != 0 or bounds[-1] != len(given_ids):
        found = f"{bounds[0]} to {bounds[-1]}" if len(bounds) else "none"
        raise ValueError(f"offsets must run from 0 to len(ids) = {len(given_ids):,}; got {found}")
    if not is_sorted(bounds):
        raise ValueError("offsets must never decrease")

    bounds = np.require(bounds, np.int64, ["C", "ALIGNED"])
    given_ids = np.require(given_ids, np.int32, ["C", "ALIGNED"])
    copied, pieces, packed = _copy_and_count(given_ids, bounds[:-1], bounds[1:], checked_keys)
    vocabulary, rows = build_vocabulary(packed, UNKNOWN_TOKENIZER, integer=checked_keys.integer)
    return renumber_text(copied, [(piece, rows) for piece in pieces], vocabulary)


def _check_keys(keys: Iterable[Key]) -> Keys:
    """Pack the keys that ids refer to. They must have an order, differ, and not be empty."""
    if isinstance(keys, (*SETS, Mapping)) or not isinstance(keys, Iterable):
        raise TypeError(f"keys must be a list with the key of each id; got {keys!r:.60}")
    packed = Keys.of(keys)
    if "" in packed:
        raise ValueError(f"a key must not be empty, but that of id {packed.row('')} is")
    return packed


def _check_integers(name: str, values: ArrayLike) -> np.ndarray:
    """Return `values` as an array, which must have one dimension and hold integers."""
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one dimension; got the shape {array.shape}")
    if len(array) and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers; got values of type {array.dtype}")
    return array


def _copy_and_count(
    ids: NDArray[np.int32], starts: NDArray[np.int64], stops: NDArray[np.int64], keys: Keys
) -> tuple[NDArray[np.int32], list[slice], PackedCounts]:
    """Copy the documents `ids[starts[i]:stops[i]]`, with a line end after each.

    Return the copy, ranges of whole documents that cover it, and each key's count in it.
    """
    piece_of_document = np.cumsum(stops - starts + 1) // PIECE_TOKENS
    firsts = np.flatnonzero(np.diff(piece_of_document, prepend=-1)).tolist()
    counts = np.zeros(len(keys), np.int64)
    pieces = []
    with SpillArray(np.int32, MAX_IDS_IN_MEMORY) as copied:
        for first, end in pairwise([*firsts, len(starts)]):
            piece = copy_documents(ids, starts[first:end], stops[first:end], counts)
            pieces.append(slice(copied.size, copied.size + len(piece)))
            copied.append(piece)
        return copied.array(), pieces, PackedCounts(keys.text, keys.offsets, counts)
