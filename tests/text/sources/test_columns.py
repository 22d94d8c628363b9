"""A table or array of one column holds texts. No call takes its rows for tokens."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fastvec as fv
from tests.helpers import lines_of, topic_lines

TEXTS = list(map(" ".join, topic_lines(200)))
COLUMNS = [
    np.array(TEXTS, object)[:, None],
    np.array(TEXTS)[:, None],
    pd.DataFrame({"review": TEXTS}),
    pa.table({"review": TEXTS}),
]


@pytest.fixture(scope="module")
def calls():
    vectors = fv.Word2Vec(8, epochs=20, subsample=0, random_state=0).fit(TEXTS).vectors_
    phrases = fv.Phrases(min_count=1, threshold=1).fit(TEXTS)
    model = fv.WindowLM(4, hidden=4, epochs=1, random_state=0).fit(TEXTS)
    return {
        "embed": vectors.embed,
        "TextEmbedder": fv.TextEmbedder(vectors, weighting="sif").fit_transform,
        "predict_proba": model.predict_proba,
        "perplexity": model.perplexity,
        "Phrases.apply": phrases.apply,
        "Phrases.transform": lambda texts: lines_of(phrases.transform(texts)),
        "Corpus": lambda texts: lines_of(fv.Corpus(texts)),
    }


@pytest.mark.parametrize("column", COLUMNS, ids=["objects", "strings", "pandas", "arrow"])
def test_a_column_gives_what_its_texts_do(calls, column):
    for name, call in calls.items():
        np.testing.assert_equal(call(column), call(TEXTS), name)


@pytest.mark.parametrize("name", ["embed", "TextEmbedder", "predict_proba", "perplexity"])
def test_rows_of_whole_texts_are_not_taken_for_unknown_tokens(calls, name):
    for rows in [TEXTS[:1]], [[text] for text in TEXTS]:
        with pytest.raises(ValueError, match="is a text"):
            calls[name](rows)


@pytest.mark.parametrize("column", COLUMNS, ids=["objects", "strings", "pandas", "arrow"])
def test_the_vectorizers_refuse_a_second_axis(column):
    with pytest.raises(TypeError, match=r"pick its column|must be a string"):
        fv.TfidfVectorizer().fit(column)


def test_several_columns_of_texts_are_refused(calls):
    for call in calls.values():
        with pytest.raises(ValueError, match="is a text"):
            call(np.column_stack([TEXTS, TEXTS]))
    assert lines_of(fv.Corpus(np.array([["new york", "rome"]]))) == [["new york", "rome"]]


def test_rows_of_tokens_stay_tokens():
    vectors = fv.Vectors(["new york", "new", "rome"], [[1, 0], [0, 1], [3, 0]])
    assert vectors.embed(np.array([["new york", "rome"]])).tolist() == [[2, 0]]
    assert vectors.embed(np.array([["new york"], ["oslo"]])).tolist() == [[1, 0], [0, 0]]
    assert not vectors.embed([["new delhi"]]).any()
    with pytest.raises(ValueError, match="pass tokenizer="):
        vectors.embed(np.array([["a new film"]]))
    assert fv.Vectors([7], [[1, 2]]).embed(np.array([[7]])).tolist() == [[1, 2]]
    assert not fv.Vectors(["a"], [[1, 2]]).embed([["no known word"]]).any()


def test_unknown_names_among_tokens_are_skipped():
    vectors = fv.Vectors(["new", "is", "big"], [[1, 0], [0, 1], [0, 3]])
    for name in "new york", "new york city":
        assert vectors.embed([[name, "is", "big"]]).tolist() == [[0, 2]]
    assert vectors.embed([["new york", "big"]]).tolist() == [[0, 3]]
    assert not vectors.embed([["new york"]]).any()
    with pytest.raises(ValueError, match="is a text"):
        vectors.embed([["is new", "is big"], ["big news", "new film"]])


def test_subwords_give_vectors_to_a_list_of_names():
    vectors = fv.Word2Vec(4, subwords=(2, 3), buckets=99, subsample=0).fit(TEXTS).vectors_
    names = ["t0w0 t0w1", "t1w0 t1w1"]
    np.testing.assert_allclose(vectors.embed([[name] for name in names]), vectors[names])


def test_an_array_of_long_names_holds_tokens(rng):
    baskets = rng.choice([f"organic whole milk {i}" for i in range(50)], (100, 4))
    assert lines_of(fv.Corpus(baskets)) == baskets.tolist()


def test_a_pipeline_may_fill_in_missing_texts_first(calls):
    imputer = SimpleImputer(strategy="constant", fill_value="")
    embedder = fv.TextEmbedder(calls["embed"].__self__)
    table, labels = pd.DataFrame({"text": [np.nan, *TEXTS[1:]]}), [text[1] for text in TEXTS]
    pipeline = make_pipeline(imputer, embedder, LogisticRegression(C=100))
    assert pipeline.fit(table, labels).score(table, labels) > 0.95
