"""Each metric must give the affinities that its precomputed distances give."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import sklearn.manifold
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

import fastvec as fv
from fastvec.reduce.manifold.euclidean_search import EuclideanSearch
from fastvec.reduce.manifold.metrics import METRICS, SYNONYMS, make_search

N = 60
RNG = np.random.default_rng(0)
ROWS = RNG.lognormal(size=(N + 5, 30)) * (RNG.random((N + 5, 30)) < 0.6) * RNG.uniform(1, 9, 30)
START = RNG.standard_normal((N, 2))
WEIGHTS = RNG.uniform(0.1, 3, 30)
COVARIANCE = np.cov(RNG.standard_normal((30, 100)))
SETS = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
CASES = [(metric, None) for metric in METRICS if metric != "precomputed"] + [
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 2, "w": WEIGHTS}),
    ("manhattan", {"w": WEIGHTS}),
    ("sqeuclidean", {"w": WEIGHTS}),
    ("correlation", {"w": WEIGHTS}),
    ("seuclidean", {"V": WEIGHTS}),
    ("mahalanobis", {"VI": COVARIANCE}),
    ("mahalanobis", {"V": COVARIANCE}),
]

each_layout = pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix])


def reference_distances(rows, metric, params):
    """Return SciPy's distances from all rows to the first `N`, which are the training points."""
    name = SYNONYMS.get(metric, metric).replace("manhattan", "cityblock")
    if name == "haversine":
        return haversine_distances(rows, rows[:N])
    if name == "hellinger":
        roots = np.sqrt(rows / rows.sum(axis=1, keepdims=True))
        return cdist(roots, roots[:N]) / np.sqrt(2)
    if name == "seuclidean":
        params = params or {"V": rows[:N].var(axis=0)}
    if name == "mahalanobis" and "VI" not in (params or {}):
        params = {"VI": np.linalg.inv(params["V"] if params else np.cov(rows[:N].T))}
    rows = rows != 0 if name in SETS else rows
    distances = cdist(rows, rows[:N], name, **params or {})
    np.fill_diagonal(distances, 0)
    return distances


def unmoved_map(data, **options):
    """All other points are neighbours, so ties cannot change the loss."""
    return fv.TSNE(perplexity=20, init=START, max_iter=1, learning_rate=1e-9, **options).fit(data)


@each_layout
@pytest.mark.parametrize(("metric", "params"), CASES, ids=lambda x: "".join(x or ""))
def test_a_metric_fits_places_and_is_saved(tmp_path, metric, params, layout):
    rows = RNG.random((N + 5, 2)) if metric == "haversine" else ROWS
    distances = reference_distances(rows, metric, params)
    wanted = unmoved_map(distances[:N], metric="precomputed")
    model = unmoved_map(layout(rows[:N]), metric=metric, metric_params=params)
    assert model.kl_divergence_ == pytest.approx(wanted.kl_divergence_, rel=1e-4)

    graph = model._search.find_neighbors(layout(rows[N:]), 15, 1)
    found = np.take_along_axis(distances[N:], graph.rows, axis=1)
    np.testing.assert_allclose(found, np.sort(distances[N:])[:, :15], rtol=1e-4)

    model.save(tmp_path / "map.fv")
    placed = model.transform(layout(rows[N:]))
    np.testing.assert_array_equal(fv.load(tmp_path / "map.fv").transform(layout(rows[N:])), placed)
    other_layout = scipy.sparse.csr_array if layout is np.asarray else np.asarray
    np.testing.assert_array_equal(model.transform(other_layout(rows[N:])), placed)


@pytest.mark.parametrize(
    "metric", ["l2", "minkowski", "sqeuclidean", "seuclidean", "mahalanobis", "correlation"]
)
def test_a_metric_that_reduces_to_euclidean_uses_our_search(metric):
    assert isinstance(make_search(ROWS, metric, None), EuclideanSearch)


def test_every_name_of_scikit_learns_is_known():
    names = sklearn.manifold.TSNE._parameter_constraints["metric"][0].options
    # scikit-learn lists these, but current versions of SciPy cannot compute them.
    assert names - {"kulsinski", "sokalmichener", "wminkowski"} <= set(METRICS)


