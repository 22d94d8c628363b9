"""Vectors for words that were never seen, from their character n-grams."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.keys import key_table
from fastvec._native.linalg import pooling
from fastvec._native.vectors import ngrams
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import count_threads, run_threads
from fastvec.core.validation import check_integer

if TYPE_CHECKING:
    from fastvec.search.compressed.rows import Rows

MAX_BUCKETS = 2**31 - 1
MAX_NGRAM = 100  # characters
WORDS_PER_JOB = 2048


class NgramRules(NamedTuple):
    """Where the n-grams of an old gensim model, or a pruned one, depart from those of a `.bin`."""

    code_points: bool = False  # A character is hashed as its code point, and not as UTF-8.
    skips_unused: bool = False  # An n-gram in an unused bucket does not count in a mean.


FASTTEXT_RULES = NgramRules()


@dataclass(frozen=True, eq=False)
class Subwords:
    """Rows for the n-grams of `shortest` to `longest` characters, hashed into `n_buckets`.

    `matrix` has a row for each of the sorted `used` buckets, and the others are zero. Without
    `used` it has a row for every bucket. Packed words are `text` and `offsets`, as in `Keys`.
    """

    shortest: int
    longest: int
    n_buckets: int
    matrix: Rows
    used: NDArray[np.int32] | None = None
    rules: NgramRules = FASTTEXT_RULES

    def __post_init__(self) -> None:
        check_integer("the length of the longest n-gram", self.longest, 1, MAX_NGRAM)

    @classmethod
    def zeros(cls, shortest: int, longest: int, n_buckets: int, dim: int) -> Subwords:
        """Return n-grams in which every bucket is zero, and none takes memory."""
        matrix = np.zeros((0, dim), np.float32)
        return cls(shortest, longest, n_buckets, matrix, used=np.zeros(0, np.int32))

    @property
    def dim(self) -> int:
        return self.matrix.shape[1]

    @property
    def hashing(self) -> tuple[int, int, int]:
        """The settings that decide which buckets a word has."""
        return self.shortest, self.longest, self.n_buckets

    def hash_ngrams(self, text: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the buckets of all n-grams of packed words, and each word's start among them."""
        return ngrams.hash_ngrams(text, offsets, *self.hashing, self.rules.code_points)

    def ngram_means(
        self, text: np.ndarray, offsets: np.ndarray
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Return the mean of each packed word's n-gram rows, or zeros, and how many it has."""
        n_words = len(offsets) - 1
        means = np.empty((n_words, self.dim), np.float32)
        n_ngrams = np.empty(n_words, np.int64)

        def compose_block(start: int) -> None:
            stop = start + WORDS_PER_JOB
            block_offsets = offsets[start : stop + 1]
            n_ngrams[start:stop] = self._pooler.means(text, block_offsets, means[start:stop])

        run_threads(compose_block, range(0, n_words, WORDS_PER_JOB), count_threads(-1))
        return means, n_ngrams

    def compose(self, words: list[str]) -> NDArray[np.float32]:
        """Return a row for each word: the mean of its n-grams' rows."""
        return self.ngram_means(*key_table.pack(words, False))[0]

    def compose_one(self, word: str) -> NDArray[np.float32]:
        """Return one word's vector, without the overhead of `compose`."""
        return self._pooler.mean(word.encode("utf-8", "surrogateescape"))

    @cached_property
    def _pooler(self) -> pooling.NgramPooler:
        return pooling.NgramPooler(self.matrix, self.used, *self.hashing, *self.rules)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields alone, since `_pooler` cannot be pickled."""
        return Subwords, (*self.hashing, self.matrix, self.used, self.rules)

    def astype(self, dtype: DTypeLike) -> Subwords:
        """Return these n-grams with their rows stored as float32 or float16."""
        from fastvec.vectors.storage.floats import convert_floats

        matrix = convert_floats(self.matrix[:], dtype)
        if matrix is None:
            raise ValueError(f"the n-grams' rows hold a value too large for {np.dtype(dtype)}")
        return replace(self, matrix=matrix)

    def bucket_rows(self, buckets: NDArray[np.int32]) -> NDArray[np.float32]:
        """Return a new matrix with the row of each bucket, which is zero if it is unused."""
        result = np.zeros((len(buckets), self.dim), np.float32)
        if len(self.matrix):
            rows, is_used = self.find_buckets(buckets)
            result[is_used] = self.matrix[rows[is_used]]
        return result

    def with_bucket_rows(self, buckets: NDArray[np.int32], rows: NDArray[np.float32]) -> Subwords:
        """Return float32 n-grams in which some sorted buckets have new rows."""
        if not len(self.matrix):
            return replace(self, matrix=rows, used=buckets)
        if self.used is None:
            updated = replace(self, matrix=self.matrix[:].astype(np.float32))
        else:
            used = np.union1d(self.used, buckets)
            updated = replace(self, matrix=self.bucket_rows(used), used=used)
        assert isinstance(updated.matrix, np.ndarray)
        updated.matrix[updated.find_buckets(buckets)[0]] = rows
        return updated

    def find_buckets(
        self, buckets: NDArray[np.int32]
    ) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """Return each bucket's row in `matrix`, and whether it has one; if not, the row is any."""
        if self.used is None:
            return buckets, np.ones(len(buckets), bool)
        rows = np.searchsorted(self.used[:-1], buckets).astype(np.int32)
        return rows, self.used[rows] == buckets

    def state(self) -> State:
        if self.rules != FASTTEXT_RULES:
            # The n-grams are nested, so that a version without rules fails, and does not skip them.
            hashed = Subwords(*self.hashing, self.matrix, self.used).state()
            return {"rules": self.rules._asdict(), "hashed": hashed}
        lengths = {"shortest": self.shortest, "longest": self.longest}
        rows = self.matrix if isinstance(self.matrix, np.ndarray) else self.matrix.state()
        if self.used is None:
            return lengths | {"matrix": rows}
        # The rows have another name here, so that no version takes them for those of all buckets.
        return lengths | {"n_buckets": self.n_buckets, "used": self.used, "rows": rows}

    @classmethod
    def from_state(cls, state: State, dim: int | None) -> Subwords:
        """Check and rebuild saved n-grams, whose rows have `dim` values unless that is None."""
        if "rules" in state:
            rules = NgramRules(*(state["rules"][name] for name in NgramRules._fields))
            return replace(cls.from_state(state["hashed"], dim), rules=rules)
        shortest = check_integer("shortest", state["shortest"], -(2**31), 2**31 - 1)
        longest = check_integer("longest", state["longest"], -(2**31), 2**31 - 1)
        if "matrix" in state:
            matrix = _rows_from_state(state["matrix"], None, dim)
            n_buckets = check_integer("n_buckets", len(matrix), 1, MAX_BUCKETS)
            return cls(shortest, longest, n_buckets, matrix)
        used = check_stored_array(state["used"], np.int32, None)
        n_buckets = check_integer("n_buckets", state["n_buckets"], 1, MAX_BUCKETS)
        matrix = _rows_from_state(state["rows"], len(used), dim)
        return cls(shortest, longest, n_buckets, matrix, used)


def _rows_from_state(state: State | np.ndarray, n_rows: int | None, dim: int | None) -> Rows:
    """Check and rebuild a saved matrix of this shape, where None is any length."""
    # A classifier imports this module too, and needs neither of these.
    if not isinstance(state, dict):
        from fastvec.vectors.storage.floats import check_float_matrix

        return check_float_matrix(state, n_rows, dim)
    from fastvec.search.compressed.rows import CompressedRows

    return CompressedRows.from_state(state, n_rows, dim)


def check_ngram_lengths(subwords: object) -> None:
    """Raise unless the option `subwords` is a shortest and a longest length."""
    if not isinstance(subwords, tuple | list) or len(subwords) != 2:
        raise TypeError(f"subwords must be None or two lengths, as (3, 6); got {subwords!r}")
    shortest = check_integer("subwords' shortest length", subwords[0], 1, MAX_NGRAM)
    check_integer("subwords' longest length", subwords[1], shortest, MAX_NGRAM)
