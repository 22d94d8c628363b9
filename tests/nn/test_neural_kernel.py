"""Each layer against NumPy, and its gradient against finite differences of that reference."""

import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit, log_softmax

from fastvec.linalg.sparse import SparseRows
from fastvec.nn import layer_stack
from fastvec.nn import network as network_module
from fastvec.nn.batches import Batching
from fastvec.nn.network import GATES_PER_CELL, Network
from fastvec.nn.parameters import NetworkParameters, PaddedShape

BOUNDS = np.array([0, 3, 4, 11, 13, 18])
SEQUENCES = Batching(5, 5, BOUNDS)


@pytest.fixture
def build(kernels, monkeypatch, rng):
    """Make a network on each instruction set, whose batches are split three ways."""
    monkeypatch.setattr(network_module, "neural", kernels("nn.neural"))
    monkeypatch.setattr(layer_stack, "neural", network_module.neural)
    monkeypatch.setattr(layer_stack, "MIN_BATCH_WORK_PER_THREAD", 1)
    monkeypatch.setattr(layer_stack, "MIN_BATCH_STEPS_PER_THREAD", 1)

    class WithRandomBiases(NetworkParameters):
        def get_or_create(self, name, rows, columns, init_std):
            return super().get_or_create(name, rows, columns, max(init_std, 0.2))

    return lambda batches: Network(WithRandomBiases(rng), batches, 3, trainable=True)


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def gradients(network, rng=None):
    """Adam's first mean is a tenth of the gradient, and a rate of zero moves nothing."""
    losses = network.run(schedule=np.zeros_like, rng=rng)
    found = {
        name: network.parameters.strip_padding(name, m[0]) for name, m in network.moments.items()
    }
    for name, moments in network.moments.items():
        padding_learns = np.count_nonzero(moments[0]) > np.count_nonzero(found[name])
        assert not padding_learns or name == "image_bias"  # whose padding is never read
    return losses.sum(), {name: 10 * network.batching.n_steps * g for name, g in found.items()}


def check_loss_and_gradients(network, reference):
    """Compare the loss with `reference(weights)`, and the gradient in random directions."""
    loss, found = gradients(network)
    weights = {name: array.astype(float) for name, array in network.parameters.arrays().items()}
    assert loss == pytest.approx(reference(weights), rel=1e-4)
    for name, array in weights.items():
        for step in 1e-7 * np.random.default_rng(1).standard_normal((3, *array.shape)):
            up, down = (reference(weights | {name: array + s}) for s in (step, -step))
            size = 1e-7 * np.linalg.norm(found[name])
            assert abs((found[name] * step).sum() - (up - down) / 2) < 1e-3 * size, name


def add_random_target(network, rng, y):
    """End with the squared error from a random target, and return that function."""
    target = normal(rng, network.batching.n_steps, *y.shape.axes)
    padded = np.zeros((len(target), *y.shape.padded), np.float32)
    padded[(..., *map(slice, y.shape.axes))] = target
    network.squared_error(y, network.input(padded.reshape(len(target), -1)))
    return lambda prediction: ((prediction - target) ** 2).sum()


def dense(w, name, x):
    return np.tensordot(x, w[name], x.ndim - 1) + w[f"{name}_bias"]


def convolve(images, filters):
    framed = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(framed, (3, 3), (1, 2))
    return np.einsum("nyxcij,ijcf->nyxf", patches, filters, optimize=True)


def pool(x):
    x = np.pad(x, [(0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)], "edge")
    return x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max(axis=(2, 4))


def recur(w, name, x):
    states = []
    for steps in np.split(x, BOUNDS[1:-1]):
        h = np.zeros(x.shape[2])
        for step in steps:
            u = dense(w, name, h[None])[0]
            if len(step) == 1:
                h = np.tanh(step[0] + u[0])
            else:
                r, z = expit(step[:2] + u[:2])
                h = (1 - z) * np.tanh(step[2] + r * u[2]) + z * h
            states.append(h)
    return np.array(states)


@pytest.mark.parametrize("sizes", [(1, 1, 2, 1), (7, 5, 33, 19), (211, 300, 100, 270)])
def test_dense_and_rectified_layers(build, rng, sizes):
    n, n_in, n_hidden, n_out = sizes
    network, x = build(Batching(n, n)), normal(rng, n, n_in)
    hidden = network.relu(network.dense("a", network.input(x), PaddedShape.aligned(n_hidden)))
    network.parameters["a_bias"][:2] = 3  # never all dead
    error = add_random_target(network, rng, network.dense("b", hidden, PaddedShape.aligned(n_out)))
    check_loss_and_gradients(network, lambda w: error(dense(w, "b", dense(w, "a", x).clip(0))))


