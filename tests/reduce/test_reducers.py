"""What every linear, kernel and random reducer must do."""

import logging
import pickle
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fastvec as fv
from fastvec.base.encoding import decode
from fastvec.core import memory
from fastvec.io.container import write_state

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STORED = Path(__file__).parent.parent / "stored/format-1"
MODELS = {
    "pca": fv.PCA(2, whiten=True),
    "svd": fv.TruncatedSVD(2),
    "kernel-pca": fv.KernelPCA(2, kernel="rbf", fit_inverse_transform=True),
    "linear-kernel-pca": fv.KernelPCA(2),
    "landmark-kernel-pca": fv.KernelPCA(2, kernel="poly", n_landmarks=8, random_state=0),
    "ica": fv.FastICA(2, random_state=0),
    "lda": fv.LinearDiscriminantAnalysis(),
    "cca": fv.CCA(1),
    "gaussian-projection": fv.GaussianRandomProjection(2, random_state=0),
    "sparse-projection": fv.SparseRandomProjection(2, dense_output=True, random_state=0),
    "fourier": fv.RandomFourierFeatures(8, gamma=0.1, random_state=0),
}
# The first score of the first and last rows, after a fit to every tenth row.
STORED_SCORES = {
    "pca": [-1.2804, 0.6124],
    "svd": [5.903, 8.4951],
    "kernel-pca": [0.7926, -0.5064],
    "linear-kernel-pca": [2.7618, -1.3209],
    "landmark-kernel-pca": [-47.4502, 15.4444],
    "ica": [-1.2355, 0.5432],
    "lda": [-12.0891, 4.9398],
    "cca": [-1.0186, 0.3481],
    "gaussian-projection": [-4.2799, -5.2677],
    "sparse-projection": [-5.2326, -3.9598],
    "fourier": [-0.4965, -0.4651],
}
# The scales of float32 data that a reducer refuses, and the cause that it names.
REFUSED_SCALES = {
    ("ica", 0): "X is constant",
    ("pca", 1e30): "too large for float32",
    ("svd", 1e30): "too large for float32",
    ("linear-kernel-pca", 1e30): "too large for float32",
    ("landmark-kernel-pca", 1e12): "too large for float32",
    ("landmark-kernel-pca", 1e30): "too large for float32",
}
X, Y = load_iris(return_X_y=True)


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def test_scikit_learns_checks(model):
    check_estimator(model)


@pytest.mark.parametrize(
    "model",
    [
        fv.PCA(),
        fv.KernelPCA(),
        fv.KernelPCA(kernel="precomputed"),
        fv.FastICA(),
        fv.SparseRandomProjection(2),
    ],
    ids=repr,
)
def test_scikit_learns_checks_at_other_options(model):
    check_estimator(model)


