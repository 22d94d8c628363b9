"""Which features of a corpus get a row, and the tables from which the kernel lists them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.classifier import training_source
from fastvec._native.vectors.ngrams import hash_ngrams
from fastvec.core.keys import Keys
from fastvec.core.memory import check_fits_memory
from fastvec.core.threads import map_threads, run_threads
from fastvec.embed.classifier.features import END_TOKEN
from fastvec.embed.classifier.training.records import ClassifierOptions
from fastvec.text.corpus.corpus import Corpus

JOB_TOKENS = 1 << 18  # that a thread counts at a time
MAX_COUNTING_THREADS = 4  # Each has 12 bytes for every word and bucket.
JOBS_PER_COUNTER = 8  # Fewer would take less time than clearing those bytes.
MAX_DOCUMENT_FEATURES = 1_000_000_000  # A thread lists them in 12 bytes each.
NONE = np.empty(0, np.int32)


class Documents(NamedTuple):
    """A corpus, and the rows of its features. `Text` in training_source.pyx explains the arrays."""

    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]
    end_token: int
    word_hashes: NDArray[np.uint32]
    own_rows: NDArray[np.int32]
    subword_counts: NDArray[np.int32]
    row_offsets: NDArray[np.int64]
    subword_rows: NDArray[np.int32]
    word_ngrams: int
    bucket_rows: NDArray[np.int32]
    is_pruned: bool
    n_rows: int
    max_words: int  # of a document, with its end token
    max_features: int  # bounds those of a document


class Occurrences(NamedTuple):
    """For each feature, the number of documents that have it, and its summed squared counts."""

    frequencies: NDArray[np.float32]
    squares: NDArray[np.float32]


class CorpusFeatures:
    """Every feature that a corpus could have. Its codes are the `words`, and then the buckets."""

    def __init__(self, corpus: Corpus, options: ClassifierOptions, n_threads: int) -> None:
        self.ids = corpus.ids
        self.offsets = corpus._offsets
        self.word_ngrams = options.word_ngrams
        self.n_threads = n_threads
        self.n_buckets = options.buckets if options.subwords or options.word_ngrams > 1 else 0
        self.words = corpus.keys.as_strings()
        self.word_counts = corpus.counts.copy()
        if END_TOKEN not in self.words:
            self.words = self.words.concatenate(Keys.of([END_TOKEN]))
            self.word_counts = np.append(self.word_counts, [0])
        self.end_token = self.words.row(END_TOKEN)
        self.word_counts[self.end_token] += corpus.n_documents
        check_fits_memory(32 * self.n_buckets, "the buckets", "lower buckets")
        self.word_hashes = training_source.hash_words(self.words.text, self.words.offsets)
        self.subwords, self.subword_offsets = NONE, np.zeros(len(self.words) + 1, np.int64)
        if options.subwords:
            self._hash_subwords(*options.subwords)

    def count_documents(
        self, numbers: NDArray[np.int32], held_out: NDArray[np.int32]
    ) -> Occurrences:
        """Return how each code occurs in the documents with these numbers, and the `held_out`.

        Repeats in the latter are not counted, so that they surprise the model as a new text's do.
        A subword's figures are the sums of its words', which spares listing the subwords.
        """
        n_words = len(self.words)
        n_ngram_buckets = self.n_buckets if self.word_ngrams > 1 else 0
        codes = np.arange(n_words + n_ngram_buckets, dtype=np.int32)
        no_subwords = np.zeros(n_words + 1, np.int64)
        documents = self._list(codes[:n_words], codes[n_words:], NONE, no_subwords, len(codes))
        jobs = np.array_split(numbers, min(1 + len(self.ids) // JOB_TOKENS, len(numbers)))
        counters = [
            (training_source.DocumentSource(documents), np.zeros((len(codes), 3), np.float32))
            for _ in range(
                min(self.n_threads, MAX_COUNTING_THREADS, 1 + len(jobs) // JOBS_PER_COUNTER)
            )
        ]
        with map_threads(_count_job, jobs, counters) as results:
            list(results)
        source, totals = counters.pop()
        source.count_documents(held_out, totals, max_count=1)
        for _, tallies in counters:
            totals += tallies

        def sum_column(column: int) -> NDArray[np.float32]:
            sums = np.zeros(n_words + self.n_buckets, np.float32)
            sums[: len(codes)] = totals[:, column]
            words, buckets = np.split(sums, [n_words])
            training_source.sum_by_bucket(self.subwords, self.subword_offsets, words, buckets)
            return sums

        return Occurrences(*run_threads(sum_column, [0, 1], self.n_threads))

    def documents(self, codes: NDArray[np.int64], is_pruned: bool) -> Documents:
        """Return the documents for a matrix whose row `i` belongs to `codes[i]`."""
        rows = np.full(len(self.words) + self.n_buckets, -1, np.int32)
        rows[codes] = np.arange(len(codes), dtype=np.int32)
        own_rows, bucket_rows = np.split(rows, [len(self.words)])
        return self._list(
            own_rows, bucket_rows, self.subwords, self.subword_offsets, len(codes), is_pruned
        )

    def _list(
        self,
        own_rows: NDArray[np.int32],
        bucket_rows: NDArray[np.int32],
        subwords: NDArray[np.int32],
        subword_offsets: NDArray[np.int64],
        n_rows: int,
        is_pruned: bool = False,
    ) -> Documents:
        subword_rows, row_offsets = training_source.find_subword_rows(
            subwords, subword_offsets, bucket_rows
        )
        max_words = max(1, int(np.diff(self.offsets).max()))
        max_features = max_words * self.word_ngrams
        if len(subwords):
            max_features += training_source.most_word_rows(self.ids, np.diff(row_offsets))
        if max_features > MAX_DOCUMENT_FEATURES:
            raise ValueError(
                f"a text has about {max_features:,} words and n-grams, and the most is "
                f"{MAX_DOCUMENT_FEATURES:,}; split it, or lower word_ngrams or subwords"
            )
        return Documents(
            ids=self.ids,
            offsets=self.offsets,
            end_token=self.end_token,
            word_hashes=self.word_hashes,
            row_offsets=row_offsets,
            own_rows=own_rows,
            subword_counts=np.diff(subword_offsets).astype(np.int32),
            subword_rows=subword_rows,
            word_ngrams=self.word_ngrams,
            bucket_rows=bucket_rows,
            is_pruned=is_pruned,
            n_rows=n_rows,
            max_words=max_words,
            max_features=max_features,
        )

    def _hash_subwords(self, shortest: int, longest: int) -> None:
        """Set the buckets of each word's character n-grams. The end token has none."""
        words = self.words

        def hash_block(rows: NDArray[np.int64]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
            offsets = words.offsets[rows[0] : rows[-1] + 2]
            return hash_ngrams(words.text, offsets, shortest, longest, self.n_buckets)

        blocks = np.array_split(np.arange(len(words)), 1 + len(words) // (1 << 15))
        parts = run_threads(hash_block, blocks, self.n_threads)
        sizes = np.concatenate([np.diff(offsets) for _, offsets in parts])
        self.subwords = np.concatenate([buckets for buckets, _ in parts])
        start = sizes[: self.end_token].sum()
        later = self.subwords[start + sizes[self.end_token] :]
        self.subwords[start : start + len(later)] = later
        sizes[self.end_token] = 0
        np.cumsum(sizes, out=self.subword_offsets[1:])


def _count_job(
    counter: tuple[training_source.DocumentSource, NDArray[np.float32]], numbers: NDArray[np.int32]
) -> None:
    source, tallies = counter
    source.count_documents(numbers, tallies)
