import numpy as np
from numpy.typing import NDArray

def merge_copies(
    matrix: NDArray[np.float32], rows: NDArray[np.int32], copies: list[NDArray[np.float32]]
) -> None: ...

class Parts:
    def __init__(
        self, matrix: NDArray[np.float32], starts: NDArray[np.int64], parts: NDArray[np.int32]
    ) -> None: ...
    def compose(
        self, words: NDArray[np.int32], vectors: NDArray[np.float32], copies: NDArray[np.float32]
    ) -> None: ...
    def list_uses(
        self, words: NDArray[np.int32], share: int, n_shares: int
    ) -> NDArray[np.uint64]: ...
    def spread(self, uses: NDArray[np.uint64], changes: NDArray[np.float32]) -> None: ...
