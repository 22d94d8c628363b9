import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import fastvec as fv
from tests.helpers import topic_lines


def train(source, **options):
    return fv.Word2Vec(8, subsample=0).fit(fv.Corpus(source, **options)).vectors_


def test_a_text_is_the_mean_of_its_known_words(vectors):
    rows = vectors.embed(["w1 w2\nw2 unknown", "", None, ["w3"], "unknown"], "whitespace")
    expected = [
        vectors[["w1", "w2", "w2"]].mean(0),
        *[np.zeros(17)] * 2,
        vectors["w3"],
        np.zeros(17),
    ]
    np.testing.assert_allclose(rows, expected, atol=1e-6)
    assert vectors.embed([]).shape == (0, 17)


def test_sif_weights_by_frequency(vectors):
    weights = 1e-3 / (1e-3 + vectors.counts[[0, 299]] / vectors.counts.sum())
    expected = weights @ vectors[["w0", "w299"]] / 2
    np.testing.assert_allclose(
        vectors.embed([["w0", "w299"]], weighting="sif")[0], expected, atol=1e-6
    )
    by_rank = fv.Vectors(["common", "rare"], np.eye(2)).embed([["common", "rare"]], weighting="sif")
    assert 0 < by_rank[0, 0] < by_rank[0, 1]


def test_the_training_tokenizer_is_saved(tmp_path):
    train(["The cat, the dog."] * 9, tokenizer="words", lowercase=True).save(tmp_path / "v.fv")
    vectors = fv.load(tmp_path / "v.fv")
    np.testing.assert_allclose(vectors.embed("CAT!dog"), vectors[["cat", "dog"]].mean(0), atol=1e-7)


def test_an_unknown_tokenizer_is_asked_for(tmp_path):
    by_function = train(["a-b"] * 9, tokenizer=lambda line: line.split("-"))
    assert by_function.embed("a-b").any()
    by_function.save(tmp_path / "v.fv")
    for vectors in (
        fv.load(tmp_path / "v.fv"),
        train([["a", "b"]] * 9),
    ):
        with pytest.raises(ValueError, match="pass tokenizer="):
            vectors.embed(["a-b"])
        np.testing.assert_array_equal(vectors.embed(["a-b"], "words"), vectors.embed([["a", "b"]]))


@pytest.mark.parametrize("weighting", ["mean", "sif"])
def test_the_transformer_works_in_a_pipeline(weighting):
    texts = list(map(" ".join, topic_lines(800)))
    embedder = fv.TextEmbedder(train(texts), weighting=weighting)
    pipeline = make_pipeline(embedder, LogisticRegression(C=100))
    assert cross_val_score(pipeline, texts, [text[1] for text in texts], cv=2).min() > 0.95
    rows = embedder.fit_transform(texts)
    np.testing.assert_allclose(embedder.fit(texts).transform(texts[:3]), rows[:3], atol=1e-6)
    assert np.linalg.matrix_rank(rows, 1e-4) == (7 if weighting == "sif" else 8)
    assert embedder.set_output(transform="pandas").transform(texts).shape == (800, 8)


@pytest.mark.parametrize("tokenizer", [str.split, lambda text: text.split()])
def test_a_pickle_keeps_a_tokenizer_that_is_a_function(tokenizer):
    vectors = train(["a b"] * 9, tokenizer=tokenizer)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(vectors)).embed("a b"), vectors.embed("a b")
    )


def test_unsegmented_chinese_points_to_its_tokenizer():
    vectors = train(["我们 喜欢 这个 酒店 的 房间 中华人民共和国"] * 9)
    with pytest.raises(ValueError, match='tokenizer="chinese"'):
        vectors.embed("我们喜欢这个酒店的房间")
    assert vectors.embed("中华人民共和国").any()
    assert vectors.embed("我们喜欢这个酒店的房间", "chinese").any()
    assert not train(["a b"] * 9).embed("我们喜欢这个酒店的房间").any()


