"""`KMeans`, beside scikit-learn's and against brute force."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import check_estimator

import fastvec as fv
from benchmarks.quality.matrices import DISTORTIONS, clusters, topic_counts
from fastvec.search.clustering import dense, rows

X, GROUPS = clusters(0, 600, 12, 5, separation=14)
LAYOUTS = [np.asarray, sp.csr_array]
# scikit-learn's own class fails these too, since repeating a row changes the random draws.
RANDOM_START = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "the start is random",
)


@pytest.fixture(autouse=True)
def _sparse_rows_stay_sparse(monkeypatch):
    monkeypatch.setattr(rows, "MIN_DENSITY", 2)


def assert_nearest(model, data):
    squares = cdist(data, model.cluster_centers_, "sqeuclidean")
    own = squares[np.arange(len(data)), model.labels_]
    np.testing.assert_allclose(own, squares.min(axis=1), rtol=1e-9)
    assert model.inertia_ == pytest.approx(own.sum(), rel=1e-6, abs=1e-300)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_checks():
    check_estimator(fv.KMeans(3, max_iter=20), expected_failed_checks=RANDOM_START)
    check_estimator(fv.KMeans(3, spherical=True), expected_failed_checks=RANDOM_START)


def test_it_has_scikit_learns_options():
    theirs = cluster.KMeans().get_params()
    assert fv.KMeans().get_params() == theirs | {"spherical": False, "n_jobs": -1}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("options", [{}, {"tol": 0}, {"tol": 0.05}, {"max_iter": 2, "n_init": 3}])
def test_random_rows_give_scikit_learns_result(rng, layout, options):
    data, weights = layout(X), rng.uniform(0, 3, len(X))
    options = {"init": "random", "n_init": 1, "random_state": 1} | options
    ours = fv.KMeans(9, **options).fit(data, sample_weight=weights)
    theirs = cluster.KMeans(9, **options).fit(X, sample_weight=weights)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert (ours.n_iter_, ours.inertia_) == (theirs.n_iter_, pytest.approx(theirs.inertia_))
    new = X[:50] * 1.1
    np.testing.assert_array_equal(ours.predict(layout(new)), theirs.predict(new))
    np.testing.assert_allclose(ours.transform(layout(new)), theirs.transform(new))
    assert ours.score(layout(new), None, weights[:50]) == pytest.approx(
        theirs.score(new, None, weights[:50])
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_weight_counts_as_repeats(rng, layout):
    counts = rng.integers(4, size=len(X))
    weighted = fv.KMeans(7, init=X[:7], tol=0).fit(layout(X), sample_weight=counts)
    repeated = fv.KMeans(7, init=X[:7], tol=0).fit(layout(X.repeat(counts, axis=0)))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-10)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", DISTORTIONS)
@pytest.mark.parametrize("k", [11, 40])
def test_labels_are_the_nearest_centres(rng, k, name, dtype):
    data = DISTORTIONS[name](X, rng).astype(dtype)
    model = fv.KMeans(k, random_state=0).fit(data)
    assert model.cluster_centers_.dtype == model.transform(data).dtype == dtype
    assert_nearest(model, data)
    np.testing.assert_array_equal(model.predict(data), model.labels_)


@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=40),
        elements=st.floats(width=32, allow_nan=False, allow_infinity=False) | st.integers(-2, 2),
    ),
    st.integers(1, 40),
)
def test_any_finite_rows_get_their_nearest_centres(data, k):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = fv.KMeans(min(k, len(data)), random_state=0).fit(data)
    distances = cdist(data, model.cluster_centers_)
    own = distances[np.arange(len(data)), model.labels_]
    # float64 holds a difference from the median to this precision.
    assert (own <= distances.min(axis=1) + 1e-14 * float(np.abs(data).max())).all()
    assert model.n_iter_ < 100


@pytest.mark.parametrize("spherical", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e-30), ("f4", 1e30), ("f8", 1e-250), ("f8", 1e140)]
)
def test_the_scale_does_not_matter(layout, dtype, scale, spherical):
    data = layout((X * scale).astype(dtype))
    model = fv.KMeans(5, n_init=4, spherical=spherical, random_state=0).fit(data)
    assert adjusted_rand_score(GROUPS, model.labels_) == 1
    np.testing.assert_array_equal(model.transform(data).argmin(axis=1), model.labels_)
    np.testing.assert_array_equal(
        [model.predict(data[[i]])[0] for i in range(9)], model.labels_[:9]
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_offset_does_not_matter(layout):
    model = fv.KMeans(5, n_init=4, random_state=0).fit(layout(X + 1e11))
    assert adjusted_rand_score(GROUPS, model.labels_) == 1
    expected = cdist(X + 1e11, model.cluster_centers_)
    np.testing.assert_allclose(model.transform(layout(X + 1e11)), expected, rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int64, bool])
def test_other_types_give_the_result_of_float64(dtype):
    data = np.asfortranarray(X.clip(0) * 9).astype(dtype)
    found, expected = (fv.KMeans(5, random_state=0).fit(x) for x in (data, data.astype(float)))
    np.testing.assert_array_equal(found.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("far", [50, 1e30])
def test_empty_clusters_are_refilled(layout, far):
    init = np.vstack([X[:2], np.full((3, 12), far)])
    model = fv.KMeans(5, init=init).fit(layout(X))
    assert np.bincount(model.labels_, minlength=5).all()
    assert_nearest(model, X)


@pytest.mark.parametrize("spherical", [False, True])
@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("layout", [*LAYOUTS, np.float32])
def test_more_clusters_than_distinct_rows(layout, init, spherical):
    model = fv.KMeans(9, init=init, n_init=1, tol=0, spherical=spherical, random_state=0)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(6\)"):
        model.fit(layout(X[:6].repeat(51, axis=0)))
    assert model.inertia_ < 1e-9
    assert model.n_iter_ < 6


@pytest.mark.parametrize("layout", LAYOUTS)
def test_spherical_clusters_go_by_direction(rng, layout):
    data = X * rng.lognormal(0, 3, (len(X), 1))
    data[0] = 0
    model = fv.KMeans(5, n_init=4, spherical=True, tol=0, random_state=0).fit(layout(data))
    units, labels = normalize(data[1:]), model.labels_[1:]
    cosines = units @ model.cluster_centers_.T
    assert adjusted_rand_score(GROUPS[1:], labels) == 1
    np.testing.assert_array_equal(labels, cosines.argmax(axis=1))
    np.testing.assert_allclose(model.cluster_centers_, normalize(np.eye(5)[labels].T @ units))
    np.testing.assert_allclose(model.transform(layout(data[1:])) ** 2, 2 - 2 * cosines)
    assert model.inertia_ == pytest.approx((2 - 2 * cosines.max(axis=1)).sum())


def test_opposite_rows_keep_a_direction():
    model = fv.KMeans(1, spherical=True).fit([[2, 0], [-2, 0]])
    assert np.abs(model.cluster_centers_).tolist() == [[1, 0]]


def test_topics_in_sparse_counts():
    counts, topics = topic_counts(0, 400, 2000, 4, length=80)
    model = fv.KMeans(4, spherical=True, n_init=3, random_state=0).fit(counts)
    assert adjusted_rand_score(topics, model.labels_) > 0.95


def test_a_nearly_full_sparse_matrix_is_clustered_as_a_dense_one(monkeypatch):
    monkeypatch.setattr(rows, "MIN_DENSITY", 0.3)
    found, expected = (fv.KMeans(9, random_state=0).fit(x) for x in (sp.coo_matrix(X), X))
    np.testing.assert_array_equal(found.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_of_zeros(layout):
    model = fv.KMeans(1).fit(layout(np.zeros((3, 2))))
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[0, 0]], 0)


def test_rows_too_wide_for_the_kernel(monkeypatch):
    monkeypatch.setattr(rows, "MAX_DIM", 11)
    assert_nearest(fv.KMeans(5, random_state=0).fit(X), X)


@pytest.mark.parametrize("k", [3, 70])
def test_threads_do_not_change_the_result(rng, monkeypatch, k):
    monkeypatch.setattr(dense, "THREAD_WORK", 1000)
    data = rng.standard_normal((20_000, 24))
    first, *others = (
        fv.KMeans(k, max_iter=15, random_state=0, n_jobs=n_jobs).fit(data) for n_jobs in (1, 2, 7)
    )
    for other in others:
        np.testing.assert_array_equal(other.cluster_centers_, first.cluster_centers_)
        assert other.inertia_ == first.inertia_


def test_a_function_gives_each_start_and_is_not_saved(tmp_path):
    starts = []

    def init(data, k, random_state):
        starts.append(data[random_state.permutation(len(data))[:k]])
        return starts[-1]

    model = fv.KMeans(5, init=init, random_state=0).fit(X)
    assert len(starts) == 10
    least = min(fv.KMeans(5, init=start).fit(X).inertia_ for start in starts)
    assert model.inertia_ == pytest.approx(least)
    for saved in model, fv.KMeans(5, init=X[:5]).fit(X):
        saved.save(tmp_path / "model.fv")
        np.testing.assert_array_equal(fv.load(tmp_path / "model.fv").predict(X), saved.labels_)


def test_an_array_is_one_start():
    with pytest.warns(RuntimeWarning, match="one run in place of n_init=3"):
        fv.KMeans(2, init=X[:2].tolist(), n_init=3).fit(X)


@pytest.mark.parametrize("spherical", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_values_that_are_not_finite(layout, spherical, value, message):
    model = fv.KMeans(2, spherical=spherical).fit(X)
    data = X.copy()
    data[301, 3] = value
    for method in model.fit, model.predict, model.score, model.transform:
        with pytest.raises(ValueError, match=message):
            method(layout(data))
    with pytest.raises(ValueError, match=message):
        model.predict(layout(data[[301]]))


@pytest.mark.parametrize(
    ("options", "data", "weights", "message"),
    [
        ({"n_clusters": 601}, X, None, "n_samples=600 should be >= n_clusters=601"),
        ({"init": "best"}, X, None, "init, unless an array or a function, must be one of"),
        ({"init": X[:3]}, X, None, r"centers \(3, 12\) does not match \(8, 12\)"),
        ({"init": lambda *_, **__: X[:8] * 1e40}, X, None, "too far from the rows"),
        ({"init": X[:8] * np.nan}, X, None, "init contains NaN"),
        ({"spherical": True}, X * 0, None, "only zeros"),
        ({}, X, np.zeros(600), "weight of zero"),
        ({}, X, -np.ones(600), "not negative"),
        ({}, X, np.ones(5), r"sample_weight has shape \(5,\)"),
        ({}, X * 1e200, None, "inertia overflows"),
    ],
)
def test_bad_input_is_refused(options, data, weights, message):
    with pytest.raises(ValueError, match=message):
        fv.KMeans(**options).fit(data, sample_weight=weights)
