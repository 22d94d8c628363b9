"""The vectors and n-grams of a saved model, in each layout from gensim 0.12 on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.io.formats.gensim.arrays import StoredArray, read_numbers
from fastvec.io.formats.gensim.saved_object import SavedObject
from fastvec.io.formats.gensim.values import Values
from fastvec.io.formats.gensim.vocabulary import GensimVocabulary, read_vocabulary

MAX_BUCKETS = 2**31 - 1
MAX_NGRAM = 100  # characters
FNV_OFFSET = 2166136261
FNV_PRIME = 16777619


class GensimNgrams(NamedTuple):
    """A row for each of the sorted `used` buckets, or if that is None for all `n_buckets`."""

    shortest: int
    longest: int
    n_buckets: int
    matrix: NDArray[np.float32]
    used: NDArray[np.int32] | None
    code_points: bool  # whether they are hashed by code point, as gensim did until 3.7


class GensimVectors(NamedTuple):
    """A row for each key. Unless `is_composed`, it has yet to be averaged with its n-grams."""

    vocabulary: GensimVocabulary
    matrix: NDArray[np.float32]
    ngrams: GensimNgrams | None
    is_composed: bool


def read_vectors(model: SavedObject, limit: int | None) -> GensimVectors:
    """Return the first `limit` vectors of a `KeyedVectors`, or of a model that has them."""
    vectors = model.part("wv")  # Until 0.13.3, a model holds the attributes itself.
    composed = vectors.matrix("vectors", "syn0")
    stored = composed or vectors.matrix("vectors_vocab")  # gensim 4 saves only these for FastText.
    if stored is None:
        raise ValueError(f"this {model.kind} holds no vectors; it was saved before it had any")
    vocabulary = read_vocabulary(vectors, len(stored.array), limit)
    matrix = stored.float_rows(vocabulary.rows)
    ngrams = _read_ngrams(model, vectors, matrix.shape[1])
    return GensimVectors(vocabulary, matrix, ngrams, is_composed=composed is not None)


def _read_ngrams(model: SavedObject, vectors: SavedObject, dim: int) -> GensimNgrams | None:
    # Until 3.1, only the model knows the lengths.
    owner = model if vectors.get("max_n").is_none else vectors
    shortest = max(1, owner.integer("min_n", default=1))
    longest = owner.integer("max_n", default=0)
    if longest < shortest or vectors.integer("bucket", default=1) == 0:
        return None
    stored = vectors.matrix("vectors_ngrams", "syn0_ngrams", "syn0_all", dim=dim)
    if stored is None:
        raise ValueError("it was saved without its n-grams, vectors_ngrams")
    if not len(stored.array):
        return None
    code_points = not vectors.integer("compatible_hash", default=0)
    if (by_spelling := vectors.get("ngrams")).sizes()[0]:
        # Until 3.3, an n-gram is found by its spelling. So many buckets keep nearly all apart.
        spellings, rows = by_spelling.entries()
        buckets = _hash_code_points(spellings) % MAX_BUCKETS
        n_buckets = MAX_BUCKETS
    elif (by_bucket := vectors.get("hash2index")).sizes()[0]:
        # Until 3.7.1, only the buckets of the vocabulary have rows.
        hashes, rows = by_bucket.entries()
        buckets = read_numbers(hashes)
        n_buckets = (model if vectors.get("bucket").is_none else vectors).integer("bucket")
    else:
        n_buckets = len(stored.array)
        if vectors.integer("bucket", default=n_buckets) != n_buckets:
            raise ValueError(f"its {n_buckets:,} rows of n-grams do not fit its number of buckets")
        return GensimNgrams(shortest, longest, n_buckets, stored.float_rows(), None, code_points)
    if not (n_buckets <= MAX_BUCKETS and ((buckets >= 0) & (buckets < n_buckets)).all()):
        raise rows.damaged()
    used, first = np.unique(buckets.astype(np.int32), return_index=True)
    matrix = _take_rows(stored, rows[first])
    return GensimNgrams(shortest, longest, n_buckets, matrix, used, code_points)


def _take_rows(stored: StoredArray, numbers: Values) -> NDArray[np.float32]:
    rows = read_numbers(numbers)
    if not ((rows >= 0) & (rows < len(stored.array))).all():
        raise numbers.damaged()
    return stored.float_rows(rows.astype(np.int64))


def _hash_code_points(spellings: Values) -> NDArray[np.uint32]:
    """Return the FNV-1a hash of the code points of each string."""
    strings = spellings.strings()
    lengths = np.array(list(map(len, strings)))
    if lengths.max() > MAX_NGRAM:
        raise spellings.damaged()
    code_points = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<u4")
    starts = np.cumsum(lengths) - lengths
    hashes = np.full(len(strings), FNV_OFFSET, np.uint32)
    for position in range(lengths.max()):
        longer = np.flatnonzero(lengths > position)
        mixed = hashes[longer] ^ code_points[starts[longer] + position]
        hashes[longer] = mixed * np.uint32(FNV_PRIME)
    return hashes
