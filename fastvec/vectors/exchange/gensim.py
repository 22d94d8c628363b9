"""Vectors from gensim's files, and to and from its objects. Only `to_keyed_vectors` imports it."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, TypeVar

import numpy as np

import fastvec
from fastvec.io.formats.gensim import phrases
from fastvec.io.formats.gensim.arrays import StoredArray
from fastvec.io.formats.gensim.keyed_vectors import GensimNgrams, GensimVectors, read_vectors
from fastvec.io.formats.gensim.saved_object import read_object
from fastvec.io.formats.gensim.vocabulary import live_vocabulary
from fastvec.text.phrases.phrases import Phrases
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER
from fastvec.vectors.exchange.options import LoadOptions
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.storage.floats import Float32Storage
from fastvec.vectors.subwords.fasttext import check_finite_ngrams, compose_words
from fastvec.vectors.subwords.subwords import NgramRules, Subwords
from fastvec.vectors.validation import check_finite, check_no_underflow

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

V = TypeVar("V", bound=VectorMapping)


def load_pickle(
    vectors_class: type[V],
    name: str,
    file: io.BufferedReader,
    options: LoadOptions,
    only_vectors: bool,
) -> V | Phrases | fastvec.Doc2Vec:
    """Return the object in gensim's file. Raises `ValueError`, without its name."""
    model = read_object(name, file)._replace(encoding=options.encoding)
    if model.kind in phrases.KINDS:
        if only_vectors or options.limit is not None:
            raise ValueError(f"it holds gensim's {model.kind}, and no vectors; use fv.Phrases.load")
        return Phrases._from_gensim(model)
    if model.kind == "Doc2Vec":
        if not only_vectors and options.limit is None:
            return fastvec.Doc2Vec._from_gensim(model)  # That class is in a later layer.
        if model.integer("sg") and not model.integer("dbow_words", default=0):
            raise ValueError(
                "it holds gensim's Doc2Vec, which has not trained its word vectors; open it with "
                "fv.Doc2Vec.load, and use its documents_"
            )
    return to_vectors(vectors_class, read_vectors(model, options.limit))


def to_vectors(vectors_class: type[V], saved: GensimVectors) -> V:
    """Check what gensim holds, and return vectors that take over its arrays."""
    keys, _, counts = saved.vocabulary
    matrix = saved.matrix
    subwords = None
    if (ngrams := saved.ngrams) and not keys.integer:
        check_finite_ngrams(ngrams.matrix)
        rules = NgramRules(ngrams.code_points, skips_unused=ngrams.used is not None)
        hashing = ngrams.shortest, ngrams.longest, ngrams.n_buckets
        subwords = Subwords(*hashing, ngrams.matrix, ngrams.used, rules)
        if not saved.is_composed:
            matrix = compose_words(keys, matrix, subwords, line_end_has_ngrams=True)
    check_finite(keys, matrix)
    return vectors_class._from_parts(
        keys, Float32Storage(matrix), counts=counts, tokenizer=UNKNOWN_TOKENIZER, subwords=subwords
    )


def from_keyed_vectors(vectors_class: type[V], source: KeyedVectors) -> V:
    """Copy gensim's keys, vectors, real counts and n-grams."""
    if not hasattr(source, "key_to_index"):
        raise TypeError(
            "from_gensim takes the KeyedVectors or the model of gensim 4, and fv.load takes a file "
            f"of any version; got {type(source).__name__}"
        )
    given = np.asarray(source.vectors)
    vocabulary = live_vocabulary(
        source.key_to_index, source.index_to_key, source.expandos, len(given)
    )
    matrix = StoredArray(given, is_stable=False).float_rows(vocabulary.rows)
    if len(matrix):
        check_no_underflow("the matrix", given, matrix)
    ngrams = None
    rows = getattr(source, "vectors_ngrams", None)
    if rows is not None and len(rows) and source.max_n >= (shortest := max(source.min_n, 1)):
        copied = StoredArray(rows, is_stable=False).float_rows()
        ngrams = GensimNgrams(shortest, source.max_n, len(rows), copied, None, code_points=False)
    return to_vectors(vectors_class, GensimVectors(vocabulary, matrix, ngrams, is_composed=True))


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
