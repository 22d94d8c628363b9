"""fastText's classifiers, whole and quantised, as a target for the fuzzer."""

import io
from contextlib import suppress

import numpy as np

import fastvec as fv
from fastvec.embed.classifier.fasttext_files import write_fasttext
from fastvec.embed.classifier.model import LOSSES
from tests.classifier_models import TEXTS, fasttext_bytes, from_fasttext_bytes, random_model


def _check_probabilities(probabilities):
    assert ((probabilities >= 0) & (probabilities <= 1)).all()


def _load_classifier(path, rng):
    with suppress(ValueError):  # The classifier's reader has other causes to refuse a file.
        assert np.isfinite(fv.load(path, rng.choice([None, 2])).matrix).all()
    model = from_fasttext_bytes(path.read_bytes())
    yield lambda: _check_probabilities(model.probabilities(TEXTS))
    yield lambda: _check_probabilities(model.top_k(TEXTS, rng.choice([1, 3]), rng.random())[1])
    yield lambda: model.sentence_vectors(TEXTS)
    yield model.word_vectors
    yield lambda: write_fasttext(model, io.BytesIO())
    if rng.random() < 0.05:
        yield lambda: model.quantize(cutoff=9, qnorm=True).probabilities(TEXTS)
        yield lambda: model.compress(8000).probabilities(TEXTS)


def classifiers(folder):
    models = [random_model(1, 1, "hierarchical", n_buckets=0)]
    for loss in LOSSES:
        model = random_model(3, 4, loss, n_buckets=11, word_ngrams=2, subwords=(2, 3))
        models += [model, model.quantize(), model.quantize(15, 3, qnorm=True, qout=True)]
    models.append(random_model(4, 2, word_ngrams=3, n_buckets=40).quantize(cutoff=30, dsub=1))
    return [(fasttext_bytes(model), _load_classifier) for model in models]
