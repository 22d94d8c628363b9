"""The plain records that go into the classifier's training, and that come out of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.progress import Progress
from fastvec.core.state import State, check_stored_array
from fastvec.core.validation import check_number

if TYPE_CHECKING:
    from fastvec.embed.classifier.model import ClassifierModel
    from fastvec.text.tokenizer import Tokenizer
    from fastvec.vectors.vectors import Vectors


class Targets(NamedTuple):
    """Document `i` has the labels `ids[offsets[i]:offsets[i + 1]]`, which are all different.

    Only if `is_multilabel` may a document have no label, or several.
    """

    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]
    n_labels: int
    weights: NDArray[np.float32] | None  # of the documents: finite, not negative, not all zero
    is_multilabel: bool

    def matrix(self, documents: NDArray[np.int32]) -> NDArray[np.bool_]:
        """Return whether each of these documents has each label."""
        marks = np.zeros((len(documents), self.n_labels), bool)
        for row, document in zip(marks, documents.tolist(), strict=True):
            row[self.ids[self.offsets[document] : self.offsets[document + 1]]] = True
        return marks


class ClassifierOptions(NamedTuple):
    """Those options of `TextClassifier`, checked and with no "auto" left, that training reads."""

    dim: int
    word_ngrams: int
    subwords: Sequence[int] | None
    buckets: int
    loss: str
    epochs: int
    learning_rate: float
    min_count: int
    max_vocab: int | None
    init: Vectors | None
    tokenizer: Tokenizer | None  # for the model's `Features`
    n_jobs: int | None
    seed: int
    is_seeded: bool  # whether the user gave a seed, so that the result must repeat
    progress: Progress


class History(NamedTuple):
    """What `partial_fit` needs to know of the earlier texts, beside the model."""

    frequencies: NDArray[np.float32]  # the number of documents that have each input row
    n_documents: float
    # The model's input rows are the trained ones divided by the temperature, plus the offsets.
    temperature: float
    offsets: NDArray[np.float32]  # of each label, in its column

    def state(self) -> State:
        return self._asdict()

    @classmethod
    def from_state(cls, state: State, n_rows: int, n_labels: int) -> History:
        frequencies = check_stored_array(state["frequencies"], np.float32, n_rows)
        check_number("the number of documents", state["n_documents"], above=0)
        check_number("the temperature", state["temperature"], low=1e-30, high=1e30)
        offsets = check_stored_array(state["offsets"], np.float32, n_labels)
        if not (
            np.isfinite(offsets).all() and 0 <= frequencies.min() <= frequencies.max() < np.inf
        ):
            raise ValueError("the history of its training is damaged")
        return cls(frequencies, state["n_documents"], state["temperature"], offsets)


class TrainedClassifier(NamedTuple):
    """All that one call of `fit` or `partial_fit` leaves for predictions and for the next call."""

    model: ClassifierModel
    losses: list[float]  # of each epoch
    threshold: float = 0.5  # With several labels, `predict` gives those of this probability.
    history: History | None = None  # A compressed model has none, nor has one from fastText.
