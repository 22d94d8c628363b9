import numpy as np
from numpy.typing import NDArray

FULL_RATE_TARGETS: int

class Worker:
    def __init__(
        self,
        keep: NDArray[np.uint32],
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        *,
        dim: int,
        window: int,
        cbow: bool,
        max_segment: int,
        batch: int,
        frozen: NDArray[np.uint8] | None = None,
    ) -> None: ...
    def train(
        self,
        tokens: NDArray[np.int32],
        segments: NDArray[np.int64],
        rates: NDArray[np.float32],
        seed: int,
    ) -> tuple[float, int]: ...
    def flush(self) -> None: ...
