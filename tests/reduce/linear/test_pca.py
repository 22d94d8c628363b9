import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import decomposition
from sklearn.datasets import load_breast_cancer, load_digits

import fastvec as fv
from fastvec.linalg import principal_axes
from fastvec.reduce.linear import pca

DIGITS = load_digits().data
ATTRIBUTES = ["components_", "singular_values_", "explained_variance_", "explained_variance_ratio_"]
SPECTRA = {
    "flat": lambda n: np.linspace(1.1, 1, n),
    "steep": lambda n: np.maximum(0.55 ** np.arange(n), 1e-7),
    "repeated": lambda n: np.where(np.arange(n) < 18, 2.0, np.linspace(1.5, 1, n)),
    "all equal": np.ones,
    "low rank": lambda n: np.maximum(5.0 - np.arange(n), 0),
}


def planted(values, shape, rng):
    """Centred rows with these singular values."""
    left, right = (rng.standard_normal((n, len(values))) for n in shape)
    return np.linalg.qr(left - left.mean(axis=0))[0] * values @ np.linalg.qr(right)[0].T


@pytest.fixture(params=["direct", "iterative"])
def route(request, monkeypatch):
    monkeypatch.setattr(principal_axes, "prefers_lanczos", lambda *_: request.param == "iterative")
    monkeypatch.setattr(
        pca,
        "principal_axes",
        lambda rows, wanted, n: principal_axes.principal_axes(
            rows, wanted._replace(direct=False), n
        ),
    )


@pytest.mark.parametrize("rows", [DIGITS, DIGITS[:40], load_breast_cancer().data], ids=len)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("whiten", [False, True])
def test_pca_agrees_with_scikit_learn(rows, form, whiten, route):
    ours, theirs = fv.PCA(8, whiten=whiten), decomposition.PCA(8, whiten=whiten, svd_solver="full")
    scores = ours.fit_transform(form(rows))
    np.testing.assert_allclose(scores, theirs.fit_transform(rows), atol=1e-5)
    for name in [*ATTRIBUTES, "mean_", "noise_variance_", "n_components_", "n_samples_"]:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-7)
    np.testing.assert_allclose(
        ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-4
    )


@pytest.mark.parametrize("rows", [DIGITS, DIGITS[:40]], ids=len)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_matrix])
def test_svd_agrees_with_scikit_learn(rows, form, route):
    ours, theirs = fv.TruncatedSVD(8), decomposition.TruncatedSVD(8, algorithm="arpack")
    scores = ours.fit_transform(form(rows))
    np.testing.assert_allclose(scores, theirs.fit_transform(rows), atol=1e-6)
    for name in ATTRIBUTES:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-7)
    np.testing.assert_allclose(
        ours.inverse_transform(scores), scores @ theirs.components_, atol=1e-6
    )


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("shape", [(300, 240), (240, 300)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_spectrum(spectrum, shape, dtype, route, rng):
    values = SPECTRA[spectrum](230)
    rows = planted(values, shape, rng).astype(dtype)
    for model in fv.PCA(20), fv.TruncatedSVD(20):
        scores = model.fit_transform(rows)
        np.testing.assert_allclose(model.singular_values_, values[:20], rtol=1e-3)
        np.testing.assert_allclose(scores.T @ scores, np.diag(values[:20] ** 2), atol=1e-3)
        np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(20), atol=1e-3)


@pytest.mark.parametrize("shape", [(5000, 12), (13, 60)])
def test_float64_resolves_twelve_decades(shape, rng):
    values = 0.1 ** np.arange(12)
    model = fv.PCA(12).fit(planted(values, shape, rng))
    np.testing.assert_allclose(model.singular_values_, values, rtol=1e-3)


@pytest.mark.parametrize("shape", [(300, 200), (200, 300)])
def test_iteration_resolves_seven_decades(shape, rng, monkeypatch):
    monkeypatch.setattr(principal_axes, "prefers_lanczos", lambda *_: True)
    values = 0.1 ** np.arange(12)
    model = fv.TruncatedSVD(8).fit(planted(values, shape, rng))
    np.testing.assert_allclose(model.singular_values_, values[:8], rtol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_far_from_the_origin(form, route, rng):
    rows = np.float32([[100001, 100000], [100000, 100001]])
    model = fv.PCA().fit(form(rows))
    np.testing.assert_allclose(abs(model.components_[0] @ [1, -1]), 2**0.5, rtol=1e-6)
    np.testing.assert_allclose(model.explained_variance_, [1, 0], rtol=1e-6)
    rows = (rng.standard_normal((200, 90)) + 1e5).astype(np.float32)
    expected = decomposition.PCA(3, svd_solver="full").fit_transform(rows.astype(float))
    np.testing.assert_allclose(fv.PCA(3).fit_transform(form(rows)), expected, atol=0.01)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whitening_leaves_an_empty_direction_zero(dtype, rng):
    scores = fv.PCA(2, whiten=True).fit_transform(np.array([[1, 1], [2, 2], [3, 3]], dtype))
    np.testing.assert_allclose(scores, [[-1, 0], [0, 0], [1, 0]], atol=1e-6)
    rows = (rng.standard_normal((500, 3)) @ rng.standard_normal((3, 20)) + 50).astype(dtype)
    variances = fv.PCA(whiten=True).fit_transform(rows).var(axis=0, ddof=1)
    np.testing.assert_allclose(variances, [1] * 3 + [0] * 17, rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2, 3), (9, 10), (30, 200), (200, 30)])
