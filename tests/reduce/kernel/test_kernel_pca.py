import numpy as np
import pytest
import scipy.sparse
from sklearn import decomposition
from sklearn.datasets import load_digits, make_circles
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import rbf_kernel

import fastvec as fv
from fastvec.reduce.kernel import eigensolver, kernel_matrix, kernel_pca, kernels, preimages

DIGITS = load_digits().data / 16
TRAIN, NEW = DIGITS[:300], DIGITS[300:370]


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(kernels, "TILE_ROWS", 64)


def try_landmarks(monkeypatch):
    monkeypatch.setattr(kernel_pca, "MAX_EXACT_ROWS", 500)
    monkeypatch.setattr(kernel_pca, "LANDMARK_COUNTS", (100, 200))
    monkeypatch.setattr(preimages, "LANDMARK_COUNTS", (50, 100))
    monkeypatch.setattr(kernel_pca, "MIN_ROWS_PER_LANDMARK", 6)
    monkeypatch.setattr(kernel_pca, "N_CHECKED_ROWS", 100)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid", "cosine"])
@pytest.mark.parametrize("iterate", [False, True])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-7), (np.float32, 2e-3)])
def test_it_agrees_with_scikit_learn(kernel, iterate, dtype, error, monkeypatch):
    monkeypatch.setattr(eigensolver, "lanczos_cost", lambda *_: 0 if iterate else np.inf)
    options = {"kernel": kernel, "fit_inverse_transform": True, "alpha": 0.1}
    ours, theirs = fv.KernelPCA(6, **options), decomposition.KernelPCA(6, **options)
    scores = ours.fit_transform(TRAIN.astype(dtype))
    np.testing.assert_allclose(scores, theirs.fit_transform(TRAIN), atol=error)
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=error)
    scores = ours.transform(NEW.astype(dtype))
    np.testing.assert_allclose(scores, theirs.transform(NEW), atol=error)
    lost_mean = TRAIN.mean(axis=0) if kernel == "linear" else 0
    expected = theirs.inverse_transform(scores) + lost_mean
    np.testing.assert_allclose(ours.inverse_transform(scores), expected, atol=error)


def test_a_precomputed_kernel_and_a_function():
    expected = fv.KernelPCA(3, kernel="rbf", gamma=0.1).fit(TRAIN[:70]).transform(NEW)
    model = fv.KernelPCA(3, kernel="precomputed").fit(rbf_kernel(TRAIN[:70], gamma=0.1))
    np.testing.assert_allclose(model.transform(rbf_kernel(NEW, TRAIN[:70], gamma=0.1)), expected)
    model = fv.KernelPCA(
        3, kernel=lambda x, y, g: np.exp(-g * (x - y) @ (x - y)), kernel_params={"g": 0.1}
    )
    np.testing.assert_allclose(model.fit(TRAIN[:70]).transform(NEW), expected)


@pytest.mark.parametrize("options", [{}, {"kernel": "poly", "degree": 1, "gamma": 1}])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_zero_eigenvalue_gives_zeros(options, dtype):
    rows, model = np.array([[1, 1], [2, 2], [3, 3]], dtype), fv.KernelPCA(2, **options)
    for scores in model.fit_transform(rows), model.transform(rows):
        np.testing.assert_allclose(abs(scores[:, 0]), [2**0.5, 0, 2**0.5], atol=1e-5)
        assert not scores[:, 1].any()
    assert model.set_params(remove_zero_eig=True).fit_transform(rows).shape == (3, 1)
    assert fv.KernelPCA(**options).fit_transform(rows).shape == (3, 1)


@pytest.mark.parametrize(("offset", "gamma"), [(1e4, 0.05), (0, 1e-8)])
def test_float32_keeps_its_digits(offset, gamma):
    rows = (TRAIN + offset).astype(np.float32)
    expected = decomposition.KernelPCA(4, kernel="rbf", gamma=gamma).fit_transform(TRAIN)
    scores = fv.KernelPCA(4, kernel="rbf", gamma=gamma).fit(rows).transform(rows)
    np.testing.assert_allclose(scores, expected, atol=1e-3 * abs(expected).max())


