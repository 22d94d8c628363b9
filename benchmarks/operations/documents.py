"""Classifying texts, document vectors, static sentence models, and comparing corpora."""

from copy import deepcopy
from functools import partial

import fasttext
from gensim.models.doc2vec import Doc2Vec
from model2vec import StaticModel

import fastvec as fv
from benchmarks.operations.inputs import Inputs, Operations
from benchmarks.operations.text import storing

DIM = 24
# fastText leaves part of its matrix unset. One of over 32 MB gets fresh pages, and so holds no NaN.
BUCKETS = 400_000


def classifying(given: Inputs) -> Operations:
    texts, path = given.sentences, given.labelled
    ours = fv.TextClassifier(DIM, word_ngrams=2, buckets=BUCKETS, epochs=5, subwords=None)
    options = {"dim": DIM, "wordNgrams": 2, "bucket": BUCKETS, "thread": given.setup.threads}
    train = partial(fasttext.train_supervised, path, verbose=0, **options)
    yield "`TextClassifier.fit`", partial(ours.fit, path), {"fastText": train}
    yield "`TextClassifier.fit`, defaults", partial(fv.TextClassifier().fit, path), {}
    yield "`TextClassifier.partial_fit`", partial(deepcopy(ours).partial_fit, path), {}
    theirs = train()
    yield (
        "`TextClassifier.top_k`",
        partial(ours.top_k, texts, 3),
        {"fastText": partial(theirs.predict, texts, 3)},
    )
    yield (
        "`TextClassifier.top_k`, one text",
        partial(ours.top_k, texts[:1], 3),
        {"fastText": partial(theirs.predict, texts[:1], 3)},
    )
    yield (
        "`TextClassifier.score`",
        partial(ours.score, path),
        {"fastText": partial(theirs.test, path)},
    )
    yield (
        "`TextClassifier.embed`",
        partial(ours.embed, texts),
        {"fastText": lambda: list(map(theirs.get_sentence_vector, texts))},
    )
    own_file, their_file = given.path("classifier.fv"), given.path("classifier.bin")
    saving = {"fastText": partial(theirs.save_model, their_file)}
    yield "save `TextClassifier`", partial(ours.save, own_file), saving
    loading = {"fastText": partial(fasttext.load_model, their_file)}
    yield "load `TextClassifier`", partial(fv.TextClassifier.load, their_file), loading
    quantizing = {
        "fastText": lambda: loading["fastText"]().quantize(cutoff=given.pick(500, 20_000))
    }
    yield (
        "`TextClassifier.compress`",
        partial(ours.compress, given.pick(40_000, 500_000)),
        quantizing,
    )


def documents(given: Inputs) -> Operations:
    texts = given.sentences
    path, tokens = given.written("sentences.txt", texts), [text.split() for text in texts[:2000]]
    ours = fv.Doc2Vec(DIM, epochs=5, min_count=2)
    options = {"vector_size": DIM, "epochs": 5, "min_count": 2, "workers": given.setup.threads}
    train = partial(Doc2Vec, corpus_file=path, dm=0, **options)
    yield "`Doc2Vec.fit`", partial(ours.fit, path), {"gensim": train}
    theirs = train()
    for label, some in [("", tokens), (", one text", tokens[:1])]:
        inferring = {"gensim": lambda some=some: list(map(theirs.infer_vector, some))}
        yield f"`Doc2Vec.transform`{label}", partial(ours.transform, some), inferring
    yield from storing(given, "`Doc2Vec`", ours, theirs)

    folder = given.path("static")
    fv.PPMI(DIM, min_count=1).fit(texts).vectors_.save(folder, format="model2vec")
    loading = {"model2vec": partial(StaticModel.from_pretrained, folder)}
    yield "load a static model", partial(fv.load, folder), loading
    encoding = {"model2vec": partial(StaticModel.from_pretrained(folder).encode, texts)}
    yield "`embed`, a static model", partial(fv.load(folder).embed, texts), encoding

    yield "`plot.documents`", lambda: fv.plot.documents(texts).save(given.path("map.html")), {}
    half = len(given.lines) // 2
    yield "`compare`", partial(fv.compare, given.lines[:half], given.lines[half:]), {}
