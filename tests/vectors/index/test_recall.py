"""An approximate index delivers its recall, on queries that it has not seen."""

import numpy as np
import pytest

import fastvec as fv
from tests.helpers import run_python

pytestmark = pytest.mark.usefixtures("always_probes")
N_ROWS = 12_000
TOLERANCE = 0.015  # Both the index's sample and the test's have a random error.


def build(matrix, **options):
    index = fv.Index(matrix.shape[1], **options)
    index.add(range(len(matrix)), matrix)
    return index


def recall_of(index, queries, k=10, **options):
    """Return the share of results that score as well as the true k-th."""
    found = index.search(queries, k, **options)
    true = index.to_vectors().to_index(metric=index.metric).search(queries, k, **options)
    assert [len(set(keys)) for keys in found.keys] == [len(keys) for keys in true.keys]
    sign = -1 if index.metric == "euclidean" else 1
    worst = true.scores[:, -1:]
    return np.mean(sign * found.scores >= sign * worst - 1e-6 * abs(worst))


@pytest.mark.parametrize("metric", ["cosine", "dot", "euclidean"])
@pytest.mark.parametrize(("recall", "dim"), [(0.8, 24), (0.95, 100), (0.99, 24)])
def test_recall_holds_for_any_k_and_filter(clustered, rng, metric, recall, dim):
    matrix, _ = clustered(N_ROWS, dim)
    index = build(matrix, metric=metric, recall=recall)
    queries, _ = clustered(1000, dim)
    assert recall - TOLERANCE < recall_of(index, queries) < 1  # It does take the shortcut.
    for k in (1, 100):
        assert recall_of(index, queries, k) > recall - 2 * TOLERANCE
    for share in (0.5, 0.05, 0.001):
        assert recall_of(index, queries, among=rng.random(N_ROWS) < share) > recall - TOLERANCE


@pytest.mark.parametrize("is_inside", [True, False])
@pytest.mark.parametrize("n_clusters", [3, 45])
def test_recall_holds_when_a_filter_follows_the_clusters(clustered, is_inside, n_clusters):
    matrix, clusters = clustered(N_ROWS)
    queries, own_clusters = clustered(8000)
    queries = queries[(own_clusters < n_clusters) == is_inside][:500]
    index = build(matrix, recall=0.95)
    assert recall_of(index, queries, among=clusters < n_clusters) > 0.95 - TOLERANCE