def test_grid_search_and_named_columns(model):
    frame = pd.DataFrame(X, columns=list("abcd"))
    scores = model.set_output(transform="pandas").fit(frame, Y).transform(frame)
    assert scores.columns[0] == f"{type(model).__name__.lower()}0"
    steps = [] if isinstance(model, fv.CCA) else [LogisticRegression()]  # it gives two views
    grid = {f"{type(model).__name__.lower()}__n_jobs": [1, 2]}
    search = GridSearchCV(make_pipeline(model, *steps), grid, cv=2, error_score="raise")
    order = np.random.default_rng(0).permutation(len(X))
    assert search.fit(frame.iloc[order], Y[order]).best_score_ > 0.55


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_types_layouts_and_input_left_alone(model, dtype):
    rows = np.asfortranarray((X * 10).round().astype(dtype))[::-1]
    rows.flags.writeable = False
    found = model.fit(rows, Y).transform(rows)
    assert found.dtype == (np.float32 if dtype == np.float32 else np.float64)
    exact = rows.astype(float, order="C")
    expected = clone(model).fit(exact, Y).transform(exact)
    np.testing.assert_allclose(found, expected, atol=1e-3 * abs(expected).max())
    assert model.transform(exact.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_sparse_input_gives_what_dense_does(name, dtype, rng):
    dense = (rng.poisson(0.4, (30, 40)) * 2).astype(dtype)
    dense[3] = 0
    plain = scipy.sparse.csr_array(dense // 2)
    twice = np.repeat(plain.data, 2), np.repeat(plain.indices, 2), 2 * plain.indptr
    repeated = scipy.sparse.csr_array(twice, shape=dense.shape)
    labels = np.arange(30) % 3
    expected = clone(MODELS[name]).fit(dense, labels).transform(dense)
    model = clone(MODELS[name]).fit(repeated, labels)
    np.testing.assert_allclose(model.transform(repeated), expected, atol=1e-3)
    np.testing.assert_allclose(model.transform(dense), expected, atol=1e-3)
    assert repeated.nnz == 2 * plain.nnz


def test_saving_and_pickling(model, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model.fit(frame, Y).save(tmp_path / "model.fv")
    for loaded in fv.load(tmp_path / "model.fv"), pickle.loads(pickle.dumps(model)):
        assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
        assert vars(loaded).keys() == vars(model).keys()
        np.testing.assert_allclose(loaded.transform(frame), model.transform(frame), atol=1e-12)


def test_a_file_with_any_array_cut_short_is_refused(model, tmp_path):
    state = model.fit(X, Y)._state()
    n_refused = 0
    for name, value in state["fitted"].items():
        if isinstance(value := decode(value), np.ndarray):
            write_state(
                tmp_path / "bad.fv",
                model._kind,
                state | {"fitted": state["fitted"] | {name: value[1:]}},
            )
            if name not in ("eigenvectors_", "explained_variance_ratio_"):  # of any length
                with pytest.raises(ValueError, match="cannot load"):
                    fv.load(tmp_path / "bad.fv")
                n_refused += 1
    assert n_refused > 0


@pytest.mark.parametrize("name", MODELS)
def test_stored_files(name):
    found = fv.load(STORED / f"{name}.fv").transform(X[[0, 149]])[:, 0]
    np.testing.assert_allclose(found, STORED_SCORES[name], atol=1e-3)


@pytest.mark.parametrize(("bad", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_failed_fit_keeps_the_earlier_one(model, bad, message):
    before = model.fit(X, Y).transform(X)
    with pytest.raises(ValueError, match=message):
        model.fit(np.where(X > 7, bad, X)[:, :3], Y)
    np.testing.assert_array_equal(model.transform(X), before)
    with pytest.raises(ValueError, match="3 features"):
        model.transform(X[:, :3])


@pytest.mark.parametrize("name", ["pca", "svd", "kernel-pca", "ica", "lda", "cca"])
def test_too_many_components(name):
    with pytest.raises(ValueError, match="n_components=151 is too many"):
        clone(MODELS[name]).set_params(n_components=151).fit(X, Y)


@pytest.mark.parametrize("scale", [0, 1e-30, 1e-12, 1e12, 1e30])
@pytest.mark.parametrize("shape", [(40, 5), (6, 30)])
@pytest.mark.parametrize("name", MODELS)
def test_extreme_scales_give_finite_scores_or_an_error(name, scale, shape, rng):
    rows = (rng.random(shape) * scale).astype(np.float32)
    labels = np.arange(len(rows)) % 3
    if cause := REFUSED_SCALES.get((name, scale)):
        with pytest.raises(ValueError, match=cause):
            clone(MODELS[name]).fit(rows, labels)
    else:
        assert np.isfinite(clone(MODELS[name]).fit(rows, labels).transform(rows)).all()


def test_work_that_cannot_fit_in_memory_is_refused(model, monkeypatch):
    monkeypatch.setattr(memory, "installed_memory", lambda: 50)
    with pytest.raises(MemoryError, match="would take"):
        model.fit(X, Y)


@pytest.mark.parametrize(
    "name", ["pca", "svd", "ica", "lda", "cca", "sparse-projection", "fourier"]
)
def test_a_mapped_file_is_not_copied(name, rng, tmp_path):
    np.save(tmp_path / "rows.npy", rng.integers(256, size=(300_000, 40), dtype=np.uint8))
    rows, labels = np.load(tmp_path / "rows.npy", mmap_mode="r"), np.arange(300_000) % 3
    model = clone(MODELS[name]).set_params(n_jobs=1, **{"max_iter": 2} if name == "ica" else {})
    tracemalloc.start()
    model.fit(rows, labels).transform(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.size * 4


def test_threads_do_not_change_the_result(model, rng, monkeypatch):
    monkeypatch.setattr("fastvec.linalg.matmul.THREAD_VALUES", 1)
    rows = rng.laplace(size=(1100 if isinstance(model, fv.KernelPCA) else 40_000, 20))
    labels = np.arange(len(rows)) % 3
    one, three = (model.set_params(n_jobs=n).fit(rows, labels).transform(rows) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_a_fit_is_logged_and_a_transform_is_not(model, caplog):
    caplog.set_level(logging.INFO, "fastvec")
    model.fit(X, Y)
    name = type(model).__name__.replace("LinearDiscriminantAnalysis", "LDA")
    assert any(message.startswith(f"{name}: ") for message in caplog.messages)
    caplog.clear()
    model.transform(X)
    assert caplog.messages == []


def test_the_log_names_the_solver_and_counts_its_steps(caplog):
    caplog.set_level(logging.INFO, "fastvec")
    fv.TruncatedSVD(2).fit(scipy.sparse.random(2000, 1000, 0.01, random_state=0))
    assert "running Lanczos in float64" in caplog.text
    assert re.search(r"2 eigenpairs from \d+ products", caplog.text)
    n_steps = fv.FastICA(2, random_state=0).fit(X).n_iter_
    assert "summing the covariance in float64" in caplog.text
    assert f"after {n_steps} steps" in caplog.text
