from typing import final

import numpy as np
from numpy.typing import NDArray

from fastvec._native.phrases.hashed_text import HashedText

@final
class AmbiguousCounts:
    def __init__(self, entries: NDArray[np.uint64]) -> None: ...
    @property
    def n_keys(self) -> int: ...

@final
class Scorer:
    def __init__(
        self,
        hashed_text: HashedText,
        word_counts: NDArray[np.int64],
        *,
        npmi: bool,
        scale: float,
        min_count: float,
        threshold: float,
    ) -> None: ...
    def score_candidates(self, rows: NDArray[np.int64]) -> None: ...
    def score_ambiguous(self, counts: AmbiguousCounts, start: int, stop: int) -> None: ...
    def result(self) -> NDArray[np.void]: ...
