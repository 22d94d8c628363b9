import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import fastvec as fv
from fastvec.io.container import read_state, write_state
from fastvec.reduce.nmf import kullback_leibler

KL = "kullback-leibler"
METHODS = [{"solver": "cd"}, {"solver": "pg"}, {"solver": "mu"}, {"beta_loss": KL}]
DIGITS = load_digits().data[:400]
STORED = Path(__file__).parents[2] / "stored/format-1/nmf.fv"

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
each_method = pytest.mark.parametrize("method", METHODS, ids=lambda m: next(iter(m.values())))
each_layout = pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def loss(X, W, model):
    X, fitted = X.astype(float), W.astype(float) @ model.components_
    if model.beta_loss == KL:
        return scipy.special.kl_div(X, fitted).sum()
    return ((X - fitted) ** 2).sum() / 2


def objective(X, W, model):
    def penalty(factor, alpha):
        return alpha * (
            model.l1_ratio * factor.sum() + (1 - model.l1_ratio) * (factor**2).sum() / 2
        )

    costs = (
        penalty(W, X.shape[1] * model.alpha_W),
        penalty(model.components_, len(X) * model.alpha_H),
    )
    return loss(X, W, model) + sum(costs)


def peer(k, method, **options):
    solver = "cd" if method.get("solver") in ("cd", "pg") else "mu"
    return decomposition.NMF(k, **(method | {"solver": solver}), random_state=0, **options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", [fv.NMF(), *(fv.NMF(2, **method) for method in METHODS[1:])])
def test_it_is_a_scikit_learn_estimator(model):
    check_estimator(model)


@each_method
@each_layout
@each_type
def test_the_loss_is_reported_and_as_low_as_scikit_learns(method, layout, dtype):
    model = fv.NMF(6, random_state=0, **method)
    W = model.fit_transform(layout(DIGITS.astype(dtype)))
    assert W.dtype == model.components_.dtype == dtype
    assert min(W.min(), model.components_.min()) >= 0
    assert model.reconstruction_err_ == pytest.approx((2 * loss(DIGITS, W, model)) ** 0.5, 1e-4)
    assert model.reconstruction_err_ < 1.01 * peer(6, method).fit(DIGITS).reconstruction_err_
    assert model.n_iter_ < 200


@each_method
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_penalties_are_in_scikit_learns_units(method, l1_ratio):
    options = {"alpha_W": 0.05, "alpha_H": 0.01, "l1_ratio": l1_ratio, "max_iter": 1000}
    ours = fv.NMF(2, random_state=0, tol=1e-7, **method, **options)
    theirs = peer(2, method, tol=1e-7, **options)
    found, wanted = (objective(DIGITS, m.fit_transform(DIGITS), m) for m in (ours, theirs))
    assert found == pytest.approx(wanted, 2e-3)
    assert objective(DIGITS, ours.transform(DIGITS), ours) == pytest.approx(found, 1e-4)


@each_method
@each_layout
def test_an_empty_row_and_column_get_zeros(method, layout):
    X = np.array([[1.0, 0, 2], [0, 0, 0], [2, 0, 4]])
    model = fv.NMF(1, **method)
    for W in model.fit_transform(layout(X)), model.transform(layout(X)):
        np.testing.assert_allclose(model.inverse_transform(W), X, rtol=1e-6, atol=0)


@each_method
@each_layout
def test_zeros_give_zeros(method, layout):
    model = fv.NMF(2, **method)
    assert not model.fit_transform(layout(np.zeros((4, 3)))).any()
    assert model.reconstruction_err_ == 0
    assert not model.transform(layout(np.ones((4, 3)))).any()


@each_layout
def test_transform_is_non_negative_least_squares(layout):
    model = fv.NMF(8, random_state=0).fit(DIGITS[:300])
    wanted = [scipy.optimize.nnls(model.components_.T, row)[0] for row in DIGITS[300:]]
    np.testing.assert_allclose(model.transform(layout(DIGITS[300:])), wanted, atol=1e-7)


@each_layout
def test_kl_transform_matches_the_fit_and_passes_over_unseen_columns(layout):
    model = fv.NMF(8, beta_loss=KL, random_state=0)
    fitted = loss(DIGITS, model.fit_transform(DIGITS), model)
    W = model.transform(layout(DIGITS))
    assert loss(DIGITS, W, model) == pytest.approx(fitted, 1e-3)
    with_unseen = DIGITS + 5 * ~DIGITS.any(axis=0)
    np.testing.assert_allclose(model.transform(layout(with_unseen)), W, atol=1e-9)


@each_method
@each_layout
@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_the_scale_of_float32_data_does_not_matter(method, layout, scale):
    X = DIGITS.astype(np.float32)
    usual, model = (fv.NMF(3, random_state=0, **method).fit(layout(x)) for x in (X, X * scale))
    restored = model.inverse_transform(model.transform(layout(X * scale))) / scale
    np.testing.assert_allclose(restored, usual.inverse_transform(usual.transform(X)), atol=0.1)
    growth = scale**0.5 if "beta_loss" in method else scale
    assert model.reconstruction_err_ / growth == pytest.approx(usual.reconstruction_err_, 1e-3)


def test_penalties_follow_an_unusual_scale():
    scale, options = 2.0**60, {"l1_ratio": 1, "random_state": 0}
    usual = fv.NMF(3, alpha_W=0.1, **options).fit(DIGITS)
    large = fv.NMF(3, alpha_W=0.1 * scale**1.5, **options).fit(DIGITS * scale)
    np.testing.assert_allclose(large.components_ / scale**0.5, usual.components_, atol=1e-3)
    W = large.transform(DIGITS * scale * 64)
    np.testing.assert_allclose(W / scale**0.5, usual.transform(DIGITS * 64), atol=0.1)


@each_method
def test_a_sampled_start_keeps_a_few_large_rows_on_any_number_of_threads(rng, method):
    X = np.zeros((17_000, 12), np.float32)
    X[:, :8] = rng.random((len(X), 2)) ** 3 @ rng.random((2, 8)) ** 3
    X[[5, 9000], 8:] = 500
    one, two = (fv.NMF(3, random_state=0, n_jobs=n, **method) for n in (1, 2))
    W = one.fit_transform(X)
    np.testing.assert_array_equal(two.fit_transform(X), W)
    np.testing.assert_allclose(one.inverse_transform(W), X, rtol=0.01, atol=0.03)


@each_method
def test_a_column_that_the_sample_misses_is_still_fitted(method):
    X = np.ones((16_000, 30))
    X[:, 10:] = np.eye(16_000, 20)
    model = fv.NMF(1, random_state=0, **method).fit(X)
    np.testing.assert_allclose(model.components_[0, 10:] / model.components_[0, 0], 1 / 16_000, 0.2)


def test_rows_outside_the_leading_singular_vectors_are_still_fitted():
    X = np.diag([1e6, 1, 1, 1])
    model = fv.NMF(1, beta_loss=KL, random_state=0)
    fitted = model.inverse_transform(model.fit_transform(X))
    np.testing.assert_allclose(fitted, np.outer(X.sum(axis=1), X.sum(axis=0)) / X.sum(), 0.01)


@each_method
@each_layout
def test_the_error_of_a_close_fit_is_not_lost_in_rounding(method, layout, rng):
    X = (np.outer(rng.random(200), rng.random(30)) + 1e-5 * rng.random((200, 30))).astype("f4")
    model = fv.NMF(1, random_state=0, **method)
    W = model.fit_transform(layout(X))
    assert model.reconstruction_err_ == pytest.approx((2 * loss(X, W, model)) ** 0.5, 0.01)


@pytest.mark.parametrize("init", ["random", "nndsvd", "nndsvda", "nndsvdar"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_every_start_leads_to_a_good_fit(init, shuffle):
    best = fv.NMF(4, random_state=0).fit(DIGITS).reconstruction_err_
    model = fv.NMF(4, init=init, shuffle=shuffle, random_state=0).fit(DIGITS)
    assert model.reconstruction_err_ == pytest.approx(best, 0.02)  # there are local minima


def test_a_custom_start_is_used_and_left_alone(rng):
    W, H = rng.random((30, 3)), rng.random((3, 8))
    W.flags.writeable = H.flags.writeable = False
    model = fv.NMF(init="custom")
    np.testing.assert_allclose(model.fit_transform(W @ H, W=W, H=H), W, atol=1e-6)
    np.testing.assert_allclose(model.components_, H, atol=1e-6)


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    k=st.integers(1, 12),
    method=st.sampled_from(METHODS),
    sparse=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 99),
)
def test_any_rank_fits_at_least_as_well_as_one_component(shape, k, method, sparse, dtype, seed):
    X = np.random.default_rng(seed).poisson(0.7, shape).astype(dtype)
    model, single = (fv.NMF(n, random_state=seed, **method) for n in (k, 1))
    W = model.fit_transform(scipy.sparse.csc_matrix(X) if sparse else X)
    assert W.shape == (len(X), k)
    assert loss(X, W, model) <= loss(X, single.fit_transform(X), single) + 1e-3 * (1 + X.sum())


def test_top_words():
    texts = ["cat cat dog", "dog cat cat", "tax law law law", "law tax law law"]
    vectorizer = fv.CountVectorizer()
    counts = vectorizer.fit_transform(texts)
    model, names = fv.NMF(2, init="nndsvd").fit(counts), vectorizer.get_feature_names_out()
    for words in vectorizer, names, dict(reversed(vectorizer.vocabulary_.items())):
        assert model.top_words(words, 2) == [["law", "tax"], ["cat", "dog"]]
    model.fit(pd.DataFrame(counts.toarray(), columns=names))
    assert model.top_words(k=1) == [["law"], ["cat"]]
    with pytest.raises(ValueError, match="3 words for 4 columns"):
        model.top_words(names[:3])


def test_it_warns_when_iterations_run_out():
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        assert fv.NMF(5, max_iter=3).fit(DIGITS).n_iter_ == 3


@each_layout
@pytest.mark.parametrize(
    ("bad", "message"), [(-1, "Negative"), (np.nan, "NaN"), (np.inf, "infinity")]
)
def test_bad_values_are_refused_and_the_fit_is_kept(layout, bad, message):
    model, X = fv.NMF(2).fit(DIGITS), DIGITS.copy()
    before, X[7, 3] = model.components_, bad
    for call in model.fit, model.transform:
        with pytest.raises(ValueError, match=message):
            call(layout(X))
    assert model.components_ is before


@pytest.mark.parametrize(
    ("options", "start", "message"),
    [
        ({"n_components": 0}, {}, "n_components"),
        ({"n_components": 65, "init": "nndsvd"}, {}, "at most 64"),
        ({"beta_loss": "hellinger"}, {}, "beta_loss must be one of"),
        ({"beta_loss": np.nan}, {}, "beta_loss must be a finite number"),
        ({"beta_loss": KL, "solver": "cd"}, {}, "use 'mu'"),
        ({"alpha_H": -1}, {}, "alpha_H"),
        ({"init": "custom"}, {}, "both W and H"),
        ({}, {"H": np.ones((2, 64))}, "neither"),
        ({"init": "custom"}, {"W": np.ones((3, 2)), "H": np.ones((2, 64))}, "W must have shape"),
        ({"init": "custom"}, {"W": np.ones((400, 2)), "H": -np.ones((2, 64))}, "negative"),
    ],
)
def test_bad_options_are_named(options, start, message):
    with pytest.raises(ValueError, match=message):
        fv.NMF(**options).fit(DIGITS, **start)


def test_factors_that_cannot_fit_in_memory_are_refused():
    with pytest.raises(MemoryError, match="lower n_components"):
        fv.NMF().fit(scipy.sparse.eye_array(1_000_000))


def test_saving(tmp_path):
    model, path = fv.NMF(3, beta_loss=KL, alpha_W=0.01).fit(DIGITS), tmp_path / "nmf.fv"
    model.save(path)
    loaded = fv.load(path)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.transform(DIGITS), model.transform(DIGITS))

    with open(path, "rb") as file:
        kind, state = read_state(file)
    state["fitted"]["components_"] = -model.components_
    write_state(path, kind, state)
    with pytest.raises(ValueError, match="negative"):
        fv.load(path)


