"""The threads that train a classifier's weights on documents, by Hogwild."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastvec._native.classifier.training_loss import ClassifierWorker, Loss
from fastvec._native.classifier.training_source import DocumentSource
from fastvec.core.threads import map_threads
from fastvec.embed.classifier.training.calibration import Paths, Predictions
from fastvec.embed.classifier.training.records import Targets
from fastvec.embed.classifier.training.starts import regress
from fastvec.embed.classifier.training.weights import ClassifierWeights
from fastvec.embed.sgd.hogwild import train_job
from fastvec.embed.sgd.hot_rows import choose_hot_rows
from fastvec.embed.sgd.schedule import Round, Schedule

KINDS = {"softmax": Loss.SOFTMAX, "one-vs-all": Loss.ONE_VS_ALL, "hierarchical": Loss.HIERARCHICAL}
# The columns of `DocumentState`, in training_documents.pxd.
VISIT_PROBABILITY, WEIGHT, N_ROWS, SIZE, SQUARED_NORM, LOSS = range(6)

# A row's rate is a power of its IDF, interpolated by the mean number of words in a text. A long
# text is mostly words that have nothing to do with its label, and gains from a steeper power.
IDF_POWERS = {20: 2, 100: 4}
# Past this mean squared count, a row's rate falls in proportion. A token that comes in runs, such
# as a dash in tokenised text, would otherwise drown the rest of its texts.
MAX_BURSTINESS = 10
EASY_GRADIENT = 0.1
MIN_VISITS = 0.02
FULL_STEP_SIZE = 200
OUTPUT_RATE = 0.03  # for up to one label to a dimension; crowded outputs must move further
MAX_OUTPUT_RATE = 0.4
FEATURE_COST = 1000  # in multiplications, as `Schedule` counts: to list a row, and to fetch it
DOCUMENTS_PER_THREAD = 8000  # in an epoch; with fewer, threads merge their hot rows too seldom


class ClassifierEngine:
    """Trains `weights` in place. Each document has its step's weight in `document_weights`."""

    def __init__(
        self,
        weights: ClassifierWeights,
        targets: Targets,
        document_weights: NDArray[np.float32],
        *,
        loss: str,
        paths: Paths,
        biases: NDArray[np.float32],
        epochs: int,
        n_threads: int,
    ) -> None:
        self.weights = weights
        features = weights.features
        documents = features.documents(weights.codes, weights.start.features.is_pruned)
        n_documents = len(document_weights)
        self.states = np.zeros((n_documents, LOSS + 1), np.float32)
        self.states[:, VISIT_PROBABILITY] = 1
        self.states[:, WEIGHT] = document_weights
        rates = _row_rates(weights, mean_words=features.word_counts.sum() / n_documents)

        frequencies = weights.text_frequencies.astype(np.float64) / n_documents
        n_labels, dim = targets.n_labels, weights.width
        is_identity = weights.start.is_identity
        crowding = max(1, n_labels / dim) ** 1.5
        output_rate = 0 if is_identity else min(OUTPUT_RATE * crowding, MAX_OUTPUT_RATE)
        n_scored = np.log2(n_labels) if loss == "hierarchical" else n_labels
        self.document_cost = frequencies.sum() * (FEATURE_COST + 16 * dim)
        self.document_cost += 0 if is_identity else 16 * dim * n_scored

        self.n_threads = n_threads = max(1, min(n_threads, n_documents // DOCUMENTS_PER_THREAD))
        run = dim, epochs * n_documents, n_threads
        hot_inputs = choose_hot_rows(frequencies, rates / (rates @ frequencies), *run)
        hot_outputs = choose_hot_rows(np.ones(n_labels) * n_scored / n_labels, output_rate, *run)
        self.workers = [
            ClassifierWorker(
                DocumentSource(documents, n_labels, self.states, rates),
                weights.inputs,
                weights.outputs,
                dim=dim,
                hot_inputs=hot_inputs,
                hot_outputs=None if is_identity else hot_outputs,
                loss=KINDS[loss],
                label_ids=targets.ids,
                label_offsets=targets.offsets,
                paths=paths,
                biases=biases,
                states=self.states,
                rates=rates,
                output_rate=output_rate,
                easy_gradient=EASY_GRADIENT,
                min_visits=MIN_VISITS,
                full_step_size=FULL_STEP_SIZE,
            )
            for _ in range(n_threads)
        ]

    def train_epoch(
        self,
        documents: NDArray[np.int32],
        epoch: int,
        schedule: Schedule,
        on_progress: Callable[[int], object],
    ) -> None:
        """Train on these numbers of documents, and report how many each job had."""
        round = Round(epoch, 0, schedule.n_segments)
        segments = schedule.segments(documents, round)
        jobs = list(schedule.jobs(segments, round, schedule.segments_per_job))
        with map_threads(train_job, jobs, self.workers) as results:
            for job, _ in zip(jobs, results, strict=True):
                on_progress(int(np.diff(job.segments.bounds).sum()))
        self._merge_hot_rows()

    def start_outputs(self, documents: NDArray[np.int32], goals: NDArray[np.float32]) -> None:
        """Fit the outputs to inputs that have come from given vectors, and rescale those inputs.

        SGD alone would bend the rows of the training words to the random outputs, and so learn
        nothing about the other words of the vectors.
        """
        hidden = self.workers[0].means(documents)[:, : self.weights.width]
        states = self.states[documents]
        hidden *= (states[:, SIZE] / np.sqrt(states[:, SQUARED_NORM]))[:, None]
        self.weights.start_outputs(regress(hidden, goals))
        self._merge_hot_rows()

    def _merge_hot_rows(self) -> None:
        # A worker sees what later ones have merged only in a second pass.
        for worker in self.workers * 2:
            worker.flush()

    def mean_loss(self, documents: NDArray[np.int32]) -> float:
        """Return the mean loss that these documents had at their latest visits."""
        return float(self.states[documents, LOSS].mean(dtype=float))

    def predict(self, documents: NDArray[np.int32]) -> Predictions:
        """Return what the model, as it is now, makes of documents that have not been trained on."""
        means = self.workers[0].means(documents)
        # The means are padded to whole SIMD vectors, and the outputs to whole cache lines.
        logits = means @ self.weights.outputs[:, : means.shape[1]].T
        return Predictions(logits, self.states[documents, N_ROWS] / self.states[documents, SIZE])

    def typical_temperature(self, documents: NDArray[np.int32]) -> float:
        """Return the temperature that gives a typical document the logits that it trained with."""
        states = self.states[documents]
        return float(np.median(np.sqrt(states[:, SQUARED_NORM]) / states[:, SIZE]))


def _row_rates(weights: ClassifierWeights, mean_words: float) -> NDArray[np.float32]:
    """Return a power of each row's smoothed IDF, relative to that of a row of one document."""
    lengths, powers = zip(*IDF_POWERS.items(), strict=True)
    power = np.float32(np.interp(np.log(mean_words), np.log(lengths), powers))
    n = np.float32(1 + weights.n_documents)
    idf = 1 + np.log(n / (1 + weights.frequencies)).clip(0)
    return (idf / (1 + np.log(n / 2))) ** power / (weights.burstiness / MAX_BURSTINESS).clip(1)
