import math
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import fastvec as fv

pytest.importorskip("ot")


@pytest.mark.parametrize("normalize", [True, False])
def test_it_equals_gensims(both, rng, normalize):
    ours, theirs, keys = both
    if ours.keys().integer:  # gensim takes only strings here.
        theirs = fv.Vectors(map(str, ours), ours.matrix).to_gensim()
    for n_a, n_b in (1, 1), (1, 9), (7, 12), (40, 33):
        a, b = (rng.choice(keys, n).tolist() for n in (n_a, n_b))
        expected = theirs.wmdistance([*map(str, a)], [*map(str, b)], norm=normalize)
        assert ours.wmd(a, b, normalize=normalize) == pytest.approx(expected, abs=1e-6)


@given(st.integers(1, 30), st.integers(0, 99), st.sampled_from([1e-30, 1, 1e30]), st.booleans())
def test_texts_of_equal_length_give_the_best_matching(n, seed, scale, is_far):
    rng = np.random.default_rng(seed)
    vectors = fv.Vectors(range(20), (rng.standard_normal((20, 5)) + is_far * 1e6) * scale)
    a, b = rng.integers(20, size=(2, n))
    costs = cdist(vectors[a], vectors[b])
    expected = costs[linear_sum_assignment(costs)].mean()
    assert vectors.wmd(a, b, normalize=False) == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_long_text_reaches_the_optimum(rng):
    vectors = fv.Vectors(range(1600), rng.standard_normal((1600, 3)))
    costs = cdist(vectors.matrix[:800], vectors.matrix[800:])
    expected = costs[linear_sum_assignment(costs)].mean()
    assert vectors.wmd(range(800), range(800, 1600), normalize=False) == pytest.approx(expected)


def test_a_string_is_split_as_in_training(vectors):
    corpus = fv.Corpus(["The cat sat.", "A dog ran!"] * 9, tokenizer="words", lowercase=True)
    trained = fv.Word2Vec(4, subsample=0).fit(corpus).vectors_
    assert trained.wmd("The CAT, sat", "a dog!") == trained.wmd(["the", "cat", "sat"], ["a", "dog"])
    assert vectors.wmd("W1 w2", ["w3"], "words", lowercase=True) == vectors.wmd(
        ["w1", "w2"], ["w3"]
    )
    with pytest.raises(ValueError, match="pass tokenizer="):
        vectors.wmd("w1 w2", "w3")


def test_unknown_words_are_skipped_or_refused(vectors):
    assert vectors.wmd(["w1", "new"], ["w2"]) == vectors.wmd(["w1"], ["w2"])
    assert vectors.wmd(["new"], ["w2"]) == vectors.wmd([], []) == math.inf
    for other in ["w2"], []:
        with pytest.raises(KeyError, match="new"):
            vectors.wmd(["w1", "new"], other, skip_unknown=False)
    with pytest.raises(KeyError, match="keys are strings"):
        vectors.wmd([1, 2], ["w2"])
    with pytest.raises(TypeError, match="two strings or lists of keys"):
        vectors.wmd([["w1"]], ["w2"])


def test_equal_texts_and_equal_vectors_are_at_distance_zero():
    vectors = fv.Vectors(list("abz"), [[1, 0], [2, 0], [0, 0]])
    assert vectors.wmd(["a", "b"], ["b", "a", "a", "b"]) == vectors.wmd(["a"], ["b"]) == 0
    assert vectors.wmd(["z"], ["b"]) == 1


def test_texts_beyond_the_memory_are_refused():
    vectors = fv.Vectors(range(400_000), np.ones((400_000, 1)))
    with pytest.raises(MemoryError, match="shorter texts"):
        vectors.wmd(range(200_000), range(200_000, 400_000))


def test_a_missing_extra_is_named(vectors, monkeypatch):
    monkeypatch.setitem(sys.modules, "ot.lp.emd_wrap", None)
    with pytest.raises(ImportError, match="'wmd' extra"):
        vectors.wmd(["w1"], ["w2"])
