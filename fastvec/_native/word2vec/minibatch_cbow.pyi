from typing import final

import numpy as np
from numpy.typing import NDArray

from ..sgd.logistic import ExampleSource
from ..sgd.logistic import HogwildWorker as HogwildWorker
from ..sgd.logistic import Worker as Worker

BATCH_EXAMPLES: int
MINIBATCH_EXAMPLES: int

@final
class MinibatchWorker(HogwildWorker):
    def __init__(
        self,
        source: ExampleSource,
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        *,
        dim: int,
        alias_table: NDArray[np.uint32],
        negatives: int,
        row_steps: NDArray[np.float32],
        input_gain: float,
        output_gain: float,
        position_weights: NDArray[np.float32],
        position_gain: float,
        max_rate_sum: float,
        max_curvature: float,
        n_shared: int = 0,
        **options: object,
    ) -> None: ...
