from collections.abc import Container
from typing import final

import numpy as np
from numpy.typing import NDArray

from fastvec._native.phrases.hashed_text import HashedText

def hash_phrases(
    salt: bytes, text: NDArray[np.uint8], offsets: NDArray[np.int64]
) -> NDArray[np.int64]: ...
def build_bloom_filter(
    salt: bytes, text: NDArray[np.uint8], offsets: NDArray[np.int64]
) -> NDArray[np.uint8]: ...

@final
class PhraseJoiner:
    def __init__(
        self,
        salt: bytes,
        hashes: NDArray[np.int64],
        end_lengths: NDArray[np.int32],
        bloom_filter: NDArray[np.uint8],
    ) -> None: ...
    def join_line(
        self, tokens: list[str], connectors: Container[str] | None, delimiter: str
    ) -> list[str]: ...
    def next_cut(self, hashed_text: HashedText, start: int) -> int: ...
    def join_ids(
        self,
        hashed_text: HashedText,
        start: int,
        stop: int,
        count_changes: NDArray[np.int64],
        occurrences: NDArray[np.int64],
    ) -> NDArray[np.int32]: ...
