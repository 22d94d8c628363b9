"""Word2vec's windows and the kernels of the losses, against their objectives, written in NumPy."""

import numpy as np
import pytest

from fastvec._native.sgd.alias import alias_table
from fastvec._native.word2vec.windows import WindowSource
from fastvec.core.memory import padded_rows
from fastvec.embed.sgd.hot_rows import HotRows
from fastvec.embed.sgd.huffman import HuffmanTree
from tests.helpers import finite_gradient

RATE = 3e-5  # so small that all steps see nearly the starting weights
KEEP_ALL = 2**32 - 1


def huffman_paths(counts):
    return HuffmanTree.from_counts(counts).paths()


def start(rng, n_words, dim):
    return rng.standard_normal((2, n_words, dim)).astype(np.float32).astype(float) / dim**0.5


def run(
    new_worker, tokens, weights, *, window, cbow, rate=RATE, segments=None, keep=KEEP_ALL, **options
):
    """Return the weights after one pass, its loss and its number of predictions."""
    _, n_words, dim = weights.shape
    padded = [padded_rows(n_words, dim) for _ in range(2)]
    for matrix, values in zip(padded, weights, strict=True):
        matrix[:, :dim] = values
    tokens, keep = np.array(tokens, np.int32), np.full(n_words, keep, np.uint32)
    source = WindowSource(keep, window=window, cbow=cbow, max_segment_length=len(tokens))
    worker = new_worker(source, *padded, dim=dim, **options)
    segments = np.array(segments or [(0, len(tokens))])
    loss, n = worker.train(tokens, segments, np.full(len(segments), rate, np.float32), 1)
    worker.flush()
    assert not any(matrix[:, dim:].any() for matrix in padded)
    return np.stack([matrix[:, :dim] for matrix in padded]), loss, n


def total_loss(weights, line, cbow, loss_of):
    """Every word of a line, predicted from all the others."""
    total = 0
    for i, word in enumerate(line):
        contexts = weights[0][np.delete(line, i)]
        hidden = contexts.mean(axis=0, keepdims=True) if cbow else contexts
        total += loss_of(hidden @ weights[1].T, word)
    return total


