import numpy as np
from numpy.typing import NDArray

class Table:
    n_keys: int
    def __init__(self, n_slots: int) -> None: ...
    def update(self, entries: NDArray[np.uint64]) -> None: ...
    def take(self, least: int) -> NDArray[np.uint64]: ...

def index_phrases(
    text: NDArray[np.uint8], offsets: NDArray[np.int64], end_lengths: NDArray[np.int32]
) -> Table: ...
def join_line(
    tokens: list[str], phrases: Table, connectors: frozenset[str], delimiter: str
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
    def count(self, table: Table, start: int, stop: int, part: tuple[int, int]) -> None: ...
    def count_words(
        self, table: Table, counts: NDArray[np.int64], part: tuple[int, int]
    ) -> None: ...
    def spell(
        self, firsts: NDArray[np.int64], lasts: NDArray[np.int64]
    ) -> tuple[NDArray[np.uint8], NDArray[np.int64]]: ...
    def next_cut(self, phrases: Table, start: int) -> int: ...
    def join(
        self, phrases: Table, start: int, stop: int, changes: NDArray[np.int64]
    ) -> NDArray[np.int32]: ...

class Scorer:
    def __init__(
        self,
        text: Text,
        frequent: Table,
        counts: NDArray[np.int64],
        npmi: bool,
        scale: float,
        min_count: float,
        threshold: float,
    ) -> None: ...
    def scan(self, start: int, stop: int) -> None: ...
    def result(self) -> NDArray[np.void]: ...
