from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas
import pytest

import fastvec as fv
from tests.helpers import assert_same_neighbors, unit_rows


def test_it_is_an_immutable_mapping_in_row_order():
    source = np.array([[1.0, 2], [3, 4]], np.float32)
    vectors = fv.Vectors(["b", "é"], source)
    source[:] = 0
    assert {key: row.tolist() for key, row in vectors.items()} == {"b": [1, 2], "é": [3, 4]}
    assert vectors[["é", "b"]].tolist() == [[3, 4], [1, 2]]
    assert ("e\u0301" in vectors, "z" in vectors, 0 in vectors, vectors.get("z")) == (
        True,
        False,
        False,
        None,
    )
    assert (vectors.keys()[-1], vectors.keys() & {"b", "z"}) == ("é", {"b"})
    for array in vectors.matrix, vectors["b"]:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_integers_are_keys_and_never_rows():
    vectors = fv.Vectors(np.array([10, 0, 2]), [[1, 0, 0], [1, 1, 0], [0, 0, 1]])
    assert vectors[0].tolist() == [1, 1, 0]
    assert [key for key, _ in vectors.most_similar(np.array([0, 2]))] == [10]
    assert vectors.search([[0.0, 0, 2]], 1).keys == [[2]]
    with pytest.raises(KeyError, match="keys are integers"):
        vectors["0"]


@pytest.mark.parametrize(
    ("keys", "matrix", "message"),
    [
        (["a", "a"], [[1], [2]], "'a' is repeated"),
        (["a", 1], [[1], [2]], "all strings or all"),
        (["a"], [[1], [2]], "1 keys need"),
        (["a", "b"], [[1], [np.nan]], "'b' holds NaN"),
        (["a"], [[1e300]], "too large"),
    ],
)
def test_bad_keys_or_values(keys, matrix, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fv.Vectors(keys, matrix)


def test_a_missing_key_suggests_spellings_only_when_printed(monkeypatch):
    vectors = fv.Vectors(["paris", "london"], np.eye(2))
    with monkeypatch.context() as patch:
        patch.delattr("fastvec.core.keys.Keys.near_spellings")
        with pytest.raises(KeyError) as caught:
            vectors.most_similar("pariss")
    assert caught.value.args == ("pariss",)
    assert "did you mean 'paris'" in str(caught.value)


def test_answers_equal_gensims(vectors):
    theirs, positive = vectors.to_gensim(), ["w1", "w2"]
    assert_same_neighbors(vectors.most_similar("w5", 20), theirs.most_similar("w5", topn=20))
    assert_same_neighbors(vectors.most_similar(vectors["w5"]), theirs.most_similar([vectors["w5"]]))
    assert_same_neighbors(
        vectors.most_similar(positive, negative="w3"), theirs.most_similar(positive, ["w3"])
    )
    assert_same_neighbors(
        vectors.most_similar([], negative=["w3"]), theirs.most_similar(negative=["w3"])
    )
    assert_same_neighbors(
        vectors.analogy("w3", *positive, 5), theirs.most_similar(positive, ["w3"], 5)
    )
    assert_same_neighbors(
        vectors.analogy("w3", *positive, 5, method="multiply"),
        theirs.most_similar_cosmul(positive, ["w3"], 5),
    )
    assert vectors.similarity("w1", "w2") == pytest.approx(theirs.similarity("w1", "w2"), abs=1e-6)
    assert vectors.similarity(positive, ["w3"]) == pytest.approx(
        theirs.n_similarity(positive, ["w3"]), abs=1e-6
    )
    assert vectors.odd_one_out(vectors.keys()[:9]) == theirs.doesnt_match(vectors.keys()[:9])


def test_the_direction_method(vectors):
    units = unit_rows(vectors.matrix)
    scores = unit_rows(units[3:] - units[2]) @ unit_rows(units[1] - units[0])
    expected = [(f"w{i + 3}", scores[i]) for i in np.argsort(-scores)[:5]]
    assert_same_neighbors(vectors.analogy("w0", "w1", "w2", 5, method="direction"), expected)


@pytest.mark.parametrize("method", ["add", "multiply"])
def test_among_ranks_a_subset(vectors, method):
    among = ["w9", "w1", "w200", "w9", "w40"]
    everything = vectors.most_similar("w1", 1000, method=method)
    assert len(everything) == 299
    assert_same_neighbors(
        vectors.most_similar("w1", among=among, method=method),
        [p for p in everything if p[0] in among],
    )
    assert vectors.most_similar("w1", among=[], method=method) == []


def test_extension_leaves_no_stale_lengths():
    vectors = fv.Vectors(["a", "b"], [[1, 0], [1, 1]])
    vectors.most_similar("a")
    assert_same_neighbors(
        vectors.extend(["c"], [[2, 0]]).most_similar("a"), [("c", 1), ("b", 0.7071)]
    )
    assert len(vectors) == 2


def test_zero_rows_and_zero_results():
    vectors = fv.Vectors(list("abzc"), [[1, 0], [1, 1], [0, 0], [-1, 0]])
    assert_same_neighbors(vectors.most_similar("a"), [("b", 0.7071), ("z", 0), ("c", -1)])
    assert vectors.most_similar("z") == [("a", 0), ("b", 0), ("c", 0)]
    assert vectors.most_similar("a", 0) == []
    assert not vectors.normalize()["z"].any()
    for method in ["add", "multiply", "direction"]:
        assert np.isfinite(vectors.analogy("a", "z", "b", method=method)[0][1])


def test_search_with_exclusions_and_candidates(vectors):
    found = vectors.search(
        ["w0", "w1"], 3, metric="dot", among=["w0", "w1", "w2"], exclude=[["w0", "w2", "new"], []]
    )
    scores = vectors[["w0", "w1"]] @ vectors.matrix[:3].T
    assert found.keys == [["w1"], [f"w{i}" for i in np.argsort(-scores[1])]]
    assert found.rows[0].tolist() == [1, -1, -1]
    np.testing.assert_allclose(
        found.scores, [[scores[0, 1], -np.inf, -np.inf], -np.sort(-scores[1])], rtol=1e-4
    )
    assert vectors.search(vectors.matrix, 1).rows.ravel().tolist() == list(range(300))
    assert vectors.search([], 3).rows.shape == (0, 3)
    assert vectors.search("w0", 3, among=[]).keys == [[]]


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        (np.ones(3), {}, "17 values"),
        (np.full(17, np.nan), {}, "NaN"),
        ("w1", {"k": -1}, "k must be at least 0"),
        ("w1", {"metric": "l2"}, "metric must be one of"),
        (["w1", "w2"], {"exclude": [["w1"]]}, "each of 2 queries"),
    ],
)
def test_bad_queries(vectors, query, options, message):
    with pytest.raises(ValueError, match=message):
        vectors.search(query, **options)


