"""Every loss, driven by examples that are not windows: bags of rows, as a classifier has.

The source is written here with ctypes, against the structs of src_c/sgd/examples.pxd.
"""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_int, c_int32, c_ssize_t, c_void_p

import numpy as np
import pytest

from fastvec._native.sgd.alias import alias_table
from fastvec.core.memory import padded_rows
from fastvec.embed.checkpoint import RunOptions, TrainingRun
from fastvec.embed.sgd.engine import HogwildEngine
from fastvec.embed.sgd.epochs import train_epochs
from fastvec.embed.sgd.huffman import HuffmanTree
from fastvec.embed.sgd.objectives import FullSoftmax, HierarchicalSoftmax, NegativeSampling
from fastvec.embed.sgd.schedule import Schedule
from fastvec.embed.sgd.training_setup import TrainingSetup
from tests.helpers import finite_gradient

CAPSULE_NAME = b"fastvec.ExampleSource"
N_INPUTS, N_TARGETS, DIM = 23, 5, 7
NEGATIVES = 3
RATE = 3e-5  # so small that all steps see nearly the starting weights


class Example(ctypes.Structure):
    _fields_ = (
        ("ids", c_void_p),
        *((name, c_int32) for name in ("n_inputs", "gap", "target", "upcoming_id")),
    )


LoadSegment = CFUNCTYPE(None, c_void_p, c_ssize_t, c_ssize_t, c_void_p)
NextExamples = CFUNCTYPE(c_int, c_void_p, POINTER(Example), c_int)
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class ExampleSource(ctypes.Structure):
    _fields_ = (
        ("state", c_void_p),
        ("load_segment", LoadSegment),
        ("next_examples", NextExamples),
        *((name, c_int32) for name in ("n_input_ids", "n_targets", "max_inputs")),
        *((name, c_int) for name in ("averages_inputs", "is_symmetric")),
    )


class BagSource:
    """Token `i` stands for the example in which the rows `bags[i]` predict `targets[i]`."""

    def __init__(self, bags, targets, average):
        self.bags = [np.array(bag, np.int32) for bag in bags]
        self.targets = targets
        self.struct = ExampleSource(
            load_segment=LoadSegment(self.load_segment),
            next_examples=NextExamples(self.next_examples),
            n_input_ids=N_INPUTS,
            n_targets=N_TARGETS,
            max_inputs=max(map(len, bags)),
            averages_inputs=average,
        )
        self.capsule = new_capsule(ctypes.addressof(self.struct), CAPSULE_NAME, None)

    def open(self, tokens, segments):
        self.tokens = tokens

    def load_segment(self, state, start, stop, rng):
        self.left = self.tokens[start:stop].tolist()

    def next_examples(self, state, examples, capacity):
        taken, self.left = self.left[:capacity], self.left[capacity:]
        for i, token in enumerate(taken):
            bag = self.bags[token]
            examples[i] = Example(bag.ctypes.data, len(bag), len(bag), self.targets[token], 0)
        return len(taken)


