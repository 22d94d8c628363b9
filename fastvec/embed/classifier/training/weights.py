"""The classifier's matrices during a run: which rows they have, their start, and the result."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.core.memory import check_fits_memory, padded_rows, row_blocks
from fastvec.core.state import is_sorted
from fastvec.core.threads import run_threads
from fastvec.embed.classifier.features import Features
from fastvec.embed.classifier.training.calibration import Calibration
from fastvec.embed.classifier.training.documents import CorpusFeatures, Occurrences
from fastvec.embed.classifier.training.records import ClassifierOptions, History
from fastvec.embed.classifier.training.starts import Start

# Past this many buckets in use, those of a single document get no row. They are most of a large
# model, and teach it next to nothing.
MAX_BUCKETS_WITH_SINGLETONS = 200_000
RANDOM_OUTPUT_SHARE = 0.1
TEMPERATURE_RANGE = 1e-30, 1e30  # that a stored model may have


class ClassifierWeights:
    """The rows of the features that a text has, by falling frequency, so that hot rows come first.

    `occurrences` are those in `n_documents`. Rows that the
    `start` has keep their values, whether or not the text has their features.
    """

    def __init__(
        self,
        features: CorpusFeatures,
        occurrences: Occurrences,
        n_documents: int,
        start: Start,
        options: ClassifierOptions,
    ) -> None:
        self.features = features
        self.start = start
        self.n_documents = n_documents + start.history.n_documents
        frequencies, squares = occurrences
        used = np.flatnonzero(frequencies > 0)
        start_rows = _find_rows(start.features, features.words, used)
        is_kept = (start_rows >= 0) | self._earns_row(used, frequencies[used], start_rows, options)
        # Each row here has a code in `features`, and a row in the start or else -1.
        order = _order_by_frequency(frequencies[used[is_kept]])
        self.codes = used[is_kept][order]
        self.start_rows = start_rows[is_kept][order]
        self.is_old = self.start_rows >= 0
        self.text_frequencies = frequencies[self.codes]
        self.burstiness = squares[self.codes] / self.text_frequencies  # the mean squared count
        self.text_frequencies.clip(max=n_documents, out=self.text_frequencies)
        self.frequencies = self.text_frequencies.copy()  # in all texts so far
        self.frequencies[self.is_old] += start.history.frequencies[self.start_rows[self.is_old]]

        # With the identity for outputs, the columns past the last label stay zero.
        n_labels, dim = start.outputs.shape
        self.width = n_labels if start.is_identity else dim
        n_bytes = 4 * (len(order) + len(start.inputs)) * (dim + self.width + 16)
        check_fits_memory(n_bytes, "the weights", "raise min_count, or lower dim or buckets")
        self.outputs = padded_rows(n_labels, self.width)
        self.outputs[:, : self.width] = start.outputs[:, : self.width]
        self.inputs = padded_rows(len(order), self.width)
        old = start.inputs[self.start_rows[self.is_old], : self.width]
        self.inputs[self.is_old, : old.shape[1]] = old * np.float32(start.history.temperature)

    def start_outputs(self, outputs: NDArray[np.float32]) -> None:
        """Give the inputs the logits that these outputs do, with outputs of about unit length."""
        length = np.float32(np.sqrt(np.mean(np.sum(outputs**2, axis=1))))
        if length > 0:
            self.inputs *= length
            self.start.inputs[:] *= length
            # Some of the random rows stay, so that labels which the vectors confuse can part.
            self.outputs *= RANDOM_OUTPUT_SHARE
            self.outputs[:, : self.width] += outputs / length

    def _earns_row(
        self,
        codes: NDArray[np.int64],
        frequencies: NDArray[np.float32],
        start_rows: NDArray[np.int64],
        options: ClassifierOptions,
    ) -> NDArray[np.bool_]:
        """Return whether each of these rising codes is frequent enough for a new row."""
        features = self.features
        n_words = codes.searchsorted(len(features.words))
        words = codes[:n_words]
        is_end = words == features.end_token
        is_new = (features.word_counts[words] >= options.min_count) & ~is_end
        is_new &= start_rows[:n_words] < 0
        if options.max_vocab is not None:  # A corpus's words come by falling count.
            old_words = self.start.features.words
            room = (
                options.max_vocab
                - len(old_words)
                + (features.words[features.end_token] in old_words)
            )
            is_new &= is_new.cumsum() <= room
        is_large = len(codes) - n_words > MAX_BUCKETS_WITH_SINGLETONS
        has_bucket_row = frequencies[n_words:] >= 1 + is_large
        # A bucket that comes back to a compressed model would thin out the mean of every text that
        # has it. One-vs-all is pruned from the start, and its new rows get the offsets.
        if self.start.features.is_pruned and options.loss != "one-vs-all":
            has_bucket_row[:] = False
        return np.append(is_new | is_end, has_bucket_row)

    def export(
        self, calibration: Calibration, n_threads: int
    ) -> tuple[Features, NDArray[np.float32], NDArray[np.float32], History]:
        """Return the model's features, inputs and outputs, and the history of its texts."""
        start = self.start
        temperature = float(np.clip(calibration.temperature, *TEMPERATURE_RANGE))
        offsets = calibration.offsets
        features, rows, moved_rows = self._merge_features()
        outputs = start.outputs.copy()
        outputs[:, : self.width] = self.outputs[:, : self.width]
        inputs = np.zeros((features.n_rows, outputs.shape[1]), np.float32)

        def copy_rows(source: np.ndarray, targets: NDArray[np.int64], factor: float) -> None:
            def copy_block(block: slice) -> None:
                inputs[targets[block], : source.shape[1]] = source[block] * np.float32(factor)

            run_threads(copy_block, row_blocks(*source.shape), n_threads)

        copy_rows(start.inputs, moved_rows, start.history.temperature / temperature)
        copy_rows(self.inputs[:, : self.width], rows, 1 / temperature)
        if offsets.any():  # The model has no bias, but what every row holds is also in their mean.
            inputs[:, : len(offsets)] += offsets
        frequencies = np.zeros(features.n_rows, np.float32)
        frequencies[moved_rows] = start.history.frequencies
        frequencies[rows] = self.frequencies
        history = History(frequencies, self.n_documents, temperature, offsets)
        return features, inputs, outputs, history

    def _merge_features(self) -> tuple[Features, np.ndarray, np.ndarray]:
        """Return the start's features with the new ones, and there the rows of ours and of its."""
        old, text = self.start.features, self.features
        n_old = len(old.words)
        is_new = np.zeros(len(text.words) + text.n_buckets, bool)
        is_new[self.codes[~self.is_old]] = True
        is_new_word, has_row = np.split(is_new, [len(text.words)])
        words = old.words.concatenate(text.words.take(np.flatnonzero(is_new_word)))
        word_rows = words.find_exactly(text.words)
        counts = np.append(old.word_counts, np.zeros(len(words) - n_old, np.int64))
        counts[word_rows[word_rows >= 0]] += text.word_counts[word_rows >= 0]
        if old.buckets is None:
            bucket_rows = old_buckets = np.arange(old.n_buckets, dtype=np.int32)
            buckets = None
        else:
            old_buckets = old.buckets
            has_row[old_buckets] = True
            buckets = np.flatnonzero(has_row).astype(np.int32)
            bucket_rows = np.zeros(len(has_row), np.int32)
            bucket_rows[buckets] = np.arange(len(buckets))
        is_word = self.codes < len(text.words)
        rows = np.empty_like(self.codes)
        rows[is_word] = word_rows[self.codes[is_word]]
        rows[~is_word] = len(words) + bucket_rows[self.codes[~is_word] - len(text.words)]
        moved_rows = np.append(np.arange(n_old), len(words) + bucket_rows[old_buckets])
        return replace(old, words=words, word_counts=counts, buckets=buckets), rows, moved_rows


def _find_rows(known: Features, words: Keys, codes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the row that `known` has for each rising code of `words` and buckets, or -1."""
    n_words = codes.searchsorted(len(words))
    buckets = codes[n_words:] - len(words)
    if known.buckets is None:
        bucket_rows = len(known.words) + buckets
    else:
        is_in_range = (known.buckets >= 0) & (known.buckets < known.n_buckets)
        if not (is_in_range.all() and is_sorted(known.buckets)):
            raise ValueError("the list of buckets is damaged")
        places = known.buckets.searchsorted(buckets)
        is_found = np.append(known.buckets, [-1])[places] == buckets
        bucket_rows = np.where(is_found, len(known.words) + places, -1)
    return np.append(known.words.find_exactly(words)[codes[:n_words]], bucket_rows)


def _order_by_frequency(frequencies: NDArray[np.float32]) -> NDArray[np.int64]:
    """Return an order by falling frequency, to within 1%, for a radix sort of 16 bits."""
    return np.argsort(~(frequencies.view(np.uint32) >> 16).astype(np.uint16), kind="stable")