def test_sparse_rows_as_input_and_as_target(build, rng):
    x = normal(rng, 9, 37) * (rng.random((9, 37)) < 0.2)
    x[4] = 0
    network, rows = build(Batching(9, 9)), SparseRows.from_scipy(scipy.sparse.csr_array(x))
    y = network.dense("b", network.sparse_linear("a", rows, 19), PaddedShape.aligned(37))
    network.squared_error(y, network.input(rows))
    check_loss_and_gradients(network, lambda w: ((dense(w, "b", x @ w["a"]) - x) ** 2).sum())


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 10, 1), (4, 5, 3), (3, 2, 16)])
def test_convolution_and_pooling(build, rng, shape):
    network, x = build(Batching(4, 4)), normal(rng, 4, *shape)
    maps = network.convolution(
        "a", network.input(x.reshape(4, -1), shape=PaddedShape.packed(*shape)), 5
    )
    error = add_random_target(network, rng, network.convolution("b", network.max_pool(maps), 19))

    def reference(w):
        return error(convolve(pool(convolve(x, w["a"]) + w["a_bias"]), w["b"]) + w["b_bias"])

    check_loss_and_gradients(network, reference)


def test_pooling_gives_tied_pixels_one_gradient(build, rng):
    network, x = build(Batching(2, 2)), np.zeros((2, 15), np.float32)
    maps = network.convolution("a", network.input(x, shape=PaddedShape.packed(3, 5, 1)), 2)
    error = add_random_target(network, rng, network.max_pool(maps))
    bias = network.parameters["a_bias"].astype(float)
    slope = (error(bias + [1e-6, 0]) - error(bias - [1e-6, 0])) / 2e-6  # noqa: RUF005
    assert gradients(network)[1]["a_bias"][0] == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 10, 1), (4, 5, 3), (3, 3, 16)])
