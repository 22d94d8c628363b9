"""Pickles in gensim's layouts, and damage to them that mostly leaves them valid pickles."""

import pickle
import pickletools

import numpy as np

from tests import gensim_layouts as old
from tests.fuzz.mutations import mutate_bytes

VALUES = [None, True, 0, -1, 2, 2**31, 2**63 - 1, 10**30, 0.5, -1e308, float("nan"), "", "é", b""]
VALUES += [b"\xff", "f8", "O8", "U2", "vectors", "wv", [], (), {}, [[]], {"a": 1}]
# The opcodes that push each value, without the protocol, the stop or any use of the memo.
PUSHES = [pickletools.optimize(pickle.dumps(value, 3))[2:-1] for value in VALUES]
PUSHES += [b"h%c" % index for index in range(40)]
PUSHES += [
    b"cos\nsystem\n",
    b")" + b"\x85" * 50_000,
    b"]q\x00h\x00a",
    b")" + b"q\x00h\x00\x86" * 99,
]


def mutate_pickle(data, rng):
    """Return a pickle in which a few values are replaced with others, of any kind."""
    if rng.random() < 0.2 or not data.startswith(pickle.PROTO):
        return mutate_bytes(data, rng)
    opcodes = list(pickletools.genops(data))
    starts = [start for *_, start in opcodes]
    pieces = [data[span] for span in map(slice, starts, [*starts[1:], None])]
    # After an opcode that leaves a value on top, that value can be popped and another pushed.
    places = [
        place
        for place, (opcode, *_) in enumerate(opcodes)
        if opcode.stack_after and opcode.name not in ("MARK", "GLOBAL")
    ]
    for place in rng.choices(places, k=rng.choice([1, 1, 2, 4])):
        pieces[place] += pickle.POP + rng.choice(PUSHES)
    return b"".join(pieces)


def saved_models():
    """Yield the bytes of a small model in each layout."""
    expandos = {"count": np.array(old.COUNTS, object)}
    for name, arrays, dtype in ("code", old.CODES, np.uint8), ("point", old.POINTS, np.uint32):
        expandos[name] = np.array([np.array(path, dtype) for path in arrays], object)
    ngrams = {"vectors": None, "vectors_vocab": old.VECTORS, "vectors_ngrams": old.NGRAMS}
    ngrams |= {"min_n": 2, "max_n": 3, "bucket": 4, "compatible_hash": True}
    hierarchical = {"hs": 1, "negative": 0}
    pair = b"cat", b"of", b"dog"
    models = [
        *map(old.word2vec, ["0.12", "1.0", "3.3"]),
        old.word2vec("3.3", **hierarchical),
        old.word2vec("1.0", wv=old.keyed_vectors(expandos=expandos), **hierarchical),
        old.word2vec("1.0", wv=old.keyed_vectors(**ngrams, vectors_lockf=np.arange(2.0))),
        old.word2vec("1.0", wv=old.fasttext_vectors(hash2index={5: 1, 0: 3}, bucket=9)),
        old.doc2vec("3.3", ["a", "b"], sg=0),
        old.doc2vec("0.12", hs=1),
        old.fasttext_vectors(ngrams={"<c": 0, "日本": 2}),
        old.keyed_vectors(key_to_index={np.int64(7): 3, np.str_("é"): 1}, index_to_key=[0]),
        old.phrases("Phrases", vocab={b"cat": 3, b"dog": 3, b"cat_of_dog": 3, b"cat_dog": 2}),
        old.phrases("Phrases", vocab={"a": 2, "a_a": 2}, scoring="npmi", corpus_word_count=9),
        old.phrases("Phraser", phrasegrams={pair: (3, 0.5)}),
        old.phrases("FrozenPhrases", phrasegrams={"cat_sat": 0.5}),
    ]
    for model in models:
        yield old.dumps(model, python2=True)
        yield from (old.dumps(model, protocol=protocol) for protocol in (2, 4, 5))
