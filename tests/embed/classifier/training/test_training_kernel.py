"""The classifier's source and losses, against the model and the losses written out in NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastvec as fv
from fastvec._native.classifier.training_source import DocumentSource
from fastvec.core.memory import padded_rows
from fastvec.embed.classifier.model import label_paths
from fastvec.embed.classifier.training.documents import CorpusFeatures
from fastvec.embed.classifier.training.engine import LOSS, VISIT_PROBABILITY, WEIGHT
from fastvec.embed.classifier.training.records import ClassifierOptions
from tests.classifier_models import reference_mean
from tests.helpers import finite_gradient

OPTIONS = ClassifierOptions(*[None] * len(ClassifierOptions._fields))._replace(word_ngrams=1)
RATE = 1e-3


class Problem:
    """Random weights for one document, whose words have the rows 0 to 2 and whose end has 3."""

    counts = np.array([3, 2, 1, 1])

    def __init__(self, rng, loss, n_labels, dim, labels):
        self.loss, self.labels, self.is_identity = loss, labels, dim is None
        self.dim = dim or n_labels
        self.inputs = rng.standard_normal((4, self.dim))
        self.outputs = np.eye(n_labels)
        if dim:
            self.outputs = rng.standard_normal((n_labels, dim)) / dim**0.5
        self.rates = rng.uniform(0.2, 1, 4).astype(np.float32)
        self.biases = rng.standard_normal(n_labels, np.float32) * (loss == "ONE_VS_ALL")
        self.paths = label_paths(np.arange(n_labels, 0, -1))
        self.states = np.zeros((1, LOSS + 1), np.float32)
        self.states[:, [VISIT_PROBABILITY, WEIGHT]] = 1

    def hidden(self, inputs):
        return self.counts @ inputs / np.sqrt(self.rates @ self.counts**2)

    def reference_loss(self, inputs, outputs):
        logits = outputs @ self.hidden(inputs) + self.biases
        if self.loss == "SOFTMAX":
            return np.logaddexp.reduce(logits) - logits[self.labels].mean()
        if self.loss == "ONE_VS_ALL":
            return np.logaddexp(0, logits).sum() - logits[self.labels].sum()
        offsets, steps = self.paths
        steps = np.concatenate([steps[offsets[i] : offsets[i + 1]] for i in self.labels])
        signed = np.where(steps & 1, -1, 1) * logits[steps >> 1]
        return np.logaddexp(0, signed).sum() / len(self.labels)

    def train(self, kernels, **options):
        """Return the kernel's loss, and the changes of both matrices."""
        kernel = kernels("classifier.training_loss")
        features = CorpusFeatures(fv.Corpus(["a b a c b a"]), OPTIONS, 1)
        documents = features.documents(np.arange(4), is_pruned=False)
        inputs, outputs = padded_rows(4, self.dim), padded_rows(*self.outputs.shape)
        inputs[:, : self.dim], outputs[:, : self.dim] = self.inputs, self.outputs
        worker = kernel.ClassifierWorker(
            DocumentSource(documents, len(outputs), self.states, self.rates),
            inputs,
            outputs,
            dim=self.dim,
            loss=kernel.Loss[self.loss],
            label_ids=np.array(self.labels, np.int32),
            label_offsets=np.array([0, len(self.labels)]),
            paths=self.paths,
            biases=self.biases,
            states=self.states,
            rates=self.rates,
            output_rate=0 if self.is_identity else 1,
            **{"easy_gradient": 1e-9, "min_visits": 0, "full_step_size": 1} | options,
        )
        loss, _ = worker.train(np.zeros(1, np.int32), np.array([[0, 1]]), np.float32([RATE]), 0)
        assert not inputs[:, self.dim :].any()
        return loss, inputs[:, : self.dim] - self.inputs, outputs[:, : self.dim] - self.outputs


def direction(change):
    return change / np.linalg.norm(change)


