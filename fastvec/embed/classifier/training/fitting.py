"""One call of the classifier's `fit` or `partial_fit`, from a corpus to a calibrated model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastvec.core.logging import log_info
from fastvec.core.progress import progress_bar
from fastvec.core.threads import blas_threads, count_threads
from fastvec.embed.classifier.model import ClassifierModel, label_paths
from fastvec.embed.classifier.training.calibration import Calibration, Predictions, calibrate
from fastvec.embed.classifier.training.documents import CorpusFeatures
from fastvec.embed.classifier.training.engine import ClassifierEngine
from fastvec.embed.classifier.training.records import ClassifierOptions, Targets, TrainedClassifier
from fastvec.embed.classifier.training.starts import first_start, further_start
from fastvec.embed.classifier.training.weights import ClassifierWeights
from fastvec.embed.sgd.schedule import Schedule
from fastvec.embed.trainer import check_not_diverged
from fastvec.text.corpus.corpus import Corpus

STEP_GAIN = 8  # A step moves the logits by this times `learning_rate` times their gradient.
HELD_OUT = {0: 0, 1000: 200, 20_000: 2000}  # interpolated by the number of documents
MAX_HELD_OUT_LOGITS = 2_000_000
MIN_HELD_OUT = 10  # Fewer would give a worse temperature than none.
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
        biases = np.zeros(len(labels), np.float32)
        if options.loss == "one-vs-all" and start.is_identity:
            shares = (label_counts + 1) / (start.history.n_documents + len(visits) + 2)
            biases[:] = np.log(shares / (1 - shares).clip(1e-3))
        engine = ClassifierEngine(
            weights,
            targets,
            step_weights,
            loss=options.loss,
            paths=paths,
            biases=biases,
            epochs=options.epochs,
            n_threads=1 if options.is_seeded else n_threads,
        )
        log_info("TextClassifier: %d rows, threads=%d", len(weights.inputs), engine.n_threads)
        held_out = _choose_held_out(numbers, len(labels), rng)
        losses, predictions = _train_epochs(engine, visits, held_out, options, rng)
        check_not_diverged(options.learning_rate, weights.outputs)

        if len(held_out):
            calibration = calibrate(
                predictions, held_out, targets, loss=options.loss, paths=paths, biases=biases
            )
        elif earlier:
            calibration = Calibration(start.history.temperature, biases, earlier.threshold)
        else:
            calibration = Calibration(engine.typical_temperature(numbers), biases, 0.5)
    model_features, inputs, outputs, history = weights.export(calibration, n_threads)
    model = ClassifierModel(model_features, inputs, outputs, options.loss, labels, label_counts)
    return TrainedClassifier(
        model, losses, calibration.threshold if targets.is_multilabel else 0.5, history
    )


def _order_labels(
    targets: Targets, labels: Sequence[str], earlier: TrainedClassifier | None
) -> tuple[Targets, tuple[str, ...], NDArray[np.int64]]:
    """Return the targets, labels and counts: earlier labels first, and then by falling count."""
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
    wanted = np.interp(len(numbers), [*HELD_OUT], [*HELD_OUT.values()])
    n = int(min(wanted, max(MIN_HELD_OUT, MAX_HELD_OUT_LOGITS / n_labels)))
    return rng.choice(numbers, n if n >= MIN_HELD_OUT else 0, replace=False)


def _train_epochs(
    engine: ClassifierEngine,
    visits: NDArray[np.int64],
    held_out: NDArray[np.int32],
    options: ClassifierOptions,
    rng: np.random.Generator,
) -> tuple[list[float], Predictions]:
    """Return the loss of each epoch, and the predictions for the `held_out` before their training.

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
                predictions = engine.predict(held_out)
        if epochs == 1 and len(held_out):
            train(visits - early, 0, 1, options.learning_rate)
    return losses, predictions
