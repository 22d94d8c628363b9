from typing import final

import numpy as np
from numpy.typing import NDArray

MAX_STEP_EXAMPLES: int
PIECE_TOKENS: int

@final
class Inferrer:
    def __init__(
        self,
        keep_thresholds: NDArray[np.uint32],
        *,
        dim: int,
        outputs: NDArray[np.float32] | None = None,
        alias_table: NDArray[np.uint32] | None = None,
        negatives: int = 0,
        nodes: NDArray[np.float32] | None = None,
        paths: tuple[NDArray[np.int64], NDArray[np.uint32]] | None = None,
        contexts: NDArray[np.float32] | None = None,
        window: int = 0,
        shrinks_windows: bool = True,
        sums_inputs: bool = False,
        max_draws: float,
        first_rate: float,
        last_rate: float,
        full_rate_examples: float,
        weight_decay: float,
        max_score: float,
        seed: int,
    ) -> None: ...
    def infer(
        self,
        tokens: NDArray[np.int32],
        offsets: NDArray[np.int64],
        vectors: NDArray[np.float32],
        *,
        epochs: int,
        max_examples: float,
    ) -> None: ...