@pytest.mark.parametrize("n_texts", [1, 100])
@pytest.mark.parametrize("tokenizer", ["whitespace", "words", str.split])
def test_other_programs_keys_count_in_any_unicode_form(tokenizer, n_texts):
    hindi = "\u095b\u0930\u0942\u0930"  # NFC would split its first letter in two
    vectors = fv.Vectors([hindi, "caf\u00e9"], [[1, 2], [3, 6]])
    rows = vectors.embed([f"{hindi} cafe\u0301"] * n_texts, tokenizer)
    assert rows.tolist() == [[2, 4]] * n_texts


def test_empty_cells_are_empty_texts_and_a_dictionary_is_refused():
    vectors = fv.Vectors(["a"], [[1, 2]])
    for dtype in object, "string":
        column = pd.Series([None, "a"], dtype=dtype)
        assert vectors.embed(column, "whitespace").tolist() == [[0, 0], [1, 2]]
    with pytest.raises(TypeError, match=r"values\(\)"):
        vectors.embed({"id": "a"}, "whitespace")


@pytest.mark.parametrize("subwords", [None, (2, 3)])
@pytest.mark.parametrize("weighting", ["mean", "sif"])
def test_a_text_gets_the_same_row_alone_as_among_many(subwords, weighting):
    lines = ["New York is big"] * 3 + ["New is York big is new York New is big"] * 9
    corpus = fv.Corpus(lines, lowercase=True, stop_words=["is"])
    corpus = fv.Phrases(min_count=1, threshold=0.01).fit_transform(corpus)
    vectors = fv.Word2Vec(5, min_count=4, subwords=subwords, random_state=0).fit(corpus).vectors_
    texts = [*lines[2:4], "", "Yorks is odd", ["NEW", "", "york"], "big new", "is"]
    many = vectors.embed(texts * 20, weighting=weighting)[: len(texts)]
    assert many[0].any()
    np.testing.assert_array_equal(vectors.embed(texts, weighting=weighting), many)


def test_text_is_composed_for_loaded_vectors_whose_keys_are(tmp_path):
    split, text = re.compile(r"\w+").findall, ["cafe\u0301 tre\u0300s"]
    corpus = fv.Corpus(["un caf\u00e9 tr\u00e8s chaud"] * 50, tokenizer=split)
    fv.Word2Vec(4, subsample=0).fit(corpus).vectors_.save(tmp_path / "v.fv")
    vectors = fv.load(tmp_path / "v.fv")
    expected = vectors[["caf\u00e9", "tr\u00e8s"]].mean(axis=0)
    np.testing.assert_allclose(vectors.embed(text, tokenizer=split)[0], expected, rtol=1e-5)


def test_tokenize_gives_the_tokens_that_embed_looks_up():
    texts = ["New York is the city zoo", "a b", "c d"] * 30
    corpus = fv.Corpus(texts, tokenizer="words", lowercase=True, stop_words=["the", "is", "city"])
    joined = fv.Phrases(min_count=1, threshold=0.001).fit_transform(corpus)
    trained = fv.Word2Vec(4).fit(joined).vectors_
    assert trained.tokenize("The NEW York, zebra!") == ["new_york", "zebra"]
    assert trained.tokenize("The new york " * 2000) == ["new_york"] * 2000
    assert trained.drop("new_york").tokenize("new york") == ["new", "york"]
    assert trained.tokenize("") == []
    with pytest.raises(TypeError, match="one string"):
        trained.tokenize(["new york"])


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", str.split])
@pytest.mark.parametrize("container", [list, iter, pd.Series])
def test_a_tokenizer_that_is_given_splits_the_texts_in_a_list(tokenizer, container):
    vectors = fv.Vectors(["the", "cat", "sat", "dog"], np.eye(4))
    sections = [["the cat sat", "the dog"], [], ["dog", None]]
    expected = vectors.embed(fv.Corpus(sections, tokenizer=tokenizer))
    np.testing.assert_allclose(expected[0], [0.4, 0.2, 0.2, 0.2])
    np.testing.assert_allclose(vectors.embed(container(sections), tokenizer), expected)


def test_an_embedder_without_a_tokenizer_trains_on_tokens_as_they_are():
    trainer = fv.Word2Vec(2, min_count=1, subsample=0, epochs=1)
    embedder = fv.TextEmbedder(trainer).fit([["new york", "paris"]] * 9)
    assert set(embedder.vectors_) == {"new york", "paris"}