def test_the_stored_file_opens():
    model = fv.load(STORED)
    np.testing.assert_allclose(model.components_, [[1, 0, 2], [0, 3, 0]])
    np.testing.assert_allclose(model.transform([[2, 3, 4]]), [[2, 1]])


def test_a_large_reconstruction_is_the_same_on_any_threads(rng):
    model, scores = fv.NMF(20, random_state=0).fit(rng.random((50, 211))), rng.random((10_001, 20))
    one, two = (model.set_params(n_jobs=n).inverse_transform(scores) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def parts(rng, n_rows=200):
    """Return a matrix of rank 4, plus noise with a deviation of 0.029."""
    return rng.random((n_rows, 4)) ** 3 @ rng.random((4, 30)) ** 3 + 0.1 * rng.random((n_rows, 30))


@each_method
@each_layout
@pytest.mark.parametrize(("dtype", "value"), [("f4", 1e6), ("f8", 1e6), ("f8", 1e10)])
def test_one_huge_value_costs_one_component_and_no_more(rng, method, layout, dtype, value):
    X = parts(rng).astype(dtype)
    clean = fv.NMF(4, **method).fit(X).reconstruction_err_
    X[3, 4] = value
    model = fv.NMF(5, **method)
    W = model.fit_transform(layout(X))
    assert model.reconstruction_err_ == pytest.approx((2 * loss(X, W, model)) ** 0.5, 1e-3)
    assert model.reconstruction_err_ < 1.05 * clean


@pytest.mark.parametrize("method", METHODS[:3], ids=["cd", "pg", "mu"])
@each_layout
@each_type
@pytest.mark.parametrize("kind", ["mean", "column", "row"])
def test_large_parts_of_the_data_do_not_end_the_fit(rng, method, layout, dtype, kind):
    X = parts(rng)
    clean = fv.NMF(4, **method).fit(X).reconstruction_err_
    X[{"mean": np.s_[:], "column": np.s_[:, 3], "row": np.s_[3]}[kind]] += 1e4
    X = X.astype(dtype)
    model = fv.NMF(5, **method).fit(layout(X))
    assert model.reconstruction_err_ < 1.05 * clean
    assert (2 * loss(X, model.transform(layout(X)), model)) ** 0.5 < 1.05 * clean


@pytest.mark.parametrize("beta_loss", ["frobenius", KL])
@each_layout
@pytest.mark.parametrize("offset", [1e2, 1e6])
def test_transform_tells_nearly_parallel_components_apart(rng, beta_loss, layout, offset):
    W, H = rng.random((20, 3)), offset + rng.random((3, 30))
    model = fv.NMF(init="custom", beta_loss=beta_loss, max_iter=1).fit(W @ H, W=W, H=H)
    model.components_ = H
    np.testing.assert_allclose(model.transform(layout(W @ H)), W, atol=0.01)


def test_one_huge_value_does_not_fill_the_sample(rng):
    X = parts(rng, 16_000)
    clean = fv.NMF(4).fit(X).reconstruction_err_
    X[3, 4] = 1e6
    assert fv.NMF(5).fit(X).reconstruction_err_ < 1.05 * clean


def test_topics_depend_neither_on_the_seed_nor_on_the_order_of_the_columns(rng):
    X = scipy.sparse.random_array((600, 400), density=0.05, rng=rng, format="csr")
    first, second = (fv.NMF(8, random_state=seed).fit(X).components_ for seed in (0, 1))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(fv.NMF(8).fit(X[:, ::-1]).components_[:, ::-1], first, atol=0.05)


@pytest.mark.parametrize("seed", [1, 3, 7])
def test_one_hot_columns_do_not_trap_the_fit(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((300, 5)) ** 3 @ rng.random((5, 40)) ** 3 + 0.1 * rng.random((300, 40))
    X = np.column_stack([X, rng.random(300) < 0.02, np.eye(3)[rng.integers(3, size=300)]])
    theirs = peer(7, METHODS[0]).fit(X).reconstruction_err_
    assert fv.NMF(7).fit(X).reconstruction_err_ < 1.01 * theirs


@each_method
@pytest.mark.parametrize("max_iter", [1, 3, 200])
def test_a_start_at_the_minimum_is_no_error(rng, method, max_iter):
    W, H = (rng.random(shape) * (rng.random(shape) < 0.6) for shape in [(40, 3), (3, 20)])
    model = fv.NMF(init="custom", max_iter=max_iter, **method)
    np.testing.assert_allclose(model.fit_transform(W @ H, W=W, H=H), W, atol=1e-3)


def test_a_run_that_ends_worse_than_it_began_is_an_error(monkeypatch):
    # No option can make these solvers climb, so their floor is raised until it ruins each step.
    monkeypatch.setattr(kullback_leibler, "MIN_VALUE_SHARE", 5.0)
    with pytest.raises(ValueError, match="ended higher than it began"):
        fv.NMF(3, beta_loss=KL).fit(DIGITS)


def test_components_that_a_penalty_has_crushed_can_transform():
    X = 1e-12 * np.ones((2, 3), np.float32)
    model = fv.NMF(9, solver="mu", alpha_W=0.1, max_iter=1).fit(X)
    assert np.isfinite(model.transform(X)).all()


def test_all_of_scikit_learns_options_are_taken():
    options = decomposition.NMF(3, verbose=True, shuffle=True).get_params()
    assert fv.NMF(**options).fit(DIGITS).get_params() == options | {"n_jobs": -1}


def test_the_settings_and_each_iterations_loss_are_logged(caplog):
    with caplog.at_level(logging.INFO, "fastvec"):
        model = fv.NMF(3, n_jobs=1).fit(DIGITS * 2.0**40)
    data, settings, *iterations, _ = caplog.messages
    assert data == "NMF: fitting a dense float64 matrix of 400 x 64"
    assert "3 components, beta 2, solver cd" in settings
    assert len(iterations) == model.n_iter_
    last_loss = float(iterations[-1].rpartition(" ")[2])
    assert last_loss == pytest.approx(model.reconstruction_err_**2 / 2, 1e-3)
