import numpy as np
import pytest
import scipy.sparse

from fastvec.linalg.sparse import SparseRows
from tests.helpers import finite_gradient

each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_beta = pytest.mark.parametrize("beta", [-0.7, 0, 0.3, 0.5, 1.5, 2.4, 3])


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-4 if found.dtype == np.float32 else 1e-10)


def random_problem(rng, dtype, beta, n=135, d=531, k=7):
    """The sizes leave partial tiles and partial vectors. Only a positive beta gets zeros."""
    data = (0.1 + rng.random((n, d))) * (rng.random((n, d)) < (0.3 if beta > 0 else 1))
    return [m.astype(dtype) for m in (data, 0.1 + rng.random((n, k)), rng.random((k, d)) ** 2)]


def fit_term(data, w, h, beta):
    fitted = w.astype(float) @ h
    if beta == 0:
        return (data / fitted - np.log(data / fitted)).sum()
    return (fitted**beta / beta - data * fitted ** (beta - 1) / (beta - 1)).sum()


@each_type
@each_beta
def test_the_terms_match_the_formulas(kernels, rng, dtype, beta):
    kernel = kernels("nmf.beta_divergence")
    data, w, h = random_problem(rng, dtype, beta)
    fitted = w.astype(float) @ h
    weights = np.array([data * fitted ** (beta - 2), fitted ** (beta - 1)])

    w_terms = np.zeros((2, *w.shape), dtype)
    found = kernel.add_dense_terms(beta, data, w, h, False, w_terms)
    assert_close(w_terms, weights @ h.T)
    assert found == pytest.approx(fit_term(data, w, h, beta), 1e-5)

    h_terms = np.zeros((2, *h.shape), dtype)
    kernel.add_dense_terms(beta, data, w, h, True, h_terms)
    assert_close(h_terms, w.T @ weights)

    rows = SparseRows.from_scipy(scipy.sparse.csr_array(data), dtype)
    sparse_terms = np.zeros_like(w_terms)
    assert kernel.add_sparse_terms(beta, *rows[:3], w, h, sparse_terms) == pytest.approx(found)
    assert_close(sparse_terms, w_terms)


@each_beta
def test_the_terms_differ_by_the_gradient(kernels, rng, beta):
    data, w, h = random_problem(rng, np.float64, beta, n=4, d=9, k=3)
    terms = np.zeros((2, *w.shape))
    kernels("nmf.beta_divergence").add_dense_terms(beta, data, w, h, False, terms)
    wanted = finite_gradient(lambda w: fit_term(data, w, h, beta), w)
    np.testing.assert_allclose(terms[1] - terms[0], wanted, rtol=1e-3, atol=1e-4)


@each_type
@pytest.mark.parametrize("exponent", [1, 0.4])
def test_an_update_matches_the_formula(kernels, rng, dtype, exponent):
    start, old, *terms = (0.1 + rng.random((4, 13, 5))).astype(dtype)
    terms = np.array(terms)
    terms[0, 0] = 0  # an empty row
    terms[0, 1, 2] = 0  # a value that the floor must keep
    extrapolated = start.copy()
    current = old.copy()
    kernels("nmf.beta_divergence").multiplicative_update(
        extrapolated,
        current,
        terms,
        l1=0.3,
        l2=0.2,
        exponent=exponent,
        min_share=0.01,
        momentum=0.6,
    )
    wanted = start * (terms[0] / (terms[1] + 0.3 + 0.2 * start.astype(float))) ** exponent
    wanted = np.maximum(wanted, 0.01 * wanted.max(axis=1, keepdims=True))
    assert_close(current, wanted)
    assert_close(extrapolated, wanted * (wanted / old).clip(0.5, 2) ** 0.6)


def test_wrong_shapes_are_refused(kernels, rng):
    kernel = kernels("nmf.beta_divergence")
    data, w, h = random_problem(rng, np.float64, 3, n=2, d=9, k=3)
    terms = np.zeros((2, 2, 3))
    entries = np.zeros(1, np.int32), np.ones(1)
    for call, message in [
        (lambda: kernel.add_dense_terms(1, data, w, h, False, terms), "KL loss"),
        (lambda: kernel.add_dense_terms(3, data[1:], w, h, False, terms), "do not fit the data"),
        (lambda: kernel.add_dense_terms(3, data, w, h[1:], False, terms), "do not fit each other"),
        (lambda: kernel.add_dense_terms(3, data, w, h, True, terms), "terms do not fit"),
        (lambda: kernel.add_sparse_terms(3, np.arange(3), *entries, w, h, terms), "the entries"),
        (lambda: kernel.multiplicative_update(w, w[1:], terms, 0, 0, 1, 0, 0), "terms do not fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
