"""Phrases, trainers and vectors as parts of scikit-learn's pipelines and searches."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import fastvec as fv
from fastvec.base.registry import class_names
from fastvec.embed.trainer import Trainer
from tests.base.models import ESTIMATORS, ROWS, make, option_names, training_data

TRAINERS = [name for name in ESTIMATORS if issubclass(getattr(fv, name), Trainer)]
# Only the order of two words tells the classes apart, and only one order makes a phrase.
FILLERS = np.random.default_rng(0).choice([f"w{n}" for n in range(20)], (80, 3)).tolist()
LABELS = np.arange(len(FILLERS)) % 2
TEXTS = [
    f"{a} new york {b} {c}" if label else f"york {a} {b} new {c}"
    for label, (a, b, c) in zip(LABELS, FILLERS, strict=True)
]


def phrases():
    return fv.Phrases(min_count=10, scoring="npmi", threshold=0.25)


@pytest.mark.parametrize("name", ["CountVectorizer", "TfidfVectorizer"])
@pytest.mark.parametrize("options", [{}, {"ngram_range": (1, 2)}, {"analyzer": "char_wb"}])
def test_a_vectorizer_after_phrases_reads_the_joined_texts(name, options):
    texts = ["", *TEXTS, " ", "New new york!"]
    pipeline = make_pipeline(phrases(), make(name, **options))
    rows = pipeline.fit_transform(texts)
    joined = [" ".join(tokens) for tokens in pipeline[0].apply(texts)]
    expected = make(name, **options).fit_transform(joined).toarray()
    assert "new_york" in joined[2]
    np.testing.assert_array_equal(rows.toarray(), expected)
    np.testing.assert_array_equal(pipeline.transform(texts[:3]).toarray(), expected[:3])


def test_a_function_of_a_vectorizer_gets_the_tokens():
    pipeline = make_pipeline(phrases().set_params(delimiter=" "), fv.CountVectorizer(analyzer=list))
    assert "new york" in pipeline.fit(TEXTS).get_feature_names_out()


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pd.DataFrame])
@pytest.mark.parametrize(
    "step", [fv.TfidfVectorizer(), fv.TextEmbedder(fv.Eigenwords(8, random_state=0))], ids=repr
)
def test_phrases_help_a_classifier(step, column):
    pipeline = make_pipeline(phrases(), step, LogisticRegression(C=100))
    scores = cross_val_score(pipeline, column(TEXTS), LABELS, cv=2, error_score="raise")
    assert scores.min() > 0.8  # Without phrases, both classes have the same words.


def test_given_vectors_embed_the_phrases():
    vectors = fv.Vectors(["new", "york", "new_york"], np.eye(3))
    pipeline = make_pipeline(phrases(), fv.TextEmbedder(vectors)).fit(TEXTS)
    rows = pipeline.set_output(transform="pandas").transform(["new york", "", "york"])
    assert rows.to_numpy().tolist() == [[0, 0, 1], [0, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("name", TRAINERS)
def test_a_trainer_ends_a_pipeline(name):
    pipeline = clone(make_pipeline(phrases(), make(name))).fit(TEXTS)
    assert "new_york" in pipeline[-1].vectors_
    assert name in pipeline._repr_html_()


@pytest.mark.parametrize("name", TRAINERS)
def test_a_search_trains_a_clone_for_each_size(name):
    trainer = make(name, random_state=0)
    pipeline = Pipeline([("embedder", fv.TextEmbedder(trainer)), ("model", LogisticRegression())])
    search = GridSearchCV(pipeline, {"embedder__vectors__dim": [2, 4]}, cv=2, error_score="raise")
    embedder = search.fit(TEXTS, LABELS).best_estimator_[0]
    dim = search.best_params_["embedder__vectors__dim"]
    assert not hasattr(trainer, "vectors_")
    expected = make(name, random_state=0, dim=dim).fit(TEXTS).vectors_.embed(TEXTS)
    np.testing.assert_array_equal(embedder.transform(TEXTS), expected)


@pytest.mark.parametrize("source", [iter, fv.Corpus, pd.DataFrame])
def test_an_embedder_trains_on_the_texts_as_it_splits_them(source, tmp_path):
    texts = [text.upper() for text in TEXTS]
    embedder = fv.TextEmbedder(make("GloVe"), lowercase=True, weighting="sif")
    rows = embedder.fit_transform(source(texts))
    assert "york" in embedder.vectors_
    assert rows.shape == (len(texts), 3)
    assert rows.any(axis=1).all()
    embedder.save(tmp_path / "embedder.fv")
    loaded = fv.TextEmbedder.load(tmp_path / "embedder.fv")
    np.testing.assert_allclose(loaded.transform(map(str.split, texts)), rows, atol=1e-6)
    assert repr(loaded) == repr(embedder)


def test_an_embedder_refuses_what_gives_no_vectors():
    with pytest.raises(TypeError, match=r"or a trainer such as fv\.Word2Vec\(\); got PCA"):
        fv.TextEmbedder(fv.PCA()).fit(TEXTS)
    with pytest.raises(ValueError, match=r"cannot set vectors__dim: vectors is <Vectors"):
        make("TextEmbedder").set_params(vectors__dim=2)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", sorted(set(class_names("fastvec.reduce")) - {"ConvAutoencoder"}))
def test_a_reducer_takes_vectors_for_their_matrix(name, dtype):
    vectors = fv.Vectors([f"w{row}" for row in range(len(ROWS))], ROWS).astype(dtype)
    seed = {"random_state": 0} if "random_state" in option_names(name) else {}
    y = training_data(name)[1:]
    found = make(name, **seed).fit(vectors, *y).transform(vectors)
    expected = make(name, **seed).fit(vectors.matrix, *y).transform(vectors.matrix)
    np.testing.assert_array_equal(found, expected, strict=True)


def test_vectors_are_a_second_view_and_pass_other_libraries_steps():
    first, second = (fv.Vectors(range(len(ROWS)), rows) for rows in (ROWS, ROWS[::-1]))
    expected = fv.CCA(2).fit_transform(first.matrix, second.matrix)
    np.testing.assert_array_equal(fv.CCA(2).fit_transform(first, second), expected, strict=True)
    assert make_pipeline(StandardScaler(), fv.PCA(2)).fit_transform(first).shape == (len(ROWS), 2)
    with pytest.raises(ValueError, match="expected images"):
        make("ConvAutoencoder").fit(first)
