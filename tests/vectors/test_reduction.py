import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import fastvec as fv
from fastvec.text.tokenizer import Tokenizer
from fastvec.vectors.subwords.subwords import Subwords
from tests.helpers import topic_lines


def test_keys_counts_and_tokenizer_stay(vectors):
    vectors._tokenizer = Tokenizer.from_options("words", lowercase=True)
    pca = fv.PCA(4)
    small = vectors.reduce(pca)
    assert small.keys() == vectors.keys()
    np.testing.assert_array_equal(small.counts, vectors.counts)
    np.testing.assert_allclose(small.matrix, pca.transform(vectors.matrix), atol=1e-4)
    np.testing.assert_array_equal(small.embed("W7!"), small["w7"])


def test_a_fitted_reducer_is_only_applied(vectors):
    pca = fv.PCA(4)
    small = vectors.reduce(pca)
    np.testing.assert_allclose(vectors.head(9).reduce(pca).matrix, small.matrix[:9], atol=1e-4)
    with pytest.raises(ValueError, match="fitted already"):
        vectors.reduce(pca, np.arange(300) % 3)


def test_any_transformer_serves(vectors):
    assert vectors.reduce(fv.LinearDiscriminantAnalysis(), np.arange(300) % 3).dim == 2
    assert vectors.reduce(fv.CCA(3), vectors.matrix[:, :5] ** 2).dim == 3
    assert vectors.astype("float16").reduce(fv.TSNE(max_iter=20)).dim == 2
    pipeline = make_pipeline(fv.PCA(5), Normalizer()).set_output(transform="pandas")
    np.testing.assert_allclose(np.linalg.norm(vectors.reduce(pipeline).matrix, axis=1), 1, 1e-5)
    with pytest.raises(TypeError, match="such as"):
        vectors.reduce(10)


def test_unseen_words_follow_a_row_for_every_bucket(vectors, rng, tmp_path):
    vectors._subwords = Subwords(3, 5, 50, rng.random((50, 17), np.float32))
    pca = fv.PCA(4, whiten=True)
    vectors.reduce(pca).save(tmp_path / "small.fv")
    wanted = pca.transform(vectors[["unseen"]])
    np.testing.assert_allclose(fv.load(tmp_path / "small.fv")[["unseen"]], wanted, atol=1e-5)


@pytest.fixture
def trained():
    return fv.Word2Vec(8, subwords=(2, 4), buckets=5000).fit(topic_lines(300)).vectors_


@pytest.mark.parametrize("reducer", [fv.PCA, fv.TruncatedSVD])
def test_ngrams_that_training_never_met_are_reduced_too(trained, tmp_path, reducer):
    words, first, second = [f"{trained.keys()[0]}zq", "§¶"], reducer(5), fv.PCA(3)
    small = trained.reduce(first).reduce(second)
    wanted = second.transform(first.transform(trained[words]))
    small.save(tmp_path / "small.fv")
    small.save(tmp_path / "small.bin", "fasttext")
    copies = [fv.load(path) for path in tmp_path.iterdir()]
    for copy in small, pickle.loads(pickle.dumps(small)), *copies:
        np.testing.assert_allclose(copy[words], wanted, atol=1e-5)
        np.testing.assert_allclose(copy[words[0]], wanted[0], atol=1e-5)


def test_training_from_reduced_vectors_keeps_the_other_ngrams(trained):
    small = trained.reduce(fv.PCA(3))
    model = fv.Word2Vec(3, subwords=(2, 4), buckets=5000, init=small, learning_rate=1e-9)
    words = [f"{trained.keys()[0]}zq", "§¶"]
    np.testing.assert_allclose(model.fit(topic_lines(300)).vectors_[words], small[words], atol=1e-5)


def test_a_stored_shift_still_applies():
    loaded = fv.load(Path(__file__).parents[1] / "stored/format-1/shifted-subwords.fv")
    assert loaded[["a", "b", "c"]].tolist() == [[3], [1], [-2]]
