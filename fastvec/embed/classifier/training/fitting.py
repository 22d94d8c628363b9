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
from fastvec.embed.classifier.training.starts import (
    Start,
    first_start,
    further_start,
    signed_targets,
)
from fastvec.embed.classifier.training.weights import ClassifierWeights
from fastvec.embed.sgd.schedule import Schedule
from fastvec.embed.trainer import check_not_diverged
from fastvec.text.corpus.corpus import Corpus

STEP_GAIN = 8  # A step moves the logits by this times `learning_rate` times their gradient.
HELD_OUT = {0: 0, 1000: 200, 20_000: 2000}  # interpolated by the number of documents
INIT_TEXTS = 10_000  # on which the outputs for given vectors are fitted
MAX_SAMPLE_LOGITS = 2_000_000  # of either sample
MIN_HELD_OUT = 10  # Fewer would give a worse temperature than none.
PRIOR_TEXTS = 10  # The scale that training left counts as so many held-out texts.
TEXTS_WITHOUT_HISTORY = 50  # So does that of a compressed model, or of one from fastText.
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
    held_out = _choose_held_out(numbers, targets, label_counts, rng)
    others = np.setdiff1d(numbers, held_out, assume_unique=True)

    features = CorpusFeatures(corpus, options, n_threads)
    with blas_threads(1, with_scipy=False):
        if earlier:
            start = further_start(earlier, len(labels), rng)
        else:
            start = first_start(options, len(labels), features.n_buckets, rng)
        occurrences = features.count_documents(others, held_out)
        weights = ClassifierWeights(features, occurrences, len(numbers), start, options)
        biases = _training_biases(start, label_counts, len(visits), options.loss)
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
        all_visits = np.arange(len(visits), dtype=np.int32).repeat(visits)
        is_held = np.isin(all_visits, held_out, kind="table")
        if options.init is not None and not earlier:
            sample = rng.permutation(others)[: _max_texts(INIT_TEXTS, len(labels))]
            engine.start_outputs(
                sample, signed_targets(targets.matrix(sample), options.loss, paths)
            )
        losses: list[float] = []

        def record_loss(loss: float) -> None:
            losses.append(loss)
            log_info("epoch %d: loss %.4f", len(losses), loss)

        _train_epochs(engine, all_visits[~is_held], options, rng, record_loss)
        if earlier:
            calibration = _earlier_calibration(earlier, start, biases)
        else:
            temperature = engine.typical_temperature(all_visits[~is_held])
            calibration = Calibration(temperature, biases, 0.5, PRIOR_TEXTS)
        if len(held_out):
            takes_weights = options.loss == "softmax" and start.is_identity
            fitted = calibrate(
                engine.predict(held_out),
                held_out,
                targets,
                loss=options.loss,
                paths=paths,
                biases=_weight_biases(targets) if takes_weights else biases,
            )
            calibration = calibration.pool(fitted)
            _train_held_out(engine, all_visits[is_held], all_visits[~is_held], options, rng)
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


def _training_biases(
    start: Start, label_counts: NDArray[np.int64], n_texts: float, loss: str
) -> NDArray[np.float32]:
    """Return each label's log-odds if one-vs-all trains around them, and otherwise zeros.

    An earlier label without a known offset, as in a compressed model, has its prior in the rows.
    """
    if loss != "one-vs-all" or not start.is_identity:
        return np.zeros(len(label_counts), np.float32)
    n_texts = max(start.history.n_documents + n_texts, label_counts.max())
    biases = np.log((label_counts + 1) / (n_texts - label_counts + 1)).astype(np.float32)
    biases[np.flatnonzero(start.history.offsets == 0)] = 0
    return biases


def _weight_biases(targets: Targets) -> NDArray[np.float32]:
    """Return the centred logarithm of the mean weight of each label's texts.

    Weights should shift the logits by this. Training alone hardly does, since it fits nearly every
    text whatever its weight.
    """
    biases = np.zeros(targets.n_labels, np.float32)
    if targets.weights is not None:
        weights = targets.weights.repeat(np.diff(targets.offsets))
        sums, counts = (np.bincount(targets.ids, w, len(biases)) for w in (weights, weights > 0))
        logs = np.log(sums[counts > 0] / counts[counts > 0])
        biases[counts > 0] = (logs - logs.mean()).round(6)  # Equal weights give zeros.
    return biases


def _earlier_calibration(
    earlier: TrainedClassifier, start: Start, biases: NDArray[np.float32]
) -> Calibration:
    """Return the calibration that an update starts from. New labels take their `biases`."""
    history = start.history
    n_texts = _n_held_out(history.n_documents) if earlier.history else TEXTS_WITHOUT_HISTORY
    offsets = np.append(history.offsets, biases[len(history.offsets) :])
    return Calibration(history.temperature, offsets, earlier.threshold, n_texts)


def _n_held_out(n_texts: float) -> float:
    return float(np.interp(n_texts, [*HELD_OUT], [*HELD_OUT.values()]))


def _max_texts(wanted: float, n_labels: int) -> int:
    """Return the size of a sample whose logits are held in memory."""
    return int(min(wanted, max(MIN_HELD_OUT, MAX_SAMPLE_LOGITS / n_labels)))


def _choose_held_out(
    numbers: NDArray[np.int32],
    targets: Targets,
    label_counts: NDArray[np.int64],
    rng: np.random.Generator,
) -> NDArray[np.int32]:
    """Return a sample of the documents for calibration, or none if there are too few.

    It is stratified by each text's first label. A label's only text is never held out, since the
    model could not get it right.
    """
    is_only = np.zeros(len(targets.offsets) - 1, bool)
    places = np.flatnonzero((label_counts == 1)[targets.ids])
    is_only[targets.offsets.searchsorted(places, "right") - 1] = True
    numbers = rng.permutation(numbers[~is_only[numbers]])
    n = _max_texts(_n_held_out(len(numbers)), targets.n_labels)
    if n < MIN_HELD_OUT:
        return numbers[:0]
    strata = np.append(targets.ids, [0])[targets.offsets[numbers]]
    order = np.argsort(strata.astype(np.uint16), kind="stable")  # 16 bits take a radix sort.
    return numbers[order[(rng.integers(len(order)) + len(order) * np.arange(n)) // n]]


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
