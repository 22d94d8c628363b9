"""The rows that make up words in training with subwords.

As in fastText, a word's vector is the mean of a row of its own and the rows of its n-grams, and
those rows take the word's steps. Here that happens once a round, and not once a pair: the round's
words are composed, trained as plain word vectors, and their changes then go to their rows.
"""

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import merge_updates
from fastvec.core.keys import Keys
from fastvec.core.memory import aligned_zeros, check_fits_memory, padded_rows, row_blocks, unpad
from fastvec.core.threads import run_threads
from fastvec.vectors.subwords.subwords import Subwords

MIN_VALUES_PER_THREAD = 1 << 17  # of the words' changes; fewer are not worth a thread
# A word's own row takes this share of the step that its n-grams take. Only the own row can fit the
# noise in a rare word's few contexts, so slowing that row lets a small text generalise better.
OWN_ROW_SHARE = 0.5


class NgramRows:
    """`matrix` has each word's own row, and then a row for each of the `buckets` that `keys` use.

    `word_vectors` is the padded matrix that the kernels train, and the buckets' rows start from
    `initial`. A word that `is_pretrained` gets the own row with which it composes to its row of
    `word_vectors`; any other word takes that row as its own. Frozen words never change.
    """

    def __init__(
        self,
        initial: Subwords,
        keys: Keys,
        word_vectors: NDArray[np.float32],
        *,
        is_pretrained: NDArray[np.bool_],
        is_frozen: NDArray[np.bool_],
        n_threads: int,
    ) -> None:
        self.initial = initial
        self.word_vectors = word_vectors
        self.is_frozen = is_frozen
        self.n_threads = n_threads
        n_words, width = word_vectors.shape
        ngram_buckets, ngram_offsets = initial.hash_ngrams(keys.text, keys.offsets)
        self.buckets, bucket_numbers = _unique_with_inverse(ngram_buckets)

        n_rows = n_words + len(self.buckets)
        check_fits_memory(4 * n_rows * width, "the n-grams", "lower buckets or dim")
        self.matrix = padded_rows(n_rows, width)
        # The rows that each word is the mean of, word after word: its own, and then its n-grams'.
        words = np.arange(n_words, dtype=np.int32)
        self.word_rows = np.insert(n_words + bucket_numbers, ngram_offsets[:-1], words)
        self.rows_per_word = np.diff(ngram_offsets) + 1
        row_offsets = ngram_offsets + np.arange(n_words + 1)
        self.composer = merge_updates.WordComposer(self.matrix, row_offsets, self.word_rows)
        self.free_words = words[~is_frozen]
        self.all_uses: dict[int, NDArray[np.uint64]] = {}  # of their n-grams, for each thread
        # Row `i` is the vector that `round_words[i]` had at the start of the round.
        self.round_start = aligned_zeros(word_vectors.shape, np.float32)

        self.matrix[n_words:, : initial.dim] = initial.bucket_rows(self.buckets)
        self._initialize_own_rows(is_pretrained)

    def compose_words(self, words: NDArray[np.int32] | None = None) -> None:
        """Recompute the vectors of these words, or of all, from their rows, ahead of a round."""
        self.round_words = self.free_words if words is None else words[~self.is_frozen[words]]
        self._compose(self.round_words)

    def apply_word_changes(self) -> None:
        """Add what the round changed in each composed word to the rows that make up the word."""
        words = self.round_words
        if not len(words):
            return
        changes = self.round_start[: len(words)]  # They overwrite the starting vectors.
        n_threads = min(self.n_threads, 1 + changes.size // MIN_VALUES_PER_THREAD)

        def update_own_rows(block: slice) -> None:
            self.composer.update_own_rows(
                words[block], self.word_vectors, changes[block], OWN_ROW_SHARE
            )

        def update_ngram_rows(part: int) -> None:
            uses = self.all_uses.get(part) if words is self.free_words else None
            if uses is None:
                uses = self.composer.list_uses(words, part, n_threads)
                uses.sort()
            if words is self.free_words:
                self.all_uses[part] = uses
            self.composer.add_changes(uses, changes)

        run_threads(update_own_rows, row_blocks(*changes.shape), self.n_threads)
        run_threads(update_ngram_rows, range(n_threads), n_threads)

    def export_bucket_rows(self, *, copy: bool) -> NDArray[np.float32]:
        """Bring every word's vector up to date, and return the unpadded rows of `buckets`.

        Without `copy` they take over the memory of `matrix`, so training cannot go on.
        """
        n_words = len(self.word_vectors)
        self.compose_words()
        rows = self.matrix[n_words:]
        return unpad(rows.copy() if copy else rows, self.initial.dim)

    def bucket_counts(self, word_counts: np.ndarray) -> np.ndarray:
        """Return how often each of `buckets` is used by words with these counts."""
        row_counts = np.bincount(self.word_rows, word_counts.repeat(self.rows_per_word))
        return row_counts[len(word_counts) :]

    def _initialize_own_rows(self, is_pretrained: NDArray[np.bool_]) -> None:
        """Set each word's own row, which must still be zero, as the class's docstring says."""
        vectors = self.word_vectors
        pretrained = vectors[is_pretrained]
        # With own rows of zero, this leaves in `vectors` what the n-grams contribute.
        self._compose(np.flatnonzero(is_pretrained).astype(np.int32))
        own_rows = self.matrix[: len(vectors)]
        own_rows[:] = vectors
        missing = pretrained - vectors[is_pretrained]
        own_rows[is_pretrained] = missing * self.rows_per_word[is_pretrained, None]
        vectors[is_pretrained] = pretrained

    def _compose(self, words: NDArray[np.int32]) -> None:
        """Write each word's mean of rows to its row of `word_vectors`, and to `round_start`."""

        def compose_block(block: slice) -> None:
            self.composer.compose(words[block], self.word_vectors, self.round_start[block])

        run_threads(compose_block, row_blocks(len(words), self.matrix.shape[1]), self.n_threads)


def _unique_with_inverse(values: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return `np.unique(values, return_inverse=True)`, for values that are not negative.

    It sorts pairs of a value and its index that are packed in 64 bits, which is ten times as fast
    as NumPy's argsort.
    """
    pairs = np.sort(values.astype(np.int64) << 32 | np.arange(len(values)))
    order = pairs & 0xFFFFFFFF
    is_first = np.diff(pairs >> 32, prepend=-1) > 0
    inverse = np.empty_like(values)
    inverse[order] = is_first.cumsum() - 1
    return values[order[is_first]], inverse
