"""A chunk of text with its rare words dropped, and an index of where each word occurs in it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.cooccurrence import inverted_index as kernel
from fastvec._native.cooccurrence.cooccurrence import INDEX_PADDING
from fastvec.core.memory import ceil_div, row_blocks
from fastvec.core.threads import run_threads
from fastvec.io.spill_array import SpillArray, append_in_threads
from fastvec.linalg.sparse import balanced_ranges

COPY_TOKENS = 1 << 19  # in one job of the copy
# A thread's part of the counting sort is within these lengths. The upper keeps Ctrl-C prompt.
MIN_PART_TOKENS, MAX_PART_TOKENS = 1 << 18, 1 << 26


class InvertedIndex(NamedTuple):
    """Where the words of a range of ids occur in a chunk.

    Word `rows.start + i` is at `positions[word_starts[i]:word_starts[i + 1]]` of `words`.
    """

    rows: slice
    words: NDArray[np.int32]
    positions: NDArray[np.int32]
    word_starts: NDArray[np.int64]


class TextChunk:
    """A copy of `tokens[span]` without the ids from `n_words` on, which can be indexed.

    `radius` words on either side of the chunk are copied too, to serve only as contexts. A copy of
    over `max_memory` bytes goes to a temporary file.
    """

    def __init__(
        self,
        tokens: NDArray[np.int32],
        span: slice,
        *,
        n_words: int,
        radius: int,
        max_memory: int,
        n_threads: int,
    ) -> None:
        self.radius = radius
        self.n_threads = n_threads
        inner = tokens[span]

        def copy_block(_: None, block: slice) -> tuple[list[np.ndarray], None]:
            return [kernel.keep_words(inner[block], n_words)], None

        blocks = row_blocks(len(inner), 1, COPY_TOKENS)
        left_margin = kernel.first_words(tokens[: span.start][::-1], n_words, radius)[::-1].copy()
        # A copy that would outgrow its memory goes to the file from the start.
        with SpillArray(np.int32, max_memory if inner.nbytes <= max_memory else 0) as words:
            words.append(left_margin)
            append_in_threads(copy_block, blocks, [None] * n_threads, [words])
            words.append(kernel.first_words(tokens[span.stop :], n_words, radius))
            self.words = words.array()

        # Each part has a count of every word, which must take less memory than the part does.
        length = len(self.words) - 2 * radius
        n_parts = min(n_threads, length // max(n_words, MIN_PART_TOKENS))
        n_parts = max(n_parts, ceil_div(length, MAX_PART_TOKENS), 1)
        edges = [radius + length * number // n_parts for number in range(n_parts + 1)]
        self.parts = list(pairwise(edges))
        self.part_counts = np.zeros((n_parts, n_words), np.int32)

        def count_part(number: int) -> None:
            start, stop = self.parts[number]
            kernel.count_words(self.words[start:stop], self.part_counts[number])

        run_threads(count_part, range(n_parts), n_threads)
        self.word_starts = np.append([0], self.part_counts.sum(axis=0, dtype=np.int32).cumsum())

    def indexes(self, max_positions: int) -> Iterator[InvertedIndex]:
        """Yield an index of each range of the words, with about `max_positions` in each."""
        for rows in balanced_ranges(self.word_starts, max_positions):
            yield self._index(rows)

    def _index(self, rows: slice) -> InvertedIndex:
        """Return the index of a range of words, from one pass over the chunk."""
        word_starts = self.word_starts[rows.start : rows.stop + 1] - self.word_starts[rows.start]
        positions = np.empty(word_starts[-1] + INDEX_PADDING, np.int32)
        positions[-INDEX_PADDING:] = self.radius  # The kernel reads ahead, so these must be valid.
        # Each part lists a word's positions after those of the parts before it.
        cursors = [word_starts[:-1].astype(np.int32)]
        for counts in self.part_counts[:-1, rows]:
            cursors.append(cursors[-1] + counts)

        def list_part(number: int) -> None:
            start, stop = self.parts[number]
            kernel.list_positions(self.words, start, stop, rows.start, cursors[number], positions)

        run_threads(list_part, range(len(self.parts)), self.n_threads)
        return InvertedIndex(rows, self.words, positions, word_starts)
