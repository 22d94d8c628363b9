import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import sklearn
from sklearn.covariance import OAS
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fastvec as fv
from benchmarks.quality.linear import short_texts, words
from fastvec.linalg.covariance import CovarianceEigen
from fastvec.reduce.linear.shrinkage import HeldOutRows, LeaveOneOut

LDA = fv.LinearDiscriminantAnalysis
WINE = load_wine(return_X_y=True)
SAME_DIVISOR = pytest.mark.skipif(
    tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9),
    reason="older versions divide the scatter by n - classes",
)


@SAME_DIVISOR
@pytest.mark.parametrize("load", [load_wine, load_digits, load_breast_cancer])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-6), (np.float32, 2e-3)])
def test_it_agrees_with_scikit_learn(load, dtype, error):
    X, y = load(return_X_y=True)
    ours, theirs = LDA().fit(X.astype(dtype), y), LinearDiscriminantAnalysis().fit(X, y)
    np.testing.assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=error)
    for method in "decision_function", "predict_proba", "predict":
        np.testing.assert_allclose(
            getattr(ours, method)(X), getattr(theirs, method)(X), error, error
        )
    for name in "coef_", "intercept_", "means_", "xbar_", "priors_", "explained_variance_ratio_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), error, error)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"priors": [0.1, 0.2, 0.7]}, marks=SAME_DIVISOR),
        {"solver": "eigen", "priors": [0.1, 0.2, 0.7]},
        {"solver": "lsqr", "shrinkage": 0.3},
        {"solver": "lsqr", "shrinkage": "auto"},
        {"solver": "eigen", "covariance_estimator": OAS()},
    ],
    ids=str,
)
def test_options_agree_with_scikit_learn(options):
    ours, theirs = LDA(**options).fit(*WINE), LinearDiscriminantAnalysis(**options).fit(*WINE)
    np.testing.assert_allclose(
        ours.predict_proba(WINE[0]), theirs.predict_proba(WINE[0]), atol=1e-8
    )
    if "solver" in options:
        np.testing.assert_allclose(ours.covariance_, theirs.covariance_)


@pytest.mark.parametrize("solver", ["svd", "eigen", "lsqr"])
@pytest.mark.parametrize("shrinkage", [None, 0, 0.5, 1, "auto"])
def test_three_classes_give_two_components(solver, shrinkage, rng):
    X, y = rng.standard_normal((40, 20)), np.arange(40) % 3
    model = LDA(solver=solver, shrinkage=shrinkage)
    assert model.fit_transform(X, y).shape == (40, 2)
    ratios = model.explained_variance_ratio_
    assert (len(ratios), ratios.min() >= 0, ratios.sum()) == (2, True, pytest.approx(1))
    with pytest.raises(ValueError, match="at most 2"):
        model.set_params(n_components=5).fit(X, y)


def test_a_feature_that_is_constant_in_each_class_separates_them(rng):
    y = np.arange(200) % 2
    X = np.column_stack([y * 1e-3, rng.standard_normal((200, 3))])
    assert LDA().fit(X, y).score(X, y) == 1
    assert LDA().fit(X[:, :1], y).score(X[:, :1], y) == 1


def test_more_features_than_rows(rng):
    y = np.arange(1040) % 4
    X = 0.4 * rng.standard_normal((4, 300))[y] + rng.standard_normal((1040, 300))
    assert LDA().fit(X[:40], y[:40]).score(X[40:], y[40:]) > 0.95
    for shrinkage in None, 0, 0.2:
        thin, square = (
            LDA(shrinkage=shrinkage, store_covariance=store).fit(X[:40], y[:40]).transform(X)
            for store in (False, True)
        )
        np.testing.assert_allclose(thin, square, atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_noise", [0, 100])
def test_a_flag_for_a_rare_class_leaves_the_other_directions_alone(dtype, n_noise, rng):
    y = np.arange(2000) % 2
    y[::25] = 2
    level, noise = rng.standard_normal((2, 2000))
    other = level + 0.002 * (noise + 4 * (y == 1))
    X = np.column_stack([level, other, y == 2, rng.standard_normal((2000, n_noise))]).astype(dtype)
    predicted = LDA().fit(X[:1000], y[:1000]).predict(X[1000:])
    assert (predicted == y[1000:]).mean() > 0.96
    assert ((predicted == 2) == (y[1000:] == 2)).all()


def test_faint_differences_beside_large_factors_with_few_rows(rng):
    y = np.arange(1060) % 2
    faint = 0.5 * rng.standard_normal((2, 200))[y] + rng.standard_normal((1060, 200))
    X = 0.002 * faint + rng.standard_normal((1060, 5)) @ rng.standard_normal((5, 200)) / 3
    assert LDA().fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.99


def test_repeated_rows_do_not_count_as_evidence(rng):
    y = np.arange(1095) % 2
    X = 0.4 * rng.standard_normal((2, 100))[y] + rng.standard_normal((1095, 100))
    assert LDA().fit(np.tile(X[:95], (3, 1)), np.tile(y[:95], 3)).score(X[95:], y[95:]) > 0.95


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("make", "n", "size"), [(short_texts, 200, 10), (words, 100, 100)])
def test_the_default_is_near_the_best_fixed_shrinkage_on_text(layout, make, n, size):
    X, y = make(n, size, seed=0)
    default, *fixed = (
        LDA(shrinkage=amount).fit(layout(X[:n]), y[:n]).score(X[n:], y[n:])
        for amount in (None, 0.1, 0.5, 0.9)
    )
    assert default > max(fixed) - 0.03


