"""Converts vectors to and from the objects of gensim, which is imported on use."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.subwords.subwords import Subwords

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

V = TypeVar("V", bound=VectorMapping)


def to_keyed_vectors(vectors: VectorMapping) -> KeyedVectors:
    from gensim.models import KeyedVectors

    converted = KeyedVectors(vectors.dim)
    converted.vectors = vectors._storage.to_floats().astype(np.float32)
    converted.index_to_key = vectors.keys()[:]
    converted.key_to_index = {key: row for row, key in enumerate(converted.index_to_key)}
    converted.next_index = len(vectors)
    if vectors.counts is not None:
        converted.expandos["count"] = vectors.counts.copy()
    return converted


def from_keyed_vectors(vectors_class: type[V], source: KeyedVectors) -> V:
    """Copy gensim's keys, vectors, real counts and n-grams."""
    counts = source.expandos.get("count")
    if np.array_equal(counts, np.arange(len(source), 0, -1)):
        counts = None  # gensim invents these for a file without counts.
    vectors = vectors_class(source.index_to_key, source.vectors, counts)
    has_ngrams = getattr(source, "bucket", 0) and source.max_n >= max(source.min_n, 1)
    if has_ngrams:
        rows = np.array(source.vectors_ngrams, np.float32, order="C")
        vectors._subwords = Subwords(source.min_n, source.max_n, n_buckets=len(rows), matrix=rows)
    return vectors
