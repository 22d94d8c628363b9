import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import HDBSCAN
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.neighbors import NearestNeighbors, kneighbors_graph
from sklearn.utils.estimator_checks import check_estimator

import fastvec as fv
from fastvec.io.container import write_state

DIGITS, DIGIT_LABELS = load_digits(return_X_y=True)
X, GROUPS = make_blobs(200, 8, centers=4, center_box=(5, 30), random_state=0)
NOISE = np.random.default_rng(0).random((300, 6))
each_layout = pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])


def fit(rows, y=None, **options):
    return fv.UMAP(**{"random_state": 0} | options).fit(rows, y)


def nearest(points, k):
    return KDTree(points).query(points, k + 1)[1][:, 1:]


def purity(points, labels):
    return np.mean(labels[nearest(points, 5)] == labels[:, None])


@pytest.fixture(scope="module")
def digits_map():
    return fit(DIGITS[:1500])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_checks():
    check_estimator(fv.UMAP(5, n_epochs=30))


def test_the_digits_are_mapped_as_well_as_by_umap_learn():
    """umap-learn 0.6.1 keeps 0.49 of the neighbours, and its graph's weights sum to 11,293."""
    model = fit(DIGITS)
    found, wanted = nearest(model.embedding_, 10), nearest(DIGITS, 10)
    assert (found[:, :, None] == wanted[:, None]).any(axis=2).mean() > 0.48
    assert purity(model.embedding_, DIGIT_LABELS) > 0.97
    assert model.graph_.sum() == pytest.approx(11_293, rel=1e-3)
    assert model.graph_[np.arange(len(DIGITS)), wanted[:, 0]].min() == pytest.approx(1)


@pytest.mark.parametrize("n_components", [1, 3, 10, 300])
@pytest.mark.parametrize("init", ["spectral", "pca", "random"])
def test_any_number_of_axes_from_any_start(n_components, init):
    points = fit(X, n_components=n_components, init=init, n_epochs=100).embedding_
    assert points.shape == (200, n_components)
    assert purity(points, GROUPS) > (0.8 if n_components == 1 else 0.99)


def test_a_given_start_is_kept_in_order_and_unchanged():
    start = NOISE[:200, :2].copy()
    points = fit(X, init=start, n_epochs=0).embedding_
    assert_allclose(points, 15 * (start - start.min(axis=0)) / np.ptp(start, axis=0), atol=1e-3)
    assert_array_equal(start, NOISE[:200, :2])


def test_many_components_stay_apart_and_in_their_order():
    groups = np.arange(100).repeat(20)
    rows = 50.0 * groups[:, None] + np.random.default_rng(0).normal(size=(2000, 3))
    points = fit(rows).embedding_
    assert purity(points, groups) > 0.99
    assert abs(np.corrcoef(points[:, 0], groups)[0, 1]) > 0.7


@pytest.mark.parametrize("supervised", [False, True])
def test_a_seed_gives_one_map_on_any_number_of_threads(supervised):
    rows = np.random.default_rng(0).random((12_000, 4), np.float32)
    y = rows[:, 0] > 0.5 if supervised else None
    one, *others = (fit(rows, y, n_epochs=20, n_jobs=n).embedding_ for n in (1, 2, 16))
    assert_array_equal([one, one], others)
    assert not np.array_equal(one, fit(rows, y, n_epochs=20, random_state=1).embedding_)


def test_new_points_land_in_their_class_alike_in_any_batch(digits_map):
    new = DIGITS[1500:]
    placed = digits_map.transform(new)
    found = DIGIT_LABELS[KDTree(digits_map.embedding_).query(placed)[1]]
    assert np.mean(found == DIGIT_LABELS[1500:]) > 0.9
    assert_array_equal(digits_map.transform(new[::-1])[::-1], placed)
    assert_array_equal([digits_map.transform([row])[0] for row in new[:20]], placed[:20])
    assert_array_equal(digits_map.transform(np.vstack([DIGITS[:7], *[new] * 5]))[-297:], placed)