def make_loss(kernels, name):
    """Return a worker class, its options, and the loss of a target given rows of scores."""
    if name == "negative":  # Every draw is the last target, which no example has.

        def sampled_loss(scores, target):
            of_negatives = NEGATIVES * np.logaddexp(0, scores[:, -1])
            return (np.logaddexp(0, -scores[:, target]) + of_negatives).sum()

        options = {"alias_table": alias_table(np.eye(N_TARGETS)[-1]), "negatives": NEGATIVES}
        return kernels("sgd.logistic").LogisticWorker, options, sampled_loss
    if name == "hierarchical":
        offsets, steps = HuffmanTree.from_counts(np.arange(N_TARGETS, 0, -1)).paths()

        def path_loss(scores, target):
            path = steps[offsets[target] : offsets[target + 1]].astype(int)
            return np.logaddexp(0, scores[:, path // 2] * (1 - 2 * (path % 2))).sum()

        return kernels("sgd.logistic").LogisticWorker, {"paths": (offsets, steps)}, path_loss

    def softmax_loss(scores, target):
        return (np.log(np.exp(scores).sum(axis=1)) - scores[:, target]).sum()

    return kernels("sgd.full_softmax").SoftmaxWorker, {"batch_size": 4}, softmax_loss


def pad(matrix):
    padded = padded_rows(len(matrix), DIM)
    padded[:, :DIM] = matrix
    return padded


@pytest.mark.parametrize(
    ("name", "average", "bag_size"),
    [
        *((name, True, 3) for name in ("negative", "hierarchical", "softmax")),
        ("negative", False, 3),
        ("negative", False, 20),  # more than one tile
        ("hierarchical", False, 3),
        ("softmax", False, 1),
    ],
)
def test_each_loss_follows_its_gradient(kernels, rng, name, average, bag_size):
    bags = [rng.choice(N_INPUTS, bag_size, replace=False) for _ in range(6)]
    targets = rng.integers(N_TARGETS - 1, size=len(bags))
    weights = rng.standard_normal((N_INPUTS + N_TARGETS, DIM), np.float32).astype(float) / DIM**0.5
    new_worker, options, loss_of = make_loss(kernels, name)

    def total_loss(weights):
        inputs, outputs = weights[:N_INPUTS], weights[N_INPUTS:]
        hidden = [
            inputs[bag].mean(axis=0, keepdims=True) if average else inputs[bag] for bag in bags
        ]
        return sum(loss_of(h @ outputs.T, t) for h, t in zip(hidden, targets, strict=True))

    inputs, outputs = pad(weights[:N_INPUTS]), pad(weights[N_INPUTS:])
    worker = new_worker(BagSource(bags, targets, average), inputs, outputs, dim=DIM, **options)
    segments = np.array([[0, 2], [2, 6]])
    loss, n = worker.train(np.arange(6), segments, np.full(2, RATE, np.float32), 0)

    assert n == len(bags) * (1 if average else bag_size)
    assert loss == pytest.approx(total_loss(weights), rel=0.01)
    expected = -finite_gradient(total_loss, weights)
    if average:  # Each input takes the whole step of the mean.
        expected[:N_INPUTS] *= bag_size
    change = np.concatenate([inputs, outputs])[:, :DIM] - weights
    np.testing.assert_allclose(change / RATE, expected, atol=0.02 * abs(expected).max())


def test_the_softmax_refuses_to_reverse_examples_that_are_not_symmetric(kernels):
    new_worker, options, _ = make_loss(kernels, "softmax")
    matrices = padded_rows(N_INPUTS, DIM), padded_rows(N_TARGETS, DIM)
    with pytest.raises(ValueError, match="symmetric source"):
        new_worker(BagSource([[0, 1]], [0], average=False), *matrices, dim=DIM, **options)


class BagExamples:
    """What the engine must know of the averaged bags."""

    inputs_per_example = 3
    predictions_per_example = 1

    def __init__(self, bags, targets):
        self.new_source = lambda _: BagSource(bags, targets, average=True)
        self.input_frequencies = np.bincount(bags.ravel(), minlength=N_INPUTS) / bags.size
        self.target_frequencies = np.bincount(targets) / len(targets)
        self.n_per_epoch = len(bags)


@pytest.mark.parametrize(
    "objective",
    [
        NegativeSampling(np.ones(N_TARGETS, np.int64), NEGATIVES, noise_exponent=0.75),
        HierarchicalSoftmax(HuffmanTree.from_counts(np.ones(N_TARGETS, np.int64))),
        FullSoftmax(N_TARGETS),
    ],
    ids=lambda objective: type(objective).__name__,
)
def test_the_engine_trains_a_classifier(rng, objective):
    """A bag has two rows that belong to its label, and one that all labels share."""
    labels = rng.integers(N_TARGETS, size=600)
    own_rows = 4 * labels[:, None] + rng.integers(4, size=(600, 2))
    bags = np.column_stack([own_rows, rng.integers(20, N_INPUTS, size=600)])
    inputs = pad(rng.uniform(-0.1, 0.1, (N_INPUTS, DIM)))
    outputs = padded_rows(N_TARGETS, DIM)
    schedule = Schedule(n_tokens=600, epochs=3, token_cost=1e6, learning_rate=0.1, seed=0)
    setup = TrainingSetup(
        BagExamples(bags, labels), objective, schedule, DIM, is_frozen=np.zeros(N_INPUTS, bool)
    )
    run_options = RunOptions("classifier", {}, {}, False, None, None, random_state=0, n_jobs=2)
    train_epochs(
        HogwildEngine(setup, np.arange(600), inputs, outputs, n_threads=2),
        schedule,
        TrainingRun(run_options, text_arrays=[], start_arrays=[]),
        matrices={"inputs": inputs, "outputs": outputs},
        current_vectors=None,
        progress=False,
    )
    predicted = [
        objective.logits(outputs @ inputs[bag].mean(axis=0)).values.argmax() for bag in bags
    ]
    assert predicted == labels.tolist()