def test_all_components_are_orthonormal_and_lose_nothing(shape, dtype, rng):
    rows = rng.standard_normal(shape).astype(dtype)
    rows[:, 0] = 1 - rows[:, 1]
    model = fv.PCA()
    np.testing.assert_allclose(model.inverse_transform(model.fit_transform(rows)), rows, atol=1e-4)
    products = model.components_ @ model.components_.T
    np.testing.assert_allclose(products, np.eye(min(shape)), atol=1e-4)
    assert model.explained_variance_[-1] == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whitening_features_of_very_different_sizes(dtype, rng):
    rows = (rng.standard_normal((400, 4)) @ rng.random((4, 4)) * [1e-3, 1e7, 1, 1e3]).astype(dtype)
    scores = fv.PCA(whiten=True).fit_transform(rows)
    np.testing.assert_allclose(np.cov(scores.T), np.eye(4), atol=1e-3)


@pytest.mark.parametrize("share", [0.01, 0.5, 0.98])
def test_a_share_of_the_variance(share, route):
    expected = decomposition.PCA(share).fit(DIGITS)
    model = fv.PCA(share).fit(scipy.sparse.csr_array(DIGITS))
    assert model.n_components_ == expected.n_components_
    assert model.noise_variance_ == pytest.approx(expected.noise_variance_)


