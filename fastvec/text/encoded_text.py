"""`EncodedText`: text as an array of word ids, with its vocabulary."""

import mmap
import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.text.documents import renumber
from fastvec.core.keys import Keys
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.io.files import explain_full_temporary_folder
from fastvec.io.spill_array import SpillArray, Write
from fastvec.text.vocabulary import Vocabulary

LINE_END = -1
MAX_IDS_IN_MEMORY = 32 << 20  # bytes; more ids go to a mapped temporary file
MAPPING_GROWTH = 8  # A new mapping has room for this many times the ids so far.
MIN_MAPPED_BYTES = 1 << 28
NO_DOCUMENTS = np.zeros(0, np.int64)


class EncodedText(NamedTuple):
    """Text as word ids.

    Attributes:
        ids: each token's row in the vocabulary, with `LINE_END` after each line.
        vocabulary: the distinct tokens, by falling count.
        split_natively: whether the native splitter made any of the tokens. If not, they came
            ready, or from a function or the Chinese segmenter.
        empty_documents: the sorted numbers of the input lines that `ids` leaves out because they
            have no tokens.
        n_documents: the number of input lines, empty ones too, or None if it is not known yet.
    """

    ids: NDArray[np.int32]
    vocabulary: Vocabulary
    split_natively: bool = False
    empty_documents: NDArray[np.int64] = NO_DOCUMENTS
    n_documents: int | None = None

    @property
    def keys(self) -> Keys:
        return self.vocabulary.keys

    @property
    def counts(self) -> NDArray[np.int64]:
        return self.vocabulary.counts


class PickledText:
    """Opens the text in older pickles of a `Corpus`, whose keys and counts are separate fields."""

    def __new__(
        cls, ids: NDArray[np.int32], keys: Keys, counts: NDArray[np.int64], *_: bool
    ) -> Any:
        return EncodedText(ids, Vocabulary(keys, counts))


class IdStore(SpillArray):
    """A `SpillArray` of ids that will be renumbered in place.

    The system lets only one thread `write` to a file at a time, but all can copy to a mapping. Its
    pages are then ready to be changed, which spares the renumbering a fault for each.
    """

    def __init__(self, max_memory: int) -> None:
        super().__init__(np.int32, max_memory)
        self._mapped = np.empty(0, np.int32)

    def reserve(self, piece: np.ndarray, capacity: int | None = None) -> Write:
        write = super().reserve(piece, capacity)
        if self._file and self.size > len(self._mapped):
            n_bytes = self.size * self.dtype.itemsize
            try:
                self._map(max(MAPPING_GROWTH * n_bytes, MIN_MAPPED_BYTES))
            except OSError:  # The size of files, or the address space, has a limit.
                self._map(n_bytes)
        return write

    def array(self) -> NDArray[np.int32]:
        if self._file is None:
            return super().array()
        self._move_to_file()
        self._file.truncate(self.size * self.dtype.itemsize)
        return np.frombuffer(self._mapped.data, self.dtype, self.size)

    def _map(self, n_bytes: int) -> None:
        """Lengthen the file, which takes no room on the disk yet, and map all of it."""
        assert self._file
        with explain_full_temporary_folder():
            self._file.truncate(n_bytes)
            self._mapped = np.frombuffer(mmap.mmap(self._file.fileno(), n_bytes), self.dtype)

    def _write(self, piece: np.ndarray, start: int) -> None:
        assert self._file
        try:  # A full disk must show now, since a copy to the mapping would end the process.
            os.posix_fallocate(self._file.fileno(), start * self.dtype.itemsize, piece.nbytes)
        except (AttributeError, OSError):  # A plain write works on any system, or says why not.
            super()._write(piece, start)
        else:
            self._mapped[start : start + len(piece)] = piece


def map_ids(ids: NDArray[np.int32], new_ids: NDArray[np.integer]) -> NDArray[np.int32]:
    """Return a copy of `ids` with `new_ids[i]` in place of each word `i`. Line ends stay."""
    table = np.append(new_ids, [LINE_END]).astype(np.int32)  # The index -1 picks the last entry.
    with SpillArray(np.int32, MAX_IDS_IN_MEMORY) as mapped:
        for block in row_blocks(len(ids), 1):
            mapped.append(table[ids[block].clip(LINE_END, len(new_ids) - 1)])
        return mapped.array()


def renumber_text(
    ids: NDArray[np.int32],
    pieces: list[tuple[slice, NDArray[np.int32]]],
    vocabulary: Vocabulary,
    *,
    keep_empty_lines: bool = False,
    n_threads: int = 1,
) -> EncodedText:
    """Renumber provisional ids in place, and return them as a text with this vocabulary.

    `pieces` cover `ids` in order. Each is a range, and the row in the vocabulary of each id that it
    uses. Words with the row -1 are removed, as are empty lines unless `keep_empty_lines`.
    """

    def renumber_piece(piece: tuple[slice, NDArray[np.int32]]) -> tuple[int, int, np.ndarray]:
        span, rows = piece
        return renumber(ids[span], rows, keep_empty_lines=keep_empty_lines)

    results = run_threads(renumber_piece, pieces, n_threads)
    empty_documents = [NO_DOCUMENTS]
    n_ids = n_documents = 0
    for (span, _), (n_kept, n_lines, removed_lines) in zip(pieces, results, strict=True):
        kept = ids[span][:n_kept]
        # The kernel keeps a line end that comes first, not knowing whether its line has words.
        starts_line = n_ids == 0 or ids[n_ids - 1] == LINE_END
        if not keep_empty_lines and starts_line and n_kept and kept[0] == LINE_END:
            kept = kept[1:]
            empty_documents.append(np.array([n_documents], np.int64))
        empty_documents.append(n_documents + removed_lines)
        ids[n_ids : n_ids + len(kept)] = kept
        n_ids += len(kept)
        n_documents += n_lines
    return EncodedText(
        ids[:n_ids],
        vocabulary,
        empty_documents=np.concatenate(empty_documents),
        n_documents=n_documents,
    )
