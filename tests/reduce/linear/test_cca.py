import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from sklearn import cross_decomposition

import fastvec as fv


@pytest.fixture
def views(rng):
    shared = rng.standard_normal((400, 3)) * [3, 1, 0.5]
    return [
        (shared @ rng.standard_normal((3, d)) + rng.standard_normal((400, d)))
        * rng.uniform(1, 9, d)
        + 5
        for d in (7, 5)
    ]


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_agrees_with_scikit_learn(views, scale, dtype):
    ours = fv.CCA(3, scale=scale)
    theirs = cross_decomposition.CCA(3, scale=scale, tol=1e-16, max_iter=5000)
    scores = ours.fit_transform(*(view.astype(dtype) for view in views))
    np.testing.assert_allclose(scores, theirs.fit_transform(*views), atol=1e-3)
    names = [f"{v}_{name}_" for v in "xy" for name in ("weights", "loadings", "rotations")]
    for name in [*names, "coef_", "intercept_"]:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3)
    np.testing.assert_allclose(ours.predict(views[0]), theirs.predict(views[0]), atol=1e-2)
    for found, expected in zip(
        *(m.inverse_transform(*scores) for m in (ours, theirs)), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-2)


def test_each_pair_correlates_only_with_itself(views):
    model = fv.CCA(5)
    found = np.corrcoef(*model.fit_transform(*views), rowvar=False)
    angles = scipy.linalg.subspace_angles(*(view - view.mean(axis=0) for view in views))
    np.testing.assert_allclose(model.correlations_, np.cos(angles)[::-1])
    cross = np.diag(model.correlations_)
    np.testing.assert_allclose(found, np.block([[np.eye(5), cross], [cross, np.eye(5)]]), atol=1e-9)


@pytest.mark.parametrize("n", [400, 6])
def test_a_ridge_follows_the_closed_form(views, n):
    X, y = (view[:n] for view in views)
    matrix = np.cov(X.T, y.T) + 2 * np.eye(12)
    pulled = matrix[:7, 7:] @ np.linalg.solve(matrix[7:, 7:], matrix[7:, :7])
    expected = scipy.linalg.eigh(pulled, matrix[:7, :7])[1][:, -1]
    found = fv.CCA(2, scale=False, ridge=2).fit(X, y).x_rotations_[:, 0]
    assert abs(found @ expected) == pytest.approx(np.linalg.norm(expected))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pairs_past_the_rank_are_zero(views, dtype):
    X, y = views[0], views[1][:, :2]
    wider = np.column_stack([y, y.sum(axis=1), np.full(400, 0.1)]).astype(dtype)
    model = fv.CCA(4).fit(X.astype(dtype), wider)
    np.testing.assert_allclose(model.correlations_, [*fv.CCA().fit(X, y).correlations_, 0, 0], 1e-4)
    assert not model.transform(X)[:, 2:].any()


def test_each_view_keeps_the_digits_of_its_own_type(views):
    X, y = views
    scores = fv.CCA().fit_transform(X.astype(np.float32), y + 1_700_000_050)
    np.testing.assert_allclose(scores, fv.CCA().fit_transform(X, y), atol=1e-4)
    dependent = np.column_stack([y[:, :2], y[:, :2].sum(axis=1)]).astype(np.float32)
    assert fv.CCA(3).fit(X, dependent).correlations_[2] == 0


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_signal_in_the_gap_between_two_unix_times(is_lazy, rng):
    start, y = 1.7e9 + rng.uniform(0, 3e7, 500), rng.standard_normal((500, 2))
    X = np.column_stack([start, start + 0.1 * y[:, 0], rng.standard_normal(500)])
    given = pytest.importorskip("dask.array").from_array(X, (200, -1)) if is_lazy else X
    scores = fv.CCA(1).fit(given, y).transform(X)
    assert abs(np.corrcoef(scores[:, 0], y[:, 0])[0, 1]) > 0.999


def test_views_that_do_not_match(views):
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        fv.CCA().fit(views[0], views[1][1:])
    with pytest.raises(ValueError, match="y has 7 columns"):
        fv.CCA().fit(*views).transform(views[0], views[0])


def test_views_of_different_types_lose_no_digits(rng):
    X, noise = rng.standard_normal((2000, 3)), rng.standard_normal((2, 2000))
    far = (X / 2 + 1e6 + 0.03).astype(np.float32)
    predicted = fv.CCA(3).fit(X, far).predict(X)
    np.testing.assert_allclose(predicted.mean(axis=0), far.mean(axis=0, dtype=float), rtol=1e-12)

    close = np.column_stack([noise[0], 1.7 * noise[0] + 3e-7 * X[:, 0], X[:, 1] + noise[1]])
    model = fv.CCA(2).fit(X.astype(np.float32), close)
    x_scores, y_scores = model.transform(X.astype(np.float32), close)
    found = np.corrcoef(x_scores[:, 0], y_scores[:, 0])[0, 1]
    assert found == pytest.approx(model.correlations_[0], abs=1e-4)


@pytest.mark.parametrize(("n", "ridge"), [(400, 0), (40, 0.5)], ids=["tall", "wide"])
@pytest.mark.parametrize("y_form", [np.asarray, scipy.sparse.csc_matrix])
def test_sparse_views_give_what_dense_ones_do(n, ridge, y_form, rng):
    X, y = (rng.random((n, d)) * (rng.random((n, d)) < 0.2) for d in (60, 9))
    X[:, 0] = 1e6 + rng.random(n)
    expected = fv.CCA(3, ridge=ridge).fit(X, y)
    model = fv.CCA(3, ridge=ridge)
    scores = model.fit_transform(scipy.sparse.csr_array(X), y_form(y))
    np.testing.assert_allclose(scores, expected.transform(X, y), atol=1e-7)
    predicted = model.predict(scipy.sparse.csr_array(X))
    np.testing.assert_allclose(predicted, expected.predict(X), atol=1e-7)