@pytest.mark.parametrize("d", [5, 40])
def test_leave_one_out_margins_are_those_of_fits_without_the_row_and_its_copies(d, rng):
    X, y = random_classes(rng, 24, d, 3)
    X, y = np.vstack([X, X[:4]]), np.append(y, y[:4])
    counts = np.bincount(y)
    priors = counts / len(y)

    def moments(X, y):
        means = np.array([X[y == label].mean(axis=0) for label in range(3)])
        return means, (X - means[y]).T @ (X - means[y]) / counts.sum()

    means, covariance = moments(X, y)
    values, vectors = np.linalg.eigh(covariance)
    values[values < 1e-9] = 0
    basis = CovarianceEigen(np.ones(d), values, vectors)
    judge = LeaveOneOut(
        HeldOutRows.sample(X, y, priors), basis, means, means @ vectors, counts, priors
    )
    expected = []
    for row, label in zip(X, y, strict=True):
        is_kept = (row != X).any(axis=1)
        means, covariance = moments(X[is_kept], y[is_kept])
        precision = np.linalg.inv(0.7 * covariance + 0.3 * np.eye(d))
        scores = np.log(priors) - ((row - means) @ precision * (row - means)).sum(axis=1) / 2
        gaps = np.delete(means - means[label], label, axis=0)
        log_odds = np.delete(scores[label] - scores, label)
        expected.append((log_odds / (gaps @ precision * gaps).sum(axis=1)).min().clip(-3, 3))
    np.testing.assert_allclose(judge._margins(0.3, 0.7 * values + 0.3), expected, atol=1e-8)


def test_a_dask_array_gets_the_same_shrinkage(rng):
    X, y = random_classes(rng, 30, 50, 3)
    lazy = pytest.importorskip("dask.array").from_array(X, (10, -1))
    np.testing.assert_allclose(LDA().fit(lazy, y).coef_, LDA().fit(X, y).coef_, atol=1e-8)


def test_the_gap_between_two_unix_times_tells_the_class(rng):
    y = np.arange(1000) % 2
    start = 1.7e9 + rng.uniform(0, 3e7, 1000)
    X = np.column_stack([start, start + 60 * (rng.standard_normal(1000) + 5 * y)])
    assert LDA().fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.98


def test_a_repeated_feature_changes_nothing():
    X, y = WINE
    wider = np.column_stack([X, X[:, 0] + X[:, 1]]).astype(np.float32)
    expected = LDA().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(LDA().fit(wider, y).predict_proba(wider), expected, atol=1e-4)


@pytest.mark.parametrize(
    "labels", [np.array(["red", "rosé", "white"]), np.array(["a", "b", "c"], object)]
)
def test_labels_survive_a_file(labels, tmp_path):
    LDA(priors=np.array([0.3, 0.3, 0.4])).fit(WINE[0], labels[WINE[1]]).save(tmp_path / "lda.fv")
    assert fv.load(tmp_path / "lda.fv").predict(WINE[0]).tolist() == labels[WINE[1]].tolist()


@pytest.mark.parametrize("priors", [[0.5, 0.5], [-1, 1, 1], [0, 0, 0], [np.nan, 1, 1]])
def test_bad_priors(priors):
    with pytest.raises(ValueError, match="priors must be 3"):
        LDA(priors=priors).fit(*WINE)


