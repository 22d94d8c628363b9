import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastvec as fv
from tests.helpers import unit_rows


def test_distances_equal_gensims(both):
    ours, theirs, (key, *keys) = both
    assert_allclose(ours.distances(key), theirs.distances(key), atol=1e-5)
    assert_allclose(ours.distances(ours[key]), theirs.distances(ours[key]), atol=1e-5)
    assert_allclose(ours.distances(key, keys[1:]), theirs.distances(key, keys[1:]), atol=1e-5)
    assert_allclose(ours.distances(keys, key), 1 - theirs.n_similarity(keys, [key]), atol=1e-5)


def test_the_matrix_holds_gensims_similarities(both):
    ours, theirs, keys = both
    expected = np.array([[theirs.similarity(a, b) for b in keys] for a in keys])
    assert_allclose(ours.similarity_matrix(keys), expected, atol=1e-5)
    assert_allclose(ours.similarity_matrix(keys[:3], keys[2:]), expected[:3, 2:], atol=1e-5)
    units = theirs.get_normed_vectors()
    assert_allclose(ours.similarity_matrix(), units @ units.T, atol=1e-5)
    assert np.abs(ours.similarity_matrix()).max() <= 1


def test_ranks_equal_gensims(both):
    ours, theirs, keys = both
    pairs = [(a, b) for a in keys[2:] for b in keys[2:]]
    assert [ours.rank(*pair) for pair in pairs] == [theirs.rank(*pair) for pair in pairs]


def test_a_rank_is_the_place_in_most_similar(both):
    ours, _, keys = both
    for query in keys[0], ours[keys[0]], [(keys[2], 2), (keys[3], -1)]:
        nearest = [key for key, _ in ours.most_similar(query, 30)]
        assert [ours.rank(query, key) for key in nearest] == list(range(1, 31))
        assert [ours.rank(query, ours[key]) for key in nearest] == list(range(1, 31))


def test_equally_near_keys_share_a_rank():
    vectors = fv.Vectors(list("abcdz"), [[1, 0], [1, 1], [1, 1], [-1, 0], [0, 0]])
    assert [vectors.rank("a", key) for key in "bczd"] == [1, 1, 3, 4]
    assert vectors.distances("z").tolist() == [1] * 5
    with pytest.raises(ValueError, match="one key or vector; got 2"):
        vectors.rank("a", ["b", "c"])


@pytest.mark.parametrize("normalize", [False, True])
def test_a_weighted_mean_equals_gensims(both, normalize):
    ours, theirs, keys = both
    weights = np.linspace(-1, 3, len(keys))
    assert_allclose(
        ours.mean_vector(zip(keys, weights, strict=True), normalize=normalize),
        theirs.get_mean_vector(keys, weights, pre_normalize=normalize),
        atol=1e-5,
    )


@given(st.integers(1, 70), st.integers(0, 99), st.sampled_from([1e-38, 1e-3, 1, 1e37]))
def test_distances_are_right_at_any_width_and_length(dim, seed, scale):
    matrix = np.random.default_rng(seed).uniform(-3, 3, (70, dim)) * scale
    vectors = fv.Vectors(range(70), matrix)
    expected = 1 - unit_rows(vectors.matrix) @ unit_rows(vectors[3])
    assert_allclose(vectors.distances(3), expected, atol=1e-5)
    assert_allclose(vectors.distances(3, range(70)), expected, atol=1e-5)


def test_distances_cover_every_block_of_a_large_set(rng):
    vectors = fv.Vectors(range(70_001), rng.standard_normal((70_001, 48), np.float32))
    expected = 1 - unit_rows(vectors.matrix) @ unit_rows(vectors[9])
    assert_allclose(vectors.distances(9), expected, atol=1e-5)


def test_no_keys_give_empty_results(vectors):
    assert vectors.distances("w1", []).shape == vectors.head(0).distances(vectors["w1"]).shape
    assert vectors.similarity_matrix([], ["w1"]).shape == (0, 1)
    assert vectors.head(0).similarity_matrix().shape == (0, 0)


def test_a_matrix_beyond_the_memory_is_refused():
    with pytest.raises(MemoryError, match="call search"):
        fv.Vectors(range(2_000_000), np.ones((2_000_000, 1))).similarity_matrix()


def test_drop_keeps_the_rest_in_order(both):
    ours, _, keys = both
    rest = ours.drop(keys[2:] * 2)
    expected = ours.subset([key for key in ours if key not in keys[2:]])
    assert rest == expected
    assert np.array_equal(rest.counts, expected.counts)
    assert not any(key in rest for key in keys[2:])
    assert rest.most_similar(rest.keys()[0]) == expected.most_similar(rest.keys()[0])
    assert (len(ours.drop(keys[2])), len(ours.drop(ours))) == (len(ours) - 1, 0)
    assert ours.drop([]) == ours


def test_a_dropped_key_is_not_saved(tmp_path, fasttext_model):
    vectors = fv.Vectors.from_gensim(fasttext_model).extend("hunter2", np.ones(17))
    vectors.drop("hunter2").save(tmp_path / "v.fv")
    assert b"hunter2" not in (tmp_path / "v.fv").read_bytes()
    assert_allclose(fv.load(tmp_path / "v.fv")["unseen"], vectors["unseen"])
