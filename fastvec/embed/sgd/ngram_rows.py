"""The rows that make up words when word2vec trains subwords.

As in fastText, a word's vector is the mean of a row of its own and those of its n-grams, and each
of these takes the word's whole step. Here that happens once a round, not once a pair: the round's
words are composed, trained as plain word vectors, and their changes are then passed on.
"""

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import merge_updates
from fastvec.core.keys import Keys
from fastvec.core.memory import aligned_zeros, check_fits_memory, padded_rows, row_blocks, unpad
from fastvec.core.threads import run_threads
from fastvec.vectors.subwords.subwords import Subwords

SHARE_VALUES = 1 << 17  # of changed words; fewer are not worth a thread


class NgramRows:
    """`matrix` has each word's own row, then one for each bucket that a word of `keys` falls in.

    `vectors` is the padded matrix that the kernels train. The `given` words start as they are
    there; the others take that row as their own row, and the `frozen` ones never change.
    """

    def __init__(
        self,
        start: Subwords,
        keys: Keys,
        vectors: np.ndarray,
        given: NDArray[np.bool_],
        frozen: NDArray[np.bool_],
        n_threads: int,
    ) -> None:
        self.start, self.vectors, self.frozen, self.n_threads = start, vectors, frozen, n_threads
        n_words, width = vectors.shape
        buckets, starts = start.hash_ngrams(keys.text, keys.offsets)
        sizes = np.diff(starts) + 1
        # Sorting packed pairs is ten times as fast as an argsort.
        pairs = np.sort(buckets.astype(np.int64) << 32 | np.arange(len(buckets)))
        order, is_first = pairs & 0xFFFFFFFF, np.diff(pairs >> 32, prepend=-1) > 0
        self.buckets, rows = buckets[order[is_first]], np.empty_like(buckets)
        rows[order] = n_words - 1 + is_first.cumsum()

        words = np.arange(n_words, dtype=np.int32)
        n_rows = n_words + len(self.buckets)
        check_fits_memory(4 * n_rows * width, "the n-grams", "lower buckets or dim")
        self.matrix = padded_rows(n_rows, width)
        self.sizes, self.rows = sizes, np.insert(rows, starts[:-1], words)
        self.parts = merge_updates.Parts(self.matrix, starts + np.arange(n_words + 1), self.rows)
        self.before = aligned_zeros(vectors.shape, np.float32)

        self.matrix[n_words:, : start.dim] = start.bucket_rows(self.buckets)
        wanted = vectors[given]
        self._compose(words[given])  # while the own rows are zero
        self.matrix[:n_words] = vectors
        self.matrix[:n_words][given] = (wanted - vectors[given]) * sizes[given, None]
        vectors[given] = wanted

    def compose(self, words: NDArray[np.int32]) -> None:
        """Bring the vectors of these words up to date, ahead of a round."""
        self.words = words[~self.frozen[words]]
        self._compose(self.words)

    def pass_on(self) -> None:
        """Give the parts of the round's words the changes that it made."""
        words, changes = self.words, self.before[: len(self.words)]
        if not len(words):
            return

        def subtract(rows: slice) -> None:
            np.subtract(self.vectors[words[rows]], changes[rows], out=changes[rows])

        def spread(share: int) -> None:
            uses = self.parts.list_uses(words, share, n_shares)
            uses.sort()
            self.parts.spread(uses, changes)

        n_shares = min(self.n_threads, 1 + changes.size // SHARE_VALUES)
        run_threads(subtract, row_blocks(*changes.shape), self.n_threads)
        run_threads(spread, range(n_shares), n_shares)

    def finish(self, *, final: bool) -> np.ndarray:
        """Compose every word; return the rows of `buckets`. Training is over if it is `final`."""
        self.compose(np.arange(len(self.vectors), dtype=np.int32))
        rows = self.matrix[len(self.vectors) :]
        return unpad(rows if final else rows.copy(), self.start.dim)

    def row_counts(self, counts: np.ndarray) -> np.ndarray:
        """Return how often each of `buckets` is used by words with these counts."""
        return np.bincount(self.rows, counts.repeat(self.sizes))[len(counts) :]

    def _compose(self, words: NDArray[np.int32]) -> None:
        def work(rows: slice) -> None:
            self.parts.compose(words[rows], self.vectors, self.before[rows])

        run_threads(work, row_blocks(len(words), self.matrix.shape[1]), self.n_threads)
