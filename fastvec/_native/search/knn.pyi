from enum import IntEnum
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

GROUP_ROWS: int
READING_COST: int
ENCODING_COST: int

class Metric(IntEnum):
    COSINE = 0
    DOT = 1
    EUCLIDEAN = 2
    COSMUL = 3
    PAIR_DIRECTION = 4

@final
class SharedTerms:
    def __init__(self, vectors: NDArray[np.float32], term_indices: NDArray[np.int64]) -> None: ...

@final
class RowSet:
    @property
    def n_rows(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def bitmap(self) -> NDArray[np.uint64]: ...
    def __init__(self, n_rows: int) -> None: ...
    def count(self, start: int, stop: int) -> int: ...
    def members(self, start: int, stop: int) -> NDArray[np.int64]: ...
    def renumber(self, rows: NDArray[np.int64]) -> None: ...
    def copy_members(
        self, rows: NDArray[np.int64], first_row: int, target: NDArray[np.int64]
    ) -> None: ...
    def changed(self, n_kept: int, n_added: int, removed: NDArray[np.int64]) -> RowSet: ...
    def among_rows(self, rows: NDArray[np.int64]) -> RowSet: ...
    def among_mask(self, mask: NDArray[np.bool_]) -> RowSet: ...

@final
class Search:
    def __init__(
        self,
        queries: NDArray[np.float32],
        k: int,
        metric: Metric,
        n_negative: int = 0,
        excluded: NDArray[np.int64] | None = None,
        excluded_offsets: NDArray[np.int64] | None = None,
        allowed: RowSet | None = None,
        floor: float = ...,
        terms: SharedTerms | None = None,
    ) -> None: ...
    def finish(self) -> tuple[NDArray[np.int64], NDArray[np.float32]]: ...

@final
class Scanner:
    def __init__(
        self,
        matrix: Any,
        codes: NDArray[np.uint8] | None = None,
        quantizations: NDArray[np.float32] | None = None,
    ) -> None: ...
    def encode(self, start: int, stop: int) -> None: ...
    def cosines(
        self, vector: NDArray[np.float32], start: int, stop: int, cosines: NDArray[np.float32]
    ) -> None: ...
    def scan(self, search: Search, start: int, stop: int, first_row: int) -> None: ...
    def rerank(self, search: Search, rows: NDArray[np.int64], first_row: int) -> None: ...