@each_layout
@pytest.mark.parametrize(
    "metric",
    ["euclidean", "cosine", "correlation", "hellinger", "manhattan", "seuclidean", "mahalanobis"],
)
def test_a_metric_maps_places_inverts_and_is_saved(tmp_path, layout, metric):
    rows = layout(X[:180])
    model = fit(rows, metric=metric)
    assert purity(model.embedding_, GROUPS[:180]) > 0.8
    assert_allclose(model.transform(rows), model.embedding_, atol=1.0 * (metric == "correlation"))
    placed = model.transform(layout(X[180:]))
    assert_array_equal([model.transform(layout(X[[i]]))[0] for i in range(180, 200)], placed)
    restored = model.inverse_transform(placed)
    assert np.median(np.abs(restored - X[180:])) < 1.2
    model.save(tmp_path / "map.fv")
    for copy in fv.load(tmp_path / "map.fv"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.transform(layout(X[180:])), placed)
        assert_array_equal(copy.inverse_transform(placed), restored)
        assert (copy.graph_ != model.graph_).nnz == 0


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "chebyshev"])
def test_every_form_of_the_distances_gives_one_graph(metric):
    wanted = fit(NOISE, metric=metric, n_epochs=0).graph_.toarray()
    distances, indices = NearestNeighbors(metric=metric).fit(NOISE).kneighbors(NOISE, 20)
    for rows, options in [
        (cdist(NOISE, NOISE, metric), {"metric": "precomputed"}),
        (kneighbors_graph(NOISE, 14, mode="distance", metric=metric), {"metric": "precomputed"}),
        (NOISE, {"precomputed_knn": (indices, distances, None)}),
    ]:
        assert_allclose(fit(rows, n_epochs=0, **options).graph_.toarray(), wanted, atol=1e-3)


def test_precomputed_distances_place_points_and_have_no_inverse():
    model = fit(cdist(X[:180], X[:180]), metric="precomputed")
    placed = model.transform(cdist(X[180:], X[:180]))
    assert_array_equal(GROUPS[KDTree(model.embedding_).query(placed)[1]], GROUPS[180:])
    with pytest.raises(ValueError, match="no rows to go back to"):
        model.inverse_transform(placed)


def test_a_function_as_the_metric():
    model = fit(X[:60], metric=lambda a, b, p: (abs(a - b) ** p).sum(), metric_kwds={"p": 1})
    assert abs(model.graph_ - fit(X[:60], metric="manhattan").graph_).max() < 1e-4


def test_labels_draw_classes_apart_by_their_weight():
    labels = np.arange(300) % 3
    scores = [purity(fit(NOISE, labels, target_weight=w).embedding_, labels) for w in (0, 0.5, 1)]
    assert purity(fit(NOISE).embedding_, labels) < 0.4 < scores[0] < scores[1]
    assert min(scores[1:]) > 0.9


def test_labels_of_any_type_may_be_missing():
    codes = np.arange(300) % 4 - 1
    wanted = fit(NOISE, codes, n_epochs=9).embedding_
    names = np.array(["a", "b", "c", None])[codes]
    for labels in (
        names,
        [name or np.nan for name in names],
        pd.Series(names, dtype="string"),
        pd.Categorical(names),
        np.where(codes < 0, np.nan, codes),
        codes.astype(str)[:, None],
    ):
        assert_array_equal(fit(NOISE, labels, n_epochs=9).embedding_, wanted)


def test_a_numeric_target_orders_the_map(rng):
    target = rng.random(300)

    def roughness(model):
        return np.abs(target[nearest(model.embedding_, 5)] - target[:, None]).mean()

    assert roughness(fit(NOISE, target, target_metric="l2")) < roughness(fit(NOISE)) / 3


def test_min_dist_spread_and_repulsion_set_the_gaps():
    def gap(**options):
        points = fit(NOISE, **options).embedding_
        return np.median(KDTree(points).query(points, 2)[0][:, 1])

    assert gap(min_dist=0) < gap() < gap(min_dist=0.8)
    assert gap(negative_sample_rate=1) < gap() < gap(repulsion_strength=4)
    assert gap(min_dist=1, spread=10) == pytest.approx(10 * gap(), rel=0.5)
    assert gap(a=1.577, b=0.895, min_dist=0.8) == pytest.approx(gap(), rel=0.15)


