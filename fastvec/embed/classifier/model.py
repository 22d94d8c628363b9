"""The fitted classifier: the mean of a text's input rows, under a linear layer with no bias."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastvec.core.state import State
from fastvec.embed.classifier.features import LABEL_PREFIX, Features
from fastvec.embed.sgd.huffman import HuffmanTree

LOSSES = "softmax", "hierarchical", "one-vs-all"
Texts = Sequence[str | Sequence[str]]  # each a string, or a list of tokens


def label_paths(label_counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    """Return `(offsets, steps)` for the tree that fastText builds from the counts of the labels.

    Label `i` is reached from the root by `steps[offsets[i]:offsets[i + 1]]`. A step is
    `2 * row + branch`, and branch 1 has the probability `sigmoid(outputs[row] @ mean)`. The root
    has the row `n_labels - 2`, and the last row is unused. Falling counts give the shortest paths.
    """
    offsets, steps = HuffmanTree.from_counts(label_counts, nodes_win_ties=True).paths()
    return offsets, 2 * (len(label_counts) - 2 - (steps >> 1)) + (steps & 1)


@dataclass(frozen=True, eq=False)
class ClassifierModel:
    """fastText's supervised model. Threads may share it. Its arrays must not change.

    Attributes:
        inputs: `features.n_rows` rows of `dim` float32 values, or `QuantizedRows`.
        outputs: a row for each label, in the same form. See `label_paths` for the hierarchical loss.
        loss: one of `LOSSES`.
        labels: the labels without their prefix, in the order of the output rows.
        label_counts: how often each label occurred in training.
        label_prefix: what precedes a label in fastText's files.
        rounds_like_fasttext: whether probabilities have the errors of fastText's sigmoid table and
            guarded logarithm. It is set for a model that comes from one of fastText's files.
    """

    features: Features
    inputs: NDArray[np.float32]
    outputs: NDArray[np.float32]
    loss: str
    labels: tuple[str, ...]
    label_counts: NDArray[np.int64]
    label_prefix: str = LABEL_PREFIX
    rounds_like_fasttext: bool = False

    @property
    def dim(self) -> int:
        return self.inputs.shape[1]

    def probabilities(self, texts: Texts, n_threads: int = 1) -> NDArray[np.float32]:
        """Return each label's probability for each text, as `(n_texts, n_labels)`."""
        raise NotImplementedError

    def top_k(
        self, texts: Texts, k: int = 1, threshold: float = 0.0, n_threads: int = 1
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Return the rows of each text's `k` likeliest labels, and their probabilities.

        Both are `(n_texts, min(k, n_labels))`. Places that no label of probability `threshold` or
        more fills hold -1 and 0.
        """
        raise NotImplementedError

    def sentence_vectors(self, texts: Texts, n_threads: int = 1) -> NDArray[np.float32]:
        """Return the mean of each text's input rows, as `(n_texts, dim)`."""
        raise NotImplementedError

    def compress(self, max_bytes: int, n_threads: int = 1) -> ClassifierModel:
        """Return a pruned and quantised model whose file takes at most `max_bytes`."""
        raise NotImplementedError

    def quantize(
        self,
        cutoff: int = 0,
        dsub: int = 2,
        qnorm: bool = False,
        qout: bool = False,
        n_threads: int = 1,
    ) -> ClassifierModel:
        """Return the model that fastText's `quantize` command makes with these flags."""
        raise NotImplementedError

    def state(self) -> State:
        """Return what a file holds. Its layout is `layouts.CLASSIFIER_MODEL`."""
        raise NotImplementedError

    @classmethod
    def from_state(cls, state: State) -> ClassifierModel:
        raise NotImplementedError
