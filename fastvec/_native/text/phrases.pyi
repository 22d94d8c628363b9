from collections.abc import Container

import numpy as np
from numpy.typing import NDArray

class Table:
    n_keys: int
    def __init__(self, n_slots: int) -> None: ...
    def update(self, entries: NDArray[np.uint64]) -> None: ...
    def entries(self) -> NDArray[np.uint64]: ...

class Tally(Table):
    def __init__(self, n_slots: int, least: int) -> None: ...
    def finish(self) -> tuple[NDArray[np.int64], NDArray[np.uint64]]: ...

def phrase_hashes(
    salt: bytes, text: NDArray[np.uint8], offsets: NDArray[np.int64]
) -> NDArray[np.int64]: ...
def phrase_filter(
    salt: bytes, text: NDArray[np.uint8], offsets: NDArray[np.int64]
) -> NDArray[np.uint8]: ...

class PhraseIndex(Table):
    def __init__(
        self,
        salt: bytes,
        hashes: NDArray[np.int64],
        end_lengths: NDArray[np.int32],
        bloom_filter: NDArray[np.uint8],
    ) -> None: ...

def join_line(
    tokens: list[str], phrases: PhraseIndex, connectors: Container[str] | None, delimiter: str
) -> list[str]: ...

class Text:
    def __init__(
        self,
        ids: NDArray[np.int32],
        spellings: NDArray[np.uint8],
        offsets: NDArray[np.int64],
        connectors: NDArray[np.int64],
        delimiter: bytes,
    ) -> None: ...
    def count(self, table: Tally, start: int, stop: int, part: tuple[int, int]) -> None: ...
    def count_words(
        self, table: Tally, counts: NDArray[np.int64], part: tuple[int, int]
    ) -> None: ...
    def spell(
        self, firsts: NDArray[np.int64], lasts: NDArray[np.int64]
    ) -> tuple[NDArray[np.uint8], NDArray[np.int64]]: ...
    def next_cut(self, phrases: PhraseIndex, start: int) -> int: ...
    def join(
        self,
        phrases: PhraseIndex,
        start: int,
        stop: int,
        changes: NDArray[np.int64],
        places: NDArray[np.int64],
    ) -> NDArray[np.int32]: ...

class Scorer:
    def __init__(
        self,
        text: Text,
        counts: NDArray[np.int64],
        npmi: bool,
        scale: float,
        min_count: float,
        threshold: float,
    ) -> None: ...
    def score(self, rows: NDArray[np.int64]) -> None: ...
    def scan(self, totals: Table, start: int, stop: int) -> None: ...
    def result(self) -> NDArray[np.void]: ...
