"""Writes pickles in the layouts that gensim has had, without gensim and without Python 2."""

import io
import pickle
import struct

import numpy as np

WORDS = ["the", "café", "日本", "cat"]
COUNTS = [40, 20, 7, 7]
VECTORS, OUTPUTS, NGRAMS = np.random.default_rng(0).normal(size=(3, 4, 3)).astype(np.float32)
# A tree of the four words, as the inner nodes on each word's path and the branches taken there.
POINTS = [[2], [2, 1], [2, 1, 0], [2, 1, 0]]
CODES = [[1], [0, 1], [0, 0, 0], [0, 0, 1]]
OPTIONS = {"sg": 1, "hs": 0, "negative": 3, "window": 2, "alpha": 0.03, "cbow_mean": 1}


class Instance:
    """Is pickled as an object of the class `gensim.models.<name>`."""

    def __init__(self, name, /, **attributes):
        self.name = name
        self.attributes = attributes


class Writer(pickle._Pickler):
    """Python's own pickler, which can also write strings and bytes as Python 2 does."""

    python2 = False

    def save(self, value, save_persistent_id=True):
        if isinstance(value, Instance):
            module, _, name = value.name.rpartition(".")
            self.write(f"cgensim.models.{module}\n{name}\n)".encode() + pickle.NEWOBJ)
            self.save(value.attributes)
            self.write(pickle.BUILD)
        elif self.python2 and type(value) in (str, bytes):
            data = value.encode() if isinstance(value, str) else value
            self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)
        else:
            super().save(value, save_persistent_id)


def dumps(value, python2=False, protocol=2):
    writer = Writer(file := io.BytesIO(), protocol)
    writer.python2 = python2
    writer.dump(value)
    return file.getvalue()


def vocab():
    """Return the attributes that hold the keys until gensim 4. The dictionary has its own order."""
    entries = {
        WORDS[row]: Instance(
            "keyedvectors.Vocab",
            index=row,
            count=COUNTS[row],
            sample_int=2**32,
            code=np.array(CODES[row], np.uint8),
            point=np.array(POINTS[row], np.uint32),
        )
        for row in (2, 0, 3, 1)
    }
    return {"vocab": entries, "index2word": WORDS}


def keyed_vectors(**changes):
    """Return the `KeyedVectors` of gensim 4, with some attributes changed."""
    attributes = {
        "index_to_key": WORDS,
        "key_to_index": {word: row for row, word in enumerate(WORDS)},
        "vectors": VECTORS,
        "expandos": {"count": np.array(COUNTS)},
    }
    return Instance("keyedvectors.KeyedVectors", **attributes | changes)


def word2vec(version, **changes):
    """Return a `Word2Vec` as gensim "0.12", "1.0" or "3.3" saves it."""
    options = OPTIONS | changes
    pruning = {"min_count": 2, "sample": 0.01}
    weights = {"syn1neg": OUTPUTS, "syn1": OUTPUTS, "seed": 7}
    if version == "0.12":
        attributes = vocab() | pruning | weights | {"syn0": VECTORS, "iter": 4}
    elif version == "1.0":
        vectors = Instance("keyedvectors.KeyedVectors", syn0=VECTORS, **vocab())
        attributes = pruning | weights | {"wv": vectors, "iter": 4}
    else:
        attributes = {
            "wv": Instance("keyedvectors.Word2VecKeyedVectors", vectors=VECTORS, **vocab()),
            "vocabulary": Instance("word2vec.Word2VecVocab", **pruning),
            "trainables": Instance("word2vec.Word2VecTrainables", **weights),
            "epochs": 4,
        }
    return Instance("word2vec.Word2Vec", **attributes | options)


def doc2vec(version, tags=(), **changes):
    """Return a `Doc2Vec` of such a version, whose last documents have these string tags."""
    tags_name = "index2doctag" if version == "0.12" else "offset2doctag"
    matrix_name = "vectors_docs" if version == "3.3" else "doctag_syn0"
    documents = Instance("doc2vec.DocvecsArray", **{tags_name: list(tags), matrix_name: NGRAMS})
    return Instance("doc2vec.Doc2Vec", **word2vec(version, **changes).attributes, docvecs=documents)


def fasttext_vectors(**attributes):
    """Return the `FastTextKeyedVectors` of gensim 3, with n-grams of two and three characters."""
    shared = {"vectors": VECTORS, "vectors_ngrams": NGRAMS, "min_n": 2, "max_n": 3}
    return Instance("keyedvectors.FastTextKeyedVectors", **vocab() | shared | attributes)


def phrases(name, **attributes):
    """Return the `Phrases` or `Phraser` of gensim 3, whose strings are bytes."""
    shared = {"min_count": 1, "threshold": 0.1, "delimiter": b"_", "common_terms": {b"of"}}
    return Instance(f"phrases.{name}", **shared | attributes)
