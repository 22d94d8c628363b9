import numpy as np
from numpy.typing import NDArray

GROUP: int

class Index:
    def __init__(
        self, matrix: np.ndarray, codes: NDArray[np.uint8], directions: NDArray[np.float32]
    ) -> None: ...
    def build(self, start: int, stop: int) -> None: ...
    def search(
        self,
        queries: NDArray[np.float32],
        k: int,
        cosine: bool,
        excluded: NDArray[np.int64],
        excluded_offsets: NDArray[np.int64],
        start: int,
        stop: int,
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]: ...