@each_layout
@pytest.mark.parametrize("unique", [False, True])
def test_equal_rows_share_a_place(layout, unique):
    copies = np.r_[np.arange(200), [0] * 60, [1] * 40, 2, 3]
    model = fit(layout(X[copies]), unique=unique)
    assert_array_equal(model.embedding_, model.embedding_[copies])
    assert_array_equal(model.transform(layout(X[copies])), model.embedding_)
    assert purity(model.embedding_[:200], GROUPS) > 0.97
    assert model.graph_.shape == (302, 302)
    assert (model.graph_[200:].nnz == 0) == unique


def test_a_few_rows_repeated_many_times_stay_apart():
    points = fit(X[:4].repeat(50, axis=0)).embedding_
    assert pdist(points[::50]).min() > 1


@each_layout
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
@pytest.mark.parametrize("value", [0, 1])
def test_constant_rows_get_one_place(layout, metric, value):
    model = fit(layout(np.full((50, 3), float(value))), metric=metric)
    assert np.ptp(model.embedding_, axis=0).tolist() == [0, 0]
    assert np.isfinite(model.transform(layout([[1.0, 2, 0]]))).all()


@pytest.mark.parametrize("n_rows", [2, 3, 14])
@pytest.mark.parametrize("n_components", [2, 5])
def test_few_points_lower_the_neighbourhood_with_a_warning(n_rows, n_components):
    with pytest.warns(UserWarning, match=f"15, and is lowered to the {n_rows} points"):
        model = fit(X[:n_rows], n_components=n_components)
    assert 0 < pdist(model.embedding_).min() < 50
    assert np.isfinite(model.inverse_transform(model.transform(X[20:25]))).all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_size_of_the_values_does_not_matter(scale, metric):
    model = fit(X * scale, metric=metric)
    assert purity(model.embedding_, GROUPS) == 1
    assert np.median(np.abs(model.inverse_transform(model.embedding_) / scale - X)) < 1


@pytest.mark.parametrize(
    "options",
    [
        {"n_neighbors": 2},
        {"n_neighbors": 200},
        {"set_op_mix_ratio": 0},
        {"set_op_mix_ratio": 0, "local_connectivity": 0, "n_neighbors": 2},
        {"local_connectivity": 99},
        {"negative_sample_rate": 0},
        {"learning_rate": 1000},
        {"a": 1e15, "b": 100},
        {"min_dist": 1e-3, "spread": 1e-3},
        {"min_dist": 1000, "spread": 1000},
        {"n_epochs": 1},
        {"target_weight": 1},
        {"target_weight": 0, "target_metric": "l1", "target_n_neighbors": 999},
    ],
    ids=str,
)
def test_options_at_their_limits_give_a_finite_map_that_loads(tmp_path, options):
    for y in None, np.arange(200):
        fit(X, y, **options).save(tmp_path / "map.fv")
        model = fv.load(tmp_path / "map.fv")
        assert np.isfinite(model.transform(X + 0.1)).all()


ROWS_OF_INDICES = (np.arange(200)[:, None] + np.arange(3)) % 200


