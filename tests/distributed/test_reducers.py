import dask
import dask.array as da
import numpy as np
import pytest

import fastvec as fv


@pytest.fixture
def data(rng):
    labels = rng.integers(4, size=900)
    X = (
        rng.standard_normal((4, 12))[labels]
        + rng.standard_normal((900, 12)) * np.arange(1, 13)
        + 1e3
    )
    view = X[:, :5] @ rng.standard_normal((5, 5)) + 9 * rng.standard_normal((900, 5))
    return X, np.array(list("abcd"))[labels], view


def blocks(X):
    return da.from_array(X, ((0, 1, *[31] * 29), 5))


def targets(data):
    return {fv.PCA: None, fv.LinearDiscriminantAnalysis: data[1], fv.CCA: data[2]}


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-8), (np.float32, 2e-3)])
@pytest.mark.parametrize("reducer", [fv.PCA, fv.LinearDiscriminantAnalysis, fv.CCA])
def test_a_fit_on_workers_equals_the_local_one(client, data, tmp_path, reducer, dtype, tolerance):
    X, y = data[0].astype(dtype), targets(data)[reducer]
    with client.as_current(), dask.config.set(scheduler=client):
        model = reducer(n_components=3).fit(blocks(X), None if y is None else da.from_array(y, 100))
        scores = model.transform(blocks(X))
        assert (type(scores), scores.shape, scores.dtype) == (da.Array, (900, 3), dtype)
        computed = scores.compute()
    np.testing.assert_allclose(
        computed, reducer(n_components=3).fit(X, y).transform(X), atol=tolerance
    )
    model.save(tmp_path / "model.fv")
    np.testing.assert_allclose(
        fv.load(tmp_path / "model.fv").transform(X), computed, atol=tolerance
    )


@pytest.mark.parametrize("reducer", [fv.PCA, fv.LinearDiscriminantAnalysis, fv.CCA])
def test_fit_transform_is_lazy_and_outlives_a_later_fit(data, reducer):
    X, y, model = data[0], targets(data)[reducer], reducer(n_components=2)
    scores, expected = (
        model.fit_transform(blocks(X), y),
        reducer(n_components=2).fit_transform(X, y),
    )
    model.fit(X[::-1] * 2, y)
    for lazy, local in (
        zip(scores, expected, strict=True) if reducer is fv.CCA else [(scores, expected)]
    ):
        assert isinstance(lazy, da.Array) or reducer is fv.CCA
        np.testing.assert_allclose(lazy, local, atol=1e-8)


def test_any_fitted_reducer_transforms_lazily(data):
    X = data[0]
    random = fv.SparseRandomProjection, fv.GaussianRandomProjection, fv.RandomFourierFeatures
    ica = fv.FastICA(2, tol=1)
    for model in ica, fv.KernelPCA(2), fv.TruncatedSVD(2), *(kind(3) for kind in random):
        scores = model.fit(X).transform(blocks(X))
        assert isinstance(scores, da.Array)
        np.testing.assert_allclose(scores, model.transform(X), atol=1e-6)


def test_rows_of_unknown_number_and_batches(data):
    X = da.from_array(data[0], (100, -1))
    chosen = data[0][:, 0] > 1e3
    expected = fv.PCA(2).fit(data[0][chosen]).components_
    np.testing.assert_allclose(fv.PCA(2).fit(X[X[:, 0] > 1e3]).components_, expected)
    grown = fv.PCA(2).partial_fit(X[:500]).partial_fit(X[500:])
    np.testing.assert_allclose(grown.components_, fv.PCA(2).fit(data[0]).components_)


def test_bad_arrays_are_named_and_keep_the_earlier_fit(data):
    X, labels, _ = data
    model = fv.LinearDiscriminantAnalysis().fit(X, labels)
    before, holed = model.scalings_, np.where(X[700, 3] == X, np.nan, X)
    for rows, y, message in [
        (blocks(holed), labels, "NaN"),
        (blocks(X), labels[1:], "900 rows and y has 899"),
        (blocks(X), X[:, 0], "continuous"),
        (blocks(X), None, "requires y"),
        (blocks(X)[:, 0], labels, "expected rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(rows, y)
    with pytest.raises(ValueError, match="need the rows"):
        model.set_params(shrinkage="auto").fit(blocks(X), labels)
    assert model.scalings_ is before
    with pytest.raises(ValueError, match="11 features"):
        model.transform(blocks(X)[:, 1:])
    with pytest.raises(ValueError, match="NaN"):
        model.transform(blocks(holed)).compute()
