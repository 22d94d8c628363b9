"""The rules for n-grams that models from gensim 3 follow, against a short reference."""

import pickle

import numpy as np
import pytest

import fastvec as fv
from fastvec.core.keys import Keys
from fastvec.vectors.internal import wrap_vectors
from fastvec.vectors.subwords.subwords import NgramRules, Subwords

WORDS = ["cat", "naïve", "привет", "日本語", "ｱ😀\U0010ffff", "a"]
N_BUCKETS = 101
ROWS = np.random.default_rng(0).normal(size=(N_BUCKETS, 5)).astype(np.float32)
USED = np.arange(0, N_BUCKETS, 2, dtype=np.int32)


def code_point_buckets(word):
    marked = f"<{word}>"
    for length in 1, 2, 3:
        for start in range(len(marked) - length + 1):
            fnv = 2166136261
            for character in marked[start : start + length]:
                fnv = (fnv ^ ord(character)) * 16777619 % 2**32
            yield fnv % N_BUCKETS


@pytest.fixture
def vectors():
    subwords = Subwords(1, 3, N_BUCKETS, ROWS[USED], USED, NgramRules(True, True))
    return wrap_vectors(Keys.of(map(str, range(9))), ROWS[:9].copy(), subwords=subwords)


def test_code_points_are_hashed_and_unused_buckets_skipped(vectors):
    for word in WORDS:
        buckets = [bucket for bucket in code_point_buckets(word) if bucket in USED]
        np.testing.assert_allclose(vectors[word], ROWS[buckets].mean(axis=0), atol=1e-6)


def test_the_rules_last_through_files_pickles_and_reduction(vectors, tmp_path):
    pca = fv.PCA(2).fit(vectors.matrix)
    expected = vectors[WORDS]
    for changed, rows in (vectors, expected), (vectors.reduce(pca), pca.transform(expected)):
        changed.save(tmp_path / "v.fv")
        for copy in fv.load(tmp_path / "v.fv"), pickle.loads(pickle.dumps(changed)):
            np.testing.assert_allclose(copy[WORDS], rows, atol=1e-5)


def test_a_fasttext_file_gets_only_the_stored_keys(vectors, tmp_path):
    with pytest.warns(UserWarning, match="old gensim's rules"):
        vectors.save(tmp_path / "v.bin", "fasttext")
    loaded = fv.load(tmp_path / "v.bin")
    assert loaded == vectors
    with pytest.raises(KeyError):
        loaded["cat"]
