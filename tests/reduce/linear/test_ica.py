import numpy as np
import pytest
import scipy.sparse
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning

import fastvec as fv
from fastvec.reduce.linear import ica


@pytest.fixture
def sources(rng):
    steps = np.arange(3000)
    return np.column_stack([np.sin(steps / 7), rng.uniform(-1, 1, 3000), rng.laplace(size=3000)])


def cube(x):
    return x**3, (3 * x**2).mean(axis=-1)


@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
@pytest.mark.parametrize("fun", ["logcosh", "exp", "cube", cube])
@pytest.mark.parametrize("whiten", ["unit-variance", "arbitrary-variance"])
def test_it_takes_scikit_learns_steps(algorithm, fun, whiten, sources, rng, monkeypatch):
    monkeypatch.setattr(ica, "BLOCK_VALUES", 1)
    mixed = sources @ rng.standard_normal((3, 5)) + 4
    options = {"algorithm": algorithm, "fun": fun, "whiten": whiten, "random_state": 1}
    ours, theirs = fv.FastICA(3, **options), decomposition.FastICA(3, **options)
    np.testing.assert_allclose(ours.fit_transform(mixed), theirs.fit_transform(mixed), atol=1e-7)
    for name in "components_", "mixing_", "mean_", "whitening_", "n_iter_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_recovers_the_sources_and_their_number(dtype, sources, rng):
    mixed = (sources @ rng.standard_normal((3, 6)) + 100).astype(dtype)
    model = fv.FastICA(random_state=0).fit(mixed)
    found = model.transform(mixed)
    assert (abs(np.corrcoef(found.T, sources.T)[:3, 3:]).max(axis=0) > 0.995).all()
    np.testing.assert_allclose(model.inverse_transform(found), mixed, atol=1e-3)
    variances = fv.FastICA(5, random_state=0).fit_transform(mixed).var(axis=0)
    np.testing.assert_allclose(variances, [1, 1, 1, 0, 0], rtol=1e-3)


def test_sources_have_variance_one(rng):
    mixed = rng.uniform(size=(1000, 2)) @ [[1, 1], [0.5, 2]]
    np.testing.assert_allclose(fv.FastICA(random_state=0).fit_transform(mixed).var(axis=0), 1)


def test_data_that_is_already_white(sources, rng):
    white = fv.PCA(whiten=True).fit_transform(sources @ rng.standard_normal((3, 3)))
    options = {"whiten": False, "w_init": np.eye(3), "fun_args": {"alpha": 1.5}}
    ours, theirs = fv.FastICA(**options).fit(white), decomposition.FastICA(**options).fit(white)
    np.testing.assert_allclose(ours.transform(white), theirs.transform(white), atol=1e-7)
    np.testing.assert_allclose(ours.inverse_transform(ours.transform(white)), white, atol=1e-9)


def test_warnings_and_errors(sources):
    with pytest.warns(ConvergenceWarning):
        fv.FastICA(max_iter=1, random_state=0).fit(sources)
    with pytest.warns(UserWarning, match="ignores n_components"):
        model = fv.FastICA(2, whiten=False, random_state=0).fit(sources / sources.std(axis=0))
    assert model.components_.shape == (3, 3)
    with pytest.raises(ValueError, match="w_init must have shape"):
        fv.FastICA(w_init=np.eye(2)).fit(sources)
    with pytest.raises(ValueError, match="constant"):
        fv.FastICA().fit(np.ones((5, 2)))


def test_a_file_with_an_empty_mean_is_refused(rng):
    state = fv.FastICA(2, random_state=0).fit(rng.random((200, 2)))._state()
    state["fitted"]["mean_"] = None
    with pytest.raises(ValueError, match="mean_"):
        fv.FastICA._from_state(state)


@pytest.mark.parametrize("whiten", ["unit-variance", False])
@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
def test_sparse_rows_give_what_dense_ones_do(whiten, algorithm, rng):
    X = rng.laplace(size=(3000, 4)) * (rng.random((3000, 4)) < 0.2)
    X /= X.std(axis=0)
    model = fv.FastICA(whiten=whiten, algorithm=algorithm, random_state=0)
    expected = model.fit_transform(X)
    np.testing.assert_allclose(model.fit_transform(scipy.sparse.csr_array(X)), expected, atol=1e-8)
    np.testing.assert_allclose(model.transform(scipy.sparse.coo_matrix(X)), expected, atol=1e-8)