def power_distance(a, b, power):
    return (
        (abs(a - b) ** power).sum() if isinstance(a, np.ndarray) else abs(a - b).power(power).sum()
    )


@each_layout
def test_a_function_gets_its_parameters_and_is_pickled_but_not_saved(tmp_path, layout):
    rows = ROWS[:21]
    options = {"perplexity": 7, "init": START[:21], "max_iter": 1}
    model = fv.TSNE(metric=power_distance, metric_params={"power": 2}, **options).fit(layout(rows))
    wanted = fv.TSNE(metric="sqeuclidean", **options).fit(rows)
    assert model.kl_divergence_ == pytest.approx(wanted.kl_divergence_, rel=1e-4)
    placed = pickle.loads(pickle.dumps(model)).transform(layout(ROWS[N:]))
    np.testing.assert_array_equal(placed, model.transform(layout(ROWS[N:])))
    with pytest.raises(ValueError, match=r"cannot save the option metric.*use pickle"):
        model.save(tmp_path / "map.fv")


@each_layout
@pytest.mark.parametrize("metric", ["correlation", "seuclidean", "mahalanobis", "jaccard"])
def test_empty_rows_and_constant_columns_give_a_map(metric, layout):
    rows = ROWS[:N].copy()
    rows[:, 3] = 0 if metric in ("correlation", "jaccard") else 2024.1
    rows[:2, 4:] = rows[:2, :3] = 0
    model = fv.SNE(metric=metric, perplexity=10, random_state=0).fit(layout(rows))
    assert np.isfinite(model.transform(layout(rows[:3]))).all()


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "correlation", "manhattan"])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_data_does_not_matter(metric, scale):
    found, wanted = (unmoved_map(s * ROWS[:N], metric=metric).kl_divergence_ for s in (scale, 1))
    assert found == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("first_own_row", [-1, 20])
def test_the_kernel_for_manhattan_and_chebyshev(kernels, rng, metric, dtype, first_own_row):
    points = rng.integers(-3, 4, (150, 7)).astype(dtype)  # Many distances tie.
    distances = cdist(points[20:95], points, metric)
    if first_own_row >= 0:
        np.fill_diagonal(distances[:, 20:], np.inf)
    search = kernels("manifold.minkowski_knn").search
    rows, found = search(points[20:95], points, 9, metric == "chebyshev", first_own_row)
    np.testing.assert_array_equal(rows, distances.argsort(kind="stable")[:, :9])
    np.testing.assert_array_equal(found, np.sort(distances)[:, :9])


def test_the_training_rows_are_copied():
    rows = ROWS[:N].copy()
    model = unmoved_map(rows, metric="manhattan")
    placed = model.transform(ROWS[N:])
    rows[:] = 0
    np.testing.assert_array_equal(model.transform(ROWS[N:]), placed)


def test_all_pairs_are_never_in_memory_at_once(rng):
    rows = rng.random((6000, 2))
    tracemalloc.start()
    try:
        fv.TSNE(metric="braycurtis", perplexity=2, max_iter=1, n_jobs=1).fit(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * len(rows) ** 2


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("taxi", None, "metric must be one of"),
        ("cosine", {"p": 3}, "has 'p', but metric='cosine' takes none"),
        ("minkowski", {"p": 0}, r"metric_params\['p'\] must be a finite number"),
        ("seuclidean", {"V": np.ones(3)}, r"must have shape \(30,\)"),
        ("seuclidean", {"V": np.zeros(30)}, "positive variances"),
        ("euclidean", {"w": -WEIGHTS}, "no negative weights"),
        ("mahalanobis", {"VI": -COVARIANCE}, "positive semi-definite"),
        ("mahalanobis", {"VI": np.nan * COVARIANCE}, "NaN or infinity"),
        (lambda a, b: np.nan, None, "gave nan for row 0 and training row 1"),
        (lambda a, b: -1, None, "finite and not negative"),
    ],
)
def test_a_bad_metric_is_named(metric, params, message):
    with pytest.raises(ValueError, match=message):
        unmoved_map(ROWS[:N], metric=metric, metric_params=params)
