"""Doc2Vec's examples, its worker and its inference, against their objectives in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from fastvec._native.doc2vec.documents import DocumentSource
from fastvec._native.sgd.alias import alias_table
from fastvec._native.sgd.logistic import LogisticWorker
from fastvec.core.memory import padded_rows
from fastvec.embed.sgd.huffman import HuffmanTree
from tests.helpers import finite_gradient

RATE = 1e-4  # so small that all steps see nearly the starting weights
N_WORDS = 7
KEEP_ALL = np.full(N_WORDS, 2**32 - 1, np.uint32)
ONLY_LAST = alias_table(np.eye(N_WORDS)[-1])  # Every negative sample is the last word.
DOCUMENTS = [[0, 1, 2, 1, 3, 5], [], [4], [2, 2, 0, 5, 3, 1, 1, 4] * 5]
MODES = {"dbow": (0, False), "dm": (1, True), "dbow with words": (1, False)}


def encode(documents):
    tokens = np.array([word for document in documents for word in document], np.int32)
    return tokens, np.cumsum([0, *map(len, documents)])


def padded(matrix):
    copy = padded_rows(*matrix.shape)
    copy[:, : matrix.shape[1]] = matrix
    return copy


def examples_of(documents, window, averages):
    """Yield `(input rows, target)` for a window of 0 or 1, whose radius is not random."""
    for number, words in enumerate(documents):
        for i, word in enumerate(words):
            contexts = words[max(0, i - window) : i] + words[i + 1 : i + 1 + window]
            inputs = [N_WORDS + number, *contexts]
            yield from [(inputs, word)] if averages else (([row], word) for row in inputs)


def sampled_loss(scores, target, negatives):
    return np.logaddexp(0, -scores[target]) + negatives * np.logaddexp(0, scores[-1])


def cut(n_tokens, length):
    starts = np.arange(0, n_tokens, length)
    return np.stack([starts, np.minimum(starts + length, n_tokens)], axis=1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("dim", "negatives", "n_shared"), [(3, 1, 4), (18, 5, 4), (70, 9, 12)])
def test_a_pass_steps_down_the_gradient(kernels, rng, mode, dim, negatives, n_shared):
    window, averages = MODES[mode]
    examples = list(examples_of(DOCUMENTS, window, averages))
    n_inputs = N_WORDS + len(DOCUMENTS)
    weights = (rng.standard_normal((n_inputs + N_WORDS, dim)) / dim**0.5).astype(np.float32)
    steps = rng.uniform(0.5, 1, (len(weights), 2)).astype(np.float32)
    steps[n_inputs:] = steps[:N_WORDS]
    inputs, outputs = padded(weights[:n_inputs]), padded(weights[n_inputs:])
    tokens, offsets = encode(DOCUMENTS)
    worker = kernels("word2vec.minibatch_cbow").MinibatchWorker(
        DocumentSource(
            KEEP_ALL, offsets, window=window, averages_inputs=averages, max_segment_length=20
        ),
        inputs,
        outputs,
        dim=dim,
        alias_table=ONLY_LAST,
        negatives=negatives,
        n_shared=n_shared,
        row_steps=steps[:n_inputs],
        input_gain=1,
        output_gain=1,
        position_weights=padded_rows(2, dim),
        position_gain=0,
        max_rate_sum=1000,
        max_curvature=1,
    )
    segments = cut(len(tokens), 20)
    loss, n = worker.train(tokens, segments, np.full(len(segments), RATE, np.float32), 1)

    start = weights.astype(float)
    gradient, n_uses, expected_loss = np.zeros_like(start), np.zeros((len(start), 1)), 0
    for rows, target in examples:
        mean, all_outputs = start[rows].mean(axis=0), start[n_inputs:]
        scores = all_outputs @ mean
        errors = finite_gradient(lambda s, t=target: sampled_loss(s, t, negatives), scores)
        np.add.at(gradient, rows, errors @ all_outputs)  # Each takes the mean's whole step.
        gradient[n_inputs:] += np.outer(errors, mean)
        np.add.at(n_uses, [target if averages else rows[0], n_inputs + target], 1)
        expected_loss += sampled_loss(scores, target, negatives)
    expected = -steps[:, :1] * gradient
    expected[:, :-1] -= (steps[:, 1:] * n_uses * start)[:, :-1]
    expected[:n_inputs, -1] = 0  # The last column is the bias.
    found = (np.vstack([inputs, outputs])[:, :dim] - start) / RATE
    assert (n, loss) == (len(examples), pytest.approx(expected_loss, rel=0.05))
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)
    assert not inputs[:, dim:].any()
    assert not outputs[:, dim:].any()


@given(
    st.lists(st.lists(st.integers(-1, N_WORDS), max_size=40), min_size=1, max_size=8),
    st.integers(1, 70),
    st.integers(0, 3),
)
def test_segments_cover_each_word_once_and_use_only_the_inputs_they_name(documents, length, window):
    """The plain `LogisticWorker` serves here, since the source suits every loss."""
    tokens, offsets = encode(documents)
    source = DocumentSource(
        KEEP_ALL, offsets, window=window, averages_inputs=True, max_segment_length=length
    )
    inputs, outputs = padded_rows(N_WORDS + len(documents), 2), padded_rows(N_WORDS, 2)
    worker = LogisticWorker(source, inputs, outputs, dim=2, alias_table=ONLY_LAST, negatives=1)
    n_examples = np.zeros(len(documents))
    for segment in cut(len(tokens), length):
        inputs[:] = 0
        outputs[:-1, 0] = 1
        outputs[-1, 0] = 0
        worker.train(tokens, segment[None], np.full(1, 1e-6, np.float32), 1)
        n_examples += inputs[N_WORDS:, 0] / 0.5e-6  # The error of each target is a half.
    expected = [sum(0 <= word < N_WORDS - 1 for word in words) for words in documents]
    np.testing.assert_allclose(n_examples, expected, atol=0.01)


def test_a_source_refuses_what_would_lead_outside_its_arrays():
    options = {"window": 0, "averages_inputs": False, "max_segment_length": 4}
    for offsets in [0], [1, 2], [0, 3, 2]:
        with pytest.raises(ValueError, match="must rise from 0"):
            DocumentSource(KEEP_ALL, np.array(offsets), **options)
    source = DocumentSource(KEEP_ALL, np.array([0, 9]), **options)
    for n_tokens, segment in (8, [0, 4]), (9, [0, 5]), (9, [8, 10]), (9, [-1, 2]):
        with pytest.raises(ValueError, match=r"another text|too long, or outside"):
            source.open(np.zeros(n_tokens, np.int32), np.array([segment]))


@pytest.mark.parametrize("loss", ["negative", "few draws", "tree", "both"])
@pytest.mark.parametrize(
    ("dim", "window", "sums"), [(2, 0, False), (130, 0, False), (17, 1, False), (5, 1, True)]
)
def test_inference_finds_the_minimum_of_the_penalised_loss(kernels, rng, loss, dim, window, sums):
    outputs, nodes, contexts = rng.standard_normal((3, N_WORDS, dim + 1)) / dim**0.5
    contexts[:, -1] = 1
    path_offsets, path_steps = HuffmanTree.from_counts(2 ** np.arange(N_WORDS)[::-1]).paths()
    negatives, has_tree, weight_decay = 3 * (loss != "tree"), loss in ("tree", "both"), 30
    words = rng.integers(N_WORDS - 1, size=600).tolist()  # They make three pieces.
    inferrer = kernels("doc2vec.inference").Inferrer(
        KEEP_ALL,
        dim=dim,
        outputs=padded(outputs),
        alias_table=ONLY_LAST,
        negatives=negatives,
        nodes=padded(nodes),
        paths=(path_offsets, path_steps) if has_tree else None,
        contexts=padded(contexts),
        window=window,
        sums_inputs=sums,
        max_draws=1 if loss == "few draws" else 1e9,
        first_rate=0.003,
        last_rate=0,
        full_rate_examples=1e9,
        weight_decay=weight_decay,
        max_score=100,
        seed=0,
    )
    found = np.empty((1, dim), np.float32)
    inferrer.infer(*encode([[-1, *words, N_WORDS]]), found, epochs=200, max_examples=np.inf)

    examples = list(examples_of([words], window, averages=True))
    sizes = np.array([[len(rows)] for rows, _ in examples])
    context_sums = np.array([contexts[rows[1:], :-1].sum(axis=0) for rows, _ in examples])
    signs = np.zeros((N_WORDS, N_WORDS))  # of each node on each word's path
    owners = np.arange(N_WORDS).repeat(np.diff(path_offsets))
    signs[owners, path_steps >> 1] = np.where(path_steps & 1, 1, -1) * has_tree
    rows = np.vstack([outputs, nodes])
    as_true = np.hstack([np.eye(N_WORDS) * bool(negatives), signs > 0])[words]
    as_false = np.hstack([np.eye(N_WORDS)[[-1] * N_WORDS] * negatives, signs < 0])[words]
    # A mean's whole step, or a sum's share of it, is the gradient of the loss times this weight.
    weights = 1 / sizes if sums else sizes

    def objective(vector):
        scale = 1 if sums else 1 / sizes
        scores = (scale * (vector + context_sums)) @ rows[:, :-1].T + rows[:, -1]
        losses = as_true * np.logaddexp(0, -scores) + as_false * np.logaddexp(0, scores)
        errors = (as_true + as_false) / (1 + np.exp(-scores)) - as_true
        return (
            (weights * losses).sum() + weight_decay / 2 * vector @ vector,
            (weights * scale * errors).sum(axis=0) @ rows[:, :-1] + weight_decay * vector,
        )

    best = minimize(objective, np.zeros(dim), jac=True, method="L-BFGS-B").x
    assert np.linalg.norm(found[0] - best) < 0.03 * np.linalg.norm(best)