@pytest.mark.parametrize("far", ["clusters", "one value"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_landmarks", [None, 30])
def test_float32_rows_far_from_the_others(far, form, n_landmarks, rng):
    rows = rng.laplace(size=(300, 4)).astype(np.float32)
    if far == "clusters":
        rows[::3] += 5000
    else:
        rows[5, 0] = -999_999
    model = fv.KernelPCA(3, kernel="rbf", n_landmarks=n_landmarks, random_state=0)
    expected = model.fit_transform(rows.astype(float))
    for scores in model.fit_transform(form(rows)), model.transform(form(rows)):
        assert scores.dtype == np.float32
        np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_accurate_landmarks_are_kept(dtype, monkeypatch):
    rows = make_circles(600, noise=0.05, factor=0.3, random_state=0)[0].astype(dtype) * [1, 0.8]
    options = {"kernel": "rbf", "gamma": 2, "fit_inverse_transform": True, "alpha": 1e-3}
    rows = rows.astype(dtype)
    exact = fv.KernelPCA(5, **options).fit_transform(rows)
    try_landmarks(monkeypatch)
    model = fv.KernelPCA(5, random_state=0, **options)
    scores = model.fit_transform(rows)
    assert len(model.X_fit_) == 100
    np.testing.assert_allclose(abs(scores), abs(exact), atol=0.01)
    np.testing.assert_allclose(model.transform(rows), scores, atol=1e-4)
    assert abs(model.inverse_transform(scores) - rows).mean() < 0.05


@pytest.mark.parametrize("data", ["narrow kernel", "outlier"])
@pytest.mark.parametrize("seed", range(3))
def test_inaccurate_landmarks_are_not_kept(data, seed, monkeypatch, rng):
    try_landmarks(monkeypatch)
    if data == "narrow kernel":
        rows = rng.standard_normal((700, 10)) * np.linspace(1.5, 4.5, 10)
    else:  # the far row is the second component, and no other row shows it
        rows = rng.standard_normal((700, 2)) * [0.2, 0.01]
        rows[5] = 100
    expected = decomposition.KernelPCA(3, kernel="rbf").fit(rows).eigenvalues_
    model = fv.KernelPCA(3, kernel="rbf", random_state=seed).fit(rows)
    np.testing.assert_allclose(model.eigenvalues_, expected, rtol=0.005)


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
@pytest.mark.parametrize("solver", ["auto", "dense"])
def test_a_kernel_too_large_to_store(kernel, solver, monkeypatch):
    rows = rbf_kernel(TRAIN) if kernel == "precomputed" else TRAIN
    monkeypatch.setattr(kernel_matrix, "MAX_STORED_BYTES", 100_000)
    monkeypatch.setattr(eigensolver, "lanczos_cost", lambda *_: 0)
    scores = fv.KernelPCA(4, kernel=kernel, eigen_solver=solver).fit_transform(rows)
    expected = decomposition.KernelPCA(4, kernel=kernel).fit_transform(rows)
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_one_wild_value_leaves_the_other_distances(rng):
    rows = rng.standard_normal((200, 3))
    rows[0, 0] = 1000
    expected = decomposition.KernelPCA(3, kernel="rbf").fit(rows).eigenvalues_
    rows[0, 0] = 1e13
    np.testing.assert_allclose(fv.KernelPCA(3, kernel="rbf").fit(rows).eigenvalues_, expected)


def test_preimages_through_landmarks_learn_from_every_row(rng, tmp_path):
    rows = rng.standard_normal((600, 2))
    options = {"kernel": "rbf", "gamma": 0.1, "fit_inverse_transform": True, "random_state": 0}
    exact = fv.KernelPCA(3, **options)
    expected = exact.inverse_transform(exact.fit_transform(rows))
    fv.KernelPCA(3, n_landmarks=60, **options).fit(rows).save(tmp_path / "model.fv")
    model = fv.load(tmp_path / "model.fv")
    np.testing.assert_allclose(model.inverse_transform(model.transform(rows)), expected, atol=0.01)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize(("gamma", "n_basis"), [(0.05, 50), (3, 600)])
def test_preimages_keep_only_accurate_landmarks(gamma, n_basis, form, monkeypatch, rng):
    try_landmarks(monkeypatch)
    rows = rng.standard_normal((600, 2))
    options = {"kernel": "rbf", "gamma": gamma, "alpha": 0.01, "fit_inverse_transform": True}
    exact = decomposition.KernelPCA(12, **options)
    expected = exact.inverse_transform(exact.fit_transform(rows))
    model = fv.KernelPCA(12, random_state=0, **options)
    found = model.inverse_transform(model.fit_transform(form(rows)))
    assert len(model.X_transformed_fit_) == n_basis
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(rows)


def test_inaccurate_preimages_warn_if_exact_ones_cannot_fit(monkeypatch, rng):
    try_landmarks(monkeypatch)
    monkeypatch.setattr("fastvec.core.memory.installed_memory", lambda: 8_000_000)
    model = fv.KernelPCA(12, kernel="rbf", gamma=3, alpha=0.01, fit_inverse_transform=True)
    monkeypatch.setattr(eigensolver, "lanczos_cost", lambda *_: 0)
    with pytest.warns(ConvergenceWarning, match="100 landmarks may be off"):
        model.fit(rng.standard_normal((600, 2)))


def test_errors_name_their_cause():
    with pytest.raises(NotFittedError, match="fit_inverse_transform"):
        fv.KernelPCA(2, kernel="rbf").fit(TRAIN).inverse_transform(np.eye(2))
    with pytest.raises(ValueError, match="must be a square matrix"):
        fv.KernelPCA(kernel="precomputed").fit(TRAIN)
    with pytest.raises(ValueError, match="symmetric"):
        fv.KernelPCA(kernel="precomputed").fit(TRAIN[:64])
    with pytest.raises(ValueError, match="the kernel gives NaN"):
        fv.KernelPCA(2, kernel="poly", degree=0.5, coef0=-9).fit(TRAIN)
    with pytest.raises(ValueError, match="5 landmarks"):
        fv.KernelPCA(6, kernel="rbf", n_landmarks=5).fit(TRAIN)
