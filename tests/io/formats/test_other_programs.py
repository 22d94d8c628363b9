"""Each format against the program that owns it."""

import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from gensim.models import FastText
from gensim.models.fasttext import save_facebook_model

import fastvec as fv
from fastvec._native.keys import key_table
from fastvec._native.vectors import ngrams
from tests.helpers import topic_lines


def fasttext_file(tmp_path, **options):
    lines = [*topic_lines(50), ["café", "日本", "a"] * 5]
    model = FastText(lines, vector_size=6, min_count=1, epochs=1, **{"bucket": 500} | options)
    save_facebook_model(model, str(tmp_path / "model.bin"))
    return model.wv, tmp_path / "model.bin"


@pytest.mark.parametrize(("shortest", "longest"), [(3, 6), (1, 2)])
def test_a_fasttext_model_answers_as_in_gensim(tmp_path, shortest, longest):
    theirs, path = fasttext_file(tmp_path, min_n=shortest, max_n=longest)
    fv.load(path).save(tmp_path / "copy.fv")
    words = [*theirs.index_to_key, "unseen", "cafés", "日本語"]
    for ours in fv.load(path), fv.load(tmp_path / "copy.fv"):
        assert list(ours) == theirs.index_to_key
        assert ours.counts.tolist() == theirs.expandos["count"].tolist()
        np.testing.assert_allclose(ours[words], theirs[words], atol=1e-6)
        np.testing.assert_allclose(
            ours.embed([["unseen", "a"]])[0], theirs[["unseen", "a"]].mean(0), atol=1e-6
        )
    assert "unseen" not in ours
    assert len(fv.load(path, limit=3)) == 3


def test_fasttext_without_ngrams(tmp_path):
    theirs, path = fasttext_file(tmp_path, max_n=0, bucket=0)
    assert fv.load(path) == fv.Vectors.from_gensim(theirs)
    with pytest.raises(KeyError):
        fv.load(path)["unseen"]


def test_an_unseen_word_with_no_ngrams_is_zero(tmp_path):
    ours = fv.load(fasttext_file(tmp_path, min_n=5, max_n=5)[1])
    assert not ours["x"].any()
    assert ours.similarity("x", "a") == 0


def test_a_cut_fasttext_model(tmp_path):
    path = fasttext_file(tmp_path)[1]
    data = path.read_bytes()
    for size in [10, 80, 200, 5000]:
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match="fastText model is cut short"):
            fv.load(path)


def test_the_ngram_hash_extends_the_sign_of_each_byte():
    buckets, _ = ngrams.hash_ngrams(*key_table.pack(["é"], False), 1, 1, 2**31 - 1)
    assert buckets.tolist() == [1023043777]


def test_safetensors_opens_a_fastvec_file(tmp_path, vectors):
    vectors.save(tmp_path / "v.fv")
    np.testing.assert_array_equal(
        safetensors.numpy.load_file(tmp_path / "v.fv")["matrix"], vectors.matrix
    )
    safetensors.numpy.save_file({"x": np.ones(2)}, tmp_path / "other")
    with pytest.raises(ValueError, match="safetensors file that fastvec did not write"):
        fv.load(tmp_path / "other")


def test_spacy_imports_the_export(tmp_path, vectors):
    import spacy

    vectors = vectors.extend("new york", np.arange(17))
    vectors.save(tmp_path / "v.txt", "spacy")
    command = ["spacy", "init", "vectors", "en", tmp_path / "v.txt", tmp_path / "out"]
    subprocess.run([sys.executable, "-m", *command], check=True, capture_output=True)
    vocabulary = spacy.load(tmp_path / "out").vocab
    np.testing.assert_array_equal([vocabulary.get_vector(key) for key in vectors], vectors.matrix)


@pytest.mark.parametrize("tokenizer", ["whitespace", "words"])
def test_model2vec_embeds_as_we_do(tmp_path, tokenizer):
    import model2vec

    corpus = fv.Corpus(["Don’t stop, the Café is open!"] * 9, tokenizer=tokenizer, lowercase=True)
    vectors = fv.Word2Vec(8, subsample=0).fit(corpus).vectors_
    vectors.save(tmp_path / "out", "model2vec")
    texts = ["DON’T stop, cafe\u0301 unknown", "open", "the open!"]
    theirs = model2vec.StaticModel.from_pretrained(str(tmp_path / "out")).encode(texts)
    np.testing.assert_allclose(theirs, vectors.embed(texts), atol=1e-6)


def test_the_projector_gets_one_label_for_each_row(tmp_path, vectors):
    vectors.save(tmp_path / "out", "projector")
    np.testing.assert_array_equal(
        np.loadtxt(tmp_path / "out/vectors.tsv", np.float32, delimiter="\t"), vectors.matrix
    )
    assert (tmp_path / "out/metadata.tsv").read_text().splitlines() == list(vectors)
    for key in ["a\tb", " ", "a\nb"]:
        with pytest.raises(ValueError, match="cannot hold the key"):
            vectors.extend(key, np.ones(17)).save(tmp_path / "out", "projector")


def test_gensim_and_pandas_conversions(vectors):
    theirs = vectors.to_gensim()
    assert [key for key, _ in theirs.most_similar("w1")] == [
        key for key, _ in vectors.most_similar("w1")
    ]
    assert theirs.get_vecattr("w1", "count") == 598
    assert fv.Vectors.from_gensim(theirs).counts.tolist() == vectors.counts.tolist()
    theirs.expandos["count"] //= 2  # what gensim invents for a file without counts
    assert fv.Vectors.from_gensim(theirs).counts is None
    np.testing.assert_array_equal(vectors.to_pandas().loc["w7"], vectors["w7"])