def test_recall_holds_after_changes_drift_and_saving(clustered, rng, tmp_path):
    matrix, clusters = clustered(N_ROWS)
    index = build(matrix, recall=0.95)
    index.remove(np.flatnonzero(clusters < 12))
    queries, own_clusters = clustered(800)
    assert recall_of(index, queries[own_clusters < 12]) > 0.95 - 2 * TOLERANCE
    queries = queries[own_clusters >= 12]
    index.save(tmp_path / "index.fv")
    loaded = fv.Index.load(tmp_path / "index.fv")
    assert loaded._snapshot.segments[0].ivf.n_holes == (clusters < 12).sum()
    assert recall_of(loaded, queries) > 0.95 - TOLERANCE
    for keys in np.array_split(rng.permutation(N_ROWS)[: N_ROWS // 2], 12):
        loaded.add(keys, clustered(len(keys))[0][:, ::-1] + 1)
    assert recall_of(loaded, np.concatenate([queries, queries[:, ::-1] + 1])) > 0.95 - TOLERANCE


@pytest.mark.parametrize("is_early", [True, False])
def test_a_sample_calibrates_for_queries_of_another_kind(clustered, rng, tmp_path, is_early):
    matrix, _ = clustered(N_ROWS, 100)
    sample, queries = rng.standard_normal((2, 800, 100))
    index = build(matrix[: 10 if is_early else None], recall=0.95)
    index.calibrate(sample)
    if is_early:
        assert recall_of(build(matrix, recall=0.95), queries) < 0.9
        index.save(tmp_path / "index.fv")
        index = fv.load(tmp_path / "index.fv")
        index.add(range(N_ROWS), matrix)
    assert recall_of(index, queries) > 0.95 - TOLERANCE


ODD_DATA = {
    "tiny": lambda rows, rng: rows * np.float32(1e-15),
    "huge": lambda rows, rng: rows * np.float32(1e14),
    "far from the origin": lambda rows, rng: rows + 100,
    "one column": lambda rows, rng: rows[:, :1],
    "two columns": lambda rows, rng: rows[:, :2],
    "one wide column": lambda rows, rng: rows * np.where(np.arange(24), 1, 1000),
    "outliers": lambda rows, rng: rows * np.where(rng.random((len(rows), 1)) < 0.002, 1e9, 1),
    "varied lengths": lambda rows, rng: rows * rng.lognormal(0, 2, (len(rows), 1)),
    "half zeros": lambda rows, rng: rows * rng.integers(2, size=(len(rows), 1)),
    "all zeros": lambda rows, rng: rows * 0,
    "all equal": lambda rows, rng: rows * 0 + 1,
    "repeats": lambda rows, rng: rows[rng.integers(100, size=len(rows))],
    "bits": lambda rows, rng: rows > 0,
}


@pytest.mark.parametrize("metric", ["cosine", "dot", "euclidean"])
@pytest.mark.parametrize("name", ODD_DATA)
def test_recall_holds_on_odd_data(clustered, rng, name, metric):
    rows = ODD_DATA[name](clustered(5400)[0], rng).astype(np.float32)
    assert recall_of(build(rows[400:], metric=metric, recall=0.9), rows[:400]) > 0.9 - 2 * TOLERANCE


@pytest.mark.parametrize("storage", ["float16", "int8", "int4", "pq"])
def test_recall_holds_on_compressed_rows(clustered, storage):
    index = build(clustered(6000)[0], recall=0.9, storage=storage)
    assert 0.9 - TOLERANCE < recall_of(index, clustered(600)[0]) < 1


def test_results_depend_on_neither_threads_nor_the_batch(clustered):
    matrix, queries = clustered(6000)[0], clustered(50)[0]
    one, three = fv.Index(24, recall=0.8), fv.Index(24, recall=0.8)
    one.add(range(6000), matrix, n_jobs=1)
    three.add(range(6000), matrix, n_jobs=3)
    assert [one.search(query).keys[0] for query in queries] == three.search(queries, n_jobs=3).keys


def test_exclusions_leave_k_results(clustered):
    index = build(clustered(6000)[0], recall=0.95)
    nearest = index.to_vectors().search(range(300), 40).keys
    assert recall_of(index, range(300), exclude=nearest) > 0.95 - TOLERANCE


def test_near_duplicates_are_found(clustered, rng):
    matrix, _ = clustered(6000)
    matrix[3000:3200] = matrix[:200] + 0.02 * rng.standard_normal((200, 24))
    pairs = build(matrix, recall=0.9).duplicates(0.99)
    assert sorted(pair[:2] for pair in pairs) == [(row, 3000 + row) for row in range(200)]


def test_a_saved_index_is_served_and_changed_with_numpy_alone(clustered, tmp_path):
    build(clustered(6000)[0], recall=0.9).save(tmp_path / "index.fv")
    code = f"""
import sys, fastvec as fv
index = fv.load({str(tmp_path / "index.fv")!r})
index.add(-1, index[5] * 2)
index.remove(5)
print(index.search(-1, 1).keys, sorted({{"scipy", "sklearn", "threadpoolctl"}} & set(sys.modules)))
"""
    assert run_python(code).strip() == "[[-1]] []"


def test_a_saved_index_has_no_centroid_of_an_emptied_cell(clustered):
    index = build(clustered(6000)[0], recall=0.9)
    cells = index._snapshot.segments[0].ivf.cells
    index.remove(np.unique(cells.rows.ravel()[: cells.sizes[0]]))
    saved = index._state()["segments"]["0"]["ivf"]["cells"]
    assert saved["centroids"][0, :, :2].any(axis=(0, 2)).tolist() == [False, True]


@pytest.mark.parametrize("value", [2.0**-24, 65504.0, 2.0**-25, 1 + 2.0**-11, 65536.0])
def test_rows_are_narrowed_to_float16_only_if_no_value_changes(clustered, value):
    matrix = np.rint(clustered(20_000)[0] * 20)
    matrix[-1, -1] = value
    index = build(matrix, recall=0.9)
    np.testing.assert_array_equal(index[range(20_000)], matrix)
    is_narrow = index._snapshot.segments[0].storage.name == "float16"
    assert is_narrow == (value in (2.0**-24, 65504.0))


def test_recall_holds_with_two_bit_codes(rng):
    rows = rng.standard_normal((6600, 12)) @ rng.standard_normal((12, 200))
    rows += 4 * rng.standard_normal(rows.shape)
    index = build(rows[600:], recall=0.9)
    ivf = index._snapshot.segments[0].ivf
    assert ivf.axes.width == 16 * (ivf.cells.blocks.shape[1] - 1)
    assert 0.9 - TOLERANCE < recall_of(index, rows[:600]) < 1
