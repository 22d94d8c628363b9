"""How a set of vectors is held: keys, a matrix, and what a file adds to them."""

import copy
import sys
import unicodedata
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastvec._native.vectors.convert import center
from fastvec.base.saving import Saveable
from fastvec.core.keys import Key, Keys, as_keys, is_key
from fastvec.core.memory import call_aligned, is_mapped, row_blocks
from fastvec.core.state import State, checked_array
from fastvec.core.validation import MAX_DIM, check_choice, check_integer
from fastvec.io.checksums import verify_mapped
from fastvec.io.container import FileVersion
from fastvec.linalg.norms import l2_normalize
from fastvec.search.exact import ExactIndex
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER, Tokenizer
from fastvec.vectors import worker_transfer
from fastvec.vectors.precision import checked_vectors, stored_as
from fastvec.vectors.subwords import transformed

T = TypeVar("T", bound="VectorTable")


class VectorTable(Mapping[Key, NDArray[np.float32]], Saveable):
    """An immutable mapping from keys to vectors, in row order."""

    def __init__(
        self, keys: Iterable[Key], matrix: ArrayLike, counts: ArrayLike | None = None
    ) -> None:
        with np.errstate(over="ignore"):  # check_finite names the key
            keys, values = Keys.of(keys), np.array(matrix, np.float32, order="C")
        if values.ndim != 2 or len(values) != len(keys) or not 0 < values.shape[1] <= MAX_DIM:
            raise ValueError(
                f"{len(keys)} keys need a matrix of {len(keys)} rows and 1 to {MAX_DIM:,} columns; "
                f"got shape {values.shape}"
            )
        check_finite(keys, values)
        check_not_vanished("the matrix", matrix, values)
        if counts is not None:
            with np.errstate(invalid="ignore"):
                given, counts = counts, np.array(counts).astype(np.int64)
            if counts.shape != (len(keys),) or ((counts < 0) | (counts != given)).any():
                raise ValueError(f"counts must be {len(keys)} whole numbers, none of them negative")
        self._set(keys, values, counts)

    def _set(
        self,
        keys: Keys,
        values: np.ndarray,
        counts: Any = None,
        tokenizer: Tokenizer = UNKNOWN_TOKENIZER,
        subwords: transformed.Composer | None = None,
    ) -> None:
        self._keys, self._values, self._tokenizer = keys, _frozen(values), tokenizer
        self._counts = None if counts is None else _frozen(counts)
        self._subwords = subwords
        self._origin: FileVersion | None = None  # the file that holds exactly these vectors
        self._unmapped: Callable[[], Any] = lambda: None  # a weak reference to a copy in memory

    @classmethod
    def _wrap(cls: type[T], *parts: Any) -> T:
        """Take over what `_set` takes, with no check and no copy."""
        table = cls.__new__(cls)
        table._set(*parts)
        return table

    def _with(self: T, values: NDArray[np.float32], *steps: transformed.Step) -> T:
        """Return the same keys with other finite vectors, which are stored in the same type.

        `steps` do to an unseen word what was done to the stored ones.
        """
        values = _in_type(self._keys, values, self._values.dtype)
        subwords = self._subwords and transformed.followed_by(self._subwords, *steps)
        return self._wrap(self._keys, values, self._counts, self._tokenizer, subwords)

    def _float32(self) -> NDArray[np.float32]:
        """Return `matrix` without keeping it, since that would undo what float16 saves."""
        return self._values.astype(np.float32, copy=False)

    @cached_property
    def _n_tokens(self) -> int:
        return 0 if self._counts is None else int(self._counts.sum())

    @cached_property
    def matrix(self) -> NDArray[np.float32]:
        """The vectors as rows of read-only float32."""
        return _frozen(self._float32())

    @property
    def counts(self) -> NDArray[np.int64] | None:
        """How often each key occurred in training, if that is known."""
        return self._counts

    @property
    def dim(self) -> int:
        return self._values.shape[1]

    @cached_property
    def _index(self) -> ExactIndex:
        return ExactIndex(self._values)

    def keys(self) -> Keys:  # type: ignore[override]
        """Return the keys in row order: a sequence that is also a set."""
        return self._keys

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def __contains__(self, key: object) -> bool:
        return self._keys.find_one(key) >= 0

    def __getitem__(self, key: Key | Iterable[Key]) -> NDArray[np.float32]:
        """Return a key's vector, or a matrix for a list of keys."""
        if (row := self._keys.find_one(key)) >= 0:
            return np.asarray(self._values[row], np.float32)
        if self._subwords and isinstance(key, str):
            return self._subwords.compose_one(self._spelled(key))
        if isinstance(key, slice):
            raise TypeError("vectors are looked up by key; use head(n) or matrix for rows")
        if not isinstance(key, str) and isinstance(key, Iterable):
            return self._look_up(key if type(key) is list else as_keys(key))
        return self._look_up([key])[0]

    def _look_up(self, keys: list[Any]) -> NDArray[np.float32]:
        if not self._subwords or not all(isinstance(key, str) for key in keys):
            return self._values[self._keys.rows(keys)].astype(np.float32, copy=False)
        rows = self._keys.find(keys)
        found = np.empty((len(keys), self.dim), np.float32)
        found[rows >= 0] = self._values[rows[rows >= 0]]
        if words := [self._spelled(keys[i]) for i in np.flatnonzero(rows < 0).tolist()]:
            found[rows < 0] = self._subwords.compose(words)
        return found

    def _spelled(self, word: str) -> str:
        """Return an unseen word in NFC if the n-grams were learned from text in that form."""
        if word.isascii() or not self._keys.are_nfc:
            return word
        return unicodedata.normalize("NFC", word)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, VectorTable):
            return NotImplemented
        return self._keys == other._keys and np.array_equal(self._values, other._values)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} keys, {self.dim} dimensions>"

    def subset(self: T, keys: Iterable[Key]) -> T:
        """Return the vectors of these keys, in their order. A set keeps the stored order."""
        rows = self._keys.rows(self._keys.list_in_order(keys))
        return self._take(Keys.of(self._keys.take(rows)), rows)

    def head(self: T, n: int) -> T:
        """Return the first `n` vectors, which trainers make the commonest."""
        return self._take(self._keys.first(check_integer("n", n, 0)), slice(n))

    def _take(self: T, keys: Keys, rows: slice | np.ndarray) -> T:
        counts = None if self._counts is None else self._counts[rows]
        subwords = self._subwords and transformed.without_text(self._subwords)
        return self._wrap(keys, self._values[rows], counts, self._tokenizer, subwords)

    def extend(self: T, keys: "Iterable[Key] | VectorTable", matrix: ArrayLike | None = None) -> T:
        """Return these vectors followed by new ones: keys and their rows, or another set."""
        if matrix is not None:
            given: Any = ([keys], np.atleast_2d(matrix)) if is_key(keys) else (keys, matrix)
            new = VectorTable(*given)
        elif isinstance(keys, VectorTable):
            new = keys
        else:
            raise TypeError("extend needs keys and a matrix, or another set of vectors")
        if new.dim != self.dim:
            raise ValueError(
                f"the new vectors have {new.dim} dimensions, and these have {self.dim}"
            )
        counts = None
        if self._counts is not None:
            added = np.zeros(len(new), np.int64) if new.counts is None else new.counts
            counts = np.concatenate([self._counts, added])
        values = np.concatenate(
            [self._values, _in_type(new._keys, new._values, self._values.dtype)]
        )
        keys = Keys.of(self._keys.concatenate(new._keys))
        return self._wrap(keys, values, counts, self._tokenizer, self._subwords)

    def normalize(self: T) -> T:
        """Return the vectors at unit length. Zero vectors stay zero."""
        return self._with(l2_normalize(self._values), transformed.Normalize())

    def center(self: T) -> T:
        """Return the vectors less the mean of the stored ones."""
        centred = np.empty(self._values.shape, np.float32)
        if not center(self._float32(), centred):
            check_finite(self._keys, centred)
        if not self._subwords:
            return self._with(centred)
        mean = self._values.sum(axis=0, dtype=np.float64) / max(len(self), 1)
        return self._with(centred, transformed.Affine(None, -mean))

    def astype(self: T, dtype: DTypeLike) -> T:
        """Return the vectors stored as "float32" or, in half the space, "float16".

        N-grams take the type too, and so does every set that is made from the result.
        """
        name = np.dtype(dtype).name
        check_choice("dtype", name, ["float32", "float16"])
        values = _in_type(self._keys, self._values, name)
        subwords = self._subwords and self._subwords.astype(name)
        return self._wrap(self._keys, values, self._counts, self._tokenizer, subwords)

    def _state(self) -> State:
        return {
            "keys": self._keys.state(),
            "matrix": self._values,
            "counts": self._counts,
            "tokenizer": self._tokenizer.state(),
            "subwords": self._subwords and self._subwords.state(),
            "search": self._index.state(),
        }

    @classmethod
    def _from_state(cls: type[T], state: State) -> T:
        keys, matrix, counts = Keys.from_state(state["keys"]), state["matrix"], state["counts"]
        checked_vectors(matrix, len(keys), None)
        check_integer("the dimension", matrix.shape[1], 1, MAX_DIM)
        table = cls._wrap(
            keys,
            matrix,
            None if counts is None else checked_array(counts, np.int64, len(keys)),
            Tokenizer.from_state(state["tokenizer"]),
            state["subwords"]
            and transformed.composer_from_state(state["subwords"], matrix.shape[1]),
        )
        table._index = ExactIndex(matrix, state["search"])
        return table

    def _verified_parts(self) -> tuple[Any, ...]:
        """Return what `_wrap` takes. A copy has no checksums, so a file's are compared now."""
        for array in self._mapped_arrays():
            verify_mapped(array)
        return self._keys, self._values, self._counts, self._tokenizer, self._subwords

    def __reduce__(self) -> tuple[Any, ...]:
        origin = self._origin
        if (
            origin
            and worker_transfer.is_for_a_worker(sys._getframe().f_back)
            and origin.is_current()
        ):
            return _reopen, (type(self), origin, self._open_file.path)
        return call_aligned, (self._wrap, *self._verified_parts())

    @cached_property
    def _open_file(self) -> worker_transfer.OpenFile:
        assert self._origin
        return worker_transfer.OpenFile(self._origin.path)

    def __deepcopy__(self: T, memo: Any) -> T:
        """Return equal vectors that depend on no file.

        Vectors never change, so all copies share one set of arrays, as a grid search's clones need.
        """
        if not self._mapped_arrays():
            return self
        if (twin := self._unmapped()) is None:
            twin = self._wrap(*copy.deepcopy(self._verified_parts(), memo))
            twin._origin = self._origin
            self._unmapped = weakref.ref(twin)
        return twin

    def _mapped_arrays(self) -> list[Any]:
        arrays = [self._values, self._keys.text, self._counts]
        arrays += self._tokenizer.arrays()
        if self._subwords:
            ngrams = transformed.ngrams_and_steps(self._subwords)[0]
            arrays += [ngrams.matrix, ngrams.used]
        return list(filter(is_mapped, arrays))

    def __copy__(self: T) -> T:
        return self


def check_finite(keys: Keys, values: np.ndarray) -> None:
    for rows in row_blocks(*values.shape):
        if not np.isfinite(values[rows]).all():
            key = keys[rows.start + int(np.isfinite(values[rows]).all(axis=1).argmin())]
            raise ValueError(
                f"the vector of {key!r} holds NaN, infinity or a value too large for {values.dtype}"
            )


def check_not_vanished(name: str, given: Any, values: NDArray[np.float32]) -> None:
    """Refuse values that float32 has made all zero. A tiny row among others is only noise."""
    if not values[:1].any() and not values.any() and np.asarray(given, np.float64).any():
        raise ValueError(f"{name} is too small for float32; scale it up")


def _frozen(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def _reopen(cls: type[T], origin: FileVersion, *other_paths: str) -> T:
    table = cls._from_state(worker_transfer.read_again(origin, *other_paths))
    table._origin = origin
    return table


def _in_type(keys: Keys, values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    stored = stored_as(values, dtype)
    if stored is None:
        key = keys[int(np.abs(values).max(axis=1).argmax())]
        raise ValueError(f"the vector of {key!r} holds a value too large for float16")
    return stored