LOSSES = ["SOFTMAX", "ONE_VS_ALL", "HIERARCHICAL"]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("n_labels", "labels"), [(2, [1]), (19, [17]), (115, [0, 40, 77, 114])])
def test_a_step_under_the_identity_is_the_preconditioned_gradient(
    kernels, rng, loss, n_labels, labels
):
    problem = Problem(rng, loss, n_labels, None, labels)
    found, input_change, output_change = problem.train(kernels)
    assert found == pytest.approx(problem.reference_loss(problem.inputs, problem.outputs), 1e-4)
    gradient = finite_gradient(lambda x: problem.reference_loss(x, problem.outputs), problem.inputs)
    np.testing.assert_allclose(input_change / RATE, -problem.rates[:, None] * gradient, atol=1e-3)
    assert not output_change.any()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("n_labels", "dim"), [(3, 40), (21, 5)])
def test_free_outputs_and_their_inputs_both_follow_the_gradient(kernels, rng, loss, n_labels, dim):
    problem = Problem(rng, loss, n_labels, dim, [1])
    inputs, outputs = problem.inputs, problem.outputs
    found, input_change, output_change = problem.train(kernels)
    assert found == pytest.approx(problem.reference_loss(inputs, outputs), 1e-4)
    gradient = finite_gradient(lambda x: problem.reference_loss(x, outputs), inputs)
    expected = -problem.rates[:, None] * gradient
    np.testing.assert_allclose(direction(input_change), direction(expected), atol=5e-3)
    gradient = finite_gradient(lambda x: problem.reference_loss(inputs, x), outputs)
    square = np.sum(problem.hidden(inputs) ** 2)
    adagrad = np.sqrt(1 + np.sum(gradient**2, axis=1, keepdims=True) / square)
    np.testing.assert_allclose(output_change / RATE, -gradient / adagrad / (1 + square), atol=5e-4)


def test_a_short_or_light_document_takes_a_shorter_step(kernels, rng):
    problem = Problem(rng, "SOFTMAX", 3, None, [1])
    whole = problem.train(kernels)[1]
    problem.states[:, WEIGHT] = 0.5
    np.testing.assert_allclose(problem.train(kernels, full_step_size=28)[1], whole / 4, atol=1e-6)


def test_a_document_that_is_fitted_takes_no_step_and_is_seldom_visited(kernels, rng):
    problem = Problem(rng, "SOFTMAX", 3, None, [1])
    problem.inputs = np.tile([0.0, 4, 0], (4, 1))
    assert not problem.train(kernels, easy_gradient=0.1, min_visits=0.125)[1].any()
    assert problem.states[0, VISIT_PROBABILITY] == 0.125


TEXTS = st.lists(
    st.lists(st.sampled_from(["a", "bb", "café", "日本語", "x" * 30]), max_size=9).map(" ".join),
    min_size=2,
    max_size=8,
).filter(any)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(TEXTS, st.integers(1, 4), st.sampled_from([None, (1, 2), (3, 6)]), st.integers(1, 3))
def test_training_lists_the_rows_that_prediction_does(texts, word_ngrams, subwords, min_count):
    """A row has a value, and a count of documents, just if the fitted model gives it to a text."""
    options = {"word_ngrams": word_ngrams, "subwords": subwords, "min_count": min_count}
    fitted = fv.TextClassifier(buckets=5000, random_state=0, **options)
    trained = fitted.fit(texts, np.arange(len(texts)) % 2)._fit.trained
    model, n_rows = trained.model, trained.model.features.n_rows
    marked = type(model)(**vars(model) | {"inputs": np.eye(n_rows, dtype=np.float32)})
    n_documents = np.count_nonzero([reference_mean(marked, text) for text in texts], axis=0)
    assert n_documents.all()
    assert model.inputs.any(axis=1).all()
    exact = slice(len(model.features.words) if subwords else n_rows)
    np.testing.assert_array_equal(trained.history.frequencies[exact], n_documents[exact])


def test_the_source_refuses_a_document_that_it_lacks():
    documents = CorpusFeatures(fv.Corpus(["a b"]), OPTIONS, 1).documents(np.arange(3), False)
    with pytest.raises(ValueError, match="no document 1"):
        DocumentSource(documents).count_documents(
            np.ones(1, np.int32), np.zeros((3, 3), np.float32)
        )
