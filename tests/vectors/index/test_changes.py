"""An index against a dictionary and brute force."""

import copy
import pickle
import threading

import numpy as np
import pytest

import fastvec as fv
from fastvec.vectors.index import changes
from tests.helpers import unit_rows

METRICS = ["cosine", "dot", "euclidean"]


def true_scores(queries, matrix, metric):
    """Return scores of which the highest is best."""
    if metric == "euclidean":
        return -np.linalg.norm(queries[:, None].astype(float) - matrix, axis=2)
    if metric == "cosine":
        return unit_rows(queries) @ unit_rows(matrix).T
    return queries.astype(float) @ matrix.T


def assert_holds(index, expected, rng):
    keys = list(expected)
    assert index.keys() == keys
    assert len(index) == len(keys)
    matrix = np.array(list(expected.values()), np.float32).reshape(-1, index.dim)
    np.testing.assert_array_equal(index[keys], matrix)
    queries = rng.standard_normal((3, index.dim), np.float32)
    scores = true_scores(queries, matrix, index.metric)
    mask = rng.random(len(keys)) < rng.random()
    for among in (None, mask, [key for key, wanted in zip(keys, mask, strict=True) if wanted]):
        found = index.search(queries, 7, among=among)
        allowed = scores if among is None else scores[:, mask]
        signed = -found.scores if index.metric == "euclidean" else found.scores
        np.testing.assert_allclose(signed, -np.sort(-allowed)[:, :7], atol=1e-4)
        np.testing.assert_allclose(signed, np.take_along_axis(scores, found.rows, 1), atol=1e-4)
        assert found.keys == [[keys[row] for row in rows] for rows in found.rows]
        assert index.search(queries[0], 7, among=among).keys == found.keys[:1]
        assert among is None or mask[found.rows].all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("name", "storage"), [(int, "float32"), ("key é{}".format, "float16")])
def test_random_changes_agree_with_a_dictionary(tiny_tail, rng, tmp_path, metric, name, storage):
    index, expected = fv.Index(5, metric=metric, storage=storage), {}
    for _ in range(250):
        size = int(rng.choice([1, 1, 1, 3, 20, 150]))
        keys = [name(number) for number in rng.choice(400, size, replace=False).tolist()]
        action = rng.random()
        if action < 0.55:
            rows = rng.standard_normal((size, 5)).astype(storage)
            index.add(keys, rows)
            for key, row in zip(keys, rows, strict=True):
                expected.pop(key, None)
                expected[key] = row
        elif action < 0.92:
            keys += list(set(expected) - set(keys)) if rng.random() < 0.03 else []
            index.remove(keys, skip_unknown=True)
            expected = {key: row for key, row in expected.items() if key not in keys}
        elif action < 0.96:
            index.save(tmp_path / "index.fv")
            index = fv.load(tmp_path / "index.fv")
        elif action < 0.98:
            index = pickle.loads(pickle.dumps(index))
        else:
            index.compact()
        assert [key in index for key in keys[:5]] == [key in expected for key in keys[:5]]
        assert_holds(index, expected, rng)
    assert index.to_vectors().keys() == list(expected)


def test_threads_share_the_rows_of_several_segments(tiny_tail, rng, monkeypatch):
    monkeypatch.setattr("fastvec.search.jobs.MIN_WORK_PER_THREAD", 1)
    monkeypatch.setattr("fastvec.search.jobs.MAX_JOB_PRODUCTS", 1000)
    index, expected = fv.Index(5), {}
    for size in (1001, 333, 70, 3):
        added = dict(enumerate(rng.standard_normal((size, 5), np.float32), len(expected)))
        index.add(added, list(added.values()))
        expected |= added
    assert len(index._snapshot.segments) == 4
    assert_holds(index, expected, rng)


@pytest.mark.parametrize("storage", ["int8", "int4", "pq"])
def test_compressed_rows_are_searched_as_they_are_held(tiny_tail, rng, tmp_path, storage):
    matrix = rng.standard_normal((3000, 16), np.float32)
    index = fv.Index(16, metric="euclidean", storage=storage)
    for rows in np.split(np.arange(3000), range(2100, 3000, 30)):
        index.add(rows, matrix[rows])
    index.remove(range(0, 3000, 7))
    index.add(0, matrix[0])
    index.save(tmp_path / "index.fv")
    held = {key: index[key] for key in index}
    assert_holds(index, held, rng)
    assert_holds(fv.Index.load(tmp_path / "index.fv"), held, rng)
    error = np.linalg.norm(index[list(held)] - matrix[list(held)]) / np.linalg.norm(matrix)
    assert 0 < error < {"int8": 0.01, "int4": 0.15, "pq": 0.5}[storage]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda index: index.add(["c"], [[1, 2, 3]]), ValueError, "2 columns; got shape"),
        (lambda index: index.add(["c", "d"], [1, 2]), ValueError, "2 rows"),
        (lambda index: index.add([], [[1, 2]]), ValueError, "0 rows"),
        (lambda index: index.add(["a", "c"], [[1, 2], [np.nan, 0]]), ValueError, "'c' holds NaN"),
        (lambda index: index.add("c", [1e39, 0]), ValueError, "'c' holds NaN, infinity"),
        (lambda index: index.add("c", [1e5, 0]), ValueError, "'c' holds 100000.*float16"),
        (lambda index: index.add("c", [1e-9, 0]), ValueError, "too small"),
        (lambda index: index.add("c", [1j, 0]), TypeError, "real numbers"),
        (lambda index: index.add(["a", "a"], np.eye(2)), ValueError, "'a' is repeated"),
        (lambda index: index.add(3, [1, 2]), TypeError, "are strings; got 3"),
        (lambda index: index.remove(["a", "z"]), KeyError, "'z'"),
        (lambda index: index.remove(["a", "a"]), ValueError, "'a' is repeated"),
        (lambda index: index.search([1.0, 2.0], among=[True]), ValueError, "each of the 2 keys"),
        (lambda index: index.search([1.0, 2.0, 3.0]), ValueError, "2 values"),
        (lambda index: index.search([np.nan, 2.0]), ValueError, "NaN"),
        (lambda index: index.search([1e20, 2.0]), ValueError, "no value over"),
        (lambda index: index.calibrate(np.ones((5, 2))), ValueError, "100 or more"),
    ],
)
def test_an_error_names_its_cause_and_changes_nothing(rng, change, error, message):
    index = fv.Index(2, metric="euclidean", storage="float16")
    expected = {"a": [1, 0], "b": [0, 1]}
    index.add(expected, list(expected.values()))
    with pytest.raises(error, match=message):
        change(index)
    assert_holds(index, expected, rng)


