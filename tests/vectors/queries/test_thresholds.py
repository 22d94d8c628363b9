"""`within` and `duplicates` against brute force."""

import numpy as np
import pytest

import fastvec as fv
from fastvec.vectors.queries import thresholds
from tests.helpers import unit_rows


@pytest.fixture
def matrix(rng):
    return rng.standard_normal((700, 4), np.float32)


def scores_of(matrix, metric):
    if metric == "euclidean":
        return np.linalg.norm(matrix[:, None].astype(float) - matrix, axis=2)
    rows = unit_rows(matrix) if metric == "cosine" else matrix.astype(float)
    return rows @ rows.T


@pytest.mark.parametrize(
    ("metric", "threshold"),
    [
        ("cosine", 0.9),
        ("cosine", -1),
        ("dot", 3),
        ("dot", 1e9),
        ("euclidean", 1.1),
        ("euclidean", 0),
    ],
)
def test_all_matches_are_found_once_and_in_order(matrix, rng, monkeypatch, metric, threshold):
    monkeypatch.setattr(thresholds, "BLOCK_QUERIES", 100)
    monkeypatch.setattr(thresholds, "MAX_RESULTS", 5000)
    index = fv.Index(4, metric=metric)
    index.add(range(-50, 650), matrix)
    index.add(range(650, 700), matrix[:50])
    index.remove(range(-50, 0))
    scores = scores_of(index[index.keys()], metric)
    sign = -1 if metric == "euclidean" else 1
    mask = rng.random(700) < 0.4
    reaches = (sign * scores >= sign * threshold) & mask

    found = index.within(range(60), threshold, among=mask)
    for query, keys in enumerate(found.keys):
        assert sorted(keys) == np.flatnonzero(reaches[query]).tolist()
        assert found.rows[query, : len(keys)].tolist() == keys
        np.testing.assert_allclose(found.scores[query, : len(keys)], scores[query, keys], atol=1e-5)
        assert (np.diff(sign * found.scores[query, : len(keys)]) <= 0).all()

    pairs = index.duplicates(threshold, among=mask).to_pandas()
    expected = np.argwhere(np.triu(reaches & mask[:, None], 1))
    assert sorted(zip(pairs["first"], pairs["second"], strict=True)) == list(map(tuple, expected))
    np.testing.assert_allclose(
        pairs.score, -sign * np.sort(-sign * scores[tuple(expected.T)]), atol=1e-5
    )


def test_copies_reach_the_cosine_one(rng):
    rows = rng.standard_normal((200, 300))
    vectors = fv.Vectors(range(400), np.concatenate([rows, 3 * rows]))
    assert sorted(pair[:2] for pair in vectors.duplicates(1)) == [(i, i + 200) for i in range(200)]
    assert sorted(vectors.within(7, 1).keys[0]) == [7, 207]


def test_a_score_of_zero_reaches_the_threshold_zero():
    vectors = fv.Vectors(["x", "y", "zero", "minus x"], [[1, 0], [0, 1], [0, 0], [-1, 0]])
    for metric in ("cosine", "dot"):
        found = vectors.within(["x", "zero", "absent"], 0, metric=metric, skip_unknown=True)
        assert found.keys == [["x", "y", "zero"], ["x", "y", "zero", "minus x"], []]


def test_too_many_matches_are_refused(matrix, monkeypatch):
    monkeypatch.setattr("fastvec.core.memory.installed_memory", lambda: 1_000_000)
    with pytest.raises(MemoryError, match="stricter threshold"):
        fv.Vectors(range(700), matrix).duplicates(0)


@pytest.mark.parametrize("threshold", [95, np.nan])
def test_an_impossible_cosine_is_refused(vectors, threshold):
    with pytest.raises(ValueError, match="threshold"):
        vectors.duplicates(threshold)


def test_nothing_matches_in_empty_vectors():
    vectors = fv.Vectors([], np.empty((0, 2)))
    assert vectors.duplicates(0.5) == []
    assert vectors.within([1.0, 0.0], 0.5).keys == [[]]
