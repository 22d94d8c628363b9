"""One call of the classifier's `fit` or `partial_fit`, from a corpus to a calibrated model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastvec.core.logging import log_info
from fastvec.core.progress import progress_bar
from fastvec.core.threads import blas_threads, count_threads
from fastvec.embed.classifier.model import ClassifierModel, label_paths
from fastvec.embed.classifier.training import calibration
from fastvec.embed.classifier.training.calibration import Paths
from fastvec.embed.classifier.training.documents import CorpusFeatures
from fastvec.embed.classifier.training.engine import SIZE, SQUARED_NORM, ClassifierEngine
from fastvec.embed.classifier.training.records import ClassifierOptions, Targets, TrainedClassifier
from fastvec.embed.classifier.training.starts import first_start, further_start
from fastvec.embed.classifier.training.weights import ClassifierWeights
from fastvec.embed.sgd.schedule import Schedule
from fastvec.embed.trainer import check_not_diverged
from fastvec.text.corpus.corpus import Corpus

STEP_GAIN = 8  # A step moves the logits by this times `learning_rate` times their gradient.
HELD_OUT_FRACTION = 0.1
MAX_HELD_OUT = 2000
MAX_HELD_OUT_LOGITS = 2_000_000
MIN_HELD_OUT = 20  # Fewer would give a worse temperature than none.
LAST_EPOCHS = 1 / 3  # the part of the run in which the held-out documents are trained too
HELD_OUT_VISITS = 3  # in each of those epochs, to make up for the others


def train_classifier(
    corpus: Corpus,
    targets: Targets,
    labels: Sequence[str],
    options: ClassifierOptions,
    earlier: TrainedClassifier | None = None,
) -> TrainedClassifier:
    """Train on a corpus whose documents have `targets`, in which id `i` stands for `labels[i]`.

    Training goes on from the `earlier` model, if there is one, and leaves that model unchanged.
    `labels` must then include its labels. The result has the labels in an order of its own.
    """
    n_threads = count_threads(options.n_jobs)
    rng = np.random.default_rng(options.seed)
    targets, labels, label_counts = _order_labels(targets, labels, earlier)
    paths = label_paths(label_counts)
    visits, step_weights = _split_weights(targets, options.loss)
    numbers = np.flatnonzero(visits).astype(np.int32)

    features = CorpusFeatures(corpus, options, n_threads)
    with blas_threads(1, with_scipy=False):
        if earlier:
            start = further_start(earlier, len(labels), rng)
        else:
            start = first_start(options, len(labels), features.n_buckets, rng)
        frequencies = features.count_documents(numbers)
        weights = ClassifierWeights(features, frequencies, len(numbers), start, options)
        engine = ClassifierEngine(
            weights,
            targets,
            step_weights,
            loss=options.loss,
            paths=paths,
            epochs=options.epochs,
            n_threads=1 if options.is_seeded else n_threads,
        )
        log_info("TextClassifier: %d rows, threads=%d", len(weights.inputs), engine.n_threads)
        held_out = _choose_held_out(numbers, len(labels), rng)
        losses, logits = _train_epochs(engine, weights, visits, held_out, options, rng)
        check_not_diverged(options.learning_rate, weights.outputs)

        threshold = earlier.threshold if earlier else 0.5
        if len(held_out):
            temperature, fitted = _calibrate(logits, held_out, targets, options.loss, paths)
            threshold = fitted if targets.is_multilabel else threshold
        elif earlier:
            temperature = start.history.temperature
        else:  # This gives a typical document the logits that it had in training.
            sizes, squares = engine.states[numbers][:, [SIZE, SQUARED_NORM]].T
            temperature = float(np.median(np.sqrt(squares) / sizes))
    model_features, inputs, outputs, history = weights.export(temperature, n_threads)
    model = ClassifierModel(model_features, inputs, outputs, options.loss, labels, label_counts)
    return TrainedClassifier(model, losses, threshold, history)


def _order_labels(
    targets: Targets, labels: Sequence[str], earlier: TrainedClassifier | None
) -> tuple[Targets, tuple[str, ...], NDArray[np.int64]]:
    """Return the targets, labels and counts with earlier labels first, and then by falling count."""
    counts = np.bincount(targets.ids, minlength=len(labels))
    old = earlier.model.labels if earlier else ()
    ordered = tuple(dict.fromkeys([*old, *(labels[i] for i in np.argsort(-counts, kind="stable"))]))
    row_of_label = {label: row for row, label in enumerate(ordered)}
    rows = np.array([row_of_label[label] for label in labels], np.int32)
    ordered_counts = np.zeros(len(ordered), np.int64)
    ordered_counts[rows] = counts
    if earlier and earlier.model.loss == "hierarchical":
        if len(ordered) > len(old):
            raise ValueError(
                f'the tree of loss="hierarchical" has no place for the new label '
                f"{ordered[len(old)]!r}; pass classes= to the first partial_fit, or fit anew"
            )
        ordered_counts = earlier.model.label_counts  # They define the tree.
    elif earlier:
        ordered_counts[: len(old)] += earlier.model.label_counts
    return targets._replace(ids=rows[targets.ids]), ordered, ordered_counts


def _split_weights(targets: Targets, loss: str) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return each document's visits in an epoch, and the weight of each visit.

    A heavy document comes several times, since one long step would overshoot. Only one-vs-all can
    learn from a document without labels.
    """
    n_labels = np.diff(targets.offsets)
    weights = np.ones(len(n_labels)) if targets.weights is None else targets.weights.astype(float)
    if loss != "one-vs-all":
        weights[n_labels == 0] = 0
    if not weights.any():
        raise ValueError("no text has both a label and a weight above 0")
    weights /= weights[weights > 0].mean()
    visits = np.ceil(weights * (1 - 1e-6)).astype(np.int64)
    return visits, (weights / visits.clip(1)).astype(np.float32)


