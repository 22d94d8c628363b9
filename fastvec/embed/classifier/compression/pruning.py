"""Estimates how often each input row occurs, and makes up for the rows that pruning drops."""

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg

from fastvec._native.classifier.bigram_counts import likely_bigrams
from fastvec._native.vectors.ngrams import hash_ngrams
from fastvec.core.threads import blas_threads
from fastvec.embed.classifier.features import END_TOKEN, Features
from fastvec.io.formats.quantized_rows import Rows
from fastvec.linalg.sparse import SparseRows

DISCOUNT = 0.7  # New text has a word about so much less often than training had (Good-Turing).
RARE_BUCKET = 1 - DISCOUNT  # the least that a bucket is expected to occur
MAX_BIGRAMS = 2_000_000  # whose counts are estimated
MAX_SPELLED_WORDS = 500_000  # the commonest, whose subwords stand for those of all
RIDGE = 3.0  # holds a refitted row to its old value, as a word with a weight of 3 would
REFIT_ITERATIONS = 10


class Usage:
    """How often a model's rows are likely to occur in as much new text as training had.

    Attributes:
        counts: the estimate for each input row.
    """

    def __init__(self, features: Features) -> None:
        features.words.check()
        self._features = features
        n_words = len(features.words)
        word_counts = features.word_counts.clip(1) - DISCOUNT
        self._commonest = np.argsort(-word_counts, kind="stable")[:MAX_SPELLED_WORDS]
        # One more row at the end stands for all buckets that have none.
        counts = np.concatenate([word_counts, np.full(features.n_rows - n_words, RARE_BUCKET), [0]])
        self._subwords = None
        if features.subwords is not None and n_words:
            self._subwords = self._subword_matrix(features.subwords)
            counts += self._subwords.T @ word_counts[self._commonest]
        if features.word_ngrams > 1 and n_words:
            buckets, bigram_counts = self._likely_bigrams(word_counts[self._commonest])
            counts += np.bincount(self._rows_of(buckets), bigram_counts, len(counts))
        self.counts = counts[:-1]
        self._n_zero_rows = 0 if features.is_pruned else counts[-1]

    def _rows_of(self, buckets: NDArray[np.int32]) -> NDArray[np.int64]:
        """Return the row of each bucket, or `n_rows` for one that has none."""
        features = self._features
        if features.buckets is None:
            return len(features.words) + buckets.astype(np.int64)
        places = np.searchsorted(features.buckets, buckets)
        has_row = np.append(features.buckets, [-1])[places] == buckets
        return np.where(has_row, len(features.words) + places, features.n_rows)

    def _subword_matrix(self, lengths: tuple[int, int]) -> scipy.sparse.csr_array:
        """Return how often each of the commonest words has each row among its subwords."""
        features = self._features
        words = features.words.take(self._commonest)
        buckets, starts = hash_ngrams(words.text, words.offsets, *lengths, features.n_buckets)
        values = np.ones(len(buckets), np.float32)
        if (end := words.find_one(END_TOKEN)) >= 0:
            values[starts[end] : starts[end + 1]] = 0
        shape = len(words), features.n_rows + 1
        return scipy.sparse.csr_array((values, self._rows_of(buckets), starts), shape)

    def _likely_bigrams(
        self, counts: NDArray[np.float64]
    ) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        """Return the likeliest bigrams' buckets, and their counts if words were independent."""
        # Under Zipf's law, the likeliest pairs are those with the lowest product of ranks.
        max_product = int(MAX_BIGRAMS / np.log(MAX_BIGRAMS))
        n_partners = (max_product // np.arange(1, len(counts) + 1)).clip(max=len(counts))
        starts = n_partners.cumsum() - n_partners
        partners = np.arange(n_partners.sum()) - starts.repeat(n_partners)
        words = self._features.words.take(self._commonest)
        buckets = likely_bigrams(words.text, words.offsets, n_partners, self._features.n_buckets)
        return buckets, counts.repeat(n_partners) * counts[partners] / counts.sum()

    def prune(self, kept: NDArray[np.int64]) -> tuple[Features, float]:
        """Return the features with these rows, and the share of a mean's terms that still count.

        Logits must shrink by that share, or the smaller divisor would make the model overconfident.
        Dropped buckets go on counting as zeros, unless the model may be saved for fastText.
        """
        features = self._features
        is_pruned = features.is_pruned or features.tokenizer is None
        is_counted = np.zeros(len(self.counts), bool)
        is_counted[kept] = True
        is_counted[len(features.words) :] |= not is_pruned
        n_counted = self.counts[is_counted].sum() + (0 if is_pruned else self._n_zero_rows)
        return features.take(kept, is_pruned), n_counted / (self.counts.sum() + self._n_zero_rows)

    def kept_rows(self, inputs: Rows, kept: NDArray[np.int64], n_threads: int) -> np.ndarray:
        """Return the kept rows, changed so that each word's sum stays as near as it can.

        Subwords overlap, so kept ones can carry much of what dropped ones did. The changes solve a
        ridge regression over the words, each weighted by the root of its count.
        """
        rows = np.asarray(inputs[kept])
        if self._subwords is None or len(kept) == len(inputs):
            return rows
        n_words = len(self._commonest)
        own_rows = scipy.sparse.csr_array(
            (np.ones(n_words, np.float32), self._commonest, np.arange(n_words + 1)),
            self._subwords.shape,
        )
        root_weights = self.counts[self._commonest, None].astype(np.float32) ** 0.25
        design = scipy.sparse.csc_array((self._subwords + own_rows).multiply(root_weights))
        is_dropped = np.diff(design.indptr)[:-1] > 0
        is_dropped[kept] = False
        dropped = np.flatnonzero(is_dropped)
        lost = design[:, dropped] @ np.asarray(inputs[dropped])
        return rows + _solve_ridge(design[:, kept], lost, n_threads)


def _solve_ridge(
    design: scipy.sparse.csc_array, targets: NDArray[np.float32], n_threads: int
) -> NDArray[np.float32]:
    """Return the `x` that about minimises `|design @ x - targets|² + RIDGE * |x|²`."""
    forward = SparseRows.from_scipy(design.tocsr())
    backward = forward.transpose()
    shape = design.shape[1], targets.shape[1]
    diagonal = (RIDGE + design.power(2).sum(axis=0)).astype(np.float32).repeat(shape[1])
    scale = np.abs(targets).max(initial=0) or np.float32(1)  # Squares must not overflow.

    def normal_product(x: NDArray[np.float32]) -> NDArray[np.float32]:
        products = backward.multiply(forward.multiply(x.reshape(shape), n_threads), n_threads)
        return products.ravel() + np.float32(RIDGE) * x

    square = len(diagonal), len(diagonal)
    with blas_threads(1):  # The result must not depend on the number of threads.
        solution, _ = cg(
            LinearOperator(square, normal_product, dtype=np.float32),
            backward.multiply(targets / scale, n_threads).ravel(),
            M=LinearOperator(square, lambda x: x / diagonal, dtype=np.float32),
            maxiter=REFIT_ITERATIONS,
        )
    return solution.reshape(shape) * scale