def random_classes(rng, n, d, n_classes):
    y = rng.permutation(n) % n_classes
    X = rng.standard_normal((n_classes, d))[y] + rng.standard_normal((n, d))
    return X @ rng.standard_normal((d, d)) + 3, y


@SAME_DIVISOR
@pytest.mark.parametrize("solver", ["svd", "eigen"])
@pytest.mark.parametrize("data", ["iris", "wine", (60, 5, 2), (300, 4, 9), (400, 30, 5)], ids=str)
def test_discriminants_have_scikit_learns_signs(solver, data, rng):
    named = {"iris": load_iris(return_X_y=True), "wine": WINE}
    X, y = named[data] if data in named else random_classes(rng, *data)
    ours = LDA(solver).fit(X, y)
    theirs = LinearDiscriminantAnalysis(solver).fit(X, y)
    assert ours.scalings_.shape == theirs.scalings_.shape
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-6)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_the_stored_covariance_is_weighted_by_the_priors(is_lazy):
    X, y = WINE
    options = {"priors": [0.1, 0.2, 0.7], "store_covariance": True}
    given = pytest.importorskip("dask.array").from_array(X, (50, -1)) if is_lazy else X
    expected = LinearDiscriminantAnalysis(**options).fit(X, y).covariance_
    np.testing.assert_allclose(LDA(**options).fit(given, y).covariance_, expected)


def test_the_stored_covariance_leaves_out_a_shrinkage_that_was_not_asked_for(rng):
    X, y = random_classes(rng, 20, 50, 3)
    expected = LinearDiscriminantAnalysis(store_covariance=True).fit(X, y).covariance_
    np.testing.assert_allclose(LDA(store_covariance=True).fit(X, y).covariance_, expected)


@pytest.mark.parametrize("solver", ["lsqr", "eigen"])
def test_float32_probabilities_far_from_the_origin_survive_a_file(solver, rng, tmp_path):
    y = np.arange(300) % 3
    X = (np.eye(3)[y] + rng.standard_normal((300, 3)) + 10_000).astype(np.float32)
    model = LDA(solver).fit(X, y)
    model.save(tmp_path / "lda.fv")
    loaded = fv.load(tmp_path / "lda.fv")
    expected = LDA().fit(X.astype(float), y).predict_proba(X.astype(float))
    np.testing.assert_allclose(loaded.predict_proba(X), expected, atol=1e-4)
    np.testing.assert_array_equal(loaded.transform(X), model.transform(X))


def test_a_number_of_components_in_the_solvers_place_is_explained():
    with pytest.raises(TypeError, match="pass n_components=2"):
        LDA(2).fit(*WINE)


@pytest.mark.parametrize("shape", [(60, 400), (3000, 150)], ids=["wide", "tall"])
@pytest.mark.parametrize("density", [0.01, 0.2])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shrinkage": 0},
        {"shrinkage": 0.3},
        {"solver": "lsqr", "shrinkage": "auto"},
        {"solver": "lsqr", "covariance_estimator": OAS()},
    ],
    ids=str,
)
def test_sparse_rows_give_what_dense_ones_do(shape, density, n_classes, options, rng):
    X = rng.random(shape) * (rng.random(shape) < density)
    y = np.arange(len(X)) % n_classes
    X[:, 0] = 1e6 + rng.random(len(X))
    X[:, 1] = 0.1 * (y == 1)
    sparse = scipy.sparse.csr_array(X)
    expected = LDA(**options).fit(X, y)
    model = LDA(**options).fit(sparse, y)
    np.testing.assert_allclose(model.predict_proba(sparse), expected.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(abs(model.transform(sparse)), abs(expected.transform(X)), atol=1e-5)


def test_wide_sparse_rows_are_not_filled_in(rng):
    y = np.arange(300) % 3
    words = rng.integers(20_000, size=(300, 30))
    words[:, :5] = 20 * y[:, None] + rng.integers(20, size=(300, 5))
    X = scipy.sparse.csr_array((np.ones(9000), words.ravel(), 30 * np.arange(301)), (300, 20_000))
    model = LDA()
    tracemalloc.start()
    accuracy = model.fit(X[:240], y[:240]).score(X[240:], y[240:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy > 0.95
    assert peak < 240 * 20_000 * 8 / 4