@pytest.mark.parametrize("seed", range(8))
def test_the_likeliest_rank(seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((60, 14)) * (1 + 3 * 0.7 ** np.arange(14))
    assert fv.PCA("mle").fit(rows).n_components_ == decomposition.PCA("mle").fit(rows).n_components_


@pytest.mark.parametrize("k", [3, 6])
def test_the_gaussian_model(k, rng):
    rows = rng.standard_normal((50, 6)) @ rng.standard_normal((6, 6))
    ours, theirs = fv.PCA(k).fit(rows), decomposition.PCA(k).fit(rows)
    np.testing.assert_allclose(ours.get_covariance(), theirs.get_covariance())
    np.testing.assert_allclose(ours.get_precision(), theirs.get_precision())
    np.testing.assert_allclose(ours.score_samples(rows), theirs.score_samples(rows))


def test_inverse_transform_denoises(rng):
    clean = rng.standard_normal((500, 3)) @ rng.standard_normal((3, 60))
    noisy, model = clean + rng.standard_normal(clean.shape), fv.PCA(3)
    assert (model.inverse_transform(model.fit_transform(noisy)) - clean).std() < 0.3


@given(st.lists(st.integers(1, 199), max_size=5, unique=True))
def test_batches_give_the_whole_fit(cuts):
    model, whole = fv.PCA(4), fv.PCA(4).fit(DIGITS[:200])
    for batch in np.split(DIGITS[:200], sorted(cuts)):
        model.partial_fit(batch)
    for name in [*ATTRIBUTES, "mean_", "noise_variance_", "n_samples_seen_"]:
        np.testing.assert_allclose(getattr(model, name), getattr(whole, name), atol=1e-9)


def test_batches_go_on_after_a_fit_a_failure_and_a_file(tmp_path):
    fv.PCA(4).fit(DIGITS[:100]).save(tmp_path / "pca.fv")
    model = fv.load(tmp_path / "pca.fv")
    with pytest.raises(ValueError, match="too large"):
        model.partial_fit(DIGITS * 1e200)
    model.partial_fit(scipy.sparse.csr_array(DIGITS[100:]))
    np.testing.assert_allclose(model.components_, fv.PCA(4).fit(DIGITS).components_, atol=1e-9)


def times_beside_noise(n, d, rng, unit=1):
    """Return rows with a column of Unix times, and the variances along all their axes."""
    rows = 0.3 * rng.standard_normal((n, d))
    times = rng.uniform(0, 365 * 86400, n)
    basis = np.linalg.qr(np.column_stack([np.ones(n), times]))[0]
    small = np.linalg.svd(rows - basis @ (basis.T @ rows), compute_uv=False)[: min(d, n - 1)]
    variances = np.append(times.var(ddof=1) * unit**2, small**2 / (n - 1))
    return np.insert(rows, d // 2, (times + 1.7e9) * unit, axis=1), variances


def in_batches(model, rows):
    for start in range(0, rows.shape[0], 70):
        model.partial_fit(rows[start : start + 70])
    return model


def as_dask(model, rows):
    return model.fit(pytest.importorskip("dask.array").from_array(rows, (70, -1)))


FITS = {
    "dense": fv.PCA.fit,
    "sparse": lambda model, rows: model.fit(scipy.sparse.csr_array(rows)),
    "batches": in_batches,
    "continued": lambda model, rows: model.fit(rows[:80]).partial_fit(rows[80:]),
    "dask": as_dask,
}


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("shape", [(500, 40), (100, 150)])
@pytest.mark.parametrize("unit", [1, 1e9], ids=["seconds", "nanoseconds"])
def test_small_directions_beside_unix_times(fit, shape, unit, route, rng):
    rows, variances = times_beside_noise(*shape, rng, unit)
    model = FITS[fit](fv.PCA(3, whiten=True), rows)
    np.testing.assert_allclose(model.explained_variance_, variances[:3], rtol=1e-6)
    assert model.noise_variance_ == pytest.approx(variances[3:].mean(), rel=1e-6)
    np.testing.assert_allclose(np.cov(model.transform(rows).T), np.eye(3), atol=1e-6)
    model = FITS[fit](fv.PCA(1), rows)
    assert model.noise_variance_ == pytest.approx(variances[1:].mean(), rel=1e-6)


@pytest.mark.parametrize("fit", FITS)
def test_small_directions_beside_one_that_all_columns_share(fit, route, rng):
    rows = rng.standard_normal((300, 60)) + 1e9 * rng.standard_normal((300, 1))
    ours, theirs = FITS[fit](fv.PCA(3), rows), decomposition.PCA(3, svd_solver="full").fit(rows)
    np.testing.assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=1e-4)
    assert ours.noise_variance_ == pytest.approx(theirs.noise_variance_, rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_float32_finds_the_difference_of_two_large_columns(seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((2000, 30)) * [2, 2, *[1] * 28]
    rows[:, :2] += 2e4 * rng.standard_normal((2000, 1))
    rows = rows.astype(np.float32)
    expected = decomposition.PCA(2, svd_solver="full").fit(rows.astype(float)).explained_variance_
    np.testing.assert_allclose(fv.PCA(2).fit(rows).explained_variance_, expected, rtol=1e-4)


@pytest.mark.parametrize("scale", [0, 1e-100, 1, 1e100])
@pytest.mark.parametrize("shape", [(40, 17), (40, 90)])
def test_more_components_than_the_rank_of_graded_columns(scale, shape, route, rng):
    rows = np.outer(rng.standard_normal(shape[0]), 10 ** rng.uniform(-6, 6, shape[1])) * scale
    rows[:, 3] = 0
    model = fv.TruncatedSVD(12).fit(rows)
    length = np.linalg.norm(rows)
    np.testing.assert_allclose(model.singular_values_, [length] + [0] * 11, atol=1e-14 * length)
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(12), atol=1e-9)


def test_a_rounded_mean_adds_no_component(rng):
    rows = (1e6 + 0.2 * rng.standard_normal((40, 3000))).astype(np.float32)
    expected = decomposition.PCA(2, svd_solver="full").fit(rows.astype(float)).explained_variance_
    np.testing.assert_allclose(fv.PCA(2).fit(rows).explained_variance_, expected, rtol=1e-4)


@pytest.mark.parametrize("shape", [(1000, 400), (60, 400)])
@pytest.mark.parametrize("density", [1, 0.01])
@pytest.mark.parametrize("via", ["memory", "file", "pickle"])
def test_any_fit_can_be_continued(shape, density, via, rng, tmp_path):
    rows = rng.random(shape) * (rng.random(shape) < density)
    rows[:, 0] += 1e6
    form = np.array if density == 1 else scipy.sparse.csr_array
    first = form(rows[:-20])
    model = fv.PCA(2).fit(first)
    first *= 0
    if via == "file":
        model.save(tmp_path / "pca.fv")
        model = fv.load(tmp_path / "pca.fv")
    elif via == "pickle":
        model = pickle.loads(pickle.dumps(model))
    model.partial_fit(form(rows[-20:]))
    whole = decomposition.PCA(2, svd_solver="full").fit(rows)
    for name in [*ATTRIBUTES, "mean_", "noise_variance_"]:
        np.testing.assert_allclose(getattr(model, name), getattr(whole, name), atol=1e-7)


def test_a_stored_model_holds_no_rows(rng, tmp_path):
    rows = rng.random((20, 100))
    model = fv.PCA(2).fit(rows)
    model.save(tmp_path / "pca.fv")
    for copy in fv.load(tmp_path / "pca.fv"), pickle.loads(pickle.dumps(model)):
        assert not np.tril(copy._history.factor, -1).any()


@pytest.mark.parametrize("first", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("later", [np.array, scipy.sparse.csr_matrix])
def test_a_fit_too_large_to_summarise_goes_on_from_its_rows(first, later, monkeypatch, rng):
    monkeypatch.setattr(pca, "MAX_SUMMARY_VALUES", 0)
    rows = rng.random((60, 200))
    model = fv.PCA(3).fit(first(rows[:20]))
    assert pickle.loads(pickle.dumps(model))._history is None
    model.partial_fit(later(rows[20:59])).partial_fit(later(rows[59:]))
    whole = decomposition.PCA(3, svd_solver="full").fit(rows)
    for name in [*ATTRIBUTES, "mean_", "noise_variance_"]:
        np.testing.assert_allclose(getattr(model, name), getattr(whole, name), atol=1e-7)


def test_a_fit_too_large_to_copy_goes_on_from_its_components(monkeypatch, rng):
    monkeypatch.setattr(pca, "MAX_SUMMARY_VALUES", 0)
    monkeypatch.setattr(pca, "MAX_COPIED_VALUES", 0)
    rows = rng.standard_normal((60, 3)) @ rng.standard_normal((3, 200)) + rng.random((60, 200))
    model, theirs = fv.PCA(3).fit(rows[:20]), decomposition.IncrementalPCA(3, batch_size=20)
    with pytest.warns(UserWarning, match="approximate"):
        model.partial_fit(rows[20:40])
    model.partial_fit(rows[40:])
    theirs.fit(rows)
    for name in ATTRIBUTES:
        np.testing.assert_allclose(getattr(model, name), getattr(theirs, name), atol=1e-9)


@pytest.mark.parametrize("fit", FITS)
def test_no_components_leave_a_spherical_gaussian(fit, tmp_path):
    FITS[fit](fv.PCA(0), DIGITS).save(tmp_path / "pca.fv")
    model = fv.load(tmp_path / "pca.fv")
    assert model.transform(DIGITS).shape == (len(DIGITS), 0)
    assert model.transform(scipy.sparse.csr_array(DIGITS)).shape == (len(DIGITS), 0)
    assert model.score(DIGITS) == pytest.approx(decomposition.PCA(0).fit(DIGITS).score(DIGITS))


@pytest.mark.parametrize("wanted", [-1, 1.0, 2.5, "all", True])
def test_a_bad_number_of_components(wanted):
    with pytest.raises((ValueError, TypeError), match="n_components must be"):
        fv.PCA(wanted).fit(DIGITS)
