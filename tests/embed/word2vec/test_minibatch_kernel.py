"""The kernel of minibatch CBOW, against its loss written out in NumPy."""

import numpy as np
import pytest

from fastvec._native.sgd.alias import alias_table
from fastvec._native.word2vec.windows import WindowSource
from fastvec.core.memory import padded_rows
from tests.helpers import finite_gradient

N_WORDS = 12
LINE_END = -1
RATE = 1e-5  # so small that all steps see nearly the starting weights
GAINS = {"input_gain": 0.7, "output_gain": 1.5, "position_gain": 3}
NO_LIMITS = {"max_rate_sum": 1e9, "max_curvature": 1e9}


def pad(matrix):
    padded = padded_rows(*matrix.shape)
    padded[:, : matrix.shape[1]] = matrix
    return padded


class Problem:
    """Random weights and lines. Every negative sample is the last row."""

    def __init__(self, rng, dim, lengths, *, window=1, negatives=4):
        self.dim, self.window, self.negatives = dim, window, negatives
        self.lines = [rng.integers(N_WORDS, size=length) for length in lengths]
        self.inputs, self.outputs = rng.standard_normal((2, N_WORDS, dim), np.float32) / dim**0.25
        self.steps = rng.uniform([0.2, 0], [1, 0.3], (N_WORDS, 2)).astype(np.float32)
        self.positions = rng.random((2, dim), np.float32) * (np.arange(dim) < dim // 2)
        self.noise = N_WORDS - 1

    def train(self, kernels, rate=RATE, **options):
        """Return the kernel's loss, its number of examples, and the changes of both matrices."""
        tokens = np.concatenate([[*line, LINE_END] for line in self.lines]).astype(np.int32)
        inputs, outputs = pad(self.inputs), pad(self.outputs)
        keep_all = np.full(N_WORDS, 2**32 - 1, np.uint32)
        worker = kernels("word2vec.minibatch_cbow").MinibatchWorker(
            WindowSource(keep_all, window=self.window, cbow=True, max_segment_length=len(tokens)),
            inputs,
            outputs,
            dim=self.dim,
            alias_table=alias_table(np.eye(len(outputs))[-1]),
            negatives=self.negatives,
            row_steps=self.steps,
            position_weights=pad(self.positions),
            **GAINS | NO_LIMITS | options,
        )
        loss, n = worker.train(tokens, np.array([[0, len(tokens)]]), np.float32([rate]), 0)
        assert not inputs[:, self.dim :].any()
        output_change = outputs[:, : self.dim] - self.outputs
        return loss, n, inputs[:, : self.dim] - self.inputs, output_change

    def examples(self, first_radius):
        """Yield each target with its contexts before it and after it. The radius goes round."""
        radius = first_radius
        for line in self.lines:
            for i, target in enumerate(line if len(line) > 1 else []):
                radius = radius % self.window + 1
                yield target, line[max(0, i - radius) : i], line[i + 1 : i + 1 + radius]

    def hidden(self, before, after):
        mean = self.inputs[[*before, *after]].mean(axis=0, dtype=float)
        beside = [self.inputs[before[-1:]].sum(axis=0), self.inputs[after[:1]].sum(axis=0)]
        return mean + (self.positions * beside).sum(axis=0)

    def loss(self, target, rows):
        """The loss of an example, given its input, the target's row and the sample's row."""
        of_noise = self.negatives * np.logaddexp(0, rows[0] @ rows[2]) * (target != self.noise)
        return np.logaddexp(0, -rows[0] @ rows[1]) + of_noise

    def rows(self, target, before, after):
        return np.stack([self.hidden(before, after), *self.outputs[[target, self.noise]]])

    def total_loss(self, first_radius):
        return sum(self.loss(e[0], self.rows(*e)) for e in self.examples(first_radius))

    def expected_changes(self, first_radius):
        """Return both matrices' changes for a rate of 1, by finite differences."""
        steps, n_targets = np.zeros((2, N_WORDS, self.dim)), np.zeros((N_WORDS, 1))
        for target, before, after in self.examples(first_radius):
            rows = self.rows(target, before, after)
            step = -finite_gradient(lambda rows, target=target: self.loss(target, rows), rows)
            np.add.at(steps[0], [*before, *after], step[0])  # Each takes the mean's whole step.
            steps[0, before[-1:]] += GAINS["position_gain"] * self.positions[0] * step[0]
            steps[0, after[:1]] += GAINS["position_gain"] * self.positions[1] * step[0]
            np.add.at(steps[1], [target, self.noise], step[1:])
            n_targets[target] += 1
        is_bias = np.arange(self.dim) == self.dim - 1
        rates, decays = self.steps.T[:, :, None]
        changes = rates * steps - decays * n_targets * [self.inputs, self.outputs] * ~is_bias
        return GAINS["input_gain"] * changes[0] * ~is_bias, GAINS["output_gain"] * changes[1]


@pytest.mark.parametrize(
    ("dim", "lengths", "options"),
    [
        (2, [2], {}),
        (7, [5, 1, 2, 9], {"negatives": 1}),
        (16, [17], {"window": 3, "negatives": 16}),
        (50, [70, 3], {"window": 5, "negatives": 6}),  # two minibatches, and three vectors or more
        (9, [150], {"window": 40}),
        (9, [90, 80], {"window": 2}),
    ],
)
def test_the_steps_follow_the_gradient(kernels, rng, dim, lengths, options):
    problem = Problem(rng, dim, lengths, **options)
    loss = problem.train(kernels, rate=0)[0]
    first_radius = min(range(problem.window), key=lambda r: abs(problem.total_loss(r) - loss))
    assert loss == pytest.approx(problem.total_loss(first_radius), rel=1e-4)

    _, n, *changes = problem.train(kernels)
    assert n == len(list(problem.examples(first_radius)))
    for change, expected in zip(changes, problem.expected_changes(first_radius), strict=True):
        np.testing.assert_allclose(change / RATE, expected, atol=0.03 * abs(expected).max())


def test_frozen_inputs_keep_their_bytes(kernels, rng):
    is_frozen = np.arange(N_WORDS) % 2 == 0
    problem = Problem(rng, 20, [200], window=4)
    change = problem.train(kernels, rate=0.1, is_frozen=is_frozen.view(np.uint8))[2]
    assert change.any(axis=1).tolist() == (~is_frozen).tolist()


def test_a_words_uses_in_a_minibatch_share_the_greatest_rate(kernels, rng):
    problem = Problem(rng, 8, [])
    problem.lines = [np.array([0, 1, 0, 2, 0, 3, 0, 4])]
    problem.steps[:] = 1, 0
    free, limited = (problem.train(kernels, 1e-3, max_rate_sum=n)[2:] for n in (4, 1))
    for free_change, change in zip(free, limited, strict=True):
        shares = np.array([0.25, 1, 1, 1, 1])[:, None]
        np.testing.assert_allclose(change[:5], shares * free_change[:5], atol=2e-5)


def test_a_long_input_moves_the_outputs_no_further_than_the_greatest_curvature(kernels, rng):
    problem = Problem(rng, 8, [])
    problem.lines = [np.array([0, 1])]
    problem.steps[:] = 1, 0
    curvature = 0.01 * np.sum(problem.hidden([], [1]) ** 2)
    free = problem.train(kernels, 0.01)[2:]
    limited = problem.train(kernels, 0.01, max_curvature=curvature / 4)[2:]
    np.testing.assert_array_equal(limited[0], free[0])
    np.testing.assert_allclose(limited[1][0], free[1][0] / 4, atol=1e-6)
