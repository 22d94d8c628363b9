"""A trained model together with the types, the order and the form of the user's labels."""

from __future__ import annotations

import dataclasses
import sys
from functools import cached_property
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import call_aligned
from fastvec.core.state import State
from fastvec.core.validation import check_choice, check_number
from fastvec.embed.classifier.estimator.predictions import Predictions
from fastvec.embed.classifier.inputs.labels import Form, parse_labels
from fastvec.embed.classifier.model import ClassifierModel, Texts
from fastvec.embed.classifier.training.records import History, TrainedClassifier
from fastvec.io.checksums import verify_mapped
from fastvec.io.container import FileVersion
from fastvec.vectors import worker_transfer

LABEL_TYPES = ["str", *dict.fromkeys(np.dtype(code).name for code in "?bhiqBHIQefd")]
SMALLEST_PROBABILITY = np.finfo(np.float32).tiny


class FittedClassifier:
    """All that a `TextClassifier` has learnt. It never changes, so copies of that may share it.

    A model names its labels by strings, in an order of its own; a *row* is a place in that order.

    Attributes:
        label_type: the one of `LABEL_TYPES` that the user's labels have.
        row_labels: the label of each row, in that type.
        rows_of_classes: the row of each label, for the labels in sorted order.
        source: the `.fv` file that this came from, if other processes can map it.
    """

    source: FileVersion | None = None

    def __init__(self, trained: TrainedClassifier, label_type: str, form: Form) -> None:
        row_labels = parse_labels(np.array(trained.model.labels, str), np.dtype(label_type))
        if row_labels is None:
            raise ValueError(f"its labels are not of the type {label_type}")
        self.trained = trained
        self.model = trained.model
        self.label_type = label_type
        self.form = form
        self.row_labels = row_labels
        self.rows_of_classes = row_labels.argsort()
        self.classes = row_labels[self.rows_of_classes]

    def with_model(self, model: ClassifierModel) -> FittedClassifier:
        """Return the same labels with another form of the model, and no record of its training."""
        trained = TrainedClassifier(model, [], self.trained.threshold)
        return FittedClassifier(trained, self.label_type, self.form)

    def without_prefix(self, prefix: str) -> FittedClassifier:
        """Return the model with a prefix taken off its labels, if fastText's file left it on."""
        labels = self.model.labels
        if self.model.label_prefix or not all(label.startswith(prefix) for label in labels):
            return self
        names = tuple(label.removeprefix(prefix) for label in labels)
        model = dataclasses.replace(self.model, labels=names, label_prefix=prefix)
        return FittedClassifier(self.trained._replace(model=model), self.label_type, self.form)

    def verify(self) -> None:
        """Compare any file that the model is mapped from with its checksums."""
        verify_mapped(self.model.label_counts)

    @cached_property
    def _row_objects(self) -> np.ndarray:
        """`row_labels` as Python's objects, which lists can share."""
        return self.row_labels.astype(object)

    def probabilities(self, texts: Texts, n_jobs: int | None) -> NDArray[np.float32]:
        """Return a column of probabilities for each of `classes`."""
        return self.model.probabilities(texts, n_jobs).take(self.rows_of_classes, axis=1)

    def scores(self, texts: Texts, n_jobs: int | None) -> NDArray[np.float32]:
        """Return logarithms of the probabilities, or of the odds where each label stands alone."""
        probabilities = self.probabilities(texts, n_jobs)
        scores = np.log(probabilities.clip(SMALLEST_PROBABILITY))
        if self.model.loss == "one-vs-all":
            scores -= np.log((1 - probabilities).clip(np.finfo(np.float32).epsneg))
        is_binary = self.form == "single" and len(self.classes) == 2
        return scores[:, 1] - scores[:, 0] if is_binary else scores

    def top_k(self, texts: Texts, k: int, threshold: float, n_jobs: int | None) -> Predictions:
        rows, probabilities = self.model.top_k(texts, k, threshold, n_jobs)
        return Predictions(self.label_lists(rows), probabilities)

    def embed(self, texts: Texts, n_jobs: int | None) -> NDArray[np.float32]:
        return self.model.sentence_vectors(texts, n_jobs)

    def label_lists(self, rows: NDArray[np.int32]) -> list[list[Any]]:
        """Return the labels in a result of the model's `top_k`, without its padding."""
        lists = self._row_objects.take(rows).tolist()
        if len(rows) and (rows[0, -1] if len(rows) == 1 else rows[:, -1].min()) < 0:
            lengths = np.count_nonzero(rows >= 0, axis=1).tolist()
            return [labels[:length] for labels, length in zip(lists, lengths, strict=True)]
        return lists

    def chosen_rows(self, texts: Texts, threshold: float, n_jobs: int | None) -> NDArray[np.int32]:
        """Return the rows of the labels that `predict` gives, best first and padded with -1."""
        if self.form == "single":
            return self.model.top_k(texts, 1, 0.0, n_jobs)[0]
        check_number("threshold_", threshold, low=0, high=1)
        return self.model.top_k(texts, len(self.classes), threshold, n_jobs)[0]

    def predict(self, texts: Texts, threshold: float, n_jobs: int | None) -> Any:
        """Return the labels of each text, in the form that the training labels had."""
        rows = self.chosen_rows(texts, threshold, n_jobs)
        if self.form == "single":
            return self.row_labels.take(rows.ravel())
        if self.form == "lists":
            return self.label_lists(rows)
        marks = np.zeros((len(rows), len(self.classes) + 1), np.int64)  # Padding marks the last.
        np.put_along_axis(marks, rows, 1, axis=1)
        return marks.take(self.rows_of_classes, axis=1)

    def predict_one(self, text: str) -> Any:
        """Do `predict` for one text and one label. A service calls this for every request."""
        return self._row_objects[self.model.top_k([text])[0].item()]

    def state(self) -> State:
        history = self.trained.history
        return {
            "model": self.model.state(),
            "label_type": self.label_type,
            "form": self.form,
            "loss_curve": self.trained.losses,
            "threshold": self.trained.threshold,
            "history": history and history.state(),
        }

    @classmethod
    def from_state(cls, state: State) -> FittedClassifier:
        check_choice("the type of its labels", state["label_type"], LABEL_TYPES)
        check_choice("the form of its labels", state["form"], get_args(Form))
        threshold = check_number("its threshold", state["threshold"], low=0, high=1)
        model = ClassifierModel.from_state(state["model"])
        sizes = model.features.n_rows, len(model.labels)
        history = state["history"] and History.from_state(state["history"], *sizes)
        trained = TrainedClassifier(model, state["loss_curve"], threshold, history)
        return cls(trained, state["label_type"], state["form"])

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the data, or for a worker process only a reference to an unchanged source file."""
        caller = sys._getframe().f_back
        if self.source and worker_transfer.is_for_a_worker(caller) and self.source.is_current():
            return self._reopen, (self.source, self._open_source.path)
        self.verify()  # A copy has no checksums, so damage could not be found later.
        return call_aligned, (FittedClassifier, self.trained, self.label_type, self.form)

    @cached_property
    def _open_source(self) -> worker_transfer.OpenFile:
        assert self.source
        return worker_transfer.OpenFile(self.source.path)

    @classmethod
    def _reopen(cls, source: FileVersion, descriptor_path: str) -> FittedClassifier:
        """In a worker process, map the file that `__reduce__` referred to."""
        fitted = cls.from_state(worker_transfer.read_sent_file(source, descriptor_path))
        fitted.source = source
        return fitted
