"""The document vectors of a saved `Doc2Vec`, in each layout from gensim 0.12 on."""

import numpy as np

from fastvec.core.keys import Keys
from fastvec.io.formats.gensim.arrays import read_scalars
from fastvec.io.formats.gensim.keyed_vectors import GensimVectors
from fastvec.io.formats.gensim.saved_object import SavedObject
from fastvec.io.formats.gensim.vocabulary import (
    GensimVocabulary,
    pack_keys,
    read_keys,
    read_vocabulary,
)


def read_documents(model: SavedObject, dim: int) -> GensimVectors:
    """Return the vector of each tag. Integer tags are their own rows, and string tags follow."""
    is_old = model.get("dv").is_none
    documents = model.part("docvecs" if is_old else "dv")
    names = ["vectors_docs", "doctag_syn0"] if is_old else ["vectors"]
    stored = None if documents is model else documents.matrix(*names, dim=dim)
    if stored is None:
        raise ValueError(
            "it was saved without its document vectors; fv.Vectors.load gives its word vectors"
        )
    if is_old:
        keys = _read_old_tags(documents, len(stored.array))
        rows = np.arange(len(keys))
    else:
        keys, rows, _ = read_vocabulary(documents, len(stored.array), limit=None)
    vocabulary = GensimVocabulary(keys, rows, counts=None)
    return GensimVectors(vocabulary, stored.float_rows(rows), ngrams=None, is_composed=True)


def _read_old_tags(documents: SavedObject, n_rows: int) -> Keys:
    """Return the tag of each row before gensim 4, which lists only the strings."""
    strings = documents.get("offset2doctag", "index2doctag").items()
    n_integers = n_rows - len(strings)
    if n_integers < 0:
        raise ValueError(f"its {len(strings):,} tags do not fit its {n_rows:,} document vectors")
    rows = np.arange(n_rows)
    if not n_integers:
        return read_keys(strings, rows, documents.encoding)
    return pack_keys([*range(n_integers), *read_scalars(strings)], rows)