@pytest.mark.parametrize(
    ("rows", "y", "options", "message"),
    [
        (X[:1], None, {}, "minimum of 2"),
        (X * np.nan, None, {}, "NaN"),
        (X * np.inf, None, {}, "infinity"),
        (X, GROUPS[:9], {}, "an entry for each of 200 rows"),
        (X, X, {}, "labels take one"),
        (X, X * np.nan, {"target_metric": "l2"}, "y contains NaN"),
        (X * 0, None, {"unique": True}, "all rows are equal"),
        (-X, None, {"metric": "hellinger"}, "without negative values"),
        (X.astype("f4") * 9e36, None, {"metric": "l1", "n_neighbors": 99}, "overflow float32"),
        (X, None, {"metric": "precomputed"}, "must be square"),
        (X, None, {"metric": "precomputed", "unique": True}, "needs the rows"),
        (scipy.sparse.eye(20), None, {"metric": "precomputed"}, "row 0 of the graph has 0"),
        (X, None, {"metric_kwds": {"p": 3}}, "metric_kwds has 'p'"),
        (X, None, {"init": X}, r"init must have shape \(200, 2\)"),
        (X, None, {"min_dist": 2}, "min_dist, which spread limits"),
        (X, None, {"n_neighbors": 1}, "n_neighbors must be at least 2"),
        (X, None, {"densmap": True}, "no densMAP"),
        (X, None, {"output_metric": "haversine"}, "output_metric must be"),
        (X, None, {"precomputed_knn": (ROWS_OF_INDICES, X)}, "two arrays of shape"),
        (X, None, {"precomputed_knn": (ROWS_OF_INDICES + 1, X[:, :3])}, "from -1 to 199"),
        (X, None, {"precomputed_knn": (ROWS_OF_INDICES // 2, X[:, :3])}, "repeat a neighbour"),
        (X, None, {"precomputed_knn": (ROWS_OF_INDICES, X[:, :3] * np.nan)}, "hold NaN"),
    ],
)
def test_bad_input_is_refused_by_its_cause(rows, y, options, message):
    with pytest.raises(ValueError, match=message):
        fit(rows, y, **options)


@pytest.mark.parametrize(
    "change",
    [
        {"_n_neighbors": 201},
        {"_a": -1.0},
        {"_lost": None},
        {"_lost": X},
        {"_graph": np.eye(200)},
        {"_graph_rows": np.arange(1, 201)},
    ],
    ids="".join,
)
def test_a_damaged_file_is_refused(tmp_path, change):
    state = fit(X, metric="cosine", n_epochs=1)._state()
    state["fitted"] |= change
    write_state(tmp_path / "map.fv", "UMAP", state)
    with pytest.raises(ValueError, match=r"cannot load .* its "):
        fv.load(tmp_path / "map.fv")


def test_a_new_fit_replaces_the_graph():
    model = fit(X, n_epochs=1)
    assert model.graph_.shape == (200, 200)
    assert model.fit(NOISE).graph_.shape == (300, 300)


def test_bertopics_steps_find_the_topics(rng):
    """BERTopic makes this model, fits with `y`, transforms the same rows, and clusters them."""
    topics = np.arange(600) % 6
    words = 30 * topics[:, None] + rng.integers(30, size=(600, 20))
    words[:, :8] = rng.integers(180, size=(600, 8))
    texts = [" ".join(f"w{word}" for word in text) for text in words]
    embeddings = fv.TruncatedSVD(40).fit_transform(fv.TfidfVectorizer().fit_transform(texts))
    model = fv.UMAP(
        n_neighbors=15,
        n_components=5,
        min_dist=0.0,
        metric="cosine",
        low_memory=False,
        random_state=42,
    )
    reduced = model.fit(embeddings, y=None).transform(embeddings)
    assert_array_equal(reduced, model.embedding_)
    assert adjusted_rand_score(topics, HDBSCAN(10, copy=True).fit_predict(reduced)) > 0.95


def test_scanpys_steps_separate_the_cell_types(rng):
    """scanpy takes logarithms of counts, then PCA, then a sparse graph of distances."""
    types = np.arange(400) % 4
    counts = rng.poisson(rng.gamma(1, 1, (4, 100))[types])
    scores = fv.PCA(20).fit_transform(np.log1p(100 * counts / counts.sum(axis=1, keepdims=True)))
    distances = kneighbors_graph(scores, 14, mode="distance")
    points = fit(distances, metric="precomputed", min_dist=0.5).embedding_
    assert silhouette_score(points, types) > 0.7


def test_vectors_are_reduced(vectors):
    reduced = vectors.reduce(fv.UMAP(metric="cosine", random_state=0))
    assert_array_equal(reduced.matrix, fit(vectors, metric="cosine").embedding_)


def test_points_in_distant_clusters_land_alike_in_any_batch(rng):
    rows = rng.standard_normal((360, 4)) + 1e7 * rng.standard_normal((3, 4))[np.arange(360) % 3]
    model = fit(rows[:300])
    assert_array_equal(
        [model.transform([row])[0] for row in rows[300:]], model.transform(rows[300:])
    )
