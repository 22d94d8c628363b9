import numpy as np
import pytest
import scipy.sparse

from fastvec.core.memory import aligned_zeros, padded_rows
from fastvec.linalg.sparse import SparseRows
from tests.helpers import finite_gradient

X_MAX, ALPHA = 5, 0.75


def loss_of(counts, parameters):
    """The last column of `parameters` holds the biases."""
    (words, contexts), biases = parameters[..., :-1], parameters[..., -1]
    errors = words @ contexts.T + biases[0][:, None] + biases[1] - np.log(counts + (counts == 0))
    return (np.minimum(1, (counts / X_MAX) ** ALPHA) * errors**2).sum()


def one_epoch(kernel, counts, parameters, rate, squares, mean_weight=0, log_offset=0):
    _, n, dim = parameters[..., :-1].shape
    weights = padded_rows(2 * n, dim).reshape(2, n, -1)
    scalars = aligned_zeros((2, n, 4), np.float32)
    weights[..., :dim], scalars[..., 0] = parameters[..., :-1], parameters[..., -1]
    scalars[..., 1:3] = squares
    rows = SparseRows.from_scipy(scipy.sparse.csr_array(counts))
    pairs, sizes = kernel.shuffle_into_blocks(*rows[:3], group=0, group_bits=0, seed=1)
    queue = kernel.BlockQueue(
        pairs,
        np.array([0, *sizes]),
        weights,
        scalars,
        n_groups=1,
        dim=dim,
        x_max=X_MAX,
        alpha=ALPHA,
        learning_rate=rate,
        log_offset=log_offset,
        start_weight=mean_weight,
        heavy_weight=0.05,
        min_bias_weight=0,
    )
    queue.fill(np.array([0]), np.array([0]))
    assert queue.train(5) == np.count_nonzero(counts)
    return np.concatenate([weights[..., :dim], scalars[..., :1]], axis=2), scalars, queue.loss()


@pytest.mark.parametrize("dim", [1, 16, 21])
def test_an_epoch_follows_the_gradient(kernels, rng, dim):
    counts = rng.uniform(0.1, 10, (7, 7)) * (rng.random((7, 7)) < 0.8)
    parameters = rng.standard_normal((2, 7, dim + 1)) / dim**0.5
    # Large sums of squares make the steps small and equal.
    after, _, loss = one_epoch(
        kernels("cooccurrence.glove"), counts, parameters, rate=1, squares=1e6
    )
    expected = -finite_gradient(lambda p: loss_of(counts, p), parameters) / 2
    assert loss == pytest.approx(loss_of(counts, parameters), rel=0.02)
    np.testing.assert_allclose(
        1e3 * (after - parameters), expected, atol=0.02 * abs(expected).max()
    )


def test_adagrad_keeps_one_sum_for_each_row(kernels, rng):
    counts, parameters = np.diag(rng.uniform(0.1, 10, 20)), rng.standard_normal((2, 20, 10))
    after, scalars, loss = one_epoch(
        kernels("cooccurrence.glove"), counts, parameters, rate=0.1, squares=1
    )
    gradient = finite_gradient(lambda p: loss_of(counts, p), parameters) / 2
    squares = 1 + (gradient[..., :-1] ** 2).mean(axis=2)
    assert loss == pytest.approx(loss_of(counts, parameters), rel=1e-5)
    np.testing.assert_allclose(scalars[..., 1], squares, rtol=1e-4)
    steps = 0.1 * gradient[..., :-1] / np.sqrt(squares)[..., None]
    np.testing.assert_allclose(after[..., :-1], parameters[..., :-1] - steps, atol=1e-5)


@pytest.mark.parametrize(("mean_weight", "slowing"), [(0.02, 1), (0.1, 4), (1, 12)])
def test_a_row_of_heavy_pairs_takes_shorter_steps(kernels, rng, mean_weight, slowing):
    counts, parameters = np.diag(rng.uniform(2, 10, 20)), rng.standard_normal((2, 20, 10)) / 10
    after, scalars, _ = one_epoch(
        kernels("cooccurrence.glove"), counts, parameters, 0.1, 1, mean_weight
    )
    gradient = finite_gradient(lambda p: loss_of(counts, p), parameters) / 2
    divisors = np.maximum(np.sqrt(1 + (gradient[..., :-1] ** 2).mean(axis=2)), slowing)
    steps = 0.1 * gradient[..., :-1] / divisors[..., None]
    np.testing.assert_allclose(after[..., :-1], parameters[..., :-1] - steps, atol=1e-5)
    bias_steps = gradient[..., -1] / np.maximum(np.hypot(1, gradient[..., -1]), 4 * mean_weight)
    np.testing.assert_allclose(after[..., -1], parameters[..., -1] - bias_steps, atol=1e-5)
    weights = np.minimum(1, (counts.diagonal() / X_MAX) ** ALPHA)
    np.testing.assert_allclose(scalars[..., 3], [(weights - mean_weight) / 32] * 2, atol=1e-6)


def test_the_offset_comes_off_each_logarithm(kernels, rng):
    counts, parameters = np.diag(rng.uniform(10, 20, 20)), rng.standard_normal((2, 20, 10))
    plain = one_epoch(kernels("cooccurrence.glove"), counts, parameters, 0.1, 1)[0]
    scaled = one_epoch(
        kernels("cooccurrence.glove"), counts * 1e9, parameters, 0.1, 1, log_offset=np.log(1e9)
    )
    np.testing.assert_allclose(scaled[0], plain, atol=1e-4)
