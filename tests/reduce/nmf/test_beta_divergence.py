"""NMF with other losses than the Frobenius and KL."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import check_estimator

import fastvec as fv

DIGITS = load_digits().data[:150]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
each_beta = pytest.mark.parametrize("beta", [-0.5, 0, 0.5, 1.5, 3])
each_layout = pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def digits_for(beta):
    return DIGITS if beta > 0 else DIGITS + 1


def divergence(X, fitted, beta):
    x, y = X.astype(np.longdouble), fitted.astype(np.longdouble)
    if beta == 0:
        return float((x / y - np.log(x / y) - 1).sum())
    cross_term = (x[x > 0] * y[x > 0] ** (beta - 1)).sum()
    return float(((x**beta).sum() / beta - cross_term) / (beta - 1) + (y**beta).sum() / beta)


def loss(X, W, model):
    return divergence(X, W.astype(float) @ model.components_, model.beta_loss)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_is_a_scikit_learn_estimator():
    check_estimator(fv.NMF(2, beta_loss=1.5))


@each_beta
@each_layout
@each_type
def test_the_loss_is_reported_and_as_low_as_scikit_learns(beta, layout, dtype):
    X = digits_for(beta)
    model = fv.NMF(5, beta_loss=beta)
    W = model.fit_transform(layout(X.astype(dtype)))
    assert W.dtype == model.components_.dtype == dtype
    assert model.reconstruction_err_ == pytest.approx((2 * loss(X, W, model)) ** 0.5, 1e-4)
    peer = decomposition.NMF(5, beta_loss=beta, solver="mu", random_state=0).fit(X)
    assert model.reconstruction_err_ < peer.reconstruction_err_
    placed = model.transform(layout(X.astype(dtype)))
    assert placed.dtype == dtype
    assert loss(X, placed, model) < 1.05 * loss(X, W, model)


@each_beta
@each_layout
def test_the_first_iteration_is_the_textbooks(rng, beta, layout):
    X = digits_for(beta)
    W, H = 0.5 + rng.random((150, 3)), 0.5 + rng.random((3, 64))
    model = fv.NMF(init="custom", beta_loss=beta, max_iter=1).fit(layout(X), W=W, H=H)
    exponent = 1 / (2 - beta) if beta < 1 else 1 / max(beta - 1, 1)
    W = W * ((X * (W @ H) ** (beta - 2)) @ H.T / ((W @ H) ** (beta - 1) @ H.T)) ** exponent
    H = H * (W.T @ (X * (W @ H) ** (beta - 2)) / (W.T @ (W @ H) ** (beta - 1))) ** exponent
    np.testing.assert_allclose(model.components_, H, rtol=1e-9)


@pytest.mark.parametrize("beta", [0, 0.5, 3])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_penalties_are_in_scikit_learns_units(beta, l1_ratio):
    X = DIGITS + 1
    options = {"alpha_W": 0.05, "alpha_H": 0.01, "l1_ratio": l1_ratio, "beta_loss": beta}
    options |= {"max_iter": 1000, "tol": 1e-8, "solver": "mu"}

    def objective(W, model):
        penalties = [
            alpha * (factor.sum() if l1_ratio else (factor**2).sum() / 2)
            for alpha, factor in [(64 * 0.05, W), (150 * 0.01, model.components_)]
        ]
        return loss(X, W, model) + sum(penalties)

    ours, theirs = fv.NMF(1, **options), decomposition.NMF(1, **options)
    found, wanted = (objective(model.fit_transform(X), model) for model in (ours, theirs))
    assert 0.97 * wanted < found < 1.001 * wanted
    assert objective(ours.transform(X), ours) == pytest.approx(found, 1e-4)


@pytest.mark.parametrize("beta", [0.5, 1.5, 3])
def test_transform_reaches_each_rows_own_minimum(beta):
    X = DIGITS + 1
    model = fv.NMF(4, beta_loss=beta).fit(X[:140])
    for row, w in zip(X[140:], model.transform(X[140:]), strict=True):
        best = scipy.optimize.minimize(
            lambda w, row=row: loss(row, w, model), np.ones(4), bounds=[(1e-9, None)] * 4
        )
        assert loss(row, w, model) < 1.01 * best.fun
        np.testing.assert_allclose(model.transform(row[None])[0], w, atol=1e-6)


@each_layout
@pytest.mark.parametrize("beta_loss", ["itakura-saito", 0, -1])
def test_zeros_are_refused_where_their_loss_is_infinite(layout, beta_loss):
    model = fv.NMF(2, beta_loss=beta_loss).fit(layout(DIGITS + 1))
    before = model.components_
    for call in model.fit, model.transform:
        with pytest.raises(ValueError, match="X holds zeros, for which beta_loss="):
            call(layout(DIGITS))
    assert model.components_ is before


@each_layout
@pytest.mark.parametrize("beta", [0.5, 1.5, 3])
def test_empty_rows_and_columns_get_zeros(beta, layout):
    X = np.array([[1.0, 0, 2], [0, 0, 0], [2, 0, 4]])
    model = fv.NMF(1, beta_loss=beta)
    for W in model.fit_transform(layout(X)), model.transform(layout(X)):
        np.testing.assert_allclose(model.inverse_transform(W), X, rtol=1e-6, atol=0)
    np.testing.assert_allclose(model.transform(layout(X + np.array([0, 5, 0]))), W, atol=1e-6)
    assert not model.fit_transform(layout(0 * X)).any()


@each_beta
@pytest.mark.parametrize("scale", [2.0**-100, 2.0**-20, 2.0**20, 2.0**100])
def test_the_scale_of_float32_data_does_not_matter(beta, scale):
    X = digits_for(beta).astype(np.float32)
    usual, model = (fv.NMF(1, beta_loss=beta).fit(x) for x in (X, X * scale))
    restored = model.inverse_transform(model.transform(X * scale)) / scale
    np.testing.assert_allclose(restored, usual.inverse_transform(usual.transform(X)), atol=0.1)
    wanted = usual.reconstruction_err_ * scale ** (beta / 2)
    assert model.reconstruction_err_ == pytest.approx(wanted, rel=1e-3, abs=0)


@pytest.mark.parametrize("beta", [0, -2])
def test_float32_values_of_very_different_sizes_are_all_fitted(rng, beta):
    X = np.outer(np.geomspace(1e-20, 1, 40), 1 + rng.random(20)).astype(np.float32)
    model = fv.NMF(1, beta_loss=beta)
    W = model.fit_transform(X)
    assert W.dtype == np.float32
    np.testing.assert_allclose(model.inverse_transform(W), X, rtol=0.01)


def test_a_loss_past_float64_is_an_error():
    with pytest.raises(ValueError, match="overflows float64; scale the data"):
        fv.NMF(2, beta_loss=3).fit(1e300 * DIGITS)


@each_layout
def test_threads_do_not_change_the_result(rng, layout):
    X = layout(rng.poisson(0.5, (3000, 700)).astype(np.float32))
    one, two = (
        fv.NMF(
            20, beta_loss=0.5, max_iter=2, init="random", random_state=0, n_jobs=n
        ).fit_transform(X)
        for n in (1, 2)
    )
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("beta_loss", ["itakura-saito", 0.5])
def test_saving(tmp_path, beta_loss):
    model = fv.NMF(3, beta_loss=beta_loss, alpha_W=0.01).fit(DIGITS + 1)
    model.save(tmp_path / "nmf.fv")
    loaded = fv.NMF.load(tmp_path / "nmf.fv")
    np.testing.assert_array_equal(loaded.transform(DIGITS + 1), model.transform(DIGITS + 1))


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    k=st.integers(1, 12),
    beta=st.sampled_from([-3, 0, 1e-6, 0.1, 0.5, 0.999, 1.5, 3, 12]),
    sparse=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
    alpha=st.sampled_from([0, 0.1]),
    seed=st.integers(0, 99),
)
def test_any_small_problem_gives_finite_factors(shape, k, beta, sparse, dtype, alpha, seed):
    X = (np.random.default_rng(seed).poisson(0.7, shape) + (beta <= 0)).astype(dtype)
    X = scipy.sparse.csc_matrix(X) if sparse else X
    model = fv.NMF(k, beta_loss=beta, alpha_W=alpha)
    for W in model.fit_transform(X), model.transform(X):
        assert W.shape == (shape[0], k)
        assert 0 <= W.min() <= W.max() < np.inf


@pytest.mark.parametrize("beta", [1.5, 3])
@pytest.mark.parametrize("has_times", [False, True])
def test_a_start_from_a_sample_ends_as_low(rng, monkeypatch, caplog, beta, has_times):
    X = rng.random((2400, 3)) ** 3 @ rng.random((3, 12)) ** 3 + 0.2 * rng.random((2400, 12))
    X[:, 0] += has_times * rng.uniform(1e6, 2e6, len(X))
    plain = fv.NMF(3, beta_loss=beta).fit(X)
    monkeypatch.setattr("fastvec.reduce.nmf.initialization.MIN_SAMPLED_ROWS", 300)
    with caplog.at_level("INFO", "fastvec"):
        sampled = fv.NMF(3, beta_loss=beta).fit(X)
    assert sampled.reconstruction_err_ < 1.01 * plain.reconstruction_err_
    last_start = [text for text in caplog.messages if "starting from" in text][-1]
    assert has_times or last_start.endswith("of the rows")
