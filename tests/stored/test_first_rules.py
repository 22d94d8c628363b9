"""Models from before tokenizers had a version of their rules split and lower text as they did."""

import copy
import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastvec as fv
from fastvec.text.tokenizer import Tokenizer

STORED = Path(__file__).parent / "first-rules"
# The models were fitted on this text, with "words", lowered, and with "İzmir" as a stop word.
TEXT = "İstanbul col·lecció צה״ל İzmir istanbul"
TOKENS = ["i\u0307stanbul", "col", "lecció", "צה", "ל", "istanbul"]


@pytest.fixture(params=["file", "pickle", "saved again", "pickled again", "copied"])
def load(request, tmp_path):
    def load_model(name):
        if request.param == "pickle":
            return pickle.loads(gzip.decompress((STORED / "models.pickle.gz").read_bytes()))[name]
        model = fv.load(STORED / f"{name}.fv")
        if request.param == "saved again":
            model.save(tmp_path / "again.fv")
            return fv.load(tmp_path / "again.fv")
        if request.param == "pickled again":
            return pickle.loads(pickle.dumps(model))
        return copy.deepcopy(model) if request.param == "copied" else model

    return load_model


@pytest.mark.parametrize("n_texts", [1, 100])
def test_vectors(load, n_texts):
    vectors = load("word2vec").vectors_
    for tokenizer in None, "words":
        found = vectors.embed([TEXT] * n_texts, tokenizer)[0]
        np.testing.assert_allclose(found, vectors[TOKENS].mean(axis=0), atol=1e-6)
    np.testing.assert_array_equal(vectors.embed("İstanbul", "whitespace"), vectors[TOKENS[0]])


def test_training_goes_on_with_the_same_words(load):
    vectors = load("word2vec").partial_fit([TEXT]).vectors_
    assert dict(zip(vectors, vectors.counts, strict=True)) == dict.fromkeys(TOKENS, 4)


def test_phrases_and_a_corpus(load):
    assert load("phrases")[TEXT] == TOKENS
    assert fv.Phrases().fit(load("corpus"))[TEXT] == TOKENS


def test_a_vectorizer_keeps_its_rules_until_it_is_fitted_again(load):
    vectorizer = load("countvectorizer")
    assert vectorizer.transform([TEXT]).toarray().tolist() == [[1] * 7]
    terms = vectorizer.fit([TEXT]).get_feature_names_out()
    assert list(terms) == ["col·lecció", "istanbul", "izmir", "צה״ל"]
    assert pickle.loads(pickle.dumps(vectorizer)).transform([TEXT]).sum() == 5


def test_rules_of_a_later_version_are_refused():
    state = Tokenizer.from_options("words").state()
    with pytest.raises(ValueError, match="version 99; upgrade"):
        Tokenizer.from_state(state | {"rules_version": 99})