@pytest.mark.parametrize(
    "option", [{"recall": 0}, {"recall": 95}, {"metric": "l2"}, {"storage": 8}]
)
def test_wrong_options_are_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        fv.Index(3, **option)


def test_an_interrupted_change_leaves_nothing_behind(rng, monkeypatch):
    index = fv.Index(2)
    index.add("a", [1, 0])

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(changes, "Snapshot", interrupt)
        with pytest.raises(KeyboardInterrupt):
            index.add(["a", "lost"], [[5, 5], [6, 6]])
    assert_holds(index, {"a": [1, 0]}, rng)
    index.add("b", [0, 1])
    assert_holds(index, {"a": [1, 0], "b": [0, 1]}, rng)


def test_a_query_sees_a_whole_change_or_none(tiny_tail):
    index = fv.Index(2, metric="dot")
    index.add(range(3), np.ones((3, 2)))
    seen, is_done = [], threading.Event()

    def read():
        while not is_done.is_set():
            found = index.search([1.0, 0.0], 10)
            seen.append(
                (sorted(found.keys[0]), len(set(found.scores[0])), len(set(index[0, 1, 2].flat)))
            )

    def write(sign):
        for version in range(300):
            index.add(range(3), np.full((3, 2), sign * version))

    readers = [threading.Thread(target=read) for _ in range(2)]
    writers = [threading.Thread(target=write, args=[sign]) for sign in (1, -1)]
    for thread in readers + writers:
        thread.start()
    for thread in writers:
        thread.join()
    is_done.set()
    for thread in readers:
        thread.join()
    assert seen
    assert all(view == ([0, 1, 2], 1, 1) for view in seen)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_changes_apart(rng, duplicate):
    index = fv.Index(2)
    index.add("a", [1, 0])
    other = duplicate(index)
    other.add("b", [0, 1])
    index.add("c", [1, 1])
    assert_holds(index, {"a": [1, 0], "c": [1, 1]}, rng)
    assert_holds(other, {"a": [1, 0], "b": [0, 1]}, rng)


def test_the_callers_matrix_is_copied(rng):
    matrix = rng.standard_normal((100_000, 4), np.float32)
    index = fv.Index(4)
    index.add(range(len(matrix)), matrix)
    last = matrix[-1].copy()
    matrix[:] = 0
    np.testing.assert_array_equal(index[len(matrix) - 1], last)


def test_equivalent_spellings_are_different_keys():
    index = fv.Index(1)
    index.add(["\u00e9", "e\u0301"], [[1], [2]])
    index.compact()
    index.remove("e\u0301")
    assert "e\u0301" not in index
    assert index["\u00e9"] == [1]


def test_an_emptied_index_takes_either_type_of_key():
    index = fv.Index(2)
    assert index.search([1.0, 0.0]).keys == [[]]
    index.add("a", [1, 0])
    index.remove("a")
    index.add(7, [1, 0])
    assert index.search(7).keys == [[7]]


def test_vectors_become_an_index_and_back(vectors):
    index = vectors.to_index(metric="dot")
    keys = vectors.keys()[:5]
    ours, theirs = (
        index.search(keys, exclude=[keys] * 5),
        vectors.search(keys, metric="dot", exclude=[keys] * 5),
    )
    assert ours.keys == theirs.keys
    np.testing.assert_array_equal(ours.scores, theirs.scores)
    index.remove(keys)
    assert index.to_vectors() == vectors.drop(keys)
    assert index.search([keys[0], vectors.keys()[9]], 1, skip_unknown=True).keys[0] == []
    assert vectors.to_index(storage="int8").to_vectors().to_index().storage == "int8"


def test_integer_rows_are_vectors_and_not_keys(rng):
    pixels = rng.integers(20, size=(30, 4), dtype=np.uint8)
    index = fv.Index(4, metric="euclidean")
    index.add(range(30), pixels)
    for queries in (pixels[7:9], pixels[7:9].astype(int), pixels[7:9].tolist()):
        assert index.search(queries, 1).keys == [[7], [8]]
    assert index.search(pixels[7], 1).keys == [[7]]
    assert index.search(np.arange(4), 1).keys == [[0], [1], [2], [3]]


def test_a_few_rows_teach_no_product_codes(rng):
    index = fv.Index(8, storage="pq")
    index.add(range(200), rows := rng.standard_normal((200, 8), np.float32))
    index.compact()
    np.testing.assert_array_equal(index[range(200)], rows)
