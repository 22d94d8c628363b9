"""Upper bounds on the bytes that a classifier takes, in a `.fv` file and in fastText's."""

import json

import numpy as np
from numpy.typing import NDArray

from fastvec.core.state import State, state_arrays
from fastvec.embed.classifier.features import Features, narrow
from fastvec.io.formats.fasttext import ENTRY_TAIL_BYTES
from fastvec.io.formats.quantized_rows import N_CENTROIDS, Rows

HEADER_BYTES = 4096  # for a file's options, the names of its arrays, and its checksums
LABEL_BYTES = 24  # for a label's count and its place in the estimator, beside its text
CODEBOOK_BYTES = 4 * N_CENTROIDS  # for each column


class FileSizes:
    """The sizes of the parts of a model, each in the format in which it is larger.

    Attributes:
        fixed: what a file takes whichever rows it has.
        keys: what each input row takes beside its values, in a pruned and quantised model.
    """

    def __init__(self, features: Features, labels: tuple[str, ...], label_prefix: str) -> None:
        features.words.check()
        self._features = features
        self._n_labels = len(labels)
        # A `.fv` header lists the labels for the model and for its estimator, as JSON in JSON.
        listed = len(json.dumps(json.dumps(labels)))
        prefix_bytes = len(json.dumps(label_prefix))
        self.fixed = HEADER_BYTES + 2 * listed + (LABEL_BYTES + prefix_bytes) * len(labels)
        lengths = np.diff(features.words.offsets)
        word_bytes = narrow(lengths).itemsize + narrow(features.word_counts).itemsize
        bucket_bytes = 4
        if features.tokenizer is None:  # Only such a model can be saved for fastText.
            word_bytes = max(word_bytes, 1 + ENTRY_TAIL_BYTES)
            bucket_bytes = 8
        else:
            self.fixed += _array_bytes(features.tokenizer.state())
        n_buckets = features.n_rows - len(lengths)
        self.keys = np.append(lengths + word_bytes, np.full(n_buckets, bucket_bytes))

    def of_model(self, state: State, inputs: Rows, outputs: Rows) -> int:
        """Return the size of the model as it is, given its state and its matrices."""
        features = self._features
        size = _array_bytes(state)
        if features.tokenizer is None:
            n_words = len(features.words)
            n_rows = features.n_rows if features.is_pruned else n_words + features.n_buckets
            keys = int(self.keys[: None if features.is_pruned else n_words].sum())
            size = max(size, keys + _matrix_bytes(inputs, n_rows) + _matrix_bytes(outputs))
        return self.fixed + size

    def of_outputs(self, dim: int) -> tuple[int, int]:
        """Return the size of the output rows as floats, and with a byte for each value."""
        return 4 * self._n_labels * dim, (self._n_labels + CODEBOOK_BYTES) * (dim + 1)

    def running_totals(
        self, key_bytes: NDArray[np.int64], dim: int, n_parts: int, with_norms: bool
    ) -> NDArray[np.int64]:
        """Return the size of a quantised model with 1, 2, ... rows, whose keys take `key_bytes`."""
        overhead = self.fixed + CODEBOOK_BYTES * (dim + with_norms) + min(self.of_outputs(dim))
        return overhead + (key_bytes + n_parts + with_norms).cumsum()


def _matrix_bytes(rows: Rows, n_rows: int | None = None) -> int:
    """Return the size of a matrix, or of one like it with `n_rows`."""
    n_rows = len(rows) if n_rows is None else n_rows
    if isinstance(rows, np.ndarray):
        return 4 * n_rows * rows.shape[1]
    has_norms = rows.norms is not None
    return n_rows * (rows.codes.shape[1] + has_norms) + CODEBOOK_BYTES * (rows.dim + has_norms)


def _array_bytes(state: object) -> int:
    """Return the size of all the arrays in a state."""
    return sum(array.nbytes for array in state_arrays(state))
