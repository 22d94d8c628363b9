"""Topic coherence against gensim's."""

import numpy as np
import pytest
import scipy.sparse
from gensim.corpora import Dictionary
from gensim.models import CoherenceModel

import fastvec as fv
from tests.helpers import topic_lines

LINES = topic_lines(300)
MEASURES = {"npmi": "c_npmi", "umass": "u_mass", "uci": "c_uci", "cv": "c_v"}


@pytest.fixture(scope="module")
def fitted():
    vectorizer = fv.TfidfVectorizer()
    X = vectorizer.fit_transform([" ".join(line) for line in LINES])
    return fv.NMF(5, random_state=0).fit(X), vectorizer, X


@pytest.mark.parametrize("k", [2, 14])
@pytest.mark.parametrize("measure", MEASURES)
def test_coherence_is_gensims(fitted, measure, k):
    model, vectorizer, X = fitted
    theirs = CoherenceModel(
        topics=model.top_words(vectorizer, k),
        texts=LINES,
        dictionary=Dictionary(LINES),
        coherence=MEASURES[measure],
        window_size=max(map(len, LINES)),
        topn=k,
        processes=1,
    ).get_coherence_per_topic()
    for rows in X, X.toarray(), scipy.sparse.coo_array(X):
        np.testing.assert_allclose(model.coherence(rows, k, measure=measure), theirs, atol=1e-6)


def test_words_in_every_document_and_empty_topics_have_a_score():
    X = np.ones((6, 3))
    model = fv.NMF(2, random_state=0).fit(X)
    model.components_ = np.array([[1.0, 2, 3], [0, 0, 0]])
    assert model.coherence(X).tolist() == [1, pytest.approx(-1, abs=0.06)]
    assert all(np.isfinite(model.coherence(X, measure=name)).all() for name in MEASURES)


def test_bad_input_is_refused(fitted):
    model, _, X = fitted
    for rows, options, message in [
        (X[:1], {}, "no document has the word"),
        (-X, {}, "negative"),
        (X[:, :5], {}, "features"),
        (X * np.nan, {}, "NaN"),
        (X, {"k": 1}, "k must"),
        (X, {"measure": "c_v"}, "measure must"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.coherence(rows, **options)
