"""Supersteps, against plain workers that train whole copies of the matrices."""

import numpy as np
import pytest

from fastvec._native.sgd.alias import alias_table
from fastvec._native.word2vec.windows import WindowSource
from fastvec.core.memory import padded_rows
from fastvec.core.threads import run_threads
from fastvec.embed.sgd.huffman import HuffmanTree

N_WORDS, DIM, SEGMENT_LENGTH, SEED = 600, 20, 400, 7
COUNTS = 10_000 // np.arange(1, N_WORDS + 1)
SAMPLING = {"alias_table": alias_table(COUNTS / COUNTS.sum()), "negatives": 3}
MINIBATCHES = SAMPLING | {
    "row_steps": np.full((N_WORDS, 2), 0.5, np.float32),
    "position_weights": padded_rows(2, DIM),
    **dict.fromkeys(["input_gain", "output_gain", "position_gain"], 1),
    **dict.fromkeys(["max_rate_sum", "max_curvature"], 3),
}
LOSSES = {
    "skip-gram": (3, False, SAMPLING),
    "CBOW": (3, True, SAMPLING),
    "whole lines": (0, True, SAMPLING),
    "hierarchical": (2, False, {"paths": HuffmanTree.from_counts(COUNTS).paths()}),
    "minibatches": (4, True, MINIBATCHES),
    "frozen": (3, True, SAMPLING | {"is_frozen": (np.arange(N_WORDS) % 2).astype(np.uint8)}),
}


def new_worker(kernels, loss, matrices, **options):
    window, cbow, loss_options = LOSSES[loss]
    thresholds = np.full(N_WORDS, 2**32 - 2**29, np.uint32)
    source = WindowSource(thresholds, window=window, cbow=cbow, max_segment_length=SEGMENT_LENGTH)
    kind = kernels("sgd.logistic").LogisticWorker
    if loss == "minibatches":
        kind = kernels("word2vec.minibatch_cbow").MinibatchWorker
    return kind(source, *matrices, dim=DIM, **loss_options, **options)


def random_matrices(rng):
    matrices = padded_rows(2 * N_WORDS, DIM).reshape(2, N_WORDS, -1)
    matrices[..., :DIM] = 0.3 * rng.standard_normal((2, N_WORDS, DIM))
    return matrices


def random_text(rng, n_segments):
    """Return tokens, the bounds of their segments, and a learning rate for each."""
    tokens = rng.choice(N_WORDS, n_segments * SEGMENT_LENGTH, p=COUNTS / COUNTS.sum())
    tokens[::150] = -1
    bounds = SEGMENT_LENGTH * (np.arange(n_segments)[:, None] + [0, 1])
    return tokens.astype(np.int32), bounds, np.linspace(0.02, 0.01, n_segments, dtype=np.float32)


def task_seed(task):
    """Return SplitMix64's hash of the round's seed plus the task's number."""
    bits = SEED + task
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return bits ^ bits >> 31


def damped_sum(changes):
    """Sum over the first axis, with the damping for each row's mean cosine."""
    total = changes.sum(axis=0)
    n_others = (changes.any(axis=-1).sum(axis=0) - 1).clip(1)
    agreement = np.square(total).sum(axis=-1) / np.square(changes).sum(axis=(0, -1)).clip(1e-30)
    cosine = (agreement - 1).clip(0) / n_others
    return total / (1 + n_others * cosine**2)[..., None]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_superstep_adds_the_damped_sum_of_the_replicas_changes(kernels, rng, loss):
    matrices = random_matrices(rng)
    tokens, bounds, rates = random_text(rng, 7)
    task_starts = np.array([0, 2, 3, 4, 5, 5, 7])  # two supersteps, and one task is empty
    expected, expected_totals = matrices.copy(), np.zeros(2)
    for first_task in 0, 3:
        copies = np.stack([expected] * 3)
        for task, copy in enumerate(copies, first_task):
            part = slice(*task_starts[task : task + 2])
            worker = new_worker(kernels, loss, copy)
            expected_totals += worker.train(tokens, bounds[part], rates[part], task_seed(task))
        expected += damped_sum(copies - expected)

    workers = [new_worker(kernels, loss, matrices, is_replica=True) for _ in range(3)]
    supersteps = kernels("replicas.supersteps").Supersteps(workers)
    supersteps.start(tokens, bounds, rates, task_starts, SEED)
    assert not supersteps.run(100)
    np.testing.assert_allclose(matrices, expected, atol=1e-4)
    np.testing.assert_allclose(supersteps.totals, expected_totals, rtol=1e-5)


def test_any_number_of_threads_gives_the_same_bytes(kernels, rng):
    start, text = random_matrices(rng), random_text(rng, 20)

    def train(n_threads):
        matrices = start.copy()
        workers = [new_worker(kernels, "CBOW", matrices, is_replica=True) for _ in range(5)]
        supersteps = kernels("replicas.supersteps").Supersteps(workers)
        supersteps.start(*text, np.arange(21), SEED)
        run_threads(supersteps.run, [100] * n_threads, n_threads)
        return matrices.tobytes(), supersteps.totals.tobytes()

    assert train(1) == train(3) == train(7)


def test_work_that_would_lead_outside_the_arrays_is_refused(kernels, rng):
    matrices, (tokens, bounds, rates) = random_matrices(rng), random_text(rng, 4)
    new_supersteps = kernels("replicas.supersteps").Supersteps
    replicas = [new_worker(kernels, "CBOW", matrices, is_replica=True) for _ in range(2)]
    for workers, message in [
        ([], "from 1 to"),
        ([new_worker(kernels, "CBOW", matrices)], "no replica"),
        ([*replicas, new_worker(kernels, "CBOW", matrices.copy(), is_replica=True)], "different"),
    ]:
        with pytest.raises(ValueError, match=message):
            new_supersteps(workers)
    for task_starts in [0, 4], [0, 2, 5], [0, 3, 2], [-1, 2, 4]:
        with pytest.raises(ValueError, match="outside the segments"):
            new_supersteps(replicas).start(tokens, bounds, rates, np.array(task_starts), SEED)
    with pytest.raises(ValueError, match="outside the text"):
        new_supersteps(replicas).start(tokens[:-1], bounds, rates, np.array([0, 2, 4]), SEED)