def test_one_hot_subset_normalize_and_center(vectors):
    keys = ["w7", "w3"]
    np.testing.assert_array_equal(vectors.one_hot(keys) @ vectors.matrix, vectors[keys])
    assert vectors.subset(keys) == fv.Vectors(keys, vectors[keys])
    assert vectors.subset(keys).counts.tolist() == [586, 594]
    np.testing.assert_allclose(vectors.normalize().matrix, unit_rows(vectors.matrix), atol=1e-6)
    np.testing.assert_allclose(
        vectors.center().matrix, vectors.matrix - vectors.matrix.mean(0), atol=1e-5
    )


def test_many_threads_get_the_same_answers(vectors):
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(vectors.most_similar, vectors))
    assert together == list(map(vectors.most_similar, vectors))


@pytest.mark.parametrize("n_queries", [1, 9])
def test_keys_match_rows_however_many_are_returned(vectors, n_queries):
    asked = vectors.keys()[:n_queries]
    found = vectors.search(asked, len(vectors), exclude=[[key] for key in asked])
    assert found.keys == [[f"w{row}" for row in rows[:-1]] for rows in found.rows]
    assert (found.rows[:, -1] == -1).all()
    assert (np.diff(found.scores) <= 0).all()


@pytest.mark.parametrize("count", [-1, 0.5, 1e30, np.nan, np.uint64(2**63)])
def test_counts_are_whole_and_fit_in_64_bits(count):
    with pytest.raises(ValueError, match="whole numbers"):
        fv.Vectors(["a"], [[1]], [count])


def test_a_matrix_that_comes_with_another_set_gives_its_values(vectors):
    other = fv.Vectors(["new"], np.ones((1, 17)))
    assert vectors.extend(other, np.full((1, 17), 2))["new"].tolist() == [2] * 17
    with pytest.raises(TypeError, match="keys and a matrix"):
        vectors.extend(["new"])


@pytest.mark.parametrize("keys", [["a", "é"], ["a", "half\udcd1"], [7, -2]])
def test_any_keys_index_a_data_frame(keys):
    frame = fv.Vectors(keys, [[1, 2], [3, 4]]).astype("float16").to_pandas()
    assert (frame.index.tolist(), frame.to_numpy().dtype) == (keys, np.float32)
    assert frame.loc[keys[1]].tolist() == [3, 4]


def test_a_data_frame_is_the_one_that_pandas_would_make(vectors):
    wanted = pandas.DataFrame(vectors.matrix, list(vectors))
    pandas.testing.assert_frame_equal(vectors.to_pandas(), wanted)
    assert vectors.head(0).to_pandas().shape == (0, 17)


@pytest.mark.parametrize("k", [1, 32, 33, 300, 1000])
@pytest.mark.parametrize("order", [np.sort, np.negative, np.sign])
def test_rising_and_tied_scores_are_ranked_exactly(rng, order, k):
    scores = order(rng.integers(-500, 500, 1000))
    found = fv.Vectors(range(1000), scores[:, None]).search([[1.0]], k, metric="dot")
    assert found.keys == [np.argsort(-scores, kind="stable")[:k].tolist()]
