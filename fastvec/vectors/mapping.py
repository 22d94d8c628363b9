"""The base of `Vectors`: look-ups, transformations, and what a file or a copy holds."""

from __future__ import annotations

import copy
import io
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastvec._native.vectors.convert import center
from fastvec.base.saving import Saveable
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, Keys, as_keys, is_key
from fastvec.core.memory import call_aligned, is_mapped, row_blocks
from fastvec.core.state import State, check_stored_array, state_arrays
from fastvec.core.unicode import normalize
from fastvec.core.validation import MAX_DIM, check_choice, check_integer
from fastvec.io.checksums import verify_mapped
from fastvec.io.container import FileVersion
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER, Tokenizer
from fastvec.vectors import worker_transfer
from fastvec.vectors.storage import STORAGES, storage_from_state
from fastvec.vectors.storage.base import ALL_ROWS, RowSelection, Storage
from fastvec.vectors.storage.floats import Float32Storage
from fastvec.vectors.validation import check_counts, check_finite, check_matrix, read_only_view

if TYPE_CHECKING:
    from typing_extensions import Self

    from fastvec._native.search.knn import RowSet
    from fastvec.search.exact import ExactIndex

    # Few vectors have subwords, so the methods import these modules when they need them.
    from fastvec.vectors.subwords.steps import Step
    from fastvec.vectors.subwords.transformed import Composer


