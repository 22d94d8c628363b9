import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special

from fastvec.linalg.sparse import SparseRows

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])
L1, L2, FLOOR = 0.3, 0.2, 1e-6


def assert_close(found, wanted):
    tolerance = 2e-4 if found.dtype == np.float32 else 1e-10
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


def random_problem(rng, dtype, n=331, d=37, k=19):
    data = rng.random((n, d)) * (rng.random((n, d)) < 0.4) * k
    return (m.astype(dtype) for m in (data, rng.random((n, k)), rng.random((d, k)) ** 4))


def reference_sweep(method, data, w, h):
    """One sweep, in float64."""
    data, w, h = (m.astype(float) for m in (data, w, h))
    gram, products = h.T @ h + L2 * np.eye(h.shape[1]), data @ h
    if method == "cd":
        for j in range(len(gram)):
            w[:, j] = (w[:, j] + (products[:, j] - L1 - w @ gram[j]) / gram[j, j]).clip(0)
        return w
    if method == "pg":
        lengths = np.sqrt(gram.diagonal())
        return (w + (products - L1 - w @ gram) / (lengths * (gram @ (1 / lengths)))).clip(0)
    if method == "mu":
        w *= products / (w @ gram + L1)
    else:
        linear = h.sum(axis=0) + L1
        w = (np.sqrt(linear**2 + 4 * L2 * w * (data / (w @ h.T) @ h)) - linear) / (2 * L2)
    return np.maximum(w, FLOOR * w.max(axis=1, keepdims=True))


@pytest.mark.parametrize("method", ["cd", "pg", "mu", "kl"])
def test_a_dense_pass_matches_the_formulas(kernels, rng, dtype, method):
    kernel, (data, w, h) = kernels("nmf.nmf"), random_problem(rng, dtype)
    update = kernel.FactorUpdate(
        method, kernel.summarize_factor(h, method == "kl"), L1, L2, 1, FLOOR, 0.6
    )
    extrapolated, current, sums = w.copy(), w.copy(), np.empty_like(h)
    cross_term = kernel.dense_pass(update, extrapolated, current, data, h, sums)

    wanted = reference_sweep(method, data, w, h)
    assert_close(current, wanted)
    if method in ("cd", "pg"):
        assert_close(extrapolated, (wanted + 0.6 * (wanted - w)).clip(0))
    else:
        assert_close(extrapolated, wanted * (wanted / w).clip(0.5, 2) ** 0.6)
    if method == "kl":
        assert_close(sums, (data / (wanted @ h.T)).T @ wanted)
        assert cross_term == pytest.approx(scipy.special.rel_entr(data, w @ h.T).sum(), 1e-4)
    else:
        assert_close(sums, data.T @ wanted)
        assert cross_term == pytest.approx(np.vdot(data, wanted @ h.T), 1e-4)


@pytest.mark.parametrize("method", ["cd", "pg"])
def test_many_sweeps_solve_non_negative_least_squares(kernels, rng, dtype, method):
    kernel, (data, w, h) = kernels("nmf.nmf"), random_problem(rng, dtype, n=70, k=5)
    update = kernel.FactorUpdate(
        method, kernel.summarize_factor(h, False), 0, 0, 500, 0, 0, [3, 1, 4, 0, 2]
    )
    current = w.copy()
    kernel.update_rows(update, w, current, data @ h)
    assert_close(current, [scipy.optimize.nnls(h, row)[0] for row in data])


@pytest.mark.parametrize("k", [1, 16, 19, 70])
def test_sparse_kl_products(kernels, rng, dtype, k):
    data, w, h = random_problem(rng, dtype, k=k)
    rows = SparseRows.from_scipy(scipy.sparse.csr_array(data), dtype)
    products = np.empty_like(w)
    logs = kernels("nmf.nmf").sparse_kl_products(*rows[:3], w, h, products)
    assert_close(products, data / (w @ h.T) @ h)
    assert logs == pytest.approx(scipy.special.rel_entr(data, w @ h.T).sum(), 1e-4)


def test_summaries_span_several_runs(kernels, rng, dtype):
    factor = rng.random((2500, 7)).astype(dtype)
    wide = factor.astype(float)
    np.testing.assert_allclose(
        kernels("nmf.nmf").summarize_factor(factor, False), wide.T @ wide, 1e-5
    )
    np.testing.assert_allclose(
        kernels("nmf.nmf").summarize_factor(factor, True), [wide.sum(axis=0)], 1e-5
    )


def test_wrong_shapes_are_refused(kernels, rng, dtype):
    kernel, (data, w, h) = kernels("nmf.nmf"), random_problem(rng, dtype)
    gram = kernel.summarize_factor(h, False)
    update = kernel.FactorUpdate("cd", gram, 0, 0, 1, 0, 0)
    for call, message in [
        (lambda: kernel.FactorUpdate("kl", gram, 0, 0, 1, 0, 0), "summary does not fit"),
        (lambda: kernel.FactorUpdate("cd", gram, 0, 0, 1, 0, 0, range(1, 20)), "each of 19"),
        (lambda: kernel.update_rows(update, w, w[1:], w), "update of 19 components"),
        (lambda: kernel.update_rows(update, w, w, w[1:]), "products do not fit the factor"),
        (lambda: kernel.dense_pass(update, w, w, data[1:], h, None), "do not fit the data"),
        (lambda: kernel.dense_pass(update, w, w, data, h[1:], None), "do not fit the data"),
        (lambda: kernel.dense_pass(update, w, w, data, h, h[1:]), "do not fit the other factor"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
