from typing import final

import numpy as np
from numpy.typing import NDArray

from fastvec.embed.classifier.training.documents import Documents

@final
class DocumentSource:
    def __init__(
        self,
        documents: Documents,
        n_outputs: int = 1,
        states: NDArray[np.float32] | None = None,
        rates: NDArray[np.float32] | None = None,
    ) -> None: ...
    @property
    def capsule(self) -> object: ...
    def open(self, tokens: NDArray[np.int32], segments: NDArray[np.int64]) -> None: ...
    def count_documents(
        self, documents: NDArray[np.int32], tallies: NDArray[np.float32], max_count: float = ...
    ) -> None: ...

def hash_words(text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> NDArray[np.uint32]: ...
def sum_by_bucket(
    buckets: NDArray[np.int32],
    offsets: NDArray[np.int64],
    word_values: NDArray[np.float32],
    sums: NDArray[np.float32],
) -> None: ...
def find_subword_rows(
    buckets: NDArray[np.int32],
    offsets: NDArray[np.int64],
    bucket_rows: NDArray[np.int32],
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
def most_word_rows(ids: NDArray[np.int32], n_word_rows: NDArray[np.int64]) -> int: ...