def test_unpooling_and_transposed_convolution(build, rng, shape):
    height, width, _ = shape
    network, x = build(Batching(4, 4)), normal(rng, 4, 3)
    small = network.dense(
        "a", network.input(x), PaddedShape.aligned(-(-height // 2), -(-width // 2), 19)
    )
    maps = network.transposed_convolution(
        "b", network.unpool(small, height, width), PaddedShape.aligned(height, width, 5)
    )
    error = add_random_target(
        network, rng, network.transposed_convolution("image", maps, PaddedShape.packed(*shape))
    )

    def reference(w):
        y = dense(w, "a", x).repeat(2, 1).repeat(2, 2)[:, :height, :width]
        for name in ("b", "image"):
            y = convolve(y, w[name][::-1, ::-1].swapaxes(2, 3)) + w[f"{name}_bias"]
        return error(y)

    check_loss_and_gradients(network, reference)


@pytest.mark.parametrize("cell", GATES_PER_CELL)
@pytest.mark.parametrize("add", [False, True])
def test_recurrence_over_unequal_lengths(build, rng, cell, add):
    network, x, gates = (
        build(SEQUENCES),
        normal(rng, 18, 3),
        PaddedShape.aligned(GATES_PER_CELL[cell], 19),
    )
    steps = network.input(x)
    last = network.recurrent("encoder", network.dense("a", steps, gates), last_only=True)
    onto = network.dense("c", steps, gates) if add else None
    drive = network.repeat_over_steps(network.dense("b", last, gates), onto)
    error = add_random_target(network, rng, network.recurrent("decoder", drive))

    def reference(w):
        last = recur(w, "encoder", dense(w, "a", x))[BOUNDS[1:] - 1]
        drive = dense(w, "b", last).repeat(np.diff(BOUNDS), 0) + (dense(w, "c", x) if add else 0)
        return error(recur(w, "decoder", drive))

    check_loss_and_gradients(network, reference)


@pytest.mark.parametrize(("left", "right"), [(0, 0), (3, 0), (2, 2), (0, 1)])
def test_windows_stop_at_line_ends(build, rng, left, right):
    lines = [list(rng.integers(1, 30, length - 1)) for length in np.diff(BOUNDS)]
    tokens = np.int32([word for line in lines for word in [*line, 0]])
    contexts = [
        padded[i : i + left] + padded[i + left + 1 : i + left + 1 + right] or [padded[i]]
        for line in lines
        for padded in [[0] * left + line + [0] * (right + 1)]
        for i in range(len(line) + 1)
    ]
    network = build(Batching(18, 18))
    error = add_random_target(
        network,
        rng,
        network.embedding(
            "e", tokens, n_words=30, dim=21, end_token=0, left=left, right=right, init_std=1
        ),
    )
    check_loss_and_gradients(network, lambda w: error(w["e"][contexts]))


def softmax_network(build, x, tokens, counts, n_draws=None):
    network = build(Batching(len(x), len(x)))
    network.softmax_cross_entropy(
        "s", network.dense("a", network.input(x), PaddedShape.aligned(21)), tokens, counts, n_draws
    )
    return network


def logits_of(w, x):
    return dense(w, "a", x) @ w["s"].T + w["s_bias"].T


@pytest.mark.parametrize(("n", "n_words"), [(1, 2), (11, 19), (230, 450)])
def test_full_softmax(build, rng, n, n_words):
    x, tokens = normal(rng, n, 5), rng.integers(n_words, size=n, dtype=np.int32)
    network = softmax_network(build, x, tokens, np.arange(n_words) + 1)
    check_loss_and_gradients(
        network, lambda w: -log_softmax(logits_of(w, x), axis=1)[np.arange(n), tokens].sum()
    )


def test_softmax_straight_on_a_padded_window(build, rng):
    tokens = np.int32([*rng.integers(1, 30, 17), 0])
    network = build(Batching(18, 18))
    window = network.embedding("e", tokens, n_words=30, dim=21, end_token=0, left=2, init_std=1)
    network.softmax_cross_entropy("s", window, tokens, np.arange(30) + 1)
    contexts = np.lib.stride_tricks.sliding_window_view([0, 0, *tokens[:-1]], 2)

    def reference(w):
        logits = np.einsum("nkd,wkd->nw", w["e"][contexts], w["s"]) + w["s_bias"].T
        return -log_softmax(logits, axis=1)[np.arange(18), tokens].sum()

    check_loss_and_gradients(network, reference)


def test_sampled_softmax_has_the_gradient_of_its_estimate(build, rng):
    x, tokens, counts = normal(rng, 40, 5), np.int32(rng.integers(900, size=40)), np.arange(900) + 1
    network = softmax_network(build, x, tokens, counts, 250)
    chosen = np.flatnonzero(gradients(network)[1]["s_bias"])
    for moments in network.moments.values():
        moments[:] = 0
    expected = 40 * counts / counts.sum() + 250 * counts**0.75 / (counts**0.75).sum()
    weights = np.zeros((40, 900))
    weights[:, chosen] = 1 / -np.expm1(-expected[chosen])
    weights[np.arange(40), tokens] = 1
    assert 200 < len(chosen) <= 290

    def reference(w):
        logits = logits_of(w, x)
        return (np.log((weights * np.exp(logits)).sum(1)) - logits[np.arange(40), tokens]).sum()

    check_loss_and_gradients(network, reference)


def test_sampled_softmax_estimates_the_whole_sum(build, rng):
    counts = 10_000 // np.arange(1, 1001)
    x, tokens = normal(rng, 64, 5), np.int32(rng.choice(1000, 64, p=counts / counts.sum()))
    network = softmax_network(build, x, tokens, counts, 200)
    estimates = [network.run(schedule=np.zeros_like, rng=rng).mean() for _ in range(30)]
    assert np.std(estimates) > 0
    assert np.mean(estimates) == pytest.approx(network.run().mean(), abs=0.1)


def test_dropout_and_noise_have_the_right_gradient_and_sizes(build, rng):
    network, x = build(Batching(300, 300)), normal(rng, 300, 3)
    y = network.dense("a", network.input(x), PaddedShape.aligned(37))
    clean, dropped = network.output(y), network.output(network.dropout_and_noise(y, rng, 0.25))
    noisy = network.output(network.dropout_and_noise(y, rng, 0, 0.5))
    error = add_random_target(network, rng, y)
    run = network.run
    network.run = lambda **options: run(**options | {"rng": np.random.default_rng(5)})
    network.run()
    factors, terms = dropped / clean, noisy - dropped
    assert np.unique(factors.round(3)).tolist() == pytest.approx([0, 1.333])
    assert (factors == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert (terms.mean(), terms.std()) == pytest.approx((0, 0.5), abs=0.02)
    check_loss_and_gradients(network, lambda w: error(dense(w, "a", x) * factors + terms))
    run()
    assert np.array_equal(noisy, clean)


def test_dropped_tokens_get_no_gradient(build, rng):
    network, tokens = build(Batching(200, 200)), np.arange(200, dtype=np.int32)
    y = network.embedding("e", tokens, n_words=200, dim=3, end_token=0, init_std=1, dropout=0.4)
    rows = network.output(y)[:, 0]
    add_random_target(network, rng, y)
    found, kept = gradients(network, rng)[1]["e"], rows.any(axis=1)
    assert kept.mean() == pytest.approx(0.6, abs=0.1)
    assert np.array_equal(found.any(axis=1), kept)


def test_kernels_refuse_what_does_not_fit(kernels):
    neural = kernels("nn.neural")
    sizes = neural.DatasetSizes(4, None, 2, 2, 1)
    tensor = neural.Tensor(sizes, 3, False, False)
    table = neural.Parameter(np.zeros((5, 16), np.float32), 16, None)
    network = neural.BatchRunner(
        sizes, [neural.DenseInput(np.zeros((4, 3), np.float32), np.zeros(3), 1, tensor)], 1, 0
    )
    for attempt in [
        lambda: neural.DatasetSizes(2, np.array([0, 2, 2]), 2, 2, 1),
        lambda: neural.DenseInput(np.zeros((3, 3), np.float32), np.zeros(3), 1, tensor),
        lambda: neural.Dense(tensor, tensor, table, table),
        lambda: neural.WindowEmbedding(np.int32([0, 1, 5, 2]), tensor, table, 1, 0, 0, 0, None),
        lambda: network.set_batches(np.array([4]), np.array([0, 1]), np.zeros(1), None, None),
        lambda: network.set_batches(np.arange(3), np.array([0, 3]), np.zeros(3), None, None),
    ]:
        with pytest.raises(ValueError, match="must fit"):
            attempt()
