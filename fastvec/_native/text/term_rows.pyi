from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class TermCounts:
    @property
    def n_rows(self) -> int: ...
    @property
    def n_entries(self) -> int: ...
    def __init__(
        self, ids: NDArray[np.int32], n_columns: int, new_ids: NDArray[np.int32] | None = None
    ) -> None: ...
    def count_documents(self, totals: NDArray[np.int64]) -> None: ...
    def keep_columns(self, new_columns: NDArray[np.int32], n_columns: int) -> None: ...
    def arrays(self) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int64]]: ...
    def write_tfidf(
        self,
        values: NDArray[np.floating],
        weights: NDArray[np.floating] | None,
        *,
        binary: bool,
        sublinear: bool,
        norm: int,
    ) -> None: ...
