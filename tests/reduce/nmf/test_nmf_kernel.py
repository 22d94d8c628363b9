import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special

from fastvec.linalg.sparse import SparseRows

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])
L1, L2, FLOOR = 0.3, 0.2, 1e-6


def close(found, wanted):
    tolerance = 2e-4 if found.dtype == np.float32 else 1e-10
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


def problem(rng, dtype, n=331, d=37, k=19):
    data = rng.random((n, d)) * (rng.random((n, d)) < 0.4) * k
    return (m.astype(dtype) for m in (data, rng.random((n, k)), rng.random((d, k)) ** 4))


def swept(method, data, w, h):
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
    kernel, (data, w, h) = kernels("nmf.nmf"), problem(rng, dtype)
    update = kernel.Update(method, kernel.summarize(h, method == "kl"), L1, L2, 1, FLOOR, 0.6)
    ahead, solved, sums = w.copy(), w.copy(), np.empty_like(h)
    measured = kernel.dense_pass(update, ahead, solved, data, h, sums)

    wanted = swept(method, data, w, h)
    close(solved, wanted)
    if method in ("cd", "pg"):
        close(ahead, (wanted + 0.6 * (wanted - w)).clip(0))
    else:
        close(ahead, wanted * (wanted / w).clip(0.5, 2) ** 0.6)
    if method == "kl":
        close(sums, (data / (wanted @ h.T)).T @ wanted)
        assert measured == pytest.approx(scipy.special.rel_entr(data, w @ h.T).sum(), 1e-4)
    else:
        close(sums, data.T @ wanted)
        assert measured == pytest.approx(np.vdot(data, wanted @ h.T), 1e-4)


@pytest.mark.parametrize("method", ["cd", "pg"])
def test_many_sweeps_solve_non_negative_least_squares(kernels, rng, dtype, method):
    kernel, (data, w, h) = kernels("nmf.nmf"), problem(rng, dtype, n=70, k=5)
    update = kernel.Update(method, kernel.summarize(h, False), 0, 0, 500, 0, 0, [3, 1, 4, 0, 2])
    solved = w.copy()
    kernel.update_rows(update, w, solved, data @ h)
    close(solved, [scipy.optimize.nnls(h, row)[0] for row in data])


@pytest.mark.parametrize("k", [1, 16, 19, 70])
def test_ratio_products(kernels, rng, dtype, k):
    data, w, h = problem(rng, dtype, k=k)
    rows = SparseRows.from_scipy(scipy.sparse.csr_array(data), dtype)
    products = np.empty_like(w)
    logs = kernels("nmf.nmf").ratio_products(*rows[:3], w, h, products)
    close(products, data / (w @ h.T) @ h)
    assert logs == pytest.approx(scipy.special.rel_entr(data, w @ h.T).sum(), 1e-4)


def test_summaries_span_several_runs(kernels, rng, dtype):
    factor = rng.random((2500, 7)).astype(dtype)
    wide = factor.astype(float)
    np.testing.assert_allclose(kernels("nmf.nmf").summarize(factor, False), wide.T @ wide, 1e-5)
    np.testing.assert_allclose(kernels("nmf.nmf").summarize(factor, True), [wide.sum(axis=0)], 1e-5)


def test_wrong_shapes_are_refused(kernels, rng, dtype):
    kernel, (data, w, h) = kernels("nmf.nmf"), problem(rng, dtype)
    gram = kernel.summarize(h, False)
    update = kernel.Update("cd", gram, 0, 0, 1, 0, 0)
    for call in [
        lambda: kernel.Update("kl", gram, 0, 0, 1, 0, 0),
        lambda: kernel.Update("cd", gram, 0, 0, 1, 0, 0, range(1, 20)),
        lambda: kernel.update_rows(update, w, w[1:], w),
        lambda: kernel.update_rows(update, w, w, w[1:]),
        lambda: kernel.dense_pass(update, w, w, data[1:], h, None),
        lambda: kernel.dense_pass(update, w, w, data, h[1:], None),
        lambda: kernel.dense_pass(update, w, w, data, h, h[1:]),
    ]:
        with pytest.raises(ValueError, match=r"fit|order"):
            call()