def _choose_held_out(
    numbers: NDArray[np.int32], n_labels: int, rng: np.random.Generator
) -> NDArray[np.int32]:
    """Return a sample of the documents for calibration, or none if there are too few."""
    n = int(min(HELD_OUT_FRACTION * len(numbers), MAX_HELD_OUT, MAX_HELD_OUT_LOGITS / n_labels))
    return rng.choice(numbers, n if n >= MIN_HELD_OUT else 0, replace=False)


def _train_epochs(
    engine: ClassifierEngine,
    weights: ClassifierWeights,
    visits: NDArray[np.int64],
    held_out: NDArray[np.int32],
    options: ClassifierOptions,
    rng: np.random.Generator,
) -> tuple[list[float], NDArray[np.float32]]:
    """Return the loss of each epoch, and the logits of the `held_out` before their training.

    A single epoch is followed by a short one for those documents alone.
    """
    epochs = options.epochs
    everyone = np.arange(len(visits), dtype=np.int32)
    early, late = visits.copy(), visits.copy()
    early[held_out] = 0
    late[held_out] *= HELD_OUT_VISITS
    n_early = max(1, epochs - max(1, round(LAST_EPOCHS * epochs)))

    def train(visits: NDArray[np.int64], epoch: int, epochs: int, rate: float) -> None:
        documents = rng.permutation(everyone.repeat(visits))
        schedule = Schedule(
            n_tokens=len(documents),
            epochs=epochs,
            token_cost=engine.document_cost,
            learning_rate=STEP_GAIN * rate,
            seed=options.seed,
        )
        engine.train_epoch(documents, epoch, schedule, lambda part: bar.update(part * visits.sum()))

    losses = []
    n_visits = n_early * early.sum() + (epochs - n_early) * late.sum()
    with progress_bar(options.progress, "training", int(n_visits), "texts") as bar:
        for epoch in range(epochs):
            current = early if epoch < n_early else late
            train(current, epoch, epochs, options.learning_rate)
            losses.append(engine.mean_loss(everyone[current > 0]))
            log_info("epoch %d: loss %.4f", epoch + 1, losses[-1])
            if epoch == n_early - 1:
                logits = engine.means(held_out) @ weights.outputs.T
        if epochs == 1 and len(held_out):
            train(visits - early, 0, 1, options.learning_rate)
    return losses, logits


def _calibrate(
    logits: NDArray[np.float32],
    documents: NDArray[np.int32],
    targets: Targets,
    loss: str,
    paths: Paths,
) -> tuple[float, float]:
    """Return the temperature for these documents' logits, and the threshold for several labels."""
    truth = np.zeros(logits.shape, bool)
    for row, document in enumerate(documents.tolist()):
        truth[row, targets.ids[targets.offsets[document] : targets.offsets[document + 1]]] = True
    weights = np.ones(len(truth), np.float32)
    if targets.weights is not None:
        weights = targets.weights[documents] / targets.weights[documents].max()
    temperature = calibration.fit_temperature(logits, truth, weights, loss, paths)
    predicted = calibration.probabilities(logits / np.float32(temperature), loss, paths)
    return temperature, calibration.fit_threshold(predicted, truth, weights)
