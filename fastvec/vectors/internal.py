"""What the rest of fastvec may do with `Vectors`, beyond the public methods.

Code outside this package uses these functions, and never a private member of `Vectors`. It thus
need not know how the rows are stored.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Key, Keys
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER, Tokenizer
from fastvec.vectors.storage.floats import Float32Storage
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from fastvec.search.exact import ExactIndex
    from fastvec.vectors.subwords.steps import Step
    from fastvec.vectors.subwords.transformed import Composer


def wrap_vectors(
    keys: Keys,
    matrix: NDArray[np.float32],
    *,
    counts: NDArray[np.int64] | None = None,
    tokenizer: Tokenizer = UNKNOWN_TOKENIZER,
    subwords: Composer | None = None,
) -> Vectors:
    """Return vectors that take over these arrays, with no check and no copy.

    `matrix` must be finite and C-contiguous, with a row for each key.
    """
    return Vectors._from_parts(
        keys, Float32Storage(matrix), counts=counts, tokenizer=tokenizer, subwords=subwords
    )


def with_matrix(vectors: Vectors, matrix: NDArray[np.float32], *steps: Step) -> Vectors:
    """Return the same keys with the rows of a finite `matrix`, as `Storage.replaced` holds them.

    `steps` do to the vector of an unseen word what was done to the stored rows.
    """
    return vectors._with_matrix(matrix, *steps)


def with_counts(vectors: Vectors, counts: NDArray[np.int64]) -> Vectors:
    """Return the same vectors with another count for each key."""
    return Vectors._from_parts(
        vectors.keys(),
        vectors._storage,
        counts=counts,
        tokenizer=vectors._tokenizer,
        subwords=vectors._subwords,
    )


def known_keys(vectors: Vectors, keys: list[Key], skip_unknown: bool) -> list[Key]:
    """Return the keys, and with `skip_unknown` only those that a look-up answers for."""
    return vectors._known_keys(keys) if skip_unknown else keys


def read_rows(vectors: Vectors, rows: NDArray[np.integer]) -> NDArray[np.float32]:
    """Return a new float32 matrix of the rows with these numbers."""
    return vectors._storage.rows(rows)


def copy_matrix(vectors: Vectors) -> NDArray[np.float32]:
    """Return a writable float32 copy of all rows."""
    return vectors._storage.to_floats().astype(np.float32)


def storage_name(vectors: Vectors) -> str:
    """Return how the rows are stored, such as "float16"."""
    return vectors._storage.name


def fingerprint_arrays(vectors: Vectors) -> list[np.ndarray]:
    """Return arrays whose bytes identify the keys and their rows. They are only for hashing."""
    return [vectors.keys().text, *vectors._storage.arrays()]


def index_of(vectors: Vectors) -> ExactIndex:
    """Return the structure that searches the rows. It is built on first use."""
    return vectors._index


def tokenizer_of(vectors: Vectors) -> Tokenizer:
    """Return the tokenizer of the training text, or `UNKNOWN_TOKENIZER` if it is unknown."""
    return vectors._tokenizer


def subwords_of(vectors: Vectors) -> Composer | None:
    """Return what composes the vectors of unseen words, or None without n-grams."""
    return vectors._subwords


def unseen_spelling(vectors: Vectors, word: str) -> str:
    """Return an unseen word in the Unicode form from which its n-grams are taken."""
    return vectors._unseen_spelling(word)
