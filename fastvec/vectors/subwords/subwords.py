"""Vectors for words that were never seen, from their character n-grams."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.keys import key_table
from fastvec._native.linalg import pooling
from fastvec._native.vectors import ngrams
from fastvec.core.state import State, checked_array
from fastvec.core.threads import count_threads, run_threads
from fastvec.core.validation import check_integer
from fastvec.vectors.precision import checked_vectors, stored_as

MAX_BUCKETS = 2**31 - 1
MAX_NGRAM = 100  # characters
JOB_WORDS = 2048


@dataclass(frozen=True, eq=False)
class Subwords:
    """Rows for the n-grams of `shortest` to `longest` characters, hashed into `n_buckets`.

    `matrix` has a row for each of the sorted `used` buckets, and the others are zero. Without
    `used` it has a row for every bucket.
    """

    shortest: int
    longest: int
    n_buckets: int
    matrix: np.ndarray  # float32 or float16
    used: NDArray[np.int32] | None = None

    def __post_init__(self) -> None:
        check_integer("the length of the longest n-gram", self.longest, 1, MAX_NGRAM)

    @classmethod
    def zeros(cls, shortest: int, longest: int, n_buckets: int, dim: int) -> "Subwords":
        return cls(
            shortest, longest, n_buckets, np.zeros((0, dim), np.float32), np.zeros(0, np.int32)
        )

    @property
    def dim(self) -> int:
        return self.matrix.shape[1]

    @property
    def hashing(self) -> tuple[int, int, int]:
        return self.shortest, self.longest, self.n_buckets

    def hash_ngrams(self, text: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the buckets of all n-grams of packed words, and where each word's begin."""
        return ngrams.hash_ngrams(text, offsets, *self.hashing)

    def means(
        self, text: np.ndarray, offsets: np.ndarray
    ) -> tuple[NDArray[np.float32], np.ndarray]:
        """Return the mean of each packed word's n-grams, or zeros, and how many it has."""
        means = np.empty((len(offsets) - 1, self.dim), np.float32)
        sizes = np.empty(len(means), np.int64)

        def work(first: int) -> None:
            part, edges = slice(first, first + JOB_WORDS), offsets[first : first + JOB_WORDS + 1]
            sizes[part] = self._composer.means(text, edges, means[part])

        run_threads(work, range(0, len(means), JOB_WORDS), count_threads(-1))
        return means, sizes

    def compose(self, words: list[str]) -> NDArray[np.float32]:
        return self.means(*key_table.pack(words, False))[0]

    def compose_one(self, word: str) -> NDArray[np.float32]:
        return self._composer.mean(word.encode("utf-8", "surrogateescape"))

    @cached_property
    def _composer(self) -> pooling.NgramPooler:
        return pooling.NgramPooler(self.matrix, self.used, *self.hashing)

    def __reduce__(self) -> tuple[Any, ...]:
        return Subwords, (*self.hashing, self.matrix, self.used)

    def astype(self, dtype: DTypeLike) -> "Subwords":
        """Return these n-grams with their rows stored as float32 or float16."""
        matrix = stored_as(self.matrix, dtype)
        if matrix is None:
            raise ValueError(f"the n-grams' rows hold a value too large for {np.dtype(dtype)}")
        return replace(self, matrix=matrix)

    def bucket_rows(self, buckets: NDArray[np.int32]) -> NDArray[np.float32]:
        """Return the rows of these buckets."""
        found = np.zeros((len(buckets), self.dim), np.float32)
        if len(self.matrix):
            rows, stored = self._find(buckets)
            found[stored] = self.matrix[rows[stored]]
        return found

    def with_bucket_rows(self, buckets: NDArray[np.int32], rows: NDArray[np.float32]) -> "Subwords":
        """Return these n-grams with new rows for some sorted buckets."""
        if not len(self.matrix):
            return replace(self, matrix=rows, used=buckets)
        used = None if self.used is None else np.union1d(self.used, buckets)
        grown = replace(
            self,
            matrix=self.matrix.astype(np.float32) if used is None else self.bucket_rows(used),
            used=used,
        )
        grown.matrix[grown._find(buckets)[0]] = rows
        return grown

    def _find(self, buckets: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """Return a row for each bucket, and whether it is that bucket's."""
        if self.used is None:
            return buckets, np.ones(len(buckets), bool)
        rows = np.searchsorted(self.used[:-1], buckets).astype(np.int32)
        return rows, self.used[rows] == buckets

    def state(self) -> State:
        lengths = {"shortest": self.shortest, "longest": self.longest}
        if self.used is None:
            return lengths | {"matrix": self.matrix}
        # Under another name, so that no reader can take these rows for all the buckets.
        return lengths | {"n_buckets": self.n_buckets, "used": self.used, "rows": self.matrix}

    @classmethod
    def from_state(cls, state: State, dim: int | None) -> "Subwords":
        lengths = [check_integer(n, state[n], -(2**31), 2**31 - 1) for n in ("shortest", "longest")]
        if "matrix" in state:
            matrix = checked_vectors(state["matrix"], None, dim)
            n_buckets = check_integer("n_buckets", len(matrix), 1, MAX_BUCKETS)
            return cls(lengths[0], lengths[1], n_buckets, matrix)
        used = checked_array(state["used"], np.int32, None)
        n_buckets = check_integer("n_buckets", state["n_buckets"], 1, MAX_BUCKETS)
        return cls(
            lengths[0],
            lengths[1],
            n_buckets,
            checked_vectors(state["rows"], len(used), dim),
            used,
        )
