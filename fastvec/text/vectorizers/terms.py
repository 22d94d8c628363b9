"""`Terms`: the term of each column of a document-term matrix."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.text.encoder import Encoder
from fastvec.core.keys import SETS, as_iterated, unpack
from fastvec.core.state import State, check_stored_array, is_sorted
from fastvec.text.unspaced_scripts import count_scripts


def _marking_changed(name: str) -> Callable[..., Any]:
    """Return the method `name` of `dict`, wrapped so that it sets `is_changed`."""

    def method(self: "WatchedColumns", /, *arguments: Any, **options: Any) -> Any:
        self.is_changed = True
        return getattr(dict, name)(self, *arguments, **options)

    return method


class WatchedColumns(dict[str, int]):
    """A vectorizer's `vocabulary_`: a dictionary that notes when it is changed in place."""

    is_changed = False

    __setitem__ = _marking_changed("__setitem__")
    __delitem__ = _marking_changed("__delitem__")
    __ior__ = _marking_changed("__ior__")
    clear = _marking_changed("clear")
    pop = _marking_changed("pop")
    popitem = _marking_changed("popitem")
    setdefault = _marking_changed("setdefault")
    update = _marking_changed("update")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy as a plain dictionary."""
        return dict, (dict(self),)


class Terms:
    """The term of each column, as packed keys. There is no object per term until one is asked for.

    Unlike a `Vocabulary`, it has no counts, and its look-up table searches the spans of a text.
    """

    def __init__(self, text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> None:
        self.text = text
        self.offsets = offsets

    @classmethod
    def from_option(cls, vocabulary: Iterable[str]) -> "Terms":
        """Pack a mapping from term to column, a sequence of terms, or a set (in sorted order)."""
        if isinstance(vocabulary, str) or not isinstance(vocabulary, Iterable):
            raise TypeError(f"vocabulary must hold terms; got {vocabulary!r:.60}")
        names = sorted(vocabulary) if isinstance(vocabulary, SETS) else as_iterated(vocabulary)
        if isinstance(vocabulary, Mapping):
            if set(vocabulary.values()) != set(range(len(names))):
                raise ValueError(f"vocabulary must use each column from 0 to {len(names) - 1} once")
            names.sort(key=vocabulary.__getitem__)
        if not all(isinstance(name, str) for name in names):
            raise TypeError("the terms of a vocabulary must be strings")
        terms = cls(*key_table.pack(names, False))
        terms._check()
        return terms

    def _check(self) -> None:
        """Raise unless there are terms, their offsets are in order, and they all differ."""
        if len(self.offsets) < 2:
            raise ValueError("the vocabulary is empty")
        if self.offsets[0] or not is_sorted(self.offsets):
            raise ValueError("the table of terms is damaged")
        if len(self.table) < len(self):
            ((repeated, _),) = Counter(self.names()).most_common(1)
            raise ValueError(f"the vocabulary repeats {repeated!r}")

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        self.apply_changes()
        return Terms, (self.text, self.offsets)

    def apply_changes(self) -> None:
        """Pack the terms anew, and drop what was cached, if `columns` has been changed in place."""
        columns = vars(self).get("columns")
        if columns is not None and columns.is_changed:
            self.__dict__ = vars(Terms.from_option(columns)) | {"columns": columns}
            columns.is_changed = False

    def take(self, columns: NDArray[np.int64]) -> "Terms":
        """Return the terms of these columns."""
        return Terms(*key_table.gather(self.text, self.offsets[columns], self.offsets[columns + 1]))

    def names(self) -> list[str]:
        """Return the terms as strings, in the order of their columns."""
        return unpack(self.text, self.offsets)

    @cached_property
    def columns(self) -> WatchedColumns:
        """The column of each term."""
        return WatchedColumns(zip(self.names(), range(len(self)), strict=True))

    @cached_property
    def table(self) -> Encoder:
        """An encoder whose ids are the columns."""
        table = Encoder()
        table.add(self.text, self.offsets, np.ones(len(self), np.int64))
        return table

    @cached_property
    def script_counts(self) -> NDArray[np.intp]:
        """The characters of each script without spaces, or zeros if other text is the most."""
        counts = count_scripts(self.text)
        return counts * (3 * counts.sum() > len(self.text) / 2)  # Each takes three bytes.

    def state(self) -> State:
        return {"text": self.text, "offsets": self.offsets}

    @classmethod
    def from_state(cls, state: State) -> "Terms":
        terms = cls(
            check_stored_array(state["text"], np.uint8, None),
            check_stored_array(state["offsets"], np.int64, None),
        )
        terms._check()
        return terms
