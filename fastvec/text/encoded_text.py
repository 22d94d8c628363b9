"""`EncodedText`: text as an array of word ids, with its vocabulary."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.core.memory import row_blocks
from fastvec.io.spill_array import SpillArray
from fastvec.text.vocabulary import Vocabulary

LINE_END = -1
MAX_IDS_IN_MEMORY = 32 << 20  # bytes; more ids go to a mapped temporary file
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


def map_ids(ids: NDArray[np.int32], new_ids: NDArray[np.integer]) -> NDArray[np.int32]:
    """Return a copy of `ids` with `new_ids[i]` in place of each word `i`. Line ends stay."""
    table = np.append(new_ids, LINE_END).astype(np.int32)  # The index -1 picks the last entry.
    with SpillArray(np.int32, MAX_IDS_IN_MEMORY) as mapped:
        for block in row_blocks(len(ids), 1):
            mapped.append(table[ids[block].clip(LINE_END, len(new_ids) - 1)])
        return mapped.array()
