from typing import final

import numpy as np
from numpy.typing import NDArray

from .logistic import ExampleSource
from .logistic import Worker as Worker

BATCH_EXAMPLES: int
FULL_RATE_TARGETS: int

@final
class SoftmaxWorker(Worker):
    def __init__(
        self,
        source: ExampleSource,
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        *,
        dim: int,
        batch_size: int,
        is_frozen: NDArray[np.uint8] | None = None,
    ) -> None: ...
