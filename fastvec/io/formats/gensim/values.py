"""Inert views of the values in a pickle, which are read many at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.io import inert_pickle
from fastvec._native.io.inert_pickle import Kind
from fastvec._native.keys import key_table
from fastvec.core.resources import installed_memory

MAX_OPCODES = 1 << 29
BYTES_PER_OPCODE = 64  # of memory, at most
MAX_EXPANSION = 16  # the bytes of all the strings that one list refers to, over those of the file

Packed = tuple[NDArray[np.uint8], NDArray[np.int64]]


class _Pickle(NamedTuple):
    """A file's bytes, and the arrays that `inert_pickle.parse` explains."""

    data: NDArray[np.uint8]
    kinds: NDArray[np.uint8]
    fields: NDArray[np.int64]
    offsets: NDArray[np.int32]
    items: NDArray[np.int32]


def parse(data: NDArray[np.uint8]) -> Values:
    """Return the one value that a pickle holds."""
    max_opcodes = min(MAX_OPCODES, installed_memory() // BYTES_PER_OPCODE)
    root, kinds, fields, offsets, items = inert_pickle.parse(data, max_opcodes)
    return Values(_Pickle(data, kinds, fields, offsets, items), np.array([root]), "model")


class Values:
    """Any number of a pickle's values. Each method works on all of them, and none recurses.

    A part that a value lacks is None, so a wrong structure shows only when numbers or strings are
    taken from it. The error then names the `attribute` that the values came from.
    """

    def __init__(self, pickle: _Pickle, ids: np.ndarray, attribute: str) -> None:
        self._pickle = pickle
        self._ids = ids
        self.attribute = attribute

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, rows: slice | np.ndarray) -> Values:
        return self._with_ids(self._ids[rows])

    def _with_ids(self, ids: np.ndarray) -> Values:
        return Values(self._pickle, ids, self.attribute)

    def followed_by(self, others: Values) -> Values:
        return self._with_ids(np.concatenate([self._ids, others._ids]))

    def or_else(self, others: Values) -> Values:
        """Return these values, with one of `others` in the place of each None."""
        return self._with_ids(np.where(self.are(Kind.NONE), others._ids, self._ids))

    def damaged(self) -> ValueError:
        return ValueError(f"its {self.attribute} is damaged, or not as gensim saves it")

    def are(self, kind: Kind) -> NDArray[np.bool_]:
        return self._pickle.kinds[self._ids] == kind.value

    @property
    def is_none(self) -> bool:
        return not self._ids.any()

    def sizes(self) -> NDArray[np.int32]:
        """Return the number of items in each value. A dictionary has two for each entry."""
        return self._pickle.offsets[self._ids + 1] - self._pickle.offsets[self._ids]

    def item(self, position: int) -> Values:
        """Return one item of each value."""
        has_item = self.sizes() > position
        ids = np.zeros(len(self), np.int32)
        ids[has_item] = self._pickle.items[self._pickle.offsets[self._ids[has_item]] + position]
        return self._with_ids(ids)

    def items(self) -> Values:
        """Return all the items of each value in turn."""
        sizes = self.sizes()
        starts = self._pickle.offsets[self._ids]
        if len(self) == 1:
            return self._with_ids(self._pickle.items[starts[0] :][: sizes[0]])
        if sizes.sum(dtype=np.int64) > len(self._pickle.items):  # They refer to one container.
            raise self.damaged()
        shifts = starts - (np.cumsum(sizes, dtype=np.int32) - sizes)
        positions = shifts.repeat(sizes)
        positions += np.arange(len(positions), dtype=np.int32)
        return self._with_ids(self._pickle.items[positions])

    def entries(self) -> tuple[Values, Values]:
        """Return the keys and the values of all dictionaries, which may be of a subclass."""
        is_subclass = self.callable().are(Kind.NAME)
        if not (self.are(Kind.DICT) | is_subclass).all() or (self.sizes() % 2).any():
            raise self.damaged()
        items = self.items()
        return items[::2], items[1::2]

    def get(self, name: str) -> Values:
        """Return each dictionary's entry for a string."""
        dictionaries = Values(self._pickle, self._ids * self.are(Kind.DICT), name)
        items = dictionaries.items()
        is_match = items[::2].spell(name)
        owners = np.arange(len(self), dtype=np.int32).repeat(dictionaries.sizes() // 2)
        ids = np.zeros(len(self), np.int32)
        ids[owners[is_match]] = items._ids[1::2][is_match]
        return dictionaries._with_ids(ids)

    def state(self) -> Values:
        """Return the state of each record, which for most objects is their attributes."""
        return self._with_ids(self._pickle.fields[self._ids, 0] * self.are(Kind.RECORD))

    def _call(self) -> Values:
        """Return a list of each record's callable and its arguments."""
        return self._with_ids(self._pickle.fields[self._ids, 1] * self.are(Kind.RECORD))

    def argument(self, position: int) -> Values:
        """Return one of the arguments with which each record's callable would be called."""
        return self._call().item(1).item(position)

    def callable(self) -> Values:
        """Return the class or function of each record, as a module and a name."""
        return self._call().item(0)

    def would_call(self, name: str) -> NDArray[np.bool_]:
        """Return which values are records of a callable with this name, in whatever module."""
        return self.callable().item(1).spell(name)

    def spell(self, text: str) -> NDArray[np.bool_]:
        """Return which values are this string."""
        starts, stops = self._pickle.fields[self._ids].T
        is_string = self.are(Kind.TEXT) | self.are(Kind.BYTES)
        rows = np.flatnonzero(is_string & (stops - starts == len(text)))
        for position, byte in enumerate(text.encode("ascii")):
            rows = rows[self._pickle.data[starts[rows] + position] == byte]
        is_equal = np.zeros(len(self), bool)
        is_equal[rows] = True
        return is_equal

    def plain_numbers(self) -> np.ndarray:
        """Return Python's numbers as int64, or as float64 if any is a float."""
        numbers = self._pickle.fields[self._ids, 0]
        is_float = self.are(Kind.FLOAT)
        if not (is_float | self.are(Kind.INTEGER)).all():
            raise self.damaged()
        return np.where(is_float, numbers.view(np.float64), numbers) if is_float.any() else numbers

    def are_strings(self) -> NDArray[np.bool_]:
        """Return which values are text or bytes, however the protocol writes those."""
        is_plain = self.are(Kind.TEXT) | self.are(Kind.BYTES)
        if is_plain.all():
            return is_plain
        return is_plain | self.would_call("encode") | self.would_call("bytes")

    def packed(self) -> Packed:
        """Return a copy of the strings as `(text, offsets)`, with text in UTF-8."""
        if not self.are_strings().all():
            raise self.damaged()
        # Under protocol 2, Python 3 writes bytes as `encode(text, "latin1")`, or as `bytes()`.
        is_encoded = self.are(Kind.RECORD)
        strings = self
        if is_encoded.any():
            strings = self._with_ids(np.where(is_encoded, self.argument(0)._ids, self._ids))
            if not (strings.are(Kind.TEXT) | strings.are(Kind.NONE) | ~is_encoded).all():
                raise self.damaged()
        starts, stops = self._pickle.fields[strings._ids].T.copy()
        if (stops - starts).sum(dtype=np.float64) > MAX_EXPANSION * len(self._pickle.data):
            raise self.damaged()
        text, offsets = key_table.gather(self._pickle.data, starts, stops)
        return _encode_latin1(text, offsets, is_encoded) if is_encoded.any() else (text, offsets)

    def byte_strings(self) -> list[bytes]:
        text, offsets = self.packed()
        data = text.tobytes()
        return list(map(data.__getitem__, map(slice, offsets[:-1].tolist(), offsets[1:].tolist())))

    def strings(self) -> list[str]:
        """Return text, and bytes in UTF-8, as strings."""
        return [string.decode("utf-8", "surrogateescape") for string in self.byte_strings()]


def _encode_latin1(
    text: NDArray[np.uint8], offsets: NDArray[np.int64], is_encoded: NDArray[np.bool_]
) -> Packed:
    """Convert some packed strings from UTF-8 to Latin-1, overwriting `text`.

    A character of Latin-1 past ASCII takes two bytes in UTF-8, of which the first is C2 or C3.
    """
    is_lead = is_encoded.repeat(np.diff(offsets)) & (text >= 0xC0)
    text[1:] |= (is_lead[:-1] & (text[:-1] == 0xC3)).view(np.uint8) << 6
    text = text[~is_lead]
    if len(is_encoded) == 1:  # An array's bytes have too many leads to list them.
        return text, np.array([0, len(text)])
    return text, offsets - np.searchsorted(np.flatnonzero(is_lead), offsets)
