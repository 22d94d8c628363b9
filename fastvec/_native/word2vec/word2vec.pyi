from typing import Protocol

import numpy as np
from numpy.typing import NDArray

PLAN_STEPS: int
WHOLE_LINE_CONTEXTS: int
WHOLE_LINE_REACH: int

class _HotRows(Protocol):
    @property
    def levels(self) -> NDArray[np.int64]: ...
    @property
    def curvatures(self) -> NDArray[np.float32]: ...

class _TextWorker:
    def train(
        self,
        tokens: NDArray[np.int32],
        segments: NDArray[np.int64],
        rates: NDArray[np.float32],
        seed: int,
    ) -> tuple[float, int]: ...
    def flush(self) -> None: ...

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
        hot_inputs: _HotRows | None = None,
        hot_outputs: _HotRows | None = None,
        noise: NDArray[np.uint32] | None = None,
        negatives: int = 0,
        paths: tuple[NDArray[np.int64], NDArray[np.uint32]] | None = None,
        frozen: NDArray[np.uint8] | None = None,
        slots: NDArray[np.int32] | None = None,
        rank: int = 0,
        n_ranks: int = 1,
    ) -> None: ...
