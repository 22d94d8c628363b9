"""The ordered keys of a corpus or of a set of vectors."""

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import reduce
from operator import length_hint
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec._native.keys import key_table
from fastvec.core.memory import call_aligned
from fastvec.core.state import State, check_stored_array, is_sorted

Key = str | int
KEY_TYPES = str, int, np.integer
SETS = set, frozenset  # Their order follows the hash seed, and so differs between processes.
MAX_KEYS = 2**30
MAX_SUGGESTION_KEYS = 200_000  # An error looks for near spellings among the first so many keys.


class MissingKey(KeyError):
    """A `KeyError` that looks for near spellings only when it is printed."""

    def __init__(self, key: object, keys: "Keys | None" = None) -> None:
        super().__init__(key)
        self._keys = keys

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the error without the vocabulary."""
        return MissingKey, self.args

    def __str__(self) -> str:
        key = self.args[0]
        keys = self._keys
        message = f"{key!r} is not in the vocabulary"
        if keys is None:
            return message
        if isinstance(key, str) == keys.integer:
            return f"{message}, whose keys are {'integers' if keys.integer else 'strings'}"
        near = keys.near_spellings(key) if isinstance(key, str) else []
        return f"{message}; did you mean {' or '.join(map(repr, near))}?" if near else message


class Keys(Sequence[Key], Set[Key]):
    """Distinct strings or integers in row order: a sequence and a set, with no object per key.

    Every look-up follows one rule. A string finds the key with the same bytes, or failing that a
    key that Unicode holds to be equivalent, such as "é" in one character or in two.

    Attributes:
        text, offsets: key `i` is the bytes `text[offsets[i] : offsets[i + 1]]`.
        integer: whether the keys are 64-bit integers, and not UTF-8.
        slots: the hash table of rows, which is saved so that opening a file need not build it.
        repeats: the rows whose key repeats an earlier one. It is empty if `slots` were given.
        find_one: a function from a key to its row, or -1.
    """

    def __init__(
        self,
        text: NDArray[np.uint8],
        offsets: NDArray[np.int64],
        integer: bool = False,
        slots: NDArray[np.int32] | None = None,
    ) -> None:
        _check_key_count(len(offsets) - 1)
        self.text = text
        self.offsets = offsets
        self.integer = integer
        self.repeats: NDArray[np.int64] = np.empty(0, np.int64)
        self.slots = np.full(count_slots(offsets), -1, np.int32) if slots is None else slots
        self._table = key_table.KeyTable(text, offsets, self.slots, integer)
        self.find_one = self._table.find
        if slots is None:
            self.repeats = self._table.insert_rows(self.slots, 0)

    @classmethod
    def of(cls, keys: Iterable[Key]) -> "Keys":
        """Pack keys, and refuse any that is given twice."""
        if isinstance(keys, str):
            raise TypeError(f"expected a list of keys; got the string {keys!r}")
        if not isinstance(keys, Keys):
            _check_key_count(length_hint(keys))
            listed = as_iterated(keys)
            integer = bool(listed) and not isinstance(listed[0], str)
            keys = cls(*key_table.pack(listed, integer), integer)
        if len(keys.repeats):
            raise ValueError(f"keys must differ, but {keys[keys.repeats[0]]!r} is repeated")
        return keys

    @classmethod
    def join(cls, parts: list["Keys"]) -> "Keys":
        """Return the keys of several parts in turn, which must be of one type."""
        if not parts:
            return cls.of([])
        # Joining from the end copies the first part, which is usually the largest, only once.
        return reduce(lambda later, earlier: earlier.concatenate(later), reversed(parts))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, row: int) -> Key: ...
    @overload
    def __getitem__(self, row: slice) -> list[Key]: ...
    def __getitem__(self, row: int | slice) -> Key | list[Key]:
        if isinstance(row, slice):
            return self.at(np.arange(*row.indices(len(self))))
        return self._table.key(row + len(self) if row < 0 else row)

    def __iter__(self) -> Iterator[Key]:
        for start in range(0, len(self), 4096):
            yield from self[start : start + 4096]

    def __contains__(self, key: object) -> bool:
        return self._table.find(key) >= 0

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Keys | list | tuple):
            return len(self) == len(other) and self[:] == list(other)
        return Set.__eq__(self, other)

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self[:10]))
        return (
            f"Keys([{shown}, ... {len(self):,} in all])" if len(self) > 10 else f"Keys([{shown}])"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return call_aligned, (Keys, self.text, self.offsets, self.integer, self.slots)

    def __sub__(self, other: Iterable[Any]) -> set[Key]:
        kept = np.ones(len(self) + 1, bool)  # An absent key has the row -1, which is the extra one.
        kept[self.find(other)] = False
        return KeySet(self.at(np.flatnonzero(kept[:-1])), self)

    def _from_iterable(self, keys: Iterable[Any]) -> set[Any]:  # type: ignore[override]
        """Make the result of the operators that `collections.abc.Set` supplies."""
        return KeySet(keys, self)

    @property
    def are_nfc(self) -> bool:
        """Whether every key is in Unicode's form NFC, as training leaves it."""
        return not self._table.rows_not_in_nfc()

    def list_in_order(self, keys: Any) -> list[Any]:
        """Return a key or keys as a list. A set takes the stored order, with absent keys last."""
        if not isinstance(keys, SETS):
            return as_keys(keys)
        members = list(set(keys))  # The copy keeps a `KeySet` from calling this method again.
        rows = self._table.find_all(members)
        order = np.argsort(rows).tolist()
        n_absent = np.count_nonzero(rows < 0)
        absent = as_list({members[i] for i in order[:n_absent]})
        return [members[i] for i in order[n_absent:]] + absent

    def row(self, key: object) -> int:
        """Return a key's row, or raise `KeyError`."""
        if (row := self._table.find(key)) < 0:
            raise MissingKey(key, self)
        return row

    def index(self, key: object, start: int = 0, stop: int | None = None) -> int:
        """Return a key's row, or raise `ValueError`, as `list.index` does."""
        if (row := self._table.find(key)) not in range(len(self))[start:stop]:
            raise ValueError(f"{key!r} is not among the keys")
        return row

    def find(self, keys: Iterable[object]) -> NDArray[np.int64]:
        """Return the row of each key, or -1."""
        if type(keys) is Keys:
            return self._table.find_table(keys._table)
        return self._table.find_all(as_iterated(keys))

    def find_exactly(self, keys: "Keys | list[Any]") -> NDArray[np.int64]:
        """Return the row that has the same bytes as each key, or -1. `find` also normalises."""
        if isinstance(keys, list):
            return self._table.find_all(keys, True)
        return self._table.find_table(keys._table, exact=True)

    def find_packed(self, text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the row of each packed string, or -1."""
        return self._table.find_table(_unindexed(text, offsets))

    def rows(self, keys: Key | Iterable[object], skip_unknown: bool = False) -> NDArray[np.int64]:
        """Return the row of each key. An absent one raises `KeyError`, or is left out."""
        listed = keys if type(keys) is list else as_keys(keys)
        return known_rows(listed, self._table.find_all(listed), skip_unknown, self)

    def at(self, rows: ArrayLike) -> list[Key]:
        """Return the keys in these rows as a list."""
        return self._table.keys(np.ascontiguousarray(rows, np.int64))

    def lists_at(self, rows: NDArray[np.int64]) -> list[list[Key]]:
        """Return a list of keys for each row of a matrix, passing over -1."""
        return self._table.key_lists(rows)

    def take(self, rows: NDArray[np.integer]) -> "Keys":
        """Return the keys in these rows as new `Keys`, which hold no text of the others."""
        packed = key_table.gather(self.text, self.offsets[rows], self.offsets[rows + 1])
        return Keys(*packed, self.integer)

    def concatenate(self, other: "Keys") -> "Keys":
        """Return these keys followed by `other`. Any key that both have shows in `repeats`."""
        if self.integer != other.integer:  # This raises, unless one of the two is empty.
            return Keys.of([*self, *other])
        ours = self.text[: self.offsets[-1]]
        theirs = other.text[other.offsets[0] :]
        ends = other.offsets[1:] - other.offsets[0] + len(ours)
        text = np.concatenate([ours, theirs])
        offsets = np.concatenate([self.offsets, ends])
        if len(self.repeats) or len(self.slots) != count_slots(offsets):
            return Keys(text, offsets, self.integer)
        # The hash table is large enough, so only the new keys have to be entered.
        joined = Keys(text, offsets, self.integer, self.slots.copy())
        joined.repeats = joined._table.insert_rows(joined.slots, len(self))
        return joined

    def as_strings(self) -> "Keys":
        """Return the keys with each integer written in decimal."""
        return Keys.of(map(str, self)) if self.integer else self

    def first(self, n: int) -> "Keys":
        """Return the first `n` keys, or this object itself if it has no more."""
        return self if n >= len(self) else self.take(np.arange(n))

    def near_spellings(self, key: str) -> list[Key]:
        """Return up to three keys to suggest for a missing one: other cases, or similar words."""
        import difflib

        cases: list[Key] = [
            form for form in (key.lower(), key.title(), key.upper()) if form in self
        ]
        near = cases or difflib.get_close_matches(
            key, map(str, self[:MAX_SUGGESTION_KEYS]), n=3, cutoff=0.75
        )
        return list(dict.fromkeys(near))

    def check(self) -> None:
        """Raise if the offsets are damaged. Opening a file skips this check, so as to be quick."""
        if self.offsets[0] or self.offsets[-1] > len(self.text) or not is_sorted(self.offsets):
            raise ValueError("the table of keys is damaged")

    def state(self) -> State:
        return {name: getattr(self, name) for name in ("text", "offsets", "slots", "integer")}

    @classmethod
    def from_state(cls, state: State) -> "Keys":
        return cls(
            check_stored_array(state["text"], np.uint8, None),
            check_stored_array(state["offsets"], np.int64, None),
            bool(state["integer"]),
            check_stored_array(state["slots"], np.int32, None),
        )


class KeySet(set[Any]):
    """The result of `-`, `&` or `|` on `Keys`: a set that iterates in their order."""

    def __init__(self, members: Iterable[Any], order: Keys) -> None:
        super().__init__(members)
        self._order = order

    def __iter__(self) -> Iterator[Any]:
        return iter(self._order.list_in_order(self))

    def __repr__(self) -> str:
        return repr(set(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a plain set, since `order` holds the keys that were taken out."""
        return set, (list(self),)


def known_rows(
    keys: list[Any], rows: NDArray[np.int64], skip_unknown: bool, stored: Keys | None = None
) -> NDArray[np.int64]:
    """Return the `rows` that were found for keys. Each -1 raises `KeyError`, or is left out."""
    if len(rows) and rows[rows.argmin()] < 0:  # For a few rows, `min` takes far longer.
        if skip_unknown:
            return rows[rows >= 0]
        raise MissingKey(keys[rows.argmin()], stored)
    return rows


def _check_key_count(n_keys: int) -> None:
    if n_keys > MAX_KEYS:
        raise ValueError(f"there can be at most {MAX_KEYS:,} keys; got {n_keys:,}")


def count_slots(offsets: np.ndarray) -> int:
    """Return the size of the hash table: a power of two that is at most two thirds full."""
    return 1 << (3 * len(offsets) // 2).bit_length()


def unpack(text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> list[Any]:
    """Return packed strings as a list, without building a table to look them up in."""
    return _unindexed(text, offsets).keys(np.arange(len(offsets) - 1))


def _unindexed(text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> key_table.KeyTable:
    """Return a table of packed strings that can be read in order, but in which none is found."""
    return key_table.KeyTable(text, offsets, np.full(1, -1, np.int32), False)


def is_key(value: object) -> bool:
    """Return whether a value has the type of a single key: a string or an integer."""
    return isinstance(value, KEY_TYPES)


def as_iterated(values: Iterable[Any]) -> list[Any]:
    """Return the values as a list in the order of iteration, also for a set.

    That is the order in which a user pairs them with the rows of a matrix.
    """
    if hasattr(values, "to_pylist"):  # Iterating over an Arrow array gives Arrow's own scalars.
        return values.to_pylist()
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def as_list(values: Iterable[Any]) -> list[Any]:
    """Return the values as a list. A set is sorted, so that every process gets the same list."""
    return sorted(values, key=_sort_key) if isinstance(values, SETS) else as_iterated(values)


def _sort_key(value: Any) -> tuple[int, Any]:
    """Return a key that sorts numbers, then strings, then collections, and the rest by `repr`."""
    if isinstance(value, int | float | np.integer):
        return 0, value
    if isinstance(value, str):
        return 1, value
    if isinstance(value, tuple | frozenset):
        return 2, list(map(_sort_key, as_list(value)))
    return 3, repr(value)


def as_keys(keys: Any) -> list[Any]:
    """Return keys as a list. A lone key is a list of one, and not of its letters."""
    return [keys] if is_key(keys) else as_iterated(keys)