def objective(kernels, name, n_words, negatives):
    """Return a kernel, its options, and the loss of predicting a word from rows of scores."""
    if name == "negative":  # every draw is the last word
        options = {"alias_table": alias_table(np.eye(n_words)[-1]), "negatives": negatives}
        return (
            kernels("sgd.logistic").LogisticWorker,
            options,
            lambda s, w: (np.logaddexp(0, -s[:, w]) + negatives * np.logaddexp(0, s[:, -1])).sum(),
        )
    if name == "hierarchical":
        offsets, steps = huffman_paths(2 ** np.arange(n_words)[::-1])

        def path_loss(scores, word):
            path = steps[offsets[word] : offsets[word + 1]].astype(int)
            return np.logaddexp(0, scores[:, path // 2] * (1 - 2 * (path % 2))).sum()

        return kernels("sgd.logistic").LogisticWorker, {"paths": (offsets, steps)}, path_loss
    return (
        kernels("sgd.full_softmax").SoftmaxWorker,
        {"batch_size": 3},
        lambda s, w: (np.log(np.exp(s).sum(axis=1)) - s[:, w]).sum(),
    )


@pytest.mark.parametrize("cbow", [False, True])
@pytest.mark.parametrize("name", ["negative", "hierarchical", "softmax"])
@pytest.mark.parametrize(
    ("dim", "length", "negatives"),
    [(1, 2, 1), (7, 5, 2), (16, 4, 3), (37, 3, 4), (70, 6, 5), (5, 20, 13)],
)
def test_a_pass_follows_the_gradient_of_its_loss(kernels, rng, name, cbow, dim, length, negatives):
    weights, line = start(rng, length + 1, dim), np.arange(length)
    new_worker, options, loss_of = objective(kernels, name, length + 1, negatives)
    after, loss, n = run(new_worker, [*line, -1], weights, window=0, cbow=cbow, **options)

    assert n == length * (1 if cbow else length - 1)
    assert loss == pytest.approx(total_loss(weights, line, cbow, loss_of), rel=0.03)
    expected = -finite_gradient(lambda w: total_loss(w, line, cbow, loss_of), weights)
    if cbow:  # as in the C tool, each context takes the whole step of their mean
        expected[0] *= length - 1
    np.testing.assert_allclose((after - weights) / RATE, expected, atol=0.05 * abs(expected).max())


@pytest.mark.parametrize("name", ["negative", "hierarchical", "softmax"])
def test_the_loss_is_exact_when_nothing_moves(kernels, rng, name):
    weights, line = 2 * start(rng, 10, 21), np.arange(9)
    new_worker, options, loss_of = objective(kernels, name, 10, 7)
    loss = run(new_worker, [*line, -1], weights, rate=0, window=0, cbow=False, **options)[1]
    assert loss == pytest.approx(total_loss(weights, line, False, loss_of), rel=1e-5)


def count_predictions(kernels, tokens, **options):
    paths = huffman_paths(np.array([2, 1]))
    return run(
        kernels("sgd.logistic").LogisticWorker,
        tokens,
        np.zeros((2, 2, 4)),
        cbow=False,
        paths=paths,
        **options,
    )[2]


def test_windows_skip_rare_words_stop_at_line_ends_and_cross_segments(kernels):
    tokens = [0, 9, 9, 1, 0, -1, 1, -1, 0, 1, -1]
    assert count_predictions(kernels, tokens, window=1) == 6
    singly = [(i, i + 1) for i in range(len(tokens))]
    assert count_predictions(kernels, tokens, window=1, segments=singly) == 6
    assert count_predictions(kernels, tokens, window=0, segments=singly) == 8


def test_windows_are_uniform_and_subsampling_keeps_its_share(kernels):
    tokens = [0, 1] * 50_000 + [-1]
    assert count_predictions(kernels, tokens, window=20) == pytest.approx(21e5, rel=0.01)
    assert count_predictions(kernels, tokens, window=1, keep=2**30) == pytest.approx(5e4, rel=0.02)
    assert count_predictions(kernels, tokens, window=0) == 100 * 100_000


def test_negative_samples_follow_their_distribution_and_never_equal_the_target(kernels):
    probabilities = np.array([0.4, 0.3, 0.2, 0.07, 0.03])
    weights = np.stack([np.ones((5, 1)), np.zeros((5, 1))])
    options = {
        "alias_table": alias_table(probabilities),
        "negatives": 5,
        "window": 1,
        "cbow": False,
    }
    after, _, n = run(
        kernels("sgd.logistic").LogisticWorker, [0, 0, -1] * 20_000, weights, rate=1e-9, **options
    )
    updates = after[1, :, 0] / 0.5e-9
    np.testing.assert_allclose(updates, [n, *(-5 * n * probabilities[1:])], rtol=0.06)


def test_private_rows_reach_the_shared_matrix(kernels, rng):
    tokens, weights = [*rng.integers(6, size=3000), -1], start(rng, 6, 20)
    options = {
        "paths": huffman_paths(np.arange(6, 0, -1)),
        "window": 3,
        "cbow": False,
        "rate": 0.01,
    }
    shared = run(kernels("sgd.logistic").LogisticWorker, tokens, weights, **options)[0]
    hot = HotRows(np.array([1, 4]), np.ones(4, np.float32))
    private = run(
        kernels("sgd.logistic").LogisticWorker,
        tokens,
        weights,
        hot_inputs=hot,
        hot_outputs=hot,
        **options,
    )[0]
    np.testing.assert_allclose(private, shared, atol=1e-4)


@pytest.mark.parametrize("curvature", [0, 20, 1e9])
def test_a_merge_keeps_less_of_the_other_threads_change_under_more_curvature(
    kernels, rng, curvature
):
    weights, tokens, rate = start(rng, 2, 16), np.array([0, 1, -1], np.int32), 0.5
    options = {"paths": huffman_paths(np.array([2, 1])), "window": 1, "cbow": False}
    alone = run(kernels("sgd.logistic").LogisticWorker, tokens, weights, rate=rate, **options)[0]
    shared = [padded_rows(2, 16) for _ in range(2)]
    shared[0][:], shared[1][:] = weights
    hot = HotRows(np.array([0, 2]), np.full(2, curvature, np.float32))
    options = {"paths": options["paths"], "dim": 16, "hot_inputs": hot, "hot_outputs": hot}
    keep = np.full(2, KEEP_ALL, np.uint32)
    sources = [WindowSource(keep, window=1, cbow=False, max_segment_length=3) for _ in range(2)]
    workers = [
        kernels("sgd.logistic").LogisticWorker(source, *shared, **options) for source in sources
    ]
    for worker in workers:
        worker.train(tokens, np.array([[0, 3]]), np.array([rate], np.float32), 1)
    for worker in workers + workers:  # A second flush has nothing to add, and undoes nothing.
        worker.flush()
    # One sample of a partner counts for an eighth: the tree's only node, and the last context.
    partner_squares = (np.array([alone[1, 0], alone[0, 0]]) ** 2).sum(axis=1) / 8
    kept = 1 / (1 + rate * curvature * partner_squares)
    np.testing.assert_allclose(shared, alone + kept[:, None, None] * (alone - weights), atol=1e-6)


def window_step(weights, contexts, path, rate, group):
    """One window of hierarchical skip-gram, in which each `group` of contexts is scored at once."""
    nodes, labels = path // 2, path % 2
    for first in range(0, len(contexts), group):
        scored = contexts[first : first + group]
        steps = rate * (labels - 1 / (1 + np.exp(-weights[0][scored] @ weights[1][nodes].T)))
        for word, step in zip(scored, steps, strict=True):
            before = weights[0][word].copy()
            weights[0][word] += step @ weights[1][nodes]
            weights[1][nodes] += np.outer(step, before)


@pytest.mark.parametrize("dim", [5, 48])
@pytest.mark.parametrize(
    ("contexts", "rate", "group"),
    [([1, 2, 3, 4, 5, 1], 0.05, 6), ([1, 1, 1, 2, 2, 1], 0.05, 2), ([1, 2, 3, 4, 5], 0.125, 3)],
)
def test_contexts_step_in_turn_and_repeated_ones_are_scored_again(
    kernels, rng, dim, contexts, rate, group
):
    weights, (offsets, steps) = start(rng, 6, dim), huffman_paths(np.arange(6, 0, -1))
    options = {"paths": (offsets, steps), "window": 0, "cbow": False, "segments": [(0, 1)]}
    after = run(
        kernels("sgd.logistic").LogisticWorker, [0, *contexts, -1], weights, rate=rate, **options
    )[0]
    window_step(weights, contexts, steps[: offsets[1]].astype(int), rate, group)
    np.testing.assert_allclose(after, weights, atol=1e-5)