class VectorMapping(Mapping[Key, NDArray[np.float32]], Saveable):
    """An immutable mapping from keys to vectors, in row order."""

    _source_file: FileVersion | None = None  # the file that holds exactly these vectors
    _stored_index: State | None = None  # from a file, for the first search to open
    _unmapped_copy: weakref.ref[Any] | None = None  # what `copy.deepcopy` last returned

    def __init__(
        self, keys: Iterable[Key], matrix: ArrayLike, counts: ArrayLike | None = None
    ) -> None:
        keys = Keys.of(keys)
        storage = Float32Storage(check_matrix(keys, matrix))
        counts = None if counts is None else check_counts(len(keys), counts)
        self._set_parts(keys, storage, counts, UNKNOWN_TOKENIZER, None)

    def _set_parts(
        self,
        keys: Keys,
        storage: Storage,
        counts: NDArray[np.int64] | None,
        tokenizer: Tokenizer,
        subwords: Composer | None,
    ) -> None:
        self._keys = keys
        self._storage = storage
        self._counts = None if counts is None else read_only_view(counts)
        self._tokenizer = tokenizer
        self._subwords = subwords

    @classmethod
    def _from_parts(
        cls,
        keys: Keys,
        storage: Storage,
        *,
        counts: NDArray[np.int64] | None,
        tokenizer: Tokenizer,
        subwords: Composer | None,
    ) -> Self:
        """Return vectors that take over these parts, with no check and no copy."""
        vectors = cls.__new__(cls)
        vectors._set_parts(keys, storage, counts, tokenizer, subwords)
        return vectors

    def _with_storage(self, storage: Storage, subwords: Composer | None) -> Self:
        """Return the same keys, counts and tokenizer, with other rows and subwords."""
        return self._from_parts(
            self._keys, storage, counts=self._counts, tokenizer=self._tokenizer, subwords=subwords
        )

    def _with_matrix(self, matrix: NDArray[np.float32], *steps: Step) -> Self:
        """Return the same keys with a finite `matrix`, as `Storage.replaced` holds it.

        `steps` do to the vector of an unseen word what was done to the stored rows.
        """
        return self._with_steps(self._storage.replaced(matrix, self._keys), *steps)

    def _with_steps(self, storage: Storage, *steps: Step) -> Self:
        """Return the same keys with other rows, and with further steps for unseen words."""
        from fastvec.vectors.subwords import transformed

        subwords = self._subwords and transformed.append_steps(self._subwords, *steps)
        return self._with_storage(storage, subwords)

    def _take(self, keys: Keys, rows: RowSelection) -> Self:
        """Return some of the rows under `keys`. No other key stays in the result as text."""
        from fastvec.vectors.subwords import transformed

        return self._from_parts(
            keys,
            self._storage.take(rows),
            counts=None if self._counts is None else self._counts[rows],
            tokenizer=self._tokenizer.for_keys(keys),
            subwords=self._subwords and transformed.hash_overridden_words(self._subwords),
        )

    @cached_property
    def _index(self) -> ExactIndex:
        return self._storage.make_index(self._stored_index)

    @cached_property
    def _live_rows(self) -> RowSet:
        from fastvec._native.search.knn import RowSet

        return RowSet(len(self))

    @cached_property
    def _n_tokens(self) -> int:
        return 0 if self._counts is None else int(self._counts.sum())

    @cached_property
    def matrix(self) -> NDArray[np.float32]:
        """The vectors as the rows of a read-only float32 matrix.

        For float16 or compressed vectors this makes a copy, and keeps it.
        """
        return read_only_view(self._storage.rows(ALL_ROWS))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        """Give NumPy and the reducers the rows of `matrix`, without keeping a copy of them."""
        rows = read_only_view(self._storage.rows(ALL_ROWS))
        return np.array(rows, dtype) if copy else np.asarray(rows, dtype)

    @property
    def counts(self) -> NDArray[np.int64] | None:
        """How often each key occurred in training, or None if that is unknown."""
        return self._counts

    @property
    def dim(self) -> int:
        """The number of values in each vector."""
        return self._storage.dim

    def keys(self) -> Keys:  # type: ignore[override]
        """Return the keys in row order.

        Returns
        -------
        Keys
            A sequence that is also a set, so both `keys()[:10]` and `keys() - {"a"}` work.
        """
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
            return self._storage.row(row)
        if self._subwords and isinstance(key, str):
            return self._subwords.compose_one(self._unseen_spelling(key))
        if isinstance(key, slice):
            raise TypeError("vectors are looked up by key; use head(n) or matrix for rows")
        if not isinstance(key, str) and isinstance(key, Iterable):
            return self._look_up(key if type(key) is list else as_keys(key))
        return self._look_up([key])[0]

    def _look_up(self, keys: list[Any]) -> NDArray[np.float32]:
        """Return a new matrix with each key's vector. Unseen words are composed, or raise."""
        if not self._subwords or not all(isinstance(key, str) for key in keys):
            return self._storage.rows(self._keys.rows(keys))
        rows = self._keys.find(keys)
        matrix = np.empty((len(keys), self.dim), np.float32)
        matrix[rows >= 0] = self._storage.rows(rows[rows >= 0])
        if unseen := [self._unseen_spelling(keys[i]) for i in np.flatnonzero(rows < 0).tolist()]:
            matrix[rows < 0] = self._subwords.compose(unseen)
        return matrix

    def _has_vectors(self, keys: list[Any]) -> NDArray[np.bool_]:
        """Return whether each key is stored, or is a word that subwords compose."""
        if self._subwords:
            return np.fromiter((isinstance(key, str) for key in keys), bool, len(keys))
        return self._keys.find(keys) >= 0

    def _known_keys(self, keys: list[Any]) -> list[Any]:
        """Return those keys that a look-up answers for."""
        return list(compress(keys, self._has_vectors(keys).tolist()))

    def _unseen_spelling(self, word: str) -> str:
        """Return an unseen word in NFC if the n-grams were learned from text in that form."""
        if word.isascii() or not self._keys.are_nfc:
            return word
        return normalize("NFC", word)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, VectorMapping):
            return NotImplemented
        return (self.dim, self._keys) == (other.dim, other._keys) and all(
            np.array_equal(self._storage.rows(rows), other._storage.rows(rows))
            for rows in row_blocks(len(self), self.dim)
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} keys, {self.dim} dimensions>"

    @fill_docstring()
    def subset(self, keys: Iterable[Key], *, skip_unknown: bool = False) -> Self:
        """Return the vectors of some keys.

        Parameters
        ----------
        keys : iterable of str or int
            Stored keys, in the order that the result gets. A set keeps the stored order.
        {skip_unknown}

        Returns
        -------
        Vectors
            Their vectors and counts, with the same tokenizer and n-grams.
        """
        rows = self._keys.rows(self._keys.list_in_order(keys), skip_unknown)
        return self._take(Keys.of(self._keys.take(rows)), rows)

    @fill_docstring()
    def drop(self, keys: Key | Iterable[Key], *, skip_unknown: bool = False) -> Self:
        """Return the vectors of all but some keys.

        Parameters
        ----------
        keys : key or iterable of keys
            The stored keys to leave out.
        {skip_unknown}

        Returns
        -------
        Vectors
            The other keys in their order, with their counts, and the same tokenizer and n-grams.
            To subword vectors, a dropped word becomes an unseen one.

        Examples
        --------
        >>> import fastvec as fv
        >>> vectors = fv.Vectors(["the", "cat", "sat"], [[1, 0], [0, 1], [1, 1]])
        >>> list(vectors.drop(["the", "of"], skip_unknown=True))
        ['cat', 'sat']
        """
        is_kept = np.ones(len(self), bool)
        is_kept[self._keys.rows(keys, skip_unknown)] = False
        rows = np.flatnonzero(is_kept)
        return self._take(self._keys.take(rows), rows)

    def head(self, n: int) -> Self:
        """Return the first vectors, which after training are those of the commonest words.

        Parameters
        ----------
        n : int
            How many to keep, at most.

        Returns
        -------
        Vectors
            The first `n` vectors.
        """
        return self._take(self._keys.first(check_integer("n", n, 0)), slice(n))

    def extend(self, keys: Key | Iterable[Key], matrix: ArrayLike | None = None) -> Self:
        """Return these vectors followed by new ones.

        Parameters
        ----------
        keys : key, iterable of keys or Vectors
            The new keys, none of which may be stored already. Other `Vectors` bring their rows.
        matrix : array-like of shape (n_new, dim) or None, default None
            The rows of the new keys. It is needed unless `keys` is a `Vectors`.

        Returns
        -------
        Vectors
            All the vectors. A new key without a count has the count 0.
        """
        if matrix is None:
            if not isinstance(keys, VectorMapping):
                raise TypeError("extend needs keys and a matrix, or another set of vectors")
            new = keys
        elif is_key(keys):
            new = VectorMapping(as_keys(keys), np.atleast_2d(matrix))
        else:
            new = VectorMapping(keys, matrix)  # type: ignore[arg-type]
        if new.dim != self.dim:
            raise ValueError(
                f"the new vectors have {new.dim} dimensions, and these have {self.dim}"
            )
        counts = None
        if self._counts is not None:
            new_counts = np.zeros(len(new), np.int64) if new.counts is None else new.counts
            counts = np.concatenate([self._counts, new_counts])
        all_keys = Keys.of(self._keys.concatenate(new._keys))
        return self._from_parts(
            all_keys,
            self._storage.concatenate([self._storage, new._storage], all_keys),
            counts=counts,
            tokenizer=self._tokenizer.for_keys(all_keys),
            subwords=self._subwords,
        )

    def normalize(self) -> Self:
        """Return the vectors at unit length.

        Returns
        -------
        Vectors
            The same keys. Zero vectors stay zero.
        """
        from fastvec.vectors.subwords.steps import NormalizeStep

        return self._with_steps(self._storage.normalized(self._keys), NormalizeStep())

    def center(self) -> Self:
        """Return the vectors less their mean.

        Returns
        -------
        Vectors
            The same keys. The mean is that of the stored vectors, and unseen words lose it too.
        """
        matrix = self._storage.rows(ALL_ROWS)
        centered = np.empty(matrix.shape, np.float32)
        if not center(matrix, centered):
            check_finite(self._keys, centered)
        if not self._subwords:
            return self._with_matrix(centered)
        from fastvec.vectors.subwords.steps import AffineStep

        mean = matrix.sum(axis=0, dtype=np.float64) / max(len(self), 1)
        return self._with_matrix(centered, AffineStep(matrix=None, shift=-mean))

    def astype(self, dtype: DTypeLike) -> Self:
        """Return the vectors stored in another type. They are always read as float32.

        Parameters
        ----------
        dtype : "float32" or "float16"
            float16 takes half the space. N-grams take the type too, and so does every set that is
            made from the result.

        Returns
        -------
        Vectors
            The same keys. A value that is too large for the type raises `ValueError`.
        """
        if isinstance(dtype, str) and dtype in ("int8", "int4", "pq"):
            raise ValueError(f"dtype must be 'float32' or 'float16'; call compress({dtype!r})")
        name = np.dtype(dtype).name
        check_choice("dtype", name, ["float32", "float16"])
        storage = STORAGES[name].encode(self._storage.to_floats(), self._keys)
        return self._with_storage(storage, self._subwords and self._subwords.astype(name))

    def _state(self) -> State:
        return {
            "keys": self._keys.state(),
            **self._storage.state(),
            "counts": self._counts,
            "tokenizer": self._tokenizer.state(),
            "subwords": self._subwords and self._subwords.state(),
            "search": self._index.state(),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        keys = Keys.from_state(state["keys"])
        storage = storage_from_state(state, len(keys))
        check_integer("the dimension", storage.dim, 1, MAX_DIM)
        counts = state["counts"]
        if subwords := state["subwords"]:
            from fastvec.vectors.subwords import transformed

            subwords = transformed.composer_from_state(subwords, storage.dim)
        vectors = cls._from_parts(
            keys,
            storage,
            counts=None if counts is None else check_stored_array(counts, np.int64, len(keys)),
            tokenizer=Tokenizer.from_state(state["tokenizer"]),
            subwords=subwords,
        )
        vectors._stored_index = state["search"]
        return vectors

    def _note_source(self, name: str, file: io.BufferedReader) -> None:
        self._source_file = worker_transfer.local_version(name, file)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the data, or for a worker process only a reference to an unchanged source file."""
        source = self._source_file
        caller = sys._getframe().f_back
        if source and worker_transfer.is_for_a_worker(caller) and source.is_current():
            return self._reopen, (source, self._open_source_file.path)
        return call_aligned, (self._wrap, *self._parts_to_copy())

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return equal vectors that depend on no file.

        Vectors never change, so all copies share one set of arrays, as a grid search's clones need.
        """
        if not self._mapped_arrays():
            return self
        unmapped = self._unmapped_copy() if self._unmapped_copy else None
        if unmapped is None:
            unmapped = self._wrap(*copy.deepcopy(self._parts_to_copy(), memo))
            unmapped._source_file = self._source_file
            self._unmapped_copy = weakref.ref(unmapped)
        return unmapped

    def _parts_to_copy(self) -> tuple[Any, ...]:
        """Return the arguments of `_wrap`, after verifying any file that they are mapped from.

        A copy has no checksums, so damage could not be found later.
        """
        for array in self._mapped_arrays():
            verify_mapped(array)
        return self._keys, self._storage.state(), self._counts, self._tokenizer, self._subwords

    @classmethod
    def _wrap(
        cls,
        keys: Keys,
        rows: State | np.ndarray,
        counts: NDArray[np.int64] | None,
        tokenizer: Tokenizer,
        subwords: Composer | None,
    ) -> Self:
        """Rebuild pickled vectors. Stored pickles depend on this name and order of arguments.

        `rows` is the state of a storage, or in older pickles a float matrix.
        """
        storage = storage_from_state(
            rows if isinstance(rows, dict) else {"matrix": rows}, len(keys)
        )
        return cls._from_parts(keys, storage, counts=counts, tokenizer=tokenizer, subwords=subwords)

    @classmethod
    def _reopen(cls, source: FileVersion, descriptor_path: str) -> Self:
        """In a worker process, map the file that `__reduce__` referred to."""
        vectors = cls._from_state(worker_transfer.read_sent_file(source, descriptor_path))
        vectors._source_file = source
        return vectors

    @cached_property
    def _open_source_file(self) -> worker_transfer.OpenFile:
        assert self._source_file
        return worker_transfer.OpenFile(self._source_file.path)

    def _mapped_arrays(self) -> list[Any]:
        """Return the arrays of these vectors that are views of a mapped file."""
        arrays = [*self._storage.arrays(), self._keys.text, self._counts]
        arrays += self._tokenizer.arrays()
        if self._subwords:
            from fastvec.vectors.subwords import transformed

            ngrams, _ = transformed.ngrams_and_steps(self._subwords)
            arrays += state_arrays(ngrams.state())
        return list(filter(is_mapped, arrays))
