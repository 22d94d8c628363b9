import numpy as np
from numpy.typing import NDArray

from .word2vec import _TextWorker

FULL_RATE_TARGETS: int

class Worker(_TextWorker):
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
