"""One call of the classifier's `fit` or `partial_fit`, from a corpus to a calibrated model."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from fastvec.core.logging import log_info
from fastvec.core.memory import ceil_div
from fastvec.core.progress import progress_bar
from fastvec.core.threads import blas_threads, count_threads
from fastvec.embed.classifier.model import ClassifierModel, label_paths
from fastvec.embed.classifier.training.calibration import Calibration, calibrate
from fastvec.embed.classifier.training.documents import CorpusFeatures
from fastvec.embed.classifier.training.engine import ClassifierEngine
from fastvec.embed.classifier.training.records import ClassifierOptions, Targets, TrainedClassifier
from fastvec.embed.classifier.training.starts import first_start, further_start, signed_targets
from fastvec.embed.classifier.training.weights import ClassifierWeights
from fastvec.embed.sgd.schedule import Schedule
from fastvec.embed.trainer import check_not_diverged
from fastvec.text.corpus.corpus import Corpus

STEP_GAIN = 8  # A step moves the logits by this times `learning_rate` times their gradient.
HELD_OUT = {0: 0, 1000: 200, 20_000: 2000}  # interpolated by the number of documents
INIT_TEXTS = 10_000  # on which the outputs for given vectors are fitted
MAX_SAMPLE_LOGITS = 2_000_000  # of either sample
MIN_HELD_OUT = 10  # Fewer would give a worse temperature than none.
OTHERS_PER_HELD_OUT = 4
HELD_OUT_RATE = 0.5  # times the learning rate, for half the epochs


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
        held_out = _choose_held_out(numbers, labels, rng)
        all_visits = np.arange(len(visits), dtype=np.int32).repeat(visits)
        is_held = np.isin(all_visits, held_out, kind="table")
        if options.init is not None and not earlier:
            sample = rng.permutation(np.setdiff1d(numbers, held_out))[
                : _max_texts(INIT_TEXTS, labels)
            ]
            engine.start_outputs(
                sample, signed_targets(targets.matrix(sample), options.loss, paths)
            )
        losses: list[float] = []

        def record_loss(loss: float) -> None:
            losses.append(loss)
            log_info("epoch %d: loss %.4f", len(losses), loss)

        _train_epochs(engine, all_visits[~is_held], options, rng, record_loss)
        if len(held_out):
            calibration = calibrate(
                engine.predict(held_out),
                held_out,
                targets,
                loss=options.loss,
                paths=paths,
                biases=biases,
            )
            _train_held_out(engine, all_visits[is_held], all_visits[~is_held], options, rng)
        elif earlier:
            calibration = Calibration(start.history.temperature, biases, earlier.threshold)
        else:
            calibration = Calibration(engine.typical_temperature(numbers), biases, 0.5)
    check_not_diverged(options.learning_rate, weights.outputs)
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


def _max_texts(wanted: float, labels: Sequence[str]) -> int:
    """Return the size of a sample whose logits are held in memory."""
    return int(min(wanted, max(MIN_HELD_OUT, MAX_SAMPLE_LOGITS / len(labels))))


def _choose_held_out(
    numbers: NDArray[np.int32], labels: Sequence[str], rng: np.random.Generator
) -> NDArray[np.int32]:
    """Return a sample of the documents for calibration, or none if there are too few."""
    wanted = np.interp(len(numbers), [*HELD_OUT], [*HELD_OUT.values()])
    n = _max_texts(wanted, labels)
    return rng.choice(numbers, n if n >= MIN_HELD_OUT else 0, replace=False)


def _train_epochs(
    engine: ClassifierEngine,
    documents: NDArray[np.int32],
    options: ClassifierOptions,
    rng: np.random.Generator,
    on_epoch: Callable[[float], object] = bool,
) -> None:
    """Train on numbers of documents in random orders, and pass each epoch's loss to `on_epoch`."""
    schedule = Schedule(
        n_tokens=len(documents),
        epochs=options.epochs,
        token_cost=engine.document_cost,
        learning_rate=STEP_GAIN * options.learning_rate,
        seed=int(rng.integers(2**63)),
    )
    with progress_bar(
        options.progress, "training", options.epochs * len(documents), "texts"
    ) as bar:
        for epoch in range(options.epochs):
            engine.train_epoch(rng.permutation(documents), epoch, schedule, bar.update)
            on_epoch(engine.mean_loss(documents))


def _train_held_out(
    engine: ClassifierEngine,
    held_out: NDArray[np.int32],
    others: NDArray[np.int32],
    options: ClassifierOptions,
    rng: np.random.Generator,
) -> None:
    """Train briefly on the held-out documents, among others that keep the model from drifting."""
    n_others = min(len(others), OTHERS_PER_HELD_OUT * len(held_out))
    documents = np.append(held_out, rng.choice(others, n_others, replace=False))
    brief = options._replace(
        epochs=ceil_div(options.epochs, 2),
        learning_rate=HELD_OUT_RATE * options.learning_rate,
        progress=False,
    )
    _train_epochs(engine, documents, brief, rng)
