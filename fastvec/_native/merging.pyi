import numpy as np
from numpy.typing import NDArray

def merge_copies(
    matrix: NDArray[np.float32], rows: NDArray[np.int32], copies: list[NDArray[np.float32]]
) -> None: ...

class Parts:
    def __init__(
        self,
        matrix: NDArray[np.float32],
        starts: NDArray[np.int64],
        parts: NDArray[np.int32],
        member_starts: NDArray[np.int64],
        members: NDArray[np.int32],
    ) -> None: ...
    def compose(
        self, words: NDArray[np.int32], vectors: NDArray[np.float32], copies: NDArray[np.float32]
    ) -> None: ...
    def spread(
        self, start: int, stop: int, slots: NDArray[np.int32], changes: NDArray[np.float32]
    ) -> None: ...
